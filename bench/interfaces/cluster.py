"""`gpuforest.dask` on two local workers, beside the plain estimator on the same cores."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster, wait

from bench.harness import Run, best_time
from bench.interfaces.shapes import SHAPES, TARGET, Shape
from bench.report import ABSENT, Lines, duration, header
from gpuforest import RandomForestClassifier
from gpuforest.dask import fit, predict

N_WORKERS, N_PARTITIONS = 2, 4
SIZES = {**SHAPES, "tall": SHAPES["tall"]._replace(n_rows=500_000)}  # to keep the run short
_timed = partial(best_time, budget=1, most_runs=3)


def overhead(run: Run) -> Lines:
    def compare(name: str, size: Shape) -> Lines:
        size = size.scaled(run)
        (X, y, *_), frame = size.problem(), size.frame()
        labels, n_rows = frame.pop(TARGET), -(-len(X) // N_PARTITIONS)
        lazy = client.persist([da.from_array(X, (n_rows, -1)), da.from_array(y, n_rows)])
        yield from _measure(size, "array", X, y, *lazy)
        lazy = client.persist([dd.from_pandas(one, N_PARTITIONS) for one in (frame, labels)])
        yield from _measure(size, "frame with strings", frame, labels, *lazy)

    yield header("Table | Task | Plain | From memory | From partitions | Two shards")
    with local_client() as client:
        list(compare("loads the compiled code", Shape(50_000, 8, 2, max_samples=1000)))
        yield from run.each({name: SIZES[name] for name in ("small", "tall", "wide")}, compare)


@contextmanager
def local_client() -> Iterator[Client]:
    warnings.simplefilter("ignore", UserWarning)  # of large graphs
    with (
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=max(len(os.sched_getaffinity(0)) // N_WORKERS, 1),
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _measure(size: Shape, kind: str, X: Any, y: Any, lazy_X: Any, lazy_y: Any) -> Lines:
    wait([lazy_X, lazy_y])
    make = partial(RandomForestClassifier, device="cpu", **size.settings)
    fits = [
        _timed(lambda: make(n_jobs=-1).fit(X, y)),
        _timed(lambda: fit(make(), X, y)),
        _timed(lambda: fit(make(), lazy_X, lazy_y)),
        _timed(lambda: fit(make(), lazy_X, lazy_y, n_shards=2)),
    ]
    predictions = [
        _timed(lambda: fits[0][1].predict(X)),
        _timed(lambda: predict(fits[1][1], X).compute()),
        _timed(lambda: predict(fits[2][1], lazy_X).compute()),
    ]
    if not all(np.array_equal(found, predictions[0][1]) for _, found in predictions):
        raise AssertionError("The cluster's forest predicts otherwise.")
    yield [size, f"fit, {kind}", *(duration(seconds) for seconds, _ in fits)]
    yield [size, f"predict, {kind}", *(duration(seconds) for seconds, _ in predictions), ABSENT]

"""`gpuforest.dask` on two local workers, beside the plain estimator on the same cores."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.base import clone

import gpuforest.dask
from bench.interfaces.shapes import TARGET, Row, Shape
from bench.tables import ABSENT, duration
from bench.timing import best_time
from gpuforest import RandomForestClassifier

N_WORKERS, N_PARTITIONS = 2, 4
TIMED_SHAPES, MOST_ROWS = ("small", "tall", "wide"), 500_000  # to keep the run short
WARM_UP = Shape(50_000, 8, 2, max_samples=1000)
BUDGET = 0.2  # seconds for each cell of the table


def rows(shapes: dict[str, Shape], only: str) -> Iterator[Row]:
    yield ["Table", "Task", "Plain", "From memory", "From partitions", "Two shards"]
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
        list(_shape_rows(client, WARM_UP, only))  # loads the compiled code
        for shape in (shapes[name] for name in TIMED_SHAPES if name in shapes):
            yield from _shape_rows(client, shape.scaled(min(MOST_ROWS / shape.n_rows, 1)), only)


def _shape_rows(client: Client, shape: Shape, only: str) -> Iterator[Row]:
    for kind, make in {"array": _arrays, "frame with strings": _frames}.items():
        if only in kind:
            X, y, *lazy = make(shape)
            lazy = client.persist(lazy)
            wait(lazy)
            for method, cells in _measure(shape, X, y, *lazy).items():
                yield [str(shape), f"{method}, {kind}", *cells]


def _measure(shape: Shape, X: Any, y: Any, lazy_X: Any, lazy_y: Any) -> dict[str, Row]:
    estimator = RandomForestClassifier(device="cpu", **shape.settings)
    plain, forest = _time(lambda: clone(estimator).set_params(n_jobs=-1).fit(X, y))
    fits = [
        _time(lambda: gpuforest.dask.fit(clone(estimator), X, y)),
        _time(lambda: gpuforest.dask.fit(clone(estimator), lazy_X, lazy_y)),
        _time(lambda: gpuforest.dask.fit(clone(estimator), lazy_X, lazy_y, n_shards=2)),
    ]
    predictions = [
        _time(lambda: forest.predict(X)),
        _time(lambda: gpuforest.dask.predict(fits[0][1], X).compute()),
        _time(lambda: gpuforest.dask.predict(fits[1][1], lazy_X).compute()),
    ]
    if not all(np.array_equal(found, predictions[0][1]) for _, found in predictions[1:]):
        raise AssertionError("The cluster's forest predicts otherwise.")
    return {
        "fit": [plain, *(cell for cell, _ in fits)],
        "predict": [*(cell for cell, _ in predictions), ABSENT],
    }


def _time(work: Callable[[], Any]) -> tuple[str, Any]:
    seconds, result = best_time(work, budget=BUDGET, most_runs=3)
    return duration(seconds), result


def _arrays(shape: Shape) -> list[Any]:
    X, y, *_ = shape.problem()
    n_rows = -(-len(X) // N_PARTITIONS)
    return [X, y, da.from_array(X, (n_rows, -1)), da.from_array(y, n_rows)]


def _frames(shape: Shape) -> list[Any]:
    X = shape.frame()
    y = X.pop(TARGET)
    return [X, y, *(dd.from_pandas(one, N_PARTITIONS) for one in (X, y))]

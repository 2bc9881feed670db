"""The time and memory of a causal fit: on the CPU beside its peers, and on a GPU."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from bench.causal.designs import DESIGNS, PENSION_ROWS, Study, pension_study
from bench.causal.peers import econml_seconds, grf_seconds
from bench.harness import Run, best_time, peak_memory
from bench.report import ABSENT, Lines, at_least, duration, header, shape, size, target, within

MILLION = 1_000_000, 25


class CausalWorkload(NamedTuple):
    load: Callable[[int], Study]
    n_rows: int
    n_trees: int
    has_econml: bool = True  # which takes minutes on a large table


def _generated(n_rows: int, n_columns: int = 20) -> Study:
    return DESIGNS["NW-D"].study(np.random.default_rng(0), n_rows, n_columns)


def _dosed(n_rows: int) -> Study:
    X, treated, y = _generated(n_rows)
    extra = np.random.default_rng(1).standard_normal(n_rows)
    return Study(X, treated + extra, y + extra * DESIGNS["NW-D"].effect(X.T))


WORKLOADS = {
    "2k": CausalWorkload(partial(_generated, n_columns=10), 2_000, 2000),
    "401k": CausalWorkload(pension_study, PENSION_ROWS, 500),
    "20k": CausalWorkload(_generated, 20_000, 100),
    "20k-dose": CausalWorkload(_dosed, 20_000, 100),
    "200k": CausalWorkload(_generated, 200_000, 100, has_econml=False),
}


def _forest(n_trees: int, device: str = "cpu") -> Any:
    return import_module("gpuforest").CausalForest(n_trees, device=device, random_state=0)


def speed(run: Run) -> Lines:
    ratios: list[float] = []

    def compare(name: str, workload: CausalWorkload) -> Lines:
        study, n_trees = workload.load(run.rows(workload.n_rows)), run.trees or workload.n_trees
        ours = best_time(partial(_forest(n_trees).fit, *study), warm_up=not ratios)[0]
        peers = [grf_seconds, econml_seconds][: 1 + workload.has_econml]
        theirs = [peer(study, n_trees, len(os.sched_getaffinity(0))) for peer in peers]
        ratios.append(min(theirs) / ours)
        cells = [*map(duration, [ours, *theirs]), ABSENT][:3]
        yield [name, shape(study.X), n_trees, *cells, at_least(ratios[-1], 3)]

    yield header("Workload | Data | Trees | Fit | grf | econml | Against the faster")
    yield from run.each(WORKLOADS, compare)
    yield f"Against the faster peer, on the geometric mean: {at_least(geometric_mean(ratios), 8)}."


def memory(run: Run) -> Lines:
    """The peak includes the table."""

    def measure(name: str, n_rows: int) -> Lines:
        with peak_memory() as peak:
            study = _generated(run.rows(n_rows), MILLION[1])
            seconds, forest = best_time(partial(_forest(run.trees or 100).fit, *study), most_runs=1)
            asking = best_time(partial(forest.predict_interval, study.X[:10_000]))[0]
            verdict = f"{size(peak())} {target('4 GB', peak() < 4e9)}"
        yield [shape(study.X), duration(seconds), duration(asking), verdict]

    small = _generated(3000)
    _forest(20).fit(*small).predict_interval(small.X)
    yield header("Data | Fit | Intervals of 10,000 rows | Peak memory")
    yield from run.each({"100k": MILLION[0] // 10, "1M": MILLION[0]}, measure)


def on_gpu(run: Run) -> Lines:
    study, n_trees = _generated(run.rows(MILLION[0]), MILLION[1]), run.trees or 2000
    few = Study(*(one[: run.rows(50_000)] for one in study))
    found, expected = (
        _forest(8, device).fit(*few).predict_interval(few.X[:99]) for device in (run.device, "cpu")
    )
    bits = "same bits" if np.array_equal(found, expected, equal_nan=True) else "FAILED: other bits"
    X, *rest = map(run.xp.asarray, study)
    seconds, forest = run.time_on_device(partial(_forest(n_trees, run.device).fit, X, *rest))
    asking = run.time_on_device(partial(forest.predict_interval, X))[0]
    yield header("Forest | Data | Trees | Fit | Intervals of all rows | Against the CPU")
    yield ["causal", shape(X), n_trees, within(seconds, 20), duration(asking), bits]

"""The time and memory of a survival fit: on the CPU beside its peers, and on a GPU."""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from bench.data import to_host
from bench.harness import Run, best_time, peak_memory
from bench.report import (
    ABSENT,
    Lines,
    at_least,
    duration,
    header,
    shape,
    size,
    target,
    times,
    within,
)
from bench.survival.libraries import LIBRARIES, OURS, Task
from bench.survival.tables import STUDIES, Cohort, generate_cohort

PEERS = [name for name in LIBRARIES if name != OURS]
MILLION = 1_000_000, 25
YEARS = 365.0 * np.arange(1, 6)


class SurvivalWorkload(NamedTuple):
    load: Callable[[int], Cohort]
    n_rows: int
    n_trees: int
    fewer: dict[str, int]  # trees, for peers that would take minutes. 0 leaves a peer out
    n_fits: int = 1  # of which the last is timed


def _real(name: str) -> Callable[[int], Cohort]:
    return partial(STUDIES[name].load, name)


_generated = partial(generate_cohort, n_columns=20)
_SLOW = "ranger", "scikit-survival", "randomForestSRC"
WORKLOADS = {
    "gbsg": SurvivalWorkload(_real("gbsg"), 686, 100, {}, n_fits=2),
    "nafld1": SurvivalWorkload(_real("nafld1"), 17_549, 100, dict.fromkeys(_SLOW, 2)),
    "20k": SurvivalWorkload(_generated, 20_000, 100, dict.fromkeys(_SLOW, 2)),
    "200k": SurvivalWorkload(_generated, 200_000, 10, dict.fromkeys(_SLOW, 0)),
}


def speed(run: Run) -> Lines:
    least: list[float] = []

    def compare(name: str, workload: SurvivalWorkload) -> Lines:
        cohort, n_trees = workload.load(run.rows(workload.n_rows)), run.trees or workload.n_trees
        fold_of = np.full(len(cohort.y), -1)
        fold_of[: 2 * workload.n_fits] = np.arange(workload.n_fits).repeat(2)

        @cache
        def seconds(library: str, n_trees: int) -> float:
            task = Task(cohort, fold_of, YEARS, n_trees, 3, len(os.sched_getaffinity(0)))
            return LIBRARIES[library](task).fit_seconds

        ratios, cells = [], dict.fromkeys(PEERS, ABSENT)
        for peer in PEERS:
            if n := min(workload.fewer.get(peer, n_trees), n_trees):
                ratios.append(seconds(peer, n) / seconds(OURS, n))
                cells[peer] = times(ratios[-1]) + f" ({n} trees)" * (n < n_trees)
        least.append(min(ratios))
        yield [name, shape(cohort.X), n_trees, duration(seconds(OURS, n_trees)), *cells.values()]

    yield "Under a peer stands its time to fit divided by gpuforest's, with the same trees."
    yield header("Workload | Data | Trees | Fit", *PEERS)
    yield from run.each(WORKLOADS, compare)
    mean, worst = at_least(geometric_mean(least), 8), at_least(min(least), 3)
    yield f"Against the fastest peer: {mean} on the geometric mean, and {worst} at worst."


def _forest(run: Run, device: str, n_trees: int = 100) -> Any:
    kind = import_module("gpuforest").RandomSurvivalForest
    return kind(run.trees or n_trees, device=device, random_state=0)


def memory(run: Run) -> Lines:
    """The peak includes the table. No two rows have the same time."""

    def measure(name: str, n_rows: int) -> Lines:
        with peak_memory() as peak:
            X, y = generate_cohort(run.rows(n_rows), MILLION[1], is_tied=False)
            seconds, forest = best_time(partial(_forest(run, "cpu").fit, X, y), most_runs=1)
            ask = partial(forest.predict_survival_function, X[:10_000], True, times=YEARS)
            asking, n_bytes = best_time(ask)[0], peak()
        verdict = f"{size(n_bytes)} {target('4 GB', n_bytes < 4e9)}"
        yield [
            shape(X),
            f"{len(forest.unique_times_):,}",
            duration(seconds),
            duration(asking),
            verdict,
        ]

    _forest(run, "cpu").fit(*(small := generate_cohort(3000, 5))).predict_survival_function(small.X)
    yield header("Data | Distinct times | Fit | Curves of 10,000 rows at 5 times | Peak memory")
    yield from run.each({"100k": MILLION[0] // 10, "1M": MILLION[0]}, measure)


def on_gpu(run: Run) -> Lines:
    X, y = generate_cohort(run.rows(MILLION[0]), MILLION[1], is_tied=False)
    rows, timed = run.xp.asarray(X), partial(run.time_on_device, most_runs=3, warm_up=True)
    seconds, forest = timed(partial(_forest(run, run.device).fit, rows, y))
    asking = timed(partial(forest.predict_survival_function, rows, True, times=YEARS))[0]
    found, expected = (
        to_host(
            _forest(run, device, 4).fit(X, y).predict_survival_function(X[:99], True, times=YEARS)
        )
        for device in (run.device, "cpu")
    )
    bits = "same bits" if np.array_equal(found, expected) else "FAILED: other bits"
    yield header("Forest | Data | Trees | Fit | Curves of all rows at 5 times | Against the CPU")
    yield ["survival", shape(X), len(forest), within(seconds, 2), duration(asking), bits]

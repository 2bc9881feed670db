"""What the self-tuning forests cost: time to fit and to predict, and the size of their files."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

from bench.auto import models, tables
from bench.data import REGRESSION, Problem, Table
from bench.harness import Run, best_time
from bench.report import Lines, at_most, duration, header, shape, times, within

_LIMITS = {"Fit / CatBoost's": 1, "Predict / forest's": 5, "File / forest's": 5}
_GPU_SECONDS = 3


def on_tables(run: Run) -> Lines:
    """CPU time on one thread, on the first split of each table that was set aside."""
    ratios = []

    def measure(name: str, table: Table) -> Lines:
        problem = run.cut(tables.splits(name, table)[0])
        auto, forest = models.auto(problem), models.forest(problem)
        _warm_up(problem)
        ours, theirs = (_fit_time(one, problem) for one in (auto, models.catboost(problem)))
        forest.fit(problem.X, problem.y)
        used = np.divide(_use(auto, problem), _use(forest, problem))
        ratios.append([ours / theirs, *used])
        yield [name, duration(ours), duration(theirs), *map(times, ratios[-1])]

    yield header("Table | Fit | CatBoost", *_LIMITS)
    yield from run.each(tables.SET_ASIDE, measure)
    yield ["geometric mean", "", "", *map(at_most, gmean(ratios), _LIMITS.values())]
    yield ["worst", "", "", *map(times, np.max(ratios, axis=0))]


def _warm_up(problem: Problem) -> None:
    """Load or compile the steps that the fit needs."""
    few = problem.moved(lambda part: part[:300])
    models.auto(few).set_params(effort=0.02).fit(few.X, few.y)


def _fit_time(model: Any, problem: Problem) -> float:
    return best_time(partial(model.fit, problem.X, problem.y), budget=0, clock=time.process_time)[0]


def _use(model: Any, problem: Problem) -> tuple[float, int]:
    predict = partial(problem.predictor(model), problem.X_test)
    seconds = best_time(predict, budget=0.1, warm_up=True, clock=time.process_time)[0]
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.gpf"))
        return seconds, path.stat().st_size


def scaling(run: Run) -> Lines:
    """On all cores."""

    def measure(name: str, case: tuple[int, int, int]) -> Lines:
        problem = run.generate(*case, 0.1)
        _warm_up(problem)
        forest = problem.forest("gpuforest", family="AutoForest", device="cpu")
        seconds = best_time(partial(forest.fit, problem.X, problem.y), budget=0)[0]
        yield [name, shape(problem.X), duration(seconds), f"{sum(forest.members_['trees']):,}"]

    cases = {"small": (10_000, 30, 2), "large": (100_000, 30, 2), "100-classes": (10_000, 30, 100)}
    yield header("Case | Data | Fit | Trees kept")
    yield from run.each(cases, measure)


def on_gpu(run: Run) -> Lines:
    def measure(name: str, n_classes: int) -> Lines:
        problem = run.generate_on_device(100_000, 30, n_classes, 0.1)
        effort = 0.01 if run.rehearse == "emulator" else 1
        forest = problem.forest("gpuforest", family="AutoForest", device=run.device, effort=effort)
        fit = partial(forest.fit, problem.X, problem.y)
        seconds = run.time_on_device(fit, most_runs=2, budget=4, warm_up=not run.rehearse)[0]
        error = problem.error(forest.predict(problem.X_test))
        plain = problem.error(problem.fit(run.device, run.trees or 100).predict(problem.X_test))
        yield [
            name,
            shape(problem.X),
            within(seconds, _GPU_SECONDS),
            f"{error:.4f}",
            f"{plain:.4f}",
        ]

    yield header("Task | Data | Fit | Error | Default forest's")
    yield from run.each({"binary": 2, "regression": REGRESSION}, measure)

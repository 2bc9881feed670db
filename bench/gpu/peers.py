"""cuML's and XGBoost's forests, each timed in a process of its own, which has no gpuforest."""

import gc
import math
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info

from bench.data import Array, Problem, to_host
from bench.gpu.workloads import EVERYDAY, WORKLOADS, GpuWorkload
from bench.harness import Run
from bench.report import ABSENT, duration, size

CASES = EVERYDAY | WORKLOADS  # the slowest come last, so a run that is cut short loses least
N_STREAMS = 8  # trees that cuML grows at a time; faster on an H100 than its default of 4, or 16
POOL_BYTES = 2**34  # at the start, or half the free memory if that is less; the pool can grow
AS_SHIPPED, WITHOUT_IMPORT, XGBOOST = "cuML", "cuML without its import", "XGBoost"
FIT_COLUMNS = "Fit | And predict | Error | Memory | GPU busy"


class Fit(NamedTuple):
    seconds: float
    library: str
    workload: str
    n_trees: int
    checksum: float  # shows whether two processes made the same data
    busy: float | None  # the percentage of the fit in which a kernel ran
    error: float = math.nan
    with_prediction: float | None = None  # seconds, with the first prediction of the held-out rows
    peak_bytes: int | None = None

    def cells(self) -> list[str]:
        return [
            duration(self.seconds),
            ABSENT if self.with_prediction is None else duration(self.with_prediction),
            f"{self.error:.4f}",
            ABSENT if self.peak_bytes is None else size(self.peak_bytes),
            ABSENT if self.busy is None else f"{self.busy:.0f}%",
        ]


class Trial(NamedTuple):
    """One workload, for one library after another."""

    run: Run
    name: str
    problem: Problem

    def time(
        self,
        library: str,
        n_trees: int,
        fit: Callable[[int], Any],
        predict: Callable[[Any], Array] | None,
    ) -> Fit:
        gc.collect()
        with _utilisation(self.run) as readings:
            seconds, forest = self.run.time_on_device(partial(fit, n_trees))
        X, y = self.problem[:2]
        numbers = X.select_dtypes("number").to_numpy() if isinstance(X, pd.DataFrame) else X
        checksum = float(numbers.sum(dtype=np.float64) + y.sum(dtype=np.float64))
        busy = fmean(readings) if readings else None
        found = Fit(seconds, library, self.name, n_trees, checksum, busy)
        if predict is None:
            return found
        more, predicted = self.run.time_on_device(partial(predict, forest), most_runs=1)
        return found._replace(with_prediction=seconds + more, error=self.problem.error(predicted))

    def as_many_as_affordable(self, timed: Callable[[int], Fit], step: int, known: int) -> Fit:
        """Time `known` trees, or if that is 0, as many steps as `--peer-seconds` allows."""
        most = self.run.trees or 100
        found = timed(known or min(most, step))
        affordable = min(most, step * int(self.run.peer_seconds / found.seconds))
        return timed(affordable) if not known and affordable > found.n_trees else found


@contextmanager
def _utilisation(run: Run) -> Iterator[list[float]]:
    """Give a list that afterwards holds the driver's readings. It averages over up to a second."""
    readings: list[float] = []
    if run.rehearse:
        yield readings
        return
    bus = run.xp.cuda.Device().pci_bus_id
    query = (
        f"nvidia-smi -i {bus} --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 100"
    )
    with subprocess.Popen(query.split(), stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield readings
        finally:
            watcher.terminate()
        readings += [float(word) for word in watcher.communicate()[0].split() if word.isdigit()]


def _categories(X: pd.DataFrame) -> dict[str, pd.CategoricalDtype]:
    return {
        name: pd.CategoricalDtype(X[name].unique()) for name in X.select_dtypes(exclude="number")
    }


def _coded(X: Any, categories: dict[str, pd.CategoricalDtype]) -> Array:
    """Return what cuML takes. Its users must code their strings, so that counts in its time."""
    if not categories:
        return X
    codes = {name: X[name].astype(dtype).cat.codes for name, dtype in categories.items()}
    return np.asfortranarray(X.assign(**codes).to_numpy(np.float32))


def cuml_fits(run: Run, setting: str, n_trees_of: dict[str, int]) -> Iterator[Any]:
    """Yield a Fit as shipped, and one that does not end by loading the trees into nvForest."""
    if run.cuml:  # first, since a packed cuML brings its own stand-in for Numba
        sys.path.insert(0, str(run.cuml))
    import cuml
    import rmm.statistics

    if setting == "pool":
        half_of_free = run.xp.cuda.runtime.memGetInfo()[0] // 2**21 * 2**20
        rmm.reinitialize(pool_allocator=True, initial_pool_size=min(POOL_BYTES, half_of_free))
    rmm.statistics.enable_statistics()
    limits = {one["num_threads"] for one in threadpool_info() if one["user_api"] == "openmp"}
    yield [f"cuML {cuml.__version__}", f"OpenMP's limit, which caps its streams: {sorted(limits)}"]

    def measure(name: str, workload: GpuWorkload) -> Iterator[Fit]:
        def fit(rows: Any, n_trees: int) -> Any:
            categories = _categories(rows) if workload.is_frame else {}
            settings = {"max_depth": workload.max_depth, "n_streams": N_STREAMS}
            forest = problem.forest("cuml", n_estimators=n_trees, **settings)
            return forest.fit(_coded(rows, categories), problem.y[: len(rows)]), categories

        def predict(fitted: Any) -> Array:
            return fitted[0].predict(_coded(problem.X_test, fitted[1]))

        def as_shipped(n_trees: int) -> Fit:
            rmm.statistics.push_statistics()
            found = trial.time(AS_SHIPPED, n_trees, partial(fit, X), predict)
            return found._replace(peak_bytes=rmm.statistics.pop_statistics().peak_bytes)

        problem = workload.load(run)
        trial = Trial(run, name, problem)
        X, few = problem.X, problem.X[:5000]
        if not workload.is_frame:  # the layout that cuML trains fastest on
            X, few = run.xp.asfortranarray(X), run.xp.asfortranarray(few)
        predict(warm := fit(few, N_STREAMS))  # loads the kernels
        shipped = trial.as_many_as_affordable(as_shipped, N_STREAMS, n_trees_of.get(name, 0))
        yield shipped
        with mock.patch.object(type(warm[0]), "as_nvforest", return_value=None) as skipped:
            bare = trial.time(WITHOUT_IMPORT, shipped.n_trees, partial(fit, X), None)
        if not skipped.called:
            raise AssertionError("This cuML's fit does not call as_nvforest.")
        yield bare._replace(error=shipped.error)

    yield from run.each(CASES, measure)


def xgboost_fits(run: Run, setting: str, n_trees_of: dict[str, int]) -> Iterator[Any]:
    """Yield a Fit of one round of parallel trees. `setting` is its strategy for many classes."""
    import xgboost

    yield [f"XGBoost {xgboost.__version__}", setting]

    def measure(name: str, workload: GpuWorkload) -> Iterator[Fit]:
        def fit(n_trees: int, n_rows: int | None = None) -> Any:
            X, y = problem.X[:n_rows], problem.y[:n_rows]
            categories = _categories(X) if workload.is_frame else {}
            X = X.astype(categories) if categories else X
            rows = xgboost.QuantileDMatrix(X, y, enable_categorical=True)
            return xgboost.train({**settings, "num_parallel_tree": n_trees}, rows, 1), categories

        def predict(fitted: Any) -> Array:
            booster, categories = fitted
            X = problem.X_test.astype(categories) if categories else problem.X_test
            found = booster.inplace_predict(X)
            return found > 0.5 if n_classes == 2 else found.argmax(axis=1) if n_classes else found

        n_classes = workload.sizes[2] if workload.sizes else 0
        if name in n_trees_of and n_classes <= 2:  # the setting makes no difference
            return
        problem = workload.load(run)
        settings = _like_a_forest(problem, n_classes, workload.max_depth)
        settings |= {"device": run.device, "multi_strategy": setting}
        predict(fit(1, 5000))  # loads the kernels
        trial = Trial(run, name, problem)
        timed = partial(trial.time, XGBOOST, fit=fit, predict=predict)
        yield trial.as_many_as_affordable(timed, 2, n_trees_of.get(name, 0))

    yield from run.each(CASES, measure)


def _like_a_forest(problem: Problem, n_classes: int, max_depth: int | None) -> dict[str, Any]:
    """Return XGBoost's settings. It has no bootstrap, so it draws as many distinct rows."""
    n_rows, n_columns = problem.X.shape
    aims: dict[int, dict[str, Any]] = {
        0: {"objective": "reg:squarederror", "base_score": float(to_host(problem.y).mean())},
        2: {"objective": "binary:logistic"},
    }
    return {
        **aims.get(n_classes, {"objective": "multi:softprob", "num_class": n_classes}),
        **({"max_depth": max_depth} if max_depth else {"max_depth": 0, "max_leaves": n_rows}),
        "colsample_bynode": min(1, (math.isqrt(n_columns) + 0.5) / n_columns) if n_classes else 1,
        "subsample": 1 - 1 / math.e,
        "learning_rate": 1,
        "reg_lambda": 1e-5,
        "min_child_weight": 1e-3,
    }

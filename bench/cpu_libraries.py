"""Fit and time one library's forest in a fresh process. Linux only."""

import ctypes
import importlib
import math
import multiprocessing
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from bench.problems import Problem
from bench.timing import best_time

OURS = "gpuforest"
MODULES = {
    OURS: "gpuforest",
    "scikit-learn": "sklearn.ensemble",
    "intelex": "sklearnex.ensemble",
    "YDF": "ydf",
}
# A short call is repeated for a whole second, since a shared core's speed drifts.
_WINDOW: dict[str, Any] = {"budget": 1, "most_runs": 200}
_WARM_UP_ROWS = 1000


class Settings(NamedTuple):
    """All else is scikit-learn's default, so regression tries every column at every node."""

    n_trees: int
    n_threads: int
    max_depth: int | None = None
    family: str = "RandomForest"
    criterion: str | None = None
    weighted: bool = False  # uneven sample weights, in place of a bootstrap
    n_fits: int = 0  # timed; 0 is as many as a second allows


class Result(NamedTuple):
    fit: float  # seconds
    predict: float
    one_row: float
    peak_bytes: int
    error: float


class Ydf:
    """YDF's forest with scikit-learn's settings. It splits classes by entropy, having no Gini."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        ydf = importlib.import_module("ydf")
        n_columns, self.is_regression = problem.X.shape[1], problem.is_regression
        self.n_threads = settings.n_threads
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.is_regression else ydf.Task.CLASSIFICATION,
            num_trees=settings.n_trees,
            max_depth=settings.max_depth + 1 if settings.max_depth else -1,  # it counts the root
            min_examples=1,
            num_candidate_attributes=-1 if self.is_regression else math.isqrt(n_columns),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=settings.n_threads,
            bootstrap_training_dataset=not settings.weighted,
            weights="weight" if settings.weighted else None,
        )

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> "Ydf":
        columns = {"y": y} if sample_weight is None else {"y": y, "weight": sample_weight}
        table = X.assign(**columns) if _is_frame(X) else {"X": X, **columns}
        self.model = self.learner.train(table, verbose=0)
        return self

    def predict(self, X: Any) -> np.ndarray:
        found = self.model.predict(X if _is_frame(X) else {"X": X}, num_threads=self.n_threads)
        if self.is_regression:
            return found
        places = found.argmax(axis=1) if found.ndim == 2 else (found > 0.5).astype(int)
        return np.array(self.model.label_classes(), int)[places]


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def make_forest(library: str, problem: Problem, settings: Settings) -> Any:
    if library == "YDF":
        return Ydf(problem, settings)
    name = settings.family + ("Regressor" if problem.is_regression else "Classifier")
    forest = getattr(importlib.import_module(MODULES[library]), name)(
        settings.n_trees, max_depth=settings.max_depth, n_jobs=settings.n_threads, random_state=0
    )
    if settings.criterion:
        forest.set_params(criterion=settings.criterion)
    if settings.weighted:
        forest.set_params(bootstrap=False)
    if library == OURS:
        return forest.set_params(device="cpu")
    if not _is_frame(problem.X):
        return forest
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    strings = make_column_selector(dtype_exclude="number")
    return make_pipeline(
        make_column_transformer((encoder, strings), remainder="passthrough"), forest
    )


def _fit_options(settings: Settings, n_rows: int) -> dict[str, np.ndarray]:
    weights = np.random.default_rng(0).lognormal(size=n_rows)
    return {"sample_weight": weights} if settings.weighted else {}


def _warm_up(library: str, problem: Problem, settings: Settings) -> None:
    forest = make_forest(library, problem, settings._replace(n_trees=max(settings.n_trees, 8)))
    X, y = problem.X[:_WARM_UP_ROWS], problem.y[:_WARM_UP_ROWS]
    warnings.filterwarnings("ignore", "The number of unique classes")  # in so few rows
    forest.fit(X, y, **_fit_options(settings, len(y))).predict(problem.X_test)
    forest.predict(problem.X_test[:1])
    last = forest[-1] if isinstance(forest, Pipeline) else forest
    if library == "intelex" and not hasattr(last, "_onedal_estimator"):
        raise RuntimeError("scikit-learn-intelex fell back to scikit-learn for these settings.")


def _memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _measure(library: str, problem: Problem, settings: Settings, one_row: bool) -> Result:
    def fit() -> Any:
        forest = make_forest(library, problem, settings).fit(problem.X, problem.y, **options)
        peaks.append(_memory("VmHWM") - before)
        return forest

    options = _fit_options(settings, len(problem.y))
    _warm_up(library, problem, settings)
    ctypes.CDLL(None).malloc_trim(0)  # or the fit would reuse what the warm-up freed, unseen
    before, peaks = _memory("VmRSS"), list[int]()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    window = {"budget": math.inf, "most_runs": settings.n_fits} if settings.n_fits else _WINDOW
    seconds, forest = best_time(fit, **window)
    batch, predicted = best_time(partial(forest.predict, problem.X_test), **_WINDOW)
    single = _time_one_row(forest, problem.X_test) if one_row else math.nan
    return Result(seconds, batch, single, peaks[0], problem.error(predicted))


def _time_one_row(forest: Any, X: np.ndarray) -> float:
    """Return the median over different rows, with the better of all threads and one."""

    def median() -> float:
        rows = (X[i : i + 1] for i in range(min(len(X), 50)))
        return np.median([best_time(partial(forest.predict, row), budget=0)[0] for row in rows])

    threaded = median()
    forest.set_params(n_jobs=1)
    return float(min(threaded, median()))


def measure(library: str, problem: Problem, settings: Settings, one_row: bool = False) -> Result:
    """Return the shortest times after a warm-up, and the memory that the first fit added."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *MODULES.values()])  # saves seconds per process
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_measure, library, problem, settings, one_row).result()

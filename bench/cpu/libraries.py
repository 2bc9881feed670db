"""Fit and time one library's forest, with scikit-learn's defaults, in a fresh process."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from bench.data import SKLEARN, Problem, ordinal
from bench.harness import Run, best_time, in_fresh_process, peak_memory
from bench.r import run_r

OURS = "gpuforest"
MODULES = {OURS: OURS, "scikit-learn": SKLEARN, "intelex": "sklearnex.ensemble", "YDF": "ydf"}
MODULES["fastforest"] = "fastforest"
# A short call is repeated for a whole second, since a shared core's speed drifts.
_WINDOW: dict[str, Any] = {"budget": 1, "most_runs": 200}
_WARM_UP_ROWS = 1000
# The tables are in R before the clock starts, with their strings as numbers.
_RANGER = """
library(ranger)
colnames(X) <- colnames(X_test) <- paste0("x", seq_len(ncol(X)))
classes <- sort(unique(y))
if (!is_regression) y <- factor(y, classes)
grow <- function(X, y) ranger(x = X, y = y, num.trees = n_trees, mtry = n_tried, min.node.size = 1,
    max.depth = max_depth, splitrule = if (nzchar(rule)) rule, replace = rule != "extratrees",
    sample.fraction = 1, probability = !is_regression && max_depth > 0, oob.error = FALSE,
    verbose = FALSE, num.threads = n_threads, seed = 1)
ask <- function(forest) predict(forest, X_test, num.threads = n_threads, verbose = FALSE)
resident <- function(field) {
    line <- grep(field, readLines("/proc/self/status"), value = TRUE)
    1024 * as.double(gsub("[^0-9]", "", line))
}
best_time <- function(name, work) {
    spans <- NULL
    while (sum(spans) < budget && length(spans) < most_runs) {
        start <- Sys.time()
        result <- work()
        spans <- c(spans, as.double(Sys.time() - start, units = "secs"))
        if (name == "fit" && length(spans) == 1) give("peak", resident("VmHWM") - before)
    }
    give(name, min(spans))
    result
}
few <- seq_len(min(nrow(X), 100))
invisible(suppressWarnings(grow(X[few, , drop = FALSE], y[few])))
invisible(gc())
before <- resident("VmRSS")
cat("5", file = "/proc/self/clear_refs")
forest <- best_time("fit", function() grow(X, y))
found <- best_time("predict", function() ask(forest))$predictions
if (is.matrix(found)) found <- max.col(found, "first")
give("predicted", if (is_regression) found else classes[as.integer(found)])
"""


class Result(NamedTuple):
    fit: float  # seconds
    predict: float
    one_row: float
    peak_bytes: int
    error: float


class Ydf:
    """YDF's forest with scikit-learn's settings. It splits classes by entropy, having no Gini."""

    def __init__(self, problem: Problem, settings: dict[str, Any]) -> None:
        ydf = import_module("ydf")
        n_columns, self.is_regression = problem.X.shape[1], problem.is_regression
        self.n_threads, max_depth = settings["n_jobs"], settings.get("max_depth")
        bootstrap = settings.get("bootstrap", True)
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.is_regression else ydf.Task.CLASSIFICATION,
            num_trees=settings["n_estimators"],
            max_depth=max_depth + 1 if max_depth else -1,  # it counts the root
            min_examples=1,
            num_candidate_attributes=-1 if self.is_regression else math.isqrt(n_columns),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_threads,
            bootstrap_training_dataset=bootstrap,
            weights=None if bootstrap else "weight",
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


def _fastforest(problem: Problem, settings: dict[str, Any]) -> Any:
    """Every tree draws all rows and is fully grown. It takes a thread for each core.

    It keeps its own scores, and its shortcut of searching at most 320 rows of a node.
    """
    fastforest = import_module("fastforest")
    shared = {"n_trees": settings["n_estimators"], "min_node_size": 2, "seed": 0}
    shared |= {"bootstrap_max": None, "replacement": True, "target_statistics": False}
    if not _is_frame(problem.X) and np.isnan(problem.X[:_WARM_UP_ROWS]).any():
        shared["missing_values"] = dict.fromkeys(range(problem.X.shape[1]), np.nan)
    if problem.is_regression:
        return fastforest.FastForest(max_features=1.0, **shared)
    return fastforest.FastForestClassifier(max_features="sqrt", **shared)


def _measure_ranger(problem: Problem, settings: dict[str, Any]) -> Result:
    """Its pure leaves vote as scikit-learn's do. With a depth limit, it is asked for shares."""
    X, X_test, n_columns = problem.X, problem.X_test, problem.X.shape[1]
    if _is_frame(X):
        X, X_test = np.split(ordinal(pd.concat([X, X_test], ignore_index=True)), [len(X)])
    inputs = {"X": X, "y": problem.y, "X_test": X_test, "is_regression": problem.is_regression}
    inputs |= {"n_trees": settings["n_estimators"], "n_threads": settings["n_jobs"], **_WINDOW}
    inputs["n_tried"] = n_columns if problem.is_regression else math.isqrt(n_columns)
    inputs["max_depth"] = settings.get("max_depth", 0)
    inputs["rule"] = "extratrees" if "family" in settings else settings.get("criterion", "")
    found = run_r(_RANGER, **inputs).values
    fit, predict, peak = (found[name].item() for name in ("fit", "predict", "peak"))
    return Result(fit, predict, math.nan, int(peak), problem.error(found["predicted"]))


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _make(library: str, problem: Problem, settings: dict[str, Any]) -> Any:
    if library == "YDF":
        return Ydf(problem, settings)
    if library == "fastforest":
        return _fastforest(problem, settings)
    forest = problem.forest(MODULES[library], **settings)
    if library == OURS:
        return forest.set_params(device="cpu")
    if not _is_frame(problem.X):
        return forest
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    strings = make_column_selector(dtype_exclude="number")
    return make_pipeline(
        make_column_transformer((encoder, strings), remainder="passthrough"), forest
    )


def _measure(
    run: Run, library: str, problem: Problem, settings: dict, n_fits: int, one_row: bool
) -> Iterator[Result]:
    def fit() -> Any:
        forest = _make(library, problem, settings).fit(problem.X, problem.y, **options)
        peaks.append(peak())
        return forest

    weights = np.random.default_rng(0).lognormal(size=len(problem.y))
    options = {} if settings.get("bootstrap", True) else {"sample_weight": weights}
    warnings.filterwarnings("ignore", "The number of unique classes")  # in the warm-up's few rows
    _warm_up(library, problem, settings, options)
    peaks: list[int] = []
    with peak_memory() as peak:
        window = {"budget": math.inf, "most_runs": n_fits} if n_fits else _WINDOW
        seconds, forest = best_time(fit, **window)
    batch, predicted = best_time(partial(forest.predict, problem.X_test), **_WINDOW)
    single = _time_one_row(forest, problem.X_test) if one_row else math.nan
    yield Result(seconds, batch, single, peaks[0], problem.error(predicted))


def _warm_up(library: str, problem: Problem, settings: dict, options: dict) -> None:
    forest = _make(library, problem, settings | {"n_estimators": max(settings["n_estimators"], 8)})
    few = {name: weights[:_WARM_UP_ROWS] for name, weights in options.items()}
    forest.fit(problem.X[:_WARM_UP_ROWS], problem.y[:_WARM_UP_ROWS], **few).predict(problem.X_test)
    forest.predict(problem.X_test[:1])
    last = forest[-1] if isinstance(forest, Pipeline) else forest
    if library == "intelex" and not hasattr(last, "_onedal_estimator"):
        raise RuntimeError("scikit-learn-intelex fell back to scikit-learn for these settings.")


def _time_one_row(forest: Any, X: np.ndarray) -> float:
    """Return the median over different rows, with the better of all threads and one."""

    def median() -> float:
        rows = (X[i : i + 1] for i in range(min(len(X), 50)))
        return np.median([best_time(partial(forest.predict, row), budget=0)[0] for row in rows])

    threaded = median()
    forest.set_params(n_jobs=1)
    return float(min(threaded, median()))


def measure(
    run: Run, library: str, problem: Problem, settings: dict, n_fits: int = 0, one_row: bool = False
) -> Result:
    """Return the shortest times after a warm-up, and the memory that the first fit added.

    With no `n_fits`, as many are timed as a second allows.
    """
    if library == "ranger":
        return _measure_ranger(problem, settings)
    job, modules = (library, problem, settings, n_fits, one_row), [__name__, *MODULES.values()]
    (result,) = in_fresh_process(f"{__name__}:_measure", run, *job, preload=modules)
    if not isinstance(result, Result):
        raise RuntimeError(f"{library} {result[-1]}")
    return result

"""Each library's survival forest, with the same settings, fitted on some rows and asked of others.

Each keeps the approximations that are its defaults, and does nothing out of bag. grf cannot draw
with replacement, so it takes as many rows as a bootstrap holds. Its honesty is off, and its fast
log-rank split is on. Its `alpha` is scaled to the share of events, or it would not split at all
where those are rare. Above 2,000 rows ranger gets a grid of 150 times, as randomForestSRC has,
without which a tree of 20,000 rows takes it half a minute.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bench.r import run_r
from bench.survival.tables import Cohort

OURS = "gpuforest"


class Task(NamedTuple):
    cohort: Cohort
    fold_of: np.ndarray  # each fold, from 0, is held out in turn. Rows of fold -1 never are
    times: np.ndarray
    n_trees: int
    leaf_rows: int
    n_threads: int

    @property
    def n_tried(self) -> int:
        return math.isqrt(self.cohort.X.shape[1])


class Found(NamedTuple):
    """For the rows that were held out, and 0 for the rest."""

    risks: np.ndarray  # (n_rows,)
    curves: np.ndarray  # (n_rows, n_times): of survival
    fit_seconds: float  # of the last fold


def _like_sksurv(module: str, task: Task, **more: Any) -> Any:
    sizes = {"min_samples_leaf": task.leaf_rows, "min_samples_split": 2 * task.leaf_rows}
    kind = "CompetingRiskForest" if module == "comprisk" else "RandomSurvivalForest"
    return getattr(import_module(module), kind)(
        task.n_trees, max_features=task.n_tried, n_jobs=task.n_threads, **sizes, **more
    )


def _sksurv_curves(forest: Any, X: np.ndarray, times: np.ndarray) -> np.ndarray:
    curves = np.c_[np.ones(len(X)), forest.predict_survival_function(X, return_array=True)]
    return curves[:, np.searchsorted(forest.unique_times_, times, "right")]


def _in_python(
    make: Callable[[Task], Any], curves_of: Callable[..., Any], task: Task, event_type: type = bool
) -> Found:
    X, y = task.cohort.X, task.cohort.y.astype([("event", event_type), ("time", float)])
    risks, curves = np.zeros(len(y)), np.zeros((len(y), len(task.times)))
    make(task._replace(n_trees=2)).fit(X[:2000], y[:2000])  # so that no compiling is timed
    for fold in range(task.fold_of.max() + 1):
        held, forest = task.fold_of == fold, make(task).set_params(random_state=fold)
        training, start = (X[~held], y[~held]), time.perf_counter()
        forest.fit(*training)
        seconds = time.perf_counter() - start
        risks[held], curves[held] = forest.predict(X[held]), curves_of(forest, X[held], task.times)
    return Found(risks, curves, seconds)


_R_FOLDS = """
table <- data.frame(X, time = time, event = event)
risks <- numeric(nrow(X))
curves <- matrix(0, nrow(X), length(times))
at_times <- function(curves, own) cbind(1, curves)[, findInterval(times, own) + 1]
for (fold in 0:max(fold_of)) {
    held <- fold_of == fold
    training <- table[!held, ]
    %s
}
give("risks", risks)
give("curves", curves)
"""
_RANGER = """
forest <- timed("fit", ranger(Surv(time, event) ~ ., training, num.trees = n_trees, mtry = n_tried,
    min.node.size = 2 * leaf_rows, min.bucket = leaf_rows, oob.error = FALSE, verbose = FALSE,
    time.interest = if (nrow(X) > 2000) 150, num.threads = n_threads, seed = fold + 1))
found <- predict(forest, table[held, ], num.threads = n_threads)
risks[held] <- rowSums(found$chf)
curves[held, ] <- at_times(found$survival, found$unique.death.times)
"""
_RFSRC = """
options(rf.cores = n_threads)
forest <- timed("fit", rfsrc(Surv(time, event) ~ ., training, ntree = n_trees, mtry = n_tried,
    nodesize = leaf_rows, samptype = "swr", perf.type = "none", seed = -fold - 1))
found <- predict(forest, table[held, seq_len(ncol(X))])
risks[held] <- found$predicted
curves[held, ] <- at_times(found$survival, found$time.interest)
"""
_GRF = """
rows <- X[!held, ]
forest <- timed("fit", survival_forest(rows, training$time, training$event, num.trees = n_trees,
    mtry = n_tried, min.node.size = leaf_rows, honesty = FALSE, sample.fraction = 0.632,
    alpha = 0.05 * mean(event),
    fast.logrank = TRUE, compute.oob.predictions = FALSE, num.threads = n_threads, seed = fold + 1))
found <- predict(forest, X[held, ], num.threads = n_threads)
curves[held, ] <- at_times(found$predictions, found$failure.times)
found <- predict(forest, X[held, ], prediction.type = "Nelson-Aalen", num.threads = n_threads)
risks[held] <- -rowSums(log(found$predictions))
"""


def _in_r(package: str, script: str, task: Task) -> Found:
    X, y = task.cohort
    inputs = task._asdict() | {"X": X, "time": y["time"], "event": y["event"]}
    del inputs["cohort"]
    script = f"library(survival)\nlibrary({package})\n{_R_FOLDS % script}"
    answer = run_r(script, None, n_tried=task.n_tried, **inputs)
    return Found(answer.values["risks"], answer.values["curves"], answer.seconds["fit"])


LIBRARIES: dict[str, Callable[[Task], Found]] = {
    OURS: partial(
        _in_python,
        partial(_like_sksurv, "gpuforest", device="cpu"),
        lambda forest, X, times: forest.predict_survival_function(X, True, times=times),
    ),
    "grf": partial(_in_r, "grf", _GRF),
    "ranger": partial(_in_r, "ranger", _RANGER),
    "randomForestSRC": partial(_in_r, "randomForestSRC", _RFSRC),
    "scikit-survival": partial(
        _in_python, partial(_like_sksurv, "sksurv.ensemble"), _sksurv_curves
    ),
    "comprisk": partial(
        _in_python,
        partial(_like_sksurv, "comprisk", max_depth=1000, samptype="swr", device="cpu"),
        lambda forest, X, times: 1 - forest.predict_cif(X, times)[:, 0],
        event_type=int,
    ),
}

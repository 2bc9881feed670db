"""The models that are compared, their error, and a folder that keeps each result."""

import json
import math
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from bench.data import Problem

_LEAST_SHARE = 1e-6  # a plain forest can give the true class 0, whose log loss is infinite
_RESAMPLES = 30
_MOST_ROUNDS, _PATIENCE = 2000, 30


class Result(NamedTuple):
    error: float
    seconds: float  # of CPU time, to fit
    # Of a self-tuning forest:
    reported: float = math.nan  # the error of its validation predictions
    noise: float = math.nan  # the standard error of the difference between the two errors
    coverage: float = math.nan  # of its 90% intervals


def _make(library: str, prefix: str, problem: Problem, **settings: Any) -> Any:
    kind = "Regressor" if problem.is_regression else "Classifier"
    return getattr(import_module(library), prefix + kind)(random_state=0, **settings)


def catboost(problem: Problem) -> Any:
    names = list(problem.X.select_dtypes("category"))
    quiet = {"verbose": 0, "allow_writing_files": False}
    return _make("catboost", "CatBoost", problem, cat_features=names, thread_count=1, **quiet)


def lightgbm(problem: Problem, **settings: Any) -> Any:
    return _make("lightgbm", "LGBM", problem, n_jobs=1, verbose=-1, **settings)


def xgboost(problem: Problem) -> Any:
    return _make("xgboost", "XGB", problem, n_jobs=1, enable_categorical=True)


def forest(problem: Problem) -> Any:
    return _make("gpuforest", "RandomForest", problem, n_jobs=1, device="cpu")


def auto(problem: Problem) -> Any:
    return _make("gpuforest", "AutoForest", problem, n_jobs=1, device="cpu")


def error(problem: Problem, predicted: np.ndarray) -> float:
    """Return RMSE, 1 - AUC for two classes, or log loss for more."""
    if problem.is_regression:
        return problem.error(predicted)
    if predicted.shape[1] == 2:
        return 1 - float(roc_auc_score(problem.y_test, predicted[:, 1]))
    shares = np.maximum(predicted, _LEAST_SHARE, dtype=np.float64)
    labels = range(shares.shape[1])
    return float(log_loss(problem.y_test, shares / shares.sum(axis=1)[:, None], labels=labels))


def measure(model: Any, problem: Problem) -> Result:
    start = time.process_time()
    model.fit(problem.X, problem.y)
    seconds = time.process_time() - start
    predicted = problem.predictor(model)(problem.X_test)
    result = Result(error(problem, predicted), seconds)
    if not hasattr(model, "validation_prediction_"):
        return result
    votes = model.validation_prediction_
    is_held = ~np.isnan(votes.reshape(len(votes), -1)[:, 0])
    held, votes = problem._replace(y_test=problem.y[is_held]), votes[is_held]
    noise = math.hypot(_standard_error(held, votes), _standard_error(problem, predicted))
    result = result._replace(reported=error(held, votes), noise=noise)
    if not problem.is_regression:
        return result
    low, high = model.predict_interval(problem.X_test).T
    return result._replace(coverage=np.mean((low <= problem.y_test) & (problem.y_test <= high)))


def _standard_error(problem: Problem, predicted: np.ndarray) -> float:
    draws = np.random.default_rng(0).integers(len(predicted), size=(_RESAMPLES, len(predicted)))
    errors = [
        error(problem._replace(y_test=problem.y_test[rows]), predicted[rows]) for rows in draws
    ]
    return float(np.nanstd(errors, ddof=1))


def tune_lightgbm(problem: Problem, seconds: float) -> Result:
    """Search at random with early stopping on a fifth, and refit, in about so much CPU time."""
    from lightgbm import early_stopping

    classes = None if problem.is_regression else problem.y
    can_stratify = classes is not None and np.bincount(classes).min() > 1
    X, X_held, y, y_held = train_test_split(
        problem.X,
        problem.y,
        test_size=0.2,
        random_state=0,
        stratify=classes if can_stratify else None,
    )
    rng, start = np.random.default_rng(0), time.process_time()
    settings: dict[str, Any] = {}  # the defaults go first
    least, best, refit = math.inf, settings, 0.0
    while not best or time.process_time() - start + refit < seconds:
        began = time.process_time()
        model = lightgbm(problem, n_estimators=_MOST_ROUNDS, **settings)
        stop = early_stopping(_PATIENCE, verbose=False)
        model.fit(X, y, eval_X=X_held, eval_y=y_held, callbacks=[stop])
        (loss,) = model.best_score_["valid_0"].values()
        if loss < least:
            least, refit = loss, time.process_time() - began
            best = settings | {"n_estimators": round(model.best_iteration_ * 1.1)}
        settings = {
            "learning_rate": 10 ** rng.uniform(-1.7, -0.9),
            "num_leaves": round(2 ** rng.uniform(2, 7)),
            "min_child_samples": round(2 ** rng.uniform(1, 6)),
            "colsample_bytree": rng.uniform(0.4, 1),
            "subsample": rng.uniform(0.6, 1),
            "subsample_freq": 1,
            "reg_lambda": 10 ** rng.uniform(-2, 1.5),
            "extra_trees": bool(rng.integers(2)),
        }
    found = measure(lightgbm(problem, **best), problem)
    return found._replace(seconds=time.process_time() - start)


def kept(folder: Path | None, name: str, work: Callable[[], Result]) -> Result:
    """Return the result of this name in the folder, where it is put if it is not there yet."""
    if folder is None:
        return work()
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work()))
    return Result(*json.loads(path.read_text()))

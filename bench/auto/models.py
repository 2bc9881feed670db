"""The models that are compared, their error, and a folder that keeps each result."""

import json
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from bench.data import Problem

_LEAST_SHARE = 1e-6  # a plain forest can give the true class 0, whose log loss is infinite


class Result(NamedTuple):
    error: float
    seconds: float  # of CPU time, to fit
    reported: float | None = None  # the error that the model expected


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
    return Result(error(problem, problem.predictor(model)(problem.X_test)), seconds)


def kept(folder: Path | None, name: str, work: Callable[[], Result]) -> Result:
    """Return the result of this name in the folder, where it is put if it is not there yet."""
    if folder is None:
        return work()
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work()))
    return Result(*json.loads(path.read_text()))

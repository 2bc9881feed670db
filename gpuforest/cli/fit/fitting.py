"""`gpuforest fit`: from tables to a scored forest."""

import secrets
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from sklearn.utils import Bunch

import gpuforest
from gpuforest import inputs
from gpuforest.cli.files.reading import read_table
from gpuforest.cli.files.table import Dialect
from gpuforest.cli.fit import auto
from gpuforest.cli.fit.examples import Examples, Roles, Task, Training, read_test, read_training
from gpuforest.cli.fit.groups import note_shared_groups
from gpuforest.cli.fit.scores import Scores, score_amounts, score_classes, score_times
from gpuforest.cli.messages import Mistake, note

_BOOTSTRAP_SHARE = 0.632  # of the rows that a bootstrap holds
_SHUFFLED_ROWS, _SHUFFLED_TIMES = 200_000, 20_000  # times are sorted anew for each tree and column
_FORESTS = {
    ("classification", False): gpuforest.RandomForestClassifier,
    ("classification", True): gpuforest.ExtraTreesClassifier,
    ("regression", False): gpuforest.RandomForestRegressor,
    ("regression", True): gpuforest.ExtraTreesRegressor,
    ("survival", False): gpuforest.RandomSurvivalForest,
    ("survival", True): gpuforest.ExtraSurvivalTrees,
}


class Request(NamedTuple):
    table: Path
    test: Path | None
    dialect: Dialect
    test_sheet: str | None
    roles: Roles
    extra_trees: bool
    auto: bool
    intervals: bool
    parameters: dict[str, Any]  # those that the user set, by the estimator's names


class Fit(NamedTuple):
    request: Request
    task: Task
    forest: Any
    seconds: float
    training: Examples
    test: Examples | None
    scores: dict[str, Scores]  # by where the rows came from
    importance: Bunch | None  # out of bag, if any row is, or with --auto on the test rows


def fit_tables(request: Request) -> Fit:
    roles = request.roles
    ignored = [name for name in roles.ignore if name != roles.groups]
    table = read_table(request.table, roles.answers, request.dialect, ignored)
    examples, task, groups, remember = training = read_training(table, roles)
    forest = _make_forest(request, task)
    # Before the fit, so that a fault in it does not cost the forest.
    test = None if request.test is None else _read_test(request.test, request, training)
    start = time.perf_counter()
    forest.fit(*examples, groups=groups)
    seconds = time.perf_counter() - start
    model = forest._fitted_model()
    model.facts = model.facts._replace(schema=remember(model.facts.schema))
    forest.set_params(verbose=0)  # the saved model should not draw progress bars
    return Fit(request, task, forest, seconds, examples, test, *_assess(forest, examples, test))


def _choose_class(request: Request, task: Task) -> Any:
    if not request.intervals:
        return _FORESTS[task.name, request.extra_trees]
    if request.extra_trees:
        raise Mistake("--intervals needs a random forest. Leave out --extra-trees.")
    if task.name != "regression":
        raise Mistake(
            f"--intervals is for regression, and the task is {task.name}, {task.reason}. "
            "If the target is an amount, pass --task regression."
        )
    return gpuforest.QuantileForestRegressor


def _make_forest(request: Request, task: Task) -> Any:
    usual = {"random_state": secrets.randbelow(2**31), "verbose": int(sys.stderr.isatty())}
    if request.auto:
        return auto.make_forest(task, usual | request.parameters, request.extra_trees)
    auto.refuse_options(request.parameters)
    # ExtraTrees get a bootstrap too, as only that leaves rows to score.
    forest = _choose_class(request, task)(bootstrap=True, oob_score=True, **usual)
    if foreign := sorted(set(request.parameters) - set(forest.get_params())):
        tasks = "classification" + " and regression" * (foreign[0] == "criterion")
        raise Mistake(
            f"--{foreign[0].replace('_', '-')} is for {tasks}, and the task is "
            f"{task.name}, {task.reason}."
        )
    if request.parameters.get("bootstrap") is False:
        forest.set_params(max_samples=_BOOTSTRAP_SHARE)
    return forest.set_params(**request.parameters)


def _read_test(path: Path, request: Request, training: Training) -> Examples:
    (X, y), task, groups, remember = training
    schema = remember(inputs.read_training(X, "from_dtype")[1])
    classes = pl.Series(y).unique().to_numpy() if task.name == "classification" else None
    dialect = request.dialect._replace(sheet=request.test_sheet)
    table = read_table(path, [*request.roles.answers, *(schema.names or ())], dialect)
    if groups is not None and request.roles.groups is not None:
        note_shared_groups(table, request.roles.groups, groups, schema.spelling)
    return read_test(table, request.roles, schema, classes)


def _assess(
    forest: Any, training: Examples, test: Examples | None
) -> tuple[dict[str, Scores], Bunch | None]:
    scores, importance = {}, None
    if hasattr(forest, "validation_prediction_"):
        voted, votes = auto.held_out(forest)
        scores["Cross-validation"] = _score(forest, training.y[voted], votes)
        importance = auto.importance(forest, test)
    elif (voted := forest.oob_count_ > 0).any():
        votes = forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_
        scores["Out of bag"] = _score(forest, training.y[voted], votes[voted])
        importance = _importance(forest, training, np.flatnonzero(voted))
    if test is not None:
        predict = forest.predict_proba if is_classifier(forest) else forest.predict
        scores["Test"] = found = _score(forest, test.y, predict(test.X))
        if found.n_absent:
            note(
                f"The test table lacks {found.n_absent:,} of the {forest.n_classes_:,} classes. "
                "Its AUC and balanced accuracy cover only those that it has."
            )
    return scores, importance


def _importance(forest: Any, training: Examples, voted: np.ndarray) -> Bunch:
    """Of a large table a sample is shuffled, as all rows could take longer than the fit."""
    (X, y), seed = training, forest.random_state
    measure = partial(forest.permutation_importance, X, y, oob=True, n_repeats=1, random_state=seed)
    if len(voted) <= (most := _SHUFFLED_ROWS if y.ndim == 1 else _SHUFFLED_TIMES):
        return measure()
    weights = np.zeros(len(y))
    weights[np.random.default_rng(seed).choice(voted, most, replace=False)] = 1
    found = measure(sample_weight=weights)
    found.measure += f", on {most:,} rows"
    return found


def _score(forest: Any, true: np.ndarray, votes: np.ndarray) -> Scores:
    if is_classifier(forest):
        return score_classes(true, votes, forest.classes_)
    return (score_amounts if true.ndim == 1 else score_times)(true, votes)

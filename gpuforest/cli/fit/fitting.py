"""`gpuforest fit`: from tables to a scored forest."""

import secrets
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import gpuforest
from gpuforest import inputs
from gpuforest.cli.files.reading import read_table
from gpuforest.cli.files.table import Dialect
from gpuforest.cli.fit.assessing import Assessment, assess
from gpuforest.cli.fit.examples import Examples, Roles, Task, read_test, read_training
from gpuforest.cli.fit.groups import note_shared_groups
from gpuforest.cli.messages import Mistake

_BOOTSTRAP_SHARE = 0.632  # of the rows that a bootstrap holds
_FORESTS = {
    ("classification", False): gpuforest.RandomForestClassifier,
    ("classification", True): gpuforest.ExtraTreesClassifier,
    ("regression", False): gpuforest.RandomForestRegressor,
    ("regression", True): gpuforest.ExtraTreesRegressor,
}


class Request(NamedTuple):
    table: Path
    test: Path | None
    dialect: Dialect
    test_sheet: str | None
    roles: Roles
    extra_trees: bool
    parameters: dict[str, Any]  # those that the user set, by the estimator's names


class Fit(NamedTuple):
    request: Request
    task: Task
    forest: Any
    seconds: float
    training: Examples
    test: Examples | None
    assessment: Assessment


def fit_tables(request: Request) -> Fit:
    roles = request.roles
    ignored = [name for name in roles.ignore if name != roles.groups]
    training, task, groups, remember = read_training(
        read_table(request.table, [roles.target], request.dialect, ignored), roles
    )
    forest = _make_forest(request, task)
    test = None
    if request.test is not None:  # before the fit, so that a fault in it does not cost the forest
        schema = remember(inputs.read_training(training.X, "from_dtype")[1])
        test = _read_test(request.test, request, schema, training.y, task, groups)
    start = time.perf_counter()
    forest.fit(*training, groups=groups)
    seconds = time.perf_counter() - start
    model = forest._fitted_model()
    model.facts = model.facts._replace(schema=remember(model.facts.schema))
    forest.set_params(verbose=0)  # the saved model should not draw progress bars
    return Fit(request, task, forest, seconds, training, test, assess(forest, training, test))


def _make_forest(request: Request, task: Task) -> Any:
    # ExtraTrees get a bootstrap too, as only that leaves rows to score.
    forest = _FORESTS[task.name, request.extra_trees](
        bootstrap=True,
        oob_score=True,
        random_state=secrets.randbelow(2**31),
        verbose=int(sys.stderr.isatty()),
    )
    if foreign := sorted(set(request.parameters) - set(forest.get_params())):
        raise Mistake(
            f"--{foreign[0].replace('_', '-')} is for classification, and the task is "
            f"{task.name}, {task.reason}."
        )
    if request.parameters.get("bootstrap") is False:
        forest.set_params(max_samples=_BOOTSTRAP_SHARE)
    return forest.set_params(**request.parameters)


def _read_test(
    path: Path,
    request: Request,
    schema: inputs.Schema,
    y: np.ndarray,
    task: Task,
    groups: pl.Series | None,
) -> Examples:
    classes = pl.Series(y).unique().to_numpy() if task.name == "classification" else None
    dialect = request.dialect._replace(sheet=request.test_sheet)
    table = read_table(path, [request.roles.target, *(schema.names or ())], dialect)
    if groups is not None and request.roles.groups is not None:
        note_shared_groups(table, request.roles.groups, groups, schema.spelling)
    return read_test(table, request.roles.target, schema, classes)

"""`gpuforest fit --auto`: a self-tuning forest in place of a plain one."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

import gpuforest
from gpuforest.cli.fit.examples import Examples, Task
from gpuforest.cli.messages import Mistake

_FORESTS = {
    "classification": gpuforest.AutoForestClassifier,
    "regression": gpuforest.AutoForestRegressor,
}
_OPTIONS = {"n_estimators": "trees", "bootstrap": "without_replacement"}


def make_forest(task: Task, parameters: dict[str, Any], extra_trees: bool) -> Any:
    if task.name not in _FORESTS:
        raise Mistake(f"--auto is for classification and regression, and the task is {task.name}.")
    forest = _FORESTS[task.name]()
    if foreign := sorted(parameters.keys() - forest.get_params()) + ["extra_trees"] * extra_trees:
        option = _OPTIONS.get(foreign[0], foreign[0]).replace("_", "-")
        raise Mistake(f"--auto chooses how the trees grow. Leave out --{option}.")
    return forest.set_params(**parameters)


def refuse_options(parameters: dict[str, Any]) -> None:
    if own := sorted(parameters.keys() & {"effort", "scoring"}):
        raise Mistake(f"--{own[0]} needs --auto.")


def held_out(forest: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return which training rows were held out, and their predictions."""
    votes = forest.validation_prediction_
    voted = ~np.isnan(votes.reshape(len(votes), -1)[:, 0])
    return voted, votes[voted]


def importance(forest: Any, test: Examples | None) -> Bunch | None:
    """Only the test rows are new to the model, and only its own classes can be scored."""
    if test is None:
        return None
    X, y = test
    if is_classifier(forest):
        known = np.isin(y.astype(str), forest.classes_.astype(str))
        X, y = X.filter(known), y[known].astype(forest.classes_.dtype)
    return forest.permutation_importance(X, y, random_state=forest.random_state) if len(y) else None

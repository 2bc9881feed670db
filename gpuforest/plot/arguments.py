"""The arguments that plots share, checked and brought to the host."""

from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from gpuforest.engines.devices import cpu_engine, to_host
from gpuforest.estimators.auto.base import AutoForest
from gpuforest.estimators.base import BaseForest
from gpuforest.inputs import Table
from gpuforest.model.fitted import Facts, Model


def check_plottable(forest: Any, kind: type, noun: str = "gpuforest forest") -> None:
    """Every plot starts here, so that it fails before any long work if it cannot be drawn."""
    try:
        import_module("matplotlib")
    except ImportError as error:
        raise ImportError(
            'gpuforest.plot needs Matplotlib. Install it with: pip install "gpuforest[plot]"'
        ) from error
    if not isinstance(forest, kind):
        raise TypeError(
            f"The first argument must be a fitted {noun}, but it is a "
            f"{type(forest).__name__}. For a pipeline, pass its last step. For a search, pass "
            "its best_estimator_."
        )


def fitted_model(forest: Any, needs_trees: bool = True) -> Model:
    is_auto = isinstance(forest, AutoForest)
    if is_auto and needs_trees:
        raise TypeError("This plot shows the trees of one forest, and a self-tuning one has many.")
    check_plottable(forest, AutoForest if is_auto else BaseForest)
    return forest._fitted_model()


def single_output_model(forest: Any, needs_trees: bool = False) -> Model:
    model = fitted_model(forest, needs_trees)
    if model.facts.n_outputs > 1:
        raise ValueError(
            f"This plot shows one output, and the forest has {model.facts.n_outputs}. "
            "Fit a forest on the one that you want to see."
        )
    return model


def classifier_facts(forest: Any, picture: str) -> Facts:
    facts = single_output_model(forest).facts
    if not facts.classes:
        raise TypeError(f"{picture} needs a classifier. For a regressor, see intervals.")
    return facts


def out_of_bag(forest: Any, attribute: str) -> np.ndarray:
    if isinstance(forest, AutoForest):
        return forest.validation_prediction_
    if not hasattr(forest, attribute):
        raise ValueError("The forest has no out-of-bag results. Fit it with oob_score=True.")
    return getattr(forest, attribute)


def check_count(value: Any, name: str, least: int = 1) -> None:
    check_scalar(value, name, Integral, min_val=least)


def cells(rows: Table, columns: Any = slice(None)) -> np.ndarray:
    """Return some columns as the forest reads them: float64 (n_rows, n_chosen), on the host."""
    few = rows.take_columns(np.arange(rows.shape[1])[columns])
    parts = [np.array(X, np.float64) for _, X in few.blocks(cpu_engine(1))]
    return np.concatenate(parts)


def spread_rows(n_rows: int, most: int) -> np.ndarray:
    """Return up to `most` row numbers, ascending, and the same ones each time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def read_shares(
    forest: Any, X: Any, y: Any, facts: Facts
) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Return class numbers, probabilities and labels: of X, or of the rows out of bag if None."""
    if X is None:
        shares = out_of_bag(forest, "oob_decision_function_")
    else:
        shares = to_host(forest.predict_proba(X))
    true, labels = read_answers(y, len(shares), facts)
    voted = ~np.isnan(shares[:, 0])
    if not voted.any():
        raise ValueError("No row was ever out of bag. Pass held-out X and y.")
    return true[voted], shares[voted], labels


def read_answers(y: Any, n_rows: int, facts: Facts) -> tuple[np.ndarray, list[Any]]:
    """Return targets, or class numbers and their labels. Unknown labels follow the forest's."""
    values = np.asarray(to_host(y))
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y must hold one value for each of {n_rows} rows, not {values.shape}.")
    if not facts.classes:
        try:
            return values.ravel().astype(np.float64), []
        except (TypeError, ValueError) as error:
            raise ValueError(f"A regressor needs a number in every row of y: {error}") from error
    known = facts.classes[0].tolist()
    number = {label: i for i, label in enumerate(known)}
    numbers = np.array([number.setdefault(label, len(number)) for label in values.ravel().tolist()])
    if numbers.min() >= len(known):
        raise ValueError(f"y holds none of the forest's classes, {facts.classes[0]}.")
    return numbers, list(number)


def judged_rows(X: Any, true: np.ndarray) -> str:
    return f"{len(true):,} {'out-of-bag ' * (X is None)}row{'s' * (len(true) > 1)}"

"""Applying scikit-learn's scorers to votes that are already counted."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from gpuforest.model.fitted import Facts
from gpuforest.model.forest import Array
from gpuforest.model.voting import Voting, likeliest
from gpuforest.runtime.sklearn_private import metric_of, with_labels
from gpuforest.training.targets import look_up


class Judge:
    """Scores mean votes, (n_rows, classes or outputs), as the scorer would score the forest."""

    def __init__(self, scoring: Any, facts: Facts) -> None:
        self._scorer, self._facts = (
            _told_the_classes(sklearn.metrics.get_scorer(scoring), facts),
            facts,
        )

    def __call__(
        self, true: np.ndarray, means: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        voted = (_VotedClasses if self._facts.classes else _VotedAmounts)(means, self._facts)
        options = {} if weights is None else {"sample_weight": weights}
        return float(self._scorer(voted, np.arange(len(means))[:, None], true, **options))


def is_scorer(scoring: Any) -> bool:
    """Tell a name or a scorer(estimator, X, y) from a metric(y_true, y_pred)."""
    if not needs_the_table(scoring):
        return True
    try:
        parameters = inspect.signature(scoring).parameters.values()
    except (TypeError, ValueError):
        return False
    by_position = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    n_required = sum(p.default is p.empty for p in by_position)
    return n_required > 2 or [p.name for p in by_position[1:3]] == ["X", "y"]


def needs_the_table(scoring: Any) -> bool:
    """Say whether a scorer may want more of the forest and of X than their votes."""
    return not isinstance(scoring, str) and metric_of(scoring) is None


def check_scoring(scoring: Any, facts: Facts) -> None:
    if isinstance(scoring, str) and scoring in sklearn.metrics.get_scorer_names():
        check_scorer_fits(scoring, "scoring", facts)
    elif isinstance(scoring, str) or not is_scorer(scoring):
        raise ValueError(
            "scoring must be one of sklearn.metrics.get_scorer_names(), or a scorer(estimator, X, "
            f"y), which make_scorer makes of a metric. Got {scoring!r}."
        )


def check_scorer_fits(name: str, parameter: str, facts: Facts) -> None:
    """Try the scorer on made-up votes, so that it does not fail after the work is done."""
    rows, ranges = np.arange(max(facts.voting.n_classes, default=0) + 2), facts.voting.class_ranges
    if len(rows) > 1000:
        return
    if facts.classes:
        y = np.stack([one.start + rows % (one.stop - one.start) for one in ranges], axis=1)
        means = np.zeros((len(rows), ranges[-1].stop))
        np.put_along_axis(means, y, 1.0, axis=1)
    else:
        y = means = np.tile(rows[:, None] + 1.0, facts.n_outputs)
    try:
        with warnings.catch_warnings(action="ignore"):
            Judge(name, facts)(true_labels(y, facts.classes), means)
    except (ValueError, AttributeError, TypeError) as error:
        hint = " For more than two classes, use 'roc_auc_ovr'." if name == "roc_auc" else ""
        raise ValueError(
            f"{parameter}={name!r} cannot score this forest: {str(error).rstrip('.')}."
            + hint * (max(facts.voting.n_classes, default=0) > 2)
        ) from error


def describe_scoring(scoring: Any) -> str:
    if isinstance(scoring, str):
        return scoring
    return getattr(metric_of(scoring) or scoring, "__name__", "score")


def true_labels(values: np.ndarray, classes: Sequence[np.ndarray]) -> np.ndarray:
    """Return y as it was given, from `Targets.values` on the host."""
    if not classes:
        return squeeze_outputs(values)
    ranges = Voting(tuple(map(len, classes))).class_ranges
    return look_up(classes, [values[:, i] - one.start for i, one in enumerate(ranges)], np)


def predictions(means: np.ndarray, facts: Facts) -> np.ndarray:
    if not facts.classes:
        return squeeze_outputs(means)
    return look_up(facts.classes, likeliest(means, facts.voting), np)


def squeeze_outputs(values: Array) -> Array:
    """Return (n_rows, 1) as (n_rows,), and several outputs as they are."""
    return values[:, 0] if values.shape[1] == 1 else values


def _told_the_classes(scorer: Any, facts: Facts) -> Any:
    """A metric of probabilities fails on rows that lack a class, unless it is given `labels`."""
    return with_labels(scorer, facts.classes[0]) if len(facts.classes) == 1 else scorer


class _Voted(BaseEstimator):
    """Stands in for the forest. Its X is a column of row numbers."""

    def __init__(self, means: np.ndarray, facts: Facts) -> None:
        self.means, self.facts = means, facts

    def predict(self, X: np.ndarray) -> np.ndarray:
        return predictions(self.means[X[:, 0]], self.facts)


class _VotedAmounts(RegressorMixin, _Voted):
    pass


class _VotedClasses(ClassifierMixin, _Voted):
    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        return self.facts.classes[0] if self.facts.n_outputs == 1 else self.facts.classes

    def predict_proba(self, X: np.ndarray) -> np.ndarray | list[np.ndarray]:
        shares = [self.means[X[:, 0], one] for one in self.facts.voting.class_ranges]
        return shares[0] if len(shares) == 1 else shares

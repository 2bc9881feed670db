"""Forests that predict classes."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from gpuforest.engines.choice import Chooser, run_or_fall_back
from gpuforest.engines.devices import cpu_engine, engine_holding, to_host
from gpuforest.engines.interface import Engine
from gpuforest.estimators.base import BaseForest
from gpuforest.estimators.common import constraints
from gpuforest.estimators.common.docstrings import CLASSIFIER, EXTRA_TREES, documented
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array, Forest, LeafTable
from gpuforest.model.query import Query
from gpuforest.model.voting import Voting, mean_votes, winning_classes
from gpuforest.training.targets import find_hits, look_up
from gpuforest.training.weights import ClassWeight


@dataclass(repr=False, eq=False, kw_only=True)
class ForestClassifier(ClassifierMixin, BaseForest):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: ClassWeight = None
    voting: str = "soft"
    leaf_smoothing: float = 0.0

    _parameter_constraints: ClassVar = constraints.CLASSIFIER

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_outputs)
            The class labels. They are on the GPU if `X` is, unless they are strings.

        Examples
        --------
        >>> from gpuforest import RandomForestClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> forest = RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        return self._answer(X, _likeliest_classes)

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, averaged over the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_classes), or a list of them
            In the order of `classes_`, and on the GPU if `X` is. Several outputs give a list.

        Examples
        --------
        >>> from gpuforest import RandomForestClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> forest = RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.predict_proba([[0], [3]])
        array([[0.8, 0.2],
               [0.1, 0.9]])
        """
        return self._answer(X, _class_shares)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_classes), or a list of them
            In the order of `classes_`, and on the GPU if `X` is. Several outputs give a list.

        Examples
        --------
        >>> from gpuforest import RandomForestClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> forest = RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.predict_log_proba([[1]]).round(2)
        array([[-0.22, -1.61]])
        """
        shares = self.predict_proba(X)
        log = partial(run_or_fall_back, self.device, self.n_jobs, _log)
        return list(map(log, shares)) if isinstance(shares, list) else log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples in the score.

        Returns
        -------
        float
            With several outputs, a sample is right if all its classes are.

        Examples
        --------
        >>> from gpuforest import RandomForestClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> forest = RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.score(X, y)
        1.0
        """
        hits = find_hits(to_host(y), to_host(self.predict(X)), cpu_engine(1))
        return sklearn.metrics.accuracy_score(
            np.ones_like(hits), hits, sample_weight=to_host(sample_weight)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@documented(CLASSIFIER)
class RandomForestClassifier(ForestClassifier):
    """A random forest classifier that runs on a GPU or the CPU.

    Each tree is grown on a bootstrap sample, and the forest averages the trees' probabilities.
    It is used like `sklearn.ensemble.RandomForestClassifier`, and has further parameters.
    `X` may hold missing values, text, dates and categories, with no encoding.

    See Also
    --------
    ExtraTreesClassifier : The same with random thresholds and no bootstrap.
    RandomForestRegressor : The same for regression.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuforest import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> round(forest.oob_score_, 2)
    0.95
    >>> forest.predict([[5.0, 3.4, 1.5, 0.2]])
    array([0])
    """

    _sklearn_name = "RandomForestClassifier"


@documented(CLASSIFIER, EXTRA_TREES)
@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """An extremely randomized trees classifier that runs on a GPU or the CPU.

    Each tree sees all samples, and tries one random threshold for each feature that a split draws.
    It is used like `sklearn.ensemble.ExtraTreesClassifier`, and has further parameters.
    `X` may hold missing values, text, dates and categories, with no encoding.

    See Also
    --------
    RandomForestClassifier : The same with the best thresholds and a bootstrap.
    ExtraTreesRegressor : The same for regression.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuforest import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ExtraTreesClassifier(random_state=0).fit(X, y)
    >>> forest.predict([[5.0, 3.4, 1.5, 0.2]])
    array([0])
    """

    bootstrap: bool = False

    _sklearn_name = "ExtraTreesClassifier"
    _fixed_settings: ClassVar = {"random_cuts": True}


def _likeliest_classes(query: Query) -> Array:
    model, rows, engine, _ = query
    with engine:
        return as_labels(query, winning_classes(engine, *_voters(model, engine), rows))


def as_labels(query: Query, numbers: list[Array]) -> Array:
    """Return the labels of the engine's class numbers, where the rows came from if they can be."""
    engine, classes = query.engine, query.model.facts.classes
    if query.rows.device is not None and classes[0].dtype.kind in "biuf":
        return look_up([engine.adopt(one) for one in classes], numbers, engine.xp)
    return look_up(classes, [engine.to_host(one) for one in numbers], np)


def _class_shares(query: Query) -> Array:
    model, rows, engine, _ = query
    with engine:
        shares = query.deliver(mean_votes(engine, *_voters(model, engine), rows))
    if model.facts.n_outputs == 1:
        return shares
    return [shares[:, classes] for classes in model.facts.voting.class_ranges]


def _voters(model: Model, engine: Engine) -> tuple[Forest, LeafTable, Voting]:
    return model.forest(engine), model.table(engine), model.facts.voting


def _log(_: Chooser, shares: Array) -> Array:
    with engine_holding(shares) as engine, np.errstate(divide="ignore"):
        return engine.xp.log(shares)

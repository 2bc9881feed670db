"""Forests that predict numbers."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import sklearn
from sklearn.base import RegressorMixin

from gpuforest.engines.devices import to_host
from gpuforest.estimators.base import BaseForest
from gpuforest.estimators.common import constraints
from gpuforest.estimators.common.docstrings import EXTRA_TREES, REGRESSOR, documented
from gpuforest.model.forest import Array
from gpuforest.model.query import Query
from gpuforest.model.voting import mean_and_spread, mean_votes
from gpuforest.training.scoring import squeeze_outputs
from gpuforest.training.targets import refuse_masked


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(RegressorMixin, BaseForest):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _parameter_constraints: ClassVar = constraints.REGRESSOR

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            message = 'criterion="friedman_mse" is deprecated. "squared_error" is the same.'
            warnings.warn(message, FutureWarning, stacklevel=3)

    def predict(self, X: Any, return_std: bool = False) -> Array:
        """Return the mean of the trees' predictions.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        return_std : bool, default=False
            Whether to return the standard deviation between the trees too.

        Returns
        -------
        mean : array of shape (n_samples,) or (n_samples, n_outputs)
            Float64, and on the GPU if `X` is.
        std : array of the same shape
            Only with `return_std`. It shows how much the trees disagree, and is no prediction
            interval. For those, see `QuantileForestRegressor`.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.predict([[0], [3]])
        array([0., 8.])
        """
        return self._answer(X, _mean_and_deviation if return_std else predict_mean)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the coefficient of determination of `predict(X)`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples in the score.

        Returns
        -------
        float
            At best 1. With several outputs, the mean over them.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.score(X, y)
        1.0
        """
        refuse_masked(y, "y")
        return sklearn.metrics.r2_score(
            to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight)
        )


@documented(REGRESSOR)
class RandomForestRegressor(ForestRegressor):
    """A random forest regressor that runs on a GPU or the CPU.

    Each tree is grown on a bootstrap sample, and the forest averages the trees' predictions.
    It is used like `sklearn.ensemble.RandomForestRegressor`, and has further parameters.
    `X` may hold missing values, text, dates and categories, with no encoding.

    See Also
    --------
    QuantileForestRegressor : The same with quantiles and prediction intervals.
    ExtraTreesRegressor : The same with random thresholds and no bootstrap.
    RandomForestClassifier : The same for classification.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    >>> round(forest.oob_score_, 2)
    0.44
    >>> forest.predict(X[:2]).round()
    array([181.,  76.])
    """

    _sklearn_name = "RandomForestRegressor"


@documented(REGRESSOR, EXTRA_TREES)
@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """An extremely randomized trees regressor that runs on a GPU or the CPU.

    Each tree sees all samples, and tries one random threshold for each feature that a split draws.
    It is used like `sklearn.ensemble.ExtraTreesRegressor`, and has further parameters.
    `X` may hold missing values, text, dates and categories, with no encoding.

    See Also
    --------
    RandomForestRegressor : The same with the best thresholds and a bootstrap.
    ExtraTreesClassifier : The same for classification.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import ExtraTreesRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = ExtraTreesRegressor(min_samples_leaf=5, random_state=0).fit(X, y)
    >>> forest.predict(X[:2]).round()
    array([197.,  85.])
    """

    bootstrap: bool = False

    _sklearn_name = "ExtraTreesRegressor"
    _fixed_settings: ClassVar = {"random_cuts": True}


def predict_mean(query: Query) -> Array:
    model, rows, engine, _ = query
    with engine:
        forest = model.forest(engine)
        mean = mean_votes(engine, forest, forest.values, model.facts.voting, rows)
        return squeeze_outputs(query.deliver(mean))


def _mean_and_deviation(query: Query) -> tuple[Array, ...]:
    model, rows, engine, _ = query
    with engine:
        both = mean_and_spread(engine, model.forest(engine), rows)
        return tuple(squeeze_outputs(query.deliver(one)) for one in both)

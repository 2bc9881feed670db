"""The regression forest that gives confidence intervals for its means."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin

from gpuforest.estimators.causal.base import DOCSTRINGS, HonestForest
from gpuforest.estimators.common.docstrings import documented
from gpuforest.estimators.regressors import ForestRegressor
from gpuforest.model.forest import Array
from gpuforest.model.honest.fitted import HonestModel
from gpuforest.storage.fields import Fields
from gpuforest.storage.kinds.honest import read_honest

_OWN = """
min_samples_leaf : int, default=2
    The minimum number of samples in a leaf, of those that choose the splits.
oob_prediction_ : ndarray of shape (n_samples,)
    The out-of-bag predictions, or NaN for a sample that every tree drew.
oob_score_ : float
    Their R², weighted by `sample_weight`.
"""


@documented(DOCSTRINGS, _OWN, without=("n_outputs_", "oob_curve_", "oob_count_"))
@dataclass(repr=False, eq=False, kw_only=True)
class HonestForestRegressor(RegressorMixin, HonestForest):
    """A regression forest with a confidence interval for the mean of `y` given the features.

    Each tree chooses its splits on some samples and fills its leaves from others, and pairs of
    trees share a half of the samples. The intervals rest on both. That costs some accuracy, so for
    predictions alone use `RandomForestRegressor`.

    See Also
    --------
    QuantileForestRegressor : Intervals for single targets, and not for their mean.
    CausalForest : The same trees and intervals, for the effect of a treatment.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import HonestForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = HonestForestRegressor(random_state=0).fit(X[2:], y[2:])
    >>> forest.confidence_interval(X[:2]).round()
    array([[181., 239.],
           [ 74., 102.]])
    """

    min_samples_leaf: int = 2

    _results = ("device_", "oob_prediction_", "oob_score_")
    score = ForestRegressor.score  # which also takes arrays on a GPU

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            It may hold missing values, text, dates and categories, and may be on a GPU.
        y : array-like of shape (n_samples,)
            The targets. For a probability, pass booleans.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of 0 or more, as in a survey. A weight of 2 is not two independent samples.
        groups : array-like of shape (n_samples,), default=None
            A label for each sample, such as its school. Trees then draw whole groups, and the
            intervals are clustered. Without it, samples that are copies are one group.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import HonestForestRegressor
        >>> forest = HonestForestRegressor(200, random_state=0)
        >>> round(forest.fit(*load_diabetes(return_X_y=True)).oob_score_, 2)
        0.45
        """
        self._fit_study(X, y, sample_weight, groups)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array:
        """Return the mean of `y` among samples with these features.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        return_std : bool, default=False
            Whether to return the standard errors too.

        Returns
        -------
        mean : array of shape (n_samples,)
            Float64, and on the GPU if `X` is.
        std : array of shape (n_samples,)
            Only with `return_std`. It says how much the mean would vary with new training data.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import HonestForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = HonestForestRegressor(400, random_state=0).fit(X[1:], y[1:])
        >>> [float(one[0].round()) for one in forest.predict(X[:1], return_std=True)]
        [209.0, 15.0]
        """
        return self._estimate(X, return_std)

    def confidence_interval(self, X: Any, coverage: float = 0.95, *, oob: bool = False) -> Array:
        """Return a confidence interval for each of the means that `predict` estimates.

        It allows for the forest's noise and not for its smoothing, so it covers too little at the
        peaks of the mean and at the edges of the data.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples or, with `oob=True`, the training samples in their order.
        coverage : float, default=0.95
            The confidence level, between 0 and 1.
        oob : bool, default=False
            Whether to return the intervals around `oob_prediction_`.

        Returns
        -------
        array of shape (n_samples, 2)
            The lower and the upper ends. They are on the GPU if `X` is.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import HonestForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = HonestForestRegressor(400, random_state=0).fit(X, y)
        >>> forest.confidence_interval(X, coverage=0.9, oob=True)[0].round()
        array([192., 232.])
        """
        return self._interval(X, coverage, oob)

    @classmethod
    def _read(cls, fields: Fields) -> HonestModel:
        return read_honest(fields, is_causal=False)

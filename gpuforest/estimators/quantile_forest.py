"""The forest that predicts whole distributions."""

from functools import partial
from typing import Any, ClassVar

from sklearn.utils import Tags

from gpuforest.estimators.common.docstrings import REGRESSOR, documented
from gpuforest.estimators.common.saving import loadable
from gpuforest.estimators.regressors import ForestRegressor
from gpuforest.explain.quantiles import WALKS, interval_levels, predict_quantiles, read_levels
from gpuforest.model.forest import Array
from gpuforest.model.query import Effort


@documented(REGRESSOR)
@loadable
class QuantileForestRegressor(ForestRegressor):
    """A random forest regressor that also predicts quantiles and intervals.

    This is Meinshausen's quantile regression forest. It grows the trees of
    `RandomForestRegressor(oob_score=True)`, and `predict` gives the same mean. So samples that are
    copies of each other are always drawn together. `y` must have one output.

    See Also
    --------
    RandomForestRegressor : The same forest without the distributions of its leaves.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import QuantileForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = QuantileForestRegressor(min_samples_leaf=5, random_state=0).fit(X, y)
    >>> low, high = forest.predict_interval(X[:2]).T
    >>> low, high
    (array([91., 45.]), array([303., 134.]))
    """

    _sklearn_name = "RandomForestRegressor"
    _fixed_settings: ClassVar = {"learns_quantiles": True}

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Return quantiles of each sample's target.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        quantiles : float or array-like of shape (n_quantiles,)
            Numbers from 0 to 1, such as 0.5 for the median.

        Returns
        -------
        array of shape (n_samples, n_quantiles)
            Each value is one of the training targets. They are on the GPU if `X` is.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import QuantileForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = QuantileForestRegressor(min_samples_leaf=5, random_state=0).fit(X, y)
        >>> forest.predict_quantiles(X[:1], [0.1, 0.5, 0.9])
        array([[128., 202., 281.]])
        """
        levels = read_levels(quantiles)
        return self._answer(X, partial(predict_quantiles, levels=levels), Effort(WALKS))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return a prediction interval for each sample, calibrated out of bag.

        It runs between the quantiles q and 1 - q that had this coverage on the out-of-bag samples.
        If even the quantiles 0 and 1 covered too little, it reaches beyond them.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        coverage : float, default=0.9
            The share of new targets that should lie inside their intervals, between 0 and 1.

        Returns
        -------
        array of shape (n_samples, 2)
            The lower and the upper ends. They are on the GPU if `X` is.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import QuantileForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = QuantileForestRegressor(min_samples_leaf=5, random_state=0).fit(X, y)
        >>> forest.predict_interval(X[:1], coverage=0.8)
        array([[124., 281.]])
        """
        levels = interval_levels(self._fitted_model(), coverage)
        return self._answer(X, partial(predict_quantiles, levels=levels), Effort(WALKS))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

"""The forest that predicts whole distributions."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from gpuforest.estimators.common.docstrings import REGRESSOR, documented
from gpuforest.estimators.regressors import ForestRegressor
from gpuforest.explain.quantiles import find_interval, find_quantiles, read_levels
from gpuforest.model.forest import Array


@documented(REGRESSOR)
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
    (array([90., 45.]), array([303., 143.]))
    """

    _sklearn_name = "RandomForestRegressor"
    _fixed_settings: ClassVar = {"learns_quantiles": True}

    # So a pipeline passes these on with metadata routing too.
    __metadata_request__predict: ClassVar = {"quantiles": True, "coverage": True, "oob": True}

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        quantiles: Any = None,
        coverage: float | None = None,
        oob: bool = False,
    ) -> Array:
        """Return the mean of the trees' predictions, or else quantiles or intervals.

        A `Pipeline` or a `TransformedTargetRegressor` passes the options on from its own `predict`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        return_std : bool, default=False
            Whether to return the standard deviation between the trees, after the mean.
        quantiles : float or array-like of shape (n_quantiles,), default=None
            Return `predict_quantiles` in place of the mean.
        coverage : float, default=None
            Return `predict_interval` in place of the mean.
        oob : bool, default=False
            Whether the quantiles or intervals are those of the training samples, out of bag.

        Returns
        -------
        array of shape (n_samples,)
            For a list of quantiles, (n_samples, n_quantiles). For intervals, (n_samples, 2).

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.preprocessing import StandardScaler
        >>> from gpuforest import QuantileForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = QuantileForestRegressor(min_samples_leaf=5, random_state=0)
        >>> pipeline = make_pipeline(StandardScaler(), forest).fit(X, y)
        >>> pipeline.predict(X[:1], quantiles=[0.1, 0.5, 0.9])
        array([[122., 198., 280.]])
        >>> pipeline.predict(X[:1], coverage=0.8)
        array([[121., 281.]])
        """
        if bool(return_std) + (quantiles is not None) + (coverage is not None) > 1:
            raise ValueError("Pass only one of return_std, quantiles and coverage.")
        if coverage is not None:
            return self.predict_interval(X, coverage, oob=oob)
        if quantiles is not None:
            found = self.predict_quantiles(X, quantiles, oob=oob)
            return found if np.ndim(quantiles) else found[:, 0]
        if oob:
            raise ValueError(
                "oob=True needs quantiles or coverage. For the out-of-bag mean, fit with "
                "oob_score=True and read oob_prediction_."
            )
        return super().predict(X, return_std)

    def predict_quantiles(self, X: Any, quantiles: Any, *, oob: bool = False) -> Array:
        """Return quantiles of each sample's target.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        quantiles : float or array-like of shape (n_quantiles,)
            Numbers from 0 to 1, such as 0.5 for the median.
        oob : bool, default=False
            True if `X` is the training data, in its order. Each sample is then judged only by the
            trees that did not draw it, and is NaN if there are none.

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
        array([[122., 198., 280.]])
        """
        levels = read_levels(quantiles)
        return find_quantiles(self._fitted_model(), self, X, levels, oob=oob)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, oob: bool = False) -> Array:
        """Return a prediction interval for each sample, calibrated out of bag.

        It runs between the quantiles q and 1 - q that had this coverage on the out-of-bag samples.
        If even the quantiles 0 and 1 covered too little, it reaches beyond them.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        coverage : float, default=0.9
            The share of new targets that should lie inside their intervals, between 0 and 1.
        oob : bool, default=False
            True if `X` is the training data, in its order. Each sample is then judged only by the
            trees that did not draw it, and is NaN if there are none.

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
        array([[121., 281.]])
        """
        return find_interval(self._fitted_model(), self, X, coverage, oob)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

"""The forest that predicts whole distributions."""

from typing import Any, ClassVar

from sklearn.utils import Tags

from gpuforest.estimators.regressors import ForestRegressor
from gpuforest.explain.quantiles import WALKS, interval_levels, predict_quantiles, read_levels
from gpuforest.model.forest import Array


class QuantileForestRegressor(ForestRegressor):
    """A random forest that also predicts quantiles and intervals (Meinshausen, 2006).

    It takes the parameters of `RandomForestRegressor`, grows the same trees, and its `predict`
    gives the same mean. y has one output. As with `oob_score=True`, rows that are copies of each
    other are drawn together.
    """

    _sklearn_name = "RandomForestRegressor"
    _fixed_settings: ClassVar = {"learns_quantiles": True}

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Return (n_rows, n_quantiles), for levels from 0 to 1. Each is a training target."""
        levels = read_levels(quantiles)
        return predict_quantiles(self._query(X, WALKS), levels)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return (n_rows, 2): the quantiles q and 1 - q that had this coverage out of bag.

        Where the quantiles 0 and 1 covered too little, the interval reaches beyond them.
        """
        levels = interval_levels(self._fitted_model(), coverage)
        return predict_quantiles(self._query(X, WALKS), levels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

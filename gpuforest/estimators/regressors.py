"""Forests that predict numbers."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from gpuforest.engines.devices import to_host
from gpuforest.estimators import constraints
from gpuforest.estimators.base import BaseForest
from gpuforest.model.forest import Array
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
        """Return the mean of the trees: (n_rows,), or (n_rows, n_outputs).

        With `return_std`, return it together with the standard deviation between the trees.
        """
        model, rows, engine, _ = query = self._query(X, hurry=not return_std)
        with engine:
            forest = model.forest(engine)
            if return_std:
                both = mean_and_spread(engine, forest, rows)
                return tuple(squeeze_outputs(query.deliver(one)) for one in both)
            mean = mean_votes(engine, forest, forest.values, model.facts.voting, rows)
            return squeeze_outputs(query.deliver(mean))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the coefficient of determination."""
        refuse_masked(y, "y")
        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))


class RandomForestRegressor(ForestRegressor):
    """A random forest of regression trees, the same on the GPU and on the CPU.

    It takes the parameters of `sklearn.ensemble.RandomForestRegressor`, and those that
    `RandomForestClassifier` adds, but for `voting` and `leaf_smoothing`.
    """

    _sklearn_name = "RandomForestRegressor"


@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that each see every row, and try one random cut per drawn column.

    It takes the parameters of `RandomForestRegressor`, with `bootstrap=False` by default.
    """

    bootstrap: bool = False

    _sklearn_name = "ExtraTreesRegressor"
    _fixed_settings: ClassVar = {"random_cuts": True}

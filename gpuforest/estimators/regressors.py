"""Forests that predict numbers."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.estimators.base import BaseForest, deliver, squeeze_outputs
from gpuforest.estimators.evaluation import Evaluation
from gpuforest.estimators.parameters import CRITERIA
from gpuforest.model.fitted import Facts
from gpuforest.model.forest import Array
from gpuforest.model.voting import mean_and_spread, mean_votes
from gpuforest.runtime.sklearn_private import Hidden, StrOptions
from gpuforest.training.targets import Labels, read_numbers, refuse_masked


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(RegressorMixin, Evaluation):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseForest._parameter_constraints,
        "criterion": [
            StrOptions({"squared_error", "poisson"}),
            Hidden(StrOptions({"friedman_mse", "absolute_error"})),
        ],
    }

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            message = 'criterion="friedman_mse" is deprecated. "squared_error" is the same.'
            warnings.warn(message, FutureWarning, stacklevel=3)

    def predict(self, X: Any, return_std: bool = False) -> Array:
        """Return the mean of the trees: (n_rows,), or (n_rows, n_outputs).

        With `return_std`, return it together with the standard deviation between the trees.
        """
        model, rows, engine = self._prepare(X, hurry=not return_std)
        with engine:
            forest = model.forest(engine)
            if return_std:
                both = mean_and_spread(engine, forest, rows)
                return tuple(squeeze_outputs(deliver(one, engine, rows)) for one in both)
            mean = mean_votes(engine, forest, forest.values, model.facts.voting, rows)
            return squeeze_outputs(deliver(mean, engine, rows))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the coefficient of determination."""
        refuse_masked(y, "y")
        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.criterion == "absolute_error":
            raise ValueError(
                "criterion='absolute_error' is not supported. Use 'squared_error' or 'poisson'."
            )

    def _read_labels(self, y: Array, home: Engine, known: list[np.ndarray]) -> Labels:
        return read_numbers(y, CRITERIA[self.criterion], home)

    def _name_votes(self, means: np.ndarray, facts: Facts) -> dict[str, np.ndarray]:
        return {"oob_prediction_": squeeze_outputs(means)}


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
    _random_cuts = True

"""The forest that predicts whole distributions."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_scalar

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.estimators.base import deliver
from gpuforest.estimators.regressors import ForestRegressor
from gpuforest.explain.quantiles import (
    calibrated_level,
    learn_quantiles,
    predict_quantiles,
)
from gpuforest.model.fitted import Model, QuantileModel
from gpuforest.model.forest import Array
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.growing import Job


class QuantileForestRegressor(ForestRegressor):
    """A random forest that also predicts quantiles and intervals (Meinshausen, 2006).

    It takes the parameters of `RandomForestRegressor`, grows the same trees, and its `predict`
    gives the same mean. y has one output. As with `oob_score=True`, rows that are copies of each
    other are drawn together.
    """

    _model: QuantileModel
    _sklearn_name = "RandomForestRegressor"

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Return (n_rows, n_quantiles), for levels from 0 to 1. Each is a training target."""
        return self._quantiles(X, _read_levels(quantiles))

    def _quantiles(self, X: Any, levels: np.ndarray) -> Array:
        model, rows, engine = self._prepare(X, walks=2)
        assert isinstance(model, QuantileModel)
        with engine, progress_bar("Quantiles", rows.shape[0], "row", self.verbose) as progress:
            forest, learnt = model.forest(engine), model.quantiles(engine)
            found = predict_quantiles(engine, forest, learnt, rows, levels, progress)
            return deliver(found, engine, rows)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return (n_rows, 2): the quantiles q and 1 - q that had this coverage out of bag.

        Where the quantiles 0 and 1 covered too little, the interval reaches beyond them.
        """
        check_scalar(coverage, "coverage", Real)
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9. Got {coverage}.")
        self._fitted_model()
        if not len(self._model.levels):
            raise ValueError(
                "Intervals are calibrated out of bag, and no row was out of bag. Fit with "
                "bootstrap=True or max_samples, or call predict_quantiles for an uncalibrated "
                "interval."
            )
        level = calibrated_level(self._model.levels, float(coverage))
        if level in (-1, 0):  # all training targets, or all that the leaves hold
            warnings.warn(
                f"Even the forest's widest interval may cover less than {coverage}. Fit with "
                "more rows or more trees.",
                stacklevel=2,
            )
        return self._quantiles(X, np.array([level, 1 - level]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _plan(
        self, X: Any, y: Any, sample_weight: Any, earlier: Model | None, groups: Any = None
    ) -> Job:
        job = super()._plan(X, y, sample_weight, earlier, groups)
        if job.facts.n_outputs > 1:
            raise ValueError(
                f"A quantile forest has one output, and y has {job.facts.n_outputs}. "
                "Fit one forest for each."
            )
        return job

    def _needs_rows_again(self) -> str | None:
        return "A quantile forest"

    def _grow(self, engine: Engine, job: Job, earlier: Model | None) -> Model:
        model = super()._grow(engine, job, earlier)
        forest, y = model.forest(engine), engine.adopt(job.targets.values)[:, 0]
        with progress_bar("Calibrating", model.n_trees, "tree", self.verbose) as progress:
            rows = Reader(engine, job.rows)
            learnt = learn_quantiles(rows, y, forest, job.facts.all_bags, progress)
        return QuantileModel(forest, engine.name, job.facts, learnt)


def _read_levels(quantiles: Any) -> np.ndarray:
    fault = f"quantiles must be one or more numbers from 0 to 1. Got {quantiles!r}."
    try:
        levels = np.array(to_host(quantiles), np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(fault) from error
    if levels.ndim > 1 or not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(fault)
    return levels

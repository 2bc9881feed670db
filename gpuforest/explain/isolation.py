"""Each column's part in the score of an isolation forest."""

from typing import Any

import numpy as np

from gpuforest.engines.devices import engine_holding
from gpuforest.engines.objectives import LN_2
from gpuforest.explain import shap, shap_model
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.isolation import scores_of
from gpuforest.model.query import Asker


def expected_score(model: Model) -> float:
    return float(scores_of(_expected_length(model), np)[0])


def explain_scores(model: Model, X: Any, asker: Asker) -> Array:
    """Return the SHAP values of the path's length, each row's scaled to the units of its score."""
    values, expected = shap_model.explain_rows(model, X, asker), float(_expected_length(model)[0])
    with engine_holding(values) as engine:
        xp = engine.xp
        # The slope of the chord of -(2 ** -length), in a form that holds where its ends meet.
        power = -LN_2 * values.sum(axis=1, keepdims=True)
        power = xp.where(power == 0, 1e-300, power)
        values *= xp.expm1(power) / power * (LN_2 * 2**-expected)
    return values


def _expected_length(model: Model) -> np.ndarray:
    forest = model.host_forest()
    return shap.expected_value(forest, forest.values, model.facts.voting, np)

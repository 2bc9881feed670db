"""The average effect of a treatment, by augmented inverse-propensity weighting."""

from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit
from sklearn.utils import Bunch

from gpuforest.engines.devices import to_host
from gpuforest.model.honest.fitted import HonestModel, Residuals
from gpuforest.training.totals import pairwise_sum, weighted_mean

TARGETS = ("all", "treated", "control", "overlap")
# Of the mean over the rows. With arms of equal size, it bounds a row's inverse propensity near 100.
_LEAST_VARIANCE = 0.05


def average_effect(model: HonestModel, target: str, subset: Any, coverage: float) -> Bunch:
    residuals, weights = model.residuals, model.weights
    assert residuals is not None
    scores, shares = _scores(residuals, target, weights)
    weights = weights * _read_subset(subset, len(weights))
    chosen = np.flatnonzero(weights)
    scores, shares = (weights * scores)[chosen], (weights * shares)[chosen]
    groups = model.trees.facts.stages[0].bags.row_groups()
    if groups is not None:
        _, of_row = np.unique(groups[chosen], return_inverse=True)
        scores, shares = np.bincount(of_row, scores), np.bincount(of_row, shares)
    if (n_units := np.count_nonzero(shares)) < 2:
        raise ValueError(
            f"A standard error needs at least 2 {'samples' if groups is None else 'groups'} with "
            f"weight, and target={target!r} has {n_units} in this subset."
        )
    total, n = pairwise_sum(shares), len(shares)
    effect = pairwise_sum(scores) / total
    error = np.sqrt(pairwise_sum(np.square((scores - effect * shares) / total)) * n / (n - 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        p_value = float(2 * stdtr(n - 1, -abs(effect / error)))
    effect, error = float(effect * model.scale.unit), float(error * model.scale.unit)
    reach = float(stdtrit(n - 1, (1 + coverage) / 2)) * error
    interval = effect - reach, effect + reach
    return Bunch(estimate=effect, standard_error=error, interval=interval, p_value=p_value)


def _scores(
    residuals: Residuals, target: str, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a score and a share for each row. The effect is the ratio of their sums."""
    y, x, propensity, variance, effect, is_binary = residuals
    if not (isinstance(target, str) and target in TARGETS):
        raise ValueError(f"target must be one of {TARGETS}. Got {target!r}.")
    if target == "overlap":
        return x * y, x * x
    least = _LEAST_VARIANCE * weighted_mean(x * x, weights) or 1.0
    correction = x * (y - effect * x) / np.maximum(variance, least)
    if target == "all":
        return effect + correction, np.ones(len(x))
    if not is_binary:
        raise ValueError(
            f"target={target!r} needs a treatment with two values. Pass 'all' or 'overlap'."
        )
    is_member = (x + propensity > 0.5) == (target == "treated")
    chance = propensity if target == "treated" else 1 - propensity
    return is_member * effect + chance * correction, is_member.astype(np.float64)


def _read_subset(subset: Any, n_rows: int) -> np.ndarray:
    mask = np.ones(n_rows, bool) if subset is None else np.asarray(to_host(subset))
    if mask.dtype != bool or mask.shape != (n_rows,):
        raise ValueError(
            f"subset must be True or False for each of the {n_rows} training samples. "
            f"Got {mask.dtype} values of shape {mask.shape}."
        )
    return mask

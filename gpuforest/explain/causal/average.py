"""The average effect of a treatment, by augmented inverse-propensity weighting."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit
from sklearn.utils import Bunch

from gpuforest.engines.devices import to_host
from gpuforest.model.honest.fitted import HonestModel, Residuals
from gpuforest.training.totals import pairwise_sum

TARGETS = ("all", "treated", "control", "overlap")


class Ratio(NamedTuple):
    value: float
    standard_error: float
    n_units: int  # the rows or groups that are independent


def average_effect(model: HonestModel, target: str, subset: Any, coverage: float) -> Bunch:
    assert model.residuals is not None
    weights = model.weights * _read_subset(subset, len(model.weights))
    effect, error, n_units = ratio_of_sums(model, *_scores(model.residuals, target), weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        p_value = float(2 * stdtr(n_units - 1, -abs(np.divide(effect, error))))
    effect, error = effect * model.scale.unit, error * model.scale.unit
    reach = float(stdtrit(n_units - 1, (1 + coverage) / 2)) * error
    interval = effect - reach, effect + reach
    return Bunch(estimate=effect, standard_error=error, interval=interval, p_value=p_value)


def ratio_of_sums(
    model: HonestModel, scores: np.ndarray, shares: np.ndarray, weights: np.ndarray
) -> Ratio:
    """Each argument has a number per training row. The error is clustered by the model's groups."""
    chosen = np.flatnonzero(weights)
    scores, shares = (weights[chosen] * one[chosen] for one in (scores, shares))
    groups = model.trees.facts.stages[0].bags.row_groups()
    if groups is not None:
        _, of_row = np.unique(groups[chosen], return_inverse=True)
        scores, shares = np.bincount(of_row, scores), np.bincount(of_row, shares)
    if (n_counted := np.count_nonzero(shares)) < 2:
        raise ValueError(
            f"A standard error needs at least 2 {'samples' if groups is None else 'groups'} that "
            f"count in the average, and this one has {n_counted}."
        )
    total, n = pairwise_sum(shares), len(shares)
    value = pairwise_sum(scores) / total
    variance = pairwise_sum(np.square((scores - value * shares) / total)) * n / (n - 1)
    return Ratio(float(value), float(np.sqrt(variance)), n)


def _scores(residuals: Residuals, target: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a score and a share for each row. The effect is the ratio of their sums."""
    y, x, propensity, variance, effect, is_binary, least = residuals
    if not (isinstance(target, str) and target in TARGETS):
        raise ValueError(f"target must be one of {TARGETS}. Got {target!r}.")
    if target == "overlap":
        return x * y, x * x
    if target == "all":
        shares, divisor = np.ones(len(x)), variance
    elif is_binary:
        shares = ((x + propensity > 0.5) == (target == "treated")).astype(np.float64)
        divisor = 1 - propensity if target == "treated" else propensity
    else:
        raise ValueError(
            f"target={target!r} needs a treatment with two values. Pass 'all' or 'overlap'."
        )
    return shares * effect + x * (y - effect * x) / np.maximum(divisor, least), shares


def _read_subset(subset: Any, n_rows: int) -> np.ndarray:
    mask = np.ones(n_rows, bool) if subset is None else np.asarray(to_host(subset))
    if mask.dtype != bool or mask.shape != (n_rows,):
        raise ValueError(
            f"subset must be True or False for each of the {n_rows} training samples. "
            f"Got {mask.dtype} values of shape {mask.shape}."
        )
    return mask

"""The standard errors of an honest forest, by the bootstrap of little bags.

Two trees that share a half of the rows agree more than two that do not. The excess is the variance
between half-samples, which is also that of the forest's estimate.
"""

from functools import cache
from types import ModuleType

import numpy as np
from scipy.special import erfcx

from gpuforest.model.forest import Array

_REACH, _STEPS = 8, 64  # the table of lifts: standard errors on each side of 0, and steps in each


def standard_errors(pair_sums: Array, xp: ModuleType) -> Array:
    """`pair_sums` are those of `Engine.add_pairs`. A row with no pair of trees gets NaN."""
    n_pairs = pair_sums[:, 2]
    with np.errstate(invalid="ignore", divide="ignore"):
        between, within = (pair_sums[:, k] / (4 * n_pairs) for k in (0, 1))
        # With few trees the difference is noisy, and may be negative. So take its posterior mean,
        # under a flat prior on the positive numbers.
        noise = xp.maximum(between, within) * xp.sqrt(2 / n_pairs)
        excess = between - within
        return xp.sqrt(xp.maximum(excess + noise * _lift(excess / noise, xp), 0.0))


def _lift(z: Array, xp: ModuleType) -> Array:
    """Return the normal density at z over its integral up to z.

    It is interpolated, since the engines' exponentials differ in the last bit.
    """
    places = (xp.clip(xp.where(xp.isnan(z), 0.0, z), -_REACH, _REACH) + _REACH) * _STEPS
    below, table = places.astype(np.int64), xp.asarray(_lifts())
    return table[below] + (places - below) * (table[below + 1] - table[below])


@cache
def _lifts() -> np.ndarray:
    z = np.arange(2 * _REACH * _STEPS + 2) / _STEPS - _REACH
    lifts = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
    return lifts.astype(np.float32).astype(np.float64)  # which hides a platform's last bits

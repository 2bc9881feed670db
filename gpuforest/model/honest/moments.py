"""From the moments in an honest forest's leaves to estimates. Serves NumPy and CuPy alike.

A leaf holds the means of 1 and y or, with a treatment x, those of 1, y, x, x * y and x * x. A row's
estimate is the mean of y, or the slope of y on x, in the sum of its leaves.
"""

from types import ModuleType

import numpy as np

from gpuforest.model.forest import Array

MEAN_WIDTH, SLOPE_WIDTH = 2, 5
_ROUNDING = 2.0**-40  # a variance below this share of the mean square is no variance


def row_moments(y: np.ndarray, x: np.ndarray | None = None) -> list[np.ndarray]:
    return [np.ones(len(y)), y] if x is None else [np.ones(len(y)), y, x, x * y, x * x]


def solve(sums: Array, xp: ModuleType) -> Array:
    """Return each row's estimate, which is NaN if it has no leaf or x does not vary in them."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if sums.shape[1] == MEAN_WIDTH:
            return sums[:, 1] / sums[:, 0]
        _, _, covariance, variance = central_moments(sums)
        return xp.where(
            variance * sums[:, 0] > _ROUNDING * sums[:, 4], covariance / variance, np.nan
        )


def gradients(means: Array, estimates: Array, xp: ModuleType) -> Array:
    """Return how each estimate changes with the means over the trees from which it comes."""
    ones = xp.ones(len(means))
    with np.errstate(invalid="ignore", divide="ignore"):
        if means.shape[1] == MEAN_WIDTH:
            return xp.stack([-estimates, ones], axis=1) / means[:, :1]
        y, x, _, variance = central_moments(means)
        intercept = y - estimates * x
        terms = [x * intercept, -x, estimates * x - intercept, ones, -estimates]
        return xp.stack(terms, axis=1) / (variance * means[:, 0])[:, None]


def central_moments(sums: Array) -> tuple[Array, Array, Array, Array]:
    """Return the means of y and x, their covariance, and the variance of x."""
    y, x, xy, xx = (sums[:, k] / sums[:, 0] for k in range(1, SLOPE_WIDTH))
    return y, x, xy - x * y, xx - x * x

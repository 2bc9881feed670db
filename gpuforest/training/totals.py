"""Sums of floats whose bits depend neither on the engine nor on the size of the batches."""

from collections.abc import Iterable

import numpy as np

from gpuforest.model.forest import Array


def pairwise_sum(terms: Array) -> Array:
    """Sum along the first axis: neighbours first, then pairs of neighbours, and so on."""
    while len(terms) > 1:
        odd = terms[1::2]
        if len(terms) % 2:
            terms = terms[::2].copy()
            terms[:-1] += odd
        else:
            terms = terms[::2] + odd
    return terms[0]


def pairwise_sum_of_parts(parts: Iterable[Array]) -> Array:
    """Return `pairwise_sum` of the parts joined. All but the last are one power of two long."""
    pending: list[Array] = []
    for count, part in enumerate(parts, 1):
        pending.append(pairwise_sum(part))
        while count % 2 == 0:
            pending[-2:], count = [pending[-2] + pending[-1]], count // 2
    while len(pending) > 1:
        pending[-2:] = [pending[-2] + pending[-1]]
    return pending[0]


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """A row of no weight may hold anything."""
    return float(pairwise_sum(np.where(weights > 0, values, 0.0) * weights) / pairwise_sum(weights))


def overall_slope(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> float:
    """Return that of the least-squares line through the origin, or 0 if x is 0."""
    return weighted_mean(x * y, weights) / (weighted_mean(x * x, weights) or 1.0)

"""Row weights, worked out once for both engines."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuforest.forest import Array
from gpuforest.params import Sampling, Targets


class Weighing(NamedTuple):
    """A row's weight in a tree is its count times its factor."""

    factors: Array | None  # float64 (n_trees, n_rows), or (1, n_rows) for all; None means 1
    totals: np.ndarray  # float64 (n_trees,): the weight of each root


def draw_odds(sampling: Sampling) -> np.ndarray | None:
    """Return uint64 odds per row whose sum is below 2**62, or None if all rows are as likely."""
    weights = sampling.weights
    if weights is None or weights.min() == weights.max():
        return None
    odds = np.rint(weights * _fixed_point_scale(weights.max(), len(weights)))
    return np.maximum(odds, 1).astype(np.uint64)


def has_real_weights(sampling: Sampling) -> bool:
    """Return whether `weigh` gives factors."""
    return sampling.balance_each_tree or (sampling.n_draws is None and sampling.weights is not None)


def weigh(sampling: Sampling, targets: Targets, counts: Array, xp: ModuleType) -> Weighing:
    """Return the weights of the trees whose bootstrap counts, (n_trees, n_rows), are given."""
    if sampling.balance_each_tree:
        factors = _balance(targets, counts, xp)
        return Weighing(factors, _exact_sums(factors * counts, xp))
    if sampling.n_draws is None and sampling.weights is not None:
        total = _exact_sums(sampling.weights[None], np)[0]
        return Weighing(xp.asarray(sampling.weights[None]), np.full(len(counts), total))
    return Weighing(None, np.full(len(counts), float(sampling.n_draws or sampling.n_rows)))


def _balance(targets: Targets, counts: Array, xp: ModuleType) -> Array:
    """Return the factors that give every class drawn by a tree the same weight there."""
    factors, n_classes = xp.ones(counts.shape), sum(targets.n_classes)
    first_class = xp.arange(len(counts))[:, None] * n_classes
    for labels in targets.values.T:
        cells = (first_class + labels).ravel()
        # Whole numbers below 2**53 add exactly, in whatever order.
        drawn = xp.bincount(cells, counts.ravel().astype(np.float64), len(counts) * n_classes)
        drawn = drawn.reshape(len(counts), n_classes)
        present = (drawn > 0).sum(axis=1, keepdims=True)
        factors *= (drawn.sum(axis=1, keepdims=True) / (present * xp.maximum(drawn, 1)))[:, labels]
    return factors


def _exact_sums(weights: Array, xp: ModuleType) -> np.ndarray:
    """Return each row's sum on the host, added in fixed point so that the order cannot matter."""
    to_host = getattr(xp, "asnumpy", np.asarray)
    scales = _fixed_point_scale(to_host(weights.max(axis=1)), weights.shape[1])
    whole = xp.rint(weights * xp.asarray(scales)[:, None]).astype(np.int64)
    return to_host(whole.sum(axis=1)) / scales


def _fixed_point_scale(largest: Array, n: int) -> Array:
    """Return the power of two that keeps a sum of n numbers up to `largest` within 2**61."""
    return np.ldexp(1.0, 61 - n.bit_length() - np.frexp(largest)[1])

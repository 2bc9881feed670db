"""The orders in which each tree puts the categories, learnt from the rows that it drew."""

from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuforest.engines.hashes import GOLDEN, mix
from gpuforest.engines.problem import FOLD_BITS, Order, Ordering
from gpuforest.model.forest import ORDER_HEADER, SET_BYTES, Array

TOP_SCORE = 2**16 - 1  # targets count as whole scores up to this
TOP_PLACE = 255  # of an order by mean
_FOLDS = 2**FOLD_BITS
_PRIOR_ROWS = 0.25  # how far a category's mean is drawn to the tree's
_TREE_ORDERS = 4  # what `derive` takes to give a tree's key for its orders


class TreeOrders(NamedTuple):
    """Some trees' orders, as the growers read them and as the model stores them."""

    keys: np.ndarray  # uint64 (n_trees,): a row's fold is the top of scramble(key, its number)
    multipliers: Array  # uint32 (n_trees, n_orders); 0 for an order by mean
    # uint8 (n_trees, codes of all orders by mean, folds): the places of the rows in each fold,
    # which come from the targets of the other folds.
    places: Array
    stored: Array  # uint32 (n_trees, rows, 8): all orders, in the form of Forest.level_sets


def draw_orders(
    ordering: Ordering, trees: range, counts: Array, factors: Array | None, xp: ModuleType
) -> TreeOrders:
    """`counts` and `factors`, (n_trees, n_rows), are those that the trees grow on."""
    orders, seed = ordering.orders, np.full(1, ordering.seed, np.uint64)
    keys = derive(derive(seed, np.arange(trees.start, trees.stop)), _TREE_ORDERS)
    chances = derive(keys[:, None], np.arange(len(orders) + 1))
    masks = np.array([order.mask for order in orders], np.uint32)
    drawn = _odd(chances[:, 1:]) & masks
    multipliers = np.where([order.by_chance for order in orders], drawn, masks & 1)
    starts = stored_starts(orders) * SET_BYTES
    headers = np.zeros((len(trees), len(orders), 2), np.uint32)
    headers[..., 0], headers[..., 1] = multipliers, [o.mask or o.n_codes for o in orders]
    stored = xp.zeros((len(trees), starts[-1]), np.uint8)
    stored[:, starts[:-1, None] + np.arange(ORDER_HEADER)] = xp.asarray(headers.view(np.uint8))
    by_mean = [i for i, order in enumerate(orders) if not order.mask]
    places = xp.empty((len(trees), sum(orders[i].n_codes for i in by_mean), _FOLDS), np.uint8)
    if by_mean:
        weights = _whole_weights(counts, factors, xp)
        tallies = _tally(ordering, keys, weights, _scores(ordering, chances[:, 0], xp), xp)
        for i, (weight, total) in zip(by_mean, tallies, strict=True):
            first, n_codes = orders[i].first_place, orders[i].n_codes
            whole, by_fold = _place_means(weight, total, counts.shape[1], xp)
            places[:, first : first + n_codes] = by_fold.transpose(0, 2, 1)
            stored[:, starts[i] + ORDER_HEADER :][:, :n_codes] = whole
    words = stored.view(np.uint32).reshape(len(trees), -1, SET_BYTES // 4)
    return TreeOrders(keys, xp.asarray(multipliers), places, words)


def stored_starts(orders: tuple[Order, ...]) -> np.ndarray:
    """Return the row of `TreeOrders.stored` at which each order begins, and the end."""
    sizes = [ORDER_HEADER + (0 if order.mask else order.n_codes) for order in orders]
    return np.cumsum([0, *(-(-size // SET_BYTES) for size in sizes)])


def class_scores(labels: Array, multipliers: Array) -> Array:
    """Give the classes distinct scores in a random order, so that one mean tells many apart."""
    return labels.astype(np.uint32) * multipliers & np.uint32(TOP_SCORE)


def derive(keys: np.ndarray, i: np.ndarray | int) -> np.ndarray:
    """The `derive` of docs/algorithm.md, for arrays on the host."""
    x = mix(keys + np.array(i + 1, np.uint64, ndmin=1) * GOLDEN)
    return x ^ x >> 31


def _odd(chances: np.ndarray) -> np.ndarray:
    return (chances >> 32).astype(np.uint32) | 1


def row_folds(keys: np.ndarray, numbers: Array, xp: ModuleType) -> Array:
    """Return (n_trees, n_rows): the top bits of `scramble`, which its last step leaves alone."""
    low, high = (xp.asarray(half[:, None].astype(np.uint32)) for half in (keys, keys >> 32))
    x = numbers + low
    x *= np.uint32(0x9E3779B1)
    x ^= x >> np.uint32(15)
    x ^= high
    x *= np.uint32(0x85EBCA6B)
    x >>= np.uint32(32 - FOLD_BITS)
    return x


def _whole_weights(counts: Array, factors: Array | None, xp: ModuleType) -> Array:
    """Return whole float64 weights, whose products with scores add up exactly in any order."""
    if factors is None:
        return counts.astype(np.float64)
    weights = counts * factors
    top = 2.0 ** (36 - counts.shape[1].bit_length())
    return xp.ceil(weights / weights.max(axis=1, keepdims=True) * top)


def _scores(ordering: Ordering, chances: np.ndarray, xp: ModuleType) -> Array:
    """Return each tree's scores of the rows, in one output that it draws."""
    scores = ordering.scores
    if len(scores) > 1:
        scores = scores[xp.asarray((chances % len(scores)).astype(np.int64))]
    if ordering.has_classes:
        return class_scores(scores, xp.asarray(_odd(chances)[:, None]))
    return scores


def _tally(
    ordering: Ordering, keys: np.ndarray, weights: Array, scores: Array, xp: ModuleType
) -> Iterator[tuple[Array, Array]]:
    """Yield each order by mean's sums of weights and of scores: (n_trees, folds, n_codes)."""
    parts = row_folds(keys, ordering.row_numbers, xp) + _FOLDS * xp.arange(len(keys))[:, None]
    amounts = weights.ravel(), (weights * scores).ravel()
    sizes = [order.n_codes for order in ordering.orders if not order.mask]
    for codes, n_codes in zip(ordering.codes, sizes, strict=True):
        cells, shape = parts * n_codes, (len(keys), _FOLDS, n_codes)
        cells += codes
        n_cells = len(keys) * _FOLDS * n_codes
        weight, total = (xp.bincount(cells.ravel(), one, n_cells).reshape(shape) for one in amounts)
        yield weight, total


def _place_means(weight: Array, total: Array, n_rows: int, xp: ModuleType) -> tuple[Array, Array]:
    """Return each category's place for predictions, and the places of its rows in each fold."""
    whole_weight, whole_total = weight.sum(axis=1, keepdims=True), total.sum(axis=1, keepdims=True)
    tree_weight = whole_weight.sum(axis=2, keepdims=True)
    prior = whole_total.sum(axis=2, keepdims=True) / tree_weight
    excess = whole_total - prior * whole_weight
    spread = (xp.rint(xp.abs(excess)).sum(axis=2, keepdims=True) + 1) / tree_weight
    is_shared = (weight > 0) & (weight < whole_weight)
    whole_weight += tree_weight / n_rows * _PRIOR_ROWS

    def place(excess: Array, weight: Array) -> Array:
        # This is d / (|d| + spread) for a mean d above the prior: it keeps their order, and
        # spends the few places where most categories lie.
        weight *= spread
        weight += xp.abs(excess)
        excess /= weight
        excess *= TOP_PLACE // 2
        excess += TOP_PLACE // 2 + 1.5
        return excess.astype(np.uint8)

    by_fold = place(excess - (total - prior * weight), whole_weight - weight)
    whole = place(excess, whole_weight)
    # A new row takes the place of the fold nearest to the mean, and so meets rows of its category.
    nearest = xp.abs(by_fold.astype(np.int32) - whole) << 8 | by_fold
    nearest = xp.where(is_shared, nearest, whole + np.int32(2**16)).min(axis=1)
    return (nearest & TOP_PLACE).astype(np.uint8), by_fold

"""The Sweeps of engines/trim/nodes.py. None recurses: a split's children come after it.

Twin of kernels/trim/sweeps.cu and lists.cu. A node is a leaf if its number is len(left) or more.
"""

from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import bits_of, choose, from_bits, least, most
from gpuforest.engines.cpu.compiler.jit import compiled, inner
from gpuforest.engines.cpu.compiler.reals import own_log
from gpuforest.engines.cpu.trim.selection import keep_best_first
from gpuforest.engines.trim.nodes import LeafLists
from gpuforest.model.forest import Forest

_LEAST_EXPONENT = 23  # of a tree's unit, as a float64 stores it: 2**-1000


class CpuSweeps:
    xp: ModuleType = np

    def __init__(self, forest: Forest) -> None:
        self._split_start, n = forest.split_start, len(forest.splits)
        self.root, self.tree = (
            np.empty(forest.n_trees, np.int64),
            np.empty(2 * n + forest.n_trees, np.int32),
        )
        self.left, self.right = self._children = np.empty(n, np.int64), np.empty(n, np.int64)
        _link(
            forest.splits,
            forest.split_start,
            self.root,
            *self._children,
            self.tree,
            np.empty((n + 1, 2), np.int64),
        )

    def add_up(self, amounts: np.ndarray) -> None:
        _add_up(*self._children, amounts)

    def average_up(self, weights: np.ndarray, values: np.ndarray) -> None:
        _average_up(*self._children, weights, values)

    def split_gains(
        self, lists: LeafLists, weight: np.ndarray, logarithmic: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        n, leaf_start = len(self.left), self._split_start + np.arange(len(self._split_start))
        gains, units, weights = np.empty(n), np.empty(len(self.root)), np.empty(len(self.tree))
        weights[n:] = weight
        if len(lists.column):
            means = np.empty(len(lists.value))
            _rescale(lists.start[leaf_start], lists.value, means, units)
            self._merge(
                LeafLists(lists.start, lists.column.copy(), means),
                None,
                weights,
                gains,
                logarithmic,
            )
        else:
            means = np.empty((len(weights), lists.start[1]))
            _rescale(lists.start[leaf_start], lists.value, means[n:].ravel(), units)
            _mean_gains(*self._children, weights, means, gains, logarithmic)
        return gains, units

    def add_lists(self, lists: LeafLists, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._merge(lists, keep, np.empty(0), np.empty(0), False)

    def keep_best_first(self, gains: np.ndarray, keep: np.ndarray, n_kept: int) -> None:
        keep_best_first(self._split_start, *self._children, gains, keep, n_kept)

    def keep_profitable(self, profits: np.ndarray) -> np.ndarray:
        keep = np.empty(len(self.left), np.bool_)
        _keep_profitable(*self._children, profits, np.zeros(len(self.tree)), keep)
        return keep

    def clip_down(self, signs: np.ndarray, values: np.ndarray) -> None:
        bounds = np.empty((len(values), 2))
        bounds[self.root] = -np.inf, np.inf
        _clip_down(*self._children, signs, values, bounds)

    def _merge(
        self, lists: LeafLists, keep: np.ndarray | None, *scoring: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        n, (start, column, value) = len(self.left), lists
        begins, lengths = np.empty((2, len(self.tree)), np.int64)
        begins[n:], lengths[n:] = start[:-1], start[1:] - start[:-1]
        keep = np.zeros(n, np.bool_) if keep is None else keep
        spare = np.empty_like(column), np.empty_like(value)
        _merge_up(*self._children, keep, begins, lengths, column, value, *spare, *scoring)
        return begins, lengths


@compiled
def _link(
    splits: np.ndarray,
    split_start: np.ndarray,
    root: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    tree_of: np.ndarray,
    waiting: np.ndarray,
) -> None:
    """Until its turn comes, a split has its first leaf and its size in `waiting`."""
    n = len(splits)
    for tree in range(len(root)):
        first, end = split_start[tree], split_start[tree + 1]
        leaf, size = n + first + tree, end - first
        root[tree], tree_of[leaf + size] = first if size else leaf, tree
        waiting[first, 0], waiting[first, 1] = leaf, size
        for i in range(first, end):
            tree_of[i] = tree_of[n + tree + i] = tree
            leaf, on_left = waiting[i, 0], np.int64(splits[i, 3])
            on_right, middle = waiting[i, 1] - on_left - 1, leaf + on_left + 1
            left[i] = a = choose(on_left > 0, i + 1, leaf)
            right[i] = b = choose(on_right > 0, i + on_left + 1, middle)
            a, b = least(a, n), least(b, n)
            waiting[a, 0], waiting[a, 1] = leaf, on_left
            waiting[b, 0], waiting[b, 1] = middle, on_right


@compiled
def _add_up(left: np.ndarray, right: np.ndarray, amounts: np.ndarray) -> None:
    for i in range(len(left) - 1, -1, -1):
        amounts[i] += amounts[left[i]] + amounts[right[i]]


@inner
def _blend(a: float, b: float, share_a: float, share_b: float) -> float:
    return choose(a == b, a, a * share_a + b * share_b)


@compiled
def _average_up(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    for i in range(len(left) - 1, -1, -1):
        a, b = left[i], right[i]
        share_a, share_b = weights[a] / weights[i], weights[b] / weights[i]
        for j in range(values.shape[1]):
            values[i, j] = _blend(values[a, j], values[b, j], share_a, share_b)


@compiled
def _rescale(start: np.ndarray, value: np.ndarray, scaled: np.ndarray, units: np.ndarray) -> None:
    """Divide each tree's values by the power of two above the largest."""
    for tree in range(len(units)):
        own, own_scaled = value[start[tree] : start[tree + 1]], scaled[start[tree] :]
        exponent = 0
        for x in own:
            exponent = most(exponent, bits_of(x) >> 52 & 0x7FF)
        units[tree] = from_bits(most(exponent + 1, _LEAST_EXPONENT) << 52)
        factor = 1 / units[tree]
        for i in range(len(own)):
            own_scaled[i] = own[i] * factor


@inner
def _divergence(part: float, whole: float, logarithmic: bool) -> float:
    """What a unit of weight with mean `part` gains by leaving a node with mean `whole`.

    Nothing here is a difference of two impurities, which would cancel.
    """
    if not logarithmic:
        return (part - whole) * (part - whole)
    if part <= whole * 1e-300 or whole == 0:
        return whole
    ratio = part / whole
    return whole * max(ratio * own_log(ratio) - (ratio - 1), 0.0)


@inner
def _in_turn(left: np.ndarray, right: np.ndarray, i: int) -> tuple[int, int]:
    """Return a split's children in the order in which their gains are added."""
    is_split = right[i] < len(left)
    return choose(is_split, right[i], left[i]), choose(is_split, left[i], right[i])


@compiled
def _mean_gains(
    left: np.ndarray,
    right: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
    logarithmic: bool,
) -> None:
    for i in range(len(left) - 1, -1, -1):
        a, b = _in_turn(left, right, i)
        weight_a, weight_b, gain = weights[a], weights[b], 0.0
        weights[i] = weight = weight_a + weight_b
        share_a, share_b = weight_a / weight, weight_b / weight
        for j in range(means.shape[1]):
            mean_a, mean_b = means[a, j], means[b, j]
            means[i, j] = both = _blend(mean_a, mean_b, share_a, share_b)
            gain += weight_a * _divergence(mean_a, both, logarithmic)
            gain += weight_b * _divergence(mean_b, both, logarithmic)
        gains[i] = gain


@compiled
def _merge_up(
    left: np.ndarray,
    right: np.ndarray,
    skip: np.ndarray,
    begins: np.ndarray,
    lengths: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    spare_column: np.ndarray,
    spare_value: np.ndarray,
    weights: np.ndarray,
    gains: np.ndarray,
    logarithmic: bool,
) -> None:
    """Do `_mean_gains` on lists, so that a node pays only for the classes that it holds.

    With no `gains`, add the lists. A split's list replaces its left child's.
    """
    for i in range(len(left) - 1, -1, -1):
        if skip[i]:
            continue
        one, other = _in_turn(left, right, i)
        weight_a = weight_b = share_a = share_b = gain = 0.0
        if len(gains):
            weight_a, weight_b = weights[one], weights[other]
            weights[i] = weight = weight_a + weight_b
            share_a, share_b = weight_a / weight, weight_b / weight
        a, b, length = begins[one], begins[other], 0
        end_a, end_b = a + lengths[one], b + lengths[other]
        while (a < end_a) | (b < end_b):
            last_a, last_b = least(a, end_a - 1), least(b, end_b - 1)
            column_a = choose(a < end_a, np.int64(column[last_a]), 2**31)
            column_b = choose(b < end_b, np.int64(column[last_b]), 2**31)
            in_a, in_b = column_a <= column_b, column_b <= column_a
            mean_a, mean_b = value[last_a] * in_a, value[last_b] * in_b
            both = mean_a + mean_b
            if len(gains):
                both = _blend(mean_a, mean_b, share_a, share_b)
                gain += weight_a * _divergence(mean_a, both, logarithmic)
                gain += weight_b * _divergence(mean_b, both, logarithmic)
            spare_column[length], spare_value[length] = least(column_a, column_b), both
            a, b, length = a + in_a, b + in_b, length + 1
        begins[i] = begin = begins[left[i]]
        lengths[i] = length
        for j in range(length):
            column[begin + j], value[begin + j] = spare_column[j], spare_value[j]
        if len(gains):
            gains[i] = gain


@compiled
def _keep_profitable(
    left: np.ndarray, right: np.ndarray, profits: np.ndarray, best: np.ndarray, keep: np.ndarray
) -> None:
    for i in range(len(left) - 1, -1, -1):
        best[i] = most(profits[i] + best[left[i]] + best[right[i]], 0.0)
    for i in range(len(left)):
        keep[i] = is_kept = best[i] > 0
        best[left[i]] = choose(is_kept, best[left[i]], 0.0)
        best[right[i]] = choose(is_kept, best[right[i]], 0.0)


@inner
def _clip(x: float, low: float, high: float) -> float:
    x = choose(x < low, low, x)
    return choose(x > high, high, x)


@compiled
def _clip_down(
    left: np.ndarray, right: np.ndarray, signs: np.ndarray, values: np.ndarray, bounds: np.ndarray
) -> None:
    for i in range(len(left)):
        low, high, falls = bounds[i, 0], bounds[i, 1], signs[i] < 0
        lower, upper = choose(falls, right[i], left[i]), choose(falls, left[i], right[i])
        lesser, greater = _clip(values[lower], low, high), _clip(values[upper], low, high)
        middle = _clip(lesser * 0.5 + greater * 0.5, low, high)
        ceiling, floor = choose(signs[i] != 0, middle, high), choose(signs[i] != 0, middle, low)
        values[lower], values[upper] = _clip(lesser, low, ceiling), _clip(greater, floor, high)
        bounds[lower, 0], bounds[lower, 1] = low, ceiling
        bounds[upper, 0], bounds[upper, 1] = floor, high

"""The hot loops over finished trees. None recurses: a split's children come after it.

`left` and `right` hold each split's children as public node numbers, so a child is a leaf if its
number is len(left) or more.
"""

import heapq

import numpy as np

from gpuforest.engines.cpu.compiler.jit import compiled, inner
from gpuforest.engines.cpu.compiler.reals import own_log


@compiled
def link(left_splits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each split's left child, its right child and the first leaf under the right one."""
    n = len(left_splits)
    left, right, middle = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    # Until its turn comes, a split keeps its first leaf in `middle` and its size in `right`.
    if n:
        middle[0], right[0] = 0, n
    for i in range(n):
        first, on_left = middle[i], left_splits[i]
        on_right = right[i] - on_left - 1
        middle[i] = first + on_left + 1
        left[i] = i + 1 if on_left else n + first
        right[i] = i + on_left + 1 if on_right else n + middle[i]
        if on_left:
            middle[left[i]], right[left[i]] = first, on_left
        if on_right:
            middle[right[i]], right[right[i]] = middle[i], on_right
    return left, right, middle


@compiled
def count_depths(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    depths = np.zeros(2 * len(left) + 1, np.int64)
    for i in range(len(left)):
        depths[left[i]] = depths[right[i]] = depths[i] + 1
    return depths


@compiled
def add_up(left: np.ndarray, right: np.ndarray, amounts: np.ndarray) -> None:
    """Add to each split's amount the amounts of all nodes under it."""
    for i in range(len(left) - 1, -1, -1):
        amounts[i] += amounts[left[i]] + amounts[right[i]]


@inner
def _blend(a: float, b: float, share_a: float, share_b: float) -> float:
    return a if a == b else a * share_a + b * share_b


@compiled
def average_up(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    """Set each split's row of `values` to the weighted mean of its children's."""
    for i in range(len(left) - 1, -1, -1):
        a, b = left[i], right[i]
        share_a, share_b = weights[a] / weights[i], weights[b] / weights[i]
        for j in range(values.shape[1]):
            values[i, j] = _blend(values[a, j], values[b, j], share_a, share_b)


@inner
def _divergence(part: float, whole: float, logarithmic: bool) -> float:
    """What a unit of weight with mean `part` gains by leaving a node with mean `whole`."""
    if not logarithmic:
        return (part - whole) * (part - whole)
    if part <= whole * 1e-300 or whole == 0:
        return whole
    ratio = part / whole
    return whole * max(ratio * own_log(ratio) - (ratio - 1), 0.0)


@compiled
def split_gains(
    left: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    mean: np.ndarray,
    leaf_weight: np.ndarray,
    logarithmic: bool,
) -> np.ndarray:
    """Return each split's fall in weighted impurity, from the leaves' means as a CSR table.

    A stack holds the sparse means of the finished subtrees, so a node pays only for the classes
    that it holds. Nothing is a difference of two impurities, which would cancel.
    """
    n = len(left)
    gains = np.empty(n)
    columns, means = np.empty(2 * len(column), np.int32), np.empty(2 * len(column))
    begins, weights = np.zeros(n + 2, np.int64), np.empty(n + 1)
    height = 0
    for i in range(n - 1, -1, -1):
        for leaf in (left[i] - n, right[i] - n):
            if leaf >= 0:
                top = begins[height]
                for entry in range(start[leaf], start[leaf + 1]):
                    columns[top], means[top] = column[entry], mean[entry]
                    top += 1
                weights[height], begins[height + 1] = leaf_weight[leaf], top
                height += 1
        height -= 1
        weight_a, weight_b = weights[height - 1], weights[height]
        share_a, share_b = weight_a / (weight_a + weight_b), weight_b / (weight_a + weight_b)
        a, end_a, end_b = begins[height - 1], begins[height], begins[height + 1]
        b, top, gain = end_a, end_b, 0.0
        while a < end_a or b < end_b:
            in_a = b == end_b or (a < end_a and columns[a] <= columns[b])
            in_b = a == end_a or (b < end_b and columns[b] <= columns[a])
            mean_a, mean_b = means[a] if in_a else 0.0, means[b] if in_b else 0.0
            both = _blend(mean_a, mean_b, share_a, share_b)
            gain += weight_a * _divergence(mean_a, both, logarithmic)
            gain += weight_b * _divergence(mean_b, both, logarithmic)
            columns[top], means[top] = columns[a if in_a else b], both
            a, b, top = a + in_a, b + in_b, top + 1
        begin = begins[height - 1]
        for entry in range(top - end_b):
            columns[begin + entry] = columns[end_b + entry]
            means[begin + entry] = means[end_b + entry]
        gains[i], weights[height - 1] = gain, weight_a + weight_b
        begins[height] = begin + top - end_b
    return gains


@compiled
def keep_best_first(
    left: np.ndarray, right: np.ndarray, gains: np.ndarray, n_kept: int
) -> np.ndarray:
    """Mark the first n_kept < len(left) splits of a growth that always takes the best on offer."""
    keep = np.zeros(len(left), np.bool_)
    on_offer = [(-gains[0], np.int64(0))]
    for _ in range(n_kept):
        i = heapq.heappop(on_offer)[1]
        keep[i] = True
        for child in (left[i], right[i]):
            if child < len(left):
                heapq.heappush(on_offer, (-gains[child], child))
    return keep


@compiled
def keep_profitable(left: np.ndarray, right: np.ndarray, profits: np.ndarray) -> np.ndarray:
    """Mark the smallest subtree with the highest sum of its splits' profits."""
    n = len(left)
    best = np.zeros(2 * n + 1)
    for i in range(n - 1, -1, -1):
        best[i] = max(profits[i] + best[left[i]] + best[right[i]], 0.0)
    keep = np.zeros(n, np.bool_)
    for i in range(n):
        keep[i] = best[i] > 0
        if not keep[i]:
            best[left[i]] = best[right[i]] = 0.0
    return keep


@compiled
def clip_down(left: np.ndarray, right: np.ndarray, signs: np.ndarray, values: np.ndarray) -> None:
    """Clip every node's value, so that each split's two subtrees are ordered as its sign says."""
    low, high = np.empty(len(values)), np.empty(len(values))
    low[0], high[0] = -np.inf, np.inf
    for i in range(len(left)):
        for child in (left[i], right[i]):
            low[child], high[child] = low[i], high[i]
            values[child] = min(max(values[child], low[i]), high[i])
        if signs[i]:
            middle = min(max(values[left[i]] * 0.5 + values[right[i]] * 0.5, low[i]), high[i])
            lower, upper = (left[i], right[i]) if signs[i] > 0 else (right[i], left[i])
            high[lower] = low[upper] = middle
            values[lower], values[upper] = min(values[lower], middle), max(values[upper], middle)


@compiled
def follow_paths(
    splits: np.ndarray,
    split_start: np.ndarray,
    leaves: np.ndarray,
    first_row: int,
    cursors: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Advance some rows' cursors past the nodes from each root to their leaves.

    Those nodes are written to `paths`, unless it is empty. The walk is that of Forest.
    """
    for tree in range(len(leaves)):
        first, n_splits = split_start[tree], split_start[tree + 1] - split_start[tree]
        root = 2 * first + tree
        for row in range(len(cursors)):
            leaf, at = np.int64(leaves[tree, first_row + row]), cursors[row]
            split, size, place = np.int64(0), n_splits, leaf  # `place` counts within the subtree
            while size:
                if len(paths):
                    paths[at] = root + split
                on_left = np.int64(splits[first + split, 3])
                right = np.int64(place > on_left)
                split, place = split + 1 + right * on_left, place - right * (on_left + 1)
                size, at = on_left + right * (size - 2 * on_left - 1), at + 1
            if len(paths):
                paths[at] = root + n_splits + leaf
            cursors[row] = at + 1

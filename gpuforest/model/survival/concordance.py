"""Harrell's concordance index, in O(n log n). This loads Numba."""

import numpy as np

from gpuforest.engines.cpu.compiler.jit import compiled

TIED = 1e-8  # risks that are this close count as equal, as in scikit-survival


def concordance_in_order(
    codes: np.ndarray, risks: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the share of comparable pairs in which the earlier event has the higher risk.

    The rows are in order of time, and `codes` are their `Timeline.codes`. A pair is comparable if
    one row had its event while the other was still at risk and had none. It weighs the product of
    their weights. With no such pair, the result is NaN.
    """
    weights = np.ones(len(codes)) if weights is None else weights / weights.max()
    right, pairs = _count_pairs(codes, _places(risks, np.argsort(risks)), weights)
    return right / pairs if pairs else np.nan


@compiled
def _places(risks: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return each risk's rank among the distinct ones, and the range of those that tie with it."""
    places, distinct, n = np.empty((len(risks), 3), np.int32), np.empty(len(risks)), 0
    for row in order:
        n += n == 0 or risks[row] > distinct[n - 1]
        distinct[n - 1], places[row, 0] = risks[row], n - 1
    low = high = 0
    for row in order:
        while risks[row] - distinct[low] > TIED:
            low += 1
        while high < n and distinct[high] - risks[row] <= TIED:
            high += 1
        places[row, 1], places[row, 2] = low, high
    return places


@compiled
def _count_pairs(codes: np.ndarray, places: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Go back in time, with the weights of the later rows in a Fenwick tree over their risks."""
    tree = np.zeros(places[:, 2].max() + 1 if len(codes) else 0)
    right = pairs = later = 0.0
    n_earlier = len(codes)  # than all rows in the tree
    for row in range(len(codes) - 1, -1, -1):
        if codes[row] & 1:
            continue
        while codes[n_earlier - 1] > codes[row]:
            n_earlier -= 1
            later += weights[n_earlier]
            i = places[n_earlier, 0] + 1
            while i < len(tree):
                tree[i] += weights[n_earlier]
                i += i & -i
        # Lower risks count twice, and ties once. The two sums end in the same terms.
        twice, low, high = 0.0, places[row, 1], places[row, 2]
        while high > low:
            twice += tree[high]
            high &= high - 1
        while low > high:
            twice += tree[low]
            low &= low - 1
        while low:
            twice += 2 * tree[low]
            low &= low - 1
        right += weights[row] * twice / 2
        pairs += weights[row] * later
    return right, pairs

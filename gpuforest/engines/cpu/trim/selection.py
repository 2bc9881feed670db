"""The splits that a best-first growth makes first, found by selection and not one at a time.

Twin of kernels/trim/selection.cu. A split waits for the *weakest* on its path: the one with the
lowest gain, and then the highest number. So of two splits, the one whose weakest is stronger comes
first. If they share it, that one comes first, and the same holds for the paths below it.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import choose, least
from gpuforest.engines.cpu.compiler.jit import compiled, inner


def keep_best_first(
    split_start: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    gains: np.ndarray,
    keep: np.ndarray,
    n_kept: int,
) -> None:
    weakest, undecided = np.empty((2, len(left) + 1), np.int64)
    _select(split_start, left, right, gains, keep, n_kept, weakest, undecided)


@compiled
def _select(
    split_start: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    gains: np.ndarray,
    keep: np.ndarray,
    n_kept: int,
    weakest: np.ndarray,
    undecided: np.ndarray,
) -> None:
    for tree in range(len(split_start) - 1):
        n, wanted, is_stale = 0, n_kept, True
        for i in range(split_start[tree], split_start[tree + 1]):
            undecided[n] = i
            n += keep[i]
        while n > wanted:
            if is_stale:
                _find_weakest(left, right, gains, undecided[:n], weakest)
            pivot, n_before, n_shared = weakest[undecided[n // 2]], 0, 0
            for i in undecided[:n]:
                n_before += _beats(gains, weakest[i], pivot)
                n_shared += weakest[i] == pivot
            # The last split to keep comes before the pivot, waits for it, or comes after those.
            side = (wanted > n_before) + (wanted > n_before + n_shared) + 0
            is_stale, n_left = side == 1, 0
            for i in undecided[:n]:
                own = 2 - 2 * _beats(gains, weakest[i], pivot) - (weakest[i] == pivot)
                keep[i], undecided[n_left] = (own <= side) & (wanted > 0), i
                n_left += (own == side) & (i != pivot) & (wanted > 0)
            n, wanted = n_left, wanted - (side > 0) * n_before - (side > 1) * n_shared - is_stale


@inner
def _beats(gains: np.ndarray, a: int, b: int) -> bool:
    return (gains[a] > gains[b]) | ((gains[a] == gains[b]) & (a < b))


@inner
def _find_weakest(
    left: np.ndarray, right: np.ndarray, gains: np.ndarray, splits: np.ndarray, weakest: np.ndarray
) -> None:
    """Only these splits count on a path. They ascend."""
    for i in splits:
        weakest[i] = i
    for i in splits:
        weakest[i] = own = choose(_beats(gains, i, weakest[i]), weakest[i], i)
        weakest[least(left[i], len(left))] = weakest[least(right[i], len(left))] = own

"""The loops over finished trees that only the host needs."""

import numpy as np

from gpuforest.engines.cpu.compiler.jit import compiled


@compiled
def count_depths(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    depths = np.zeros(2 * len(left) + 1, np.int64)
    for i in range(len(left)):
        depths[left[i]] = depths[right[i]] = depths[i] + 1
    return depths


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

"""The last step of a monotonic fit, which the split search leaves to the exact leaf values."""

import numpy as np

from gpuforest.model import node_loops as loops
from gpuforest.model.forest import Forest, Shares
from gpuforest.model.nodes import Tree, trees


def clip_leaves(forest: Forest, monotonic: np.ndarray) -> Forest:
    """Make every tree exactly monotonic in the columns marked -1 or 1. Prune before this.

    The constraint is on a regressor's only output, or on the second of two classes. Two rows that
    differ in one column part at a split on it, and there all leaves of one side are clipped below
    all leaves of the other, so it holds whatever the other columns hold.
    """
    is_classifier = isinstance(forest.values, Shares)
    if forest.has_medians:
        forest = forest._replace(leaf_deviation=forest.leaf_deviation.copy())
    last = np.concatenate([_clipped(tree, monotonic) for tree in trees(forest)])
    return forest._replace(values=_two_classes(last) if is_classifier else last[:, None])


def _clipped(tree: Tree, monotonic: np.ndarray) -> np.ndarray:
    values = tree.values()[:, -1].copy()
    loops.clip_down(tree.left, tree.right, monotonic[tree.columns], values)
    if tree.forest.has_medians:
        tree.split_medians[:, 0] = values[: tree.n_splits]
    return values[tree.n_splits :]


def _two_classes(second: np.ndarray) -> Shares:
    mixed = (second > 0) & (second < 1)
    label = np.where(mixed, -np.cumsum(mixed, dtype=np.int32), second >= 1)
    shares = np.stack([1 - second[mixed], second[mixed]], axis=1)
    column = np.tile(np.arange(2, dtype=np.int32), len(shares))
    return Shares(label, 2 * np.arange(len(shares) + 1), column, shares.ravel(), 2)

"""The last step of a monotonic fit, which the split search leaves to the exact leaf values."""

from types import ModuleType

import numpy as np

from gpuforest.engines.trim.nodes import Nodes
from gpuforest.model.forest import SPLIT_MEDIANS, Array, Forest, Shares


def clip_leaves(nodes: Nodes, monotonic: np.ndarray) -> Forest:
    """Make every tree exactly monotonic in the columns marked -1 or 1. Prune before this.

    The constraint is on a regressor's only output, or on the second of two classes. Two rows that
    differ in one column part at a split on it, and there all leaves of one side are clipped below
    all leaves of the other, so it holds whatever the other columns hold.
    """
    xp, forest, n = nodes.xp, nodes.forest, nodes.n_splits
    values = xp.ascontiguousarray(nodes.values()[:, -1])
    nodes.sweeps.clip_down(xp.asarray(monotonic).take(nodes.columns), values)
    if isinstance(forest.values, Shares):
        return forest._replace(values=_two_classes(values[n:], xp))
    if forest.has_medians:
        forest = forest._replace(leaf_deviation=forest.leaf_deviation.copy())
        forest.leaf_deviation[:, SPLIT_MEDIANS][nodes.median_rows] = values[:n]
    return forest._replace(values=values[n:, None].copy())


def _two_classes(second: Array, xp: ModuleType) -> Shares:
    mixed = xp.flatnonzero((second > 0) & (second < 1))
    label, share = (second >= 1).astype(np.int32), second[mixed]
    label[mixed] = ~xp.arange(len(mixed), dtype=np.int32)
    column = xp.arange(2 * len(mixed), dtype=np.int32) & np.int32(1)
    start = xp.arange(0, len(column) + 1, 2, dtype=np.int64)
    return Shares(label, start, column, xp.stack([1 - share, share], axis=1).ravel(), 2)

"""`max_leaf_nodes`, `ccp_alpha` and for some criteria `min_impurity_decrease`, on finished trees.

A node's split does not depend on when it is made, so cutting a tree back to its best-first splits
gives the tree that best-first growth would.
"""

import numpy as np

from gpuforest.engines.objectives import Objective
from gpuforest.engines.order_splits import used_level_sets
from gpuforest.engines.problem import Trimming
from gpuforest.engines.trim.nodes import Nodes
from gpuforest.model.forest import (
    LEAF_ERROR,
    Array,
    Forest,
    Shares,
    owners_of,
    starts_of,
)

_SMALLEST_FLOAT32 = 2.0**-126  # a GPU flushes smaller ones to zero
_SMALLEST_SHARE = 1e-300  # so that none that is listed is zero


def prune(nodes: Nodes, objective: Objective, n_outputs: int, limits: Trimming) -> Forest:
    """Limit the leaves and then prune by cost and complexity, in scikit-learn's order."""
    xp, sweeps = nodes.xp, nodes.sweeps
    gains, units = nodes.gains(objective, n_outputs)
    falls, keep = gains * nodes.spread(units), xp.ones(nodes.n_splits, np.bool_)
    if limits.min_gain > 0:
        keep = sweeps.keep_profitable(xp.where(falls + 2.0**-52 >= limits.min_gain, 1.0, -np.inf))
    if limits.max_leaves and limits.max_leaves <= np.diff(nodes.forest.split_start).max():
        sweeps.keep_best_first(gains, keep, limits.max_leaves - 1)
    if limits.ccp_alpha > 0:
        keep = sweeps.keep_profitable(xp.where(keep, falls - limits.ccp_alpha, -np.inf))

    top, kept, leaves = _cut_back(nodes, keep)
    rows, weight = nodes.rows()[leaves].astype(np.int32), nodes.weights[leaves]
    forest = top.forest._replace(leaf_rows=rows, leaf_weight=weight)
    if objective.has_sparse_leaves:
        return forest._replace(values=_merge_shares(nodes, keep, leaves))
    impurities = nodes.impurities(objective, n_outputs, falls)[leaves]
    if forest.has_medians:
        deviation = xp.zeros((len(leaves), forest.leaf_deviation.shape[1]))
        deviation[top.median_rows] = forest.leaf_deviation[nodes.median_rows[kept]]
        deviation[:, LEAF_ERROR] = impurities
    else:
        deviation = xp.sqrt(impurities)
        with np.errstate(over="ignore"):
            deviation = (deviation * (deviation >= _SMALLEST_FLOAT32)).astype(np.float32)
    return forest._replace(leaf_deviation=deviation, values=nodes.values().take(leaves, axis=0))


def _cut_back(nodes: Nodes, keep: Array) -> tuple[Nodes, Array, Array]:
    """Return the trees of these splits, whose parents are among them, still with the old leaves.

    Also return the old nodes that are their splits, and those that become their leaves.
    """
    xp, forest = nodes.xp, nodes.forest
    kept, before = xp.flatnonzero(keep), starts_of(keep, xp)
    splits = forest.splits.take(kept, axis=0)
    splits[:, 3] = before[kept + splits[:, 3] + 1] - xp.arange(1, len(kept) + 1)
    split_start = np.array(before[xp.asarray(forest.split_start)].tolist())
    level_sets = used_level_sets(splits, forest.level_sets, xp)
    forest = forest._replace(split_start=split_start, splits=splits, level_sets=level_sets)
    top = Nodes(forest, nodes.link)
    old = xp.empty(len(top.sweeps.tree), np.int64)
    old[top.sweeps.root] = nodes.sweeps.root
    old[top.left], old[top.right] = nodes.left[kept], nodes.right[kept]
    return top, kept, old[len(kept) :]


def _merge_shares(nodes: Nodes, keep: Array, leaves: Array) -> Shares:
    """Add up the classes' weights, which is exact where those are counts."""
    xp, lists, n = nodes.xp, nodes.leaf_lists, nodes.n_splits
    weights = nodes.weights.copy()
    weights[leaves[leaves >= n]] = 1  # a leaf that stays keeps its shares to the bit
    weight = weights[n:][owners_of(lists.start, xp)]
    sums = lists.value * weight
    whole = xp.rint(sums)  # a count that became a share comes back within one rounding
    sums = xp.where(abs(sums - whole) <= sums * 2.0**-52 * (weight != 1), whole, sums)
    lists = lists._replace(column=lists.column.copy(), value=sums)
    begins, lengths = (one[leaves] for one in nodes.sweeps.add_lists(lists, keep))
    mixed = xp.flatnonzero(lengths > 1)
    label, start = lists.column[begins], starts_of(lengths[mixed], xp)
    label[mixed] = ~xp.arange(len(mixed), dtype=np.int32)
    owner = owners_of(start, xp)
    source = (begins[mixed] - start[:-1])[owner] + xp.arange(len(owner))
    share = (sums[source] / weights[leaves[mixed]][owner]).clip(_SMALLEST_SHARE, 1)
    return Shares(label, start, lists.column[source], share, nodes.forest.values.width)

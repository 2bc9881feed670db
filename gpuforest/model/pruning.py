"""`max_leaf_nodes`, `ccp_alpha` and for some criteria `min_impurity_decrease`, on finished trees.

A node's split does not depend on when it is made, so cutting a full tree back to its best-first
splits gives the tree that best-first growth would.
"""

import numpy as np
from scipy.sparse import csr_array

from gpuforest.engines.objectives import Objective
from gpuforest.engines.order_splits import used_level_sets
from gpuforest.model import node_loops as loops
from gpuforest.model.forest import LEAF_ERROR, SPLIT, Forest, Shares, concatenate
from gpuforest.model.nodes import Tree, trees


def prune(
    forest: Forest,
    objective: Objective,
    n_outputs: int,
    max_leaf_nodes: int | None,
    ccp_alpha: float,
    min_gain: float = 0.0,
) -> Forest:
    """Limit the leaves and then prune by cost and complexity, in scikit-learn's order."""
    pruned = []
    for tree in trees(forest):
        gains, unit = tree.gains(objective, n_outputs)
        keep = np.ones(tree.n_splits, bool)
        if min_gain > 0:
            is_enough = gains * unit + 2.0**-52 >= min_gain
            keep = loops.keep_profitable(tree.left, tree.right, np.where(is_enough, 1.0, -np.inf))
            gains = np.where(keep, gains, -np.inf)
        if max_leaf_nodes is not None and max_leaf_nodes <= np.count_nonzero(keep):
            keep = loops.keep_best_first(tree.left, tree.right, gains, max_leaf_nodes - 1)
        if ccp_alpha > 0:
            profits = np.where(keep, gains * unit - ccp_alpha, -np.inf)
            keep = loops.keep_profitable(tree.left, tree.right, profits)
        pruned.append(_cut_back(tree, keep, objective, n_outputs))
    return concatenate(pruned)


def _cut_back(tree: Tree, keep: np.ndarray, objective: Objective, n_outputs: int) -> Forest:
    """Return a forest of this tree alone, with only these splits. Their parents are among them."""
    forest, kept = tree.forest, np.flatnonzero(keep)
    words = tree.words[kept]
    left_splits = words.view(SPLIT)[:, 0]["left_splits"]
    left_splits[:] = np.searchsorted(kept, kept + left_splits, "right") - np.arange(len(kept)) - 1
    level_sets = used_level_sets(words, forest.level_sets)

    # A new leaf is a run of old ones, and each kept split starts a run on its right.
    runs = np.concatenate([[0], np.sort(tree.middle[kept]), [tree.n_splits + 1]])
    rows = np.add.reduceat(forest.leaf_rows[tree.leaves], runs[:-1], dtype=np.int32)
    weight = np.add.reduceat(forest.leaf_weight[tree.leaves], runs[:-1])
    if objective.has_sparse_leaves:
        deviation, values = forest.leaf_deviation, _merge_shares(tree, runs, weight)
    elif forest.has_medians:
        nodes = _new_leaves(tree, kept)
        deviation, values = (
            forest.leaf_deviation[tree.leaves][np.append(kept, -1)],
            tree.values()[nodes],
        )
        deviation[:, LEAF_ERROR] = tree.impurities(objective, n_outputs)[nodes]
    else:
        nodes = _new_leaves(tree, kept)
        deviation = np.sqrt(tree.impurities(objective, n_outputs)[nodes])
        with np.errstate(over="ignore"):
            deviation, values = deviation.astype(np.float32), tree.values()[nodes]
    return Forest(np.array([0, len(kept)]), words, level_sets, rows, weight, deviation, values)


def _new_leaves(tree: Tree, kept: np.ndarray) -> np.ndarray:
    """Return the nodes that become the leaves, from left to right."""
    nodes = np.setdiff1d(np.concatenate([[0], tree.left[kept], tree.right[kept]]), kept, True)
    a_leaf_under = np.concatenate([tree.middle, np.arange(tree.n_splits + 1)])
    return nodes[np.argsort(a_leaf_under[nodes])]


def _merge_shares(tree: Tree, runs: np.ndarray, run_weight: np.ndarray) -> Shares:
    # A run of one counts with weight 1, which keeps its shares to the bit.
    lengths = np.diff(runs)
    weight = np.where(np.repeat(lengths == 1, lengths), 1, tree.forest.leaf_weight[tree.leaves])
    merged = csr_array((weight, np.arange(len(weight)), runs)) @ tree.leaf_values()
    totals = np.repeat(np.where(lengths == 1, 1, run_weight), np.diff(merged.indptr))
    merged.data = np.minimum(merged.data / totals, 1)
    return _pack_shares(merged)


def _pack_shares(table: csr_array) -> Shares:
    """Return a sparse (n_leaves, width) table of class shares in the Forest's form."""
    table.eliminate_zeros()
    table.sort_indices()
    lengths, first = np.diff(table.indptr), table.indptr[:-1]
    mixed = (lengths > 1) | (table.data[first] != 1)
    label = np.where(mixed, -np.cumsum(mixed), table.indices[first]).astype(np.int32)
    start = np.concatenate([[0], np.cumsum(lengths[mixed], dtype=np.int64)])
    listed = np.repeat(mixed, lengths)
    column = table.indices[listed].astype(np.int32)
    return Shares(label, start, column, table.data[listed], table.shape[1])

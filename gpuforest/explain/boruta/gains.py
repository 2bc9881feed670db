"""Each column's share of a whole forest's fall in impurity, with no work in Python per tree."""

import numpy as np

from gpuforest.model.fitted import Model
from gpuforest.model.forest import Forest, take_leaves
from gpuforest.model.nodes import Tree
from gpuforest.runtime.threads import map_in_threads, spans

_BATCH_LEAVES = 2**15  # which stay in the cache


def gain_shares(model: Model, n_threads: int) -> np.ndarray:
    """Unlike in `feature_importances_`, a tree that gains more counts for more."""
    forest, facts = model.host_forest(), model.facts
    n_columns = facts.schema.n_columns

    def add_up(trees: slice) -> tuple[np.ndarray, float]:
        tree = Tree(_as_one_tree(forest, trees, n_columns), 0)
        gains, unit = tree.gains(facts.objective, facts.n_outputs)
        return np.bincount(tree.columns, gains, n_columns)[:n_columns] * _length(trees), unit

    batches = spans(forest.n_trees, _BATCH_LEAVES * forest.n_trees // model.n_leaves)
    parts = map_in_threads(add_up, batches, n_threads)
    largest = max(unit for _, unit in parts)
    total = np.sum([gains * (unit / largest if largest else 1) for gains, unit in parts], axis=0)
    return total / (total.sum() or 1)


def _length(trees: slice) -> int:
    return trees.stop - trees.start


def _as_one_tree(forest: Forest, trees: slice, spare_column: int) -> Forest:
    """Hang the trees on a spine, whose splits have one tree on the left and the rest right."""
    start = forest.split_start[trees.start : trees.stop + 1]
    spine = np.zeros((_length(trees) - 1, 4), np.uint32)
    spine[:, 2], spine[:, 3] = spare_column, np.diff(start)[:-1]
    own = forest.splits[start[0] : start[-1]].view("V16")[:, 0]
    splits = np.insert(own, start[:-2] - start[0], spine.view("V16")[:, 0])
    leaves = slice(start[0] + trees.start, start[-1] + trees.stop)
    return forest._replace(
        split_start=np.array([0, len(splits)]),
        splits=splits[:, None].view(np.uint32),
        leaf_weight=forest.leaf_weight[leaves],
        values=take_leaves(forest.values, leaves, np.asarray),
    )

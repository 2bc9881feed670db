"""One tree of a host Forest, with everything that the Forest leaves out derived from its leaves."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gpuforest.engines.objectives import Objective
from gpuforest.model import node_loops as loops
from gpuforest.model.forest import (
    COLUMN_MASK,
    LEAF_ERROR,
    SPLIT,
    SPLIT_ERROR,
    SPLIT_MEDIANS,
    Forest,
    Shares,
    table_width,
)
from gpuforest.model.voting import entries

_ROUNDING = 2.0**-46  # of a node's error. A split that moves no median gains nothing but this


class Tree:
    """Arrays over nodes are in public order: the splits in preorder, then the leaves."""

    def __init__(self, forest: Forest, number: int) -> None:
        begin, end = forest.split_start[number : number + 2]
        self.forest = forest
        self.n_splits = int(end - begin)
        self.words = forest.splits[begin:end]
        self.splits = self.words.view(SPLIT)[:, 0]
        self.leaves = slice(begin + number, end + number + 1)  # in the forest's arrays
        # Per split: its children, and the first leaf under the right one.
        self.left, self.right, self.middle = loops.link(self.splits["left_splits"].astype(np.int64))

    @property
    def columns(self) -> np.ndarray:
        """The column that each split tests."""
        return self.splits["test"] & COLUMN_MASK

    @cached_property
    def weights(self) -> np.ndarray:
        return self._add_up(self.forest.leaf_weight[self.leaves])

    def rows(self) -> np.ndarray:
        return self._add_up(self.forest.leaf_rows[self.leaves]).astype(np.int64)

    def depths(self) -> np.ndarray:
        return loops.count_depths(self.left, self.right)

    @cached_property
    def leaf_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The leaves' means or class shares as CSR arrays: start, column and value."""
        table, n_leaves = self.forest.values, self.n_splits + 1
        if isinstance(table, Shares):
            leaf, column, share = entries(table._replace(label=table.label[self.leaves]), np)
            return np.append(0, np.bincount(leaf).cumsum()), column, share
        width = table.shape[1]
        column = np.tile(np.arange(width, dtype=np.int32), n_leaves)
        return np.arange(0, len(column) + 1, width), column, table[self.leaves].ravel()

    def leaf_values(self) -> csr_array:
        """Return the same as a matrix, (n_leaves, width)."""
        start, column, value = self.leaf_entries
        return csr_array((value, column, start), (len(start) - 1, table_width(self.forest.values)))

    @property
    def split_medians(self) -> np.ndarray:
        """A view (n_splits, n_outputs), if the forest `has_medians`."""
        return self.forest.leaf_deviation[self.leaves][:-1, SPLIT_MEDIANS:]

    def values(self) -> np.ndarray:
        """Return every node's means, medians or class shares, dense (n_nodes, width)."""
        values = np.empty((len(self.weights), table_width(self.forest.values)))
        self.leaf_values().toarray(out=values[self.n_splits :])
        if self.forest.has_medians:
            values[: self.n_splits] = self.split_medians
        else:
            loops.average_up(self.left, self.right, self.weights, values)
        return values

    def gains(self, objective: Objective, n_outputs: int) -> tuple[np.ndarray, float]:
        """Return each split's impurity decrease, times its share of the weight, and their unit.

        The unit is kept apart, so that no scale of the targets overflows or vanishes.
        """
        if self.forest.has_medians:
            totals = self.impurities(objective, n_outputs) * (self.weights / self.weights[0])
            own = totals[: self.n_splits]
            gains = own - totals[self.left] - totals[self.right]
            return np.where(gains > own * _ROUNDING, gains, 0.0), 1.0
        start, column, value = self.leaf_entries
        value_unit, gain_unit = objective.gain_units(value)
        weight = self.forest.leaf_weight[self.leaves]
        leaves = start, column, value / value_unit, weight / weight.sum()
        gains = loops.split_gains(self.left, self.right, *leaves, objective.is_logarithmic)
        return gains, gain_unit / n_outputs

    def impurities(self, objective: Objective, n_outputs: int) -> np.ndarray:
        """Return every node's impurity, averaged over the outputs."""
        if self.forest.has_medians:
            table = self.forest.leaf_deviation[self.leaves]
            return np.concatenate([table[:-1, SPLIT_ERROR], table[:, LEAF_ERROR]])
        shares = self.weights / self.weights[0]
        gains, unit = self.gains(objective, n_outputs)
        (start, _, value), deviation = self.leaf_entries, self.forest.leaf_deviation[self.leaves]
        at_leaves = objective.leaf_impurities(deviation, start, value, n_outputs)
        totals = self._add_up(at_leaves * shares[self.n_splits :], gains * unit)
        return np.concatenate([(totals / shares)[: self.n_splits], at_leaves])

    def _add_up(self, at_leaves: np.ndarray, at_splits: np.ndarray | float = 0.0) -> np.ndarray:
        amounts = np.empty(2 * self.n_splits + 1)
        amounts[: self.n_splits], amounts[self.n_splits :] = at_splits, at_leaves
        loops.add_up(self.left, self.right, amounts)
        return amounts


def trees(forest: Forest) -> Iterator[Tree]:
    """Yield the trees one by one, so that derived arrays never exist for the whole forest."""
    return (Tree(forest, number) for number in range(forest.n_trees))

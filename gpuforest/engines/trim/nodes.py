"""All that a Forest leaves out of its nodes, derived from its leaves on either engine."""

from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from gpuforest.engines.objectives import Objective
from gpuforest.model.forest import (
    COLUMN_MASK,
    LEAF_ERROR,
    SPLIT_ERROR,
    SPLIT_MEDIANS,
    Array,
    Forest,
    Shares,
    entries,
    share_lists,
    table_width,
)

_ROUNDING = 2.0**-46  # of a node's error. A split that moves no median gains nothing but this


class LeafLists(NamedTuple):
    """The leaves' means or class shares, as the arrays of a CSR table."""

    start: Array  # int64 (n_leaves + 1,)
    column: Array  # int32, ascending within a leaf. Empty if every leaf lists every column
    value: Array  # float64


class Sweeps(Protocol):
    """The loops over the nodes of some trees: all splits in the Forest's order, then all leaves.

    Each sum is a parent's, from its two children, so no engine has a choice of order.
    """

    xp: ModuleType
    root: Array  # int64 (n_trees,)
    left: Array  # int64 (n_splits,)
    right: Array
    tree: Array  # int32 (n_nodes,)

    def add_up(self, amounts: Array) -> None:
        """Add to each split's amount the amounts of all nodes under it."""

    def average_up(self, weights: Array, values: Array) -> None:
        """Set each split's row of `values` to the weighted mean of its children's."""

    def split_gains(
        self, lists: LeafLists, weight: Array, logarithmic: bool
    ) -> tuple[Array, Array]:
        """Return each split's fall in impurity, times the `weight` of the leaves under it.

        Also return the power of two by which each tree's values were divided first.
        """

    def add_lists(self, lists: LeafLists, keep: Array) -> tuple[Array, Array]:
        """Add up the lists under each split that is not kept, in place, if its parent is.

        Return where each node's list then begins, and its length.
        """

    def keep_best_first(self, gains: Array, keep: Array, n_kept: int) -> None:
        """Of the splits in `keep`, leave each tree those that a growth would make first.

        That always makes the split on offer with the highest gain, and then the lowest number.
        """

    def keep_profitable(self, profits: Array) -> Array:
        """Mark each tree's smallest top with the highest sum of its splits' profits."""

    def clip_down(self, signs: Array, values: Array) -> None:
        """Clip every node's value, so that each split's subtrees are ordered as its sign says."""


class Nodes:
    """Some trees that lie on an engine. Arrays over nodes are in the order of Sweeps."""

    def __init__(self, forest: Forest, link: Callable[[Forest], Sweeps]) -> None:
        self.forest, self.link, self.sweeps = forest, link, link(forest)
        self.xp, self.n_splits = self.sweeps.xp, len(forest.splits)
        self.left, self.right = self.sweeps.left, self.sweeps.right

    @property
    def columns(self) -> Array:
        """The column that each split tests."""
        return self.forest.splits[:, 2] & np.uint32(COLUMN_MASK)

    @cached_property
    def weights(self) -> Array:
        return self.add_up(self.forest.leaf_weight)

    @cached_property
    def shares(self) -> Array:
        """Each node's share of its tree's weight."""
        return self.weights / self.spread(self.weights[self.sweeps.root], slice(None))

    def rows(self) -> Array:
        return self.add_up(self.forest.leaf_rows).astype(np.int64)

    @cached_property
    def leaf_lists(self) -> LeafLists:
        xp, table = self.xp, self.forest.values
        if not isinstance(table, Shares):
            start = xp.arange(0, table.size + 1, table.shape[1], dtype=np.int64)
            return LeafLists(start, xp.empty(0, np.int32), table.ravel())
        start, _, column, share = share_lists(table, xp)
        return LeafLists(start, column, share)

    @property
    def median_rows(self) -> Array:
        """Each split's row of `leaf_deviation`, if the forest `has_medians`."""
        return self.xp.arange(self.n_splits) + self.sweeps.tree[: self.n_splits]

    def values(self) -> Array:
        """Return every node's means, medians or class shares, dense (n_nodes, width)."""
        forest, n = self.forest, self.n_splits
        values = self.xp.zeros((len(self.weights), table_width(forest.values)))
        if isinstance(forest.values, Shares):
            leaf, column, share = entries(forest.values, self.xp)
            values[n:][leaf, column] = share
        else:
            values[n:] = forest.values
        if forest.has_medians:
            values[:n] = forest.leaf_deviation[:, SPLIT_MEDIANS:][self.median_rows]
        else:
            self.sweeps.average_up(self.weights, values)
        return values

    def gains(self, objective: Objective, n_outputs: int) -> tuple[Array, Array]:
        """Return each split's impurity decrease, times its share of the weight, and their units.

        Each tree's unit is kept apart, so that no scale of the targets overflows or vanishes.
        """
        xp, n = self.xp, self.n_splits
        if self.forest.has_medians:
            totals = self._errors() * self.shares
            gains = totals[:n] - totals[self.left] - totals[self.right]
            return xp.where(gains > totals[:n] * _ROUNDING, gains, 0.0), xp.ones(
                self.forest.n_trees
            )
        leaves = self.leaf_lists, self.shares[n:]
        gains, value_units = self.sweeps.split_gains(*leaves, objective.is_logarithmic)
        return gains, objective.gain_units(value_units) / n_outputs

    def impurities(self, objective: Objective, n_outputs: int, falls: Array = None) -> Array:
        """Return every node's impurity, averaged over the outputs.

        falls: the gains times their units, if they are at hand.
        """
        if self.forest.has_medians:
            return self._errors()
        if falls is None:
            gains, units = self.gains(objective, n_outputs)
            falls = gains * self.spread(units)
        (start, _, value), n = self.leaf_lists, self.n_splits
        at_leaves = objective.leaf_impurities(self.forest.leaf_deviation, start, value, n_outputs)
        impurities = self.add_up(at_leaves * self.shares[n:], falls)
        impurities[:n] /= self.shares[:n]
        impurities[n:] = at_leaves
        return impurities

    def add_up(self, at_leaves: Array | float, at_splits: Array | float = 0.0) -> Array:
        """Return for each node the sum over it and all under it, as float64."""
        amounts = self.xp.empty(len(self.sweeps.tree))
        amounts[: self.n_splits], amounts[self.n_splits :] = at_splits, at_leaves
        self.sweeps.add_up(amounts)
        return amounts

    def spread(self, by_tree: Array, nodes: slice | None = None) -> Array:
        """Return what each split, or each of these nodes, gets of its tree, to be broadcast."""
        if len(by_tree) == 1:
            return by_tree
        return by_tree.take(self.sweeps.tree[nodes or slice(self.n_splits)])

    def _errors(self) -> Array:
        table = self.forest.leaf_deviation
        return self.xp.concatenate([table[:, SPLIT_ERROR][self.median_rows], table[:, LEAF_ERROR]])

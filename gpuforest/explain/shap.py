"""Exact path-dependent TreeSHAP, on either engine. docs/shap.md gives the method."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.shap_terms import Terms
from gpuforest.inputs import Table
from gpuforest.model.forest import (
    Array,
    Forest,
    LeafTable,
    Shares,
    is_on_host,
    table_width,
    take_leaves,
)
from gpuforest.model.voting import Voting, average, entries
from gpuforest.runtime.progress import Progress
from gpuforest.runtime.threads import spans

BATCH_TERMS = 2**22  # unless one tree has more
BLOCK_VALUES = 2**24  # computed at a time, unless one row has more

_LEAST_COVER = 1e-100  # so that a product of two inverses is finite


def expected_value(forest: Forest, table: LeafTable, voting: Voting, xp: ModuleType) -> Array:
    """Return the mean of the leaves' votes, by weight: float64 (classes or outputs,)."""
    sums = xp.zeros((1, table_width(table)))
    for trees in _batches(forest, table):
        votes, cover = _votes(forest, table, trees, xp), _covers(forest, trees, xp)[1]
        if isinstance(votes, Shares):
            leaf, column, share = entries(votes, xp)
            sums += xp.bincount(column, cover[leaf] * share, table.width)
        else:
            # About one leaf, so that a large offset does not magnify the covers' rounding.
            sums += ((votes - votes[0]) * cover[:, None]).sum(axis=0) + len(trees) * votes[0]
    return average(sums, forest.n_trees, voting)[0]


def shap_values(
    engine: Engine,
    forest: Forest,
    table: LeafTable,
    voting: Voting,
    rows: Table,
    progress: Progress,
) -> Array:
    """Return float64 (n_rows, n_columns, classes or outputs), where the rows came from.

    `progress` counts the work in rows.
    """
    (n_rows, n_columns), width = rows.shape, table_width(table)
    home = np if rows.device is None else engine.xp
    values = home.empty((n_rows, n_columns, sum(voting.n_classes) or width))
    for part in spans(n_rows, BLOCK_VALUES // (n_columns * width)):
        block = rows.take(part)
        sums = _add_up_trees(engine, forest, table, voting, block, _Tally(progress))
        means = average(sums.reshape(width, -1).T, forest.n_trees, voting)
        # An output's classes sum to 1 in every leaf, so their values sum to 0.
        for classes in voting.class_ranges:
            last = classes.stop - 1
            # One at a time, as the order of a GPU's own sum depends on the number of rows.
            means[:, last] = 0.0 - sum(means[:, j] for j in range(classes.start, last))
        means = means.reshape(n_columns, block.shape[0], -1).transpose(1, 0, 2)
        values[part] = engine.to_host(means) if home is np else means
    return values


class _Tally:
    """Adds up shares of work, and reports them in whole rows."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.rows = 0.0

    def add(self, rows: float, share: float = 1.0) -> None:
        before, self.rows = self.rows, self.rows + rows * share
        self.progress(round(self.rows) - round(before))


def _add_up_trees(
    engine: Engine, forest: Forest, table: LeafTable, voting: Voting, rows: Table, tally: _Tally
) -> Array:
    """Return float64 (width, n_columns, n_rows), with zeros for each output's last class."""
    xp, (n_rows, n_columns) = engine.xp, rows.shape
    sums = xp.zeros((table_width(table), n_columns, n_rows))
    for trees in _batches(forest, table):
        terms, scale = _terms(forest, table, voting, trees, xp)
        for block, X in rows.blocks(engine):
            work = len(X) * len(trees) / forest.n_trees
            if not len(terms.leaf):
                tally.add(work)
                continue
            part = xp.zeros((len(sums), n_columns, len(X)))
            engine.add_shap(forest, terms, X, part, partial(tally.add, work))
            part *= scale[:, None, None]
            sums[:, :, block] += part
    return sums


def _batches(forest: Forest, table: LeafTable) -> Iterator[range]:
    """Yield runs of trees with about BATCH_TERMS terms in each."""
    start = forest.leaf_start
    per_leaf = 1 + len(table.column) / start[-1] if isinstance(table, Shares) else table.shape[1]
    firsts = np.unique(start[:-1] * per_leaf // BATCH_TERMS, return_index=True)[1].tolist()
    return map(range, firsts, [*firsts[1:], forest.n_trees])


def _leaves(forest: Forest, trees: range) -> slice:
    return slice(*forest.leaf_start[[trees.start, trees.stop]].tolist())


def _votes(forest: Forest, table: LeafTable, trees: range, xp: ModuleType) -> LeafTable:
    """Return the trees' rows of the table as `xp`'s, even if it stays on the host."""
    leaves = _leaves(forest, trees)
    if xp is not np and is_on_host(table):
        return take_leaves(table, leaves, xp.asarray)
    return table._replace(label=table.label[leaves]) if isinstance(table, Shares) else table[leaves]


def _covers(forest: Forest, trees: range, xp: ModuleType) -> tuple[Array, Array, Array]:
    """Return each leaf's tree, its share of that tree's weight and its number in the tree."""
    weight = xp.asarray(forest.leaf_weight[_leaves(forest, trees)])
    start = xp.asarray(forest.leaf_start[trees.start : trees.stop] - forest.leaf_start[trees.start])
    number = xp.arange(len(weight))
    tree = xp.searchsorted(start, number, side="right") - 1
    cover = xp.maximum(weight / xp.add.reduceat(weight, start)[tree], _LEAST_COVER)
    return tree.astype(np.int32), cover, (number - start[tree]).astype(np.int32)


def _terms(
    forest: Forest, table: LeafTable, voting: Voting, trees: range, xp: ModuleType
) -> tuple[Terms, Array]:
    """Return the trees' terms, and the unit of each output's values."""
    tree, cover, number = _covers(forest, trees, xp)
    table = _votes(forest, table, trees, xp)
    if isinstance(table, Shares):
        start, leaf, value = _by_class(table, voting, xp)
        scale = xp.ones(table.width)
    else:
        # A constant changes no SHAP value, and would only cost digits.
        outputs = xp.ascontiguousarray(table.T)
        outputs = outputs - (outputs * cover).sum(axis=1, keepdims=True) / len(trees)
        scale = xp.maximum(xp.abs(outputs).max(axis=1), np.finfo(np.float64).tiny)
        start = np.arange(len(outputs) + 1) * len(cover)
        leaf, value = xp.arange(outputs.size) % len(cover), (outputs / scale[:, None]).ravel()
    covers = _sum_in_pairs(cover, xp)
    return Terms(trees, start, tree[leaf], number[leaf], value * cover[leaf], covers), scale


def _by_class(table: Shares, voting: Voting, xp: ModuleType) -> tuple[np.ndarray, Array, Array]:
    """Return where each column begins, and its leaves and shares. Last classes are left out."""
    leaf, column, share = entries(table, xp)
    wanted = np.ones(table.width, bool)
    wanted[[classes.stop - 1 for classes in voting.class_ranges]] = False
    kept = xp.flatnonzero(xp.asarray(wanted)[column])
    if not len(kept):
        return np.zeros(table.width + 1, np.int64), kept, share[:0]
    # Narrow keys get a radix sort.
    keys = column[kept].astype(np.min_scalar_type(table.width))
    order = kept[xp.argsort(keys, kind="stable")]
    start = xp.searchsorted(column[order], xp.arange(table.width + 1, dtype=np.int32))
    return np.array(start.tolist()), leaf[order], share[order]


def _sum_in_pairs(cover: Array, xp: ModuleType) -> Array:
    """Return Terms.covers."""
    end = len(cover)
    sums = xp.concatenate([xp.zeros(end), cover])
    while end > 1:
        first = (end + 1) // 2
        sums[first:end] = sums[2 * first : 2 * end : 2] + sums[2 * first + 1 : 2 * end : 2]
        end = first
    return sums

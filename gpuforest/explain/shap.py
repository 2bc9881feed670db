"""Exact SHAP values and interactions, on either engine. docs/shap.md gives the method."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.shap_terms import BACKGROUND_ROWS, Game, Terms, credit_unit
from gpuforest.inputs import Table
from gpuforest.model.forest import (
    Array,
    Forest,
    LeafTable,
    Shares,
    entries,
    is_on_host,
    table_width,
    take_leaves,
)
from gpuforest.model.voting import Voting, average, mean_votes
from gpuforest.runtime.memory import UNCHECKED_BYTES, free_bytes
from gpuforest.runtime.progress import Progress
from gpuforest.runtime.threads import spans

BATCH_TERMS = 2**22  # unless one tree has more
BLOCK_VALUES = 2**24  # computed at a time, unless one row has more
CACHED_VALUES = 2**19  # likewise, of interactions that need no new plan: they stay in the cache
FEW_ROWS = 32  # for more, it pays to plan a tour

_LEAST_COVER = 1e-100  # so that a product of two inverses is finite
_FORK_BYTES = 64  # with those of the paths that lead to a task
_CLASS_FORKS = 4  # per term, as each class has paths of its own
_ROOM = 4  # times its size must be free for a plan to be kept


class _Batch(NamedTuple):
    """A run of trees, ready for the engine."""

    n_trees: int
    scale: Array  # float64 (width,): the unit of each output's values
    plan: Any  # the Terms for a tour, or else the engine's forks. None if there is no term


def expected_value(forest: Forest, table: LeafTable, voting: Voting, xp: ModuleType) -> Array:
    """Return the mean of the leaves' votes, by weight: float64 (classes or outputs,)."""
    sums = xp.zeros((1, table_width(table)))
    for trees in _batches(forest, table):
        votes, cover = _votes(forest, table, trees, xp), _covers(forest, trees, xp)[1]
        if isinstance(votes, Shares):
            start, leaf, share = _by_class(votes, Voting(), xp)
            sums += _sum_runs(cover[leaf] * share, start, xp)
        else:
            # About one leaf, so that a large offset does not magnify the covers' rounding.
            sums += _total((votes - votes[0]).T * cover) + len(trees) * votes[0]
    return average(sums, forest.n_trees, voting)[0]


def mean_vote(
    engine: Engine, forest: Forest, table: LeafTable, voting: Voting, rows: Table
) -> Array:
    """Return the mean prediction of the rows: float64 (classes or outputs,)."""
    return _total(mean_votes(engine, forest, table, voting, rows).T) / rows.shape[0]


def shap_values(
    engine: Engine,
    forest: Forest,
    table: LeafTable,
    voting: Voting,
    rows: Table,
    progress: Progress,
    *,
    background: Table | None = None,
    pairs: bool = False,
    n_asked: int = 0,
) -> Array:
    """Return float64 (n_rows, n_columns, classes or outputs), where the rows came from.

    `progress` counts the work in rows. `pairs` asks for interactions, on a second axis of columns.
    n_asked: the rows of the whole call, if these are only some. The method depends on it.
    """
    (n_rows, n_columns), width, xp = rows.shape, table_width(table), engine.xp
    cells, tally = (n_columns,) * (1 + pairs), _Tally(progress)
    as_forks = pairs or background is not None or max(n_rows, n_asked) <= FEW_ROWS
    game, n_cells = Game(1.0, pairs) if as_forks else None, n_columns ** len(cells)
    home = np if rows.device is None else xp
    values = home.empty((n_rows, *cells, sum(voting.n_classes) or width))
    kept = _kept_forks(engine, forest, table, voting) if as_forks else None
    n_values = CACHED_VALUES if pairs and kept else BLOCK_VALUES
    for part in spans(n_rows, n_values // (n_cells * width)):
        block = rows if part.stop - part.start == n_rows else rows.take(part)
        sums = xp.zeros((width, n_cells, block.shape[0]))
        for batch in kept or _plan(engine, forest, table, voting, as_forks):
            for one, share in _games(engine, game, background):
                work = partial(tally.add, share * batch.n_trees / forest.n_trees)
                _add_batch(engine, forest, batch, one, block, sums, work)
        if background is not None:
            sums /= background.shape[0]
        means = _mean_over_trees(sums, forest.n_trees, voting).reshape(*cells, block.shape[0], -1)
        means = means.transpose(len(cells), *range(len(cells)), len(cells) + 1)
        values[part] = engine.to_host(means) if home is np else means
    return values


class _Tally:
    """Adds up shares of work, and reports them in whole rows."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.rows = 0.0

    def add(self, weight: float, rows: float, share: float = 1.0) -> None:
        before, self.rows = self.rows, self.rows + weight * rows * share
        self.progress(round(self.rows) - round(before))


def _games(
    engine: Engine, game: Game | None, background: Table | None
) -> Iterator[tuple[Game | None, float]]:
    """Yield the game against each run of background rows, and its share of them."""
    if game is None or background is None:
        yield game, 1.0
        return
    for run in spans(background.shape[0], BACKGROUND_ROWS):
        parts = [engine.adopt(X) for _, X in background.take(run).blocks(engine)]
        others = engine.xp.concatenate(parts).astype(np.float64)
        yield game._replace(background=others), len(others) / background.shape[0]


def _add_batch(
    engine: Engine,
    forest: Forest,
    batch: _Batch,
    game: Game | None,
    rows: Table,
    sums: Array,
    progress: Callable[..., None],
) -> None:
    """Add to float64 (width, n_cells, n_rows), but not for each output's last class."""
    if batch.plan is None:
        progress(rows.shape[0])
        return
    unit = credit_unit(batch.n_trees)
    for block, X in rows.blocks(engine):
        credits = engine.xp.zeros((*sums.shape[:2], len(X)), np.int64)
        tell = partial(progress, len(X))
        if game is None:
            engine.add_shap(forest, batch.plan, X, credits, tell)
        else:
            engine.add_forks(batch.plan, X, game._replace(unit=unit), credits, tell)
        part = (
            _by_pairs(credits, X.shape[1]) / (2 * unit) if game and game.pairs else credits / unit
        )
        part *= batch.scale[:, None, None]
        sums[:, :, block] += part


def _by_pairs(credits: Array, n_columns: int) -> Array:
    """Return twice the matrices: half of each interaction, and the rest on the diagonal."""
    square = credits.reshape(len(credits), n_columns, n_columns, -1)
    both = square + square.transpose(0, 2, 1, 3)
    line_sums, flat = both.sum(axis=2), both.reshape(credits.shape)
    flat[:, :: n_columns + 1] += flat[:, :: n_columns + 1] - line_sums
    return flat


def _mean_over_trees(sums: Array, n_trees: int, voting: Voting) -> Array:
    """Return float64 (cells x rows, classes or outputs)."""
    means = average(sums.reshape(len(sums), -1).T, n_trees, voting)
    # An output's classes sum to 1 in every leaf, so their values sum to 0.
    for classes in voting.class_ranges:
        last = classes.stop - 1
        # One at a time, as the order of a GPU's own sum depends on the number of rows.
        means[:, last] = 0.0 - sum(means[:, j] for j in range(classes.start, last))
    return means


def _plan(
    engine: Engine, forest: Forest, table: LeafTable, voting: Voting, as_forks: bool
) -> Iterator[_Batch]:
    for trees in _batches(forest, table):
        terms, scale = _terms(forest, table, voting, trees, engine.xp)
        if not len(terms.leaf):
            yield _Batch(len(trees), scale, None)
        else:
            yield _Batch(len(trees), scale, engine.plan_forks(forest, terms) if as_forks else terms)


def _kept_forks(
    engine: Engine, forest: Forest, table: LeafTable, voting: Voting
) -> list[_Batch] | None:
    """The CPU keeps its plans with the forest, if there is room: they cost many rows' time."""
    if engine.xp is not np:
        return None
    key = ("shap forks", voting)
    planned_for, batches = forest.derived.get(key, (None, None))
    if planned_for is not table:
        per_leaf = _terms_per_leaf(table) * (_CLASS_FORKS if isinstance(table, Shares) else 1)
        n_bytes = _ROOM * _FORK_BYTES * per_leaf * len(forest.leaf_weight)
        if n_bytes >= UNCHECKED_BYTES and n_bytes > free_bytes():
            return None
        batches = list(_plan(engine, forest, table, voting, as_forks=True))
        forest.derived[key] = table, batches
    return batches


def _terms_per_leaf(table: LeafTable) -> float:
    if isinstance(table, Shares):
        return 1 + len(table.column) / len(table.label)
    return table.shape[1]


def _batches(forest: Forest, table: LeafTable) -> Iterator[range]:
    """Yield runs of trees with about BATCH_TERMS terms in each."""
    start, per_leaf = forest.leaf_start, _terms_per_leaf(table)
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
    ends = forest.leaf_start[trees.start : trees.stop + 1] - forest.leaf_start[trees.start]
    start, number = xp.asarray(ends), xp.arange(len(weight))
    tree = xp.searchsorted(start, number, side="right") - 1
    cover = xp.maximum(weight / _sum_runs(weight, ends, xp)[tree], _LEAST_COVER)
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
        outputs = outputs - _total(outputs * cover)[:, None] / len(trees)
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


def _total(terms: Array) -> Array:
    """Sum over the last axis, in an order that is the same on both engines. Spoils `terms`."""
    while (n := terms.shape[-1]) > 1:
        terms[..., : n // 2] += terms[..., (n + 1) // 2 :]
        terms = terms[..., : (n + 1) // 2]
    return terms[..., 0]


def _sum_runs(terms: Array, ends: np.ndarray, xp: ModuleType) -> Array:
    """Return the sum between each two ends, in an order that is the same on both engines."""
    low, high, places = ends[:-1] + len(terms), ends[1:] + len(terms), []
    while (is_open := low < high).any():
        places += [low * (low & is_open), (high - 1) * (high & is_open)]  # the first cell holds 0
        low, high = low + 1 >> 1, high >> 1
    return _total(_sum_in_pairs(terms, xp)[xp.asarray(np.stack(places, axis=1))])


def _sum_in_pairs(cover: Array, xp: ModuleType) -> Array:
    """Return Terms.covers."""
    end = len(cover)
    sums = xp.concatenate([xp.zeros(end), cover])
    while end > 1:
        first = (end + 1) // 2
        sums[first:end] = sums[2 * first : 2 * end : 2] + sums[2 * first + 1 : 2 * end : 2]
        end = first
    return sums

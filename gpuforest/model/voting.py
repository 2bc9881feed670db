"""How leaves vote, and how their votes become a prediction. Serves NumPy and CuPy alike."""

from itertools import accumulate, pairwise
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.inputs import Table
from gpuforest.model.forest import Array, Forest, LeafTable, Shares, entries, table_width
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.threads import spans

FEWER_ROWS = "Pass fewer rows at a time."
SHARE_CELLS = 2**27  # rows x classes held at once, where only the winners are wanted
_CACHED_CELLS = 2**21  # and on the CPU, where fresh memory costs more than filling it


class Voting(NamedTuple):
    """What a leaf's vote is. The default is its value as it stands."""

    n_classes: tuple[int, ...] = ()  # per output; () in regression
    hard: bool = False
    smoothing: float = 0.0

    @property
    def class_ranges(self) -> list[slice]:
        """Each output's columns among all classes."""
        return [slice(*ends) for ends in pairwise(accumulate(self.n_classes, initial=0))]


def vote_table(forest: Forest, voting: Voting, xp: ModuleType) -> LeafTable:
    """Return what each leaf adds to a row's sums."""
    if voting.hard:
        return _winners(forest.values, voting, xp)
    if voting.smoothing:
        return _smoothed(forest.values, forest.leaf_weight, voting, xp)
    return forest.values


def average(sums: Array, n_trees: int | Array, voting: Voting) -> Array:
    """Turn the sums of `vote_table`'s rows into means, in place, and return those."""
    if voting.smoothing:
        width = sum(voting.n_classes)
        for output, classes in enumerate(voting.class_ranges):
            sums[:, classes] += sums[:, width + output, None]
        return sums[:, :width] / n_trees
    sums /= n_trees
    return sums


def mean_votes(
    engine: Engine, forest: Forest, table: LeafTable, voting: Voting, rows: Table
) -> Array:
    """Return the mean over the trees: float64 (n_rows, classes or outputs)."""
    shape = (rows.shape[0], table_width(table))
    if engine.xp is np:
        require_memory(8 * shape[0] * shape[1], "The prediction", FEWER_ROWS)
    sums = engine.xp.zeros(shape)
    for block, X in rows.walk_blocks(engine):
        engine.add_votes(forest, table, X, range(forest.n_trees), sums[block])
    return average(sums, forest.n_trees, voting)


def winning_classes(
    engine: Engine, forest: Forest, table: LeafTable, voting: Voting, rows: Table
) -> list[Array]:
    """Return `likeliest` of `mean_votes`, in memory that does not grow with the classes."""
    step = max(SHARE_CELLS // table_width(table), 1)
    if engine.xp is np:  # each block reads every tree anew, so large trees want more rows
        tree_splits = len(forest.splits) // forest.n_trees
        step = min(step, max(_CACHED_CELLS // table_width(table), 4 * tree_splits, 1))
    if rows.shape[0] <= step:
        return likeliest(mean_votes(engine, forest, table, voting, rows), voting)
    parts = [
        winning_classes(engine, forest, table, voting, rows.take(part))
        for part in spans(rows.shape[0], step)
    ]
    return [engine.xp.concatenate(output) for output in zip(*parts, strict=True)]


def mean_and_spread(engine: Engine, forest: Forest, rows: Table) -> tuple[Array, Array]:
    """Return the mean and the standard deviation of a regression forest's trees."""
    xp, width = engine.xp, table_width(forest.values)
    # Squares are taken about the first tree's prediction, so a large offset in y cannot cancel.
    centre = xp.zeros((rows.shape[0], width))
    sums = xp.zeros((rows.shape[0], 2 * width))
    trees = range(forest.n_trees)
    for block, X in rows.walk_blocks(engine):
        engine.add_votes(forest, forest.values, X, range(1), centre[block])
        engine.add_votes(forest, forest.values, X, trees, sums[block], centre=centre[block])
    mean = sums[:, :width] / len(trees)
    shift = mean - centre
    return mean, xp.sqrt(xp.maximum(sums[:, width:] / len(trees) - shift * shift, 0.0))


def likeliest(shares: Array, voting: Voting) -> list[Array]:
    """Return each output's winning class numbers. A tie goes to the first class."""
    return [_highest(shares[:, classes]) for classes in voting.class_ranges]


def _highest(shares: Array) -> Array:
    if shares.shape[1] == 2:  # argmax is slow along so short an axis
        return (shares[:, 1] > shares[:, 0]).astype(np.intp)
    return shares.argmax(axis=1)


def leaf_votes(table: Shares, leaves: slice, voting: Voting) -> np.ndarray:
    """Return some rows of a host `vote_table` as float64 (n_leaves, classes)."""
    leaf, column, share = entries(table._replace(label=table.label[leaves]), np)
    votes = np.zeros((leaves.stop - leaves.start, table.width))
    votes[leaf, column] = share
    return average(votes, 1, voting)


def _output_of(column: Array, voting: Voting, xp: ModuleType) -> Array:
    return xp.asarray(np.repeat(np.arange(len(voting.n_classes)), voting.n_classes))[column]


def _winners(table: Shares, voting: Voting, xp: ModuleType) -> Shares:
    """Return a table in which each leaf holds 1.0 for the leading class of each output."""
    n_leaves, n_outputs = len(table.label), len(voting.n_classes)
    leaf, column, share = entries(table, xp)
    contest = leaf * n_outputs + _output_of(column, voting, xp)
    # CuPy's maximum.at rounds float64 to float32. The bits of positive numbers sort as they do.
    bits, highest = share.view(np.uint64), xp.zeros(n_leaves * n_outputs, np.uint64)
    xp.maximum.at(highest, contest, bits)
    leading = xp.flatnonzero(bits == highest[contest])
    first = xp.searchsorted(contest[leading], xp.arange(len(highest)))
    winner = column[leading[first]]
    if n_outputs == 1:
        return Shares(winner, table.start[:1], table.column[:0], table.share[:0], table.width)
    start = xp.arange(n_leaves + 1) * n_outputs
    label = ~xp.arange(n_leaves, dtype=np.int32)
    return Shares(label, start, winner, xp.ones(len(winner)), table.width)


def _smoothed(table: Shares, leaf_weight: Array, voting: Voting, xp: ModuleType) -> Shares:
    """Return (count + a) / (total + a * classes) for each leaf, without listing absent classes.

    The part that all classes of an output get, a / (total + a * classes), goes in one extra
    column per output. `average` spreads it.
    """
    n_leaves, n_outputs = len(table.label), len(voting.n_classes)
    leaf, column, share = entries(table, xp)
    totals = leaf_weight[:, None] + xp.asarray(np.array(voting.n_classes) * voting.smoothing)
    start = xp.searchsorted(leaf, xp.arange(n_leaves + 1)) + xp.arange(n_leaves + 1) * n_outputs
    columns = xp.empty(len(leaf) + totals.size, np.int32)
    shares = xp.empty(len(columns))

    present = xp.arange(len(leaf)) + leaf * n_outputs
    columns[present] = column
    shares[present] = share * leaf_weight[leaf] / totals[leaf, _output_of(column, voting, xp)]
    extra = start[1:, None] + xp.arange(-n_outputs, 0)
    columns[extra] = xp.arange(table.width, table.width + n_outputs, dtype=np.int32)
    shares[extra] = voting.smoothing / totals
    label = ~xp.arange(n_leaves, dtype=np.int32)
    return Shares(label, start, columns, shares, table.width + n_outputs)

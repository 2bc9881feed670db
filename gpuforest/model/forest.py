"""The model: flat, immutable arrays, the same whichever engine grew them."""

from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

# A NumPy or a CuPy array. Code that serves both takes the module as `xp`.
Array: TypeAlias = Any
T = TypeVar("T")

# One split, as four 32-bit words: CuPy has no structured arrays. On the host,
# `splits.view(SPLIT)[:, 0]` names the fields.
SPLIT = np.dtype([("threshold", "<f8"), ("test", "<u4"), ("left_splits", "<u4")])
COLUMN_MASK = (1 << 29) - 1  # test & COLUMN_MASK is the column
CATEGORICAL = 1 << 30  # the whole part of `threshold` is then a row number of Forest.level_sets
ORDERED = 1 << 29  # only with CATEGORICAL: an order begins at that row, and not a set
MISSING_LEFT = 1 << 31  # NaN goes left

# An order gives each code, a category's number + 1, a place. It is two words and perhaps a table.
# With (multiplier, mask), the place is code * multiplier & mask. With (0, n), it is the code's
# byte among the n that follow. Places up to the fraction of `threshold`, times PLACES, go left.
ORDER_HEADER = 8  # bytes
SET_BYTES = 32  # a row of Forest.level_sets
PLACES = 2**24
MAX_SET_ROWS = 2**53 // PLACES  # at which a threshold is still exact

# A split's medians do not follow from its leaves'. So in a forest of medians, `leaf_deviation` is
# a float64 table with these columns, the last once per output. A tree's row i tells of its leaf i
# and its split i, and the last row has zeros for a split. An error is the mean absolute one.
LEAF_ERROR, SPLIT_ERROR, SPLIT_MEDIANS = range(3)


class Deriving:
    """Arrays that own what an engine derives from them, such as a form that is faster to walk.

    That is freed with them. No copy inherits it, and no pickle or file holds it.
    """

    @property
    def derived(self) -> dict[Hashable, Any]:
        """Threads need no lock: two that race make equal values, and `setdefault` keeps one."""
        return vars(self).setdefault("derived", {})

    def __getstate__(self) -> None:
        return None


class _SharesArrays(NamedTuple):
    label: Array  # int32 (n_leaves,): the column that holds 1.0, or ~m for mixed leaf m
    start: Array  # int64 (n_mixed + 1,): mixed leaf m owns entries start[m]:start[m + 1]
    column: Array  # int32 (n_entries,), ascending within a leaf
    share: Array  # float64 (n_entries,)
    width: int


class Shares(_SharesArrays, Deriving):
    """A sparse (n_leaves, width) table in which a leaf lists only its non-zero columns.

    A leaf whose only entry is 1.0 takes no room beyond its label. The others are *mixed*,
    and are numbered in leaf order.
    """


# What a leaf adds to a row's sums: Shares, or a dense float64 (n_leaves, width) array.
LeafTable: TypeAlias = Shares | Array


class _ForestArrays(NamedTuple):
    split_start: np.ndarray  # int64 (n_trees + 1,), always on the host
    splits: Array  # uint32 (n_splits, 4), see SPLIT
    level_sets: Array  # uint32 (n, 8): sets of codes, in which bit 0 is MISSING_LEFT, and orders
    leaf_rows: Array  # int32 (n_leaves,): distinct training rows
    leaf_weight: Array  # float64 (n_leaves,)
    leaf_deviation: Array  # float32 (n_leaves,): the root of the impurity; empty in a classifier
    values: LeafTable  # means (n_leaves, n_outputs), or class Shares with outputs side by side


class Forest(_ForestArrays, Deriving):
    """Trees laid end to end: each tree's splits in preorder, its leaves from left to right.

    A subtree of s splits has s + 1 leaves, so sizes stand in for child pointers. A walk starts
    at (split, leaf, size) = (0, 0, the tree's number of splits) and runs while size > 0:

        left:   split += 1;                size = left_splits
        right:  split += left_splits + 1;  size -= left_splits + 1;  leaf += left_splits + 1

    A row goes left if float64(x) <= threshold or, at a categorical split, if bit x + 1 of the
    level set is set, or the place of x + 1 in the order is low enough. In public, node i of a
    tree is split i, and its leaf j is node s + j.
    """

    @property
    def n_trees(self) -> int:
        return len(self.split_start) - 1

    @property
    def leaf_start(self) -> np.ndarray:
        """int64 (n_trees + 1,): where each tree's leaves begin."""
        return self.split_start + np.arange(self.n_trees + 1)

    @property
    def has_medians(self) -> bool:
        """Whether `values` are medians, and `leaf_deviation` is the table that goes with them."""
        return self.leaf_deviation.ndim == 2


def table_width(table: LeafTable) -> int:
    return table.width if isinstance(table, Shares) else int(table.shape[1])


def is_on_host(table: LeafTable) -> bool:
    """Return whether a table, or any array, is NumPy's."""
    return isinstance(table.label if isinstance(table, Shares) else table, np.ndarray)


def take_leaves(table: LeafTable, leaves: slice, move: Callable[[Array], Array]) -> LeafTable:
    """Return a run of a table's rows, with `move` applied to no more than they need."""
    if not isinstance(table, Shares):
        return move(table[leaves])
    label = table.label[leaves]
    mixed = ~label[label < 0]
    first, end = (int(mixed[0]), int(mixed[-1]) + 1) if len(mixed) else (0, 0)
    start = table.start[first : end + 1]
    own = slice(int(start[0]), int(start[-1]))
    arrays = (
        label + (label < 0) * np.int32(first),
        start - own.start,
        table.column[own],
        table.share[own],
    )
    return Shares._make([*map(move, arrays), table.width])


def take_trees(forest: Forest, trees: slice) -> Forest:
    """Return a run of trees, mostly as views. It has all the level sets."""
    start = forest.split_start[trees.start : trees.stop + 1]
    first, end = int(start[0]), int(start[-1])
    leaves = slice(first + trees.start, end + trees.stop)
    arrays = forest.leaf_rows[leaves], forest.leaf_weight[leaves], forest.leaf_deviation[leaves]
    values = take_leaves(forest.values, leaves, lambda array: array)
    return Forest(start - first, forest.splits[first:end], forest.level_sets, *arrays, values)


def starts_of(sizes: Array, xp: ModuleType = np) -> Array:
    """Return int64 (n + 1,): where n runs of these sizes begin, and where the last ends."""
    starts = xp.zeros(len(sizes) + 1, np.int64)
    if len(sizes):
        xp.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts


def owners_of(starts: Array, xp: ModuleType) -> Array:
    """Return the run that each item is in, given `starts_of` runs that are not empty."""
    is_last = xp.zeros(int(starts[-1]), np.int64)
    is_last[starts[1:] - 1] = 1
    return starts_of(is_last, xp)[:-1]


def share_lists(table: Shares, xp: ModuleType) -> tuple[Array, Array, Array, Array]:
    """Return where each leaf's non-zero entries begin, and then `entries`."""
    mixed = xp.flatnonzero(table.label < 0)
    stored = ~table.label[mixed]
    sizes = xp.ones(len(table.label), np.int64)
    sizes[mixed] = table.start[stored + 1] - table.start[stored]
    start = starts_of(sizes, xp)
    leaf = owners_of(start, xp)

    column = table.label[leaf]
    share = xp.ones(len(leaf))
    listed = xp.flatnonzero(column < 0)
    source = table.start[~column[listed]] + (listed - start[leaf[listed]])
    column[listed] = table.column[source]
    share[listed] = table.share[source]
    return start, leaf, column, share


def entries(table: Shares, xp: ModuleType) -> tuple[Array, Array, Array]:
    """Return the leaf, column and share of every non-zero entry, sorted by leaf and column."""
    return share_lists(table, xp)[1:]


def count_bytes(value: T, move: Callable[[T, Callable[[Array], Any]], T]) -> int:
    """Return the size of the arrays that `move`, such as `move_forest`, would move."""
    sizes: list[int] = []
    move(value, lambda array: sizes.append(array.nbytes))
    return sum(sizes)


def move_table(table: LeafTable, move: Callable[[Array], Array]) -> LeafTable:
    """Return the table with `move` applied to each of its arrays."""
    if isinstance(table, Shares):
        return Shares._make([*map(move, table[:-1]), table.width])
    return move(table)


def move_forest(forest: Forest, move: Callable[[Array], Array]) -> Forest:
    """Return the forest with `move` applied to each array that an engine holds."""
    arrays = map(move, forest[1:-1])
    return Forest._make([forest.split_start, *arrays, move_table(forest.values, move)])


def concatenate(forests: Sequence[Forest], xp: ModuleType = np) -> Forest:
    """Return one forest with the trees of all, in order."""
    if len(forests) == 1:
        return forests[0]
    sizes = np.concatenate([np.diff(forest.split_start) for forest in forests])
    arrays = [xp.concatenate(parts) for parts in zip(*(f[1:-1] for f in forests), strict=True)]
    tables = [forest.values for forest in forests]
    values = _join_shares(tables, xp) if isinstance(tables[0], Shares) else xp.concatenate(tables)
    joined = Forest._make([np.concatenate([[0], np.cumsum(sizes)]), *arrays, values])
    n_splits = n_rows = 0
    for forest in forests:
        if n_rows:
            shift_level_sets(joined.splits[n_splits : n_splits + len(forest.splits)], n_rows)
        n_splits, n_rows = n_splits + len(forest.splits), n_rows + len(forest.level_sets)
    return joined


def shift_level_sets(splits: Array, n_rows: int) -> None:
    """Point the categorical splits so many rows further into the level sets, in place."""
    categorical = (splits[:, 2] & np.uint32(CATEGORICAL)).nonzero()[0]
    splits.view(np.float64)[:, 0][categorical] += n_rows


def number_level_sets(splits: Array, xp: ModuleType = np) -> Array:
    """Point the i-th categorical split at level set i, in place. Return the sets they had."""
    categorical = xp.flatnonzero(splits[:, 2] & np.uint32(CATEGORICAL))
    thresholds = splits.view(np.float64)[:, 0]
    before = thresholds[categorical].astype(np.int64)
    thresholds[categorical] = xp.arange(len(categorical), dtype=np.float64)
    return before


def _join_shares(tables: Sequence[Shares], xp: ModuleType) -> Shares:
    labels, starts = [], [tables[0].start[:1]]
    n_mixed = n_entries = 0
    for table in tables:
        labels.append(xp.where(table.label < 0, table.label - np.int32(n_mixed), table.label))
        starts.append(table.start[1:] + n_entries)
        n_mixed += len(table.start) - 1
        n_entries += len(table.column)
    return Shares(
        xp.concatenate(labels),
        xp.concatenate(starts),
        xp.concatenate([table.column for table in tables]),
        xp.concatenate([table.share for table in tables]),
        tables[0].width,
    )

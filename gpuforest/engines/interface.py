"""The interface that both engines offer, and the data that crosses it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuforest.engines.grid import Grid
from gpuforest.engines.problem import Codes, Rule, Sampling, Targets
from gpuforest.engines.shap_terms import Game, Terms
from gpuforest.engines.trim.nodes import Sweeps
from gpuforest.model.forest import Array, Forest, LeafTable

GROUP_ROWS = 32  # errors are added pairwise within each run of this many rows
WORD_TREES = 32  # trees in one word of `Exam.takers`
FULL_HEIGHT = 2**31  # of a leaf's last step
PART_BITS = 5
PARTS = 2**PART_BITS  # of a block of a Directory
PAGE_BITS = 9
PAGE_ROWS = 2**PAGE_BITS  # of one of its pages
HAZARD_BITS = 56  # after the point, in the step of a survival forest's leaf


class Visits(NamedTuple):
    """Where some rows end in some trees."""

    leaves: Array  # int32 (n_trees, n_rows), C order, as `apply` gives them
    leaf_start: np.ndarray  # int64 (n_trees,): what turns those into rows of a table of leaves


class Votes(NamedTuple):
    """What some trees make of each row. A row with no tree has no error."""

    sums: Array  # float64 (n_rows, width of the leaf table), C order
    n_trees: Array  # int32 (n_rows,)

    def take(self, rows: slice) -> "Votes":
        return Votes(self.sums[rows], self.n_trees[rows])


class Truth(NamedTuple):
    """A row's error is its squared error summed over the outputs, or 1 if any class is wrong."""

    values: Array  # as in Targets, with -1 for a class that the forest does not know
    n_classes: tuple[int, ...]
    weights: Array | None = None  # float64 (n_rows,), a factor on each error

    def take(self, rows: slice) -> "Truth":
        weights = None if self.weights is None else self.weights[rows]
        return Truth(self.values[rows], self.n_classes, weights)


class Shuffles(NamedTuple):
    """Variants of some rows. In each, one column comes from a donor row."""

    donors: Array  # (n_repeats, n_rows, n_columns) of X's dtype, C order
    columns: range  # those to replace, one at a time


class Exam(NamedTuple):
    """The rows on which each tree is judged alone. There is a multiple of WORD_TREES of them.

    A row's loss is its squared error summed over the outputs, or over the classes' shares. It is
    multiplied by its weight and rounded to an integer, so that the order of a sum cannot matter.
    """

    takers: Array  # uint32 (words, n_rows), C order: a bit for each tree that the row judges
    truth: Truth  # with weights, and no unknown class
    unit: float  # a factor on a regressor's errors, before they are squared


class Distributions(NamedTuple):
    """The training targets in each leaf, as the steps of their distribution function."""

    start: Array  # int64 (n_leaves + 1,): leaf i owns steps[start[i]:start[i + 1]], at least one
    steps: Array  # uint32 (n_steps, 2): a target's rank, ascending, and the height reached there


class TargetOrder(NamedTuple):
    """Rows by ascending target."""

    rows: Array  # int64 (n_rows,)
    ranks: Array  # int32 (n_rows,), in that order. Equal targets share a rank


class Standing(NamedTuple):
    """Where each row's target lies in the distributions of some leaves."""

    ranks: Array  # int32 (n_rows,)
    heights: Array  # int64 (n_rows, 3): the sums of those just below the rank, at it, and of 1
    # int32 (n_rows, 2, 2), for all trees and for every third: the least by which the rank is below
    # a leaf's lowest, and above a leaf's highest.
    gaps: Array

    def take(self, rows: slice) -> "Standing":
        return Standing._make(array[rows] for array in self)


class Timeline(NamedTuple):
    """Rows in order of time, with events first. A rank counts the times of events, from 1."""

    order: Array  # int64 (n,): the rows
    codes: Array  # int64 (n,), ascending: twice the rank that a row reached, and 1 if censored
    rank_bits: int  # that the highest rank has


class Curve(NamedTuple):
    """What is asked of the leaves' hazards."""

    columns: Array  # int32, by a step's rank: the first of the asked times that is no earlier
    rank_bits: int
    is_survival: bool  # 1 - Kaplan and Meier's curve, or else Nelson and Aalen's
    unit: float  # a leaf's curve is multiplied by this, and rounded


class Residents(NamedTuple):
    """The rows of one table that end in each leaf."""

    start: Array  # int64 (n_leaves + 1,): leaf i holds rows[start[i]:start[i + 1]]
    rows: Array  # int32 (n_trees * n_rows,)
    n_rows: int


class Directory(NamedTuple):
    """Residents, in *pages* of similar rows, which lie in nested blocks. The top level has one.

    Part p of block b is block b * PARTS + p of the next level, or after the last level that page.
    A leaf has an *entry* for each block and page in which it has residents. Entry 0 is for none.
    """

    tops: Array  # int64 (n_leaves,): the entry for the top block
    masks: Array  # uint32, by a block's entry: the parts in which the leaf has residents
    firsts: Array  # int64, by a block's entry: where the entries for those parts begin
    bits: Array  # uint32 (a page's entry, PAGE_ROWS / 32): a bit for each resident of the leaf
    ties: Array  # int32, for each level's parts and then the pages' rows: n_rows - 1 - the earliest
    level_start: Array  # int64 (n_levels + 1,): in `ties`
    n_rows: int


class Curves(NamedTuple):
    """Functions of one column each, whose sum is an additive model or a linear projection.

    A curve's first point is for a missing value, and it has at least one more. On a column of
    numbers it runs straight from knot to knot, and level beyond the ends. On one of categories,
    category c has point c + 1.
    """

    column: Array  # int32 (n_curves,)
    is_categorical: Array  # int32 (n_curves,): 0 or 1
    start: Array  # int64 (n_curves + 1,): curve i owns the points start[i]:start[i + 1]
    knots: Array  # float64 (n_points,): rising after a numeric curve's first. The rest are unused
    values: Array  # float64 (n_points, width), C order

    @property
    def width(self) -> int:
        return int(self.values.shape[1])


class Engine(Protocol):
    """Whole-tree operations that give the same bits on every engine.

    `X` is a validated 2-D float32 or float64 array in any layout, with NaN for missing and level
    numbers in categorical columns. It may be on the host or on the engine's device. For `apply`
    and `add_votes` it may also be a SciPy CSR array in canonical form. Every other
    array, in or out, is the engine's own unless its type says `np.ndarray`. But a forest, a
    table of its leaves and Distributions may also be on the host, and a GPU then streams them.

    Use an engine inside `with engine:`, which makes its device the current one. Leaving the block,
    even by an error, waits for the work that was queued in it. Only then may the caller drop its
    inputs, or another stream or thread read the results.
    """

    name: str  # "cpu", or "cuda:0"
    xp: ModuleType  # numpy or cupy

    def __enter__(self) -> "Engine": ...

    def __exit__(self, *error: object) -> None: ...

    def adopt(self, array: Array) -> Array:
        """Return a host or device array as the engine's own, copying only if it must."""

    def to_host(self, array: Array) -> np.ndarray: ...

    def has_room(self, n_bytes: int) -> bool:
        """Return whether so much can stay on the engine, and leave it room to work."""

    def encode(self, X: Array, n_levels: np.ndarray) -> Codes:
        """Rank each column of X."""

    def encode_for_cuts(self, X: Array) -> Codes:
        """Return codes of numeric columns that serve only random cuts, and so may lack ranks."""

    def adopt_codes(self, codes: Codes) -> Codes:
        """Return any engine's codes, with no ordering, as its own. This copies only if it must."""

    def empty_codes(self, shape: tuple[int, int], dtype: np.dtype) -> Array:
        """Return room for `Codes.codes` of so many rows and columns."""

    def empty_values(self, n_values: int, n_rows: int) -> Array:
        """Return room for listed `Codes.values`, where it does not crowd out trees of n_rows."""

    def bootstrap(self, sampling: Sampling, trees: range) -> Array:
        """Return how often each tree drew each row: uint32 (len(trees), n_rows)."""

    def draw_rows(self, sampling: Sampling, trees: range) -> Array:
        """Return the same draws as rows, (len(trees), n_draws), if they are not of groups."""

    def grow(
        self,
        codes: Codes,
        targets: Targets,
        rule: Rule,
        sampling: Sampling,
        trees: range,
        progress: Callable[[int], object],
    ) -> Forest:
        """Grow the trees with these numbers, telling `progress` of each few that are done.

        Each few are trimmed as soon as they are grown. They come back on the host if the engine has
        no room for them.
        """

    def link(self, forest: Forest) -> Sweeps:
        """Return the loops over the nodes of some trees, which must be the engine's own."""

    def apply(self, forest: Forest, X: Array, trees: range, in_bag: Array | None = None) -> Array:
        """Return each row's leaf, counted within its tree: int32 (len(trees), n_rows).

        in_bag: `bootstrap`'s counts for these trees and rows. A row that a tree drew gets -1.
        """

    def add_votes(
        self,
        forest: Forest,
        table: LeafTable,
        X: Array,
        trees: range,
        sums: Array,
        centre: Array | None = None,
    ) -> None:
        """Add the table's row for each leaf reached to `sums`, one tree after another.

        sums: float64 (n_rows, width), C order.
        centre: float64 (n_rows, width), for a dense table. `sums` is then twice as wide, and its
            second half takes (value - centre) ** 2.
        """

    def grid_votes(self, forest: Forest, table: LeafTable, X: Array, grid: Grid) -> Array:
        """Return what `add_votes` of all trees adds to zeros, for `grid.variants` of X.

        X is the engine's own. The result is float64 (n_rows * n_points, width).
        """

    def add_shap(
        self,
        forest: Forest,
        terms: Terms,
        X: Array,
        sums: Array,
        progress: Callable[[float], object],
    ) -> None:
        """Add the terms' SHAP values to `sums`, int64 (width, n_columns, n_rows).

        A value of 1 counts as the trees' `credit_unit`.
        """

    def plan_forks(self, forest: Forest, terms: Terms) -> Any:
        """Return what `add_forks` needs of these terms, for any number of calls."""

    def add_forks(
        self, plan: Any, X: Array, game: Game, sums: Array, progress: Callable[[float], object]
    ) -> None:
        """Add the game's values to `sums`, int64 (width, n_columns or its square, n_rows)."""

    def trace_errors(self, visits: Visits, table: LeafTable, votes: Votes, truth: Truth) -> Array:
        """Add the trees to `votes`, one by one. Return float64 (groups of rows, trees, 2).

        After each tree, that holds the unweighted error and the number of rows with a vote.
        """

    def add_to_leaves(self, visits: Visits, amounts: Array, sums: Array) -> None:
        """Add each row's amounts, int64 (n_rows, width), to the row of `sums` for each leaf."""

    def add_visited(self, visits: Visits, table: Array, votes: Votes) -> None:
        """Add the trees to `votes`, one by one. The table is dense, and the engine's own."""

    def add_pairs(self, visits: Visits, table: Array, slopes: Array, sums: Array) -> None:
        """Add (a + b) ** 2, (a - b) ** 2 and 1 to `sums` for trees 0 and 1, 2 and 3, and so on.

        a and b are the dot products of a row's slopes, (n_rows, width), with the table's rows for
        its two leaves. A pair that lacks either adds nothing. The table is as for `add_visited`.
        """

    def interpolate(self, curves: Curves, X: Array) -> Array:
        """Return float64 (n_rows, width), added curve after curve. X is the engine's own."""

    def multiply(self, left: Array, right: Array) -> Array:
        """Return the product of two float64 matrices. Each cell adds its terms first to last."""

    def sum_errors(self, votes: Votes, truth: Truth, changes: Array | None = None) -> Array:
        """Return the error in each group of rows: float64 (groups, variants).

        changes: `shuffled_votes` of the rows that gave `votes`. Without them there is one variant.
        """

    def shuffled_votes(
        self, forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles
    ) -> Array:
        """Return what each variant adds to the sums of X: float64 (variants, n_rows, width)."""

    def tree_losses(
        self, forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles, exam: Exam
    ) -> Array:
        """Return int64 (n_trees, 2 + variants): each tree's weight, its loss, and the loss's rises.

        In tree t, row r takes the donor of row r ^ (t % WORD_TREES), so the trees' shuffles differ.
        """

    def find_distributions(
        self, visits: Visits, weights: Array, order: TargetOrder, leaf_rows: Array
    ) -> Distributions | None:
        """Return those of the rows with weight, or None unless each leaf has `leaf_rows` of them.

        weights: unsigned (n_trees, n_rows), with fewer than 2**31 cells. A step's height is the
        leaf's share of weight up to there, times FULL_HEIGHT, rounded up.
        """

    def find_quantiles(self, visits: Visits, leaves: Distributions, goals: np.ndarray) -> Array:
        """Return the first ranks at which a row's leaves together reach these heights.

        goals: uint64, from 1 to n_trees * FULL_HEIGHT. The result is int32 (n_rows, n_goals).
        """

    def add_heights(
        self, visits: Visits, leaves: Distributions, standing: Standing, first_third: int
    ) -> None:
        """Add the trees to `standing`. Every third begins at the one with this place, 0 to 2."""

    def find_hazards(
        self, visits: Visits, weights: Array, timeline: Timeline, n_leaves: int
    ) -> Distributions:
        """Return a step for each time at which a leaf has events, so perhaps none.

        weights: unsigned (n_trees, n_rows), with fewer than 2**32 cells.
        These steps are int64: the events' share of the weight at risk, with HAZARD_BITS after the
        point. It is rounded to leave `rank_bits` free, which hold the time's rank, from 0.
        """

    def sum_curves(self, visits: Visits, leaves: Distributions, curve: Curve, sums: Array) -> None:
        """Fill `sums`, float64 zeros (n_rows, n_times), with the sum of each row's curves."""

    def count_shared_leaves(self, visits: Visits, residents: Residents) -> Array:
        """Return how many leaves each row shares with each resident: int32 (n_rows, residents)."""

    def find_nearest(
        self, visits: Visits, residents: Residents, n_wanted: int, first_self: int
    ) -> Array:
        """Return each row's highest keys in any order, padded with 0: int64 (n_rows, n_wanted).

        Of n residents, resident i that shares c > 0 leaves has the key c * n + (n - 1 - i).
        Row r leaves out resident first_self + r.
        """

    def look_up_nearest(
        self, visits: Visits, directory: Directory, n_wanted: int, first_self: int
    ) -> Array:
        """The same, but it skips each block in which no resident can be among the nearest."""

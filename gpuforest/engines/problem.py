"""What an engine is told about a fit, with every default and fraction already resolved."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.objectives import Objective
from gpuforest.model.forest import Array

# Constants of the split rule (docs/algorithm.md). Changing one changes the forests.
COARSE_ROWS = 1024  # max_candidates="auto" is COARSE_BUCKETS up to this many distinct rows
COARSE_BUCKETS = 32
FINE_BUCKETS = 256
TOP_TARGET = 2**14 - 1  # the split search rescales a node's targets to 0..TOP_TARGET
MAX_LEVELS = 255  # that a set of levels holds, and so a multiway split
FEW_LEVELS = 8  # a column with more is split by the trees' own orders, and not into any two sets
FOLD_BITS = 2  # a row's place in an order by mean comes from the other three quarters of the rows

MAX_ROWS = 2**30  # also the most bootstrap draws per tree
MAX_COLUMNS = 2**24
MAX_CATEGORIES = 2**24 - 1  # in one column: float32 holds each one's number, and 24 bits its code
MAX_CLASSES = 2**16 - 1  # over all outputs
MAX_OUTPUTS = 2**12
MAX_TREES = 2**20
MAX_LEAVES = 2**31 - 1  # in a forest: Shares number their mixed leaves in 32 bits
MAX_TARGET = 1e150  # in magnitude, so that squares stay finite
WEIGHT_RANGE = (1e-150, 1e150)  # of the positive weights
UNLIMITED_DEPTH = 2**31 - 1
SPARE_CELLS = 8  # see CellRuns


class Targets(NamedTuple):
    """Classes are numbered across outputs: output 1's come after all of output 0's."""

    values: Array  # C order (n_rows, n_outputs): int32 class numbers, or float64
    n_classes: tuple[int, ...]  # per output; () in regression


class Groups(NamedTuple):
    """Sets of rows that a tree draws whole."""

    of_row: np.ndarray  # int32 (n_rows,), on the host. Every number below n_groups occurs
    n_groups: int
    n_draws: int | None  # groups per tree; None: each once
    are_copies: bool = False  # the fit found them, as rows that were copied


class Quota(NamedTuple):
    """What a tree takes of one stratum."""

    n_picked: int
    replace: bool
    n_again: int = 0  # if not 0, the tree gets so many draws, with replacement, of those picked

    @property
    def n_draws(self) -> int:
        return self.n_again or self.n_picked


class Strata(NamedTuple):
    """Sets of rows, such as classes, from each of which a tree draws a fixed number."""

    of_row: np.ndarray  # unsigned (n_rows,), on the host. Every place in `quotas` occurs
    quotas: tuple[Quota, ...]


class GivenRows(NamedTuple):
    """The draws of some trees, made beforehand."""

    first_tree: int
    rows: np.ndarray  # integers (n_trees, n_draws), on the host


class Sampling(NamedTuple):
    """How each tree draws and weighs its rows. Rows of weight zero have already left."""

    seed: int  # 0 <= seed < 2**64
    n_rows: int
    n_draws: int | None  # None: every row once. If groups are drawn, n_rows, as any may be in
    weights: np.ndarray | None = None  # float64 (n_rows,); steer draws with replacement
    balance_each_tree: bool = False  # class_weight="balanced_subsample", if there are draws
    groups: Groups | None = None
    replace: bool = True
    strata: Strata | None = None  # n_draws is then that of all quotas, and weights steer nothing
    given: GivenRows | None = None  # only for growing: no model keeps it
    in_halves: bool = False  # trees 2k and 2k + 1 draw, without replacement, from one random half


class Trimming(NamedTuple):
    """How the grown trees are cut back. A zero cuts nothing."""

    max_leaves: int = 0
    ccp_alpha: float = 0.0
    min_gain: float = 0.0  # min_impurity_decrease, if only the finished trees show the gains


class Rule(NamedTuple):
    """How a node is split, and when it is not."""

    objective: Objective
    max_features: int  # 1 <= max_features <= tree_features
    tree_features: int  # columns that one tree sees: max_features_per_tree, or all
    max_depth: int = UNLIMITED_DEPTH
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_candidates: int | None = None  # None: by the node's size
    random_cuts: bool = False  # ExtraTrees
    multiway: bool = False
    monotonic: np.ndarray | None = None  # int8 (n_columns,): -1, 0 or 1
    min_share: int = 0  # of a node's rows on each side of a cut, rounded down, in units of 2**-32
    trimming: Trimming | None = None  # None: as grown, with leaves not yet clipped to `monotonic`

    @property
    def limits_rows(self) -> bool:
        """Whether a cut's sides need more than one row."""
        return self.min_samples_leaf > 1 or self.min_share > 0 or self.objective.marks_rows

    @property
    def min_rows_to_split(self) -> int:
        return max(self.min_samples_split, 2 * self.min_samples_leaf << self.objective.marks_rows)


class Order(NamedTuple):
    """A way for each tree to give a column's categories places, which it splits as numbers."""

    column: int
    n_codes: int  # its categories, and missing
    mask: int = 0  # a place is code * multiplier & mask. With no mask, the order is by mean
    by_chance: bool = False  # each tree draws its multiplier. Otherwise that is 1
    first_place: int = 0  # among the codes of all orders by mean
    thinness: int = 0  # a node of n rows is searched if n * n >= thinness * its span of places


class Ordering(NamedTuple):
    """The orders of a fit. To a grower, order i is a numeric column numbered n_columns + i."""

    orders: tuple[Order, ...]
    choice_start: np.ndarray  # int32 (n_columns + 1,): where each column's choices begin
    choices: np.ndarray  # int32: a node that draws a column searches one of its choices
    seed: int
    codes: list[Array]  # the column of each order by mean
    scores: Array  # int32 (n_outputs, n_rows): class numbers, or else rescaled targets
    has_classes: bool
    row_numbers: Array  # uint32 (n_rows,): rows with the same number share a fold


class CellRuns(NamedTuple):
    """The stored cells of a sparse table, row by row or column by column."""

    start: Array  # int64 (n + 1,): run i is start[i]:start[i + 1] of the other two
    crossings: Array  # int32: each cell's column or row, ascending within a run
    codes: Array  # int32. Both end in SPARE_CELLS zeros, so that loops may run over


class SparseCodes(NamedTuple):
    """What `Codes.codes` is for a table of mostly zeros.

    A column of more than FEW_LEVELS categories stores its zeros too, as an order can part them.
    """

    X: Any  # the table, as a CSR array on the host. A part of it is ranked afresh
    zeros: Array  # int32 (n_columns,): the code of an absent cell
    by_row: CellRuns
    by_column: CellRuns  # always on the host


class Codes(NamedTuple):
    """A table as ranks. Code 0 is missing, and a column's distinct values count from 1.

    A categorical column's code is its category's number + 1, and its values are never read.
    Either engine adopts any codes, and `ranked.py` has all that can be done with them.
    """

    # uint8, uint16 or uint32 (n_rows, >= n_columns), in the engine's own layout, or SparseCodes.
    codes: Array
    # What the codes stand for. Listed, as float64: code c of column j is values[value_start[j] +
    # c - 1]. On the CPU, the dense table itself may stand in, as that list can be twice as large.
    values: Array
    value_start: Array  # int64 (n_columns + 1,)
    n_levels: np.ndarray  # int32 (n_columns,), on the host: 0 for a numeric column
    has_missing: bool
    ordering: Ordering | None = None  # of one plan. Its columns then have an `n_levels` of 0

    @property
    def by_row(self) -> bool:
        """Whether `values` is the table itself."""
        return self.values.ndim == 2

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.codes, SparseCodes)

    @property
    def n_rows(self) -> int:
        return int((self.codes.X if self.is_sparse else self.codes).shape[0])

    def moved(self, move: Callable[[Array], Array]) -> "Codes":
        """Return the codes with `move` applied to each array that an engine holds."""
        cells = self.codes
        if self.is_sparse:
            by_row = CellRuns._make(map(move, cells.by_row))
            cells = cells._replace(zeros=move(cells.zeros), by_row=by_row)
        else:
            cells = move(cells)
        values, value_start = move(self.values), move(self.value_start)
        return self._replace(codes=cells, values=values, value_start=value_start)

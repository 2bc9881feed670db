"""What the steps that grow a tree share, in parts by who writes them. A thread owns one Grower."""

from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Float32s,
    Floats,
    Int32s,
    Int64s,
    Part,
    Strided,
    Struct,
    struct,
)

CHUNK_ROWS = 128  # tallied at a time
N_CODES = 256  # of a categorical column
SET_WORDS = N_CODES // 32
TEST, LEFT_SPLITS, SPLIT_WORDS = 2, 3, 4  # see forest.SPLIT
WEIGHT, SUMS = 0, 1  # places in a tally: the sums of some rows
ROW_PLANE, WEIGHT_PLANE = 0, 1  # see RowPlanes
LOOSE_ROWS = 1024  # see ColumnLanes.stride


@struct
class CodeTable(Struct):
    """The Codes, row after row."""

    n_rows: int
    n_columns: int
    n_categories: Int32s  # by column and then by order; 0 if it is searched as numbers
    codes: Strided
    code_bytes: int
    row_stride: int  # in codes
    most_cached_rows: int  # larger nodes prefetch
    # A cell's value is values[column_start[column] + i * value_stride], where i is its row if
    # `values_by_row`. Otherwise i is its code, and values[0] is NaN.
    values: Strided  # float32 or float64
    is_double: int
    values_by_row: int
    value_stride: int
    column_start: Int64s


@struct
class SparseCodeTable(Struct):
    """The SparseCodes, if the table has them in place of `CodeTable.codes`."""

    zeros: Int32s
    row_start: Int64s
    columns: Int32s
    row_codes: Int32s
    column_start: Int64s
    rows: Int32s
    column_codes: Int32s
    is_categorical: Bytes  # by column, also if it has orders
    ones: Int64s  # (n_rows,), if a tally counts rows
    round_cost: float  # of going through one round's columns
    row_cost: float  # of going through one row


@struct
class TargetTable(Struct):
    values: Bytes  # (n_rows, n_columns): int32 class numbers, or float64
    n_outputs: int
    n_columns: int  # the outputs, and then the objective's extra targets
    has_classes: int
    class_start: Int64s  # (n_outputs + 1,)


@struct
class OrderTable(Struct):
    """The Ordering, and the TreeOrders of the trees in hand."""

    n_orders: int
    orders: Int64s  # (n_orders, the fields of an Order)
    choice_start: Int32s
    choices: Int32s
    row_numbers: Int32s
    fold_keys: Int64s
    multipliers: Int32s
    fold_places: Bytes
    n_places: int  # of one tree and fold


@struct
class SplitRule(Struct):
    max_features: int
    tree_features: int
    max_depth: int
    min_rows_to_split: int
    min_samples_leaf: int
    min_share: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    coarse_buckets: int
    fine_buckets: int
    random_cuts: int
    multiway: int
    monotonic: Int32s
    counts_rows: int  # whether a tally needs its number of rows
    marks_rows: int


@struct
class GrowthSteps(Struct):
    """The addresses of the steps that this fit needs, and 0 for the others."""

    survey: int
    fold_counts: int
    search: int
    place_categories: int
    order_categories: int
    draw_cuts: int
    score_cuts: int
    score_rows: int
    score_folded: int
    score_bounded: int
    limit_sizes: int
    limit_means: int
    score_branches: int
    record_categories: int
    check_gain: int
    summarise_leaf: int
    search_rounds: int  # these five for a sparse table
    search_found: int
    look_up_block: int
    place_rows: int
    part_cells: int
    allows_all_squares: int  # whether `score_cuts` is by squares, and no step changes its scores


@struct
class TreeTask(Struct):
    """A few trees to grow. The one in hand is number `ForestRoom.n_trees` of them."""

    seed: int
    first_tree: int
    n_trees: int
    bootstraps: Int32s  # (n_trees, n_rows)
    real_weights: int
    factors: Floats  # by row, if the weights are real
    factor_stride: int  # from tree to tree
    root_weights: Floats  # (n_trees,)


@struct
class WaitingNode(Struct):
    """A node that waits on the stack, or is being split."""

    start: int  # its rows lie at start:start + n_rows of each plane
    n_rows: int
    depth: int
    key: int
    parent: int  # the split whose right child this is, or -1
    run_column: int  # the column of the multiway run that it continues, or -1
    floor: float  # monotonic bounds
    ceiling: float


@struct
class GrowingTree(Struct):
    root_weight: float
    first_split: int
    n_settled: int  # splits whose thresholds have been looked up
    columns: Int32s  # that it sees
    stack: WaitingNode
    stack_room: int
    n_waiting: int


@struct
class RowPlanes(Struct):
    """The tree's rows, node by node: their numbers, their weights and then their targets."""

    words: Int32s  # (n_planes, size), see rows.py
    n_planes: int
    size: int
    target_plane: int
    sides: Bytes  # a bit for each row of the node: whether it goes left
    orders: Bytes  # rows.ORDERS


@struct
class NodeSurvey(Struct):
    """What each row of the node adds to a tally, in integers, as the objective has decided.

    A row adds its weight to WEIGHT. To each channel it adds its entry or, if `by_class`, it adds
    its weight to the channels of its classes.
    """

    pure: int  # the node is a leaf, and the rest need not be set
    unit: float  # the integer that stands for a weight of 1
    weights: Int64s  # (n_rows,); `partition` borrows the room
    n_channels: int
    width: int  # of a tally: its weight, a sum per channel, and its rows if `counts_rows`
    total: Int64s  # the node's tally

    entries: Int64s  # (n_channels, RowPlanes.size)
    # An entry is weight * (target - lows[channel]) * scale.
    lows: Floats
    scale: float

    by_class: int
    channel_of: Int32s  # by class
    class_of: Int32s  # by channel, ascending
    first_channels: int  # the first output's, whose sum is then the tally's weight

    # Where both fit in a word, one addition serves a tally's weight and its first channel:
    # `weights` then holds the weight shifted up by this many bits, plus the channel's entry.
    weight_shift: int
    has_rest: int  # whether a second channel then has the rest of the weight
    first_plain: int  # the first place in a tally that is not worked out from another

    counts: Int64s  # what each row adds to the tally's rows, if `marks_rows`: 1 | its mark << 32
    # If `fold_counts` found room, that word ends in this many bits, which count the rows or the
    # marks. `weight_shift` then includes them, and the tally has no place for its rows.
    count_bits: int


@struct
class ColumnLanes(Struct):
    """The columns being searched, one per lane. Arrays but `drawn` end in an axis of LANES."""

    drawn: Int32s  # all of this round, padded to whole lanes
    n_drawn: int
    n_lanes: int
    columns: Int32s
    block: Int32s  # (n_rows,): the node's codes
    values: Bytes  # (n_rows,), of the table's dtype: ExtraTrees
    # From row to row of those two. Above LOOSE_ROWS rows it is n_lanes, to save memory and cache,
    # so the spare lanes hold the next row.
    stride: int
    n_buckets: Int32s
    low: Int32s
    high: Int32s
    multiplier: Int64s
    n_ends: Int32s  # the extra buckets at each end
    any_missing: Int32s
    thresholds: Floats  # ExtraTrees


@struct
class FoundCells(Struct):
    """The stored cells of a sparse table that the node has in up to LANES columns, end to end."""

    place_of: Int32s  # by row of the table: where it lies in the planes, or -1
    n_lanes: int
    n_cells: int
    columns: Int32s  # by lane
    starts: Int32s  # (LANES + 1,)
    zero_slots: Int32s
    zero_tallies: Int32s  # where in `Histogram.tallies` that slot is
    used_buckets: Int64s
    places: Int32s  # by cell: its row's place in the node
    codes: Int32s
    lanes: Int32s
    slots: Int32s
    tallies: Int32s
    draws: Int32s  # a round's columns, or the draw of each cell of the node's rows
    listed_columns: Int32s  # of those cells
    listed_codes: Int32s
    listed_places: Int32s
    walking: Int32s  # room for lists as long as `draws`
    homes: Int32s
    links: Int32s
    heads: Int32s  # (max_features,); zero between uses


@struct
class Histogram(Struct):
    """The tallies and scores of those columns. Its arrays but `ones` end in an axis of LANES."""

    slots: Int32s  # (CHUNK_ROWS,): a row's bucket, or its rank among the buckets in use
    places: Int32s  # (CHUNK_ROWS,): where in `tallies` each slot begins
    ones: Int64s  # (CHUNK_ROWS,)
    tallies: Int64s  # (n_slots + 1, width), the missing values last; zero between uses
    whole: Int64s  # (width,): the node's tally
    nothing: Int64s  # (width,): zeros
    n_slots: int
    n_cuts: int
    missing_left: int  # in the cuts being scored
    then_clear: int  # whether `score_folded` or `score_bounded` reads the tallies for the last time
    is_scored: int  # whether `score_rows` took the block, so that it needs no tallies
    scores: Floats  # (n_cuts,)
    middles: Floats  # (n_cuts,): see BestCut.middle


@struct
class CategoryGroups(Struct):
    """How one lane's categorical column was recoded: group j has the code j + 1."""

    n_groups: int
    has_code_0: int
    decided: int  # ExtraTrees: the last group on the left. Multiway: the smallest group


@struct
class CategoryRoom(Struct):
    recodings: CategoryGroups  # one per lane
    groups: Int32s  # (LANES, N_CODES): the code that names each group
    tallies: Int64s  # (N_CODES, 4); zero between uses
    new_codes: Int32s  # by code
    unsorted: Int64s


@struct
class BestCut(Struct):
    """The best cut so far of the node being split."""

    any_cut: int  # whether a drawn column has a cut with rows on both sides, allowed or not
    score: float  # -inf while there is none
    gain: float  # in impurity, after `check_gain`
    tie: int
    number: int  # the cut's number in its column
    column: int
    lane: int  # while its group of columns is being searched; -1 otherwise
    codes: Int32s  # the node's codes in that column, as the search saw them
    n_cells: int  # if not 0, `codes` has only so many stored cells,
    places: Int32s  # of the rows at these places in the node
    last_code: int  # the non-missing codes up to this go left
    drawn_threshold: float  # ExtraTrees
    middle: float  # on a monotonic column, the bound that the children get
    continues_run: int
    level_set: Int32s  # categorical


@struct
class Parting(Struct):
    """What `choose_sides` returns, for a step that does its work."""

    n_left: int
    any_missing: int
    lower: int
    upper: int


@struct
class ForestRoom(Struct):
    """The arrays of a Forest, with room to spare, and how much of them is filled."""

    sizes: Int64s  # splits per tree
    splits: Int32s
    level_sets: Int32s
    leaf_rows: Int32s
    leaf_weight: Floats
    leaf_deviation: Float32s  # these two if the leaves are dense,
    values: Floats
    label: Int32s  # and these four if they are sparse
    mixed_size: Int32s  # entries per mixed leaf
    column: Int32s
    share: Floats
    n_trees: int
    n_splits: int
    n_level_sets: int
    n_leaves: int
    n_mixed: int
    n_entries: int


@struct
class RaceRoom(Struct):
    """See engines/cpu/trim/race.py. Splits are numbered within the tree, in the order of making."""

    most_leaders: int  # 0 if the trees grow whole
    n_leaders: int
    leaders: Int32s  # in best-first order
    gains: Floats  # by split
    keys: Int64s
    leads: Bytes
    places: Int64s  # in `ForestRoom.splits`, at the end
    split_of: Int32s  # by node, or -1
    waiting: Int32s
    splits: Int32s  # copies of the tree's, in this order
    level_sets: Int32s


@struct
class Grower(Struct):
    short_loops = True

    # Python writes these, and the steps only read them.
    table: Part[CodeTable]
    sparse: Part[SparseCodeTable]
    targets: Part[TargetTable]
    ordering: Part[OrderTable]
    rule: Part[SplitRule]
    steps: Part[GrowthSteps]
    task: Part[TreeTask]
    abandoned: Int64s  # set by another thread, to stop

    # tree.py and rows.py write these,
    tree: Part[GrowingTree]
    node: WaitingNode  # the one being split
    planes: Part[RowPlanes]
    parting: Part[Parting]
    race: Part[RaceRoom]
    grown: ForestRoom  # but for the leaves, which are the objective's

    # the objective these,
    survey: Part[NodeSurvey]
    own: Struct  # whatever else it needs, which no other code reads

    # and the search these.
    lanes: Part[ColumnLanes]
    found: Part[FoundCells]
    histogram: Part[Histogram]
    categories: Part[CategoryRoom]
    best: Part[BestCut]

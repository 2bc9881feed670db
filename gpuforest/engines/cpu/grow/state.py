"""What the steps that grow a tree share. One thread owns one Job."""

from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Float32s,
    Floats,
    Int32s,
    Int64s,
    Strided,
    Struct,
    struct,
)

CHUNK_ROWS = 128  # tallied at a time
N_CODES = 256  # of a categorical column
SET_WORDS = N_CODES // 32
TEST, LEFT_SPLITS, SPLIT_WORDS = 2, 3, 4  # see forest.SPLIT
WEIGHT, SUMS = 0, 1  # places in a tally: the sums of some rows
ROW_PLANE, WEIGHT_PLANE = 0, 1  # see Job.planes
LOOSE_ROWS = 1024  # see Job.block_stride


@struct
class Node(Struct):
    """A node that waits on the stack, or is being split."""

    start: int  # its rows lie at start:start + n_rows of each of Job.planes
    n_rows: int
    depth: int
    key: int
    parent: int  # the split whose right child this is, or -1
    run_column: int  # the column of the multiway run that it continues, or -1
    floor: float  # monotonic bounds
    ceiling: float


@struct
class Cut(Struct):
    """The best cut so far of the node being split."""

    score: float  # -inf while there is none
    tie: int
    number: int  # the cut's number in its column
    column: int
    lane: int  # while its group of columns is being searched; -1 otherwise
    last_code: int  # the non-missing codes up to this go left
    drawn_threshold: float  # ExtraTrees
    middle: float  # on a monotonic column, the bound that the children get
    continues_run: int
    level_set: Int32s  # categorical


@struct
class Levels(Struct):
    """How one lane's categorical column was recoded: group j has the code j + 1."""

    n_groups: int
    has_code_0: int
    decided: int  # ExtraTrees: the last group on the left. Multiway: the smallest group


@struct
class Grown(Struct):
    """The arrays of a Forest, with room to spare, and how much of them is filled."""

    sizes: Int64s  # splits per tree
    splits: Int32s
    level_sets: Int32s
    leaf_rows: Int32s
    leaf_weight: Floats
    leaf_deviation: Float32s
    means: Floats
    label: Int32s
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
class Job(Struct):
    short_loops = True

    # The table: Codes, row after row.
    codes: Strided
    row_stride: int  # in codes
    codes_by_column: Bytes  # a transposed copy, if the table is wide
    most_rows_by_row: int  # larger nodes read that copy
    code_bytes: int
    most_cached_rows: int  # larger nodes prefetch
    # A cell's value is values[column_start[column] + i * value_stride], where i is its row if
    # `values_by_row`. Otherwise i is its code, and values[0] is NaN.
    values: Strided  # float32 or float64
    is_double: int
    values_by_row: int
    value_stride: int
    column_start: Int64s
    n_levels: Int32s
    table_rows: int
    n_columns: int
    targets: Bytes  # (table_rows, n_outputs): int32 class numbers, or float64
    n_outputs: int
    n_classes: int  # over all outputs; 0 in regression
    class_start: Int64s  # (n_outputs + 1,)

    # The Ordering, and the TreeOrders of the trees in hand.
    n_orders: int
    category_orders: Int64s  # (n_orders, the fields of an Order)
    choice_start: Int32s
    choices: Int32s
    row_numbers: Int32s
    fold_keys: Int64s
    multipliers: Int32s
    fold_places: Bytes
    n_places: int  # of one tree and fold

    # The Rule.
    criterion: int
    max_features: int
    tree_features: int
    max_depth: int
    min_rows_to_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    coarse_buckets: int
    fine_buckets: int
    random_cuts: int
    multiway: int
    monotonic: Int32s
    counts_rows: int  # whether a tally needs its number of rows

    # Addresses of the steps that this fit needs, and 0 for the others.
    survey: int
    search: int
    place_levels: int
    order_levels: int
    draw_cuts: int
    score_cuts: int
    score_by_sorting: int
    limit_sizes: int
    limit_means: int
    score_branches: int
    record_levels: int
    check_gain: int
    summarise_leaf: int
    allows_all_squares: int  # whether `score_cuts` is by squares, and no step changes its scores
    abandoned: Int64s  # set by another thread, to stop

    # A few trees. The one being grown is number `grown.n_trees` of them.
    seed: int
    first_tree: int
    n_trees: int
    bootstraps: Int32s  # (n_trees, table_rows)
    real_weights: int
    factors: Floats  # by row, if the weights are real
    factor_stride: int  # from tree to tree
    root_weights: Floats  # (n_trees,)
    root_weight: float
    first_split: int
    n_settled: int  # splits whose thresholds have been looked up
    tree_columns: Int32s
    grown: Grown
    stack: Node
    stack_room: int
    n_waiting: int

    # The tree's rows, node by node: their numbers, their weights and then their targets.
    planes: Int32s  # (n_planes, plane_size), see rows.py
    n_planes: int
    plane_size: int
    target_plane: int
    sides: Bytes  # a bit for each row of the node: whether it goes left
    orders: Bytes  # rows.ORDERS

    # The node being split, as `survey` and `search` find it.
    node: Node
    pure: int
    unit: float
    scale: float
    lows: Floats  # by output
    n_channels: int  # outputs, or the classes present
    channel_of: Int32s  # by class
    present: Int32s  # the class of each channel, ascending
    class_sums: Int64s  # by class; zero between uses
    width: int  # of a tally: its weight, a sum per channel, and its rows if `counts_rows`
    # Where both fit in a word, one addition serves a tally's weight and its first channel:
    # `weights` then holds the weight shifted up by this many bits, plus the channel's entry.
    # Of two classes, the second has the rest of the weight.
    weight_shift: int
    weights: Int64s  # (n_rows,)
    entries: Int64s  # (n_outputs, plane_size): weight times rescaled target; see also many_classes
    ones: Int64s  # (CHUNK_ROWS,)
    by_class: int  # whether a row adds its weight to the channels of its classes instead
    first_channels: int  # the first output's, whose sum is then the tally's weight
    first_plain: int  # the first place in a tally that is not worked out from another
    total: Int64s  # the node's tally
    drawn: Int32s  # padded to whole lanes
    n_drawn: int
    found_cut: int  # whether a drawn column has a cut with rows on both sides
    best: Cut
    best_codes: Int32s  # the node's codes in its column, as the search saw them

    # The columns being searched, one per lane. Every array below ends in an axis of LANES.
    columns: Int32s
    n_lanes: int
    block: Int32s  # (n_rows,): the node's codes
    block_values: Bytes  # (n_rows,), of the dtype of `values`: ExtraTrees
    # From row to row of those two. Above LOOSE_ROWS rows it is n_lanes, to save memory and cache,
    # so the spare lanes hold the next row.
    block_stride: int
    n_buckets: Int32s
    low: Int32s
    high: Int32s
    multiplier: Int64s
    any_missing: Int32s
    drawn_thresholds: Floats  # ExtraTrees
    slots: Int32s  # (CHUNK_ROWS,): a row's bucket, or its rank among the buckets in use
    places: Int32s  # (CHUNK_ROWS,): where in `tallies` each slot begins
    tallies: Int64s  # (n_slots + 1, width), the missing values last; zero between uses
    whole: Int64s  # (width,): the node's tally
    nothing: Int64s  # (width,): zeros
    n_slots: int
    n_cuts: int
    missing_left: int  # in the cuts being scored
    scores: Floats  # (n_cuts,)
    middles: Floats  # (n_cuts,): see Cut.middle

    # Categorical columns.
    levels: Levels  # one per lane
    level_groups: Int32s  # (LANES, N_CODES): the code that names each group
    level_tallies: Int64s  # (N_CODES, 4); zero between uses
    new_codes: Int32s  # by code
    unsorted: Int64s

"""Set up a Grower: the table, the rule, the steps that they need, and room to work."""

import ctypes

import numpy as np

from gpuforest.engines.cpu.compiler.keys import as_key
from gpuforest.engines.cpu.compiler.lanes import LANES
from gpuforest.engines.cpu.compiler.structs import LINE_BYTES, S, step_address
from gpuforest.engines.cpu.grow import scores
from gpuforest.engines.cpu.grow.categories import order_categories, record_categories
from gpuforest.engines.cpu.grow.places import place_categories
from gpuforest.engines.cpu.grow.random_cuts import draw_cuts
from gpuforest.engines.cpu.grow.rows import ORDERS
from gpuforest.engines.cpu.grow.search import search_columns
from gpuforest.engines.cpu.grow.sparse.set_up import (
    make_room_for_cells,
    set_sparse_table,
    sparse_steps,
)
from gpuforest.engines.cpu.grow.state import (
    CHUNK_ROWS,
    LOOSE_ROWS,
    N_CODES,
    SET_WORDS,
    SUMS,
    WEIGHT_PLANE,
    CategoryGroups,
    CodeTable,
    Grower,
    GrowingTree,
    OrderTable,
    SplitRule,
    WaitingNode,
)
from gpuforest.engines.cpu.objectives.parts import ObjectiveParts, parts_of
from gpuforest.engines.objectives import Objective
from gpuforest.engines.problem import (
    COARSE_BUCKETS,
    FINE_BUCKETS,
    Codes,
    Ordering,
    Rule,
    Sampling,
    Targets,
)
from gpuforest.engines.sampling import counts_each_once, has_real_weights
from gpuforest.engines.trim.trees import count_leaders

_FIRST_STACK_ROOM = 64
# What is taken to fit in the cache. Once a node's rows do, its whole subtree finds them there.
_NEAR_BYTES = 2**18


def make_template(codes: Codes, targets: Targets, rule: Rule, sampling: Sampling) -> Grower:
    """Return what the growers of one fit have in common."""
    g = Grower(abandoned=np.zeros(1, np.int64))
    g.task.seed, g.task.real_weights = as_key(sampling.seed), has_real_weights(sampling)
    g.planes.orders, g.histogram.ones = ORDERS, np.ones(CHUNK_ROWS, np.int64)
    if codes.ordering is not None:
        _set_ordering(g.ordering, codes.ordering)
    _set_table(g.table, codes, g.ordering.n_orders)
    if codes.is_sparse:
        set_sparse_table(g.sparse, codes, rule)
    _set_targets(g, targets, rule.objective)
    _set_rule(g.rule, rule, len(g.table.n_categories))
    g.race.most_leaders = count_leaders(rule, sampling, codes.n_levels)
    _choose_steps(g, parts_of(rule.objective), counts_each_once(sampling))
    return g


def make_grower(template: Grower, objective: Objective, n_channels: int, n_rows: int) -> Grower:
    """Return a grower for one thread, whose trees have at most n_rows rows."""
    g = apart(template.copy())
    enlarge_stack(g.tree)
    _make_room_for_rows(g, n_rows)
    _make_room_for_search(g, SUMS + n_channels + 1)
    if g.steps.search_rounds:
        make_room_for_cells(g, n_rows)
    parts_of(objective).make_room(g)
    return g


def apart(struct: S) -> S:
    """Pad a struct, so that those of other threads do not share its cache lines."""
    ctypes.resize(struct, ctypes.sizeof(struct) + 8 * LINE_BYTES)
    return struct


def enlarge_stack(tree: GrowingTree) -> None:
    """Double the room for waiting nodes, and keep those that there are."""
    tree.stack_room = max(2 * tree.stack_room, _FIRST_STACK_ROOM)
    stack = WaitingNode.array(tree.stack_room)
    if tree.n_waiting:
        stack[: tree.n_waiting] = tree.stack[: tree.n_waiting]  # type: ignore[index]
    tree.stack = stack


def _set_ordering(table: OrderTable, ordering: Ordering) -> None:
    table.n_orders, table.orders = len(ordering.orders), np.array(ordering.orders, np.int64)
    table.choice_start, table.choices = ordering.choice_start, ordering.choices
    table.row_numbers = ordering.row_numbers


def _set_table(table: CodeTable, codes: Codes, n_orders: int) -> None:
    table.n_rows = codes.n_rows
    table.n_columns = len(codes.n_levels)
    table.n_categories = np.pad(codes.n_levels, (0, n_orders)) if n_orders else codes.n_levels
    if not codes.is_sparse:
        table.codes, table.code_bytes = codes.codes, codes.codes.itemsize
        table.row_stride = codes.codes.strides[0] // table.code_bytes
        table.most_cached_rows = _NEAR_BYTES // (table.n_columns * table.code_bytes)
    if codes.by_row:
        table.values = X = codes.values
        table.values_by_row = True
        table.value_stride, column_stride = (each // X.itemsize for each in X.strides)
        table.column_start = np.arange(table.n_columns, dtype=np.int64) * column_stride
    else:
        table.values, table.value_stride = np.insert(codes.values, 0, np.nan), 1
        table.column_start = codes.value_start
    table.is_double = table.values.itemsize == 8


def _set_targets(g: Grower, targets: Targets, objective: Objective) -> None:
    table, planes = g.targets, g.planes
    table.n_columns, table.has_classes = targets.values.shape[1], objective.has_classes
    table.n_outputs = table.n_columns - objective.n_extra_targets
    dtype = np.int32 if objective.has_classes else np.float64
    table.values = np.require(targets.values, dtype, ["C", "A"])
    table.class_start = np.cumsum([0, *targets.n_classes], dtype=np.int64)
    planes.target_plane = WEIGHT_PLANE + (2 if g.task.real_weights else 1)
    planes.n_planes = planes.target_plane + table.n_columns * table.values.itemsize // 4


def _set_rule(fields: SplitRule, rule: Rule, n_columns: int) -> None:
    fields.max_features, fields.tree_features = rule.max_features, rule.tree_features
    fields.max_depth = rule.max_depth
    fields.min_rows_to_split = rule.min_rows_to_split
    fields.min_samples_leaf, fields.min_share = rule.min_samples_leaf, rule.min_share
    fields.min_weight_fraction_leaf = rule.min_weight_fraction_leaf
    fields.min_impurity_decrease = rule.min_impurity_decrease
    fields.coarse_buckets = rule.max_candidates or COARSE_BUCKETS
    fields.fine_buckets = rule.max_candidates or FINE_BUCKETS
    fields.random_cuts, fields.multiway = int(rule.random_cuts), int(rule.multiway)
    fields.monotonic = np.zeros(n_columns, np.int32)
    if rule.monotonic is not None:
        fields.monotonic[: len(rule.monotonic)] = rule.monotonic
    fields.counts_rows, fields.marks_rows = int(rule.limits_rows), int(rule.objective.marks_rows)


def _choose_steps(g: Grower, parts: ObjectiveParts, each_once: bool) -> None:
    rule, steps, side = g.rule, g.steps, parts.score_side
    categorical, squares = g.table.n_categories.any(), side is scores.side_by_squares
    needs_gains = rule.min_impurity_decrease or g.race.most_leaders
    wanted = {
        "survey": parts.survey,
        "search": search_columns,
        "place_categories": g.ordering.n_orders and place_categories,
        "order_categories": categorical and order_categories,
        "draw_cuts": rule.random_cuts and draw_cuts,
        "score_cuts": scores.score_squares if squares else scores.cut_scorer(side),
        "score_rows": parts.row_scorer(g),
        "limit_sizes": (rule.counts_rows or rule.min_weight_fraction_leaf) and scores.limit_sizes,
        "limit_means": rule.monotonic.any() and scores.limit_means,
        "score_branches": categorical and rule.multiway and scores.branch_scorer(side),
        "record_categories": categorical and record_categories,
        "check_gain": needs_gains and scores.gain_checker(side, parts.unscale_gain),
        "summarise_leaf": parts.summarise_leaf,
    }
    if g.sparse.zeros is not None:
        wanted |= sparse_steps(g.sparse)
    for name, step in wanted.items():
        if step:
            setattr(steps, name, step_address(step))
    is_limited = steps.limit_sizes or steps.limit_means or steps.score_branches
    steps.allows_all_squares = squares and not is_limited
    if squares and steps.limit_means and not (steps.limit_sizes or steps.score_branches):
        steps.score_bounded = step_address(scores.score_bounded)
    only_rows = not (rule.min_weight_fraction_leaf or steps.limit_means or steps.score_branches)
    has_room = not g.task.real_weights and (each_once or not rule.marks_rows)
    if squares and rule.counts_rows and only_rows and has_room:
        steps.fold_counts = step_address(scores.fold_counts)
        steps.score_folded = step_address(scores.score_folded)


def _make_room_for_rows(g: Grower, n_rows: int) -> None:
    """Pages that stay untouched take no memory, and a bootstrap leaves a third of them so."""
    planes, rule = g.planes, g.rule
    planes.size = (n_rows // 16 + 2) * 16  # whole cache lines, and room to run over
    n_cells = max(n_rows * min(rule.max_features, LANES), min(n_rows, LOOSE_ROWS) * LANES)
    n_bytes = (n_cells + LANES) * rule.random_cuts * (4 << g.table.is_double)
    g.reserve(
        np.empty,
        planes={"words": planes.n_planes * planes.size, "sides": n_rows // LANES},
        survey={"weights": n_rows, "counts": n_rows * rule.marks_rows},
        best={"codes": n_rows, "level_set": SET_WORDS},
        lanes={"block": n_cells, "values": n_bytes},
    )


def _make_room_for_search(g: Grower, width: int) -> None:
    rule, n_slots = g.rule, max(g.rule.fine_buckets, N_CODES) + 2
    if not g.steps.search_rounds or rule.tree_features < g.table.n_columns:
        g.tree.columns = np.arange(rule.tree_features + LANES, dtype=np.int32)
    by_lane = ["n_buckets", "low", "high", "multiplier", "n_ends", "any_missing", "thresholds"]
    lanes = {"drawn": rule.max_features} | dict.fromkeys(by_lane, LANES)
    lengths = {"slots": CHUNK_ROWS, "places": CHUNK_ROWS, "scores": n_slots, "middles": n_slots}
    lengths |= {"tallies": n_slots * width, "whole": width, "nothing": width}
    histogram = {name: n * LANES for name, n in lengths.items()}
    g.reserve(np.zeros, survey={"total": width}, lanes=lanes, histogram=histogram)
    if g.steps.order_categories:
        g.categories.recodings = CategoryGroups.array(LANES)
        by_code = dict.fromkeys(["new_codes", "unsorted"], N_CODES)
        g.categories.reserve(np.zeros, groups=LANES * N_CODES, tallies=4 * N_CODES, **by_code)

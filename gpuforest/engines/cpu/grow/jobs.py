"""Set up a Job: the table, the rule, the steps that they need, and room to work."""

import ctypes
from typing import TypeVar

import numpy as np

from gpuforest.engines.cpu.compiler.keys import as_key
from gpuforest.engines.cpu.compiler.lanes import LANES
from gpuforest.engines.cpu.compiler.structs import LINE_BYTES, Struct, step_address
from gpuforest.engines.cpu.grow.levels import order_levels, record_levels
from gpuforest.engines.cpu.grow.places import place_levels
from gpuforest.engines.cpu.grow.random_cuts import draw_cuts
from gpuforest.engines.cpu.grow.rows import ORDERS
from gpuforest.engines.cpu.grow.search import search_columns
from gpuforest.engines.cpu.grow.state import (
    CHUNK_ROWS,
    LOOSE_ROWS,
    N_CODES,
    SET_WORDS,
    SUMS,
    WEIGHT_PLANE,
    Cut,
    Job,
    Levels,
    Node,
)
from gpuforest.engines.cpu.objectives.leaves import summarise_leaf_classes, summarise_leaf_means
from gpuforest.engines.cpu.objectives.many_classes import FEWEST_CLASSES, score_by_sorting
from gpuforest.engines.cpu.objectives.scores import (
    GINI,
    VARIANCE,
    check_gain,
    limit_means,
    limit_sizes,
    score_branches,
    score_logarithms,
    score_squares,
)
from gpuforest.engines.cpu.objectives.survey import survey_classes, survey_means
from gpuforest.engines.objectives import OBJECTIVES
from gpuforest.engines.problem import (
    COARSE_BUCKETS,
    FINE_BUCKETS,
    Codes,
    Rule,
    Sampling,
    Targets,
)
from gpuforest.engines.sampling import has_real_weights
from gpuforest.runtime.threads import map_in_threads, spans

_FIRST_STACK_ROOM = 64
# What is taken to fit in each cache. Once a node's rows do, its whole subtree finds them there.
_NEAR_BYTES, _MIDDLE_BYTES, _FAR_BYTES = 2**18, 2**22, 2**25
_TILE_ROWS = 256

S = TypeVar("S", bound=Struct)


def make_template(
    codes: Codes, targets: Targets, rule: Rule, sampling: Sampling, n_threads: int
) -> Job:
    """Return what the jobs of one fit have in common. It must outlive them."""
    job = Job(seed=as_key(sampling.seed), abandoned=np.zeros(1, np.int64))
    job.orders, job.ones = ORDERS, np.ones(CHUNK_ROWS, np.int64)
    _set_table(job, codes)
    _set_targets(job, targets, has_real_weights(sampling))
    _set_rule(job, rule)
    _choose_steps(job)
    _transpose_if_wide(job, int(codes.value_start[-1]), n_threads)
    return job


def make_job(template: Job, n_rows: int) -> Job:
    """Return a job for one thread, whose trees have at most n_rows rows."""
    job = apart(template.copy())
    enlarge_stack(job)
    _make_room_for_rows(job, n_rows)
    _make_room_for_search(job)
    return job


def apart(struct: S) -> S:
    """Pad a struct, so that those of other threads do not share its cache lines."""
    ctypes.resize(struct, ctypes.sizeof(struct) + 8 * LINE_BYTES)
    return struct


def enlarge_stack(job: Job) -> None:
    """Double the room for waiting nodes, and keep those that there are."""
    job.stack_room = max(2 * job.stack_room, _FIRST_STACK_ROOM)
    stack = Node.array(job.stack_room)
    if job.n_waiting:
        stack[: job.n_waiting] = job.stack[: job.n_waiting]  # type: ignore[index]
    job.stack = stack


def _set_table(job: Job, codes: Codes) -> None:
    if (ordering := codes.ordering) is not None:
        job.n_orders = len(ordering.orders)
        job.category_orders = np.array(ordering.orders, np.int64)
        job.choice_start, job.choices = ordering.choice_start, ordering.choices
        job.row_numbers = ordering.row_numbers
    job.codes, job.n_levels = (
        codes.codes,
        np.append(codes.n_levels, np.zeros(job.n_orders, np.int32)),
    )
    job.table_rows, job.n_columns = len(codes.codes), len(codes.n_levels)
    job.code_bytes = codes.codes.itemsize
    job.row_stride = codes.codes.strides[0] // job.code_bytes
    job.most_cached_rows = _NEAR_BYTES // (job.n_columns * job.code_bytes)
    if codes.by_row:
        X = codes.values
        job.values, job.values_by_row = X, True
        job.value_stride, column_stride = (each // X.itemsize for each in X.strides)
        job.column_start = np.arange(job.n_columns, dtype=np.int64) * column_stride
    else:
        job.values, job.value_stride = np.insert(codes.values, 0, np.nan), 1
        job.column_start = codes.value_start
    job.is_double = job.values.itemsize == 8


def _set_targets(job: Job, targets: Targets, real_weights: bool) -> None:
    job.n_outputs, job.n_classes = targets.values.shape[1], sum(targets.n_classes)
    job.targets = np.require(targets.values, np.int32 if job.n_classes else np.float64, ["C", "A"])
    job.class_start = np.cumsum([0, *targets.n_classes], dtype=np.int64)
    job.real_weights = real_weights
    job.target_plane = WEIGHT_PLANE + (2 if real_weights else 1)
    job.n_planes = job.target_plane + job.n_outputs * job.targets.itemsize // 4


def _transpose_if_wide(job: Job, n_values: int, n_threads: int) -> None:
    """Copy the codes column after column, if large nodes would use little of each row."""
    codes, row_bytes = job.codes[:, : job.n_columns], job.n_columns * job.code_bytes
    job.most_rows_by_row = len(codes)
    is_wide = row_bytes > 2 * LINE_BYTES and job.n_columns > 4 * job.max_features
    # Many equal values make splits lopsided, so more of the work is in large nodes.
    is_large = codes.nbytes > (_MIDDLE_BYTES if 8 * n_values < codes.size else _FAR_BYTES)
    if not (is_wide and is_large) or (job.draw_cuts and job.values_by_row):
        return
    job.most_rows_by_row = _MIDDLE_BYTES // row_bytes
    job.codes_by_column = by_column = np.empty(codes.shape[::-1], codes.dtype)
    tiles = spans(len(codes), _TILE_ROWS)
    map_in_threads(lambda rows: np.copyto(by_column[:, rows], codes[rows].T), tiles, n_threads)


def _set_rule(job: Job, rule: Rule) -> None:
    job.criterion = list(OBJECTIVES).index(rule.objective.name)
    job.max_features = rule.max_features
    job.tree_features = rule.tree_features
    job.max_depth = rule.max_depth
    job.min_rows_to_split = max(rule.min_samples_split, 2 * rule.min_samples_leaf)
    job.min_samples_leaf = rule.min_samples_leaf
    job.min_weight_fraction_leaf = rule.min_weight_fraction_leaf
    job.min_impurity_decrease = rule.min_impurity_decrease
    job.coarse_buckets = rule.max_candidates or COARSE_BUCKETS
    job.fine_buckets = rule.max_candidates or FINE_BUCKETS
    job.random_cuts = int(rule.random_cuts)
    job.multiway = int(rule.multiway)
    job.monotonic = np.zeros(job.n_columns + job.n_orders, np.int32)
    if rule.monotonic is not None:
        job.monotonic[: job.n_columns] = rule.monotonic
    job.counts_rows = int(rule.min_samples_leaf > 1)


def _choose_steps(job: Job) -> None:
    categorical = job.n_levels.any()
    squares = job.criterion in (GINI, VARIANCE)
    is_gini = job.criterion == GINI and job.n_outputs == 1
    can_sort = is_gini and not (job.real_weights or job.min_weight_fraction_leaf or job.multiway)
    steps = {
        "survey": survey_classes if job.n_classes else survey_means,
        "search": search_columns,
        "place_levels": job.n_orders and place_levels,
        "order_levels": categorical and order_levels,
        "draw_cuts": job.random_cuts and draw_cuts,
        "score_cuts": score_squares if squares else score_logarithms,
        "score_by_sorting": can_sort and job.n_classes > FEWEST_CLASSES and score_by_sorting,
        "limit_sizes": (job.counts_rows or job.min_weight_fraction_leaf) and limit_sizes,
        "limit_means": job.monotonic.any() and limit_means,
        "score_branches": categorical and job.multiway and score_branches,
        "record_levels": categorical and record_levels,
        "check_gain": job.min_impurity_decrease and check_gain,
        "summarise_leaf": summarise_leaf_classes if job.n_classes else summarise_leaf_means,
    }
    for name, step in steps.items():
        if step:
            setattr(job, name, step_address(step))
    is_limited = job.limit_sizes or job.limit_means or job.score_branches
    job.allows_all_squares = squares and not is_limited


def _make_room_for_rows(job: Job, n_rows: int) -> None:
    """Pages that stay untouched take no memory, and a bootstrap leaves a third of them so."""
    job.plane_size = (n_rows // 16 + 2) * 16  # whole cache lines, and room to run over
    n_cells = max(n_rows * min(job.max_features, LANES), min(n_rows, LOOSE_ROWS) * LANES)
    job.reserve(
        np.empty,
        planes=job.n_planes * job.plane_size,
        sides=n_rows // LANES,
        weights=n_rows,
        entries=job.plane_size * (bool(job.score_by_sorting) if job.n_classes else job.n_outputs),
        best_codes=n_rows,
        block=n_cells,
        block_values=(n_cells + LANES) * job.random_cuts * (4 << job.is_double),
    )


def _make_room_for_search(job: Job) -> None:
    n_slots, width = max(job.fine_buckets, N_CODES) + 2, SUMS + (job.n_classes or job.n_outputs) + 1
    by_node = {"lows": job.n_outputs, "total": width, "drawn": job.max_features}
    by_node |= dict.fromkeys(["channel_of", "present", "class_sums"], job.n_classes)
    by_lane = {"slots": CHUNK_ROWS, "places": CHUNK_ROWS, "scores": n_slots, "middles": n_slots}
    by_lane |= {"tallies": n_slots * width, "whole": width, "nothing": width, "multiplier": 1}
    by_lane |= dict.fromkeys(["n_buckets", "low", "high", "any_missing", "drawn_thresholds"], 1)
    job.reserve(np.zeros, **by_node, **{name: n * LANES for name, n in by_lane.items()})
    job.tree_columns = np.arange(job.tree_features + LANES, dtype=np.int32)
    job.best = apart(Cut())
    if job.order_levels:
        job.levels = Levels.array(LANES)
        by_code = dict.fromkeys(["new_codes", "unsorted"], N_CODES)
        job.reserve(np.zeros, level_groups=LANES * N_CODES, level_tallies=4 * N_CODES, **by_code)
        job.best.reserve(np.zeros, level_set=SET_WORDS)

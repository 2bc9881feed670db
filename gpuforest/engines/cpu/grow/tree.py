"""Grow trees depth first, so that their splits and leaves come out in their final order."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, as_int32, choose, least, most, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import COLUMNS, LEFT, RIGHT, ROOT, derive, permute
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_numbers, load, load_from, store
from gpuforest.engines.cpu.compiler.reals import threshold_between
from gpuforest.engines.cpu.compiler.structs import Bytes, Int32s, call, nth, pointer_as
from gpuforest.engines.cpu.grow.rows import NO_CODE, choose_sides, line_up, partition
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SET_WORDS, SPLIT_WORDS, TEST, Job
from gpuforest.engines.cpu.objectives.scores import NOT_ALLOWED
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, MISSING_LEFT

_MOST_UNSETTLED = 64


def grow_trees(job: Job) -> None:
    """Grow until the trees are done or the stack is full. With more room, a second call resumes."""
    grown = job.grown
    while grown.n_trees < job.n_trees and job.n_waiting < job.stack_room and not job.abandoned[0]:
        if job.n_waiting == 0:
            _plant(job)
        job.node = node = nth(job.stack, job.n_waiting - 1)
        if node.parent >= 0:
            left_splits = grown.n_splits - node.parent - 1
            grown.splits[node.parent * SPLIT_WORDS + LEFT_SPLITS] = left_splits
        if _find_cut(job):
            _split(job)
            job.n_waiting += 1
        else:
            call(job.summarise_leaf, job)
            job.n_waiting -= 1
        is_due = job.n_waiting == 0 or grown.n_splits - job.n_settled >= _MOST_UNSETTLED
        if is_due and not job.random_cuts:
            _settle_thresholds(job)
        if job.n_waiting == 0:
            grown.sizes[grown.n_trees] = grown.n_splits - job.first_split
            grown.n_trees += 1


@inner
def _plant(job: Job) -> None:
    i = job.grown.n_trees
    tree = derive(job.seed, job.first_tree + i)
    if job.tree_features < job.n_columns:
        _draw(job.tree_columns, derive(tree, COLUMNS), 0, job.tree_features, job.n_columns)
    job.root_weight = job.root_weights[i]
    job.first_split = job.n_settled = job.grown.n_splits
    job.node = root = job.stack
    root.start = root.depth = 0
    counts, factors = job.bootstraps + i * job.table_rows, job.factors + i * job.factor_stride
    root.n_rows = line_up(job, counts, factors)
    root.key = derive(tree, ROOT)
    root.parent = root.run_column = -1
    root.floor, root.ceiling = -np.inf, np.inf
    job.n_waiting = 1


@inner
def _find_cut(job: Job) -> bool:
    """Fill in `job.best`. Return False if the node is a leaf."""
    node, best = job.node, job.best
    in_run = node.run_column >= 0
    if not in_run and (node.depth >= job.max_depth or node.n_rows < job.min_rows_to_split):
        return False
    call(job.survey, job)
    if job.pure:
        return False
    best.score, best.column = NOT_ALLOWED, -1
    job.found_cut = False
    if in_run:
        store(job.drawn, node.run_column)
        job.n_drawn = 1
        call(job.search, job)
        return best.column >= 0
    first = 0
    while first < job.tree_features and not job.found_cut:
        _draw_round(job, first)
        call(job.search, job)
        first += job.max_features
    if best.column >= 0 and job.min_impurity_decrease > 0:
        call(job.check_gain, job)
    return best.score != NOT_ALLOWED


@inner
def _draw_round(job: Job, first: int) -> None:
    key, m, drawn, columns = job.node.key, job.tree_features, job.drawn, job.tree_columns
    job.n_drawn = n = least(job.max_features, m - first)
    if n < m:
        _draw(drawn, key, first, n, m)
    for i in range((n + LANES - 1) // LANES):
        draws = load(drawn + i * LANES) if n < m else as_int32(lane_numbers() + i * LANES)
        store(drawn + i * LANES, load_from(columns, least(draws, m - 1)))


@inner
def _draw(items: Int32s, key: int, first: int, n: int, length: int) -> None:
    """Write n items of a permutation, padded to whole lanes."""
    for i in range((n + LANES - 1) // LANES):
        draws = first + least(lane_numbers() + i * LANES, n - 1)
        store(items + i * LANES, permute(key, draws, length))


@inner
def _split(job: Job) -> None:
    """Record the best cut, and replace the node on the stack by its children."""
    grown, best, n = job.grown, job.best, job.node.n_rows
    split = grown.splits + grown.n_splits * SPLIT_WORDS
    categorical = job.n_levels[best.column] > 0
    missing_left = best.number & 1 > 0
    n_left, any_missing, lower, upper = choose_sides(job, missing_left)
    partition(job)
    if categorical:
        missing_left = best.level_set[0] & 1 > 0
    elif not any_missing:
        missing_left = 2 * n_left > n
    split[TEST] = best.column + CATEGORICAL * categorical + MISSING_LEFT * missing_left
    only_missing_right = upper >> 32 == NO_CODE
    if categorical:
        pointer_as(split, np.float64)[0] = _add_level_set(job)
    elif job.random_cuts:
        pointer_as(split, np.float64)[0] = np.inf if only_missing_right else best.drawn_threshold
    else:
        shift = 0 if job.values_by_row else 32
        split[0], split[1] = lower >> shift, -1 if only_missing_right else upper >> shift
        prefetch(_neighbour(job, split, 0))
        prefetch(_neighbour(job, split, 1))
    _push_children(job, n_left, categorical & (job.multiway > 0))
    grown.n_splits += 1


@inner
def _add_level_set(job: Job) -> float:
    grown = job.grown
    store(grown.level_sets + grown.n_level_sets * SET_WORDS, load(job.best.level_set))
    grown.n_level_sets += 1
    return grown.n_level_sets - 1.0


@inner
def _settle_thresholds(job: Job) -> None:
    """Until now, a numeric split holds where its neighbouring values are, or -1 for no upper one.

    Waiting for a few splits gives those values time to reach the cache.
    """
    for i in range(job.n_settled, job.grown.n_splits):
        split = job.grown.splits + i * SPLIT_WORDS
        if not split[TEST] & CATEGORICAL:
            lower, upper = (
                _value_at(job, _neighbour(job, split, 0)),
                _value_at(job, _neighbour(job, split, 1)),
            )
            threshold = choose(split[1] < 0, np.inf, threshold_between(lower, upper))
            pointer_as(split, np.float64)[0] = threshold
    job.n_settled = job.grown.n_splits


@inner
def _neighbour(job: Job, split: Int32s, side: int) -> Bytes:
    place = job.column_start[split[TEST] & COLUMN_MASK] + most(split[side], 0) * job.value_stride
    return job.values + (place << 2 + job.is_double)


@inner
def _value_at(job: Job, cell: Bytes) -> float:
    if job.is_double:
        return pointer_as(cell, np.float64)[0] + 0.0  # -0.0 becomes 0.0
    return as_float(pointer_as(cell, np.float32)[0]) + 0.0


@inner
def _push_children(job: Job, n_left: int, multiway: bool) -> None:
    """The right child takes its parent's place, and the left one goes on top."""
    best, right = job.best, job.node
    left = nth(right, 1)
    left.start, right.start = right.start, right.start + n_left
    left.n_rows, right.n_rows = n_left, right.n_rows - n_left
    left.key, right.key = derive(right.key, LEFT), derive(right.key, RIGHT)
    left.parent, right.parent = -1, job.grown.n_splits
    left.depth = right.depth + 1
    left.run_column = -1
    if multiway and best.continues_run:
        right.run_column = best.column
    else:
        right.depth, right.run_column = left.depth, -1
    left.floor, left.ceiling = right.floor, right.ceiling
    direction = 0 if multiway else job.monotonic[best.column]
    if direction > 0:
        left.ceiling = right.floor = best.middle
    elif direction < 0:
        left.floor = right.ceiling = best.middle

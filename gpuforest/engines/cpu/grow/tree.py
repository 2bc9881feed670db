"""Grow trees depth first, so that their splits and leaves come out in their final order."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, as_int32, choose, least, most, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import COLUMNS, LEFT, RIGHT, ROOT, derive, permute
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_numbers, load, load_from, store
from gpuforest.engines.cpu.compiler.reals import threshold_between
from gpuforest.engines.cpu.compiler.structs import Bytes, Int32s, call, nth, pointer_as
from gpuforest.engines.cpu.grow.rows import NO_CODE, choose_sides, line_up, partition, sort_items
from gpuforest.engines.cpu.grow.scores import NOT_ALLOWED
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SET_WORDS, SPLIT_WORDS, TEST, Grower
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, MISSING_LEFT

_MOST_UNSETTLED = 64


def grow_trees(g: Grower) -> None:
    """Grow until the trees are done or the stack is full. With more room, a second call resumes."""
    task, tree, grown = g.task, g.tree, g.grown
    while grown.n_trees < task.n_trees and tree.n_waiting < tree.stack_room and not g.abandoned[0]:
        if tree.n_waiting == 0:
            plant(g)
        g.node = node = nth(tree.stack, tree.n_waiting - 1)
        if node.parent >= 0:
            left_splits = grown.n_splits - node.parent - 1
            grown.splits[node.parent * SPLIT_WORDS + LEFT_SPLITS] = left_splits
        if find_cut(g):
            split_node(g)
            tree.n_waiting += 1
        else:
            call(g.steps.summarise_leaf, g)
            tree.n_waiting -= 1
        is_due = tree.n_waiting == 0 or grown.n_splits - tree.n_settled >= _MOST_UNSETTLED
        if is_due and not g.rule.random_cuts:
            settle_thresholds(g)
        if tree.n_waiting == 0:
            grown.sizes[grown.n_trees] = grown.n_splits - tree.first_split
            grown.n_trees += 1


@inner
def plant(g: Grower) -> None:
    table, task, tree = g.table, g.task, g.tree
    i = g.grown.n_trees
    key = derive(task.seed, task.first_tree + i)
    if g.rule.tree_features < table.n_columns:
        _draw(tree.columns, derive(key, COLUMNS), 0, g.rule.tree_features, table.n_columns)
    tree.root_weight = task.root_weights[i]
    tree.first_split = tree.n_settled = g.grown.n_splits
    g.node = root = tree.stack
    root.start = root.depth = 0
    counts, factors = task.bootstraps + i * table.n_rows, task.factors + i * task.factor_stride
    root.n_rows = line_up(g, counts, factors)
    if g.steps.place_rows:
        call(g.steps.place_rows, g)
    root.key = derive(key, ROOT)
    root.parent = root.run_column = -1
    root.floor, root.ceiling = -np.inf, np.inf
    tree.n_waiting = 1


@inner
def find_cut(g: Grower) -> bool:
    """Fill in `g.best`. Return False if the node is a leaf."""
    rule, steps, node, best = g.rule, g.steps, g.node, g.best
    in_run = node.run_column >= 0
    if not in_run and (node.depth >= rule.max_depth or node.n_rows < rule.min_rows_to_split):
        return False
    call(steps.survey, g)
    if g.survey.pure:
        return False
    if steps.fold_counts:
        call(steps.fold_counts, g)
    best.score, best.column = NOT_ALLOWED, -1
    best.any_cut = False
    if in_run:
        store(g.lanes.drawn, node.run_column)
        g.lanes.n_drawn = 1
        call(steps.search, g)
        return best.column >= 0
    first = 0
    if steps.search_rounds:
        call(steps.search_rounds, g)
        first = rule.tree_features
    while first < rule.tree_features and not best.any_cut:
        _draw_round(g, first)
        call(steps.search, g)
        first += rule.max_features
    if best.column >= 0 and rule.min_impurity_decrease > 0:
        call(steps.check_gain, g)
    return best.score != NOT_ALLOWED


@inner
def _draw_round(g: Grower, first: int) -> None:
    key, m, drawn, columns = g.node.key, g.rule.tree_features, g.lanes.drawn, g.tree.columns
    g.lanes.n_drawn = n = least(g.rule.max_features, m - first)
    if n < m:
        _draw(drawn, key, first, n, m)
    for i in range((n + LANES - 1) // LANES):
        draws = load(drawn + i * LANES) if n < m else as_int32(lane_numbers() + i * LANES)
        store(drawn + i * LANES, load_from(columns, least(draws, m - 1)))
    if LANES < n < m and g.node.n_rows > most(n, g.table.most_cached_rows):
        sort_items(drawn, n)  # so that columns of one cache line are read together


@inner
def _draw(items: Int32s, key: int, first: int, n: int, length: int) -> None:
    """Write n items of a permutation, padded to whole lanes."""
    for i in range((n + LANES - 1) // LANES):
        draws = first + least(lane_numbers() + i * LANES, n - 1)
        store(items + i * LANES, permute(key, draws, length))


@inner
def split_node(g: Grower) -> None:
    """Record the best cut, and replace the node on the stack by its children."""
    grown, best, n = g.grown, g.best, g.node.n_rows
    split = grown.splits + grown.n_splits * SPLIT_WORDS
    categorical = g.table.n_categories[best.column] > 0
    missing_left = best.number & 1 > 0
    n_left, any_missing, lower, upper = _part_rows(g, missing_left)
    if categorical:
        missing_left = best.level_set[0] & 1 > 0
    elif not any_missing:
        missing_left = 2 * n_left > n
    split[TEST] = best.column + CATEGORICAL * categorical + MISSING_LEFT * missing_left
    only_missing_right = upper >> 32 == NO_CODE
    if categorical:
        pointer_as(split, np.float64)[0] = _add_level_set(g)
    elif g.rule.random_cuts:
        pointer_as(split, np.float64)[0] = np.inf if only_missing_right else best.drawn_threshold
    else:
        shift = 0 if g.table.values_by_row else 32
        split[0], split[1] = lower >> shift, -1 if only_missing_right else upper >> shift
        prefetch(_neighbour(g, split, 0))
        prefetch(_neighbour(g, split, 1))
    _push_children(g, n_left, categorical & (g.rule.multiway > 0))
    grown.n_splits += 1


@inner
def _part_rows(g: Grower, missing_left: bool) -> tuple[int, bool, int, int]:
    """Put the left rows first, and return `choose_sides`."""
    if g.best.n_cells:
        call(g.steps.part_cells, g)
        return g.parting.n_left, g.parting.any_missing > 0, g.parting.lower, g.parting.upper
    sides = choose_sides(g, missing_left)
    partition(g)
    if g.steps.place_rows:
        call(g.steps.place_rows, g)
    return sides


@inner
def _add_level_set(g: Grower) -> float:
    grown = g.grown
    store(grown.level_sets + grown.n_level_sets * SET_WORDS, load(g.best.level_set))
    grown.n_level_sets += 1
    return grown.n_level_sets - 1.0


@inner
def settle_thresholds(g: Grower) -> None:
    """Until now, a numeric split holds where its neighbouring values are, or -1 for no upper one.

    Waiting for a few splits gives those values time to reach the cache.
    """
    for i in range(g.tree.n_settled, g.grown.n_splits):
        split = g.grown.splits + i * SPLIT_WORDS
        if not split[TEST] & CATEGORICAL:
            lower = _value_at(g, _neighbour(g, split, 0))
            upper = _value_at(g, _neighbour(g, split, 1))
            threshold = choose(split[1] < 0, np.inf, threshold_between(lower, upper))
            pointer_as(split, np.float64)[0] = threshold
    g.tree.n_settled = g.grown.n_splits


@inner
def _neighbour(g: Grower, split: Int32s, side: int) -> Bytes:
    table, column = g.table, split[TEST] & COLUMN_MASK
    place = table.column_start[column] + most(split[side], 0) * table.value_stride
    return table.values + (place << 2 + table.is_double)


@inner
def _value_at(g: Grower, cell: Bytes) -> float:
    if g.table.is_double:
        return pointer_as(cell, np.float64)[0] + 0.0  # -0.0 becomes 0.0
    return as_float(pointer_as(cell, np.float32)[0]) + 0.0


@inner
def _push_children(g: Grower, n_left: int, multiway: bool) -> None:
    """The right child takes its parent's place, and the left one goes on top."""
    best, right = g.best, g.node
    left = nth(right, 1)
    left.start, right.start = right.start, right.start + n_left
    left.n_rows, right.n_rows = n_left, right.n_rows - n_left
    left.key, right.key = derive(right.key, LEFT), derive(right.key, RIGHT)
    left.parent, right.parent = -1, g.grown.n_splits
    left.depth = right.depth + 1
    left.run_column = -1
    if multiway and best.continues_run:
        right.run_column = best.column
    else:
        right.depth, right.run_column = left.depth, -1
    left.floor, left.ceiling = right.floor, right.ceiling
    direction = 0 if multiway else g.rule.monotonic[best.column]
    if direction > 0:
        left.ceiling = right.floor = best.middle
    elif direction < 0:
        left.floor = right.ceiling = best.middle

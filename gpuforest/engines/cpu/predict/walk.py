"""Walk rows down trees, and add up what they find.

A *trip* is one row through one tree. Many trips advance in lockstep, a level at a time and with
no branch on the way that they go, so that their cache misses overlap.
"""

from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, as_int, choose, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, load, store
from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Floats,
    Int32s,
    Int64s,
    Strided,
    Struct,
    at_offset,
    is_set,
    on_stack,
    pointer_as,
    struct,
)
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SET_WORDS, SPLIT_WORDS, TEST
from gpuforest.engines.problem import MAX_LEVELS
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, ORDER_HEADER, ORDERED, PLACES

TRIPS = 256
_LOW_32 = 2**32 - 1
_PLACE_BITS = PLACES.bit_length() - 1

# A batch is one array of these rows, each with TRIPS places.
_PLACE = 0  # of the trips under way: the split's place in words,
_SIZE_AND_LEAF = TRIPS  # the first leaf below << 32 | the splits below,
_TRIP = 2 * TRIPS  # and the trip's number
_ROW_OFFSET = 3 * TRIPS  # by trip
ROW = 4 * TRIPS  # these two count from `origins_of`
LEAF = 5 * TRIPS


@struct
class Walk(Struct):
    """Rows first_row:end_row of X, through n_trees trees. Arrays that do not apply stay unset."""

    short_loops = True

    split_start: Int64s
    splits: Int32s
    level_sets: Int32s
    nodes: Bytes  # for a sweep: the n_trees trees, linked
    node_start: Int64s
    child_bits: int
    tile_rows: int
    first_tree: int
    tree_step: int
    n_trees: int
    X: Strided
    is_double: int
    row_stride: int  # in bytes
    column_stride: int
    n_rows: int  # of X, `in_bag` and `leaves`
    first_row: int
    end_row: int

    leaves: Int32s  # what `apply` fills; the rest is for `add_votes`
    sums: Floats
    width: int
    in_bag: Int32s
    centre: Floats
    means: Floats
    label: Int32s
    start: Int64s
    column: Int32s
    share: Floats


def walk(w: Walk) -> None:
    batch = on_stack()
    i, row = 0, w.first_row
    while i < w.n_trees:
        n = n_moving = 0
        while n < TRIPS and i < w.n_trees:
            n, n_moving, row = _board(w, batch, i, row, n, n_moving)
            if row == w.end_row:
                i, row = i + 1, w.first_row
        if w.is_double:
            _travel(w, batch, n_moving, pointer_as(w.X, np.float64))
        else:
            _travel(w, batch, n_moving, pointer_as(w.X, np.float32))
        deliver(w, batch, n)


@inner
def origins_of(w: Walk, i: int) -> tuple[int, int]:
    """Return what `deliver` wants added to the rows and to the leaves of tree i."""
    tree = w.first_tree + i * w.tree_step
    return (i * w.n_rows, 0) if is_set(w.leaves) else (0, w.split_start[tree] + tree)


@inner
def _board(w: Walk, batch: Int64s, i: int, row: int, n: int, n_moving: int) -> tuple[int, int, int]:
    """Add trips through tree i, from this row on. Return the new n, n_moving and row."""
    tree = w.first_tree + i * w.tree_step
    root = w.split_start[tree]
    size = w.split_start[tree + 1] - root
    first_row, first_leaf = origins_of(w, i)
    end_row, stride, skips, in_bag = (
        w.end_row,
        w.row_stride,
        is_set(w.in_bag),
        w.in_bag + i * w.n_rows,
    )
    while n < TRIPS and row < end_row:
        batch[_PLACE + n_moving], batch[_TRIP + n_moving] = root * SPLIT_WORDS, n
        batch[_SIZE_AND_LEAF + n_moving] = first_leaf << 32 | size
        batch[_ROW_OFFSET + n], batch[ROW + n] = row * stride, first_row + row
        batch[LEAF + n] = first_leaf
        goes = in_bag[row] == 0 if skips else True
        n, n_moving, row = n + goes, n_moving + (goes & (size > 0)), row + 1
    return n, n_moving, row


@inner
def _travel(w: Walk, batch: Int64s, n_moving: int, X: Any) -> None:
    splits, stride = w.splits, w.column_stride
    while n_moving:
        n, n_moving = n_moving, 0
        for i in range(n):
            split, state, trip = batch[_PLACE + i], batch[_SIZE_AND_LEAF + i], batch[_TRIP + i]
            words = splits + split
            x = at_offset(X, batch[_ROW_OFFSET + trip] + (words[TEST] & COLUMN_MASK) * stride)
            left, skipped = goes_left(w, words, x), words[LEFT_SPLITS] + 1
            split += choose(left, 1, skipped) * SPLIT_WORDS
            state = choose(left, (state & ~_LOW_32) + skipped - 1, state + skipped * _LOW_32)
            prefetch(splits + split)
            batch[_PLACE + n_moving], batch[_SIZE_AND_LEAF + n_moving] = split, state
            batch[_TRIP + n_moving] = trip
            batch[LEAF + trip] = state >> 32
            n_moving += state & _LOW_32 != 0


@inner
def goes_left(w: Walk, split: Int32s, x: Any) -> bool:
    threshold = pointer_as(split, np.float64)[0]
    if split[TEST] & CATEGORICAL:
        if split[TEST] & ORDERED:
            return in_order(w.level_sets, as_int(threshold * PLACES), x, split[TEST] < 0)
        code = as_int(choose((x >= 0) & (x < MAX_LEVELS), as_float(x), -1.0)) + 1
        return w.level_sets[as_int(threshold) * SET_WORDS + (code >> 5)] >> (code & 31) & 1 > 0
    return (x <= threshold) | ((x != x) & (split[TEST] < 0))


@inner
def in_order(level_sets: Int32s, row_and_cut: int, x: Any, missing_left: bool) -> bool:
    """Return whether x goes left at an ordered split, whose threshold is row_and_cut / PLACES."""
    order = level_sets + (row_and_cut >> _PLACE_BITS) * SET_WORDS
    code = as_int(choose(x == x, as_float(x), -1.0)) + 1
    by_table = pointer_as(order, np.uint8)[ORDER_HEADER + choose(order[0] == 0, code, 0)]
    place = choose(order[0] == 0, as_int(by_table), code * order[0] & order[1])
    return choose(x == x, place <= row_and_cut & (PLACES - 1), missing_left)


@inner
def deliver(w: Walk, batch: Int64s, n: int) -> None:
    """Record the leaves of n trips, or add their votes in the order of the trips."""
    if is_set(w.leaves):
        for trip in range(n):
            w.leaves[batch[ROW + trip]] = batch[LEAF + trip]
    elif is_set(w.means):
        _add_means(w, batch, n)
    else:
        _add_shares(w, batch, n)


@inner
def _add_means(w: Walk, batch: Int64s, n: int) -> None:
    width, means, sums, centre = w.width, w.means, w.sums, w.centre
    in_lanes = 0 if is_set(centre) else width & -LANES
    for trip in range(n if in_lanes else 0):
        values, totals = means + batch[LEAF + trip] * width, sums + batch[ROW + trip] * width
        for output in range(0, in_lanes, LANES):
            store(totals + output, load(totals + output) + load(values + output))
    for output in range(in_lanes, width):
        for trip in range(n):
            row = batch[ROW + trip]
            value = means[batch[LEAF + trip] * width + output]
            if is_set(centre):
                away = value - centre[row * width + output]
                sums[(2 * row + 1) * width + output] += away * away
                row *= 2
            sums[row * width + output] += value


@inner
def _add_shares(w: Walk, batch: Int64s, n: int) -> None:
    width, labels, start, column, share = w.width, w.label, w.start, w.column, w.share
    for trip in range(n):
        batch[LEAF + trip] = labels[batch[LEAF + trip]]
    for trip in range(n):
        label, sums = batch[LEAF + trip], w.sums + batch[ROW + trip] * width
        if label >= 0:
            sums[label] += 1.0
        else:
            for entry in range(start[~label], start[~label + 1]):
                sums[column[entry]] += share[entry]

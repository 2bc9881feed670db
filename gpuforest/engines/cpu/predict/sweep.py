"""Walk many rows down linked trees: a tile of rows through one tree after another.

X holds the rows from first_row on, in C order and in the type of the nodes. Its row_stride counts
items. A trip is two 32-bit halves: its node, and where its row starts in the tile.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, bit_length, least, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s, is_set, on_stack, pointer_as
from gpuforest.engines.cpu.predict.linked import (
    FINITE,
    ROOT,
    column_in,
    fields_of,
    goes_right,
    is_split,
    leaf_at,
    left_child_in,
)
from gpuforest.engines.cpu.predict.walk import LEAF, ROW, TRIPS, Walk, deliver, origins_of

_STRIDE = 5  # steps between looks for the trips that have arrived
_ARRIVED = TRIPS + 8  # in the batch, after the moving trips and before what `deliver` reads


@functools.cache
def sweep_step(dtype: type, expects: int) -> Callable[[Walk], None]:
    """Return a step that moves first_row on to end_row.

    If it expects FINITE rows, it stops before a tile that has others.
    """

    def sweep(w: Walk) -> None:
        batch, X = on_stack(), pointer_as(w.X, dtype)
        while w.first_row < w.end_row:
            n_rows = least(w.tile_rows, w.end_row - w.first_row)
            if expects == FINITE and not _all_finite(X, n_rows * w.row_stride):
                return
            for i in range(w.n_trees):
                nodes, row = pointer_as(w.nodes, dtype) + w.node_start[i], 0
                while row < n_rows:
                    n_trips, row = _board(w, batch, i, row, n_rows)
                    _travel(w, batch, n_trips, i, nodes, X, expects)
                    _alight(w, batch, n_trips, i, nodes)
                    deliver(w, batch, n_trips)
            X = X + n_rows * w.row_stride
            w.first_row += n_rows

    return sweep


@inner
def _all_finite(X: Any, n: int) -> bool:
    found = np.int32(0)
    for i in range(n):
        found = np.int32(found | (X[i] - X[i] != 0))
    return found == 0


@inner
def _board(w: Walk, trips: Int64s, i: int, row: int, n_rows: int) -> tuple[int, int]:
    """Start trips through tree i, from this row of the tile on. Return how many, and the next."""
    stride = w.row_stride << 32
    n, trip = 0, row * stride + ROOT
    if not is_set(w.in_bag):
        n = least(TRIPS, n_rows - row)
        for j in range(n):
            trips[j] = trip + j * stride
        return n, row + n
    in_bag = w.in_bag + (i * w.n_rows + w.first_row)
    while n < TRIPS and row < n_rows:
        trips[n] = trip
        n, row, trip = n + (in_bag[row] == 0), row + 1, trip + stride
    return n, row


@inner
def _travel(
    w: Walk, moving: Int64s, n_moving: int, i: int, nodes: Any, X: Any, expects: int
) -> None:
    child_bits, level_sets, tree = w.child_bits, w.level_sets, w.first_tree + i
    halves, arrived = pointer_as(moving, np.uint32), moving + _ARRIVED
    n_steps = bit_length(w.split_start[tree + 1] - w.split_start[tree])  # few trips end sooner
    while n_moving:
        moving[n_moving] = moving[n_moving + 1] = moving[n_moving + 2] = ROOT  # to fill a four
        for _ in range(n_steps):
            for j in range(0, 2 * n_moving, 8):
                _step(halves + j, nodes, X, child_bits, level_sets, expects)
                _step(halves + j + 2, nodes, X, child_bits, level_sets, expects)
                _step(halves + j + 4, nodes, X, child_bits, level_sets, expects)
                _step(halves + j + 6, nodes, X, child_bits, level_sets, expects)
        n, n_moving, n_steps = n_moving, 0, _STRIDE
        for j in range(n):
            moving[n_moving] = arrived[j - n_moving] = trip = moving[j]
            n_moving += is_split(nodes, trip & 2**32 - 1, child_bits)
        arrived = arrived + (n - n_moving)


@inner
def _step(
    trip: Int32s, nodes: Any, X: Any, child_bits: int, level_sets: Int32s, expects: int
) -> None:
    at = as_int(trip[0])
    fields = fields_of(nodes, at)
    x = X[np.uint32(trip[1] + column_in(fields, child_bits))]
    right = goes_right(nodes, at, x, child_bits, level_sets, expects)
    left = left_child_in(fields, child_bits)
    trip[0] = left + right
    # This also keeps LLVM from using gather instructions, which are slower here.
    prefetch(nodes + 2 * left)


@inner
def _alight(w: Walk, batch: Int64s, n_trips: int, i: int, nodes: Any) -> None:
    first_row, first_leaf = origins_of(w, i)
    first_row += w.first_row
    halves, inverse = pointer_as(batch + _ARRIVED, np.uint32), 2**32 // w.row_stride + 1
    for j in range(n_trips):
        batch[ROW + j] = first_row + (as_int(halves[2 * j + 1]) * inverse >> 32)
        batch[LEAF + j] = first_leaf + leaf_at(nodes, as_int(halves[2 * j]))

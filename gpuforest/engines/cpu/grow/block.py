"""Read a node's codes into the block, eight columns at a time."""

from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_int,
    as_int32,
    choose,
    least,
    most,
    prefetch,
    prefetch_from,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    highest,
    lane_numbers,
    load,
    load_from,
    lowest,
    pick,
    picks_fast,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Bytes, pointer_as
from gpuforest.engines.cpu.grow.rows import NO_CODE, plane
from gpuforest.engines.cpu.grow.state import ROW_PLANE, Grower

ROWS_AHEAD = 64  # at most what `Struct.reserve` leaves spare
_LOAD_BYTES = 4 * LANES

# The lowest code, the lowest that is not missing less 1, and the highest.
Seen = tuple[Lanes, Lanes, Lanes]


@inner
def used_lanes(g: Grower) -> Lanes:
    """Return all bits set in the lanes with a column. The others must read as missing."""
    return as_int32(lane_numbers() - g.lanes.n_lanes) >> 31


@inner
def gather(g: Grower) -> None:
    """Fill `block`, and find its window: the span of the codes that are not missing, or 0 to 0."""
    table, lanes = g.table, g.lanes
    codes, size, stride = table.codes, table.code_bytes, table.row_stride
    places = as_int(load(lanes.columns))
    seen = spread(np.int32(NO_CODE)), spread(np.int32(NO_CODE)), spread(np.int32(0))
    done = 0
    if picks_fast() and (highest(places) - lowest(places)) * size < 2 * _LOAD_BYTES:
        seen, done = _pick_codes(g, codes, stride * size, places * size, seen)
    if size == 1:
        seen = _load_codes(g, codes, stride, places, seen, done)
    elif size == 2:
        seen = _load_codes(g, pointer_as(codes, np.uint16), stride, places, seen, done)
    else:
        seen = _load_codes(g, pointer_as(codes, np.int32), stride, places, seen, done)
    set_window(g, seen)


@inner
def set_window(g: Grower, seen: Seen) -> None:
    lanes, (smallest, below_low, high) = g.lanes, seen
    store(lanes.low, least(below_low, high - 1) + 1)
    store(lanes.high, high)
    store(lanes.any_missing, (smallest == 0) & (high > 0))


@inner
def _pick_codes(
    g: Grower, codes: Bytes, stride: int, places: Lanes, seen: Seen
) -> tuple[Seen, int]:
    """Pick codes that lie close together out of two loads. `stride` and `places` count bytes.

    Return how many rows that served: at the end of the table the loads would run past it.
    """
    table = g.table
    n, rows, block, step = g.node.n_rows, plane(g, ROW_PLANE), g.lanes.block, g.lanes.stride
    while n and rows[n - 1] >= table.n_rows - _LOAD_BYTES:
        n -= 1
    end = highest(places) + table.code_bytes
    first = least(lowest(places), most(end - _LOAD_BYTES, 0))
    second = most(end - _LOAD_BYTES, first)
    in_second = places >= second
    offsets = as_int32(places - choose(in_second, second, first))
    words, shifts = offsets >> 2, (offsets & 3) * 8
    mask = used_lanes(g) & ((1 << 8 * table.code_bytes) - 1)
    for i in range(n):
        ahead, row = codes + rows[i + ROWS_AHEAD] * stride, codes + rows[i] * stride
        prefetch(ahead + first)
        prefetch(ahead + (end - 1))
        early, late = pointer_as(row + first, np.int32), pointer_as(row + second, np.int32)
        some = choose(in_second, pick(load(late), words), pick(load(early), words)) >> shifts & mask
        store(block + i * step, some)
        seen = _see(seen, some)
    return seen, n


@inner
def _load_codes(g: Grower, codes: Any, stride: int, places: Lanes, seen: Seen, done: int) -> Seen:
    """A row's codes lie at codes[row * stride + places]."""
    rows, block, step = plane(g, ROW_PLANE), g.lanes.block, g.lanes.stride
    used, is_cached = used_lanes(g), g.node.n_rows <= g.table.most_cached_rows
    for i in range(done, g.node.n_rows):
        if not is_cached:
            prefetch_from(codes + rows[i + ROWS_AHEAD] * stride, places)
        some = load_from(codes + rows[i] * stride, places) & used
        store(block + i * step, some)
        seen = _see(seen, some)
    return seen


@inner
def _see(seen: Seen, codes: Lanes) -> Seen:
    return least(seen[0], codes), least(seen[1], (codes - 1) & NO_CODE), most(seen[2], codes)


@inner
def widened(seen: Seen, codes: Lanes, where: Lanes) -> Seen:
    """Return what is seen with these codes too, in some of the lanes."""
    more = _see(seen, codes)
    smallest, below_low = choose(where, more[0], seen[0]), choose(where, more[1], seen[1])
    return smallest, below_low, choose(where, more[2], seen[2])

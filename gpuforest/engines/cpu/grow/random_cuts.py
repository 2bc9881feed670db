"""ExtraTrees: draw each numeric lane's threshold, and code the lane's two sides as 1 and 2.

This works on the values themselves, as finding a threshold's place among the ranks costs more.
"""

from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_float,
    as_int,
    as_int32,
    choose,
    least,
    most,
    prefetch,
    prefetch_from,
    shift_down,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import FIRST_CHANCE, derive
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    lane_numbers,
    load,
    load_from,
    lowest,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.reals import first_within, snap
from gpuforest.engines.cpu.compiler.structs import pointer_as
from gpuforest.engines.cpu.grow.block import ROWS_AHEAD
from gpuforest.engines.cpu.grow.rows import plane
from gpuforest.engines.cpu.grow.state import ROW_PLANE, Grower

_STEP_53 = 2.0**-53


def draw_cuts(g: Grower) -> None:
    values, found = g.table.values, g.lanes.values
    if g.table.is_double:
        _draw_cuts(g, pointer_as(values, np.float64), pointer_as(found, np.float64))
    else:
        _draw_cuts(g, pointer_as(values, np.float32), pointer_as(found, np.float32))


@inner
def _draw_cuts(g: Grower, values: Any, found: Any) -> None:
    lanes = g.lanes
    columns = load(lanes.columns)
    numeric = (load_from(g.table.n_categories, columns) == 0) & (lane_numbers() < lanes.n_lanes)
    a, b, complete = _gather_values(g, values, found, numeric)
    threshold = draw_thresholds(g, a, b)
    block, step, mixed = lanes.block, lanes.stride, g.steps.order_categories
    for i in range(g.node.n_rows):
        x = load(found + i * step)
        sides = choose(x > threshold, 2, as_int32(x <= threshold))
        others = load(block + i * step) if mixed else spread(np.int32(0))
        store(block + i * step, choose(numeric, sides, others))
    # The lanes of categories keep their windows.
    known, kept = numeric & (a <= b), (numeric ^ True) & (mixed > 0)
    store(lanes.low, choose(kept, load(lanes.low), known))
    store(lanes.high, choose(kept, load(lanes.high), as_int32(known) + (known & (a < b))))
    store(lanes.any_missing, known & (complete ^ True))


@inner
def draw_thresholds(g: Grower, a: Lanes, b: Lanes) -> Lanes:
    """Set and return `lanes.thresholds`, between each column's extreme values."""
    chance = derive(g.node.key, as_int(load(g.lanes.columns)) + FIRST_CHANCE)
    u = as_float(shift_down(chance, 11)) * _STEP_53
    t = a * (1.0 - u) + b * u
    threshold = first_within(snap(t), t, a, b)
    store(g.lanes.thresholds, threshold)
    return threshold


@inner
def _rows_to_load(g: Grower, places: Lanes) -> int:
    """Return how many rows have the lanes' values side by side, well before the table's end."""
    gaps = choose(lane_numbers() < g.lanes.n_lanes, places - lane_numbers() - lowest(places), 0)
    n, rows = g.node.n_rows, plane(g, ROW_PLANE)
    if any_lane((gaps == 0) ^ True) or g.table.value_stride <= 0:
        return 0
    while n and rows[n - 1] >= g.table.n_rows - LANES:
        n -= 1
    return n


@inner
def _gather_values(
    g: Grower, values: Any, found: Any, numeric: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Fill `found`. Return the lowest, the highest, and whether none is missing."""
    table, lanes = g.table, g.lanes
    rows, block, step = plane(g, ROW_PLANE), lanes.block, lanes.stride
    places, stride = load_from(table.column_start, load(lanes.columns)), table.value_stride
    is_cached = g.node.n_rows <= table.most_cached_rows // 4  # values are wider than codes
    low, high, complete = spread(np.inf), spread(-np.inf), spread(True)
    if table.values_by_row:
        first, done = lowest(places), _rows_to_load(g, places)
        for i in range(done):
            prefetch(values + (rows[i + ROWS_AHEAD] * stride + first))
            x = load(values + (rows[i] * stride + first))
            store(found + i * step, x)
            low, high, complete = least(x, low), most(x, high), complete & (x == x)
        for i in range(done, g.node.n_rows):
            if not is_cached:
                prefetch_from(values + rows[i + ROWS_AHEAD] * stride, places)
            x = load_from(values + rows[i] * stride, places)
            store(found + i * step, x)
            low, high, complete = least(x, low), most(x, high), complete & (x == x)
    else:
        for i in range(g.node.n_rows):
            codes = load(block + i * step)
            x = load_from(values, choose(numeric & (codes > 0), places + codes, 0))
            store(found + i * step, x)
            low, high, complete = least(x, low), most(x, high), complete & (x == x)
    return low + 0.0, high + 0.0, complete  # -0.0 becomes 0.0

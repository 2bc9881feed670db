"""Keep track of where each row lies, and split a node by moving only the rows that are not zero."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, choose, least, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import load, spread, store
from gpuforest.engines.cpu.grow.block import set_window, used_lanes, widened
from gpuforest.engines.cpu.grow.rows import NO_CODE, plane
from gpuforest.engines.cpu.grow.state import ROW_PLANE, Grower


def place_rows(g: Grower) -> None:
    """Note where the node's rows lie. At a root, the tree's other rows lie nowhere."""
    place_of, rows = g.found.place_of, plane(g, ROW_PLANE)
    for row in range(g.table.n_rows if g.grown.n_splits == g.tree.first_split else 0):
        place_of[row] = -1
    for i in range(g.node.n_rows):
        place_of[rows[i]] = g.node.start + i


def part_cells(g: Grower) -> None:
    """Do `choose_sides` and `partition` for a cut that `search_found` kept, into `g.parting`."""
    best, parting, n = g.best, g.parting, g.node.n_rows
    last, zero, missing_left = best.last_code, as_int(g.sparse.zeros[best.column]), best.number & 1
    has_zero, zero_left = best.n_cells < n, zero <= last
    lower = zero if has_zero and zero_left else 0
    upper = zero if has_zero and not zero_left else NO_CODE
    rows, movers, n_movers, any_missing = plane(g, ROW_PLANE), best.places, 0, False
    for i in range(best.n_cells):
        code = as_int(best.codes[i])
        up_to = code <= last
        lower, upper = most(lower, code * up_to), least(upper, choose(up_to, upper, code))
        any_missing |= code == 0
        movers[n_movers] = rows[movers[i]]
        n_movers += (up_to & (code >= 1 - missing_left)) != zero_left
    for i in range(n_movers):
        _swap(g, as_int(movers[i]), g.node.start + (n - 1 - i if zero_left else i))
    parting.n_left, parting.any_missing = n - n_movers if zero_left else n_movers, any_missing
    parting.lower, parting.upper = lower << 32, upper << 32


@inner
def _swap(g: Grower, row: int, place: int) -> None:
    planes, place_of = g.planes, g.found.place_of
    before = place_of[row]
    place_of[planes.words[ROW_PLANE * planes.size + place]], place_of[row] = before, place
    for number in range(planes.n_planes):
        words = planes.words + number * planes.size
        words[before], words[place] = words[place], words[before]


def look_up_block(g: Grower) -> None:
    """Do `gather`, for the categorical columns of a sparse table."""
    lanes, rows = g.lanes, plane(g, ROW_PLANE)
    seen = spread(np.int32(NO_CODE)), spread(np.int32(NO_CODE)), spread(np.int32(0))
    for i in range(g.node.n_rows):
        codes = lanes.block + i * lanes.stride
        store(codes, 0)
        for lane in range(lanes.n_lanes):
            codes[lane] = _code_at(g, as_int(rows[i]), as_int(lanes.columns[lane]))
        seen = widened(seen, load(codes), used_lanes(g) < 0)
    set_window(g, seen)


@inner
def _code_at(g: Grower, row: int, column: int) -> int:
    table = g.sparse
    first, end = table.row_start[row], table.row_start[row + 1]
    while first < end:
        middle = first + end >> 1
        if table.columns[middle] == column:
            return as_int(table.row_codes[middle])
        first, end = (middle + 1, end) if table.columns[middle] < column else (first, middle)
    return as_int(table.zeros[column])

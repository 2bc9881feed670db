"""Columns of many categories: recode a lane to the places in one of the tree's orders.

Twin of `code_at` and `drawn_column` in the kernels.
"""

from gpuforest.engines.cpu.compiler.bits import as_int, least, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import FIRST_CHANCE, below, derive, scramble
from gpuforest.engines.cpu.compiler.structs import Int32s
from gpuforest.engines.cpu.grow.rows import NO_CODE, plane
from gpuforest.engines.cpu.grow.state import ROW_PLANE, Grower
from gpuforest.engines.problem import FOLD_BITS, Order

_MASK, _FIRST_PLACE, _THINNESS = map(Order._fields.index, ("mask", "first_place", "thinness"))
_ORDER_WORDS = len(Order._fields)


def place_categories(g: Grower) -> None:
    ordering, lanes = g.ordering, g.lanes
    for lane in range(lanes.n_lanes):
        drawn = lanes.columns[lane]
        first, chance = ordering.choice_start[drawn], derive(g.node.key, FIRST_CHANCE + drawn)
        column = ordering.choices[first + below(chance, ordering.choice_start[drawn + 1] - first)]
        if column != drawn:
            lanes.columns[lane] = column
            _recode(g, lane, column - g.table.n_columns)


@inner
def _recode(g: Grower, lane: int, number: int) -> None:
    ordering, lanes = g.ordering, g.lanes
    order, nth_tree = ordering.orders + number * _ORDER_WORDS, g.grown.n_trees
    n, codes, step = g.node.n_rows, lanes.block + lane, lanes.stride
    multiplier = as_int(ordering.multipliers[nth_tree * ordering.n_orders + number])
    mask = order[_MASK]
    if multiplier == 1:
        low, high = as_int(lanes.low[lane]), as_int(lanes.high[lane])
    elif mask:
        low, high = _multiply(codes, n, step, multiplier, mask)
    else:
        low, high = _look_up(g, codes, nth_tree * ordering.n_places + order[_FIRST_PLACE])
        lanes.any_missing[lane] = 0
    if n * n < order[_THINNESS] * (high - low):
        for i in range(n):
            codes[i * step] = 0
        low = high = lanes.any_missing[lane] = 0
    lanes.low[lane], lanes.high[lane] = low, high


@inner
def _multiply(codes: Int32s, n: int, step: int, multiplier: int, mask: int) -> tuple[int, int]:
    """Return the window. Code 0 stays missing, and no other becomes 0."""
    below_low, high = NO_CODE, 0
    for i in range(n):
        codes[i * step] = place = codes[i * step] * multiplier & mask
        below_low, high = least(below_low, place - 1 & NO_CODE), most(high, place)
    return least(below_low, high - 1) + 1, high


@inner
def _look_up(g: Grower, codes: Int32s, first_place: int) -> tuple[int, int]:
    ordering = g.ordering
    rows, numbers, step = plane(g, ROW_PLANE), ordering.row_numbers, g.lanes.stride
    places = ordering.fold_places + (first_place << FOLD_BITS)
    key = ordering.fold_keys[g.grown.n_trees]
    low, high = NO_CODE, 0
    for i in range(g.node.n_rows):
        fold = scramble(key, as_int(numbers[rows[i]])) >> 32 - FOLD_BITS
        codes[i * step] = place = as_int(places[codes[i * step] << FOLD_BITS | fold])
        low, high = least(low, place), most(high, place)
    return low, high

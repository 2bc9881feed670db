"""Columns of many categories: recode a lane to the places in one of the tree's orders.

Twin of `code_at` and `drawn_column` in the kernels.
"""

from gpuforest.engines.cpu.compiler.bits import as_int, least, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import FIRST_CHANCE, below, derive, scramble
from gpuforest.engines.cpu.compiler.structs import Int32s
from gpuforest.engines.cpu.grow.rows import NO_CODE, plane
from gpuforest.engines.cpu.grow.state import ROW_PLANE, Job
from gpuforest.engines.problem import FOLD_BITS, Order

_MASK, _FIRST_PLACE, _THINNESS = map(Order._fields.index, ("mask", "first_place", "thinness"))
_ORDER_WORDS = len(Order._fields)


def place_levels(job: Job) -> None:
    for lane in range(job.n_lanes):
        drawn = job.columns[lane]
        first, chance = job.choice_start[drawn], derive(job.node.key, FIRST_CHANCE + drawn)
        column = job.choices[first + below(chance, job.choice_start[drawn + 1] - first)]
        if column != drawn:
            job.columns[lane] = column
            _recode(job, lane, column - job.n_columns)


@inner
def _recode(job: Job, lane: int, number: int) -> None:
    order, tree = job.category_orders + number * _ORDER_WORDS, job.grown.n_trees
    n, codes, step = job.node.n_rows, job.block + lane, job.block_stride
    multiplier, mask = as_int(job.multipliers[tree * job.n_orders + number]), order[_MASK]
    if multiplier == 1:
        low, high = as_int(job.low[lane]), as_int(job.high[lane])
    elif mask:
        low, high = _multiply(codes, n, step, multiplier, mask)
    else:
        low, high = _look_up(job, codes, tree * job.n_places + order[_FIRST_PLACE])
        job.any_missing[lane] = 0
    if n * n < order[_THINNESS] * (high - low):
        for i in range(n):
            codes[i * step] = 0
        low = high = job.any_missing[lane] = 0
    job.low[lane], job.high[lane] = low, high


@inner
def _multiply(codes: Int32s, n: int, step: int, multiplier: int, mask: int) -> tuple[int, int]:
    """Return the window. Code 0 stays missing, and no other becomes 0."""
    below_low, high = NO_CODE, 0
    for i in range(n):
        codes[i * step] = place = codes[i * step] * multiplier & mask
        below_low, high = least(below_low, place - 1 & NO_CODE), most(high, place)
    return least(below_low, high - 1) + 1, high


@inner
def _look_up(job: Job, codes: Int32s, first_place: int) -> tuple[int, int]:
    rows, numbers, step = plane(job, ROW_PLANE), job.row_numbers, job.block_stride
    places, key = job.fold_places + (first_place << FOLD_BITS), job.fold_keys[job.grown.n_trees]
    low, high = NO_CODE, 0
    for i in range(job.node.n_rows):
        fold = scramble(key, as_int(numbers[rows[i]])) >> 32 - FOLD_BITS
        codes[i * step] = place = as_int(places[codes[i * step] << FOLD_BITS | fold])
        low, high = least(low, place), most(high, place)
    return low, high

"""Categorical columns: recode a lane so that the levels in the node count from 1, in order."""

from gpuforest.engines.cpu.compiler.bits import (
    as_float,
    as_int,
    bit_length,
    least,
    lowest_bit,
    most,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import FIRST_CHANCE, PIVOT, below, derive, scramble
from gpuforest.engines.cpu.compiler.lanes import store
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s, nth
from gpuforest.engines.cpu.grow.rows import labels_of, plane
from gpuforest.engines.cpu.grow.state import N_CODES, ROW_PLANE, SUMS, Job, Levels

_TOP_KEY = 2**24 - 1
_CODE = N_CODES - 1  # groups are sorted by key * N_CODES + code
_ROWS, _WEIGHT, _SUM = range(3)  # a level's tally, of the one channel that orders them


def order_levels(job: Job) -> None:
    channel = -1
    for lane in range(job.n_lanes):
        column = job.columns[lane]
        has_one_level = job.low[lane] == job.high[lane] and not job.any_missing[lane]
        if has_one_level or not job.n_levels[column]:
            continue
        if channel < 0:
            channel = _pivot_channel(job)
        levels, groups = nth(job.levels, lane), job.level_groups + lane * N_CODES
        levels.n_groups = _tally_levels(job, lane, channel, groups)
        levels.has_code_0 = groups[0] == 0
        if job.multiway:
            _find_smallest(job, levels, groups)
        else:
            chance = derive(job.node.key, FIRST_CHANCE + column)
            _sort_groups(job, groups, levels.n_groups, chance)
            levels.decided = below(chance, levels.n_groups - 1)
        _recode(job, lane, levels, groups)
        job.n_buckets[lane] = N_CODES


@inner
def _tally_of(job: Job, code: int) -> Int64s:
    return job.level_tallies + 4 * code


@inner
def _pivot_channel(job: Job) -> int:
    pivot = derive(job.node.key, PIVOT)
    output = below(pivot, job.n_outputs)
    if not job.n_classes:
        return output
    rows, highest = plane(job, ROW_PLANE), 0
    for i in range(job.node.n_rows):
        highest = most(highest, scramble(pivot, as_int(rows[i])) << 30 | i)
    return as_int(job.channel_of[labels_of(job, output)[highest & (2**30 - 1)]])


@inner
def _tally_levels(job: Job, lane: int, channel: int, groups: Int32s) -> int:
    """List the codes present in `groups`, ascending, and return their number."""
    n, codes, step, weights = job.node.n_rows, job.block + lane, job.block_stride, job.weights
    tallies, touched = job.level_tallies, 0
    coarse = bit_length(as_int(job.n_levels[job.columns[lane]]) >> 6)
    for i in range(n):
        code = codes[i * step]
        touched |= 1 << (code >> coarse)
        tallies[4 * code + _WEIGHT] += weights[i]
    for i in range(n * job.multiway):
        tallies[4 * codes[i * step] + _ROWS] += 1
    shift, apart = job.weight_shift, SUMS + channel >= job.first_plain
    if job.by_class:
        labels = labels_of(job, below(derive(job.node.key, PIVOT), job.n_outputs))
        label = job.present[channel]
        for i in range(n):
            tallies[4 * codes[i * step] + _SUM] += weights[i] * (labels[i] == label)
    elif apart:
        entries = job.entries + channel * job.plane_size
        for i in range(n):
            tallies[4 * codes[i * step] + _SUM] += entries[i]
    n_present = 0
    while touched:
        bit = lowest_bit(touched)
        touched ^= 1 << bit
        for code in range(bit << coarse, (bit + 1) << coarse):
            tally = tallies + 4 * code
            weight, first = tally[_WEIGHT] >> shift, tally[_WEIGHT] & ((1 << shift) - 1)
            tally[_WEIGHT] = weight
            if not apart:
                tally[_SUM] = weight - first if channel else first
            groups[n_present] = code
            n_present += weight > 0
    return n_present


@inner
def _find_smallest(job: Job, levels: Levels, groups: Int32s) -> None:
    smallest = (_TOP_KEY + 1) * N_CODES
    for j in range(levels.n_groups):
        n_rows = _tally_of(job, as_int(groups[j]))[_ROWS]
        smallest = least(smallest, least(n_rows, _TOP_KEY) * N_CODES + j)
    levels.decided = smallest & _CODE


@inner
def _sort_groups(job: Job, groups: Int32s, n_groups: int, chance: int) -> None:
    unsorted, top = job.unsorted, _TOP_KEY if job.n_classes else 1024
    for j in range(n_groups):
        code = as_int(groups[j])
        if job.random_cuts:
            key = scramble(chance, code) >> 8
        else:
            tally = _tally_of(job, code)
            key = as_int(as_float(tally[_SUM]) / most(as_float(tally[_WEIGHT]), 1.0) * top)
        unsorted[j] = key * N_CODES + code
    # Counting the smaller ones has no branch to mispredict.
    for j in range(n_groups):
        rank = 0
        for other in range(n_groups):
            rank += unsorted[j] > unsorted[other]
        groups[rank] = unsorted[j] & _CODE


@inner
def _recode(job: Job, lane: int, levels: Levels, groups: Int32s) -> None:
    """Recode the lane, set its window, and clear the levels' tallies."""
    new_codes, codes, step = job.new_codes, job.block + lane, job.block_stride
    two_sides = job.random_cuts and not job.multiway
    for j in range(levels.n_groups):
        new_codes[groups[j]] = 1 + (j > levels.decided) if two_sides else 1 + j
        tally = _tally_of(job, as_int(groups[j]))
        tally[_ROWS] = tally[_WEIGHT] = tally[_SUM] = 0
    for i in range(job.node.n_rows):
        codes[i * step] = new_codes[codes[i * step]]
    job.low[lane], job.any_missing[lane] = 1, 0
    job.high[lane] = new_codes[groups[levels.n_groups - 1]]


def record_levels(job: Job) -> None:
    """Give all 256 codes a side, for the best cut."""
    best, n = job.best, job.node.n_rows
    levels, groups = nth(job.levels, best.lane), job.level_groups + best.lane * N_CODES
    if job.multiway:
        store(best.level_set, 0)
        _set_side(best.level_set, as_int(groups[levels.decided]), True)
        for i in range(n):
            job.best_codes[i] = 1 + (job.best_codes[i] != levels.decided + 1)
        best.last_code, best.continues_run = 1, levels.n_groups > 2
        return
    n_left = levels.decided + 1 if job.random_cuts else best.last_code
    left_rows = 0
    for i in range(n):
        left_rows += job.best_codes[i] <= best.last_code
    left_is_larger = 2 * left_rows > n
    absent_left = left_is_larger
    if n_left == 1 and groups[0] == 0:
        absent_left = False
    elif n_left == levels.n_groups - 1 and groups[n_left] == 0:
        absent_left = True
    store(best.level_set, -as_int(absent_left))
    if not levels.has_code_0:
        _set_side(best.level_set, 0, left_is_larger)
    for j in range(levels.n_groups):
        _set_side(best.level_set, as_int(groups[j]), j < n_left)


@inner
def _set_side(level_set: Int32s, code: int, left: bool) -> None:
    word, bit = code >> 5, code & 31
    level_set[word] = level_set[word] & ~(1 << bit) | as_int(left) << bit

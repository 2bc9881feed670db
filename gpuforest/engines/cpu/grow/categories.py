"""Categorical columns: recode a lane so that the categories in the node count from 1, in order."""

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
from gpuforest.engines.cpu.grow.state import N_CODES, ROW_PLANE, SUMS, CategoryGroups, Grower

_TOP_KEY = 2**24 - 1
_CODE = N_CODES - 1  # groups are sorted by key * N_CODES + code
_ROWS, _WEIGHT, _SUM = range(3)  # a category's tally, of the one channel that orders them


def order_categories(g: Grower) -> None:
    lanes, channel = g.lanes, -1
    for lane in range(lanes.n_lanes):
        column = lanes.columns[lane]
        has_only_one = lanes.low[lane] == lanes.high[lane] and not lanes.any_missing[lane]
        if has_only_one or not g.table.n_categories[column]:
            continue
        if channel < 0:
            channel = _pivot_channel(g)
        recoding, groups = nth(g.categories.recodings, lane), g.categories.groups + lane * N_CODES
        recoding.n_groups = _tally_categories(g, lane, channel, groups)
        recoding.has_code_0 = groups[0] == 0
        if g.rule.multiway:
            _find_smallest(g, recoding, groups)
        else:
            chance = derive(g.node.key, FIRST_CHANCE + column) if g.rule.random_cuts else 0
            _sort_groups(g, groups, recoding.n_groups, chance)
            recoding.decided = below(chance, recoding.n_groups - 1)
        _recode(g, lane, recoding, groups)
        lanes.n_buckets[lane] = N_CODES


@inner
def _tally_of(g: Grower, code: int) -> Int64s:
    return g.categories.tallies + 4 * code


@inner
def _pivot_channel(g: Grower) -> int:
    pivot = derive(g.node.key, PIVOT)
    if not g.targets.has_classes:
        return below(pivot, g.survey.n_channels)
    output, rows, highest = below(pivot, g.targets.n_outputs), plane(g, ROW_PLANE), 0
    for i in range(g.node.n_rows):
        highest = most(highest, scramble(pivot, as_int(rows[i])) << 30 | i)
    return as_int(g.survey.channel_of[labels_of(g, output)[highest & (2**30 - 1)]])


@inner
def _tally_categories(g: Grower, lane: int, channel: int, groups: Int32s) -> int:
    """List the codes present in `groups`, ascending, and return their number."""
    survey, lanes = g.survey, g.lanes
    n, codes, step, weights = g.node.n_rows, lanes.block + lane, lanes.stride, survey.weights
    tallies, touched = g.categories.tallies, 0
    coarse = bit_length(as_int(g.table.n_categories[lanes.columns[lane]]) >> 6)
    for i in range(n):
        code = codes[i * step]
        touched |= 1 << (code >> coarse)
        tallies[4 * code + _WEIGHT] += weights[i]
    for i in range(n * g.rule.multiway):
        tallies[4 * codes[i * step] + _ROWS] += 1
    shift, apart = survey.weight_shift, SUMS + channel >= survey.first_plain
    if survey.by_class:
        labels = labels_of(g, below(derive(g.node.key, PIVOT), g.targets.n_outputs))
        label = survey.class_of[channel]
        for i in range(n):
            tallies[4 * codes[i * step] + _SUM] += weights[i] * (labels[i] == label)
    elif apart:
        entries = survey.entries + channel * g.planes.size
        for i in range(n):
            tallies[4 * codes[i * step] + _SUM] += entries[i]
    n_present = 0
    while touched:
        bit = lowest_bit(touched)
        touched ^= 1 << bit
        for code in range(bit << coarse, (bit + 1) << coarse):
            tally = tallies + 4 * code
            weight, first = tally[_WEIGHT] >> shift, tally[_WEIGHT] & ((1 << shift) - 1)
            tally[_WEIGHT], first = weight, first >> survey.count_bits
            if not apart:
                tally[_SUM] = weight - first if channel else first
            groups[n_present] = code
            n_present += weight > 0
    return n_present


@inner
def _find_smallest(g: Grower, recoding: CategoryGroups, groups: Int32s) -> None:
    smallest = (_TOP_KEY + 1) * N_CODES
    for j in range(recoding.n_groups):
        n_rows = _tally_of(g, as_int(groups[j]))[_ROWS]
        smallest = least(smallest, least(n_rows, _TOP_KEY) * N_CODES + j)
    recoding.decided = smallest & _CODE


@inner
def _sort_groups(g: Grower, groups: Int32s, n_groups: int, chance: int) -> None:
    if n_groups == 2:  # as in most small nodes, where the loops below are mostly mispredicted
        one, other = _key(g, as_int(groups[0]), chance), _key(g, as_int(groups[1]), chance)
        groups[0], groups[1] = least(one, other) & _CODE, most(one, other) & _CODE
        return
    unsorted = g.categories.unsorted
    for j in range(n_groups):
        unsorted[j] = _key(g, as_int(groups[j]), chance)
    # Counting the smaller ones has no branch to mispredict.
    for j in range(n_groups):
        rank = 0
        for k in range(n_groups):
            rank += unsorted[j] > unsorted[k]
        groups[rank] = unsorted[j] & _CODE


@inner
def _key(g: Grower, code: int, chance: int) -> int:
    if g.rule.random_cuts:
        return (scramble(chance, code) >> 8) * N_CODES + code
    tally, top = _tally_of(g, code), _TOP_KEY if g.targets.has_classes else 1024
    return (
        as_int(as_float(tally[_SUM]) / most(as_float(tally[_WEIGHT]), 1.0) * top) * N_CODES + code
    )


@inner
def _recode(g: Grower, lane: int, recoding: CategoryGroups, groups: Int32s) -> None:
    """Recode the lane, set its window, and clear the categories' tallies."""
    lanes = g.lanes
    new_codes, codes, step = g.categories.new_codes, lanes.block + lane, lanes.stride
    two_sides = g.rule.random_cuts and not g.rule.multiway
    for j in range(recoding.n_groups):
        new_codes[groups[j]] = 1 + (j > recoding.decided) if two_sides else 1 + j
        tally = _tally_of(g, as_int(groups[j]))
        tally[_ROWS] = tally[_WEIGHT] = tally[_SUM] = 0
    for i in range(g.node.n_rows):
        codes[i * step] = new_codes[codes[i * step]]
    lanes.low[lane], lanes.any_missing[lane] = 1, 0
    lanes.high[lane] = new_codes[groups[recoding.n_groups - 1]]


def record_categories(g: Grower) -> None:
    """Give all 256 codes a side, for the best cut."""
    best, n = g.best, g.node.n_rows
    recoding = nth(g.categories.recodings, best.lane)
    groups = g.categories.groups + best.lane * N_CODES
    if g.rule.multiway:
        store(best.level_set, 0)
        _set_side(best.level_set, as_int(groups[recoding.decided]), True)
        for i in range(n):
            best.codes[i] = 1 + (best.codes[i] != recoding.decided + 1)
        best.last_code, best.continues_run = 1, recoding.n_groups > 2
        return
    n_left = recoding.decided + 1 if g.rule.random_cuts else best.last_code
    left_rows = 0
    for i in range(n):
        left_rows += best.codes[i] <= best.last_code
    left_is_larger = 2 * left_rows > n
    absent_left = left_is_larger
    if n_left == 1 and groups[0] == 0:
        absent_left = False
    elif n_left == recoding.n_groups - 1 and groups[n_left] == 0:
        absent_left = True
    store(best.level_set, -as_int(absent_left))
    if not recoding.has_code_0:
        _set_side(best.level_set, 0, left_is_larger)
    for j in range(recoding.n_groups):
        _set_side(best.level_set, as_int(groups[j]), j < n_left)


@inner
def _set_side(level_set: Int32s, code: int, left: bool) -> None:
    word, bit = code >> 5, code & 31
    level_set[word] = level_set[word] & ~(1 << bit) | as_int(left) << bit

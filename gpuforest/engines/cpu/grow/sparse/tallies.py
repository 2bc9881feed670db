"""Tally the cells that were found in eight columns. The rest of the node is in the slot of zero.

The tallies are then scored as those of a dense table. Empty buckets get no slot, which changes
neither the cuts nor their order.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, as_int32, choose, count_bits, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    highest,
    lane_numbers,
    load,
    load_from,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Int64s, pointer_as
from gpuforest.engines.cpu.grow.block import set_window, used_lanes, widened
from gpuforest.engines.cpu.grow.random_cuts import draw_thresholds
from gpuforest.engines.cpu.grow.rows import NO_CODE, labels_of
from gpuforest.engines.cpu.grow.search import buckets_in, score_lanes
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.grow.tallies import amounts_of, bucket_of, lay_buckets, windows_of

_WORD_BUCKETS = 61  # that one word has bits for


def search_found(g: Grower) -> None:
    """Search the lanes in `g.found`, and empty them."""
    found, lanes = g.found, g.lanes
    lanes.columns, lanes.n_lanes = found.columns, found.n_lanes
    has_zero = (load(found.starts + 1) - load(found.starts) < g.node.n_rows) & (used_lanes(g) < 0)
    zeros = choose(has_zero, load_from(g.sparse.zeros, load(found.columns)), 0)
    _find_windows(g, zeros, has_zero)
    n_slots, any_missing = _find_slots(g, zeros, has_zero), any_lane(load(lanes.any_missing) > 0)
    if n_slots + any_missing >= 2:
        g.best.any_cut, g.histogram.n_slots = True, n_slots
        _tally_cells(g, n_slots)
        g.histogram.n_cuts, g.histogram.is_scored = n_slots - 1 + any_missing, 0
        score_lanes(g, any_missing)
        if g.best.lane >= 0:
            _keep_cells(g)
    found.n_lanes = found.n_cells = 0


@inner
def _find_windows(g: Grower, zeros: Lanes, has_zero: Lanes) -> None:
    """Also note each cell's lane."""
    found, lanes = g.found, g.lanes
    codes, owners = found.codes, found.lanes
    seen = spread(np.int32(NO_CODE)), spread(np.int32(NO_CODE)), spread(np.int32(0))
    seen = widened(seen, zeros, has_zero)
    firsts, ends = load(found.starts), choose(used_lanes(g) < 0, load(found.starts + 1), 0)
    for i in range(found.n_cells):
        seen = widened(seen, spread(codes[i]), (firsts <= i) & (ends > i))
    set_window(g, seen)
    for lane in range(lanes.n_lanes):
        first = found.starts[lane]
        store(owners + first, lane)
        for i in range(first + LANES, found.starts[lane + 1], LANES):
            store(owners + i, lane)
    store(owners + found.n_cells, 0)
    store(codes + found.n_cells, 0)


@inner
def _find_slots(g: Grower, zeros: Lanes, has_zero: Lanes) -> int:
    """Fill `slots` and `zero_slots`, and return the most that a lane has. Missing is -1."""
    found, lanes, n = g.found, g.lanes, g.found.n_cells
    slots, high = found.slots, load(lanes.high)
    if g.rule.random_cuts:
        return _find_sides(g, zeros)
    window = lay_buckets(g, spread(as_int32(buckets_in(g))))
    for i in range(0, n, LANES):
        codes, owners = load(found.codes + i), load(found.lanes + i)
        store(slots + i, choose(codes == 0, -1, bucket_of(codes, windows_of(g, owners))))
    store(found.zero_slots, choose(has_zero, bucket_of(zeros, window), 0))
    n_buckets = highest(bucket_of(high, window)) + 1
    return _close_gaps(g) if 2 < n_buckets <= _WORD_BUCKETS else n_buckets


@inner
def _close_gaps(g: Grower) -> int:
    """Number only the buckets in use, and return the most that a lane has."""
    found, n_slots = g.found, 0
    slots, owners, zero_slots, used = found.slots, found.lanes, found.zero_slots, found.used_buckets
    store(used, spread(2) << as_int(load(zero_slots)))  # bit b + 1 for bucket b
    for i in range(found.n_cells):
        used[owners[i]] |= 1 << slots[i] + 1
    for i in range(found.n_cells):
        slots[i] = _slot_among(used[owners[i]], as_int(slots[i]))
    for lane in range(LANES):
        zero_slots[lane] = _slot_among(used[lane], as_int(zero_slots[lane]))
        n_slots = most(n_slots, count_bits(used[lane] >> 1))
    return n_slots


@inner
def _slot_among(used: int, bucket: int) -> int:
    return count_bits(used & (2 << bucket + 1) - 2) - 1


@inner
def _find_sides(g: Grower, zeros: Lanes) -> int:
    """The same for random cuts, which have two buckets."""
    found, lanes = g.found, g.lanes
    values, low, high = pointer_as(g.table.values, np.float64), load(lanes.low), load(lanes.high)
    origins = choose(high > 0, load_from(g.table.column_start, load(found.columns)), 0)
    thresholds = draw_thresholds(
        g, load_from(values, origins + low), load_from(values, origins + high)
    )
    store(lanes.multiplier, origins)  # which random cuts do not need
    for i in range(found.n_cells):
        code, lane = found.codes[i], found.lanes[i]
        is_right = values[lanes.multiplier[lane] + code] > lanes.thresholds[lane]
        found.slots[i] = choose(code == 0, -1, as_int(is_right))
    store(found.zero_slots, as_int32(load_from(values, origins + zeros) > thresholds))
    return 1 + any_lane(low < high)


@inner
def _tally_cells(g: Grower, n_slots: int) -> None:
    """Give each lane's slot of zero the whole node, and move the stored cells out of it."""
    survey, found, tallies = g.survey, g.found, g.histogram.tallies
    size, numbers = survey.width * LANES, as_int32(lane_numbers())
    store(found.zero_tallies, load(found.zero_slots) * size + numbers)
    for i in range(0, found.n_cells, LANES):
        slots = load(found.slots + i)
        store(found.tallies + i, choose(slots < 0, n_slots, slots) * size + load(found.lanes + i))
    if survey.by_class:
        for channel in range(survey.n_channels):
            _fill_zeros(g, tallies + (SUMS + channel) * LANES, survey.total[SUMS + channel])
        for output in range(g.targets.n_outputs):
            labels = labels_of(g, output)
            for i in range(found.n_cells):
                channel = survey.channel_of[labels[found.places[i]]]
                _move(g, tallies + (SUMS + channel) * LANES, i, survey.weights)
    item = SUMS + survey.n_channels if survey.by_class else WEIGHT
    while item < survey.width:
        amounts, at = amounts_of(g, item, 0, g.sparse.ones), tallies + item * LANES
        _fill_zeros(g, at, _total_word(g) if item == WEIGHT else survey.total[item])
        for i in range(found.n_cells):
            _move(g, at, i, amounts)
        item = most(item + 1, survey.first_plain)


@inner
def _total_word(g: Grower) -> int:
    """Return the sum of `survey.weights`, with all that is packed into them."""
    survey = g.survey
    word = survey.total[WEIGHT] << survey.weight_shift
    if survey.weight_shift:
        word |= survey.total[SUMS] << survey.count_bits
    if survey.count_bits:
        word |= survey.total[survey.width] >> 32 if g.rule.marks_rows else g.node.n_rows
    return word


@inner
def _fill_zeros(g: Grower, tallies: Int64s, total: int) -> None:
    for lane in range(LANES):
        tallies[g.found.zero_tallies[lane]] = total


@inner
def _move(g: Grower, tallies: Int64s, cell: int, amounts: Int64s) -> None:
    found = g.found
    amount = amounts[found.places[cell]]
    tallies[found.tallies[cell]] += amount
    tallies[found.zero_tallies[found.lanes[cell]]] -= amount


@inner
def _keep_cells(g: Grower) -> None:
    """Keep what the split needs of the best lane, before the next columns overwrite it."""
    found, best = g.found, g.best
    lane, last_slot = best.lane, best.number >> 1
    first, best.column = found.starts[lane], found.columns[lane]
    best.drawn_threshold = g.lanes.thresholds[lane]
    best.n_cells = n = found.starts[lane + 1] - first
    is_zero_left = n < g.node.n_rows and found.zero_slots[lane] <= last_slot
    last = spread(as_int32(g.sparse.zeros[best.column] * is_zero_left))
    for i in range(0, n, LANES):
        codes, slots = load(found.codes + (first + i)), load(found.slots + (first + i))
        store(best.codes + i, codes)
        store(best.places + i, load(found.places + (first + i)))
        last = most(last, choose((slots <= last_slot) & (lane_numbers() < n - i), codes, 0))
    best.last_code = highest(last)

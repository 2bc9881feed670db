"""Tally the block's rows by bucket, and sum the tallies up to each cut."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_float,
    as_int,
    as_int32,
    bit_length,
    choose,
    leading_zeros,
    least,
    most,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import LOW_32
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    lane_numbers,
    load,
    load_from,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s
from gpuforest.engines.cpu.grow.block import used_lanes
from gpuforest.engines.cpu.grow.rows import NO_CODE, labels_of
from gpuforest.engines.cpu.grow.state import CHUNK_ROWS, SUMS, WEIGHT, Grower

_ONE = 2**31  # of the buckets' fixed-point multiplier

# How codes fall into buckets: the `low`, `high`, `multiplier` and `n_ends` of ColumnLanes.
Window = tuple[Lanes, Lanes, Lanes, Lanes]


@inner
def multiplier_of(n_buckets: Lanes, low: Lanes, high: Lanes) -> Lanes:
    # The floor of this quotient is exact, as the numerator is far below 2**53.
    return as_int(least(as_float(n_buckets) * _ONE / as_float(high - low + 1), _ONE))


@inner
def even_bucket_of(codes: Lanes, low: Lanes, multiplier: Lanes) -> Lanes:
    # The masks change nothing, but allow a faster instruction.
    return as_int32((as_int(codes - low) & LOW_32) * (multiplier & LOW_32) >> 31)


@inner
def lay_buckets(g: Grower, n_buckets: Lanes) -> Window:
    """Share the buckets between even ones and those that halve towards each end."""
    lanes, fewest = g.lanes, g.rule.min_samples_leaf
    low, high = load(lanes.low), load(lanes.high)
    if not any_lane(high - low >= n_buckets):  # what follows gives the same, but takes long
        store(lanes.multiplier, _ONE)
        store(lanes.n_ends, 0)
        return low, high, spread(_ONE), spread(np.int32(0))
    reach = bit_length(g.node.n_rows) - bit_length(fewest) if fewest > 1 else 32
    halvings = leading_zeros(n_buckets - 1) - most(leading_zeros(high - low), 32 - reach)
    n_ends = least(most(halvings, 0), n_buckets >> 2)
    multiplier = multiplier_of(n_buckets - 2 * n_ends, low, high)
    store(lanes.multiplier, multiplier)
    store(lanes.n_ends, n_ends)
    return low, high, multiplier, n_ends


@inner
def windows(g: Grower) -> Window:
    lanes = g.lanes
    return load(lanes.low), load(lanes.high), load(lanes.multiplier), load(lanes.n_ends)


@inner
def windows_of(g: Grower, chosen: Lanes) -> Window:
    """Return the windows of the lanes with these numbers."""
    lanes = g.lanes
    low, high = load_from(lanes.low, chosen), load_from(lanes.high, chosen)
    return low, high, load_from(lanes.multiplier, chosen), load_from(lanes.n_ends, chosen)


@inner
def bucket_of(codes: Lanes, window: Window) -> Lanes:
    low, high, multiplier, n_ends = window
    shift, fewest = leading_zeros(as_int32(multiplier)) - n_ends, 32 - n_ends
    near_low = most(leading_zeros(codes - low >> shift), fewest)
    near_high = most(leading_zeros(high - codes >> shift), fewest)
    return even_bucket_of(codes, low, multiplier) + n_ends + (near_high - near_low)


@inner
def tally_rows(g: Grower, n_slots: int, any_missing: bool, ranked: bool) -> None:
    """Add each row to the tally of its slot. Missing values take slot n_slots."""
    lanes, slots, places = g.lanes, g.histogram.slots, g.histogram.places
    low, _, multiplier, _ = window = windows(g)
    slot_size, numbers, step = g.survey.width * LANES, as_int32(lane_numbers()), lanes.stride
    missing, used = numbers + n_slots * slot_size, used_lanes(g)
    first, merges_codes = 0, any_lane(multiplier < _ONE)
    if n_slots <= 2 and g.survey.first_plain == g.survey.width and not (merges_codes or ranked):
        _tally_sides(g, n_slots)
        return
    while first < g.node.n_rows:
        n, block = least(g.node.n_rows - first, CHUNK_ROWS), lanes.block + first * step
        if ranked:
            _rank_buckets(g)
            for i in range(n):
                place = load(slots + i * LANES) * slot_size + numbers
                store(places + i * LANES, choose(load(block + i * LANES) == 0, missing, place))
        else:
            for i in range(n):
                codes = load(block + i * step) & used
                slot = bucket_of(codes, window) if merges_codes else codes - low
                place = slot * slot_size + numbers
                store(places + i * LANES, choose(codes == 0, missing, place))
        _add_rows(g, first, n, n_slots + any_missing)
        first += n


@inner
def _tally_sides(g: Grower, n_slots: int) -> None:
    """Tally one word a row in registers, where no lane has more than two codes."""
    block, step, words, used = g.lanes.block, g.lanes.stride, g.survey.weights, used_lanes(g)
    low, missing, up_to_low, total = load(g.lanes.low), spread(0), spread(0), 0
    for i in range(g.node.n_rows):
        codes = load(block + i * step) & used
        missing += choose(codes == 0, words[i], 0)
        up_to_low += choose(codes <= low, words[i], 0)
        total += words[i]
    tallies, size = g.histogram.tallies, g.survey.width * LANES
    store(tallies, up_to_low - missing)
    store(tallies + size, total - up_to_low)
    store(tallies + n_slots * size, missing)


@inner
def list_buckets(g: Grower) -> Int32s:
    """Return the buckets of a node of up to CHUNK_ROWS rows, with NO_CODE for missing values."""
    block, buckets, window = g.lanes.block, g.histogram.places, windows(g)
    for i in range(g.node.n_rows):
        codes = load(block + i * LANES)
        store(buckets + i * LANES, choose(codes == 0, NO_CODE, bucket_of(codes, window)))
    return buckets


@inner
def _rank_buckets(g: Grower) -> None:
    """Number the buckets by the rows below them, so that a node of n rows has only n slots."""
    n, buckets, slots = g.node.n_rows, list_buckets(g), g.histogram.slots
    for i in range(0, n, 4):  # four rows at once, to mispredict fewer ends of the inner loop
        at, ranks = buckets + i * LANES, slots + i * LANES
        a, b, c, d = load(at), load(at + LANES), load(at + 2 * LANES), load(at + 3 * LANES)
        below_a = below_b = below_c = below_d = spread(np.int32(0))
        for j in range(n):
            other = load(buckets + j * LANES)
            below_a, below_b = below_a + (other < a), below_b + (other < b)
            below_c, below_d = below_c + (other < c), below_d + (other < d)
        store(ranks, below_a)
        store(ranks + LANES, below_b)
        store(ranks + 2 * LANES, below_c)
        store(ranks + 3 * LANES, below_d)


@inner
def _add_rows(g: Grower, first: int, n: int, n_slots: int) -> None:
    survey, histogram, n_lanes = g.survey, g.histogram, g.lanes.n_lanes
    tallies, places, weights = histogram.tallies, histogram.places, survey.weights + first
    if survey.by_class:
        channel_of, sums = survey.channel_of, tallies + SUMS * LANES
        for output in range(g.targets.n_outputs):
            labels = labels_of(g, output) + first
            for i in range(n):
                _add(sums + channel_of[labels[i]] * LANES, places + i * LANES, n_lanes, weights[i])
    # The weight and the sums that are neither by class nor inside it, and then the rows.
    item = SUMS + survey.n_channels if survey.by_class else WEIGHT
    while item < survey.width:
        _add_item(g, item, amounts_of(g, item, first, histogram.ones), n, n_slots)
        item = most(item + 1, survey.first_plain)


@inner
def amounts_of(g: Grower, item: int, first: int, ones: Int64s) -> Int64s:
    """Return what the node's rows from `first` on add to an item of a tally."""
    survey = g.survey
    counts = survey.counts + first if g.rule.marks_rows else ones
    amounts = survey.entries + ((item - SUMS) * g.planes.size + first)
    amounts = counts if item == SUMS + survey.n_channels else amounts
    return survey.weights + first if item == WEIGHT else amounts


@inner
def _add_item(g: Grower, item: int, amounts: Int64s, n: int, n_slots: int) -> None:
    tallies = g.histogram.tallies + item * LANES
    places = g.histogram.places
    n_lanes = g.lanes.n_lanes
    if n_slots > n_lanes + 1:
        for i in range(n):
            _add(tallies, places + i * LANES, n_lanes, amounts[i])
        return
    # With so few slots it is faster to go through the rows for every two of them.
    size = g.survey.width * LANES
    for pair in range((n_slots + 1) >> 1):
        at = 2 * pair * size
        one = as_int32(lane_numbers()) + at
        in_one, in_next = load(tallies + at), load(tallies + (at + size))
        for i in range(n):
            place = load(places + i * LANES)
            in_one += choose(place == one, amounts[i], 0)
            in_next += choose(place == one + size, amounts[i], 0)
        store(tallies + at, in_one)
        store(tallies + (at + size), in_next)


@inner
def _add(tallies: Int64s, places: Int32s, n_lanes: int, amount: int) -> None:
    for pair in range(LANES // 2):
        tallies[places[2 * pair]] += amount
        tallies[places[2 * pair + 1]] += amount
        if 2 * pair + 2 >= n_lanes:
            break


@inner
def accumulate(g: Grower, n_slots: int) -> None:
    """Turn each slot's tally into that of the left side of its cut, and fill in what was saved."""
    survey = g.survey
    tallies, size, shift = g.histogram.tallies, survey.width * LANES, survey.weight_shift
    if shift:
        running, has_rest = spread(0), survey.has_rest
        for slot in range(n_slots + 1):
            at = tallies + slot * size
            running = choose(slot < n_slots, running, 0) + load(at)
            weight, first = running >> shift, running & ((1 << shift) - 1)
            store(at + WEIGHT * LANES, weight)
            store(at + SUMS * LANES, first)
            if has_rest:
                store(at + (SUMS + 1) * LANES, weight - first)
    for item in range(survey.first_plain, survey.width):
        running, at = spread(0), tallies + item * LANES
        for slot in range(n_slots):
            running += load(at + slot * size)
            store(at + slot * size, running)
    if survey.by_class:
        n_first = survey.first_channels
        for slot in range(n_slots + 1):
            weight, at = spread(0), tallies + slot * size
            for channel in range(n_first):
                weight += load(at + (SUMS + channel) * LANES)
            store(at + WEIGHT * LANES, weight)


@inner
def send_missing_left(g: Grower, n_slots: int) -> None:
    size = g.survey.width * LANES
    for item in range(g.survey.width):
        at = g.histogram.tallies + item * LANES
        missing = load(at + n_slots * size)
        for slot in range(n_slots):
            store(at + slot * size, load(at + slot * size) + missing)

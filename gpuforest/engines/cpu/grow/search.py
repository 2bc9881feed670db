"""Search the drawn columns for a node's best cut: eight at a time, one in each lane.

Categorical columns and random cuts only set a lane's codes. The search is the same.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import choose, least, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import scramble
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    highest,
    lane_numbers,
    load,
    load_from,
    lowest,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import call
from gpuforest.engines.cpu.grow.block import gather
from gpuforest.engines.cpu.grow.rows import in_node
from gpuforest.engines.cpu.grow.scores import (
    NOT_ALLOWED,
    best_cuts,
    best_cuts_by_pairs,
    best_packed_cuts,
)
from gpuforest.engines.cpu.grow.state import LOOSE_ROWS, BestCut, Grower
from gpuforest.engines.cpu.grow.tallies import (
    accumulate,
    bucket_of,
    lay_buckets,
    list_buckets,
    send_missing_left,
    tally_rows,
    windows_of,
)
from gpuforest.engines.problem import COARSE_ROWS

_MOST_RANKED_ROWS = 24
_LOSER = 2**62


def search_columns(g: Grower) -> None:
    steps, lanes = g.steps, g.lanes
    n, first = g.node.n_rows, 0
    while first < lanes.n_drawn and not g.abandoned[0]:
        lanes.columns, lanes.n_lanes = lanes.drawn + first, least(lanes.n_drawn - first, LANES)
        first += LANES
        lanes.stride = lanes.n_lanes if n > LOOSE_ROWS else LANES
        if steps.look_up_block:
            call(steps.look_up_block, g)
        elif steps.order_categories or not (steps.draw_cuts and g.table.values_by_row):
            gather(g)
        store(lanes.n_buckets, buckets_in(g))
        if steps.place_categories:
            call(steps.place_categories, g)
        if steps.order_categories:
            call(steps.order_categories, g)
        if steps.draw_cuts:
            call(steps.draw_cuts, g)
        window = lay_buckets(g, load(lanes.n_buckets))
        n_slots = highest(bucket_of(load(lanes.high), window)) + 1
        any_missing = any_lane(load(lanes.any_missing) > 0)
        if n_slots + any_missing < 2:
            continue
        g.best.any_cut = True
        ranked = n <= least(n_slots, _MOST_RANKED_ROWS)
        packed = steps.allows_all_squares and g.survey.first_plain == g.survey.width
        if ranked and packed and not any_missing:
            ranked, g.best.lane = False, -1
            tops, slots = best_cuts_by_pairs(g, list_buckets(g))
            _take_best(g, tops, slots, 0)
        else:
            g.histogram.n_slots = n if ranked else n_slots
            _try_cuts(g, any_missing, ranked)
        if g.best.lane >= 0:
            _keep_column(g, ranked)


@inner
def buckets_in(g: Grower) -> int:
    return g.rule.coarse_buckets if g.node.n_rows <= COARSE_ROWS else g.rule.fine_buckets


@inner
def _try_cuts(g: Grower, any_missing: bool, ranked: bool) -> None:
    steps, histogram = g.steps, g.histogram
    histogram.n_cuts = histogram.n_slots - 1 + any_missing
    histogram.missing_left = histogram.is_scored = 0
    if steps.score_rows and not ranked:
        call(steps.score_rows, g)
    if not histogram.is_scored:
        tally_rows(g, histogram.n_slots, any_missing, ranked)
    score_lanes(g, any_missing)


@inner
def score_lanes(g: Grower, any_missing: bool) -> None:
    """Score the lanes' cuts in the fastest of three ways, which all give the same bits."""
    steps, histogram, by_rows = g.steps, g.histogram, g.histogram.is_scored
    is_one_word = g.survey.first_plain == g.survey.width
    packed = steps.allows_all_squares and is_one_word
    g.best.lane = -1
    for missing_left in range(1 + any_missing):
        histogram.missing_left, is_last = missing_left, missing_left == any_missing
        if packed:
            tops, slots = best_packed_cuts(g, is_last)
        else:
            if g.survey.count_bits:
                histogram.then_clear = is_last
                call(steps.score_folded, g)
            elif steps.score_bounded and is_one_word:
                histogram.then_clear = is_last
                call(steps.score_bounded, g)
            elif not by_rows:
                _score_tallies(g, is_last)
            elif missing_left:
                call(steps.score_rows, g)
            tops, slots = best_cuts(g)
        _take_best(g, tops, slots, missing_left)


@inner
def _score_tallies(g: Grower, then_clear: bool) -> None:
    steps, histogram = g.steps, g.histogram
    if histogram.missing_left:
        send_missing_left(g, histogram.n_slots)
    else:
        accumulate(g, histogram.n_slots)
    call(steps.score_cuts, g)
    if steps.limit_sizes:
        call(steps.limit_sizes, g)
    if steps.limit_means:
        call(steps.limit_means, g)
    if steps.score_branches:
        call(steps.score_branches, g)
    tallies = histogram.tallies
    for i in range((histogram.n_slots + 1) * g.survey.width * then_clear):
        store(tallies + i * LANES, 0)


@inner
def _take_best(g: Grower, tops: Lanes, slots: Lanes, missing_left: int) -> None:
    """Take the best lane's cut if it beats the best so far."""
    best = g.best
    top = highest(tops)
    if top < best.score or top == NOT_ALLOWED:
        return
    ties = scramble(g.node.key, load(g.lanes.columns))
    winner = lowest(choose(tops == top, ties * LANES + lane_numbers(), _LOSER))
    lane = winner & (LANES - 1)
    slot = highest(choose(lane_numbers() == lane, slots, 0))
    if beats(top, winner >> 3, 2 * slot + missing_left, best):
        best.score, best.tie, best.number = top, winner >> 3, 2 * slot + missing_left
        best.lane = lane
        best.middle = g.histogram.middles[slot * LANES + lane]


@inner
def beats(score: float, tie: int, number: int, best: BestCut) -> bool:
    wins_tie = (tie < best.tie) | ((tie == best.tie) & (number < best.number))
    return (score > best.score) | ((score == best.score) & wins_tie)


@inner
def _keep_column(g: Grower, ranked: bool) -> None:
    """Keep what the split needs of the best lane, before the next columns overwrite it."""
    lanes, best = g.lanes, g.best
    lane, slot, codes, step = best.lane, best.number >> 1, best.codes, lanes.stride
    best.column, best.n_cells = lanes.columns[lane], 0
    best.drawn_threshold = lanes.thresholds[lane]
    block, slots, last = lanes.block + lane, g.histogram.slots + lane, spread(np.int32(0))
    window = windows_of(g, spread(lane))
    for i in range(0, g.node.n_rows, LANES):
        some = load_from(block + i * step, lane_numbers() * step)
        store(codes + i, some)
        if ranked:
            own = load_from(slots + i * LANES, lane_numbers() * LANES)
        else:
            own = bucket_of(some, window)
        last = most(last, choose((own <= slot) & in_node(g, i), some, 0))
    best.last_code = highest(last)
    if g.table.n_categories[best.column]:
        call(g.steps.record_categories, g)

"""Search the drawn columns for a node's best cut: eight at a time, one in each lane.

Categorical columns and random cuts only set a lane's codes. The search is the same.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, choose, least, most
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
from gpuforest.engines.cpu.grow.state import LOOSE_ROWS, Cut, Job
from gpuforest.engines.cpu.grow.tallies import (
    accumulate,
    bucket_of,
    last_code_of,
    multiplier_of,
    send_missing_left,
    tally_rows,
)
from gpuforest.engines.cpu.objectives.many_classes import pays_to_sort
from gpuforest.engines.cpu.objectives.scores import NOT_ALLOWED, best_cuts, best_packed_cuts
from gpuforest.engines.problem import COARSE_ROWS

_MOST_RANKED_ROWS = 24
_LOSER = 2**62


def search_columns(job: Job) -> None:
    n, first = job.node.n_rows, 0
    while first < job.n_drawn and not job.abandoned[0]:
        job.columns, job.n_lanes = job.drawn + first, least(job.n_drawn - first, LANES)
        first += LANES
        job.block_stride = job.n_lanes if n > LOOSE_ROWS else LANES
        if job.order_levels or not (job.draw_cuts and job.values_by_row):
            gather(job)
        store(job.n_buckets, job.coarse_buckets if n <= COARSE_ROWS else job.fine_buckets)
        if job.place_levels:
            call(job.place_levels, job)
        if job.order_levels:
            call(job.order_levels, job)
        if job.draw_cuts:
            call(job.draw_cuts, job)
        low, high = load(job.low), load(job.high)
        multiplier = multiplier_of(load(job.n_buckets), low, high)
        store(job.multiplier, multiplier)
        n_slots = highest(bucket_of(high, low, multiplier)) + 1
        any_missing = any_lane(load(job.any_missing) > 0)
        if n_slots + any_missing < 2:
            continue
        job.found_cut = True
        ranked = n <= least(n_slots, _MOST_RANKED_ROWS)
        job.n_slots = n if ranked else n_slots
        _try_cuts(job, any_missing, ranked)
        if job.best.lane >= 0:
            _keep_column(job, ranked)


@inner
def _try_cuts(job: Job, any_missing: bool, ranked: bool) -> None:
    """Score the block's cuts in the fastest of three ways, which all give the same bits."""
    n_slots = job.n_slots
    job.n_cuts, job.best.lane = n_slots - 1 + any_missing, -1
    packed = job.allows_all_squares and job.first_plain == job.width
    by_sorting = job.score_by_sorting != 0 and not ranked and pays_to_sort(job)
    if not by_sorting:
        tally_rows(job, n_slots, any_missing, ranked)
    for missing_left in range(1 + any_missing):
        job.missing_left, is_last = missing_left, missing_left == any_missing
        if packed:
            tops, slots = best_packed_cuts(job, is_last)
        else:
            if by_sorting:
                call(job.score_by_sorting, job)
            else:
                _score_tallies(job, is_last)
            tops, slots = best_cuts(job)
        _take_best(job, tops, slots, missing_left)


@inner
def _score_tallies(job: Job, then_clear: bool) -> None:
    if job.missing_left:
        send_missing_left(job, job.n_slots)
    else:
        accumulate(job, job.n_slots)
    call(job.score_cuts, job)
    if job.limit_sizes:
        call(job.limit_sizes, job)
    if job.limit_means:
        call(job.limit_means, job)
    if job.score_branches:
        call(job.score_branches, job)
    tallies = job.tallies
    for i in range((job.n_slots + 1) * job.width * then_clear):
        store(tallies + i * LANES, 0)


@inner
def _take_best(job: Job, tops: Lanes, slots: Lanes, missing_left: int) -> None:
    """Take the best lane's cut if it beats the best so far."""
    best = job.best
    top = highest(tops)
    if top < best.score or top == NOT_ALLOWED:
        return
    ties = scramble(job.node.key, load(job.columns))
    winner = lowest(choose(tops == top, ties * LANES + lane_numbers(), _LOSER))
    lane = winner & (LANES - 1)
    slot = highest(choose(lane_numbers() == lane, slots, 0))
    if beats(top, winner >> 3, 2 * slot + missing_left, best):
        best.score, best.tie, best.number = top, winner >> 3, 2 * slot + missing_left
        best.lane = lane
        best.middle = job.middles[slot * LANES + lane]


@inner
def beats(score: float, tie: int, number: int, best: Cut) -> bool:
    wins_tie = (tie < best.tie) | ((tie == best.tie) & (number < best.number))
    return (score > best.score) | ((score == best.score) & wins_tie)


@inner
def _keep_column(job: Job, ranked: bool) -> None:
    """Keep what the split needs of the best lane, before the next columns overwrite it."""
    best = job.best
    lane, slot, codes, step = best.lane, best.number >> 1, job.best_codes, job.block_stride
    best.column = job.columns[lane]
    best.drawn_threshold = job.drawn_thresholds[lane]
    block, slots, last = job.block + lane, job.slots + lane, spread(np.int32(0))
    for i in range(0, job.node.n_rows, LANES):
        some = load_from(block + i * step, lane_numbers() * step)
        store(codes + i, some)
        if ranked:
            left = load_from(slots + i * LANES, lane_numbers() * LANES) <= slot
            last = most(last, choose(left & in_node(job, i), some, 0))
    if ranked:
        best.last_code = highest(last)
    else:
        last_code = last_code_of(slot, as_int(job.low[lane]), job.multiplier[lane])
        best.last_code = least(last_code, job.high[lane])
    if job.n_levels[best.column]:
        call(job.record_levels, job)

"""Score the cuts of eight columns at once. Tally i holds the left side of cut i."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, choose, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    highest,
    load,
    load_from,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.reals import LN_2, own_log, xlogx
from gpuforest.engines.cpu.compiler.structs import Int64s
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Job

GINI, ENTROPY, VARIANCE, POISSON = range(4)
NOT_ALLOWED = -np.inf
_EPSILON = 2.0**-52


def score_squares(job: Job) -> None:
    """Gini and variance."""
    tallies, total, scores = job.tallies, job.total, job.scores
    size, n_channels = job.width * LANES, job.n_channels
    for cut in range(job.n_cuts):
        left = tallies + cut * size
        left_terms = right_terms = spread(0.0)
        for channel in range(n_channels):
            on_left, on_right = _sides(left, total, SUMS + channel)
            left_terms += on_left * on_left
            right_terms += on_right * on_right
        on_left, on_right = _sides(left, total, WEIGHT)
        store(scores + cut * LANES, score_of_squares(left_terms, right_terms, on_left, on_right))


@inner
def score_of_squares(
    left_terms: Lanes, right_terms: Lanes, on_left: Lanes, on_right: Lanes
) -> Lanes:
    product = on_left * on_right
    score = (left_terms * on_right + right_terms * on_left) / product
    return choose(product > 0.0, score, NOT_ALLOWED)


@inner
def best_cuts(job: Job) -> tuple[Lanes, Lanes]:
    """Return each lane's highest score, and the first slot that has it."""
    scores, tops, slots = job.scores, spread(NOT_ALLOWED), spread(0)
    for slot in range(job.n_cuts):
        score = load(scores + slot * LANES)
        tops, slots = most(score, tops), choose(score > tops, slot, slots)
    return tops, slots


@inner
def best_packed_cuts(job: Job, then_clear: bool) -> tuple[Lanes, Lanes]:
    """Do `accumulate`, `score_squares` and `best_cuts` in one pass, on tallies of one word."""
    tallies, size, shift, of_two = job.tallies, job.width * LANES, job.weight_shift, job.n_classes
    weight, first = as_float(job.total[WEIGHT]), as_float(job.total[SUMS])
    missing, kept = tallies + job.n_slots * size, then_clear - 1
    running, tops, slots = load(missing) & -job.missing_left, spread(NOT_ALLOWED), spread(0)
    for slot in range(job.n_cuts):
        tally = load(tallies + slot * size)
        store(tallies + slot * size, tally & kept)
        running += tally
        on_left, left = as_float(running >> shift), as_float(running & ((1 << shift) - 1))
        on_right, right = weight - on_left, first - left
        left_terms, right_terms = left * left, right * right
        if of_two:
            left_terms += (on_left - left) * (on_left - left)
            right_terms += (on_right - right) * (on_right - right)
        score = score_of_squares(left_terms, right_terms, on_left, on_right)
        tops, slots = most(score, tops), choose(score > tops, slot, slots)
    if then_clear:
        store(missing + -size, 0)
        store(missing, 0)
    return tops, slots


def score_logarithms(job: Job) -> None:
    """Entropy and Poisson."""
    whole = _whole(job)
    for cut in range(job.n_cuts):
        left = _tally(job, cut)
        on_left, on_right = _sides(left, job.total, WEIGHT)
        score = side(job, left, job.nothing) + side(job, whole, left)
        store(job.scores + cut * LANES, choose(on_left * on_right > 0.0, score, NOT_ALLOWED))


@inner
def _tally(job: Job, cut: int) -> Int64s:
    return job.tallies + cut * job.width * LANES


@inner
def _whole(job: Job) -> Int64s:
    """Return the node's tally, in every lane."""
    for item in range(job.width):
        store(job.whole + item * LANES, job.total[item])
    return job.whole


@inner
def _sides(left: Int64s, total: Int64s, item: int) -> tuple[Lanes, Lanes]:
    on_left = load(left + item * LANES)
    return as_float(on_left), as_float(total[item] - on_left)


@inner
def _between(upper: Int64s, lower: Int64s, item: int) -> Lanes:
    return as_float(load(upper + item * LANES) - load(lower + item * LANES))


@inner
def side(job: Job, upper: Int64s, lower: Int64s) -> Lanes:
    """Return the `side` of the rows that are in one tally and not in the other."""
    weight, terms = _between(upper, lower, WEIGHT), spread(0.0)
    for channel in range(job.n_channels):
        s = _between(upper, lower, SUMS + channel)
        if job.criterion == ENTROPY:
            terms += xlogx(s)
        elif job.criterion == POISSON:
            terms += choose(s > 0.0, s * own_log(s / weight), NOT_ALLOWED)
        else:
            terms += s * s
    if job.criterion == ENTROPY:
        return terms - job.n_outputs * xlogx(weight)
    return terms if job.criterion == POISSON else terms / weight


@inner
def _is_big_enough(job: Job, upper: Int64s, lower: Int64s) -> Lanes:
    lightest = (job.min_weight_fraction_leaf * job.root_weight) * job.unit
    enough = _between(upper, lower, WEIGHT) >= lightest
    if job.counts_rows:
        enough &= _between(upper, lower, job.width - 1) >= job.min_samples_leaf
    return enough


def limit_sizes(job: Job) -> None:
    """Rule out the cuts that leave a side too few rows, or too little weight."""
    whole = _whole(job)
    for cut in range(job.n_cuts):
        left, score = _tally(job, cut), job.scores + cut * LANES
        allowed = _is_big_enough(job, left, job.nothing) & _is_big_enough(job, whole, left)
        store(score, choose(allowed, load(score), NOT_ALLOWED))


def limit_means(job: Job) -> None:
    """Rule out the cuts that break a monotonic constraint."""
    direction, node = load_from(job.monotonic, load(job.columns)), job.node
    for cut in range(job.n_cuts):
        left_weight, right_weight = _sides(_tally(job, cut), job.total, WEIGHT)
        left, right = _sides(_tally(job, cut), job.total, SUMS + (job.n_classes > 0))
        left, right = left / left_weight, right / right_weight
        if not job.n_classes:
            left, right = job.lows[0] + left / job.scale, job.lows[0] + right / job.scale
        lesser, greater = choose(direction > 0, left, right), choose(direction > 0, right, left)
        in_order = (node.floor <= lesser) & (lesser <= greater) & (greater <= node.ceiling)
        score = job.scores + cut * LANES
        store(score, choose(in_order | (direction == 0), load(score), NOT_ALLOWED))
        store(job.middles + cut * LANES, left * 0.5 + right * 0.5)


def score_branches(job: Job) -> None:
    """Give each categorical lane its one multiway candidate, as cut 0."""
    whole, below, score = _whole(job), job.nothing, spread(0.0)
    for slot in range(job.n_cuts + 1):
        up_to = _tally(job, slot) if slot < job.n_cuts else whole
        branch = choose(_is_big_enough(job, up_to, below), side(job, up_to, below), NOT_ALLOWED)
        score = choose(_between(up_to, below, WEIGHT) > 0.0, score + branch, score)
        below = up_to
    categorical = load_from(job.n_levels, load(job.columns)) > 0
    score = choose(load(job.high) > load(job.low), score, NOT_ALLOWED)
    for cut in range(job.n_cuts):
        at = job.scores + cut * LANES
        store(at, choose(categorical, score, load(at)))
        score = spread(NOT_ALLOWED)


def check_gain(job: Job) -> None:
    """Drop the best cut if it gains less than min_impurity_decrease."""
    gain = job.best.score - highest(side(job, _whole(job), job.nothing))
    if job.criterion == ENTROPY:
        gain /= LN_2
    elif job.criterion == POISSON:
        gain /= job.scale
    elif job.criterion == VARIANCE:
        gain = gain / job.scale / job.scale
    gain = gain / job.unit / (job.n_outputs * job.root_weight)
    if not gain + _EPSILON >= job.min_impurity_decrease:
        job.best.score = NOT_ALLOWED

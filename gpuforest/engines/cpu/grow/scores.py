"""Score the cuts of eight columns at once. Tally i holds the left side of cut i."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, as_int32, bit_length, choose, least, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import LOW_32
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    any_lane,
    highest,
    load,
    load_from,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.objectives.parts import GrowthStep, ScoreSide

NOT_ALLOWED = -np.inf
_EPSILON = 2.0**-52


@inner
def between(upper: Int64s, lower: Int64s, item: int) -> Lanes:
    """Return an item's sum over the rows that are in one tally and not in the other."""
    return as_float(load(upper + item * LANES) - load(lower + item * LANES))


@inner
def _sides(left: Int64s, total: Int64s, item: int) -> tuple[Lanes, Lanes]:
    on_left = load(left + item * LANES)
    return as_float(on_left), as_float(total[item] - on_left)


@inner
def _tally(g: Grower, cut: int) -> Int64s:
    return g.histogram.tallies + cut * g.survey.width * LANES


@inner
def _whole(g: Grower) -> Int64s:
    """Return the node's tally, in every lane."""
    for item in range(g.survey.width):
        store(g.histogram.whole + item * LANES, g.survey.total[item])
    return g.histogram.whole


@inner
def best_cuts(g: Grower) -> tuple[Lanes, Lanes]:
    """Return each lane's highest score, and the first slot that has it."""
    scores, tops, slots = g.histogram.scores, spread(NOT_ALLOWED), spread(0)
    for slot in range(g.histogram.n_cuts):
        score = load(scores + slot * LANES)
        tops, slots = most(score, tops), choose(score > tops, slot, slots)
    return tops, slots


@functools.cache
def cut_scorer(score_side: ScoreSide) -> GrowthStep:
    def score_cuts(g: Grower) -> None:
        scores, nothing, whole = g.histogram.scores, g.histogram.nothing, _whole(g)
        for cut in range(g.histogram.n_cuts):
            left = _tally(g, cut)
            # Read as `score_side` reads them, so that each weight is converted only once.
            has_both = between(left, nothing, WEIGHT) * between(whole, left, WEIGHT) > 0.0
            score = score_side(g, left, nothing) + score_side(g, whole, left)
            store(scores + cut * LANES, choose(has_both, score, NOT_ALLOWED))

    return score_cuts


@inner
def side_by_squares(g: Grower, upper: Int64s, lower: Int64s) -> Lanes:
    """The `score_side` that has faster forms: `score_squares` and `best_packed_cuts`."""
    terms = spread(0.0)
    for channel in range(g.survey.n_channels):
        s = between(upper, lower, SUMS + channel)
        terms += s * s
    return terms / between(upper, lower, WEIGHT)


def score_squares(g: Grower) -> None:
    survey, histogram = g.survey, g.histogram
    tallies, total, scores = histogram.tallies, survey.total, histogram.scores
    size, n_channels = survey.width * LANES, survey.n_channels
    for cut in range(histogram.n_cuts):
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
def _score_one_channel(
    on_left: Lanes, left: Lanes, on_right: Lanes, right: Lanes, has_rest: int
) -> Lanes:
    left_terms, right_terms = left * left, right * right
    if has_rest:
        left_terms += (on_left - left) * (on_left - left)
        right_terms += (on_right - right) * (on_right - right)
    return score_of_squares(left_terms, right_terms, on_left, on_right)


@inner
def _packing(g: Grower) -> tuple[float, float, int, int]:
    survey = g.survey
    weight, first = as_float(survey.total[WEIGHT]), as_float(survey.total[SUMS])
    return weight, first, survey.weight_shift, survey.has_rest


@inner
def _score_word(word: Lanes, whole: tuple[float, float, int, int]) -> Lanes:
    """Score the cut whose left side is this tally of one word. `whole` is from `_packing`."""
    weight, first, shift, has_rest = whole
    on_left, left = as_float(word >> shift), as_float(word & ((1 << shift) - 1))
    return _score_one_channel(on_left, left, weight - on_left, first - left, has_rest)


@inner
def best_packed_cuts(g: Grower, then_clear: bool) -> tuple[Lanes, Lanes]:
    """Do `accumulate`, `score_squares` and `best_cuts` in one pass, on tallies of one word."""
    histogram, whole = g.histogram, _packing(g)
    tallies, size = histogram.tallies, g.survey.width * LANES
    missing, kept = tallies + histogram.n_slots * size, then_clear - 1
    running, tops, slots = load(missing) & -histogram.missing_left, spread(NOT_ALLOWED), spread(0)
    for slot in range(histogram.n_cuts):
        tally = load(tallies + slot * size)
        store(tallies + slot * size, tally & kept)
        running += tally
        score = _score_word(running, whole)
        tops, slots = most(score, tops), choose(score > tops, slot, slots)
    if then_clear:
        store(missing + -size, 0)
        store(missing, 0)
    return tops, slots


@inner
def best_cuts_by_pairs(g: Grower, buckets: Int32s) -> tuple[Lanes, Lanes]:
    """Do the same for a few rows, none missing, with no tallies: try the cut after each row."""
    n, words, whole = g.node.n_rows, g.survey.weights, _packing(g)
    tops, slots = spread(NOT_ALLOWED), spread(0)
    for i in range(0, n, 2):  # two at once, to mispredict fewer ends of the inner loop
        one, other = load(buckets + i * LANES), load(buckets + least(i + 1, n - 1) * LANES)
        up_to_one = up_to_other = spread(0)
        for j in range(n):
            bucket = load(buckets + j * LANES)
            up_to_one += choose(bucket <= one, words[j], 0)
            up_to_other += choose(bucket <= other, words[j], 0)
        tops, slots = _better(tops, slots, _score_word(up_to_one, whole), one)
        tops, slots = _better(tops, slots, _score_word(up_to_other, whole), other)
    return tops, slots


@inner
def _better(tops: Lanes, slots: Lanes, score: Lanes, slot: Lanes) -> tuple[Lanes, Lanes]:
    wins = (score > tops) | ((score == tops) & (slot < slots))
    return most(score, tops), choose(wins, slot, slots)


def fold_counts(g: Grower) -> None:
    """Count the rows in the one word that a row adds, if it has room, so one addition serves all.

    Where rows are marked they each weigh 1, so it is enough to count the marks.
    """
    survey, n = g.survey, g.node.n_rows
    shift, bits, weights = survey.weight_shift, bit_length(n), survey.weights
    is_one_word = shift > 0 and survey.first_plain == survey.width - 1
    fits = is_one_word and bit_length(survey.total[WEIGHT]) + shift + bits < 64
    survey.count_bits = bits if fits else 0
    if fits:
        survey.weight_shift, survey.width = shift + bits, survey.width - 1
        for i in range(0, n, LANES):
            counted = load(survey.counts + i) >> 32 if g.rule.marks_rows else spread(1)
            store(weights + i, load(weights + i) << bits | counted)


def score_folded(g: Grower) -> None:
    """Do `accumulate`, `score_squares` and `limit_sizes` in one pass, after `fold_counts`."""
    survey, histogram, n, fewest = g.survey, g.histogram, g.node.n_rows, fewest_rows(g)
    tallies, size, scores = histogram.tallies, survey.width * LANES, histogram.scores
    shift, bits, has_rest = survey.weight_shift, survey.count_bits, survey.has_rest
    weight, first = as_float(survey.total[WEIGHT]), as_float(survey.total[SUMS])
    n_marks, each = survey.total[survey.width] >> 32, g.rule.min_samples_leaf * g.rule.marks_rows
    missing, kept = tallies + histogram.n_slots * size, histogram.then_clear - 1
    running = load(missing) & -histogram.missing_left
    for slot in range(histogram.n_cuts):
        tally = load(tallies + slot * size)
        store(tallies + slot * size, tally & kept)
        running += tally
        whole, counted = as_int32(running >> shift), as_int32(running) & ((1 << bits) - 1)
        rows = whole if each else counted
        allowed = least(rows, n - rows) >= fewest
        if each:
            allowed &= least(_fewer(counted, rows), _fewer(n_marks - counted, n - rows)) >= each
        on_left, left = as_float(whole), as_float((running & ((1 << shift) - 1)) >> bits)
        score = _score_one_channel(on_left, left, weight - on_left, first - left, has_rest)
        store(scores + slot * LANES, choose(allowed, score, NOT_ALLOWED))
    if histogram.then_clear:
        store(missing + -size, 0)
        store(missing, 0)


@inner
def fewest_rows(g: Grower) -> int:
    """Return how many rows each side of a cut needs."""
    return most(g.rule.min_samples_leaf, g.node.n_rows * g.rule.min_share >> 32)


@inner
def _fewer(marks: Any, rows: Any) -> Any:
    """Return the rows with a mark or those without, whichever are fewer."""
    return least(marks, rows - marks)


@inner
def _is_big_enough(g: Grower, upper: Int64s, lower: Int64s) -> Lanes:
    lightest = (g.rule.min_weight_fraction_leaf * g.tree.root_weight) * g.survey.unit
    enough = between(upper, lower, WEIGHT) >= lightest
    if g.rule.counts_rows:
        last = (g.survey.width - 1) * LANES
        counts = load(upper + last) - load(lower + last)
        enough &= counts & LOW_32 >= fewest_rows(g)
        if g.rule.marks_rows:
            enough &= _fewer(counts >> 32, counts & LOW_32) >= g.rule.min_samples_leaf
    return enough


def limit_sizes(g: Grower) -> None:
    """Rule out the cuts that leave a side too few rows, or too little weight."""
    histogram, whole = g.histogram, _whole(g)
    for cut in range(histogram.n_cuts):
        left, score = _tally(g, cut), histogram.scores + cut * LANES
        allowed = _is_big_enough(g, left, histogram.nothing) & _is_big_enough(g, whole, left)
        store(score, choose(allowed, load(score), NOT_ALLOWED))


@inner
def _bound_cut(g: Grower, cut: int, score: Lanes, left: Lanes, right: Lanes, signs: Lanes) -> None:
    """Store the score, unless the sides' means of the last channel break a monotonic constraint."""
    node, survey, histogram = g.node, g.survey, g.histogram
    if not g.targets.has_classes:
        low, scale = survey.lows[survey.n_channels - 1], survey.scale
        left, right = low + left / scale, low + right / scale
    lesser, greater = choose(signs > 0, left, right), choose(signs > 0, right, left)
    in_order = (node.floor <= lesser) & (lesser <= greater) & (greater <= node.ceiling)
    store(histogram.scores + cut * LANES, choose(in_order | (signs == 0), score, NOT_ALLOWED))
    store(histogram.middles + cut * LANES, left * 0.5 + right * 0.5)


def limit_means(g: Grower) -> None:
    """Rule out the cuts that break a monotonic constraint."""
    survey, signs = g.survey, load_from(g.rule.monotonic, load(g.lanes.columns))
    for cut in range(g.histogram.n_cuts):
        left_weight, right_weight = _sides(_tally(g, cut), survey.total, WEIGHT)
        left, right = _sides(_tally(g, cut), survey.total, SUMS + survey.n_channels - 1)
        score = load(g.histogram.scores + cut * LANES)
        _bound_cut(g, cut, score, left / left_weight, right / right_weight, signs)


def score_bounded(g: Grower) -> None:
    """Do `accumulate`, `score_squares` and `limit_means` in one pass, on tallies of one word."""
    survey, histogram = g.survey, g.histogram
    tallies, size, shift = histogram.tallies, survey.width * LANES, survey.weight_shift
    weight, first = as_float(survey.total[WEIGHT]), as_float(survey.total[SUMS])
    missing, kept = tallies + histogram.n_slots * size, histogram.then_clear - 1
    signs, has_rest = load_from(g.rule.monotonic, load(g.lanes.columns)), survey.has_rest
    running, is_bound = load(missing) & -histogram.missing_left, any_lane(signs * signs > 0)
    for slot in range(histogram.n_cuts):
        tally = load(tallies + slot * size)
        store(tallies + slot * size, tally & kept)
        running += tally
        on_left, left = as_float(running >> shift), as_float(running & ((1 << shift) - 1))
        on_right, right = weight - on_left, first - left
        score = _score_one_channel(on_left, left, on_right, right, has_rest)
        if not is_bound:
            store(histogram.scores + slot * LANES, score)
            continue
        if has_rest:
            left, right = on_left - left, on_right - right
        _bound_cut(g, slot, score, left / on_left, right / on_right, signs)
    if histogram.then_clear:
        store(missing + -size, 0)
        store(missing, 0)


@functools.cache
def branch_scorer(score_side: ScoreSide) -> GrowthStep:
    def score_branches(g: Grower) -> None:
        """Give each categorical lane its one multiway candidate, as cut 0."""
        lanes, histogram = g.lanes, g.histogram
        whole, below, score = _whole(g), histogram.nothing, spread(0.0)
        for slot in range(histogram.n_cuts + 1):
            up_to = _tally(g, slot) if slot < histogram.n_cuts else whole
            branch = choose(
                _is_big_enough(g, up_to, below), score_side(g, up_to, below), NOT_ALLOWED
            )
            score = choose(between(up_to, below, WEIGHT) > 0.0, score + branch, score)
            below = up_to
        categorical = load_from(g.table.n_categories, load(lanes.columns)) > 0
        score = choose(load(lanes.high) > load(lanes.low), score, NOT_ALLOWED)
        for cut in range(histogram.n_cuts):
            at = histogram.scores + cut * LANES
            store(at, choose(categorical, score, load(at)))
            score = spread(NOT_ALLOWED)

    return score_branches


@functools.cache
def gain_checker(
    score_side: ScoreSide, unscale_gain: Callable[[Grower, float], float]
) -> GrowthStep:
    def check_gain(g: Grower) -> None:
        """Drop the best cut if it gains less than min_impurity_decrease."""
        gain = g.best.score - highest(score_side(g, _whole(g), g.histogram.nothing))
        gain = unscale_gain(g, gain) / g.survey.unit / (g.targets.n_outputs * g.tree.root_weight)
        g.best.gain = gain
        if not gain + _EPSILON >= g.rule.min_impurity_decrease:
            g.best.score = NOT_ALLOWED

    return check_gain

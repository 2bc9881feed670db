"""The Gini impurity.

With many classes it does without a tally per class: it goes through a column's rows by bucket, and
updates the squares. Tallies cost buckets times classes, and this costs only rows. It gives the same
bits while every sum of squares is a whole number that float64 holds, as the order of its terms then
cannot matter.
"""

from gpuforest.engines.cpu.compiler.bits import as_float, as_int, choose
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import LOW_32
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_numbers, load, load_from, spread, store
from gpuforest.engines.cpu.grow.rows import labels_of
from gpuforest.engines.cpu.grow.scores import (
    NOT_ALLOWED,
    fewest_rows,
    score_of_squares,
    side_by_squares,
)
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.grow.tallies import bucket_of, windows_of
from gpuforest.engines.cpu.objectives.classes import (
    class_room,
    make_room,
    summarise_classes,
    survey_classes,
)
from gpuforest.engines.cpu.objectives.parts import GrowthStep, ObjectiveParts

_FEWEST_CLASSES = 16  # with no more than this, sorting never pays
_MOST_WEIGHT = 2**26
_ROW_COST = 2  # in one lane, where a class costs 1 in each slot of the tallies
# What `tallies` holds here, for the cut after each slot. An empty slot's cut repeats a lower one.
_WEIGHT, _ROWS, _LEFT_TERMS, _RIGHT_TERMS, _WIDTH = range(0, 5 * LANES, LANES)


@inner
def unscale_gain(g: Grower, gain: float) -> float:
    return gain


def row_scorer(g: Grower) -> GrowthStep | None:
    has_many = g.targets.n_outputs == 1 and g.targets.class_start[1] > _FEWEST_CLASSES
    needs_tallies = g.task.real_weights or g.rule.min_weight_fraction_leaf or g.rule.multiway
    return score_by_sorting if has_many and not needs_tallies else None


def score_by_sorting(g: Grower) -> None:
    survey, histogram, n, fewest = g.survey, g.histogram, g.node.n_rows, fewest_rows(g)
    pays = (
        _ROW_COST * g.lanes.n_lanes * (n + histogram.n_slots)
        < survey.n_channels * histogram.n_slots
    )
    histogram.is_scored = pays and survey.by_class > 0 and survey.total[WEIGHT] <= _MOST_WEIGHT
    if not histogram.is_scored:
        return
    for lane in range(g.lanes.n_lanes):
        _sort_rows(g, lane)
        _add_up_squares(g, lane)
    weight = as_float(survey.total[WEIGHT])
    for cut in range(histogram.n_cuts):
        at = histogram.tallies + cut * _WIDTH
        on_left, rows = as_float(load(at + _WEIGHT)), load(at + _ROWS)
        left, right = as_float(load(at + _LEFT_TERMS)), as_float(load(at + _RIGHT_TERMS))
        score = score_of_squares(left, right, on_left, weight - on_left)
        allowed = (rows >= fewest) & (n - rows >= fewest)
        store(histogram.scores + cut * LANES, choose(allowed, score, NOT_ALLOWED))
    for i in range(0, (histogram.n_slots + 1) * _WIDTH, LANES):
        store(histogram.tallies + i, 0)


@inner
def _sort_rows(g: Grower, lane: int) -> None:
    """Fill `sorted_rows` with slot << 48 | channel << 32 | weight, by a counting sort."""
    lanes, histogram = g.lanes, g.histogram
    n, codes, step, starts = g.node.n_rows, lanes.block + lane, lanes.stride, histogram.places
    slots, window = class_room(g.own).slots, windows_of(g, spread(lane))
    missing = 0 if histogram.missing_left else histogram.n_slots
    for i in range(0, n, LANES):
        some = load_from(codes + i * step, lane_numbers() * step)
        store(slots + i, choose(some == 0, missing, bucket_of(some, window)))
    for slot in range(histogram.n_slots + 2):
        starts[slot] = 0
    for i in range(n):
        starts[slots[i] + 1] += 1
    for slot in range(histogram.n_slots):
        starts[slot + 1] += starts[slot]
    labels, channel_of, weights = labels_of(g, 0), g.survey.channel_of, g.survey.weights
    rows = class_room(g.own).sorted_rows
    for i in range(n):
        slot = as_int(slots[i])
        rows[starts[slot]] = slot << 48 | as_int(channel_of[labels[i]]) << 32 | weights[i]
        starts[slot] += 1


@inner
def _add_up_squares(g: Grower, lane: int) -> None:
    on_left, rows = class_room(g.own).sums, class_room(g.own).sorted_rows
    totals, n_channels, tallies = g.survey.total + SUMS, g.survey.n_channels, g.histogram.tallies
    weight = left_terms = right_terms = 0
    for channel in range(n_channels):
        right_terms += totals[channel] * totals[channel]
    for i in range(g.node.n_rows):
        at = tallies + ((rows[i] >> 48) * _WIDTH + lane)
        channel, w = rows[i] >> 32 & 0xFFFF, rows[i] & LOW_32
        before = on_left[channel]
        on_left[channel] = before + w
        weight += w
        left_terms += w * (2 * before + w)
        right_terms -= w * (2 * (totals[channel] - before) - w)
        at[_WEIGHT], at[_ROWS] = weight, i + 1
        at[_LEFT_TERMS], at[_RIGHT_TERMS] = left_terms, right_terms
    for channel in range(n_channels):
        on_left[channel] = 0


PARTS = ObjectiveParts(
    make_room, survey_classes, side_by_squares, unscale_gain, summarise_classes, row_scorer
)

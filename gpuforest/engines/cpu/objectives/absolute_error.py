"""The absolute error.

A node clips its targets at a multiple of their median distance from their median, and cuts are
scored by their variance. Splits note their medians and errors, as leaves do.
"""

import math

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, choose, least, most, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    highest,
    lane_sum,
    load,
    lowest,
    spread,
)
from gpuforest.engines.cpu.compiler.structs import Floats, Struct, cast_to, pointer_as, struct
from gpuforest.engines.cpu.grow.rows import in_node, target_range, targets_at, weights_at
from gpuforest.engines.cpu.grow.state import WEIGHT, Grower
from gpuforest.engines.cpu.objectives import means, variance
from gpuforest.engines.cpu.objectives.weights import add_leaf, weigh_finely, weigh_rows
from gpuforest.engines.problem import TOP_TARGET
from gpuforest.model.forest import LEAF_ERROR, SPLIT_ERROR, SPLIT_MEDIANS

# That multiple rises with the node's rows, among which outliers average out and a real tail shows.
_LEAST_REACH, _MOST_REACH = 2.5, 10.0


@struct
class Clips(Struct):
    """By output. The lower ends are `survey.lows`."""

    highs: Floats
    scales: Floats


clips_of = cast_to(Clips)


def make_room(g: Grower) -> None:
    means.make_room(g)
    g.own = Clips()
    g.own.reserve(np.empty, highs=g.targets.n_outputs, scales=g.targets.n_outputs)


def survey_clipped(g: Grower) -> None:
    survey, clips, n_outputs = g.survey, clips_of(g.own), g.targets.n_outputs
    survey.pure = _find_ranges(g)
    if survey.pure:
        return
    notes = _next_split(g)  # which a leaf leaves to be overwritten
    unit, total = weigh_finely(g)
    notes[SPLIT_ERROR] = _summarise(g, unit, total, notes + SPLIT_MEDIANS)
    weigh_rows(g)
    widest = 0.0
    for output in range(n_outputs):
        if survey.lows[output] < clips.highs[output]:
            _narrow(g, output, notes[SPLIT_MEDIANS + output])
        widest = most(widest, _width(g, output))
    for output in range(n_outputs):
        # An output's gains then grow with its width, as those in absolute error do.
        clips.scales[output] = (
            TOP_TARGET / widest * (math.sqrt(widest) / math.sqrt(_width(g, output)))
        )
    survey.scale = clips.scales[0]
    _fill_channels(g)


def summarise_medians(g: Grower) -> None:
    grown, n_outputs = g.grown, g.targets.n_outputs
    leaf = grown.n_leaves
    _find_ranges(g)
    unit, total = add_leaf(g)
    _notes(g, leaf)[LEAF_ERROR] = _summarise(g, unit, total, grown.values + leaf * n_outputs)
    for place in range(SPLIT_ERROR, SPLIT_MEDIANS + n_outputs):
        _next_split(g)[place] = 0.0  # as a tree has one split less than leaves


@inner
def _notes(g: Grower, row: int) -> Floats:
    table = pointer_as(g.grown.leaf_deviation, np.float64)
    return table + row * (SPLIT_MEDIANS + g.targets.n_outputs)


@inner
def _next_split(g: Grower) -> Floats:
    return _notes(g, g.grown.n_splits + g.grown.n_trees)


@inner
def _find_ranges(g: Grower) -> bool:
    """Open the clips to the targets' ranges, and return whether the node is pure."""
    pure = True
    for output in range(g.targets.n_outputs):
        low, high = target_range(g, output)
        g.survey.lows[output], clips_of(g.own).highs[output] = low, high
        pure &= low == high
    return pure


@inner
def _width(g: Grower, output: int) -> float:
    return most(clips_of(g.own).highs[output] - g.survey.lows[output], 1e-300)


@inner
def _clipped(g: Grower, output: int, i: int) -> Lanes:
    low, clips = g.survey.lows[output], clips_of(g.own)
    y = least(most(targets_at(g, output, i, low), low), clips.highs[output])
    return rint((y - low) * clips.scales[output])


_fill_channels = means.channel_filler(_clipped)


@inner
def _narrow(g: Grower, output: int, median: float) -> None:
    """Move an output's clips in from its extremes."""
    lows, highs, total = g.survey.lows, clips_of(g.own).highs, g.survey.total[WEIGHT]
    if g.task.real_weights:  # which the search rounds more coarsely
        median = _find_median(g, output, np.nan, lows[output], highs[output], total)
    furthest = most(highs[output] - median, median - lows[output])
    distance = _find_median(g, output, median, 0.0, furthest, total)
    if distance == 0.0:
        nearest = spread(furthest)
        for i in range(0, g.node.n_rows, LANES):
            some = _distances(g, output, i, median)
            nearest = least(nearest, choose(some > 0.0, some, furthest))
        distance = lowest(nearest)
    reach = least(most(math.sqrt(g.node.n_rows) * 0.25, _LEAST_REACH), _MOST_REACH) * distance
    lows[output] = most(lows[output], median - reach)
    highs[output] = least(highs[output], median + reach)


@inner
def _distances(g: Grower, output: int, i: int, median: float) -> Lanes:
    y = targets_at(g, output, i, median)
    return most(y - median, median - y)


@inner
def _summarise(g: Grower, unit: float, total: int, medians: Floats) -> float:
    """Write the node's medians, and return its mean absolute error about them."""
    errors = 0.0
    for output in range(g.targets.n_outputs):
        low, high = g.survey.lows[output], clips_of(g.own).highs[output]
        medians[output] = median = _find_median(g, output, np.nan, low, high, total)
        if low < high:
            sums = spread(0)
            for i in range(0, g.node.n_rows, LANES):
                fractions = _distances(g, output, i, median) / (high - low)
                sums += rint(weights_at(g, i) * unit * fractions)
            errors += (high - low) * (as_float(lane_sum(sums)) / as_float(total))
    return errors / g.targets.n_outputs


@inner
def _find_median(
    g: Grower, output: int, centre: float, low: float, high: float, total: int
) -> float:
    """Bisect between bounds on the targets, or on their distances from a centre that is no NaN."""
    while low < high:
        guess = low * 0.5 + high * 0.5
        guess = guess if guess < high else low
        weight, under, over = spread(0), spread(low), spread(high)
        for i in range(0, g.node.n_rows, LANES):
            if math.isnan(centre):
                x = targets_at(g, output, i, high)
            else:
                x = choose(in_node(g, i), _distances(g, output, i, centre), high)
            is_under = x <= guess
            weight += choose(is_under, load(g.survey.weights + i), 0)
            under = most(under, choose(is_under, x, low))
            over = least(over, choose(is_under, high, x))
        excess = 2 * lane_sum(weight) - total
        if excess == 0:
            return highest(under) * 0.5 + lowest(over) * 0.5
        low, high = (low, highest(under)) if excess > 0 else (lowest(over), high)
    return low


PARTS = variance.PARTS._replace(
    make_room=make_room, survey=survey_clipped, summarise_leaf=summarise_medians
)

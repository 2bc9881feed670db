"""Objectives of means: a channel for each output, and leaves that hold the outputs' means."""

import math
from collections.abc import Callable

import numpy as np

from gpuforest.engines.cpu.compiler.bits import least, most, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, Lanes, lane_sum, load, spread, store
from gpuforest.engines.cpu.grow.rows import target_range, targets_at, weights_at
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.objectives.parts import GrowthStep
from gpuforest.engines.cpu.objectives.weights import add_leaf, set_channels, shift_for, weigh_rows
from gpuforest.engines.problem import TOP_TARGET

_SMALLEST_FLOAT32 = 2.0**-126


def make_room(g: Grower) -> None:
    n_outputs = g.targets.n_outputs
    g.survey.reserve(np.empty, entries=n_outputs * g.planes.size, lows=n_outputs)


def channel_filler(whole_targets: Callable[[Grower, int, int], Lanes]) -> GrowthStep:
    """Return the `inner` function that ends a survey, after `weigh_rows`. Twin of amounts.cuh.

    The `inner` function `whole_targets(g, output, i)` gives rows i:i + LANES as integers from 0 to
    TOP_TARGET, and any integers past the node's end. It may not read `survey.weights`.
    """

    @inner
    def fill_channels(g: Grower) -> None:
        survey, n, n_outputs = g.survey, g.node.n_rows, g.targets.n_outputs
        set_channels(g, n_outputs)
        survey.weight_shift = shift = shift_for(survey.total[WEIGHT], TOP_TARGET)
        survey.first_plain = SUMS + 1 if shift else WEIGHT
        for output in range(n_outputs - 1, -1, -1):  # the first changes `weights`
            weights, entries = survey.weights, survey.entries + output * g.planes.size
            total = spread(0)
            for i in range(0, n, LANES):
                weight = load(weights + i)
                some = weight * whole_targets(g, output, i)
                if shift and output == 0:
                    store(weights + i, weight << shift | some)
                else:
                    store(entries + i, some)
                total += some
            survey.total[SUMS + output] = lane_sum(total)

    return fill_channels


def mean_survey(from_zero: bool) -> GrowthStep:
    """Return a survey that rescales the targets to 0..TOP_TARGET, from their lowest or from zero.

    From zero, no positive target becomes 0.
    """
    fill_channels = _fill_from_zero if from_zero else _fill_from_lowest

    def survey_means(g: Grower) -> None:
        survey, widest, pure = g.survey, 0.0, True
        for output in range(g.targets.n_outputs):
            low, high = target_range(g, output)
            pure &= low == high
            survey.lows[output] = 0.0 if from_zero else low
            widest = most(widest, high - survey.lows[output])
        survey.pure = pure
        if not pure:
            survey.scale = TOP_TARGET / most(widest, 1e-300)
            weigh_rows(g)
            fill_channels(g)

    return survey_means


@inner
def _from_lowest(g: Grower, output: int, i: int) -> Lanes:
    low = g.survey.lows[output]
    return rint((targets_at(g, output, i, low) - low) * g.survey.scale)


@inner
def _from_zero(g: Grower, output: int, i: int) -> Lanes:
    y = targets_at(g, output, i, 0.0)
    return most(rint(y * g.survey.scale), y > 0.0)


_fill_from_lowest, _fill_from_zero = channel_filler(_from_lowest), channel_filler(_from_zero)


def mean_summary(
    impurity_term: Callable[[Lanes, Lanes, float], Lanes], impurity_of: Callable[..., float]
) -> GrowthStep:
    """Return the step that adds a leaf, given two `inner` functions.

    A target y lies a fraction u of the way from the leaf's lowest to its highest.
    `impurity_term(y, u, high)` is from 0 to 1. `impurity_of(term, u, y, span, high)` gets means.
    """

    def summarise_means(g: Grower) -> None:
        grown, n_outputs = g.grown, g.targets.n_outputs
        leaf, impurities = grown.n_leaves, 0.0
        unit, total = add_leaf(g)
        for output in range(n_outputs):
            low, high = target_range(g, output)
            mean, span = low, high - low
            if low < high:
                fractions = terms = spread(0)
                for i in range(0, g.node.n_rows, LANES):
                    v, y = weights_at(g, i) * unit, targets_at(g, output, i, low)
                    u = (y - low) / span
                    fractions += rint(v * u)
                    terms += rint(v * impurity_term(y, u, high))
                fraction = lane_sum(fractions) / total
                mean = least(low + span * fraction, high)
                impurities += impurity_of(lane_sum(terms) / total, fraction, mean, span, high)
            grown.values[leaf * n_outputs + output] = mean
        deviation = math.sqrt(impurities / n_outputs) if impurities else 0.0
        grown.leaf_deviation[leaf] = deviation if deviation >= _SMALLEST_FLOAT32 else 0.0

    return summarise_means

"""Objectives of means: a channel for each output, and leaves that hold the outputs' means."""

import math
from collections.abc import Callable

import numpy as np

from gpuforest.engines.cpu.compiler.bits import least, most, rint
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


def mean_survey(from_zero: bool) -> GrowthStep:
    """Return a survey that rescales the targets to 0..TOP_TARGET, from their lowest or from zero.

    From zero, no positive target becomes 0.
    """

    def survey_means(g: Grower) -> None:
        survey, n, n_outputs = g.survey, g.node.n_rows, g.targets.n_outputs
        widest, pure = 0.0, True
        for output in range(n_outputs):
            low, high = target_range(g, output)
            pure &= low == high
            survey.lows[output] = 0.0 if from_zero else low
            widest = most(widest, high - survey.lows[output])
        survey.pure = pure
        if pure:
            return
        weigh_rows(g)
        set_channels(g, n_outputs)
        survey.scale = scale = TOP_TARGET / most(widest, 1e-300)
        survey.weight_shift = shift = shift_for(survey.total[WEIGHT], TOP_TARGET)
        survey.first_plain = SUMS + 1 if shift else WEIGHT
        for output in range(n_outputs - 1, -1, -1):  # the first changes `weights`
            weights, entries = survey.weights, survey.entries + output * g.planes.size
            low, total = survey.lows[output], spread(0)
            for i in range(0, n, LANES):
                y, weight = targets_at(g, output, i, low), load(weights + i)
                some = weight * most(rint((y - low) * scale), (y > 0.0) & from_zero)
                if shift and output == 0:
                    store(weights + i, weight << shift | some)
                else:
                    store(entries + i, some)
                total += some
            survey.total[SUMS + output] = lane_sum(total)

    return survey_means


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

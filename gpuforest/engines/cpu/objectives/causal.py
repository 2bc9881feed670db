"""The differences in a treatment's effect. Twin of causal.cuh.

A node fits a line of the outcome on the treatment. A row's label is its pull on that line's slope,
and cuts are scored by the labels' variance. Rows below the mean treatment are marked.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, as_int, choose, least, most, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    highest,
    lane_sum,
    load,
    lowest,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Floats, Struct, cast_to, struct
from gpuforest.engines.cpu.grow.rows import in_node, target_range, targets_at
from gpuforest.engines.cpu.grow.state import SUMS, Grower
from gpuforest.engines.cpu.objectives import means, variance
from gpuforest.engines.cpu.objectives.weights import weigh_rows
from gpuforest.engines.problem import TOP_TARGET

_OUTCOME, _TREATMENT = 0, 1
_DROPPED_BITS = 12  # of a real weight, so that its products with two whole targets can be added


@struct
class CausalRoom(Struct):
    treatments: Floats  # whole
    labels: Floats  # at first, the whole outcomes


causal_room = cast_to(CausalRoom)


def make_room(g: Grower) -> None:
    means.make_room(g)
    g.own = CausalRoom()
    g.own.reserve(np.empty, treatments=g.planes.size, labels=g.planes.size)


def survey_effects(g: Grower) -> None:
    survey, room, n = g.survey, causal_room(g.own), g.node.n_rows
    weigh_rows(g)
    mean_y, mean_x, slope = _fit_line(g)
    lows, highs, marks = spread(np.inf), spread(-np.inf), spread(0)
    for i in range(0, n, LANES):
        x, is_own = load(room.treatments + i) - mean_x, in_node(g, i)
        label = x * ((load(room.labels + i) - mean_y) - slope * x)
        mark = as_int(is_own & (x < 0.0))
        store(room.labels + i, label)
        store(survey.counts + i, mark << 32 | 1)
        label = choose(is_own, label, np.nan)
        lows, highs, marks = least(label, lows), most(label, highs), marks + mark
    low, high, n_marks = lowest(lows), highest(highs), lane_sum(marks)
    survey.pure = low == high or least(n_marks, n - n_marks) < 2 * g.rule.min_samples_leaf
    if not survey.pure:
        survey.lows[0], survey.scale = low, TOP_TARGET / (high - low)
        _fill_channels(g)
        survey.total[SUMS + 1] += n_marks << 32


@inner
def _fit_line(g: Grower) -> tuple[float, float, float]:
    """Make both targets whole, and return their means and the slope."""
    room, dropped = causal_room(g.own), _DROPPED_BITS * g.task.real_weights
    low_y, scale_y = _scaling(g, _OUTCOME)
    low_x, scale_x = _scaling(g, _TREATMENT)
    total = sum_y = sum_x = sum_xy = sum_xx = spread(0)
    for i in range(0, g.node.n_rows, LANES):
        y = rint((targets_at(g, _OUTCOME, i, low_y) - low_y) * scale_y)
        x = rint((targets_at(g, _TREATMENT, i, low_x) - low_x) * scale_x)
        store(room.labels + i, as_float(y))
        store(room.treatments + i, as_float(x))
        weight = (load(g.survey.weights + i) - 1 >> dropped) + 1
        total, sum_y, sum_x = total + weight, sum_y + weight * y, sum_x + weight * x
        sum_xy, sum_xx = sum_xy + weight * x * y, sum_xx + weight * x * x
    whole, all_x = as_float(lane_sum(total)), as_float(lane_sum(sum_x))
    mean_y, mean_x = as_float(lane_sum(sum_y)) / whole, all_x / whole
    spread_x = most(as_float(lane_sum(sum_xx)) - all_x * mean_x, 1.0)
    return mean_y, mean_x, (as_float(lane_sum(sum_xy)) - all_x * mean_y) / spread_x


@inner
def _scaling(g: Grower, column: int) -> tuple[float, float]:
    low, high = target_range(g, column)
    return low, TOP_TARGET / most(high - low, 1e-300)


@inner
def _whole_labels(g: Grower, output: int, i: int) -> Lanes:
    low = g.survey.lows[0]
    labels = choose(in_node(g, i), load(causal_room(g.own).labels + i), low)
    return rint((labels - low) * g.survey.scale)


_fill_channels = means.channel_filler(_whole_labels)
PARTS = variance.PARTS._replace(make_room=make_room, survey=survey_effects)

"""Survival by log-rank scores: a row's event, less the node's cumulative hazard at the row's time.

Twin of kernels/objectives/logrank.cuh.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, as_int, choose, least, lowest_bit, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import LOW_32
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    highest,
    load,
    load_from,
    lowest,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s, Struct, cast_to, struct
from gpuforest.engines.cpu.grow.rows import NO_CODE, in_node, plane
from gpuforest.engines.cpu.grow.state import WEIGHT, Grower
from gpuforest.engines.cpu.grow.tallies import even_bucket_of, multiplier_of
from gpuforest.engines.cpu.objectives import means, variance
from gpuforest.engines.cpu.objectives.weights import weigh_rows
from gpuforest.engines.problem import TOP_TARGET

TIME_BINS = 32
ONE_EVENT = 2**16
STRETCH_BITS = 17


@struct
class ScoreRoom(Struct):
    """A cell is 2 * bin, or one more for censored rows."""

    cells: Int32s  # of each row of the node
    weights: Int64s  # by cell; zero between uses
    scores: Int32s  # by cell
    total: int  # the hazard of all bins
    stretch: int


score_room = cast_to(ScoreRoom)


def make_room(g: Grower) -> None:
    means.make_room(g)
    g.own = ScoreRoom()
    g.own.reserve(np.empty, cells=g.planes.size)
    g.own.reserve(np.zeros, weights=2 * TIME_BINS, scores=2 * TIME_BINS)


def survey_events(g: Grower) -> None:
    survey, room = g.survey, score_room(g.own)
    first, last = _event_range(g)
    survey.pure = last == 0
    if survey.pure:
        return
    weigh_rows(g)
    _place_rows(g, first, last)
    _score_cells(g)
    if not survey.pure:
        room.stretch = as_int(as_float(TOP_TARGET << STRETCH_BITS) / (room.total + ONE_EVENT))
        survey.scale = room.stretch * (ONE_EVENT / 2**STRETCH_BITS)
        _fill_channels(g)


@inner
def _time_codes(g: Grower, i: int) -> Lanes:
    """Return 2 * rank + 1 if censored. The rank counts the times of events up to the row's own."""
    return choose(in_node(g, i), as_int(load(plane(g, g.planes.target_plane) + i)) & LOW_32, 1)


@inner
def _event_range(g: Grower) -> tuple[int, int]:
    """Return the ranks of the first and the last event. A last rank of 0 means there is none."""
    first, last = spread(NO_CODE), spread(0)
    for i in range(0, g.node.n_rows, LANES):
        codes = _time_codes(g, i)
        is_event = codes & 1 == 0
        first = least(first, choose(is_event, codes >> 1, NO_CODE))
        last = most(last, choose(is_event, codes >> 1, 0))
    return lowest(first), highest(last)


@inner
def _place_rows(g: Grower, first: int, last: int) -> None:
    """Bin 0 holds the rows that left before the first event."""
    cells, multiplier = score_room(g.own).cells, multiplier_of(TIME_BINS - 1, first, last)
    for i in range(0, g.node.n_rows, LANES):
        codes = _time_codes(g, i)
        ranks = least(codes >> 1, last)
        bins = choose(ranks < first, 0, even_bucket_of(ranks, first, multiplier) + 1)
        store(cells + i, 2 * bins + (codes & 1))


@inner
def _score_cells(g: Grower) -> None:
    """The node is pure if no row outlasts its first event."""
    survey, room, used = g.survey, score_room(g.own), 0
    cells, row_weights, weights, scores = room.cells, survey.weights, room.weights, room.scores
    for i in range(g.node.n_rows):
        weights[cells[i]] += row_weights[i]
        used |= 1 << (cells[i] >> 1)
    at_risk, total = survey.total[WEIGHT], 0
    survey.pure = weights[2] == at_risk - weights[1]
    while used:
        cell = 2 * lowest_bit(used)
        total += as_int(as_float(weights[cell]) / as_float(at_risk) * ONE_EVENT)
        at_risk -= weights[cell] + weights[cell + 1]
        scores[cell], scores[cell + 1] = ONE_EVENT - total, -total
        weights[cell] = weights[cell + 1] = 0
        used &= used - 1
    room.total = total


@inner
def _whole_targets(g: Grower, output: int, i: int) -> Lanes:
    room = score_room(g.own)
    scores = load_from(room.scores, load(room.cells + i))
    return (scores + room.total) * room.stretch >> STRETCH_BITS


_fill_channels = means.channel_filler(_whole_targets)
# Until the leaves get their hazards, they hold the mean of the root's scores, by which to prune.
PARTS = variance.PARTS._replace(make_room=make_room, survey=survey_events)

"""Half the Poisson deviance. A side whose targets are all zero is not allowed."""

from gpuforest.engines.cpu.compiler.bits import choose, most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import Lanes, spread
from gpuforest.engines.cpu.compiler.reals import own_log, xlogx
from gpuforest.engines.cpu.compiler.structs import Int64s
from gpuforest.engines.cpu.grow.scores import NOT_ALLOWED, between
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.objectives.means import make_room, mean_summary, mean_survey
from gpuforest.engines.cpu.objectives.parts import ObjectiveParts


@inner
def score_side(g: Grower, upper: Int64s, lower: Int64s) -> Lanes:
    weight, terms = between(upper, lower, WEIGHT), spread(0.0)
    for channel in range(g.survey.n_channels):
        s = between(upper, lower, SUMS + channel)
        terms += choose(s > 0.0, s * own_log(s / weight), NOT_ALLOWED)
    return terms


@inner
def unscale_gain(g: Grower, gain: float) -> float:
    return gain / g.survey.scale


@inner
def impurity_term(y: Lanes, u: Lanes, high: float) -> Lanes:
    return most(0.0 - xlogx(y / high), 0.0)


@inner
def impurity_of(term: float, u: float, y: float, span: float, high: float) -> float:
    return high * most(-term - xlogx(y / high), 0.0)


_LEAF = mean_summary(impurity_term, impurity_of)
PARTS = ObjectiveParts(make_room, mean_survey(from_zero=True), score_side, unscale_gain, _LEAF)

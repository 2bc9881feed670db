"""The squared error."""

from gpuforest.engines.cpu.compiler.bits import most
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import Lanes
from gpuforest.engines.cpu.grow.scores import side_by_squares
from gpuforest.engines.cpu.grow.state import Grower
from gpuforest.engines.cpu.objectives.means import make_room, mean_summary, mean_survey
from gpuforest.engines.cpu.objectives.parts import ObjectiveParts


@inner
def unscale_gain(g: Grower, gain: float) -> float:
    return gain / g.survey.scale / g.survey.scale


@inner
def impurity_term(y: Lanes, u: Lanes, high: float) -> Lanes:
    return u * u


@inner
def impurity_of(term: float, u: float, y: float, span: float, high: float) -> float:
    return (span * span) * most(term - u * u, 0.0)


_LEAF = mean_summary(impurity_term, impurity_of)
PARTS = ObjectiveParts(
    make_room, mean_survey(from_zero=False), side_by_squares, unscale_gain, _LEAF
)

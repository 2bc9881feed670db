"""The entropy of the classes."""

from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import Lanes, spread
from gpuforest.engines.cpu.compiler.reals import xlogx
from gpuforest.engines.cpu.compiler.structs import Int64s
from gpuforest.engines.cpu.grow.scores import between
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.objectives.classes import make_room, summarise_classes, survey_classes
from gpuforest.engines.cpu.objectives.parts import ObjectiveParts
from gpuforest.engines.objectives import LN_2


@inner
def score_side(g: Grower, upper: Int64s, lower: Int64s) -> Lanes:
    terms = spread(0.0)
    for channel in range(g.survey.n_channels):
        terms += xlogx(between(upper, lower, SUMS + channel))
    return terms - g.targets.n_outputs * xlogx(between(upper, lower, WEIGHT))


@inner
def unscale_gain(g: Grower, gain: float) -> float:
    return gain / LN_2  # in bits


PARTS = ObjectiveParts(make_room, survey_classes, score_side, unscale_gain, summarise_classes)

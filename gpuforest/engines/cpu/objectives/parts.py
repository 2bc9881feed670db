"""What the grower asks of an objective, whose file here gives it as `PARTS`."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from gpuforest.engines.cpu.compiler.lanes import Lanes
from gpuforest.engines.cpu.compiler.structs import Int64s
from gpuforest.engines.cpu.grow.state import Grower
from gpuforest.engines.objectives import Objective

GrowthStep = Callable[[Grower], None]
ScoreSide = Callable[[Grower, Int64s, Int64s], Lanes]


class ObjectiveParts(NamedTuple):
    # Python, once per thread: reserve the arrays of `survey` that it uses, and set `own`.
    make_room: Callable[[Grower], None]
    # What a row adds to a histogram. This step fills in `Grower.survey` for the node.
    survey: GrowthStep
    # How a cut is scored: by the sum of its sides' scores, the higher the better. This `inner`
    # function scores the rows that are in one tally and not in another.
    score_side: ScoreSide
    # This one turns a gain in score into one in impurity, for min_impurity_decrease.
    unscale_gain: Callable[[Grower, float], float]
    # What a leaf holds. This step adds the node to `Grower.grown` as a leaf.
    summarise_leaf: GrowthStep
    # Python, once per fit: a step that may score a block from its rows, with no tallies.
    row_scorer: Callable[[Grower], GrowthStep | None] = lambda g: None


def parts_of(objective: Objective) -> ObjectiveParts:
    parts: ObjectiveParts = import_module(f"{__package__}.{objective.name}").PARTS
    return parts

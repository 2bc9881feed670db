"""Turn a node's weights into integers: what the survey and the leaves of every objective need."""

from gpuforest.engines.cpu.compiler.bits import bit_length, most, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, highest, lane_sum, spread, store
from gpuforest.engines.cpu.compiler.reals import fixed_point_unit
from gpuforest.engines.cpu.grow.rows import counts_at, weights_at
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower


@inner
def weigh_rows(g: Grower) -> None:
    """Set the survey's `weights`, their `unit` and their total."""
    survey = g.survey
    if g.task.real_weights:
        survey.unit = _unit_for(g, 46)
        survey.total[WEIGHT] = _round_weights(g, survey.unit)
        return
    weights, total = survey.weights, spread(0)
    for i in range(0, g.node.n_rows, LANES):
        some = counts_at(g, i)
        store(weights + i, some)
        total += some
    survey.unit, survey.total[WEIGHT] = 1.0, lane_sum(total)


@inner
def set_channels(g: Grower, n_channels: int) -> None:
    survey = g.survey
    survey.n_channels, survey.width = n_channels, SUMS + n_channels + g.rule.counts_rows
    survey.total[SUMS + n_channels] = g.node.n_rows


@inner
def shift_for(weight: int, top: int) -> int:
    """Return `weight_shift`, if a unit of weight adds at most `top` to the first channel."""
    shift = bit_length(weight * top)
    return shift if shift + bit_length(weight) < 64 else 0


@inner
def weigh_finely(g: Grower) -> tuple[float, int]:
    """Fill `weights` with 61 bits in all. Return their unit and sum."""
    unit = _unit_for(g, 61)
    return unit, _round_weights(g, unit)


@inner
def add_leaf(g: Grower) -> tuple[float, int]:
    """Record the leaf's size, and return `weigh_finely`."""
    grown, (unit, total) = g.grown, weigh_finely(g)
    grown.leaf_rows[grown.n_leaves] = g.node.n_rows
    grown.leaf_weight[grown.n_leaves] = total / unit
    grown.n_leaves += 1
    return unit, total


@inner
def _unit_for(g: Grower, n_bits: int) -> float:
    largest = spread(0.0)
    for i in range(0, g.node.n_rows, LANES):
        largest = most(largest, weights_at(g, i))
    return fixed_point_unit(n_bits, g.node.n_rows, highest(largest))


@inner
def _round_weights(g: Grower, unit: float) -> int:
    """Fill `weights`, padded with zeros to whole lanes, and return their sum."""
    weights, total = g.survey.weights, spread(0)
    for i in range(0, g.node.n_rows, LANES):
        some = weights_at(g, i)
        rounded = most(rint(some * unit), some > 0.0)
        store(weights + i, rounded)
        total += rounded
    return lane_sum(total)

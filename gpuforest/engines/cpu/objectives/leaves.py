"""Summarise the rows of a leaf, in 64-bit fixed point."""

import math

from gpuforest.engines.cpu.compiler.bits import as_float, least, most, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_sum, spread
from gpuforest.engines.cpu.compiler.reals import xlogx
from gpuforest.engines.cpu.grow.rows import target_range, targets_at, weights_at
from gpuforest.engines.cpu.grow.state import Job
from gpuforest.engines.cpu.objectives.scores import POISSON
from gpuforest.engines.cpu.objectives.survey import round_weights, sum_classes, unit_for

_SMALLEST_FLOAT32 = 2.0**-126


def summarise_leaf_classes(job: Job) -> None:
    grown = job.grown
    leaf = grown.n_leaves
    _, total = _add_leaf(job)
    n_present = sum_classes(job)
    if n_present == 1:
        grown.label[leaf] = job.present[0]
        job.class_sums[job.present[0]] = 0
        return
    grown.label[leaf] = ~grown.n_mixed
    grown.mixed_size[grown.n_mixed] = n_present
    grown.n_mixed += 1
    for i in range(n_present):
        label = job.present[i]
        grown.column[grown.n_entries] = label
        grown.share[grown.n_entries] = job.class_sums[label] / total
        grown.n_entries += 1
        job.class_sums[label] = 0


def summarise_leaf_means(job: Job) -> None:
    grown = job.grown
    leaf = grown.n_leaves
    unit, total = _add_leaf(job)
    impurities = 0.0
    for output in range(job.n_outputs):
        value, high = target_range(job, output)
        if value < high:
            value, impurity = _mean_and_impurity(job, output, value, high, unit, total)
            impurities += impurity
        grown.means[leaf * job.n_outputs + output] = value
    deviation = math.sqrt(impurities / job.n_outputs) if impurities else 0.0
    grown.leaf_deviation[leaf] = deviation if deviation >= _SMALLEST_FLOAT32 else 0.0


@inner
def _add_leaf(job: Job) -> tuple[float, float]:
    """Record the leaf's size, and fill `weights`. Return their unit and their sum."""
    grown, unit = job.grown, unit_for(job, 61)
    total = as_float(round_weights(job, unit))
    grown.leaf_rows[grown.n_leaves] = job.node.n_rows
    grown.leaf_weight[grown.n_leaves] = total / unit
    grown.n_leaves += 1
    return unit, total


@inner
def _mean_and_impurity(
    job: Job, output: int, low: float, high: float, unit: float, total: float
) -> tuple[float, float]:
    n, poisson, span = job.node.n_rows, job.criterion == POISSON, high - low
    first = second = spread(0)
    for i in range(0, n, LANES):
        v = weights_at(job, i) * unit
        y = targets_at(job, output, i, low)
        u = (y - low) / span
        first += rint(v * u)
        second += rint(v * (most(0.0 - xlogx(y / high), 0.0) if poisson else u * u))
    m, s = lane_sum(first) / total, lane_sum(second) / total
    value = least(low + span * m, high)
    if poisson:
        return value, high * most(-s - xlogx(value / high), 0.0)
    return value, (span * span) * most(s - m * m, 0.0)

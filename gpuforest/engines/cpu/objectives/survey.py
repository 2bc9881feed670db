"""Turn a node's weights and targets into the integers that the split search adds up."""

from gpuforest.engines.cpu.compiler.bits import as_int, bit_length, choose, most, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, highest, lane_sum, load, spread, store
from gpuforest.engines.cpu.compiler.reals import fixed_point_unit
from gpuforest.engines.cpu.compiler.structs import Int32s
from gpuforest.engines.cpu.grow.rows import (
    counts_at,
    labels_of,
    target_range,
    targets_at,
    weights_at,
)
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Job
from gpuforest.engines.cpu.objectives.scores import POISSON
from gpuforest.engines.problem import TOP_TARGET

_FEW_CLASSES = 4  # are summed one after another, eight rows at a time


def survey_classes(job: Job) -> None:
    """Give each class present a channel. Absent ones would add nothing to any score."""
    _weigh(job)
    n_present = sum_classes(job)
    _set_channels(job, n_present)
    job.pure = n_present == job.n_outputs
    job.first_channels = 0
    for channel in range(n_present):
        label = job.present[channel]
        job.first_channels += label < job.class_start[1]
        job.channel_of[label] = channel
        job.total[SUMS + channel] = job.class_sums[label]
        job.class_sums[label] = 0
    job.weight_shift = shift = _shift_for(job, 1) if n_present == 2 and job.n_outputs == 1 else 0
    job.by_class, job.first_plain = shift == 0, SUMS + 2 * (shift > 0)
    if shift:
        labels, weights, first = labels_of(job, 0), job.weights, job.present[0]
        for i in range(0, job.node.n_rows, LANES):
            some = load(weights + i)
            store(weights + i, some << shift | choose(load(labels + i) == first, some, 0))


def survey_means(job: Job) -> None:
    n, poisson = job.node.n_rows, job.criterion == POISSON
    widest, pure = 0.0, True
    for output in range(job.n_outputs):
        low, high = target_range(job, output)
        pure &= low == high
        job.lows[output] = 0.0 if poisson else low
        widest = most(widest, high - job.lows[output])
    job.pure = pure
    if pure:
        return
    _weigh(job)
    _set_channels(job, job.n_outputs)
    job.scale = scale = TOP_TARGET / most(widest, 1e-300)
    job.weight_shift = shift = _shift_for(job, TOP_TARGET)
    job.first_plain = SUMS + 1 if shift else WEIGHT
    for output in range(job.n_outputs - 1, -1, -1):  # the first changes `weights`
        weights, entries = job.weights, job.entries + output * job.plane_size
        low, total = job.lows[output], spread(0)
        for i in range(0, n, LANES):
            y, weight = targets_at(job, output, i, low), load(weights + i)
            some = weight * most(rint((y - low) * scale), (y > 0.0) & poisson)
            if shift and output == 0:
                store(weights + i, weight << shift | some)
            else:
                store(entries + i, some)
            total += some
        job.total[SUMS + output] = lane_sum(total)


@inner
def _set_channels(job: Job, n_channels: int) -> None:
    job.n_channels = n_channels
    job.width = SUMS + n_channels + job.counts_rows
    job.total[SUMS + n_channels] = job.node.n_rows


@inner
def _shift_for(job: Job, top: int) -> int:
    """Return Job.weight_shift, if a unit of weight adds at most `top` to the first channel."""
    shift = bit_length(job.total[WEIGHT] * top)
    return shift if shift + bit_length(job.total[WEIGHT]) < 64 else 0


@inner
def _weigh(job: Job) -> None:
    if job.real_weights:
        job.unit = unit_for(job, 46)
        job.total[WEIGHT] = round_weights(job, job.unit)
        return
    weights, total = job.weights, spread(0)
    for i in range(0, job.node.n_rows, LANES):
        some = counts_at(job, i)
        store(weights + i, some)
        total += some
    job.unit, job.total[WEIGHT] = 1.0, lane_sum(total)


@inner
def unit_for(job: Job, n_bits: int) -> float:
    largest = spread(0.0)
    for i in range(0, job.node.n_rows, LANES):
        largest = most(largest, weights_at(job, i))
    return fixed_point_unit(n_bits, job.node.n_rows, highest(largest))


@inner
def round_weights(job: Job, unit: float) -> int:
    """Fill `weights`, padded with zeros to whole lanes, and return their sum."""
    weights, total = job.weights, spread(0)
    for i in range(0, job.node.n_rows, LANES):
        some = weights_at(job, i)
        rounded = most(rint(some * unit), some > 0.0)
        store(weights + i, rounded)
        total += rounded
    return lane_sum(total)


@inner
def sum_classes(job: Job) -> int:
    """Add `weights` to `class_sums`, and list the classes in `present`. Return their number."""
    n, sums, present, weights = job.node.n_rows, job.class_sums, job.present, job.weights
    n_present = 0
    for output in range(job.n_outputs):
        labels = labels_of(job, output)
        first, end = job.class_start[output], job.class_start[output + 1]
        if end - first <= _FEW_CLASSES:
            for label in range(first, end):
                total = spread(0)
                for i in range(0, n, LANES):
                    total += choose(load(labels + i) == label, load(weights + i), 0)
                present[n_present], sums[label] = label, lane_sum(total)
                n_present += sums[label] != 0
            continue
        found, n_found = present + n_present, 0
        for i in range(n):
            found[n_found] = label = as_int(labels[i])
            n_found += sums[label] == 0
            sums[label] += weights[i]
        if end - first > most(n_found * n_found, 4 * LANES):
            _sort(found, n_found)
            n_present += n_found
            continue
        for label in range(first, end):
            present[n_present] = label
            n_present += sums[label] != 0
    return n_present


@inner
def _sort(items: Int32s, n: int) -> None:
    for i in range(1, n):
        item, j = items[i], i
        while j > 0 and items[j - 1] > item:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item

"""Gini without a tally per class: go through a column's rows by bucket, and update the squares.

Tallies cost buckets times classes, and this costs only rows. It gives the same bits while every sum
of squares is a whole number that float64 holds, as the order of its terms then cannot matter.
"""

from gpuforest.engines.cpu.compiler.bits import as_float, as_int, choose
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import LOW_32
from gpuforest.engines.cpu.compiler.lanes import LANES, load, store
from gpuforest.engines.cpu.grow.rows import labels_of
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Job
from gpuforest.engines.cpu.grow.tallies import bucket_of
from gpuforest.engines.cpu.objectives.scores import NOT_ALLOWED, score_of_squares

FEWEST_CLASSES = 16  # with no more than this, it never pays
_MOST_WEIGHT = 2**26
_ROW_COST = 2  # in one lane, where a class costs 1 in each slot of the tallies
# What `tallies` holds here, for the cut after each slot. An empty slot's cut repeats a lower one.
_WEIGHT, _ROWS, _LEFT_TERMS, _RIGHT_TERMS, _WIDTH = range(0, 5 * LANES, LANES)


@inner
def pays_to_sort(job: Job) -> bool:
    by_sorting = _ROW_COST * job.n_lanes * (job.node.n_rows + job.n_slots)
    is_exact = job.total[WEIGHT] <= _MOST_WEIGHT
    return is_exact and job.by_class > 0 and by_sorting < job.n_channels * job.n_slots


def score_by_sorting(job: Job) -> None:
    for lane in range(job.n_lanes):
        _sort_rows(job, lane)
        _add_up_squares(job, lane)
    weight, n = as_float(job.total[WEIGHT]), job.node.n_rows
    for cut in range(job.n_cuts):
        at = job.tallies + cut * _WIDTH
        on_left, rows = as_float(load(at + _WEIGHT)), load(at + _ROWS)
        left, right = as_float(load(at + _LEFT_TERMS)), as_float(load(at + _RIGHT_TERMS))
        score = score_of_squares(left, right, on_left, weight - on_left)
        allowed = (rows >= job.min_samples_leaf) & (n - rows >= job.min_samples_leaf)
        store(job.scores + cut * LANES, choose(allowed, score, NOT_ALLOWED))
    for i in range(0, (job.n_slots + 1) * _WIDTH, LANES):
        store(job.tallies + i, 0)


@inner
def _sort_rows(job: Job, lane: int) -> None:
    """Fill `entries` with slot << 48 | channel << 32 | weight, by a counting sort."""
    n, codes, step, starts = job.node.n_rows, job.block + lane, job.block_stride, job.places
    low, multiplier = job.low[lane], job.multiplier[lane]
    missing = 0 if job.missing_left else job.n_slots
    for slot in range(job.n_slots + 2):
        starts[slot] = 0
    for i in range(n):
        starts[_slot_of(codes[i * step], low, multiplier, missing) + 1] += 1
    for slot in range(job.n_slots):
        starts[slot + 1] += starts[slot]
    labels, channel_of, weights, entries = (
        labels_of(job, 0),
        job.channel_of,
        job.weights,
        job.entries,
    )
    for i in range(n):
        slot = _slot_of(codes[i * step], low, multiplier, missing)
        entries[starts[slot]] = slot << 48 | as_int(channel_of[labels[i]]) << 32 | weights[i]
        starts[slot] += 1


@inner
def _slot_of(code: int, low: int, multiplier: int, missing: int) -> int:
    return choose(code == 0, missing, as_int(bucket_of(code, low, multiplier)))


@inner
def _add_up_squares(job: Job, lane: int) -> None:
    totals, on_left, entries, tallies = job.total + SUMS, job.class_sums, job.entries, job.tallies
    weight = left_terms = right_terms = 0
    for channel in range(job.n_channels):
        right_terms += totals[channel] * totals[channel]
    for i in range(job.node.n_rows):
        at = tallies + ((entries[i] >> 48) * _WIDTH + lane)
        channel, w = entries[i] >> 32 & 0xFFFF, entries[i] & LOW_32
        before = on_left[channel]
        on_left[channel] = before + w
        weight += w
        left_terms += w * (2 * before + w)
        right_terms -= w * (2 * (totals[channel] - before) - w)
        at[_WEIGHT], at[_ROWS], at[_LEFT_TERMS], at[_RIGHT_TERMS] = (
            weight,
            i + 1,
            left_terms,
            right_terms,
        )
    for channel in range(job.n_channels):
        on_left[channel] = 0

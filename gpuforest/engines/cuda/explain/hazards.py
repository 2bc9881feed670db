"""The hazards in the leaves of a survival forest, and the curves that follow from them."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.streamed import visited_steps
from gpuforest.engines.cuda.predict.visits import visited_struct
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import Program, program
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, GATHER, even_launches
from gpuforest.engines.interface import HAZARD_BITS, Curve, Distributions, Timeline, Visits
from gpuforest.model.forest import Array

STEP = 2 * GATHER + 8 * FLOAT64  # cycles


def curves_program() -> Program:
    return program("explain/curves.cu", HAZARD_BITS=HAZARD_BITS)


def find_hazards(
    visits: Visits, weights: Array, timeline: Timeline, n_leaves: int
) -> Distributions:
    """One sort puts each leaf's rows in order. Running sums then serve leaves of any size alike."""
    order, codes, rank_bits = timeline
    weights = weights.take(order, axis=1).ravel()
    cells = cp.flatnonzero(weights != 0)
    keys = (visits.leaves.take(order, axis=1) + upload(visits.leaf_start)[:, None]).ravel()[cells]
    keys = keys << 32 | cells
    keys.sort()
    cells = keys & (2**32 - 1)
    before = cp.zeros(len(keys) + 1, np.uint64)  # may wrap: only differences are read
    before[1:] = cp.cumsum(weights[cells], dtype=np.uint64)
    keys += codes[cells % len(order)] - cells
    is_first = keys & 1 == 0
    is_first[1:] &= keys[1:] != keys[:-1]
    first = cp.flatnonzero(is_first)
    own, leaf_keys = keys[first], cp.arange(n_leaves + 1, dtype=np.int64) << 32
    tied = before[cp.searchsorted(keys, own, "right")] - before[first]
    at_risk = before[cp.searchsorted(keys, leaf_keys)[(own >> 32) + 1]] - before[first]
    hazards = tied.astype(np.float64) / at_risk.astype(np.float64)
    steps = cp.rint(hazards * 2.0 ** (HAZARD_BITS - rank_bits)).astype(np.int64) << rank_bits
    return Distributions(cp.searchsorted(own, leaf_keys), steps | (own & (2**32 - 1)) // 2 - 1)


def sum_curves(
    visits: Visits, leaves: Distributions, curve: Curve, sums: Array, tuning: Tuning
) -> None:
    kernels, rises, first = curves_program(), cp.zeros(sums.shape, np.uint64), 0
    asked = kernels.struct("Curve", **curve._asdict(), n_columns=sums.shape[1])
    for part, (start, steps) in visited_steps(visits, leaves, tuning):
        n_trees, n_rows = part.leaves.shape
        longest = int((start[1:] - start[:-1]).max())
        for rows in even_launches(n_rows, STEP * n_trees * (1 + longest)):
            visited, own = visited_struct(kernels, part, rows), rises[first:][rows]
            kernels.launch_each("add_rises", n_trees * len(own), visited, start, steps, asked, own)
        first += n_rows
    sums[...] = cp.cumsum(rises, axis=1)

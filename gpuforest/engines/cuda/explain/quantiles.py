"""Searching the leaves' distributions on the device."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.visits import visited_struct
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import (
    PLAIN_SHARED_BYTES,
    Program,
    blocks_for,
    device_limits,
    program,
)
from gpuforest.engines.cuda.runtime.watchdog import GATHER, even_launches
from gpuforest.engines.interface import FULL_HEIGHT, Distributions, Standing, TargetOrder, Visits
from gpuforest.model.forest import Array

WARPS = 2  # per block
WINDOW_WORDS = 8  # per tree: the fields of WindowField in quantiles.cu
SPILL_BYTES = 2**28
SEARCH = 32 * GATHER  # cycles in which one leaf is bisected, with those of the other trees


def quantiles_program() -> Program:
    return program("explain/quantiles.cu")


def find_distributions(
    visits: Visits, weights: Array, order: TargetOrder, leaf_rows: Array
) -> Distributions | None:
    """One sort puts each leaf's rows in order. Running sums then serve leaves of any size alike."""
    weights = weights.take(order.rows, axis=1).ravel()
    cell = cp.flatnonzero(weights != 0)
    leaves = visits.leaves.take(order.rows, axis=1) + upload(visits.leaf_start)[:, None]
    keys = leaves.ravel()[cell] << 32 | cell
    keys.sort()
    leaf, cell = keys >> 32, keys & (2**32 - 1)
    rank = order.ranks[cell % len(order.ranks)]
    ends_leaf = _ends_run(leaf)
    leaf_last = cp.flatnonzero(ends_leaf)
    if not cp.array_equal(leaf_last + 1, cp.cumsum(leaf_rows)):
        return None

    ends_step = ends_leaf | _ends_run(rank)
    step_last = cp.flatnonzero(ends_step)
    running = cp.cumsum(weights[cell], dtype=np.uint64)  # may wrap: only differences are read
    bounds = cp.concatenate([cp.zeros(1, np.uint64), running[leaf_last]])
    owner = leaf[step_last]
    before = bounds[owner]
    share = (running[step_last] - before).astype(float) / (bounds[1:][owner] - before).astype(float)
    steps = cp.empty((len(share), 2), np.uint32)
    steps[:, 0], steps[:, 1] = rank[step_last], cp.ceil(share * FULL_HEIGHT)
    leaf_ends = cp.flatnonzero(ends_leaf[step_last]) + 1
    return Distributions(cp.concatenate([cp.zeros(1, np.int64), leaf_ends]), steps)


def _ends_run(items: Array) -> Array:
    return cp.concatenate([items[1:] != items[:-1], cp.ones(1, np.bool_)])


def find_quantiles(visits: Visits, leaves: Distributions, goals: np.ndarray) -> Array:
    kernels, (n_trees, n_rows) = quantiles_program(), visits.leaves.shape
    ranks = cp.empty((n_rows, len(goals)), np.int32)
    blocks, shared, spill = blocks_for(n_rows, WARPS), 4 * WARPS * WINDOW_WORDS * n_trees, None
    if shared > PLAIN_SHARED_BYTES:
        blocks = min(blocks, 16 * device_limits().multiprocessors, max(SPILL_BYTES // shared, 1))
        shared, spill = 0, cp.empty(blocks * shared // 4, np.uint32)
    job = (kernels.struct("Distributions", **leaves._asdict()), upload(goals), len(goals), spill)
    for rows in even_launches(n_rows, SEARCH * n_trees * max(len(goals), 1)):
        arguments = (visited_struct(kernels, visits, rows), *job, ranks[rows])
        size = min(blocks, blocks_for(rows.stop - rows.start, WARPS))
        kernels.launch("find_quantiles", size, *arguments, threads=32 * WARPS, shared=shared)
    return ranks


def add_heights(
    visits: Visits, leaves: Distributions, standing: Standing, first_third: int
) -> None:
    kernels = quantiles_program()
    found = kernels.struct("Distributions", **leaves._asdict())
    for rows in even_launches(len(standing.ranks), SEARCH * len(visits.leaves)):
        arguments = (
            visited_struct(kernels, visits, rows),
            found,
            *standing.take(rows),
            first_third,
        )
        kernels.launch_each("add_heights", rows.stop - rows.start, *arguments)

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
from gpuforest.engines.interface import Distributions, Visits
from gpuforest.model.forest import Array

WARPS = 2  # per block
WINDOW_WORDS = 8  # per tree: the fields of WindowField in quantiles.cu
SPILL_BYTES = 2**28
SEARCH = 32 * GATHER  # cycles in which one leaf is bisected, with those of the other trees


def quantiles_program() -> Program:
    return program("explain/quantiles.cu")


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


def add_heights(visits: Visits, leaves: Distributions, ranks: Array, sums: Array) -> None:
    kernels = quantiles_program()
    found = kernels.struct("Distributions", **leaves._asdict())
    for rows in even_launches(len(ranks), SEARCH * len(visits.leaves)):
        arguments = (visited_struct(kernels, visits, rows), found, ranks[rows], sums[rows])
        kernels.launch_each("add_heights", rows.stop - rows.start, *arguments)

"""Counting shared leaves on the device."""

import math
from collections.abc import Iterator

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.visits import visited_struct
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, device_limits, program
from gpuforest.engines.cuda.runtime.watchdog import (
    GATHER,
    launch_cycles,
    most_items,
    uneven_launches,
)
from gpuforest.engines.interface import PAGE_ROWS, PARTS, Directory, Residents, Visits
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

SCRATCH_BYTES = 2**30  # for the counts and keys of all blocks
MEETING = 3 * GATHER  # cycles in which a row counts one resident of one of its leaves
PAGE_ENTRY = 8 * GATHER  # and those in one page of a Directory


def proximity_program() -> Program:
    return program("explain/proximity.cu")


def directory_program() -> Program:
    return program("explain/directory.cu")


def count_shared_leaves(visits: Visits, residents: Residents) -> Array:
    counts = cp.zeros((visits.leaves.shape[1], residents.n_rows), np.int32)
    for rows in _launches(visits, residents, len(counts)):
        structs, part = _structs(visits, residents, rows), counts[rows]
        proximity_program().launch("count_shared_leaves", len(part), *structs, part)
    return counts


def find_nearest(visits: Visits, residents: Residents, n_wanted: int, first_self: int) -> Array:
    nearest = cp.zeros((visits.leaves.shape[1], n_wanted), np.int64)
    affordable = max(SCRATCH_BYTES // (12 * residents.n_rows), 1)
    blocks = min(len(nearest), 8 * device_limits().multiprocessors, affordable)
    shape = (blocks, residents.n_rows)
    counts, keys = cp.zeros(shape, np.int32), cp.empty(shape, np.int64)
    for rows in _launches(visits, residents, blocks):
        structs, part = _structs(visits, residents, rows), nearest[rows]
        arguments = (*structs, first_self + rows.start, n_wanted, counts, keys, part)
        proximity_program().launch("find_nearest", min(blocks, len(part)), *arguments)
    return nearest


def look_up_nearest(visits: Visits, directory: Directory, n_wanted: int, first_self: int) -> Array:
    kernels, (n_trees, n_rows) = directory_program(), visits.leaves.shape
    nearest, n_levels = cp.zeros((n_rows, n_wanted), np.int64), len(directory.level_start) - 1
    at_worst = (
        len(directory.ties) / PAGE_ROWS * n_trees * PAGE_ENTRY
    )  # where a row opens every page
    most_rows = most_items(min(n_rows, SCRATCH_BYTES // (8 * (n_levels + 1) * n_trees)), at_worst)
    entries = cp.empty((most_rows, n_levels + 1, n_trees), np.int64)
    packed = kernels.struct("Directory", **directory._asdict())
    for rows in spans(n_rows, most_rows):
        visited, part = visited_struct(kernels, visits, rows), nearest[rows]
        arguments = visited, packed, n_levels, first_self + rows.start, n_wanted, entries, part
        kernels.launch_each("look_up_nearest", PARTS * len(part), *arguments)
    return nearest


def _launches(visits: Visits, residents: Residents, blocks: int) -> Iterator[slice]:
    """Yield the rows of each launch. A leaf may hold one resident or all, so they are counted."""
    if launch_cycles() == math.inf:
        return iter([slice(0, visits.leaves.shape[1])])
    sizes = (residents.start[1:] - residents.start[:-1]).astype(np.int32)
    meetings = sizes[visits.leaves + upload(visits.leaf_start)[:, None]].sum(axis=0, dtype=np.int64)
    per_busy = max(device_limits().multiprocessors / max(blocks, 1), 1)
    return uneven_launches(meetings.get() * (MEETING * per_busy))


def _structs(visits: Visits, residents: Residents, rows: slice) -> tuple[CStruct, CStruct]:
    kernels = proximity_program()
    visited = visited_struct(kernels, visits, rows)
    return visited, kernels.struct("Residents", **residents._asdict())

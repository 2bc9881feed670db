"""Counting shared leaves on the device."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.visits import visited_struct
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, device_limits, program
from gpuforest.engines.interface import Residents, Visits
from gpuforest.model.forest import Array

SCRATCH_BYTES = 2**30  # for the counts and keys of all blocks


def proximity_program() -> Program:
    return program("explain/proximity.cu")


def count_shared_leaves(visits: Visits, residents: Residents) -> Array:
    counts = cp.zeros((visits.leaves.shape[1], residents.n_rows), np.int32)
    structs = _structs(visits, residents)
    proximity_program().launch("count_shared_leaves", len(counts), *structs, counts)
    return counts


def find_nearest(visits: Visits, residents: Residents, n_wanted: int, first_self: int) -> Array:
    nearest = cp.zeros((visits.leaves.shape[1], n_wanted), np.int64)
    affordable = max(SCRATCH_BYTES // (12 * residents.n_rows), 1)
    blocks = min(len(nearest), 8 * device_limits().multiprocessors, affordable)
    shape = (blocks, residents.n_rows)
    counts, keys = cp.zeros(shape, np.int32), cp.empty(shape, np.int64)
    arguments = (*_structs(visits, residents), first_self, n_wanted, counts, keys, nearest)
    proximity_program().launch("find_nearest", blocks, *arguments)
    return nearest


def _structs(visits: Visits, residents: Residents) -> tuple[CStruct, CStruct]:
    kernels = proximity_program()
    return visited_struct(kernels, visits), kernels.struct("Residents", **residents._asdict())

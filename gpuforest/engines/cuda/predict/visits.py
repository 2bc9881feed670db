"""The leaves that rows reach, for the kernels that go on from there."""

import cupy as cp

from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program
from gpuforest.engines.interface import Visits


def visited_struct(kernels: Program, visits: Visits, rows: slice = slice(None)) -> CStruct:
    leaves = cp.ascontiguousarray(visits.leaves[:, rows])
    n_trees, n_rows = leaves.shape
    return kernels.struct(
        "Visited",
        leaves=leaves,
        leaf_start=upload(visits.leaf_start),
        n_trees=n_trees,
        n_rows=n_rows,
    )

"""The leaves that rows reach, for the kernels that go on from there."""

from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program
from gpuforest.engines.interface import Visits


def visited_struct(kernels: Program, visits: Visits) -> CStruct:
    n_trees, n_rows = visits.leaves.shape
    return kernels.struct(
        "Visited",
        leaves=visits.leaves,
        leaf_start=upload(visits.leaf_start),
        n_trees=n_trees,
        n_rows=n_rows,
    )

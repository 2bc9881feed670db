"""What the growth kernels need of a sparse table: its rows, and room to list a node's cells."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.launch import CStruct, Program
from gpuforest.engines.problem import Codes
from gpuforest.model.forest import Array

LIST_BYTES = 2 * 8 + 28 + 8  # for each stored cell of a tree: two holes, a column and the cell


def cells_per_row(codes: Codes) -> float:
    """Return how many cells a row stores on average, or 0 if the table is dense."""
    return float(codes.codes.X.nnz / codes.n_rows) if codes.is_sparse else 0.0


def sparse_table(kernels: Program, codes: Codes, counts: Array) -> CStruct:
    """Return the kernels' SparseTable, for trees that drew each row so often."""
    if not codes.is_sparse:
        return kernels.blank("SparseTable")
    start, columns, stored = codes.codes.by_row
    n_cells = int(((counts > 0).sum(axis=0) * (start[1:] - start[:-1])).sum())
    return kernels.struct(
        "SparseTable",
        rows=kernels.struct("SparseRows", start=start, columns=columns),
        codes=stored,
        zeros=codes.codes.zeros,
        holes=kernels.empty("Pigeonhole", 2 * n_cells),
        found_columns=kernels.empty("FoundColumn", n_cells),
        found_cells=kernels.empty("FoundCell", n_cells),
        n_reserved=cp.zeros(1, np.uint64),
    )


def free_lists(job: CStruct) -> None:
    """Let the nodes of the next launch reserve the lists anew."""
    job.fields["sparse"].fields["n_reserved"].fill(0)

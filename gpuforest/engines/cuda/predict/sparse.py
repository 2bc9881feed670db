"""Finding the leaves of a sparse table's rows, of which only the stored cells are sent."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gpuforest.engines.cuda.predict.find_leaves import LeafFinder
from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct
from gpuforest.engines.cuda.runtime.watchdog import WALK, most_items
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

_LONGER_WALK = 64  # than in a dense table: the trees are deep, and each step is a search
_CELL_BYTES = 12


class SparseLeafFinder(LeafFinder):
    """X is a CSR array on the host, and so are its chunks."""

    def chunks(self, X: sparse.csr_array, max_rows: int) -> Iterator[tuple[slice, Array]]:
        n_rows, n_trees = X.shape[0], self.trees.fields["n_trees"]
        by_bytes = self._tuning.upload_bytes * n_rows // (_CELL_BYTES * (X.nnz + n_rows) + 1)
        by_time = most_items(self._tuning.chunk_visits, _LONGER_WALK * WALK) // max(n_trees, 1)
        return ((rows, X[rows]) for rows in spans(n_rows, min(max_rows, by_bytes, by_time)))

    def walking_order(self, X: sparse.csr_array) -> None:
        return None

    def _walk(self, X: sparse.csr_array, visits: CStruct, n_trees: int) -> None:
        start, columns = upload(X.indptr.astype(np.int64)), upload(X.indices.astype(np.int32))
        rows = self.kernels.struct("SparseRows", start=start, columns=columns)
        arguments = rows, upload(X.data), self.trees, visits
        self.kernels.launch_each("find_sparse_leaves", X.shape[0] * n_trees, *arguments)

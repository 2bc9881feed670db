"""The nodes that rows pass on the way to their leaves."""

import numpy as np
from scipy import sparse
from sklearn import get_config

from gpuforest.model import node_loops as loops
from gpuforest.model.forest import Forest
from gpuforest.runtime.threads import even_spans, map_in_threads

_TASK_WALKS = 2**20


def decision_path(
    forest: Forest, leaves: np.ndarray, n_threads: int
) -> tuple[sparse.csr_array | sparse.csr_matrix, np.ndarray]:
    """Return scikit-learn's (n_rows, n_nodes) indicator, and where each tree's nodes begin in it.

    leaves: (n_trees, n_rows), as `Engine.apply` gives them.
    """
    node_start = forest.split_start + forest.leaf_start
    tasks = even_spans(leaves.shape[1], max(_TASK_WALKS // forest.n_trees, 1), n_threads)

    def follow(cursors: np.ndarray, paths: np.ndarray) -> None:
        given = forest.splits, forest.split_start, leaves
        map_in_threads(
            lambda rows: loops.follow_paths(*given, rows.start, cursors[rows], paths),
            tasks,
            n_threads,
        )

    row_start = np.zeros(leaves.shape[1] + 1, np.int64)
    follow(row_start[1:], np.empty(0, np.int32))
    np.cumsum(row_start, out=row_start)
    dtype = np.int32 if max(row_start[-1], node_start[-1]) < 2**31 else np.int64
    paths = np.empty(row_start[-1], dtype)
    follow(row_start[:-1].copy(), paths)

    arrays = np.ones(len(paths), np.intp), paths, row_start.astype(dtype)
    as_array = get_config().get("sparse_interface") == "sparray"  # from scikit-learn 1.9 on
    container = sparse.csr_array if as_array else sparse.csr_matrix
    return container(arrays, shape=(leaves.shape[1], node_start[-1])), node_start

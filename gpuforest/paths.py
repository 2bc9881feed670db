"""The nodes that rows pass on the way to their leaves."""

import numpy as np
from scipy import sparse
from sklearn import get_config

from gpuforest.cpu import nodes as loops
from gpuforest.forest import Forest
from gpuforest.nodes import trees


def decision_path(
    forest: Forest, leaves: np.ndarray
) -> tuple[sparse.csr_array | sparse.csr_matrix, np.ndarray]:
    """Return scikit-learn's (n_rows, n_nodes) indicator, and where each tree's nodes begin in it.

    leaves: (n_trees, n_rows), as `Engine.apply` gives them.
    """
    node_start = forest.split_start + forest.leaf_start
    row_start = np.zeros(leaves.shape[1] + 1, np.int64)
    for tree, reached in zip(trees(forest), leaves, strict=True):
        row_start[1:] += tree.depths()[tree.n_splits :][reached] + 1
    np.cumsum(row_start, out=row_start)

    dtype = np.int32 if max(row_start[-1], node_start[-1]) < 2**31 else np.int64
    paths, cursors = np.empty(row_start[-1], dtype), row_start[:-1].copy()
    for tree, reached, first in zip(trees(forest), leaves, node_start[:-1], strict=True):
        loops.write_paths(tree.left, tree.right, tree.middle, reached, first, cursors, paths)

    arrays = np.ones(len(paths), np.intp), paths, row_start.astype(dtype)
    as_array = get_config()["sparse_interface"] == "sparray"
    container = sparse.csr_array if as_array else sparse.csr_matrix
    return container(arrays, shape=(leaves.shape[1], node_start[-1])), node_start

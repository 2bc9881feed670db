"""Sending rows through a forest on the device, in chunks of bounded size."""

from contextlib import suppress

import cupy as cp
import numpy as np
from scipy.sparse import issparse

from gpuforest.engines.cuda.predict.derived import fastest_table, shares_struct
from gpuforest.engines.cuda.predict.find_leaves import LeafFinder
from gpuforest.engines.cuda.predict.sparse import SparseLeafFinder
from gpuforest.engines.cuda.predict.streamed import TreeRun, tree_runs
from gpuforest.engines.cuda.runtime.launch import PLAIN_SHARED_BYTES, THREADS, blocks_for
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, WALK, most_items
from gpuforest.engines.grid import Grid
from gpuforest.model.forest import Array, Forest, LeafTable, Shares, table_width

ORDER_BYTES = 16  # per row, for `walking_order`


def apply(forest: Forest, X: Array, trees: range, in_bag: Array | None, tuning: Tuning) -> Array:
    leaves = cp.empty((len(trees), X.shape[0]), np.int32)
    for run in tree_runs(forest, None, trees, tuning):
        finder = _finder(run.forest, run.trees, X, tuning)
        for rows, chunk in finder.chunks(X, _chunk_rows(run.trees, tuning)):
            own = run.place, rows
            finder.find(chunk, leaves[own], None if in_bag is None else in_bag[own])
        del run, finder  # so that the next can take their memory
    return leaves


def add_votes(
    forest: Forest,
    table: LeafTable,
    X: Array,
    trees: range,
    sums: Array,
    centre: Array | None,
    tuning: Tuning,
) -> None:
    for run in tree_runs(forest, table, trees, tuning):
        _add_run(run, X, sums, centre, tuning)
        del run


def grid_votes(forest: Forest, table: LeafTable, X: Array, grid: Grid, tuning: Tuning) -> Array:
    """Walk every variant. Those of one row are neighbours, and take much the same paths."""
    sums = cp.zeros((len(X) * grid.n_points, table_width(table)))
    for run in tree_runs(forest, table, range(forest.n_trees), tuning):
        for rows, variants in grid.variants(X, cp):
            _add_run(run, variants, sums[rows], None, tuning)
        del run
    return sums


def _finder(forest: Forest, trees: range, X: Array, tuning: Tuning) -> LeafFinder:
    return (SparseLeafFinder if issparse(X) else LeafFinder)(forest, trees, X, tuning)


def _add_run(run: TreeRun, X: Array, sums: Array, centre: Array | None, tuning: Tuning) -> None:
    forest, table, trees, _ = run
    finder = _finder(forest, trees, X, tuning)
    kernels, walked = finder.kernels, finder.trees
    most_rows = _chunk_rows(trees, tuning, table_width(table))
    table = fastest_table(kernels, table, X.shape[0] * len(trees))
    leaves = _leaf_buffer(len(trees), most_rows, X, tuning)
    for rows, chunk in finder.chunks(X, leaves.shape[1]):
        visits = finder.find(chunk, leaves, order=finder.walking_order(chunk))
        n_rows = chunk.shape[0]
        if isinstance(table, Shares):
            shared = 8 * THREADS * table.width
            staged = shared <= PLAIN_SHARED_BYTES
            arguments = (walked, visits, shares_struct(kernels, table), staged, sums[rows])
            blocks = blocks_for(n_rows, THREADS)
            kernels.launch("add_shares", blocks, *arguments, shared=shared * staged)
        else:
            width, middle = table.shape[1], None if centre is None else centre[rows]
            kernels.launch_each(
                "add_values", n_rows * width, walked, visits, table, width, middle, sums[rows]
            )


def _chunk_rows(trees: range, tuning: Tuning, width: int = 0) -> int:
    """Return the rows of a launch that walks the trees, or that adds `width` values per leaf."""
    visits = most_items(tuning.chunk_visits, max(WALK, 6 * FLOAT64 * width))
    return max(1, visits // max(1, len(trees)))


def _leaf_buffer(n_trees: int, most_rows: int, X: Array, tuning: Tuning) -> Array:
    """Return room for the leaves of a chunk, which is smaller if memory is short."""
    n_rows = min(most_rows, max(1, X.shape[0]))
    row_bytes = X.shape[1] * X.dtype.itemsize * isinstance(X, np.ndarray)
    # Asking the driver what is free would take longer than a small prediction.
    while n_rows > 1:
        with suppress(MemoryError):
            rest = ORDER_BYTES * n_rows + 2 * min(n_rows * row_bytes, tuning.upload_bytes)
            return (cp.empty((n_trees, n_rows), np.int32), cp.empty(rest, np.uint8))[0]
        n_rows = blocks_for(n_rows, 4)
    return cp.empty((n_trees, 1), np.int32)

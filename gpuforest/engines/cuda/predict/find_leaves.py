"""Finding rows' leaves on the device."""

from collections.abc import Iterator
from typing import NamedTuple

import cupy as cp
import numpy as np
from scipy.sparse import issparse

from gpuforest.engines.cuda.predict.derived import packed_forest, trees_struct
from gpuforest.engines.cuda.runtime.arrays import rows_struct, type_name
from gpuforest.engines.cuda.runtime.launch import (
    CStruct,
    Program,
    Strided,
    blocks_for,
    device_limits,
    program,
)
from gpuforest.engines.cuda.runtime.streaming import stream_rows
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.model.forest import Array, Forest

SOURCES = (
    "predict/packed_trees.cu",
    "predict/order_rows.cu",
    "predict/votes.cu",
    "sparse/sparse_leaves.cu",
)
FIRST_BITS = 10  # most that the first tree's leaf gives to the number by which rows are ordered
BIN_BITS = 20
MOST_ORDERED_COLUMNS = 256  # with more, trees seldom test the same columns


def predict_program(dtype: np.dtype) -> Program:
    return program(*SOURCES, VALUE=type_name(dtype))


class Tile(NamedTuple):
    """The work of one block."""

    rows: int
    trees: int
    threads: int
    copiers: int  # threads that copy one row
    padded: bool  # which makes copying free of bank conflicts, rather than walking


class LeafFinder:
    """Some trees of a forest, made ready for the rows of X, which may then come in chunks."""

    def __init__(self, forest: Forest, trees: range, X: Array, tuning: Tuning) -> None:
        self.kernels, self._tuning = predict_program(X.dtype), tuning
        self.trees = trees_struct(self.kernels, forest, trees)
        self._tree_splits = np.diff(forest.split_start[trees.start : trees.stop + 1])
        self._packed = None if issparse(X) else packed_forest(self.kernels, forest, X)

    def chunks(self, X: Array, max_rows: int) -> Iterator[tuple[slice, Array]]:
        """Yield runs of rows as `find` takes them."""
        return stream_rows(X, max_rows, self._tuning)

    def find(
        self, X: Array, leaves: Array, in_bag: Array | None = None, order: Array | None = None
    ) -> CStruct:
        """Fill the first len(X) columns of `leaves`, and return them as the kernels' Visits.

        `leaves` has a row per tree, or fewer for only the first trees. -1 marks a row in the bag.
        """
        visits = self.kernels.struct(
            "Visits",
            order=order,
            leaves=Strided(leaves),
            in_bag=None if in_bag is None else Strided(in_bag),
            leaves_stride=leaves.strides[0] // 4,
            in_bag_stride=0 if in_bag is None else in_bag.strides[0] // 4,
            n_rows=X.shape[0],
        )
        self._walk(X, visits, len(leaves))
        return visits

    def _walk(self, X: Array, visits: CStruct, n_trees: int) -> None:
        row_bytes, tree_splits = X.shape[1] * X.itemsize, self._tree_splits.max(initial=0)
        tile = _tile_for(row_bytes, n_trees, tree_splits, self._tuning.wide_rows)
        column_step = tile.rows + tile.padded
        shared = column_step * row_bytes
        if shared > min(self._tuning.walk_shared, device_limits().block_shared):
            column_step = shared = 0
        row_tiles = blocks_for(len(X), tile.rows)
        by_fours = X.strides[1] == X.itemsize and (X.data.ptr | X.strides[0] | row_bytes) % 16 == 0
        copiers = tile.threads // tile.rows if X.strides[0] == X.itemsize else tile.copiers
        tiling = self.kernels.struct(
            "Tiling",
            row_bits=tile.rows.bit_length() - 1,
            block_trees=min(tile.trees, n_trees),
            row_tiles=row_tiles,
            column_step=column_step,
            copy_bits=copiers.bit_length() - 1,
            by_fours=by_fours,
        )
        blocks = row_tiles * blocks_for(n_trees, tile.trees)
        name, arguments = "find_leaves", [rows_struct(self.kernels, X), self.trees, tiling, visits]
        if self._packed is not None and shared:
            name, arguments = "find_packed_leaves", [*arguments, self._packed]
        self.kernels.launch(name, blocks, *arguments, threads=tile.threads, shared=shared)

    def walking_order(self, X: Array) -> Array | None:
        """Return the rows sorted by their leaves in the first two trees, if that pays."""
        n_rows, n_columns = X.shape
        if (
            n_rows * (len(self._tree_splits) - 1) < self._tuning.order_visits
            or n_columns > MOST_ORDERED_COLUMNS
            or X.strides[1] != X.itemsize
        ):
            return None
        try:
            return self._order(X)
        except MemoryError:
            return None

    def _order(self, X: Array) -> Array:
        n_rows = len(X)
        leaves, (arrival, order) = cp.empty((2, n_rows), np.int32), cp.empty((2, n_rows), np.uint32)
        self.find(X, leaves)
        first, second = (int(n_splits).bit_length() for n_splits in self._tree_splits[:2])
        first_bits = min(first, FIRST_BITS)
        second_bits = min(second, BIN_BITS - first_bits)
        bins = self.kernels.struct(
            "Bins",
            leaves=leaves,
            arrival=arrival,
            n_rows=n_rows,
            first_shift=first - first_bits,
            second_shift=second - second_bits,
            second_bits=second_bits,
        )
        counts = cp.zeros(1 << (first_bits + second_bits), np.uint32)
        self.kernels.launch_each("count_bins", n_rows, bins, counts)
        ends = cp.cumsum(counts, dtype=np.uint32)
        self.kernels.launch_each("order_by_bin", n_rows, bins, ends, order)
        return order


def _tile_for(row_bytes: int, n_trees: int, tree_splits: int, wide_rows: int) -> Tile:
    """Wide rows are shared by more trees, and large trees by more rows."""
    if row_bytes > 1024:
        return Tile(wide_rows, n_trees, 1024, 1024 // wide_rows, True)
    if n_trees <= 2:
        return Tile(64, n_trees, 128, 8 if row_bytes > 64 else 2, True)
    if row_bytes > 128:
        return Tile(64, n_trees, 512 if row_bytes <= 512 else 1024, 8, False)
    if tree_splits > 2**19:
        return Tile(256, 16, 1024, 2, False)
    return Tile(128, 32, 256, 2, False)

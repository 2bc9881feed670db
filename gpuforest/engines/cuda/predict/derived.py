"""Faster forms of a forest's arrays: made for a batch that repays them, and kept for the next."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TypeVar

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program
from gpuforest.engines.cuda.runtime.memory import has_bytes, lasting
from gpuforest.model.forest import Array, Deriving, Forest, LeafTable, Shares

T = TypeVar("T")

MOST_HEAP_LEVELS = 9  # more would crowd the trees' lower levels out of the cache
ROOM = 4  # times its size must be free for a form to be made


def trees_struct(kernels: Program, forest: Forest, trees: range) -> CStruct:
    # An upload would make each call wait for the kernels before it.
    split_start = _keep(forest, "split_start", lambda: upload(forest.split_start))
    return kernels.struct(
        "Trees",
        splits=forest.splits,
        level_sets=forest.level_sets,
        split_start=split_start[trees.start :],
        first_tree=trees.start,
        n_trees=len(trees),
    )


def shares_struct(kernels: Program, table: Shares) -> CStruct:
    return kernels.struct("Shares", **table._asdict())


def packed_forest(kernels: Program, forest: Forest, X: Array) -> CStruct | None:
    """Return the Packed of packed_trees.cu, if the forest fits it and X can use it."""
    if X.dtype != np.float32 or len(forest.level_sets) or not 0 < len(forest.splits) < 2**31:
        return None
    column_bits = (X.shape[1] - 1).bit_length()
    levels = min((len(forest.splits) // forest.n_trees).bit_length(), MOST_HEAP_LEVELS)

    def pack() -> CStruct | None:
        if int(np.diff(forest.split_start).max()).bit_length() + column_bits > 31:
            return None
        packed = kernels.struct(
            "Packed",
            splits=kernels.empty("PackedSplit", len(forest.splits)),
            heaps=kernels.empty("PackedSplit", forest.n_trees << levels),
            exits=kernels.empty("Walk", forest.n_trees << levels),
            heap_levels=levels,
            column_bits=column_bits,
        )
        trees = trees_struct(kernels, forest, range(forest.n_trees))
        kernels.launch_each("pack_splits", len(forest.splits), trees, packed)
        kernels.launch_each("pack_heaps", forest.n_trees << (levels + 1), trees, packed)
        return packed

    repays = 2 * len(X) * forest.n_trees >= len(forest.splits)
    n_bytes = 8 * len(forest.splits) + 24 * (forest.n_trees << levels)
    return _keep_if(repays, n_bytes, forest, ("packed", column_bits), pack)


def fastest_table(kernels: Program, table: LeafTable, n_visits: int) -> LeafTable:
    """A mixed leaf takes several scattered reads, and a row of a dense table takes one."""
    if not isinstance(table, Shares) or len(table.label) * table.width > 8 * len(table.share):
        return table
    n_leaves = len(table.label)

    def spread() -> Array:
        dense = cp.zeros((n_leaves, table.width), np.float64)
        shares = shares_struct(kernels, table)
        kernels.launch_each("spread_shares", n_leaves, shares, n_leaves, dense)
        return dense

    dense = _keep_if(n_visits >= 4 * n_leaves, 8 * n_leaves * table.width, table, "dense", spread)
    return table if dense is None else dense


def _keep(owner: Deriving, key: Hashable, make: Callable[[], T]) -> T:
    """Return what `make` derives from the owner, which keeps it."""
    if key not in owner.derived:
        with lasting():
            made = make()
        cp.cuda.get_current_stream().synchronize()  # another stream may read it next
        owner.derived.setdefault(key, made)
    return owner.derived[key]


def _keep_if(
    repays: bool, n_bytes: int, owner: Deriving, key: Hashable, make: Callable[[], T]
) -> T | None:
    """As `_keep`, for so many bytes that a call can do without."""
    if key not in owner.derived and repays and has_bytes(ROOM * n_bytes):
        with suppress(MemoryError):
            return _keep(owner, key, make)
    return owner.derived.get(key)

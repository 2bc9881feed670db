"""The Sweeps of engines/trim/nodes.py: each is one launch, in which a block owns a tree."""

from types import ModuleType
from typing import Any

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import CStruct, Program, blocks_for, program
from gpuforest.engines.trim.nodes import LeafLists
from gpuforest.model.forest import Array, Forest

MOST_WARPS = 32
WARP_SPLITS = 512  # of a tree, whose widest level has about a tenth of them


def sweeps_program() -> Program:
    return program("trim/sweeps.cu", "trim/lists.cu", "trim/selection.cu")


class CudaSweeps:
    xp: ModuleType = cp

    def __init__(self, forest: Forest) -> None:
        self._kernels, n, n_trees = sweeps_program(), len(forest.splits), forest.n_trees
        self._warps = min(blocks_for(n // n_trees + 1, WARP_SPLITS), MOST_WARPS)
        self.root, self.tree = cp.empty(n_trees, np.int64), cp.empty(2 * n + n_trees, np.int32)
        self.left, self.right = cp.empty(n, np.int64), cp.empty(n, np.int64)
        self._links = self._kernels.struct(
            "Links",
            split_start=upload(forest.split_start),
            root=self.root,
            left=self.left,
            right=self.right,
            tree=self.tree,
            by_level=cp.empty(n, np.int32),
            level_ends=cp.empty(n, np.int32),
            n_levels=cp.empty(n_trees, np.int32),
            n_splits=n,
        )
        self._launch("link_nodes", forest.splits)

    def add_up(self, amounts: Array) -> None:
        self._launch("add_up", amounts)

    def average_up(self, weights: Array, values: Array) -> None:
        self._launch("average_up", weights, values, values.shape[1])

    def split_gains(
        self, lists: LeafLists, weight: Array, logarithmic: bool
    ) -> tuple[Array, Array]:
        gains, units = cp.empty(len(self.left)), cp.empty(len(self.root))
        own = self._lists(LeafLists(lists.start, lists.column.copy(), lists.value.copy()))
        self._launch("split_gains", own, self._by_node(weight), gains, units, logarithmic)
        return gains, units

    def add_lists(self, lists: LeafLists, keep: Array) -> tuple[Array, Array]:
        own = self._lists(lists)
        self._launch("add_lists", own, keep.view(np.uint8))
        return own.fields["begins"], own.fields["lengths"]

    def keep_best_first(self, gains: Array, keep: Array, n_kept: int) -> None:
        weakest = cp.empty(len(gains), np.int32)
        self._launch("keep_best_first", gains, keep.view(np.uint8), n_kept, weakest)

    def keep_profitable(self, profits: Array) -> Array:
        best = cp.zeros(len(self.tree))
        self._launch("weigh_profits", profits, best)
        return best[: len(profits)] > 0

    def clip_down(self, signs: Array, values: Array) -> None:
        self._launch("clip_down", signs, values, cp.empty(len(values)), cp.empty(len(values)))

    def _lists(self, lists: LeafLists) -> CStruct:
        start, column, value = lists
        return self._kernels.struct(
            "Lists",
            begins=self._by_node(start[:-1]),
            lengths=self._by_node(start[1:] - start[:-1]),
            column=column if len(column) else None,
            value=value,
            spare_column=cp.empty(len(column), np.int32),
            spare_value=cp.empty(len(column)),
        )

    def _by_node(self, by_leaf: Array) -> Array:
        """Return these with room for the splits' before them."""
        by_node = cp.empty(len(self.tree), by_leaf.dtype)
        by_node[len(self.left) :] = by_leaf
        return by_node

    def _launch(self, kernel: str, *arguments: Any) -> None:
        blocks, threads = len(self.root), 32 * self._warps
        self._kernels.launch(kernel, blocks, self._links, *arguments, threads=threads)

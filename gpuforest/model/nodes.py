"""One tree of a host Forest, with everything that the Forest leaves out derived from its leaves."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gpuforest.engines.cpu.trim.sweeps import CpuSweeps
from gpuforest.engines.trim.nodes import Nodes
from gpuforest.model.forest import SPLIT, SPLIT_MEDIANS, Forest, table_width, take_trees
from gpuforest.model.node_loops import count_depths


class Tree(Nodes):
    """Arrays over nodes are in public order: the splits in preorder, then the leaves.

    Its own `forest` has only this tree.
    """

    def __init__(self, forest: Forest, number: int) -> None:
        super().__init__(take_trees(forest, slice(number, number + 1)), CpuSweeps)
        self.splits = self.forest.splits.view(SPLIT)[:, 0]
        first = forest.split_start[number] + number
        self.leaves = slice(first, first + self.n_splits + 1)  # in the whole forest's arrays

    def depths(self) -> np.ndarray:
        return count_depths(self.left, self.right)

    @cached_property
    def leaf_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `leaf_lists`, with every column spelt out."""
        start, column, value = self.leaf_lists
        if not len(column):
            column = np.tile(np.arange(start[1], dtype=np.int32), self.n_splits + 1)
        return start, column, value

    def leaf_values(self) -> csr_array:
        """Return the same as a matrix, (n_leaves, width)."""
        start, column, value = self.leaf_entries
        return csr_array((value, column, start), (len(start) - 1, table_width(self.forest.values)))

    @property
    def split_medians(self) -> np.ndarray:
        """A view (n_splits, n_outputs), if the forest `has_medians`."""
        return self.forest.leaf_deviation[:-1, SPLIT_MEDIANS:]


def trees(forest: Forest) -> Iterator[Tree]:
    """Yield the trees one by one, so that derived arrays never exist for the whole forest."""
    return (Tree(forest, number) for number in range(forest.n_trees))

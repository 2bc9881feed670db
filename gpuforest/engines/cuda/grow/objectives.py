"""What the launchers need to know of an objective. The rest is in kernels/objectives/."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import cupy as cp
import numpy as np

from gpuforest.engines.objectives import (
    AbsoluteError,
    Causal,
    ClassObjective,
    LogRank,
    MeanObjective,
    Objective,
)
from gpuforest.model.forest import SPLIT_MEDIANS, Array, Shares

MIXED_SHIFT = 33  # see classes.cuh


class Family(ABC):
    """The objectives that share the layout of their histograms and the kernels of their leaves."""

    weight_planes: int  # of a histogram, before the channels
    fixed_channels: int  # a fit of one output with so many channels has them compiled in
    has_sparse_channels: bool  # so a warp needs room to renumber them
    narrow_count: int  # the highest bootstrap count at which 32-bit cells are safe
    narrow_entry: str  # the struct of job.cuh that then holds a row
    weighed_entry = "LongEntry"  # and the one for real weights
    studies = False  # each node, after its survey: see contract.cuh
    # In 64-bit words: a node's notes, those for each output, and the room in which it is studied.
    note_words = output_note_words = room_words = 0
    summary_cycles = 0  # per row and output, beyond those of reading a leaf twice: see costs.py

    def survey_words(self, n_outputs: int) -> int:
        return 2 + self.note_words + (2 + self.output_note_words) * n_outputs

    @abstractmethod
    def summarise_leaves(
        self, launch: Callable[..., None], n_leaves: int, n_channels: int
    ) -> tuple[Array, Array | Shares]:
        """Return the leaves' deviations and values.

        `launch(kernel, *arguments)` starts a kernel that takes a Job and Leaves before those.
        """


class ClassFamily(Family):
    """The host's half of classes.cuh."""

    weight_planes, fixed_channels, has_sparse_channels = 0, 2, True
    narrow_count, narrow_entry = 255, "ShortEntry"  # tiny nodes pass a count as a byte
    weighed_entry = "WeighedEntry"

    def summarise_leaves(
        self, launch: Callable[..., None], n_leaves: int, n_channels: int
    ) -> tuple[Array, Shares]:
        label, ends = cp.empty(n_leaves, np.int32), cp.empty(n_leaves, np.uint64)
        launch("label_leaves", label, ends)
        cp.cumsum(ends, out=ends)
        n_mixed, n_shares = divmod(int(ends[-1:].get()[0]), 2**MIXED_SHIFT)
        start = cp.zeros(n_mixed + 1, np.int64)
        column, share = cp.empty(n_shares, np.int32), cp.empty(n_shares, np.float64)
        launch("share_leaves", ends, label, start, column, share)
        return cp.empty(0, np.float32), Shares(label, start, column, share, n_channels)


class MeanFamily(Family):
    """The host's half of amounts.cuh and mean_leaves.cuh."""

    weight_planes, fixed_channels, has_sparse_channels = 1, 1, False
    narrow_count, narrow_entry = 15, "LongEntry"  # a cell adds 16,384 rows x count x TOP_TARGET

    def summarise_leaves(
        self, launch: Callable[..., None], n_leaves: int, n_channels: int
    ) -> tuple[Array, Array]:
        means = cp.empty((n_leaves, n_channels), np.float64)
        deviations = cp.empty(n_leaves, np.float32)
        launch("average_leaves", means, deviations)
        return deviations, means


class MedianFamily(MeanFamily):
    """The host's half of absolute_error.cuh and median_nodes.cuh."""

    studies, output_note_words = True, 1  # its scale
    summary_cycles = 400  # about 12 passes in each of 24 nodes

    def summarise_leaves(
        self, launch: Callable[..., None], n_leaves: int, n_channels: int
    ) -> tuple[Array, Array]:
        medians = cp.empty((n_leaves, n_channels), np.float64)
        table = cp.zeros((n_leaves, SPLIT_MEDIANS + n_channels), np.float64)
        launch("join_leaves")
        launch("find_medians", medians, table)
        return table, medians


class CausalFamily(MeanFamily):
    """The host's half of causal.cuh."""

    studies, note_words = True, 12  # a Line


class LogRankFamily(MeanFamily):
    """The host's half of logrank.cuh, which has 32 bins of time."""

    studies, note_words, room_words = True, 2 + 16, 2 * 32


FAMILIES: dict[type, Family] = {
    ClassObjective: ClassFamily(),
    MeanObjective: MeanFamily(),
    AbsoluteError: MedianFamily(),
    Causal: CausalFamily(),
    LogRank: LogRankFamily(),
}


def family_of(objective: Objective) -> Family:
    """Return the family that is listed for the objective's class, or for its nearest base."""
    return next(FAMILIES[base] for base in type(objective).__mro__ if base in FAMILIES)

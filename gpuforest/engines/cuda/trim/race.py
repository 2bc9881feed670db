"""The races of a batch's trees: see `count_leaders`."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.grow.batch import Batch
from gpuforest.engines.cuda.runtime.launch import CStruct


class Races:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._kernels = batch, batch.variant.kernels
        self._race, self._spare = self._allocate(), self._allocate()
        self.first_fresh = batch.n_trees  # the crown's first node that has yet to be opened or left

    def enter(self, level: tuple[CStruct, ...], n_open: int) -> None:
        """Add the splits that a pass has made. `level` is the Tier, Crown, Frontier and Level."""
        self._kernels.launch_each("enter_splits", n_open, *level, n_open, self._race)

    def open_leaders(self, crown: CStruct, following: CStruct, n_fresh: int) -> None:
        """Once a level is done, put the leaders' children among its nodes in the next frontier."""
        self._kernels.launch("rank_runners", self._batch.n_trees, self._race, self._spare)
        self._race, self._spare = self._spare, self._race
        arguments = (self._batch.job, crown, self._race, self.first_fresh, following)
        self._kernels.launch_each("open_leaders", n_fresh, *arguments)
        self.first_fresh += n_fresh

    def _allocate(self) -> CStruct:
        n_trees, most = self._batch.n_trees, self._batch.problem.n_leaders
        return self._kernels.struct(
            "Race",
            runners=self._kernels.empty("Runner", 3 * most * n_trees),
            n_leaders=cp.zeros(n_trees, np.int32),
            n_runners=cp.zeros(n_trees, np.int32),
            most_leaders=most,
        )

"""The values that one or two columns take in turn, in every row."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

VARIANT_CELLS = 2**24  # that are written out at once


class Grid(NamedTuple):
    """Its points are all combinations of the columns' values, the last column's varying fastest."""

    columns: tuple[int, ...]
    values: tuple[np.ndarray, ...]  # for each column, float64 as the forest reads them

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    @property
    def n_points(self) -> int:
        return math.prod(self.shape)

    def variants(self, X: Array, xp: ModuleType) -> Iterator[tuple[slice, Array]]:
        """Yield each row of X at each point, row after row, in runs of bounded size."""
        axes = np.meshgrid(*self.values, indexing="ij")
        points = [xp.asarray(axis.ravel()) for axis in axes]
        for run in spans(len(X) * self.n_points, VARIANT_CELLS // X.shape[1]):
            numbers = xp.arange(run.start, run.stop)
            rows = X[numbers // self.n_points].astype(np.float64, copy=False)
            for column, values in zip(self.columns, points, strict=True):
                rows[:, column] = values[numbers % self.n_points]
            yield run, rows

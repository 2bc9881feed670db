"""CUDA arrays. Only the distinct values of a category, and integers past 2**53, visit the host."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.devices import gpu_engine
from gpuforest.engines.interface import Engine
from gpuforest.inputs.objects import as_labels
from gpuforest.inputs.sources.arrays import ArraySource
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import Labels, Numbers, Values, read_numbers
from gpuforest.model.forest import Array


class DeviceCodes(NamedTuple):
    """See RowCodes."""

    codes: Array
    n_values: int

    def count_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        counts: Array = np.bincount(self.codes[rows] + 1, minlength=self.n_values + 1)
        return counts[1:].get()

    def spread(self, values: np.ndarray) -> Array:
        from gpuforest.engines.cuda.runtime.arrays import upload

        return upload(values)[self.codes]

    def labelled(self, distinct: Labels) -> Labels:
        return DeviceLabels(*distinct._replace(codes=self.spread(np.append(distinct.codes, -1))))


class DeviceLabels(Labels):
    """Labels whose codes are on a GPU."""

    @property
    def _coded(self) -> DeviceCodes:
        return DeviceCodes(self.codes, len(self.labels))

    def count_rows(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self._coded.count_rows(rows)

    def spread(self, values: np.ndarray) -> Array:
        return self._coded.spread(values)

    def as_numbers(self, each: Numbers) -> Numbers:
        return each._replace(coded=self._coded)


class GpuSource:
    """What the sources on a GPU share. They are read only inside `scope`."""

    engine: Engine

    def scope(self) -> AbstractContextManager[object]:
        return self.engine

    def labels(self, j: int) -> Labels:
        """Return a column as categories, whatever it holds."""
        raise NotImplementedError

    def find_infinity(self, table: Table) -> tuple[int, int] | None:
        return self.start_finding_infinity(table)()

    def start_finding_infinity(self, table: Table) -> Callable[[], tuple[int, int] | None]:
        from gpuforest.engines.cuda.runtime.arrays import scan_for_infinity

        has_infinity = scan_for_infinity(table.X)

        def finish() -> tuple[int, int] | None:
            if not has_infinity():
                return None
            return divmod(int((abs(table.X) == np.inf).argmax()), table.shape[1])

        return finish


class DeviceSource(GpuSource, ArraySource):
    def __init__(self, X: Any) -> None:
        from gpuforest.engines.cuda.runtime.arrays import as_device_array

        super().__init__(as_device_array(X))
        self.engine = gpu_engine(self.X.device.id)

    def column(self, j: int) -> Values:
        return read_numbers(self.X[:, j].get())

    def labels(self, j: int) -> DeviceLabels:
        # As bits, since a GPU compares the smallest floats as zero.
        found: Any = np.unique(self.X[:, j].view(f"u{self.X.itemsize}"), return_inverse=True)
        bits, index = found
        distinct = as_labels(read_numbers(bits.get().view(self.X.dtype)))
        codes = self.engine.adopt(distinct.codes)[index]
        return DeviceLabels(distinct.labels, codes, True, kind="number")

    def table(self, converted: dict[int, Array]) -> Table:
        if not converted:
            return Table(self.X.astype(self.dtype, copy=False), self.X.device.id)
        X = self.X.astype(self._common_dtype(converted))
        for j, values in converted.items():
            X[:, j] = self.engine.adopt(values)
        return Table(X, X.device.id)

"""CUDA arrays. Only the distinct values of a category, and integers past 2**53, visit the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.inputs.objects import as_labels
from gpuforest.inputs.sources.arrays import ArraySource
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import Labels, Values, read_numbers
from gpuforest.model.forest import Array


class DeviceLabels(Labels):
    """Labels whose codes are on a GPU."""

    def count_rows(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        with self.codes.device:
            counts: Array = super().count_rows(rows)
            return counts.get()

    def spread(self, values: np.ndarray) -> Array:
        from gpuforest.engines.cuda.runtime.arrays import upload

        with self.codes.device:
            return upload(values)[self.codes]


class DeviceSource(ArraySource):
    def __init__(self, X: Any) -> None:
        from gpuforest.engines.cuda.runtime.arrays import as_device_array

        X = as_device_array(X)
        with X.device:
            super().__init__(X)

    def irregular_columns(self) -> list[int]:
        with self.X.device:
            return list(super().irregular_columns())

    def column(self, j: int) -> Values:
        return read_numbers(self.X[:, j].get())

    def labels(self, j: int) -> DeviceLabels:
        from gpuforest.engines.cuda.runtime.arrays import upload

        with self.X.device:
            # As bits, since a GPU compares the smallest floats as zero.
            found: Any = np.unique(self.X[:, j].view(f"u{self.X.itemsize}"), return_inverse=True)
            bits, index = found
            distinct = as_labels(read_numbers(bits.get().view(self.X.dtype)))
            return DeviceLabels(distinct.labels, upload(distinct.codes)[index], True, kind="number")

    def table(self, converted: dict[int, Array]) -> Table:
        from gpuforest.engines.cuda.runtime.arrays import upload

        with self.X.device:
            if not converted:
                return Table(self.X.astype(self.dtype, copy=False), self.X.device.id)
            X = self.X.astype(self._common_dtype(converted))
            for j, values in converted.items():
                X[:, j] = (
                    upload(values.astype(X.dtype)) if isinstance(values, np.ndarray) else values
                )
            return Table(X, X.device.id)

    def find_infinity(self, table: Table) -> tuple[int, int] | None:
        return self.start_finding_infinity(table)()

    def start_finding_infinity(self, table: Table) -> Callable[[], tuple[int, int] | None]:
        from gpuforest.engines.cuda.runtime.arrays import scan_for_infinity

        has_infinity = scan_for_infinity(table.X)

        def finish() -> tuple[int, int] | None:
            if not has_infinity():
                return None
            with table.X.device:
                return divmod(int((abs(table.X) == np.inf).argmax()), self.shape[1])

        return finish

"""NumPy arrays, and whatever NumPy can make one of."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest.engines.foreign import widened
from gpuforest.inputs.objects import read_column
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import EXACT_FLOAT64, Values, exact_float
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import map_in_threads

_CELLS_PER_SCAN = 2**18  # the scan's mask stays in the cache
_SCANS_PER_THREAD = 16  # the fewest that are worth starting one for


class ArraySource:
    names: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None

    def __init__(self, X: Array, n_threads: int = 1) -> None:
        self.X, self.n_threads = X, n_threads
        self.shape: tuple[int, ...] = X.shape

    @cached_property
    def dtype(self) -> type[np.floating] | None:
        """Found only when asked for, so that a shape past the limits is refused before any scan."""
        return exact_float(self.X)

    def irregular_columns(self) -> Sequence[int]:
        if self.dtype:
            return ()
        if self.X.dtype.kind not in "iu":
            return range(self.shape[1])
        wide = (self.X.max(axis=0) > EXACT_FLOAT64) | (self.X.min(axis=0) < -EXACT_FLOAT64)
        return wide.nonzero()[0].tolist()

    def column(self, j: int) -> Values:
        return read_column(self.X[:, j])

    def table(self, converted: dict[int, np.ndarray]) -> Table:
        if not converted:
            return Table(self.X.astype(self.dtype, copy=False))
        if len(converted) == self.shape[1]:
            return Table(np.array([converted[j] for j in range(len(converted))]).T)
        X = self.X.astype(self._common_dtype(converted))
        for j, values in converted.items():
            X[:, j] = values
        return Table(X)

    def find_infinity(self, table: Table) -> tuple[int, int] | None:
        return None if self.X.dtype.kind in "biu" else find_infinity(table.X, self.n_threads)

    def _common_dtype(self, converted: dict[int, np.ndarray]) -> np.dtype:
        return np.result_type(self.dtype or np.float64, *{v.dtype for v in converted.values()})


def as_array(X: Any) -> np.ndarray:
    """Return X as an array, without letting one column's type spoil another's values."""
    X = widened(X)
    if isinstance(X, np.ma.MaskedArray):
        return _fill_masked(np.asarray(X.data), np.ma.getmaskarray(X))
    array = np.asarray(X)
    if isinstance(X, list | tuple) and (
        array.dtype.kind in "SU"
        or (array.dtype == np.float64 and (np.abs(array) >= EXACT_FLOAT64).any())
    ):
        return np.array(X, dtype=object)
    return array


def find_infinity(X: np.ndarray, n_threads: int) -> tuple[int, int] | None:
    """Return the row and column of one infinite cell, with little extra memory."""
    if X.size <= _CELLS_PER_SCAN:
        infinite = np.isinf(X)
        return divmod(int(infinite.argmax()), X.shape[1]) if np.count_nonzero(infinite) else None
    by_column = abs(X.strides[0]) < abs(X.strides[1])
    lines = X.T if by_column else X
    step = max(_CELLS_PER_SCAN // lines.shape[1], 1)

    def scan(firsts: np.ndarray) -> tuple[int, int] | None:
        for first in firsts.tolist():
            infinite = np.isinf(lines[first : first + step])
            if infinite.any():
                line, place = divmod(int(infinite.argmax()), lines.shape[1])
                return (place, first + line) if by_column else (first + line, place)
        return None

    n_threads = max(min(n_threads, X.size // (_CELLS_PER_SCAN * _SCANS_PER_THREAD)), 1)
    shares = np.array_split(np.arange(0, len(lines), step), n_threads)
    return next(filter(None, map_in_threads(scan, shares, n_threads)), None)


def _fill_masked(array: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "Mm":
        return np.where(mask, np.array("NaT", array.dtype), array)
    return np.where(mask, np.nan, array.astype(exact_float(array) or object))

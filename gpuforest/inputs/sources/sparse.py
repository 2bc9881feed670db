"""SciPy's sparse tables, which never exist whole as dense floats. An absent cell is zero."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import EXACT_FLOAT64, Values, exact_float, read_numbers
from gpuforest.model.forest import Array
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.threads import spans

MAX_CODE_BYTES = 2**34  # a fit holds one code for every cell, zero or not
BLOCK_BYTES = 2**26  # of dense rows at a time, when predicting


class SparseTable(Table):
    """X is a CSR array with no duplicate entries."""

    def encode(self, engine: Engine, schema: Schema) -> Codes:
        _check_room(*self.shape, code_bytes=1)  # the least, which is known before any ranking
        return engine.adopt_codes(_rank(self.X.tocsc(), schema.n_levels))

    def blocks(self, engine: Engine) -> Iterator[tuple[slice, Array]]:
        n_rows, n_columns = self.shape
        for rows in spans(n_rows, BLOCK_BYTES // (n_columns * self.X.dtype.itemsize)):
            yield rows, _fill_in(self.X[rows], engine)


def _fill_in(X: sparse.csr_array, engine: Engine) -> Array:
    """Return the dense table. Its zeros are made on the engine, not sent there."""
    if engine.xp is np:
        return X.toarray()
    dense, entries = engine.xp.zeros(X.shape, X.dtype), X.tocoo()
    dense[engine.adopt(entries.row), engine.adopt(entries.col)] = engine.adopt(entries.data)
    return dense


class SparseSource:
    names: tuple[str, ...] | None = None
    headings: tuple[str, ...] | None = None
    n_threads = 1

    def __init__(self, X: Any) -> None:
        self._given = X
        self.shape: tuple[int, ...] = X.shape

    @cached_property
    def X(self) -> sparse.csr_array:
        """Made only when asked for, so that a shape past the limits is refused first."""
        X = sparse.csr_array(self._given)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X

    @cached_property
    def dtype(self) -> type[np.floating] | None:
        return exact_float(self.X.data)

    def irregular_columns(self) -> Sequence[int]:
        if self.dtype:
            return ()
        data = self.X.data
        if data.dtype.kind not in "iu":
            return range(self.shape[1])
        return np.unique(self.X.indices[(data > EXACT_FLOAT64) | (data < -EXACT_FLOAT64)]).tolist()

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return self.X.tocsc()

    def column(self, j: int) -> Values:
        return read_numbers(self._by_column[:, j : j + 1].toarray()[:, 0])

    def table(self, converted: dict[int, np.ndarray]) -> Table:
        X = self.X.astype(self.dtype or np.float64, copy=False)
        if converted:
            width = self.shape[1]
            order = np.arange(width)
            order[list(converted)] = width + np.arange(len(converted))
            added = [sparse.csr_array(values[:, None]) for values in converted.values()]
            X = sparse.hstack([X, *added], format="csr")[:, order]
        return SparseTable(X)

    def find_infinity(self, table: Table) -> tuple[int, int] | None:
        for entry in np.flatnonzero(np.isinf(table.X.data))[:1]:
            row = np.searchsorted(table.X.indptr, entry, side="right") - 1
            return int(row), int(table.X.indices[entry])
        return None


def _rank(X: sparse.csc_array, n_levels: np.ndarray) -> Codes:
    """Rank all columns at once. A column's absent cells take part as one more entry, of zero."""
    n_rows, n_columns = X.shape
    entry_column = np.repeat(np.arange(n_columns), np.diff(X.indptr))
    with_absent = np.flatnonzero(np.diff(X.indptr) < n_rows)
    column = np.concatenate([entry_column, with_absent])
    value = np.concatenate([X.data, np.zeros(len(with_absent), X.dtype)]) + 0  # -0.0 becomes 0.0
    present = ~np.isnan(value)

    all_values, rank = np.unique(value[present], return_inverse=True)
    pairs, place = np.unique(column[present] * len(all_values) + rank, return_inverse=True)
    value_start = np.searchsorted(pairs, np.arange(n_columns + 1) * len(all_values))
    values = all_values[pairs % max(len(all_values), 1)].astype(np.float64)
    code = np.zeros(len(value), np.int64)
    code[present] = place - value_start[column[present]] + 1
    is_level = present & (n_levels > 0)[column]
    code[is_level] = value[is_level] + 1

    dtype = np.min_scalar_type(code.max())
    _check_room(n_rows, n_columns, dtype.itemsize)
    codes = np.empty(X.shape, dtype)
    absent_code = np.zeros(n_columns, codes.dtype)
    absent_code[with_absent] = code[X.nnz :]
    codes[:] = absent_code
    codes[X.indices, entry_column] = code[: X.nnz]
    return Codes(codes, values, value_start, n_levels, has_missing=not present.all())


def _check_room(n_rows: int, n_columns: int, code_bytes: int) -> None:
    needed = n_rows * n_columns * code_bytes
    purpose = f"Fitting a sparse X of {n_rows:,} rows and {n_columns:,} columns"
    advice = "Drop rare columns, or pass one-hot columns as the categories that they came from."
    if needed > MAX_CODE_BYTES:
        raise ValueError(
            f"{purpose} needs at least {needed / 2**30:,.1f} GiB of memory, and the limit is "
            f"{MAX_CODE_BYTES / 2**30:g} GiB. {advice}"
        )
    require_memory(needed, purpose, advice)

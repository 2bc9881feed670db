"""SciPy's sparse tables, which never exist whole as dense floats. An absent cell is zero."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes
from gpuforest.engines.sparse.codes import is_mostly_zeros, rank_sparse
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import EXACT_FLOAT64, Values, exact_float, read_numbers
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

BLOCK_BYTES = 2**26  # of dense rows at a time, for work that reads whole rows


class SparseTable(Table):
    """X is a CSR array with no duplicate entries."""

    @property
    def stored_shape(self) -> tuple[int, int]:
        n_rows = self.shape[0]
        return (n_rows, self.X.nnz // n_rows + 1) if is_mostly_zeros(self.X) else self.shape

    def encode(self, engine: Engine, schema: Schema) -> Codes:
        return engine.adopt_codes(rank_sparse(self.X, schema.n_levels))

    def walk_blocks(self, engine: Engine) -> Iterator[tuple[slice, Array]]:
        if is_mostly_zeros(self.X):
            return iter([(slice(0, self.shape[0]), self.X)])
        return self.blocks(engine)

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

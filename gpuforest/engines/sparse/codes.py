"""Ranking a sparse table, on the host, in time and memory that follow its stored values."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import FEW_LEVELS, SPARE_CELLS, CellRuns, Codes, SparseCodes
from gpuforest.model.forest import Array
from gpuforest.runtime.memory import require_memory

DENSE_SHARE = 1 / 8  # of the cells. With more stored, the dense way is faster, and no larger
_SLAB_CELLS = 2**15  # ranked at once, with several 64-bit temporaries each
_CELL_BYTES = 32  # the most that a stored cell takes, or a column


def is_mostly_zeros(X: sparse.csr_array) -> bool:
    """Say whether it pays to go by the stored values alone."""
    return bool(X.nnz < DENSE_SHARE * X.shape[0] * X.shape[1])


def rank_sparse(X: sparse.csr_array, n_levels: np.ndarray) -> Codes:
    """Return the codes and the listed values that the dense table would have."""
    purpose = f"Fitting a sparse X of {X.shape[0]:,} rows and {X.shape[1]:,} columns"
    n_bytes = _CELL_BYTES * (X.nnz + X.shape[1])
    require_memory(n_bytes, purpose, "Use fewer rows, or drop some columns.")
    X = _with_zeros(_only_nonzero(X), np.flatnonzero(n_levels > FEW_LEVELS))
    numbers = np.arange(X.nnz, dtype=X.indptr.dtype)
    turned = sparse.csr_array((numbers, X.indices, X.indptr), shape=X.shape).tocsc()
    by_row, by_column, sources = _runs(X), _runs(turned), turned.data
    del numbers, turned
    start, zeros = by_column.start, np.ones(X.shape[1], np.int32)
    n_values = np.ones(len(start), np.int64)  # an empty column has the one value 0
    used, lists = np.flatnonzero(start[1:] > start[:-1]), []
    borders = np.searchsorted(start[used], np.arange(0, X.nnz + _SLAB_CELLS, _SLAB_CELLS))
    for columns in (used[first:end] for first, end in pairwise(np.unique(borders))):
        cells = slice(start[columns[0]], start[columns[-1] + 1])
        sizes = start[columns + 1] - start[columns]
        codes, zeros[columns], n_values[columns + 1], listed = _rank_columns(
            X.data[sources[cells]], sizes, sizes < X.shape[0], n_levels[columns] > 0
        )
        by_column.codes[cells] = by_row.codes[sources[cells]] = codes
        lists.append((columns, listed))
    n_values[0] = 0
    value_start = np.cumsum(n_values, out=n_values)
    values = np.zeros(value_start[-1])
    for columns, listed in lists:
        sizes = value_start[columns + 1] - value_start[columns]
        shifts = value_start[columns + 1] - np.cumsum(sizes)
        values[np.arange(len(listed)) + shifts.repeat(sizes)] = listed
    stored = SparseCodes(X, zeros, by_row, by_column)
    has_missing = not by_row.codes[: X.nnz].all()
    table = stored if is_mostly_zeros(X) else fill_in(stored)
    return Codes(table, values, value_start, n_levels, has_missing)


def _only_nonzero(X: sparse.csr_array) -> sparse.csr_array:
    if X.has_canonical_format and X.data.all():
        return X
    X = X.copy()
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def _with_zeros(X: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Return X with every cell of these columns stored."""
    if not len(columns):
        return X
    given, n_rows = X.tocoo(), X.shape[0]
    rows = np.concatenate([given.row, np.arange(n_rows).repeat(len(columns))])
    places = rows, np.concatenate([given.col, np.tile(columns, n_rows)])
    return sparse.csr_array((np.pad(given.data, (0, len(rows) - X.nnz)), places), shape=X.shape)


def _runs(X: sparse.csr_array | sparse.csc_array) -> CellRuns:
    """Return X's layout, with codes yet to be set."""
    crossings = np.zeros(X.nnz + SPARE_CELLS, np.int32)
    crossings[: X.nnz] = X.indices
    return CellRuns(X.indptr.astype(np.int64), crossings, np.zeros_like(crossings))


def _rank_columns(
    stored: np.ndarray, sizes: np.ndarray, has_zero: np.ndarray, is_categorical: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Rank columns that lie end to end. Their absent cells take part as one more cell each.

    Return the stored cells' codes, each column's code of 0 and number of values, and the values.
    """
    each = np.arange(len(sizes))
    column = np.concatenate([each.repeat(sizes), each[has_zero]])
    value = np.concatenate([stored, np.zeros(has_zero.sum(), stored.dtype)])
    present = ~np.isnan(value)
    all_values, rank = np.unique(value[present], return_inverse=True)
    pairs, place = np.unique(column[present] << 32 | rank, return_inverse=True)
    first = np.searchsorted(pairs, np.arange(len(sizes) + 1) << 32)
    code = np.zeros(len(value), np.int32)
    code[present] = place - first[column[present]] + 1
    is_level = present & is_categorical[column]
    code[is_level] = value[is_level] + 1
    zeros = np.ones(len(sizes), np.int32)
    zeros[has_zero] = code[len(stored) :]
    return code[: len(stored)], zeros, np.diff(first), all_values[pairs & (2**32 - 1)]


def fill_in(stored: SparseCodes) -> np.ndarray:
    """Return a code for every cell, of codes on the host."""
    start, columns, codes = stored.by_row
    n_rows, n_columns = stored.X.shape
    dtype = np.min_scalar_type(max(codes.max(), stored.zeros.max()))
    purpose = f"A code for every cell of {n_rows:,} rows and {n_columns:,} columns"
    require_memory(n_rows * n_columns * dtype.itemsize, purpose, "Drop the rarest columns.")
    cells = np.empty(stored.X.shape, dtype)
    cells[:] = stored.zeros
    rows = np.arange(len(cells), dtype=np.int32).repeat(np.diff(start))
    cells[rows, columns[: len(rows)]] = codes[: len(rows)]
    return cells


def with_every_cell(engine: Engine, codes: Codes) -> Codes:
    """Return the engine's own dense codes, for work that moves cells from row to row."""
    if codes.is_sparse:
        codes = codes._replace(codes=fill_in(codes.moved(engine.to_host).codes))
    return engine.adopt_codes(codes)


def column_of(engine: Engine, codes: Codes, j: int) -> Array:
    """Return a copy of the codes of a column of many categories, whether X is sparse or not."""
    if not codes.is_sparse:
        return codes.codes[:, j].copy()
    start, _, found = codes.codes.by_column
    return engine.adopt(found[start[j] : start[j + 1]].astype(np.uint32))

"""Ranking a table on the device, many columns per sort."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.arrays import (
    encode_program,
    require_memory,
    rows_struct,
    upload,
)
from gpuforest.engines.cuda.runtime.launch import blocks_for
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.problem import Codes
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

SECTOR_BYTES = 32
KEPT_BYTES = 4 + 8 + 8  # per cell at most: its rank, its value, and that again as slabs are joined
SORT_BYTES = 32  # per cell of a slab: two sets of keys, the sort's own copy, and the running count


def encode(X: Array, n_levels: np.ndarray, tuning: Tuning) -> Codes:
    n_rows, n_columns = X.shape
    kept = KEPT_BYTES * X.size
    free = require_memory(kept + SORT_BYTES * n_rows, f"Ranking {n_rows:,} x {n_columns:,} values")
    slab_cells = min(tuning.slab_cells, (free - kept) // SORT_BYTES)
    step = max(1, min(slab_cells // n_rows, 2 ** (32 - n_rows.bit_length())))
    ranks = cp.empty((n_columns, n_rows), np.uint32)
    levels, has_missing = upload(n_levels), cp.zeros(1, np.int32)
    slabs = [
        _rank_slab(X[:, at : at + step], levels[at : at + step], ranks[at : at + step], has_missing)
        for at in range(0, n_columns, step)
    ]
    values = cp.concatenate([values for values, _ in slabs]) if len(slabs) > 1 else slabs[0][0]
    n_values = np.concatenate([counts for _, counts in slabs])
    del slabs
    value_start = upload(np.concatenate([[0], np.cumsum(n_values)]))
    codes = _pack_rows(ranks, np.min_scalar_type(max(n_values.max(), n_levels.max())), X.dtype)
    return Codes(codes, values, value_start, n_levels, bool(has_missing.get()[0]))


def empty_codes(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    (n_rows, n_columns), stride = shape, _padded(shape[1], dtype)
    require_memory(n_rows * stride * dtype.itemsize, f"A table of {n_rows:,} x {n_columns:,}")
    return cp.zeros((n_rows, stride), dtype)


def upload_codes(host: np.ndarray) -> Array:
    """Upload in bounded pieces."""
    codes, n_columns = empty_codes(host.shape, host.dtype), host.shape[1]
    for rows in spans(len(host), 2**26 // n_columns):
        codes[rows, :n_columns] = upload(host[rows])
    return codes


def _rank_slab(
    X: Array, n_levels: Array, ranks: Array, has_missing: Array
) -> tuple[Array, np.ndarray]:
    """Fill `ranks`. Return the columns' distinct values, end to end, and how many each has."""
    kernels, n_rows = encode_program(X.dtype), len(X)
    rows, keys = rows_struct(kernels, X), None
    for name in ("key_low_halves", "key_high_halves")[: X.itemsize // 4]:
        low_keys, keys = keys, cp.empty(X.size, np.uint64)
        slab = kernels.struct("Slab", keys=keys, low_keys=low_keys, row_bits=n_rows.bit_length())
        kernels.launch_each(name, X.size, rows, slab)
        keys.sort()
    seen = cp.empty(X.size, np.int32)
    kernels.launch_each("mark_new_values", X.size, rows, slab, seen, has_missing)
    cp.cumsum(seen, dtype=np.int32, out=seen)
    ends = seen[n_rows - 1 :: n_rows].get().astype(np.int64)
    values = cp.empty(int(ends[-1]), np.float64)
    kernels.launch_each("write_ranks", X.size, rows, slab, seen, n_levels, ranks, values)
    return values, np.diff(ends, prepend=0)


def _pack_rows(ranks: Array, dtype: np.dtype, value_dtype: np.dtype) -> Array:
    n_columns, n_rows = ranks.shape
    stride = _padded(n_columns, dtype)
    codes = cp.empty((n_rows, stride), dtype)
    blocks = blocks_for(n_rows, 32) * blocks_for(stride, 32)
    arguments = (ranks, n_rows, n_columns, codes.view(np.uint8), stride, dtype.itemsize)
    encode_program(value_dtype).launch("pack_rows", blocks, *arguments)
    return codes


def _padded(n_columns: int, dtype: np.dtype) -> int:
    """Return a row length at which no row touches more sectors than it must."""
    per_sector = SECTOR_BYTES // dtype.itemsize
    if n_columns <= per_sector:
        return 1 << (n_columns - 1).bit_length()
    return blocks_for(n_columns, per_sector) * per_sector

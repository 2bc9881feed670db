"""Ranking a table on the device, many columns per sort."""

from contextlib import suppress

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.arrays import (
    encode_program,
    rows_struct,
    upload,
)
from gpuforest.engines.cuda.runtime.launch import blocks_for
from gpuforest.engines.cuda.runtime.memory import free_bytes, has_bytes, lasting, mapped, shortage
from gpuforest.engines.cuda.runtime.streaming import download, stream_rows, upload_large
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.problem import Codes
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import map_in_threads, spans

SECTOR_BYTES = 32
KEPT_BYTES = 4 + 8 + 8  # per cell at most: its rank, its value, and that again as slabs are joined
SORT_BYTES = 32  # per cell of a slab: two sets of keys, the sort's own copy, and the running count
RANK_BYTES = SORT_BYTES + 4 + 8  # and its ranks and values
ROW_BYTES = 100  # in which one tree grows, with its targets


def encode(X: Array, n_levels: np.ndarray, tuning: Tuning) -> Codes:
    """Rank a host or device table: all on the device if it fits, and else a slab at a time."""
    kept = KEPT_BYTES * X.size + X.nbytes * isinstance(X, np.ndarray)
    kept = max(kept, (4 + 8) * X.size + (ROW_BYTES - SORT_BYTES) * len(X))  # and then a tree
    most_cells = min(X.size, max(tuning.slab_cells, len(X)))
    slab_cells = (free_bytes(kept + SORT_BYTES * most_cells) - kept) // SORT_BYTES
    if slab_cells >= len(X):
        with suppress(MemoryError):  # free memory may be in pieces, or shared
            return _encode_whole(upload_large(X, tuning), n_levels, slab_cells)
    slabs = _SlabRanker(X, n_levels, tuning)
    with suppress(MemoryError):
        return slabs.codes()
    needed, (n_rows, n_columns) = slabs.needed_bytes(), X.shape
    del slabs
    raise shortage(needed, f"A fit on {n_rows:,} x {n_columns:,} values")


def _slab_columns(n_rows: int, slab_cells: int) -> int:
    return max(1, min(slab_cells // n_rows, 2 ** (32 - n_rows.bit_length())))


def _encode_whole(X: Array, n_levels: np.ndarray, slab_cells: int) -> Codes:
    n_rows, n_columns = X.shape
    step = _slab_columns(n_rows, slab_cells)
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


class _SlabRanker:
    """Ranks a table with only its codes on the device. The values wait on the host."""

    def __init__(self, X: Array, n_levels: np.ndarray, tuning: Tuning) -> None:
        self._X, self._n_levels, self._tuning = X, n_levels, tuning
        self._dtype, self._codes = np.min_scalar_type(n_levels.max()), None
        self._values: list[np.ndarray] = []
        self._n_values: list[int] = []  # of the columns that are done

    def needed_bytes(self) -> int:
        """Return what a fit needs, to judge by the columns so far or else by the worst case."""
        n_rows, n_columns = self._X.shape
        dtype = self._dtype if self._n_values else np.min_scalar_type(n_rows)
        return n_rows * (_padded(n_columns, dtype) * dtype.itemsize + ROW_BYTES)

    def codes(self) -> Codes:
        has_missing, n_columns = cp.zeros(1, np.int32), self._X.shape[1]
        while len(self._n_values) < n_columns:
            if waiting := self._rank_band(has_missing):
                self._widen()
                self._store(*waiting)
                del waiting
        with lasting():  # or these would split the blocks that the trees need
            value_start = upload(np.cumsum([0, *self._n_values], dtype=np.int64))
            values = self._joined()
        return Codes(self._codes, values, value_start, self._n_levels, bool(has_missing.get()[0]))

    def _rank_band(self, has_missing: Array) -> tuple[int, Array] | None:
        """Rank as many columns as there is room for. Stop at ranks that need wider codes."""
        X, first, n_rows = self._X, len(self._n_values), len(self._X)
        # The first column shows how much the codes will take. A band is wider than a slab,
        # because each is a pass over the host's rows.
        n_left = 1 if self._codes is None else X.shape[1] - first
        room = free_bytes(2 * n_rows * n_left * (RANK_BYTES + X.itemsize))
        step = _slab_columns(n_rows, min(room // 4 // RANK_BYTES, self._tuning.slab_cells))
        room = (room - step * n_rows * RANK_BYTES) * 2 // 3
        band = X[:, first : first + min(n_left, max(step, room // (n_rows * X.itemsize)))]
        band = upload_large(band, self._tuning)
        for slab in spans(band.shape[1], step):
            at, ranks = first + slab.start, cp.empty((slab.stop - slab.start, n_rows), np.uint32)
            levels = upload(self._n_levels[at : at + len(ranks)])
            values, counts = _rank_slab(band[:, slab], levels, ranks, has_missing)
            self._values.append(np.empty(len(values)))
            download(values, self._values[-1], self._tuning)
            self._n_values += counts.tolist()
            self._dtype = np.promote_types(self._dtype, np.min_scalar_type(counts.max()))
            if self._codes is None or self._codes.dtype != self._dtype:
                return at, ranks
            self._store(at, ranks)
            del values, ranks
        return None

    def _store(self, first: int, ranks: Array) -> None:
        assert self._codes is not None
        self._codes[:, first : first + len(ranks)] = ranks.T

    def _widen(self) -> None:
        """The narrow codes go by way of the host, as there may be no room for both."""
        narrow, n_done = None, len(self._n_values)
        if self._codes is not None:
            narrow = np.empty(self._codes.shape, self._codes.dtype)
            download(self._codes, narrow, self._tuning)
            self._codes = None
        with lasting():
            self._codes = codes = empty_codes(self._X.shape, self._dtype)
        if narrow is not None:
            for rows, run in stream_rows(narrow[:, :n_done], len(narrow), self._tuning):
                codes[rows, :n_done] = run

    def _joined(self) -> Array:
        ends = np.cumsum([0, *map(len, self._values)]).tolist()
        parts, n_values = list(map(slice, ends, ends[1:])), ends[-1]
        if (values := _values_on_device(n_values, len(self._X))) is not None:
            for part, own in zip(parts, self._values, strict=True):
                values[part].set(own)
            return values
        host, values = mapped(n_values, np.float64)
        pairs = list(zip(parts, self._values, strict=True))
        map_in_threads(
            lambda pair: np.copyto(host[pair[0]], pair[1]), pairs, self._tuning.copy_threads
        )
        return values


def empty_values(n_values: int, n_rows: int) -> Array:
    values = _values_on_device(n_values, n_rows)
    return mapped(n_values, np.float64)[1] if values is None else values


def _values_on_device(n_values: int, n_rows: int) -> Array | None:
    """Growth reads two values per split, so they stay on the host if a tree needs the room."""
    with suppress(MemoryError):
        if not n_values or has_bytes(8 * n_values + ROW_BYTES * n_rows):
            return cp.empty(n_values, np.float64)
    return None


def empty_codes(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    (n_rows, n_columns), stride = shape, _padded(shape[1], dtype)
    with suppress(MemoryError):
        return cp.zeros((n_rows, stride), dtype)
    raise shortage(n_rows * stride * dtype.itemsize, f"A table of {n_rows:,} x {n_columns:,}")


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

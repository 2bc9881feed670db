"""Rank the columns of a table, a few at a time."""

import threading

import numpy as np

from gpuforest.engines.cpu.compiler.structs import LINE_BYTES, run
from gpuforest.engines.cpu.rank.columns import (
    AHEAD,
    DIGIT_BITS,
    MOST_HASHED,
    SLOT_BITS,
    Block,
    rank_block,
    write_codes,
)
from gpuforest.engines.problem import Codes
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.threads import map_in_threads, spans

_TASK_COLUMNS = (4, 16)  # more use a cache line better, and fewer take less memory
_TASKS_PER_THREAD = 48  # so that the keys of all threads take a sixth of a byte per cell
_TASK_CELLS = (2**16, 2**22)  # the least and the most, unless one column has more
_WIDENED_CELLS = 2**18  # at a time, as NumPy first copies those that overlap


def encode(X: np.ndarray, n_levels: np.ndarray, n_threads: int) -> Codes:
    X = np.require(X, np.float32 if X.dtype == np.float32 else np.float64, "A")
    n_levels = np.ascontiguousarray(n_levels, np.int32)
    n_rows, n_columns = X.shape
    require_memory(X.size, f"A table of {n_rows:,} x {n_columns:,}", "Use fewer rows or columns.")
    wanted = int(np.clip(n_columns // (_TASKS_PER_THREAD * n_threads), *_TASK_COLUMNS))
    shared = min(wanted, -(-n_columns // n_threads), _TASK_CELLS[1] // n_rows)
    task_columns = min(max(shared, _TASK_CELLS[0] // n_rows, 1), n_columns)
    # Room for the widest codes possible. Pages that stay untouched take no memory.
    room = _room_for(X.shape, np.min_scalar_type(max(n_rows, n_levels.max())))
    codes, written = _codes_in(room, X.shape, np.dtype(np.uint8)), 0
    value_start = np.zeros(n_columns + 1, np.int64)
    per_thread, writing = threading.local(), threading.Lock()

    def rank(columns: slice) -> bool:
        nonlocal codes, written
        if not hasattr(per_thread, "block"):
            per_thread.block = _make_block(X, task_columns)
        block = per_thread.block
        block.X, block.n_levels = X[:, columns], n_levels[columns]
        block.n_columns, block.n_values = len(block.n_levels), value_start[1:][columns]
        run(rank_block, block)
        dtype = np.min_scalar_type(max(block.n_values.max(), block.n_levels.max()))
        with writing:
            if dtype.itemsize > codes.itemsize:
                narrow, codes = codes[:, :written], _codes_in(room, X.shape, dtype)
                for rows in reversed(spans(n_rows, _WIDENED_CELLS // max(written, 1))):
                    codes[rows, :written] = narrow[rows]
            block.codes, block.code_bytes = codes[:, columns], codes.itemsize
            block.code_stride = codes.strides[0] // codes.itemsize
            run(write_codes, block)
            written = max(written, columns.stop)
        return bool(block.has_missing)

    has_missing = any(map_in_threads(rank, spans(n_columns, task_columns), n_threads))
    return Codes(codes, X, np.cumsum(value_start), n_levels, has_missing)


def unranked(X: np.ndarray) -> Codes:
    """Random cuts of numeric columns read only X itself, so all rows share one row of codes."""
    X, n_levels = np.require(X, None, "A"), np.zeros(X.shape[1], np.int32)
    codes = np.broadcast_to(np.zeros(X.shape[1], np.uint8), X.shape)
    return Codes(codes, X, np.zeros(X.shape[1] + 1, np.int64), n_levels, has_missing=True)


def empty_codes(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return _codes_in(_room_for(shape, dtype), shape, dtype)


def _room_for(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.empty(shape[0] * _stride_for(shape[1] * dtype.itemsize) + LINE_BYTES, np.uint8)


def _codes_in(room: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    strides = _stride_for(shape[1] * dtype.itemsize), dtype.itemsize
    return np.ndarray(shape, dtype, room, -room.ctypes.data % LINE_BYTES, strides)


def _stride_for(row_bytes: int) -> int:
    """Let rows straddle no more cache lines than they must, if that costs little."""
    padded = min(1 << (row_bytes - 1).bit_length(), -(-row_bytes // LINE_BYTES) * LINE_BYTES)
    return padded if 4 * padded <= 5 * row_bytes else row_bytes


def _make_block(X: np.ndarray, n_columns: int) -> Block:
    return Block(
        is_double=X.itemsize == 8,
        row_stride=X.strides[0],
        column_stride=X.strides[1],
        n_rows=len(X),
        keys=np.empty(n_columns * len(X), np.int64),
        words=np.empty(2 * len(X) + AHEAD, np.int64),
        counts=np.empty(2**DIGIT_BITS, np.int32),
        slots=np.empty(2**SLOT_BITS, np.int32),
        found=np.empty(MOST_HASHED + 1, np.int64),
    )

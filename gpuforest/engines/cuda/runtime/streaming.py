"""Moving large arrays to the device and back, faster than the driver copies ordinary memory."""

from collections.abc import Iterator
from typing import Literal

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.arrays import upload
from gpuforest.engines.cuda.runtime.launch import blocks_for
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import map_in_threads, spans


def upload_large(X: Array, tuning: Tuning) -> Array:
    """Return an array of one or two dimensions on the device."""
    if not isinstance(X, np.ndarray):
        return X
    if X.nbytes <= tuning.upload_bytes:
        return upload(X)
    if X.ndim == 1:
        return upload_large(X[:, None], tuning)[:, 0]
    table = cp.empty(X.shape, X.dtype, _order_of(X))
    for rows, run in stream_rows(X, len(X), tuning):
        table[rows] = run
    return table


def download(array: Array, out: np.ndarray, tuning: Tuning) -> None:
    """Copy to the host, both in C order. Threads empty one pinned buffer as the next is filled."""
    if array.nbytes <= tuning.upload_bytes:
        out[...] = array.get()
        return
    array, out, stream = array.ravel(), out.reshape(-1), cp.cuda.get_current_stream()
    parts = spans(len(out), tuning.upload_bytes // out.itemsize)
    buffers = [_pinned(parts[0].stop, out.dtype) for _ in range(2)]

    def start(number: int) -> np.ndarray:
        source = array[parts[number]]
        return source.get(out=buffers[number % 2][: len(source)], blocking=False)

    coming = start(0)
    try:
        for number, part in enumerate(parts, 1):
            stream.synchronize()
            arrived = coming
            if number < len(parts):
                coming = start(number)
            _copy(out[part], arrived, tuning.copy_threads)
    finally:
        stream.synchronize()


def stream_rows(X: Array, max_rows: int, tuning: Tuning) -> Iterator[tuple[slice, Array]]:
    """Yield X on the device, a run of rows at a time, each valid until the next is asked for.

    Host rows pass through two pinned buffers on a stream of their own, so one run is copied
    while kernels work on the run before.
    """
    if isinstance(X, cp.ndarray) or X.nbytes <= tuning.upload_bytes:
        whole = X if isinstance(X, cp.ndarray) else upload(X)
        yield from ((rows, whole[rows]) for rows in spans(len(X), max_rows))
        return
    step = max(1, min(max_rows, tuning.upload_bytes // X[0].nbytes))
    n_cells, order = step * X.shape[1], _order_of(X)
    work, copies = cp.cuda.get_current_stream(), cp.cuda.Stream(non_blocking=True)
    buffers = [
        (_pinned(n_cells, X.dtype), cp.empty(n_cells, X.dtype), work.record()) for _ in range(2)
    ]
    try:
        for number, rows in enumerate(spans(len(X), step)):
            (pinned, device, used), run = buffers[number % 2], X[rows]
            used.synchronize()
            _copy(pinned[: run.size].reshape(run.shape, order=order), run, tuning.copy_threads)
            device[: run.size].set(pinned[: run.size], stream=copies)
            work.wait_event(copies.record())
            yield rows, device[: run.size].reshape(run.shape, order=order)
            work.record(used)
    finally:
        copies.synchronize()


def _order_of(X: np.ndarray) -> Literal["C", "F"]:
    return "F" if abs(X.strides[0]) < abs(X.strides[1]) else "C"


def _pinned(n_cells: int, dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(cp.cuda.alloc_pinned_memory(n_cells * dtype.itemsize), dtype, n_cells)


def _copy(target: np.ndarray, source: np.ndarray, n_threads: int) -> None:
    parts = spans(len(source), blocks_for(len(source), n_threads))
    map_in_threads(lambda rows: np.copyto(target[rows], source[rows]), parts, n_threads)

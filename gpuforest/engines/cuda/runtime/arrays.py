"""Getting arrays onto the device, and describing them to kernels."""

from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.launch import (
    THREADS,
    CStruct,
    Program,
    Strided,
    blocks_for,
    device_limits,
    program,
)
from gpuforest.engines.foreign import widened
from gpuforest.model.forest import Array


def as_device_array(array: Any) -> Array:
    """Return any library's CUDA array as CuPy's. It shares the memory, unless that is bfloat16."""
    if isinstance(array, cp.ndarray):
        if array.dtype.kind in "biu" or array.itemsize != 2:
            return array
        with array.device:
            return widened(array)
    if hasattr(array, "__dlpack__"):
        return cp.from_dlpack(widened(array))
    shared = cp.asarray(array)
    cp.cuda.Stream.null.synchronize()  # cuDF works there, and its arrays name no stream
    return shared


def upload(host: np.ndarray) -> Array:
    """Copy to the current device. Unlike cupy.asarray, this pins no second copy on the host."""
    if host.ndim == 2 and host.flags.f_contiguous and not host.flags.c_contiguous:
        return upload(host.T).T
    array = cp.empty(host.shape, host.dtype)
    array.set(np.require(host, requirements="C"))
    return array


def type_name(dtype: np.dtype) -> str:
    """Return the kernels' name for a dtype."""
    return f"{dtype.kind}{8 * dtype.itemsize}"


def rows_struct(kernels: Program, X: Array) -> CStruct:
    row_stride, column_stride = (stride // X.itemsize for stride in X.strides)
    return kernels.struct(
        "Rows",
        cells=Strided(X),
        row_stride=row_stride,
        column_stride=column_stride,
        n_rows=X.shape[0],
        n_columns=X.shape[1],
    )


def encode_program(dtype: np.dtype) -> Program:
    return program("common/encode.cu", VALUE=type_name(dtype))


def scan_for_infinity(X: Array) -> Callable[[], bool]:
    """Start to scan a 2-D float32 or float64 device array. The result waits for the answer."""
    with cp.cuda.Device(X.device.id):
        kernels, found = encode_program(X.dtype), cp.zeros(1, np.int32)
        step = 2**31 // X.shape[1]  # the kernel counts cells in 32 bits
        for first in range(0, len(X), step):
            part = X[first : first + step]
            blocks = min(blocks_for(part.size, THREADS), 16 * device_limits().multiprocessors)
            kernels.launch("find_infinity", blocks, rows_struct(kernels, part), found)
    return lambda: bool(found.get()[0])

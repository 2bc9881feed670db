"""Opening an engine, and where an array is. An engine's package is imported only when needed."""

import os
import re
from contextlib import suppress
from typing import Any

import numpy as np

from gpuforest.engines.foreign import is_cudf, is_plain_column, readable
from gpuforest.engines.interface import Engine
from gpuforest.runtime.threads import count_threads

_DLPACK_CUDA = (2, 13)  # device memory and managed memory
_DEVICE_NAME = re.compile(r"auto|cpu|cuda(?::(\d+))?")

_process_with_cuda: int | None = None  # the id of the process that first opened a GPU


def cpu_engine(n_jobs: int | None) -> Engine:
    from gpuforest.engines.cpu.engine import CpuEngine

    return CpuEngine(count_threads(n_jobs))


def gpu_engine(index: int | None, n_jobs: int | None = 1) -> Engine:
    """Return the engine of one GPU, or raise a RuntimeError that says what is missing."""
    global _process_with_cuda
    if _process_with_cuda not in (None, os.getpid()):
        raise RuntimeError(
            "CUDA does not work in a process forked after it was used. Start workers with "
            'multiprocessing\'s "spawn" method, or pass device="cpu".'
        )
    try:
        from gpuforest.engines.cuda.engine import CudaEngine
    except ImportError as error:
        if (error.name or "").startswith("gpuforest"):  # a broken install, not a missing extra
            raise
        raise RuntimeError(
            f"The GPU engine needs CuPy, which failed to import ({error}). Install it with "
            "`pip install gpuforest[cuda13]`, or `gpuforest[cuda12]` for a CUDA 12 driver."
        ) from error
    engine = CudaEngine(index, count_threads(n_jobs))
    _process_with_cuda = os.getpid()
    return engine


def named_gpu(device: str) -> int | None:
    """Return the number in "cuda:N", or None for the other valid names."""
    match = _DEVICE_NAME.fullmatch(device)
    if match is None:
        raise ValueError(
            "The 'device' parameter must be 'auto', 'cpu', 'cuda' or 'cuda:N', or a list such as "
            f"['cuda:0', 'cuda:1']. Got {device!r}."
        )
    return int(match[1]) if match[1] else None


def is_on_device(X: Any) -> bool:
    """Say whether X is one array on a GPU. A cuDF frame is not, nor a column with text or nulls."""
    if is_cudf(X):
        return is_plain_column(X)
    if hasattr(X, "iloc"):  # under cudf.pandas, it claims an interface that may raise
        return False
    if hasattr(X, "__dlpack_device__"):
        with suppress(TypeError):  # Arrow has the method, but not for nulls or text
            return X.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(X, "__cuda_array_interface__")


def is_gpu_data(X: Any) -> bool:
    return is_on_device(X) or is_cudf(X)


def gpu_holding(array: object) -> int | None:
    """Return the GPU that an array or a cuDF object is on, or None for anything on the host."""
    if is_cudf(array):
        return named_gpu(gpu_engine(None).name)  # cuDF works on the current device
    if not is_on_device(array):
        return None
    from gpuforest.engines.cuda.runtime.arrays import as_device_array

    return as_device_array(array).device.id


def engine_holding(array: object) -> Engine:
    """Return the engine that adopts an array in place, or else the host's."""
    return gpu_engine(gpu_holding(array)) if is_on_device(array) else cpu_engine(1)


def to_host(array: Any) -> Any:
    """Return a GPU array as NumPy's, other cuDF data as pandas', and bfloat16 as float32."""
    if not is_on_device(array):
        return readable(array)
    with engine_holding(array) as engine:
        return _download(engine, engine.adopt(array))


def _download(engine: Engine, array: Any) -> np.ndarray:
    """CuPy first copies what is not in C order on the GPU, which may have no room for that."""
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return engine.to_host(array.T).T
    try:
        return engine.to_host(array)
    except MemoryError:
        if array.flags.c_contiguous or len(array) < 2:
            raise
    half = len(array) // 2
    return np.concatenate([_download(engine, array[:half]), _download(engine, array[half:])])

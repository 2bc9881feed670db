"""The choice of engine. An engine's package is imported only once it is chosen."""

import functools
import os
import re
import warnings
from contextlib import suppress
from typing import Any

import joblib

from gpuforest.engines.foreign import is_cudf, is_plain_column, readable
from gpuforest.engines.interface import Engine

# device="auto" takes the GPU from these sizes on, as measured in docs/benchmarks.md.
FIT_BREAK_EVEN = 12_000  # rows x max_features x trees
PREDICT_BREAK_EVEN = 6_000  # rows x trees

_DLPACK_CUDA = (2, 13)  # device memory and managed memory
_DEVICE_NAME = re.compile(r"auto|cpu|cuda(?::(\d+))?")

_process_with_cuda: int | None = None  # the id of the process that first opened a GPU
_auto_has_no_gpu = False


def fit_engine(device: str, n_jobs: int | None, work: int, data_on: int | None) -> Engine:
    """Return the engine for a fit whose X is on the GPU `data_on`, or on the host if None."""
    return _choose(device, n_jobs, work >= FIT_BREAK_EVEN, data_on)


def predict_engine(
    device: str, n_jobs: int | None, work: int, data_on: int | None, forest_on: int | None
) -> Engine:
    """Return the engine for a prediction. `forest_on` is the GPU with the forest's only copy.

    A model that names a GPU still predicts where there is none, with a warning.
    """
    if device == "auto" and data_on is None and forest_on is not None:
        return gpu_engine(forest_on, n_jobs)
    try:
        return _choose(device, n_jobs, work >= PREDICT_BREAK_EVEN, data_on)
    except RuntimeError as error:
        if data_on is not None:
            raise
        message = f"Predicting on the CPU, which gives the same results. {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return cpu_engine(n_jobs)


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
            f"The 'device' parameter must be 'auto', 'cpu', 'cuda' or 'cuda:N'. Got {device!r}."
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
        return engine.to_host(engine.adopt(array))


def count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        # joblib's worker processes are told their share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(share) or 1, _count_cores()) if share.isdecimal() else _count_cores()
    return int(n_jobs) if n_jobs > 0 else max(_count_cores() + 1 + int(n_jobs), 1)


@functools.cache
def _count_cores() -> int:
    # Reading the container's limits takes longer than predicting a row.
    return joblib.cpu_count()


def _choose(device: str, n_jobs: int | None, is_large: bool, data_on: int | None) -> Engine:
    global _auto_has_no_gpu
    index = named_gpu(device)
    if data_on is not None and device != "cpu":
        if index not in (None, data_on):
            raise ValueError(
                f"X is on cuda:{data_on}, but device={device!r}. Move X, or pass device='auto'."
            )
        return gpu_engine(data_on)
    if device.startswith("cuda"):
        return gpu_engine(index, n_jobs)
    if device == "auto" and is_large and not _auto_has_no_gpu:
        try:
            return gpu_engine(None, n_jobs)
        except RuntimeError:
            _auto_has_no_gpu = True
    return cpu_engine(n_jobs)

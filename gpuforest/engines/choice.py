"""From the `device` parameter to the engines of one call, and to the CPU if a GPU is too full."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from gpuforest.engines.costs import Copy, Job, Ledger, beats_any_gpu
from gpuforest.engines.devices import (
    count_threads,
    cpu_engine,
    gpu_engine,
    is_gpu_data,
    named_gpu,
    to_host,
)
from gpuforest.engines.interface import Engine
from gpuforest.runtime.caller import warn_caller

R = TypeVar("R")
Device: TypeAlias = str | Sequence[str]

ledger = Ledger()
_auto_has_no_gpu = False


def named_gpus(device: Device) -> list[int | None]:
    """Check the parameter, and return the GPUs that it insists on. None is the current one."""
    if isinstance(device, str):
        index = named_gpu(device)
        return [index] if device.startswith("cuda") else []
    if not device or not all(isinstance(one, str) and one.startswith("cuda:") for one in device):
        raise ValueError(
            "A list as the 'device' parameter must name GPUs by number, as in "
            f"['cuda:0', 'cuda:1']. Got {device!r}."
        )
    return [named_gpu(one) for one in device]


class Chooser:
    """Gives engines to one attempt at a call. There are several only if `device` is a list."""

    def __init__(self, device: Device, n_jobs: int | None) -> None:
        self.device, self.n_jobs = device, n_jobs
        self.has_chosen_gpu = False

    def for_fit(self, job: Job, rows_on: int | None) -> list[Engine]:
        """rows_on: the GPU that holds X, or None for the host."""
        return self._choose(job, rows_on, None, None)

    def for_prediction(
        self, job: Job, rows_on: int | None, forest_on: int | None, copy: Copy
    ) -> list[Engine]:
        """A model that names GPUs still predicts where they are missing, with a warning.

        forest_on: a GPU that holds the forest.
        """
        try:
            return self._choose(job, rows_on, forest_on, copy)
        except RuntimeError as error:
            engines = self._usable_gpus()
            if rows_on is not None and not engines:
                raise
            where = name_devices([engine.name for engine in engines]) or "the CPU"
            message = f"Predicting on {where}, which gives the same results. {error}"
            warn_caller(message, RuntimeWarning)
            return engines or [cpu_engine(self.n_jobs)]

    def for_few_rows(self, n_walks: float) -> Engine | None:
        """Return the CPU for rows and a forest on the host, if no estimate could say otherwise.

        To predict one row takes about as long as to make the estimate.
        """
        is_settled = self.device == "cpu" or (
            self.device == "auto" and (_auto_has_no_gpu or beats_any_gpu(n_walks))
        )
        return cpu_engine(self.n_jobs) if is_settled and "cpu" in ledger.started else None

    def _choose(
        self, job: Job, rows_on: int | None, forest_on: int | None, copy: Copy | None
    ) -> list[Engine]:
        indices = named_gpus(self.device)
        if rows_on is not None and self.device != "cpu":
            if indices in ([], [None]):
                indices = [rows_on]
            elif rows_on not in indices:
                raise ValueError(
                    f"X is on cuda:{rows_on}, but device={self.device!r}. Move X, or pass "
                    "device='auto'."
                )
        elif self.device == "auto" and self._gains_from_gpu(job, forest_on, copy):
            indices = [forest_on]
        if not indices:
            ledger.started.add("cpu")
            return [cpu_engine(self.n_jobs)]
        self.has_chosen_gpu = True
        engines = [gpu_engine(index, self.n_jobs) for index in indices]
        ledger.started.add("gpu")
        return engines

    def _gains_from_gpu(self, job: Job, index: int | None, copy: Copy | None) -> bool:
        global _auto_has_no_gpu
        if _auto_has_no_gpu or not ledger.prefers_gpu(job, count_threads(self.n_jobs), copy):
            return False
        try:
            gpu_engine(index)
        except RuntimeError:
            _auto_has_no_gpu = True
            return False
        return True

    def _usable_gpus(self) -> list[Engine]:
        engines = []
        for index in named_gpus(self.device):
            with suppress(RuntimeError):
                engines.append(gpu_engine(index, self.n_jobs))
        return engines


def run_or_fall_back(device: Device, n_jobs: int | None, work: Callable[..., R], *inputs: Any) -> R:
    """Return `work(chooser, *inputs)`.

    With "auto", work that runs out of memory on a GPU is done again on the CPU, from host copies
    of the inputs. So it must change nothing until it has succeeded.
    """
    chooser = Chooser(device, n_jobs)
    try:
        return work(chooser, *inputs)
    except (MemoryError, RuntimeError) as error:
        is_gpus_fault = chooser.has_chosen_gpu or any(map(is_gpu_data, inputs))
        if device != "auto" or not is_gpus_fault or not _is_out_of_memory(error):
            raise
    # Out here, the traceback no longer keeps the failed attempt's arrays on the GPU.
    return work(Chooser("cpu", n_jobs), *map(to_host, inputs))


def engine_for(rows_on: int | None, engines: list[Engine]) -> Engine:
    """Return the engine for work that is not shared: the one that holds the rows, or the first."""
    if rows_on is None:
        return engines[0]
    return next((one for one in engines if one.name == f"cuda:{rows_on}"), engines[0])


def name_devices(names: Sequence[str]) -> str:
    """Return `device_` for work that these shared. A name may itself be such a list."""
    return ", ".join(sorted({one for name in names for one in name.split(", ")}))


def _is_out_of_memory(error: Exception) -> bool:
    """Outside an engine's block, CUDA's runtime and driver report it as a RuntimeError."""
    codes = "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY"
    return isinstance(error, MemoryError) or any(code in str(error) for code in codes)

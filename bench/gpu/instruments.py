"""Ways into the CUDA engine. It is imported late, so that the emulator's copy serves too."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any
from unittest import mock

# Tiers and batches so small that a few hundred rows reach every path.
SHRUNK = {
    "small_rows": 64,
    "chunk_rows": 128,
    "stage_rows": 24,
    "cached_bytes": 0,
    "warp_shared": 1024,
    "block_shared": 4096,
    "slab_cells": 1500,
    "order_visits": 500,
    "chunk_visits": 900,
    "upload_bytes": 4096,
}


@contextmanager
def tuned(fields: Mapping[str, int]) -> Iterator[None]:
    """Make every estimator use these values of Tuning."""
    from gpuforest.engines.cuda import engine
    from gpuforest.engines.cuda.runtime import tuning

    make = partial(engine.CudaEngine, tuning=tuning.Tuning(**fields))
    with mock.patch.object(engine, "CudaEngine", make):
        yield


@contextmanager
def around_launches(observe: Callable[[str], AbstractContextManager]) -> Iterator[None]:
    """Start each of gpuforest's kernels inside `observe(its name)`."""
    from gpuforest.engines.cuda.runtime.launch import Program

    find = Program._kernel

    def find_observed(program: Program, name: str, shared: int) -> Callable[..., None]:
        kernel = find(program, name, shared)

        def start(*arguments: Any, **options: Any) -> None:
            with observe(name):
                kernel(*arguments, **options)

        return start

    with mock.patch.object(Program, "_kernel", find_observed):
        yield

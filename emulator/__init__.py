"""Runs the CUDA engine, kernels and launch code alike, on the CPU. See docs/testing.md."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from emulator import machine, stand_in, streams
from emulator.machine import Machine
from emulator.raw_module import KernelError
from emulator.streams import StreamError

__all__ = ["KernelError", "Machine", "StreamError", "emulated_cuda"]

SWAPPED = ("cupy.", "gpuforest.engines.cuda.")

# The engine caches kernels and device limits, so each kind of build imports its own copy.
_imported: dict[tuple[int, bool], dict[str, ModuleType]] = {}


@contextmanager
def emulated_cuda(
    check: bool = True, fresh: bool = False, counting: bool = False, **settings: Any
) -> Iterator[Machine]:
    """Make `cupy` the stand-in, and the CUDA engine a copy that uses it, inside the block.

    Import both inside the block. `settings` are fields of Machine. With `fresh`, the copy of
    the engine is new, and is thrown away afterwards.
    """
    gpu = Machine(check, counting, **settings)
    kept = {} if fresh else _imported.setdefault((gpu.arch, counting), {})
    outer = _swap_in({**kept, **stand_in.modules()})
    machine.machines.append(gpu)
    try:
        yield gpu
    finally:
        machine.machines.pop()
        kept.update(_swap_in(outer))
        streams.finish_all()  # raises what was found since the last wait


def _swap_in(modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
    """Install these modules in place of all that are SWAPPED, and return those."""
    names = [name for name in sys.modules if f"{name}.".startswith(SWAPPED)]
    removed = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(modules)
    if package := sys.modules.get("gpuforest.engines"):
        vars(package).pop("cuda", None)
        if "gpuforest.engines.cuda" in modules:
            package.cuda = modules["gpuforest.engines.cuda"]
    return removed

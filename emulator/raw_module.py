"""Stand-ins for `cupy.RawModule` and its kernels."""

import ctypes
import functools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from emulator import build, counting, machine, memory, streams
from emulator.arrays import ndarray

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


class KernelError(AssertionError):
    """A finding of the checker, or a launch that a GPU would refuse or misread.

    Not a RuntimeError, so that no fallback for a missing GPU can swallow it.
    """


class Launch(ctypes.Structure):
    """Twin of Launch in native/runtime.h."""

    _fields_ = (
        ("run", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_char_p)),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_base", ctypes.c_void_p),
        ("shared", ctypes.c_char_p),
        ("n_shared", ctypes.c_size_t),
        ("seed", ctypes.c_uint64),
        ("check", ctypes.c_bool),
        ("count", ctypes.c_bool),
        ("sites", ctypes.POINTER(counting.Site)),
        ("n_sites", ctypes.c_size_t),
    )


class Library:
    """A compiled module, loaded into this process."""

    def __init__(self, path: Path) -> None:
        memory.arena()  # loads the runtime that the kernels call
        self.path = path
        self.native = ctypes.PyDLL(str(path))
        self.native.emu_dynamic_shared_address.restype = ctypes.c_void_p
        variables = build.shared_variables(path)
        self.dynamic_offset = variables["emu_dynamic_shared"][0]
        self.static = {
            name: span for name, span in variables.items() if span[0] != self.dynamic_offset
        }


load = functools.cache(Library)


class RawModule:
    def __init__(self, *, code: str, options: tuple[str, ...] = (), backend: str = "nvrtc") -> None:
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.options = code, options

    @functools.cached_property
    def _library(self) -> Library:
        gpu = machine.current()
        return load(build.kernel_library(self.code, self.options, gpu.arch, gpu.counting))

    def compile(self, log_stream: object = None) -> None:
        _ = self._library

    def get_function(self, name: str) -> "Kernel":
        return Kernel(self, name)


def RawKernel(code: str, name: str, options: tuple[str, ...] = ()) -> "Kernel":
    return RawModule(code=code, options=options).get_function(name)


class Kernel:
    def __init__(self, module: RawModule, name: str) -> None:
        library = module._library
        self.module, self.library, self.name = module, library, name
        if not hasattr(library.native, f"emu_run_{name}"):
            raise KernelError(f"No kernel is named {name}")
        self._run = ctypes.cast(library.native[f"emu_run_{name}"], ctypes.c_void_p)
        description = (ctypes.c_int * 256)()
        n = library.native[f"emu_describe_{name}"](description)
        self.max_threads_per_block, *self._sizes = description[:n]
        # Variables declared in the device functions that it calls are not counted.
        local = f"_ZZ{len(name)}{name}E"
        own = [size for symbol, (_, size) in library.static.items() if symbol.startswith(local)]
        self.shared_size_bytes = sum(own)
        self._dynamic_limit = machine.DEFAULT_SHARED_BYTES - self.shared_size_bytes

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return self._dynamic_limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        if size + self.shared_size_bytes > machine.SHARED_BYTES[machine.current().arch][0]:
            raise KernelError(f"{self.name}: the device has no {size} bytes of shared memory")
        self._dynamic_limit = size

    def __call__(
        self, grid: tuple, block: tuple, args: Sequence, *, shared_mem: int = 0, stream: Any = None
    ) -> None:
        gpu, library = machine.current(), self.library
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        self._check_configuration(grid, block, shared_mem)
        values = self._pack(args)
        spans = sorted([*library.static.values(), (library.dynamic_offset, shared_mem)])
        launch = Launch(
            run=self._run,
            arguments=(ctypes.c_char_p * len(values))(*values),
            grid=grid,
            block=block,
            shared_base=library.native.emu_dynamic_shared_address() - library.dynamic_offset,
            shared=np.array(spans, np.uint64).tobytes(),
            n_shared=len(spans),
            seed=(gpu.seed << 32) + gpu.counts["launches"],
            check=gpu.check,
            count=gpu.counting,
        )
        with streams.launching(self.name, values, stream):
            finding = build.runtime().emu_launch(ctypes.byref(launch)).decode()
        gpu.launches[self.name] += 1
        gpu.counts["launches"] += 1
        if finding:
            raise KernelError(f"{self.name}, " + re.sub(r"@(\w+)", self._locate, finding))
        if gpu.counting:
            lines = counting.by_line(library.path, launch.sites[: launch.n_sites])
            shape = math.prod(block), shared_mem
            gpu.counted.append(
                counting.CountedLaunch(self.name, self.module, *shape, gpu.counts["syncs"], lines)
            )

    def _locate(self, offset: re.Match) -> str:
        return f"at {build.locate(self.library.path, [int(offset[1], 16)])[0]}"

    def _check_configuration(self, grid: tuple, block: tuple, shared_mem: int) -> None:
        limits = zip(grid + block, MAX_GRID + MAX_BLOCK, strict=True)
        if not all(1 <= size <= limit for size, limit in limits):
            raise KernelError(f"{self.name}: invalid grid {grid} or block {block}")
        if math.prod(block) > self.max_threads_per_block:
            raise KernelError(f"{self.name}: block {block} exceeds its launch bounds")
        if not 0 <= shared_mem <= self._dynamic_limit:
            raise KernelError(
                f"{self.name}: {shared_mem} bytes of shared memory exceed {self._dynamic_limit}"
            )

    def _pack(self, args: Sequence) -> list[bytes]:
        values = [_as_bytes(argument) for argument in args]
        sizes = list(map(len, values))
        if sizes != self._sizes:
            raise KernelError(f"{self.name} takes arguments of {self._sizes} bytes, got {sizes}")
        return values


def _as_bytes(argument: Any) -> bytes:
    """Return what CuPy would pass: a Python int is 64 bits wide, and strides are dropped."""
    if isinstance(argument, ndarray):
        if not argument.flags.forc:
            raise KernelError("A kernel was given a strided view")
        argument = np.uint64(argument.data.ptr)
    value = np.asarray(0 if argument is None else argument)
    if value.size != 1 or value.dtype.hasobject:
        raise TypeError("Only scalars, device arrays and host arrays of size 1 can be arguments")
    return value.tobytes()

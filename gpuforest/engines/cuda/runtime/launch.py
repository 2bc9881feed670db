"""Compiles the kernels and launches them. CuPy checks no argument, so this module checks all."""

import operator
from functools import cache
from typing import Any, NamedTuple

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.declarations import POINTER, SCALARS, Declarations, Variable
from gpuforest.engines.cuda.runtime.sources import join_sources
from gpuforest.model.forest import Array

OPTIONS = ("--std=c++17", "--fmad=false")
THREADS = 256
PLAIN_SHARED_BYTES = 40 * 1024  # a kernel must ask for more; this leaves room for its static part


class CStruct(NamedTuple):
    """A struct argument, packed. It keeps alive the arrays that it points to."""

    type: str
    record: np.ndarray
    fields: dict[str, Any]


class Strided(NamedTuple):
    """Marks an array whose strides the kernel is told, so that it need not be contiguous."""

    array: Array


class Program:
    """Source files compiled together, on first use, with one set of macro values."""

    def __init__(self, names: tuple[str, ...], defines: dict[str, object]) -> None:
        self.source = join_sources(names, defines)
        self.options = (*OPTIONS, *(f"-D{name}={value}" for name, value in defines.items()))
        self.declarations = Declarations(self.source, defines)
        self._module = cp.RawModule(code=self.source, options=self.options)
        self._kernels: dict[tuple[int, str], Any] = {}

    def size_of(self, type_name: str) -> int:
        return self.declarations.layout(type_name).dtype.itemsize

    def empty(self, type_name: str, n: int) -> Array:
        """Return room for n structs, as rows of 32-bit words."""
        return cp.empty((n, self.size_of(type_name) // 4), np.uint32)

    def zeros(self, type_name: str, n: int) -> Array:
        return cp.zeros((n, self.size_of(type_name) // 4), np.uint32)

    def struct(self, type_name: str, /, **fields: Any) -> CStruct:
        """Pack a struct from exactly its fields. None is a null pointer."""
        declared, dtype, _ = self.declarations.layout(type_name)
        if fields.keys() != declared.keys():
            faults = [f"{name} is not a field" for name in fields if name not in declared]
            faults += [f"{name} is missing" for name in declared if name not in fields]
            raise TypeError(f"Cannot pack {type_name}: {', and '.join(faults)}.")
        values = tuple([self._number(field, fields[name]) for name, field in declared.items()])
        record = np.array([values], dtype)
        # As plain bytes, or CuPy would have NumPy describe every field at every launch.
        return CStruct(type_name, record.view(f"V{record.itemsize}"), fields)

    def blank(self, type_name: str) -> CStruct:
        """Return a struct of zeros and null pointers."""
        return CStruct(type_name, np.zeros(1, f"V{self.size_of(type_name)}"), {})

    def launch(
        self, name: str, blocks: int, *arguments: Any, threads: int = THREADS, shared: int = 0
    ) -> None:
        """Start a kernel on the current stream. No blocks means no launch."""
        parameters = self.declarations.kernels[name]
        packed = tuple(self._checked(*pair) for pair in zip(parameters, arguments, strict=True))
        if blocks > 0:
            self._kernel(name, shared)((int(blocks),), (threads,), packed, shared_mem=shared)

    def launch_each(self, name: str, n_items: int, *arguments: Any) -> None:
        """Start a kernel with at least one thread per item."""
        self.launch(name, blocks_for(n_items, THREADS), *arguments)

    def _kernel(self, name: str, shared: int) -> Any:
        key = (cp.cuda.runtime.getDevice(), name)
        if key not in self._kernels:
            self._kernels[key] = self._module.get_function(name)
        kernel = self._kernels[key]
        if shared > PLAIN_SHARED_BYTES and kernel.max_dynamic_shared_size_bytes < shared:
            # Always the same value, so that threads cannot lower it under each other.
            kernel.max_dynamic_shared_size_bytes = device_limits().block_shared
        return kernel

    def _number(self, variable: Variable, value: Any) -> Any:
        """Return a Python number, for which NumPy then checks the range, or a struct's fields."""
        if variable.shape:
            raise TypeError(f"{variable.name} is an array, which only the device can fill")
        if variable.is_pointer:
            return 0 if value is None else self._address(variable, value)
        if variable.type not in SCALARS:
            dtype = self.declarations.layout(variable.type).dtype
            return self._checked(variable, value).view(dtype)[0]
        return float(value) if variable.type[0] == "f" else operator.index(value)

    def _checked(self, variable: Variable, value: Any) -> Any:
        if variable.is_pointer or variable.type in SCALARS:
            dtype = POINTER if variable.is_pointer else SCALARS[variable.type]
            return dtype.type(self._number(variable, value))
        if value.type != variable.type:
            raise TypeError(f"{variable.name} takes a {variable.type}, not a {value.type}")
        return value.record

    def _address(self, variable: Variable, value: Any) -> int:
        array = value.array if isinstance(value, Strided) else value
        if not isinstance(array, cp.ndarray):
            raise TypeError(f"{variable.name} takes a device array, not {type(array).__name__}")
        if array is value and not array.flags.c_contiguous:
            raise TypeError(f"{variable.name} takes a C-contiguous array")
        if variable.type in SCALARS:
            fits = array.dtype == SCALARS[variable.type]
        else:
            fits = array.dtype == np.uint32 and array.shape[-1] * 4 == self.size_of(variable.type)
        if not fits:
            raise TypeError(
                f"{variable.name} takes {variable.type}, not {array.dtype}{array.shape}"
            )
        return int(array.data.ptr)


@cache
def program(*names: str, **defines: object) -> Program:
    """Return the program of these files in kernels/, and of all that they include."""
    return Program(names, defines)


def blocks_for(n_items: int, per_block: int) -> int:
    return -(-n_items // per_block)


class Limits(NamedTuple):
    multiprocessors: int
    block_shared: int  # bytes of dynamic shared memory that one block may take


def device_limits() -> Limits:
    """Return the limits of the current device."""
    return _limits(cp.cuda.runtime.getDevice())


@cache
def _limits(index: int) -> Limits:
    attributes = cp.cuda.Device(index).attributes
    static_part = 2048
    block_shared = attributes["MaxSharedMemoryPerBlockOptin"] - static_part
    return Limits(attributes["MultiProcessorCount"], block_shared)

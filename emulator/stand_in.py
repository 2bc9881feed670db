"""Assembles the modules that take CuPy's place."""

import functools
from types import ModuleType
from typing import Any

import cupy as real_cupy
import numpy as np

from emulator import allocators, arrays, build, devices, memory, raw_module, streams
from emulator.arrays import ndarray, queue, wrap
from emulator.machine import count, current


def empty(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return ndarray(shape, dtype, order=order)


def empty_like(prototype: Any, dtype: Any = None, order: str = "K", shape: Any = None) -> ndarray:
    if order in "KA":
        order = "F" if prototype.flags.fnc else "C"
    dtype = prototype.dtype if dtype is None else dtype
    return ndarray(prototype.shape if shape is None else shape, dtype, order=order)


def zeros(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    count("array_ops")
    made = wrap(memory.allocate(shape, dtype, order))
    queue("zeros", writes=made)
    return made


def array(
    obj: Any, dtype: Any = None, copy: bool = True, order: str = "K", *, blocking: bool = False
) -> ndarray:
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = wrap(np.asarray(_Foreign(obj)))
    if isinstance(obj, ndarray) and obj.device != devices.Device():
        obj = obj.get(order="A")  # CuPy copies it from the other device
    if isinstance(obj, ndarray):
        result = np.array(obj._array, dtype, copy=copy or None, order=order)
        count("array_ops", result is not obj._array)
        if result is obj._array:
            return obj
        queue("array", reads=obj)
        return arrays.to_device(result)
    count("array_ops")
    if isinstance(obj, list | tuple) and obj and all(isinstance(item, ndarray) for item in obj):
        queue("array", reads=obj)
        obj = arrays.unwrap(obj)
    host = np.asarray(obj, dtype, order)
    return arrays.upload(host.astype(host.dtype.newbyteorder("="), copy=False))


def asarray(a: Any, dtype: Any = None, order: str | None = None, **options: Any) -> ndarray:
    return array(a, dtype, **{"copy": False, "order": order or "K", **options})


def asnumpy(a: Any, stream: Any = None, order: str = "C", out: Any = None, **options: Any) -> Any:
    if hasattr(a, "__cuda_array_interface__"):
        return asarray(a).get(stream, order, out, **options)
    return np.asarray(a, order=order)


def from_dlpack(x: Any, *, copy: bool | None = None) -> ndarray:
    if x.__dlpack_device__()[0] != arrays.DLPACK_CUDA:
        raise ValueError("CPU arrays cannot be directly imported to CuPy.")
    capsule = x.__dlpack__(stream=streams.get_current_stream().ptr or streams.LEGACY)
    with capsule.array.device:
        return array(wrap(capsule.array._array), copy=bool(copy))


def get_array_module(*args: object) -> ModuleType:
    return modules()["cupy"] if any(isinstance(a, ndarray) for a in args) else np


class _Foreign:
    """Shows another library's CUDA array to NumPy, and keeps it alive."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.__array_interface__ = owner.__cuda_array_interface__
        if stream := self.__array_interface__.get("stream"):
            streams.stream_named(stream).finish()


def _from_numpy(name: str) -> Any:
    """Return what NumPy and CuPy both offer under this name."""
    if not name.startswith("_") and name in vars(real_cupy) and name in vars(np):
        if getattr(real_cupy, name) is getattr(np, name):  # types and constants
            return getattr(np, name)
        if name in arrays.FUNCTION_NAMES:
            return arrays.function(name)
    raise AttributeError(f"The emulated cupy has no attribute {name!r}")


def _named(*members: Any) -> dict[str, Any]:
    return {member.__name__: member for member in members}


CONTENTS = {
    "cupy": {
        **_named(ndarray, empty, empty_like, zeros, array, asarray, asnumpy, from_dlpack),
        **_named(get_array_module, raw_module.RawModule, raw_module.RawKernel),
        "asanyarray": asarray,
        "get_default_memory_pool": allocators.get_default_memory_pool,
        "get_default_pinned_memory_pool": allocators.MemoryPool,
        "is_available": lambda: True,
        "__version__": real_cupy.__version__,
    },
    "cupy.cuda": {
        **_named(devices.Device, devices.alloc_pinned_memory),
        **_named(allocators.get_allocator, allocators.set_allocator, allocators.using_allocator),
        **_named(allocators.MemoryPool, allocators.MemoryPointer, allocators.UnownedMemory),
        **_named(memory.PinnedMemory, memory.PinnedMemoryPointer),
        **_named(streams.Event, streams.Stream, streams.get_current_stream),
        "get_elapsed_time": lambda start, end: (end.time - start.time) * 1000,
        "is_available": lambda: True,
    },
    "cupy.cuda.compiler": _named(build.CompileException),
    "cupy.cuda.driver": {"CUDADriverError": real_cupy.cuda.driver.CUDADriverError},
    "cupy.cuda.memory": _named(allocators.OutOfMemoryError),
    "cupy.cuda.runtime": {
        **_named(devices.CUDARuntimeError),
        "deviceSynchronize": devices.Device().synchronize,
        "getDevice": lambda: devices.Device().id,
        "getDeviceCount": lambda: current().n_devices,
        "getDeviceProperties": lambda device: {"name": b"Emulated GPU"},
        "memGetInfo": lambda: devices.Device().mem_info,
    },
}


@functools.cache
def modules() -> dict[str, ModuleType]:
    """Return the entries for `sys.modules`."""
    made = {name: ModuleType(name) for name in CONTENTS}
    for name, module in made.items():
        vars(module).update(CONTENTS[name], __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(made[parent], child, module)
    made["cupy"].__getattr__ = _from_numpy
    return made

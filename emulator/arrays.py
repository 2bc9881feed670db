"""The stand-in for `cupy.ndarray`, and NumPy's functions adapted to it."""

import functools
import inspect
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import cupy as real_cupy
import numpy as np

from emulator import memory, streams
from emulator.devices import Device
from emulator.machine import count

DLPACK_CUDA = 2
# CuPy waits for the device in these, mostly to learn the size of the result.
SYNCING = {
    *["argwhere", "bincount", "compress", "extract", "flatnonzero", "histogram", "nonzero"],
    *["unique", "setdiff1d", "union1d", "intersect1d", "trim_zeros", "item", "tolist", "tobytes"],
}
VIEWING = {"view", "reshape", "ravel", "transpose", "squeeze", "swapaxes", "broadcast_to"}
WRITING_FIRST_ARGUMENT = {"copyto", "fill", "put", "putmask", "place", "fill_diagonal", "at"}
IN_PLACE = {np.ndarray.sort, np.ndarray.partition}  # the operators are added below


class Capsule(NamedTuple):
    """What `__dlpack__` hands over."""

    array: "ndarray"


class ndarray:
    """Wraps a NumPy array in device memory. As in CuPy, it never mixes with host arrays."""

    __hash__ = None
    __array_priority__ = 100

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: Any = None, *, order: str = "C"
    ) -> None:
        if memptr:  # into pinned memory
            self._array = memptr.mem.owner.bytes.view(dtype).reshape(shape, order=order)
        else:
            self._array = memory.allocate(shape, dtype, order, poisoned=True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "base" or not hasattr(real_cupy.ndarray, name):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        member = getattr(self._array, name)
        if callable(member):
            return functools.partial(call, name, getattr(np.ndarray, name), self)
        return to_device(member) if isinstance(member, np.ndarray) else member

    @property
    def device(self) -> Device:
        return Device(streams.device_at(memory.address_of(self._array)))

    @property
    def data(self) -> SimpleNamespace:
        pointer = memory.address_of(self._array) if memory.on_device(self._array) else 0
        return SimpleNamespace(ptr=pointer, device=self.device, device_id=self.device.id)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        stream = streams.get_current_stream().ptr or streams.LEGACY
        return {**self._array.__array_interface__, "data": (self.data.ptr, False), "stream": stream}

    def __dlpack__(self, dl_device: tuple[int, int] | None = None, **options: Any) -> Any:
        if dl_device and dl_device[0] != DLPACK_CUDA:  # CuPy then copies to the host
            return self.get().__dlpack__(dl_device=dl_device, **options)
        consumer = streams.stream_named(options.get("stream"))
        consumer.wait_event(streams.get_current_stream().record())
        return Capsule(self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self.device.id

    def get(
        self, stream: Any = None, order: str = "C", out: Any = None, blocking: bool = True
    ) -> np.ndarray:
        count("syncs", blocking)
        if out is None:
            out = np.empty_like(self._array, order=order)
        self._check_transfer(out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        stream = stream or streams.get_current_stream()
        with self.device:
            queue("get", reads=self, stream=stream)
        if blocking:
            stream.finish()
            out[...] = self._array
        else:
            stream.when_done(functools.partial(np.copyto, out, self._array.copy()))
            out.ravel("K").view(np.uint8)[:] = memory.POISON
        return out

    def set(self, arr: np.ndarray, stream: Any = None) -> None:
        self._check_transfer(arr)
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        count("array_ops")
        queue("set", writes=self, stream=stream)
        streams.watch_source(arr, stream or streams.get_current_stream())
        self._array[...] = arr
        memory.mark_written(self._array)

    def _check_transfer(self, host: object) -> None:
        if not isinstance(host, np.ndarray):
            raise TypeError("Only numpy.ndarray can be copied to or from cupy.ndarray")
        if host.dtype != self.dtype:
            raise TypeError(f"dtype mismatch: {host.dtype} and {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {host.shape} and {self.shape}")

    def __getitem__(self, key: Any) -> "ndarray":
        found = self._array[_index(key)]
        if found.size and not memory.on_device(found):
            count("array_ops")
            queue("indexing", reads=[self, key])
        return to_device(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, list | tuple):
            raise ValueError("A sequence on the host cannot be assigned to a device array")
        count("array_ops")
        reads, key = [key, value], _index(key)
        self._array[key] = unwrap(value)
        part = self._array[key]
        queue("assignment", reads, writes=wrap(part) if memory.on_device(part) else self)
        memory.mark_written(self._array, key)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __array__(self, *args: object, **options: object) -> None:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        adapted = function(ufunc.__name__)
        return (adapted if method == "__call__" else getattr(adapted, method))(*args, **options)

    def __array_function__(self, func: Callable, types: Any, args: Any, options: Any) -> Any:
        if func.__name__ not in FUNCTION_NAMES:
            return NotImplemented
        return function(func.__name__)(*args, **options)

    def __reduce__(self) -> tuple:
        return upload, (self.get(order="A"),)


def wrap(array: np.ndarray) -> ndarray:
    wrapper = ndarray.__new__(ndarray)
    wrapper._array = array
    return wrapper


def upload(host: np.ndarray) -> ndarray:
    """Return a device copy. Fortran order is kept, as in CuPy."""
    array = memory.allocate(host.shape, host.dtype, "F" if host.flags.fnc else "C")
    array[...] = host
    queue("an array operation", writes=wrap(array))
    return wrap(array)


def queue(name: str, reads: Any = (), writes: Any = (), stream: Any = None) -> None:
    """Tell the stream of an operation on the device arrays among these, however they are nested."""
    used = (streams.spans(_arrays_in(some)) for some in (reads, writes))
    (stream or streams.get_current_stream()).queue(name, *used)


def _arrays_in(value: Any) -> list[np.ndarray]:
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value._array] if isinstance(value, ndarray) else []


def to_device(result: Any) -> Any:
    """Return what NumPy computed as CuPy would: arrays and scalars are on the device."""
    if isinstance(result, tuple | list):
        items = map(to_device, result)
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    if isinstance(result, np.ndarray | np.generic):
        array = np.asarray(result)
        return wrap(array) if memory.on_device(array) else upload(array)
    return result


def unwrap(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: a host array on the device")
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(unwrap, value))
    return value._array if isinstance(value, ndarray) else value


def _index(key: Any) -> tuple:
    """Return a NumPy index that gives an array, never a scalar. Host arrays are allowed here."""
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(part._array if isinstance(part, ndarray) else part for part in parts)
    count("syncs", sum(isinstance(part, np.ndarray) and part.dtype == bool for part in parts))
    return parts if any(part is ... for part in parts) else (*parts, ...)


def call(name: str, compute: Callable, /, *args: Any, **options: Any) -> Any:
    """Run a NumPy function on device arrays."""
    inputs = unwrap(args)
    with np.errstate(all="ignore"):
        result = compute(*inputs, **{key: unwrap(value) for key, value in options.items()})
    count("array_ops", name not in VIEWING)
    written = [options.get("out")]
    if name in WRITING_FIRST_ARGUMENT:
        written.append(args[0])
    if isinstance(compute, np.ufunc):
        written += args[compute.nin :]
    for array in _arrays_in(written):
        memory.mark_written(array)
    if not (name in VIEWING and memory.on_device(result)):
        queue(name, [args, list(options.values())], [written, args[:1] * (compute in IN_PLACE)])
    if name in SYNCING or (name == "where" and len(args) == 1):
        count("syncs")
        streams.get_current_stream().finish()
    if name == "count_nonzero":
        result = np.asarray(result)
    for given in [*args, *options.values()]:
        if isinstance(given, ndarray) and given._array is result:
            return given
    return to_device(result)


FUNCTION_NAMES = {
    name
    for name in set(vars(np)) & set(vars(real_cupy))
    if callable(getattr(np, name)) and not isinstance(getattr(np, name), type)
}


@functools.cache
def function(name: str) -> Callable:
    """Return NumPy's function for device arrays. It takes only the arguments that CuPy's takes."""
    compute, real = getattr(np, name), getattr(real_cupy, name)
    signature = inspect.signature(real) if inspect.isfunction(real) else None

    def adapted(*args: Any, **options: Any) -> Any:
        if signature:
            signature.bind(*args, **options)
        if isinstance(compute, np.ufunc) and any(isinstance(a, list | tuple) for a in args):
            raise TypeError("Unsupported type: a sequence on the host")
        return call(name, compute, *args, **options)

    if isinstance(compute, np.ufunc):
        for method in ["at", "reduce", "accumulate", "reduceat", "outer"]:
            setattr(adapted, method, _ufunc_method(name, method))
    return adapted


def _ufunc_method(name: str, method: str) -> Callable:
    offered = {
        "at": "add subtract maximum minimum bitwise_and bitwise_or bitwise_xor",
        "reduce": "add multiply maximum minimum",
        "accumulate": "add multiply",
        "reduceat": "add",
    }

    def adapted(*args: Any, **options: Any) -> Any:
        if name not in offered.get(method, name).split():
            raise NotImplementedError(f"`cupy_{name}.{method}` is not supported yet")
        if method == "at" and name in ("maximum", "minimum") and args[0].dtype == np.float64:
            raise TypeError(f"On a GPU, {name}.at rounds float64 to float32.")
        return call(method, getattr(getattr(np, name), method), *args, **options)

    return adapted


def _add_operators() -> None:
    binary = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
    names = [f"__{side}{name}__" for name in binary.split() for side in ["", "r", "i"]]
    IN_PLACE.update(getattr(np.ndarray, f"__i{name}__") for name in binary.split())
    names += [f"__{name}__" for name in ["eq", "ne", "lt", "le", "gt", "ge"]]
    for name in [*names, "__neg__", "__pos__", "__abs__", "__invert__", "__divmod__"]:
        setattr(ndarray, name, _operator(name))
    for convert in [bool, int, float, str, repr]:
        setattr(ndarray, f"__{convert.__name__}__", lambda self, to=convert: to(self.get()))
    ndarray.__format__ = lambda self, spec: format(self.get(), spec)
    if hasattr(real_cupy.ndarray, "__index__"):
        ndarray.__index__ = lambda self: operator.index(self.get())


def _operator(name: str) -> Callable:
    return lambda *operands: call(name, getattr(np.ndarray, name), *operands)


_add_operators()

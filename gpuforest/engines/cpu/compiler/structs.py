"""C-like structs that Python fills in and compiled code reads, and steps that run on them.

Numba passes a tuple of arrays as seven words per array, and optimises a function again inside
each of its callers. A struct is one pointer, and a step is compiled once and called by address,
so a fit compiles only the steps that it uses.
"""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeAlias, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, models, register_model, type_callable

from gpuforest.engines.cpu.compiler.jit import BARE, disk_cache
from gpuforest.engines.cpu.compiler.lanes import LANES, Emitter, builtin

# An array in Python. In compiled code it is a bare pointer: `p[i]` and `p + i`, with no length.
Bytes: TypeAlias = Annotated[Any, np.uint8]
Int8s: TypeAlias = Annotated[Any, np.int8]
Int32s: TypeAlias = Annotated[Any, np.int32]
Int64s: TypeAlias = Annotated[Any, np.int64]
Float32s: TypeAlias = Annotated[Any, np.float32]
Floats: TypeAlias = Annotated[Any, np.float64]

STACK_WORDS = 2048
LINE_BYTES = 64
_SPARE_ITEMS = LANES * LANES

# Where an array keeps its data's address. `array.ctypes.data` takes five times as long, which
# shows in a prediction for one row.
_DATA_FIELD = object.__basicsize__
_read_address = ctypes.c_void_p.from_address

_WORD = ir.IntType(64)
_BYTE = ir.IntType(8)


class PointerType(types.CPointer):
    """A C pointer to which an integer can be added."""


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any], short_loops: bool) -> None:
        super().__init__(name)
        self.fields, self.short_loops = fields, short_loops


class Struct(ctypes.Structure):
    """The base of a class decorated with `struct`. Every field takes 8 bytes, and starts at 0."""

    numba_type: ClassVar[StructType]
    # True keeps LLVM from unrolling and vectorising the code that uses this struct. That would
    # only slow down short loops, and double the time to compile them.
    short_loops: ClassVar[bool] = False

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def reserve(self, allocate: Callable[..., np.ndarray], **lengths: int) -> None:
        """Give array fields that only compiled code uses their room, by one np.empty or np.zeros.

        Each starts on a cache line, and goes on past its length: loops run beyond their last item,
        to fill whole lanes or to prefetch.
        """
        fields, starts = self.numba_type.fields, [0]
        for name, length in lengths.items():
            n_bytes = (length + _SPARE_ITEMS) * fields[name].dtype.bitwidth // 8
            starts.append(starts[-1] + -(-n_bytes // LINE_BYTES) * LINE_BYTES)
        room = allocate(starts.pop() + LINE_BYTES, np.uint8)
        self.__dict__.setdefault("rooms", []).append(room)
        first = -(-room.ctypes.data // LINE_BYTES) * LINE_BYTES
        for name, start in zip(lengths, starts, strict=True):
            setattr(self, f"{name}_address", first + start)


def struct(cls: type[Any]) -> type[Any]:
    """Lay out the annotated fields: numbers, arrays and pointers to other structs."""
    hints = get_type_hints(cls, include_extras=True)
    layout: list[tuple[str, Any]] = []
    fields: dict[str, types.Type] = {}
    for name in cls.__annotations__:
        hint = hints[name]
        if hint in (int, float):
            layout.append((name, ctypes.c_int64 if hint is int else ctypes.c_double))
            fields[name] = types.int64 if hint is int else types.float64
            continue
        layout.append((f"{name}_address", ctypes.c_void_p))
        is_array = hasattr(hint, "__metadata__")
        fields[name] = _pointer_to(hint.__metadata__[0]) if is_array else hint.numba_type
    cls._fields_ = layout
    for name in fields:
        if hints[name] not in (int, float):
            setattr(cls, name, _pointer_property(cls, name))
    cls.numba_type = StructType(cls.__name__, fields, cls.short_loops)
    return cls


def _pointer_to(dtype: Any) -> types.Type:
    return PointerType(from_dtype(np.dtype(dtype)))


def _pointer_property(cls: type, name: str) -> property:
    """Store the address of what is assigned, and keep that alive."""

    store = getattr(cls, f"{name}_address").__set__

    def assign(self: Struct, target: Any) -> None:
        self.__dict__[name] = target
        if isinstance(target, np.ndarray):
            store(self, _read_address(id(target) + _DATA_FIELD))
        else:
            store(self, ctypes.addressof(target))

    return property(lambda self: self.__dict__[name], assign)


@functools.cache
def step_address(step: Callable[[Any], None]) -> int:
    """Compile a function of one struct, or load it from disk, and return its address."""
    with global_compiler_lock:  # threads that ask at once share one compilation
        return int(_native(step).address)


@functools.cache
def _native(step: Callable[[Any], None]) -> Any:
    (argument,) = (hint for name, hint in get_type_hints(step).items() if name != "return")
    native: Any = CFunc(step, ((argument.numba_type,), types.void), locals={}, options=dict(BARE))
    native._cache = disk_cache(step)
    native.compile()
    return native


def run(step: Callable[[Any], None], argument: Struct) -> None:
    """Run a step from Python, without the GIL."""
    _callable(step)(ctypes.addressof(argument))


@functools.cache
def _callable(step: Callable[[Any], None]) -> Callable[[int], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(step_address(step))


@builtin(lambda address, argument: types.void)
def call(e: Emitter, address: Any, argument: Any) -> None:
    """Run the step at `address` from compiled code."""
    kind = ir.FunctionType(ir.VoidType(), [argument.type])
    e.ir.call(e.ir.inttoptr(address, kind.as_pointer()), [argument])


@builtin(lambda first, i: first)
def nth(e: Emitter, first: Any, i: Any) -> Any:
    """Return the struct that lies `i` structs after `first`."""
    return e.ir.gep(
        first, [e.ir.mul(e.convert(i, e.kinds[1], types.int64), _WORD(8 * len(e.result.fields)))]
    )


@builtin(lambda pointer, dtype: PointerType(dtype.instance_type))
def pointer_as(e: Emitter, pointer: Any, dtype: Any) -> Any:
    """Return the same address as a pointer to another dtype."""
    return e.ir.bitcast(pointer, e.context.get_value_type(e.result))


@builtin(lambda pointer, n_bytes: pointer.dtype)
def at_offset(e: Emitter, pointer: Any, n_bytes: Any) -> Any:
    """Return the item that lies so many bytes on."""
    place = e.ir.gep(e.ir.bitcast(pointer, _BYTE.as_pointer()), [n_bytes])
    return e.ir.load(e.ir.bitcast(place, pointer.type), align=1)


@builtin(lambda pointer: types.boolean)
def is_set(e: Emitter, pointer: Any) -> Any:
    return e.ir.icmp_unsigned("!=", pointer, pointer.type(None))


@builtin(lambda: PointerType(types.int64))
def on_stack(e: Emitter) -> Any:
    """Return room for STACK_WORDS integers, until the step returns."""
    return cgutils.alloca_once(e.ir, _WORD, size=STACK_WORDS)


register_model(PointerType)(models.PointerModel)


@type_callable(operator.add)
def _type_offset(context: Any) -> Any:
    return lambda pointer, i: pointer if isinstance(pointer, PointerType) else None


@lower_builtin(operator.add, PointerType, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, _BYTE.as_pointer())


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> types.Type | None:  # type: ignore[override]
        return kind.fields.get(name)


def _field(context: Any, builder: Any, kind: StructType, base: Any, name: str) -> Any:
    if kind.short_loops:
        builder.function.attributes.add("optsize")
    place = builder.gep(base, [_WORD(8 * list(kind.fields).index(name))])
    return builder.bitcast(place, context.get_value_type(kind.fields[name]).as_pointer())


@lower_getattr_generic(StructType)
def _load_field(context: Any, builder: Any, kind: StructType, base: Any, name: str) -> Any:
    return builder.load(_field(context, builder, kind, base, name))


@lower_setattr_generic(StructType)
def _store_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, values[1], given, kind.fields[name])
    builder.store(value, _field(context, builder, kind, values[0], name))

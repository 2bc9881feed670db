"""C-like structs that Python fills in and compiled code reads, and steps that run on them.

Numba passes a tuple of arrays as seven words per array, and optimises a function again inside
each of its callers. A struct is one pointer, and a step is compiled once and called by address,
so a fit compiles only the steps that it uses.
"""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar, get_args, get_type_hints

import numpy as np
from numba import from_dtype, types
from numba.extending import lower_builtin, models, register_model, type_callable

from gpuforest.engines.cpu.compiler.emitter import BYTE, LANES, WORD, Emitter, builtin
from gpuforest.engines.cpu.compiler.jit import c_function, define_fields

_C_ORDER, _ROWS, _ANY_ORDER = "in C order", "with contiguous rows", "with any strides"

# An array in Python. In compiled code it is a bare pointer: `p[i]` and `p + i`, with no length.
# Integers may be signed or not, and bytes are those of any dtype.
Bytes: TypeAlias = Annotated[Any, np.uint8, _C_ORDER]
Int32s: TypeAlias = Annotated[Any, np.int32, _C_ORDER]
Int64s: TypeAlias = Annotated[Any, np.int64, _C_ORDER]
Float32s: TypeAlias = Annotated[Any, np.float32, _C_ORDER]
Floats: TypeAlias = Annotated[Any, np.float64, _C_ORDER]
# Other fields must tell the strides of these.
Int32Rows: TypeAlias = Annotated[Any, np.int32, _ROWS]
Strided: TypeAlias = Annotated[Any, np.uint8, _ANY_ORDER]

S = TypeVar("S", bound="Struct")
Part: TypeAlias = Annotated[S, "by value"]  # lies inside its owner, and so costs nothing to reach

STACK_WORDS = 2048
LINE_BYTES = 64
_SPARE_ITEMS = LANES * LANES

# Where an array keeps its data's address. `array.ctypes.data` takes five times as long, which
# shows in a prediction for one row.
_DATA_FIELD = object.__basicsize__
_read_address = ctypes.c_void_p.from_address


class PointerType(types.CPointer):
    """A C pointer to which an integer can be added."""


class StructType(types.Type):
    def __init__(self, name: str, short_loops: bool = False) -> None:
        super().__init__(name)
        self.short_loops, self.size = short_loops, 0
        self.fields: dict[str, Any] = {}
        self.offsets: dict[str, int] = {}
        self.parts: set[str] = set()


class Struct(ctypes.Structure):
    """The base of a class decorated with `struct`. Numbers start at 0, and pointers at None.

    It refuses a field that it lacks, a float for an int, and an array of another dtype or layout.
    """

    __slots__ = ("_held",)  # what its pointers point to, by field
    _held: dict[str, Any]

    numba_type: ClassVar[StructType] = StructType("Struct")
    item_type: ClassVar[np.dtype]  # of an array of these structs
    # True keeps LLVM from unrolling and vectorising the code that uses this struct. That would
    # only slow down short loops, and double the time to compile them.
    short_loops: ClassVar[bool] = False

    def __init__(self, **fields: Any) -> None:
        self._held = {}
        for name, value in fields.items():
            setattr(self, name, value)

    @classmethod
    def array(cls, n: int) -> Any:
        """Return room for n of these structs, uncleared, which a pointer field takes."""
        return np.empty(n, cls.item_type)

    def copy(self) -> Self:
        """Return a struct with the same numbers, that points to the same arrays."""
        copy = type(self).from_buffer_copy(self)
        copy._held = _copy_held(self._held)
        return copy

    def reserve(self, allocate: Callable[..., np.ndarray], **lengths: int | dict[str, int]) -> None:
        """Give array fields that only compiled code uses their room, by one np.empty or np.zeros.

        A part takes a dict of its own lengths. Each array starts on a cache line, and goes on past
        its length: loops run beyond their last item, to fill whole lanes or to prefetch.
        """
        arrays, end = [], 0
        for key, given in lengths.items():
            owner = getattr(self, key) if isinstance(given, dict) else self
            for name, length in given.items() if isinstance(given, dict) else [(key, given)]:
                arrays.append((owner, f"_{name}", end))
                n_bits = (length + _SPARE_ITEMS) * owner.numba_type.fields[name].dtype.bitwidth
                end += -(-n_bits // (8 * LINE_BYTES)) * LINE_BYTES
        room = allocate(end + LINE_BYTES, np.uint8)
        first = -(-room.ctypes.data // LINE_BYTES) * LINE_BYTES
        for owner, name, start in arrays:
            owner._held[name] = room
            setattr(owner, name, first + start)


def _copy_held(held: dict[str, Any]) -> dict[str, Any]:
    return {name: _copy_held(x) if type(x) is dict else x for name, x in held.items()}


def struct(cls: type[Any]) -> type[Any]:
    """Lay out the annotated fields: numbers, arrays, parts, and pointers to other structs."""
    hints, kind = (
        get_type_hints(cls, include_extras=True),
        StructType(cls.__name__, cls.short_loops),
    )
    layout: list[tuple[str, Any]] = []
    for name in cls.__annotations__:
        hint, marks = hints[name], get_args(hints[name])
        if hint in (int, float):
            layout.append((name, ctypes.c_int64 if hint is int else ctypes.c_double))
            kind.fields[name] = types.int64 if hint is int else types.float64
        elif len(marks) == 2:
            layout.append((f"_{name}", marks[0]))
            kind.fields[name] = marks[0].numba_type
            kind.parts.add(name)
        else:
            layout.append((f"_{name}", ctypes.c_void_p))
            kind.fields[name] = _pointer_to(marks[1]) if marks else hint.numba_type
        kind.offsets[name], kind.size = kind.size, kind.size + ctypes.sizeof(layout[-1][1])
    # Only a class that is made with slots has no __dict__, in which a misspelt field would vanish.
    body = {name: x for name, x in vars(cls).items() if name not in ("__dict__", "__weakref__")}
    body |= {"__slots__": (), "_fields_": layout, "numba_type": kind}
    body["item_type"] = np.dtype([(cls.__name__, np.int64, (kind.size // 8,))])
    made = type(cls.__name__, (Struct,), body)
    for name in kind.fields:
        if hints[name] not in (int, float):
            make = _part if name in kind.parts else _array if get_args(hints[name]) else _pointer
            setattr(made, name, make(made, name, hints[name]))
    return made


def _pointer_to(dtype: Any) -> types.Type:
    return PointerType(from_dtype(np.dtype(dtype)))


def _array(cls: type, name: str, hint: Any) -> property:
    """Store the address of the array that is assigned, and keep that alive."""
    store, (_, item, order) = getattr(cls, f"_{name}").__set__, get_args(hint)
    dtype, takes_any = np.dtype(item), item is np.uint8
    dtypes = {dtype, np.dtype(dtype.str.replace("i", "u"))}
    wanted = f"{cls.__name__}.{name} takes an array{'' if takes_any else f' of {dtype}'} {order}"

    def has_rows(array: np.ndarray) -> bool:
        return order is _ROWS and array.ndim == 2 and array[0].flags.c_contiguous

    def assign(self: Struct, array: np.ndarray) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{wanted}, not {type(array).__name__}.")
        if not (takes_any or array.dtype in dtypes):
            raise TypeError(f"{wanted}, not of {array.dtype}.")
        if not (array.flags.c_contiguous or order is _ANY_ORDER or has_rows(array)):
            raise ValueError(f"{wanted}, not with strides {array.strides}.")
        self._held[name] = array
        store(self, _read_address(id(array) + _DATA_FIELD))

    return property(lambda self: self._held.get(name), assign)


def _pointer(cls: type, name: str, kind: Any) -> property:
    """Likewise for a struct, or an array of them."""
    store = getattr(cls, f"_{name}").__set__

    def assign(self: Struct, target: Any) -> None:
        if isinstance(target, kind):
            store(self, ctypes.addressof(target))
        elif getattr(target, "dtype", None) == kind.item_type and target.flags.c_contiguous:
            store(self, target.ctypes.data)
        else:
            raise TypeError(f"{cls.__name__}.{name} takes a {kind.__name__}, or an array of them.")
        self._held[name] = target

    return property(lambda self: self._held.get(name), assign)


def _part(cls: type, name: str, hint: Any) -> property:
    def view(self: Struct) -> Struct:
        # The view is not kept: it refers to its owner, and a cycle would hold on to large arrays.
        part: Struct = getattr(self, f"_{name}")
        part._held = self._held.setdefault(name, {})
        return part

    return property(view)


@functools.cache
def step_address(step: Callable[[Any], None]) -> int:
    """Compile a function of one struct, or load it from disk, and return its address."""
    (argument,) = (hint for name, hint in get_type_hints(step).items() if name != "return")
    return int(c_function(step, argument.numba_type).address)


def run(step: Callable[[Any], None], argument: Struct) -> None:
    """Run a step from Python, without the GIL."""
    _callable(step)(ctypes.addressof(argument))


@functools.cache
def _callable(step: Callable[[Any], None]) -> Callable[[int], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(step_address(step))


@builtin(lambda address, argument: types.void)
def call(e: Emitter, address: Any, argument: Any) -> None:
    """Run the step at `address` from compiled code."""
    e.call_at(address, argument)


@builtin(lambda first, i: first)
def nth(e: Emitter, first: Any, i: Any) -> Any:
    """Return the struct that lies `i` structs after `first`."""
    return e.ir.gep(first, [e.ir.mul(e.convert(i, e.kinds[1], types.int64), WORD(e.result.size))])


def cast_to(kind: type[S]) -> Callable[[Struct], S]:
    """Return a function by which compiled code reads a field of type Struct as this kind."""
    return builtin(lambda pointer: kind.numba_type)(lambda e, pointer: pointer)


@builtin(lambda pointer, dtype: PointerType(dtype.instance_type))
def pointer_as(e: Emitter, pointer: Any, dtype: Any) -> Any:
    """Return the same address as a pointer to another dtype."""
    return e.as_result(pointer)


@builtin(lambda pointer, n_bytes: pointer.dtype)
def at_offset(e: Emitter, pointer: Any, n_bytes: Any) -> Any:
    """Return the item that lies so many bytes on."""
    place = e.ir.gep(e.ir.bitcast(pointer, BYTE.as_pointer()), [n_bytes])
    return e.ir.load(e.ir.bitcast(place, pointer.type), align=1)


@builtin(lambda pointer: types.boolean)
def is_set(e: Emitter, pointer: Any) -> Any:
    return e.ir.icmp_unsigned("!=", pointer, pointer.type(None))


@builtin(lambda: PointerType(types.int64))
def on_stack(e: Emitter) -> Any:
    """Return room for STACK_WORDS integers, until the step returns."""
    with e.ir.goto_entry_block():
        return e.ir.alloca(WORD, STACK_WORDS)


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
        super().__init__(manager, kind, BYTE.as_pointer())


def _field(context: Any, builder: Any, kind: StructType, base: Any, name: str) -> Any:
    if kind.short_loops:
        builder.function.attributes.add("optsize")
    place = builder.gep(base, [WORD(kind.offsets[name])])
    if name in kind.parts:
        return place
    return builder.bitcast(place, context.get_value_type(kind.fields[name]).as_pointer())


def _load_field(context: Any, builder: Any, kind: StructType, base: Any, name: str) -> Any:
    place = _field(context, builder, kind, base, name)
    return place if name in kind.parts else builder.load(place)


def _store_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind = signature.args[0]
    if name in kind.parts:
        raise TypeError(f"{kind}.{name} is a part. Set its fields instead.")
    builder.store(values[1], _field(context, builder, kind, values[0], name))


define_fields(StructType, _load_field, _store_field)

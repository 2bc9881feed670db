"""Vectors of eight numbers for compiled code, with the usual operators.

LLVM maps them to whatever SIMD registers the processor has. Each lane rounds as a scalar would,
and integers wrap. A scalar operand stands for the same number in every lane.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 8
Lanes: TypeAlias = Any

_INDEX = ir.IntType(32)
_LADDER = (types.boolean, types.int32, types.int64, types.float64)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"lanes_of_{dtype}")
        self.dtype = dtype


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def define(function: Any, result: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    """Teach Numba a function. `result` maps argument types to the result type, or to None."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            kinds = [types.unliteral(arg) for arg in args]
            kind = result(*kinds)
            return None if kind is None else kind(*kinds)

    infer_global(function, types.Function(Template))
    if function.__module__ != "_operator":
        lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def builtin(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function for compiled code out of one that emits IR.

    That takes an Emitter and the arguments, and `result` is as in `define`.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        return define(emit, result, _lowering(emit))

    return decorate


class Emitter:
    """An IR builder that knows the call being compiled."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.ir = context, builder
        self.kinds, self.result = signature.args, signature.return_type

    def convert(self, value: Any, given: Any, wanted: Any) -> Any:
        if given == wanted:
            return value
        if not isinstance(wanted, LanesType):
            return self.context.cast(self.ir, value, given, wanted)
        target = self.context.get_value_type(wanted)
        if not isinstance(given, LanesType):
            value = self.context.cast(self.ir, value, given, wanted.dtype)
            first = self.ir.insert_element(target(ir.Undefined), value, _INDEX(0))
            return self.shuffle(first, [0] * LANES)
        if given.dtype == types.float32:
            return self.ir.fpext(value, target)
        if wanted.dtype == types.float32:
            return self.ir.fptrunc(value, target)
        if wanted.dtype == types.float64:
            widen = self.ir.uitofp if given.dtype == types.boolean else self.ir.sitofp
            return widen(value, target)
        if given.dtype == types.float64:
            return self.ir.fptosi(value, target)
        if value.type.element.width > target.element.width:
            return self.ir.trunc(value, target)
        return (self.ir.sext if given.dtype in _LADDER[1:] else self.ir.zext)(value, target)

    def alike(self, *values: Any, kind: Any = None) -> list[Any]:
        """Convert all the arguments to one type: by default, the one that holds them all."""
        kind = common(*self.kinds) if kind is None else kind
        return [self.convert(v, given, kind) for v, given in zip(values, self.kinds, strict=True)]

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self.ir.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(lanes))

    def compare(self, order: str, x: Any, y: Any) -> Any:
        is_float = isinstance(getattr(x.type, "element", x.type), ir.DoubleType)
        return (self.ir.fcmp_ordered if is_float else self.ir.icmp_signed)(order, x, y)

    def extreme(self, order: str, x: Any, y: Any) -> Any:
        return self.ir.select(self.compare(order, x, y), x, y)

    def as_vector(self, pointer: Any) -> Any:
        return self.ir.bitcast(pointer, ir.VectorType(pointer.type.pointee, LANES).as_pointer())


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Emitter(context, builder, signature), *values)
        return context.get_dummy_value() if value is None else value

    return lower


def common(*kinds: Any) -> Any:
    """Return the type that holds them all. A scalar integer does not widen int32 lanes."""
    lanes = [kind.dtype for kind in kinds if isinstance(kind, LanesType)]
    scalars = [kind for kind in kinds if not isinstance(kind, LanesType)]
    if not lanes:
        return cpu_target.typing_context.unify_types(*scalars)
    if types.int32 in lanes:
        scalars = [kind for kind in scalars if kind == types.float64]
    return LanesType(max(lanes + scalars, key=_LADDER.index))


def shaped_like(kind: Any, dtype: Any) -> Any:
    return LanesType(dtype) if isinstance(kind, LanesType) else dtype


def _define_operator(function: Any, emit: Callable[..., Any], dtype: Any = None) -> None:
    def result(*kinds: Any) -> Any:
        if not any(isinstance(kind, LanesType) for kind in kinds):
            return None
        return common(*kinds) if dtype is None else LanesType(dtype)

    lower = _lowering(lambda e, x, y: emit(e, *e.alike(x, y)))
    define(function, result, lower)
    lower_builtin(function, LanesType, LanesType)(lower)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, LanesType, scalar)(lower)
        lower_builtin(function, scalar, LanesType)(lower)


def _arithmetic(on_integers: str, on_floats: str) -> Callable[..., Any]:
    def emit(e: Emitter, x: Any, y: Any) -> Any:
        return getattr(e.ir, on_floats if e.result.dtype == types.float64 else on_integers)(x, y)

    return emit


def _comparison(order: str) -> Callable[..., Any]:
    return lambda e, x, y: e.compare(order, x, y)


def _define_operators() -> None:
    instructions = {"add": ("add", "fadd"), "sub": ("sub", "fsub"), "mul": ("mul", "fmul")}
    instructions |= {"truediv": ("", "fdiv"), "lshift": ("shl", ""), "rshift": ("ashr", "")}
    instructions |= {"and": ("and_", ""), "or": ("or_", ""), "xor": ("xor", "")}
    for name, pair in instructions.items():
        for method in (f"__{name}__", f"__i{name}__"):
            _define_operator(getattr(operator, method), _arithmetic(*pair))
    for name, order in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
        _define_operator(getattr(operator, name), _comparison(order), types.boolean)


_define_operators()


@builtin(LanesType)
def spread(e: Emitter, x: Any) -> Any:
    """Return x in every lane."""
    return e.convert(x, e.kinds[0], e.result)


@builtin(lambda: LanesType(types.int64))
def lane_numbers(e: Emitter) -> Any:
    return e.context.get_value_type(e.result)(list(range(LANES)))


def _loaded(pointer: Any, *_: Any) -> LanesType:
    if pointer.dtype == types.float32:
        return LanesType(types.float64)
    return LanesType(pointer.dtype if pointer.dtype in _LADDER else types.int32)


@builtin(_loaded)
def load(e: Emitter, pointer: Any) -> Any:
    """Return pointer[:LANES]. Narrow integers, taken as unsigned, and float32 are widened."""
    vector = e.ir.load(e.as_vector(pointer), align=1)
    return e.convert(vector, LanesType(e.kinds[0].dtype), e.result)


@builtin(_loaded)
def load_from(e: Emitter, pointer: Any, places: Any) -> Any:
    """Return pointer[places], as `load` would."""
    vector = ir.VectorType(pointer.type.pointee, LANES)(ir.Undefined)
    for lane in map(_INDEX, range(LANES)):
        item = e.ir.load(e.ir.gep(pointer, [e.ir.extract_element(places, lane)]))
        vector = e.ir.insert_element(vector, item, lane)
    return e.convert(vector, LanesType(e.kinds[0].dtype), e.result)


def _has_avx2(e: Emitter) -> bool:
    return "+avx2" in e.context.codegen().magic_tuple()[2]


@builtin(lambda: types.boolean)
def picks_fast(e: Emitter) -> Any:
    """Return whether `pick` is one instruction."""
    return ir.IntType(1)(_has_avx2(e))


@builtin(lambda x, lanes: x)
def pick(e: Emitter, x: Any, lanes: Any) -> Any:
    """Return x[lanes], both of int32."""
    if _has_avx2(e):  # LLVM does not find this by itself
        kind = ir.FunctionType(x.type, [x.type, x.type])
        return e.ir.call(
            e.ir.module.declare_intrinsic("llvm.x86.avx2.permd", fnty=kind), [x, lanes]
        )
    vector = x.type(ir.Undefined)
    for lane in map(_INDEX, range(LANES)):
        item = e.ir.extract_element(x, e.ir.extract_element(lanes, lane))
        vector = e.ir.insert_element(vector, item, lane)
    return vector


@builtin(lambda pointer, x: types.void)
def store(e: Emitter, pointer: Any, x: Any) -> None:
    vector = e.convert(x, e.kinds[1], LanesType(e.kinds[0].dtype))
    e.ir.store(vector, e.as_vector(pointer), align=1)


@builtin(lambda mask: types.boolean)
def any_lane(e: Emitter, mask: Any) -> Any:
    bits = ir.IntType(LANES)
    return e.ir.icmp_unsigned("!=", e.ir.bitcast(mask, bits), bits(0))


@builtin(lambda mask: types.int64)
def lane_bits(e: Emitter, mask: Any) -> Any:
    """Return an integer whose bit i is lane i."""
    return e.ir.zext(e.ir.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@builtin(lambda x: x.dtype)
def lowest(e: Emitter, x: Any) -> Any:
    return _reduce(e, partial(e.extreme, "<"), x)


@builtin(lambda x: x.dtype)
def highest(e: Emitter, x: Any) -> Any:
    return _reduce(e, partial(e.extreme, ">"), x)


@builtin(lambda x: x.dtype)
def lane_sum(e: Emitter, integers: Any) -> Any:
    return _reduce(e, e.ir.add, integers)


def _reduce(e: Emitter, combine: Callable[[Any, Any], Any], x: Any) -> Any:
    for distance in (4, 2, 1):
        x = combine(x, e.shuffle(x, [lane ^ distance for lane in range(LANES)]))
    return e.ir.extract_element(x, _INDEX(0))

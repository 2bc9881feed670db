"""Vectors of eight numbers for compiled code, with the usual operators.

LLVM maps them to whatever SIMD registers the processor has. Each lane rounds as a scalar would,
and integers wrap. A scalar operand stands for the same number in every lane.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from numba import types
from numba.extending import lower_builtin

from gpuforest.engines.cpu.compiler.emitter import (
    BIT,
    BYTE,
    INDEX,
    LANES,
    WORD,
    Emitter,
    LanesType,
    builtin,
    common,
    lowering,
)
from gpuforest.engines.cpu.compiler.jit import define, has_avx2

Lanes: TypeAlias = Any


def _define_operator(function: Any, emit: Callable[..., Any], dtype: Any = None) -> None:
    def result(*kinds: Any) -> Any:
        if not any(isinstance(kind, LanesType) for kind in kinds):
            return None
        return common(*kinds) if dtype is None else LanesType(dtype)

    lower = lowering(lambda e, x, y: emit(e, *e.alike(x, y)))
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
    return LanesType(pointer.dtype if pointer.dtype.bitwidth == 64 else types.int32)


@builtin(_loaded)
def load(e: Emitter, pointer: Any) -> Any:
    """Return pointer[:LANES]. Narrow integers, taken as unsigned, and float32 are widened."""
    vector = e.ir.load(e.as_vector(pointer), align=1)
    return e.convert(vector, LanesType(e.kinds[0].dtype), e.result)


@builtin(_loaded)
def load_from(e: Emitter, pointer: Any, places: Any) -> Any:
    """Return pointer[places], as `load` would."""
    vector = e.vector([e.ir.load(e.ir.gep(pointer, [place])) for place in e.items(places)])
    return e.convert(vector, LanesType(e.kinds[0].dtype), e.result)


@builtin(lambda: types.boolean)
def picks_fast(e: Emitter) -> Any:
    """Return whether `pick` is one instruction."""
    return BIT(has_avx2())


@builtin(lambda x, lanes: x)
def pick(e: Emitter, x: Any, lanes: Any) -> Any:
    """Return x[lanes], both of int32."""
    if has_avx2():  # LLVM does not find this by itself
        return e.intrinsic("x86.avx2.permd", x, lanes)
    return e.vector([e.ir.extract_element(x, lane) for lane in e.items(lanes)])


@builtin(lambda pointer, x: types.void)
def store(e: Emitter, pointer: Any, x: Any) -> None:
    vector = e.convert(x, e.kinds[1], LanesType(e.kinds[0].dtype))
    e.ir.store(vector, e.as_vector(pointer), align=1)


@builtin(lambda mask: types.boolean)
def any_lane(e: Emitter, mask: Any) -> Any:
    return e.ir.icmp_unsigned("!=", e.ir.bitcast(mask, BYTE), BYTE(0))


@builtin(lambda mask: types.int64)
def lane_bits(e: Emitter, mask: Any) -> Any:
    """Return an integer whose bit i is lane i."""
    return e.ir.zext(e.ir.bitcast(mask, BYTE), WORD)


@builtin(lambda bits: LanesType(types.boolean))
def to_mask(e: Emitter, bits: Any) -> Any:
    """Return a lane for each bit of the low byte."""
    return e.as_result(e.ir.trunc(bits, BYTE))


@builtin(common)
def fma(e: Emitter, x: Any, y: Any, z: Any) -> Any:
    """Return x * y + z, fused where the processor can. The bits therefore depend on it."""
    return e.intrinsic(f"fmuladd.v{LANES}f64", *e.alike(x, y, z))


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
    return e.ir.extract_element(x, INDEX(0))

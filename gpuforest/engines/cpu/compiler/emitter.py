"""Functions for compiled code that are written as LLVM instructions, and the type of lanes.

Only this file imports llvmlite.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from gpuforest.engines.cpu.compiler.jit import define, unify

LANES = 8
BIT, BYTE, INDEX, WORD, WIDE = map(ir.IntType, (1, 8, 32, 64, 128))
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


def builtin(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function for compiled code out of one that emits IR.

    That takes an Emitter and the arguments, and `result` is as in `define`.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        return define(emit, result, lowering(emit))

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
            first = self.ir.insert_element(target(ir.Undefined), value, INDEX(0))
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
        return self.ir.shuffle_vector(vector, vector, ir.VectorType(INDEX, LANES)(lanes))

    def compare(self, order: str, x: Any, y: Any) -> Any:
        is_float = isinstance(getattr(x.type, "element", x.type), ir.DoubleType)
        return (self.ir.fcmp_ordered if is_float else self.ir.icmp_signed)(order, x, y)

    def extreme(self, order: str, x: Any, y: Any) -> Any:
        return self.ir.select(self.compare(order, x, y), x, y)

    def vector(self, items: list[Any]) -> Any:
        vector = ir.VectorType(items[0].type, LANES)(ir.Undefined)
        for lane, item in enumerate(items):
            vector = self.ir.insert_element(vector, item, INDEX(lane))
        return vector

    def items(self, vector: Any) -> list[Any]:
        return [self.ir.extract_element(vector, INDEX(lane)) for lane in range(LANES)]

    def as_result(self, value: Any) -> Any:
        """Return the same bits in the type of the call's result."""
        return self.ir.bitcast(value, self.context.get_value_type(self.result))

    def intrinsic(self, name: str, *values: Any, is_void: bool = False) -> Any:
        """Call an intrinsic of LLVM, whose result is of the type of its first argument."""
        kind = ir.FunctionType(
            ir.VoidType() if is_void else values[0].type, [v.type for v in values]
        )
        return self.ir.call(self.ir.module.declare_intrinsic(f"llvm.{name}", fnty=kind), values)

    def call_at(self, address: Any, argument: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type])
        self.ir.call(self.ir.inttoptr(address, kind.as_pointer()), [argument])

    def as_vector(self, pointer: Any) -> Any:
        return self.ir.bitcast(pointer, ir.VectorType(pointer.type.pointee, LANES).as_pointer())


def lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Emitter(context, builder, signature), *values)
        return context.get_dummy_value() if value is None else value

    return lower


def common(*kinds: Any) -> Any:
    """Return the type that holds them all. A scalar integer does not widen int32 lanes."""
    lanes = [kind.dtype for kind in kinds if isinstance(kind, LanesType)]
    scalars = [kind for kind in kinds if not isinstance(kind, LanesType)]
    if not lanes:
        return unify(*scalars)
    if types.int32 in lanes:
        scalars = [kind for kind in scalars if kind == types.float64]
    return LanesType(max(lanes + scalars, key=_LADDER.index))


def shaped_like(kind: Any, dtype: Any) -> Any:
    return LanesType(dtype) if isinstance(kind, LanesType) else dtype

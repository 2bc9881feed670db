"""What SHAP needs of lanes beyond compiler/lanes.py: a fused product, and masks as bits."""

from typing import Any

from llvmlite import ir
from numba import types

from gpuforest.engines.cpu.compiler.lanes import LANES, Emitter, LanesType, builtin, common

_BITS = ir.IntType(LANES)


@builtin(common)
def fma(e: Emitter, x: Any, y: Any, z: Any) -> Any:
    """Return x * y + z, fused where the processor can. The bits therefore depend on it."""
    operands = e.alike(x, y, z)
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    function = e.ir.module.declare_intrinsic(f"llvm.fmuladd.v{LANES}f64", fnty=kind)
    return e.ir.call(function, operands)


@builtin(lambda mask: types.int64)
def to_bits(e: Emitter, mask: Any) -> Any:
    """Return a bit for each lane of the mask."""
    return e.ir.zext(e.ir.bitcast(mask, _BITS), ir.IntType(64))


@builtin(lambda bits: LanesType(types.boolean))
def to_mask(e: Emitter, bits: Any) -> Any:
    """Return a lane for each bit of the low byte."""
    return e.ir.bitcast(e.ir.trunc(bits, _BITS), e.context.get_value_type(e.result))

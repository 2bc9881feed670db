"""The float64 arithmetic that both engines spell out, bit for bit (docs/algorithm.md).

An argument of type Any is a number, or lanes of them.
"""

from typing import Any

from gpuforest.engines.cpu.compiler.bits import bit_length, bits_of, choose, from_bits, wrapping_add
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.objectives import LN_2

_FRACTION = 2**52 - 1
_BELOW_FLOAT32 = 2**29 - 1  # the bits that float32 lacks
_HALF_STEP = 2**28
_ROUNDS_TO_ZERO = 2.0**-150


@inner
def own_log(x: Any) -> Any:
    u = bits_of(x)
    m = from_bits(u & _FRACTION | 1023 << 52)
    large = m > 1.4142135623730951
    m = choose(large, m * 0.5, m)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    p = ((((1 / 19 * z + 1 / 17) * z + 1 / 15) * z + 1 / 13) * z + 1 / 11) * z + 1 / 9
    p = (((p * z + 1 / 7) * z + 1 / 5) * z + 1 / 3) * z + 1.0
    return ((u >> 52) - 1023 + large) * LN_2 + (2.0 * s) * p


@inner
def xlogx(x: Any) -> Any:
    return choose(x >= 1e-300, x * own_log(x), 0.0)


@inner
def fixed_point_unit(n_bits: int, n: int, largest: float) -> float:
    """Return the power of two that keeps a sum of n numbers up to `largest` within n_bits."""
    exponent = (bits_of(largest) >> 52) - 1022
    return from_bits((n_bits - bit_length(n) - exponent + 1023) << 52)


@inner
def round24(x: float) -> float:
    u = bits_of(x)
    return from_bits((u + (_HALF_STEP - 1) + (u >> 29 & 1)) & ~_BELOW_FLOAT32)


@inner
def snap(t: Any) -> Any:
    """Return the largest float64 whose round24 is at most t."""
    f = wrapping_add(bits_of(t), choose(t < 0.0, _BELOW_FLOAT32, 0)) & ~_BELOW_FLOAT32
    step = _HALF_STEP - (f >> 29 & 1)
    return choose(t == 0.0, _ROUNDS_TO_ZERO, from_bits(f + choose(t < 0.0, 0 - step, step)))


@inner
def first_within(first: Any, second: Any, lower: Any, upper: Any) -> Any:
    """Return the first of the two that lies in [lower, upper), or else `lower`."""
    otherwise = choose((lower <= second) & (second < upper), second, lower)
    return choose((lower <= first) & (first < upper), first, otherwise)


@inner
def threshold_between(lower: float, upper: float) -> float:
    snapped = snap(round24(lower) * 0.5 + round24(upper) * 0.5)
    return first_within(snapped, lower * 0.5 + upper * 0.5, lower, upper)

"""Single instructions that Numba has no name for. Most take scalars and lanes alike."""

from collections.abc import Callable
from typing import Any

from numba import types

from gpuforest.engines.cpu.compiler.emitter import (
    BIT,
    BYTE,
    INDEX,
    LANES,
    WIDE,
    WORD,
    Emitter,
    LanesType,
    builtin,
    common,
    shaped_like,
)


def _returns(dtype: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return builtin(lambda x, *_: shaped_like(x, dtype))


def _integers(*kinds: Any) -> Any:
    return common(*(kind if isinstance(kind, LanesType) else types.int64 for kind in kinds))


@_returns(types.int32)
def as_int32(e: Emitter, x: Any) -> Any:
    return e.convert(x, e.kinds[0], e.result)


@_returns(types.int64)
def as_int(e: Emitter, x: Any) -> Any:
    return e.convert(x, e.kinds[0], e.result)


@_returns(types.float64)
def as_float(e: Emitter, x: Any) -> Any:
    return e.convert(x, e.kinds[0], e.result)


@_returns(types.int64)
def bits_of(e: Emitter, x: Any) -> Any:
    return e.as_result(x)


@_returns(types.float64)
def from_bits(e: Emitter, u: Any) -> Any:
    return e.as_result(u)


@_returns(types.int64)
def bit_length(e: Emitter, n: Any) -> Any:
    return e.ir.sub(WORD(64), e.ir.ctlz(*e.alike(n, kind=e.result), BIT(0)))


@builtin(lambda x: x)
def leading_zeros(e: Emitter, x: Any) -> Any:
    """Return how many bits lie above the highest that is set, in lanes of int32."""
    return e.intrinsic(f"ctlz.v{LANES}i32", x, BIT(0))


@_returns(types.int64)
def lowest_bit(e: Emitter, mask: Any) -> Any:
    """Return the position of the lowest set bit."""
    return e.ir.cttz(*e.alike(mask, kind=e.result), BIT(0))


@_returns(types.int64)
def count_bits(e: Emitter, mask: Any) -> Any:
    return e.ir.ctpop(*e.alike(mask, kind=e.result))


@builtin(_integers)
def shift_down(e: Emitter, x: Any, n: Any) -> Any:
    """Return x >> n, filling with zeros."""
    return e.ir.lshr(*e.alike(x, n, kind=e.result))


@builtin(_integers)
def wrapping_add(e: Emitter, x: Any, y: Any) -> Any:
    """Return x + y. Numba's own arithmetic may assume that there is no overflow."""
    return e.ir.add(*e.alike(x, y, kind=e.result))


@builtin(_integers)
def wrapping_times(e: Emitter, x: Any, y: Any) -> Any:
    return e.ir.mul(*e.alike(x, y, kind=e.result))


@_returns(types.int64)
def high_product(e: Emitter, x: Any, y: Any) -> Any:
    """Return x * y >> 64, both taken as unsigned."""
    product = e.ir.mul(e.ir.zext(x, WIDE), e.ir.zext(y, WIDE))
    return e.ir.trunc(e.ir.lshr(product, WIDE(64)), WORD)


@_returns(types.int64)
def rint(e: Emitter, x: Any) -> Any:
    """Return the nearest integer, halves to even."""
    name = f"rint.v{LANES}f64" if isinstance(e.result, LanesType) else "rint.f64"
    return e.convert(e.intrinsic(name, x), e.kinds[0], e.result)


def _chosen(condition: Any, yes: Any, no: Any) -> Any:
    return common(condition, yes, no) if isinstance(condition, LanesType) else common(yes, no)


@builtin(_chosen)
def choose(e: Emitter, condition: Any, yes: Any, no: Any) -> Any:
    """Return `yes if condition else no` without a branch, for a condition that is a coin toss."""
    yes, no = e.convert(yes, e.kinds[1], e.result), e.convert(no, e.kinds[2], e.result)
    condition = e.convert(condition, e.kinds[0], shaped_like(e.kinds[0], types.boolean))
    chosen = e.ir.select(condition, yes, no)
    chosen.set_metadata("unpredictable", e.ir.module.add_metadata([]))
    return chosen


@builtin(common)
def least(e: Emitter, x: Any, y: Any) -> Any:
    """Return min(x, y), or y if x is NaN. Numba's own `min` is slow to compile."""
    return e.extreme("<", *e.alike(x, y))


@builtin(common)
def most(e: Emitter, x: Any, y: Any) -> Any:
    return e.extreme(">", *e.alike(x, y))


@builtin(lambda pointer: types.void)
def prefetch(e: Emitter, pointer: Any) -> None:
    """Start fetching a cache line. The address need not be valid."""
    _prefetch(e, pointer)


@builtin(lambda pointer, places: types.void)
def prefetch_from(e: Emitter, pointer: Any, places: Any) -> None:
    """Start fetching what `load_from` would read."""
    for place in e.items(places):
        _prefetch(e, e.ir.gep(pointer, [place]))


def _prefetch(e: Emitter, pointer: Any) -> None:
    address = e.ir.bitcast(pointer, BYTE.as_pointer())
    e.intrinsic("prefetch.p0", address, INDEX(0), INDEX(3), INDEX(1), is_void=True)

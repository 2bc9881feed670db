"""Stateless random numbers (docs/algorithm.md). A key is its 64 bits, held in an int64."""

from typing import Any

from gpuforest.engines.cpu.compiler.bits import (
    as_int,
    as_int32,
    bit_length,
    choose,
    most,
    shift_down,
    wrapping_add,
    wrapping_times,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import Lanes, any_lane

LOW_32 = 2**32 - 1

# What `derive` makes of a tree's key, and of a node's.
ROOT, DRAWS, SET_ASIDE, COLUMNS, HALF = 0, 1, 2, 3, 5
LEFT, RIGHT, PIVOT, FIRST_CHANCE = 0, 1, 3, 4


def as_key(unsigned: int) -> int:
    """Return the int64 with the same bits."""
    return unsigned - (unsigned >> 63 << 64)


GOLDEN = as_key(0x9E3779B97F4A7C15)
_FIRST_MIX = as_key(0xBF58476D1CE4E5B9)
_SECOND_MIX = as_key(0x94D049BB133111EB)


@inner
def derive(key: int, i: Any) -> Any:
    x = wrapping_add(key, wrapping_times(i + 1, GOLDEN))
    x = wrapping_times(x ^ shift_down(x, 30), _FIRST_MIX)
    x = wrapping_times(x ^ shift_down(x, 27), _SECOND_MIX)
    return x ^ shift_down(x, 31)


@inner
def scramble(key: int, i: Any) -> Any:
    """`i` is an int64, or lanes of them or of int32, which wrap by themselves and are faster."""
    x = wrapping_times((key & LOW_32) + i, 0x9E3779B1) & LOW_32
    x = wrapping_times(x ^ shift_down(x, 15) ^ shift_down(key, 32), 0x85EBCA6B) & LOW_32
    return as_int(x ^ shift_down(x, 13)) & LOW_32


@inner
def below(key: int, n: int) -> int:
    """Return a number in 0..n-1, from the high half of the key."""
    return shift_down(key, 32) * n >> 32


@inner
def permute(key: int, i: Lanes, n: int) -> Lanes:
    """Return items i of the key's permutation of 0..n-1."""
    item = as_int32(i)
    walking = item >= 0
    while any_lane(walking):
        item = choose(walking, step_on(key, item, n), item)
        walking = item >= n
    item += turn_of(key, n)
    return choose(item >= n, item - n, item)


@inner
def _network(key: int, n: int) -> tuple[int, int, int, int, int, int]:
    """Return the four words, and the bits of an item's low and high parts."""
    other, b = derive(key, 2), most(bit_length(n - 1), 2)
    w0, w1, w2, w3 = key & LOW_32, shift_down(key, 32), other & LOW_32, shift_down(other, 32)
    return w0, w1, w2, w3, b >> 1, b - (b >> 1)


@inner
def step_on(key: int, item: Lanes, n: int) -> Lanes:
    """One step of `permute`, on lanes of int32."""
    w0, w1, w2, w3, p, q = _network(key, n)
    low, high = item & ((1 << p) - 1), item >> p
    high ^= shift_down(low * w0 + w1, 32 - q)
    low ^= shift_down(high * w1 + w2, 32 - p)
    high ^= shift_down(low * w2 + w3, 32 - q)
    low ^= shift_down(high * w3 + w0, 32 - p)
    return high << p | low


@inner
def step_back(key: int, item: Lanes, n: int) -> Lanes:
    """The inverse of `step_on`."""
    w0, w1, w2, w3, p, q = _network(key, n)
    low, high = item & ((1 << p) - 1), item >> p
    low ^= shift_down(high * w3 + w0, 32 - p)
    high ^= shift_down(low * w2 + w3, 32 - q)
    low ^= shift_down(high * w1 + w2, 32 - p)
    high ^= shift_down(low * w0 + w1, 32 - q)
    return high << p | low


@inner
def turn_of(key: int, n: int) -> int:
    """A few items use only the words' high bits, so a turn by the low ones makes all as likely."""
    return (wrapping_times((key ^ derive(key, 2)) & LOW_32, 0x9E3779B1) & LOW_32) * n >> 32

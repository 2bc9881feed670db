"""One test for splits on numbers, sets and orders alike, so that a walk among them has no branch.

Each cell becomes a 64-bit *key*, and each split a factor and a bound. The test is whether
key * factor < bound, unsigned and modulo 2**64. A row that passes takes the second child.

    column of   key                                 factor
    numbers     the float's bits, in rising order   1
    sets        one bit, lower for a higher code    the set, whose bit for the code ends up on top
    orders      the code in the top 24 bits, and 1  the multiplier, so that the place ends up on top

A missing number or category of an order has the key 0, and so always passes. Negating the factor
reverses all other products, and so moves the missing values to the other side. An order by mean
has its table's address for a factor, and a byte of that table takes the place of the product.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_int,
    bit_length,
    bits_of,
    choose,
    least,
    shift_down,
    wrapping_times,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import Int32s, pointer_as
from gpuforest.engines.cpu.grow.state import SET_WORDS
from gpuforest.engines.problem import MAX_LEVELS
from gpuforest.model.forest import CATEGORICAL, ORDER_HEADER, ORDERED, PLACES, SET_BYTES

# How a split reads its column. No key serves an ODD one, such as a set of over 31 categories.
NUMBER, SET, MULTIPLIER, TABLE, ODD = range(5)
N_USES = 5
_PLACE_BITS = PLACES.bit_length() - 1
_CODE_SHIFT = 64 - _PLACE_BITS
_TOP_BIT = -(2**63)
_SET_CODES = 32


def have_keys(uses: np.ndarray) -> bool:
    """uses: bool (n_columns, N_USES), whether any split reads the column in that way."""
    on_order = uses[:, MULTIPLIER] | uses[:, TABLE]
    n_keys = on_order + uses[:, [NUMBER, SET]].sum(axis=1)
    return not uses[:, ODD].any() and n_keys.max() <= 1


def as_keys(X: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """Return int64 in C order. The last axis of X has the columns of `uses`."""
    keys = np.add(X, 0.0, dtype=np.float64, order="C").view(np.int64)  # -0.0 becomes 0.0
    keys ^= keys >> 63 | _TOP_BIT
    keys[np.isnan(X)] = 0
    x = X[..., uses[:, SET]]
    codes = np.where((x >= 0) & (x < MAX_LEVELS), x, -1).astype(np.int64) + 1
    keys[..., uses[:, SET]] = 1 << 63 - np.minimum(codes, _SET_CODES - 1)
    on_order = uses[:, MULTIPLIER] | uses[:, TABLE]
    codes = np.fmax(X[..., on_order], -1).astype(np.int64) + 1
    keys[..., on_order] = codes << _CODE_SHIFT | (codes > 0)
    return keys


@inner
def passes_left(level_sets: Int32s, test: int, threshold: float) -> int:
    """Return 1 if the second child of this stored split must be its left one, or else 0."""
    if not test & ORDERED:
        return as_int((test < 0) & (test & CATEGORICAL == 0))
    return as_int((test < 0) | (level_sets[as_int(threshold) * SET_WORDS] == 0))


@inner
def describe_split(level_sets: Int32s, test: int, threshold: float) -> tuple[int, int, int]:
    """Return a stored split's bound, factor and use."""
    missing_left = test < 0
    if not test & CATEGORICAL:
        bits = bits_of(threshold + 0.0)
        return _up_to(bits ^ (bits >> 63 | _TOP_BIT), 1, missing_left, NUMBER)
    row_and_cut = as_int(threshold * PLACES)
    row, cut = row_and_cut >> _PLACE_BITS, row_and_cut & PLACES - 1
    words = level_sets + row * SET_WORDS
    first, mask = as_int(words[0]), as_int(words[1])
    if not test & ORDERED:
        return _TOP_BIT, first, choose(is_short_set(words), SET, ODD)
    if first == 0:
        table = row * SET_BYTES + ORDER_HEADER
        fits = ((pointer_as(level_sets, np.uint8)[table] <= cut) == missing_left) & (table < 2**31)
        return cut + 1, table, choose(fits, TABLE, ODD)
    if not 0 < mask < PLACES or mask & mask + 1:
        return 0, 0, ODD
    spare = _PLACE_BITS - bit_length(mask)
    # With the key's 1, PLACES keeps a product above 0, and far below the next place.
    factor, last = (first & mask) << spare | PLACES, least(cut, mask) << spare
    return _up_to(last << _CODE_SHIFT | 1 << _CODE_SHIFT - 1, factor, missing_left, MULTIPLIER)


@inner
def _up_to(last: int, factor: int, missing_left: bool, use: int) -> tuple[int, int, int]:
    """Describe a split at which the products up to `last` go left."""
    return choose(missing_left, last + 1, -last), choose(missing_left, factor, -factor), use


@inner
def is_short_set(words: Int32s) -> bool:
    """Whether the other words only repeat the last bit of the first."""
    differences = 0
    for i in range(1, SET_WORDS):
        differences |= words[i] ^ words[0] >> 31
    return differences == 0


@inner
def passes(key: int, bound: int, factor: int, by_table: int, level_sets: Int32s) -> int:
    """Return 0 or 1. `by_table` is 0 or -1, as LLVM would turn a condition into a branch."""
    address = shift_down(key, _CODE_SHIFT) + factor & by_table
    place, product = as_int(pointer_as(level_sets, np.uint8)[address]), wrapping_times(key, factor)
    return as_int(np.uint64(product ^ (product ^ place) & by_table) < np.uint64(bound))

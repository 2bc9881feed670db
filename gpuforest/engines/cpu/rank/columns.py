"""Rank a block of columns: by hashing where a column has few values, else by a radix sort.

A value's *key* is an integer of the same order: the bits of its magnitude, with its sign.
"""

from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_float,
    as_int,
    bit_length,
    bits_of,
    choose,
    from_bits,
    least,
    lowest_bit,
    most,
    prefetch,
    shift_down,
    wrapping_add,
    wrapping_times,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.keys import GOLDEN
from gpuforest.engines.cpu.compiler.structs import (
    Int32s,
    Int64s,
    Strided,
    Struct,
    pointer_as,
    struct,
)

DIGIT_BITS = 12
SLOT_BITS = 15
MOST_HASHED = 2 ** (SLOT_BITS - 2)  # so that the hash table stays at most a quarter full
_LEAST_ROWS_TO_HASH = 4096
AHEAD = 48  # rows or words, of prefetches
_MAGNITUDE = 2**63 - 1
_MISSING = _MAGNITUDE  # the key of NaN


@struct
class Block(Struct):
    short_loops = True

    X: Strided
    is_double: int
    row_stride: int  # in bytes
    column_stride: int
    n_rows: int
    n_columns: int
    n_levels: Int32s
    keys: Int64s  # (n_columns, n_rows); each key is replaced by its code
    n_values: Int64s  # by column
    has_missing: int
    codes: Strided  # the block's part of the table's
    code_bytes: int
    code_stride: int  # from row to row

    words: Int64s  # two halves of n_rows, to sort in, and AHEAD more
    counts: Int32s  # by digit
    slots: Int32s  # the hash table: 1 + a place in `found`, or 0
    found: Int64s  # the distinct keys, as they come


def rank_block(block: Block) -> None:
    _read_keys(block)
    n = block.n_rows
    for column in range(block.n_columns):
        keys = block.keys + column * n
        if block.n_levels[column]:
            for row in range(n):
                keys[row] = 0 if keys[row] == _MISSING else as_int(_value_of(keys[row])) + 1
            block.n_values[column] = 0
            continue
        n_found = _hash(block, keys) if n >= _LEAST_ROWS_TO_HASH else 0
        n_values = _rank(block, block.found if n_found else keys, n_found or n)
        if n_found:
            found, places = block.found, block.words + n
            for row in range(n):
                keys[row] = found[places[row]]
        block.n_values[column] = n_values


def write_codes(block: Block) -> None:
    if block.code_bytes == 1:
        _write_codes(block, block.codes)
    elif block.code_bytes == 2:
        _write_codes(block, pointer_as(block.codes, np.uint16))
    else:
        _write_codes(block, pointer_as(block.codes, np.int32))


@inner
def _write_codes(block: Block, codes: Any) -> None:
    n, n_columns, stride, keys, lowest = (
        block.n_rows,
        block.n_columns,
        block.code_stride,
        block.keys,
        1,
    )
    for row in range(n):
        prefetch(codes + (row + AHEAD) * stride)
        for column in range(n_columns):
            codes[row * stride + column] = code = keys[column * n + row]
            lowest = least(lowest, code)
    block.has_missing = lowest == 0


@inner
def _read_keys(block: Block) -> None:
    n, n_columns, stride, is_double = (
        block.n_rows,
        block.n_columns,
        block.column_stride,
        block.is_double,
    )
    for row in range(n):
        cell, keys = block.X + row * block.row_stride, block.keys + row
        prefetch(cell + AHEAD * block.row_stride)
        prefetch(cell + (AHEAD * block.row_stride + (n_columns - 1) * stride))
        for column in range(n_columns):
            at = cell + column * stride
            x = (
                pointer_as(at, np.float64)[0]
                if is_double
                else as_float(pointer_as(at, np.float32)[0])
            )
            magnitude = bits_of(x) & _MAGNITUDE
            keys[column * n] = choose(x == x, choose(x < 0, -magnitude, magnitude), _MISSING)


@inner
def _value_of(key: int) -> float:
    return choose(key < 0, -from_bits(-key), from_bits(key))


@inner
def _hash(block: Block, keys: Int64s) -> int:
    """Return the number of distinct keys, or 0 if there are too many to gain by it.

    Each row's place in `found` goes to the second half of `words`, which so few leave unused.
    """
    n, slots, found, places = block.n_rows, block.slots, block.found, block.words + block.n_rows
    limit = least(MOST_HASHED, n >> 4)
    n_bits = least(bit_length(limit) + 2, SLOT_BITS)
    for slot in range(1 << n_bits):
        slots[slot] = 0
    n_found = 0
    for row in range(n):
        key = keys[row]
        slot = shift_down(wrapping_times(key ^ key >> 32, GOLDEN), 64 - n_bits)
        while slots[slot] and found[slots[slot] - 1] != key:
            slot = (slot + 1) & ((1 << n_bits) - 1)
        if not slots[slot]:
            if n_found == limit:
                return 0
            found[n_found] = key
            slots[slot] = n_found = n_found + 1
        places[row] = slots[slot] - 1
    return n_found


@inner
def _rank(block: Block, keys: Int64s, n: int) -> int:
    """Replace n keys by their codes, and return the highest."""
    words, n_known, low, high, any_bits = block.words, 0, _MISSING, -_MISSING, 0
    for place in range(n):
        words[n_known], key = place, keys[place]
        known = key != _MISSING
        n_known += known
        low, high = least(low, key), most(high, choose(known, key, high))
        keys[place] = key = choose(known, key, 0)
        any_bits |= key
    place_bits = bit_length(n)
    if low < high:
        bits = lowest_bit(any_bits), bit_length(wrapping_add(high, -low))
        words = _sort(block, keys, n_known, low, bits, place_bits)
    code, previous, mask = 0, _MISSING, (1 << place_bits) - 1
    for i in range(n_known):
        prefetch(keys + (words[i + AHEAD] & mask))
        key = keys + (words[i] & mask)
        code += key[0] != previous
        previous, key[0] = key[0], code
    return code


@inner
def _sort(
    block: Block, keys: Int64s, n: int, low: int, bits: tuple[int, int], place_bits: int
) -> Int64s:
    """Sort n words by this range of the bits of key - low, and return where they end up.

    A word holds a key's place, and above that as many of the key's next digits as fit.
    """
    words, spare, (bit, end_bit) = block.words, block.words + n, bits
    n_passes = (end_bit - bit - 1) // least(most(bit_length(n), 4), DIGIT_BITS) + 1
    n_bits, mask, shift = (end_bit - bit - 1) // n_passes + 1, (1 << place_bits) - 1, 64
    while bit < end_bit:
        if shift + n_bits > 64:
            shift = place_bits
            for i in range(n):
                place = words[i] & mask
                words[i] = shift_down(wrapping_add(keys[place], -low), bit) << shift | place
        _sort_by_digit(words, spare, n, block.counts, shift, (1 << n_bits) - 1)
        words, spare, bit, shift = spare, words, bit + n_bits, shift + n_bits
    return words


@inner
def _sort_by_digit(
    words: Int64s, result: Int64s, n: int, counts: Int32s, shift: int, mask: int
) -> None:
    for digit in range(mask + 1):
        counts[digit] = 0
    for i in range(n):
        counts[words[i] >> shift & mask] += 1
    start = 0
    for digit in range(mask + 1):
        counts[digit], start = start, start + counts[digit]
    for i in range(n):
        word = words[i]
        count = counts + (word >> shift & mask)
        place = count[0]
        count[0], result[place] = place + 1, word
        prefetch(result + place + 8)

"""Finding a row's nearest in a Directory, best part first. Twin of kernels/explain/directory.cu."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    as_int,
    as_int32,
    bit_length,
    choose,
    count_bits,
    least,
    lowest_bit,
    most,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    highest,
    lane_bits,
    lane_numbers,
    load,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import Int32s, Int64s, Struct, pointer_as, run, struct
from gpuforest.engines.cpu.rank.table import empty_codes
from gpuforest.engines.interface import PAGE_ROWS, PART_BITS, PARTS, Directory, Visits
from gpuforest.runtime.threads import map_in_threads, spans

_TASK_ROWS = 256
_SORTING_TREES = 8
_BYTE_TREES = 255  # that a byte can count
_EACH_BYTE = 0x01010101
_ALL_LANES = 2**LANES - 1
_LOW_DIGITS = 3  # of a page's counts, which stay in registers


@struct
class Descent(Struct):
    """One block of each level is open, and after them one page."""

    short_loops = True

    tops: Int64s  # (n_rows, n_trees)
    n_rows: int
    n_trees: int
    masks: Int32s
    firsts: Int64s
    bits: Int32s
    ties: Int32s
    level_start: Int64s
    n_levels: int
    n_residents: int
    selves: Int64s  # by row: the resident that it leaves out
    n_wanted: int
    nearest: Int64s  # (n_rows, n_wanted): heaps, with the lowest key first
    blocks: Int64s  # by level
    n_entries: Int64s  # by level: how many of the row's leaves have residents in the block,
    entries: Int64s  # (n_levels + 1, n_trees + LANES): and their entries, and then zeros
    bounds: Int64s  # (n_levels, PARTS): a part's highest possible key << PART_BITS | its number
    digits: Int64s  # (bits of n_trees, LANES): a bit for each row of the page, as the next has
    found: Int64s  # (LANES,)


def look_up_nearest(
    visits: Visits, directory: Directory, n_wanted: int, first_self: int, n_threads: int
) -> np.ndarray:
    n_trees, n_rows = visits.leaves.shape
    nearest, n_levels = np.zeros((n_rows, n_wanted), np.int64), len(directory.level_start) - 1
    order = np.lexsort(
        visits.leaves[:_SORTING_TREES][::-1]
    )  # so rows find their pages in the cache
    aligned = empty_codes(directory.bits.shape, directory.bits.dtype)  # a cache line for each entry
    aligned[:] = directory.bits

    def find(task: slice) -> None:
        rows = order[task]
        d = Descent(n_rows=len(rows), n_trees=n_trees, n_levels=n_levels, n_wanted=n_wanted)
        tops, d.masks, d.firsts, _, d.ties, d.level_start, d.n_residents = directory
        d.tops = np.ascontiguousarray(tops[visits.leaves[:, rows].T + visits.leaf_start])
        d.bits, d.selves, d.nearest = aligned, first_self + rows, nearest[rows]
        by_level = {"blocks": 1, "n_entries": 1, "entries": n_trees + LANES, "bounds": PARTS}
        d.reserve(np.empty, **{name: n * (n_levels + 1) for name, n in by_level.items()})
        d.reserve(np.empty, digits=(n_trees.bit_length() + _LOW_DIGITS) * LANES, found=LANES)
        run(_find_nearest, d)
        nearest[rows] = d.nearest

    map_in_threads(find, spans(n_rows, _TASK_ROWS), n_threads)
    return nearest


def _find_nearest(d: Descent) -> None:
    for row in range(d.n_rows):
        heap, own_tie = d.nearest + row * d.n_wanted, d.n_residents - 1 - d.selves[row]
        for tree in range(d.n_trees):
            d.entries[tree] = d.tops[row * d.n_trees + tree]
        level, d.blocks[0], d.n_entries[0] = 0, 0, d.n_trees
        _bound_parts(d, level)
        while level >= 0:
            key, part = _take_best(d.bounds + level * PARTS)
            if key <= heap[0]:
                level -= 1
                continue
            _open(d, level, part)
            if level + 1 < d.n_levels:
                level += 1
                _bound_parts(d, level)
            else:
                _offer_rows(d, _count_page(d), heap, as_int(_ties_of(d, level)[part]), own_tie)


@inner
def _entries_of(d: Descent, level: int) -> Int64s:
    return d.entries + level * (d.n_trees + LANES)


@inner
def _ties_of(d: Descent, level: int) -> Int32s:
    return d.ties + (d.level_start[level] + d.blocks[level] * PARTS)


@inner
def _bound_parts(d: Descent, level: int) -> None:
    """No resident of a part shares more leaves with the row than the part as a whole does."""
    entries, bounds, n = _entries_of(d, level), d.bounds + level * PARTS, d.n_entries[level]
    for i in range(0, PARTS, LANES):
        store(bounds + i, 0)
    for first in range(0, n, _BYTE_TREES):
        counts = spread(np.int32(0))  # byte b of lane i is for part 8 * b + i
        for i in range(first, least(first + _BYTE_TREES, n)):
            counts += spread(d.masks[entries[i]]) >> as_int32(lane_numbers()) & _EACH_BYTE
        for i in range(0, PARTS, LANES):
            store(bounds + i, load(bounds + i) + as_int(counts >> i & _BYTE_TREES))
    for i in range(0, PARTS, LANES):
        shared = load(bounds + i)
        keys = shared * d.n_residents + as_int(load(_ties_of(d, level) + i))
        store(bounds + i, choose(shared > 0, keys << PART_BITS | lane_numbers() + i, 0))


@inner
def _take_best(bounds: Int64s) -> tuple[int, int]:
    """Return the highest bound and its part, which is then done."""
    best = load(bounds)
    for i in range(LANES, PARTS, LANES):
        best = most(best, load(bounds + i))
    top = highest(best)
    for i in range(0, PARTS, LANES):
        store(bounds + i, choose(load(bounds + i) == top, 0, load(bounds + i)))
    return top >> PART_BITS, top & PARTS - 1


@inner
def _open(d: Descent, level: int, part: int) -> None:
    """Make a part of this level's block the block of the next, or the page."""
    entries, masks, firsts, n = _entries_of(d, level), d.masks, d.firsts, 0
    below = _entries_of(d, level + 1)
    for i in range(d.n_entries[level]):
        mask = as_int(masks[entries[i]])
        below[n] = firsts[entries[i]] + count_bits(mask & (1 << part) - 1)
        n += mask >> part & 1
    store(below + n, 0)
    d.n_entries[level + 1], d.blocks[level + 1] = n, d.blocks[level] * PARTS + part


@inner
def _count_page(d: Descent) -> int:
    """Count each row's shared leaves, in binary: a vector holds one digit. Return the digits."""
    entries, n = _entries_of(d, d.n_levels), d.n_entries[d.n_levels]
    digits, n_digits = d.digits, bit_length(n)
    for digit in range(_LOW_DIGITS, n_digits):
        store(digits + digit * LANES, 0)
    ones = twos = fours = spread(0)
    for i in range(0, n, 8):
        ones, twos, four = _add_four(d, ones, twos, entries + i)
        ones, twos, another = _add_four(d, ones, twos, entries + (i + 4))
        fours, carry = _add_digits(fours, four, another)
        for digit in range(_LOW_DIGITS, n_digits):
            before = load(digits + digit * LANES)
            store(digits + digit * LANES, before ^ carry)
            carry &= before
    store(digits, ones)
    store(digits + LANES, twos)
    store(digits + 2 * LANES, fours)
    return n_digits


@inner
def _add_four(d: Descent, ones: Lanes, twos: Lanes, entries: Int64s) -> tuple[Lanes, Lanes, Lanes]:
    """Add the bits of four entries to the two lowest digits. Return those, and the carry."""
    bits = pointer_as(d.bits, np.int64)
    ones, two = _add_digits(ones, load(bits + entries[0] * LANES), load(bits + entries[1] * LANES))
    ones, more = _add_digits(ones, load(bits + entries[2] * LANES), load(bits + entries[3] * LANES))
    twos, four = _add_digits(twos, two, more)
    return ones, twos, four


@inner
def _add_digits(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    return a ^ b ^ c, a & b | (a ^ b) & c


@inner
def _offer_rows(d: Descent, n_digits: int, heap: Int64s, best_tie: int, own_tie: int) -> None:
    """Offer the page's rows to the heap, those that share most first, while any may get in."""
    ties = d.ties + (d.level_start[d.n_levels] + d.blocks[d.n_levels] * PAGE_ROWS)
    waiting = spread(-1)
    while True:
        rows, shared = waiting, 0
        for i in range(n_digits):
            some = rows & load(d.digits + (n_digits - 1 - i) * LANES)
            has_any = lane_bits(some == 0) != _ALL_LANES
            rows, shared = choose(spread(has_any), some, rows), 2 * shared + has_any
        if shared == 0 or shared * d.n_residents + best_tie <= heap[0]:
            return
        waiting ^= rows
        store(d.found, rows)
        words = lane_bits(rows == 0) ^ _ALL_LANES
        while words:
            word = lowest_bit(words)
            bits, words = d.found[word], words & words - 1
            while bits:
                tie = ties[64 * word + lowest_bit(bits)]
                key, bits = shared * d.n_residents + tie, bits ^ 1 << lowest_bit(bits)
                if key > heap[0] and tie != own_tie:
                    _replace_lowest(heap, d.n_wanted, key)


@inner
def _replace_lowest(heap: Int64s, n: int, key: int) -> None:
    place, child = 0, 1
    while child < n:
        child += child + 1 < n and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = key

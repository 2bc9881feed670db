"""Send the rows of a sparse table down the trees, as sets of 512.

Its trees are deep, and at most splits a row has no value and goes the way of zero. So a node holds
a bit for each row of the set, and each column the bits of the rows that have it. One AND finds the
rows whose values must be read, and the rest move on together.
"""

import numpy as np
from scipy import sparse

from gpuforest.engines.cpu.compiler.bits import as_int, choose, count_bits, least, lowest_bit
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    lane_bits,
    lane_numbers,
    load,
    spread,
    store,
)
from gpuforest.engines.cpu.compiler.structs import (
    Floats,
    Int32s,
    Int64s,
    Struct,
    is_set,
    on_stack,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SPLIT_WORDS, TEST
from gpuforest.engines.cpu.predict.walk import (
    LEAF,
    ROW,
    TRIPS,
    Walk,
    deliver,
    goes_left,
    origins_of,
)
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK

_WORD_ROWS = 64
SET_ROWS = _WORD_ROWS * LANES
_ALL_LANES = 2**LANES - 1
_SPLIT, _SIZE, _LEAF, _FRAME_WORDS = LANES, LANES + 1, LANES + 2, 2 * LANES  # after a node's rows


@struct
class SetWalk(Struct):
    """Rows walk.first_row:walk.end_row of a CSR array. A column that the set has gets a *slot*."""

    short_loops = True

    walk: Walk
    row_start: Int64s  # from the first row on
    columns: Int32s
    cells: Floats
    first_row: int  # of the set
    n_rows: int
    slot_of: Int32s  # by column: 0, whose set is empty, if it has none
    owners: Int64s  # (slots, LANES): the rows that have the column
    firsts: Int64s  # (slots, LANES): where the values of each word's rows begin
    lowest: Floats  # by slot: of those values, or NaN if one is
    values: Floats
    hits: Int64s  # (LANES,)
    stack: Int64s  # the nodes that wait, each with a row or more
    n_trips: int  # that wait to be delivered


def walk_sparse(w: Walk, X: sparse.csr_array) -> None:
    """Do `walk` for rows w.first_row:w.end_row of X, which has no duplicate entries."""
    start = X.indptr[w.first_row : w.end_row + 1].astype(np.int64)
    cells = slice(start[0], start[-1])
    s = SetWalk(walk=w, row_start=start - start[0], slot_of=np.zeros(X.shape[1], np.int32))
    s.columns = np.ascontiguousarray(X.indices[cells], np.int32)
    s.cells = np.ascontiguousarray(X.data[cells], np.float64)
    n_cells = int(np.diff(start[::SET_ROWS], append=start[-1]).max())
    n_slots = min(n_cells, X.shape[1]) + 1
    by_word = dict.fromkeys(["owners", "firsts"], n_slots * LANES)
    stack = (min(len(start), SET_ROWS) + 1) * _FRAME_WORDS
    s.reserve(np.empty, **by_word, lowest=n_slots, values=n_cells, hits=LANES, stack=stack)
    run(_walk_sets, s)


def _walk_sets(s: SetWalk) -> None:
    w, batch = s.walk, on_stack()
    for first_row in range(w.first_row, w.end_row, SET_ROWS):
        s.first_row, s.n_rows = first_row, least(w.end_row - first_row, SET_ROWS)
        start = s.row_start + (first_row - w.first_row)
        _turn_set(s, start)
        for i in range(w.n_trees):
            _walk_tree(s, batch, i)
        for cell in range(start[0], start[s.n_rows]):
            s.slot_of[s.columns[cell]] = 0
    deliver(w, batch, s.n_trips)


@inner
def _turn_set(s: SetWalk, start: Int64s) -> None:
    """Lay the set's values out by column."""
    n_slots, n_values = 1, 0
    store(s.owners, 0)
    for row in range(s.n_rows):
        for cell in range(start[row], start[row + 1]):
            store(s.owners + n_slots * LANES, 0)
            known = s.slot_of[s.columns[cell]]
            s.slot_of[s.columns[cell]] = slot = choose(known == 0, n_slots, known)
            n_slots += known == 0
            s.owners[slot * LANES + (row >> 6)] |= 1 << (row & 63)
    for word in range(n_slots * LANES):
        s.firsts[word], s.lowest[word >> 3] = n_values, np.inf
        n_values += count_bits(s.owners[word])
    for row in range(s.n_rows):
        for cell in range(start[row], start[row + 1]):
            slot, x = s.slot_of[s.columns[cell]], s.cells[cell]
            s.values[_place_of(s, slot * LANES + (row >> 6), 1 << (row & 63))] = x
            s.lowest[slot] = choose(x == x, least(x, s.lowest[slot]), x)


@inner
def _place_of(s: SetWalk, word: int, bit: int) -> int:
    return s.firsts[word] + count_bits(s.owners[word] & bit - 1)


@inner
def _used_words(rows: Lanes) -> int:
    return lane_bits(rows == 0) ^ _ALL_LANES


@inner
def _walk_tree(s: SetWalk, batch: Int64s, i: int) -> None:
    w, top = s.walk, s.stack
    tree = w.first_tree + i * w.tree_step
    _list_rows(s, i, top)
    top[_SPLIT], top[_SIZE] = w.split_start[tree], w.split_start[tree + 1] - w.split_start[tree]
    first_row, top[_LEAF] = origins_of(w, i)
    n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        top = s.stack + n_waiting * _FRAME_WORDS
        rows, split, size, leaf = load(top), top[_SPLIT], top[_SIZE], top[_LEAF]
        while size:
            words = w.splits + split * SPLIT_WORDS
            slot, passed = as_int(s.slot_of[words[TEST] & COLUMN_MASK]), words[LEFT_SPLITS] + 1
            hits, zero_left = rows & load(s.owners + slot * LANES), goes_left(w, words, 0.0)
            own = split + 1, passed - 1, leaf
            other = split + passed, size - passed, leaf + passed
            if not zero_left:
                own, other = other, own
            split, size, leaf = own
            if not _used_words(hits):
                continue
            leavers = _leavers(s, words, slot, hits, zero_left)
            rows ^= leavers
            top = s.stack + n_waiting * _FRAME_WORDS
            store(top, leavers)
            top[_SPLIT], top[_SIZE], top[_LEAF] = other
            n_waiting += _used_words(leavers) > 0
            if not _used_words(rows):
                break
        _arrive(s, batch, rows, first_row + s.first_row, leaf)


@inner
def _list_rows(s: SetWalk, i: int, rows: Int64s) -> None:
    """Write the set of the rows that tree i takes."""
    w = s.walk
    for word in range(LANES):
        n = s.n_rows - word * _WORD_ROWS
        rows[word] = -1 if n >= _WORD_ROWS else (1 << n) - 1 if n > 0 else 0
    counts = w.in_bag + (i * w.n_rows + s.first_row)
    for row in range(s.n_rows if is_set(w.in_bag) else 0):
        rows[row >> 6] ^= as_int(counts[row] != 0) << (row & 63)


@inner
def _leavers(s: SetWalk, split: Int32s, slot: int, hits: Lanes, zero_left: bool) -> Lanes:
    """Return the rows, of those that have the split's column, that do not go the way of zero."""
    all_right = s.lowest[slot] > pointer_as(split, np.float64)[0]
    if all_right & zero_left & (split[TEST] & CATEGORICAL == 0):
        return hits
    store(s.hits, hits)
    leavers, used = spread(0), _used_words(hits)
    while used:
        word = lowest_bit(used)
        bits, leaving = s.hits[word], 0
        while bits:
            bit = bits & -bits
            x = s.values[_place_of(s, slot * LANES + word, bit)]
            leaving |= choose(goes_left(s.walk, split, x) == zero_left, 0, bit)
            bits ^= bit
        leavers, used = choose(lane_numbers() == word, leaving, leavers), used & used - 1
    return leavers


@inner
def _arrive(s: SetWalk, batch: Int64s, rows: Lanes, first_row: int, leaf: int) -> None:
    store(s.hits, rows)
    used, n = _used_words(rows), s.n_trips
    while used:
        if n > TRIPS - _WORD_ROWS:
            deliver(s.walk, batch, n)
            n = 0
        word = lowest_bit(used)
        bits, used = s.hits[word], used & used - 1
        while bits:
            batch[ROW + n], batch[LEAF + n] = first_row + word * _WORD_ROWS + lowest_bit(bits), leaf
            n, bits = n + 1, bits & bits - 1
    s.n_trips = n

"""Sums between rows and the leaves that they reach. Twin of kernels/predict/leaf_sums.cu."""

from collections.abc import Callable

import numpy as np

from gpuforest.engines.cpu.compiler.bits import least, most, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, load, store
from gpuforest.engines.cpu.compiler.structs import (
    STACK_WORDS,
    Floats,
    Int32Rows,
    Int32s,
    Int64s,
    Struct,
    on_stack,
    run,
    struct,
)
from gpuforest.engines.interface import Visits, Votes
from gpuforest.runtime.threads import even_spans, map_in_threads

_TASK_VISITS = 2**22
_TASK_ROWS = 2**13  # whose sums stay in the cache
_GROUP_VISITS = 2**15
_THREAD_CELLS = 2**19  # of votes: fewer are added before a thread has woken


@struct
class LeafSums(Struct):
    short_loops = True

    leaves: Int32Rows
    leaves_stride: int
    leaf_start: Int64s
    n_trees: int
    n_rows: int
    width: int
    amounts: Int64s  # by row
    leaf_sums: Int64s
    table: Floats
    slopes: Floats  # these three by row
    sums: Floats
    n_votes: Int32s
    order: Int64s  # of the rows
    places: Int64s  # (a group of rows, n_trees): where their leaves are in the table


def add_to_leaves(visits: Visits, amounts: np.ndarray, sums: np.ndarray, n_threads: int) -> None:
    def add(trees: slice) -> None:
        s = _leaf_sums(Visits(visits.leaves[trees], visits.leaf_start[trees]), slice(None))
        s.width, s.amounts, s.leaf_sums = amounts.shape[1], amounts, sums
        run(_add_to_leaves, s)

    task_trees = max(_TASK_VISITS // len(amounts), 1)
    map_in_threads(add, even_spans(len(visits.leaves), task_trees, n_threads), n_threads)


def add_visited(visits: Visits, table: np.ndarray, votes: Votes, n_threads: int) -> None:
    _run_on_rows(_add_visited, visits, table, n_threads, sums=votes.sums, n_votes=votes.n_trees)


def add_wide_votes(visits: Visits, table: np.ndarray, sums: np.ndarray, n_threads: int) -> None:
    """Add all trees to one row after another. Like rows follow each other, and share leaves."""

    def add(rows: slice) -> None:
        s = _leaf_sums(visits, rows)
        s.width, s.table, s.sums = table.shape[1], table, sums[rows]
        s.order = np.lexsort(s.leaves[1::-1].astype(np.uint16))
        s.reserve(np.empty, places=max(_GROUP_VISITS, s.n_trees))
        run(_add_wide_votes, s)

    n_threads = max(min(n_threads, visits.leaves.size * table.shape[1] // _THREAD_CELLS), 1)
    map_in_threads(add, even_spans(len(sums), 2 * _TASK_ROWS, n_threads), n_threads)


def add_pairs(
    visits: Visits, table: np.ndarray, slopes: np.ndarray, sums: np.ndarray, n_threads: int
) -> None:
    _run_on_rows(_add_pairs, visits, table, n_threads, slopes=slopes, sums=sums)


def _run_on_rows(
    step: Callable[[LeafSums], None],
    visits: Visits,
    table: np.ndarray,
    n_threads: int,
    **by_row: np.ndarray,
) -> None:
    def add(rows: slice) -> None:
        s = _leaf_sums(visits, rows)
        s.width, s.table = table.shape[1], table
        for name, array in by_row.items():
            setattr(s, name, array[rows])
        run(step, s)

    map_in_threads(add, even_spans(visits.leaves.shape[1], _TASK_ROWS, n_threads), n_threads)


def _leaf_sums(visits: Visits, rows: slice) -> LeafSums:
    s = LeafSums(leaves=visits.leaves[:, rows], leaf_start=visits.leaf_start)
    (s.n_trees, s.n_rows), s.leaves_stride = s.leaves.shape, visits.leaves.shape[1]
    return s


@inner
def _list_rows(s: LeafSums, one: Int32s, other: Int32s, first: int, rows: Int64s) -> int:
    """List the next few rows that have a leaf in both trees. A branch would be a coin toss."""
    n = 0
    for row in range(first, least(first + STACK_WORDS, s.n_rows)):
        rows[n] = row
        n += one[row] | other[row] >= 0
    return n


def _add_to_leaves(s: LeafSums) -> None:
    rows, width = on_stack(), s.width
    for tree in range(s.n_trees):
        leaves, table = s.leaves + tree * s.leaves_stride, s.leaf_sums + s.leaf_start[tree] * width
        for first in range(0, s.n_rows, STACK_WORDS):
            for i in range(_list_rows(s, leaves, leaves, first, rows)):
                sums, amounts = table + leaves[rows[i]] * width, s.amounts + rows[i] * width
                for k in range(width):
                    sums[k] += amounts[k]


def _add_visited(s: LeafSums) -> None:
    rows, width = on_stack(), s.width
    for tree in range(s.n_trees):
        leaves, table = s.leaves + tree * s.leaves_stride, s.table + s.leaf_start[tree] * width
        for first in range(0, s.n_rows, STACK_WORDS):
            for i in range(_list_rows(s, leaves, leaves, first, rows)):
                sums, values = s.sums + rows[i] * width, table + leaves[rows[i]] * width
                s.n_votes[rows[i]] += 1
                for k in range(width):
                    sums[k] += values[k]


def _add_wide_votes(s: LeafSums) -> None:
    """A few outputs at a time for a group of rows, so that the votes they share stay near."""
    width, n_trees = s.width, s.n_trees
    group_rows = most(_GROUP_VISITS // n_trees, 1)
    for first in range(0, s.n_rows, group_rows):
        n, rows, k = least(group_rows, s.n_rows - first), s.order + first, 0
        for tree in range(n_trees):
            leaves, start = s.leaves + tree * s.leaves_stride, s.leaf_start[tree]
            for i in range(n):
                s.places[i * n_trees + tree] = (start + leaves[rows[i]]) * width
        while k < width:
            n_outputs = 4 * LANES if width - k >= 4 * LANES else LANES if width - k >= LANES else 1
            for i in range(n):
                ahead = s.sums + (rows[least(i + 4, n - 1)] * width + k)
                for line in range(5):
                    prefetch(ahead + line * LANES)
                sums, places = s.sums + (rows[i] * width + k), s.places + i * n_trees
                _add_outputs(sums, s.table + k, places, n_trees, n_outputs)
            k += n_outputs


@inner
def _add_outputs(sums: Floats, table: Floats, places: Int64s, n_trees: int, n: int) -> None:
    if n == 1:
        total = sums[0]
        for tree in range(n_trees):
            total += table[places[tree]]
        sums[0] = total
        return
    a = load(sums)
    if n == LANES:
        for tree in range(n_trees):
            a += load(table + places[tree])
    else:
        b, c, d = load(sums + LANES), load(sums + 2 * LANES), load(sums + 3 * LANES)
        for tree in range(n_trees):
            votes = table + places[tree]
            a, b = a + load(votes), b + load(votes + LANES)
            c, d = c + load(votes + 2 * LANES), d + load(votes + 3 * LANES)
        store(sums + LANES, b)
        store(sums + 2 * LANES, c)
        store(sums + 3 * LANES, d)
    store(sums, a)


def _add_pairs(s: LeafSums) -> None:
    rows, width = on_stack(), s.width
    for tree in range(0, s.n_trees - 1, 2):
        one = s.leaves + tree * s.leaves_stride
        other = one + s.leaves_stride
        for first in range(0, s.n_rows, STACK_WORDS):
            for i in range(_list_rows(s, one, other, first, rows)):
                row, a, b = rows[i], 0.0, 0.0
                of_one = s.table + (s.leaf_start[tree] + one[row]) * width
                of_other = s.table + (s.leaf_start[tree + 1] + other[row]) * width
                slopes, sums = s.slopes + row * width, s.sums + 3 * row
                for k in range(width):
                    a, b = a + slopes[k] * of_one[k], b + slopes[k] * of_other[k]
                sums[0] += (a + b) * (a + b)
                sums[1] += (a - b) * (a - b)
                sums[2] += 1.0

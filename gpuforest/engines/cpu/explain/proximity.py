"""Counting the leaves that rows share. Twin of kernels/explain/proximity.cu."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import most, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import Int32Rows, Int32s, Int64s, Struct, run, struct
from gpuforest.engines.interface import Residents, Visits
from gpuforest.runtime.threads import map_in_threads, spans

_TASK_ROWS = 256


@struct
class Meeting(Struct):
    leaves: Int32Rows
    leaves_stride: int
    leaf_start: Int64s
    n_trees: int
    n_rows: int
    start: Int64s
    residents: Int32s
    n_residents: int
    spans: Int64s  # by tree: where the current row's leaf begins and ends among the residents
    counts: Int32s
    keys: Int64s
    first_self: int
    n_wanted: int
    nearest: Int64s


def count_shared_leaves(visits: Visits, residents: Residents, n_threads: int) -> np.ndarray:
    counts = np.zeros((visits.leaves.shape[1], residents.n_rows), np.int32)

    def count(rows: slice) -> None:
        m = _meeting(visits, residents, rows)
        m.counts = counts[rows]
        run(_count_shared_leaves, m)

    map_in_threads(count, spans(len(counts), _TASK_ROWS), n_threads)
    return counts


def find_nearest(
    visits: Visits, residents: Residents, n_wanted: int, first_self: int, n_threads: int
) -> np.ndarray:
    nearest = np.zeros((visits.leaves.shape[1], n_wanted), np.int64)

    def find(rows: slice) -> None:
        m = _meeting(visits, residents, rows)
        m.counts = np.zeros(residents.n_rows, np.int32)
        m.keys = np.empty(residents.n_rows + 1, np.int64)
        m.first_self, m.n_wanted, m.nearest = first_self + rows.start, n_wanted, nearest[rows]
        run(_find_nearest, m)

    map_in_threads(find, spans(len(nearest), _TASK_ROWS), n_threads)
    return nearest


def _meeting(visits: Visits, residents: Residents, rows: slice) -> Meeting:
    m = Meeting(leaves=visits.leaves[:, rows], leaf_start=visits.leaf_start)
    m.n_trees, m.leaves_stride = visits.leaves.shape
    m.start, m.residents, m.n_residents = residents
    m.n_rows, m.spans = rows.stop - rows.start, np.empty((m.n_trees, 2), np.int64)
    return m


@inner
def _find_spans(m: Meeting, row: int) -> None:
    """A loop of its own, in which the cache misses overlap."""
    for tree in range(m.n_trees):
        start = m.start + (m.leaf_start[tree] + m.leaves[tree * m.leaves_stride + row])
        m.spans[2 * tree], m.spans[2 * tree + 1] = start[0], start[1]
        prefetch(m.residents + start[0])


def _count_shared_leaves(m: Meeting) -> None:
    for row in range(m.n_rows):
        counts, residents = m.counts + row * m.n_residents, m.residents
        _find_spans(m, row)
        for tree in range(m.n_trees):
            for i in range(m.spans[2 * tree], m.spans[2 * tree + 1]):
                counts[residents[i]] += 1


def _find_nearest(m: Meeting) -> None:
    counts, keys, n_others = m.counts, m.keys, m.n_residents
    for row in range(m.n_rows):
        n_keys, highest = _meet(m, row), 0
        for i in range(n_keys):
            other = keys[i]
            keys[i], counts[other] = counts[other] * n_others + (n_others - 1 - other), 0
            highest = most(highest, keys[i])
        for i in range(_keep_highest(keys, n_keys, m.n_wanted, highest + 1)):
            m.nearest[row * m.n_wanted + i] = keys[i]


@inner
def _meet(m: Meeting, row: int) -> int:
    """Count the row's leaf mates, list them in `keys`, and return how many they are."""
    counts, keys, residents, n_keys = m.counts, m.keys, m.residents, 0
    own = m.first_self + row
    _find_spans(m, row)
    for tree in range(m.n_trees):
        for i in range(m.spans[2 * tree], m.spans[2 * tree + 1]):
            keys[n_keys] = other = residents[i]
            is_other = other != own
            n_keys += is_other & (counts[other] == 0)
            counts[other] += is_other
    return n_keys


@inner
def _keep_highest(keys: Int64s, n_keys: int, n_wanted: int, high: int) -> int:
    """Move up to `n_wanted` of the distinct keys, all below `high`, to the front. Count them."""
    low = 0
    while n_keys > n_wanted:
        middle, n_reaching = (low + high) >> 1, 0
        for i in range(n_keys):
            n_reaching += keys[i] >= middle
        if n_reaching < n_wanted:
            high = middle
            continue
        low, n, n_keys = middle, n_keys, 0
        for i in range(n):
            keys[n_keys] = key = keys[i]
            n_keys += key >= middle
    return n_keys

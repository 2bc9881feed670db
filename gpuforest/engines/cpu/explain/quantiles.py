"""Quantiles of the training targets that share a row's leaves.

Twin of kernels/explain/quantiles.cu.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import (
    bit_length,
    choose,
    least,
    lowest_bit,
    most,
    prefetch,
    wrapping_add,
)
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, lane_bits, load, store
from gpuforest.engines.cpu.compiler.structs import Int32Rows, Int32s, Int64s, Struct, run, struct
from gpuforest.engines.interface import Distributions, Standing, Visits
from gpuforest.runtime.threads import even_spans, map_in_threads, spans

_TASK_VISITS = 2**17
_HEIGHT_ROWS = 2**14  # of a task, so that they find a tree's steps in the cache
_AHEAD = 8
_NO_RANK = 2**31
_LOW_32 = 2**32 - 1  # a step is one word: its height << 32 | its rank
_BUCKETS = 64
FEW_STEPS = 24  # per leaf on average: up to here, pooling the steps beats bisecting each leaf


@struct
class Search(Struct):
    leaves: Int32Rows
    leaves_stride: int
    leaf_start: Int64s
    n_trees: int
    n_rows: int
    start: Int64s
    steps: Int64s
    n_steps: int
    ranks: Int32s  # the result of `find_quantiles`, and the question of `add_heights`
    sums: Int64s
    gaps: Int32s
    first_third: int
    goals: Int64s
    n_goals: int
    spans: Int64s  # by (row, tree): where the leaf's steps begin and end
    windows: Int64s  # by tree: the first and the end step in question, the height before, the cut
    pool_room: int
    pool: Int64s  # weight << 32 | rank; and a second such array after it
    buckets: Int64s


def find_quantiles(
    visits: Visits, leaves: Distributions, goals: np.ndarray, n_threads: int
) -> np.ndarray:
    n_trees, n_rows = visits.leaves.shape
    # Rows that are close in one tree are close in the others, and find their steps in the cache.
    order = np.argsort(visits.leaves[0])
    visits = visits._replace(leaves=_take_columns(visits.leaves, order, n_threads))
    ranks, found = np.empty((2, n_rows, len(goals)), np.int32)

    def find(rows: slice) -> None:
        s = _search(visits, leaves, found, rows)
        s.goals, s.n_goals, s.n_steps = goals, len(goals), len(leaves.steps)
        s.spans, s.windows = np.empty((s.n_rows, n_trees, 2), "i8"), np.empty((n_trees, 4), "i8")
        s.pool_room = FEW_STEPS * n_trees
        s.pool, s.buckets = np.empty(2 * s.pool_room + LANES, "i8"), np.empty(2 * _BUCKETS, "i8")
        run(_find_quantiles, s)
        ranks[order[rows]] = found[rows]

    task_rows = max(_TASK_VISITS // (n_trees * max(len(goals), 4)), 1)
    map_in_threads(find, spans(n_rows, task_rows), n_threads)
    return ranks


def add_heights(
    visits: Visits, leaves: Distributions, standing: Standing, first_third: int, n_threads: int
) -> None:
    def add(rows: slice) -> None:
        s = _search(visits, leaves, standing.ranks, rows)
        _, s.sums, s.gaps = standing.take(rows)
        s.first_third, s.n_steps, s.pool = (
            first_third,
            len(leaves.steps),
            np.empty(s.n_rows + 1, "i8"),
        )
        run(_add_heights, s)

    task_rows = max(_TASK_VISITS // len(visits.leaves), _HEIGHT_ROWS)
    map_in_threads(add, even_spans(len(standing.ranks), task_rows, n_threads), n_threads)


def _take_columns(table: np.ndarray, columns: np.ndarray, n_threads: int) -> np.ndarray:
    taken = np.empty_like(table)
    map_in_threads(
        lambda some: table[some].take(columns, axis=1, out=taken[some], mode="clip"),  # no buffer
        spans(len(table), _TASK_VISITS // len(columns)),
        n_threads,
    )
    return taken


def _search(visits: Visits, leaves: Distributions, ranks: np.ndarray, rows: slice) -> Search:
    s = Search(leaves=visits.leaves[:, rows], leaf_start=visits.leaf_start)
    s.start, s.steps = leaves.start, leaves.steps.view(np.int64)
    s.n_trees, s.leaves_stride = visits.leaves.shape
    s.ranks, s.n_rows = ranks[rows], rows.stop - rows.start
    return s


@inner
def _height(step: int) -> int:
    return step >> 32 & _LOW_32


@inner
def cut_at(steps: Int64s, first: int, end: int, rank: int) -> int:
    """Return the first of these steps that lies past the rank, or `end`."""
    size = end - first
    while size > 1:
        half = size >> 1
        first = choose(steps[first + half - 1] & _LOW_32 <= rank, first + half, first)
        size -= half
    return first + (steps[first] & _LOW_32 <= rank) if size else first


def _add_heights(s: Search) -> None:
    steps, listed = s.steps, s.pool
    for tree in range(s.n_trees):
        leaves, start, n = s.leaves + tree * s.leaves_stride, s.start + s.leaf_start[tree], 0
        for row in range(s.n_rows):
            listed[n] = row
            n += leaves[row] >= 0
        for i in range(n):
            prefetch(start + leaves[listed[least(i + 2 * _AHEAD, n - 1)]])
            prefetch(steps + start[leaves[listed[least(i + _AHEAD, n - 1)]]])
            row = listed[i]
            first, end, rank = start[leaves[row]], start[leaves[row] + 1], s.ranks[row]
            if end - first <= 2 * LANES and first + 2 * LANES <= s.n_steps:
                are_past = lane_bits(load(steps + first) & _LOW_32 > rank) | 1 << end - first
                are_past |= lane_bits(load(steps + (first + LANES)) & _LOW_32 > rank) << LANES
                cut = first + lowest_bit(are_past)
            else:
                cut = cut_at(steps, first, end, rank)
            under = cut - ((cut > first) & (steps[most(cut - 1, first)] & _LOW_32 == rank))
            sums, gaps = s.sums + 3 * row, s.gaps + 4 * row
            sums[0] += _height(steps[most(under - 1, first)]) * (under > first)
            sums[1] += _height(steps[most(cut - 1, first)]) * (cut > first)
            sums[2] += 1
            below, above = (steps[first] & _LOW_32) - rank, rank - (steps[end - 1] & _LOW_32)
            gaps[0], gaps[1] = least(gaps[0], below), least(gaps[1], above)
            if tree % 3 == s.first_third:
                gaps[2], gaps[3] = least(gaps[2], below), least(gaps[3], above)


def _find_quantiles(s: Search) -> None:
    n_trees, steps = s.n_trees, s.steps
    for tree in range(n_trees):
        leaves, start = s.leaves + tree * s.leaves_stride, s.start + s.leaf_start[tree]
        following = s.start + s.leaf_start[least(tree + 1, n_trees - 1)]
        later = s.leaves + least(tree + 1, n_trees - 1) * s.leaves_stride
        for row in range(s.n_rows):
            span = s.spans + 2 * (row * n_trees + tree)
            span[0], span[1] = start[leaves[row]], start[leaves[row] + 1]
            prefetch(following + later[row])
    for row in range(s.n_rows):
        own, ranks = s.spans + 2 * row * n_trees, s.ranks + row * s.n_goals
        following = s.spans + 2 * least(row + 1, s.n_rows - 1) * n_trees
        low, high, n_steps = _NO_RANK, 0, 0
        for tree in range(n_trees):
            first, end = own[2 * tree], own[2 * tree + 1]
            low, high = least(low, steps[first] & _LOW_32), most(high, steps[end - 1] & _LOW_32)
            prefetch(steps + following[2 * tree])
            prefetch(steps + (following[2 * tree + 1] - 1))
            if n_steps + (end - first) <= s.pool_room:
                _pool_steps(s, first, end, s.pool + n_steps)
            n_steps += end - first
        if n_steps <= s.pool_room:
            _select_all(s, n_steps, low, high, ranks)
        else:
            for i in range(s.n_goals):
                ranks[i] = first_reaching(s, own, low, high, s.goals[i])


@inner
def first_reaching(s: Search, own: Int64s, low: int, high: int, goal: int) -> int:
    """Bisect the ranks for the first at which the leaves' heights add up to `goal`."""
    steps, windows = s.steps, s.windows
    for tree in range(s.n_trees):
        window = windows + 4 * tree
        window[0], window[1], window[2] = own[2 * tree], own[2 * tree + 1], 0
    n_open, settled = s.n_trees, 0
    while low < high:
        pivot, below, above, total = (low + high) >> 1, 0, _NO_RANK, settled
        _cut_windows(s, n_open, pivot)
        for i in range(n_open):
            window = windows + 4 * i
            first, end, cut = window[0], window[1], window[3]
            last, following = steps[most(cut - 1, first)], steps[least(cut, end - 1)]
            total += choose(cut > first, _height(last), window[2])
            below = most(below, choose(cut > first, last & _LOW_32, 0))
            above = least(above, choose(cut < end, following & _LOW_32, _NO_RANK))
        rose = total < goal
        low, high = (above, high) if rose else (low, below)
        n, n_open = n_open, 0
        for i in range(n):
            window, kept = windows + 4 * i, windows + 4 * n_open
            first, end, height, cut = window[0], window[1], window[2], window[3]
            height = choose(rose & (cut > first), _height(steps[most(cut - 1, first)]), height)
            first, end = (cut, end) if rose else (first, cut)
            kept[0], kept[1], kept[2] = first, end, height
            n_open += first < end
            settled += height * (first == end)
    return low


@inner
def _cut_windows(s: Search, n_open: int, rank: int) -> None:
    """Do `cut_at` in every window. They take turns, so that their cache misses overlap."""
    steps, windows, widest = s.steps, s.windows, 1
    for i in range(n_open):
        window = windows + 4 * i
        window[3], widest = window[0], most(widest, window[1] - window[0])
    leap = 1 << (bit_length(widest) - 1)
    while leap:
        for i in range(n_open):
            window = windows + 4 * i
            probe = least(window[3] + leap, window[1])
            window[3] = cut = choose(steps[probe - 1] & _LOW_32 <= rank, probe, window[3])
            prefetch(steps + (least(cut + (leap >> 1), window[1]) - 1))
        leap >>= 1


@inner
def _pool_steps(s: Search, first: int, end: int, pool: Int64s) -> None:
    """Copy a leaf's steps, with their weights in place of their heights."""
    steps = s.steps
    pool[0] = steps[first]
    if end + LANES <= s.n_steps:  # lanes read and write past the leaf's end
        for i in range(first + 1, end, LANES):
            store(pool + (i - first), load(steps + i) - (load(steps + (i - 1)) & ~_LOW_32))
    else:
        for i in range(first + 1, end):
            pool[i - first] = wrapping_add(steps[i], -_height(steps[i - 1]) << 32)


@inner
def _select_all(s: Search, n_steps: int, low: int, high: int, ranks: Int32s) -> None:
    """A radix selection, whose first pass serves every goal."""
    first_shift, wanted = _weigh_buckets(s.pool, n_steps, low, high, s.buckets), 0
    for i in range(s.n_goals):
        wanted |= 1 << _bucket_reaching(s.buckets, s.goals[i])
    n_wanted, pool = 0, s.pool
    for k in range(n_steps):
        pool[n_wanted] = step = pool[k]
        n_wanted += wanted >> ((step & _LOW_32) - low >> first_shift) & 1
    for i in range(s.n_goals):
        pool, n, buckets, shift, goal = s.pool, n_wanted, s.buckets, first_shift, s.goals[i]
        rank = low
        while True:
            bucket = _bucket_reaching(buckets, goal)
            goal -= buckets[bucket - 1] if bucket else 0
            rank += bucket << shift
            if not shift:
                break
            kept, buckets = s.pool + s.pool_room, s.buckets + _BUCKETS
            n = _keep_ranks(pool, n, rank, 1 << shift, kept)
            pool, rank, top = kept, _NO_RANK, 0
            for k in range(n):
                rank, top = least(rank, pool[k] & _LOW_32), most(top, pool[k] & _LOW_32)
            if rank == top:
                break
            shift = _weigh_buckets(pool, n, rank, top, buckets)
        ranks[i] = rank


@inner
def _bucket_reaching(buckets: Int64s, goal: int) -> int:
    bucket = 0
    for other in range(_BUCKETS):
        bucket += buckets[other] < goal
    return bucket


@inner
def _weigh_buckets(pool: Int64s, n: int, low: int, high: int, buckets: Int64s) -> int:
    """Fill `buckets` with the running weight, 2**shift ranks to each. Return the shift."""
    shift = bit_length((high - low) // _BUCKETS)
    for bucket in range(_BUCKETS):
        buckets[bucket] = 0
    for i in range(n):
        buckets[((pool[i] & _LOW_32) - low) >> shift] += _height(pool[i])
    total = 0
    for bucket in range(_BUCKETS):
        buckets[bucket] = total = total + buckets[bucket]
    return shift


@inner
def _keep_ranks(pool: Int64s, n: int, first: int, n_ranks: int, kept: Int64s) -> int:
    n_kept = 0
    for i in range(n):
        kept[n_kept] = step = pool[i]
        n_kept += ((step & _LOW_32) - first) & _LOW_32 < n_ranks
    return n_kept

"""The training targets in each leaf. Twin of `find_distributions` in the CUDA engine."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import least
from gpuforest.engines.cpu.compiler.jit import compiled, inner
from gpuforest.engines.interface import FULL_HEIGHT, Distributions, TargetOrder, Visits
from gpuforest.runtime.threads import even_spans, map_in_threads

_TASK_CELLS = 2**17


def find_distributions(
    visits: Visits, weights: np.ndarray, order: TargetOrder, leaf_rows: np.ndarray, n_threads: int
) -> Distributions | None:
    """Each task writes where it would if no two targets were equal. Any gaps are closed later."""
    n_trees, n_rows = weights.shape
    leaf_start = np.append(visits.leaf_start, len(leaf_rows))
    tree_rows = np.add.reduceat(leaf_rows, visits.leaf_start, dtype=np.int64)
    first_step = np.append(0, tree_rows.cumsum())
    start, steps = np.zeros(len(leaf_rows) + 1, np.int64), np.empty((first_step[-1], 2), np.uint32)

    def find(trees: slice) -> int:
        most = tree_rows[trees].max() + 1
        room = (
            np.empty(n_rows + 1, np.int32),
            np.empty((most, 3), np.uint64),
            np.empty(most, np.uint64),
        )
        given = visits.leaves[trees], weights[trees], *order, leaf_start[trees.start :], leaf_rows
        return _fill(*given, *room, start[1:], steps, first_step[trees.start])

    tasks = even_spans(n_trees, max(_TASK_CELLS // n_rows, 1), n_threads)
    ends, n_steps = map_in_threads(find, tasks, n_threads), 0
    if min(ends) < 0:
        return None
    for trees, end in zip(tasks, ends, strict=True):
        if gap := first_step[trees.start] - n_steps:
            steps[n_steps : end - gap] = steps[n_steps + gap : end]
            start[1:][leaf_start[trees.start] : leaf_start[trees.stop]] -= gap
        n_steps = end - gap
    return Distributions(start, steps[:n_steps])


@compiled
def _fill(
    leaves: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    ranks: np.ndarray,
    leaf_start: np.ndarray,
    sizes: np.ndarray,
    drawn: np.ndarray,
    placed: np.ndarray,
    totals: np.ndarray,
    ends: np.ndarray,
    steps: np.ndarray,
    end: int,
) -> int:
    """Write some trees' steps from `end` on. Return where they end, or -1."""
    for tree in range(len(leaves)):
        first, last = leaf_start[tree], leaf_start[tree + 1]
        own, own_ends = sizes[first:last], ends[first:last]
        if not _sort_by_leaf(
            leaves[tree], weights[tree], rows, ranks, own, drawn, own_ends, placed, totals
        ):
            return -1
        end = _add_steps(placed, totals, own_ends, steps, end)
    return end


@inner
def _sort_by_leaf(
    leaves: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    ranks: np.ndarray,
    sizes: np.ndarray,
    drawn: np.ndarray,
    ends: np.ndarray,
    placed: np.ndarray,
    totals: np.ndarray,
) -> bool:
    """List each drawn row's leaf, rank and weight. Return whether the leaves have these sizes."""
    n = n_drawn = 0
    for leaf in range(len(sizes)):
        ends[leaf], totals[leaf], n = n, 0, n + sizes[leaf]
    for i in range(len(rows)):
        drawn[n_drawn] = i
        n_drawn += weights[np.uint32(rows[i])] != 0
    for i in drawn[:n_drawn]:
        row = np.uint32(rows[np.uint32(i)])
        own = np.uint32(leaves[row])
        place = np.uint32(least(ends[own], n))
        placed[place, 0], placed[place, 1] = own, ranks[np.uint32(i)]
        placed[place, 2] = weights[row]
        ends[own] += 1
        totals[own] += weights[row]
    placed[n, 0] = len(sizes)
    n, fits = 0, True
    for leaf in range(len(sizes)):
        n += sizes[leaf]
        fits &= ends[leaf] == n
    return fits


@inner
def _add_steps(
    placed: np.ndarray, totals: np.ndarray, ends: np.ndarray, steps: np.ndarray, end: int
) -> int:
    """Write one tree's steps from `end` on, and return where they end. So do `ends` then."""
    running = np.uint64(0)
    for i in range(ends[-1]):
        leaf, rank, weight = placed[i, 0], placed[i, 1], placed[i, 2]
        running += weight
        steps[end, 0], steps[end, 1] = rank, np.ceil(running / totals[leaf] * FULL_HEIGHT)
        goes_on = placed[i + 1, 0] == leaf
        end += not (goes_on & (placed[i + 1, 1] == rank))
        ends[leaf], running = end, running * np.uint64(goes_on)
    return end

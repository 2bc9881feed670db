"""The hazards in the leaves of a survival forest, and the curves that follow from them.

Twin of engines/cuda/explain/hazards.py and kernels/explain/curves.cu.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import rint
from gpuforest.engines.cpu.compiler.jit import compiled
from gpuforest.engines.interface import HAZARD_BITS, Curve, Distributions, Timeline, Visits
from gpuforest.runtime.threads import map_in_threads, spans

_TASK_CELLS = 2**17


def find_hazards(
    visits: Visits, weights: np.ndarray, timeline: Timeline, n_leaves: int, n_threads: int
) -> Distributions:
    start = np.zeros(n_leaves + 1, np.int64)
    bounds = np.append(visits.leaf_start, n_leaves).tolist()

    def find(trees: slice) -> list[np.ndarray]:
        return [
            _tree_steps(visits.leaves[i], weights[i], *timeline, start[1:][slice(*bounds[i:][:2])])
            for i in range(trees.start, trees.stop)
        ]

    tasks = spans(len(weights), _TASK_CELLS // len(timeline.order))
    steps = [one for some in map_in_threads(find, tasks, n_threads) for one in some]
    return Distributions(np.cumsum(start, out=start), np.concatenate(steps))


@compiled
def _tree_steps(
    leaves: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    codes: np.ndarray,
    rank_bits: int,
    sizes: np.ndarray,
) -> np.ndarray:
    """Sort the drawn rows by leaf, and read each leaf from its latest row back. Fill `sizes`."""
    spare, ends = len(sizes), np.zeros(len(sizes) + 1, np.int32)
    for row in range(len(leaves)):
        ends[leaves[row] if weights[row] else spare] += 1
    n_drawn = len(leaves) - ends[spare]
    ends[spare] = 0
    for leaf in range(spare):
        ends[leaf + 1] += ends[leaf]
    # Place 0 stays empty, and the rows that were not drawn all go to the last.
    placed = np.empty((n_drawn + 2, 2), np.int64)
    placed[0, 0], ends[spare] = -1, n_drawn + 1
    for i in range(len(order) - 1, -1, -1):
        weight = np.int64(weights[order[i]])
        leaf = leaves[order[i]] if weight else spare
        placed[ends[leaf], 0], placed[ends[leaf], 1] = leaf << 32 | codes[i], weight
        ends[leaf] -= weight > 0
    steps, first = np.empty(n_drawn + 1, np.int64), n_drawn
    unit, later, at_risk, tied = 2.0 ** (HAZARD_BITS - rank_bits), -1, 0, 0
    for i in range(n_drawn, 0, -1):
        key, weight = placed[i, 0], placed[i, 1]
        at_risk = at_risk * (key >> 32 == later >> 32) + weight
        tied, later = tied * (key == later) + weight, key
        steps[first] = rint(tied / at_risk * unit) << rank_bits | (key & 2**32 - 1) // 2 - 1
        is_step = (key & 1 == 0) & (key != placed[i - 1, 0])
        sizes[key >> 32] += is_step
        first -= is_step
    return steps[first + 1 :]


def sum_curves(
    visits: Visits, leaves: Distributions, curve: Curve, sums: np.ndarray, n_threads: int
) -> None:
    def add(rows: slice) -> None:
        reached = np.ascontiguousarray(visits.leaves[:, rows].T) + visits.leaf_start
        _sum_curves(reached, leaves.start, leaves.steps, *curve, sums[rows])

    task_rows = _TASK_CELLS // (len(visits.leaves) + sums.shape[1])
    map_in_threads(add, spans(len(sums), task_rows), n_threads)


@compiled
def _sum_curves(
    reached: np.ndarray,
    start: np.ndarray,
    steps: np.ndarray,
    columns: np.ndarray,
    rank_bits: int,
    is_survival: bool,
    unit: float,
    sums: np.ndarray,
) -> None:
    mask, n_columns = (1 << rank_bits) - 1, sums.shape[1]
    bounds = np.empty((reached.shape[1], 3), np.int64)
    for row in range(len(reached)):
        for tree, leaf in enumerate(reached[row]):  # apart, so that the misses overlap
            bounds[tree, 0], bounds[tree, 1] = start[leaf], start[leaf + 1]
            bounds[tree, 2] = steps[start[leaf]] if start[leaf] < len(steps) else 0
        for tree in range(len(bounds)):
            level, before = 0.0, 0
            for i in range(bounds[tree, 0], bounds[tree, 1]):
                column, hazard = columns[steps[i] & mask], (steps[i] & ~mask) * 2.0**-HAZARD_BITS
                if column == n_columns:
                    break
                level += hazard * (1 - level) if is_survival else hazard
                sums[row, column] += rint(level * unit) - before
                before = rint(level * unit)
        for column in range(1, n_columns):
            sums[row, column] += sums[row, column - 1]

"""SHAP values and interactions from a plan of forks: one row at a time, with a point in each lane.

A row goes down a task's forks in order, and up again in reverse, with no branch on its way.
Twin of kernels/explain/shap_sweep.cu. docs/shap.md gives the method.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, choose, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, Lanes, lane_sum, load, spread, store
from gpuforest.engines.cpu.compiler.structs import Floats, Int64s, Struct, pointer_as, run, struct
from gpuforest.engines.cpu.explain.shap import aligned_zeros
from gpuforest.engines.cpu.explain.shap_plan import (
    EARLIER,
    FORK_FLOATS,
    NO_SLOT,
    PASSED,
    RIGHT_SHARE,
    SLOT,
    VALUE,
    ForkPlan,
)
from gpuforest.engines.cpu.grow.state import TEST
from gpuforest.engines.cpu.predict.walk import goes_left
from gpuforest.engines.shap_terms import SWEEP_POINTS, Game, gauss_rules
from gpuforest.model.forest import COLUMN_MASK

assert SWEEP_POINTS == LANES


@struct
class Sweep(Struct):
    short_loops = True

    plan: ForkPlan
    first_task: int
    end_task: int
    first_point: Int64s  # by the number of columns on a path
    n_points: Int64s
    odds: Floats
    weight: Floats
    unit: float
    n_rows: int
    n_columns: int
    n_cells: int
    cells: Floats  # (n_rows, n_columns)
    sums: Int64s  # (outputs of the tasks, n_rows, n_cells)

    flow: Floats  # lanes by slot: the product on the way down, and the mean on the way up
    follows: Int64s  # by slot: whether the row follows this edge and those above on its column
    notes: Floats  # lanes by fork: the weight of its right child; then its gain, or its credit
    slopes: Floats  # lanes by slot: by what the edge scales the interactions of its column
    path: Int64s  # by the left slot of each depth: the fork there
    hidden: Int64s  # by slot: the last fork that has a later edge on this one's column


def sweep(plan: ForkPlan, tasks: range, X: np.ndarray, game: Game) -> np.ndarray:
    """Return the tasks' part of the values: int64 (their outputs, n_cells, n_rows)."""
    (n_rows, n_columns), n_slots = X.shape, plan.n_slots
    n_cells = n_columns * n_columns if game.pairs else n_columns
    sums = np.zeros((plan.count_outputs(tasks), n_rows, n_cells), np.int64)
    rules = gauss_rules(plan.most_columns, LANES)
    room, marks = (
        aligned_zeros(2 * (n_slots + plan.most_forks), LANES),
        np.empty((3, n_slots), np.int64),
    )
    job = Sweep(
        plan=plan,
        first_task=tasks.start,
        end_task=tasks.stop,
        first_point=rules.first,
        n_points=rules.n_points,
        odds=rules.odds,
        weight=rules.weight,
        unit=game.unit,
        n_rows=n_rows,
        n_columns=n_columns,
        n_cells=n_cells,
        cells=np.ascontiguousarray(X, np.float64),
        sums=sums,
        flow=room,
        slopes=room[n_slots:],
        notes=room[2 * n_slots :],
        follows=marks[0],
        path=marks[1],
        hidden=marks[2],
    )
    run(sweep_tasks, job)
    return sums.transpose(0, 2, 1)


def sweep_tasks(s: Sweep) -> None:
    plan, pairs = s.plan, s.n_cells > s.n_columns
    s.follows[NO_SLOT] = 1
    for task in range(s.first_task, s.end_task):
        forks = plan.forks + FORK_FLOATS * plan.fork_start[task]
        n_forks = plan.fork_start[task + 1] - plan.fork_start[task]
        layer = (plan.output[task] - plan.output[s.first_task]) * s.n_rows
        first = s.first_point[plan.n_columns[task]]
        for row in range(s.n_rows):
            cells, sums = s.cells + row * s.n_columns, s.sums + (layer + row) * s.n_cells
            for point in range(first, first + s.n_points[plan.n_columns[task]], LANES):
                odds = load(s.odds + point)
                _go_down(s, forks, n_forks, cells, odds, load(s.weight + point) * s.unit)
                _go_up(s, forks, n_forks, sums, s.n_columns + 1 if pairs else 1)
                if pairs:
                    _credit_pairs(s, forks, n_forks, cells, odds, sums)


@inner
def _follow(s: Sweep, follows: Int64s, fork: Floats, cells: Floats) -> tuple[int, int]:
    """Note which edge below the row follows. Return whether it follows one, and its way."""
    words = pointer_as(fork, np.int32)
    left = goes_left(s.plan.walk, words, cells[words[TEST] & COLUMN_MASK]) + 0
    below, live = (words[SLOT] | 1) + 1, follows[words[EARLIER]]
    follows[below], follows[below + 1] = live & left, live & ~left
    return live, left


@inner
def _go_down(s: Sweep, fork: Floats, n_forks: int, cells: Floats, odds: Lanes, root: Lanes) -> None:
    flow, follows, notes = s.flow, s.follows, s.notes
    store(flow, root)
    for _ in range(n_forks):
        slot, share, passed = pointer_as(fork, np.int32)[SLOT], fork[RIGHT_SHARE], fork[PASSED]
        live, left = _follow(s, follows, fork, cells)
        inverse = 1.0 / (odds * passed + 1.0)
        shift = inverse * ((as_float(1 - left) - share) * as_float(live))
        product, weight = load(flow + slot * LANES), shift + share
        on_right, below = product * weight, flow + ((slot | 1) + 1) * LANES
        store(below, product - on_right)
        store(below + LANES, on_right)
        store(notes, weight)
        store(notes + LANES, product * (shift * (inverse * passed)))
        fork, notes = fork + FORK_FLOATS, notes + 2 * LANES


@inner
def _go_up(s: Sweep, forks: Floats, n_forks: int, sums: Int64s, step: int) -> None:
    flow, all_notes = s.flow, s.notes
    for i in range(n_forks - 1, -1, -1):
        fork, notes = forks + FORK_FLOATS * i, all_notes + 2 * LANES * i
        words = pointer_as(fork, np.int32)
        slot, cell = words[SLOT], (words[TEST] & COLUMN_MASK) * step
        below = flow + ((slot | 1) + 1) * LANES
        left, right = spread(fork[VALUE]), spread(fork[VALUE + 1])
        mean = choose(left == left, left, load(below))
        rise = choose(right == right, right, load(below + LANES)) - mean
        store(flow + slot * LANES, mean + load(notes) * rise)
        credits = load(notes + LANES) * rise
        store(notes + LANES, credits)
        sums[cell] += rint(lane_sum(credits))


@inner
def _credit_pairs(
    s: Sweep, forks: Floats, n_forks: int, cells: Floats, odds: Lanes, sums: Int64s
) -> None:
    """Credit each fork with each other column on its path, by that column's last edge."""
    path, hidden, slopes = s.path, s.hidden, s.slopes
    for i in range(n_forks):
        words = pointer_as(forks + FORK_FLOATS * i, np.int32)
        slot = words[SLOT] + 0
        path[slot & -2], hidden[slot] = i, -1
        if slot:
            _note_slope(s, forks + FORK_FLOATS * path[(slot & -2) - 2], slot, odds)
        if not _follow(s, s.follows, forks + FORK_FLOATS * i, cells)[0]:
            continue
        credits = load(s.notes + (2 * i + 1) * LANES)
        line = sums + (words[TEST] & COLUMN_MASK) * s.n_columns
        for above in range((slot & -2) - 2, -1, -2):
            hidden[words[EARLIER]] = i
            words = pointer_as(forks + FORK_FLOATS * path[above], np.int32)
            credit = rint(lane_sum(credits * load(slopes + slot * LANES)))
            line[words[TEST] & COLUMN_MASK] += choose(hidden[slot] == i, 0, credit)
            slot = words[SLOT] + 0


@inner
def _note_slope(s: Sweep, parent: Floats, slot: int, odds: Lanes) -> None:
    share = choose(slot & 1, parent[RIGHT_SHARE], 1.0 - parent[RIGHT_SHARE])
    known, passed = as_float(s.follows[slot]), choose(s.follows[slot], parent[PASSED] * share, 1.0)
    store(s.slopes + slot * LANES, (odds + 1.0) * (known - passed) / (odds * passed + known))

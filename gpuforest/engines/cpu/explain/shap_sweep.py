"""SHAP values and interactions from a plan of forks: one row at a time, with a point in each lane.

A row goes down a task's forks in order, and up again in reverse, with no branch on its way. Each
fork waits for the one before, so one sweep goes up while the next goes down.
Twin of kernels/explain/shap_sweep.cu. docs/shap.md gives the method.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_float, choose, most, prefetch
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import LANES, Lanes, lane_sum, load, spread, store
from gpuforest.engines.cpu.compiler.structs import Floats, Int64s, Struct, pointer_as, run, struct
from gpuforest.engines.cpu.explain.shap import whole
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
from gpuforest.engines.shap_terms import SWEEP_POINTS, Game
from gpuforest.model.forest import COLUMN_MASK

_AHEAD = 512  # floats of the plan that are fetched early

assert SWEEP_POINTS == LANES


@struct
class Sweep(Struct):
    short_loops = True

    plan: ForkPlan
    first_task: int
    end_task: int
    unit: float
    n_rows: int
    n_columns: int
    n_cells: int
    cells: Floats  # (n_rows, n_columns)
    sums: Int64s  # (outputs of the tasks, n_rows, n_cells)

    tallies: Int64s  # lanes by row and column: the credits of the output in hand

    # The sweep that goes down.
    follows: Int64s  # by slot: whether the row follows this edge and those above on its column
    products: Floats  # lanes by slot
    notes: Floats  # lanes by fork: the weight of its right child, and its gain

    # The one before it, which goes up.
    rising: Floats  # its forks
    n_rising: int
    rising_notes: Floats  # for pairs, it turns the gains into credits
    rising_tallies: Int64s
    means: Floats  # lanes by slot

    slopes: Floats  # lanes by slot: by what the edge scales the interactions of its column
    path: Int64s  # by the left slot of each depth: the fork there
    hidden: Int64s  # by slot: the last fork that has a later edge on this one's column


def sweep(plan: ForkPlan, tasks: range, X: np.ndarray, game: Game) -> np.ndarray:
    """Return the tasks' part of the values: int64 (their outputs, n_cells, n_rows)."""
    (n_rows, n_columns), n_slots, n_notes = X.shape, plan.n_slots, 2 * LANES * plan.most_forks
    n_cells = n_columns * n_columns if game.pairs else n_columns
    sums = np.zeros((plan.count_outputs(tasks), n_rows, n_cells), np.int64)
    job = Sweep(
        plan=plan,
        first_task=tasks.start,
        end_task=tasks.stop,
        unit=game.unit,
        n_rows=n_rows,
        n_columns=n_columns,
        n_cells=n_cells,
        cells=np.ascontiguousarray(X, np.float64),
        sums=sums,
    )
    job.reserve(
        np.zeros,
        tallies=X.size * LANES,
        **dict.fromkeys(["notes", "rising_notes"], n_notes),
        **dict.fromkeys(["follows", "path", "hidden"], n_slots),
        **dict.fromkeys(["products", "means", "slopes"], n_slots * LANES),
    )
    run(sweep_tasks, job)
    return sums.transpose(0, 2, 1)


def sweep_tasks(s: Sweep) -> None:
    plan, pairs = s.plan, s.n_cells > s.n_columns
    s.follows[NO_SLOT] = 1
    for task in range(s.first_task, s.end_task):
        forks = plan.forks + FORK_FLOATS * plan.fork_start[task]
        n_forks = plan.fork_start[task + 1] - plan.fork_start[task]
        sums = s.sums + (plan.output[task] - plan.output[s.first_task]) * s.n_rows * s.n_cells
        first = plan.first_point[plan.n_columns[task]]
        for row in range(s.n_rows):
            cells, tallies = s.cells + row * s.n_columns, s.tallies + row * s.n_columns * LANES
            for point in range(first, first + plan.n_points[plan.n_columns[task]], LANES):
                odds = load(plan.odds + point)
                store(s.products, load(plan.weight + point) * s.unit)
                _go(s, forks, n_forks, cells, odds)
                s.rising, s.n_rising, s.rising_tallies = forks, n_forks, tallies
                s.notes, s.rising_notes = s.rising_notes, s.notes
                if pairs:
                    _finish(s)
                    _credit_pairs(s, forks, n_forks, cells, odds, sums + row * s.n_cells)
        if task + 1 == s.end_task or plan.output[task + 1] != plan.output[task]:
            _finish(s)
            _settle(s, sums, s.n_columns + 1 if pairs else 1)


@inner
def _go(s: Sweep, forks: Floats, n_forks: int, cells: Floats, odds: Lanes) -> None:
    """Go down these forks, and up the rising ones."""
    products, follows, notes, means = s.products, s.follows, s.notes, s.means
    rising, n_rising, rising_notes, tallies = s.rising, s.n_rising, s.rising_notes, s.rising_tallies
    for i in range(most(n_forks, n_rising)):
        if i < n_forks:
            fork = forks + FORK_FLOATS * i
            prefetch(fork + _AHEAD)
            _go_down(fork, _follow(s, follows, fork, cells), odds, products, notes + 2 * LANES * i)
        if i < n_rising:
            k = n_rising - 1 - i
            _go_up(rising + FORK_FLOATS * k, means, rising_notes + 2 * LANES * k, tallies)


@inner
def _finish(s: Sweep) -> None:
    for i in range(s.n_rising - 1, -1, -1):
        notes = s.rising_notes + 2 * LANES * i
        store(notes + LANES, _go_up(s.rising + FORK_FLOATS * i, s.means, notes, s.rising_tallies))
    s.n_rising = 0


@inner
def _follow(s: Sweep, follows: Int64s, fork: Floats, cells: Floats) -> tuple[int, int]:
    """Note which edge below the row follows. Return whether it follows one, and if to the left."""
    words = pointer_as(fork, np.int32)
    below, live = (words[SLOT] | 1) + 1, follows[words[EARLIER]]
    left = goes_left(s.plan.walk, words, cells[words[TEST] & COLUMN_MASK]) + 0
    follows[below], follows[below + 1] = live & left, live & ~left
    return live, left


@inner
def _go_down(
    fork: Floats, way: tuple[int, int], odds: Lanes, products: Floats, notes: Floats
) -> None:
    slot, share, passed = pointer_as(fork, np.int32)[SLOT], fork[RIGHT_SHARE], fork[PASSED]
    live, left = way
    inverse = 1.0 / (odds * passed + 1.0)
    shift = inverse * ((as_float(1 - left) - share) * as_float(live))
    product, weight = load(products + slot * LANES), shift + share
    on_right, below = product * weight, products + ((slot | 1) + 1) * LANES
    store(below, product - on_right)
    store(below + LANES, on_right)
    store(notes, weight)
    store(notes + LANES, product * (shift * (inverse * passed)))


@inner
def _go_up(fork: Floats, means: Floats, notes: Floats, tallies: Int64s) -> Lanes:
    """Return the fork's credits, once they are tallied."""
    words = pointer_as(fork, np.int32)
    slot, tally = words[SLOT], tallies + (words[TEST] & COLUMN_MASK) * LANES
    below = means + ((slot | 1) + 1) * LANES
    left, right = spread(fork[VALUE]), spread(fork[VALUE + 1])
    mean = choose(left == left, left, load(below))
    rise = choose(right == right, right, load(below + LANES)) - mean
    credits = load(notes + LANES) * rise
    store(means + slot * LANES, mean + load(notes) * rise)
    store(tally, load(tally) + whole(credits))
    return credits


@inner
def _settle(s: Sweep, sums: Int64s, step: int) -> None:
    for row in range(s.n_rows):
        for column in range(s.n_columns):
            tally = s.tallies + (row * s.n_columns + column) * LANES
            sums[row * s.n_cells + column * step] += lane_sum(load(tally))
            store(tally, 0)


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
        credits = load(s.rising_notes + (2 * i + 1) * LANES)
        line = sums + (words[TEST] & COLUMN_MASK) * s.n_columns
        for above in range((slot & -2) - 2, -1, -2):
            hidden[words[EARLIER]] = i
            words = pointer_as(forks + FORK_FLOATS * path[above], np.int32)
            credit = lane_sum(whole(credits * load(slopes + slot * LANES)))
            line[words[TEST] & COLUMN_MASK] += choose(hidden[slot] == i, 0, credit)
            slot = words[SLOT] + 0


@inner
def _note_slope(s: Sweep, parent: Floats, slot: int, odds: Lanes) -> None:
    share = choose(slot & 1, parent[RIGHT_SHARE], 1.0 - parent[RIGHT_SHARE])
    known, passed = as_float(s.follows[slot]), choose(s.follows[slot], parent[PASSED] * share, 1.0)
    store(s.slopes + slot * LANES, (odds + 1.0) * (known - passed) / (odds * passed + known))

"""SHAP values by quadrature: 64 rows at a time take a plan's steps.

Twin of kernels/explain/shap.cu.
"""

import math
from collections.abc import Callable

import numpy as np

from gpuforest.engines.cpu.compiler.bits import bits_of, choose, least, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    Lanes,
    fma,
    lane_bits,
    load,
    spread,
    store,
    to_mask,
)
from gpuforest.engines.cpu.compiler.structs import (
    Floats,
    Int32s,
    Int64s,
    Struct,
    nth,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.explain.shap_plan import AT_LEAVES, NO_DEPTH, ShapPlan, Step, make_plan
from gpuforest.engines.cpu.grow.state import SPLIT_WORDS, TEST
from gpuforest.engines.cpu.predict.walk import Walk, goes_left
from gpuforest.engines.shap_terms import TOUR_POINTS, Terms, credit_unit, gauss_rules
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, Forest
from gpuforest.runtime.threads import spans, stream_from_threads

JOB_TASKS = 32
JOB_ROWS = 1024  # that share one plan
JOB_CELLS = 2**18  # of X, unless one tile has more

_TILE = 64  # rows: one bit of a mask each
# A product that has underflowed cannot be divided back. Paths of 64 splits are too short for
# that, and longer ones keep a copy every so many levels.
_KEEP_EVERY = 32
_ROUNDER = 1.5 * 2**52
_STATE = _TILE * TOUR_POINTS


@struct
class ShapJob(Struct):
    plan: ShapPlan
    walk: Walk  # for its level sets
    first_point: Int64s  # (n_tasks,)
    end_point: Int64s
    all_odds: Floats
    all_weights: Floats
    n_rows: int
    n_columns: int
    all_cells: Floats  # (tiles, n_columns, _TILE)
    all_sums: Int64s  # likewise

    # The tile and the points in hand.
    cells: Floats
    sums: Int64s
    credits: Floats  # (_TILE,), not yet added to `column`
    column: int
    n_tile_rows: int
    odds: Floats  # (TOUR_POINTS,)
    n_points: int
    product: Floats  # (_TILE / LANES, n_points, LANES)
    total: Floats  # likewise
    kept: Floats
    effects: Floats  # (4, TOUR_POINTS)
    follows: Int64s  # by depth: the rows that obey this split and those above on its column


def add_shap(
    forest: Forest,
    terms: Terms,
    X: np.ndarray,
    sums: np.ndarray,
    progress: Callable[[float], object],
    n_threads: int,
) -> None:
    """Add the terms' SHAP values to `sums`, int64 (width, n_columns, n_rows).

    `progress` is told of each share of the work that is done.
    """
    term_start, output = terms.tasks()
    # Each job lays out its own rows, which takes longer for wide ones.
    job_tasks = JOB_TASKS * min(1 + X.shape[1] // 512, 16)
    place = np.arange(len(output)) - np.searchsorted(output, output)
    first_task = np.append(np.flatnonzero(place % job_tasks == 0), len(output))
    job_output, unit = output[first_task[:-1]], credit_unit(len(terms.trees))
    job_rows = min(max(JOB_CELLS // X.shape[1] // _TILE, 1) * _TILE, JOB_ROWS)
    jobs = [(rows, i) for rows in spans(len(X), job_rows) for i in range(len(job_output))]

    def work(job: tuple[slice, int]) -> tuple[slice, int, np.ndarray]:
        rows, i = job
        plan = make_plan(forest, terms, term_start[first_task[i] : first_task[i + 1] + 1], False)
        return rows, i, _explain(forest, plan, X[rows], unit)

    def take(result: tuple[slice, int, np.ndarray]) -> None:
        rows, i, values = result
        sums[job_output[i], :, rows] += values
        progress(values.shape[1] / len(X) * (first_task[i + 1] - first_task[i]) / len(output))

    stream_from_threads(work, jobs, n_threads, take)


def _explain(forest: Forest, plan: ShapPlan, X: np.ndarray, unit: float) -> np.ndarray:
    """Return one plan's part of the values: int64 (n_columns, n_rows)."""
    n_rows, n_columns = X.shape
    tiles = spans(n_rows, _TILE)
    cells, sums = aligned_zeros(2, len(tiles), n_columns, _TILE)
    for tile, rows in zip(cells, tiles, strict=True):
        tile[:, : rows.stop - rows.start] = X[rows].T
    rules = gauss_rules(int(plan.n_columns.max()))
    job = ShapJob(
        plan=plan,
        walk=Walk(level_sets=np.ascontiguousarray(forest.level_sets)),
        first_point=rules.first[plan.n_columns],
        end_point=(rules.first + rules.n_points)[plan.n_columns],
        all_odds=rules.odds,
        all_weights=rules.weight * unit,
        n_rows=n_rows,
        n_columns=n_columns,
        all_cells=cells,
        all_sums=sums.view(np.int64),
        credits=aligned_zeros(_TILE),
        odds=aligned_zeros(TOUR_POINTS),
        product=aligned_zeros(_STATE),
        total=aligned_zeros(_STATE),
        kept=aligned_zeros(plan.n_frames // _KEEP_EVERY, _STATE),
        effects=aligned_zeros(4, TOUR_POINTS),
        follows=np.zeros(plan.n_frames, np.int64),
    )
    run(take_steps, job)
    return np.concatenate(sums.view(np.int64), axis=1)[:, :n_rows]


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return float64 zeros in which no group of lanes straddles two cache lines."""
    size = math.prod(shape)
    room = np.zeros(size + LANES)
    return room[-room.ctypes.data // 8 % LANES :][:size].reshape(shape)


def take_steps(j: ShapJob) -> None:
    plan = j.plan
    for row in range(0, j.n_rows, _TILE):
        j.cells, j.sums = j.all_cells + row * j.n_columns, j.all_sums + row * j.n_columns
        j.n_tile_rows = least(j.n_rows - row, _TILE)
        for task in range(plan.n_tasks):
            for point in range(j.first_point[task], j.end_point[task], TOUR_POINTS):
                _start(j, point, least(j.end_point[task] - point, TOUR_POINTS))
                for i in range(plan.step_start[task], plan.step_start[task + 1]):
                    _take_step(j, nth(plan.steps, i))
                _settle(j)


@inner
def _start(j: ShapJob, point: int, n_points: int) -> None:
    j.n_points = n_points
    for q in range(n_points):
        j.odds[q] = j.all_odds[point + q]
        for row in range(0, j.n_tile_rows, LANES):
            store(j.product + (row * n_points + q * LANES), j.all_weights[point + q])
            store(j.total + (row * n_points + q * LANES), 0.0)


@inner
def _take_step(j: ShapJob, step: Step) -> None:
    split = j.plan.splits + SPLIT_WORDS * step.split
    column = split[TEST] & COLUMN_MASK
    if column != j.column:
        _settle(j)
    j.column = column
    # A row that has left the path on this column gains nothing from another split on it.
    live = -1 if step.earlier == NO_DEPTH else j.follows[step.earlier]
    left = find_ways(j.walk, split, j.cells + column * _TILE, j.n_tile_rows)
    left, right = live & left, live & ~left
    if step.depth == AT_LEAVES:
        _visit_leaves(j, step, left, right)
        return
    j.follows[step.depth] = left * (step.after_left != 0) | right * (step.after_right != 0)
    keeps = step.depth % _KEEP_EVERY == _KEEP_EVERY - 1 and step.depth > _KEEP_EVERY
    kept = j.kept + step.depth // _KEEP_EVERY * _STATE
    if keeps and step.before_left == step.before_right:
        _copy_state(j, j.product, kept)
    _move(j, step, left, right)
    if keeps and step.after_left == step.after_right:
        _copy_state(j, kept, j.product)


@inner
def _settle(j: ShapJob) -> None:
    credits, sums = j.credits, j.sums + j.column * _TILE
    for row in range(0, j.n_tile_rows, LANES):
        store(sums + row, load(sums + row) + rint(load(credits + row)))
        store(credits + row, 0.0)


@inner
def whole(x: Lanes) -> Lanes:
    """Return `rint` of numbers below 2**51, which takes no conversion."""
    return bits_of(x + _ROUNDER) - bits_of(_ROUNDER)


@inner
def find_ways(walk: Walk, split: Int32s, cells: Floats, n_rows: int) -> int:
    """Return a bit for each of at most 64 rows: whether it goes left. Further bits mean nothing."""
    threshold, bits = pointer_as(split, np.float64)[0], 0
    if split[TEST] & CATEGORICAL:
        for row in range(n_rows):
            bits |= goes_left(walk, split, cells[row]) << row
    elif split[TEST] < 0:  # NaN goes left
        for row in range(0, n_rows, LANES):
            bits |= lane_bits(load(cells + row) > threshold) << row
        bits = ~bits
    else:
        for row in range(0, n_rows, LANES):
            bits |= lane_bits(load(cells + row) <= threshold) << row
    return bits


@inner
def _visit_leaves(j: ShapJob, step: Step, left: int, right: int) -> None:
    n_points, inverses, value, credits = j.n_points, j.effects, step.value, j.credits
    for q in range(0, n_points, LANES):
        store(inverses + q, 1.0 / (load(j.odds + q) + step.before_left))
    for row in range(0, j.n_tile_rows, LANES):
        products, totals = j.product + row * n_points, j.total + row * n_points
        gain = choose(to_mask(right >> row), step.after_right, 0.0)
        gain, credit = choose(to_mask(left >> row), step.after_left, gain), spread(0.0)
        for q in range(n_points):
            product, total = load(products + q * LANES), totals + q * LANES
            part = product * inverses[q]
            credit = fma(part, inverses[q], credit)
            store(total, fma(part, gain, fma(product, value, load(total))))
        store(credits + row, fma(credit, gain, load(credits + row)))


@inner
def _move(j: ShapJob, step: Step, left: int, right: int) -> None:
    n_points, if_left, if_right = j.n_points, j.effects, j.effects + 2 * TOUR_POINTS
    _find_effects(j, step.before_left, step.after_left, if_left)
    _find_effects(j, step.before_right, step.after_right, if_right)
    for row in range(0, j.n_tile_rows, LANES):
        if not (left | right) >> row & 255:
            continue
        on_left, on_right = to_mask(left >> row), to_mask(right >> row)
        products, totals = j.product + row * n_points, j.total + row * n_points
        left_credit = right_credit = credit = load(j.credits + row)
        for q in range(n_points):
            product, total = products + q * LANES, load(totals + q * LANES)
            factor = choose(on_left, if_left[q], choose(on_right, if_right[q], 1.0))
            left_credit = fma(total, if_left[TOUR_POINTS + q], left_credit)
            right_credit = fma(total, if_right[TOUR_POINTS + q], right_credit)
            store(product, load(product) * factor)
        store(j.credits + row, choose(on_left, left_credit, choose(on_right, right_credit, credit)))


@inner
def _find_effects(j: ShapJob, before: float, after: float, effects: Floats) -> None:
    """Write each point's factor of the product, then its credit per unit of the total."""
    for q in range(0, j.n_points, LANES):
        odds = load(j.odds + q)
        inverse = 1.0 / ((odds + before) * (odds + after))
        store(effects + q, (odds + after) * (odds + after) * inverse)
        store(effects + (TOUR_POINTS + q), (before - after) * inverse)


@inner
def _copy_state(j: ShapJob, source: Floats, target: Floats) -> None:
    for i in range(0, (j.n_tile_rows + LANES - 1 & -LANES) * j.n_points, LANES):
        store(target + i, load(source + i))

"""The votes for each row at each point of a grid, without a walk for each.

A tile of rows and the grid's values go down a tree together, as three lists. A split divides one
list, and both children share the others. So a row passes each node once, for all points. A cell
still gets one vote from each tree in order, and so has the bits of a plain prediction.
"""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, choose, count_bits
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import (
    LANES,
    lane_bits,
    lane_numbers,
    load,
    load_from,
    pick,
    store,
)
from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Floats,
    Int32s,
    Struct,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.grow.rows import ORDERS
from gpuforest.engines.cpu.grow.state import LEFT_SPLITS, SPLIT_WORDS, TEST
from gpuforest.engines.cpu.predict.dispatch import apply
from gpuforest.engines.cpu.predict.errors import Ballots, ballots
from gpuforest.engines.cpu.predict.walk import Walk, goes_left
from gpuforest.engines.grid import Grid
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, Forest, LeafTable, table_width
from gpuforest.runtime.threads import even_spans, map_in_threads

_TILE_CELLS = 2**20  # of sums. Fewer stay in the cache, but make the lists short
_TILE_ROWS = (64, 8192)
_TILE_TRIPS = 2**21  # so that Ctrl-C answers
_ALL_LANES = 2**LANES - 1

# A visit is these words. Each of its lists is a start and a length in `GridWalk.items`.
_SPLIT, _LEAF, _SIZE, _ROWS, _SLOW, _FAST, _VISIT_WORDS = 0, 1, 2, 3, 5, 7, 9


@struct
class GridWalk(Struct):
    """A tile of rows, and a grid of a slow and a fast axis."""

    short_loops = True

    walk: Walk  # the trees
    table: Ballots
    cells: Floats  # the tile, column by column
    n_rows: int
    slow_column: int  # -1 if the grid has one column
    slow_values: Floats
    n_slow: int
    fast_column: int
    fast_values: Floats
    n_fast: int
    keeps_runs: int  # whether every split parts the fast values into a first and a second run
    sums: Floats  # (n_rows, width, n_slow, n_fast)
    items: Int32s  # the numbers of the rows, of the slow values and of the fast ones
    aside: Int32s
    orders: Bytes
    visits: Int32s  # a stack


def grid_votes(
    forest: Forest, table: LeafTable, X: np.ndarray, grid: Grid, n_threads: int
) -> np.ndarray:
    """See gpuforest.engines.interface.Engine."""
    tests, width = forest.splits[:, TEST], table_width(table)
    by_sets = tests[tests & CATEGORICAL != 0] & COLUMN_MASK if len(forest.level_sets) else []
    # Votes are added fastest along a sorted axis of numbers.
    has_runs = [
        column not in by_sets and bool((np.diff(values) >= 0).all())
        for column, values in zip(*grid, strict=True)
    ]
    axes = sorted(range(len(has_runs)), key=lambda axis: (has_runs[axis], grid.shape[axis]))
    turned = Grid._make(tuple(part[axis] for axis in axes) for part in grid)
    sums = np.empty((len(X), *grid.shape, width))
    by_column = sums.transpose(0, -1, *(axis + 1 for axis in axes))
    # Rows that are close in one tree, at one point, take much the same paths in the others.
    at_one_point = X.astype(np.float64)
    at_one_point[:, list(grid.columns)] = [values[len(values) // 2] for values in grid.values]
    order = np.argsort(apply(forest, at_one_point, range(1), n_threads)[0])
    tile_rows = min(_TILE_CELLS // (grid.n_points * width), _TILE_TRIPS // forest.n_trees)

    def vote(tile: slice) -> None:
        rows = order[tile]
        by_column[rows] = _tile_votes(forest, table, X[rows], turned, has_runs[axes[-1]])

    map_in_threads(
        vote, even_spans(len(X), int(np.clip(tile_rows, *_TILE_ROWS)), n_threads), n_threads
    )
    return sums.reshape(-1, width)


def _tile_votes(
    forest: Forest, table: LeafTable, X: np.ndarray, grid: Grid, keeps_runs: bool
) -> np.ndarray:
    """Return float64 (n_rows, width, *grid.shape)."""
    task = GridWalk(table=ballots(table), n_rows=len(X), keeps_runs=keeps_runs, orders=ORDERS)
    task.walk = Walk(
        split_start=forest.split_start,
        splits=np.ascontiguousarray(forest.splits),
        level_sets=np.ascontiguousarray(forest.level_sets),
        n_trees=forest.n_trees,
    )
    task.cells = np.ascontiguousarray(X.T, np.float64)
    task.slow_column, task.fast_column = (-1, *grid.columns)[-2:]
    task.slow_values, task.fast_values = (np.zeros(1), *grid.values)[-2:]
    task.n_slow, task.n_fast = (1, *grid.shape)[-2:]
    n_items, shape = len(X) + task.n_slow + task.n_fast, (len(X), table_width(table), *grid.shape)
    task.items, task.aside = np.zeros((2, n_items + 2 * LANES), np.int32)
    task.visits = np.empty((n_items, _VISIT_WORDS), np.int32)  # each has an item of its own
    task.sums = sums = np.zeros(np.prod(shape) + LANES)
    run(walk_grid, task)
    return sums[:-LANES].reshape(shape)


def walk_grid(task: GridWalk) -> None:
    split_start, visits = task.walk.split_start, task.visits
    for tree in range(task.walk.n_trees):
        first = split_start[tree]
        visits[_SPLIT], visits[_LEAF], visits[_SIZE] = 0, 0, split_start[tree + 1] - first
        _list_all(task, _ROWS, 0, task.n_rows)
        _list_all(task, _SLOW, task.n_rows, task.n_slow)
        _list_all(task, _FAST, task.n_rows + task.n_slow, task.n_fast)
        height = 0
        while height >= 0:
            visit = visits + height * _VISIT_WORDS
            if visit[_SIZE]:
                split = task.walk.splits + (first + visit[_SPLIT]) * SPLIT_WORDS
                height += _descend(task, visit, split)
            else:
                _vote(task, visit, first + tree + visit[_LEAF])
                height -= 1


@inner
def _list_all(task: GridWalk, which: int, start: int, n: int) -> None:
    task.visits[which], task.visits[which + 1] = start, n
    for i in range(0, n, LANES):
        store(task.items + (start + i), lane_numbers() + i)


@inner
def _descend(task: GridWalk, visit: Int32s, split: Int32s) -> bool:
    """Replace the visit by its child. Return True if there are two, with the left one on top."""
    column = split[TEST] & COLUMN_MASK
    is_fast, is_slow = column == task.fast_column, column == task.slow_column
    which = choose(is_fast, _FAST, choose(is_slow, _SLOW, _ROWS))
    values = task.cells + column * task.n_rows
    if is_fast | is_slow:
        values = task.fast_values if is_fast else task.slow_values
    n, left_splits = as_int(visit[which + 1]), split[LEFT_SPLITS]
    n_left = _partition(task, split, values, task.items + visit[which], n)
    left, forks = visit + _VISIT_WORDS, (n_left > 0) & (n_left < n)
    store(left, load(visit))
    left[_VISIT_WORDS - 1] = visit[_VISIT_WORDS - 1]
    left[_SPLIT], left[_SIZE], left[which + 1] = visit[_SPLIT] + 1, left_splits, n_left
    all_left, passed = n_left == n, left_splits + 1
    visit[_SPLIT] += choose(all_left, 1, passed)
    visit[_LEAF] += choose(all_left, 0, passed)
    visit[_SIZE] = choose(all_left, left_splits, visit[_SIZE] - passed)
    visit[which] += n_left * forks
    visit[which + 1] = n - n_left * forks
    return forks


@inner
def _partition(task: GridWalk, split: Int32s, values: Floats, items: Int32s, n: int) -> int:
    """Put the items that go left first, keeping each side's order. Return their number."""
    orders, aside, n_left = task.orders, task.aside, 0
    if n <= LANES:  # the lanes past the end count as right, so they stay where they are
        left = _lefts(task, split, values, items, n)
        store(items, pick(load(items), load(orders + left * LANES)))
        return count_bits(left)
    following = load(items + n)
    for i in range(0, n, LANES):
        some, left = load(items + i), _lefts(task, split, values, items + i, n - i)
        store(items + n_left, pick(some, load(orders + left * LANES)))
        store(aside + (i - n_left), pick(some, load(orders + (left ^ _ALL_LANES) * LANES)))
        n_left += count_bits(left)
    for i in range(0, n - n_left, LANES):
        store(items + (n_left + i), load(aside + i))
    store(items + n, following)
    return n_left


@inner
def _lefts(task: GridWalk, split: Int32s, values: Floats, items: Int32s, n: int) -> int:
    """Return a bit for each of the next items, of n at most, that goes left."""
    if split[TEST] & CATEGORICAL:
        left = 0
        for i in range(choose(n < LANES, n, LANES)):
            left |= as_int(goes_left(task.walk, split, values[items[i]])) << i
        return left
    is_listed, threshold = lane_numbers() < n, pointer_as(split, np.float64)[0]
    x = load_from(values, choose(is_listed, load(items), 0))
    left = choose(split[TEST] < 0, ~lane_bits(x > threshold), lane_bits(x <= threshold))
    return left & lane_bits(is_listed)


@inner
def _vote(task: GridWalk, visit: Int32s, leaf: int) -> None:
    table = task.table
    if table.is_dense:
        for column in range(table.width):
            _add(task, visit, column, table.values[leaf * table.width + column])
    elif table.label[leaf] >= 0:
        _add(task, visit, as_int(table.label[leaf]), 1.0)
    else:
        for entry in range(table.start[~table.label[leaf]], table.start[~table.label[leaf] + 1]):
            _add(task, visit, as_int(table.column[entry]), table.share[entry])


@inner
def _add(task: GridWalk, visit: Int32s, column: int, value: float) -> None:
    rows, slow, fast = (
        task.items + visit[_ROWS],
        task.items + visit[_SLOW],
        task.items + visit[_FAST],
    )
    n_rows, n_fast = visit[_ROWS + 1], visit[_FAST + 1]
    row_cells = task.table.width * task.n_slow * task.n_fast
    for i in range(visit[_SLOW + 1]):
        line = task.sums + (column * task.n_slow + slow[i]) * task.n_fast
        if task.keeps_runs and n_fast > 1:
            for j in range(0, n_fast, LANES):
                cells, some = line + (fast[0] + j), choose(lane_numbers() < n_fast - j, value, 0.0)
                for k in range(n_rows):
                    own = cells + rows[k] * row_cells
                    store(own, load(own) + some)
        else:
            for j in range(n_fast):
                cells = line + fast[j]
                for k in range(n_rows):
                    cells[rows[k] * row_cells] += value

"""Predict with small trees by testing all their splits on a tile of rows, in place of walking.

Each row holds, in a byte, the first leaf below the node that it has reached. The splits come in
preorder, so a row is at a split exactly if that is the split's own first leaf. If it then goes
right, it takes the first leaf on the right. That takes a few vector instructions for 64 rows.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.cpu.compiler.bits import least
from gpuforest.engines.cpu.compiler.emitter import BYTE, INDEX, LANES, Emitter, builtin
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.lanes import Lanes, spread, store
from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Floats,
    Int32s,
    Int64s,
    Strided,
    Struct,
    at_offset,
    pointer_as,
    run,
    struct,
)
from gpuforest.model.forest import COLUMN_MASK, MISSING_LEFT, SPLIT, Forest
from gpuforest.runtime.threads import even_spans, map_in_threads

_HALF = 8 * LANES  # the rows whose leaves fill lanes of int64
_TILE = 2 * _HALF  # as each half waits for its own last split
_MOST_SPLITS = 255  # in a tree, so that a byte holds its leaves
_MEAN_SPLITS = 128  # the most at which it beats walking
_COLUMNS_PER_TREE = 6  # the most that repay being copied into the tile
_GROUP_TREES = 128  # whose leaves are found before they are added
_TASK_TRIPS = (2**17, 2**24)  # the least that repay a thread, and the most before Ctrl-C answers
_PLACE, _FIRST, _MIDDLE, _MISSING_RIGHT = range(4)  # the words of a test
_EVERY_BYTE = 0x01010101


class Tests(NamedTuple):
    """A forest's splits, as a scan reads them."""

    columns: np.ndarray  # int64: those that are tested, and so lie in the tile
    words: np.ndarray  # uint32 (n_splits, 4): its column's place in the tile, two leaves, a flag
    thresholds: np.ndarray  # in the type of the tile


@struct
class Scan(Struct):
    split_start: Int64s
    n_trees: int
    columns: Int64s
    n_columns: int
    words: Int32s
    thresholds: Bytes
    values: Floats
    X: Strided
    row_stride: int
    column_stride: int
    n_rows: int
    sums: Floats
    tile: Bytes  # (n_columns, _TILE)
    leaves: Bytes  # (_GROUP_TREES, _TILE)


def scan_votes(
    forest: Forest, table: np.ndarray, X: np.ndarray, sums: np.ndarray, n_threads: int
) -> bool:
    """Add all trees' values, (n_leaves, 1), to `sums`. Return False instead if walking suits."""
    are_small = len(forest.splits) <= _MEAN_SPLITS * forest.n_trees and not len(forest.level_sets)
    if len(X) < _HALF or not are_small or np.diff(forest.split_start).max() > _MOST_SPLITS:
        return False
    if (key := ("tests", X.itemsize)) not in forest.derived:
        forest.derived.setdefault(key, _list_tests(forest, X.dtype))
    columns, words, thresholds = forest.derived[key]
    if len(columns) > _COLUMNS_PER_TREE * forest.n_trees:
        return False
    step = _scan_step(X.itemsize, thresholds.itemsize)

    def scan_some(rows: slice) -> None:
        s = Scan(split_start=forest.split_start, n_trees=forest.n_trees, values=table)
        s.columns, s.n_columns, s.words, s.thresholds = columns, len(columns), words, thresholds
        s.X, s.n_rows, s.sums = X[rows], rows.stop - rows.start, sums[rows]
        s.row_stride, s.column_stride = X.strides
        tile_bytes = len(columns) * _TILE * thresholds.itemsize
        s.reserve(np.zeros, tile=tile_bytes, leaves=_GROUP_TREES * _TILE)
        run(step, s)

    n_threads = max(min(n_threads, len(X) * forest.n_trees // _TASK_TRIPS[0]), 1)
    tasks = even_spans(len(X), max(_TASK_TRIPS[1] // forest.n_trees, _TILE), n_threads)
    map_in_threads(scan_some, tasks, n_threads)
    return True


def _list_tests(forest: Forest, dtype: np.dtype) -> Tests:
    splits = np.ascontiguousarray(forest.splits).view(SPLIT)[:, 0]
    columns, places = np.unique(splits["test"] & COLUMN_MASK, return_inverse=True)
    numbers, passed = np.arange(len(splits)), splits["left_splits"].astype(np.int64) + 1
    # The leaves before a split are as many as the earlier splits whose left side has ended.
    ended = np.cumsum(np.bincount(numbers + passed, minlength=len(splits)))[: len(splits)]
    first = ended - np.repeat(forest.split_start[:-1], np.diff(forest.split_start))
    leaves = first * _EVERY_BYTE, (first + passed) * _EVERY_BYTE
    words = np.stack([places * _TILE, *leaves, splits["test"] < MISSING_LEFT], axis=1)
    thresholds = _narrowed(splits["threshold"], dtype)
    return Tests(columns.astype(np.int64), words.astype(np.uint32), thresholds)


def _narrowed(exact: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return float32 thresholds if those send rows of this type, as float32, the same way."""
    with np.errstate(over="ignore"):
        narrow = exact.astype(np.float32)
        if dtype == np.float32:
            return np.where(narrow > exact, np.nextafter(narrow, np.float32(-np.inf)), narrow)
        is_last = np.nextafter(exact, np.inf).astype(np.float32) > narrow
    return narrow if (is_last | (exact == np.inf)).all() else exact.copy()


@functools.cache
def _scan_step(given_bytes: int, compared_bytes: int) -> Callable[[Scan], None]:
    given, compared = (np.dtype(f"f{n}").type for n in (given_bytes, compared_bytes))

    def scan(s: Scan) -> None:
        tile, thresholds = pointer_as(s.tile, compared), pointer_as(s.thresholds, compared)
        for row in range(0, s.n_rows, _TILE):
            n_rows = least(_TILE, s.n_rows - row)
            X = pointer_as(s.X + row * s.row_stride, given)
            has_missing = _fill_tile(s, X, n_rows, tile)
            for first in range(0, s.n_trees, _GROUP_TREES):
                end = least(first + _GROUP_TREES, s.n_trees)
                if has_missing:
                    _find_leaves(s, first, end, tile, thresholds, True)
                else:
                    _find_leaves(s, first, end, tile, thresholds, False)
                _add_values(s, first, end, s.sums + row, n_rows)

    return scan


@inner
def _fill_tile(s: Scan, X: Any, n_rows: int, tile: Any) -> bool:
    """Copy the rows, column after column. Return whether the tile holds a NaN."""
    stride, last, n_columns = s.row_stride, n_rows - 1, s.n_columns
    for j in range(n_columns):
        cells, offset = tile + j * _TILE, s.columns[j] * s.column_stride
        if n_rows == _TILE:
            for row in range(_TILE):
                cells[row] = at_offset(X, offset + row * stride)
        else:
            for row in range(_TILE):
                cells[row] = at_offset(X, offset + least(row, last) * stride)
    found = np.int32(0)
    for i in range(n_columns * _TILE):
        found = np.int32(found | (tile[i] != tile[i]))
    return found != 0


@inner
def _find_leaves(s: Scan, first: int, end: int, tile: Any, limits: Any, has_missing: bool) -> None:
    words, leaves = s.words, pointer_as(s.leaves, np.int64)
    for tree in range(first, end):
        low = high = spread(0)
        for split in range(s.split_start[tree], s.split_start[tree + 1]):
            test, limit = words + 4 * split, limits[split]
            cells, here, right = tile + test[_PLACE], test[_FIRST], test[_MIDDLE]
            if has_missing and test[_MISSING_RIGHT]:
                low = _move_with_missing(low, here, right, cells, limit)
                high = _move_with_missing(high, here, right, cells + _HALF, limit)
            else:
                low = _move(low, here, right, cells, limit)
                high = _move(high, here, right, cells + _HALF, limit)
        store(leaves + 2 * LANES * (tree - first), low)
        store(leaves + 2 * LANES * (tree - first) + LANES, high)


@inner
def _add_values(s: Scan, first: int, end: int, sums: Floats, n_rows: int) -> None:
    """Add in tree order, for four rows at a time."""
    split_start, last = s.split_start, n_rows - 1
    for row in range(0, n_rows, 4):
        a, b, leaves = sums[row], sums[least(row + 1, last)], s.leaves + row
        c, d = sums[least(row + 2, last)], sums[least(row + 3, last)]
        for tree in range(first, end):
            values = s.values + (split_start[tree] + tree)
            a, b = a + values[leaves[0]], b + values[leaves[1]]
            c, d = c + values[leaves[2]], d + values[leaves[3]]
            leaves = leaves + _TILE
        for i, total in enumerate((a, b, c, d)):
            if row + i < n_rows:
                sums[row + i] = total


def _mover(missing_too: bool) -> Callable[..., Lanes]:
    """Return what sends the rows whose leaf is `here`, and whose cell is above, to `right`."""

    def move(e: Emitter, reached: Any, here: Any, right: Any, cells: Any, limit: Any) -> Any:
        def wide(element: Any, n: int = _HALF) -> Any:
            return type(reached.type)(element, n)

        def everywhere(x: Any, n: int) -> Any:
            first = e.ir.insert_element(wide(x.type, n)(None), x, INDEX(0))
            return e.ir.shuffle_vector(first, first, wide(INDEX, n)(None))

        above = e.ir.fcmp_unordered if missing_too else e.ir.fcmp_ordered
        x = e.ir.load(e.ir.bitcast(cells, wide(limit.type).as_pointer()), align=1)
        words = reached, everywhere(here, _HALF // 4), everywhere(right, _HALF // 4)
        leaves, here, right = (e.ir.bitcast(one, wide(BYTE)) for one in words)
        moves = e.ir.and_(e.compare("==", leaves, here), above(">", x, everywhere(limit, _HALF)))
        return e.as_result(e.ir.select(moves, right, leaves))

    return builtin(lambda reached, *_: reached)(move)


_move, _move_with_missing = _mover(False), _mover(True)

"""Choose how a prediction walks the trees, and share out its rows among threads."""

from functools import partial

import numpy as np
from scipy.sparse import issparse

from gpuforest.engines.cpu.compiler.structs import LINE_BYTES, run
from gpuforest.engines.cpu.predict.leaf_sums import add_wide_votes
from gpuforest.engines.cpu.predict.linked import FINITE, MISSING, Linked, is_kept, keep_linked, link
from gpuforest.engines.cpu.predict.scan import scan_votes
from gpuforest.engines.cpu.predict.sparse import SET_ROWS, walk_sparse
from gpuforest.engines.cpu.predict.sweep import sweep_step
from gpuforest.engines.cpu.predict.walk import Walk, walk
from gpuforest.engines.interface import Visits
from gpuforest.model.forest import Array, Forest, LeafTable, Shares
from gpuforest.runtime.threads import even_spans, map_in_threads, spans

_LEAST_TRIPS = 2**14  # of a task: fewer are done before a thread has woken
_MOST_TRIPS = 2**22  # of a task, so that Ctrl-C answers
_SPARSE_TRIPS = 2**18  # which take longer, and whose task copies its rows
_CACHED_BYTES = 2**19
_MOST_TILE_BYTES = 2**26
_TILE_BYTES_PER_SPLIT = 32
_MOST_SUM_BYTES = 2**11  # that a row's votes are taken to touch
_LEAST_ROWS_TO_SWEEP = 64
_SPLITS_PER_ROW = 4  # the most at which linking a tree pays
_SCANNED_COLUMNS = 256  # per tree: the most at which a sweep repays reading whole rows,
_COPIED_COLUMNS = 32  # and copying them into C order
_LINKED_SPLITS = 2**19  # in a group that is not kept, unless that has too few trees for the threads
_CELLS_PER_SHARE = 3, 12  # the most at which a dense table of votes is faster, narrow and wide,
_TRIPS_PER_LEAF = 16  # and the least that repay writing it
_WIDE_VOTES = 64  # from so many outputs on, a row's sums are added up in registers,
_NEAR_TABLE_BYTES = 2**25  # if the table stays in the cache


def apply(
    forest: Forest, X: Array, trees: range, n_threads: int, in_bag: np.ndarray | None = None
) -> np.ndarray:
    leaves = np.empty((len(trees), X.shape[0]), np.int32)
    w = _prepare(forest, X, trees)
    w.leaves = leaves
    if in_bag is not None:
        w.in_bag = np.ascontiguousarray(in_bag, np.uint32)
        cells = leaves.reshape(-1)
        map_in_threads(lambda span: cells[span].fill(-1), spans(cells.size, _MOST_TRIPS), n_threads)
    _walk_all(w, forest, X, trees, n_threads)
    return leaves


def add_votes(
    forest: Forest,
    table: LeafTable,
    X: Array,
    trees: range,
    sums: np.ndarray,
    centre: np.ndarray | None,
    n_threads: int,
) -> None:
    w = _prepare(forest, X, trees)
    if isinstance(table, Shares) and _repays_spreading(table, w.n_rows * len(trees)):
        table = _spread(table) if table is not forest.values else _own_spread(forest, table)
    if isinstance(table, Shares):
        w.label, w.start, w.column, w.share, w.width = table
    else:
        w.means = np.ascontiguousarray(table, np.float64)
        w.width = table.shape[1]
    if centre is not None:
        w.centre = np.ascontiguousarray(centre, np.float64)
    shape = (w.n_rows, w.width if centre is None else 2 * w.width)
    if sums.shape != shape or sums.dtype != np.float64 or not sums.flags.carray:
        raise ValueError(f"sums must be a writable float64 array of shape {shape}, in C order.")
    w.sums = sums
    is_plain = w.means is not None and shape[1] == 1 and trees == range(forest.n_trees)
    if is_plain and not issparse(X) and scan_votes(forest, w.means, w.X, sums, n_threads):
        return
    is_wide = w.means is not None and centre is None and _is_wide(*w.means.shape)
    if is_wide and w.n_rows >= _LEAST_ROWS_TO_SWEEP:
        for rows in spans(w.n_rows, _MOST_TRIPS // len(trees)):
            visits = Visits(apply(forest, X[rows], trees, n_threads), forest.leaf_start[trees])
            add_wide_votes(visits, w.means, sums[rows], n_threads)
    else:
        _walk_all(w, forest, X, trees, n_threads)


def _is_wide(n_leaves: int, width: int) -> bool:
    return width >= _WIDE_VOTES and 8 * n_leaves * width <= _NEAR_TABLE_BYTES


def _repays_spreading(table: Shares, n_trips: int) -> bool:
    n_leaves = len(table.label)
    most_cells = _CELLS_PER_SHARE[_is_wide(n_leaves, table.width)] * len(table.share)
    is_full = n_leaves * table.width <= most_cells
    return is_full and n_trips >= _TRIPS_PER_LEAF * n_leaves + _LEAST_TRIPS


def _own_spread(forest: Forest, table: Shares) -> np.ndarray:
    if "spread" not in forest.derived:
        forest.derived.setdefault("spread", _spread(table))
    return forest.derived["spread"]


def _spread(table: Shares) -> np.ndarray:
    shape, is_pure = (len(table.label), table.width), table.label >= 0
    room = np.zeros(8 * shape[0] * shape[1] + LINE_BYTES, np.uint8)
    dense = np.ndarray(shape, np.float64, room, -room.ctypes.data % LINE_BYTES)
    dense[is_pure, table.label[is_pure]] = 1.0
    dense[np.flatnonzero(~is_pure).repeat(np.diff(table.start)), table.column] = table.share
    return dense


def _prepare(forest: Forest, X: Array, trees: range) -> Walk:
    w = Walk()
    w.split_start = forest.split_start
    w.splits = np.ascontiguousarray(forest.splits, np.uint32)
    w.level_sets = np.ascontiguousarray(forest.level_sets, np.uint32)
    w.first_tree, w.tree_step, w.n_trees = trees.start, trees.step, len(trees)
    w.n_rows = w.end_row = X.shape[0]
    if issparse(X):
        return w
    w.X = X = X if X.dtype == np.float32 else np.asarray(X, np.float64)
    w.is_double = X.itemsize == 8
    w.row_stride, w.column_stride = X.strides
    return w


def _walk_all(w: Walk, forest: Forest, X: Array, trees: range, n_threads: int) -> None:
    n_trips = w.n_rows * w.n_trees
    n_threads = max(min(n_threads, n_trips // _LEAST_TRIPS), 1)
    if issparse(X):
        tasks = even_spans(w.n_rows, max(_SPARSE_TRIPS // w.n_trees, SET_ROWS), n_threads)
        map_in_threads(lambda rows: walk_sparse(_part(w, rows), X), tasks, n_threads)
        return
    if n_trips <= _LEAST_TRIPS and w.n_rows < _LEAST_ROWS_TO_SWEEP:
        run(walk, w)
        return
    if group_trees := _plan_sweep(w, forest, trees, n_threads):
        _sweep_all(w, forest, trees, group_trees, n_threads)
    else:
        tasks = even_spans(w.n_rows, _tile_rows(w, forest), n_threads)
        map_in_threads(lambda rows: run(walk, _part(w, rows)), tasks, n_threads)


def _plan_sweep(w: Walk, forest: Forest, trees: range, n_threads: int) -> int:
    """Return how many trees to sweep at a time, or 0 if that does not pay."""
    most_columns = _SCANNED_COLUMNS if w.X.flags.c_contiguous else _COPIED_COLUMNS
    least_trees = w.X.shape[1] / most_columns
    if w.n_rows < _LEAST_ROWS_TO_SWEEP or trees.step != 1 or len(trees) < least_trees:
        return 0
    tree_splits = len(forest.splits) // forest.n_trees + 1
    repays = w.n_rows * w.n_trees > _LEAST_TRIPS and w.n_rows * _SPLITS_PER_ROW >= tree_splits
    # Out-of-bag rows are walked during a fit, which must not leave a larger model behind.
    if repays and len(trees) == forest.n_trees and w.in_bag is None:
        keep_linked(forest, w.X, n_threads)
    if is_kept(forest, w.X):
        return len(trees)
    n_groups = -(-len(trees) // max(_LINKED_SPLITS // tree_splits, n_threads))
    group_trees = -(-len(trees) // n_groups)
    return group_trees if repays and group_trees >= least_trees else 0


def _sweep_all(w: Walk, forest: Forest, trees: range, group_trees: int, n_threads: int) -> None:
    by_tree = {name: x for name in ("leaves", "in_bag") if (x := getattr(w, name)) is not None}
    for group in spans(len(trees), group_trees):
        linked = link(forest, trees[group], w.X, n_threads)
        w.nodes, w.node_start, w.child_bits = linked[:3]
        w.first_tree, w.n_trees = trees[group.start], len(trees[group])
        for name, array in by_tree.items():
            setattr(w, name, array[group])
        w.tile_rows = _tile_rows(w, forest, min(8 * w.width, _MOST_SUM_BYTES))
        task_tiles = -(-_LEAST_TRIPS // (w.tile_rows * w.n_trees))
        tasks = even_spans(w.n_rows, task_tiles * w.tile_rows, n_threads)
        map_in_threads(partial(_sweep, w, linked), tasks, n_threads)


def _sweep(w: Walk, linked: Linked, rows: slice) -> None:
    part, dtype = _part(w, rows), w.nodes.dtype.type
    X = linked.cells(w.X[rows])
    for expects in (linked.expects_levels,) if len(w.level_sets) else (FINITE, MISSING):
        if part.first_row < rows.stop:
            part.X, part.row_stride = X[part.first_row - rows.start :], X.shape[1]
            run(sweep_step(dtype, expects), part)


def _part(w: Walk, rows: slice) -> Walk:
    part = w.copy()
    part.first_row, part.end_row = rows.start, rows.stop
    return part


def _tile_rows(w: Walk, forest: Forest, sum_bytes: int = 0) -> int:
    """Each tree is read once per tile, so big trees want more rows than stay in the cache."""
    wanted = min(_TILE_BYTES_PER_SPLIT * len(forest.splits) // forest.n_trees, _MOST_TILE_BYTES)
    n_rows = max(wanted // w.X[0].nbytes, _CACHED_BYTES // (w.X[0].nbytes + sum_bytes))
    return max(min(n_rows, _MOST_TRIPS // w.n_trees), 1)

"""How votes, or the trees' own losses, change when one cell of a row is replaced.

A party of rows goes down a tree together. Where a donor's value first goes the other way, a
*detour* starts. Then all detours go down together. Neither walk branches on the way that it goes.
Twin of kernels/explain/shuffles.cu.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, choose, prefetch, rint
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Floats,
    Int32Rows,
    Int32s,
    Int64s,
    Struct,
    pointer_as,
    run,
    struct,
)
from gpuforest.engines.cpu.predict.dispatch import apply
from gpuforest.engines.cpu.predict.errors import Ballots, ballots
from gpuforest.engines.cpu.predict.linked import (
    FINITE,
    MISSING,
    ROOT,
    Linked,
    column_in,
    fields_of,
    goes_right,
    is_split,
    leaf_at,
    left_child_in,
    link,
)
from gpuforest.engines.interface import WORD_TREES, Exam, Shuffles
from gpuforest.model.forest import Forest, LeafTable, table_width
from gpuforest.runtime.threads import even_spans, map_in_threads, spans

LINKED_SPLITS = 2**22  # converted at a time
_LINKED_TREES = 256  # and at most so many trees, so that Ctrl-C answers
_TASK_CELLS = 2**17
_TASK_ROWS = (16, 4096)
_PARTY_ROWS = 24  # few enough that their detours stay in the fastest cache
_STRIDE = 3  # steps between two looks at which detours have ended

# A detour is these four halves of two words. All but the node are places in `Shuffling.cells`.
_NODE, _DONOR, _ROW, _OWN = range(4)


@struct
class Shuffling(Struct):
    """Some rows, in some trees."""

    short_loops = True

    nodes: Bytes
    node_start: Int64s
    child_bits: int
    leaf_start: Int64s
    level_sets: Int32s
    table: Ballots
    first_tree: int
    n_trees: int
    voters: Int32Rows
    voters_stride: int
    n_rows: int
    row_cells: int  # the columns, and then the bits of the row's leaf in the current tree
    first_column: int  # of the shuffled ones
    n_columns: int
    n_repeats: int
    cells: Bytes  # in the nodes' type: the rows, and then the donors by (row, column, repeat)
    changes: Floats  # by (row, column, repeat, column of the table)
    departed: Bytes  # by (row, column, repeat), in the current tree
    trips: Int64s  # a node and a row for each of the party
    detours: Int64s
    ended: Int64s  # the detours again, as they end
    # Of an Exam:
    n_outputs: int
    amounts: Floats
    classes: Int32s
    weights: Floats
    unit: float
    own_losses: Int64s  # by row, in the current tree
    totals: Int64s  # by (tree, 2 + variant)


Step = Callable[[Shuffling], None]


def shuffle_votes(
    forest: Forest, table: LeafTable, X: np.ndarray, shuffles: Shuffles, n_threads: int
) -> np.ndarray:
    """Return what each variant adds to the sums of X: float64 (n_rows, variants, width)."""
    n_variants = len(shuffles.columns) * len(shuffles.donors)
    changes = np.zeros((len(X), n_variants, table_width(table)))
    n_workers = min(n_threads, -(-len(X) // _TASK_ROWS[0]))
    tasks = even_spans(len(X), int(np.clip(_TASK_CELLS // n_variants, *_TASK_ROWS)), n_workers)
    # Rows that are close in one tree take the same paths in the others.
    order = np.argsort(apply(forest, X, range(1), n_threads)[0])

    def shuffle_rows(linked: Linked, trees: range, step: Step, span: slice) -> None:
        rows = order[span]
        task = _make_task(forest, table, trees, linked, X, shuffles, rows)
        task.voters, task.changes = np.full(len(rows), -1, np.int32), changes[rows]
        run(step, task)
        changes[rows] = task.changes

    for batch in _linked_batches(forest, X, shuffles, False, n_threads):
        map_in_threads(partial(shuffle_rows, *batch), tasks, n_threads)
    return changes


def tree_losses(
    forest: Forest, table: LeafTable, X: np.ndarray, shuffles: Shuffles, exam: Exam, n_threads: int
) -> np.ndarray:
    """See gpuforest.engines.interface.Engine."""
    n_variants = len(shuffles.columns) * len(shuffles.donors)
    task_words = -(-int(np.clip(_TASK_CELLS // n_variants, *_TASK_ROWS)) // WORD_TREES)
    tasks = even_spans(len(X) // WORD_TREES, task_words, n_threads)
    tallies: SimpleQueue[np.ndarray] = SimpleQueue()  # one for each thread

    def examine(linked: Linked, trees: range, step: Step, words: slice) -> None:
        rows = slice(words.start * WORD_TREES, words.stop * WORD_TREES)
        task, truth = (
            _make_task(forest, table, trees, linked, X, shuffles, rows),
            exam.truth.take(rows),
        )
        task.voters, task.voters_stride = exam.takers[:, rows], len(X)
        setattr(task, "classes" if truth.n_classes else "amounts", truth.values)
        task.n_outputs, task.weights, task.unit = truth.values.shape[1], truth.weights, exam.unit
        task.own_losses = np.empty(task.n_rows, np.int64)
        try:
            task.totals = tallies.get_nowait()
        except Empty:
            task.totals = np.zeros((forest.n_trees, 2 + n_variants), np.int64)
        run(step, task)
        tallies.put(task.totals)

    for batch in _linked_batches(forest, X, shuffles, True, n_threads):
        map_in_threads(partial(examine, *batch), tasks, n_threads)
    return reduce(np.add, (tallies.get() for _ in range(tallies.qsize())))


def _linked_batches(
    forest: Forest, X: np.ndarray, shuffles: Shuffles, is_exam: bool, n_threads: int
) -> Iterator[tuple[Linked, range, Step]]:
    has_missing = bool(np.isnan(X.min()) or np.isnan(shuffles.donors.min()))
    expects = MISSING if has_missing else FINITE
    for trees in _batches(forest):
        linked = link(forest, trees, X, n_threads)
        expects = linked.expects_levels if len(forest.level_sets) else expects
        dtype: type = linked.nodes.dtype.type
        yield linked, trees, _shuffle_step(dtype, expects, is_exam)


def _batches(forest: Forest) -> Iterator[range]:
    step = max(LINKED_SPLITS // (int(np.diff(forest.split_start).max()) + 1), 1)
    for trees in spans(forest.n_trees, min(step, _LINKED_TREES)):
        yield range(trees.start, trees.stop)


def _make_task(
    forest: Forest,
    table: LeafTable,
    trees: range,
    linked: Linked,
    X: np.ndarray,
    shuffles: Shuffles,
    rows: np.ndarray | slice,
) -> Shuffling:
    X, columns = linked.cells(X[rows]), slice(shuffles.columns.start, shuffles.columns.stop)
    donors = linked.cells(shuffles.donors[:, rows, columns], columns).transpose(1, 2, 0)
    task = Shuffling(leaf_start=forest.leaf_start, table=ballots(table))
    task.nodes, task.node_start, task.child_bits = linked[:3]
    task.level_sets = np.ascontiguousarray(forest.level_sets)
    task.first_tree, task.n_trees = trees.start, len(trees)
    task.n_rows, task.n_columns, task.n_repeats = donors.shape
    task.row_cells, task.first_column = X.shape[1] + 1, columns.start
    padded = np.pad(X, [(0, 0), (0, 1)])
    task.cells = np.concatenate([padded, donors], axis=None, dtype=linked.nodes.dtype)
    task.departed = np.zeros(donors.size, np.uint8)
    task.trips = np.empty((_PARTY_ROWS, 2), np.int64)
    task.detours, task.ended = np.empty((2, _PARTY_ROWS * donors[0].size + 1, 2), np.int64)
    return task


@cache
def _shuffle_step(dtype: type, expects: int, is_exam: bool) -> Step:
    def shuffle(task: Shuffling) -> None:
        cells = pointer_as(task.cells, dtype)
        for i in range(task.n_trees):
            nodes, end = pointer_as(task.nodes, dtype) + task.node_start[i], 0
            tree = task.first_tree + i
            turn = tree % WORD_TREES if is_exam else 0
            while end < task.n_rows:
                start = end
                n_trips, end = _board(task, tree, start)
                n_detours = _find_departures(task, nodes, cells, n_trips, turn, expects)
                _follow_departures(task, nodes, cells, n_detours, expects)
                if is_exam:
                    _add_own_losses(task, cells, tree, start, end)
                    _add_rises(task, nodes, n_detours, tree)
                else:
                    _move_votes(task, nodes, cells, n_detours, task.leaf_start[tree])

    return shuffle


@inner
def _board(task: Shuffling, tree: int, row: int) -> tuple[int, int]:
    """Start a party from this row on. Return its size, and the next row."""
    voters, n = task.voters + tree // WORD_TREES * task.voters_stride, 0
    while n < _PARTY_ROWS and row < task.n_rows:
        task.trips[2 * n], task.trips[2 * n + 1] = ROOT, row
        n += voters[row] >> tree % WORD_TREES & 1
        row += 1
    return n, row


@inner
def _find_departures(
    task: Shuffling, nodes: Any, cells: Any, n_moving: int, turn: int, expects: int
) -> int:
    trips, departed, level_sets, bits = task.trips, task.departed, task.level_sets, task.child_bits
    row_cells, n_columns, n_repeats = task.row_cells, task.n_columns, task.n_repeats
    first_donor, first_column, detours = task.n_rows * row_cells, task.first_column, task.detours
    n_detours = 0
    while n_moving:
        n, n_moving = n_moving, 0
        for i in range(n):
            at, row = trips[2 * i], trips[2 * i + 1]
            fields, own_row = fields_of(nodes, at), row * row_cells
            column, left = column_in(fields, bits), left_child_in(fields, bits)
            if left < at:
                pointer_as(cells + (own_row + row_cells - 1), np.int32)[0] = leaf_at(nodes, at)
                continue
            prefetch(nodes + 2 * left)
            right = goes_right(nodes, at, cells[own_row + column], bits, level_sets, expects)
            trips[2 * n_moving], trips[2 * n_moving + 1] = left + right, row
            n_moving += 1
            if not 0 <= column - first_column < n_columns:
                continue
            first = ((row ^ turn) * n_columns + column - first_column) * n_repeats
            prefetch(task.changes + first * task.table.width)
            head = first_donor + first << 32 | left + 1 - right
            tail = own_row + column << 32 | own_row
            for variant in range(first, first + n_repeats):
                x, gone = cells[first_donor + variant], as_int(departed[variant])
                turns = goes_right(nodes, at, x, bits, level_sets, expects) ^ right
                detours[2 * n_detours], detours[2 * n_detours + 1] = head, tail
                n_detours += turns & ~gone
                departed[variant] = gone | turns
                head += 2**32
    return n_detours


@inner
def _follow_departures(
    task: Shuffling, nodes: Any, cells: Any, n_moving: int, expects: int
) -> None:
    moving, ended, level_sets, bits = task.detours, task.ended, task.level_sets, task.child_bits
    while n_moving:
        for _ in range(_STRIDE):
            for i in range(n_moving):
                detour = pointer_as(moving + 2 * i, np.uint32)
                at = as_int(detour[_NODE])
                fields = fields_of(nodes, at)
                cell = np.uint32(detour[_ROW] + column_in(fields, bits))
                x = cells[choose(cell == detour[_OWN], detour[_DONOR], cell)]
                right = goes_right(nodes, at, x, bits, level_sets, expects)
                detour[_NODE] = at = left_child_in(fields, bits) + right
                prefetch(nodes + 2 * at)
        n, n_moving = n_moving, 0
        for i in range(n):
            head, tail, n_ended = moving[2 * i], moving[2 * i + 1], i - n_moving
            moving[2 * n_moving], moving[2 * n_moving + 1] = head, tail
            ended[2 * n_ended], ended[2 * n_ended + 1] = head, tail
            n_moving += is_split(nodes, head & 2**32 - 1, bits)
        ended = ended + 2 * (n - n_moving)


@inner
def _leaf_loss(task: Shuffling, leaf: int, row: int) -> int:
    table, n_outputs = task.table, task.n_outputs
    loss = 0.0 if table.is_dense else 1.0 * n_outputs
    if table.is_dense:
        for output in range(n_outputs):
            amount = task.amounts[row * n_outputs + output]
            miss = task.unit * (table.values[leaf * n_outputs + output] - amount)
            loss += miss * miss
    elif table.label[leaf] >= 0:
        loss += 1 - 2 * _count_hits(task, row, table.label[leaf])
    else:
        mixed = ~table.label[leaf]
        for entry in range(table.start[mixed], table.start[mixed + 1]):
            share = table.share[entry]
            loss += share * (share - 2 * _count_hits(task, row, table.column[entry]))
    return rint(loss * task.weights[row])


@inner
def _count_hits(task: Shuffling, row: int, column: int) -> int:
    hits = 0
    for cell in range(row * task.n_outputs, (row + 1) * task.n_outputs):
        hits += task.classes[cell] == column
    return hits


@inner
def _add_own_losses(task: Shuffling, cells: Any, tree: int, start: int, end: int) -> None:
    voters = task.voters + tree // WORD_TREES * task.voters_stride
    totals = task.totals + tree * (2 + task.n_columns * task.n_repeats)
    for row in range(start, end):
        if voters[row] >> tree % WORD_TREES & 1:
            leaf = pointer_as(cells + ((row + 1) * task.row_cells - 1), np.int32)[0]
            task.own_losses[row] = _leaf_loss(task, task.leaf_start[tree] + leaf, row)
            totals[0] += rint(task.weights[row])
            totals[1] += task.own_losses[row]


@inner
def _add_rises(task: Shuffling, nodes: Any, n_detours: int, tree: int) -> None:
    first_donor, n_variants = task.n_rows * task.row_cells, task.n_columns * task.n_repeats
    rises, first_leaf = task.totals + (tree * (2 + n_variants) + 2), task.leaf_start[tree]
    row_cells, turn = np.uint32(task.row_cells), tree % WORD_TREES
    for i in range(n_detours):
        detour = pointer_as(task.ended + 2 * i, np.uint32)
        row, donor = as_int(detour[_ROW] // row_cells), as_int(detour[_DONOR]) - first_donor
        loss = _leaf_loss(task, first_leaf + leaf_at(nodes, as_int(detour[_NODE])), row)
        rises[donor - (row ^ turn) * n_variants] += loss - task.own_losses[row]
        task.departed[donor] = 0


@inner
def _move_votes(task: Shuffling, nodes: Any, cells: Any, n_detours: int, first_leaf: int) -> None:
    table, first_donor, departed = task.table, task.n_rows * task.row_cells, task.departed
    own_leaves, ended, all_changes = cells + (task.row_cells - 1), task.ended, task.changes
    is_dense, width, values, labels = table.is_dense, table.width, table.values, table.label
    for i in range(n_detours):
        detour = pointer_as(ended + 2 * i, np.int32)
        before = first_leaf + pointer_as(own_leaves + detour[_ROW], np.int32)[0]
        after = first_leaf + leaf_at(nodes, as_int(detour[_NODE]))
        variant = detour[_DONOR] - first_donor
        changes, departed[variant] = all_changes + variant * width, 0
        if is_dense and width == 1:
            changes[0] += values[after] - values[before]
        elif is_dense:
            for column in range(width):
                changes[column] += values[after * width + column] - values[before * width + column]
        else:
            _move_shares(table, as_int(labels[before]), as_int(labels[after]), changes)


@inner
def _move_shares(table: Ballots, before: int, after: int, changes: Floats) -> None:
    if before | after >= 0:
        moved = 1.0 * (before != after)
        changes[before] -= moved
        changes[after] += moved
    elif before != after:
        _add_shares(table, before, -1.0, changes)
        _add_shares(table, after, 1.0, changes)


@inner
def _add_shares(table: Ballots, label: int, sign: float, changes: Floats) -> None:
    if label >= 0:
        changes[label] += sign
    else:
        for entry in range(table.start[~label], table.start[~label + 1]):
            changes[table.column[entry]] += sign * table.share[entry]

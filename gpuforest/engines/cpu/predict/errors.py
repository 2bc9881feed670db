"""The error of summed votes, by groups of rows. Twin of kernels/predict/errors.cu."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import least
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import (
    Floats,
    Int32Rows,
    Int32s,
    Int64s,
    Struct,
    run,
    struct,
)
from gpuforest.engines.interface import GROUP_ROWS, Truth, Visits, Votes
from gpuforest.model.forest import LeafTable, Shares, table_width
from gpuforest.runtime.threads import map_in_threads, spans

_TRACE_ROWS = 64 * GROUP_ROWS  # per task
_TASK_CELLS = 2**18


@struct
class Ballots(Struct):
    """A LeafTable."""

    is_dense: int
    width: int
    values: Floats
    label: Int32s
    start: Int64s
    column: Int32s
    share: Floats


@struct
class Scored(Struct):
    """The Votes and the Truth of some rows."""

    n_rows: int
    width: int
    sums: Floats
    n_trees: Int32s
    n_outputs: int
    n_classes: int  # over all outputs; 0 in regression
    class_start: Int64s
    classes: Int32s
    amounts: Floats
    weights: Floats
    no_change: Floats  # `width` zeros


@struct
class Trace(Struct):
    scored: Scored
    table: Ballots
    leaves: Int32Rows
    leaves_stride: int
    leaf_start: Int64s
    n_trees: int
    totals: Floats
    errors: Floats  # by row, padded to whole groups
    leaders: Int64s  # by row
    n_scored: Int64s  # by group
    voting_rows: Int64s  # of the current tree,
    voting_leaves: Int64s  # and their leaves or those leaves' labels
    spare: Floats


@struct
class Variants(Struct):
    scored: Scored
    changes: Floats  # (n_rows, n_variants, width)
    n_variants: int
    totals: Floats
    errors: Floats  # (n_variants, GROUP_ROWS)


def ballots(table: LeafTable) -> Ballots:
    if not isinstance(table, Shares):
        return Ballots(is_dense=1, width=table_width(table), values=np.ascontiguousarray(table))
    arrays = map(np.ascontiguousarray, table[:-1])
    return Ballots(width=table.width, **dict(zip(Shares._fields, arrays, strict=False)))


def trace_errors(
    visits: Visits, table: LeafTable, votes: Votes, truth: Truth, n_threads: int
) -> np.ndarray:
    n_trees, n_rows = visits.leaves.shape
    totals = np.empty((_count_groups(n_rows), n_trees, 2))
    shared_table = ballots(table)

    def trace(rows: slice) -> None:
        room = GROUP_ROWS * _count_groups(rows.stop - rows.start)
        job = Trace(scored=_scored(votes, truth, rows), table=shared_table, n_trees=n_trees)
        job.leaves, job.leaves_stride = visits.leaves[:, rows], n_rows
        job.leaf_start, job.totals = visits.leaf_start, totals[rows.start // GROUP_ROWS :]
        job.errors, job.spare = np.zeros((2, room))
        job.leaders, job.n_scored, job.voting_rows, job.voting_leaves = np.zeros((4, room), "i8")
        run(_trace, job)

    map_in_threads(trace, spans(n_rows, _TRACE_ROWS), n_threads)
    return totals


def sum_errors(
    votes: Votes, truth: Truth, changes: np.ndarray | None, n_threads: int
) -> np.ndarray:
    """`changes`, float64 (n_rows, variants, width), is added to the sums."""
    n_rows, width = votes.sums.shape
    n_variants = 1 if changes is None else changes.shape[1]
    totals = np.empty((_count_groups(n_rows), n_variants))

    def score(rows: slice) -> None:
        job = Variants(scored=_scored(votes, truth, rows), n_variants=n_variants)
        job.changes = np.zeros_like(votes.sums[rows]) if changes is None else changes[rows]
        job.totals = totals[rows.start // GROUP_ROWS :]
        job.errors = np.empty((n_variants, GROUP_ROWS))
        run(_score_variants, job)

    task_rows = GROUP_ROWS * _count_groups(max(_TASK_CELLS // (n_variants * width), 1))
    map_in_threads(score, spans(n_rows, task_rows), n_threads)
    return totals


def _count_groups(n_rows: int) -> int:
    return -(-n_rows // GROUP_ROWS)


def _scored(votes: Votes, truth: Truth, rows: slice) -> Scored:
    votes, truth = votes.take(rows), truth.take(rows)
    n_rows, width = votes.sums.shape
    scored = Scored(n_rows=n_rows, width=width, no_change=np.zeros(width), **votes._asdict())
    scored.n_outputs, scored.n_classes = truth.values.shape[1], sum(truth.n_classes)
    scored.class_start = np.cumsum([0, *truth.n_classes], dtype=np.int64)
    setattr(scored, "classes" if truth.n_classes else "amounts", truth.values)
    scored.weights = np.ones(n_rows) if truth.weights is None else truth.weights
    return scored


@inner
def pairwise_sum(terms: Floats, spare: Floats) -> float:
    """Add a group's terms: neighbours first, then pairs of them. `spare` may be `terms`."""
    for i in range(GROUP_ROWS // 4):
        four = terms + 4 * i
        spare[i] = (four[0] + four[1]) + (four[2] + four[3])
    low = (spare[0] + spare[1]) + (spare[2] + spare[3])
    return low + ((spare[4] + spare[5]) + (spare[6] + spare[7]))


@inner
def row_error(s: Scored, row: int, changes: Floats) -> float:
    sums, n_trees, error = s.sums + row * s.width, s.n_trees[row], 0.0
    for output in range(s.n_outputs):
        cell = row * s.n_outputs + output
        if s.n_classes == 0:
            miss = (sums[output] + changes[output]) / n_trees - s.amounts[cell]
            error += miss * miss
            continue
        extra = s.n_classes + output
        smoothing = sums[extra] + changes[extra] if s.width > s.n_classes else 0.0
        leader, highest = 0, -np.inf
        for column in range(s.class_start[output], s.class_start[output + 1]):
            share = (sums[column] + changes[column] + smoothing) / n_trees
            if share > highest:
                leader, highest = column, share
        if leader != s.classes[cell]:
            error = 1.0
    return error


def _score_variants(job: Variants) -> None:
    s, n_variants, errors = job.scored, job.n_variants, job.errors
    for first in range(0, s.n_rows, GROUP_ROWS):
        for cell in range(n_variants * GROUP_ROWS):
            errors[cell] = 0.0
        for row in range(first, least(first + GROUP_ROWS, s.n_rows)):
            for variant in range(n_variants if s.n_trees[row] else 0):
                error = row_error(s, row, job.changes + (row * n_variants + variant) * s.width)
                errors[variant * GROUP_ROWS + row - first] = error * s.weights[row]
        for variant in range(n_variants):
            terms = errors + variant * GROUP_ROWS
            job.totals[first // GROUP_ROWS * n_variants + variant] = pairwise_sum(terms, terms)


def _trace(job: Trace) -> None:
    s = job.scored
    # Sums only rise, so one output's leader can be followed without a search.
    n_followed = s.n_classes if s.n_outputs == 1 else 0
    for row in range(s.n_rows):
        for column in range(n_followed):
            _challenge(job, row, column)
        if s.n_trees[row]:
            job.errors[row] = _current_error(job, row, n_followed)
            job.n_scored[row // GROUP_ROWS] += 1
    for tree in range(job.n_trees):
        for i in range(_list_votes(job, tree)):
            row = job.voting_rows[i]
            _add_vote(job, row, job.voting_leaves[i], n_followed)
            job.n_scored[row // GROUP_ROWS] += s.n_trees[row] == 0
            s.n_trees[row] += 1
            job.errors[row] = _current_error(job, row, n_followed)
        for group in range((s.n_rows + GROUP_ROWS - 1) // GROUP_ROWS):
            total = job.totals + 2 * (group * job.n_trees + tree)
            total[0] = pairwise_sum(job.errors + group * GROUP_ROWS, job.spare)
            total[1] = job.n_scored[group]


@inner
def _list_votes(job: Trace, tree: int) -> int:
    leaves, first_leaf = job.leaves + tree * job.leaves_stride, job.leaf_start[tree]
    rows, found, n = job.voting_rows, job.voting_leaves, 0
    for row in range(job.scored.n_rows):
        rows[n], found[n] = row, first_leaf + leaves[row]
        n += leaves[row] >= 0
    for i in range(0 if job.table.is_dense else n):
        found[i] = job.table.label[found[i]]
    return n


@inner
def _add_vote(job: Trace, row: int, leaf_or_label: int, n_followed: int) -> None:
    table = job.table
    sums = job.scored.sums + row * table.width
    if table.is_dense:
        for column in range(table.width):
            sums[column] += table.values[leaf_or_label * table.width + column]
    elif leaf_or_label >= 0:
        sums[leaf_or_label] += 1.0
        _challenge(job, row, leaf_or_label)
    else:
        for entry in range(table.start[~leaf_or_label], table.start[~leaf_or_label + 1]):
            sums[table.column[entry]] += table.share[entry]
            if table.column[entry] < n_followed:
                _challenge(job, row, table.column[entry])


@inner
def _challenge(job: Trace, row: int, column: int) -> None:
    sums, leader = job.scored.sums + row * job.scored.width, job.leaders[row]
    wins = (sums[column] > sums[leader]) | ((sums[column] == sums[leader]) & (column < leader))
    job.leaders[row] = leader + wins * (column - leader)


@inner
def _current_error(job: Trace, row: int, n_followed: int) -> float:
    if n_followed:
        return 1.0 * (job.leaders[row] != job.scored.classes[row])
    return row_error(job.scored, row, job.scored.no_change)

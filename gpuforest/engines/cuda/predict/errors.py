"""The error of a forest on the device: after each tree, and with a column shuffled."""

from collections.abc import Callable

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.predict.derived import trees_struct
from gpuforest.engines.cuda.predict.streamed import tree_runs, visited_table
from gpuforest.engines.cuda.predict.visits import visited_struct
from gpuforest.engines.cuda.runtime.arrays import rows_struct, type_name, upload
from gpuforest.engines.cuda.runtime.launch import THREADS, CStruct, Program, blocks_for, program
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.runtime.watchdog import GATHER, WALK, WALK_STEPS, even_launches
from gpuforest.engines.interface import GROUP_ROWS, WORD_TREES, Exam, Shuffles, Truth, Visits, Votes
from gpuforest.model.forest import Array, Forest, LeafTable, Shares, table_width

SHUFFLE_THREADS = 512
VARIANT_BYTES = 32 * 1024  # of a block's donors and marks
STAGED_BYTES = 24 * 1024  # of a block's rows; wider ones are read from global memory


def errors_program() -> Program:
    return program("predict/errors.cu")


def shuffles_program(dtype: np.dtype) -> Program:
    return program("explain/shuffles.cu", VALUE=type_name(dtype))


def trace_errors(
    visits: Visits, table: LeafTable, votes: Votes, truth: Truth, tuning: Tuning
) -> Array:
    visits, table = visited_table(visits, table, tuning)
    kernels, (n_trees, n_rows) = errors_program(), visits.leaves.shape
    job, parts = (_table_struct(kernels, table), *_scored(votes, truth)), []
    scored = 1 if len(truth.n_classes) == 1 else table_width(table)  # else it follows the leader
    for trees in even_launches(n_trees, max(n_rows, 1) * (4 + 2 * scored) * GATHER):
        some = Visits(visits.leaves[trees], visits.leaf_start[trees])
        parts.append(cp.empty((blocks_for(n_rows, GROUP_ROWS), len(some.leaves), 2)))
        kernels.launch_each("trace_errors", n_rows, visited_struct(kernels, some), *job, parts[-1])
    return parts[0] if len(parts) == 1 else cp.concatenate(parts, axis=1)


def sum_errors(votes: Votes, truth: Truth, changes: Array | None = None) -> Array:
    n_rows, n_variants = len(votes.sums), 1 if changes is None else len(changes)
    totals = cp.empty((blocks_for(n_rows, GROUP_ROWS), n_variants))
    row_blocks = blocks_for(n_rows, THREADS)
    by_column = None if changes is None else changes.transpose(0, 2, 1)
    arguments = (*_scored(votes, truth), by_column, n_variants, row_blocks, totals)
    errors_program().launch("sum_errors", row_blocks * n_variants, *arguments)
    return totals


def shuffle_votes(
    forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles, tuning: Tuning
) -> Array:
    """Return what each variant adds to the sums of X: (variants, n_rows, width), rows innermost."""
    n_variants = len(shuffles.columns) * len(shuffles.donors)
    changes = cp.zeros((n_variants, table_width(table), len(X)))
    _launch_shuffles("shuffle_votes", forest, table, X, shuffles, lambda word: changes, tuning)
    return changes.transpose(0, 2, 1)


def tree_losses(
    forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles, exam: Exam, tuning: Tuning
) -> Array:
    width, truth = 2 + len(shuffles.columns) * len(shuffles.donors), exam.truth
    totals = cp.zeros((forest.n_trees, width), np.uint64)

    def exam_struct(word: int) -> CStruct:
        return shuffles_program(X.dtype).struct(
            "Exam",
            takers=exam.takers[word],
            amounts=None if truth.n_classes else truth.values,
            classes=truth.values if truth.n_classes else None,
            weights=truth.weights,
            totals=totals[word * WORD_TREES :],
            unit=exam.unit,
            n_outputs=truth.values.shape[1],
            width=width,
        )

    _launch_shuffles("tree_losses", forest, table, X, shuffles, exam_struct, tuning)
    return totals.view(np.int64)


def _launch_shuffles(
    kernel: str,
    forest: Forest,
    table: LeafTable,
    X: Array,
    shuffles: Shuffles,
    last_argument: Callable[[int], object],
    tuning: Tuning,
) -> None:
    """Launch the kernel for each word of trees."""
    kernels, n_repeats, columns = shuffles_program(X.dtype), len(shuffles.donors), shuffles.columns
    column_bytes = 32 * n_repeats * (X.itemsize + 4)
    column_blocks = blocks_for(len(columns), max(VARIANT_BYTES // column_bytes, 1))
    block_columns = blocks_for(len(columns), column_blocks)
    row_bytes = 32 * X.shape[1] * X.itemsize
    staged = row_bytes <= STAGED_BYTES
    shared = row_bytes * staged + block_columns * column_bytes + 32 * WORD_TREES * 4
    blocks = blocks_for(len(X), 32) * column_blocks
    rows = rows_struct(kernels, X)
    job = kernels.struct(
        "Shuffles",
        donors=shuffles.donors,
        n_repeats=n_repeats,
        first_column=columns.start,
        n_columns=len(columns),
        block_columns=block_columns,
        staged=staged,
    )
    # A row leaves its path only for a column on it. It then walks again, and moves its vote.
    departures = n_repeats * min(block_columns, WALK_STEPS)
    row_cycles = WALK + departures * (WALK / 2 + GATHER * table_width(table))
    block_cycles = 32 * min(forest.n_trees, WORD_TREES) * row_cycles
    for run in tree_runs(forest, table, range(forest.n_trees), tuning, WORD_TREES):
        votes = _table_struct(kernels, run.table)
        for first in run.trees[::WORD_TREES]:
            trees = trees_struct(kernels, run.forest, run.trees[first : first + WORD_TREES])
            word = (run.place.start + first) // WORD_TREES
            arguments = (rows, trees, votes, job, last_argument(word))
            for part in even_launches(blocks, block_cycles):
                size = part.stop - part.start
                kernels.launch(
                    kernel, size, *arguments, part.start, threads=SHUFFLE_THREADS, shared=shared
                )


def _table_struct(kernels: Program, table: LeafTable) -> CStruct:
    if isinstance(table, Shares):
        return kernels.struct("LeafTable", values=None, **table._asdict())
    absent = dict.fromkeys(Shares._fields[:-1])
    return kernels.struct("LeafTable", values=table, **absent, width=table.shape[1])


def _scored(votes: Votes, truth: Truth) -> tuple[CStruct, CStruct]:
    kernels, (n_rows, width), n_classes = errors_program(), votes.sums.shape, truth.n_classes
    return kernels.struct("Votes", **votes._asdict(), width=width, n_rows=n_rows), kernels.struct(
        "Truth",
        amounts=None if n_classes else truth.values,
        classes=truth.values if n_classes else None,
        class_start=upload(np.cumsum([0, *n_classes], dtype=np.int32)) if n_classes else None,
        weights=truth.weights,
        n_outputs=truth.values.shape[1],
    )

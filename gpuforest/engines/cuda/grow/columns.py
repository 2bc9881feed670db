"""A column-major copy of the codes, for nodes that hold so many rows that they share sectors."""

from typing import NamedTuple

import cupy as cp

from gpuforest.engines.cuda.grow.variant import GrowthProblem
from gpuforest.engines.cuda.runtime.memory import has_bytes
from gpuforest.engines.problem import MAX_ROWS
from gpuforest.model.forest import Array

FETCH_BYTES = 64  # the least that the GPU reads from its memory
ROOM = 8  # times their size must be free


class DenseColumns(NamedTuple):
    codes: Array | None = None  # (n_columns, n_rows)
    dense_rows: int = MAX_ROWS  # nodes with more rows read them


def copy_columns(problem: GrowthProblem) -> DenseColumns:
    codes, draws, tuning = problem.codes.codes, problem.rule.max_features, problem.tuning
    if not problem.stages_codes or codes.nbytes < tuning.cached_bytes:
        return DenseColumns()
    pieces = max(codes.strides[0] / FETCH_BYTES, 1)
    row_fetches = pieces * (1 - (1 - 1 / pieces) ** draws)
    column_fetches = draws * len(codes) * codes.itemsize / FETCH_BYTES
    dense_rows = int(column_fetches / row_fetches * tuning.dense_percent / 100)
    if dense_rows > len(codes) // 2 or not has_bytes(ROOM * codes.nbytes):
        return DenseColumns()
    return DenseColumns(cp.ascontiguousarray(codes[:, : len(problem.codes.n_levels)].T), dense_rows)

"""Set up a Grower for a sparse table."""

import mmap

import numpy as np

from gpuforest.engines.cpu.compiler.lanes import LANES
from gpuforest.engines.cpu.grow.sparse.rows import look_up_block, part_cells, place_rows
from gpuforest.engines.cpu.grow.sparse.search import search_rounds
from gpuforest.engines.cpu.grow.sparse.tallies import search_found
from gpuforest.engines.cpu.grow.state import Grower, SparseCodeTable
from gpuforest.engines.cpu.objectives.parts import GrowthStep
from gpuforest.engines.problem import Codes, Rule

# About what it takes, in nanoseconds, to draw a column and to go through one of its cells,
_DRAW_COST, _COLUMN_CELL_COST = 2.0, 0.6
_USED_COLUMN_COST = 5.0  # what that adds if it has any,
_ROW_COST, _ROW_CELL_COST = 8.0, 2.0  # and to list a row and one of its cells


def set_sparse_table(table: SparseCodeTable, codes: Codes, rule: Rule) -> None:
    X, table.zeros, by_row, by_column = codes.codes
    table.row_start, table.columns, table.row_codes = by_row
    table.column_start, table.rows, table.column_codes = by_column
    orders = codes.ordering.orders if codes.ordering else ()
    table.is_categorical = codes.n_levels > 0
    table.is_categorical[[order.column for order in orders]] = True
    table.ones = np.ones(X.shape[0] * rule.limits_rows, np.int64)
    n_used = np.count_nonzero(by_column.start[1:] > by_column.start[:-1])
    cells = _USED_COLUMN_COST * n_used + _COLUMN_CELL_COST * X.nnz
    table.round_cost = rule.max_features * (_DRAW_COST + cells / X.shape[1])
    table.row_cost = _ROW_COST + _ROW_CELL_COST * X.nnz / X.shape[0]


def sparse_steps(table: SparseCodeTable) -> dict[str, GrowthStep | None]:
    """Return the steps to add or replace. Only categories need those of a dense table."""
    steps = {"search_rounds": search_rounds, "search_found": search_found}
    steps |= {"place_rows": place_rows, "part_cells": part_cells}
    if table.is_categorical.any():
        return {**steps, "look_up_block": look_up_block}
    return {**steps, **dict.fromkeys(["search", "draw_cuts", "score_rows"])}


def make_room_for_cells(g: Grower, n_rows: int) -> None:
    """Pages that stay untouched take no memory, and only small nodes list their cells."""
    n_stored, n_drawn = int(g.sparse.row_start[-1]), g.rule.max_features
    found = dict.fromkeys(["places", "codes", "lanes", "slots", "tallies"], LANES * n_rows)
    found |= dict.fromkeys(["listed_columns", "listed_codes", "listed_places", "links"], n_stored)
    found |= dict.fromkeys(["draws", "walking", "homes"], max(n_stored, n_drawn))
    g.reserve(_in_small_pages, found=found | {"place_of": g.table.n_rows}, best={"places": n_rows})
    by_lane = ["columns", "starts", "zero_slots", "zero_tallies", "used_buckets"]
    g.found.reserve(np.zeros, heads=n_drawn, **dict.fromkeys(by_lane, LANES))


def _in_small_pages(n_bytes: int, dtype: type) -> np.ndarray:
    """NumPy would ask for huge pages, and each array that is barely used would then take 2 MiB."""
    return np.frombuffer(mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY), dtype)

"""Splits on an order of categories: as the growers leave them, and as the model holds them."""

from types import ModuleType

import numpy as np

from gpuforest.engines.orders import stored_starts
from gpuforest.engines.problem import Ordering
from gpuforest.model.forest import (
    CATEGORICAL,
    COLUMN_MASK,
    MISSING_LEFT,
    ORDER_HEADER,
    ORDERED,
    PLACES,
    SET_BYTES,
    Array,
    starts_of,
)


def attach_orders(
    splits: Array,
    sizes: np.ndarray,
    level_sets: Array,
    ordering: Ordering,
    stored: Array,
    xp: ModuleType,
) -> Array:
    """Rewrite the splits on orders in place. Return level sets: each tree's orders, then its sets.

    The splits are those of some trees of these sizes, and `stored` is their TreeOrders.stored.
    """
    n_columns, (n_trees, n_stored, _) = len(ordering.choice_start) - 1, stored.shape
    tests, thresholds = splits[:, 2], splits.view(np.float64)[:, 0]
    split_start = xp.asarray(np.cumsum([0, *sizes]))
    on_sets = xp.flatnonzero(tests & np.uint32(CATEGORICAL) != 0)
    first_row = xp.arange(n_trees) * n_stored + xp.searchsorted(on_sets, split_start[:-1])
    set_rows = xp.arange(len(on_sets)) + n_stored * xp.searchsorted(split_start, on_sets, "right")
    rows = xp.empty((n_trees * n_stored + len(on_sets), SET_BYTES // 4), np.uint32)
    rows[first_row[:, None] + xp.arange(n_stored)] = stored
    rows[set_rows], thresholds[on_sets] = level_sets, set_rows

    on_orders = xp.flatnonzero(tests & np.uint32(COLUMN_MASK) >= n_columns)
    test = tests[on_orders]
    order = (test & np.uint32(COLUMN_MASK)).astype(np.int64) - n_columns
    row = xp.asarray(stored_starts(ordering.orders))[order]
    row += first_row[xp.searchsorted(split_start[1:], on_orders, "right")] if n_trees > 1 else 0
    cut = xp.floor(xp.minimum(thresholds[on_orders], PLACES - 1))
    thresholds[on_orders] = row + cut / PLACES
    marks = np.array([one.column | CATEGORICAL | ORDERED for one in ordering.orders], np.uint32)
    tests[on_orders] = xp.asarray(marks)[order] | _missing_flags(rows, row, cut, test, xp)
    return rows


def place_missing(splits: Array, level_sets: Array, xp: ModuleType) -> None:
    """Set the side of missing values at the ordered splits anew, after their orders changed."""
    on_orders = xp.flatnonzero(splits[:, 2] & np.uint32(ORDERED) != 0)
    test, threshold = splits[:, 2][on_orders], splits.view(np.float64)[:, 0][on_orders]
    row = threshold.astype(np.int64)
    flags = _missing_flags(level_sets, row, (threshold - row) * PLACES, test, xp)
    splits[:, 2][on_orders] = test & np.uint32(MISSING_LEFT - 1) | flags


def _missing_flags(level_sets: Array, row: Array, cut: Array, test: Array, xp: ModuleType) -> Array:
    """In an order by mean, missing is one more category, whose place is the table's first."""
    first_place = level_sets.view(np.uint8)[:, ORDER_HEADER][row]
    left = xp.where(level_sets[:, 0][row] == 0, first_place <= cut, test >= MISSING_LEFT)
    return left * np.uint32(MISSING_LEFT)


def going_left(level_sets: np.ndarray, splits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return whether each code goes left at its split, on a column of categories of a host forest.

    splits: of dtype SPLIT, one for all codes or one for each. Code 0 is missing.
    """
    thresholds, tests, codes = np.broadcast_arrays(splits["threshold"], splits["test"], codes)
    left = codes - 1 <= thresholds  # where the categories have a declared order
    on_set = tests & (CATEGORICAL | ORDERED) == CATEGORICAL
    words = level_sets[thresholds[on_set].astype(np.int64), codes[on_set] >> 5]
    left[on_set] = words >> (codes[on_set] & 31) & 1
    on_order = tests & ORDERED != 0
    row, cut = np.divmod((thresholds[on_order] * PLACES).astype(np.int64), PLACES)
    multiplier, code = level_sets[row, 0], codes[on_order].astype(np.int64)
    in_table = row * SET_BYTES + ORDER_HEADER + np.where(multiplier, 0, code)
    by_table = level_sets.view(np.uint8).ravel()[in_table]
    left[on_order] = np.where(multiplier, code * multiplier & level_sets[row, 1], by_table) <= cut
    return np.where(codes, left, tests >= MISSING_LEFT)


def order_rows(level_sets: Array, rows: Array) -> Array:
    """Return the number of rows of each order that begins at one of these."""
    table_bytes = level_sets[:, 1][rows].astype(np.int64) * (level_sets[:, 0][rows] == 0)
    return (ORDER_HEADER + table_bytes + (SET_BYTES - 1)) // SET_BYTES


def used_level_sets(splits: Array, level_sets: Array, xp: ModuleType) -> Array:
    """Return the sets and orders that these splits use, and point the splits there, in place."""
    if not len(level_sets):
        return level_sets
    categorical = xp.flatnonzero(splits[:, 2] & np.uint32(CATEGORICAL))
    thresholds = splits.view(np.float64)[:, 0]
    rows, lengths = thresholds[categorical].astype(np.int64), xp.zeros(len(level_sets), np.int64)
    is_order = splits[:, 2][categorical] & np.uint32(ORDERED) != 0
    lengths[rows] = xp.where(is_order, order_rows(level_sets, rows), 1)
    start = starts_of(lengths, xp)
    thresholds[categorical] -= rows - start[rows]
    places = xp.arange(int(start[-1]))
    first = xp.searchsorted(start, places, "right") - 1
    return level_sets[first + places - start[first]]

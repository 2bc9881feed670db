"""The trees in a model file. Reading checks all that any kernel assumes of them."""

from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest.engines.interface import FULL_HEIGHT
from gpuforest.engines.objectives import Objective
from gpuforest.engines.order_splits import order_rows
from gpuforest.engines.problem import MAX_LEVELS, MAX_ROWS
from gpuforest.inputs import Schema
from gpuforest.model.forest import (
    CATEGORICAL,
    COLUMN_MASK,
    MAX_SET_ROWS,
    MISSING_LEFT,
    ORDERED,
    PLACES,
    SPLIT,
    SPLIT_MEDIANS,
    Forest,
    LeafTable,
    Shares,
)
from gpuforest.model.quantiles import LEVEL_STEPS, Quantiles
from gpuforest.storage.fields import (
    LARGEST,
    SMALLEST,
    Fields,
    narrowed,
    packed,
    rises_in_runs,
    starts_of,
)

_CHECKED_SPLITS = 2**15  # at a time, unless one tree has more: the work then stays in the cache
_KIND = CATEGORICAL | ORDERED
_MIXED = 0  # as a leaf's class
_FULL_SHARE = 1 + 1e-6  # pruning blends shares, and may round past 1


def describe_forest(forest: Forest) -> dict[str, Any]:
    splits = forest.splits.view(SPLIT)[:, 0]
    ordered, categorical = (splits["test"] & bit != 0 for bit in (ORDERED, CATEGORICAL))
    has_orders = ordered.any() or len(forest.level_sets) > np.count_nonzero(categorical)
    # Without orders, the sets are in the order of their splits, and need no row numbers.
    implied = categorical & (not has_orders)
    described = {
        "n_splits": narrowed(np.diff(forest.split_start)),
        "left_splits": narrowed(splits["left_splits"]),
        "column": narrowed(splits["test"] & COLUMN_MASK),
        "threshold": np.where(implied, 0.0, splits["threshold"]),
        "missing_left": packed(splits["test"] >= MISSING_LEFT),
        "level_sets": forest.level_sets,
        "leaf_rows": narrowed(forest.leaf_rows),
        "leaf_weight": narrowed(forest.leaf_weight),
    }
    if has_orders:
        described["ordered"] = packed(ordered)
    table = forest.values
    if not isinstance(table, Shares):
        return described | {"leaf_mean": table, "leaf_deviation": forest.leaf_deviation}
    return described | {
        "leaf_class": narrowed(np.maximum(table.label + 1, _MIXED)),
        "n_entries": narrowed(np.diff(table.start)),
        "entry_class": narrowed(table.column),
        "entry_share": table.share,
    }


def read_forest(
    fields: Fields, schema: Schema, objective: Objective, n_outputs: int, n_classes: tuple[int, ...]
) -> Forest:
    split_start = starts_of(fields.integers("n_splits", (None,), 0, MAX_ROWS - 1))
    fields.check(len(split_start) > 1, "n_splits", "lists no tree")
    splits, level_sets = _read_splits(fields, split_start, schema)
    n = len(splits) + len(split_start) - 1
    rows = fields.integers("leaf_rows", (n,), 1, MAX_ROWS).astype(np.int32)
    weight = fields.reals("leaf_weight", (n,), SMALLEST, LARGEST).astype(np.float64)
    values: LeafTable
    if objective.has_sparse_leaves:
        deviation, values = np.empty(0, np.float32), _read_shares(fields, n, n_classes)
    else:
        deviation = _read_deviations(fields, n, objective.deviation_dtype(n_outputs))
        values = fields.reals("leaf_mean", (n, n_outputs), -LARGEST, LARGEST).astype(np.float64)
    return Forest(split_start, splits, level_sets, rows, weight, deviation, values)


def _read_deviations(fields: Fields, n_leaves: int, dtype: np.dtype) -> np.ndarray:
    if not dtype.shape:
        return fields.reals("leaf_deviation", (n_leaves,), 0, np.inf).astype(dtype)
    table = fields.reals("leaf_deviation", (n_leaves, *dtype.shape), -LARGEST, LARGEST)
    fields.check((table[:, :SPLIT_MEDIANS] >= 0).all(), "leaf_deviation", "has a negative error")
    return table.astype(dtype.base)


def _read_splits(
    fields: Fields, split_start: np.ndarray, schema: Schema
) -> tuple[np.ndarray, np.ndarray]:
    n = int(split_start[-1])
    left_splits = fields.integers("left_splits", (n,), 0, MAX_ROWS)
    fields.check(forms_trees(left_splits, split_start), "left_splits", "does not describe trees")
    column = fields.integers("column", (n,), 0, schema.n_columns - 1)
    missing_left = fields.flags("missing_left", n)
    test = missing_left * np.uint32(MISSING_LEFT)
    test |= column.astype(np.uint32, copy=False)
    has_levels = schema.n_levels > 0
    categorical = np.flatnonzero(has_levels[column]) if has_levels.any() else np.empty(0, np.intp)
    test[categorical] |= np.uint32(CATEGORICAL)

    words = np.empty((n, 4), np.uint32)
    splits = words.view(SPLIT)[:, 0]
    splits["threshold"] = fields.reals("threshold", (n,), -LARGEST, np.inf)
    splits["test"], splits["left_splits"] = test, left_splits
    if fields.has("ordered"):
        splits["test"] |= fields.flags("ordered", n) * np.uint32(ORDERED)
        fields.check(not (splits["test"] & _KIND == ORDERED).any(), "ordered", "marks a number")
    else:
        splits["threshold"][categorical] = np.arange(len(categorical))
    n_sets = None if fields.has("ordered") else len(categorical)
    level_sets = fields.integers("level_sets", (n_sets, 8), 0, 2**32 - 1).astype(np.uint32)
    _check_level_sets(fields, splits[categorical], level_sets, schema)
    return words, level_sets


def _check_level_sets(
    fields: Fields, splits: np.ndarray, level_sets: np.ndarray, schema: Schema
) -> None:
    """Check that each of these categorical splits finds a side for every code of its column."""
    thresholds, tests = splits["threshold"], splits["test"]
    inside = (thresholds >= 0) & (thresholds < min(len(level_sets), MAX_SET_ROWS))
    fields.check(inside.all(), "threshold", "points past the level sets")
    rows, ordered = thresholds.astype(np.int64), tests & ORDERED != 0
    n_levels, first_word = schema.n_levels[tests & COLUMN_MASK], level_sets[rows, 0]
    agree = (first_word & 1 == tests >> 31) & (n_levels <= MAX_LEVELS)
    fields.check((agree | ordered).all(), "level_sets", "contradicts missing_left")
    rows, n_levels, by_table = rows[ordered], n_levels[ordered], first_word[ordered] == 0
    ends = rows + order_rows(level_sets, rows)
    size = level_sets[rows, 1]
    fits = (ends <= len(level_sets)) & np.where(by_table, size > n_levels, size < PLACES)
    fields.check(fits.all(), "level_sets", "holds an order that does not fit its column")


def forms_trees(left_splits: np.ndarray, split_start: np.ndarray) -> bool:
    """Whether each split's left subtree lies inside the split's own, for sizes that are >= 0."""
    batch = np.unique(split_start[:-1] // _CHECKED_SPLITS, return_index=True)[1].tolist()
    return all(
        _nests(left_splits[split_start[a] : split_start[b]], split_start[a:b] - split_start[a])
        for a, b in pairwise([*batch, len(split_start) - 1])
    )


def _nests(left_splits: np.ndarray, roots: np.ndarray) -> bool:
    """Split i's left subtree is the span after i and before past[i]. The spans must not cross.

    If they nest, every span over past[i] is over i too. If not, take the first span that a later
    one sticks out of: all spans over its i reach past its end, and so does that later one.
    """
    n = len(left_splits)
    places = np.arange(n + 1)
    past = places[1:] + left_splits.astype(np.intp)
    if past.max(initial=0) > n:
        return False
    spans_over = places - np.cumsum(np.bincount(past, minlength=n + 1))
    return not spans_over[roots].any() and bool((spans_over[past] <= spans_over[:-1]).all())


def _read_shares(fields: Fields, n_leaves: int, n_classes: tuple[int, ...]) -> Shares:
    width = sum(n_classes)
    highest = width if len(n_classes) == 1 else _MIXED
    stored = fields.integers("leaf_class", (n_leaves,), _MIXED, highest)
    mixed = np.flatnonzero(stored == _MIXED)
    label = stored.astype(np.int32)
    label -= 1
    label[mixed] = ~np.arange(len(mixed), dtype=np.int32)
    start = starts_of(fields.integers("n_entries", (len(mixed),), 1, width))
    n = int(start[-1])
    column = fields.integers("entry_class", (n,), 0, width - 1).astype(np.int32)
    fields.check(rises_in_runs(column, start), "entry_class", "is out of order")
    if len(n_classes) > 1:
        output = np.repeat(np.arange(len(n_classes), dtype=np.int16), n_classes)[column]
        is_new = np.append(True, output[1:] != output[:-1])
        is_new[start[:-1]] = True
        is_full = np.count_nonzero(is_new) == n_leaves * len(n_classes)
        fields.check(is_full, "entry_class", "leaves out an output")
    share = fields.reals("entry_share", (n,), 0, _FULL_SHARE).astype(np.float64)
    return Shares(label, start, column, share, width)


def describe_quantiles(quantiles: Quantiles) -> dict[str, Any]:
    return {
        "targets": quantiles.values,
        "n_steps": narrowed(np.diff(quantiles.start)),
        "step_target": narrowed(quantiles.steps[:, 0]),
        "step_height": quantiles.steps[:, 1],
        "levels": quantiles.levels,
        "fingerprint": quantiles.fingerprint,
    }


def read_quantiles(fields: Fields, n_leaves: int) -> Quantiles:
    values = fields.reals("targets", (None,), -LARGEST, LARGEST).astype(np.float64)
    fields.check((values[1:] > values[:-1]).all(), "targets", "is out of order")
    start = starts_of(fields.integers("n_steps", (n_leaves,), 1, MAX_ROWS))
    n = int(start[-1])
    rank = fields.integers("step_target", (n,), 0, min(len(values), MAX_ROWS) - 1)
    fields.check(rises_in_runs(rank, start), "step_target", "is out of order")
    height = fields.integers("step_height", (n,), 0, FULL_HEIGHT)
    fields.check(rises_in_runs(height, start, np.greater_equal), "step_height", "is out of order")
    fields.check((height[start[1:] - 1] == FULL_HEIGHT).all(), "step_height", "stops short")
    levels = fields.reals("levels", (None,), -1, 0.5).astype(np.float64)
    fields.check(len(levels) in (0, LEVEL_STEPS + 1), "levels", "has the wrong shape")
    steps = np.empty((n, 2), np.uint32)
    steps[:, 0], steps[:, 1] = rank, height
    fingerprint = (
        fields.number("fingerprint", int, 0, 2**32 - 1) if fields.has("fingerprint") else None
    )
    return Quantiles(values, start, steps, levels, fingerprint)

"""Bringing a forest that stays on the host to the device, a run of trees at a time."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuforest.engines.cuda.runtime.memory import free_bytes
from gpuforest.engines.cuda.runtime.streaming import upload_large
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.interface import Distributions, Visits
from gpuforest.model.forest import (
    CATEGORICAL,
    ORDER_HEADER,
    PLACES,
    SET_BYTES,
    Array,
    Forest,
    LeafTable,
    count_bytes,
    is_on_host,
    move_table,
    shift_level_sets,
    take_leaves,
)
from gpuforest.runtime.threads import spans

RUNS_IN_MEMORY = 4  # which leaves room for a run's packed form, and for the rows and their leaves


class TreeRun(NamedTuple):
    """Some trees that the kernels can read."""

    forest: Forest  # if it was streamed, it has only what a walk reads
    table: LeafTable
    trees: range  # in that forest
    place: slice  # among the trees that were asked for


def tree_runs(
    forest: Forest, table: LeafTable | None, trees: range, tuning: Tuning, multiple: int = 1
) -> Iterator[TreeRun]:
    """Yield the trees in order: all at once if they are on the device, else in such multiples."""
    if not is_on_host(forest.splits) and not is_on_host(table):
        yield TreeRun(forest, table, trees, slice(0, len(trees)))
        return
    held = forest.splits.nbytes + forest.level_sets.nbytes
    held += 0 if table is None else count_bytes(table, move_table)
    tree_bytes = RUNS_IN_MEMORY * held // forest.n_trees + 1
    n_trees = free_bytes(tree_bytes * len(trees)) // tree_bytes
    first = 0
    while first < len(trees):
        step = n_trees if n_trees >= len(trees) - first else max(n_trees // multiple, 1) * multiple
        place = slice(first, min(first + step, len(trees)))
        try:
            yield _take_run(forest, table, trees, place, tuning)
            first = place.stop
        except MemoryError:  # free memory may be in pieces, or shared
            if step <= multiple:
                raise
            n_trees = step // 2


def _take_run(
    forest: Forest, table: LeafTable | None, trees: range, place: slice, tuning: Tuning
) -> TreeRun:
    own, send = trees[place], partial(upload_large, tuning=tuning)
    leaves = slice(*forest.leaf_start[[own.start, own.stop]].tolist())
    votes = None if table is None else take_leaves(table, leaves, send)
    return TreeRun(take_walks(forest, own, tuning), votes, range(len(own)), place)


def take_walks(forest: Forest, trees: range, tuning: Tuning) -> Forest:
    """Return these trees on the device, as a forest with no leaves."""
    start = forest.split_start[trees.start : trees.stop + 1]
    splits = forest.splits[int(start[0]) : int(start[-1])]
    splits = upload_large(splits, tuning) if is_on_host(splits) else splits.copy()
    rows = _set_rows(splits, forest.level_sets)
    if rows.start:
        shift_level_sets(splits, -rows.start)
    level_sets = upload_large(forest.level_sets[rows], tuning)
    return Forest(start - start[0], splits, level_sets, None, None, None, None)


def _set_rows(splits: Array, level_sets: Array) -> slice:
    """Return the run of level sets that holds all that these splits read."""
    if not len(level_sets):
        return slice(0, 0)
    rows = splits.view(np.float64)[:, 0][splits[:, 2] & np.uint32(CATEGORICAL) != 0]
    if not len(rows):
        return slice(0, 0)
    first, last = int(rows.min()), int(rows.max())
    # The last may be an order with a table. If it is a set, this only takes too much.
    multiplier, n_codes = level_sets[last, :2].tolist()
    n_more = 0 if multiplier else (ORDER_HEADER + min(n_codes, PLACES)) // SET_BYTES
    return slice(first, last + 1 + n_more)


def visited_table(visits: Visits, table: LeafTable, tuning: Tuning) -> tuple[Visits, LeafTable]:
    """Return the same visits, and on the device the part of the table that their trees own."""
    if not is_on_host(table):
        return visits, table
    first, last = visits.leaf_start[[0, -1]].tolist()
    leaves = slice(first, last + 1 + max(int(visits.leaves[-1].max()), 0))
    part = take_leaves(table, leaves, partial(upload_large, tuning=tuning))
    return visits._replace(leaf_start=visits.leaf_start - first), part


def visited_steps(
    visits: Visits, leaves: Distributions, tuning: Tuning
) -> Iterator[tuple[Visits, Distributions]]:
    """Yield runs of rows, each with just the leaves that it visits: a quantile needs all trees."""
    if not is_on_host(leaves.steps):
        yield visits, leaves
        return
    reached = visits.leaves.get() + visits.leaf_start[:, None]
    n_steps = int((leaves.start[reached + 1] - leaves.start[reached]).sum())
    needed = RUNS_IN_MEMORY * (12 * reached.size + 8 * n_steps)
    for rows in spans(reached.shape[1], reached.shape[1] * free_bytes(needed) // needed):
        chosen, numbers = np.unique(reached[:, rows].ravel(), return_inverse=True)
        first = leaves.start[chosen]
        sizes = leaves.start[chosen + 1] - first
        start = np.concatenate([[0], np.cumsum(sizes)])
        steps = leaves.steps[np.repeat(first - start[:-1], sizes) + np.arange(start[-1])]
        numbers = upload_large(numbers.astype(np.int32).reshape(len(reached), -1), tuning)
        found = Distributions(upload_large(start, tuning), upload_large(steps, tuning))
        yield Visits(numbers, np.zeros_like(visits.leaf_start)), found

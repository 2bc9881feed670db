"""Breiman's importance: the rise in each tree's own loss, on the rows that it did not draw."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import WORD_TREES, Exam, Shuffles, Truth
from gpuforest.explain.permutation import REPEATS_AT_ONCE, Trial, fetch_donors
from gpuforest.model import visiting
from gpuforest.model.bags import Bags, barred_batches, weighted_rows
from gpuforest.model.forest import COLUMN_MASK, Array
from gpuforest.model.visiting import sorted_by_leaf
from gpuforest.runtime.progress import Progress
from gpuforest.runtime.threads import spans

NOTHING_LEFT_OUT = "No row with any weight is out of bag. Grow more trees, or pass oob=False."
_TOTAL_BITS = 61

# Given a tree, some rows and the leaves that they reach in it, return its score.
TreeScore = Callable[[int, np.ndarray, np.ndarray], float]


class Rises(NamedTuple):
    by_repeat: np.ndarray  # (n_columns, n_repeats): the mean over the trees
    standard_error: np.ndarray  # (n_columns,): of the mean over the trees and the repeats
    loss: float  # the trees' mean, before any shuffle


class _Seating(NamedTuple):
    """The rows that are judged, padded to a multiple of WORD_TREES with seats of no tree."""

    rows: Array  # (n_seats,)
    donors: Array  # (n_repeats, n_seats)
    takers: Array  # as in Exam


def own_loss_rises(
    trial: Trial, all_bags: Sequence[Bags], seeds: Sequence[int], progress: Progress
) -> Rises:
    """The loss is the MSE, or the Brier score: half the squared error of the classes' shares.

    Each seed gives one repeat. `progress` counts up to the number of columns.
    """
    engine, n_trees, n_columns = trial.rows.engine, trial.forest.n_trees, trial.rows.shape[1]
    seating = _seat(trial, all_bags, seeds)
    exam, parts = _set_exam(trial, seating), []
    n_terms = exam.truth.values.shape[1] * (2 if exam.truth.n_classes else 1)
    for part in spans(n_columns, visiting.CHUNK_CELLS // (8 * n_trees * len(seeds))):
        columns, rises = range(n_columns)[part], []
        for repeats in spans(len(seeds), REPEATS_AT_ONCE):
            totals = engine.to_host(_examine(trial, seating, exam, columns, repeats))
            totals = totals[totals[:, 0] > 0]
            if not len(totals):
                raise ValueError(NOTHING_LEFT_OUT)
            means = totals[:, 1:] / (totals[:, :1] * float(n_terms))
            rises.append(means[:, 1:].reshape(len(means), len(columns), -1))
        parts.append(_summarise(np.concatenate(rises, axis=2)))
        progress(len(columns))
    by_repeat, errors = (
        np.concatenate(each) / exam.unit / exam.unit for each in zip(*parts, strict=True)
    )
    return Rises(by_repeat, errors, float(means[:, 0].mean()) / exam.unit / exam.unit)


def own_score_falls(
    trial: Trial,
    all_bags: Sequence[Bags],
    score: TreeScore,
    seeds: Sequence[int],
    progress: Progress,
) -> Rises:
    """Return `own_loss_rises`, from the same shuffles, where the loss is minus a score.

    A tree whose score is undefined, as AUC is on one class, is left out. `progress` counts trees.
    """
    seating, n_columns = _seat(trial, all_bags, seeds), trial.rows.shape[1]
    scores, tested, falls = [], [], []
    for tree in range(trial.forest.n_trees):
        with warnings.catch_warnings(action="ignore"):  # a tree's few rows often lack a class
            before, columns, after = _score_tree(trial, seating, tree, score)
        if np.isfinite(before) and np.isfinite(after).all():
            scores.append(before)
            tested.append(columns)
            falls.append(before - after)
        progress(1)
    if not scores:
        raise ValueError(f"No tree can be scored. {NOTHING_LEFT_OUT}")
    parts = []
    for part in spans(n_columns, visiting.CHUNK_CELLS // (8 * len(scores) * len(seeds))):
        block = np.zeros((len(scores), part.stop - part.start, len(seeds)))
        for place, columns, own in zip(block, tested, falls, strict=True):
            inside = (columns >= part.start) & (columns < part.stop)
            place[columns[inside] - part.start] = own[inside]
        parts.append(_summarise(block))
    by_repeat, errors = map(np.concatenate, zip(*parts, strict=True))
    return Rises(by_repeat, errors, -float(np.mean(scores)))


def spread(values: np.ndarray) -> np.ndarray:
    """Return the standard deviation along the last axis, for values too large to square."""
    gaps = values - values.mean(axis=-1, keepdims=True)
    return np.hypot.reduce(gaps, axis=-1, initial=0) / values.shape[-1] ** 0.5


def standard_error(values: np.ndarray) -> np.ndarray:
    """Return that of the mean along the last axis, which is NaN for a single value."""
    return spread(values) / ((values.shape[-1] - 1) ** 0.5 or np.nan)


def _summarise(rises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rises` is (trees, columns, repeats). The copy fixes the order in which trees are added."""
    rises = np.ascontiguousarray(rises.transpose(1, 2, 0))
    return rises.mean(axis=2), standard_error(rises.mean(axis=1))


def _seat(trial: Trial, all_bags: Sequence[Bags], seeds: Sequence[int]) -> _Seating:
    engine, xp, weights = trial.rows.engine, trial.rows.engine.xp, trial.truth.weights
    is_judged = engine.adopt(weighted_rows(all_bags))
    judged = xp.flatnonzero(is_judged if weights is None else is_judged & (weights > 0))
    if not len(judged):
        raise ValueError(NOTHING_LEFT_OUT)
    # Rows that are close in one tree take the same paths in the others.
    _, rows = sorted_by_leaf(trial.rows.visit(trial.forest, range(1)).leaves[0][judged], judged)
    seats = xp.arange(-(-len(rows) // WORD_TREES) * WORD_TREES) % len(rows)
    donors = xp.stack([rows[shuffled_order(len(rows), seed, xp)[seats]] for seed in seeds])
    words = xp.zeros((-(-trial.forest.n_trees // WORD_TREES), trial.rows.shape[0]), np.uint32)
    for trees, counts in barred_batches(engine, all_bags):
        for tree, drawn in zip(trees, counts, strict=True):
            words[tree // WORD_TREES] |= (drawn == 0) * np.uint32(1 << tree % WORD_TREES)
    takers = words.take(rows[seats], axis=1)
    takers[:, len(rows) :] = 0
    return _Seating(rows[seats], donors, takers)


def _set_exam(trial: Trial, seating: _Seating) -> Exam:
    """Choose the units in which a tree's losses add up to less than 2 ** (_TOTAL_BITS + 1)."""
    xp, truth, unit = trial.rows.engine.xp, trial.truth, 1.0
    y = xp.ascontiguousarray(truth.values[seating.rows])
    if not truth.n_classes:
        means: Array = trial.table
        low = xp.minimum(y.min(axis=0), xp.asarray(means.min(axis=0)))
        span = float((xp.maximum(y.max(axis=0), xp.asarray(means.max(axis=0))) - low).max())
        unit = 2.0 ** -max(int(np.frexp(span)[1]), -1000)
    weights = xp.ones(len(y)) if truth.weights is None else truth.weights[seating.rows]
    scale = 2.0 ** (_TOTAL_BITS - y.size.bit_length())
    return Exam(seating.takers, Truth(y, truth.n_classes, weights / weights.max() * scale), unit)


def _examine(trial: Trial, seating: _Seating, exam: Exam, columns: range, repeats: slice) -> Array:
    rows, engine, donors, totals = trial.rows, trial.rows.engine, seating.donors[repeats], 0
    n_words = visiting.CHUNK_CELLS // (len(donors) * rows.shape[1] * WORD_TREES)
    for seats in spans(len(seating.rows), max(n_words, 1) * WORD_TREES):
        shuffles = Shuffles(fetch_donors(rows, donors[:, seats]), columns)
        takers = engine.xp.ascontiguousarray(exam.takers[:, seats])
        own = Exam(takers, exam.truth.take(seats), exam.unit)
        X = rows[seating.rows[seats]]
        totals += engine.tree_losses(trial.forest, trial.table, X, shuffles, own)
    return totals


def _score_tree(
    trial: Trial, seating: _Seating, tree: int, score: TreeScore
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return a tree's score, the columns that it tests, and (those, repeats) shuffled scores."""
    engine, forest, turn = trial.rows.engine, trial.forest, tree % WORD_TREES
    seats = engine.xp.flatnonzero(seating.takers[tree // WORD_TREES] & np.uint32(1 << turn))
    tests = engine.to_host(forest.splits[slice(*forest.split_start[tree : tree + 2].tolist()), 2])
    columns, chosen = np.unique(tests & np.uint32(COLUMN_MASK)), seating.rows[seats]
    after = np.zeros((len(columns), len(seating.donors)))
    if not len(seats):
        return np.nan, columns, after
    rows = engine.to_host(chosen)
    (leaves,) = _shuffled_leaves(trial, tree, chosen, chosen, np.zeros(1, int))
    before = score(tree, rows, leaves)
    for repeat, donors in enumerate(seating.donors if np.isfinite(before) else ()):
        for i, moved in enumerate(
            _shuffled_leaves(trial, tree, chosen, donors[seats ^ turn], columns)
        ):
            after[i, repeat] = before if np.array_equal(moved, leaves) else score(tree, rows, moved)
    return before, columns, after


def _shuffled_leaves(
    trial: Trial, tree: int, chosen: Array, donors: Array, columns: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the leaves of the chosen rows, with each column in turn taken from the donors."""
    rows, engine = trial.rows, trial.rows.engine
    for part in spans(len(columns), visiting.CHUNK_CELLS // len(chosen)):
        leaves = engine.xp.empty((part.stop - part.start, len(chosen)), np.int32)
        for chunk in spans(len(chosen), visiting.CHUNK_CELLS // rows.shape[1]):
            X, given = rows[chosen[chunk]], rows[donors[chunk]]
            for i, j in enumerate(columns[part].tolist()):
                own, X[:, j] = X[:, j].copy(), given[:, j]
                leaves[i, chunk] = engine.apply(trial.forest, X, range(tree, tree + 1))[0]
                X[:, j] = own
        yield from engine.to_host(leaves)

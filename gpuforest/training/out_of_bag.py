"""The out-of-bag votes, and their error after each tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine, Truth, Votes
from gpuforest.model.bags import Bags, barred_batches
from gpuforest.model.forest import Array, Forest, LeafTable, table_width
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress, silent
from gpuforest.training.totals import pairwise_sum


class OutOfBag(NamedTuple):
    votes: Votes  # of the trees that did not draw each row
    curve: np.ndarray  # float64 (n_trees,): error rate or MSE over the rows scored by then, or NaN
    is_scored: Array  # bool (n_rows,): the rows with weight and, in the end, a vote
    n_scored: int
    total_error: float  # of those


class OutOfBagScores(NamedTuple):
    """On the host."""

    score: float
    curve: np.ndarray  # float64 (n_trees,)
    n_trees: np.ndarray  # int32 (n_rows,): those that did not draw the row
    means: np.ndarray  # float64 (n_rows, classes or outputs): their mean vote


def trace_out_of_bag(
    rows: Reader,
    truth: Truth,
    forest: Forest,
    table: LeafTable,
    all_bags: Sequence[Bags],
    progress: Progress = silent,
) -> OutOfBag:
    engine, xp, n_rows = rows.engine, rows.engine.xp, rows.shape[0]
    votes, keep = _no_votes(engine, n_rows, table), all_bags[-1].keep
    # Rows of no weight get their votes apart, so that they count in no error.
    spare = engine.adopt(np.zeros(0, np.int64) if keep is None else np.flatnonzero(~keep))
    spare_votes = _no_votes(engine, len(spare), table)
    spare_truth = Truth(truth.values[spare], truth.n_classes)
    parts = []
    for trees, counts in barred_batches(engine, all_bags):
        visits = rows.visit(forest, trees, counts)
        if len(spare):
            spare_visits = visits._replace(leaves=visits.leaves.take(spare, axis=1))
            engine.trace_errors(spare_visits, table, spare_votes, spare_truth)
            visits.leaves[:, spare] = -1
        parts.append(pairwise_sum(engine.trace_errors(visits, table, votes, truth)))
        del visits, counts
        progress(len(trees))
    if truth.n_classes:
        # The trace compares sums. Dividing them can make a tie, which `predict` would see.
        parts[-1][-1, 0] = engine.sum_errors(votes, truth).sum()
    errors, n_scored = engine.to_host(xp.concatenate(parts)).T
    with np.errstate(invalid="ignore"):
        curve = errors / (n_scored * errors_per_row(truth))
    is_scored = votes.n_trees > 0
    votes.sums[spare], votes.n_trees[spare] = spare_votes
    return OutOfBag(votes, curve, is_scored, int(n_scored[-1]), float(errors[-1]))


def _no_votes(engine: Engine, n_rows: int, table: LeafTable) -> Votes:
    return Votes(engine.xp.zeros((n_rows, table_width(table))), engine.xp.zeros(n_rows, np.int32))


def errors_per_row(truth: Truth) -> int:
    """How many terms a row's error has: MSE is a mean over the outputs too."""
    return 1 if truth.n_classes else truth.values.shape[1]


def r_squared(engine: Engine, y: Array, means: Array, found: OutOfBag) -> float:
    """Return scikit-learn's R² over the scored rows. `means` is (n_rows, n_outputs)."""
    xp, unscored, n_scored = engine.xp, ~found.is_scored[:, None], found.n_scored
    if n_scored < 2:
        return np.nan
    centre = pairwise_sum(xp.where(unscored, 0.0, y)) / n_scored
    misses = xp.where(unscored[:, None], 0.0, xp.stack([y - means, y - centre], axis=1))
    residual, spread = engine.to_host(pairwise_sum(misses * misses))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(spread > 0, 1 - residual / spread, residual == 0).mean())

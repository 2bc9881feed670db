"""The rise in a whole forest's error when one column is shuffled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import GROUP_ROWS, Shuffles, Truth, Votes
from gpuforest.model import visiting
from gpuforest.model.forest import Array, Forest, LeafTable, table_width
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import Voting, average
from gpuforest.runtime.progress import Progress
from gpuforest.runtime.threads import spans
from gpuforest.training.out_of_bag import errors_per_row
from gpuforest.training.totals import pairwise_sum, pairwise_sum_of_parts

REPEATS_AT_ONCE = 8
_SHARE_DIGITS = 12


@dataclass
class Trial:
    """A forest, and the rows on which it is judged."""

    forest: Forest
    table: LeafTable
    rows: Reader
    truth: Truth


def permutation_importances(
    trial: Trial, seeds: Sequence[int], progress: Progress
) -> tuple[np.ndarray, float]:
    """Return the rise in error, (n_columns, repeats), and the error before it.

    Each seed gives one repeat. `progress` counts up to rows x columns x repeats.
    """
    engine, truth, (n_rows, n_columns) = trial.rows.engine, trial.truth, trial.rows.shape
    votes = _vote(trial)
    weight = n_rows if truth.weights is None else float(pairwise_sum(truth.weights))
    n_terms = weight * errors_per_row(truth)
    before = float(pairwise_sum(engine.sum_errors(votes, truth))[0])
    after = np.empty((n_columns, len(seeds)))
    for columns, repeats, orders in _batches(trial, seeds, GROUP_ROWS):
        parts = (
            engine.sum_errors(
                votes.take(chunk),
                truth.take(chunk),
                engine.shuffled_votes(trial.forest, trial.table, X, shuffles),
            )
            for chunk, X, shuffles in _chunks(trial, orders, columns, progress)
        )
        totals = engine.to_host(pairwise_sum_of_parts(parts))
        after[columns.start : columns.stop, repeats] = totals.reshape(-1, len(orders))
    return (after - before) / n_terms, before / n_terms


def scored_importances(
    trial: Trial,
    voting: Voting,
    score: Callable[[np.ndarray], float],
    seeds: Sequence[int],
    progress: Progress,
) -> tuple[np.ndarray, float]:
    """Return `permutation_importances`, where the error is minus a score of the mean votes."""
    engine, forest, (n_rows, n_columns) = trial.rows.engine, trial.forest, trial.rows.shape
    sums = engine.to_host(_vote(trial).sums)

    def score_with(changes: np.ndarray | float) -> float:
        means = average(sums + changes, forest.n_trees, voting)
        # Rounding errors would break ties between rows, or give a share just outside 0..1.
        return score(means.round(_SHARE_DIGITS).clip(0, 1) if voting.n_classes else means)

    before, falls = score_with(0.0), np.empty((n_columns, len(seeds)))
    for columns, repeats, orders in _batches(trial, seeds, n_rows):
        changes = np.empty((len(columns) * len(orders), *sums.shape))
        for chunk, X, shuffles in _chunks(trial, orders, columns, progress):
            found = engine.shuffled_votes(forest, trial.table, X, shuffles)
            changes[:, chunk] = engine.to_host(found)
        found = [before - score_with(one) if one.any() else 0.0 for one in changes]
        falls[columns.start : columns.stop, repeats] = np.reshape(found, (-1, len(orders)))
    return falls, -before


def fetch_donors(rows: Reader, donors: Array) -> Array:
    """Return `Shuffles.donors`, given their row numbers as (repeats, n_rows)."""
    found = rows.engine.xp.ascontiguousarray(rows[donors.ravel()])
    return found.reshape(*donors.shape, rows.shape[1])


def _vote(trial: Trial) -> Votes:
    rows, forest, xp = trial.rows, trial.forest, trial.rows.engine.xp
    sums = xp.zeros((rows.shape[0], table_width(trial.table)))
    for block, X in rows.walk_blocks():
        rows.engine.add_votes(forest, trial.table, X, range(forest.n_trees), sums[block])
    return Votes(sums, xp.full(len(sums), forest.n_trees, np.int32))


def _batches(
    trial: Trial, seeds: Sequence[int], rows_held: int
) -> Iterator[tuple[range, slice, Array]]:
    """Yield some columns, some repeats, and the donor of each row in those repeats."""
    xp, (n_rows, n_columns) = trial.rows.engine.xp, trial.rows.shape
    for repeats in spans(len(seeds), REPEATS_AT_ONCE):
        orders = xp.stack([shuffled_order(n_rows, seed, xp) for seed in seeds[repeats]])
        column_cells = len(orders) * table_width(trial.table) * rows_held
        for part in spans(n_columns, visiting.CHUNK_CELLS // column_cells):
            yield range(n_columns)[part], repeats, orders


def _chunks(
    trial: Trial, orders: Array, columns: range, progress: Progress
) -> Iterator[tuple[slice, Array, Shuffles]]:
    """Yield runs of rows, each a power of two of groups long but the last."""
    rows = trial.rows
    row_cells = len(orders) * max(len(columns) * table_width(trial.table), rows.shape[1])
    most_rows = max(visiting.CHUNK_CELLS // row_cells, GROUP_ROWS)
    for chunk in spans(rows.shape[0], 2 ** (most_rows.bit_length() - 1)):
        yield chunk, rows[chunk], Shuffles(fetch_donors(rows, orders[:, chunk]), columns)
        progress((chunk.stop - chunk.start) * len(columns) * len(orders))

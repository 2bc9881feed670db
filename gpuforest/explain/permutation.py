"""The rise in a forest's error when one column is shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from gpuforest import visiting
from gpuforest.engine import GROUP_ROWS, WORD_TREES, Shuffles, Truth, Votes
from gpuforest.explain.curve import errors_per_row, trace_out_of_bag
from gpuforest.explain.totals import pairwise_sum, pairwise_sum_of_parts
from gpuforest.forest import Array, Forest, LeafTable, table_width
from gpuforest.oob import Bags, in_bag_batches
from gpuforest.progress import Progress
from gpuforest.threads import spans
from gpuforest.visiting import Reader

REPEATS_AT_ONCE = 8
_MIXERS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


@dataclass
class Trial:
    """A forest, and the rows on which it is judged."""

    forest: Forest
    table: LeafTable
    rows: Reader
    truth: Truth
    all_bags: Sequence[Bags] | None  # with these, a tree votes only on the rows it did not draw


def permutation_importances(
    trial: Trial, seeds: Sequence[int], progress: Progress
) -> tuple[np.ndarray, float]:
    """Return the rise in error, (n_columns, repeats), and the error before it.

    Each seed gives one repeat. `progress` counts up to rows x columns x repeats.
    """
    engine, truth, (n_rows, n_columns) = trial.rows.engine, trial.truth, trial.rows.shape
    votes, voters = _vote(trial)
    weights = (votes.n_trees > 0) * (1.0 if truth.weights is None else truth.weights)
    n_terms = float(pairwise_sum(weights)) * errors_per_row(truth)
    if not n_terms:
        raise ValueError(
            "No row with any weight is out of bag. Grow more trees, or pass oob=False."
        )
    before = float(pairwise_sum(engine.sum_errors(votes, truth))[0])
    after = np.empty((n_columns, len(seeds)))
    for repeats in spans(len(seeds), REPEATS_AT_ONCE):
        orders = engine.xp.stack([shuffled_order(n_rows, s, engine.xp) for s in seeds[repeats]])
        column_cells = len(orders) * table_width(trial.table) * GROUP_ROWS
        for part in spans(n_columns, visiting.CHUNK_CELLS // column_cells):
            parts = _errors(trial, votes, voters, orders, range(n_columns)[part], progress)
            totals = engine.to_host(pairwise_sum_of_parts(parts))
            after[part, repeats] = totals.reshape(-1, len(orders))
    return (after - before) / n_terms, before / n_terms


def shuffled_order(n_rows: int, seed: int, xp: ModuleType) -> Array:
    """Return 0..n_rows-1 as int32, in the order of their hashes (SplitMix64)."""
    rows = xp.arange(n_rows, dtype=np.uint64)
    keys = rows * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in _MIXERS:
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    row_bits = np.uint64(2 ** n_rows.bit_length() - 1)
    keys = keys & ~row_bits | rows
    keys.sort()
    return (keys & row_bits).astype(np.int32)


def _vote(trial: Trial) -> tuple[Votes, Array | None]:
    """Return the votes on the rows as they are, and `Shuffles.voters`."""
    rows, forest, table = trial.rows, trial.forest, trial.table
    if trial.all_bags is not None:
        votes = trace_out_of_bag(rows, trial.truth, forest, table, trial.all_bags).votes
        return votes, _out_of_bag_bits(rows, forest.n_trees, trial.all_bags)
    xp = rows.engine.xp
    sums = xp.zeros((rows.shape[0], table_width(table)))
    for block, X in rows.blocks():
        rows.engine.add_votes(forest, table, X, range(forest.n_trees), sums[block])
    return Votes(sums, xp.full(len(sums), forest.n_trees, np.int32)), None


def _out_of_bag_bits(rows: Reader, n_trees: int, all_bags: Sequence[Bags]) -> Array:
    xp = rows.engine.xp
    words = xp.zeros((-(-n_trees // WORD_TREES), rows.shape[0]), np.uint32)
    for trees, counts in in_bag_batches(rows.engine, all_bags):
        for tree, drawn in zip(trees, counts, strict=True):
            words[tree // WORD_TREES] |= (drawn == 0) * np.uint32(1 << tree % WORD_TREES)
    return words


def _errors(
    trial: Trial,
    votes: Votes,
    voters: Array | None,
    orders: Array,
    columns: range,
    progress: Progress,
) -> Iterator[Array]:
    """Yield the errors of each variant in each group of rows, a power of two of them at a time."""
    rows, engine, xp = trial.rows, trial.rows.engine, trial.rows.engine.xp
    row_cells = len(orders) * max(len(columns) * table_width(trial.table), rows.shape[1])
    most_rows = max(visiting.CHUNK_CELLS // row_cells, GROUP_ROWS)
    for chunk in spans(rows.shape[0], 2 ** (most_rows.bit_length() - 1)):
        X = rows[chunk]
        donors = xp.ascontiguousarray(rows[orders[:, chunk].ravel()]).reshape(-1, *X.shape)
        own_voters = None if voters is None else xp.ascontiguousarray(voters[:, chunk])
        shuffles = Shuffles(donors, columns, own_voters)
        scored = votes.take(chunk), trial.truth.take(chunk)
        yield engine.shuffled_errors(trial.forest, trial.table, X, shuffles, *scored)
        progress(len(X) * len(columns) * len(orders))

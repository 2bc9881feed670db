"""Filling a forest's leaves from rows that did not choose its splits, and voting out of bag."""

from typing import NamedTuple

import numpy as np

from gpuforest.model.bags import Bags, in_bag_counts
from gpuforest.model.forest import Array, Forest, is_on_host
from gpuforest.model.honest.estimates import (
    barred_counts,
    mean_moments,
    no_votes,
    pair_batches,
    visit_run,
)
from gpuforest.model.honest.fitted import row_weights
from gpuforest.model.honest.moments import solve
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress
from gpuforest.training.totals import pairwise_sum

_TOTAL_BITS = 61
# A leaf that no row fills holds this much of the means of all rows. It then counts only for a row
# that has no other leaf.
_EMPTY_WEIGHT = 2.0**-30


class Samples(NamedTuple):
    """The rows of honest trees. The splitting draws are the first of the whole ones."""

    splitting: Bags
    whole: Bags


def fill_leaves(
    rows: Reader, forest: Forest, samples: Samples, moments: list[np.ndarray], progress: Progress
) -> tuple[Forest, np.ndarray]:
    """Return the forest with the means of these `row_moments` in its leaves.

    Also return each row's estimate out of bag, on the host.
    """
    engine, xp, width = rows.engine, rows.engine.xp, len(moments)
    amounts, units, overall = map(engine.adopt, _as_whole(moments, samples.whole))
    votes, n_leaves = no_votes(engine, rows.shape[0], width), len(forest.leaf_rows)
    stays = not is_on_host(forest.splits)
    table = (xp if stays else np).empty((n_leaves, width))
    for trees in pair_batches(engine, forest.n_trees, rows.shape[0]):
        splitting = in_bag_counts(engine, samples.splitting, trees)
        visits, own = visit_run(rows, forest, trees, splitting)
        del splitting
        # All bits are set for the rows that a step must skip, which makes their leaves -1.
        skipped = barred_counts(engine, samples.whole, trees).view(np.int32)
        skipped -= np.int32(1)
        sums = xp.zeros((own.stop - own.start, width), np.int64)
        engine.add_to_leaves(visits._replace(leaves=visits.leaves | skipped), amounts, sums)
        means = _leaf_means(sums, units, overall)
        engine.add_visited(visits._replace(leaves=visits.leaves | ~skipped), means, votes)
        table[own] = means if stays else engine.to_host(means)
        del visits, skipped
        progress(len(trees))
    return forest._replace(values=table), engine.to_host(solve(mean_moments(votes), xp))


def _as_whole(moments: list[np.ndarray], bags: Bags) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weighted moments as integers, whose sums no order can change.

    Also return what 1 stands for in each column, relative to the first, and the means of all rows.
    """
    weights = row_weights(bags)
    amounts, units = np.empty((len(weights), len(moments)), np.int64), np.empty(len(moments))
    for k, moment in enumerate(moments):
        weighted = weights * moment
        exponent = max(np.frexp(pairwise_sum(np.abs(weighted)))[1], -900) - _TOTAL_BITS
        units[k] = np.ldexp(1.0, exponent)
        amounts[:, k] = np.rint(weighted / units[k])
    totals = amounts.sum(axis=0) * units
    return amounts, units / units[0], totals / totals[0]


def _leaf_means(sums: Array, units: Array, overall: Array) -> Array:
    is_empty = sums[:, 0] == 0
    means = sums * units
    means /= sums[:, :1] + is_empty[:, None]
    means[is_empty.nonzero()[0]] = _EMPTY_WEIGHT * overall
    return means

"""An honest forest's estimates and their standard errors, for new rows or out of bag."""

from collections.abc import Iterator

import numpy as np

from gpuforest.engines.interface import Engine, Visits, Votes
from gpuforest.model import bags as bagging
from gpuforest.model.bags import Bags, bar_groups, in_bag_counts, trees_at_once
from gpuforest.model.forest import Array, Forest, table_width
from gpuforest.model.honest.fitted import Scale
from gpuforest.model.honest.little_bags import standard_errors
from gpuforest.model.honest.moments import gradients, solve
from gpuforest.model.query import Query
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import mean_votes
from gpuforest.runtime.threads import spans

_CELL_BYTES = 24  # for a row in a tree: its leaf, two counts, and temporaries


def estimate(query: Query, scale: Scale, with_errors: bool = False, oob: bool = False) -> Array:
    """Return the estimates, or those and their standard errors. Out of bag, X is that of `fit`."""
    model, table, engine, _ = query
    with engine:
        xp, forest, bags = engine.xp, model.forest(engine), model.facts.stages[0].bags
        rows = Reader(engine, table) if with_errors or oob else None
        if rows and oob:
            means = means_out_of_bag(rows, forest, bags)
        else:
            means = mean_votes(engine, forest, model.table(engine), model.facts.voting, table)
        found = solve(means, xp)
        if not (rows and with_errors):
            return query.deliver(scale.restore(found))
        slopes, sums = gradients(means, found, xp), xp.zeros((len(found), 3))
        for visits, leaves in _batches(rows, forest, bags if oob else None):
            engine.add_pairs(visits, leaves, slopes, sums)
        errors = standard_errors(sums, xp) * scale.unit
        return query.deliver(scale.restore(found)), query.deliver(errors)


def pair_batches(engine: Engine, n_trees: int, n_rows: int) -> Iterator[range]:
    """Yield runs of trees that split no pair, and whose leaves for so many rows fit at once."""
    most = min(bagging.BATCH_CELLS // n_rows, n_trees + 1) // 2
    for batch in spans(n_trees, 2 * trees_at_once(engine, most, 2 * _CELL_BYTES * n_rows)):
        yield range(n_trees)[batch]


def barred_counts(engine: Engine, bags: Bags, trees: range) -> Array:
    """Return uint32 (trees, n_rows): 0 for a row that is out of bag, and otherwise 1."""
    return bar_groups(engine, in_bag_counts(engine, bags, trees), bags, bags)


def visit_run(
    rows: Reader, forest: Forest, trees: range, in_bag: Array | None
) -> tuple[Visits, slice]:
    """Return visits that number only these trees' leaves, and where those are in the forest."""
    first, end = forest.leaf_start[[trees.start, trees.stop]].tolist()
    leaves, leaf_start = rows.visit(forest, trees, in_bag)
    return Visits(leaves, leaf_start - first), slice(first, end)


def _batches(rows: Reader, forest: Forest, bags: Bags | None) -> Iterator[tuple[Visits, Array]]:
    """Yield visits, out of any bags, with the moments of their leaves on the engine."""
    engine, moments = rows.engine, forest.values
    for trees in pair_batches(engine, forest.n_trees, rows.shape[0]):
        visits, own = visit_run(rows, forest, trees, bags and barred_counts(engine, bags, trees))
        yield visits, engine.adopt(moments[own])


def no_votes(engine: Engine, n_rows: int, width: int) -> Votes:
    return Votes(engine.xp.zeros((n_rows, width)), engine.xp.zeros(n_rows, np.int32))


def mean_moments(votes: Votes) -> Array:
    with np.errstate(invalid="ignore"):
        return votes.sums / votes.n_trees[:, None]


def means_out_of_bag(rows: Reader, forest: Forest, bags: Bags) -> Array:
    votes = no_votes(rows.engine, rows.shape[0], table_width(forest.values))
    for visits, leaves in _batches(rows, forest, bags):
        rows.engine.add_visited(visits, leaves, votes)
    return mean_moments(votes)

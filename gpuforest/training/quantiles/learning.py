"""Meinshausen's quantile regression forests, and the calibration of their intervals.

A leaf spreads one unit of weight over the training rows that its tree drew into it. A row's
distribution is the mean of its leaves'. Weights are integers, so their order cannot matter.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.interface import FULL_HEIGHT, Distributions, Engine, Visits
from gpuforest.engines.problem import Targets
from gpuforest.inputs import Table
from gpuforest.model.bags import Bags, bar_groups, weighted_batches
from gpuforest.model.forest import Array, Forest, is_on_host
from gpuforest.model.quantiles import LEVEL_STEPS, Quantiles
from gpuforest.model.visiting import Reader, sorted_by_leaf
from gpuforest.runtime.progress import Progress
from gpuforest.training.categories.as_grown import visit_as_grown
from gpuforest.training.quantiles.reach import Reach, count_missed
from gpuforest.training.same_rows import fingerprint

_GOLDEN = 0.6180339887498949


class _Ranking(NamedTuple):
    order: Array  # int64 (n_rows,): the rows, by ascending target
    ranks: Array  # int32 (n_rows,), in that order. Equal targets share a rank
    values: Array


def learn_quantiles(
    engine: Engine,
    table: Table,
    y: Array,
    forest: Forest,
    all_bags: Sequence[Bags],
    progress: Progress,
) -> Quantiles:
    """`table` and `y`, float64 (n_rows,), are those on which the trees were grown."""
    rows, xp = Reader(engine, table), engine.xp
    ranking = _rank(y, xp)
    ranks = xp.empty(len(y), np.int32)
    ranks[ranking.order] = ranking.ranks
    heights = xp.zeros((len(y), 3), np.int64)
    reach = Reach(engine, ranks, all_bags[-1].keep)
    n_bytes = 8 * (len(forest.leaf_rows) + forest.n_trees * len(y))  # at most, of starts and steps
    stays = not is_on_host(forest.splits) and engine.has_room(2 * n_bytes)
    home, keep = (xp, engine.adopt) if stays else (np, engine.to_host)
    starts, steps, n_steps = [home.zeros(1, np.int64)], [], 0
    for bags, trees, counts, weights in weighted_batches(engine, all_bags):
        leaves, leaf_start = visit_as_grown(rows, Targets(y[:, None], ()), forest, bags, trees)
        barred = bar_groups(engine, counts, bags, all_bags[-1])
        leaf_rows = forest.leaf_rows[slice(*forest.leaf_start[[trees.start, trees.stop]].tolist())]
        visits = Visits(leaves, leaf_start - leaf_start[0])
        found = _distributions(engine, visits, weights, ranking, engine.adopt(leaf_rows))
        left_out = visits._replace(leaves=xp.where(barred == 0, leaves, np.int32(-1)))
        engine.add_heights(left_out, found, ranks, heights)
        reach.add(trees, left_out, found)
        starts.append(keep(found.start[1:] + n_steps))
        steps.append(keep(found.steps))
        n_steps += len(found.steps)
        progress(len(trees))
    levels = _calibrate(engine, heights, all_bags[-1].keep, forest)
    levels = reach.widened(levels, len(ranking.values))
    arrays = keep(ranking.values), home.concatenate(starts), home.concatenate(steps)
    return Quantiles(*arrays, levels, rows_fingerprint(table))


def rows_fingerprint(table: Table) -> int:
    return fingerprint(table, np.empty(0))


def _rank(y: Array, xp: ModuleType) -> _Ranking:
    y = y + 0.0  # -0.0 becomes 0.0
    order = xp.argsort(y)
    ascending = y[order]
    is_last = _ends_run(ascending, xp)
    return _Ranking(order, (xp.cumsum(is_last) - is_last).astype(np.int32), ascending[is_last])


def _ends_run(items: Array, xp: ModuleType) -> Array:
    return xp.concatenate([items[1:] != items[:-1], xp.ones(1, np.bool_)])


def _distributions(
    engine: Engine, visits: Visits, weights: Array, ranking: _Ranking, leaf_rows: Array
) -> Distributions:
    xp = engine.xp
    weights = weights.take(ranking.order, axis=1).ravel()
    leaves = visits.leaves.take(ranking.order, axis=1) + engine.adopt(visits.leaf_start)[:, None]
    drawn = xp.flatnonzero(weights != 0)
    leaf, cell = sorted_by_leaf(leaves.ravel()[drawn], drawn)
    rank = ranking.ranks[cell % len(ranking.ranks)]
    ends_leaf = _ends_run(leaf, xp)
    leaf_last = xp.flatnonzero(ends_leaf)
    if not xp.array_equal(leaf_last + 1, xp.cumsum(leaf_rows)):
        raise ValueError("The trees were not grown on these rows. Fit with warm_start=False.")

    ends_step = ends_leaf | _ends_run(rank, xp)
    step_last = xp.flatnonzero(ends_step)
    running = xp.cumsum(weights[cell], dtype=np.uint64)  # may wrap: only differences are read
    bounds = xp.concatenate([xp.zeros(1, np.uint64), running[leaf_last]])
    owner = leaf[step_last]
    before = bounds[owner]
    share = (running[step_last] - before).astype(float) / (bounds[1:][owner] - before).astype(float)
    steps = xp.empty((len(share), 2), np.uint32)
    steps[:, 0], steps[:, 1] = rank[step_last], xp.ceil(share * FULL_HEIGHT)
    leaf_ends = xp.flatnonzero(ends_leaf[step_last]) + 1
    return Distributions(xp.concatenate([xp.zeros(1, np.int64), leaf_ends]), steps)


def _calibrate(
    engine: Engine, heights: Array, keep: np.ndarray | None, forest: Forest
) -> np.ndarray:
    """Return `Quantiles.levels`, from where each target lies in its out-of-bag distribution.

    A row is out of bag in a third of the trees, so that distribution is coarser than the one
    that `predict_quantiles` sees. To bring both to one scale, the row counts as one more draw,
    which is the (k + u) / (m + 1) of a rank k among m draws.
    """
    xp = engine.xp
    scored = heights[:, 2] > 0
    under, at, n_trees = heights[scored if keep is None else scored & engine.adopt(keep)].T
    if not len(n_trees):
        return np.empty(0)
    full = n_trees * FULL_HEIGHT
    draw = row_share(forest) / n_trees
    turns = xp.arange(1, len(draw) + 1) * _GOLDEN  # their fractions stand in for a uniform u
    depths = (xp.minimum(at, full - under) / full + (turns - xp.floor(turns)) * draw) / (1 + draw)
    depths.sort()
    n_missed = count_missed(len(depths), LEVEL_STEPS + 1)
    places = engine.adopt((n_missed - 1).clip(0, len(depths) - 1))
    levels = engine.to_host(depths[places]) * (n_missed > 0)
    return _level_at(levels, row_share(forest) / forest.n_trees)


def row_share(forest: Forest) -> float:
    """Return a row's mean share of its leaf."""
    return len(forest.leaf_rows) / int(forest.leaf_rows.sum(dtype=np.int64))


def level_in_fewer_trees(level: float, share: float, n_trees: int, n_fewer: int) -> float:
    """Return the level that covers as much as one of `Quantiles.levels`, given the `row_share`."""
    draw = share / n_trees
    return level if level <= 0 else _level_at((level + draw / 2) / (1 + draw), share / n_fewer)


def _level_at(depth: Any, draw: float) -> Any:
    return np.clip(depth * (1 + draw) - draw / 2, 0, 0.5)

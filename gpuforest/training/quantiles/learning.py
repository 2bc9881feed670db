"""Meinshausen's quantile regression forests, and the calibration of their intervals.

A leaf spreads one unit of weight over the training rows that its tree drew into it. A row's
distribution is the mean of its leaves'. Weights are integers, so their order cannot matter.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.engines.interface import FULL_HEIGHT, Engine, Standing, TargetOrder, Visits
from gpuforest.engines.problem import Targets
from gpuforest.inputs import Table
from gpuforest.model.bags import Bags, bar_groups, weighted_batches
from gpuforest.model.forest import Array, Forest, is_on_host
from gpuforest.model.quantiles import LEVEL_STEPS, Quantiles
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress
from gpuforest.training.categories.as_grown import visit_as_grown
from gpuforest.training.quantiles.reach import UNREACHED, count_missed, widened
from gpuforest.training.same_rows import fingerprint

_GOLDEN = 0.6180339887498949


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
    ranking, values = _rank(y, xp)
    ranks = xp.empty(len(y), np.int32)
    ranks[ranking.rows] = ranking.ranks
    gaps = xp.full((len(y), 2, 2), UNREACHED, np.int32)
    standing = Standing(ranks, xp.zeros((len(y), 3), np.int64), gaps)
    n_bytes = 8 * (len(forest.leaf_rows) + forest.n_trees * len(y))  # at most, of starts and steps
    stays = not is_on_host(forest.splits) and engine.has_room(2 * n_bytes)
    home, keep = (xp, engine.adopt) if stays else (np, engine.to_host)
    starts, steps, n_steps = [home.zeros(1, np.int64)], [], 0
    for bags, trees, counts, weights in weighted_batches(engine, all_bags):
        leaves, leaf_start = visit_as_grown(rows, Targets(y[:, None], ()), forest, bags, trees)
        barred = bar_groups(engine, counts, bags, all_bags[-1])
        leaf_rows = forest.leaf_rows[slice(*forest.leaf_start[[trees.start, trees.stop]].tolist())]
        visits = Visits(leaves, leaf_start - leaf_start[0])
        found = engine.find_distributions(visits, weights, ranking, engine.adopt(leaf_rows))
        if found is None:
            raise ValueError("The trees were not grown on these rows. Fit with warm_start=False.")
        left_out = visits._replace(leaves=leaves | -(barred != 0).view(np.int8))
        engine.add_heights(left_out, found, standing, -trees.start % 3)
        starts.append(keep(found.start[1:] + n_steps))
        steps.append(keep(found.steps))
        n_steps += len(found.steps)
        progress(len(trees))
    levels = _calibrate(engine, standing.heights, all_bags[-1].keep, forest)
    levels = widened(engine, levels, gaps, all_bags[-1].keep, len(values))
    arrays = keep(values), home.concatenate(starts), home.concatenate(steps)
    return Quantiles(*arrays, levels, rows_fingerprint(table))


def rows_fingerprint(table: Table) -> int:
    return fingerprint(table, np.empty(0))


def _rank(y: Array, xp: ModuleType) -> tuple[TargetOrder, Array]:
    """Return the order, and the distinct targets."""
    y = y + 0.0  # -0.0 becomes 0.0
    order = xp.argsort(y)
    ascending = y[order]
    is_last = xp.concatenate([ascending[1:] != ascending[:-1], xp.ones(1, np.bool_)])
    return TargetOrder(order, (xp.cumsum(is_last) - is_last).astype(np.int32)), ascending[is_last]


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

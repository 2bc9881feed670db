"""A fitted isolation forest, and the score that follows from a row's paths."""

from itertools import accumulate
from operator import mul
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuforest.engines.objectives import LN_2
from gpuforest.model.fitted import Facts, Model, Stage
from gpuforest.model.forest import Array
from gpuforest.model.query import Query
from gpuforest.model.voting import mean_votes

AUTO_OFFSET = -0.5  # the score of a path as long as the usual one

_SERIES = list(accumulate((LN_2 / k for k in range(1, 14)), mul))[::-1]


class Isolation(NamedTuple):
    """A leaf holds the length of its path, over the usual length in a tree of that many draws."""

    trees: Model  # a stage's `max_features` is the number of columns that each tree sees
    by_count: tuple[int, ...]  # the columns whose categories the fit ordered, rarest first

    @property
    def facts(self) -> Facts:
        return self.trees.facts


def score_rows(query: Query) -> Array:
    """Return each row's score, from -1 to 0."""
    model, rows, engine, _ = query
    with engine:
        forest, voting = model.forest(engine), model.facts.voting
        lengths = mean_votes(engine, forest, forest.values, voting, rows)
        return query.deliver(scores_of(lengths[:, 0], engine.xp))


def scores_of(lengths: Array, xp: ModuleType) -> Array:
    """Return -(2 ** -lengths) by a series, as the libraries' powers differ in the last bit."""
    whole = xp.rint(lengths)
    rest, power = whole - lengths, xp.zeros_like(lengths)
    for coefficient in _SERIES:
        power += coefficient
        power *= rest
    return xp.ldexp(-1.0 - power, -whole.astype(np.int32))


def columns_seen(stage: Stage, n_columns: int) -> np.ndarray:
    """Return the columns that each of the stage's trees sees, ascending: (n_trees, how many)."""
    trees = stage.bags.trees
    if stage.max_features == n_columns:
        return np.broadcast_to(np.arange(n_columns), (len(trees), n_columns))
    from gpuforest.engines.cpu.grow.bootstrap import draw_columns  # loads Numba

    drawn = draw_columns(stage.bags.sampling.seed, n_columns, stage.max_features, trees)
    return np.sort(drawn.astype(np.intp))

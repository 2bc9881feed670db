"""A forest of the size of a regressor's errors, by which its intervals widen and narrow."""

import math

import numpy as np

from gpuforest.engines.interface import Votes
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.problem import Rule, Targets
from gpuforest.model.auto.blended import Spread
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import move_forest
from gpuforest.runtime.progress import silent
from gpuforest.training.auto.chains import TrainingRows, ordered_by

_N_TREES, _MAX_DEPTH, _LEAF_ROWS, _MAX_FEATURES = 32, 8, 15, 0.7
_LEAST_SIZE = 0.1  # of the mean size, and added to all


def learn_spread(part: TrainingRows, errors: np.ndarray, facts: Facts, seed: int) -> Spread:
    """errors: those of the part's rows when they were held out, in the goal's unit."""
    engine, xp, codes = part.data.engine, part.data.engine.xp, part.codes(False)
    sizes = abs(errors) + (_LEAST_SIZE * abs(errors).mean() or 1.0)
    targets, n_columns = Targets(engine.adopt(sizes[:, None]), ()), len(codes.n_levels)
    codes = ordered_by(engine, codes, targets, seed)
    rule = Rule(
        VARIANCE, math.ceil(n_columns * _MAX_FEATURES), n_columns, _MAX_DEPTH, 2, _LEAF_ROWS
    )
    sampling, trees = part.halves(seed), range(_N_TREES)
    forest = move_forest(engine.grow(codes, targets, rule, sampling, trees, silent), engine.adopt)
    is_barred = xp.ones((_N_TREES, part.data.rows.shape[0]), np.uint32)
    is_barred[:, part.rows] = engine.bootstrap(sampling, trees)
    votes = Votes(xp.zeros((is_barred.shape[1], 1)), xp.zeros(is_barred.shape[1], np.int32))
    engine.add_visited(part.data.rows.visit(forest, trees, is_barred), forest.values, votes)
    sums, n_trees = (engine.to_host(one[part.rows]).ravel() for one in votes)
    expected = np.where(n_trees > 0, sums / n_trees.clip(1), sizes.mean())
    return Spread(Model(forest, engine.name, facts), np.sort(errors / expected))

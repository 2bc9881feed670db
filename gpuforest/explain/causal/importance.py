"""Which columns an honest forest's estimates depend on."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import Bunch

from gpuforest.engines.interface import Truth
from gpuforest.explain.breiman import Rises, own_loss_rises
from gpuforest.explain.importance import as_bunch
from gpuforest.explain.permutation import Trial
from gpuforest.model.fitted import Model
from gpuforest.model.forest import COLUMN_MASK, SPLIT, Array
from gpuforest.model.honest.fitted import HonestModel
from gpuforest.model.honest.moments import central_moments
from gpuforest.model.query import Query
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.totals import overall_slope, weighted_mean

_DEPTHS = 4  # below which most splits follow noise
_LEAST_PULL = 1e-6  # of the mean: a row's weight in the loss, below which it is left out


def split_importances(model: Model) -> np.ndarray:
    """Return the mean of each column's share of the splits at depth d, weighted by 1 / d**2."""
    forest, n_columns = model.host_forest(), model.facts.schema.n_columns
    splits, total = forest.splits.view(SPLIT)[:, 0], np.zeros(n_columns)
    nodes, sizes = forest.split_start[:-1], np.diff(forest.split_start)
    for depth in range(1, _DEPTHS + 1):
        nodes, sizes = nodes[sizes > 0], sizes[sizes > 0]
        counts = np.bincount(splits["test"][nodes] & COLUMN_MASK, minlength=n_columns)
        total += counts / (max(len(nodes), 1) * depth**2)
        left = splits["left_splits"][nodes].astype(np.int64)
        nodes, sizes = np.r_[nodes + 1, nodes + 1 + left], np.r_[left, sizes - 1 - left]
    return total / (total.sum() or 1)


def shuffled_importances(query: Query, model: HonestModel, seeds: Sequence[int]) -> Bunch:
    """Return Breiman's measure for the R-loss, (y - effect * x) ** 2 on the residuals.

    That is the squared error of predicting y / x by the effect, in rows that weigh x * x.
    """
    trees, rows, engine, verbose = query
    assert model.residuals is not None
    (y, x), weights = model.residuals[:2], model.weights
    variance, slope = weighted_mean(x * x, weights), overall_slope(y, x, weights)
    if not variance:
        raise ValueError("X determines the treatment, so there are no effects to explain.")
    counts = x * x > _LEAST_PULL * variance
    ratios = np.divide(y, x, out=np.zeros(len(x)), where=counts)
    with engine, progress_bar("Shuffling", rows.shape[1], "column", verbose) as progress:
        forest = trees.forest(engine)
        truth = Truth(engine.adopt(ratios[:, None]), (), engine.adopt(weights * counts * x * x))
        trial = Trial(
            forest, _leaf_effects(forest.values, slope, variance), Reader(engine, rows), truth
        )
        rises = own_loss_rises(trial, trees.facts.all_bags, seeds, progress)
    unit = model.scale.unit
    rises = Rises(*(one * unit * unit for one in rises))
    return as_bunch(rises, "rise in the squared error of a tree's effects")


def _leaf_effects(moments: Array, slope: float, variance: float) -> Array:
    """Return each leaf's slope, drawn towards the overall one if x hardly varies in the leaf."""
    _, _, covariances, variances = central_moments(moments)
    return (slope + (covariances - slope * variances) / variances.clip(variance / 4, None))[:, None]

"""Which columns an honest forest's estimates depend on."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from gpuforest.engines.devices import engine_holding
from gpuforest.engines.hashes import shuffled_order
from gpuforest.explain.breiman import Rises
from gpuforest.explain.causal.average import ratio_of_sums
from gpuforest.explain.importance import as_bunch
from gpuforest.inputs import Table
from gpuforest.model.fitted import Model
from gpuforest.model.forest import COLUMN_MASK, SPLIT
from gpuforest.model.honest.estimates import means_out_of_bag
from gpuforest.model.honest.fitted import HonestModel
from gpuforest.model.honest.moments import solve
from gpuforest.model.query import Query
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.totals import weighted_mean

_DEPTHS = 4  # below which most splits follow noise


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
    """Return the rises in the R-loss out of bag: (y - effect * x) ** 2, over the mean of x * x.

    The whole forest is judged. One tree's loss is mostly noise, which a shuffle moves too.
    """
    trees, table, engine, verbose = query
    assert model.residuals is not None
    (y, x, _, _, effects, *_), weights = model.residuals, model.weights
    before, bags, n_columns = np.square(y - effects * x), trees.facts.stages[0].bags, table.shape[1]
    rises, errors = np.zeros((n_columns, len(seeds))), np.zeros(n_columns)
    # Shuffling another column changes nothing, and a wide table has mostly those.
    tested = np.unique(trees.host_forest().splits[:, 2] & np.uint32(COLUMN_MASK)).tolist()
    with engine, progress_bar("Shuffling", len(tested) * len(seeds), "column", verbose) as progress:
        forest = trees.forest(engine)
        orders = [_donors(weights, seed) for seed in seeds]
        for column in tested:
            by_row = np.zeros(len(x))
            for repeat, donors in enumerate(orders):
                rows = Reader(engine, _shuffled(table, column, donors))
                found = engine.to_host(solve(means_out_of_bag(rows, forest, bags), engine.xp))
                rise = np.square(y - np.where(np.isnan(found), effects, found) * x) - before
                rises[column, repeat] = weighted_mean(rise, weights)
                by_row += rise
                progress(1)
            errors[column] = ratio_of_sums(model, by_row / len(seeds), x * x, weights)[1]
    variance, unit = weighted_mean(x * x, weights), model.scale.unit
    scaled = rises / variance, errors, weighted_mean(before, weights) / variance
    return as_bunch(Rises._make(one * unit * unit for one in scaled), "rise in the effects' MSE")


def _shuffled(table: Table, column: int, donors: np.ndarray) -> Table:
    if sparse.issparse(X := table.X):
        parts = X[:, :column], X[:, [column]][donors], X[:, column + 1 :]
        return type(table)(sparse.hstack(parts, X.format))
    with engine_holding(X) as home:
        copy = X.copy()
        copy[:, column] = X[home.adopt(donors), column]
    return Table(copy, table.device)


def _donors(weights: np.ndarray, seed: int) -> np.ndarray:
    """Shuffle the rows that have weight among themselves."""
    donors, kept = np.arange(len(weights)), np.flatnonzero(weights)
    donors[kept] = kept[shuffled_order(len(kept), seed, np)]
    return donors

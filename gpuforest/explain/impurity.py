"""How much of a forest's fall in impurity each column brings."""

import numpy as np

from gpuforest.engines.objectives import Objective
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Forest
from gpuforest.model.nodes import Tree
from gpuforest.runtime.threads import map_in_threads, spans

_LEAST_SPLITS = 2000  # per tree, for threads: in smaller ones the time goes to Python
_BATCH_SHARES = 2**22


def feature_importances(model: Model, n_threads: int) -> np.ndarray:
    if model.importances is None:
        forest, facts = model.host_forest(), model.facts
        widths = facts.schema.n_columns, facts.n_outputs
        model.importances = impurity_importances(forest, facts.objective, *widths, n_threads)
    return model.importances.copy()


def impurity_importances(
    forest: Forest,
    objective: Objective,
    n_columns: int,
    n_outputs: int,
    n_threads: int = 1,
) -> np.ndarray:
    """Return the mean of the trees' own shares. It sums to 1, or is 0 if no split gains."""

    def shares(number: int) -> np.ndarray:
        tree = Tree(forest, number)
        gains, _ = tree.gains(objective, n_outputs)
        return _normalised(np.bincount(tree.columns, gains, n_columns))

    if len(forest.splits) < _LEAST_SPLITS * forest.n_trees:
        n_threads = 1
    total = np.zeros(n_columns)
    for batch in spans(forest.n_trees, _BATCH_SHARES // n_columns):
        for one in map_in_threads(shares, range(forest.n_trees)[batch], n_threads):
            total += one
    return _normalised(total)


def _normalised(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)

"""Isolation trees as scikit-learn's own, each of which reads only the columns that it saw."""

import numpy as np
from sklearn.base import BaseEstimator

from gpuforest.export.sklearn_forest import sklearn_tree
from gpuforest.inputs.schema import make_schema
from gpuforest.model.fitted import HOST, Model, Stage
from gpuforest.model.forest import COLUMN_MASK
from gpuforest.model.isolation import columns_seen


def tree_template() -> BaseEstimator:
    from sklearn.tree import ExtraTreeRegressor  # a fit has no use for it, and it is slow to import

    return ExtraTreeRegressor(max_features=1)


def isolation_trees(model: Model) -> list[BaseEstimator]:
    """Return all trees, and keep them with the model."""
    converted, kind = model.sklearn_trees, type(tree_template())
    for stage in model.facts.stages:
        if waiting := [number for number in stage.bags.trees if number not in converted]:
            narrow = _narrowed(model, stage)
            for number in waiting:
                converted.setdefault(number, sklearn_tree(narrow, number, kind))
    return [converted[number] for number in range(model.n_trees)]


def _narrowed(model: Model, stage: Stage) -> Model:
    """Return a model in which the stage's trees number their columns from 0."""
    forest, facts = model.host_forest(), model.facts
    splits, seen = forest.splits.copy(), columns_seen(stage, facts.schema.n_columns)
    for number, columns in zip(stage.bags.trees, seen, strict=True):
        tests = splits[slice(*forest.split_start[number : number + 2]), 2]
        tested = tests & COLUMN_MASK
        tests += np.searchsorted(columns, tested).astype(np.uint32) - tested
    stages = tuple(one._replace(max_features=1) for one in facts.stages)
    facts = facts._replace(schema=make_schema(None, stage.max_features, {}), stages=stages)
    return Model(forest._replace(splits=splits), HOST, facts)

"""A fitted model as scikit-learn's own trees and forests."""

import numpy as np
from sklearn.base import BaseEstimator

from gpuforest.export.lent_trees import DrawnRows, is_bootstrap, keep_the_same_rows
from gpuforest.model.fitted import TREE_PARAMS, Facts, Model
from gpuforest.runtime.sklearn_private import metric_of, read_categories_by_number, set_draws

_SHARED_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "is_categorical_",
    "classes_",
    "n_classes_",
    "oob_score_",
    "oob_prediction_",
    "oob_decision_function_",
)


def sklearn_forest(name: str) -> BaseEstimator:
    """Return scikit-learn's forest of this name, with its default parameters."""
    import sklearn.ensemble  # a fit has no use for it, and it is slow to import

    return getattr(sklearn.ensemble, name)()


def sklearn_tree(model: Model, index: int, tree_class: type) -> BaseEstimator:
    """Return one tree, fitted, which predicts what it votes in the forest."""
    if index not in model.sklearn_trees:
        model.sklearn_trees.setdefault(index, _convert_tree(model, index, tree_class))
    return model.sklearn_trees[index]


def convert_forest(estimator: BaseEstimator, model: Model, name: str, exact: bool) -> BaseEstimator:
    """Return scikit-learn's forest with the same predictions, or raise an ExportError."""
    from gpuforest.export.columns import require_plain_numbers  # loads Numba

    require_plain_numbers(model.facts.schema, "scikit-learn")
    forest = sklearn_forest(name)
    ours = vars(estimator)
    forest.set_params(**{param: ours[param] for param in forest.get_params() if param in ours})
    vars(forest).update({shared: ours[shared] for shared in _SHARED_ATTRIBUTES if shared in ours})
    forest.n_estimators = model.n_trees
    # scikit-learn takes neither a scorer nor a dict.
    if isinstance(forest.oob_score, str) or metric_of(forest.oob_score):
        forest.oob_score = True
    if isinstance(forest.monotonic_cst, dict):
        forest.monotonic_cst = model.facts.stages[-1].tree_params.get("monotonic_cst")
    _describe_draws(forest, model.facts)
    forest.estimator_ = forest.estimator
    forest.estimators_ = [
        _convert_tree(model, index, type(forest.estimator), exact) for index in range(model.n_trees)
    ]
    return forest


def _describe_draws(forest: BaseEstimator, facts: Facts) -> None:
    """With `bootstrap`, scikit-learn asks each tree for its rows. Without, it assumes all."""
    last = facts.all_bags[-1]
    draws = any(bags.sampling.n_draws for bags in facts.all_bags)
    forest.bootstrap = draws or not keep_the_same_rows(facts.all_bags)
    forest.max_samples = forest.max_samples if draws else None
    set_draws(forest, last.n_rows, last.sampling.n_draws or last.n_rows)


def _convert_tree(model: Model, index: int, tree_class: type, exact: bool = False) -> BaseEstimator:
    from gpuforest.export.sklearn_trees import to_sklearn_tree  # loads Numba

    facts, n_classes = model.facts, model.facts.voting.n_classes
    stage = next(stage for stage in facts.stages if index in stage.bags.trees)
    # A loaded model's stage may name parameters that this release does not have.
    params = {name: value for name, value in stage.tree_params.items() if name in TREE_PARAMS}
    rows = DrawnRows(stage.bags, index, is_bootstrap(facts.all_bags))
    tree = tree_class(**params, random_state=rows)
    tree.tree_ = to_sklearn_tree(model, index, exact)
    tree.n_features_in_, tree.n_outputs_ = facts.schema.n_columns, facts.n_outputs
    has_sets = facts.schema.n_levels > 0  # ordered categories are split as numbers
    tree.is_categorical_ = has_sets if has_sets.any() else None
    read_categories_by_number(tree)
    tree.max_features_ = stage.max_features
    if n_classes:
        # As in scikit-learn's forests, a tree knows its classes only by number.
        numbers = [np.arange(n, dtype=np.float64) for n in n_classes]
        tree.classes_ = numbers if len(numbers) > 1 else numbers[0]
        tree.n_classes_ = np.array(n_classes) if len(numbers) > 1 else n_classes[0]
    return tree

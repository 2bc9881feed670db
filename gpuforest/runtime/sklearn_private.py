"""Every use of scikit-learn's private API, so that a new release needs changes only here.

Beyond these, the estimators only declare `_parameter_constraints` and `_get_support_mask`.
"""

import copy
import inspect
from typing import Any

import numpy as np
import sklearn
from sklearn.utils._param_validation import Hidden, Interval, RealNotInt, StrOptions
from wrapt import register_post_import_hook

__all__ = ["Hidden", "Interval", "RealNotInt", "StrOptions"]


class ScorerNames(StrOptions):
    """Lists them only when it is given a string: sklearn.metrics imports half of SciPy."""

    def __init__(self) -> None:
        self.type, self.deprecated, self.hidden = str, set[str](), False

    @property
    def options(self) -> set[str]:
        return set(sklearn.metrics.get_scorer_names())


def validate_parameters(estimator: Any) -> None:
    """Check the parameters against the class's `_parameter_constraints`."""
    estimator._validate_params()


def parameter_names(kind: Any) -> list[str]:
    return kind._get_param_names()


def metric_of(scorer: Any) -> Any:
    """Return the metric inside a result of `make_scorer`, and None for anything else."""
    from sklearn.metrics._scorer import _Scorer

    return scorer._score_func if isinstance(scorer, _Scorer) else None


def with_labels(scorer: Any, labels: np.ndarray) -> Any:
    """Return the scorer, with `labels` given to its metric if that scores probabilities."""
    metric = metric_of(scorer)
    takes_labels = metric is not None and "labels" in inspect.signature(metric).parameters
    if not takes_labels or "predict_proba" not in scorer._response_method:
        return scorer
    told = copy.copy(scorer)
    told._kwargs = {"labels": labels} | scorer._kwargs
    return told


def node_dtype() -> np.dtype:
    """Return the type of a row in the node table of a `tree_`."""
    from sklearn.tree._tree import NODE_DTYPE  # a fit has no use for it, and it is slow to import

    return NODE_DTYPE


def make_tree(arguments: list[Any], nodes: np.ndarray, values: np.ndarray, depth: int) -> Any:
    """Return a `tree_`. The arguments are those of its class."""
    from sklearn.tree._tree import Tree

    tree = Tree(*arguments)
    tree.__setstate__(dict(max_depth=depth, node_count=len(nodes), nodes=nodes, values=values))
    return tree


def read_categories_by_number(tree: Any) -> None:
    """Leave a tree estimator without an encoder, as scikit-learn's forests leave theirs."""
    tree._preprocessor = None


def set_draws(forest: Any, n_rows: int, n_draws: int) -> None:
    """Tell a forest of scikit-learn what to ask of each tree's `random_state`."""
    # With any weight at all it asks by `choice`, which gives the rows however they were drawn.
    forest._n_samples, forest._sample_weight = n_rows, np.ones(1)
    forest._n_samples_bootstrap = n_draws


def count_among_forests(kind: type) -> None:
    """Make `isinstance` count a class among scikit-learn's forests, once those are imported."""
    register_post_import_hook(
        lambda found: found.BaseForest.register(kind), "sklearn.ensemble._forest"
    )

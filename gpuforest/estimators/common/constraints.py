"""The values that each parameter may take on its own, as scikit-learn checks them."""

from numbers import Integral, Real
from typing import Any

from gpuforest.engines.problem import FINE_BUCKETS, MAX_TREES, WEIGHT_RANGE
from gpuforest.runtime.sklearn_private import Hidden, Interval, RealNotInt, ScorerNames, StrOptions

NON_NEGATIVE = Interval(Real, 0.0, None, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
_SEVERAL = Interval(Integral, 2, None, closed="left")
_FRACTION = Interval(RealNotInt, 0.0, 1.0, closed="right")
_SOME_COLUMNS = [COUNT, _FRACTION, StrOptions({"sqrt", "log2"}), None]

_SHARED: dict[str, Any] = {
    "n_estimators": [Interval(Integral, 1, MAX_TREES, closed="both")],
    "max_depth": [COUNT, None],
    "min_samples_split": [_SEVERAL, _FRACTION],
    "min_samples_leaf": [COUNT, Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": _SOME_COLUMNS,
    "max_leaf_nodes": [_SEVERAL, None],
    "min_impurity_decrease": [NON_NEGATIVE],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable, ScorerNames()],
    "n_jobs": [COUNT, Interval(Integral, None, -1, closed="right"), None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "ccp_alpha": [NON_NEGATIVE],
    "max_samples": [COUNT, Interval(RealNotInt, 0.0, None, closed="neither"), None],
    "monotonic_cst": ["array-like", dict, None],
    "device": [str, list, tuple],
    "max_candidates": [
        Interval(Integral, 2, FINE_BUCKETS, closed="both"),
        StrOptions({"auto"}),
    ],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "categorical_split": [StrOptions({"subset", "multiway"})],
    "max_features_per_tree": _SOME_COLUMNS,
}
CLASSIFIER = {
    **_SHARED,
    "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
    "class_weight": [StrOptions({"balanced", "balanced_subsample"}), dict, list, None],
    "voting": [StrOptions({"soft", "hard"})],
    "leaf_smoothing": [Interval(Real, 0.0, WEIGHT_RANGE[1], closed="both")],
}
REGRESSOR = {
    **_SHARED,
    "criterion": [
        StrOptions({"squared_error", "absolute_error", "poisson"}),
        Hidden(StrOptions({"friedman_mse"})),
    ],
}

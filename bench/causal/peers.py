"""The other libraries, with their own defaults but for the number of trees."""

from typing import Any

import numpy as np

from bench.causal.designs import Study
from bench.r import run_r

_ESTIMATES = """
found <- predict(forest, X_test, estimate.variance = TRUE)
give("estimate", found$predictions)
give("std", sqrt(found$variance.estimates))
"""


def grf_effects(study: Study, X_test: Any, n_trees: int, seed: int) -> dict[str, np.ndarray]:
    """Return `estimate` and `std` for X_test, and the `average` effect with its standard error."""
    script = f"""
    forest <- grf::causal_forest(X, y, treatment, num.trees = trees, seed = seed)
    give("average", grf::average_treatment_effect(forest))
    {_ESTIMATES}"""
    return run_r(script, **study._asdict(), X_test=X_test, trees=n_trees, seed=seed).values


def grf_means(X: Any, y: Any, X_test: Any, n_trees: int, seed: int) -> dict[str, np.ndarray]:
    script = f"forest <- grf::regression_forest(X, y, num.trees = trees, seed = seed){_ESTIMATES}"
    return run_r(script, X=X, y=y, X_test=X_test, trees=n_trees, seed=seed).values

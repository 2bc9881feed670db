"""The other libraries, with their own defaults but for the number of trees."""

from functools import partial
from typing import Any

import numpy as np

from bench.causal.designs import Study
from bench.harness import best_time
from bench.r import run_r

_ESTIMATES = """
found <- predict(forest, X_test, estimate.variance = TRUE, num.threads = 1)
give("estimate", found$predictions)
give("std", sqrt(found$variance.estimates))
"""


def grf_effects(study: Study, X_test: Any, n_trees: int, seed: int) -> dict[str, np.ndarray]:
    """Return `estimate` and `std` for X_test, and the `average` effect with its standard error."""
    script = f"""
    forest <- grf::causal_forest(X, y, treatment, num.trees = trees, seed = seed, num.threads = 1)
    give("average", grf::average_treatment_effect(forest))
    {_ESTIMATES}"""
    return run_r(script, **study._asdict(), X_test=X_test, trees=n_trees, seed=seed).values


def grf_seconds(study: Study, n_trees: int, n_threads: int) -> float:
    """Like ours, its fit centres the data and estimates the effects out of bag."""
    fit = "grf::causal_forest(X, y, treatment, num.trees = trees, num.threads = threads)"
    script = f'loadNamespace("grf"); timed("fit", {fit})'
    return run_r(script, **study._asdict(), trees=n_trees, threads=n_threads).seconds["fit"]


def econml_seconds(study: Study, n_trees: int, n_threads: int) -> float:
    """This is its bare forest, which does neither."""
    from econml.grf import CausalForest

    forest = CausalForest(n_trees, subforest_size=2, n_jobs=n_threads, random_state=0)
    return best_time(partial(forest.fit, *study), most_runs=3)[0]


def grf_means(X: Any, y: Any, X_test: Any, n_trees: int, seed: int) -> dict[str, np.ndarray]:
    script = f"""
    forest <- grf::regression_forest(X, y, num.trees = trees, seed = seed, num.threads = 1)
    {_ESTIMATES}"""
    return run_r(script, X=X, y=y, X_test=X_test, trees=n_trees, seed=seed).values


def forestci_means(X: Any, y: Any, X_test: Any, n_trees: int, seed: int) -> dict[str, np.ndarray]:
    """The infinitesimal jackknife of a scikit-learn forest. A negative variance counts as 0."""
    from forestci import random_forest_error
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(n_trees, min_samples_leaf=5, random_state=seed).fit(X, y)
    variance = random_forest_error(forest, X.shape, X_test)
    return {"estimate": forest.predict(X_test), "std": np.sqrt(variance.clip(0))}

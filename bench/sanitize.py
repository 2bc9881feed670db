"""Grow and run small forests that reach every kernel, for compute-sanitizer to watch.

    compute-sanitizer --tool memcheck python -m bench.sanitize

The tiers are shrunk so that a few hundred rows are large nodes. Fails if a kernel never ran.
"""

import re
import sys
import time
import warnings
from collections import Counter
from contextlib import nullcontext
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

import gpuforest
from bench.gpu.instruments import SHRUNK, around_launches, tuned
from bench.problems import REGRESSION, generate

N_ROWS, N_COLUMNS = 500, 10
SPILLING = {**SHRUNK, "spill_bytes": 0, "walk_shared": 0}


class Case(NamedTuple):
    estimator: str
    n_classes: int
    settings: dict[str, Any]
    tuning: dict[str, int] = SHRUNK
    n_rows: int = N_ROWS
    messy: bool = False  # float64, with missing values, two categorical columns and row weights
    n_outputs: int = 1


CASES = {
    "two classes": Case("RandomForestClassifier", 2, {}),
    "two classes, default tiers": Case("RandomForestClassifier", 2, {}, {}, n_rows=3000),
    "mixed leaves, ordered rows": Case(
        "RandomForestClassifier", 2, {"max_depth": 3}, {"order_visits": 500}
    ),
    "regression and quantiles": Case("QuantileForestRegressor", REGRESSION, {}),
    "messy classes": Case("RandomForestClassifier", 5, {"criterion": "entropy"}, messy=True),
    "messy extra trees": Case("ExtraTreesClassifier", 2, {}, messy=True),
    "messy outputs": Case("RandomForestRegressor", REGRESSION, {}, messy=True, n_outputs=5),
    "messy outputs, real weights, spilled": Case(
        "RandomForestRegressor",
        REGRESSION,
        {"bootstrap": False, "min_samples_leaf": 3, "categorical_split": "multiway"},
        SPILLING,
        messy=True,
        n_outputs=2,
    ),
    "extra trees, monotonic": Case(
        "ExtraTreesRegressor", REGRESSION, {"monotonic_cst": [1] + [0] * (N_COLUMNS - 1)}
    ),
}


def exercise(case: Case) -> None:
    import cupy

    X, y, X_test, *_ = generate(case.n_rows, N_COLUMNS, case.n_classes, n_test=333)
    settings, weights = {"n_estimators": 3, "device": "cuda", "random_state": 0}, None
    if case.messy:
        X, X_test = _make_messy(X), _make_messy(X_test)
        weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
        settings["categorical_features"] = [0, 1]
    if case.n_outputs > 1:
        y = np.stack([y**power for power in range(1, case.n_outputs + 1)], axis=1)
    forest = getattr(gpuforest, case.estimator)(**settings, **case.settings)
    forest.oob_score = forest.bootstrap
    with tuned(case.tuning):
        forest.fit(X if case.messy else cupy.asarray(X), y, weights)
        forest.predict(X_test)
        forest.apply(cupy.asarray(np.asfortranarray(X_test)))
        if case.n_classes == REGRESSION:
            forest.predict(X_test, return_std=True)
        _explain(forest, X, y)


def _explain(forest: Any, X: np.ndarray, y: np.ndarray) -> None:
    forest.permutation_importance(X, y, n_repeats=1, oob=forest.bootstrap)
    few = X[:37]
    forest.proximity(few, X)
    forest.proximity(few, X, n_neighbors=3)
    forest.shap_values(few)
    if isinstance(forest, gpuforest.QuantileForestRegressor):
        forest.predict_quantiles(few, [0.1, 0.9])


def _make_messy(X: np.ndarray) -> np.ndarray:
    X = X.astype(np.float64)
    X[:, :2] = np.floor(np.abs(X[:, :2]) * [2, 15]) % [4, 60]
    X[::9, 1:4] = np.nan
    return X


def kernel_names() -> set[str]:
    sources = (path.read_text("utf-8") for path in files("gpuforest.kernels").rglob("*.cu*"))
    pattern = r"__global__ void\s+(?:__launch_bounds__\([^)]*\)\s+)?(\w+)"
    return set(re.findall(pattern, "".join(sources)))


def kernels_not_reached() -> set[str]:
    """Run every case."""
    launches: Counter[str] = Counter()
    with warnings.catch_warnings(), around_launches(lambda n: nullcontext(launches.update([n]))):
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        for name, case in CASES.items():
            start = time.perf_counter()
            exercise(case)
            seconds = time.perf_counter() - start
            print(f"{name}: {seconds:.1f} s, {launches.total()} launches so far", flush=True)
    return kernel_names() - launches.keys()


def main() -> None:
    import cupy

    # The pool would hide an overrun inside its blocks, and stale bytes would count as written.
    cupy.cuda.set_allocator(None)
    if missed := kernels_not_reached():
        sys.exit(f"These kernels never ran: {', '.join(sorted(missed))}. Add a case for them.")


if __name__ == "__main__":
    main()

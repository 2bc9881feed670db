"""Grow and run small forests that reach every kernel, for compute-sanitizer to watch.

    compute-sanitizer --tool memcheck python -m bench kernels --in-process

The tiers are shrunk so that a few hundred rows are large nodes. Fails if a kernel never ran.
"""

import re
import tomllib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bench.causal.designs import DESIGNS
from bench.data import REGRESSION, generate
from bench.harness import ROOT, Run
from bench.internals import around_launches, tuned
from bench.report import Lines, header
from bench.survival.tables import generate_cohort

N_ROWS, N_COLUMNS = 500, 10
SHRUNK = tomllib.loads((ROOT / "emulator" / "shrunk.toml").read_text())
SPILLING = {**SHRUNK, "spill_bytes": 0, "walk_shared": 0}
KERNEL = r"__global__ void\s+(?:__launch_bounds__\([^)]*\)\s+)?(\w+)"


class Case(NamedTuple):
    n_classes: int
    settings: dict[str, Any]
    tuning: dict[str, int] = SHRUNK
    n_rows: int = N_ROWS
    messy: bool = False  # float64, with missing values, two categorical columns and row weights
    n_outputs: int = 1


_MULTIWAY = {"bootstrap": False, "min_samples_leaf": 3, "categorical_split": "multiway"}
_MONOTONIC = {"family": "ExtraTrees", "monotonic_cst": [1] + [0] * (N_COLUMNS - 1)}
CASES = {
    "binary": Case(2, {}),
    "default-tiers": Case(2, {}, {}, n_rows=3000),
    "mixed-leaves-ordered-rows": Case(2, {"max_depth": 3}, {"order_visits": 500}),
    "subsample": Case(2, {"bootstrap": False, "max_samples": 0.7}),
    "quantiles": Case(REGRESSION, {"family": "QuantileForest"}),
    "medians": Case(REGRESSION, {"criterion": "absolute_error"}, n_rows=2000),
    "messy-classes": Case(5, {"criterion": "entropy"}, messy=True),
    "messy-extra-trees": Case(2, {"family": "ExtraTrees"}, messy=True),
    "messy-outputs": Case(REGRESSION, {}, messy=True, n_outputs=5),
    "messy-spilled": Case(REGRESSION, _MULTIWAY, SPILLING, messy=True, n_outputs=2),
    "monotonic": Case(REGRESSION, _MONOTONIC),
    "pruned": Case(2, {"max_leaf_nodes": 10, "ccp_alpha": 0.003}),
}


def exercise(case: Case, cupy: Any) -> None:
    X, y, X_test, *_ = problem = generate(case.n_rows, N_COLUMNS, case.n_classes, 0, 333)
    forest = problem.forest("gpuforest", n_estimators=3, device="cuda", **case.settings)
    forest.oob_score, weights = forest.bootstrap, None
    if case.messy:
        X, X_test = _make_messy(X), _make_messy(X_test)
        weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
        forest.set_params(categorical_features=[0, 1])
    if case.n_outputs > 1:
        y = np.stack([y**power for power in range(1, case.n_outputs + 1)], axis=1)
    forest.fit(X if case.messy else cupy.asarray(X), y, weights)
    forest.predict(X_test)
    forest.apply(cupy.asarray(np.asfortranarray(X_test)))
    if problem.is_regression:
        forest.predict(X_test, return_std=True)
    forest.permutation_importance(X, y, n_repeats=1, oob=forest.bootstrap)
    few = X[:37]
    forest.proximity(few, X)
    forest.proximity(few, X, n_neighbors=3)
    forest.proximity(np.repeat(few[:2], 600, axis=0), n_neighbors=3)  # large leaves
    forest.shap_values(few)
    forest.shap_interaction_values(few[:3])
    forest.shap_values(few[:3], background=few[-5:])
    if hasattr(forest, "predict_quantiles"):
        forest.predict_quantiles(few, [0.1, 0.9])


def exercise_survival(cupy: Any) -> None:
    X, y = generate_cohort(N_ROWS, N_COLUMNS)
    forest = import_module("gpuforest").RandomSurvivalForest(3, oob_score=True, device="cuda")
    forest.fit(cupy.asarray(X), y).predict_survival_function(X[:37], return_array=True)


def exercise_causal(cupy: Any) -> None:
    X, treatment, y = DESIGNS["NW-B"].study(np.random.default_rng(0), N_ROWS, N_COLUMNS)
    forest = import_module("gpuforest").CausalForest(5, min_samples_leaf=2, device="cuda")
    forest.fit(cupy.asarray(X), treatment, y, propensity=0.5, expected_outcome=0.0)
    forest.predict_interval(X[:37])


def exercise_auto(cupy: Any) -> None:
    X, y, *_ = problem = generate(20, 2, REGRESSION, 0, 1)
    forest = problem.forest("gpuforest", family="AutoForest", effort=0.001, device="cuda")
    forest.fit(cupy.asarray(X), y - y.mean()).predict_interval(X, 0.5)


def exercise_sparse(cupy: Any) -> None:
    X, y, *_ = problem = generate(N_ROWS, 8 * N_COLUMNS, 3, 0, 1)
    rows = scipy.sparse.csr_array(X * (X > 3))
    problem.forest("gpuforest", n_estimators=3, device="cuda").fit(rows, y).predict(rows)


def exercise_imputer(cupy: Any) -> None:
    X = cupy.asarray(_make_messy(generate(60, 3, REGRESSION, 0, 1).X))
    imputer = import_module("gpuforest").ForestImputer(3, max_iter=1, categorical_features=[0, 1])
    imputer.fit(X).draw(X, 1)


# Estimators that `exercise` cannot drive.
OTHER_KINDS: dict[str, Callable[[Any], None]] = {
    "auto": exercise_auto,
    "causal": exercise_causal,
    "imputer": exercise_imputer,
    "sparse": exercise_sparse,
    "survival": exercise_survival,
}


def _make_messy(X: np.ndarray) -> np.ndarray:
    X = X.astype(np.float64)
    X[:, :2] = np.floor(np.abs(X[:, :2]) * [2, 15]) % [4, 60]
    X[::9, 1:4] = np.nan
    return X


def every_kernel(run: Run) -> Lines:
    launched: list[str] = []

    @contextmanager
    def note(kernel: str) -> Iterator[None]:
        launched.append(kernel)
        yield

    def measure(name: str, case: Case | Callable[[Any], None]) -> Lines:
        tuning, work = (SHRUNK, case) if callable(case) else (case.tuning, partial(exercise, case))
        with tuned(tuning), around_launches(note):
            work(run.xp)
        yield [name, len(launched)]

    # The pool would hide an overrun inside its blocks, and stale bytes would count as written.
    if not run.rehearse:
        run.xp.cuda.set_allocator(None)
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    yield header("Case | Launches so far")
    yield from run.each(CASES | OTHER_KINDS, measure)
    source = "".join(path.read_text("utf-8") for path in (ROOT / "kernels").rglob("*.cu*"))
    kernels = set(re.findall(KERNEL, source))
    missed = ", ".join(sorted(kernels.difference(launched)))
    yield f"FAILED: no case ran {missed}." if missed else f"All {len(kernels)} kernels ran."

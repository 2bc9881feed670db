"""Small tables that reach every kind of split and leaf, and forests fitted on them."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

import gpuforest
from gpuforest.model import visiting


class Case(NamedTuple):
    estimator: str
    settings: dict
    n_classes: tuple[int, ...] = ()
    n_outputs: int = 1  # in regression
    messy: bool = False  # missing values, and levels in column 2
    dtype: type = np.float32
    n_columns: int = 4
    n_levels: int = 5


CASES = {
    "classes": Case("RandomForestClassifier", {}, (3,)),
    "mixed leaves": Case("RandomForestClassifier", {"max_depth": 3}, (4,), messy=True),
    "smoothed": Case("RandomForestClassifier", {"max_depth": 4, "leaf_smoothing": 0.7}, (3,)),
    "hard votes": Case("RandomForestClassifier", {"max_depth": 3, "voting": "hard"}, (3,)),
    "two labels": Case("RandomForestClassifier", {"leaf_smoothing": 0.3}, (2, 3), messy=True),
    "amounts": Case("RandomForestRegressor", {"max_features": 2}),
    "two amounts": Case("ExtraTreesRegressor", {"bootstrap": True}, (), 2, True, np.float64),
    "wide": Case("RandomForestRegressor", {"max_features": 0.1}, n_columns=200),
}


def table(case: Case, n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, case.n_columns)).astype(case.dtype)
    if case.messy:
        X[:, 2] = rng.integers(case.n_levels, size=n_rows)
    n_outputs = len(case.n_classes) or case.n_outputs
    y = (2 * X[:, 0] + X[:, 1] + X[:, 2] % 2)[:, None] + rng.normal(size=(n_rows, n_outputs))
    if case.n_classes:
        y = y.argsort(0).argsort(0) * case.n_classes // n_rows
    if case.messy:
        X[rng.random(X.shape) < 0.1] = np.nan
    return X, y[:, 0] if n_outputs == 1 else y


def unfitted(case: Case, n_trees: int, **settings):
    levels = {"categorical_features": [2]} if case.messy else {}
    defaults = {"random_state": 0, "device": "cpu", **levels, **case.settings}
    return getattr(gpuforest, case.estimator)(n_trees, **defaults | settings)


@functools.cache
def _fitted(name: str, n_rows: int, n_trees: int):
    X, y = table(CASES[name], n_rows)
    return unfitted(CASES[name], n_trees).fit(X, y), X, y


def fitted(name: str, n_rows: int, n_trees: int):
    """Return a forest that was grown on the CPU, and its X and y. Tests share it."""
    forest, X, y = _fitted(name, n_rows, n_trees)
    return forest.set_params(device="cpu", verbose=0), X, y


def left_out(forest, n_rows: int) -> np.ndarray:
    """bool (n_trees, n_rows)"""
    return np.array([~np.isin(np.arange(n_rows), rows) for rows in forest.estimators_samples_])


def shrink_batches(monkeypatch: pytest.MonkeyPatch, cells: int) -> None:
    monkeypatch.setattr("gpuforest.model.bags.BATCH_CELLS", 2 * cells)
    monkeypatch.setattr(visiting, "CHUNK_CELLS", cells)
    monkeypatch.setattr(visiting, "SORT_CELLS", cells)


def grow_on_cpu(monkeypatch: pytest.MonkeyPatch) -> None:
    """Leave to a GPU fit only what follows the growth, which is slow to compile and to emulate."""
    from gpuforest.engines.devices import cpu_engine
    from gpuforest.model.forest import move_forest
    from gpuforest.training import growing, run

    def grow_trees(engine, plan, progress, ranked):
        targets = plan.targets._replace(values=engine.to_host(plan.targets.values))
        forest = growing.grow_trees(cpu_engine(1), plan._replace(targets=targets), progress, ranked)
        return move_forest(forest, engine.adopt)

    monkeypatch.setattr(run, "grow_trees", grow_trees)

"""Fit and predict on the GPU for every kind of data and forest, beyond the headline workloads."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from bench.data import REGRESSION, Array, to_host
from bench.harness import Run
from bench.report import Lines, duration, header, shape

N_CATEGORIES = (3, 8, 40, 200)


class Kind(NamedTuple):
    n_classes: int = 2
    settings: dict[str, Any] | None = None
    alter: Callable[[Array, Array], tuple[Any, Array]] = lambda X, y: (X, y)
    shape: tuple[int, int] = (500_000, 28)
    reads: str = "n_features_in_"  # an attribute, whose time counts as the fit's

    def fit(self, forest: Any, X: Any, y: Array) -> object:
        return getattr(forest.fit(X, y), self.reads)


def _lose_values(X: Array, y: Array) -> tuple[Array, Array]:
    X[::7, ::2] = np.nan
    return X, y


def _make_categories(X: Array, y: Array) -> tuple[Array, Array]:
    for column, n in enumerate(N_CATEGORIES):
        X[:, column] = (abs(X[:, column]) * n // 2) % n
    return X, y


def _make_frame(X: Array, y: Array) -> tuple[pd.DataFrame, Array]:
    frame = pd.DataFrame(to_host(_make_categories(X, y)[0])).add_prefix("x")
    for name in frame.columns[: len(N_CATEGORIES)]:
        frame[name] = "level " + frame[name].astype(int).astype(str)
    return frame, to_host(y)


def _make_sparse(X: Array, y: Array) -> tuple[Any, Array]:
    return scipy.sparse.csr_array(to_host(X * (X > 2.5))), to_host(y)


KINDS = {
    "binary": Kind(),
    "float64": Kind(alter=lambda X, y: (X.astype(np.float64), y)),
    "missing": Kind(alter=_lose_values),
    "categories": Kind(2, {"categorical_features": [0, 1, 2, 3]}, _make_categories),
    "entropy": Kind(2, {"criterion": "entropy"}),
    "balanced_subsample": Kind(2, {"class_weight": "balanced_subsample"}),
    "ExtraTrees": Kind(2, {"family": "ExtraTrees"}),
    "depth-8": Kind(2, {"max_depth": 8}),
    "32-leaves": Kind(2, {"max_leaf_nodes": 32}),
    "1000-leaves": Kind(2, {"max_leaf_nodes": 1000}),
    "10000-leaves": Kind(2, {"max_leaf_nodes": 10_000}),
    "ccp_alpha": Kind(2, {"ccp_alpha": 1e-5}),
    "monotonic": Kind(2, {"monotonic_cst": [1, 0, -1, 0] * 7}),
    "importances": Kind(reads="feature_importances_"),
    "200-classes": Kind(200),
    "regression": Kind(REGRESSION),
    "regression-ccp_alpha": Kind(REGRESSION, {"ccp_alpha": 1e-5}),
    "quantiles": Kind(REGRESSION, {"family": "QuantileForest"}),
    "absolute-error": Kind(REGRESSION, {"criterion": "absolute_error"}),
    "4-outputs": Kind(REGRESSION, alter=lambda X, y: (X, X[:, :4] + y[:, None])),
    "few-rows": Kind(shape=(500, 20)),
    "few-columns": Kind(shape=(2_000_000, 5)),
    "many-columns": Kind(shape=(50_000, 2000)),
    "NumPy": Kind(alter=lambda X, y: (to_host(X), to_host(y))),
    "NumPy-Fortran": Kind(alter=lambda X, y: (np.asfortranarray(to_host(X)), to_host(y))),
    "frame-with-strings": Kind(alter=_make_frame),
    "sparse": Kind(alter=_make_sparse, shape=(50_000, 1000)),
}


def kinds(run: Run) -> Lines:
    def measure(name: str, kind: Kind) -> Lines:
        problem = run.generate_on_device(*kind.shape, kind.n_classes, 0.1)
        X, y = kind.alter(problem.X, problem.y)
        settings = {"n_estimators": run.trees or 100, "device": run.device, **(kind.settings or {})}
        forest = problem.forest("gpuforest", **settings)
        timed = partial(run.time_on_device, budget=0.4, most_runs=3, warm_up=True)
        fit = timed(partial(kind.fit, forest, X, y))[0]
        predict = timed(partial(forest.predict, X))[0]
        yield [name, shape(X), len(forest), duration(fit), duration(predict)]

    yield header("Kind | Data | Trees | Fit | Predict")
    yield from run.each(KINDS, measure)

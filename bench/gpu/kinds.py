"""Fit and predict on the GPU for every kind of data and forest, beyond the headline workloads."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

import gpuforest
from bench.gpu.run import Run, for_each
from bench.gpu.workloads import scaled
from bench.problems import REGRESSION, Array, generate, to_host

LEVELS = (3, 8, 40, 200)


class Kind(NamedTuple):
    n_classes: int = 2
    settings: dict[str, Any] | None = None
    alter: Callable[[Array, Array], tuple[Any, Array]] = lambda X, y: (X, y)
    family: str = "RandomForest"
    shape: tuple[int, int] = (500_000, 28)


def _lose_values(X: Array, y: Array) -> tuple[Array, Array]:
    X[::7, ::2] = np.nan
    return X, y


def _make_levels(X: Array, y: Array) -> tuple[Array, Array]:
    for column, n_levels in enumerate(LEVELS):
        X[:, column] = (abs(X[:, column]) * n_levels // 2) % n_levels
    return X, y


def _make_frame(X: Array, y: Array) -> tuple[pd.DataFrame, Array]:
    frame = pd.DataFrame(to_host(_make_levels(X, y)[0])).add_prefix("x")
    for name in frame.columns[: len(LEVELS)]:
        frame[name] = "level " + frame[name].astype(int).astype(str)
    return frame, to_host(y)


def _make_sparse(X: Array, y: Array) -> tuple[Any, Array]:
    return scipy.sparse.csr_array(to_host(X * (X > 2.5))), to_host(y)


KINDS = {
    "2 classes": Kind(),
    "float64": Kind(alter=lambda X, y: (X.astype(np.float64), y)),
    "missing values": Kind(alter=_lose_values),
    "4 category columns": Kind(2, {"categorical_features": [0, 1, 2, 3]}, _make_levels),
    "entropy": Kind(2, {"criterion": "entropy"}),
    "balanced_subsample": Kind(2, {"class_weight": "balanced_subsample"}),
    "ExtraTrees": Kind(family="ExtraTrees"),
    "depth 8": Kind(2, {"max_depth": 8}),
    "200 classes": Kind(200),
    "regression": Kind(REGRESSION),
    "regression, 4 outputs": Kind(REGRESSION, alter=lambda X, y: (X, X[:, :4] + y[:, None])),
    "few rows": Kind(shape=(500, 20)),
    "few columns": Kind(shape=(2_000_000, 5)),
    "many columns": Kind(shape=(50_000, 2000)),
    "NumPy": Kind(alter=lambda X, y: (to_host(X), to_host(y))),
    "NumPy, Fortran order": Kind(alter=lambda X, y: (np.asfortranarray(to_host(X)), to_host(y))),
    "a frame with 4 string columns": Kind(alter=_make_frame),
    "sparse": Kind(alter=_make_sparse, shape=(50_000, 1000)),
}


def prepare(run: Run, name: str, n_trees: int) -> tuple[Any, Any, Array]:
    """Return an unfitted forest, X and y."""
    kind = KINDS[name]
    n_rows, n_columns = kind.shape
    rows = generate(
        scaled(n_rows, run.scale), n_columns, kind.n_classes, label_noise=0.1, xp=run.xp
    )
    task = "Regressor" if kind.n_classes == REGRESSION else "Classifier"
    make = getattr(gpuforest, kind.family + task)
    forest = make(n_trees, device=run.device, random_state=0, **kind.settings or {})
    return forest, *kind.alter(rows.X, rows.y)


def every_kind(run: Run) -> None:
    def time_warm(work: Callable[[], Any]) -> float:
        work()
        return run.time(work, budget=0.4, most_runs=3)[0]

    def measure(name: str) -> None:
        forest, X, y = prepare(run, name, run.trees)
        fit, predict = time_warm(partial(forest.fit, X, y)), time_warm(partial(forest.predict, X))
        run.record("kind", name=name, shape=X.shape, trees=len(forest), fit=fit, predict=predict)

    for_each(KINDS, measure)

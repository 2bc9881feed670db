"""Permutation importance, quantiles, proximities and SHAP values, beside their usual packages.

Trees have full depth. Both sides get the same arrays and cores, after a warm-up.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss

from bench.data import REGRESSION, SKLEARN, diamonds, flights, generate
from bench.harness import Run, best_time, peak_memory
from bench.report import (
    Lines,
    against,
    at_least,
    at_most,
    duration,
    header,
    shape,
    size,
    target,
    times,
)
from gpuforest import QuantileForestRegressor, RandomForestClassifier

QUANTILES = [0.05, 0.5, 0.95]
# quantile-forest keeps one random target per leaf unless told to use Meinshausen's weights.
PEER_MODES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "quantile-forest, same weights": ({"max_samples_leaf": None}, {"weighted_leaves": True}),
    "quantile-forest, defaults": ({}, {}),
}
LEAF_SIZES = {"1": 1, "5": 5}


def _step(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return X, X[:, 0] > 0


CLASSES: dict[str, Callable[[int], Any]] = {  # all but the first give large, pure leaves
    "noisy": partial(generate, n_columns=28, n_classes=2, noise=0.1, n_test=100),
    "step": partial(_step, n_columns=5),
    "blobs": partial(make_blobs, n_features=10, cluster_std=3, random_state=0),
    "wide-step": partial(_step, n_columns=20),
}
_timed = partial(best_time, budget=3)


def _settings(run: Run, **more: Any) -> dict[str, Any]:
    return {"n_estimators": run.trees or 100, "n_jobs": -1, "random_state": 0, **more}


def permutation(run: Run) -> Lines:
    """Each library shuffles three times, on a forest of its own."""

    def compare(name: str, load: Any) -> Lines:
        X, y, X_test, y_test, is_regression = problem = load()
        ours = problem.forest("gpuforest", device="cpu", **_settings(run)).fit(X, y)
        peer = problem.forest(SKLEARN, **_settings(run)).fit(X, y)
        ours.permutation_importance(X_test, y_test, n_repeats=1)  # compiles
        seconds, found = _timed(partial(ours.permutation_importance, X_test, y_test, n_repeats=3))
        scoring = "neg_mean_squared_error" if is_regression else "accuracy"
        work = partial(permutation_importance, peer, X_test, y_test, n_repeats=3, scoring=scoring)
        peer_seconds, expected = _timed(work)
        agreement = np.corrcoef(found.importances_mean, expected.importances_mean)[0, 1]
        yield [name, shape(X_test), *against(seconds, peer_seconds, 20), f"{agreement:.3f}"]

    cases = {
        "diamonds": lambda: run.cut(diamonds()),
        "binary": partial(run.generate, 50_000, 28, 2, 0.1, 10_000),
        "regression": partial(run.generate, 10_000, 50, REGRESSION, 0.1, 5000),
        "multiclass": partial(run.generate, 20_000, 128, 10, 0.1, 2000),
    }
    yield header("Data | Shape | gpuforest | scikit-learn | Speed-up | Correlation")
    yield from run.each(cases, compare)


def quantiles(run: Run) -> Lines:
    from quantile_forest import RandomForestQuantileRegressor

    def losses(predicted: np.ndarray) -> str:
        pairs = zip(predicted.T, QUANTILES, strict=True)
        return ", ".join(f"{mean_pinball_loss(y_test, one, alpha=q):.1f}" for one, q in pairs)

    def compare(name: str, leaf: int) -> Lines:
        settings = _settings(run, min_samples_leaf=leaf)
        fit, ours = _timed(partial(QuantileForestRegressor(device="cpu", **settings).fit, X, y))
        predict, found = _timed(partial(ours.predict_quantiles, X_test, QUANTILES))
        yield [leaf, "gpuforest", duration(fit), duration(predict), "", losses(found)]
        for mode, (more, options) in PEER_MODES.items():
            peer = RandomForestQuantileRegressor(**settings, **more)
            peer_fit = _timed(partial(peer.fit, X, y))[0]
            peer_predict, found = _timed(partial(peer.predict, X_test, QUANTILES, **options))
            ratios = f"{times(peer_fit / fit)}, {at_least(peer_predict / predict, 5)}"
            yield [leaf, mode, duration(peer_fit), duration(peer_predict), ratios, losses(found)]

    X, y, X_test, y_test, _ = run.cut(diamonds())
    warm = QuantileForestRegressor(device="cpu", **_settings(run)).fit(X, y)
    warm.predict_quantiles(X_test, QUANTILES)
    yield header("min_samples_leaf | Library | Fit | Quantiles | Our speed-ups | Pinball loss")
    yield from run.each(LEAF_SIZES, compare)


def intervals(run: Run) -> Lines:
    def measure(name: str, leaf: int) -> Lines:
        forest = QuantileForestRegressor(device="cpu", **_settings(run, min_samples_leaf=leaf))
        for kind, (low, high) in {
            "calibrated": forest.fit(X, y).predict_interval(X_test, 0.9).T,
            "quantiles 0.05 and 0.95": forest.predict_quantiles(X_test, [0.05, 0.95]).T,
        }.items():
            covered = (low <= y_test) & (y_test <= high)
            shares = [covered[quarter].mean() for quarter in quarters]
            is_met = 0.88 <= covered.mean() <= 0.92 and min(shares) >= 0.85
            verdict = target("88 to 92%, each quarter 85%", is_met) if kind == "calibrated" else ""
            listed = ", ".join(f"{share:.1%}" for share in shares)
            yield [
                leaf,
                kind,
                f"{covered.mean():.1%} {verdict}",
                listed,
                round(np.mean(high - low)),
            ]

    X, y, X_test, y_test, _ = run.cut(diamonds())
    quarters = np.array_split(np.argsort(X_test[:, 0], kind="stable"), 4)
    yield header("min_samples_leaf | 90% interval | Covered | By quarter of carat | Mean width")
    yield from run.each(LEAF_SIZES, measure)


def proximity(run: Run) -> Lines:
    """Each row's ten nearest, among the rows that the forest was fitted on."""

    def measure(X: np.ndarray, y: np.ndarray) -> tuple[float, int]:
        forest = RandomForestClassifier(device="cpu", **_settings(run)).fit(X, y)
        forest.proximity(X[:2000], n_neighbors=1)  # compiles
        with peak_memory() as peak:
            return _timed(partial(forest.proximity, X, n_neighbors=10))[0], peak()

    def compare(name: str, make: Callable[[int], Any]) -> Lines:
        (few, _), (many, peak) = (measure(*make(n_rows)[:2]) for n_rows in sizes)
        yield [name, duration(few), duration(many), at_most(many / few, 15), size(peak)]

    sizes = run.rows(10_000), run.rows(100_000)
    yield header("Classes", *(f"{n_rows:,} rows" for n_rows in sizes), "Ratio | Peak memory")
    yield from run.each(CLASSES, compare)


def shap_values(run: Run) -> Lines:
    """The shap package has one thread, so both get one, on the same trees, and CPU time counts.

    Making its explainer is not timed. Everything that gpuforest does for a call is.
    """
    import shap

    once = partial(best_time, most_runs=1, clock=time.process_time)

    def compare(name: str, case: Any) -> Lines:
        problem, n_trees = run.cut(case[0]()), run.trees or case[1]
        forest = problem.fit("cpu", n_trees, n_jobs=1)
        explainer = shap.TreeExplainer(forest.to_sklearn())
        forest.shap_values(problem.X_test[:1])
        for X in (problem.X_test[:1], problem.X_test[:100]):
            ours, values = once(partial(forest.shap_values, X))
            theirs, expected = once(partial(explainer.shap_values, X, check_additivity=False))
            total = values.sum(axis=1) + forest.expected_value_
            gaps = (
                np.abs(values - expected).max(),
                np.abs(total - problem.predictor(forest)(X)).max(),
            )
            agreement = (f"{gap:.0e} {target(1e-6, gap <= 1e-6)}" for gap in gaps)
            yield [name, shape(problem.X), n_trees, len(X), *against(ours, theirs, 5), *agreement]

    cases = {
        "diamonds": (diamonds, 10),
        "flights": (flights, 2),
        "regression": (partial(generate, 50_000, 28, REGRESSION, 0, 10_000), 4),
        "binary": (partial(generate, 50_000, 128, 2, 0, 10_000), 20),
        "multiclass": (partial(generate, 50_000, 16, 10, 0, 10_000), 10),
    }
    columns = "Data | Training data | Trees | Rows explained | gpuforest | shap | Speed-up"
    yield header(columns, "Off shap's values | Sum off the prediction")
    yield from run.each(cases, compare)

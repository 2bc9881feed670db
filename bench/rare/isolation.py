"""Isolation forests against scikit-learn's, at the defaults of both."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.metrics import roc_auc_score

from bench.data import SKLEARN, diamonds, flights, ordinal
from bench.harness import Run, best_time
from bench.rare.tables import TABLES, Anomalies, one_hot
from bench.report import ABSENT, Lines, against, at_most, duration, header, shape, target

LEVEL = 0.01  # of mean AUC
PLANTED = 0.01  # of the rows
PLANTED_IN = ("diamonds", "hpc_data", "mlc_churn", "credit_data", "HMDA", "nassCDS")


def make(run: Run, library: str, **settings: Any) -> Any:
    return import_module(library).IsolationForest(n_estimators=run.trees or 100, **settings)


def _mean_aucs(run: Run, problem: Callable[[int], tuple[Any, np.ndarray]]) -> np.ndarray:
    """Return ours on the raw table, and scikit-learn's on integer codes and on one-hot columns."""
    found = []
    for seed in range(run.seeds or 10):
        X, is_odd = problem(seed)
        for library, rows in ("gpuforest", X), (SKLEARN, ordinal(X)), (SKLEARN, one_hot(X)):
            scores = make(run, library, random_state=seed).fit(rows).score_samples(rows)
            found.append(roc_auc_score(is_odd, -scores))
    return np.reshape(found, (-1, 3)).mean(axis=0)


def aucs(run: Run) -> Lines:
    def compare(name: str, anomalies: Anomalies) -> Lines:
        X, is_rare = anomalies.load(run, name)
        found.append(_mean_aucs(run, lambda seed: (X, is_rare)))
        n_text = X.select_dtypes(exclude="number").shape[1]
        yield [name, shape(X), n_text, f"{is_rare.mean():.1%}", *(f"{x:.3f}" for x in found[-1])]

    found: list[np.ndarray] = []
    yield header("Table | Shape | Categorical | Anomalies | gpuforest | Integer codes | One-hot")
    yield from run.each(TABLES, compare)
    ours, *theirs = np.mean(found, axis=0)
    verdict = target(f"within {LEVEL}", ours >= max(theirs) - LEVEL)
    yield ["Mean", *[ABSENT] * 3, f"{ours:.3f} {verdict}", *(f"{x:.3f}" for x in theirs)]


def _far_number(values: Any, rng: np.random.Generator) -> Any:
    return values.mean() + rng.choice([-6, 6]) * values.std()


def _new_category(values: Any, rng: np.random.Generator) -> Any:
    return f"{rng.choice(values.dropna().unique())} {rng.integers(10**6)}"


def _plant(X: Any, is_text: bool, seed: int) -> tuple[Any, np.ndarray]:
    """Spoil one cell in some rows. Return the table, and each row's spoilt column or -1."""
    rng, numeric = np.random.default_rng(seed), X.select_dtypes("number").columns
    spoilt, columns = X.astype(dict.fromkeys(numeric, float)), np.full(len(X), -1)
    choices = np.flatnonzero(X.columns.isin(numeric) != is_text)
    for row in rng.choice(len(X), int(PLANTED * len(X)), replace=False):
        columns[row] = j = rng.choice(choices)
        spoilt.iloc[row, j] = (_new_category if is_text else _far_number)(X.iloc[:, j], rng)
    return spoilt, columns


def planted(run: Run) -> Lines:
    """One row in a hundred gets a number 6 standard deviations out, or a category of its own."""

    def compare(name: str, is_text: bool) -> Lines:
        def problem(X: Any, seed: int) -> tuple[Any, np.ndarray]:
            spoilt, columns = _plant(X, is_text, seed)
            forest = make(run, "gpuforest", random_state=seed).fit(spoilt)
            blamed = forest.explain(spoilt[columns >= 0]).argmin(axis=1)
            hits.append(np.mean(blamed == columns[columns >= 0]))
            return spoilt, columns >= 0

        hits: list[float] = []
        tables = (TABLES[one].table.load(one, run.rows(5000))[0] for one in PLANTED_IN)
        found = np.mean([_mean_aucs(run, partial(problem, X)) for X in tables], axis=0)
        yield [name, *(f"{x:.3f}" for x in found), f"{np.mean(hits):.0%}"]

    yield header("Planted | gpuforest | Integer codes | One-hot | `explain` names the feature")
    yield from run.each({"number": False, "category": True}, compare)


def speed(run: Run) -> Lines:
    """Each library has all cores, and scikit-learn is also tried on one, which is often faster."""

    def timed(library: str, X: Any, n_jobs: int) -> tuple[float, float]:
        forest = make(run, library, n_jobs=n_jobs, random_state=0)
        forest.fit(X[:500]).score_samples(X[:500])
        with parallel_config("threading", n_jobs=n_jobs):  # by which scikit-learn scores
            fit = best_time(partial(forest.fit, X), budget=1)[0]
            return fit, best_time(partial(forest.score_samples, X), budget=1)[0]

    def compare(name: str, load: Callable[[], Any]) -> Lines:
        X = load()
        ours[name] = fit, score = timed("gpuforest", X, -1)
        peer_fit, peer_score = np.min([timed(SKLEARN, X, n_jobs) for n_jobs in (1, -1)], axis=0)
        yield [name, shape(X), *against(fit, peer_fit, 8), *against(score, peer_score, 8)]

    ours: dict[str, tuple[float, float]] = {}
    cases: dict[str, Callable[[], Any]] = {
        "credit_data": lambda: ordinal(TABLES["credit_data"].load(run, "credit_data")[0]),
        "diamonds": lambda: run.cut(diamonds()).X,
        "flights": lambda: run.cut(flights()).X,
        "generated": lambda: run.generate(100_000, 28, 2).X,
        "generated-10x": lambda: run.generate(1_000_000, 28, 2).X,
    }
    yield header("Table | Shape | Fit | scikit-learn | Speed-up | Score | scikit-learn | Speed-up")
    yield from run.each(cases, compare)
    if {"generated", "generated-10x"} <= ours.keys():
        growth = sum(ours["generated-10x"]) / sum(ours["generated"])
        yield f"Ten times the rows multiply the time to fit and score by {at_most(growth, 15)}."
        X = cases["generated"]()[: run.rows(10_000)]
        explain = partial(make(run, "gpuforest", n_jobs=-1).fit(X).explain, X)
        yield f"`explain` takes {duration(best_time(explain, warm_up=True)[0])} for {shape(X)}."

"""Balanced forests against imbalanced-learn's, at the defaults of both."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split

from bench.data import Problem, flights, hold_out, ordinal
from bench.harness import Run, best_time
from bench.rare.tables import MOST_ROWS, TABLES, Anomalies
from bench.report import ABSENT, Lines, against, at_most, header, shape, target

IMBLEARN = "imblearn.ensemble"
LEVEL = 0.005  # of mean balanced accuracy
UNEVEN = ("fgl", "Default", "diamonds", "hpc_data", "mlc_churn", "HMDA", "nassCDS", "births14")


def make(run: Run, library: str, family: str = "BalancedRandomForest", **settings: Any) -> Any:
    kind = getattr(import_module(library), f"{family}Classifier")
    return kind(n_estimators=run.trees or 100, **settings)


def accuracy(run: Run) -> Lines:
    def compare(name: str, rare: Anomalies) -> Lines:
        def score(rows: Any, *kind: str) -> float:
            scores = []
            for seed in range(run.seeds or 10):
                parts = train_test_split(rows, y, random_state=seed, stratify=y)
                forest = make(run, *kind, random_state=seed).fit(parts[0], parts[2])
                scores.append(balanced_accuracy_score(parts[3], forest.predict(parts[1])))
            return float(np.mean(scores))

        X, y = rare.table.load(name, run.rows(MOST_ROWS))
        plain, counts = score(X, "gpuforest", "RandomForest"), np.bincount(y)
        found.append([score(X, "gpuforest"), score(ordinal(X), IMBLEARN), plain])
        figures = (f"{value:.3f}" for value in found[-1])
        yield [name, shape(X), len(counts), f"{counts.min() / len(y):.1%}", *figures]

    found: list[list[float]] = []
    yield header("Table | Shape | Classes | Rarest | gpuforest | imbalanced-learn | Not balanced")
    yield from run.each({name: TABLES[name] for name in UNEVEN}, compare)
    ours, theirs, plain = np.mean(found, axis=0)
    verdict = target(f"within {LEVEL}", ours >= theirs - LEVEL)
    yield ["Mean", *[ABSENT] * 3, f"{ours:.3f} {verdict}", f"{theirs:.3f}", f"{plain:.3f}"]


def _top(problem: Problem, share: float) -> Problem:
    """Return the problem of finding the highest targets."""
    limit = np.quantile(problem.y, 1 - share)
    return Problem(problem.X, problem.y > limit, problem.X_test, problem.y_test > limit, False)


def speed(run: Run) -> Lines:
    def timed(library: str, problem: Problem) -> tuple[float, float]:
        forest = make(run, library, n_jobs=-1, random_state=0)
        forest.fit(problem.X[:500], problem.y[:500])
        seconds = best_time(partial(forest.fit, problem.X, problem.y), budget=2)[0]
        return seconds, balanced_accuracy_score(problem.y_test, forest.predict(problem.X_test))

    def compare(name: str, load: Callable[[], Problem]) -> Lines:
        problem = load()
        (ours[name], score), (theirs, peer_score) = (
            timed(x, problem) for x in ("gpuforest", IMBLEARN)
        )
        sizes = shape(problem.X), f"{problem.y.mean():.1%}"
        yield [name, *sizes, *against(ours[name], theirs, 8), f"{score:.3f}", f"{peer_score:.3f}"]

    def real(name: str) -> Problem:
        X, y = TABLES[name].load(run, name)
        return hold_out(ordinal(X), y, is_regression=False)

    ours: dict[str, float] = {}
    cases: dict[str, Callable[[], Problem]] = {
        "mlc_churn": partial(real, "mlc_churn"),
        "nassCDS": partial(real, "nassCDS"),
        "flights": lambda: _top(run.cut(flights()), 0.05),
        "generated": lambda: _top(run.generate(50_000, 28, 0, n_test=100_000), 0.01),
        "generated-10x": lambda: _top(run.generate(500_000, 28, 0, n_test=100_000), 0.01),
    }
    columns = "Table | Shape | Rare | Fit | imbalanced-learn | Speed-up"
    yield header(columns, "Balanced accuracy | imbalanced-learn")
    yield from run.each(cases, compare)
    if {"generated", "generated-10x"} <= ours.keys():
        growth = ours["generated-10x"] / ours["generated"]
        yield f"Ten times the rows multiply the time by {at_most(growth, 15)}."

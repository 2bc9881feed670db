"""One row's SHAP values, interactions, and values against a background, beside the shap package.

That package has one thread, so both get one, on the same trees of full depth, and CPU time counts.
Neither making its explainer nor gpuforest's first call is part of a speed-up. `one_row` times both.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.accuracy import NUMERIC
from bench.data import Problem, hold_out, ordinal
from bench.harness import Run, best_time
from bench.report import ABSENT, Lines, against, at_most, duration, header, shape, target

# With a background, shap cannot number the nodes of trees on more rows.
MOST_ROWS = 25_000
CASES = {name: NUMERIC[name] for name in ("concrete", "flights", "mlc_churn", "digits")}
N_BACKGROUND = 100
MOST_EXACT_COLUMNS = 12  # shap's exact explainer predicts every subset of them

_timed = partial(best_time, budget=0.5, clock=time.process_time)


def _each(run: Run, n_trees: int, compare: Callable[[Problem, Any], Lines]) -> Lines:
    def fit_and_compare(name: str, table: Any) -> Lines:
        X, y = table.load(name, run.rows(MOST_ROWS))
        problem = hold_out(ordinal(X), y, table.is_regression)
        forest = problem.fit("cpu", run.trees or n_trees, n_jobs=1)
        for cells in compare(problem, forest):
            yield [name, shape(problem.X), len(forest), *cells]

    yield from run.each(CASES, fit_and_compare)


def _rows(problem: Problem, n_rows: int) -> np.ndarray:
    """Return held-out rows, and then others if those are too few."""
    return np.resize(
        np.concatenate([problem.X_test, problem.X[::-1]]), (n_rows, problem.X.shape[1])
    )


def _against_shap(ours: Callable[..., Any], theirs: Callable[..., Any], X: np.ndarray) -> list[Any]:
    """Time the first tenth of X on both sides, and all of it on ours."""
    few = X[: len(X) // 10]
    ours(X[:1])
    seconds, more = (_timed(partial(ours, rows))[0] for rows in (few, X))
    return [
        len(few),
        *against(seconds, _timed(partial(theirs, few))[0], 25),
        at_most(more / seconds, 15),
    ]


def one_row(run: Run) -> Lines:
    import shap

    def compare(problem: Problem, forest: Any) -> Lines:
        def by_row(explain: Callable[..., Any]) -> float:
            """Each call gets a new row, or the processor would learn the branches."""
            rows = itertools.cycle(problem.X_test[:, None])
            return _timed(lambda: [explain(next(rows)) for _ in range(5)])[0] / 5

        problem.fit("cpu", 1).shap_values(problem.X_test[:1])  # compiles
        first = _timed(partial(forest.shap_values, problem.X_test[:1]), most_runs=1)[0]
        making, explainer = _timed(partial(shap.TreeExplainer, forest.to_sklearn()), most_runs=1)
        theirs = by_row(partial(explainer.shap_values, check_additivity=False))
        yield [
            *against(by_row(forest.shap_values), theirs, 20),
            duration(first),
            duration(making + theirs),
        ]

    yield header("Data | Shape | Trees | gpuforest | shap | Speed-up | First call | shap's first")
    yield from _each(run, 100, compare)


def interactions(run: Run) -> Lines:
    import shap

    def compare(problem: Problem, forest: Any) -> Lines:
        theirs = shap.TreeExplainer(forest.to_sklearn()).shap_interaction_values
        yield _against_shap(forest.shap_interaction_values, theirs, _rows(problem, 100))

    yield header("Data | Shape | Trees | Rows | gpuforest | shap | Speed-up | 10x the rows")
    yield from _each(run, 10, compare)


def background(run: Run) -> Lines:
    import shap

    def compare(problem: Problem, forest: Any) -> Lines:
        others = problem.X[:N_BACKGROUND]
        explainer = shap.TreeExplainer(forest.to_sklearn(), others)
        theirs = partial(explainer.shap_values, check_additivity=False)
        X = _rows(problem, run.rows(1000))
        yield _against_shap(partial(forest.shap_values, background=others), theirs, X)

    yield header("Data | Shape | Trees | Rows | gpuforest | shap | Speed-up | 10x the rows")
    yield from _each(run, 100, compare)


def agreement(run: Run) -> Lines:
    """Against a background, shap's TreeExplainer works in float32. Its ExactExplainer does not."""
    import shap

    def gap(found: np.ndarray, expected: np.ndarray, most: float | None = 1e-8) -> str:
        largest = np.abs(found - expected).max()
        return f"{largest:.0e} {target(most, largest <= most) if most else ''}".strip()

    def compare(problem: Problem, forest: Any) -> Lines:
        X, others, theirs = problem.X_test[:3], problem.X[:N_BACKGROUND], forest.to_sklearn()
        found, by_definition = forest.shap_values(X, background=others), ABSENT
        if X.shape[1] <= MOST_EXACT_COLUMNS:
            exact = shap.ExactExplainer(problem.predictor(theirs), others.astype(np.float64))
            by_definition = gap(found, exact(X.astype(np.float64), silent=True).values)
        yield [
            gap(forest.shap_values(X), shap.TreeExplainer(theirs).shap_values(X)),
            gap(
                forest.shap_interaction_values(X),
                shap.TreeExplainer(theirs).shap_interaction_values(X),
            ),
            by_definition,
            gap(
                found,
                shap.TreeExplainer(theirs, others).shap_values(X, check_additivity=False),
                None,
            ),
        ]

    yield header(
        "Data | Shape | Trees | Values | Interactions | Background, exact | Background, trees"
    )
    yield from _each(run, 10, compare)

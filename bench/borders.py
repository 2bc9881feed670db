"""Held-out error against scikit-learn's where the exact place of a cut matters most.

Each seed draws new rows and new forests, the same rows for both libraries. The noise beside a ratio
is two standard errors of the paired differences.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bench.accuracy import Ratio, errors_of
from bench.cpu.workloads import by_deciles
from bench.data import SKLEARN, Problem, generate, hold_out, r_table
from bench.harness import Run
from bench.report import Lines, header, shape


class Case(NamedTuple):
    title: str
    draw: Callable[[int], Problem]  # from a seed
    n_seeds: int
    n_trees: int = 100


def _districts(n_rows: int, n_districts: int, n_useless: int, seed: int) -> Problem:
    """Homes cluster around twelve towns, and each belongs to the nearest of some offices."""
    rng, n_all = np.random.default_rng(seed), n_rows + 10_000
    spread = rng.choice([0.02, 0.1], (n_all, 1))
    X = rng.choice(rng.random((12, 2)), n_all) + rng.normal(size=(n_all, 2)) * spread
    y = KDTree(X[:n_districts]).query(X)[1]
    X = np.c_[X, rng.normal(size=(n_all, n_useless))]
    return Problem(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], False)


def _squares(seed: int) -> Problem:
    X = np.random.default_rng(seed).random((25_000, 2))
    y = (7 * X).astype(int) @ [7, 1]
    return Problem(X[:5000], y[:5000], X[5000:], y[5000:], False)


def _places(name: str, columns: list[str], target: str, seed: int) -> Problem:
    table = r_table("modeldata", name)
    return hold_out(table[columns].to_numpy(), table[target].factorize()[0], False, seed)


def _smooth(n_rows: int, n_columns: int, n_classes: int, n_test: int, seed: int) -> Problem:
    X, y, *_ = generate(n_rows + n_test, n_columns, n_classes, 0.05, 0)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [n_rows])
    return Problem(X[train], y[train], X[test], y[test], False)


CASES = {
    "districts": Case("50 districts", partial(_districts, 5000, 50, 0), 10),
    "useless": Case("the same, with 4 useless features", partial(_districts, 5000, 50, 4), 10),
    "squares": Case("49 squares", _squares, 10),
    "ames": Case(
        "neighbourhoods of Ames",
        partial(_places, "ames", ["Longitude", "Latitude"], "Neighborhood"),
        40,
    ),
    "Sacramento": Case(
        "postcodes of Sacramento",
        partial(_places, "Sacramento", ["longitude", "latitude"], "zip"),
        40,
    ),
    "smooth": Case("smooth, 2 classes", partial(_smooth, 10_000, 28, 2, 40_000), 10),
    "wide": Case("wide, 2 classes", partial(_smooth, 3000, 1000, 2, 10_000), 8),
    "classes": Case(
        "up to 2,000 classes", lambda seed: by_deciles(_smooth(10_000, 28, 20, 5000, seed)), 5, 20
    ),
}


def errors(run: Run) -> Lines:
    def compare(name: str, case: Case) -> Lines:
        n_trees, found = run.trees or case.n_trees, []
        for seed in range(run.seeds or case.n_seeds):
            problem = run.cut(case.draw(seed))
            settings = {"n_estimators": n_trees, "random_state": seed}
            found.append([errors_of(one, problem, settings) for one in ("gpuforest", SKLEARN)])
        ours, theirs = np.transpose(found, (1, 2, 0))
        error, brier = map(Ratio.of, ours, theirs)
        means = (f"{one[0].mean():#.4g}" for one in (ours, theirs))
        yield [case.title, shape(problem.X), n_trees, len(found), *means, error.judged(1), brier]

    yield header(
        "Data | Shape | Trees | Seeds | Error rate | scikit-learn's | Ratio | Of Brier scores"
    )
    yield from run.each(CASES, compare)

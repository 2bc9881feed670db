"""BorutaSelector beside BorutaPy with scikit-learn's forests, on tables whose causes are known.

Both get forests of 100 trees of depth 5, the depth that BorutaPy advises, and default tests.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest
from sklearn.datasets import make_classification, make_friedman1

from bench.data import SKLEARN, make_forest, ordinal, r_table
from bench.harness import Run, best_time, peak_memory
from bench.report import Lines, against, at_most, duration, header, shape, size, target
from gpuforest import BorutaSelector

ALPHA = 0.05


class Simulation(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    n_true: int  # the first so many columns matter
    is_regression: bool


def friedman(seed: int, n_rows: int = 300, n_columns: int = 30) -> Simulation:
    X, y = make_friedman1(n_rows, n_columns, noise=2, random_state=seed)
    return Simulation(X, y, 5, True)


def clusters(seed: int, n_rows: int = 400, n_columns: int = 50) -> Simulation:
    causes = {"n_informative": 6, "n_redundant": 4, "flip_y": 0.1, "class_sep": 0.7}
    X, y = make_classification(n_rows, n_columns, shuffle=False, random_state=seed, **causes)
    return Simulation(X, y, 10, False)


def fading(seed: int) -> Simulation:
    """Linear effects, from plain to too weak to see."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 40))
    return Simulation(X, X[:, :10] @ 0.8 ** np.arange(10) + rng.normal(size=400) > 0, 10, False)


def mixed(seed: int) -> Simulation:
    """The same, where columns have 2 values, 5 values or any value in turn."""
    X, _, n_true, _ = fading(seed)
    X[:, ::3], X[:, 1::3] = np.sign(X[:, ::3]), X[:, 1::3].round().clip(-2, 2)
    noise = np.random.default_rng([seed, 1]).normal(size=len(X))
    return Simulation(X, X[:, :n_true] @ 0.8 ** np.arange(n_true) + noise > 0, n_true, False)


def narrow(seed: int) -> Simulation:
    """Few columns give few shadows, so this is where a useless one has the best chance."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 4))
    return Simulation(X, X[:, 0] + rng.normal(size=200), 1, True)


def shuffled(simulate: Callable[[int], Simulation], seed: int) -> Simulation:
    X, y, _, is_regression = simulate(seed)
    return Simulation(X, np.random.default_rng([seed, 2]).permutation(y), 0, is_regression)


def _boston(_: int) -> Simulation:
    table = r_table("MASS", "Boston")
    return Simulation(ordinal(table.drop(columns="medv")), table["medv"].to_numpy(), 0, True)


SIMULATIONS = {one.__name__: one for one in (friedman, clusters, fading, mixed)}


def select(library: str, case: Simulation, seed: int, n_trees: int, **more: Any) -> Any:
    """Return the fitted selector. `more` is `n_jobs` and `max_iter`."""
    settings = {"n_estimators": n_trees, "max_depth": 5, "n_jobs": more.get("n_jobs", 1)}
    max_iter = more.get("max_iter", 100)
    if library == SKLEARN:
        from boruta import BorutaPy

        forest = make_forest(case.is_regression, library, **settings)
        # It runs one round fewer than its max_iter.
        return BorutaPy(forest, n_trees, max_iter=max_iter + 1, random_state=seed).fit(*case[:2])
    forest = make_forest(case.is_regression, library, device="cpu", **settings)
    with warnings.catch_warnings(action="ignore"):  # that nothing is confirmed
        return BorutaSelector(forest, max_iter=max_iter, random_state=seed).fit(*case[:2])


def confirmed(library: str, case: Simulation, seed: int, n_trees: int) -> np.ndarray:
    return select(library, case, seed, n_trees).support_


def power(run: Run) -> Lines:
    totals = []

    def compare(name: str, simulate: Callable[[int], Simulation]) -> Lines:
        counts = []
        for seed in range(run.seeds or 10):
            case = simulate(seed)
            masks = (confirmed(one, case, seed, run.trees or 100) for one in ("gpuforest", SKLEARN))
            counts.append([[one[: case.n_true].sum(), one[case.n_true :].sum()] for one in masks])
        totals.append(means := np.mean(counts, axis=0).T.ravel())
        yield [name, shape(case.X), case.n_true, *(f"{one:.1f}" for one in means)]

    yield header("Data | Shape | True features | Found | BorutaPy | False | BorutaPy")
    yield from run.each(SIMULATIONS, compare)
    ours, theirs, *false = np.sum(totals, axis=0)
    verdict = f"{ours:.1f} {target('as many', ours >= theirs)}"
    yield ["all", "", "", verdict, *(f"{one:.1f}" for one in (theirs, *false))]


def noise(run: Run) -> Lines:
    """BorutaPy is slow, so it gets a fortieth of the tables."""

    def measure(name: str, simulate: Callable[[int], Simulation]) -> Lines:
        n_tables, wrong = run.seeds or 200, list[Any]()
        for library, n in ("gpuforest", n_tables), (SKLEARN, -(-n_tables // 40)):
            cases = [simulate(seed) for seed in range(n)]
            masks = [confirmed(library, one, i, run.trees or 100) for i, one in enumerate(cases)]
            useless = np.array(masks)[:, cases[0].n_true :]
            wrong.append(useless.ravel() if cases[0].n_true else useless.any(axis=1))
        is_kept = binomtest(int(wrong[0].sum()), len(wrong[0]), ALPHA, "greater").pvalue > 0.05
        ours, theirs = (f"{one.sum()} of {len(one)}" for one in wrong)
        counted = "useless features" if cases[0].n_true else "tables with any"
        yield [name, counted, f"{ours} {target(f'{ALPHA:.0%}', is_kept)}", theirs]

    cases: dict[str, Callable[[int], Simulation]] = {
        f"{name}-shuffled": partial(shuffled, simulate)
        for name, simulate in (("clusters", clusters), ("mixed", mixed), ("Boston", _boston))
    }
    yield header("Data | Counted | Confirmed | BorutaPy")
    yield from run.each(cases | {"narrow": narrow}, measure)


def speed(run: Run) -> Lines:
    def compare(name: str, load: Callable[[], tuple[Simulation, int]]) -> Lines:
        case, max_iter = load()
        fit = partial(select, case=case, seed=0, n_trees=run.trees or 100, n_jobs=-1)
        seconds, ours = best_time(partial(fit, "gpuforest", max_iter=max_iter), warm_up=True)
        theirs, peer = best_time(partial(fit, SKLEARN, max_iter=max_iter), most_runs=1)
        rounds = f"{ours.n_iter_}, {len(peer.importance_history_) - 1}"
        found = f"{ours.support_.sum()}, {peer.support_.sum()}"
        yield [name, shape(case.X), rounds, found, *against(seconds, theirs, 15)]

    cases = {
        "small": lambda: (clusters(100), 100),
        "large": lambda: (clusters(100, run.rows(20_000)), 20),
        "regression": lambda: (friedman(100, run.rows(2000), 20), 20),
    }
    yield header("Data | Shape | Rounds | Confirmed | gpuforest | BorutaPy | Speed-up")
    yield from run.each(cases, compare)


def rows(run: Run) -> Lines:
    fit = partial(select, "gpuforest", seed=0, n_trees=run.trees or 100, n_jobs=-1, max_iter=20)
    fit(clusters(0))  # compiles
    yield header("Rows | Rounds | Time | Peak memory | Growth of the time")
    before = None
    for n_rows in (run.rows(20_000), 10 * run.rows(20_000)):
        case = clusters(100, n_rows)
        with peak_memory() as peak:
            seconds, found = best_time(partial(fit, case), most_runs=1)
        growth = at_most(seconds / before, 15) if before else ""
        yield [f"{n_rows:,}", found.n_iter_, duration(seconds), size(peak()), growth]
        before = seconds

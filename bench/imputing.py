"""ForestImputer beside scikit-learn's IterativeImputer with its forests, and R's missForest.

A fifth of the cells of complete real tables are hidden at random. None of the tables was used to
choose a default.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from bench.data import r_table
from bench.harness import Run, best_time, peak_memory
from bench.r import run_r
from bench.report import Lines, at_least, at_most, duration, header, shape, size
from gpuforest import ForestImputer
from gpuforest.runtime.threads import count_cores

HIDDEN = 0.2
# The package, and the columns that are names or keys.
TABLES = {
    "Credit": ("ISLR", ["ID"]),
    "CPS1985": ("AER", []),
    "HousePrices": ("AER", []),
    "mpg": ("ggplot2", ["model", "manufacturer"]),
    "ais": ("DAAG", []),
    "diabetes": ("sklearn", []),
    "concrete": ("modeldata", []),
    "crabs": ("MASS", ["index"]),
}
_FLIGHTS = ["month", "dep_time", "sched_dep_time", "dep_delay", "arr_delay"]
_FLIGHTS += ["origin", "air_time", "distance"]
_MISSFOREST = """
set.seed(seed)
options(ranger.num.threads = threads)
run <- function(...) missForest::missForest(X, ntree = trees, num.threads = threads, ...)$ximp
loadNamespace("missForest"); loadNamespace("ranger")
give("filled", timed("fill", if (mtry) run(mtry = mtry, nodesize = c(leaf, leaf)) else run()))
"""


def typed(table: Any) -> Any:
    """Return the complete rows, with each column as floats or as categories."""
    table = table.dropna().reset_index(drop=True)
    numbers = table.select_dtypes("number").columns
    return table.astype({name: float if name in numbers else "category" for name in table})


def real_table(name: str) -> Any:
    return typed(r_table(TABLES[name][0], name).drop(columns=TABLES[name][1]))


def flights(n_rows: int) -> Any:
    return typed(r_table("nycflights13", "flights")[_FLIGHTS]).sample(n_rows, random_state=0)


def hide(table: Any, seed: int) -> Any:
    return table.mask(np.random.default_rng(seed).random(table.shape) < HIDDEN)


def as_numbers(table: Any) -> np.ndarray:
    columns = (table[name] for name in table)
    coded = [
        one.cat.codes.where(one.notna()) if one.dtype == "category" else one for one in columns
    ]
    return np.column_stack(coded).astype(float)


def error(filled: np.ndarray, table: Any, gappy: Any) -> float:
    """Return the mean over the columns, of the error as a share of the mean's or the mode's."""
    shares = []
    for guess, truth, gap, dtype in zip(
        filled.T, as_numbers(table).T, gappy.isna().to_numpy().T, table.dtypes, strict=True
    ):
        if dtype == "category":
            shares.append(np.mean((guess != truth)[gap]) / np.mean(truth != stats.mode(truth).mode))
        else:
            shares.append(np.mean((guess - truth)[gap] ** 2) / truth.var())
    return float(np.mean(shares))


def by_sklearn(gappy: Any, like: ForestImputer, max_iter: int) -> np.ndarray:
    """It has one estimator for all columns, so categories are one-hot, and the highest wins."""
    parts = []
    for codes, dtype in zip(as_numbers(gappy).T, gappy.dtypes, strict=True):
        n_categories = len(dtype.categories) if dtype == "category" else 0
        hot = codes[:, None] == np.arange(n_categories) if n_categories > 2 else codes[:, None]
        parts.append(np.where(np.isnan(codes)[:, None], np.nan, hot))
    names = "n_estimators", "max_features", "min_samples_leaf", "n_jobs", "random_state"
    forest = RandomForestRegressor(**{name: getattr(like, name) for name in names})
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        filled = IterativeImputer(forest, max_iter=max_iter).fit_transform(np.hstack(parts))
    found = np.split(filled, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
    columns = [one.argmax(axis=1) if one.shape[1] > 1 else one[:, 0] for one in found]
    return np.where(
        gappy.dtypes == "category", np.transpose(columns).round(), np.transpose(columns)
    )


def by_r(gappy: Any, like: Any, same_settings: bool = True) -> tuple[float, np.ndarray]:
    """Return the seconds inside R, and the table. It stops by its own rule."""
    mtry = int(like.max_features * (gappy.shape[1] - 1)) if same_settings else 0
    forests = {"trees": like.n_estimators, "mtry": mtry, "leaf": like.min_samples_leaf}
    answer = run_r(_MISSFOREST, X=gappy, seed=like.random_state, threads=like.n_jobs, **forests)
    return answer.seconds["fill"], answer.values["filled"]


def _imputer(run: Run, seed: int = 0, **more: Any) -> ForestImputer:
    more = {"device": "cpu", "n_jobs": count_cores(), "random_state": seed, **more}
    return ForestImputer(run.trees or 100, **more)


def errors(run: Run) -> Lines:
    ratios = []

    def compare(name: str, _: Any) -> Lines:
        table, found = real_table(name), []
        for seed in range(run.seeds or 3):
            gappy, ours = hide(table, seed), _imputer(run, seed, n_jobs=1)
            filled = [as_numbers(ours.fit_transform(gappy)), by_sklearn(gappy, ours, 4)]
            filled += [by_r(gappy, ours, same)[1] for same in (True, False)]
            found.append([ours.oob_curve_[-1], *(error(one, table, gappy) for one in filled)])
        means = np.mean(found, axis=0)
        ratios.append(means[1] / means[2:])
        yield [name, shape(table), *(f"{one:.3f}" for one in means)]

    columns = "Table | Shape | Out of bag | gpuforest | IterativeImputer | missForest"
    yield header(columns, "missForest, its defaults")
    yield from run.each(TABLES, compare)
    yield ["ours over theirs", "", "", "", *(at_most(one, 1) for one in stats.gmean(ratios))]


def speed(run: Run) -> Lines:
    """All have at most ten rounds. IterativeImputer seldom stops, so it is also cut short."""

    def compare(name: str, load: Callable[[], Any]) -> Lines:
        gappy, ours = hide(table := load(), 0), _imputer(run)
        seconds, filled = best_time(partial(ours.fit_transform, gappy), warm_up=True)
        found = as_numbers(filled)
        yield [name, shape(table), "gpuforest", duration(seconds), "", _error(found, table, gappy)]
        whole, cut = (
            best_time(partial(by_sklearn, gappy, ours, n_rounds), most_runs=1)
            for n_rounds in (ours.max_iter, ours.n_iter_)
        )
        peers = [
            ("IterativeImputer", whole, 15),
            (f"IterativeImputer, {ours.n_iter_} rounds", cut, None),
            ("missForest", by_r(gappy, ours), 10),
        ]
        for peer, (theirs, found), least in peers:
            cells = duration(theirs), at_least(theirs / seconds, least), _error(found, table, gappy)
            yield [name, shape(table), peer, *cells]

    cases = {"Credit": partial(real_table, "Credit"), "flights": partial(flights, run.rows(10_000))}
    yield header("Table | Shape | Library | Time | Our speed-up | Error")
    yield from run.each(cases, compare)


def rows(run: Run) -> Lines:
    _imputer(run).fit(hide(flights(200), 0))  # compiles
    yield header("Rows | Rounds | Time | Peak memory | Growth of the time")
    before = None
    for n_rows in (run.rows(10_000), 10 * run.rows(10_000)):
        gappy, ours = hide(flights(n_rows), 0), _imputer(run)
        with peak_memory() as peak:
            seconds, _ = best_time(partial(ours.fit_transform, gappy), most_runs=1)
        growth = at_most(seconds / before, 15) if before else ""
        yield [f"{n_rows:,}", ours.n_iter_, duration(seconds), size(peak()), growth]
        before = seconds


def draws(run: Run) -> Lines:
    """Whether drawn values spread as true ones do, and whether Rubin's intervals cover."""

    def measure(name: str, _: Any) -> Lines:
        gappy = hide(table := real_table(name), 0)
        drawn = np.array([as_numbers(one) for one in _imputer(run).fit(gappy).draw(gappy, 99)])
        truth, noise = as_numbers(table), np.random.default_rng(1).random(table.shape)
        rank = (drawn < truth).sum(axis=0) + noise * ((drawn == truth).sum(axis=0) + 1)
        ranks = rank[gappy.isna().to_numpy() & (table.dtypes != "category").to_numpy()]
        yield [name, *(f"{np.mean(abs(ranks - 50) <= half):.0%}" for half in (25, 45))]

    yield header("Table | True numbers inside the middle 50% of the draws | Inside the middle 90%")
    yield from run.each(TABLES, measure)
    yield header("Estimate | Covered by the 95% interval | With the best guesses alone")
    trials = np.array([_covers(run, seed) for seed in range(run.seeds or 200)]).mean(axis=0)
    for name, shares in zip(("a mean", "a slope"), trials.T, strict=True):
        yield [name, *(f"{one:.0%}" for one in shares)]


def _covers(run: Run, seed: int, n_rows: int = 300, n_drawn: int = 10) -> list[np.ndarray]:
    """Pool the mean of one normal column, which is 0, and its slope on another, which is 0.6."""
    cells = np.random.default_rng([seed, 1]).multivariate_normal(
        np.zeros(4), 0.6 + 0.4 * np.eye(4), n_rows
    )
    imputer = _imputer(run, seed).fit(gappy := hide(pd.DataFrame(cells), seed))
    found = []
    for tables in imputer.draw(gappy, n_drawn), [imputer.transform(gappy)] * n_drawn:
        fits = [(one[0], stats.linregress(one[1], one[0])) for one in tables]
        estimates = np.array([(y.mean(), line.slope) for y, line in fits])
        within = np.mean([(y.var() / n_rows, line.stderr**2) for y, line in fits], axis=0)
        total = within + (1 + 1 / n_drawn) * estimates.var(axis=0, ddof=1)
        found.append(abs(estimates.mean(axis=0) - [0, 0.6]) <= 1.96 * np.sqrt(total))
    return found


def _error(filled: np.ndarray, table: Any, gappy: Any) -> str:
    return f"{error(filled, table, gappy):.3f}"

"""The errors of the self-tuning forests against their peers', and the score that they report."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean, sem

from bench.auto import models, tables
from bench.auto.models import Result
from bench.data import Problem, Table
from bench.harness import Run
from bench.report import Lines, at_most, header, target

_PEERS = {
    "CatBoost": models.catboost,
    "LightGBM": models.lightgbm,
    "XGBoost": models.xgboost,
    "Default forest": models.forest,
}
_TUNED = "Tuned LightGBM"
# The most that the geometric mean and the median of the ratios may be.
_TARGETS = {"CatBoost": (0.93, 0.98), "LightGBM": (None, 0.95), "XGBoost": (None, 0.95)}
_MOST_OVER_FOREST = 1.02
_EFFORT_ROWS = 5000

Results = dict[str, list[Result]]  # each split's, by model


def set_aside(run: Run) -> Lines:
    return _compare(run, tables.SET_ASIDE, is_judged=True)


def seen(run: Run) -> Lines:
    return _compare(run, tables.TUNING, is_judged=False)


def _compare(run: Run, chosen: dict[str, Table], is_judged: bool) -> Lines:
    peers, found = [*_PEERS, *[_TUNED] * is_judged], []

    def measure(name: str, table: Table) -> Lines:
        problems = [run.cut(one) for one in tables.splits(name, table)]
        found.append(results := _results(run, name, problems, is_judged))
        (n_rows, n_columns), first = problems[0].X.shape, problems[0]
        task = "RMSE" if first.is_regression else "1 - AUC" if first.y.max() == 1 else "log loss"
        error, _, reported, *_ = np.mean(results["auto"], axis=0)
        cells = [f"{n_rows + len(first.y_test):,} x {n_columns}", task, f"{error:.4g}"]
        ratios = (f"{_ratio(results, peer):.3f}" for peer in peers)
        yield [name, *cells, *ratios, f"{reported / error:.3f}"]

    yield "The self-tuning forest's error, and its ratio to each peer's. Below 1 is a win."
    yield header("Table | Size | Measure | Error", *peers, "Reported / held-out")
    yield from run.each(chosen, measure)
    yield header("Against | Geometric mean | Median | Better on | Worst")
    for peer in peers:
        yield _summary(peer, found, is_judged and run.scale >= 1)
    yield from _honesty([one for results in found for one in results["auto"]])


def _results(run: Run, name: str, problems: list[Problem], tunes_peer: bool) -> Results:
    results: Results = {}
    folder = run.cache if run.scale >= 1 else None
    for fold, problem in enumerate(problems):
        for model, make in ({"auto": models.auto} | _PEERS).items():
            work = partial(models.measure, make(problem), problem)
            kept = models.kept(folder, f"{name}-{fold}-{make.__name__}", work)
            results.setdefault(model, []).append(kept)
        if tunes_peer:
            work = partial(models.tune_lightgbm, problem, results["auto"][-1].seconds)
            kept = models.kept(folder, f"{name}-{fold}-tuned", work)
            results.setdefault(_TUNED, []).append(kept)
    return results


def _errors(results: Results, model: str) -> np.ndarray:
    return np.array([one.error for one in results[model]])


def _ratio(results: Results, peer: str) -> float:
    return float(_errors(results, "auto").mean() / _errors(results, peer).mean())


def _summary(peer: str, found: list[Results], is_judged: bool) -> list[str]:
    ratios = np.array([_ratio(results, peer) for results in found])
    limits = _TARGETS.get(peer, (None, None)) if is_judged else (None, None)
    averages = zip((gmean(ratios), np.median(ratios)), limits, strict=True)
    cells = [at_most(ratio, most) if most else f"{ratio:.3f}" for ratio, most in averages]
    wins, worst = f"{(ratios < 1).sum()} of {len(ratios)}", f"{ratios.max():.3f}"
    if is_judged and peer == "CatBoost":
        wins += " " + target("two in three", 3 * (ratios < 1).sum() >= 2 * len(ratios))
    if is_judged and peer == "Default forest":
        by_split = [_errors(results, "auto") / _errors(results, peer) for results in found]
        surely = max(one.mean() - 2 * (sem(one) if len(one) > 1 else 0) for one in by_split)
        worst += " " + target(f"{_MOST_OVER_FOREST} beyond noise", surely <= _MOST_OVER_FOREST)
    return [peer, *cells, wins, worst]


def _honesty(results: list[Result]) -> Lines:
    error, _, reported, noise, coverage = np.transpose(results)
    gaps = (reported - error) / noise
    yield (
        f"Of {len(results)} fits, {(gaps < -2).sum()} reported an error more than two standard "
        f"errors below the held-out one, and {(gaps > 2).sum()} as far above it. The geometric "
        f"mean of reported over held-out is {gmean(reported / error):.3f}."
    )
    if len(coverage := coverage[~np.isnan(coverage)]):
        yield (
            f"90% intervals covered {coverage.mean():.1%} on average, and from "
            f"{coverage.min():.1%} to {coverage.max():.1%}."
        )


def effort(run: Run) -> Lines:
    """On the first split of the smaller tables that shaped the design."""
    problems = [run.cut(tables.splits(*item)[0]) for item in tables.TUNING.items()]
    problems = [one for one in problems if len(one.y) <= _EFFORT_ROWS]
    models.auto(problems[0]).fit(problems[0].X, problems[0].y)  # loads the compiled code
    found = {
        effort: np.array(
            [models.measure(models.auto(p).set_params(effort=effort), p)[:2] for p in problems]
        )
        for effort in (0.05, 0.25, 1, 4)
    }
    yield f"Geometric means over {len(problems)} tables, of the ratio to an effort of 1."
    yield header("Effort | Error | CPU time")
    for effort, results in found.items():
        error, seconds = gmean(results / found[1])
        yield [effort, f"{error:.3f}", f"{seconds:.2f}"]


def noise(run: Run) -> Lines:
    """The targets have nothing to do with the table."""

    def measure(name: str, case: tuple[int, int]) -> Lines:
        problems = list(_noise_problems(run.rows(case[0]), case[1], run.seeds or 20))
        errors = np.array([models.measure(models.auto(one), one) for one in problems])[:, [2, 0]]
        constant = np.array([_constant_errors(one) for one in problems])
        if problems[0].is_regression:  # the rows' own spread is no part of the search
            spread = [[one.y.std(), one.y_test.std()] for one in problems]
            errors, constant = errors / spread, constant / spread
        gap, of_constant = errors[:, 0] - errors[:, 1], constant[:, 0] - constant[:, 1]
        own = gap - of_constant
        verdict = target("not flattered", own.mean() > -2 * sem(own))
        means = (f"{one:.4f}" for one in errors.mean(axis=0))
        yield [name, *means, *map(_with_error, (gap, of_constant)), f"{_with_error(own)} {verdict}"]

    cases = {
        "RMSE-500": (500, 0),
        "RMSE-5000": (5000, 0),
        "AUC-500": (500, 2),
        "log-loss-500": (500, 5),
    }
    yield header(
        "Measure and rows | Reported | Held-out | Difference | A constant's | The search's"
    )
    yield from run.each(cases, measure)


def _with_error(values: np.ndarray) -> str:
    return f"{values.mean():+.4f} ± {sem(values):.4f}"


def _constant_errors(problem: Problem) -> list[float]:
    """Return the errors of the training mean or class shares, on those rows and on new ones.

    Folds that are dealt by the target all have that mean, so any cross-validation gives the first.
    """
    guess = problem.y.mean() if problem.is_regression else np.bincount(problem.y) / len(problem.y)
    return [
        models.error(problem._replace(y_test=y), np.repeat([guess], len(y), axis=0))
        for y in (problem.y, problem.y_test)
    ]


def _noise_problems(n_rows: int, n_classes: int, n_seeds: int) -> Iterator[Problem]:
    for seed in range(n_seeds):
        rng, n_all = np.random.default_rng(seed), n_rows + 5000
        X = pd.DataFrame(rng.normal(size=(n_all, 18))).add_prefix("x")
        for n_categories in 5, 100:
            X[f"of {n_categories}"] = pd.Categorical(rng.integers(n_categories, size=n_all))
        y = rng.integers(n_classes, size=n_all) if n_classes else rng.normal(size=n_all)
        yield Problem(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], not n_classes)

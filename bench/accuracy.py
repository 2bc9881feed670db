"""Held-out error against scikit-learn's on real data.

Each seed draws a new split and new forests, the same split for both libraries. Small sets get more
seeds, as one held-out row moves their error by up to a quarter. The noise beside a ratio is two
standard errors of the paired differences.
"""

from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data import FLIGHTS_COLUMNS, SKLEARN, Array, Problem, Table, hold_out, ordinal
from bench.harness import Run
from bench.report import ABSENT, Lines, at_most, header, shape, target

MOST_ROWS = 10_000  # a random sample of a larger set
FEW_ROWS = 5000  # a set of half as many rows gets twice the seeds
COLUMNS = "Shape | Seeds | Measure | gpuforest | scikit-learn | Ratio | Ratio of Brier scores"

# Both libraries get these as the same numbers.
NUMERIC = {
    "breast_cancer": Table("sklearn", "target", False),
    "digits": Table("sklearn", "target", False),
    "cells": Table("modeldata", "class", False, dropped=("case",)),
    "mlc_churn": Table("modeldata", "churn", False),
    "hpc_data": Table("modeldata", "class", False),
    "wa_churn": Table("modeldata", "churn", False),
    "spam7": Table("DAAG", "yesno", False),
    "diabetes": Table("sklearn", "target"),
    "concrete": Table("modeldata", "compressive_strength"),
    "Sacramento": Table("modeldata", "price"),
    "College": Table("ISLR", "Apps"),
    "Computers": Table("Ecdat", "price"),
    "diamonds": Table("ggplot2", "price"),
    "flights": Table("nycflights13", "arr_delay", kept=FLIGHTS_COLUMNS),
}
# gpuforest gets these as they are, with their strings and missing values.
RAW = {
    "credit_data": Table("modeldata", "Status", False),
    "lending_club": Table("modeldata", "Class", False),
    "ames": Table("modeldata", "Sale_Price"),
}


class Ratio(NamedTuple):
    value: float  # our mean error over the peer's
    noise: float

    @classmethod
    def of(cls, ours: np.ndarray, theirs: np.ndarray) -> "Ratio":
        standard_error = np.std(ours - theirs, ddof=1) / np.sqrt(len(ours))
        return cls(ours.mean() / theirs.mean(), 2 * standard_error / theirs.mean())

    def __str__(self) -> str:
        return ABSENT if np.isnan(self.value) else f"{self.value:.3f} ± {self.noise:.3f}"

    def judged(self, most: float) -> str:
        return f"{self} {target(f'{most} within noise', self.value - self.noise <= most)}"


def errors_of(library: str, problem: Problem, settings: dict) -> tuple[float, float]:
    """Return the RMSE or error rate, and the Brier score, NaN in regression."""
    forest = problem.forest(library, n_jobs=-1, **settings).fit(problem.X, problem.y)
    if problem.is_regression:
        return problem.error(forest.predict(problem.X_test)), np.nan
    shares = forest.predict_proba(problem.X_test)
    brier = ((shares - (problem.y_test[:, None] == forest.classes_)) ** 2).sum(axis=1).mean()
    return problem.error(forest.classes_[shares.argmax(axis=1)]), brier


def held_out(
    run: Run, library: str, table: Table, X: Array, y: np.ndarray, max_depth: int | None = None
) -> np.ndarray:
    """Return `errors_of` for each seed: (2, n_seeds)."""
    n_seeds = run.seeds or 10
    errors = np.full((max(n_seeds, n_seeds * FEW_ROWS // len(y)), 2), np.nan)
    for seed, found in enumerate(errors):
        settings = {"n_estimators": run.trees or 100, "max_depth": max_depth, "random_state": seed}
        found[:] = errors_of(library, hold_out(X, y, table.is_regression, seed), settings)
    return errors.T


def _cells(table: Table, ours: np.ndarray, theirs: np.ndarray, most: float) -> list[object]:
    error, brier = map(Ratio.of, ours, theirs)
    means = (f"{one[0].mean():.5g}" for one in (ours, theirs))
    measure = "RMSE" if table.is_regression else "error rate"
    return [ours.shape[1], measure, *means, error.judged(most), brier]


def numeric(run: Run) -> Lines:
    def compare(max_depth: int | None, name: str, table: Table) -> Lines:
        X, y = table.load(name, MOST_ROWS)
        errors = partial(held_out, run, table=table, X=ordinal(X), y=y, max_depth=max_depth)
        ours, theirs = errors("gpuforest"), errors(SKLEARN)
        ratios.append(Ratio.of(ours[0], theirs[0]).value)
        yield [name, shape(X), *_cells(table, ours, theirs, 1.05)]

    for max_depth in (None, 6):
        ratios: list[float] = []
        yield header(f"Depth: {max_depth or 'full'}", COLUMNS)
        yield from run.each(NUMERIC, partial(compare, max_depth))
        yield f"Geometric mean of the ratios: {at_most(geometric_mean(ratios), 1.01)}."


def raw_tables(run: Run) -> Lines:
    def compare(name: str, table: Table) -> Lines:
        X, y = table.load(name, MOST_ROWS)
        codings = {"ordinal": ordinal(X), "one-hot": ordinal(pd.get_dummies(X))}
        peers = {key: held_out(run, SKLEARN, table, codes, y) for key, codes in codings.items()}
        better = min(peers, key=lambda coding: peers[coding][0].mean())
        ours = held_out(run, "gpuforest", table, X, y)
        yield [name, shape(X), *_cells(table, ours, peers[better], 1), better]

    yield header("Table", COLUMNS, "scikit-learn's better coding")
    yield from run.each(RAW, compare)

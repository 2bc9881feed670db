"""Tables of many categories, against scikit-learn with its two usual codings.

Error is RMSE, or 1 - AUC for two classes, or else the Brier score. Each seed draws a new split and
new forests, the same split for all. A row is out of bag in 37% of the trees, so the out-of-bag
error is set against the held-out error of so many.
"""

import math
import pickle
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.metrics import brier_score_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from bench.data import SKLEARN, Table, make_forest, ordinal
from bench.harness import Run, best_time
from bench.report import Lines, at_most, header, times

MOST_ROWS = 40_000
NOISE_SIZES = (2, 5, 10, 100, 3000)
_AFTER_BOARDING = ("dep_time", "dep_delay", "arr_time", "air_time", "time_hour")
# The method was designed on the first five.
TABLES = {
    "scorecard": Table("causaldata", "earnings_med", True, ("unitid",), ("inst_name",)),
    "restaurant_inspections": Table("causaldata", "inspection_score"),
    "movielens": Table("dslabs", "rating", True, ("movieId", "userId"), ("title",)),
    "Chem97": Table("mlmRev", "score", True, ("lea", "school"), ("student", "gcsecnt")),
    "InstEval": Table("lme4", "y", True, ("s", "d")),
    "hotel_rates": Table("modeldata", "avg_price_per_room", dropped=("arrival_date",)),
    "star": Table("mlmRev", "math", True, ("id", "sch", "tch"), ("read",)),
    "flights": Table("nycflights13", "arr_delay", False, ("flight",), _AFTER_BOARDING, above=15),
    "birds": Table("openintro", "effect", False, dropped=("remarks", "date")),
    "VerbAgg": Table("lme4", "r2", False, ("id",), ("resp",)),
}
NOISY = {"diamonds": Table("ggplot2", "price"), "mlc_churn": Table("modeldata", "churn", False)}


def load(run: Run, name: str, table: Table) -> tuple[pd.DataFrame, np.ndarray, Callable[..., Any]]:
    """Return X with its categories marked, y, and a maker of forests for it."""
    X, y = table.load(name, run.rows(MOST_ROWS))
    codes = [*table.codes, *X.select_dtypes(exclude=["number", "bool"])]
    make = partial(make_forest, table.is_regression, n_estimators=run.trees or 100, n_jobs=-1)
    return X.astype(dict.fromkeys(codes, "category")), y, make


def error(table: Table, y: np.ndarray, predicted: np.ndarray) -> float:
    if table.is_regression:
        return root_mean_squared_error(y, predicted)
    if predicted.shape[1] == 2:
        return 1 - roc_auc_score(y, predicted[:, 1])
    return brier_score_loss(y, predicted, labels=range(predicted.shape[1]))


def held_out(table: Table, y: np.ndarray, seeds: int, X: Any, make: Callable[..., Any]) -> Any:
    """Return the mean over the seeds of the held-out error, and of the out-of-bag one or NaN."""
    errors = np.full((seeds, 2), np.nan)
    for seed in range(seeds):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, random_state=seed)
        model = make(random_state=seed).fit(X_fit, y_fit)
        predict = model.predict if table.is_regression else model.predict_proba
        errors[seed, 0] = error(table, y_test, predict(X_test))
        if getattr(model, "oob_score", False):
            votes = model.oob_prediction_ if table.is_regression else model.oob_decision_function_
            errors[seed, 1] = error(table, y_fit, votes)
    return errors.mean(axis=0)


def errors(run: Run) -> Lines:
    def compare(name: str, table: Table) -> Lines:
        def with_means(random_state: int) -> Any:
            kind = "continuous" if table.is_regression else "auto"
            folds = KFold(5, shuffle=True, random_state=random_state)
            encoder = TargetEncoder(target_type=kind, cv=folds)
            columns = make_column_transformer((encoder, categorical), remainder="passthrough")
            return make_pipeline(columns, make(SKLEARN, random_state=random_state))

        X, y, make = load(run, name, table)
        codes, categorical = ordinal(X), np.flatnonzero(X.dtypes == "category")
        score = partial(held_out, table, y, run.seeds or 3)
        found, out_of_bag = score(X, partial(make, "gpuforest", oob_score=True))
        as_few = round((run.trees or 100) / math.e)
        alike = score(X, partial(make, "gpuforest", n_estimators=as_few))[0]
        peers = score(codes, partial(make, SKLEARN))[0], score(codes, with_means)[0]
        ratios.append(found / min(peers))
        sizes = ", ".join(f"{n:,}" for n in X.iloc[:, categorical].nunique().nlargest(3) if n > 8)
        figures = (f"{value:.4g}" for value in (*peers, found))
        yield [name, sizes, *figures, f"{ratios[-1]:.3f}", f"{out_of_bag / alike:.3f}"]

    ratios: list[float] = []
    columns = "Table | Categories | Integer codes | TargetEncoder | gpuforest | Ratio"
    yield header(columns, "Out of bag over held out")
    yield from run.each(TABLES, compare)
    yield f"Geometric mean {at_most(geometric_mean(ratios), 1)}, worst {at_most(max(ratios), 1.1)}."


def noise(run: Run) -> Lines:
    """The error with a useless feature over that without, when every feature is tried."""

    def measure(name: str, table: Table) -> Lines:
        X, y, make = load(run, name, table)
        make, rng = partial(make, "gpuforest", max_features=None), np.random.default_rng(0)
        score = partial(held_out, table, y, run.seeds or 12, make=make)
        junk = [*(rng.integers(0, n, len(y)) for n in NOISE_SIZES), rng.permutation(len(y))]
        found = np.array([score(X.assign(junk=pd.Categorical(c)))[0] for c in junk]) / score(X)[0]
        yield [name, *(f"{ratio:.3f}" for ratio in found), at_most(found.max(), 1.01)]

    yield header("Categories of noise", *(f"{n:,}" for n in NOISE_SIZES), "An ID | Worst")
    yield from run.each(NOISY, measure)


def costs(run: Run) -> Lines:
    def compare(name: str, table: Table) -> Lines:
        def measure(X: Any) -> np.ndarray:
            fit, forest = best_time(partial(make("gpuforest").fit, X, y), warm_up=True, budget=3)
            predict = best_time(partial(forest.predict, X), warm_up=True)[0]
            return np.array([fit, predict, len(pickle.dumps(forest))])

        X, y, make = load(run, name, table)
        fit, predict, size = measure(X) / measure(ordinal(X))
        worst.append(max(fit, size))
        yield [name, *map(times, (fit, predict, size))]

    worst: list[float] = []
    yield header("Over integer codes | Fit | Predict | File")
    yield from run.each(TABLES, compare)
    yield f"Worst fit or file {at_most(max(worst), 2)}."

"""Scores of predictions against the truth."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn import metrics

MOST_CLASSES_SHOWN = 12


class Scores(NamedTuple):
    n_rows: int
    measures: dict[str, float]
    confusion: list[list[str]] | None = None  # a header, then a row for each true class


def score_amounts(true: np.ndarray, predicted: np.ndarray) -> Scores:
    measures = {
        "R²": metrics.r2_score(true, predicted) if len(true) > 1 else np.nan,
        "RMSE": metrics.root_mean_squared_error(true, predicted),
        "MAE": metrics.mean_absolute_error(true, predicted),
    }
    return Scores(len(true), measures)


def score_classes(true: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> Scores:
    """`true` may hold labels that are not among the classes."""
    number: dict[object, int] = defaultdict(count().__next__)
    _, actual, claimed = (
        np.fromiter(map(number.__getitem__, labels.tolist()), np.intp)
        for labels in (classes, true, predicted)
    )
    n_actual, n_claimed, n_right = (
        np.bincount(rows, minlength=len(number))
        for rows in (actual, claimed, actual[actual == claimed])
    )
    with np.errstate(invalid="ignore"):
        precision, recall = n_right / n_claimed, n_right / n_actual
    shown = np.sort(np.argsort(-n_actual, kind="stable")[:MOST_CLASSES_SHOWN])
    names, n_hidden = list(map(str, number)), len(number) - len(shown)
    others = [f"({n_hidden:,} others)"] if n_hidden else []
    table = [["true \\ predicted", *(names[k] for k in shown), *others, "precision", "recall"]]
    for k in shown:
        counts = np.bincount(claimed[actual == k], minlength=len(number))[shown].tolist()
        counts += [n_actual[k] - sum(counts)] * len(others)
        shares = ["-" if np.isnan(x) else f"{x:.3f}" for x in (precision[k], recall[k])]
        table.append([names[k], *(f"{n:,}" for n in counts), *shares])
    measures = {"accuracy": n_right.sum() / len(true), "balanced accuracy": np.nanmean(recall)}
    return Scores(len(true), measures, table)

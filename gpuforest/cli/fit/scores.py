"""Scores of predictions against the truth."""

from typing import NamedTuple

import numpy as np

from gpuforest.inputs.objects import factorize
from gpuforest.plot.canvas import short_names
from gpuforest.plot.curves import mean_area
from gpuforest.training.survival.scoring import concordance

MOST_CLASSES_SHOWN = 12
_CLASS_WIDTH, _HEADER_WIDTH = 32, 60  # in characters: of one name, and of all side by side
_LEAST_SHARE = np.finfo(float).eps  # as in scikit-learn, which keeps the log loss finite


class Scores(NamedTuple):
    n_rows: int
    measures: dict[str, float]
    confusion: list[list[str]] | None = None  # a header, then a row for each true class
    n_absent: int = 0  # the forest's classes that none of the rows has


def score_amounts(true: np.ndarray, predicted: np.ndarray) -> Scores:
    """As sklearn.metrics would, which takes longer to import than a small table takes to fit."""
    squared, spread = np.square(true - predicted).mean(), true.var()
    explained = 1 - squared / spread if spread else float(not squared)
    measures = {
        "R²": explained if len(true) > 1 else np.nan,
        "RMSE": np.sqrt(squared),
        "MAE": np.abs(true - predicted).mean(),
    }
    return Scores(len(true), measures)


def score_times(true: np.ndarray, risks: np.ndarray) -> Scores:
    """`true` holds events and their times."""
    return Scores(len(true), {"concordance": concordance(true, risks)})


def score_classes(true: np.ndarray, shares: np.ndarray, classes: np.ndarray) -> Scores:
    """`shares` has a column for each class. Other labels in `true` have a probability of 0."""
    labels, numbers = factorize([*classes.tolist(), *true.tolist()])
    actual = numbers[len(classes) :]
    claimed = shares.argmax(axis=1)
    n_actual, n_claimed, n_right = (
        np.bincount(rows, minlength=len(labels))
        for rows in (actual, claimed, actual[actual == claimed])
    )
    with np.errstate(invalid="ignore"):
        precision, recall = n_right / n_claimed, n_right / n_actual
    shown = np.sort(np.argsort(-n_actual, kind="stable")[:MOST_CLASSES_SHOWN])
    names, headers = _name_classes(short_names(labels, _CLASS_WIDTH), shown)
    n_hidden = len(labels) - len(shown)
    others = [f"({n_hidden:,} others)"] if n_hidden else []
    table = [["true \\ predicted", *headers, *others, "precision", "recall"]]
    for k, name in zip(shown, names, strict=True):
        counts = np.bincount(claimed[actual == k], minlength=len(labels))[shown].tolist()
        counts += [n_actual[k] - sum(counts)] * len(others)
        rates = ["-" if np.isnan(x) else f"{x:.3f}" for x in (precision[k], recall[k])]
        table.append([name, *(f"{n:,}" for n in counts), *rates])
    measures = {
        "accuracy": n_right.sum() / len(true),
        "balanced accuracy": np.nanmean(recall),
        "AUC": mean_area(actual, shares),
        "log loss": _log_loss(actual, shares),
    }
    return Scores(len(true), measures, table, int((n_actual == 0).sum()))


def _name_classes(names: list[str], shown: np.ndarray) -> tuple[list[str], list[str]]:
    """Return the matrix's rows and columns. Letters stand for names that would not fit a line."""
    names = [names[k] for k in shown]
    if sum(map(len, names)) <= _HEADER_WIDTH:
        return names, names
    keys = [f"({chr(ord('a') + i)})" for i in range(len(names))]
    return [f"{key} {name}" for key, name in zip(keys, names, strict=True)], keys


def _log_loss(actual: np.ndarray, shares: np.ndarray) -> float:
    own, known = np.zeros(len(actual)), np.flatnonzero(actual < shares.shape[1])
    own[known] = shares[known, actual[known]]
    return 0.0 - np.log(np.maximum(own, _LEAST_SHARE)).mean()

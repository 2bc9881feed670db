"""`gpuforest predict`: the columns that a model adds to a table."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gpuforest.cli.features import read_known
from gpuforest.cli.files.table import RawTable, name_key
from gpuforest.cli.messages import Mistake, counted, note, quote
from gpuforest.inputs.values import Kind


class Predictions(NamedTuple):
    table: RawTable
    added: list[pl.Series]
    decimal_mark: str
    kinds: dict[int, Kind]  # of the columns that the model read


class NewColumns(NamedTuple):
    """The options that say what to add."""

    column: str
    probabilities: bool
    interval: float | None
    at: tuple[float, ...]

    def check(self, forest: Any) -> None:
        classes = forest._fitted_model().facts.classes
        if self.probabilities and len(classes) != 1:
            raise Mistake("--probabilities needs a classifier with one target.")
        if self.at and not hasattr(forest, "predict_survival_function"):
            raise Mistake("--at needs a survival forest. Fit one with --time and --event.")
        if self.interval is not None and classes:
            raise Mistake("--interval is for regression. For a classifier, use --probabilities.")
        if self.interval is not None and not hasattr(forest, "predict_interval"):
            raise Mistake(
                f"--interval needs a quantile forest, and the model is a {type(forest).__name__}. "
                "Fit it again with `gpuforest fit --intervals`."
            )


def predict_table(forest: Any, table: RawTable, wanted: NewColumns) -> Predictions:
    X, columns = read_known(table, forest._fitted_model().facts.schema, {})
    name = wanted.column
    added = (_with_probabilities if wanted.probabilities else _predictions)(forest, X, name)
    if wanted.interval is not None:
        low, high = forest.predict_interval(X, wanted.interval).T
        added += [pl.Series(f"{name}_low", low), pl.Series(f"{name}_high", high)]
    if times := list(dict.fromkeys(wanted.at)):
        curves = zip(times, forest.predict_survival_function(X, True, times=times).T, strict=True)
        added += [pl.Series(f"{name}_survival_{time:.15g}", values) for time, values in curves]
    taken = set(map(name_key, table.names))
    if clash := next((one.name for one in added if name_key(one.name) in taken), None):
        raise Mistake(
            f"{table.path} already has a column {quote(clash)}. Name the new one with --column."
        )
    _note_empty_rows(table, X)
    return Predictions(table, added, columns.shown.decimal or _likely_mark(table), columns.kinds)


def _note_empty_rows(table: RawTable, X: pl.DataFrame) -> None:
    numbers = table.row_numbers
    if n_empty := numbers[-1] - numbers[0] + 1 - len(numbers):
        note(f"{table.path}: left out {counted(n_empty, 'empty row')} between the others.")
    if not all(column.has_nulls() for column in X):
        return
    if len(blank := numbers.filter(X.select(pl.all_horizontal(pl.all().is_null())).to_series())):
        note(
            f"{table.path}: predicted {counted(len(blank), 'row')} with no value in any of the "
            f"model's columns, such as row {blank[0]}."
        )


def _predictions(forest: Any, X: pl.DataFrame, name: str) -> list[pl.Series]:
    outputs = forest.predict(X).reshape(len(X), -1).T
    if len(outputs) == 1:
        return [_series(name, outputs[0])]
    return [_series(f"{name}_{k}", values) for k, values in enumerate(outputs, 1)]


def _with_probabilities(forest: Any, X: pl.DataFrame, name: str) -> list[pl.Series]:
    """One walk through the trees gives both, as `predict` is the first of the highest shares."""
    shares = forest.predict_proba(X)
    named = zip(forest.classes_, shares.T, strict=True)
    return [
        _series(name, forest.classes_).gather(shares.argmax(axis=1)),
        *(pl.Series(f"{name}_{label}", values) for label, values in named),
    ]


def _likely_mark(table: RawTable) -> str:
    """Return the decimal mark of the other columns, or else the usual one for the separator."""
    heads = [column.head(1000) for column in table.columns if column.dtype == pl.String]
    cells = pl.concat([pl.Series(dtype=pl.String), *heads], rechunk=True)
    points, commas = (cells.str.contains(rf"^-?\d+[{mark}]\d+$").sum() for mark in ".,")
    return "," if commas > points or (commas == points and table.separator == ";") else "."


def _series(name: str, values: np.ndarray) -> pl.Series:
    return pl.Series(name, values.tolist() if values.dtype.kind == "O" else values)

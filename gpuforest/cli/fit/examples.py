"""Rows with a known target: the task that the target implies, and the rows to fit and to test."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from gpuforest.cli.features import choose_features, read_known, training_frame
from gpuforest.cli.files.cells import by_row
from gpuforest.cli.files.columns import ColumnReader
from gpuforest.cli.files.table import RawTable
from gpuforest.cli.files.totals import refuse_totals
from gpuforest.cli.fit.events import with_events
from gpuforest.cli.fit.groups import read_groups
from gpuforest.cli.labels import learn_spellings, match_classes
from gpuforest.cli.messages import Mistake, counted, listed, note, quote
from gpuforest.inputs import Schema
from gpuforest.inputs.values import Kind

TaskName: TypeAlias = Literal["classification", "regression", "survival"]

MOST_NUMBERED_CLASSES = 20
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(?:[.,]0)?")


class Task(NamedTuple):
    name: TaskName
    reason: str


class Roles(NamedTuple):
    """What the user said about the columns."""

    target: str  # with `event`, the time
    task: TaskName | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep_case: bool = False
    groups: str | None = None
    event: str | None = None
    event_value: Sequence[str] = ()

    @property
    def answers(self) -> list[str]:
        return [self.target] if self.event is None else [self.target, self.event]


class Examples(NamedTuple):
    X: pl.DataFrame
    y: np.ndarray  # (n_rows,), or (n_rows, 2) of events and times, with none missing


class Training(NamedTuple):
    examples: Examples
    task: Task
    groups: pl.Series | None  # (n_rows,) labels
    remember: Callable[[Schema], Schema]  # adds the table's spelling to the schema of a fit


def read_training(table: RawTable, roles: Roles) -> Training:
    columns = ColumnReader(table)
    target, *events = table.find(roles.answers)
    if target in events:
        raise Mistake("--time and --event name the same column.")
    grouping = [] if roles.groups is None else [roles.groups]
    if {target, *events} & {*table.find(grouping)}:
        raise Mistake("--groups names the target. Name a column such as a patient's number.")
    ignored = [*roles.ignore, *grouping, *roles.answers]
    features = choose_features(columns, target, ignored, roles.categorical)
    task = _task_without_values(columns, target, roles)
    target_kind: Kind = "category" if task and task.name == "classification" else "number"
    advice = "Correct or empty the cell, or pass the column to --categorical or --ignore."
    columns.read(features | {target: target_kind}, advice)
    X = training_frame(columns, list(features), roles.keep_case)
    task = task or _task_of_numbers(columns.values[target].drop_nulls())
    if roles.event is not None:
        y = with_events(columns, target, roles.event, roles.event_value, is_training=True)
    elif task.name == "regression":
        y = columns.values[target].cast(pl.Float64)
    else:
        y = _classes(columns, target, roles)
    examples, groups = _with_target(columns, target, X, y), None
    if roles.groups is not None:
        groups = read_groups(columns, roles.groups, y.is_not_null(), roles.keep_case)
    return Training(examples, task, groups, columns.remember)


def read_test(
    table: RawTable, roles: Roles, schema: Schema, classes: np.ndarray | None
) -> Examples:
    """Read rows as the model knows them. A class that it never saw stays text."""
    (target,) = table.find([roles.target])
    target_kind: Kind = "number" if classes is None else "category"
    X, columns = read_known(table, schema, {target: target_kind})
    if roles.event is not None:
        y = with_events(columns, target, roles.event, roles.event_value, is_training=False)
        return _with_target(columns, target, X, y)
    if classes is None:
        return _with_target(columns, target, X, columns.values[target].cast(pl.Float64))
    known = {str(label): label for label in classes.tolist()}
    spelt = match_classes(columns, target, known)
    X, labels = _with_target(columns, target, X, spelt.cast(pl.Enum(spelt.drop_nulls().unique())))
    if unseen := sorted(set(labels) - set(known)):
        note(f"{table.path} has classes that the training table lacks: {listed(unseen)}.")
    return Examples(X, np.fromiter(map(known.get, labels, labels), object))


def _task_without_values(columns: ColumnReader, target: int, roles: Roles) -> Task | None:
    """Return None if the target holds numbers, whose values then decide."""
    table = columns.table
    kind, title = columns.infer(target), f"{table.path}: the target {quote(roles.target)}"
    if kind is None:
        raise Mistake(f"{title} is empty.")
    if roles.event is not None and kind in ("number", "category"):
        return Task("survival", "as --time and --event say")
    if roles.task:
        return Task(roles.task, "as --task says")
    if target in [table.find([name])[0] for name in roles.categorical]:
        return Task("classification", "as --categorical says")
    if kind == "category":
        return Task("classification", "as the target holds text or codes")
    if kind != "number":
        raise Mistake(f"{title} holds dates or times. Turn them into numbers, such as days.")
    return None


def _task_of_numbers(values: pl.Series) -> Task:
    """Classes are numbered 1, 2, 3 and recur. Prices lie far apart or differ from row to row."""
    found, n_rows = values.alias("value").value_counts()
    distinct = found.cast(pl.Float64).to_numpy()
    n = len(distinct)
    if (distinct % 1).any():
        return Task("regression", "as the target holds fractions")
    thins_out = np.ptp(distinct) >= n and (n_rows == 1).sum() > 1  # as counts do
    is_dense = np.ptp(distinct) < 2 * n and not thins_out
    if n <= 2 or (n <= MOST_NUMBERED_CLASSES and is_dense and 2 * n <= len(values)):
        return Task("classification", f"as the target holds only {counted(n, 'value')}")
    span = f"from {distinct.min():.0f} to {distinct.max():.0f}"
    return Task("regression", f"as the target holds {n:,} whole numbers {span}")


def _classes(columns: ColumnReader, target: int, roles: Roles) -> pl.Series:
    """Return whole numbers or booleans as such. Codes such as 007 stay text."""
    table = columns.table
    spellings, sizes = learn_spellings(columns, target, roles.keep_case)
    counts: Counter[str] = Counter()
    for label, size in zip(spellings, sizes, strict=True):
        if label is not None:
            counts[label] += size
    classes, n_rows = list(counts), counts.total()
    title = f"{table.path}: the target {quote(roles.target)}"
    if len(classes) == 1:
        raise Mistake(
            f"{title} is {quote(classes[0])} in every row, which leaves nothing to learn."
        )
    if not roles.task and len(classes) > max(MOST_NUMBERED_CLASSES, n_rows / 2):
        raise Mistake(
            f"{title} has {len(classes):,} labels in {n_rows:,} rows, as an ID would. If they are "
            "classes, pass --task classification."
        )
    if lone := sorted(label for label, count in counts.items() if count == 1):
        note(f"{title} has classes with one row each, which may be misspelt: {listed(lone)}.")
    if table.columns[target].dtype == pl.Boolean:
        return table.columns[target]
    if all(map(_WHOLE.fullmatch, classes)):
        numbers = [label and _WHOLE.sub(r"\1", label) for label in spellings]
        return by_row(columns.labels(target), numbers, pl.Int64)
    return by_row(columns.labels(target), spellings, pl.Enum(classes))


def _with_target(columns: ColumnReader, target: int, X: pl.DataFrame, y: pl.Series) -> Examples:
    table = columns.table
    refuse_totals(columns)
    if not y.count():
        raise Mistake(f"{table.path}: the target {quote(table.names[target])} is empty.")
    if y.null_count():
        row = y.is_null().arg_true()[0]
        note(
            f"{table.path}: left out {counted(y.null_count(), 'row')} with a missing target, such "
            f"as row {table.row_numbers[row]} ({quote(table.columns[target][row] or '')})."
        )
        X, y = X.filter(y.is_not_null()), y.drop_nulls()
    if not isinstance(y.dtype, pl.Enum):
        return Examples(X, y.to_numpy())
    # So that the rows share one Python string for each class.
    return Examples(X, y.dtype.categories.to_numpy()[y.to_physical().to_numpy()])

"""`--time` and `--event`: the two columns from which a survival forest learns."""

from collections.abc import Sequence

import polars as pl

from gpuforest.cli.files.columns import ColumnReader
from gpuforest.cli.labels import learn_labels
from gpuforest.cli.messages import Mistake, listed, quote

_HAD, _HAD_NOT = ("1", "true", "yes", "y"), ("0", "false", "no", "n")


def with_events(
    columns: ColumnReader, time: int, name: str, values: Sequence[str], is_training: bool
) -> pl.Series:
    """Return pairs of event and time, and null where either is missing. The times are read already.

    values: those of the column `name` that mark an event. If none are given, it holds yes and no.
    """
    table, times = columns.table, columns.values[time].cast(pl.Float64)
    if len(negative := (times < 0).arg_true()):
        raise table.fault(time, negative[0], "is no time to an event, which must be 0 or more.")
    labels = learn_labels(columns, table.find([name])[0], keep_case=False)
    keys, found = _plain(labels), listed(labels.drop_nulls().unique().sort())
    title = f"{table.path}: --event {quote(name)} holds {found or 'nothing'}"
    if not values and not keys.is_in(_HAD + _HAD_NOT).all():
        raise Mistake(f"{title}. Say which of these is the event, with --event-value.")
    marks = _plain(pl.Series(values or _HAD)).to_list()
    absent = [value for value, key in zip(values, marks, strict=False) if key not in keys]
    events = keys.is_in(marks)
    if is_training and (absent or not events.any()):
        raise Mistake(f"{title}, and no row has the event {listed(absent or ['1'])}.")
    pairs = pl.struct(event=events.cast(pl.Float64), time=times)
    return pl.select(pl.when(events.is_not_null() & times.is_not_null()).then(pairs)).to_series()


def _plain(labels: pl.Series) -> pl.Series:
    return labels.str.strip_chars().str.to_lowercase().str.replace(r"^(-?\d+)[.,]0+$", "$1")

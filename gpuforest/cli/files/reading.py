"""The way from a path to a RawTable."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import polars as pl

from gpuforest.cli.files.delimited import read_delimited
from gpuforest.cli.files.table import Dialect, RawTable, as_frame, name_key
from gpuforest.cli.files.workbooks import read_workbook
from gpuforest.cli.messages import Mistake

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_GLANCE_COLUMNS = 16


def read_table(
    path: Path, wanted: Sequence[str], dialect: Dialect, ignored: Sequence[str] | None = None
) -> RawTable:
    """Read a table by its suffix. The `wanted` names show its sheet, separator and header.

    The other columns will only be copied. Given `ignored`, all but those will be used.
    """
    wanted_keys, ignored_keys = set(map(name_key, wanted)), set(map(name_key, ignored or ()))

    def is_used(name: str) -> bool:
        if ignored is None:
            return not wanted or name_key(name) in wanted_keys
        return name_key(name) not in {"", *ignored_keys}

    suffix = path.suffix.lower()
    if suffix in PARQUET:
        table = _read_parquet(path, dialect)
    elif suffix in WORKBOOKS:
        table = _trim(read_workbook(path, wanted, dialect, is_used))
    else:
        table = _trim(read_delimited(path, wanted, dialect))
    if not len(table.row_numbers):
        raise Mistake(f"{path} has no rows below its header.")
    return table


def _read_parquet(path: Path, dialect: Dialect) -> RawTable:
    try:
        with path.open("rb") as file:  # given a name, Polars would expand * and [
            frame = pl.read_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise Mistake(f"{path} cannot be read as Parquet ({error}).") from None
    numbers = pl.int_range(1, len(frame) + 1, eager=True)
    return RawTable(path, dialect, frame.columns, frame.get_columns(), numbers)


def _trim(table: RawTable) -> RawTable:
    """Drop the empty rows, and the empty columns that have no name."""
    columns = table.columns
    kept = [j for j, name in enumerate(table.names) if name or _filled_rows([columns[j]]).any()]
    if not kept:
        raise Mistake(f"{table.path} is empty.")
    rows = _filled_rows([columns[kept[0]]])
    for some in (kept[1:_GLANCE_COLUMNS], kept[_GLANCE_COLUMNS:]):
        if some and not rows.all():  # only the rows that are empty so far need a further look
            doubtful = ~rows
            found = _filled_rows([columns[j].filter(doubtful) for j in some])
            rows.scatter(doubtful.arg_true(), found)
    if len(kept) == len(columns) and rows.all():
        return table
    sheet = table.sheet_columns and [table.sheet_columns[j] for j in kept]
    if sheet and not rows.all():
        sheet = [list(compress(cells, rows.to_list())) for cells in sheet]
    return replace(
        table,
        header=[table.header[j] for j in kept],
        columns=[columns[j].filter(rows) for j in kept],
        row_numbers=table.row_numbers.filter(rows),
        sheet_columns=sheet,
    )


def _filled_rows(columns: list[pl.Series]) -> pl.Series:
    has_text = (pl.selectors.string().str.strip_chars() != "").fill_null(False)
    has_value = pl.exclude(pl.String).is_not_null()
    return as_frame(columns).select(pl.any_horizontal(has_text, has_value)).to_series()

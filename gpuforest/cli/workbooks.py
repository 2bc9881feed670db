"""Excel workbooks."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from gpuforest.cli.messages import Mistake, listed, quote
from gpuforest.cli.table import HEAD_ROWS, Dialect, Header, Table, find_header
from gpuforest.inputs.values import EXACT_FLOAT64

_COLUMN_TYPES: list[tuple[set[type], Any]] = [
    ({int}, pl.Int64),
    ({int, float}, pl.Float64),
    ({bool}, pl.Boolean),
    ({date}, pl.Date),
    ({date, datetime}, pl.Datetime),
    ({time}, pl.Time),
    ({timedelta}, pl.Duration),
]


def read_workbook(path: Path, wanted: Sequence[str], dialect: Dialect) -> Table:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, header = _choose_sheet(path, book, wanted, dialect.sheet)
            rows = _rows_below(sheet, header.row)
    except CalamineError as error:
        raise Mistake(
            f"{path} cannot be read as a workbook ({error}). Save it again, with no password."
        ) from None
    cells = [[_value(row[j]) for row in rows] for j in range(len(header.cells))]
    numbers = pl.int_range(len(rows), eager=True) + header.row + 2
    columns = list(map(_column, cells))
    return Table(path, dialect, header.cells, columns, numbers, sheet_columns=cells)


def _choose_sheet(
    path: Path, book: CalamineWorkbook, wanted: Sequence[str], name: str | None
) -> tuple[CalamineSheet, Header]:
    """Return the named sheet, or else the only one with the wanted columns."""
    names = [one for one in book.sheet_names if name is None or one.lower() == name.lower()]
    if not names:
        raise Mistake(f"{path} has no sheet {quote(name)}, only {listed(book.sheet_names)}.")
    sheets = (book.get_sheet_by_name(one, load_merged_cells=True) for one in names)
    found = [(sheet, _header(sheet, wanted)) for sheet in sheets]
    sheet, best = max(found, key=lambda pair: pair[1].rank)
    best.check(path, wanted)
    rivals = [one.name for one, head in found if head.cells and head.n_wanted == best.n_wanted]
    if len(rivals) > 1:
        raise Mistake(
            f"{path} has the columns on the sheets {listed(rivals)}. Choose one with --sheet, or "
            "with --test-sheet for a test table."
        )
    return sheet, best


def _rows_below(sheet: CalamineSheet, header: int) -> list[list[Any]]:
    """A label that is merged down over several rows belongs to each of them."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top > header:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return rows[header + 1 :]


def _header(sheet: CalamineSheet, wanted: Sequence[str]) -> Header:
    head = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)
    return find_header([[_text(_value(cell)) or "" for cell in row] for row in head], wanted)


def _value(cell: Any) -> Any:
    """A workbook holds every number as a float, and an empty cell as empty text."""
    if type(cell) is float and cell.is_integer() and abs(cell) < EXACT_FLOAT64:
        return int(cell)
    return None if cell == "" else cell


def _column(values: list[Any]) -> pl.Series:
    """Return a column of one type, or text where the types mix."""
    types = set(map(type, values)) - {type(None)}
    dtype = next((dtype for allowed, dtype in _COLUMN_TYPES if types <= allowed), None)
    if dtype is None:
        return pl.Series(list(map(_text, values)), dtype=pl.String)
    return pl.Series(values, dtype=dtype, strict=False)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)

"""The input's cells and the new columns, as CSV, TSV, Parquet or a workbook."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from gpuforest.cli.cells import read_text
from gpuforest.cli.messages import Mistake, counted, note, quote
from gpuforest.cli.numbers import read_bare
from gpuforest.cli.predicting import Predictions
from gpuforest.cli.reading import PARQUET
from gpuforest.cli.sheets import SHEET_DIGITS, check_size, write_sheet
from gpuforest.cli.table import as_frame

# "-5", "+49 30 1234" and "@name" call nothing, so they are left alone.
_FORMULA = r"(?s)^\s*(?:=.|[-+@].*(?:[\p{L}\d]\(|[|!]))"


def choose_writer(path: Path) -> Callable[[Predictions, BinaryIO], None]:
    writers: dict[str, Callable[[Predictions, BinaryIO], None]] = {
        ".csv": _write_text,
        ".tsv": partial(_write_text, separator="\t"),
        ".xlsx": _write_workbook,
        **dict.fromkeys(PARQUET, _write_parquet),
    }
    if path.suffix.lower() not in writers:
        raise Mistake(f"--output {path} must end in .csv, .tsv, .parquet or .xlsx.")
    return writers[path.suffix.lower()]


def _write_text(result: Predictions, file: BinaryIO, separator: str | None = None) -> None:
    """Write UTF-8 with the input's separator and decimal mark."""
    table = result.table
    named = [*zip(table.header, table.columns, strict=True), *((c.name, c) for c in result.added)]
    mark = result.decimal_mark if table.separator else "."
    columns = [pl.Series([name]).append(_spell(name, column, mark)) for name, column in named]
    # A text file's own cells go back as they came: they are no more of a formula than they were.
    n_own = len(table.columns) if table.separator else 0
    columns[n_own:] = _guard_formulas(columns[n_own:])
    amounts = {j for j, kind in result.kinds.items() if kind != "category"}  # only names are text
    texts = [column[:1] if j in amounts else column for j, column in enumerate(columns[:n_own])]
    if n_formulas := _count_formulas(texts):
        note(
            f"A spreadsheet may take {counted(n_formulas, 'cell')} of {table.path} for "
            "formulas. They are copied as they are; .xlsx output would keep them as text."
        )
    frame = as_frame(columns).select(pl.all().replace("", None))  # or it would be quoted
    frame.write_csv(
        file,
        include_header=False,
        include_bom=table.has_bom or table.dialect.encoding != "utf-8",
        separator=separator or (table.separator or ",").replace("\t", ","),
    )


def _spell(name: str, column: pl.Series, mark: str) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise Mistake(f"Column {quote(name)} holds {column.dtype}, which needs .parquet output.")
    if column.dtype == pl.Duration:
        return pl.Series([None if x is None else str(x) for x in column], dtype=pl.String)
    if column.dtype in (pl.Datetime, pl.Time):
        return column.dt.to_string().str.replace(r"\.0+($|[+-])", "${1}")
    text = column.cast(pl.String)
    if column.dtype.is_float():
        return text.str.strip_suffix(".0").str.replace(".", mark, literal=True)
    return text


def _guard_formulas(columns: list[pl.Series]) -> list[pl.Series]:
    """An apostrophe is the only way for a text file to tell a spreadsheet that a cell is text."""
    if not (n_cells := _count_formulas(columns)):
        return columns
    note(
        f"Put an apostrophe before {counted(n_cells, 'cell')} that a spreadsheet would take for "
        "formulas. Output in .xlsx or .parquet keeps them exactly."
    )
    return as_frame(columns).select(pl.all().str.replace(_FORMULA, "'${0}")).get_columns()


def _count_formulas(columns: list[pl.Series]) -> int:
    return int(pl.concat(columns).str.contains(_FORMULA).sum()) if columns else 0


def _write_parquet(result: Predictions, file: BinaryIO) -> None:
    table = result.table
    columns: dict[str, pl.Series] = {}
    for j, name in enumerate(table.header):
        if not name or name in columns:  # Parquet needs distinct names
            name = f"{name or 'column'}_{j + 1}"
        numbers = _plain_numbers(result, j)
        columns[name] = table.columns[j] if numbers is None else numbers
    pl.DataFrame(columns).hstack(result.added).write_parquet(file)


def _write_workbook(result: Predictions, file: BinaryIO) -> None:
    table = result.table
    header = [*table.header, *(column.name for column in result.added)]
    check_size(len(table.row_numbers), len(header))
    own = table.sheet_columns or [_sheet_cells(result, j) for j in range(len(table.columns))]
    write_sheet(file, header, [*own, *(column.to_list() for column in result.added)])


def _sheet_cells(result: Predictions, j: int) -> list[Any]:
    cells, numbers = result.table.columns[j], _plain_numbers(result, j)
    if numbers is None:
        return cells.to_list()
    spelled = read_text(result.table, j).str.replace(",", ".", literal=True)
    # A Decimal remembers its trailing zeros, and a mark such as NA stays as it was.
    return [cell if x is None else Decimal(x) for cell, x in zip(cells, spelled, strict=True)]


def _plain_numbers(result: Predictions, j: int) -> pl.Series | None:
    """Return a text file's column as numbers, unless that would change a cell such as 007."""
    if not result.table.separator or result.kinds.get(j, "number") != "number":
        return None
    text, mark = read_text(result.table, j), result.decimal_mark
    plain = rf"^-?(?:0|[1-9][0-9]{{0,{SHEET_DIGITS - 1}}})(?:[{mark}][0-9]+)?$"
    if not text.count() or not text.str.contains(plain).all():
        return None
    return read_bare(text, mark) if text.str.contains(mark, literal=True).any() else text.cast(int)

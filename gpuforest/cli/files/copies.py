"""The input's cells in another format. A value that the format would change becomes text."""

from decimal import Decimal
from typing import Any

import polars as pl
from python_calamine import CellError

from gpuforest.cli.files.sheets import SHEET_DIGITS
from gpuforest.cli.files.table import RawTable
from gpuforest.cli.messages import Mistake, quote
from gpuforest.cli.predicting import Predictions
from gpuforest.inputs.parsing.spelling import blanks

# No leading zero and no more digits than a sheet shows. 2E5, unlike 2E+05, may be a code.
_PLAIN = rf"^-?(?:0|[1-9][0-9]{{0,{SHEET_DIGITS - 1}}})(?:[MARK][0-9]+)?(?:[eE][-+][0-9]{{1,3}})?$"
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def text_column(table: RawTable, j: int) -> pl.Series:
    """Return a column for a text file, with a workbook's errors such as #N/A."""
    text = spell(table.header[j], table.columns[j])
    if table.sheet_columns and text.has_nulls():
        errors = [x.value if type(x) is CellError else None for x in table.sheet_columns[j]]
        return text.fill_null(pl.Series(errors, dtype=pl.String))
    return text


def parquet_column(result: Predictions, j: int) -> pl.Series:
    cells, text = result.table.columns[j], _plain_numbers(result, j)
    if text is None:
        return cells
    if not text.str.contains("[.eE]").any():
        return text.cast(pl.Int64)
    numbers = text.cast(pl.Float64)
    # Where 1.1 and 1.10 both occur, and the model does not say otherwise, they are versions.
    return numbers if j in result.kinds or numbers.n_unique() == text.n_unique() else cells


def sheet_column(result: Predictions, j: int) -> list[Any]:
    table = result.table
    if table.sheet_columns:
        return table.sheet_columns[j]
    if (text := _plain_numbers(result, j)) is None:
        return sheet_cells(table.header[j], table.columns[j])
    # A Decimal remembers its trailing zeros, and a mark such as NA stays as it was.
    return [
        cell if x is None else Decimal(x) for cell, x in zip(table.columns[j], text, strict=True)
    ]


def sheet_cells(name: str, column: pl.Series) -> list[Any]:
    """Return typed values, or else text for the whole column if a sheet cannot hold them all."""
    dtype = column.dtype
    if dtype.is_float() and dtype != pl.Float64:  # or 0.1 would become 0.10000000149011612
        return column.cast(pl.String).cast(pl.Float64).to_list()
    if dtype.is_integer() or dtype.is_decimal():
        text = column.cast(pl.String)
        fits = not text.str.contains(rf"^-?\d{{{SHEET_DIGITS + 1}}}").any() and _are_floats(text)
    elif dtype in (pl.Datetime, pl.Time, pl.Duration):  # a sheet has milliseconds, and no zones
        text = spell(name, column)
        fits = not text.str.contains(r"^-|\.\d{3}0*[1-9]|:\d\d(?:\.\d+)?[-+]").any()
    else:
        return column.to_list()
    return (column if fits else text).to_list()


def spell(name: str, column: pl.Series, mark: str = ".") -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise Mistake(f"Column {quote(name)} holds {column.dtype}, which needs .parquet output.")
    if isinstance(column.dtype, pl.Duration):
        per_second = _PER_SECOND[column.dtype.time_unit]
        spelled = [None if x is None else _clock(x, per_second) for x in column.to_physical()]
        return pl.Series(spelled, dtype=pl.String)
    if column.dtype in (pl.Datetime, pl.Time):
        return column.dt.to_string().str.replace(r"\.0+($|[+-])", "${1}")
    text = column.cast(pl.String)
    if column.dtype.is_float():
        return text.str.strip_suffix(".0").str.replace(".", mark, literal=True)
    return text


def _clock(ticks: int, per_second: int) -> str:
    """Spell a duration as a spreadsheet does, such as 26:00:01.5."""
    seconds, rest = divmod(abs(ticks), per_second)
    fraction = f".{str(per_second + rest)[1:]}".rstrip(".0")
    return (
        f"{'-' * (ticks < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
    )


def _plain_numbers(result: Predictions, j: int) -> pl.Series | None:
    """Return a text file's column with decimal points and null for a missing mark.

    Return None unless it holds numbers that a float keeps whole, as 007 and long keys are not.
    """
    table, mark = result.table, result.decimal_mark
    if not table.separator or result.kinds.get(j, "number") != "number":
        return None
    text = table.columns[j].str.strip_chars()
    is_plain = text.str.contains(_PLAIN.replace("MARK", mark))
    if not is_plain.all():
        marks = blanks(table.dialect.missing)
        if not is_plain.any() or not text.filter(~is_plain).is_in(marks).all():
            return None
        text = text.set(~is_plain, None)
    if mark != ".":
        text = text.str.replace(mark, ".", literal=True)
    return text if _are_floats(text) else None


def _are_floats(text: pl.Series) -> bool:
    """Say whether each of these numbers comes back from a float with the same digits."""
    long = text.filter(text.str.contains(rf"[eE]|.{{{SHEET_DIGITS + 1}}}"))
    if long.is_empty():
        return True
    doubtful = long.filter(long != long.cast(pl.Float64).cast(pl.String))
    return all(Decimal(x) == Decimal(repr(float(x))) for x in doubtful)

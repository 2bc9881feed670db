"""Writing a workbook in which text stays text, and no cell is cut or rounded."""

import io
import math
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import Any

import xlsxwriter
from python_calamine import CellError
from xlsxwriter.exceptions import FileCreateError

from gpuforest.cli.files.markup import SHEET_COLUMNS, SHEET_ROWS
from gpuforest.cli.files.workbooks import Padded
from gpuforest.cli.messages import Mistake, quote

SHEET_DIGITS, CELL_CHARACTERS = 15, 2**15 - 1
_FIRST_YEAR = 1900
_TIME_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, and some need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).removesuffix(".0")


class _Draft(io.BytesIO):
    """After a failure XlsxWriter abandons its ZipFile, which writes to this when it is freed."""

    def close(self) -> None:
        pass


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows >= SHEET_ROWS or n_columns > SHEET_COLUMNS:
        raise Mistake(
            f"{n_rows:,} rows and {n_columns:,} columns do not fit in a sheet, which takes "
            f"{SHEET_ROWS - 1:,} and {SHEET_COLUMNS:,}. Write .csv or .parquet."
        )


def make_workbook(header: list[str], columns: list[list[Any]]) -> memoryview:
    """Return the file. The sheet passes through a temporary folder before it is compressed."""
    draft = _Draft()
    with tempfile.TemporaryDirectory(prefix="gpuforest-", ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
        book = xlsxwriter.Workbook(draft, options)
        sheet = book.add_worksheet("Predictions")
        try:
            _fill(sheet, header, columns, cache(lambda code: book.add_format({"num_format": code})))
            book.close()
        except (OSError, FileCreateError) as error:
            cause = error if isinstance(error, OSError) else error.args[0]
            raise Mistake(
                f"The workbook cannot be put together in {tempfile.gettempdir()}: "
                f"{cause.strerror}. Set TMPDIR to a folder with more room, or write .csv."
            ) from None
        finally:
            for file in (sheet.fh, sheet.row_data_fh):
                with suppress(OSError):
                    file.close()
    return draft.getbuffer()


def _fill(
    sheet: Any, header: list[str], columns: list[list[Any]], style: Callable[[str], Any]
) -> None:
    sheet.freeze_panes(1, 0)
    for j, (name, column) in enumerate(zip(header, columns, strict=True)):
        longest = max(len(str(value)) for value in [name, *column[:100]])
        sheet.set_column(j, j, min(longest, 40) + 2)
    for i, row in enumerate(chain([header], zip(*columns, strict=True))):
        for j, value in enumerate(row):
            if value is not None and value != "" and _write_cell(sheet, i, j, value, style):
                raise Mistake(
                    f"Column {quote(header[j])} has a cell of more than "
                    f"{CELL_CHARACTERS:,} characters, too long for a sheet. Write .csv."
                )


def _write_cell(sheet: Any, i: int, j: int, value: Any, style: Callable[[str], Any]) -> int:
    """Return 0 if the cell fits. `sheet.write` would make formulas and links out of text."""
    kind = type(value)
    if kind is bool:
        return sheet.write_boolean(i, j, value)
    if (kind is float and math.isfinite(value)) or (kind is int and abs(value) < 10**SHEET_DIGITS):
        return sheet.write_number(i, j, _Exact(value))
    if kind is Decimal:
        places = max(-value.as_tuple().exponent, 0)
        shown = style(f"{0:.{places}f}") if places <= SHEET_DIGITS else None
        return sheet.write_number(i, j, _Exact(value), shown)
    if kind is Padded:
        return sheet.write_number(i, j, int(value), style("0" * len(value)))
    if kind is CellError:
        value = value.value
        with suppress(ValueError):  # one that XlsxWriter does not know is written as text
            return sheet.write_error(i, j, value)
    if kind in _TIME_FORMATS and getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR:
        fraction = getattr(value, "microsecond", 0) or getattr(value, "microseconds", 0)
        return sheet.write_datetime(
            i, j, value, style(_TIME_FORMATS[kind] + ".000" * (fraction > 0))
        )
    text = str(value)
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this in as XML
        return sheet.write_rich_string(i, j, text[0], text[1], text[2:])
    return sheet.write_string(i, j, text)

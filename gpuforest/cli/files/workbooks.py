"""Excel workbooks."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError
from xlsxwriter.utility import xl_rowcol_to_cell

from gpuforest.cli.files.markup import Markup, Package
from gpuforest.cli.files.table import HEAD_ROWS, Dialect, Header, RawTable, find_header
from gpuforest.cli.messages import Mistake, counted, listed, note, quote

_EXACT_WHOLE = 2**53
_COLUMN_TYPES: list[tuple[set[type], Any]] = [
    ({int, float}, pl.Float64),
    ({bool}, pl.Boolean),
    ({date}, pl.Date),
    ({date, datetime}, pl.Datetime),
    ({time}, pl.Time),
    ({timedelta}, pl.Duration),
]
_EMPTY = frozenset([None, ""])
_COMPUTE = "Open the workbook in a spreadsheet, recalculate it and save it"


class Padded(str):
    """A whole number with the zeros that its cell's format shows, such as the postcode 00501."""


class _Sheet(NamedTuple):
    cells: CalamineSheet
    markup: Markup

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield the rows that hold something, each after its place."""
        rows = self.cells.iter_rows(preserve_errors=True, empty_as_none=True)
        places = zip(self.markup.rows, rows, strict=False)
        return ((i, row) for i, row in places if any(row) or not _EMPTY.issuperset(row))

    @property
    def columns(self) -> dict[int, int]:
        """Where each of the sheet's columns lies in those rows."""
        _, left = self.cells.start or (0, 0)
        return {j: k for k, j in enumerate(self.markup.columns[left : left + self.cells.width])}


def read_workbook(
    path: Path, wanted: Sequence[str], dialect: Dialect, is_used: Callable[[str], bool]
) -> RawTable:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, header = _choose_sheet(path, book, Package(file), wanted, dialect.sheet)
    except (CalamineError, BadZipFile, ParseError, zlib.error) as error:
        raise Mistake(
            f"{path} cannot be read as a workbook ({error}). Save it again, with no password."
        ) from None
    rows = dict(islice(sheet.rows(), header.row, None))
    top = next(iter(rows))
    _check_formulas(path, sheet, top, header.cells, is_used)
    del rows[top]
    _show_as_formatted(sheet, rows)
    cells = list(map(list, zip(*rows.values(), strict=True))) or [[] for _ in header.cells]
    numbers = pl.Series(list(rows), dtype=pl.Int64) + 1
    columns = list(map(_column, cells))
    return RawTable(path, dialect, header.cells, columns, numbers, sheet_columns=cells)


def _choose_sheet(
    path: Path, book: CalamineWorkbook, package: Package, wanted: Sequence[str], name: str | None
) -> tuple[_Sheet, Header]:
    """Return the named sheet, or else the only one with the wanted columns."""
    names = [one for one in book.sheet_names if name is None or one.lower() == name.lower()]
    if not names:
        raise Mistake(f"{path} has no sheet {quote(name)}, only {listed(book.sheet_names)}.")
    sheets = (_load(book, one, package.read_markup(one)) for one in names)
    found = [(sheet, _header(sheet, wanted)) for sheet in sheets]
    sheet, best = max(found, key=lambda pair: pair[1].rank)
    if not best.n_wanted and wanted and sheet.markup.uncomputed:  # the names may be formulas
        note(f"{_describe_formula(path, sheet, min(sheet.markup.uncomputed))} {_COMPUTE}.")
    best.check(path, wanted)
    rivals = [one for one, head in found if head.cells and head.n_wanted == best.n_wanted]
    if len(rivals) > 1:
        raise Mistake(
            f"{path} has the columns on the sheets {listed(one.cells.name for one in rivals)}. "
            "Choose one with --sheet, or with --test-sheet for a test table."
        )
    return sheet, best


def _load(book: CalamineWorkbook, name: str, markup: Markup) -> _Sheet:
    source = CalamineWorkbook.from_filelike(markup.packed) if markup.packed else book
    # The search for merged cells parses the sheet a second time.
    cells = source.get_sheet_by_name(name, load_merged_cells=markup.has_merges)
    return _Sheet(cells, markup._replace(packed=None))


def _header(sheet: _Sheet, wanted: Sequence[str]) -> Header:
    head = islice(sheet.rows(), HEAD_ROWS)
    return find_header([[_text(cell) or "" for cell in row] for _, row in head], wanted)


def _check_formulas(
    path: Path, sheet: _Sheet, top: int, header: list[str], is_used: Callable[[str], bool]
) -> None:
    """Refuse a formula with no value where the forest would take it for a missing one."""
    places = [place for place in sheet.markup.uncomputed if place[0] >= top]
    used = {j: header[k] for j, k in sheet.columns.items() if is_used(header[k])}
    if needed := next((place for place in places if place[1] in used), None):
        raise Mistake(
            f"{_describe_formula(path, sheet, needed)} {_COMPUTE}, so that column "
            f"{quote(used[needed[1]])} can be read."
        )
    if places:
        note(
            f"{_describe_formula(path, sheet, places[0])} Its column is not used, and such cells "
            f"({counted(len(places), 'cell')} in all) are left empty."
        )


def _describe_formula(path: Path, sheet: _Sheet, place: tuple[int, int]) -> str:
    formula = quote(sheet.markup.uncomputed[place])
    return f"{path}, cell {xl_rowcol_to_cell(*place)}: the formula {formula} has no stored value."


def _show_as_formatted(sheet: _Sheet, rows: dict[int, list[Any]]) -> None:
    """Change the rows to what a spreadsheet shows, where that differs from the stored values."""
    columns, markup = sheet.columns, sheet.markup
    for i, j in markup.uncomputed:
        if i in rows and j in columns:
            rows[i][columns[j]] = None
    for (i, j), digits in markup.digits.items():
        cell = rows[i][columns[j]] if i in rows and j in columns else None
        if type(cell) is float and cell.is_integer() and 0 <= cell < 10 ** (digits - 1):
            rows[i][columns[j]] = Padded(str(int(cell)).zfill(digits))
    # A label that is merged down over several rows belongs to each of them.
    for (top, j), (bottom, _) in sheet.cells.merged_cell_ranges if markup.has_merges else ():
        if top in rows and j in columns:
            for i in filter(rows.__contains__, range(top + 1, bottom + 1)):
                rows[i][columns[j]] = rows[top][columns[j]]


def _column(cells: list[Any]) -> pl.Series:
    """Return a column of one type, or text where the types mix. An error is a missing value."""
    types = set(map(type, cells))
    if CellError in types or (str in types and "" in cells):
        cells = [None if type(cell) is CellError or cell == "" else cell for cell in cells]
        types = set(map(type, cells))
    types.discard(type(None))
    dtype = next((dtype for allowed, dtype in _COLUMN_TYPES if types <= allowed), None)
    if dtype is None:
        return pl.Series(cells if types == {str} else list(map(_text, cells)), dtype=pl.String)
    column = pl.Series(cells, dtype=dtype, strict=False)
    # A workbook holds every number as a float.
    if dtype == pl.Float64 and ((column == column.floor()) & (column.abs() < _EXACT_WHOLE)).all():
        return column.cast(pl.Int64)
    return column


def _text(cell: Any) -> str | None:
    if type(cell) is float and cell.is_integer() and abs(cell) < _EXACT_WHOLE:
        return str(int(cell))
    return None if cell is None or type(cell) is CellError else str(cell)

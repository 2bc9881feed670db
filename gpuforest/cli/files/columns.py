"""A file's columns as numbers, dates and durations, read by the rules of `gpuforest.inputs`."""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import polars as pl

from gpuforest.cli.files.cells import as_text, factorize
from gpuforest.cli.files.plain import Plain, read_plain
from gpuforest.cli.files.table import RawTable
from gpuforest.cli.messages import Mistake, quote
from gpuforest.inputs import Column, Schema
from gpuforest.inputs.parsing.kinds import infer_kind
from gpuforest.inputs.parsing.numerals import for_any_mark
from gpuforest.inputs.parsing.spelling import Spelling, blanks
from gpuforest.inputs.parsing.text import BadCell, Reading, Unreadable, read_text, settle
from gpuforest.inputs.schema import zone_fault
from gpuforest.inputs.sources.frames import FrameSource
from gpuforest.inputs.table import TALL_ROWS
from gpuforest.inputs.values import NAIVE, Kind, NumberKind, Numbers
from gpuforest.runtime.threads import map_in_threads

_WAYS_OUT = {
    "number": "Pass --decimal point or --decimal comma.",
    "time": "Pass --date-order dmy, mdy or ymd.",
    "century": "Write the years with four digits.",
    "serial": "If it counts days, as a spreadsheet does, format the column as dates there.",
}


class ColumnReader:
    """Infers the kinds of a table's columns, and reads them."""

    def __init__(self, table: RawTable, known: Spelling | None = None) -> None:
        """`known` is a model's spelling. The options add to its marks, and overrule the rest."""
        self.table, self._known, dialect = table, known or Spelling(), table.dialect
        missing = tuple(dict.fromkeys(self._known.missing + dialect.missing))
        self.given = Spelling(missing, dialect.decimal, dialect.date_order)
        self.kinds: dict[int, Kind] = {}
        self.shown = Spelling()  # what these columns use, if they or the user show it
        self.values: dict[int, pl.Series] = {}  # of all columns but the categories
        self._zones: dict[int, int] = {}
        self.labels = cache(lambda j: factorize(as_text(table, j)))
        self._plain: dict[int, Plain | None] = {}

    def look_for_numbers(self, places: Iterable[int]) -> None:
        """Try these columns of text all at once, which `infer` and `read` would do one by one."""
        columns = {j: self.table.columns[j] for j in places if j not in self._plain}
        texts = {j: column for j, column in columns.items() if isinstance(column.dtype, pl.String)}
        found = read_plain(texts, blanks(self.given.missing, among_amounts=True))
        self._plain |= {j: found.get(j) for j in columns}
        if len(self.table.row_numbers) >= TALL_ROWS:  # the others will be read by their labels
            map_in_threads(self.labels, texts.keys() - found.keys(), pl.thread_pool_size())

    def _as_plain(self, j: int) -> Plain | None:
        if j not in self._plain:
            self.look_for_numbers([j])
        return self._plain[j]

    def infer(self, j: int) -> Kind | None:
        """Return a training column's kind, or None if it is empty."""
        if (plain := self._as_plain(j)) and not plain.has_codes:
            return "number"
        column = self.table.columns[j]
        if column.null_count() == len(column):
            return None
        if kind := stored_kind(column):
            return kind
        text = self.labels(j)
        found = {cell.strip() for cell in text.labels[:100]} - blanks(self.given.missing)
        if len(found) <= 1 and found <= blanks((), True) and len(text.labels) <= 100:
            return None
        return infer_kind(text.labels, text.count_rows(), self.given)

    def read(self, kinds: dict[int, Kind], advice: str, known: Sequence[Column] = ()) -> None:
        """Read all but the categories. The first of `kinds` may be a model's `known` columns.

        `advice` ends the message about cells that are not of their column's kind.
        """
        self.kinds, places = kinds, list(kinds)
        self.look_for_numbers(j for j, kind in kinds.items() if kind == "number")
        readings = {
            i: self._read_text(j, kind, known[i] if i < len(known) else None)
            for i, (j, kind) in enumerate(kinds.items())
            if kind != "category" and kind != stored_kind(self.table.columns[j])
        }
        try:
            # 1.234 is taken as it stands, except in the semicolon files of decimal-comma countries.
            found, self.shown = settle(readings, self._known, self.table.separator != ";")
        except Unreadable as error:
            raise self._mistake(
                {places[i]: bad for i, bad in error.args[0].items()}, advice
            ) from None
        for i, values in found.items():
            if i < len(known) and values.zones & ~known[i].zones:
                name = quote(self.table.names[places[i]])
                raise Mistake(f"{self.table.path}, column {name}: {zone_fault(known[i])}")
            self._zones[i], self.values[places[i]] = values.zones, _as_series(values)
        for j in (j for j, kind in kinds.items() if kind != "category"):
            self.values[j] = self._checked(j, self.values.get(j, self.table.columns[j]))

    def remember(self, schema: Schema) -> Schema:
        """Return the schema of a fit on the first of `kinds`, with what only their text showed."""
        shown, given = self.shown, self.given
        spelling = Spelling(
            given.missing,
            given.decimal or shown.decimal,
            given.date_order or shown.date_order,
            tuple(pair for pair in shown.by_column if pair[0] < schema.n_columns),
        )
        special = {
            i: column._replace(zones=self._zones.get(i) or column.zones)
            for i, column in schema.special.items()
        }
        return schema._replace(special=special, spelling=spelling)

    def _read_text(self, j: int, kind: NumberKind, known: Column | None) -> Reading | BadCell:
        sheet, only = self.table.sheet_columns, self.given.decimal
        if kind == "number" and sheet:  # only its text has a decimal mark
            stored = [for_any_mark(repr(x)) if type(x) is float else None for x in sheet[j]]
            text = pl.Series(stored, dtype=pl.String).fill_null(as_text(self.table, j))
            return read_text(factorize(text), kind, self.given)
        plain = self._as_plain(j) if kind == "number" else None
        if plain and (ways := {m: way for m, way in plain.ways.items() if only in (None, m)}):
            return Reading(ways)
        return read_text(self.labels(j), kind, self.given, known and known.years)

    def _checked(self, j: int, values: pl.Series) -> pl.Series:
        """Return a column with null for its missing marks and NaN. Infinity is a mistake."""
        if self.given.missing and isinstance(
            read := FrameSource(values.to_frame(), None).column(0), Numbers
        ):
            marks = self.given._replace(decimal=self.given.decimal or self._known.decimal)
            values = values.set(pl.Series(np.isnan(marks.without_marks(read).values)), None)
        if values.dtype.is_float() and not math.isfinite(values.sum()):
            if (is_infinite := values.is_infinite()).any():
                raise self.table.fault(
                    j, is_infinite.arg_true()[0], "is not finite. Correct or empty it."
                )
            return values.fill_nan(None)
        return values

    def _mistake(self, faults: dict[int, BadCell], advice: str) -> Mistake:
        table = self.table
        cells = "; ".join(
            f"row {table.row_numbers[bad.row]}, column {quote(table.names[j])}: "
            f"{quote(table.columns[j][bad.row])} {bad.complaint}"
            for j, bad in faults.items()
        )
        ways_out = dict.fromkeys(_WAYS_OUT.get(bad.doubt or "", advice) for bad in faults.values())
        return Mistake(f"{table.path}, {cells}. {' '.join(ways_out)}")


def stored_kind(column: pl.Series) -> Kind | None:
    """Return the kind of a column that the file stores with a type. Text has none."""
    if isinstance(dtype := column.dtype, pl.String):
        return None
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    if dtype.is_temporal():
        return "time" if dtype in (pl.Date, pl.Datetime) else "duration"
    return "category" if dtype in (pl.Categorical, pl.Enum) else None


def _as_series(found: Numbers) -> pl.Series:
    """Whole numbers stay exact up to 2**63, and times to the microsecond."""
    is_whole = found.remainders is not None and not (np.abs(found.values) >= 2.0**63).any()
    if found.kind == "number" and not (is_whole and not (found.values % 1 > 0).any()):
        return pl.Series(found.values, nan_to_null=True)
    scale, is_missing = 1 if found.kind == "number" else 10**6, np.isnan(found.values)
    values = np.where(is_missing, 0, found.values) if is_missing.any() else found.values
    ticks = values.astype(np.int64)
    if found.remainders is None and np.array_equal(ticks, values):
        ticks *= scale
    else:
        rest = values - ticks + (0 if found.remainders is None else found.remainders)
        ticks = ticks * scale + np.rint(np.where(is_missing, 0, rest) * scale).astype(np.int64)
    zone = None if found.zones & NAIVE else "UTC"
    dtypes = {"time": pl.Datetime("us", zone), "duration": pl.Duration("us")}
    series = pl.Series(ticks).scatter(np.flatnonzero(is_missing), None)
    return series.cast(dtypes.get(found.kind, pl.Int64()))

"""What kind each column is, and its values as that kind. A doubtful cell stops the run."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from gpuforest.cli import dates, numbers
from gpuforest.cli.cells import MISSING_AMOUNTS, as_text, blanks, read_text, tidy
from gpuforest.cli.table import Table
from gpuforest.inputs.values import NumberKind

Kind: TypeAlias = NumberKind | Literal["category"]

_SAMPLE_ROWS = 2000  # spread evenly, these decide a column's kind
_MANY_VALUES = 8
_SCREEN_ROWS = 50  # a convention that fails on these is not tried on the rest


class Grammar(NamedTuple):
    """How text becomes one kind of value."""

    noun: str
    resembles: Callable[[pl.Series], pl.Series]
    # Takes text, and returns a function from a convention to values: null where a cell breaks it.
    reader: Callable[[pl.Series], Callable[[str], pl.Series]]
    conventions: tuple[str, ...]
    way_out: str = ""  # of a tie between conventions


GRAMMARS: dict[Kind, Grammar] = {
    "time": Grammar(
        "date",
        dates.looks_like_date,
        dates.date_reader,
        dates.DATE_ORDERS,
        "Pass --date-order dmy, mdy or ymd.",
    ),
    "duration": Grammar(
        "time", dates.looks_like_duration, lambda text: lambda _: dates.read_durations(text), ("",)
    ),
    "number": Grammar(
        "number",
        numbers.looks_like_number,
        lambda text: partial(numbers.read_numbers, text),
        numbers.DECIMAL_MARKS,
        "Pass --decimal point or --decimal comma.",
    ),
}


class Columns:
    """Reads the columns in `kinds`. One that shows the file's convention settles the others."""

    def __init__(self, table: Table, kinds: dict[int, Kind], advice: str = "") -> None:
        """`advice` ends the message about a cell that is not of its column's kind."""
        self.table, self.kinds, self._advice = table, kinds, advice
        texts = [j for j, kind in kinds.items() if kind not in ("category", _stored_kind(table, j))]
        self._readings = {j: self._read_every_way(j) for j in texts}
        self._possible = {kind: self._fitting_all(kind) for kind in GRAMMARS}
        self._values: dict[int, pl.Series] = {}

    @property
    def decimal_mark(self) -> str | None:
        """The mark that these columns use, if they or the user show it."""
        possible = self._possible["number"]
        return possible[0] if len(possible) == 1 else None

    def values(self, j: int) -> pl.Series:
        """Return a column that is not a category."""
        if j not in self._values:
            self._values[j] = self._finite_values(j)
        return self._values[j]

    def _finite_values(self, j: int) -> pl.Series:
        values = self._settle(j) if j in self._readings else self.table.columns[j]
        if values.dtype.is_numeric() and self.table.dialect.missing:  # such as a stored -999
            values = values.set(read_text(self.table, j).is_null(), None)
        if values.dtype.is_float() and not math.isfinite(values.sum()):
            if (is_infinite := values.is_infinite()).any():
                raise self.table.fault(j, _first(is_infinite), "is not finite. Mend or empty it.")
            return values.fill_nan(None)
        return values

    def _conventions(self, kind: Kind) -> tuple[str, ...]:
        dialect = self.table.dialect
        given = {"number": dialect.decimal, "time": dialect.date_order}.get(kind)
        return (given,) if given else GRAMMARS[kind].conventions

    def _read_every_way(self, j: int) -> dict[str, pl.Series]:
        """Return the column under each convention that fits all of its cells."""
        kind, table = self.kinds[j], self.table
        conventions = self._conventions(kind)
        if kind == "number" and not table.sheet_columns:
            cells = read_text(table, j) if table.dialect.missing else as_text(table, j)
            plain = numbers.read_plain(cells, blanks(table.dialect, MISSING_AMOUNTS))
            if fitting := {c: plain[c] for c in conventions if c in plain}:
                return fitting
        grammar, text = GRAMMARS[kind], read_text(self.table, j, MISSING_AMOUNTS)
        if kind == "number" and self.table.sheet_columns:
            text = _keep_stored_numbers(text, self.table.sheet_columns[j])
        screen, read = grammar.reader(text.drop_nulls().head(_SCREEN_ROWS)), grammar.reader(text)
        tried = {c: read(c) for c in conventions if not screen(c).has_nulls()}
        if fitting := {c: v for c, v in tried.items() if v.null_count() == text.null_count()}:
            return fitting
        nearest = min(map(read, conventions), key=pl.Series.null_count)
        row = _first(nearest.is_null() & text.is_not_null())
        complaint = f"is not a {grammar.noun}{' like the others' if nearest.count() else ''}."
        raise self.table.fault(j, row, f"{complaint} {self._advice}")

    def _fitting_all(self, kind: Kind) -> list[str]:
        """Return the conventions that fit every column of a kind."""
        columns = [found for j, found in self._readings.items() if self.kinds[j] == kind]
        return [c for c in self._conventions(kind) if all(c in found for found in columns)]

    def _settle(self, j: int) -> pl.Series:
        kind, readings = self.kinds[j], self._readings[j]
        first, *others = readings.values()
        if all(other is first or first.equals(other) for other in others):
            return first
        first, *others = [readings[c] for c in self._possible[kind] or readings]
        differs = next((d for other in others if (d := first != other).any()), None)
        if differs is None:
            return first
        row = _first(differs)
        # 1.234 is taken as it stands, except in the semicolon files of decimal-comma countries.
        has_point = kind == "number" and "." in self.table.columns[j][row]
        if has_point and self.table.separator != ";" and self._possible[kind]:
            return first
        meanings = dict.fromkeys(str(v[row]).removesuffix(" 00:00:00") for v in (first, *others))
        raise self.table.fault(j, row, f"may be {' or '.join(meanings)}. {GRAMMARS[kind].way_out}")


def infer_kind(table: Table, j: int) -> Kind | None:
    """Return the kind that most cells resemble, or None if the column is empty."""
    column = table.columns[j]
    if column.null_count() == len(column):
        return None
    if kind := _stored_kind(table, j):
        return kind
    if column.dtype == pl.String and numbers.is_mostly_plain(_sample(column)):
        return "number"
    sample = _filled_sample(table, j)
    if sample.is_empty():
        return "category" if read_text(table, j).n_unique() > 1 else None
    distinct = sample.unique()
    for kind, grammar in GRAMMARS.items():
        # Numbers may also be outnumbered by one word, such as "unknown".
        n_distinct = grammar.resembles(distinct).sum()
        is_varied = n_distinct > max(_MANY_VALUES, len(distinct) / 2)
        if is_varied or (n_distinct and 2 * grammar.resembles(sample).sum() >= len(sample)):
            return kind
    return "category"


def _keep_stored_numbers(text: pl.Series, cells: list[object]) -> pl.Series:
    """Where a sheet mixes numbers with text, only the text has a decimal mark."""
    spelled = [numbers.spell_for_any_mark(x) if type(x) is float else None for x in cells]
    return pl.Series(spelled, dtype=pl.String).set(text.is_null(), None).fill_null(text)


def _sample(text: pl.Series) -> pl.Series:
    step = len(text) // _SAMPLE_ROWS
    return text.gather_every(step) if step > 1 else text


def _filled_sample(table: Table, j: int) -> pl.Series:
    """Only a column that is mostly blank needs a look at all of its cells."""
    sample = tidy(_sample(as_text(table, j)), table.dialect, MISSING_AMOUNTS)
    if 2 * sample.count() < len(sample):
        return _sample(read_text(table, j, MISSING_AMOUNTS).drop_nulls())
    return sample.drop_nulls()


def _stored_kind(table: Table, j: int) -> Kind | None:
    """Return the kind of a column that the file stores with a type. Text has none."""
    dtype = table.columns[j].dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    if dtype.is_temporal():
        return "time" if dtype in (pl.Date, pl.Datetime) else "duration"
    return "category" if dtype in (pl.Categorical, pl.Enum) else None


def _first(mask: pl.Series) -> int:
    return mask.arg_true()[0]

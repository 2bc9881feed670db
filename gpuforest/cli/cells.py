"""A column's cells as text: which of them are missing, and which are distinct."""

from collections.abc import Callable
from functools import cache

import polars as pl

from gpuforest.cli.messages import Mistake, quote
from gpuforest.cli.table import Dialect, Table

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = ("NA", "N/A", "NaN", "NaT", "NULL", "<NA>", r"\N", *_SPREADSHEET_ERRORS)
# The further ones can be levels, so they are missing only among numbers and dates.
MISSING_AMOUNTS = (*MISSING, "None", "n.a.", "?", ".", "-", "--", "\u2013", "\u2014")


def read_text(table: Table, j: int, also_missing: tuple[str, ...] = ()) -> pl.Series:
    """Return a column as text with no outer spaces, and null for what is missing."""
    return tidy(as_text(table, j), table.dialect, also_missing)


def as_text(table: Table, j: int) -> pl.Series:
    column = table.columns[j]
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise Mistake(
            f"{table.path}, column {quote(table.names[j])}: {column.dtype} values cannot be read "
            "here. Store numbers, dates or text, or leave the column out with --ignore."
        )
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def tidy(text: pl.Series, dialect: Dialect, also_missing: tuple[str, ...] = ()) -> pl.Series:
    text = text.str.strip_chars()
    is_missing = text.is_in(blanks(dialect, also_missing)).fill_null(False)
    return text.set(is_missing, None) if is_missing.any() else text


@cache
def blanks(dialect: Dialect, also_missing: tuple[str, ...]) -> frozenset[str]:
    """Return each spelling of a missing value."""
    marks = ("", *(dialect.missing or MISSING), *also_missing)
    return frozenset(s for m in marks for s in (m, m.lower(), m.upper(), m.title()))


def factorize(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct values in the order of their first rows, and each row's place there."""
    coded = values.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(coded.dictionary), pl.Series(coded.indices)


def by_distinct(values: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return `read(values)`, having read each distinct value once."""
    distinct, places = factorize(values)
    return read(distinct).gather(places)

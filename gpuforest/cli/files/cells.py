"""A column's cells as text, as labels for `gpuforest.inputs`, and in bulk as bare numbers."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from gpuforest.cli.files.table import RawTable
from gpuforest.cli.messages import Mistake, quote
from gpuforest.inputs.parsing.numerals import CODE, DECIMAL_MARKS
from gpuforest.inputs.values import EXACT_FLOAT64, Labels, Numbers

# A mark that cannot separate thousands, as it lacks three digits after it or one to three before.
_SURE_MARK = re.compile(r"(?:^-?0?|\d{4})([.,])\d|\d([.,])(?:\d{0,2}|\d{4,})(?:[eE]|$)")
_GLANCE_ROWS = 100


def as_text(table: RawTable, j: int) -> pl.Series:
    column = table.columns[j]
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise Mistake(
            f"{table.path}, column {quote(table.names[j])}: {column.dtype} values cannot be read "
            "here. Store numbers, dates or text, or leave the column out with --ignore."
        )
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def factorize(text: pl.Series) -> Labels:
    """The labels come in the order of their first rows."""
    coded = text.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    codes = pl.Series(coded.indices).fill_null(-1).to_numpy()
    return Labels(pl.Series(coded.dictionary).to_list(), codes)


def by_row(text: Labels, values: list[str | None]) -> pl.Series:
    """Return each row's value, given one for each label."""
    return pl.Series([*values, None], dtype=pl.String).gather(text.codes)


def read_plain(text: pl.Series, blanks: Collection[str]) -> dict[str, Numbers]:
    """Return a column of bare numbers and `blanks` under each mark that fits, or else nothing."""
    head = text.head(_GLANCE_ROWS)
    if head.str.contains(r"^\s|\s$").any():
        text, head = text.str.strip_chars(), head.str.strip_chars()
    if not head.filter(head.str.contains(r"[^-+\d.,eE]")).is_in(blanks).all():
        return {}
    if not (mark := _shown_mark(head)):
        marked = text.filter(text.str.contains("[.,]"))
        if len(marked) and not (mark := _shown_mark(marked)):
            return {}
    bare = text
    if mark == ",":  # a point is spoilt first, as it is then no decimal mark
        bare = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = bare.cast(pl.Float64, strict=False)
    is_short = numbers.null_count() > text.null_count()
    if is_short and not text.filter(numbers.is_null()).is_in(blanks).all():
        return {}
    values = numbers.to_numpy()
    if not np.fmax.reduce(np.abs(values)) < EXACT_FLOAT64:  # rounded, or there are none
        return {}
    return dict.fromkeys([mark] if mark else DECIMAL_MARKS, Numbers("number", values))


def has_codes(text: pl.Series, plain: dict[str, Numbers]) -> bool:
    """`plain` is what `read_plain` made of the text."""
    values = next(iter(plain.values())).values
    return text.filter(values == np.floor(values)).str.contains(rf"^\s*{CODE.pattern}\s*$").any()


def _shown_mark(text: pl.Series) -> str | None:
    """Return the decimal mark, if one of the first cells leaves no doubt of it."""
    cells = filter(None, text.head(_GLANCE_ROWS).to_list())
    return next((found[1] or found[2] for found in map(_SURE_MARK.search, cells) if found), None)

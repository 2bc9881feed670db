"""Numbers as people write them."""

import re
from collections.abc import Collection
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from gpuforest.cli.cells import by_distinct
from gpuforest.inputs.values import EXACT_FLOAT64

DECIMAL_MARKS = (".", ",")
_CURRENCY = r"\p{Sc}"
# A mark that cannot separate thousands, as it lacks three digits after it or one to three before.
_SURE_MARK = re.compile(r"(?:^-?0?|\d{4})([.,])\d|\d([.,])(?:\d{0,2}|\d{4,})(?:[eE]|$)")
_GLANCE_ROWS = 100
_TRUTH = {"true": "1", "false": "0"}


def _pattern(mark: str) -> str:
    """Digits are grouped by spaces, apostrophes or the other mark: in threes, or as in India."""
    group = "[, '\u2019]" if mark == "." else "[. '\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"


_SIGNS = rf"[-+(<>~≈≤≥= ]*(?:[a-z]{{0,2}}{_CURRENCY}|usd|eur|gbp|chf|jpy|cny|inr|kr|rs\.?)?[-+( ]*"
_UNIT = r" ?(?:[^\d\s]{0,8}|\p{L}{1,3}[23])\)?"
_AMOUNT = rf"^(?:{_SIGNS}(?:{_pattern('.')}|{_pattern(',')}){_UNIT}|true|false|[+-]?inf(?:inity)?)$"


def looks_like_number(text: pl.Series) -> pl.Series:
    """Mark numbers, and also amounts that `read_numbers` refuses, such as "12 kg" and "<5"."""
    text = _plain(text)
    return text.str.contains(_AMOUNT) & ~text.str.contains(r"^\d+(?:st|nd|rd|th)$")


def is_mostly_plain(text: pl.Series) -> bool:
    """Say whether more than half of the cells are bare numbers."""
    numbers = read_bare(text, _shown_mark(text) or ".").to_numpy()
    return 2 * int(np.isfinite(numbers).sum()) > len(text)


def read_plain(text: pl.Series, blanks: Collection[str]) -> dict[str, pl.Series]:
    """Return a column of bare numbers and `blanks` under each mark that fits, or else nothing.

    This is the common case, and takes a fraction of the time of `read_numbers`.
    """
    if not (mark := _shown_mark(text)):
        marked = text.filter(text.str.contains("[.,]"))
        if len(marked) and not (mark := _shown_mark(marked)):
            return {}
    numbers = read_bare(text, mark or ".").rechunk()
    if numbers.null_count() > text.null_count():
        others = text.filter(numbers.is_null()).unique().drop_nulls()
        if not all(cell in blanks for cell in others):
            return {}
    if _may_be_rounded(numbers):
        return {}
    return dict.fromkeys([mark] if mark else DECIMAL_MARKS, numbers)


def read_numbers(text: pl.Series, mark: str) -> pl.Series:
    """Return the numbers, and null for other text. Whole numbers past 2**53 stay exact."""
    numbers = read_bare(text, mark)
    if numbers.null_count() > text.null_count():
        rest = (numbers.is_null() & text.is_not_null()).arg_true()
        numbers.scatter(rest, by_distinct(text.gather(rest), partial(_read_dressed, mark=mark)))
    if _may_be_rounded(numbers):
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == numbers.null_count():
            return whole
    return numbers.fill_nan(None)


def spell_for_any_mark(number: float) -> str:
    """Return 1.234 as "1234e-3", which means the same under either decimal mark."""
    sign, digits, exponent = Decimal(repr(number)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _shown_mark(text: pl.Series) -> str | None:
    """Return the decimal mark, if one of the first cells leaves no doubt of it."""
    cells = filter(None, text.head(_GLANCE_ROWS).to_list())
    return next((found[1] or found[2] for found in map(_SURE_MARK.search, cells) if found), None)


def read_bare(text: pl.Series, mark: str) -> pl.Series:
    """Read digits with a sign, the mark and an exponent, and give null for all else."""
    if mark == ",":  # a point is spoilt first, as it is then no decimal mark
        text = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def _may_be_rounded(numbers: pl.Series) -> bool:
    ends: list[Any] = [numbers.min(), numbers.max()]
    return any(abs(end or 0) >= EXACT_FLOAT64 for end in ends)


def _read_dressed(text: pl.Series, mark: str) -> pl.Series:
    """Read grouped digits, true and false, one currency's sign, and (5) or 5- for -5."""
    text = _plain(text).replace(_TRUTH)
    currencies = text.str.extract(f"({_CURRENCY})").drop_nulls()
    if len(currencies):
        text = text.str.replace(rf" ?[{currencies[0]}] ?", "")
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")
    digits = text.str.replace_all(rf"[^-+\de{mark}]", "").str.replace(",", ".", literal=True)
    is_number = text.str.contains(f"^[+-]?{_pattern(mark)}$")
    return digits.cast(pl.Float64, strict=False).set(~is_number, None)


def _plain(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.to_lowercase().str.replace("\u2212", "-", literal=True)

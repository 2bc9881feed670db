"""Numbers as people write them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from gpuforest.inputs.objects import read_number_objects
from gpuforest.inputs.values import EXACT_FLOAT64, Numbers

DECIMAL_MARKS = (".", ",")
CODE = re.compile(r"0[0-9]+")  # such as a postcode: a number would not keep the zero

_WORDS = {"true": "1", "false": "0"}
_CURRENCY = re.compile("[$¢-¥֏؋৳฿៛\u20a0-\u20c0]")
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_NOT_BARE = re.compile(r"[^-+0-9eE.]")
_DIGITS = 17  # that any float64 prints as
_PAST_FLOAT64 = re.compile(rf"[1-9][0-9]{{{_DIGITS}}}")


def _pattern(mark: str) -> re.Pattern[str]:
    """Digits are grouped by spaces, apostrophes or the other mark: in threes, or as in India."""
    group = "[, '\u2019]" if mark == "." else "[. '\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return re.compile(
        rf"[+-]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity)"
    )


_NUMBER = {mark: _pattern(mark) for mark in DECIMAL_MARKS}
_TO_BARE = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    text = _undressed(cell, _CURRENCY.search(cell))
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def bare_number(cell: str, mark: str, currency: re.Match[str] | None = None) -> str:
    """Return the number as Python spells it, or "nan"."""
    text = _undressed(cell, currency)
    return text.translate(_TO_BARE[mark]) if _NUMBER[mark].fullmatch(text) else "nan"


def for_any_mark(number: str) -> str:
    """Return Python's "1.234" as "1234e-3", which means the same under either decimal mark."""
    if "." not in number:
        return number
    sign, digits, exponent = Decimal(number).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def number_reader(cells: Sequence[str], exact: bool = False) -> Callable[[str], Numbers]:
    """Return a function from a decimal mark to the numbers, with NaN for other text.

    exact: keep what float64 rounds away. That is always done for very long numbers.
    """
    joined = "".join(cells)
    currency = _CURRENCY.search(joined)  # only the first counts, as amounts in two do not compare

    def read(mark: str) -> Numbers:
        if (mark == "." or "." not in joined) and not _NOT_BARE.search(joined.replace(mark, ".")):
            try:
                return _read_bare([cell.replace(mark, ".") for cell in cells], exact)
            except ValueError:  # such as "1-2"
                pass
        return _read_bare([bare_number(cell, mark, currency) for cell in cells], exact)

    return read


def _read_bare(cells: list[str], exact: bool) -> Numbers:
    values = np.fromiter(map(float, cells), np.float64, len(cells))
    is_long = any(_PAST_FLOAT64.search(x.replace(".", "")) for x in cells if len(x) > _DIGITS)
    if exact or is_long or (np.abs(values) >= EXACT_FLOAT64).any():
        return read_number_objects(list(map(Decimal, cells)), has_decimals=True)
    return Numbers("number", values)


def _undressed(cell: str, currency: re.Match[str] | None) -> str:
    """Take off a currency's sign, and rewrite true, false, and (5) or 5- for -5."""
    if currency:
        cell = "".join(map(str.strip, cell.split(currency[0], 1)))
    text = unicodedata.normalize("NFKC", cell).lower().replace("\u2212", "-")
    if negative := _NEGATIVE.fullmatch(text):
        return f"-{negative[1] or negative[2]}"
    return _WORDS.get(text, text)

"""Numbers as people write them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import repeat

import numpy as np

from gpuforest.inputs.objects import read_number_objects
from gpuforest.inputs.shapes import find_shapes
from gpuforest.inputs.values import EXACT_FLOAT64, Numbers

DECIMAL_MARKS = (".", ",")
CODE = re.compile(r"0[0-9]+")  # such as a postcode: a number would not keep the zero

_WORDS = {"true": "1", "false": "0"}
_CURRENCY = re.compile("[$¢-¥֏؋৳฿៛\u20a0-\u20c0]")
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_PAST_FLOAT64 = re.compile(r"[1-9][0-9]{17}")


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
    shapes, shape_of = find_shapes(cells)
    joined = "".join(shapes)
    currency = _CURRENCY.search(joined)  # only the first counts, as amounts in two do not compare

    def read(mark: str) -> Numbers:
        # Most cells only need some characters dropped, which is done for all at once.
        dress = set(joined) & {*" ,.'\u2019\xa0\u202f", currency[0] if currency else " "} - {mark}
        swaps = dict.fromkeys(dress, "") | {mark: "."}
        meant = [bare_number(shape, mark, currency) for shape in shapes]
        is_odd = np.array(meant, object) != np.array(_swapped(shapes, swaps), object)
        bare = _swapped(cells, swaps)
        for i in np.flatnonzero(is_odd[shape_of]).tolist():
            bare[i] = bare_number(cells[i], mark, currency)
        is_long = any(_PAST_FLOAT64.search(shape.replace(".", "")) for shape in meant)
        return _read_bare(bare, exact or is_long)

    return read


def _swapped(cells: Sequence[str], swaps: dict[str, str]) -> list[str]:
    for old, new in swaps.items():
        cells = list(map(str.replace, cells, repeat(old), repeat(new))) if old != new else cells
    return list(cells)


def _read_bare(cells: list[str], exact: bool) -> Numbers:
    values = np.fromiter(map(float, cells), np.float64, len(cells))
    if exact or (np.abs(values) >= EXACT_FLOAT64).any():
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

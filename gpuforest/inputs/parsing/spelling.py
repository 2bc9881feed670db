"""How a table spells its values, as far as its cells cannot show it."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuforest.inputs.parsing.dates import DATE_ORDERS, date_reader
from gpuforest.inputs.parsing.numerals import DECIMAL_MARKS, is_number, number_reader
from gpuforest.inputs.values import NumberKind, Numbers

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_MISSING = ("NA", "N/A", "NaN", "NaT", "NULL", "<NA>", r"\N", *_SPREADSHEET_ERRORS)
# The further ones can be categories, so they are missing only among numbers and dates.
_MISSING_AMOUNTS = (
    *_MISSING,
    "-NaN",
    "None",
    "n.a.",
    "?",
    ".",
    "..",
    "-",
    "--",
    "\u2013",
    "\u2014",
)


class Spelling(NamedTuple):
    """A convention here settles only the cells that can be read in two ways."""

    missing: tuple[str, ...] = ()  # the user's own marks
    decimal: str | None = None  # one of DECIMAL_MARKS
    date_order: str | None = None  # one of DATE_ORDERS
    by_column: tuple[tuple[int, str], ...] = ()  # where the columns disagree on one of those two

    def convention(self, kind: str) -> str | None:
        return {"number": self.decimal, "time": self.date_order}.get(kind)

    def is_missing(self, label: str) -> bool:
        """Whether this is one of the user's marks. One that is a number has many spellings."""
        if not self.missing:
            return False
        if label.strip() in _in_any_case(self.missing):
            return True
        with suppress(ValueError):
            return float(label.replace(",", ".")) in self.marked_values("number")
        return False

    def marked_values(self, kind: NumberKind) -> tuple[float, ...]:
        """Return the values of this kind that the user's marks spell."""
        return _marked_values(self.missing, kind, self.convention(kind)) if self.missing else ()

    def without_marks(self, numbers: Numbers) -> Numbers:
        if not (marked := self.marked_values(numbers.kind)):
            return numbers
        is_marked = np.isin(numbers.values, np.array(marked, numbers.values.dtype))
        return numbers._replace(values=np.where(is_marked, np.nan, numbers.values))


@cache
def blanks(missing: tuple[str, ...], among_amounts: bool = False) -> frozenset[str]:
    """Return each spelling of a missing value. Among labels, the user's words replace "NA"."""
    has_words = not all(map(is_number, missing))
    usual = _MISSING_AMOUNTS if among_amounts else () if has_words else _MISSING
    return _in_any_case(("", *missing, *usual))


@cache
def _in_any_case(marks: tuple[str, ...]) -> frozenset[str]:
    return frozenset(s for m in marks for s in (m, m.lower(), m.upper(), m.title()))


@cache
def _marked_values(marks: tuple[str, ...], kind: str, convention: str | None) -> tuple[float, ...]:
    if kind == "duration":
        return ()
    found = []
    for mark in marks:
        read = number_reader([mark]) if kind == "number" else date_reader([mark], (1900, 1999))
        usual = DECIMAL_MARKS if kind == "number" else DATE_ORDERS
        values = (float(read(one).values[0]) for one in (convention, *usual) if one)
        found += [value for value in values if value == value][:1]
    return tuple(found)

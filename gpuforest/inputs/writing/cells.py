"""From a column's floats to Python values of the type that the column holds."""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpuforest.inputs.schema import Column
from gpuforest.inputs.values import DAY, Labels

_MOST_SPELLINGS = 1024
_EPOCH = datetime(1970, 1, 1)


def _span(seconds: Any) -> timedelta:
    return timedelta(seconds=float(seconds))


def _decimal(number: Any) -> Decimal:
    """A mean of floats is wrong in its last digits."""
    return Decimal(f"{number:.14g}" if isinstance(number, float) else number)


# Each type of cell: the kind of its column, and how to make one from a number or from seconds.
CELL_TYPES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "float": ("number", float),
    "int": ("number", round),
    "bool": ("number", lambda number: bool(number > 0.5)),
    "decimal": ("number", _decimal),
    "datetime": ("time", lambda seconds: _EPOCH + _span(seconds)),
    "zoned": ("time", lambda seconds: _EPOCH.replace(tzinfo=UTC) + _span(seconds)),
    "date": ("time", lambda seconds: (_EPOCH + _span(seconds)).date()),
    "duration": ("duration", _span),
    "time": ("duration", lambda seconds: (_EPOCH + _span(seconds)).time()),
    "text": ("text", str),
}
_PLAINEST = {"number": "float", "time": "datetime", "duration": "duration"}
# NumPy's durations count as integers, and a datetime as a date, so the order matters.
_OBJECT_TYPES: dict[str, Any] = {
    "bool": (bool, np.bool_),
    "duration": (timedelta, np.timedelta64),
    "int": Integral,
    "decimal": Decimal,
    "float": (Real, Decimal),
    "datetime": (datetime, np.datetime64),
    "date": date,
    "time": time,
}


class Form(NamedTuple):
    """How a training column held its values."""

    cell_type: str  # of CELL_TYPES
    # Of numbers or dates in text: some of the cells, and their floats in ascending order. A new
    # cell is the nearest of them, and so has the column's own currency, marks and order of dates.
    spellings: tuple[str, ...] = ()
    spelt: np.ndarray = np.empty(0)


def type_of_objects(items: Iterable[Any]) -> str:
    """Return the type of cell that describes all these values, none of which is missing."""
    examples = {type(item): item for item in items}.values()
    for name, kinds in _OBJECT_TYPES.items():
        if examples and all(isinstance(one, kinds) for one in examples):
            is_zoned = name == "datetime" and any(getattr(one, "tzinfo", 0) for one in examples)
            return "zoned" if is_zoned else name
    return "text"


def spelt_form(text: Labels, floats: np.ndarray) -> Form:
    """Return the form of a column of text that was read as these floats."""
    known = np.flatnonzero(~np.isnan(floats))
    rows = known[np.unique(floats[known], return_index=True)[1]]
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_SPELLINGS)).round().astype(int)]
    spellings = tuple(text.labels[code] for code in text.codes[rows].tolist())
    return Form("text", spellings, floats[rows].astype(np.float64))


def make_cells(floats: np.ndarray, column: Column, cell_type: str, form: Form) -> list[Any]:
    """Return values of this type, for floats as the forests read them."""
    make = CELL_TYPES[cell_type][1]
    if column.levels is not None:
        labels, kind = list(column.levels), column.finder.kind if column.finder else "text"
        numbers = floats.astype(np.int64).tolist()
        cells = {
            n: labels[n] if cell_type == "text" else make(_meaning(labels[n], kind))
            for n in set(numbers)
        }
        return [cells[n] for n in numbers]
    if cell_type == "text" and form.spellings:
        middles = form.spelt[:-1] / 2 + form.spelt[1:] / 2
        return [form.spellings[i] for i in np.searchsorted(middles, floats).tolist()]
    if cell_type == "text":
        own = _PLAINEST[column.kind] if form.cell_type == "text" else form.cell_type
        return list(map(str, make_cells(floats, column, own, form)))
    if column.ranked is not None:
        pairs = column.ranked[np.rint(floats).astype(np.int64).clip(0, len(column.ranked) - 1)]
        return [make(_exact(pair)) for pair in pairs.tolist()]
    return list(map(make, (np.rint(floats / DAY) * DAY if column.whole_days else floats).tolist()))


def _exact(pair: complex) -> Any:
    is_whole = pair.real.is_integer() and pair.imag.is_integer()
    return int(pair.real) + int(pair.imag) if is_whole else Decimal(pair.real) + Decimal(pair.imag)


def _meaning(label: str, kind: str) -> Any:
    """Return the number or the seconds that a category's label spells."""
    if kind == "time":
        return (np.datetime64(label, "us") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    try:
        return Decimal(label.removesuffix(" s"))
    except ArithmeticError:
        raise ValueError(
            f"Its type cannot hold the category {label!r}. Pass it as text, as when fitting."
        ) from None

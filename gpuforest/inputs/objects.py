"""Columns of Python objects, and the way from any values to labels."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import count
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from gpuforest.inputs.values import (
    EXACT_FLOAT64,
    NAIVE,
    ZONED,
    LabelKind,
    Labels,
    NumberKind,
    Numbers,
    Values,
    read_numbers,
)

NULL_TYPES = ("NoneType", "NAType", "NaTType")  # by name, as pandas may not be installed
_NUMBERS: Any = (Real, Decimal, np.bool_)
_LABELS = (str, bytes, Enum, UUID)
_TIMES = (date, np.datetime64)
_DURATIONS = (timedelta, time, np.timedelta64)
_ROWS_PER_LABEL = 8  # a label costs as much to name as this many rows to sort


def read_column(array: np.ndarray) -> Values:
    """Read a 1-D host array of any dtype."""
    if array.dtype.kind not in "OSTU":
        return read_numbers(array)
    items = array.tolist()
    all_types = set(map(type, items))
    types = {kind for kind in all_types if kind.__name__ not in NULL_TYPES}
    if _has_times(types):
        if str in types and all(issubclass(kind, (str, *_TIMES)) for kind in types):
            return make_labels(*factorize(items))  # such as dates among missing marks
        return _read_time_objects(items)
    for kind in types:
        if not issubclass(kind, (*_LABELS, *_NUMBERS)):
            raise TypeError(
                f"Row {list(map(type, items)).index(kind)} holds a {kind.__name__}, "
                "but each argument must be a string, a number or a time."
            )
    if not all(issubclass(kind, _NUMBERS) for kind in types) or all(map(_is_null, items)):
        is_enum = any(issubclass(kind, Enum) for kind in types)
        return make_labels(*factorize(items))._replace(declared=is_enum)
    if all_types - types - {type(None)}:
        items = [item if type(item) in types else None for item in items]
    return read_number_objects(items, Decimal in types)


def make_labels(distinct: list[Any], index: np.ndarray) -> Labels:
    """Name each distinct value. Values of one name, such as 7, 7.0 and "7", are one label."""
    types = set(map(type, distinct))
    if types <= {str} and len(set(distinct)) == len(distinct):
        return Labels(distinct, index)
    if types == {int} and len(set(distinct)) == len(distinct):
        return Labels(list(map(str, distinct)), index, kind="number")
    kind: LabelKind = "text"
    zones = 0
    if all(issubclass(one, _NUMBERS) or one.__name__ in NULL_TYPES for one in types):
        kind = "number"
    if _has_times(types):
        times = [item for item in distinct if _has_times({type(item)})]
        numbers = _read_time_objects(times)
        spelt = dict(zip(times, spell_times(numbers.exact(), numbers.kind), strict=True))
        kind, zones = "text" if str in types else numbers.kind, numbers.zones
        distinct = [spelt.get(item, item) for item in distinct]
    names = list(map(name_of, distinct))
    labels = [name for name in dict.fromkeys(names) if name is not None]
    places: dict[str | None, int] = {label: i for i, label in enumerate(labels)}
    codes = np.array([places.get(name, -1) for name in [*names, None]])[index]
    mixed = zip(names, distinct, strict=True) if kind == "text" else ()
    floats = [name for name, item in mixed if name and isinstance(item, _NUMBERS)]
    return Labels(labels, codes, kind=kind if labels else "text", zones=zones, floats=floats)


def as_labels(column: Values) -> Labels:
    if isinstance(column, Labels):
        return column
    labels = _spell(column)._replace(kind=column.kind, zones=column.zones)
    return labels if column.coded is None else column.coded.labelled(labels)


def _spell(column: Numbers) -> Labels:
    if column.kind != "number":
        pairs, index = np.unique(column.exact(), return_inverse=True)
        return make_labels(spell_times(pairs, column.kind), index)
    if column.remainders is None:
        if labels := _label_whole_numbers(column.values):
            return labels
        distinct, index = np.unique(column.values, return_inverse=True)
        return make_labels(distinct.tolist(), index)
    pairs, index = np.unique(column.exact(), return_inverse=True)
    return make_labels(list(map(_rejoin, pairs.tolist())), index)


def factorize(items: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items, and each item's place among them."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    index = np.fromiter(map(numbers.__getitem__, items), np.intp, len(items))
    return list(numbers), index


def _label_whole_numbers(values: np.ndarray) -> Labels | None:
    """Label every number from the least to the greatest, if they are few. That needs no sort."""
    values = np.ascontiguousarray(values)
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not (high - low < len(values) // _ROWS_PER_LABEL and abs(low) < EXACT_FLOAT64):
        return None
    filled = np.fmax(values, low)
    codes = filled.astype(np.intp)
    if not np.array_equal(codes, filled):
        return None
    codes -= int(low)
    codes[np.isnan(values)] = -1
    return Labels(list(map(str, range(int(low), int(high) + 1))), codes)


def _has_times(types: set[type]) -> bool:
    return any(
        issubclass(kind, _TIMES + _DURATIONS) and kind.__name__ not in NULL_TYPES for kind in types
    )


def spell_times(pairs: np.ndarray, kind: NumberKind) -> list[str | None]:
    """Name `Numbers.exact` times or durations, so that type, unit and zone cannot matter."""
    return [None if _is_null(pair) else _spell_time(pair, kind) for pair in pairs.tolist()]


def _spell_time(seconds: complex, kind: NumberKind) -> str:
    exact = Decimal(seconds.real) + Decimal(seconds.imag)
    if kind == "duration":
        return f"{exact:.9f}".rstrip("0").rstrip(".") + " s"
    whole, nanoseconds = divmod(round(exact * 10**9), 10**9)
    text = f"{np.datetime64(whole, 's')}.{nanoseconds:09}".rstrip("0").rstrip(".")
    return text.removesuffix("T00:00:00")


def _is_null(item: Any) -> bool:
    return type(item).__name__ in NULL_TYPES or bool(item != item)


def name_of(item: Any) -> str | None:
    if type(item) is float and item == item:  # the tests below are slow
        return str(int(item)) if item.is_integer() else repr(item)
    if _is_null(item):
        return None
    if isinstance(item, Enum):
        return name_of(item.value)
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    if isinstance(item, _NUMBERS):
        return str(int(item)) if float(item).is_integer() else repr(float(item))
    return str(item)


def _rejoin(pair: complex) -> float:
    return int(pair.real) + int(pair.imag) if abs(pair.real) >= EXACT_FLOAT64 else pair.real


def _spread(distinct: Numbers, index: np.ndarray) -> Numbers:
    remainders = None if distinct.remainders is None else distinct.remainders[index]
    return distinct._replace(values=distinct.values[index], remainders=remainders)


def read_number_objects(items: list[Any], has_decimals: bool) -> Numbers:
    values = np.array(items, dtype=np.float64)
    doubtful = np.isfinite(values) & (np.abs(values) >= (0 if has_decimals else EXACT_FLOAT64))
    remainders = np.zeros(len(values))
    remainders[doubtful] = _remainders(items[i] for i in np.flatnonzero(doubtful))
    return Numbers("number", values, remainders if remainders.any() else None)


def _remainders(items: Iterable[Any]) -> list[float]:
    exact = (item if isinstance(item, Decimal) else Decimal(int(item)) for item in items)
    return [float(item - Decimal(float(item))) for item in exact]


def _read_time_objects(items: list[Any]) -> Numbers:
    distinct, index = factorize(items)
    present = [item for item in distinct if not _is_null(item)]
    is_duration = all(isinstance(item, _DURATIONS) for item in present)
    if not is_duration and not all(isinstance(item, _TIMES) for item in present):
        raise TypeError("It mixes times with other values. Give it one type.")
    missing = np.timedelta64("NaT", "s") if is_duration else np.datetime64("NaT", "s")
    times = [missing if _is_null(item) else _numpy_time(item) for item in distinct]
    # Unit by unit: in a common one, such as nanoseconds, the year 9999 would wrap around.
    units, unit_of = factorize([one.dtype for one in times])
    pairs = np.empty(len(times), np.complex128)
    for number, unit in enumerate(units):
        chosen = np.flatnonzero(unit_of == number)
        pairs[chosen] = read_numbers(np.array([times[i] for i in chosen], unit)).exact()
    remainders = pairs.imag if pairs.imag.any() else None
    if is_duration:
        return _spread(Numbers("duration", pairs.real, remainders), index)
    offsets = {item.utcoffset() if isinstance(item, datetime) else None for item in present}
    zones = NAIVE * (None in offsets) + ZONED * any(offsets)
    return _spread(Numbers("time", pairs.real, remainders, zones=zones), index)


def _numpy_time(item: Any) -> np.datetime64 | np.timedelta64:
    if hasattr(item, "to_numpy"):  # pandas' subclasses, which hold nanoseconds
        return item.to_numpy()
    if isinstance(item, time):
        item = datetime.combine(date.min, item, None) - datetime.min
    if isinstance(item, datetime) and item.tzinfo:
        item = item.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(item) if isinstance(item, _TIMES) else np.timedelta64(item)

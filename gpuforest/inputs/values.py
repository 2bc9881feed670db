"""The two forms that one column takes, whichever library it came from."""

import math
from collections.abc import Callable, Collection
from itertools import compress
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpuforest.model.forest import Array

EXACT_FLOAT32 = 2**24  # the type holds every integer up to here
EXACT_FLOAT64 = 2**53
DAY = 86_400  # seconds
_EXACT_MICROSECONDS = 2**33  # float64 tells them apart up to this many seconds
_CALENDAR = (-62_135_596_800, 253_402_214_400)  # the years 1 to 9999, in seconds

NumberKind: TypeAlias = Literal["number", "time", "duration"]
Kind: TypeAlias = NumberKind | Literal["category"]
LabelKind: TypeAlias = NumberKind | Literal["text"]

# Flags: some times came with no time zone, and some with one. Times in UTC set neither, as they
# lose nothing with their zone.
NAIVE, ZONED = 1, 2


class RowCodes(Protocol):
    """Each row's place among a column's distinct values, kept on a GPU. -1 is missing."""

    def count_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return how many of these rows hold each value."""

    def spread(self, values: np.ndarray) -> Array:
        """Return each row's entry, given one for each value and a last one for missing."""

    def labelled(self, distinct: "Labels") -> "Labels":
        """Return the labels of the rows, given those of the distinct values."""


class Numbers(NamedTuple):
    """Ordered values. Times count seconds since 1970 in UTC, and durations count seconds."""

    kind: NumberKind
    values: np.ndarray  # float32 or float64 (n_rows,), rounded to nearest; NaN for missing
    remainders: np.ndarray | None = None  # float64 (n_rows,): what the rounding took away
    can_merge: bool = True  # False where distinct values are known to round apart
    zones: int = 0  # of times: NAIVE, ZONED, both or neither
    coded: RowCodes | None = None  # with this, the arrays above list values in place of rows

    def among(self, rows: np.ndarray | slice) -> np.ndarray | slice:
        """Return the entries of `values` that these rows hold."""
        return rows if self.coded is None else self.coded.count_rows(rows) > 0

    def by_row(self, entries: np.ndarray, missing: float = np.nan) -> Array:
        """Return each row's entry, given one for each of `values`."""
        if self.coded is None:
            return entries
        return self.coded.spread(np.append(entries, entries.dtype.type(missing)))

    def exact(self) -> np.ndarray:
        """Return value + remainder * 1j, which NumPy sorts in the order of the true values."""
        pairs = self.values.astype(np.complex128)
        if self.remainders is not None:
            pairs.imag = self.remainders
        return pairs

    def years(self) -> tuple[int, int] | None:
        """Return the first and the last year, if these are times."""
        if self.kind != "time" or np.isnan(first := np.fmin.reduce(self.values)):
            return None
        ends = np.array([first, np.fmax.reduce(self.values)]).clip(*_CALENDAR) // DAY
        low, high = ends.astype(np.int64).view("M8[D]").astype("M8[Y]").view(np.int64) + 1970
        return int(low), int(high)

    def has_time_of_day(self) -> bool:
        """Whether these are times, and some are not at midnight."""
        if self.kind != "time":
            return False
        if self.remainders is not None:
            return True
        return bool((np.floor(self.values / DAY) * DAY < self.values).any())


class Labels(NamedTuple):
    """Values as text."""

    labels: list[str]  # distinct, in any order; some may have no row
    codes: Array  # integers (n_rows,) into `labels`; -1 for missing
    declared: bool = False  # as categories, by a type or by the user. Other text may spell numbers
    # Of an ordered type: lists all its labels, least first. Only a fit has the time to call it.
    order: Callable[[], list[str]] | None = None
    kind: LabelKind = "text"  # what the values were before they were spelt
    zones: int = 0  # as in Numbers
    floats: Collection[str] = ()  # the labels that were numbers, in a column of mixed values

    def were_numbers(self) -> Collection[str]:
        """Return the labels whose point is a decimal point, whatever mark the table's text has."""
        return self.labels if self.kind == "number" else self.floats

    def count_rows(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return how many of these rows hold each label."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.labels) + 1)[1:]

    def labels_in(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        """Return the labels that these rows hold."""
        return list(compress(self.labels, self.count_rows(rows).tolist()))

    def spread(self, values: np.ndarray) -> Array:
        """Return each row's value, given one for each label and a last one for missing."""
        return values.take(self.codes)

    def as_numbers(self, each: Numbers) -> Numbers:
        """Return the rows' numbers, given one for each label."""
        values, remainders = self.spread(np.append(each.values, np.nan)), each.remainders
        if remainders is not None:
            remainders = self.spread(np.append(remainders, 0))
        return each._replace(values=values, remainders=remainders)


Values: TypeAlias = Numbers | Labels


def longest_order(orders: list[list[str]]) -> list[str]:
    """Return the one order that the parts of a column declare. Some may leave labels out."""
    longest = max(orders, key=len, default=[])
    for order in orders:
        rest = iter(longest)
        if order != longest and not all(label in rest for label in order):
            raise ValueError(
                "Its parts order their categories differently. Give them all one categorical type."
            )
    return longest


def exact_float(array: Array) -> type[np.floating] | None:
    """Return the narrowest float that holds all of a host or device array, if there is one."""
    dtype = array.dtype
    if dtype.kind in "iu" and dtype.itemsize >= 4:
        largest = max(int(array.max()), -int(array.min())) if array.size else 0
        if largest > EXACT_FLOAT64:
            return None
        return np.float32 if largest <= EXACT_FLOAT32 else np.float64
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        return None
    return np.float32 if dtype.itemsize <= 4 else np.float64


def read_numbers(array: np.ndarray) -> Numbers:
    """Read a column of booleans, integers, floats, times or durations."""
    if dtype := exact_float(array):
        return Numbers("number", array.astype(dtype, copy=False))
    if array.dtype.kind in "Mm":
        return _read_times(array)
    if array.dtype.kind in "iu":
        low_bits = array & 2047
        return add_exactly("number", array - low_bits, low_bits)
    if array.dtype.kind == "f":
        values = array.astype(np.float64)
        return Numbers("number", values, np.nan_to_num(array - values).astype(np.float64))
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the two parts as separate columns.")
    raise TypeError(f"A forest cannot read {array.dtype}. Pass numbers, times or text.")


def _read_times(array: np.ndarray) -> Numbers:
    missing = np.isnat(array)
    ticks = array.astype(np.promote_types(array.dtype, f"{array.dtype.kind}8[s]"), copy=False)
    return read_ticks(np.where(missing, 0, ticks.view(np.int64)), missing, ticks.dtype)


def read_ticks(ticks: Array, missing: Array, dtype: np.dtype) -> Numbers:
    """Read times or durations as int64 on the host or a GPU. This overwrites `ticks`.

    Whole seconds and their fraction are taken apart, so that the unit cannot matter.
    """
    unit, multiple = np.datetime_data(dtype)
    per_second = int(np.timedelta64(1, "s") // np.timedelta64(multiple, unit))  # type: ignore[call-overload]
    seconds = ticks // per_second  # np.divmod takes several times as long
    ticks -= seconds * per_second
    numbers = add_exactly("time" if dtype.kind == "M" else "duration", seconds, ticks / per_second)
    numbers.values[missing] = np.nan
    is_near = max(int(seconds.max()), -int(seconds.min())) < _EXACT_MICROSECONDS
    can_merge = not (is_near and _is_coarse(ticks, per_second))
    return numbers._replace(can_merge=can_merge, zones=NAIVE if numbers.kind == "time" else 0)


def _is_coarse(ticks: np.ndarray, per_second: int) -> bool:
    """Whether these ticks are all whole microseconds."""
    step = per_second // math.gcd(per_second, 10**6)
    return step == 1 or bool(np.array_equal(ticks // step * step, ticks))


def add_exactly(kind: NumberKind, large: np.ndarray, small: np.ndarray) -> Numbers:
    """Return the rounded sum of two exact parts, with its exact remainder."""
    remainders = large.astype(np.float64)
    values = remainders + small
    remainders -= values
    remainders += small
    remainders[np.isnan(values)] = 0
    return Numbers(kind, values, remainders if remainders.any() else None)

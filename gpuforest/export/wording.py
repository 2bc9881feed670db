"""Columns, values and thresholds in the user's own terms."""

import math
from datetime import timedelta
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from gpuforest.inputs import Column, Schema
from gpuforest.inputs.values import DAY, EXACT_FLOAT32

_EXACT = Context(prec=30)  # a float64 and its remainder hold 31 digits
_WORTHWHILE_DIGITS = 3  # "<" stands in for "<=" only where it saves this many
_EXACT_CENTS = 2**17  # float32 tells hundredths apart up to here
_CENT = Decimal("0.01")
_MOST_SECONDS = 10**13  # timedelta ends soon after


def printable(name: object) -> str:
    """Return a name on one line, with control characters spelt out."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def column_name(schema: Schema, j: int) -> str:
    headings = schema.headings or ()
    is_unnamed = not headings or (not schema.names and headings[j] == str(j))
    return f"x[{j}]" if is_unnamed else printable(headings[j])


def level_names(column: Column) -> list[str]:
    """Return a name for each level number. The rare labels that share one are only counted."""
    labels: dict[int, list[str]] = {}
    for label, level in (column.levels or {"any": 0}).items():
        labels.setdefault(level, []).append(label)
    return [
        _quoted(group[0]) if len(group) == 1 else f"({len(group):,} rare categories)"
        for _, group in sorted(labels.items())
    ]


def value_text(column: Column, value: float) -> str:
    """Return the value behind one of the floats that a forest reads."""
    if np.isnan(value):
        return "missing"
    if column.levels is not None:
        return level_names(column)[int(value)]
    if column.ranked is not None:
        pair = column.ranked[int(np.clip(value, 0, len(column.ranked) - 1))]
        return _spell(column, _EXACT.add(Decimal(pair.real), Decimal(pair.imag)))
    if column.kind == "number":
        return amount_text(value)
    return _spell(column, Decimal(str(value)))


def amount_text(value: float) -> str:
    """Return six digits, or a whole part of up to fifteen."""
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value + 0.0:.6g}"


def rows_text(n_rows: int) -> str:
    return "1 row" if n_rows == 1 else f"{n_rows:,} rows"


def percent(share: float) -> str:
    """Return whole percents, with 0% and 100% kept for none and all."""
    rounded = round(share * 100)
    return f"{min(max(rounded, 1), 99) if 0 < share < 1 - 1e-12 else rounded}%"


def comparisons(column: Column, threshold: float) -> tuple[str, str]:
    """Return what holds left and right of a finite threshold, such as "<= 2.45" and "> 2.45".

    Both agree with the stored threshold on every time, every float32 and every number of up to
    two decimals. A longer float64 differs only if float32 cannot tell it from the printed one.
    In a column of whole days they agree on every date.
    """
    if column.ranked is not None:
        last = value_text(column, threshold)
    elif column.whole_days:
        last = value_text(column, threshold // DAY * DAY)
    else:
        low, high = _either_side(threshold, column.kind == "time")
        if _count_digits(low) - _count_digits(high) >= _WORTHWHILE_DIGITS:
            first = _spell(column, Decimal(high))
            return f"< {first}", f">= {first}"
        last = _spell(column, Decimal(low))
    return f"<= {last}", f"> {last}"


def _either_side(threshold: float, keep_all_digits: bool) -> tuple[str, str]:
    """Return the last value that goes left and the first that goes right, in few digits."""
    above = math.nextafter(threshold, math.inf)
    if not keep_all_digits and abs(threshold) < EXACT_FLOAT32:
        low, high = np.float32(threshold), np.float32(above)
        if low != high:  # as is usual, the split is a test on float32(x)
            if abs(threshold) < _EXACT_CENTS:
                return str(low), str(high)
            cents = Decimal(str(threshold)).quantize(_CENT, ROUND_FLOOR, _EXACT)
            return str(cents), str(_EXACT.add(cents, _CENT))
    return str(threshold), str(above)


def _count_digits(number: str) -> int:
    return len(number.partition("e")[0].replace(".", "").strip("-0"))


def _quoted(label: str) -> str:
    """Quote a label that could be misread in a list of levels."""
    is_plain = label == label.strip() and label.isprintable() and set(label).isdisjoint(",{}")
    return label if is_plain and label not in ("", "missing") else repr(label)


def _spell(column: Column, number: Decimal) -> str:
    # The caller's own context may hold fewer digits, so each operation names this one.
    if column.kind == "number" or number.copy_abs() >= _MOST_SECONDS:
        number = number.normalize(_EXACT) or Decimal(0)  # and not -0
        text = f"{number:f}" if -7 < number.adjusted() < 21 else f"{number:e}"
        return text if column.kind == "number" else f"{text} s"
    nanoseconds = round(_EXACT.multiply(number, 10**9))
    if column.kind == "duration":
        seconds, fraction = _split_seconds(abs(nanoseconds))
        return f"{'-' * (nanoseconds < 0)}{timedelta(seconds=seconds)}{fraction}"
    seconds, fraction = _split_seconds(nanoseconds)
    stamp = str(np.datetime64(seconds, "s")).replace("T", " ") + fraction
    return stamp.removesuffix(" 00:00:00")


def _split_seconds(nanoseconds: int) -> tuple[int, str]:
    seconds, rest = divmod(nanoseconds, 10**9)
    return seconds, f".{rest:09}".rstrip("0") if rest else ""

"""From a y of events and times to one signed column, which is what a plan holds, and back.

An event is its time. A censored row is minus the next float64 above its time, so that 0 has a sign.
"""

import re
from typing import Any

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.problem import MAX_TARGET

_SHAPE = (
    "y must hold whether each sample had the event, and its time: as a structured array of those "
    "two fields, or as a table of those two columns."
)
_TIME_NAME = re.compile("time|duration|day|week|month|year", re.IGNORECASE)


def read_outcomes(y: Any) -> np.ndarray:
    """Return the signed times, float64 (n_rows,), on the host."""
    names, columns = _two_columns(y)
    first, second = map(_numbers, names, columns)
    if _time_comes_first(names, first, second):
        names, first, second = names[::-1], second, first
    if not (is_valid := (first == 0) | (first == 1)).all():
        row = is_valid.argmin()
        raise ValueError(
            f"y holds {first[row]:g} in row {row} of its column {names[0]!r}. An event must be 1 "
            "or True, and a censored sample 0 or False. For other codes, pass a comparison such "
            "as status == 2."
        )
    if not (is_valid := (second >= 0) & (second < MAX_TARGET)).all():
        row = is_valid.argmin()
        raise ValueError(
            f"y holds {second[row]:g} in row {row} of its column {names[1]!r}. A time must be "
            "finite, and 0 or more; drop or correct the row."
        )
    return np.where(first == 1, second + 0.0, -np.nextafter(second, np.inf))


def as_records(values: np.ndarray) -> np.ndarray:
    """Return scikit-survival's form of the signed times."""
    records = np.empty(len(values), [("event", np.bool_), ("time", np.float64)])
    records["event"] = values >= 0
    records["time"] = np.where(values >= 0, values, np.nextafter(-values, 0))
    return records


def _two_columns(y: Any) -> tuple[list[Any], list[Any]]:
    if y is None:
        raise ValueError(f"A forest requires y to be passed, but the target y is None. {_SHAPE}")
    y = to_host(y)
    fields = getattr(getattr(y, "dtype", None), "names", None)
    names = fields or getattr(y, "column_names", None) or list(getattr(y, "columns", ()))
    if not names:
        y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asanyarray(y)
        if y.ndim != 2 or y.shape[1] != 2:
            raise ValueError(f"{_SHAPE} Got shape {y.shape}.")
        return [0, 1], list(y.T)
    if len(set(names)) != 2 or len(names) != 2:
        raise ValueError(f"{_SHAPE} Got the columns {list(names)}.")
    return list(names), [y[name] for name in names]


def _numbers(name: Any, column: Any) -> np.ndarray:
    values = np.asarray(column)
    try:
        if values.dtype.kind in "mM":
            raise TypeError(f"it holds {values.dtype}. Convert them to a number of days, say")
        if values.dtype.kind == "c" or values.ndim != 1:
            raise TypeError(f"it holds {values.dtype} of shape {values.shape}")
        numbers = values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"Column {name!r} of y must hold a number or a boolean in every row: {error}."
        ) from error
    return np.where(np.ma.getmask(column), np.nan, numbers) if np.ma.isMA(column) else numbers


def _time_comes_first(names: list[Any], *columns: np.ndarray) -> bool:
    """The events have fewer values other than 0 and 1. Where that does not tell, a name may."""
    first, second = (np.count_nonzero((one != 0) & (one != 1)) for one in columns)
    is_time = [bool(_TIME_NAME.search(str(name))) for name in names]
    if is_time[0] != is_time[1] and bool(first) == bool(second):
        return is_time[0]
    return bool(first > second)

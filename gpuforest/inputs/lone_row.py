"""A shortcut for one named row, where going column by column takes ten times the prediction.

It takes only cells whose meaning is beyond doubt, and raises no error. Any other row is left to
`reading.py`, which alone decides what text means and what is refused.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_dataframe

from gpuforest.inputs.names import match_columns
from gpuforest.inputs.objects import NULL_TYPES, name_of
from gpuforest.inputs.parsing.dates import EPOCH_DAY, ISO
from gpuforest.inputs.schema import Column, Schema, category_numbers
from gpuforest.inputs.sources.arrays import find_infinity
from gpuforest.inputs.sources.pandas_blocks import lone_cells
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import DAY, EXACT_FLOAT64, NAIVE, ZONED, Labels

_NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_BARE_TYPES = _NUMBER_TYPES | {type(None)}  # NumPy makes floats of these as they are
_ONE_CODE = np.zeros(1, np.intp)


class _Doubtful(ValueError):
    pass


def read_lone_row(X: Any, schema: Schema) -> Table | None:
    """Return what `read_rows` would, or None if X is no such row."""
    if type(X) is np.ndarray or schema.spelling.missing:
        return None
    try:
        if (row := _take_row(X)) is None:
            return None
        cells = _in_order(*row, schema)
        for j, column in schema.special.items():
            cells[j] = _read_cell(cells[j], column, schema)
        if not _BARE_TYPES.issuperset(map(type, cells)):
            cells = [cell if type(cell) in _BARE_TYPES else _missing(cell) for cell in cells]
        floats = np.array([cells], np.float64)
    except (ValueError, TypeError, ArithmeticError, AttributeError, NotImplementedError):
        return None
    return None if find_infinity(floats, 1) else Table(floats)


def _take_row(X: Any) -> tuple[Sequence[Any], list[Any]] | None:
    """Return the names and the cells."""
    if type(X) is list and len(X) == 1:
        return _take_row(X[0]) if type(X[0]) is dict else None
    if type(X) is dict:
        return tuple(X), list(X.values())
    if is_pandas_series(X):
        return (X.index.tolist(), X.tolist()) if X.index.dtype.kind == "O" else None
    if is_pandas_dataframe(X) and len(X) == 1:
        return X.columns.tolist(), lone_cells(X)
    if is_polars_dataframe(X) and len(X) == 1:
        cells = X.row(0)
        for dtype, cell in zip(X.dtypes, cells, strict=True):
            # Python's objects hide these: they have no nanoseconds, and one None for every type.
            if type(cell) not in _NUMBER_TYPES and (
                dtype.is_nested() or getattr(dtype, "time_unit", None) == "ns"
            ):
                return None
        return X.columns, list(cells)
    return None


def _in_order(keys: Sequence[Any], cells: list[Any], schema: Schema) -> list[Any]:
    keys = tuple(keys)
    if keys == schema.names:
        return cells
    if len(set(keys)) < len(keys):
        raise _Doubtful
    places, names, _ = match_columns(keys, schema)
    cells = cells if places is None else [cells[j] for j in places]
    if len(cells) != schema.n_columns or (schema.names and not names):
        raise _Doubtful
    return cells


def _read_cell(cell: Any, column: Column, schema: Schema) -> float:
    """Read a cell of a column that is not plain numbers."""
    levels = column.levels
    if levels == {}:
        return 0.0
    if levels and type(cell) is str:
        if cell in levels:
            return levels[cell]
        return category_numbers(Labels([cell], _ONE_CODE), column, schema.spelling)[0]
    is_code = levels and type(cell) in _NUMBER_TYPES and abs(cell) < EXACT_FLOAT64
    if levels and is_code and (name := name_of(cell)) in levels:
        return levels[name]
    kind = column.kind if column.ranked is None else None
    if kind == "time" and type(cell) is str and ISO.fullmatch(cell):
        return _seconds(datetime.fromisoformat(cell), column.zones)
    if kind == "time" and isinstance(cell, date) and cell == cell:
        return _seconds(cell, column.zones)
    if kind == "duration" and isinstance(cell, timedelta) and not getattr(cell, "nanoseconds", 0):
        return cell.days * DAY + cell.seconds + cell.microseconds / 10**6
    return _missing(cell)


def _seconds(time: date, zones: int) -> float:
    """Return the seconds since 1970, if a column with these Column.zones takes the time."""
    if not isinstance(time, datetime):
        time = datetime(time.year, time.month, time.day)
    zone = NAIVE if time.tzinfo is None else 0 if time.tzinfo is UTC else ZONED
    offset = time.utcoffset() or timedelta()
    if zone & ~zones or offset.microseconds or getattr(time, "nanosecond", 0):
        raise _Doubtful
    days = time.toordinal() - EPOCH_DAY - offset.days
    whole = days * DAY + time.hour * 3600 + time.minute * 60 + time.second - offset.seconds
    return whole + time.microsecond / 10**6


def _missing(cell: Any) -> float:
    if type(cell).__name__ in NULL_TYPES or (type(cell) in _NUMBER_TYPES and cell != cell):
        return np.nan
    raise _Doubtful

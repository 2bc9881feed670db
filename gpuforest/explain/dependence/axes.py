"""The values that a column takes in a grid: as the forest reads them, and as the user does."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.export.wording import column_name
from gpuforest.inputs import Column, Schema, read_rows
from gpuforest.inputs.objects import name_of
from gpuforest.inputs.values import DAY, EXACT_FLOAT64

_NANOSECONDS = 10**9


class GridAxis(NamedTuple):
    column: int
    floats: np.ndarray  # float64, as the forest reads them
    values: np.ndarray  # the same in the user's terms


def choose_axis(
    schema: Schema, j: int, cells: np.ndarray, resolution: int, percentiles: tuple[float, float]
) -> GridAxis:
    """Return at most `resolution` values for a column, given its cells in X."""
    column, known = schema.column(j), np.sort(cells[~np.isnan(cells)]) + 0.0
    if not len(known) or column.levels == {}:
        raise ValueError(
            f"Column {column_name(schema, j)!r} holds no value that the forest knows. "
            "Pass other rows, or custom_values."
        )
    floats, counts = np.unique(known, return_counts=True)
    if column.levels is not None:
        floats = floats[np.sort(np.argsort(-counts, kind="stable")[:resolution])]
    elif len(floats) >= resolution:
        floats = _even_steps(column, known, resolution, percentiles)
    return GridAxis(j, floats, _in_own_terms(column, floats))


def read_axis(schema: Schema, j: int, given: Any) -> GridAxis:
    """Return the user's own values for a column."""
    title = f"custom_values for column {column_name(schema, j)!r}"
    values = np.array(to_host(given), None if hasattr(given, "dtype") else object)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{title} must be a list of one or more values. Got {given!r}.")
    alone = schema.take_columns(np.array([j]))._replace(names=None, other_names=None)
    try:
        floats = read_rows(values[:, None], alone).X[:, 0].astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{title}: {str(error).removeprefix('Column 0').lstrip(': ')}") from error
    if schema.column(j).levels:
        for value in values[np.isnan(floats)]:
            if name_of(value) is not None:
                raise ValueError(f"{title}: the forest knows no category {value!r}.")
    if values.dtype == object and all(isinstance(value, int | float) for value in values):
        values = np.array(values.tolist())
    return GridAxis(j, floats, values)


def _even_steps(
    column: Column, ascending: np.ndarray, n: int, percentiles: tuple[float, float]
) -> np.ndarray:
    """Return scikit-learn's grid, moved to whole numbers or days if the column has only those."""
    shares = np.array(percentiles)
    places = len(ascending) * shares + (0.2 * shares - 0.6)  # Cunnane's, counted from 0
    low, high = np.interp(places, np.arange(len(ascending)), ascending)
    steps = np.linspace(low, high, n) if low < high else np.linspace(ascending[0], ascending[-1], n)
    for unit in (1,) if column.kind == "number" or column.ranked is not None else (DAY, 1):
        if not (ascending % unit).any():
            return np.unique(np.rint(steps / unit) * unit + 0.0)
    return steps


def _in_own_terms(column: Column, floats: np.ndarray) -> np.ndarray:
    if column.levels is not None:
        return _categories(column, floats)
    pairs = floats + 0j if column.ranked is None else column.ranked[floats.astype(np.intp)]
    if column.kind == "number":
        is_whole = not (pairs.real % 1).any() and not (pairs.imag % 1).any()
        if is_whole and (column.ranked is not None or np.abs(floats).max() <= EXACT_FLOAT64):
            return np.array([int(pair.real) + int(pair.imag) for pair in pairs])
        return pairs.real.copy()
    seconds = np.floor(pairs.real)
    rest = np.rint((pairs.real - seconds + pairs.imag) * _NANOSECONDS).astype("m8[ns]")
    values = seconds.astype(np.int64).view("M8[s]" if column.kind == "time" else "m8[s]")
    return values + rest if rest.any() else values


def _categories(column: Column, floats: np.ndarray) -> np.ndarray:
    label_of = {level: label for label, level in (column.levels or {}).items()}
    labels = [label_of[int(level)] for level in floats]
    kind = column.finder.kind if column.finder else "text"
    if kind == "number":
        return np.array([int(one) if one.lstrip("-").isdecimal() else float(one) for one in labels])
    return np.array(labels, "M8" if kind == "time" else object)

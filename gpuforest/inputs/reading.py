"""The way from any X to a Table, with every check on X."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe
from scipy.sparse import issparse

from gpuforest.inputs.arrays import ArraySource, as_array
from gpuforest.inputs.device import DeviceSource, is_on_device
from gpuforest.inputs.frames import FrameSource, PandasSource
from gpuforest.inputs.objects import as_labels, as_numbers
from gpuforest.inputs.schema import Column, Schema, convert, learn, make_schema
from gpuforest.inputs.sparse import SparseSource
from gpuforest.inputs.table import TALL_ROWS, Source, Table
from gpuforest.inputs.values import Labels, Values
from gpuforest.params import MAX_COLUMNS, MAX_ROWS
from gpuforest.threads import map_in_threads

R = TypeVar("R")


def read_training(
    X: Any, categorical_features: Any, keep: np.ndarray | None = None, n_threads: int = 1
) -> tuple[Table, Schema]:
    """Return all of X, and how to read more like it. Only the rows in `keep` decide the levels."""
    source = open_source(X, None, n_threads)
    n_rows, n_columns = source.shape
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {source.shape}, but a forest is fitted on at most {MAX_ROWS:,} rows "
            f"and {MAX_COLUMNS:,} columns."
        )
    if keep is not None and len(keep) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but there are {len(keep)} sample weights.")

    def read(values: Values) -> tuple[Column, np.ndarray]:
        column = learn(values, slice(None) if keep is None else keep)
        return column, convert(values, column)

    found = map_training_columns(read, source, categorical_features)
    columns = {j: column for j, (column, _) in found.items()}
    converted = {j: floats for j, (_, floats) in found.items()}
    return _finite_table(source, converted), make_schema(source.names, n_columns, columns)


def read_rows(X: Any, schema: Schema, hurry: bool = False, n_threads: int = 1) -> Table:
    """Read X as the training data was read. Columns go by name where both have names.

    hurry: do not wait for a GPU to scan X. The caller must then call the table's `confirm`.
    """
    source = open_source(X, schema.names, n_threads)
    if source.shape[1] != schema.n_columns:
        raise ValueError(
            f"X has {source.shape[1]} features, but gpuforest is expecting {schema.n_columns} "
            "features as input, as when fitting."
        )

    def read(j: int) -> np.ndarray:
        column = schema.column(j)
        if column.levels == {}:  # its values cannot matter, and may be slow to read
            return convert(Labels([], np.full(source.shape[0], -1)), column)
        return convert(_labels(source, j) if column.levels else source.column(j), column)

    columns = {*source.irregular_columns(), *schema.special}
    converted = map_columns(read, source, columns) if columns else {}
    if hurry and isinstance(source, DeviceSource):
        table = source.table(converted)
        find_infinity = source.start_finding_infinity(table)
        table.confirm = lambda: _refuse_infinity(source, find_infinity())
        return table
    return _finite_table(source, converted)


def map_training_columns(
    work: Callable[[Values], R], source: Source, categorical_features: Any
) -> dict[int, R]:
    """Work on each column that may be more than plain numbers, as Labels if it is a category."""
    chosen = _chosen_columns(categorical_features, source)
    return map_columns(
        lambda j: work(_as_chosen(source, j, None if chosen is None else j in chosen)),
        source,
        {*source.irregular_columns(), *(chosen or ())},
    )


def map_columns(work: Callable[[int], R], source: Source, columns: Iterable[int]) -> dict[int, R]:
    """Return the results by column. An error names its column."""

    def blaming(j: int) -> tuple[int, R]:
        try:
            return j, work(j)
        except TypeError as error:
            raise TypeError(f"{_title(source, j)}: {error}") from error
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"{_title(source, j)}: {error}") from error

    n_threads = source.n_threads if source.shape[0] >= TALL_ROWS else 1
    return dict(map_in_threads(blaming, sorted(columns), n_threads))


def open_source(X: Any, names: tuple[str, ...] | None, n_threads: int = 1) -> Source:
    source: Source
    if type(X) is np.ndarray:
        source = ArraySource(X, n_threads)
    elif is_pandas_dataframe(X):
        source = PandasSource(X, names, n_threads)
    elif is_into_dataframe(X):
        source = FrameSource(X, names, n_threads)
    elif issparse(X):
        source = SparseSource(X)
    elif is_on_device(X):
        source = DeviceSource(X)
    else:
        source = ArraySource(as_array(X), n_threads)
    if len(source.shape) != 2 or 0 in source.shape:
        raise ValueError(_shape_fault(X, source.shape))
    return source


def _shape_fault(X: Any, shape: tuple[int, ...]) -> str:
    if not shape:
        return f"X must be an array or a table held in memory, but it is a {type(X).__name__}."
    if len(shape) != 2:
        return (
            f"Expected 2D array, got {len(shape)}D array of shape {shape}. Reshape your data to "
            "(rows, columns): X.reshape(-1, 1) is one column, and X.reshape(1, -1) is one row."
        )
    lacking = "sample" if shape[0] == 0 else "feature"
    return f"Found array with 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required."


def _chosen_columns(choice: Any, source: Source) -> set[int] | None:
    """Return the categorical columns, or None if their types are to decide."""
    if isinstance(choice, str) and choice == "from_dtype":
        return None
    chosen, width = np.asarray([] if choice is None else choice), source.shape[1]
    items: list[Any] = chosen.tolist() if chosen.ndim == 1 else [None]
    if items and all(isinstance(item, str) for item in items):
        places = {name: j for j, name in enumerate(source.names or ())}
        if unknown := [item for item in items if item not in places]:
            raise ValueError(f"categorical_features names {unknown}, but X has no such columns.")
        return {places[item] for item in items}
    if chosen.dtype == bool and chosen.shape == (width,):
        return set(np.flatnonzero(chosen).tolist())
    if all(type(item) is int and 0 <= item < width for item in items):
        return set(items)
    raise ValueError(
        "categorical_features must be an array-like of bool, int or str, or 'from_dtype' or None. "
        f"A boolean mask must have shape ({width},), and indices must be in [0, n_features - 1]. "
        f"Got {choice!r}."
    )


def _labels(source: Source, j: int) -> Labels:
    return source.labels(j) if isinstance(source, DeviceSource) else as_labels(source.column(j))


def _as_chosen(source: Source, j: int, categorical: bool | None) -> Values:
    if categorical is not None:
        return _labels(source, j) if categorical else as_numbers(source.column(j))
    values = source.column(j)
    if isinstance(values, Labels) and not values.declared:
        with suppress(ValueError):  # text that does not spell numbers is a category
            return as_numbers(values)
    return values


def _finite_table(source: Source, converted: dict[int, np.ndarray]) -> Table:
    table = source.table(converted)
    _refuse_infinity(source, source.find_infinity(table))
    return table


def _refuse_infinity(source: Source, cell: tuple[int, int] | None) -> None:
    if cell:
        raise ValueError(
            f"{_title(source, cell[1])} holds infinity in row {cell[0]}. Replace it with a finite "
            'number, or with NaN for "missing".'
        )


def _title(source: Source, j: int) -> str:
    return f"Column {source.names[j] if source.names else j!r}"

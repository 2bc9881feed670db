"""Putting new cells into a copy of one column, in each library. The column keeps its type."""

from typing import Any

import narwhals as nw
import numpy as np

from gpuforest.inputs.objects import name_of


def merged_order(n_rows: int, rows: np.ndarray) -> np.ndarray:
    """Return what to take of a column with its new cells appended, to have those in these rows."""
    order = np.arange(n_rows)
    order[rows] = n_rows + np.arange(len(rows))
    return order


def put_array(column: np.ndarray, rows: np.ndarray, cells: list[Any]) -> np.ndarray:
    column = column.copy()
    column[rows] = _own_objects(cells, column) if column.dtype == object else cells
    return column


def put_pandas(series: Any, rows: np.ndarray, cells: list[Any]) -> Any:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype):  # as a Series, or pandas would find objects a type
        return pd.Series(put_array(series.to_numpy(), rows, cells), series.index, dtype)
    if hasattr(dtype, "pyarrow_dtype"):
        return pd.array(put_arrow(series.array.__arrow_array__(), rows, cells), dtype)
    if dtype.name == "category":
        cells, known = _own_objects(cells, dtype.categories), dtype.categories
        array = series.array.add_categories([c for c in dict.fromkeys(cells) if c not in known])
        array[rows] = cells
        return array
    new = pd.Series(cells)
    if hasattr(dtype, "tz"):
        new = pd.to_datetime(new, utc=True)
    elif dtype.name.startswith("period"):
        new = new.dt.to_period(dtype.freq)
    joined = pd.concat([series, new.astype(series.dtype)], ignore_index=True)
    return joined.array.take(merged_order(len(series), rows))


def put_polars(series: Any, rows: np.ndarray, cells: list[Any]) -> Any:
    import polars as pl

    if isinstance(series.dtype, pl.Enum):
        series = series.cast(pl.Enum(list(dict.fromkeys([*series.dtype.categories, *cells]))))
    new = pl.Series(cells, dtype=series.dtype if series.dtype.is_integer() else None)
    return pl.concat([series, new.cast(series.dtype)]).gather(merged_order(len(series), rows))


def put_arrow(column: Any, rows: np.ndarray, cells: list[Any]) -> Any:
    import pyarrow as pa

    is_coded = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if is_coded else column.type
    # The cast drops what is finer than the column's unit of time.
    new = pa.array(cells, kind if pa.types.is_integer(kind) else None).cast(kind, safe=False)
    new = new.dictionary_encode().cast(column.type) if is_coded else new
    joined = pa.chunked_array([*column.chunks, new]).unify_dictionaries()
    return joined.take(merged_order(len(column), rows))


def put_series(series: nw.Series[Any], rows: np.ndarray, cells: list[Any]) -> Any:
    """Return the library's own column."""
    library, own = series.implementation, series.to_native()
    if series.dtype == nw.Decimal:  # a cast would cut digits off
        kind = own.type if library.is_pyarrow() else getattr(own.dtype, "pyarrow_dtype", own.dtype)
        cells = [round(one, kind.scale) for one in cells]
    put = put_polars if library.is_polars() else put_arrow if library.is_pyarrow() else put_pandas
    return put(own, rows, cells)


def _own_objects(cells: list[Any], present: Any) -> list[Any]:
    """Swap labels for the objects that they name, such as intervals or members of an Enum."""
    if not isinstance(cells[0], str):
        return cells
    named = {name_of(one): one for one in dict.fromkeys(present)}
    return [named.get(one, one) for one in cells]

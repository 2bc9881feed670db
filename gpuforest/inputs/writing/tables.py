"""A copy of the user's table, with its gaps filled and every other cell as it was."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_cudf, is_into_dataframe

from gpuforest.engines.devices import engine_holding, is_on_device, to_host
from gpuforest.engines.foreign import is_cudf
from gpuforest.inputs.objects import as_labels, name_of
from gpuforest.inputs.reading import map_columns, open_source
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.sources.frames import FrameSource
from gpuforest.inputs.table import Source, Table
from gpuforest.inputs.values import Labels
from gpuforest.inputs.writing.cells import (
    CELL_TYPES,
    Form,
    make_cells,
    spelt_form,
    type_of_objects,
)
from gpuforest.inputs.writing.columns import put_array, put_series
from gpuforest.model.forest import Array

# By column: rows in ascending order, and their floats as the forests read them. On any engine.
Guesses: TypeAlias = Mapping[int, tuple[Array, Array]]

_FRAME_TYPES: dict[Any, str] = {
    nw.Boolean: "bool",
    nw.Decimal: "decimal",
    nw.Datetime: "datetime",
    nw.Date: "date",
    nw.Duration: "duration",
    nw.Time: "time",
    nw.String: "text",
}
_ARRAY_TYPES = {"f": "float", "i": "int", "u": "int", "b": "bool", "M": "datetime", "m": "duration"}


def learn_forms(X: Any, schema: Schema, rows: Table) -> tuple[Form, ...]:
    """`rows` is what `read_training` made of X."""
    if is_on_device(X):
        return (Form("float"),) * schema.n_columns
    source: Any = open_source(_on_host(X), None)

    def learn(j: int) -> Form:
        cell_type = _declared_type(source, j) or type_of_objects(_distinct_objects(source, j))
        if cell_type == "text" and schema.column(j).levels is None:
            text = source.column(j)
            if isinstance(text, Labels):
                return spelt_form(text, to_host(rows.X[:, j]))
        return Form(cell_type)

    return tuple(map(learn, range(schema.n_columns)))


def filled_copy(X: Any, schema: Schema, forms: Sequence[Form], guesses: Guesses) -> Any:
    """Return the schema's columns of X, as the same kind of table. X has been read before."""
    if is_cudf(X):
        return get_cudf().from_pandas(_filled_cudf(X, schema, forms, guesses))
    source: Any = open_source(X, schema)
    if not is_into_dataframe(X) and source.X.dtype.kind in "biuf":
        return _filled_numbers(source.X, schema, guesses)
    return _filled(source, schema, forms, _true_gaps(source, schema, guesses))


def _on_host(X: Any) -> Any:
    return X.to_pandas() if is_cudf(X) else X


def _filled_cudf(X: Any, schema: Schema, forms: Sequence[Form], guesses: Guesses) -> Any:
    source: Any = open_source(X.to_pandas(), schema)
    gaps, frame = _true_gaps(source, schema, guesses), source.frame.to_native().copy()
    for j in gaps:  # with nulls, these would reach pandas as floats or objects
        if (series := X[source.keys[j]]).dtype.kind in "biu":
            zero = False if series.dtype.kind == "b" else 0
            frame.isetitem(j, series.fillna(zero).to_pandas())
    return _filled(open_source(frame, None), schema, forms, gaps)


def _filled_numbers(X: Array, schema: Schema, guesses: Guesses) -> Array:
    with engine_holding(X) as home:
        filled = home.adopt(X).copy()
        for j, pair in guesses.items():
            rows, floats = (home.adopt(to_host(one) if home.xp is np else one) for one in pair)
            if (column := schema.column(j)).levels is not None or column.ranked is not None:
                distinct, index = home.xp.unique(floats, return_inverse=True)
                cells = make_cells(home.to_host(distinct), column, "float", Form("float"))
                floats = home.adopt(np.array(cells))[index]
            is_gap = home.xp.isnan(filled[rows, j])  # and no unknown category
            filled[rows[is_gap], j] = floats[is_gap]
        return filled


def _true_gaps(source: Source, schema: Schema, guesses: Guesses) -> Guesses:
    """Return those on the host. The forests take an unknown category as missing, but it is not."""
    gaps = {}
    for j, pair in guesses.items():
        rows, floats = map(to_host, pair)
        if len(rows) and schema.column(j).levels is not None:
            is_gap = as_labels(source.column(j)).codes[rows] < 0
            rows, floats = rows[is_gap], floats[is_gap]
        if len(rows):
            gaps[j] = rows, floats
    return gaps


def _filled(source: Any, schema: Schema, forms: Sequence[Form], gaps: Guesses) -> Any:
    def fill(j: int) -> Any:
        (rows, floats), form, declared = gaps[j], forms[j], _declared_type(source, j)
        # A column with no value has whatever type its library guessed, as in a table of one row.
        is_guessed = not declared or CELL_TYPES[declared][0] != CELL_TYPES[form.cell_type][0]
        is_new = is_guessed and len(rows) == source.shape[0] and not _is_coded(source, j)
        cell_type = form.cell_type if is_new or not declared else declared
        cells = make_cells(floats, schema.column(j), cell_type, form)
        if not isinstance(source, FrameSource):
            column = source.X[:, j]
            return put_array(column if declared else column.astype(object), rows, cells)
        return cells if is_new else put_series(_series(source, j), rows, cells)

    columns = map_columns(fill, source, gaps)
    if isinstance(source, FrameSource):
        return _with_columns(source.frame, columns)
    is_text = source.X.dtype.kind in "SU"  # of a fixed width, which a new cell may exceed
    filled = source.X.astype(object if is_text else source.X.dtype)
    for j, column in columns.items():
        filled[:, j] = column
    return filled.astype(source.X.dtype.kind) if is_text else filled


def _with_columns(frame: nw.DataFrame[Any], columns: dict[int, Any]) -> Any:
    """Each new column is the library's own, or a list."""
    native, library = frame.to_native(), frame.implementation
    if library.is_polars():
        make = nw.get_native_namespace(frame).Series
        return native.with_columns(make(native.columns[j], one) for j, one in columns.items())
    if library.is_pyarrow():
        for j, column in columns.items():
            if isinstance(column, list):
                native = native.set_column(j, native.field(j).name, [column])
            else:
                native = native.set_column(j, native.field(j), column)
        return native
    native = native.copy()
    for j, column in columns.items():
        native.isetitem(j, column)
    return native


def _declared_type(source: Any, j: int) -> str | None:
    """Return the type of cell that a column's own type asks for, if it asks for one."""
    if not isinstance(source, FrameSource):
        return _ARRAY_TYPES.get(source.X.dtype.kind)
    series = _series(source, j)
    if series.implementation.is_pandas():
        own = series.to_native().dtype
        if own == np.dtype(object) or own.name.startswith("period"):
            return None if own == np.dtype(object) else "datetime"
        if not hasattr(own, "pyarrow_dtype") and own.kind in _ARRAY_TYPES:
            return _ARRAY_TYPES[own.kind]
    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer():
        return "float" if dtype.is_float() else "int"
    return _FRAME_TYPES.get(type(dtype))


def _is_coded(source: Any, j: int) -> bool:
    is_frame = isinstance(source, FrameSource)
    return is_frame and isinstance(_series(source, j).dtype, nw.Categorical | nw.Enum)


def _distinct_objects(source: Any, j: int) -> list[Any]:
    items = _series(source, j).to_list() if isinstance(source, FrameSource) else source.X[:, j]
    # By type too, as True equals 1.
    return [item for _, item in {(type(one), one): 0 for one in items} if name_of(item) is not None]


def _series(source: FrameSource, j: int) -> nw.Series[Any]:
    return source.frame.get_column(source.keys[j])

"""The way from any X to a Table, with every check on X."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe
from scipy.sparse import issparse

from gpuforest.engines.devices import is_on_device
from gpuforest.engines.foreign import is_cudf, widened
from gpuforest.engines.problem import MAX_COLUMNS, MAX_ROWS
from gpuforest.inputs.lone_row import read_lone_row
from gpuforest.inputs.names import heading
from gpuforest.inputs.objects import as_labels
from gpuforest.inputs.parsing.kinds import infer_kind
from gpuforest.inputs.parsing.spelling import Spelling, blanks
from gpuforest.inputs.parsing.text import BadCell, Reading, Unreadable, read_text, settle
from gpuforest.inputs.schema import (
    Column,
    Schema,
    category_numbers,
    convert,
    learn_and_convert,
    make_schema,
)
from gpuforest.inputs.sources.arrays import ArraySource, as_array
from gpuforest.inputs.sources.device import DeviceSource, GpuSource
from gpuforest.inputs.sources.frames import FrameSource, PandasSource
from gpuforest.inputs.sources.gpu_frames import CudfSource
from gpuforest.inputs.sources.records import RecordSource, as_records
from gpuforest.inputs.sources.sparse import SparseSource
from gpuforest.inputs.table import TALL_ROWS, Source, Table
from gpuforest.inputs.values import Labels, Numbers, Values
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.threads import map_in_threads

R = TypeVar("R")

_FORMAT_1_FEWEST_ROWS = 5  # those models left rarer labels out, and so these are not new

_WAYS_OUT = {
    None: 'Correct such cells, or set them to NaN for "missing".',
    "number": "Convert the column to numbers, as with read_csv's `decimal` and `thousands`.",
    "time": "Convert the column to dates, as with pandas.to_datetime and a format.",
    "century": "Write the years with four digits.",
    "serial": "If it counts days, as a spreadsheet does, convert the column to dates.",
}
_AS_CATEGORIES = (
    " If a column holds categories, give it the category dtype, or list it with the other "
    "categorical columns in categorical_features."
)


def read_training(
    X: Any, categorical_features: Any, keep: np.ndarray | None = None, n_threads: int = 1
) -> tuple[Table, Schema]:
    """Return all of X, and how to read more like it. Only the rows in `keep` give categories."""
    source = open_source(X, None, n_threads)
    n_rows, n_columns = source.shape
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {source.shape}, but a forest is fitted on at most {MAX_ROWS:,} rows "
            f"and {MAX_COLUMNS:,} columns."
        )
    if keep is not None and len(keep) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but there are {len(keep)} sample weights.")

    finish = partial(learn_and_convert, rows=slice(None) if keep is None else keep)

    def start(values: Values) -> tuple[Column, np.ndarray] | Reading | BadCell:
        if isinstance(values, Labels) and not values.declared:
            reading = read_training_text(values, values.count_rows(), categorical_features)
            return reading or finish(values)
        return finish(values)

    with _scope(source):
        found: dict[int, Any] = map_training_columns(start, source, categorical_features)
        texts = {j: one for j, one in found.items() if isinstance(one, Reading | BadCell)}
        numbers, spelling = settle_columns(texts, Spelling(), source.headings)
        found |= map_columns(lambda j: finish(numbers[j]), source, numbers)
        table = _finite_table(source, {j: floats for j, (_, floats) in found.items()})
    columns = {j: column for j, (column, _) in found.items()}
    return table, make_schema(source.names, n_columns, columns, source.headings, spelling)


def read_rows(X: Any, schema: Schema, n_threads: int = 1) -> Table:
    """Read X as the training data was read. Columns go by name where both have names."""
    return read_lone_row(X, schema) or _read_like(_open_like(X, schema, n_threads), schema)


def use_rows(X: Any, schema: Schema, use: Callable[[Table], R], n_threads: int = 1) -> R:
    """Return `use` of `read_rows`. On a GPU it starts while X is still scanned for infinity."""
    if row := read_lone_row(X, schema):
        return use(row)
    source = _open_like(X, schema, n_threads)
    if not isinstance(source, DeviceSource):
        return use(_read_like(source, schema))
    with source.scope():
        table = source.table(_convert_columns(source, schema))
        find_infinity = source.start_finding_infinity(table)
        result = use(table)
        _refuse_infinity(source, find_infinity())
    return result


def read_more(X: Any, schema: Schema, keep: np.ndarray | None, n_threads: int = 1) -> Table:
    """Read the rows of a warm start. Those in `keep` must bring no new category."""
    source = _open_like(X, schema, n_threads)
    # The caller refuses weights of the wrong length.
    rows = keep if keep is not None and len(keep) == source.shape[0] else slice(None)
    marks = schema.spelling

    def check(j: int) -> None:
        labels, column = _labels(source, j), schema.column(j)
        is_new = np.isnan(category_numbers(labels, column, marks)[:-1])
        is_new &= labels.count_rows(rows) >= (1 if column.finder else _FORMAT_1_FEWEST_ROWS)
        for label in compress(labels.labels, is_new.tolist()):
            if label.strip() not in blanks(marks.missing) and not marks.is_missing(label):
                raise ValueError(
                    f"It has categories that the first fit lacked, such as {label!r}, and a warm "
                    "start cannot learn them. Fit with warm_start=False, or set them to missing."
                )

    with _scope(source):
        converted = _convert_columns(source, schema)
        map_columns(check, source, [j for j, c in schema.special.items() if c.levels is not None])
        return _finite_table(source, converted)


def map_training_columns(
    work: Callable[[Values], R], source: Source, categorical_features: Any
) -> dict[int, R]:
    """Work on each column that may be more than plain numbers. Categories are declared Labels."""
    chosen = _chosen_columns(categorical_features, source)

    def read(j: int) -> Values:
        if chosen and j in chosen:
            labels = _labels(source, j)
            return labels if labels.declared else labels._replace(declared=True)
        values = source.column(j)
        if chosen is not None and isinstance(values, Labels):
            return values._replace(declared=False, order=None)
        return values

    columns = {*source.irregular_columns(), *(chosen or ())}
    return map_columns(lambda j: work(read(j)), source, columns)


def read_training_text(
    text: Labels, counts: np.ndarray, categorical_features: Any
) -> Reading | BadCell | None:
    """Read a training column that is not declared to be categories, or return None if it is."""
    kind = infer_kind(text.labels, counts, Spelling())
    if kind == "category" and _is_from_dtype(categorical_features):
        return None
    return read_text(text, "number" if kind == "category" else kind, Spelling())


def settle_columns(
    texts: Mapping[int, Reading | BadCell],
    known: Spelling,
    headings: tuple[str, ...] | None,
    advice: str = _AS_CATEGORIES,
    has_rows: bool = True,
) -> tuple[dict[int, Numbers], Spelling]:
    """`settle`, with one error for all the columns that cannot be read."""
    try:
        return settle(texts, known) if texts else ({}, known)
    except Unreadable as error:
        faults: dict[int, BadCell] = error.args[0]
    lines = [
        f"{_title(headings, j)}: {f'Row {bad.row}' if has_rows else 'A row'} holds {bad.cell!r}, "
        f"which {bad.complaint}."
        for j, bad in faults.items()
    ]
    ways_out = dict.fromkeys(_WAYS_OUT[bad.doubt] for bad in faults.values())
    raise ValueError(" ".join([*lines, *ways_out]) + advice)


def _open_like(X: Any, schema: Schema, n_threads: int) -> Source:
    source = open_source(X, schema, n_threads)
    if source.shape[1] != schema.n_columns:
        raise ValueError(
            f"X has {source.shape[1]} features, but gpuforest is expecting {schema.n_columns} "
            "features as input, as when fitting."
        )
    if schema.names and not source.names:
        warn_caller(
            "X does not have valid feature names, but the forest was fitted with feature names. "
            "Its columns are taken by position."
        )
    return source


def _scope(source: Source) -> AbstractContextManager[object]:
    return source.scope() if isinstance(source, GpuSource) else nullcontext()


def _read_like(source: Source, schema: Schema) -> Table:
    with _scope(source):
        return _finite_table(source, _convert_columns(source, schema))


def _convert_columns(source: Source, schema: Schema) -> dict[int, np.ndarray]:
    """Return the columns that cannot be taken in bulk."""
    spelling = schema.spelling
    columns = {*source.irregular_columns(), *schema.special}
    if spelling.marked_values("number"):
        columns = set(range(schema.n_columns))
    if not columns:
        return {}

    def read(j: int) -> np.ndarray | Reading | BadCell:
        column = schema.column(j)
        if column.levels == {}:  # its values cannot matter, and may be slow to read
            return np.zeros(source.shape[0], np.float32)
        values = _labels(source, j) if column.levels else source.column(j)
        if isinstance(values, Labels) and column.kind != "category":
            marks, is_ranked = Spelling(spelling.missing), column.ranked is not None
            return read_text(values, column.kind, marks, column.years, exact=is_ranked)
        return convert(values, column, spelling)

    found: dict[int, Any] = map_columns(read, source, columns)
    if texts := {j: one for j, one in found.items() if isinstance(one, Reading | BadCell)}:
        numbers, _ = settle_columns(texts, spelling, source.headings, advice="")
        found |= map_columns(
            lambda j: convert(numbers[j], schema.column(j), spelling), source, texts
        )
    return found


def map_columns(work: Callable[[int], R], source: Source, columns: Iterable[int]) -> dict[int, R]:
    """Return the results by column. An error names its column."""

    def blaming(j: int) -> tuple[int, R]:
        try:
            return j, work(j)
        except TypeError as error:
            raise TypeError(f"{_title(source.headings, j)}: {error}") from error
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"{_title(source.headings, j)}: {error}") from error

    n_threads = source.n_threads if source.shape[0] >= TALL_ROWS else 1
    return dict(map_in_threads(blaming, sorted(columns), n_threads))


def open_source(X: Any, schema: Schema | None, n_threads: int = 1) -> Source:
    source: Source
    if type(X) is np.ndarray:
        source = ArraySource(widened(X), n_threads)
    elif is_pandas_dataframe(X):
        source = PandasSource(X, schema, n_threads)
    elif is_into_dataframe(X):
        source = CudfSource(X, schema) if is_cudf(X) else FrameSource(X, schema, n_threads)
    elif is_cudf(X):
        raise ValueError(_shape_fault(X, X.shape))
    elif issparse(X):
        source = SparseSource(X)
    elif is_on_device(X):
        source = DeviceSource(X)
    elif records := as_records(X, schema):
        source = RecordSource(records, schema)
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


def _is_from_dtype(choice: Any) -> bool:
    return isinstance(choice, str) and choice == "from_dtype"


def _chosen_columns(choice: Any, source: Source) -> set[int] | None:
    """Return the categorical columns, or None if their types are to decide."""
    if _is_from_dtype(choice):
        return None
    given, width = [] if choice is None else choice, source.shape[1]
    if not isinstance(given, list | tuple):
        given = np.asarray(given).tolist() if np.ndim(given) == 1 else [None]
    items = [item.item() if isinstance(item, np.generic) else item for item in given]
    if len(items) == width and all(type(item) is bool for item in items):
        return set(np.flatnonzero(items).tolist())
    if all(type(item) is int and 0 <= item < width for item in items):
        return set(items)
    places = {name: j for j, name in enumerate(source.headings or ())}
    if not (unknown := [item for item in items if heading(item) not in places]):
        return {places[heading(item)] for item in items}
    if any(isinstance(item, str | tuple) for item in items):
        raise ValueError(f"categorical_features names {unknown}, but X has no such columns.")
    raise ValueError(
        "categorical_features must be an array-like of bool, int or str, or 'from_dtype' or None. "
        f"A boolean mask must have shape ({width},), and indices must be in [0, n_features - 1]. "
        f"Got {choice!r}."
    )


def _labels(source: Source, j: int) -> Labels:
    return source.labels(j) if isinstance(source, GpuSource) else as_labels(source.column(j))


def _finite_table(source: Source, converted: dict[int, np.ndarray]) -> Table:
    table = source.table(converted)
    _refuse_infinity(source, source.find_infinity(table))
    return table


def _refuse_infinity(source: Source, cell: tuple[int, int] | None) -> None:
    if cell:
        raise ValueError(
            f"{_title(source.headings, cell[1])} holds infinity in row {cell[0]}. Replace it with "
            'a finite number, or with NaN for "missing".'
        )


def _title(headings: tuple[str, ...] | None, j: int) -> str:
    is_named = headings and headings[j] != str(j)
    return f"Column {headings[j] if headings and is_named else j!r}"

"""pandas, Polars, Arrow and the other tables that narwhals reads."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpuforest.inputs.names import match_columns
from gpuforest.inputs.objects import factorize, make_labels, read_column
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.sources.arrays import find_infinity
from gpuforest.inputs.sources.pandas_blocks import number_columns, take_numbers
from gpuforest.inputs.table import TALL_ROWS, Table
from gpuforest.inputs.values import (
    ZONED,
    Labels,
    Numbers,
    Values,
    exact_float,
    longest_order,
    read_numbers,
)
from gpuforest.runtime.threads import map_in_threads

# Columns of one of these types convert in one call, exactly, with NaN for their nulls.
_BULK_TYPES = (nw.Float32, nw.Float64, nw.Int8, nw.Int16, nw.Int32, nw.UInt8, nw.UInt16, nw.UInt32)
_BLOCK_COLUMNS = 6  # fewer are read sooner one by one
# Up to so many rows, a dict finds the labels sooner than the table's own library.
_FEW_POLARS_ROWS, _FEW_ARROW_ROWS = 4000, 40
_UTC_NAMES = ("UTC", "ETC/UTC", "GMT", "ETC/GMT", "+00:00")
_DECIMAL_DIGITS = 15  # float64 tells apart all decimals of this many digits


class _Block(NamedTuple):
    """Columns of one type of number."""

    columns: list[int]
    values: np.ndarray  # (n_rows, len(columns))
    dtype: type[np.floating]  # the narrowest that holds them


class FrameSource:
    def __init__(self, X: Any, schema: Schema | None, n_threads: int = 1) -> None:
        """Take the schema's columns, in its order, if both it and X have names."""
        self.frame = nw.from_native(X, eager_only=True)
        self.keys = tuple(self.frame.columns)
        self.headings: tuple[str, ...] | None
        places, self.names, self.headings = match_columns(self.keys, schema)
        if places is not None:
            # By place, as Polars would read names such as "*" and "^a$" as patterns.
            self.frame, self.keys = self.frame[:, places], tuple(self.keys[j] for j in places)
        self.shape: tuple[int, ...] = self.frame.shape
        self.n_threads = n_threads if self.shape[0] >= TALL_ROWS else 1

    def irregular_columns(self) -> Sequence[int]:
        in_blocks = {j for block in self._blocks for j in block.columns}
        return [j for j in range(self.shape[1]) if j not in in_blocks]

    def column(self, j: int) -> Values:
        return _read_series(self.frame.get_column(self.keys[j]))

    def table(self, converted: dict[int, np.ndarray]) -> Table:
        blocks = self._blocks
        if len(blocks) == 1 and not converted:
            return Table(blocks[0].values.astype(blocks[0].dtype, copy=False))
        types = {block.dtype for block in blocks} | {one.dtype for one in converted.values()}
        X = np.empty(self.shape, np.result_type(*types), order="F")
        for block in blocks:
            X[:, block.columns] = block.values
        map_in_threads(lambda j: np.copyto(X[:, j], converted[j]), converted, self.n_threads)
        return Table(X)

    def find_infinity(self, table: Table) -> tuple[int, int] | None:
        return find_infinity(table.X, self.n_threads)

    @cached_property
    def _blocks(self) -> list[_Block]:
        """A block costs one more copy, unless it is the whole table, and saves calls."""
        n_rows, width = self.shape
        fewest = width if n_rows >= TALL_ROWS else min(_BLOCK_COLUMNS, width)
        blocks = []
        for columns in self._bulk_columns().values():
            if len(columns) >= fewest:
                values = self._to_numpy(columns)
                if exact := exact_float(values):
                    blocks.append(_Block(columns, values, exact))
        return blocks

    def _bulk_columns(self) -> dict[Any, list[int]]:
        groups = defaultdict(list)
        for j, dtype in enumerate(self.frame.schema.values()):
            if type(dtype) in _BULK_TYPES:
                groups[type(dtype)].append(j)
        return groups

    def _to_numpy(self, columns: list[int]) -> np.ndarray:
        return (self.frame if len(columns) == self.shape[1] else self.frame[:, columns]).to_numpy()


class PandasSource(FrameSource):
    """Most columns are read directly, as going through narwhals costs 0.1 ms for each."""

    def __init__(self, X: Any, schema: Schema | None, n_threads: int = 1) -> None:
        super().__init__(X, schema, n_threads)
        if self.n_threads > 1 and self.keys:
            # pandas fills its table of names at the first look-up, which threads must not share.
            self.frame.to_native().columns.get_loc(self.keys[0])

    def column(self, j: int) -> Values:
        return read_pandas_column(self.frame.to_native()[self.keys[j]])

    def _bulk_columns(self) -> dict[Any, list[int]]:
        return number_columns(self.frame.to_native())

    def _to_numpy(self, columns: list[int]) -> np.ndarray:
        return take_numbers(self.frame.to_native(), columns)


def read_pandas_column(series: Any) -> Values:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return read_column(series.to_numpy())
    array = series.array
    if hasattr(dtype, "pyarrow_dtype"):
        return _read_series(nw.from_native(array.__arrow_array__(), series_only=True))
    if dtype.name == "category":
        return _read_pandas_categories(array)
    if dtype.name in ("str", "string"):
        codes, distinct = array.factorize()
        return Labels(np.asarray(distinct, dtype=object).tolist(), codes)
    if dtype.name.startswith("period"):
        return read_numbers(series.dt.start_time.to_numpy())
    if hasattr(dtype, "numpy_dtype"):  # nullable numbers and booleans
        return _with_gaps(array.to_numpy(dtype.numpy_dtype, True, False), array.isna())
    return _read_series(nw.from_native(series, series_only=True))


def _read_series(series: nw.Series[Any]) -> Values:
    dtype = series.dtype
    if isinstance(dtype, nw.String):
        return _read_labels(series)
    if isinstance(dtype, nw.Categorical | nw.Enum):
        return _read_labels(series)._replace(declared=True, order=partial(_declared_order, series))
    if isinstance(dtype, nw.Decimal):
        return _read_decimals(series)
    if isinstance(dtype, nw.Time):
        return _read_times_of_day(series)
    if dtype.is_nested():
        raise TypeError(f"A forest cannot read {dtype}. Pass numbers, times or text.")
    if isinstance(dtype, nw.Int128 | nw.UInt128):  # which NumPy lacks
        return _read_objects(series)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        # Left to itself, each library would round these to float64 or box them.
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return _with_gaps(filled.to_numpy(), series.is_null().to_numpy())
    values = read_column(series.to_numpy())
    if zone := getattr(dtype, "time_zone", None):
        return values._replace(zones=0 if zone.upper() in _UTC_NAMES else ZONED)
    return values


def _with_gaps(filled: np.ndarray, is_missing: np.ndarray) -> Numbers:
    """Floats are changed in place."""
    numbers = read_numbers(filled)
    numbers.values[is_missing] = np.nan
    return numbers


def _read_labels(series: nw.Series[Any]) -> Labels:
    # narwhals has no call that returns codes, and its joins are several times slower than these.
    is_polars = series.implementation.is_polars()
    if len(series) <= (_FEW_POLARS_ROWS if is_polars else _FEW_ARROW_ROWS):
        return make_labels(*factorize(series.to_list()))
    if not is_polars:
        return _read_arrow_labels(series.to_arrow())
    labels = series.unique().drop_nulls().cast(nw.String).to_list()
    codes = series.cast(nw.Enum(labels)).to_native().to_physical()
    return Labels(labels, codes.cast(int).fill_null(-1).to_numpy())


def _declared_order(series: nw.Series[Any]) -> list[str]:
    """Return all the labels of an ordered type, or none if it has no order."""
    if isinstance(series.dtype, nw.Enum):
        return _names(list(series.dtype.categories))
    if series.implementation.is_polars() or not series.to_native().type.ordered:
        return []
    chunks = series.to_native().chunks
    return longest_order([_names(chunk.dictionary.to_pylist()) for chunk in chunks])


def _names(values: list[Any]) -> list[str]:
    return make_labels(values, np.empty(0, np.intp)).labels


def _read_arrow_labels(array: Any) -> Labels:
    coded = array.dictionary_encode()
    if len(coded.dictionary) > len(coded):  # as in a slice of a larger table
        coded = coded.dictionary_decode().dictionary_encode()
    codes = coded.indices.cast("int64").fill_null(-1)
    return make_labels(coded.dictionary.to_pylist(), codes.to_numpy())


def _read_pandas_categories(array: Any) -> Labels:
    codes, categories = array.codes.astype(np.intp), array.categories
    if len(categories) > len(codes):  # as in a slice of a larger table
        codes, used = array.factorize()
        categories = categories.take(used.codes)
    order = (lambda: _names(_listed(array.categories))) if array.ordered else None
    return make_labels(_listed(categories), codes)._replace(declared=True, order=order)


def _listed(categories: Any) -> list[Any]:
    starts = getattr(categories, "start_time", categories)  # of periods
    return np.asarray(starts, dtype=object).tolist()


def _read_times_of_day(series: nw.Series[Any]) -> Numbers:
    # As nanoseconds, which Python's own times lack.
    if series.implementation.is_polars():
        ticks = series.to_native().to_physical()
    else:
        ticks = series.to_arrow().cast("time64[ns]").cast("int64")
    return _with_gaps(ticks.fill_null(0).to_numpy().view("m8[ns]"), series.is_null().to_numpy())


def _read_decimals(series: nw.Series[Any]) -> Values:
    # By way of text, as only that rounds to nearest in every library.
    text = series.cast(nw.String)
    if (text.str.len_chars() > _DECIMAL_DIGITS).any():
        return _read_objects(series)
    return Numbers("number", text.cast(nw.Float64).to_numpy())


def _read_objects(series: nw.Series[Any]) -> Values:
    return read_column(np.array(series.to_list(), dtype=object))

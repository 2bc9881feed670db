from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpuforest.inputs import read_rows, read_training
from gpuforest.inputs.table import TALL_ROWS
from tests.inputs.reading import fitted, later

NAN = np.nan
MOMENT = datetime(2024, 3, 31, 1, 30, 0, 123000, UTC)
BIG = 2**62

# An Arrow column, and the floats that it must give.
COLUMNS = {
    "string": (pa.array(["b", None, "a"]), [1, NAN, 0]),
    "large string": (pa.array(["b", None, ""], pa.large_string()), [1, NAN, 0]),
    "string view": (pa.array(["b", None, "a"], pa.string_view()), [1, NAN, 0]),
    "digits": (pa.array(["010", None, "10"]), [1, NAN, 0]),
    "bytes": (pa.array([b"b", None, b"a"]), [1, NAN, 0]),
    "category": (pa.DictionaryArray.from_arrays([0, None, 2], ["z", "unused", "a"]), [1, NAN, 0]),
    "boolean": (pa.array([True, True, False]), [1, 1, 0]),
    "nullable boolean": (pa.array([True, None, False]), [1, NAN, 0]),
    "nullable integer": (pa.array([2**24 + 1, None, -3], pa.int32()), [2**24 + 1, NAN, -3]),
    "nullable byte": (pa.array([255, None, 0], pa.uint8()), [255, NAN, 0]),
    "nullable float": (pa.array([0.1, None, NAN]), [0.1, NAN, NAN]),
    "key": (pa.array([BIG + 1, None, BIG]), [1, NAN, 0]),
    "date": (pa.array([date(1970, 1, 3), None, date(1969, 12, 31)]), [172800, NAN, -86400]),
    "time": (pa.array([time(1, 0, 1), None, time(0)]), [3601, NAN, 0]),
    "timestamp": (pa.array([1500, None, -250], pa.timestamp("ms")), [1.5, NAN, -0.25]),
    "zoned": (pa.array([1500, None, 0], pa.timestamp("ms", "Asia/Tokyo")), [1.5, NAN, 0]),
    "nanoseconds": (pa.array([BIG + 1, None, BIG], pa.timestamp("ns", "UTC")), [1, NAN, 0]),
    "duration": (pa.array([timedelta(1), None, timedelta(0, -0.5)]), [86400, NAN, -0.5]),
    "decimal": (pa.array([Decimal("0.07"), None, Decimal("-1.15")]), [0.07, NAN, -1.15]),
    "long decimal": (pa.array([Decimal(10**30 + 1), None, Decimal(10**30)]), [1, NAN, 0]),
}
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.uint8(): pd.UInt8Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.string(): pd.StringDtype("python"),
}
LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas object": lambda table: table.to_pandas(integer_object_nulls=True).astype(object),
}
every_library = pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)


@every_library
@pytest.mark.parametrize("name", COLUMNS)
def test_every_column_type_reads_the_same_in_every_library(make, name):
    column, expected = COLUMNS[name]
    table = pa.table({name: column})
    floats, schema = fitted(make(table))
    assert_array_equal(floats[:, 0], expected)
    assert_array_equal(later(table, schema), floats)
    many = pa.concat_tables([table] * 1400)
    assert_array_equal(later(make(many), schema), np.tile(floats, (1400, 1)))
    for row in range(3):
        assert_array_equal(later(make(table.slice(row, 1)), schema), floats[row : row + 1])
    assert_array_equal(later(make(pa.table({name: pa.nulls(1)})), schema), [[NAN]])


@every_library
def test_a_text_column_that_was_empty_takes_any_label_later(make):
    floats, schema = fitted(make(pa.table({"note": pa.nulls(1, pa.string())})))
    assert_array_equal(later(make(pa.table({"note": ["late"]})), schema), floats)


@every_library
def test_columns_are_matched_by_name(make):
    table = pa.table({"a": [1.0], "b": [2.0], "c": [3.0]})
    _, schema = fitted(make(table))
    assert schema.names == ("a", "b", "c")
    shuffled = table.select(["c", "a", "b"]).append_column("extra", pa.array([[1, 2]]))
    assert_array_equal(later(make(shuffled), schema), [[1, 2, 3]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(later([[3, 2, 1]], schema), [[3, 2, 1]])
    with pytest.raises(ValueError, match="lacks 1 of the columns seen when fitting: 'b'"):
        later(make(table.drop_columns("b")), schema)


def test_columns_without_string_names_give_no_feature_names():
    X = pd.DataFrame([["x", 2.5], ["y", 1]], columns=[1, 0], index=[7, 7])
    floats, schema = fitted(X)
    assert schema.names is None
    assert_array_equal(floats, [[0, 2.5], [1, 1]])


@pytest.mark.parametrize("copies", [1, 1400])
def test_the_order_of_categories_does_not_matter(copies):
    _, schema = fitted(pd.DataFrame({"c": pd.Categorical(["b", "a"], ["b", "z", "a"])}))
    labels = ["a", "z", "b"] * copies
    chunks = [pa.array([label]).dictionary_encode() for label in labels]
    for X in (
        pd.DataFrame({"c": pd.Categorical(labels, labels[2::-1], ordered=True)}),
        pl.DataFrame({"c": labels}, {"c": pl.Enum(["q", *labels[:3]])}),
        pl.DataFrame({"c": labels}, {"c": pl.Categorical}),
        pa.table({"c": pa.chunked_array(chunks)}),
    ):
        assert_array_equal(later(X, schema)[:, 0], [0, NAN, 1] * copies)


@pytest.mark.parametrize("copies", [1, 1400])
def test_a_label_listed_twice_in_an_arrow_dictionary_is_one_level(copies):
    column = pa.DictionaryArray.from_arrays([0, 1, 2] * copies, ["b", "a", "b"])
    floats, schema = fitted(pa.table({"c": column}))
    assert schema.special[0].levels == {"a": 0, "b": 1}
    assert_array_equal(floats[:, 0], [1, 0, 1] * copies)


@every_library
def test_a_slice_of_many_categories_reads_as_in_the_whole(make):
    labels = [None if i % 9 == 0 else f"n{i % 200}" for i in range(2000)]
    table = pa.table({"c": pa.array(labels).dictionary_encode()})
    floats, schema = fitted(make(table))
    assert_array_equal(later(make(table.slice(70, 60)), schema), floats[70:130])


@pytest.mark.parametrize("n_rows", [10, TALL_ROWS])
@pytest.mark.parametrize("library", ["arrow", "polars", "pandas"])
def test_columns_of_one_type_stay_in_their_places(library, n_rows):
    types = [np.float32, np.int64, np.uint8, np.bool_, np.float64, np.uint64]
    numbers = np.random.default_rng(0).integers(3, size=(n_rows, 42)).astype(float)
    numbers[:3] = np.arange(3)[:, None]
    numbers[:, 3::6] = numbers[:, 3::6] > 0
    columns = {f"c{j}": one.astype(types[j % 6]) for j, one in enumerate(numbers.T)}
    columns["c11"] += BIG  # the forest sees its places, and the next one's levels
    columns["c2"] += 7
    columns["c0"] = np.array(list("abc"))[numbers[:, 0].astype(int)]
    X = LIBRARIES[library](pa.table(columns))
    table, schema = read_training(X, ["c0", "c2"], n_threads=2)
    assert_array_equal(table.X, numbers)
    assert_array_equal(read_rows(X, schema, n_threads=2).X, numbers)
    with pytest.raises(ValueError, match=r"Column 'c0': Row . holds '.', which is not a number"):
        read_training(X, None, n_threads=2)


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas arrow"])
def test_a_time_of_day_keeps_its_nanoseconds(library):
    table = pa.table({"at": pa.array([1, None, 10**9 + 2], pa.time64("ns"))})
    assert_array_equal(fitted(LIBRARIES[library](table))[0][:, 0], [1e-9, NAN, 1 + 2e-9])


def test_pandas_own_column_types():
    X = pd.DataFrame(
        {
            "bins": pd.cut([5, 1, NAN], [0, 2, 9]),
            "mixed": ["a", 1, None],
            "sparse": pd.arrays.SparseArray([0, 2.5, 0], fill_value=0),
            "month": pd.PeriodIndex(["1970-02", "1970-01", None], freq="M"),
        }
    )
    expected = [[1, 1, 0, 31 * 86400], [0, 0, 2.5, 0], [NAN, NAN, 0, NAN]]
    assert_array_equal(fitted(X)[0], expected)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
@every_library
def test_a_moment_is_the_same_in_any_unit_and_zone(make, unit, zone):
    floats, schema = fitted([[MOMENT]])
    assert floats[0, 0] == MOMENT.timestamp()
    table = pa.table({"when": pa.array([MOMENT], pa.timestamp(unit, zone))})
    assert_array_equal(later(make(table), schema), floats)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pandas_block_of_floats_is_not_copied(dtype):
    X = np.ones((4, 3), dtype)
    assert np.shares_memory(fitted(pd.DataFrame(X, copy=False))[0], X)


@every_library
def test_errors_name_the_column(make):
    with pytest.raises(ValueError, match="Column 'income' holds infinity in row 1"):
        fitted(make(pa.table({"name": ["a", "b"], "income": [1, np.inf]})))
    with pytest.raises(TypeError, match="Column 'tags'"):
        fitted(make(pa.table({"tags": [[1], [2, 3]]})))
    _, schema = fitted(make(pa.table({"day": [date(2020, 1, 1)]})))
    with pytest.raises(ValueError, match="Column 'day': It holds numbers, but held times"):
        later(make(pa.table({"day": [20200101]})), schema)


def test_tables_that_cannot_be_read_are_refused():
    with pytest.raises(ValueError, match="unique column names"):
        fitted(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(ValueError, match="held in memory, but it is a LazyFrame"):
        fitted(pl.LazyFrame({"a": [1]}))
    with pytest.raises(ValueError, match=r"0 sample\(s\)"):
        fitted(pl.DataFrame({"a": []}))

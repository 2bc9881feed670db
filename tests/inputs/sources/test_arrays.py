from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from gpuforest.inputs import read_training
from tests.inputs.reading import fitted, later

NAN = np.nan
LAYOUTS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "sliced": lambda X: X[::2, 1:],
    "reversed": lambda X: X[::-1, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(layout, dtype):
    X = LAYOUTS[layout](np.arange(12, dtype=dtype).reshape(4, 3))
    floats, schema = fitted(X)
    assert floats is X
    assert later(X, schema) is X


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (True, bool, np.float32),
        (65504, np.float16, np.float32),
        (65535, np.uint16, np.float32),
        (-(2**24), np.int64, np.float32),
        (2**24 + 1, np.int32, np.float64),
        (-(2**24) - 1, np.int64, np.float64),
        (2**53, np.uint64, np.float64),
        (0.1, ">f8", np.float64),
    ],
)
def test_other_types_take_the_narrowest_exact_float(value, dtype, expected):
    floats, _ = fitted(np.array([[0, value]], dtype))
    assert floats.dtype == expected
    assert floats.tolist() == [[0, value]]


@pytest.mark.parametrize(
    "column",
    [
        np.array([2**63 - 1, -(2**63), 2**63 - 2, -(2**63) + 1, 0, 2**63 - 1]),
        np.array([2**64 - 1, 2**64 - 2, 5], np.uint64),
        np.array([10**20 + 1, 10**20, 0.5], object),
        np.array([Decimal("0.10000000000000000001"), Decimal("0.1"), Decimal(7)]),
        np.array([1_700_000_000 * 10**9 + i for i in (2, 0, 1, 10**17)], "M8[ns]"),
        np.array([1, 1 + np.finfo(np.longdouble).eps, 0], np.longdouble),
    ],
    ids=lambda column: str(column.dtype),
)
def test_values_that_float64_would_merge_keep_their_order(column):
    floats, schema = fitted(column[:, None])
    assert_array_equal(rankdata(floats[:, 0], "dense") - 1, np.unique_inverse(column)[1])
    for row, value in zip(floats, column, strict=True):
        assert_array_equal(later([[value]], schema), [row])


@pytest.mark.parametrize(
    ("start", "unit", "step"),
    [("2242-01-01", "us", 1), ("2243-01-01", "us", 1), ("1697-01-01", "us", 1)]
    + [("2024-01-01", "ns", step) for step in (100, 1000)],
)
def test_times_stay_apart_on_either_side_of_what_float64_can_hold(start, unit, step):
    times = np.datetime64(start, unit) + np.arange(100) * step
    assert (np.diff(fitted(times[:, None])[0][:, 0]) > 0).all()


@pytest.mark.parametrize("row", [0, 2**22 - 1])
def test_infinity_is_found_by_any_thread(row):
    X = np.zeros((2**22, 2), np.float32)
    X[row, 1] = np.inf
    with pytest.raises(ValueError, match=f"Column 1 holds infinity in row {row}"):
        read_training(X, None, n_threads=2)


@pytest.mark.parametrize("dtype", ["M8[ns]", "M8[D]", "m8[ns]"])
def test_masked_times_stay_times(dtype):
    times = np.array([[5], [6]]).astype(dtype)
    floats, schema = fitted(times)
    assert_array_equal(later(np.ma.array(times, mask=[0, 1]), schema), [floats[0], [NAN]])


def test_bytes_are_the_labels_that_they_spell():
    _, schema = fitted([["a"], ["é"]])
    assert_array_equal(later(np.array([["é".encode()], [b"\xff"]]), schema), [[1], [NAN]])


def test_an_unseen_key_reads_as_the_nearest_one():
    key = 2**62
    _, schema = fitted([[key, 0.5], [key + 10, 0.5], [key + 20, 0.5]])
    rows = [[value, 0.5] for value in (0, key + 4, key + 6, key + 16, 2**64, None)]
    assert_array_equal(later(rows, schema)[:, 0], [0, 0, 1, 2, 2, NAN])


def test_large_integers_that_stay_apart_keep_their_values():
    X = np.array([[2**60 + 1, 3], [2**61, 4]])
    floats, schema = fitted(X)
    assert_array_equal(floats, X.astype(float))
    assert not schema.special


def test_lists_may_mix_text_numbers_dates_and_nulls():
    X = [["b", 0.1, "2.5", date(1970, 1, 2)], ["a", pd.NA, "1", None], [NAN, None, None, pd.NaT]]
    floats, schema = fitted(X)
    assert_array_equal(floats, [[1, 0.1, 2.5, 86400], [0, NAN, 1, NAN], [NAN] * 4])
    assert_array_equal(schema.n_levels, [2, 0, 0, 0])


@pytest.mark.parametrize("dtype", ["U", "S", "T"])
def test_arrays_of_text_are_categories_unless_they_spell_numbers(dtype):
    floats, _ = fitted(np.array([["b", "1.5"], ["a", "nan"]], dtype))
    assert_array_equal(floats, [[1, 1.5], [0, NAN]])


@pytest.mark.parametrize("dtype", [np.int8, np.float64, object])
def test_masked_cells_are_missing(dtype):
    X = np.ma.array([[1, 2], [3, 4]], dtype, mask=[[0, 1], [0, 0]])
    assert_array_equal(fitted(X)[0], [[1, NAN], [3, 4]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(30, 9), (3000, 200), (20, 300_000)])
def test_infinity_is_found_wherever_it_is(order, shape):
    X = np.full(shape, NAN, np.float32, order)
    row, column = shape[0] - 3, shape[1] - 2
    X[row, column] = -np.inf
    with pytest.raises(ValueError, match=f"Column {column} holds infinity in row {row}\\."):
        fitted(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([1.0, 2.0], ValueError, "Reshape your data"),
        (pa.array(["a", None]), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "got 3D array"),
        (np.ones((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.ones((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1"),
        ("table.csv", ValueError, "it is a str"),
        ([[1j]], ValueError, "Complex data not supported"),
        (np.array([[1, 2], [3, {}]]), TypeError, "Column 1: Row 1 holds a dict"),
        ([[date.today()], [1]], TypeError, "Column 0: It mixes times"),
        ([[1, 10**400]], ValueError, "Column 1: int too large"),
        (np.zeros((2, 2), "i4,i4"), TypeError, "Column 0: A forest cannot read"),
        (np.broadcast_to(0.0, (2**30 + 1, 1)), ValueError, "at most 1,073,741,824 rows"),
    ],
)
def test_bad_input_is_named(X, error, message):
    with pytest.raises(error, match=message):
        fitted(X)


def test_later_rows_must_fit_the_schema():
    _, schema = fitted(np.ones((2, 2)))
    with pytest.raises(ValueError, match="X has 3 features, but gpuforest is expecting 2"):
        later(np.ones((1, 3)), schema)
    with pytest.raises(ValueError, match="Column 1: Row 1 holds 'many', which is not a number"):
        later([[1, 2], [3, "many"]], schema)
    with pytest.raises(ValueError, match="Column 0 holds infinity in row 0"):
        later([[np.inf, 2]], schema)

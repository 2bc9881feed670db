"""Dicts, Series and frames of one row are read as the same rows of a longer frame."""

from collections import OrderedDict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from gpuforest.inputs.lone_row import read_lone_row
from tests.inputs.reading import column, fitted, later

TOKYO = ZoneInfo("Asia/Tokyo")
DAYS = pd.date_range("2020-01-01", periods=3)
TRAINING = {
    "numbers": column([0.5, 1, 2]),
    "keys": column([2**60, 2**60 + 1, 2**60 + 3]),
    "words": column(["Paris", "Rome", "007"]),
    "codes": column([1, 7, 2**60 + 1], "category"),
    "empty": column([None] * 3, "category"),
    "days": column(DAYS),
    "zoned": column(DAYS.tz_localize(TOKYO)),
    "nanoseconds": column(pd.to_datetime([10**18, 10**18 + 1, 10**18 + 3])),
    "durations": column(pd.to_timedelta([1, 2, 3], "s")),
}
CELLS = [
    *(0.1, 7, 7.0, True, 2**60 + 1, np.float32(0.1), np.int8(7), Decimal("0.1"), np.inf),
    *(None, np.nan, pd.NA, pd.NaT, [1], "", "NA", "1,5", "7", "Paris", "paris ", "Oslo"),
    *("2021-02-03", "2021-02-03 04:05:06.7", "2021-02-30", "2021-02-03T04:05Z", "3/2/21", "1:30"),
    *(date(1950, 2, 3), datetime(1950, 2, 3, 4, 5, 6, 7), datetime(2021, 2, 3, 4, tzinfo=UTC)),
    datetime(2021, 2, 3, 4, 5, 6, 700_001, TOKYO),
    datetime(2021, 2, 3, 23, tzinfo=ZoneInfo("America/St_Johns")),
    *(pd.Timestamp(10**18 + 999), pd.Timestamp("2021-02-03 04:05"), np.datetime64("2021-02-03")),
    *(timedelta(-1, 2, 3), pd.Timedelta(1001), pd.Timedelta(-1500, "ms")),
]


def outcome(X, schema):
    try:
        return repr(float(later(X, schema)[0, 0]))
    except (ValueError, TypeError) as error:
        return repr(error)


@pytest.mark.parametrize("name", TRAINING)
def test_a_cell_gives_the_number_or_error_that_it_gives_in_a_longer_frame(name):
    _, schema = fitted(TRAINING[name])
    for cell in CELLS:
        record = {"extra": "x", "c": cell}
        frame = pd.DataFrame([record] * 2)
        expected = outcome(frame, schema)
        for X in record, [record], [record] * 2, OrderedDict(record), pd.Series(record), frame[:1]:
            assert outcome(X, schema) == expected, (cell, X)
        if cell is not pd.NA and cell is not pd.NaT:
            polars = pl.from_pandas(frame)
            assert outcome(polars[:1], schema) == outcome(polars, schema), cell


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(80) < 0.2, np.nan, rng.random(80)),
            "town": rng.choice(["Paris", "Rome", "Oslo"], 80),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 80), "D"),
            "rooms": rng.integers(1, 6, 80),
        }
    )
    return X, X["rooms"] + (X["town"] == "Rome") + rng.random(80)


def test_the_usual_rows_take_the_shortcut(table):
    X, _ = table
    floats, schema = fitted(X)
    record = X.iloc[3].to_dict()
    spelt = {"note": "", **dict(reversed(record.items())), "day": record["day"].isoformat()}
    polars = pl.from_pandas(X).cast({"day": pl.Datetime("us")})  # pandas 2 gives nanoseconds
    for row in record, [record], spelt, X.iloc[3], X[3:4], polars[3]:
        assert_array_equal(read_lone_row(row, schema).X, floats[3:4])


@pytest.mark.parametrize(
    ("kind", "methods"),
    [
        ("RandomForestRegressor", ["predict", "apply", "shap_values", "encode"]),
        ("IsolationForest", ["score_samples", "predict"]),
    ],
)
def test_methods_take_records(table, kind, methods, device):
    X, y = table
    forest = getattr(gpuforest, kind)(n_estimators=3, random_state=0, device="cpu").fit(X, y)
    for method in methods:
        ask, records = getattr(forest.set_params(device=device), method), X.to_dict("records")
        expected = ask(X[:3])
        assert_array_equal(ask(records[:3]), expected)
        for row in records[0], X.iloc[0]:
            assert_array_equal(ask(row), ask(X[:1]))


def test_a_key_that_some_records_lack_is_missing_there():
    floats, schema = fitted([{"a": 1, "b": "x"}, {"b": "y"}])
    assert schema.names == ("a", "b")
    assert_array_equal(floats, [[1, 0], [np.nan, 1]])
    assert_array_equal(later([{"b": "y"}, {"a": 2}], schema), [[np.nan, 1], [2, np.nan]])


def test_a_missing_category_among_booleans_stays_missing():
    X = pd.DataFrame({"a": pd.Categorical([None, True, False]), "b": [True, False, True]})
    floats, schema = fitted(X)
    assert_array_equal(later(X[:1], schema), floats[:1])


def test_after_a_fit_on_an_array_the_cells_go_by_position():
    _, schema = fitted(np.zeros((2, 2)))
    for row in {"b": 1, "a": 2}, pd.Series([1, 2]), pd.DataFrame([[1, 2]]):
        assert_array_equal(later(row, schema), [[1, 2]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": 1}, "lacks 1 of the columns seen when fitting: 'b'"),
        ([{"a": 1, "b": 2}, [1, 2]], "Row 1 of X is a list, but row 0 is a dict"),
        (pd.Series([1, 2, 3]), "Expected 2D array"),
        (pd.Series([1, 2, 3], ["a", "b", "a"]), "two cells named 'a'"),
        ({"a": [1, 2], "b": [3, 4]}, "Column 'a': Row 0 holds a list"),
    ],
)
def test_bad_records_are_refused(X, message):
    _, schema = fitted(pd.DataFrame({"a": [1], "b": [2]}))
    with pytest.raises((ValueError, TypeError), match=message):
        later(X, schema)

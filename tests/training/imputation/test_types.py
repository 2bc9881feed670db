"""A filled table keeps its types. Each column has two values, which `key` gives away."""

import enum
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from gpuforest import ForestImputer

KEY = [0, 1] * 15
DAYS = date(2021, 3, 4), date(2024, 12, 25)
MOMENTS = datetime(2021, 3, 4, 5, 6, 7), datetime(2024, 7, 25, 23, 0, 1)
ZONED = tuple(one.replace(tzinfo=UTC) for one in MOMENTS)
SPANS = timedelta(seconds=90), timedelta(days=3)
CLOCKS = time(8, 30), time(17, 0, 5)
MONEY = Decimal("0.10"), Decimal("12.35")
HUGE = 2**62 + 1, 2**62 + 3
WORDS = "small", "large"


class Size(enum.Enum):
    SMALL, LARGE = WORDS


def cells(pair, gaps=False):
    return [None, None, *pair * 14] if gaps else [*pair * 15]


def imputer(**settings):
    return ForestImputer(10, random_state=0, **settings)


PANDAS = [
    ((0.5, 2.0), "float32"),
    ((0.5, 2.0), "Float64"),
    ((0.5, 2.0), "Sparse[float64]"),
    ((-3, 100), "Int8"),
    (HUGE, "UInt64"),
    ((True, False), "boolean"),
    (WORDS, "string"),
    (WORDS, "string[pyarrow]"),
    (WORDS, pd.CategoricalDtype(["unused", *WORDS], ordered=True)),
    ((7, 11), "category"),
    (MOMENTS, "category"),
    (tuple(pd.interval_range(0, 2)), "category"),
    (MOMENTS, "datetime64[s]"),
    (ZONED, "datetime64[ns, Europe/Paris]"),
    (("2021-03", "2024-12"), "period[M]"),
    (SPANS, "timedelta64[ms]"),
    (DAYS, "date32[pyarrow]"),
    (("$1,200.50", "$3.25"), "string"),
    (("25/12/2024", "04/03/2021"), "string"),
    *((pair, object) for pair in (WORDS, DAYS, MOMENTS, ZONED, SPANS, CLOCKS, tuple(Size))),
    *((pair, object) for pair in ((True, False), (1, 5), (1.0, 2.5), (b"a", b"b"), MONEY)),
]


@pytest.mark.parametrize(("pair", "dtype"), PANDAS, ids=str)
def test_pandas(pair, dtype):
    def frame(gaps):
        column = pd.Series(cells(pair, gaps), dtype=dtype)
        return pd.DataFrame({"key": KEY, 5: column}).set_axis(["same"] * 30)

    filled = imputer().fit_transform(frame(True))
    assert_frame_equal(filled, frame(False), check_exact=True)
    assert list(map(type, filled[5][:2])) == list(map(type, frame(False)[5][:2]))


SHARED = [
    ((0.5, 2.0), pl.Float32, pa.float32()),
    ((3, 200), pl.UInt8, pa.uint8()),
    (HUGE, pl.Int64, pa.int64()),
    ((True, False), pl.Boolean, pa.bool_()),
    (MONEY, pl.Decimal(6, 2), pa.decimal128(6, 2)),
    (WORDS, pl.String, pa.large_string()),
    (WORDS, pl.Categorical, pa.dictionary(pa.int8(), pa.string())),
    (WORDS, pl.Enum(WORDS), pa.dictionary(pa.int32(), pa.string(), ordered=True)),
    (DAYS, pl.Date, pa.date32()),
    (MOMENTS, pl.Datetime("ms"), pa.timestamp("s")),
    (ZONED, pl.Datetime("ns", "Asia/Tokyo"), pa.timestamp("ns", "Asia/Tokyo")),
    (SPANS, pl.Duration("ms"), pa.duration("s")),
    (CLOCKS, pl.Time, pa.time32("s")),
]


@pytest.mark.parametrize(("pair", "polars_type", "arrow_type"), SHARED, ids=str)
def test_polars_and_arrow(pair, polars_type, arrow_type):
    def in_polars(gaps):
        return pl.DataFrame({"key": KEY, "*": pl.Series(cells(pair, gaps)).cast(polars_type)})

    def in_arrow(gaps):
        return pa.table({"key": KEY, "*": pa.array(cells(pair, gaps), arrow_type)})

    for make in in_polars, in_arrow:
        fitted, expected = imputer().fit(make(True)), make(False)
        filled = fitted.transform(make(True))
        assert filled.schema == expected.schema
        assert filled.equals(expected)
        assert fitted.transform(make(True)[1:2]).schema == expected.schema


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("nothing", [None, np.nan])
@pytest.mark.parametrize("pair", [WORDS, MOMENTS, (1.5, 2.5)], ids=str)
def test_a_single_row_gets_the_training_type_where_it_has_none(make, nothing, pair):
    fitted = imputer().fit(make({"key": KEY, "x": cells(pair)}))
    filled = fitted.transform(make({"key": [1], "x": [nothing]}))
    assert pa.table(filled)["x"].to_pylist() == [pair[1]]


def test_an_unknown_category_is_no_gap_and_a_type_may_lack_the_guess():
    fitted = imputer().fit(pd.DataFrame({"key": KEY, "x": cells(WORDS)}))
    new = {"key": [0, 1], "x": ["huge", None]}
    tables = pd.DataFrame(new), pd.DataFrame(new).astype({"x": "category"})
    for table in (*tables, pl.DataFrame(new).cast({"x": pl.Enum(["huge"])})):
        assert list(fitted.transform(table)["x"]) == ["huge", "large"]
    coded = imputer(categorical_features=[1]).fit(np.column_stack([KEY, cells((2.5, 40))]))
    assert_array_equal(coded.transform([[0, 7], [1, np.nan]]), [[0, 7], [1, 40]])


def test_whole_numbers_and_days_are_rounded_and_marks_in_text_are_gaps():
    days = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05", None])
    X = pd.DataFrame(
        {"n": pd.array([1, 2, 2, None]), "day": days, "text": ["1,5", "2,5", "9", "?"]}
    )
    last = ForestImputer(max_samples=1, n_estimators=3000, random_state=0).fit_transform(X).iloc[-1]
    assert last.tolist() == [2, pd.Timestamp("2020-01-03"), "2,5"]


@pytest.mark.parametrize("dtype", [np.float32, object, str])
def test_arrays(dtype):
    X, expected = (np.array([KEY, cells((0.5, 1234.25), g)], dtype).T for g in (True, False))
    filled = imputer().fit_transform(X)
    assert filled.dtype == expected.dtype
    assert_array_equal(filled, expected)


def test_a_masked_array_has_its_gaps_under_the_mask():
    X = np.ma.masked_less(np.array([KEY, [-1, -1, *cells((4, 8))[2:]]]).T, 0)
    assert_array_equal(imputer().fit_transform(X)[:2], [[0, 4], [1, 8]])

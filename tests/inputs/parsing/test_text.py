"""Text that spells numbers or dates is read as those, and text that does not stays categories."""

from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from tests.inputs.reading import column, fitted, later

NAN = np.nan
AMOUNTS = [str(i / 4) for i in range(100)]
TOKYO = pd.date_range("2024-01-01", periods=3, freq="7h", tz="Asia/Tokyo")


def seconds(*days):
    return np.array(days, "M8[s]").astype(float)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("mark", ["?", "", " NA ", "n/a", "-", "#DIV/0!", None])
def test_numbers_with_a_missing_mark_are_numbers(make, mark):
    floats, schema = fitted(make({"c": [mark, *AMOUNTS]}))
    assert_array_equal(floats[:, 0], [NAN, *np.arange(100) / 4])
    assert not schema.special


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2"], [1.5, 2]),
        (["1.234", "7"], [1.234, 7]),
        (["1,200", "950"], [1200, 950]),
        (["$1,234.50", "($3)"], [1234.5, -3]),
        (["True", "false"], [1, 0]),
        ([1.234, "1,5"], [1.234, 1.5]),
        (["9:30", "26:00:01"], [34200, 93601]),
        (["2024-01-31", "2024-02-01T12:00"], seconds("2024-01-31", "2024-02-01T12")),
        (["25/12/2024", "01/02/2024"], seconds("2024-12-25", "2024-02-01")),
        (["3 Feb 2024", "March 2024"], seconds("2024-02-03", "2024-03-01")),
        ([date(2024, 1, 31), "?"], [*seconds("2024-01-31"), NAN]),
    ],
)
def test_text_gives_the_values_that_it_spells(cells, values):
    floats, schema = fitted(column(cells))
    assert_array_equal(floats[:, 0], values)
    assert_array_equal(later(column(cells), schema), floats)


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["4WD", "2WD", "FWD"],
        ["10A", "10B"],
        ["8 yrs", "12 yrs"],
        ["1", "2", "3", "4+"],
        ["1", "X", "2"],
        ["2011-12", "2012-13", "2010-11"],
        ["Marketing 2020", "Decor 2021"],
        ["1.2.10", "1.3.11"],
    ],
)
def test_codes_and_labels_with_digits_stay_categories(cells):
    assert set(fitted(column(cells * 20))[1].column(0).levels) == set(cells)


def test_declared_categories_stay_categories():
    X = column(AMOUNTS)
    assert fitted(X.astype("category"))[1].n_levels[0] == 100
    assert fitted(X, ["c"])[1].n_levels[0] == 100


def test_one_error_names_every_column_with_stray_text_and_the_way_out():
    days = [*pd.date_range("2024", periods=100).astype(str), "soon"]
    X = pd.DataFrame({"a": ["about 9", *AMOUNTS], "fine": "x", "b": [*AMOUNTS, "<5"], "d": days})
    named = r"'a': Row 0 holds 'about 9'.*'b': Row 100 holds '<5'.*'d': Row 100 holds 'soon'"
    with pytest.raises(ValueError, match=named + ".*categorical_features"):
        fitted(X)


@pytest.mark.parametrize(
    ("cell", "meanings"), [("1,234", "1234 or 1.234"), ("01/02/2024", "2024-02-01 or 2024-01-02")]
)
def test_a_cell_with_two_meanings_is_refused(cell, meanings):
    with pytest.raises(ValueError, match=f"Column 'c'.*may be {meanings}"):
        fitted(column([cell]))


def test_dates_and_their_text_are_interchangeable():
    days = column(pd.date_range("2020", periods=40))
    floats, schema = fitted(days)
    assert_array_equal(later(days.astype(str), schema), floats)
    assert_array_equal(later(days, fitted(days.astype(str))[1]), floats)


def test_long_numbers_in_text_stay_apart():
    floats, schema = fitted(column([str(2**70 + 1), str(2**70)]))
    assert_array_equal(floats[:, 0], [1, 0])
    assert_array_equal(later(column([2**70]), schema), [[0]])


def test_a_saved_model_reads_by_the_conventions_of_its_training_table(tmp_path):
    X = pd.DataFrame({"x": ["1,5", "2"], "day": ["12/25/2024", "01/02/2024"], "t": TOKYO[:2]})
    forest = gpuforest.RandomForestRegressor(1).fit(X, [0, 1])
    forest.save(tmp_path / "m")
    loaded = gpuforest.load(tmp_path / "m")
    new = pd.DataFrame({"x": ["1.234"], "day": ["03/04/25"], "t": TOKYO[:1]})
    assert_array_equal(loaded.encode(new)[0, :2], np.float32([1234, *seconds("2025-03-04")]))
    with pytest.raises(ValueError, match="no time zone"):
        loaded.predict(new.assign(t=TOKYO[:1].tz_localize(None)))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_float_is_not_read_by_the_decimal_mark_of_text(dtype):
    _, schema = fitted(column(["1,5", "2"]))
    assert_array_equal(later(column([1.234, "?"], dtype), schema)[:, 0], [1.234, NAN])
    assert_array_equal(later(column([1.234], dtype), schema), [[1.234]])


def test_columns_may_differ_in_their_conventions():
    _, schema = fitted(pd.DataFrame({"a": ["1,5"], "b": ["1.5"]}))
    new = pd.DataFrame({"a": ["1,234"], "b": ["1,234"]})
    assert_array_equal(later(new, schema), [[1.234, 1234]])


@pytest.mark.parametrize(("first", "last"), [(-80, -20), (-97, -40), (-95, -2), (-5, 25), (-9, 5)])
def test_training_years_of_two_digits_stay_in_one_run(first, last):
    years = date.today().year + np.arange(first, last + 1)
    floats, _ = fitted(column([f"31/01/{year % 100:02}" for year in years]))
    assert_array_equal(floats[:, 0], seconds(*(f"{year}-01-31" for year in years)))


def test_a_later_year_of_two_digits_lies_near_the_training_years_or_is_refused():
    _, schema = fitted(column(["1945-01-01", "1999-01-01"]))
    found = later(column(["31/01/55", "31/01/03"]), schema)[:, 0]
    assert_array_equal(found, seconds("1955-01-31", "2003-01-31"))
    _, schema = fitted(column(["1900-01-01", "2020-01-01"]))
    with pytest.raises(ValueError, match=r"'31/01/15'.*two centuries.*four digits"):
        later(column(["31/01/15"]), schema)


@pytest.mark.parametrize("dtype", [None, object, str])
def test_a_zone_can_be_changed_but_not_dropped_or_added(dtype):
    zoned, naive = column(TOKYO, dtype), column(TOKYO.tz_localize(None), dtype)
    floats, schema = fitted(zoned)
    assert_array_equal(later(column(TOKYO.tz_convert("UTC"), dtype), schema), floats)
    with pytest.raises(ValueError, match="Column 'c': It has times with no time zone"):
        later(naive, schema)
    with pytest.raises(ValueError, match="Column 'c': It has times with a time zone"):
        later(zoned, fitted(naive)[1])


def test_a_category_of_times_keeps_its_zone():
    noon = datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=9)))
    _, schema = fitted(column([noon]), ["c"])
    with pytest.raises(ValueError, match="no time zone"):
        later(column([noon.replace(tzinfo=None)]), schema)


def test_many_cells_of_mixed_shapes_read_as_each_does_alone():
    cents = np.random.default_rng(0).integers(-(10**8), 10**8, 600)
    spellings = ["{:,.2f}", "$ {:.2f}", "{:.10E}"]
    cells = [spellings[i % 3].format(cent / 100) for i, cent in enumerate(cents)]
    cells[::7] = [f"({cell[1:]})" if cell[0] == "-" else cell for cell in cells[::7]]
    assert_array_equal(fitted(column(cells))[0][:, 0], cents / 100)
    times = pd.date_range("2020", periods=600, freq="1001min")
    spellings = ["%d/%m/%Y %H:%M", "%a, %d %b %Y %I:%M %p", "%Y-%m-%dT%H:%M"]
    cells = [time.strftime(spellings[i % 3]) for i, time in enumerate(times)]
    assert_array_equal(fitted(column(cells))[0], fitted(column(times))[0])
    with pytest.raises(ValueError, match="Row 600 holds"):
        fitted(column([*cells, "1\x002"]))

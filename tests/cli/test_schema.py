"""A model reads later files as it read its training table, and as Python does."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuforest

X = np.arange(60) * 1.5 + 1
FIT = "fit t.csv --target y --model m --trees 10 --seed 0"
PREDICT = "predict m n.csv --output o.csv"


def write(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def predicted(cli, **columns):
    write("n.csv", **columns, note="a")
    cli(PREDICT)
    return pd.read_csv("o.csv").prediction.to_numpy()


def test_a_missing_mark_matches_as_a_number_and_is_saved(cli):
    marked = np.arange(60) < 20
    write(x=np.where(marked, -999, X), y=np.r_[X[:-1], -999] + 500 * marked)
    assert "1 row with a missing target" in cli(f"{FIT} --missing -999").err
    found = predicted(cli, x=["-999", "-999.00", "", "-998"])
    assert found[0] == found[1] == found[2] > 500
    assert found[3] < X[30]
    in_python = gpuforest.load("m").predict(pd.DataFrame({"x": [-999, -998]}))
    assert in_python == pytest.approx(found[2:])


def test_a_numeric_mark_leaves_na_missing_among_labels(cli):
    write(x=X, y=["low", "high", "NA", "-999.0"] * 15)
    cli(f"{FIT} --missing -999")
    assert list(gpuforest.load("m").classes_) == ["high", "low"]


def test_dates_saved_as_counts_of_days_get_their_way_out(cli, refused):
    write(day=pd.date_range("2022", periods=60), y=X)
    cli(FIT)
    write("n.csv", day=[44802])
    assert re.search("'44802' is not a date.*format the column as dates", refused(PREDICT))


def test_the_decimal_mark_and_the_date_order_are_saved(cli):
    days = [f"{month:02}/01/2024" for month in range(1, 11)]
    write(x=[f"{i}.500" for i in range(1, 11)], day=days, y=range(10))
    cli(f"{FIT} --decimal comma --date-order mdy")
    meant = pd.DataFrame({"x": [9500], "day": pd.to_datetime(["2024-09-02"])})
    expected = gpuforest.load("m").predict(meant)
    assert expected[0] > 6
    assert predicted(cli, x=["9.500"], day=["09/02/2024"]) == pytest.approx(expected)
    assert gpuforest.load("m").predict(pd.read_csv("n.csv", dtype=str)) == expected


@pytest.mark.parametrize("fitter", ["python", "command line"])
def test_python_and_the_command_line_predict_alike(cli, fitter):
    write(
        town=["Paris ", "Rome", "paris"] * 20,
        zip=["02134", "10001"] * 30,
        size=["?", *X[1:]],
        day=pd.date_range("2020", periods=60).strftime("%d/%m/%Y"),
        y=X + [0, 50, 0] * 20,
    )
    table = pd.read_csv("t.csv", dtype={"zip": str})
    if fitter == "python":
        gpuforest.RandomForestRegressor(10).fit(table.drop(columns="y"), table.y).save("m")
    else:
        cli(FIT)
    forest = gpuforest.load("m")
    assert_array_equal(forest.is_categorical_, [True, True, False, False])
    assert predicted(cli, **table) == pytest.approx(forest.predict(pd.read_csv("t.csv")))


def test_a_model_with_numbers_for_names_finds_its_columns(cli):
    table = pd.DataFrame({2023: X, 2024: -X})
    forest = gpuforest.RandomForestRegressor(3).fit(table, X)
    forest.save("m")
    assert predicted(cli, **{"2024": -X, "2023": X}) == pytest.approx(forest.predict(table))


def test_codes_in_place_of_categories_are_refused(cli, refused):
    write(town=["Paris", "Rome"] * 30, y=X)
    cli(FIT)
    write("n.csv", town=[0, 1])
    assert "column 'town': It holds numbers" in refused(PREDICT)


def test_a_dropped_time_zone_is_refused(cli, refused):
    write(t=pd.date_range("2024", periods=60, freq="h", tz="Asia/Tokyo"), y=X)
    cli(FIT)
    assert predicted(cli, t=["2023-12-31T15:00Z"])[0] < X[5]
    write("n.csv", t=["2024-01-01 00:00"])
    assert "column 't': It has times with no time zone" in refused(PREDICT)


def test_a_year_of_two_digits_lies_near_the_training_years(cli):
    write(born=[f"{year}-01-31" for year in range(1940, 2000)], y=X)
    cli(FIT)
    short, full = predicted(cli, born=["31/01/55", "1955-01-31"])
    assert short == full < X[20]


def test_every_unreadable_column_is_named_at_once(refused):
    write(engine=["about 9", *X[1:]], power=[*X[1:], "unknown"], y=X)
    assert re.search("row 2, column 'engine'.*row 61, column 'power'.*--categ", refused(FIT))


@pytest.mark.parametrize("labels", [["4WD", "2WD", "FWD"], ["8 yrs", "12 yrs"], ["01", "1", "001"]])
def test_labels_may_start_with_a_digit(cli, labels):
    write(c=labels * 20, y=np.tile(np.arange(len(labels)) + 0.5, 20))
    cli(FIT)
    assert_array_equal(predicted(cli, c=labels), np.arange(len(labels)) + 0.5)


def test_a_target_of_codes_is_a_classification(cli):
    write(x=X, y=["010", "250", "786"] * 20)
    cli(FIT)
    assert list(gpuforest.load("m").classes_) == ["010", "250", "786"]


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        (["a,1,2.5", "b,-4,1", "c,2,7", "Total,9,9"], 5),
        (["a,1,2.5", "b,4,1", "North total,5,3.5", "c,2,7", "d,1,1", "South total,3,8"], 4),
        (["Grand Total,7,10.5", "a,1,2.5", "b,4,1", "c,2,7"], 2),
        ([*(f"a,{i},{i}.5" for i in range(10)), ",45,50"], 12),
    ],
)
def test_a_row_of_totals_is_refused(refused, rows, row):
    Path("t.csv").write_text("\n".join(["name,x,y", *rows]))
    assert re.search(f"row {row}, .*totals row", refused(FIT))


def test_ordinary_rows_are_not_taken_for_totals(cli):
    write(claims=[1] * 5 + [0] * 54 + [5], loss=["total", "partial"] * 30, y=X)
    assert "60 rows" in cli(FIT).out

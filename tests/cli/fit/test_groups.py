"""Columns that say which rows these are, and not what they are like: groups and row numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from tests.cli.fit.test_fit import section
from tests.cli.samples import as_rows, save_workbook

FIT = "fit t.csv --target y --model m --trees 30 --seed 3"


def visits():
    """Height identifies a patient, and says nothing of another patient's y."""
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    height, y = rng.normal(size=(2, 60))[:, patient] + rng.normal(0, 1e-3, (2, 300))
    names = [f"p{i}" for i in patient]
    return pd.DataFrame({"patient": names, "height": height.round(5), "y": y.round(5)})


def first_score(out):
    return float(section(out, "Scores")[0][2])


def test_groups_keep_the_score_honest_and_give_python_s_forest(cli):
    table = visits()
    table.to_csv("t.csv", index=False)
    assert first_score(cli(f"{FIT} --ignore patient").out) > 0.8
    assert first_score(cli(f"{FIT} --groups Patient --report r.html").out) < 0
    expected = gpuforest.RandomForestRegressor(30, random_state=3)
    expected.fit(table[["height"]], table["y"], groups=table["patient"])
    assert_array_equal(gpuforest.load("m").predict(table), expected.predict(table))
    table[["height"]].to_csv("new.csv", index=False)
    cli("predict m new.csv --output out.csv")


@pytest.mark.parametrize("kind", ["spellings", "numbers", "dates"])
def test_groups_of_any_kind_follow_the_rows_that_have_a_target(cli, kind):
    table = visits().astype(object)
    number = table["patient"].str[1:].astype(int)
    table["patient"] = {
        "spellings": table["patient"].mask(table.index % 5 == 1, table["patient"].str.upper()),
        "numbers": number,
        "dates": pd.Timestamp("2020-01-01") + pd.to_timedelta(number, "D"),
    }[kind].astype(object)
    table.loc[7, ["patient", "y"]] = None
    save_workbook("t.xlsx", data=as_rows(table))
    cli(f"{FIT.replace('csv', 'xlsx')} --groups patient")
    kept = visits().drop(7)
    expected = gpuforest.RandomForestRegressor(30, random_state=3)
    expected.fit(kept[["height"]], kept["y"], groups=kept["patient"])
    assert_array_equal(gpuforest.load("m").predict(kept), expected.predict(kept))


def test_unusable_groups_get_their_cause(cli, refused):
    table = visits().assign(site="north")
    table.loc[[4, 9], "patient"] = "NA"
    table.to_csv("t.csv", index=False)
    assert "missing in 2 rows, such as row 6" in refused(f"{FIT} --groups patient")
    assert "'north' in every row" in refused(f"{FIT} --groups site")
    assert "names the target" in refused(f"{FIT} --groups Y")
    assert "Did you mean 'patient'" in refused(f"{FIT} --groups patent")
    cli(f"{FIT} --groups patient --missing ''")


def test_a_test_table_with_the_same_groups_is_pointed_out(cli):
    table, command = visits(), f"{FIT} --groups patient --test test.csv"
    table[:202].to_csv("t.csv", index=False)
    table[202:].to_csv("test.csv", index=False)
    assert "3 rows from groups of the training table: 'p40'" in cli(command).err
    for test in (table[205:], table[202:].drop(columns="patient")):
        test.to_csv("test.csv", index=False)
        assert not cli(command).err


def sorted_by_target(name, keys):
    noise = np.random.default_rng(0).normal(size=200)
    pd.DataFrame({name: keys, "x": noise, "y": np.repeat(["a", "b"], 100)}).to_csv(
        "t.csv", index=False
    )


@pytest.mark.parametrize("name", ["ID", "rownames", "Unnamed: 0", "PassengerId", "order_id", "No."])
def test_row_numbers_do_not_give_the_answer_away(cli, name):
    sorted_by_target(name, np.arange(200) * 3 + 1001)
    out, err = cli(FIT)
    assert "left out" in err
    assert first_score(out) < 0.65


def test_a_rising_key_may_start_with_letters(cli):
    sorted_by_target("id", [f"P-{i:03}" for i in range(200)])
    cli(FIT)
    assert list(gpuforest.load("m").feature_names_in_) == ["x"]


@pytest.mark.parametrize(
    ("name", "keys"), [("day", range(200)), ("paid", range(200)), ("id", np.arange(200) // 10)]
)
def test_other_rising_columns_are_used(cli, name, keys):
    sorted_by_target(name, keys)
    assert first_score(cli(FIT).out) > 0.95

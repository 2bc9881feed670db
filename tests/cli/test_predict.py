"""`predict` copies its input and adds what the model predicts in Python."""

import pickle
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

import gpuforest
from tests.cli.samples import as_rows, graded, houses, read_rows, save_workbook

NEW = houses(12, seed=1).drop(columns="price")
RISKY = ["=1+1", "@SUM(A1)", "-2+cmd|'x'!A1", "{=A1}", "https://example.org", "<r><t>x</t></r>"]


def save_model(X, y, kind=gpuforest.RandomForestRegressor, **parameters):
    forest = kind(10, random_state=0, **parameters).fit(X, y)
    forest.save("m")
    return forest


@pytest.fixture
def forest():
    train = houses()
    return save_model(train.drop(columns="price"), train["price"])


def predictions(path="out.csv"):
    return [float(row[-1]) for row in read_rows(path)[1:]]


def sheet_rows(path="out.xlsx"):
    return list(openpyxl.load_workbook(path).active.iter_rows())


def test_every_cell_of_a_text_file_comes_back_as_it_was(cli, forest):
    notes = ["007", " padded ", "NA", "", 'a "b", c', "two\r\nlines", "1e3", "1.50", "+49 30", "é"]
    new = NEW.assign(note=np.resize(notes, 12), rooms=NEW["rooms"].map("{:03}".format))
    new = new.iloc[:, ::-1].rename(columns={"floor_area": "Floor Area "})
    new.insert(0, "note", "twice", allow_duplicates=True)
    new.to_csv("new.csv")
    cli("predict m new.csv --output out.csv")
    rows = read_rows("out.csv")
    assert [row[:-1] for row in rows] == read_rows("new.csv")
    assert rows[0][-1] == "prediction"
    assert_array_equal(predictions(), forest.predict(NEW))


def test_the_output_keeps_the_separator_the_decimal_comma_and_the_mark(cli):
    forest = save_model(NEW, NEW["slope"])
    NEW.to_csv("new.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    cli("predict m new.csv --output out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbffloor_area;")
    out = pl.read_csv("out.csv", separator=";", decimal_comma=True)
    assert_array_equal(out["prediction"], forest.predict(NEW))


def test_empty_rows_are_left_out_with_a_note(cli, forest):
    Path("new.csv").write_text("Title\n" + NEW.to_csv(index=False).replace("\n", "\n,,\n", 3))
    assert "2 empty rows" in cli("predict m new.csv --output out.csv").err
    assert_array_equal(predictions(), forest.predict(NEW))


def test_a_row_of_units_is_predicted_with_a_note(cli, forest):
    Path("new.csv").write_text(NEW.to_csv(index=False).replace("\n", "\n-,-,-,,,\n", 1))
    _, err = cli("predict m new.csv --output out.csv")
    assert "1 row with no value in any of the model's columns, such as row 2" in err
    assert_array_equal(predictions()[1:], forest.predict(NEW))


@pytest.mark.parametrize("output", ["csv", "tsv", "parquet", "xlsx"])
@pytest.mark.parametrize("source", ["csv", "parquet", "xlsx"])
def test_any_format_converts_to_any_other(cli, forest, source, output):
    new = NEW.assign(zip=np.resize(["01234", "98765"], 12), card="4111111111111111123")
    new.to_csv("new.csv", index=False)
    new.to_parquet("new.parquet")
    save_workbook(Path("new.xlsx"), data=as_rows(new))
    cli(f"predict m new.{source} --output out.{output}")
    if output == "parquet":
        out = pd.read_parquet("out.parquet")
    elif output == "xlsx":
        header, *rows = ([cell.value for cell in row] for row in sheet_rows())
        out = pd.DataFrame(rows, columns=header)
    else:
        separator = "," if output == "csv" else "\t"
        out = pd.read_csv(f"out.{output}", sep=separator, dtype={"zip": str, "card": str})
    assert list(out) == [*new, "prediction"]
    for name in ["floor_area", "rooms", "slope", "town", "zip", "card"]:
        assert out[name].tolist() == new[name].tolist()
    assert pd.to_datetime(out["listed"]).dt.date.tolist() == new["listed"].tolist()
    assert out["prediction"].to_numpy() == pytest.approx(forest.predict(NEW), rel=1e-14)


def test_parquet_keeps_its_types_and_its_empty_rows(cli, refused, forest):
    new = pl.from_pandas(NEW).with_columns(
        pl.col("listed").cast(pl.Datetime("ns", "UTC")),
        pl.col("town").cast(pl.Categorical),
        tags=pl.lit([1, 2]),
    )
    new = pl.concat([new, new.clear(1)])
    new.write_parquet("new.parquet")
    cli("predict m new.parquet --output out.parquet")
    expected = new.with_columns(prediction=forest.predict(new))
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)
    assert "'tags' holds List" in refused("predict m new.parquet --output out.csv")


def test_a_workbook_keeps_the_type_of_each_cell(cli, forest):
    mixed = [7, "007", 0.1234567890123, True, datetime(2024, 1, 2, 3, 4), None] * 2
    save_workbook(Path("new.xlsx"), data=as_rows(NEW.assign(mixed=pd.Series(mixed, dtype=object))))
    cli("predict m new.xlsx --output out.xlsx")
    assert [repr(row[-2].value) for row in sheet_rows()[1:]] == list(map(repr, mixed))


def test_columns_are_read_as_the_model_knows_them(cli):
    train = pd.DataFrame({"code": ["007", "12", "A1", "NA"] * 20, "size": np.arange(80.0)})
    forest = save_model(train, [0, 10, 20, 30] * 20)
    Path("new.csv").write_text("code,size\n007,\n7,\n12.0,\nNA,\n")  # digits, and no value at all
    assert not cli("predict m new.csv --output out.csv").err
    known = pd.DataFrame({"code": ["007", "007", "12", "NA"], "size": np.nan})
    assert_array_equal(predictions(), forest.predict(known))
    assert len(set(predictions())) == 3


def test_a_level_in_another_case_is_known_and_a_new_one_is_reported(cli, forest):
    towns = ["Bern", *NEW["town"][1:]]
    NEW.assign(town=[town.upper() for town in towns]).to_csv("new.csv", index=False)
    _, err = cli("predict m new.csv --output out.csv")
    assert "column 'town': 1 row" in err
    assert "'BERN'" in err
    assert_array_equal(predictions(), forest.predict(NEW.assign(town=towns)))


@pytest.mark.parametrize(("name", "cell"), [("rooms", "many"), ("listed", "45000")])
def test_a_cell_of_another_kind_is_refused(refused, forest, name, cell):
    NEW.assign(**{name: cell}).to_csv("new.csv", index=False)
    line = refused("predict m new.csv --output out.csv")
    assert f"row 2, column '{name}': '{cell}' is not a" in line


def test_probabilities_get_a_column_each(cli, refused):
    train = graded()
    forest = save_model(train[list(NEW)], train["grade"], gpuforest.RandomForestClassifier)
    NEW.assign(prediction="old").to_csv("new.csv", index=False)
    assert "--column" in refused("predict m new.csv --output out.csv")
    cli("predict m new.csv --output out.parquet --probabilities --column guess")
    out = pd.read_parquet("out.parquet")
    assert list(out)[-5:] == ["prediction", "guess", "guess_low", "guess_mid", "guess_top"]
    assert_array_equal(out["guess"], forest.predict(NEW))
    assert_array_equal(out.iloc[:, -3:], forest.predict_proba(NEW))


def test_a_model_without_names_takes_columns_by_position(cli, refused):
    X = np.random.default_rng(0).random((30, 3))
    forest = save_model(X, X[:, :2])
    np.savetxt("bare.csv", X, delimiter=",")
    assert "starts with numbers" in refused("predict m bare.csv --output out.csv")
    pd.DataFrame(X[:, :2]).to_csv("narrow.csv", index=False)
    assert "exactly its 3 columns" in refused("predict m narrow.csv --output out.csv")
    pd.DataFrame(X).to_csv("new.csv", index=False)
    cli("predict m new.csv --output out.parquet")
    out = pd.read_parquet("out.parquet")
    assert_array_equal(out[["prediction_1", "prediction_2"]], forest.predict(X))


@pytest.fixture
def risky():
    save_model(NEW, ["=HYPERLINK(1)"] * 11 + ["b"], gpuforest.RandomForestClassifier, max_depth=1)
    return NEW.assign(**{"=name": RISKY * 2})


def test_formulas_stay_text_in_a_workbook(cli, risky):
    risky.to_csv("new.csv", index=False)
    cli("predict m new.csv --output out.xlsx")
    rows = sheet_rows()
    assert [row[-2].value for row in rows] == ["=name", *RISKY * 2]
    assert rows[1][-1].value == "=HYPERLINK(1)"
    assert {(cell.data_type, cell.hyperlink) for row in rows for cell in row[-2:]} == {("s", None)}


def test_text_never_becomes_a_formula_in_csv(cli, risky):
    save_workbook(Path("new.xlsx"), data=as_rows(risky))
    assert "apostrophe" in cli("predict m new.xlsx --output out.csv").err
    rows = read_rows("out.csv")
    guarded = ["'" + cell for cell in ["=name", *RISKY[:3]]]
    assert [row[-2] for row in rows[:7]] == guarded + RISKY[3:]
    assert rows[1][-1] == "'=HYPERLINK(1)"


def test_formulas_that_a_csv_already_had_are_copied_with_a_note(cli, risky):
    risky.to_csv("new.csv", index=False)
    assert "7 cells" in cli("predict m new.csv --output out.csv").err
    assert [row[:-1] for row in read_rows("out.csv")] == read_rows("new.csv")


def test_what_does_not_fit_in_a_sheet_is_refused(refused, forest, monkeypatch):
    NEW.assign(essay="x" * 40_000).to_csv("new.csv", index=False)
    assert "'essay'" in refused("predict m new.csv --output out.xlsx")
    monkeypatch.setattr("gpuforest.cli.files.sheets.SHEET_ROWS", 12)
    assert "12 rows" in refused("predict m new.csv --output out.xlsx")


def test_a_pickle_is_not_a_model(refused, forest):
    Path("m").write_bytes(pickle.dumps(forest))
    NEW.to_csv("new.csv", index=False)
    assert "pickle" in refused("predict m new.csv --output out.csv")

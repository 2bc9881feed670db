"""Every output format keeps each digit of the input's cells, and keeps text from being computed."""

import zipfile
from datetime import datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter

import gpuforest
from tests.cli.samples import read_rows, save_workbook


@pytest.fixture(autouse=True)
def forest(_own_folder):
    X = pl.DataFrame({"x": np.arange(50.0)})
    forest = gpuforest.RandomForestRegressor(3, random_state=0).fit(X, np.sqrt(X["x"]))
    forest.save("m")
    return forest


@pytest.fixture
def copied(cli):
    """Return the second column of an output, as another library reads it."""

    def convert(source, output):
        cli(f"predict m {source} --output out.{output}")
        if output == "parquet":
            return pl.read_parquet("out.parquet").to_series(1).to_list()
        if output == "xlsx":
            return [row[1] for row in openpyxl.load_workbook("out.xlsx").active.values][1:]
        return [row[1] for row in read_rows("out.csv")[1:]]

    return convert


def save_csv(cells):
    Path("new.csv").write_text("x,kept\n" + "".join(f"1,{cell}\n" for cell in cells))
    return "new.csv"


@pytest.mark.parametrize("output", ["parquet", "xlsx"])
@pytest.mark.parametrize(
    "cell",
    [
        "987654321098765.432",
        "0.1234567890123456789",
        "0.10000000000000001",
        "9007199254740993",
        "1e+400",
        "1e-400",
        "2E5",
        "007",
    ],
)
def test_a_number_that_a_float_would_change_keeps_its_column_text(copied, cell, output):
    assert copied(save_csv(["2.5", cell]), output) == ["2.5", cell]


@pytest.mark.parametrize("output", ["parquet", "xlsx"])
def test_floats_of_seventeen_digits_stay_numbers_with_all_their_bits(copied, output):
    values = (np.random.default_rng(0).normal(size=200) * np.logspace(-9, 9, 200)).tolist()
    assert copied(save_csv(values), output) == values


def test_a_missing_mark_that_is_a_number_is_copied(cli):
    cli(f"predict m {save_csv([-999, 'NA', 4])} --output out.parquet")
    assert pl.read_parquet("out.parquet")["kept"].to_list() == [-999, None, 4]
    cli(f"predict m {save_csv([-999, 4])} --output out.parquet --missing -999")
    assert pl.read_parquet("out.parquet")["kept"].to_list() == [-999, 4]


def test_versions_that_are_one_number_stay_apart(copied):
    assert copied(save_csv(["3.1", "3.10"]), "parquet") == ["3.1", "3.10"]
    assert copied(save_csv(["3.2", "3.10"]), "parquet") == [3.2, 3.1]


def test_predictions_keep_their_bits_in_a_workbook(cli, forest):
    new = pl.DataFrame({"x": np.arange(50.0)})
    new.write_csv("new.csv")
    cli("predict m new.csv --output out.xlsx")
    _, *rows = openpyxl.load_workbook("out.xlsx").active.values
    assert [row[1] for row in rows] == forest.predict(new).tolist()


NOON = datetime(2024, 3, 1, 12, 0, 1, 250_000)
FINE = pl.Series([1_709_294_401_123_456_789])
STORED = {  # a column, its cell in a workbook, and its text
    "float": (pl.Series([0.1 + 0.2]), 0.1 + 0.2, "0.30000000000000004"),
    "float32": (pl.Series([0.1], dtype=pl.Float32), 0.1, "0.1"),
    "key": (pl.Series([2**64 - 1], dtype=pl.UInt64), str(2**64 - 1), str(2**64 - 1)),
    "money": (pl.Series([Decimal("12.50")]), 12.5, "12.50"),
    "long decimal": (
        pl.Series([Decimal("1.00000000000000000001")]),
        None,
        "1.00000000000000000001",
    ),
    "milliseconds": (pl.Series([NOON]), NOON, "2024-03-01 12:00:01.250000"),
    "nanoseconds": (FINE.cast(pl.Datetime("ns")), None, "2024-03-01 12:00:01.123456789"),
    "zone": (pl.Series([NOON]).dt.replace_time_zone("UTC"), None, f"{NOON}+00:00"),
    "time": (pl.Series([time(1, 2, 3, 4)]), None, "01:02:03.000004"),
    "duration": (pl.Series([timedelta(1, 7201.5)]), timedelta(1, 7201.5), "26:00:01.5"),
    "negative duration": (pl.Series([-1]).cast(pl.Duration("ns")), None, "-0:00:00.000000001"),
}


@pytest.mark.parametrize("kind", STORED)
def test_stored_values_keep_their_digits(copied, kind):
    column, cell, text = STORED[kind]
    pl.DataFrame({"x": [1], "kept": column}).write_parquet("new.parquet")
    assert copied("new.parquet", "csv") == [text]
    assert copied("new.parquet", "xlsx") == [cell or text]
    copied("new.parquet", "parquet")
    assert pl.read_parquet("out.parquet")["kept"].equals(column, check_dtypes=True)


@pytest.mark.parametrize("output", ["csv", "parquet", "xlsx"])
def test_a_workbook_s_numbers_keep_their_bits(cli, copied, output):
    values = [0.1 + 0.2, 1e-7 / 3, 2.0**53 - 1]
    pl.DataFrame({"x": 1, "kept": values}).write_parquet("new.parquet")
    cli("predict m new.parquet --output new.xlsx --column first")
    assert list(map(float, copied("new.xlsx", output))) == values


def test_errors_and_shown_zeros_are_copied(copied):
    with xlsxwriter.Workbook("new.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2, 3])
        sheet.write_column(0, 1, ["kept", 501, 90210], book.add_format({"num_format": "00000"}))
        sheet.write_formula(3, 1, "=1/0", None, "#DIV/0!")
    assert copied("new.xlsx", "csv") == ["00501", "90210", "#DIV/0!"]
    assert copied("new.xlsx", "parquet") == ["00501", "90210", None]
    assert copied("new.xlsx", "xlsx") == [501, 90210, "#DIV/0!"]
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["B2"].number_format, sheet["B4"].data_type) == ("00000", "e")


@pytest.mark.parametrize("source", ["new.xlsx", "new.parquet"])
def test_text_that_a_spreadsheet_would_compute_is_guarded(copied, source):
    computed = ["+2+3", "-C7/4", "+B1", "-total", "+1-555-0100", "- 1 - 2", "@A1", " =1", "-(1)"]
    harmless = ["-5", "-1.5e-07", "+49 30 1234", "-12%", "-", "--", "a=b", "="]
    cells = computed + harmless
    save_workbook(Path("new.xlsx"), data=[["x", "kept"], *([1, cell] for cell in cells)])
    pl.DataFrame({"x": 1, "kept": cells}).write_parquet("new.parquet")
    assert copied(source, "csv") == ["'" + cell for cell in computed] + harmless


def test_a_sheet_too_large_for_a_plain_zip_file_is_written(copied, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2000)  # in place of 2 GiB
    assert copied(save_csv(range(500)), "xlsx") == list(range(500))

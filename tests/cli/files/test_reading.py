"""A file as people save it gives the clean table's values, or a message with the cause."""

import re
import unicodedata
from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import xlwt
from numpy.testing import assert_array_equal

from gpuforest.cli.files.reading import read_table
from gpuforest.cli.files.table import Dialect
from gpuforest.cli.fit.examples import Roles, read_training
from gpuforest.cli.messages import Mistake
from tests.cli.samples import as_rows, houses, save_workbook

HOUSES = houses()
CLEAN = HOUSES.to_csv(index=False, lineterminator="\n")


def read(path, target="price", roles=None, **dialect):
    table = read_table(Path(path), [target], Dialect(**dialect))
    return read_training(table, roles or Roles(target))[0]


def read_text(text, **options):
    Path("t.csv").write_bytes(text.encode())
    return read("t.csv", **options)


def read_column(cells, separator="\t", **options):
    rows = [f"{cell}{separator}{i % 2}.5" for i, cell in enumerate(cells)]
    text = "\n".join([f"x{separator}price", *rows]).replace(".5\n", "\n").removesuffix(".5")
    return read_text(text, **options).X["x"].to_list()


def assert_is_houses(examples):
    X, y = examples
    assert_array_equal(y, HOUSES["price"])
    assert X.width == 6
    for found, name in zip(X, HOUSES, strict=False):
        values = found.cast(pl.Date) if name == "listed" else found
        assert values.to_list() == HOUSES[name].tolist()


def with_dates(spelling):
    listed = [day.strftime(spelling) for day in HOUSES["listed"]]
    return HOUSES.assign(listed=listed).to_csv(index=False)


def with_price(spell, **options):
    return HOUSES.assign(price=HOUSES["price"].map(spell)).to_csv(index=False, **options)


SAVED = {
    "clean": CLEAN,
    "semicolons": HOUSES.to_csv(index=False, sep=";"),
    "tabs": HOUSES.to_csv(index=False, sep="\t"),
    "bars": HOUSES.to_csv(index=False, sep="|"),
    "decimal commas": HOUSES.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": HOUSES.to_csv(index=False, decimal=","),
    "thousands commas": with_price("{:,}".format),
    "thousands points": with_price(lambda x: f"{x:,}".replace(",", "."), sep=";", decimal=","),
    "thousands spaces": with_price(lambda x: f"{x:,}".replace(",", "\u202f")),
    "currency": with_price("${:,.2f}".format),
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "brackets for minus": re.sub(r",-([\d.]+)", r",(\1)", CLEAN),
    "minus at the end": re.sub(r",-([\d.]+)", r",\1-", CLEAN),
    "zero-width space": CLEAN.replace("Zürich", "Zürich\u200b", 1),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Sales, 2021 to 2023\n\n" + CLEAN,
    "title that is the target's name": "Price,,,,,,\n,,,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + HOUSES.to_csv(index=False, sep=";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,,,\n,,\n", 3),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "row numbers": HOUSES.to_csv(),
    "all quoted": HOUSES.to_csv(index=False, quoting=1),
    "spaces after separators": HOUSES.to_csv(index=False, quoting=2).replace(",", ", "),
    "header's case": CLEAN.replace("price", " PRICE "),
    "one level's case": CLEAN.replace("Zürich", "ZÜRICH", 1),
    "booleans' case": CLEAN.replace("True", "TRUE", 5),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    **{
        spelling: with_dates(spelling)
        for spelling in [
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%m/%d/%y"),
            *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM"),
        ]
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_text_as_people_save_it_gives_the_clean_values(way):
    assert way == "clean" or SAVED[way] != CLEAN
    assert_is_houses(read_text(SAVED[way]))


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_another_encoding_is_asked_for_and_then_read(encoding):
    Path("t.csv").write_text(CLEAN, encoding)
    with pytest.raises(Mistake, match=r"not utf-8 text.*--encoding"):
        read("t.csv")
    assert_is_houses(read("t.csv", encoding=encoding))


def test_parquet_is_read_even_with_brackets_in_its_name():
    HOUSES.to_parquet("t[1].parquet", index=True)
    assert_is_houses(read("t[1].parquet"))


def test_a_workbook_is_read_below_its_title_and_after_its_notes():
    header, *rows = ([None, *row] for row in as_rows(HOUSES))
    rows[3][1], rows[4][6] = str(rows[3][1]), rows[4][6].strftime("%d %b %Y")  # typed in as text
    sheet = [["Sales"], [], header, *rows[:9], [], *rows[9:]]
    assert_is_houses(read(save_workbook(Path("t.xlsx"), notes=[["Read me"]], data=sheet)))


def test_a_sheet_may_mix_numbers_with_text_and_merge_cells():
    rows = [["x", "town", "code", "price"], [1.234, "a", -999, 1], ["1,5", None, 7, 2]]
    book = openpyxl.load_workbook(save_workbook(Path("t.xlsx"), empty=[], data=rows))
    book["data"].merge_cells("B2:B3")
    book.save("t.xlsx")
    assert read("t.xlsx", missing=("-999",)).X.rows() == [(1.234, "a", None), (1.5, "a", 7)]


def test_an_old_workbook_is_read():
    book, day = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("data")
    for i, row in enumerate(as_rows(HOUSES)):
        for j, value in enumerate(row):
            sheet.write(i, j, value, *[day] * isinstance(value, date))
    book.save("t.XLS")
    assert_is_houses(read("t.XLS"))


def test_two_sheets_with_the_columns_need_a_choice():
    save_workbook(Path("t.xlsx"), old=as_rows(houses(seed=1)), new=as_rows(HOUSES))
    with pytest.raises(Mistake, match=r"'old', 'new'.*--sheet"):
        read("t.xlsx")
    with pytest.raises(Mistake, match="no sheet 'next', only 'old', 'new'"):
        read("t.xlsx", sheet="next")
    assert_is_houses(read("t.xlsx", sheet="New"))


@pytest.mark.parametrize("mark", ["", " ", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!"])
def test_a_missing_mark_leaves_a_column_numeric(mark):
    assert read_column(["1.5", mark, "3"]) == [1.5, None, 3]


def test_none_is_a_level_and_na_can_be_made_one():
    cells = ["None", "NA", "EU", "unknown"]
    assert read_column(cells) == ["None", None, "EU", "unknown"]
    assert read_column(cells, missing=("unknown",)) == ["None", "NA", "EU", None]


@pytest.mark.parametrize(
    ("cells", "row", "value"),
    [
        (["1", "2", "about 3", "4"], 4, "about 3"),
        (["12 kg", "13 kg", "7.5 kg"], 2, "12 kg"),
        (["12%", "13%"], 2, "12%"),
        (["5", "<6"], 3, "<6"),
        (["$5", "$6", "€7"], 4, "€7"),
        (["1.5", "2.5", "3,5"], 4, "3,5"),
        (["1", "inf"], 3, "inf"),
        ([*range(10), *["unknown"] * 30], 12, "unknown"),
        ([*range(5000), "x"], 5002, "x"),
        (["2024-01-31", "2024-02-30"], 3, "2024-02-30"),
        (["31/01/2024", "30/01/2024", "01/29/2024"], 4, "01/29/2024"),
        (["3. März 2024", "4. März 2024"], 2, "3. März 2024"),
    ],
)
def test_numbers_and_dates_never_turn_into_categories_unasked(cells, row, value):
    with pytest.raises(Mistake, match=re.escape(f"row {row}, column 'x': '{value}'")):
        read_column(cells)
    roles = Roles("price", categorical=["X"])
    assert read_column(cells, roles=roles) == list(map(str, cells))


@pytest.mark.parametrize(
    "cells", [["1st", "2nd"], ["A1", "B2"], ["1-2", "2-3"], ["1.2.10", "1.3.11"], ["5' 3\"x"]]
)
def test_text_with_digits_is_text(cells):
    assert read_column(cells * 2) == cells * 2


@pytest.mark.parametrize(
    ("cell", "separator", "meanings"),
    [
        ("1,234", "\t", {".": 1234, ",": 1.234}),
        ('"1,234"', ",", {".": 1234, ",": 1.234}),
        ("1.234", ";", {".": 1.234, ",": 1234}),
    ],
)
def test_a_doubtful_number_needs_an_option(cell, separator, meanings):
    with pytest.raises(Mistake, match=r"row 3, .* may be .*1234.*--decimal"):
        read_column(["7", cell], separator)
    for mark, value in meanings.items():
        assert read_column(["7", cell], separator, decimal=mark) == [7, value]


@pytest.mark.parametrize("mark", [".", "n.a.", "?"])
def test_a_missing_mark_does_not_show_the_decimal_mark(mark):
    with pytest.raises(Mistake, match=r"row 3, .* may be 1.234 or 1234"):
        read_column([mark, "1.234"], ";")


@pytest.mark.parametrize(("late", "value"), [("0,125", 0.125), ("1.5", 1.5), ("1.234,5", 1234.5)])
def test_the_first_fraction_may_come_late(late, value):
    assert read_column([*range(300), late, "NA"], ";") == [*range(300), value, None]


@pytest.mark.parametrize(("cell", "value"), [("a", "a"), ("2024-01-31", datetime(2024, 1, 31))])
def test_one_cell_among_thousands_of_blanks_decides_the_kind(cell, value):
    assert read_column(["", cell, *["NA"] * 5000]) == [None, value, *[None] * 5000]


def test_a_table_of_many_blocks_keeps_its_values_and_row_numbers(monkeypatch):
    monkeypatch.setattr("gpuforest.cli.files.delimited._BLOCK_BYTES", 256)
    monkeypatch.setattr("gpuforest.cli.files.delimited._PIECE_CHARACTERS", 7)
    for way in ("empty rows", "Windows line ends", "decimal commas", "one level's case"):
        assert_is_houses(read_text(SAVED[way]))
    with pytest.raises(Mistake, match="row 63, column 'rooms': 'many'"):
        read_text(CLEAN + "\n1,many,1,Bern,True,2021-01-01,1")


def test_three_decimals_are_not_doubtful_between_commas():
    assert read_column(["7", "1.234"], ",") == [7, 1.234]


def test_a_doubtful_date_needs_an_option_or_another_column():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(Mistake, match=r"row 3, .* 2024-02-01 or 2024-01-02.*--date-order"):
        read_column(cells)
    assert read_column(cells, date_order="mdy")[1] == datetime(2024, 1, 2)
    X, _ = read_text("a,b,price\n01/02/2024,25/12/2024,1\n01/03/2024,,2")
    assert X["a"][0] == datetime(2024, 2, 1)


def test_times_are_read_in_utc():
    cells = [
        "2024-03-01T17:45:30.25+05:30",
        "2024-03-01 7:15:30.25 am -0500",
        "1 Mar 2024 12:15 PM",
    ]
    noon = datetime(2024, 3, 1, 12, 15)
    assert read_column(cells) == [*[noon + timedelta(seconds=30.25)] * 2, noon]
    assert read_column(["9:30", "26:00:01"]) == [timedelta(hours=9.5), timedelta(1, 7201)]


def test_a_month_is_its_first_day():
    assert read_column(["2024-03", "Mar 2024"]) == [datetime(2024, 3, 1)] * 2


def test_long_keys_stay_exact():
    keys = [2**60 + 1, 2**60 + 2]
    assert read_column(keys) == keys


def test_merged_spellings_are_reported_and_can_be_kept_apart(capsys):
    cells = ["AA", "Aa", "Aa", "b"]
    assert read_column(cells) == ["Aa", "Aa", "Aa", "b"]
    assert re.search("'AA' is read as 'Aa'.*--keep-case", capsys.readouterr().err)
    assert read_column(cells, roles=Roles("price", keep_case=True)) == cells


def test_a_spelling_counts_with_and_without_its_spaces(capsys):
    assert read_column(["ab", "ab", "AB ", "AB", " AB", "NA"]) == [*["AB"] * 5, None]
    assert "(2 rows in all)" in capsys.readouterr().err


def test_a_class_of_one_row_is_reported(capsys):
    assert read_text("x,price\n1,low\n2,low.\n3,low\n4,top\n5,top").y[1] == "low."
    assert "may be misspelt: 'low.'." in capsys.readouterr().err


def test_an_empty_column_can_be_categorical():
    assert read_column(["", "NA"], roles=Roles("price", categorical=["x"])) == [None, None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,price\n", "no rows below its header"),
        ("1,2\n3,4\n", "no column 'price'. Its header holds '1', '2'"),
        ("a;prize\n3;4\n", "Did you mean 'prize'?"),
        ("title\n\na,price\n1,2\n \n1,5,3\n", "row 6: it has 3 cells, and the header has 2"),
        ("a,price\n1,2\nSource: a survey", "delete the row 'Source: a survey'"),
        ("a,b,price\n1,2,3\n4,5", "row 3: it has 2 cells"),
        ('price,a\n1,x\n2,"y\n3,z\n', "row 3: a quote is opened and never closed"),
        ("a,a,price\n1,2,3\n4,5,6", "columns 1 and 2 are both named 'a'"),
        ("price\n1\n2", "no column to learn from"),
        ("a,price\nkg,EUR\n1,2\n3,4", "row 2, column 'a': 'kg'"),
        (CLEAN + f",,,Total,,,{HOUSES['price'].sum()}", "row 62, column 'price': .* totals row"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_table_gets_its_cause(text, cause):
    with pytest.raises(Mistake, match=cause):
        read_text(text)

"""Sheets with stray cells, formulas that were never computed, and formats that show zeros."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from gpuforest.cli.files import workbooks
from gpuforest.cli.files.reading import read_table
from gpuforest.cli.files.table import Dialect
from gpuforest.cli.messages import Mistake

ROWS = [["town", "size", "y"], ["a", 1.5, 1], [None, 2.5, 2], ["b", 3.5, 3]]
CELLS = [["a", None, "b"], [1.5, 2.5, 3.5], [1, 2, 3]]
SHEET = "xl/worksheets/sheet1.xml"


def save(edit=None, **cells):
    """Save ROWS from A1 on, and these cells."""
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    if edit:
        edit(book.active)
    book.save("t.xlsx")


def rewrite(change):
    """Change the sheet's XML to what another program would write."""
    with zipfile.ZipFile("t.xlsx") as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    assert change(parts[SHEET]) != parts[SHEET]
    with zipfile.ZipFile("t.xlsx", "w") as book:
        for name, text in parts.items():
            book.writestr(name, change(text) if name == SHEET else text)


WRITERS = {
    "prefixes": lambda xml: re.sub("<(/?)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "wrong size": lambda xml: re.sub('<dimension ref="[^"]*"', '<dimension ref="A1"', xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "place last": lambda xml: re.sub(r'<c( r="\w+")([^>/]*)>', r"<c\2\1>", xml),
    "indented": lambda xml: re.sub("(<(?:row|c|f|v)[ >/]|</c>)", r"\n  \1", xml),
}


def read(wanted=("y",), ignored=None):
    return read_table(Path("t.xlsx"), wanted, Dialect(), ignored)


def cells(table):
    return [column.to_list() for column in table.columns]


@pytest.fixture
def areas(monkeypatch):
    """The number of cells, empty or not, that each sheet takes in memory."""
    found, load = [], workbooks._load

    def spy(*arguments):
        sheet = load(*arguments)
        found.append(sheet.cells.height * sheet.cells.width)
        return sheet

    monkeypatch.setattr(workbooks, "_load", spy)
    return found


@pytest.mark.parametrize("place", ["A1048576", "XFD900", "XFD1048576", "Z500000"])
def test_a_stray_space_costs_one_row_and_one_column(areas, place):
    save(**{place: " "})
    assert cells(read()) == CELLS
    assert max(areas) <= 5 * 4


@pytest.mark.parametrize("writer", [None, *WRITERS])
def test_a_mostly_empty_sheet_keeps_its_places_merges_and_formats(areas, writer):
    def edit(sheet):
        sheet.merge_cells("A2:A3")
        sheet["C700000"].number_format = "000"
        sheet["F3"].number_format = "0.0"  # an empty cell with a style
        sheet.parent.create_sheet("notes")["XFD1048576"] = "stray"

    save(edit, C700000=7, ZZ3="see me")
    if writer:
        rewrite(WRITERS[writer])
    table = read()
    assert table.row_numbers.to_list() == [2, 3, 4, 700_000]
    assert cells(table) == [
        ["a", "a", "b", None],
        [1.5, 2.5, 3.5, None],
        ["1", "2", "3", "007"],
        [None, "see me", None, None],
    ]
    assert max(areas) <= 5 * 4


def test_cells_with_no_stated_place_are_read():
    save()
    rewrite(lambda xml: re.sub(r' r="[A-Z]?[124]"', "", xml))
    assert cells(read()) == CELLS


@pytest.mark.parametrize("writer", [None, *WRITERS])
def test_a_formula_with_no_value_is_refused_where_it_is_used(capsys, writer):
    save(B3="=IF(C3<2,1,C3)", B4="=C4")
    if writer:
        rewrite(WRITERS[writer])
    message = r"cell B3: the formula '=IF\(C3<2,1,C3\)' has no stored value.*'size'"
    for wanted, ignored in [(["y", "Size"], None), (["y"], ["town"]), ([], None)]:
        with pytest.raises(Mistake, match=message):
            read(wanted, ignored)
    for ignored in (None, ["SIZE"]):
        assert cells(read(["y"], ignored))[1] == [1.5, None, None]
        assert re.search("cell B3.* formula .*2 cells", capsys.readouterr().err)


def test_both_commands_refuse_such_a_formula(cli, refused):
    save()
    cli("fit t.xlsx --target y --model m")
    save(B3="=C3")
    assert "formula" in refused("fit t.xlsx --target y --model m")
    assert "formula" in refused("predict m t.xlsx --output out.csv")
    assert "formula" in cli("fit t.xlsx --target y --model m --ignore size").err


def test_a_name_that_is_such_a_formula_is_explained(capsys):
    save(C1='="y"')
    with pytest.raises(Mistake, match="no column 'y'"):
        read()
    assert "cell C1: the formula" in capsys.readouterr().err


def save_formulas(values):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", *range(len(values))])
        sheet.write(0, 1, "y")
        for i, value in enumerate(values, 1):
            sheet.write_formula(i, 1, f"=A{i + 1}*2", None, value)


def test_a_zero_that_stands_in_for_every_value_is_no_value():
    save_formulas([0, 0, 0])  # what XlsxWriter, and so pandas, stores unless told otherwise
    with pytest.raises(Mistake, match=r"cell B2: the formula '=A2\*2' has no stored value"):
        read()


def test_stored_values_of_formulas_are_read(capsys):
    save_formulas([0, 2, "gap"])
    rewrite(lambda xml: xml.replace("gap", ""))  # as Excel stores the result ""
    assert cells(read())[1] == [0, 2, None]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("00000", ["00001", "00002", "00003"]),
        (r"00\-00;@", ["0001", "0002", "0003"]),
        ("0", [1, 2, 3]),
        ("00.00", [1, 2, 3]),
        ("#,##0", [1, 2, 3]),
        ("00%", [1, 2, 3]),
    ],
)
def test_zeros_that_a_format_shows_are_read(code, shown):
    def edit(sheet):
        for cell in (*sheet["B"], *sheet["C"]):
            cell.number_format = code

    save(edit)
    assert cells(read()) == [*CELLS[:2], shown]


def test_a_damaged_sheet_gets_its_cause():
    save()
    data = bytearray(Path("t.xlsx").read_bytes())
    data[data.index(SHEET.encode()) + 100] ^= 0xFF
    Path("t.xlsx").write_bytes(data)
    with pytest.raises(Mistake, match="cannot be read as a workbook"):
        read()

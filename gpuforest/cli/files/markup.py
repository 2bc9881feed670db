"""What Calamine does not tell of an .xlsx sheet, from a glance at its XML.

Calamine reads the cells. It takes a formula that was never computed for an empty cell, knows no
number formats, and spends 32 bytes on every cell of the rectangle around the filled ones.
"""

import html
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import BinaryIO, NamedTuple, TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

Place: TypeAlias = tuple[int, int]  # row and column, from 0

SHEET_ROWS, SHEET_COLUMNS = 2**20, 2**14
_WORKBOOK = "xl/workbook.xml"
_SMALL_AREA = 2**20  # cells
_ZEROS = re.compile(r'[-()\\" ]*(?:0[-()\\" ]*){2,}(?:;.*)?')  # such as 00000 and 000\-00\-0000
_REFERENCE = re.compile(rb"""\sr=["']([A-Z]+)(\d+)""")


class Markup(NamedTuple):
    uncomputed: dict[Place, str]  # the formulas with no stored value
    digits: dict[Place, int]  # how many digits a format such as 00000 pads a cell to
    has_merges: bool = True
    # For a sheet that is mostly empty: a workbook in which its filled rows and columns have moved
    # together, and where each of them came from.
    packed: BinaryIO | None = None
    rows: Sequence[int] = range(SHEET_ROWS)
    columns: Sequence[int] = range(SHEET_COLUMNS)


class Package:
    """The parts of a workbook's file. One that is not .xlsx inside has none."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = ZipFile(file) if is_zipfile(file) else None
        names = self._zip.namelist() if self._zip else []
        self._names = {name.replace("\\", "/").lower(): name for name in names}

    def read_markup(self, sheet: str) -> Markup:
        part = self._sheet_parts.get(sheet, "")
        xml = self._read(part)
        if not (data := re.search(rb"<(\w+:|)sheetData\b", xml)):
            return Markup({}, {})
        prefix = data[1]  # of every tag, from the few programs that write one
        markup = Markup(
            dict(_uncomputed(xml, prefix, self._was_never_computed)),
            dict(_padded(xml, self._digits_by_style)),
            has_merges=b"mergeCell" in xml,
        )
        if _area(xml, prefix) <= max(_SMALL_AREA, len(xml) // 8):
            return markup
        xml, rows, columns = _pack(xml, prefix)
        return markup._replace(packed=self._with_only(part, xml), rows=rows, columns=columns)

    def _read(self, part: str) -> bytes:
        return self._zip.read(self._names[part]) if self._zip and part in self._names else b""

    def _elements(self, part: str, path: str) -> list[dict[str, str]]:
        """Return the attributes of each element on the path, without their namespaces."""
        found = ElementTree.fromstring(self._read(part) or "<none/>").iterfind(path)
        return [{key.rpartition("}")[2]: value for key, value in one.items()} for one in found]

    @cached_property
    def _sheet_parts(self) -> dict[str, str]:
        parts = {
            link.get("Id"): "xl/" + link.get("Target", "").lower().lstrip("/").removeprefix("xl/")
            for link in self._elements("xl/_rels/workbook.xml.rels", "*")
        }
        sheets = self._elements(_WORKBOOK, "{*}sheets/*")
        return {sheet.get("name", ""): parts.get(sheet.get("id"), "") for sheet in sheets}

    @cached_property
    def _was_never_computed(self) -> bool:
        """A program that cannot compute formulas asks the spreadsheet to do so on opening."""
        settings = self._elements(_WORKBOOK, "{*}calcPr")
        return any(one.get("fullCalcOnLoad") in ("1", "true") for one in settings)

    @cached_property
    def _digits_by_style(self) -> dict[bytes, int]:
        digits = {
            one.get("numFmtId"): code.partition(";")[0].count("0")
            for one in self._elements("xl/styles.xml", "{*}numFmts/*")
            if _ZEROS.fullmatch(code := one.get("formatCode", ""))
        }
        styles = self._elements("xl/styles.xml", "{*}cellXfs/*") if digits else []
        formats = enumerate(style.get("numFmtId") for style in styles)
        return {b"%d" % number: digits[one] for number, one in formats if one in digits}

    def _with_only(self, part: str, xml: bytes) -> BinaryIO:
        """Return a workbook with this sheet, and what all sheets share."""
        file, sheets = io.BytesIO(), set(self._sheet_parts.values())
        with ZipFile(file, "w") as copy:
            copy.writestr(part, xml)
            for name in self._names:
                if name.endswith((".xml", ".rels")) and name not in sheets:
                    copy.writestr(self._names[name], self._read(name))
        file.seek(0)
        return file


def _uncomputed(xml: bytes, prefix: bytes, was_never_computed: bool) -> Iterator[tuple[Place, str]]:
    """Some programs store no value for a formula, and others store 0 for every one."""
    formula = rb"<%bf\b[^>]*(?:/>|>([^<]*)</%bf>)\s*" % (prefix, prefix)
    has_only_zeros = was_never_computed and not re.search(formula + rb"<[\w:]+>(?!0?<)", xml)
    blank = rb"(<[\w:]+\s*/>|<[\w:]+>%b</[\w:]+>|)\s*</%bc>" % (b"0?" * has_only_zeros, prefix)
    for found in re.finditer(formula + blank, xml):
        tag = xml[xml.rfind(b"<", 0, found.start()) : found.start()]
        gave_empty_text = found[2] and re.search(rb"""\st=["']str""", tag)
        if not gave_empty_text and (place := _place(tag)):
            yield place, "=" + html.unescape((found[1] or b"...").decode(errors="replace"))


def _padded(xml: bytes, digits: dict[bytes, int]) -> Iterator[tuple[Place, int]]:
    if digits:
        for found in re.finditer(rb""" s=["'](%b)["'][^<>]*(?<!/)>""" % b"|".join(digits), xml):
            if place := _place(xml[xml.rfind(b"<", 0, found.start()) : found.end()]):
                yield place, digits[found[1]]


def _place(tag: bytes) -> Place | None:
    found = _REFERENCE.search(tag)
    return (int(found[2]) - 1, _column(found[1])) if found else None


def _area(xml: bytes, prefix: bytes) -> int:
    """Return a bound on the cells of the rectangle. A sheet's own statement of it may be wrong."""
    last = re.findall(rb""" r=["'][A-Z]*(\d+)""", xml[xml.rfind(b"<%brow" % prefix) :])
    letters = set(re.findall(rb""" r=["']([A-Z]+)""", xml))
    return max(map(int, last), default=0) * (max(map(_column, letters), default=-1) + 1)


def _pack(xml: bytes, prefix: bytes) -> tuple[bytes, Sequence[int], Sequence[int]]:
    """Renumber the cells so that no row or column is empty. Return the old numbers too."""
    cell = re.compile(rb"""(<%bc\b[^>]*?\sr=["'])([A-Z]+)(\d+)([^>]*(?<!/)>)""" % prefix)
    if re.search(rb"<%bc\b(?![^>]*\sr=)" % prefix, xml):  # its place follows from the cell before
        return xml, range(SHEET_ROWS), range(SHEET_COLUMNS)
    numbers = sorted({found[3] for found in cell.finditer(xml)}, key=int)
    letters = sorted({found[2] for found in cell.finditer(xml)}, key=_column)
    new = {old: b"%d" % i for i, old in enumerate(numbers, 1)}
    new |= {old: xl_col_to_name(j).encode() for j, old in enumerate(letters)}
    xml = cell.sub(lambda found: found[1] + new[found[2]] + new[found[3]] + found[4], xml)
    return xml, [int(number) - 1 for number in numbers], list(map(_column, letters))


@cache
def _column(letters: bytes) -> int:
    return xl_cell_to_rowcol(letters[:3].decode() + "1")[1]

"""A table as its file holds it, and the search for its header and its columns."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from gpuforest.cli.messages import Mistake, listed, quote

HEAD_ROWS = 100  # the header is among these


class Dialect(NamedTuple):
    """What the user said about a file. None leaves it to the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()


@dataclass
class RawTable:
    """The rows below the header, less the empty ones. Cells of text files are unchanged text."""

    path: Path
    dialect: Dialect
    header: list[str]  # as written, so names may be blank or repeated
    columns: list[pl.Series]
    row_numbers: pl.Series  # as a spreadsheet counts them
    separator: str | None = None  # of a text file
    has_bom: bool = False
    sheet_columns: list[list[Any]] | None = None  # of a workbook, where types may mix in a column

    @cached_property
    def names(self) -> list[str]:
        return [tidy_name(name) for name in self.header]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for j, name in enumerate(self.names):
            places[name_key(name)].append(j)
        return dict(places)

    def find(self, names: Sequence[str]) -> list[int]:
        """Return the places of these columns. An exact name wins over other spellings."""
        if absent := [name for name in names if name_key(name) not in self._places]:
            raise Mistake(_describe_absent(self.path, absent, self.names))
        found = [self._find_one(name) for name in names]
        owners: dict[int, str] = {}
        for j, name in zip(found, names, strict=True):
            if owners.setdefault(j, name) != name:
                raise Mistake(f"{self.path} has one column for both {listed([owners[j], name])}.")
        return found

    def _find_one(self, name: str) -> int:
        alike = self._places[name_key(name)]
        places = [j for j in alike if self.names[j] == tidy_name(name)] or alike
        if len(places) > 1:
            raise Mistake(
                f"{self.path}: columns {places[0] + 1} and {places[1] + 1} are both named "
                f"{quote(name)}. Rename one."
            )
        return places[0]

    def fault(self, j: int, row: int, complaint: str) -> Mistake:
        """Return an error that points at one cell."""
        return Mistake(
            f"{self.path}, row {self.row_numbers[row]}, column {quote(self.names[j])}: "
            f"{quote(self.columns[j][row])} {complaint}"
        )


def as_frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Name columns by their places. One Polars call on a frame is far quicker than one on each."""
    return pl.DataFrame([column.alias(str(j)) for j, column in enumerate(columns)])


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def name_key(name: str) -> str:
    """Return what is left of a name without its letter case, spaces, hyphens and underscores."""
    letters = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return letters.replace("_", "").replace("-", "") or name.strip()


class Header(NamedTuple):
    n_wanted: int  # how many of the wanted names it holds
    row: int
    cells: list[str]

    @property
    def rank(self) -> tuple[int, int]:
        return self.n_wanted, _count_filled(self.cells)

    def check(self, path: Path, wanted: Sequence[str]) -> None:
        if not self.cells or (wanted and not self.n_wanted):
            raise Mistake(_describe_absent(path, wanted, self.cells))


def find_header(head: list[list[str]], wanted: Sequence[str]) -> Header:
    """Return the first row with the most wanted names. A title fills too few cells to beat it."""
    keys = set(map(name_key, wanted))
    width = max(map(_count_filled, head), default=0)
    best, best_score = Header(0, 0, []), (-1, False)
    for i, cells in enumerate(head):
        score = len(keys.intersection(map(name_key, cells))), 2 * _count_filled(cells) > width
        if score > best_score:
            best, best_score = Header(score[0], i, cells), score
        if score == (len(keys), True):  # no later row can do better
            break
    return best


def _describe_absent(path: Path, absent: Sequence[str], names: Sequence[str]) -> str:
    present = [name for name in map(tidy_name, names) if name]
    if not present:
        return f"{path} is empty."
    close = difflib.get_close_matches(absent[0], present, 1, 0.7)
    hint = f"Did you mean {quote(close[0])}?" if close else f"Its header holds {listed(present)}."
    return f"{path} has no column {listed(absent)}. {hint}"


def _count_filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))

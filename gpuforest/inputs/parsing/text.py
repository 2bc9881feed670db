"""Text as numbers, dates or durations. A cell that is not certain stops the reading.

Each column is read under every convention that fits all its cells. `settle` then picks one.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest.inputs.objects import spell_times
from gpuforest.inputs.parsing.dates import (
    DATE_ORDERS,
    DoubtfulCentury,
    date_reader,
    duration_reader,
)
from gpuforest.inputs.parsing.kinds import present
from gpuforest.inputs.parsing.numerals import DECIMAL_MARKS, for_any_mark, number_reader
from gpuforest.inputs.parsing.spelling import Spelling
from gpuforest.inputs.values import Labels, NumberKind, Numbers

CONVENTIONS: dict[str, tuple[str, ...]] = {
    "number": DECIMAL_MARKS,
    "time": DATE_ORDERS,
    "duration": ("",),
}
_NOUNS = {"number": "number", "time": "date", "duration": "time"}
_PADDED, _UNMARKED = re.compile(r",\d\d0"), re.compile(r"\D*[1-9]\d*\D*")
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
_SCREEN = 50  # a convention that fails on a sample of so many cells is not tried on the rest


class BadCell(NamedTuple):
    row: int
    cell: str
    complaint: str  # ends a sentence that starts with the cell
    # "number", "time" or "century" if it has two meanings, or "serial" if it may count days
    doubt: str | None = None


class Unreadable(ValueError):
    """Its argument holds one BadCell for each column that has any."""


class Reading(NamedTuple):
    """A column under each convention that fits it."""

    ways: dict[str, Numbers]
    text: Labels | None = None  # needed only if the ways differ

    @property
    def kind(self) -> NumberKind:
        return next(iter(self.ways.values())).kind


def read_text(
    text: Labels,
    kind: NumberKind,
    given: Spelling,
    years: tuple[int, int] | None = None,
    exact: bool = False,
) -> Reading | BadCell:
    """A convention in `given` is the only one tried. The rest are for the kind's reader."""
    cells, places = present(text.labels, text.count_rows(), given)
    if kind == "number" and (floats := set(text.were_numbers())):
        cells = [for_any_mark(cell) if cell in floats else cell for cell in cells]
    only = given.convention(kind)
    conventions = (only,) if only else CONVENTIONS[kind]

    def reader(some: Sequence[str], years: tuple[int, int] | None) -> Callable[[str], Numbers]:
        if kind == "number":
            return number_reader(some, exact)
        return date_reader(some, years) if kind == "time" else duration_reader(some)

    screen, read = reader(cells[:: len(cells) // _SCREEN + 1], (1950, 2049)), reader(cells, years)
    likely = [one for one in conventions if not np.isnan(screen(one).values).any()]
    ways, doubtful = {}, []
    for one in likely:
        try:
            ways[one] = read(one)
        except DoubtfulCentury as doubt:
            if not np.isnan(reader(cells, (1950, 2049))(one).values).any():
                doubtful.append(places[doubt.args[0]])
    ways = {one: way for one, way in ways.items() if not np.isnan(way.values).any()}
    if doubtful and not ways:
        return _bad_cell(text, doubtful[:1], "may lie in either of two centuries", "century")
    if not ways:
        gaps = (np.isnan(reader(cells, (1950, 2049))(one).values) for one in conventions)
        unread = np.flatnonzero(min(gaps, key=np.count_nonzero))
        like = " like the others" if len(unread) < len(cells) else ""
        strays = [places[i] for i in unread] or places
        bad = _bad_cell(text, strays, f"is not a {_NOUNS[kind]}{like}")
        is_serial = kind == "time" and _SERIAL.fullmatch(bad.cell)
        return bad._replace(doubt="serial") if is_serial else bad
    index = np.full(len(text.labels), -1)
    index[places] = np.arange(len(places))
    by_row = {id(way): _by_row(way, index, text) for way in _distinct(ways)}
    return Reading({one: by_row[id(way)] for one, way in ways.items()}, text)


def settle(
    readings: Mapping[int, Reading | BadCell],
    known: Spelling,
    favours_point: bool = True,
) -> tuple[dict[int, Numbers], Spelling]:
    """Return each column's values, and the conventions that this table shows.

    A cell with two meanings goes by the other cells of its column, then by the other columns,
    and then by what is `known`. Failing those, `favours_point` lets 1.234 stand as it is.
    """
    read = {j: one for j, one in readings.items() if isinstance(one, Reading)}
    faults = {j: one for j, one in readings.items() if isinstance(one, BadCell)}
    common = {
        kind: [c for c in usual if all(c in r.ways for r in read.values() if r.kind == kind)]
        for kind, usual in CONVENTIONS.items()
    }
    shown = {kind: found[0] for kind, found in common.items() if len(found) == 1}
    values, by_column, own = {}, [], dict(known.by_column)
    for j, reading in read.items():
        kind, ways = reading.kind, reading.ways
        if len(ways) == 1 and not common[kind]:
            by_column.append((j, next(iter(ways))))
        choices = (own.get(j), shown.get(kind), known.convention(kind))
        chosen = next((one for one in choices if one in ways), None)
        if chosen is None and (doubt := _find_doubt(reading)):
            if kind != "number" or not common[kind] or not (favours_point and _has_point(reading)):
                faults[j] = doubt
                continue
            chosen = "."
        if chosen and common[kind] and kind not in shown and chosen != known.convention(kind):
            by_column.append((j, chosen))
        values[j] = ways[chosen] if chosen else next(iter(ways.values()))
    if faults:
        raise Unreadable(dict(sorted(faults.items())))
    return values, Spelling(known.missing, shown.get("number"), shown.get("time"), tuple(by_column))


def _distinct(ways: dict[str, Numbers]) -> list[Numbers]:
    """Where conventions cannot differ, as on ISO dates, they share one object."""
    return list({id(way): way for way in ways.values()}.values())


def _by_row(distinct: Numbers, index: np.ndarray, text: Labels) -> Numbers:
    """`index` has each label's place in `distinct`, or -1 for missing."""
    remainders = distinct.remainders
    each = distinct._replace(
        values=np.append(distinct.values, np.nan)[index],
        remainders=None if remainders is None else np.append(remainders, 0)[index],
        zones=text.zones or distinct.zones,  # labels that were times no longer show their zone
    )
    return text.as_numbers(each)


def _find_doubt(reading: Reading) -> BadCell | None:
    """Return the first cell that the conventions read differently."""
    first, *others = ways = _distinct(reading.ways)
    if not others:
        return None
    differences = [(first.values < way.values) | (first.values > way.values) for way in others]
    if not (differs := np.any(differences, axis=0)).any() or reading.text is None:
        return None
    row = int(first.by_row(differs, missing=False).argmax())
    values = list(dict.fromkeys(float(way.by_row(way.values)[row]) for way in ways))
    if reading.kind == "time":
        meanings = spell_times(np.array(values, complex), "time")
    else:
        meanings = [str(value).removesuffix(".0") for value in values]
    cell = reading.text.labels[int(reading.text.codes[row])]
    return BadCell(row, cell, f"may be {' or '.join(map(str, meanings))}", reading.kind)


def _has_point(reading: Reading) -> bool:
    """Whether cells of two meanings are like 1.234, or else like 1,200 beside 950.

    A program that pads 1,2 with zeros would also pad 950, so that comma groups thousands.
    """
    cells = reading.text.labels_in() if reading.text else []
    if not any("," in cell for cell in cells):
        return True
    return any(map(_PADDED.search, cells)) and any(map(_UNMARKED.fullmatch, cells))


def _bad_cell(text: Labels, places: list[int], complaint: str, doubt: str | None = None) -> BadCell:
    row = int(text.spread(np.isin(np.arange(len(text.labels) + 1), places)).argmax())
    return BadCell(row, text.labels[int(text.codes[row])], complaint, doubt)

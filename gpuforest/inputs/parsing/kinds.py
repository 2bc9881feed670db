"""What a column of text holds: numbers, dates, durations or categories."""

import re
from collections.abc import Callable
from itertools import compress

import numpy as np

from gpuforest.inputs.parsing import dates, numerals
from gpuforest.inputs.parsing.spelling import Spelling, blanks
from gpuforest.inputs.shapes import find_shapes
from gpuforest.inputs.values import Kind, NumberKind

_SPELLS: dict[NumberKind, Callable[[str], bool]] = {
    "number": numerals.is_number,
    "time": dates.is_date,
    "duration": dates.is_duration,
}
_GLANCE = 200  # labels, which rule out most columns of words
# As categories, so few values lose nothing, and so many lose much.
_FEW_VALUES, _MANY_VALUES = 8, 32
_FEW_WORDS = 3
_RARE_ROWS, _RARE_SHARE = 5, 0.01

_START = re.compile(rf"[\W\d]|true|false|inf|{dates.NAMES}", re.IGNORECASE)  # of any value
_BOUND = re.compile(r"[<>≤≥~≈]=? ?-?[\d.,]+|[\d.,]+ ?(?:\+|(?:or|and) [a-z]+)")
_CODE = re.compile(r"[A-Z\d./-]*\d[A-Z\d./-]*")
_SEASON = re.compile(r"\d{4}-\d\d")
_MEASURE = re.compile(r"[-+]?[\d.,]*\d(?: ?([%‰°][CF]?)| ([^\d\s]{1,8}[23]?))")


def present(
    labels: list[str], counts: np.ndarray, spelling: Spelling
) -> tuple[list[str], list[int]]:
    """Return the labels that have rows and are no missing marks, stripped, and their places."""
    marks, cells = blanks(spelling.missing, among_amounts=True), list(map(str.strip, labels))
    kept = (counts > 0) & ~np.fromiter(map(marks.__contains__, cells), bool, len(cells))
    if spelling.marked_values("number"):
        kept &= ~np.fromiter(map(spelling.is_missing, cells), bool, len(cells))
    return list(compress(cells, kept.tolist())), np.flatnonzero(kept).tolist()


def infer_kind(labels: list[str], counts: np.ndarray, spelling: Spelling) -> Kind:
    """Return a column's kind, given how many rows hold each label.

    A column of numbers with stray text is still one of numbers, so reading it will fail.
    """
    step = max(len(labels) // _GLANCE, 1)
    if step == 1 and not any(map(_START.match, labels)):
        return "category"
    glance, _ = present(labels[::step], counts[::step], spelling)
    hopes = list(filter(_START.match, glance))
    likely = [k for k, spells in _SPELLS.items() if 4 * sum(map(spells, hopes)) >= len(glance)]
    if not likely and not any(map(_MEASURE.fullmatch, hopes)):
        return "category"
    if len(glance) >= _GLANCE and all(map(dates.is_date, glance)):  # any others are then strays
        return "time"
    cells, places = present(labels, counts, spelling)
    shapes, shape_of = find_shapes(cells)
    if not cells or any(map(numerals.CODE.fullmatch, shapes)):
        return "category"
    for kind in likely:
        tested, index = (shapes, shape_of) if kind == "number" else (cells, slice(None))
        fits = np.array(list(map(_SPELLS[kind], tested)))[index]
        strays = list(compress(cells, (~fits).tolist()))
        if kind == "number" and _are_codes(strays):
            return "category"
        if not strays or _are_strays(strays, fits, counts[places]):
            return kind
    return "number" if _are_measures(cells, int(counts[places].sum())) else "category"


def _are_codes(others: list[str]) -> bool:
    """Whether these are keys such as A123, so that the numbers among them are keys too."""
    words = [cell for cell in others if not _BOUND.fullmatch(cell)]
    return len(words) > _FEW_WORDS and 2 * sum(map(bool, map(_CODE.fullmatch, words))) > len(words)


def _are_strays(others: list[str], fits: np.ndarray, counts: np.ndarray) -> bool:
    """Tell slips among values from categories that some values are among, as in 1, 2, 3, "4+"."""
    n_values, n_rows = int(fits.sum()), int(counts[fits].sum())
    words = [cell for cell in others if not _BOUND.fullmatch(cell)]
    if not words:  # such as "<6" among measurements
        return _are_varied(len(fits), int(counts.sum()))
    if n_values <= len(words) or len(words) > max(_FEW_WORDS, n_values / 10):
        return False
    if all(map(_SEASON.fullmatch, others)):  # 2012-13, after 2011-12
        return False
    if n_values <= _FEW_VALUES and 2 * n_rows < counts.sum():
        return False
    rare = max(_RARE_SHARE * n_rows, min(_RARE_ROWS, n_rows / _RARE_ROWS))
    return _are_varied(n_values, n_rows) or counts[~fits].sum() < rare


def _are_measures(cells: list[str], n_rows: int) -> bool:
    """Whether these are many amounts of one unit, as "12.5 kg" is, and not a few labels."""
    units = {found and (found[1] or found[2]) for found in map(_MEASURE.fullmatch, cells)}
    return len(units) == 1 and None not in units and _are_varied(len(cells), n_rows)


def _are_varied(n_values: int, n_rows: int) -> bool:
    return n_values > _MANY_VALUES or (n_values > 1 and 2 * n_values > n_rows)

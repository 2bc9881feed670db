"""Columns of bare numbers, read in bulk. Any other column is left to `gpuforest.inputs`.

Short columns are stacked, as one call to Polars takes as long as it needs for a thousand cells.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import polars as pl

from gpuforest.inputs.parsing.numerals import CODE, DECIMAL_MARKS
from gpuforest.inputs.values import EXACT_FLOAT64, Numbers
from gpuforest.runtime.threads import map_in_threads, spans

# A mark that cannot separate thousands, as it lacks three digits after it or one to three before.
_SURE_MARK = r"(?:^-?0?|\d{4})[.,]\d|\d[.,](?:\d{0,2}|\d{4,})(?:[eE]|$)"
_GLANCE_ROWS = 8
_STACK_CELLS = 2**18
_FEW_SHARE = 0.1  # of the cells: to match so many takes as long as to sift all


class Plain(NamedTuple):
    ways: dict[str, Numbers]  # under each decimal mark that fits
    has_codes: bool  # such as 007


class _Stack(NamedTuple):
    places: list[int]
    cells: pl.Series  # column after column, with no outer spaces
    values: np.ndarray  # float64 (len(places), n_rows), with NaN for any other text
    fits: np.ndarray  # bool (len(places),): the other text is all blanks


def read_plain(texts: Mapping[int, pl.Series], blanks: Collection[str]) -> dict[int, Plain]:
    """Return the columns that hold only `blanks` and bare numbers whose mark is beyond doubt."""
    found: dict[int, Plain] = {}
    for mark in DECIMAL_MARKS:
        rest = {j: text for j, text in texts.items() if j not in found}
        found |= _read_with(mark, rest, blanks) if rest else {}
    return found


def _read_with(mark: str, texts: dict[int, pl.Series], blanks: Collection[str]) -> dict[int, Plain]:
    head = _stack({j: text.slice(0, _GLANCE_ROWS) for j, text in texts.items()}, mark, blanks)
    is_sure = _holds(head.cells, ~np.isnan(head.values), _SURE_MARK)[head.fits]
    places = list(compress(head.places, head.fits))

    def read(span: slice) -> list[tuple[int, Plain]]:
        stack = _stack({j: texts[j] for j in places[span]}, mark, blanks)
        return list(_judge(stack, mark, is_sure[span]))

    groups = spans(len(places), _STACK_CELLS // len(texts[head.places[0]]))
    return dict(chain(*map_in_threads(read, groups, pl.thread_pool_size())))


def _stack(texts: dict[int, pl.Series], mark: str, blanks: Collection[str]) -> _Stack:
    first, *others = texts.values()
    cells = pl.concat([first, *others], rechunk=False) if others else first
    values, rest, words = _cast(cells, mark)
    if any(word != word.strip() for word in words):
        cells = cells.str.strip_chars()
        values, rest, words = _cast(cells, mark)
    values = values.reshape(len(texts), -1)
    low, high = (end.reduce(values, axis=1, initial=0) for end in (np.fmin, np.fmax))
    fits = np.maximum(-low, high) < EXACT_FLOAT64  # or some are rounded
    if not all(word in blanks for word in words):
        is_stray = ~cells.gather(rest).is_in(blanks).fill_null(True).to_numpy()
        fits[rest[is_stray] // len(first)] = False
    return _Stack(list(texts), cells, values, fits)


def _cast(cells: pl.Series, mark: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the values, the places of the cells that have none, and their distinct texts."""
    bare = cells
    if mark == ",":  # a point is spoilt first, as it is then no decimal mark
        bare = cells.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    values = bare.cast(pl.Float64, strict=False).to_numpy()
    rest = np.flatnonzero(np.isnan(values))
    return values, rest, cells.gather(rest).drop_nulls().unique().to_list() if len(rest) else []


def _judge(stack: _Stack, mark: str, shows_mark: np.ndarray) -> Iterator[tuple[int, Plain]]:
    """shows_mark: for each column, whether the first cells leave no doubt of its mark."""
    places, cells, values, fits = stack
    has_mark = shows_mark
    if (is_open := fits & ~shows_mark).any():
        is_number = ~np.isnan(values)
        is_marked = _by_column(cells.str.contains(mark, literal=True), stack) & is_number
        fits, has_mark = fits & is_number.any(axis=1), is_marked.any(axis=1)
        shows_mark = shows_mark | _holds(cells, is_marked & is_open[:, None], _SURE_MARK)
    may_be_code = values == np.floor(values)
    if np.count_nonzero(may_be_code) > _FEW_SHARE * len(cells):
        may_be_code &= _by_column(cells.str.starts_with("0"), stack)
    has_codes = _holds(cells, may_be_code, rf"^{CODE.pattern}$").tolist()
    for i in np.flatnonzero(fits & (shows_mark | ~has_mark)).tolist():
        marks = [mark] if has_mark[i] else DECIMAL_MARKS
        yield places[i], Plain(dict.fromkeys(marks, Numbers("number", values[i])), has_codes[i])


def _by_column(flags: pl.Series, stack: _Stack) -> np.ndarray:
    flags = flags.fill_null(False) if flags.has_nulls() else flags
    return flags.to_numpy().reshape(stack.values.shape)


def _holds(cells: pl.Series, chosen: np.ndarray, pattern: str) -> np.ndarray:
    """Return whether any of each column's chosen cells has the pattern."""
    found = np.zeros(len(chosen), bool)
    if len(places := np.flatnonzero(chosen)):
        hits = places[cells.gather(places).str.contains(pattern).to_numpy()]
        found[hits // chosen.shape[1]] = True
    return found

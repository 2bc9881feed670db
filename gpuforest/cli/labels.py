"""Categories and classes, whose spelling varies from row to row and from file to file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from gpuforest.cli.files.cells import by_row
from gpuforest.cli.files.columns import ColumnReader, stored_kind
from gpuforest.cli.messages import Mistake, counted, listed, note, quote
from gpuforest.inputs import Column
from gpuforest.inputs.matching import Finder, caseless, tidy
from gpuforest.inputs.parsing.spelling import Spelling, blanks
from gpuforest.inputs.schema import category_numbers

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def learn_labels(
    columns: ColumnReader, j: int, keep_case: bool, dtype: Any = pl.String
) -> pl.Series:
    """Return a training column's labels, each in one spelling."""
    return by_row(columns.labels(j), learn_spellings(columns, j, keep_case)[0], dtype)


def learn_spellings(
    columns: ColumnReader, j: int, keep_case: bool
) -> tuple[list[str | None], list[int]]:
    """Return what each of `columns.labels(j)` is read as, and its number of rows."""
    text = columns.labels(j)
    labels, counts = _cleaned(text.labels, columns.given), text.count_rows().tolist()
    merged = _merge_spellings(labels, counts, keep_case)
    if merged != labels:
        changed = [i for i, label in enumerate(labels) if label != merged[i]]
        note(
            f"Column {quote(columns.table.names[j])} spells some labels in several ways, so "
            f"{quote(labels[changed[0]])} is read as {quote(merged[changed[0]])} "
            f"({counted(sum(counts[i] for i in changed), 'row')} in all)."
            + ("" if keep_case else " Pass --keep-case if letter case tells labels apart.")
        )
    return merged, counts


def learn_categories(columns: ColumnReader, j: int, keep_case: bool) -> pl.Series:
    """Return a training column in a type that stays categories, whatever they spell."""
    stored = columns.table.columns[j]
    if not isinstance(stored.dtype, pl.Enum):
        return learn_labels(columns, j, keep_case, pl.Categorical)
    order = stored.dtype.categories.to_list()
    kept = [one for one, clean in zip(order, _cleaned(order, columns.given), strict=True) if clean]
    return stored.cast(pl.String).cast(pl.Enum(kept), strict=False)


def match_categories(columns: ColumnReader, j: int, column: Column) -> pl.Series:
    """Return a column in the model's spellings. What it never saw is missing, with a note."""
    table, levels = columns.table, column.levels
    if not levels:
        return pl.repeat(None, len(table.row_numbers), dtype=pl.String, eager=True)
    text, title = columns.labels(j), f"{table.path}, column {quote(table.names[j])}"
    clean = _cleaned(text.labels, columns.given)
    if not column.finder:  # the command line has always matched spellings
        column = column._replace(finder=Finder(levels))
    elif (kind := stored_kind(table.columns[j])) and kind != "category":
        text = text._replace(kind=kind)
    elif all(map(_NUMBER.fullmatch, filter(None, clean))):  # as a data frame would hold them
        text = text._replace(kind="number")
    try:
        found = category_numbers(text, column, columns.given)[:-1]
    except ValueError as error:
        raise Mistake(f"{title}: {error}") from None
    if unknown := [i for i in np.flatnonzero(np.isnan(found)) if clean[i]]:
        note(
            f"{title}: {counted(text.count_rows()[unknown].sum(), 'row')} with categories that the "
            "model does not know, and that count as missing: "
            f"{listed((clean[i] for i in unknown), 3)}."
        )
    by_number = dict(zip(levels.values(), levels, strict=True))
    return by_row(text, list(map(by_number.get, found.tolist())))


def match_classes(columns: ColumnReader, j: int, known: Collection[str]) -> pl.Series:
    """Return the known class that each cell spells, or else the cell."""
    text = columns.labels(j)
    clean = _cleaned(text.labels, columns.given)
    found = Finder(known).find([label or "" for label in clean], "text")
    pairs = zip(clean, found, strict=True)
    spelt = [own if own is None or own in known else like or own for own, like in pairs]
    return by_row(text, spelt)


def _cleaned(labels: list[str], marks: Spelling) -> list[str | None]:
    """Return labels with no outer spaces, and None for the missing marks."""
    missing, stripped = blanks(marks.missing), map(str.strip, labels)
    return [
        None if one in missing or marks.is_missing(one) else unicodedata.normalize("NFC", one)
        for one in stripped
    ]


def _merge_spellings(
    labels: list[str | None], counts: list[int], keep_case: bool
) -> list[str | None]:
    """Return the commonest spelling of each label, given how many rows hold it."""
    key = tidy if keep_case else caseless
    keys = [label and key(label) for label in labels]
    rivals = {one for one, n in Counter(keys).items() if n > 1}
    rows: Counter[tuple[str, str]] = Counter()
    for one, label, count in zip(keys, labels, counts, strict=True):
        if one and label and one in rivals:
            rows[one, label] += count
    commonest: dict[str | None, str] = {}
    for one, label in sorted(rows, key=lambda pair: (-rows[pair], pair)):
        commonest.setdefault(one, label)
    return list(map(commonest.get, keys, labels))

"""Levels and classes, whose spelling varies from row to row and from file to file."""

from collections.abc import Collection

import numpy as np
import polars as pl

from gpuforest.cli.cells import as_text, by_distinct, factorize, tidy
from gpuforest.cli.messages import counted, listed, note, quote
from gpuforest.cli.table import Table


def learn_labels(table: Table, j: int, keep_case: bool) -> pl.Series:
    """Return a training column's labels, each in one spelling."""
    distinct, places = factorize(as_text(table, j))
    text = tidy(distinct, table.dialect).str.normalize("NFC")
    counts = np.bincount(places.drop_nulls().to_numpy())
    merged = _merge_spellings(text, counts, keep_case)
    if len(changed := (merged != text).arg_true()):
        note(
            f"Column {quote(table.names[j])} spells some labels in several ways, so "
            f"{quote(text[changed[0]])} is read as {quote(merged[changed[0]])} "
            f"({counted(counts[changed].sum(), 'row')} in all)."
            + ("" if keep_case else " Pass --keep-case if letter case tells labels apart.")
        )
    return merged.gather(places)


def match_levels(table: Table, j: int, levels: Collection[str]) -> pl.Series:
    """Return a column in the model's spellings. What it never saw is missing, with a note."""
    if not levels:  # such as a unique ID, which the model ignores
        return pl.repeat(None, len(table.row_numbers), dtype=pl.String, eager=True)
    text = as_text(table, j)
    matched = match_spellings(text, levels)
    unknown = tidy(text.filter(matched.is_null()), table.dialect).drop_nulls()
    if len(unknown):
        note(
            f"{table.path}, column {quote(table.names[j])}: {counted(len(unknown), 'row')} with "
            f"levels that were absent or rare when fitting, and so count as missing: "
            f"{listed(unknown.unique(maintain_order=True), 3)}."
        )
    return matched


def _merge_spellings(labels: pl.Series, counts: np.ndarray, keep_case: bool) -> pl.Series:
    """Return the commonest spelling of each label, given how many rows hold it."""
    rows = pl.DataFrame({"label": labels, "key": _key(labels, keep_case), "count": counts})
    rows = rows.with_columns(pl.col("count").sum().over("label"))
    rivals = rows.filter(pl.col("key").is_duplicated()).drop_nulls()
    commonest = rivals.sort("count", "label", descending=[True, False]).unique("key", keep="first")
    return rows["key"].replace_strict(commonest["key"], commonest["label"], default=labels)


def match_spellings(text: pl.Series, known: Collection[str]) -> pl.Series:
    """Return the known label that each cell spells, or null. An exact spelling wins."""
    labels = pl.Series(list(known), dtype=pl.String)

    def match(distinct: pl.Series) -> pl.Series:
        found = [_look_up(distinct, labels, labels)]
        found += [_look_up(_key(distinct, c), _key(labels, c), labels) for c in (True, False)]
        return pl.select(pl.coalesce(found)).to_series()

    return by_distinct(text, match)


def _look_up(wanted: pl.Series, keys: pl.Series, labels: pl.Series) -> pl.Series:
    alone = keys.is_unique()
    keys, labels = keys.filter(alone), labels.filter(alone)
    return wanted.replace_strict(keys, labels, default=None, return_dtype=pl.String)


def _key(text: pl.Series, keep_case: bool) -> pl.Series:
    """Spreadsheets turn the code 007 into 7, and data frames turn 7 into 7.0."""
    text = text.str.normalize("NFKC").str.replace_all(r"[\x00\u00ad\u200b\ufeff]", "")  # invisible
    text = text.str.replace_all(r"\s+", " ").str.strip_chars()
    text = text.str.replace(r"^(-?)0*(\d+)(?:[.,]0)?$", "${1}${2}")
    return text if keep_case else text.str.to_lowercase()

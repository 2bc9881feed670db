"""Levels and classes, whose spelling varies from row to row and from file to file."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl


def factorize(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct values in the order of their first rows, and each row's place there."""
    coded = values.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(coded.dictionary), pl.Series(coded.indices)


def by_distinct(values: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return `read(values)`, having read each distinct value once."""
    distinct, places = factorize(values)
    return read(distinct).gather(places)


def merge_spellings(labels: pl.Series, counts: np.ndarray, keep_case: bool) -> pl.Series:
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

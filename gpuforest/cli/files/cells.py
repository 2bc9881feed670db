"""A column's cells as text, and as labels for `gpuforest.inputs`."""

from typing import Any

import polars as pl

from gpuforest.cli.files.table import RawTable
from gpuforest.cli.messages import Mistake, quote
from gpuforest.inputs.values import Labels


def as_text(table: RawTable, j: int) -> pl.Series:
    column = table.columns[j]
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise Mistake(
            f"{table.path}, column {quote(table.names[j])}: {column.dtype} values cannot be read "
            "here. Store numbers, dates or text, or leave the column out with --ignore."
        )
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def factorize(text: pl.Series) -> Labels:
    """The labels come in the order of their first rows."""
    coded = text.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    codes = pl.Series(coded.indices).fill_null(-1).to_numpy()
    return Labels(pl.Series(coded.dictionary).to_list(), codes)


def by_row(text: Labels, values: list[str | None], dtype: Any = pl.String) -> pl.Series:
    """Return each row's value, given one for each label."""
    return pl.Series([*values, None], dtype=pl.String).cast(dtype).gather(text.codes)

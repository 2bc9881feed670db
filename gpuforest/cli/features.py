"""The frame that a forest reads: chosen from a training table, or read as a model knows it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from gpuforest.cli.files.cells import as_text
from gpuforest.cli.files.columns import ColumnReader
from gpuforest.cli.files.table import RawTable
from gpuforest.cli.labels import learn_categories, match_categories
from gpuforest.cli.messages import Mistake, counted, listed, note, quote
from gpuforest.inputs import Schema
from gpuforest.inputs.names import are_default
from gpuforest.inputs.parsing.numerals import is_number
from gpuforest.inputs.values import Kind

_NO_NAME = re.compile(
    r"|__index_level_\d+__|Unnamed: 0(?:\.\d+)?|\.\.\.1"
)  # as pandas and R save it
_KEY_NAME = re.compile(
    r"(?i:(?:.*[\W_])?id|row[\W_]?(?:id|names?|no|number)?|index|obs|case|n[or]\.?|#)|.*[a-z]I[dD]"
)


def choose_features(
    columns: ColumnReader, target: int, ignored: Sequence[str], categorical: Sequence[str]
) -> dict[int, Kind]:
    """Return the kind of each column to learn from."""
    table = columns.table
    left_out = {target, *(table.find([name])[0] for name in ignored)}
    forced = {table.find([name])[0] for name in categorical}
    kinds: dict[int, Kind] = {}
    empty = []
    columns.look_for_numbers(sorted({*range(len(table.names))} - forced - left_out | {target}))
    for j, name in enumerate(table.names):
        if j in left_out:
            continue
        if _NO_NAME.fullmatch(name):
            note(f"Column {j + 1} has no name, and is left out.")
        elif j not in forced and _numbers_rows(table, j):
            note(f"Column {quote(name)} numbers the rows, and is left out. Rename it to use it.")
        elif kind := "category" if j in forced else columns.infer(j):
            kinds[j] = kind
        else:
            empty.append(name)
    if empty:
        note(f"Left out {counted(len(empty), 'empty column')}: {listed(empty)}.")
    if not kinds:
        raise Mistake(f"{table.path} has no column to learn from beside the target.")
    table.find([table.names[j] for j in kinds])  # refuses a repeated name
    return kinds


def _numbers_rows(table: RawTable, j: int) -> bool:
    """Whether this is a rising key. Rows are often sorted by the target, which it would betray."""
    if not _KEY_NAME.fullmatch(table.names[j]):
        return False
    keys = as_text(table, j).str.extract(r"^\D*(\d+)\s*$").cast(pl.Int64, strict=False)  # or P017
    return len(keys) > 1 and not keys.has_nulls() and bool((keys.diff() > 0).all())


def training_frame(columns: ColumnReader, places: Sequence[int], keep_case: bool) -> pl.DataFrame:
    table, found = columns.table, {}
    for j in places:
        name, is_category = table.names[j], columns.kinds[j] == "category"
        found[name] = learn_categories(columns, j, keep_case) if is_category else columns.values[j]
        if _counts_rows(found[name]):
            note(
                f"Column {quote(name)} counts the rows. If they are sorted by the target, it "
                "gives the answer away: leave it out with --ignore."
            )
    return _frame(found)


def _frame(columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Polars takes a list three times as fast as a dict, but would rename a column with no name."""
    if "" in columns:
        return pl.DataFrame(columns)
    return pl.DataFrame([column.alias(name) for name, column in columns.items()])


def _counts_rows(values: pl.Series) -> bool:
    if values[0] not in (0, 1) or not values.dtype.is_numeric() or not values.is_sorted():
        return False
    return np.array_equal(values.to_numpy(), np.arange(len(values)) + int(values[0]))


def read_known(
    table: RawTable, schema: Schema, others: dict[int, Kind]
) -> tuple[pl.DataFrame, ColumnReader]:
    """Return a model's columns as it knows them. The `others` are read along with those."""
    wanted = wanted_names(schema)
    places = table.find(wanted) if wanted else _by_position(table, schema.n_columns)
    known = [schema.column(i) for i in range(schema.n_columns)]
    columns = ColumnReader(table, schema.spelling)
    kinds = {j: column.kind for j, column in zip(places, known, strict=True)}
    columns.read(kinds | others, "Correct or empty the cell.", known)
    found = [
        columns.values[j] if column.levels is None else match_categories(columns, j, column)
        for j, column in zip(places, known, strict=True)
    ]
    names = schema.headings or map(str, range(len(places)))
    return _frame(dict(zip(names, found, strict=True))), columns


def wanted_names(schema: Schema) -> tuple[str, ...]:
    """Return the names that a table must have, or none if its columns go by position."""
    others = schema.other_names or ()
    return schema.names or (() if are_default(others) else others)


def _by_position(table: RawTable, n_columns: int) -> list[int]:
    places = list(range(len(table.names)))
    if len(places) != n_columns:
        raise Mistake(
            f"The model was fitted without column names, so {table.path} must have exactly its "
            f"{counted(n_columns, 'column')}, in order. It has {len(places)}."
        )
    if all(map(is_number, table.names)) and table.names != list(map(str, places)):
        raise Mistake(f"{table.path} starts with numbers. Put a row of column names above them.")
    return places

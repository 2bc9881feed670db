"""The frame that a forest reads: chosen from a training table, or read as a model knows it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from gpuforest.cli.columns import Columns, Kind, infer_kind
from gpuforest.cli.labels import learn_labels, match_levels
from gpuforest.cli.messages import Mistake, counted, listed, note, quote
from gpuforest.cli.numbers import looks_like_number
from gpuforest.cli.table import Table
from gpuforest.inputs import Schema


def choose_features(
    table: Table, target: int, ignored: Sequence[str], categorical: Sequence[str]
) -> dict[int, Kind]:
    """Return the kind of each column to learn from."""
    left_out = {target, *(table.find([name])[0] for name in ignored)}
    forced = {table.find([name])[0] for name in categorical}
    kinds: dict[int, Kind] = {}
    empty = []
    for j, name in enumerate(table.names):
        if j in left_out:
            continue
        if not name or name.startswith("__index_level_"):  # as pandas saves row numbers
            note(f"Column {j + 1} has no name, and is left out.")
        elif kind := "category" if j in forced else infer_kind(table, j):
            kinds[j] = kind
        else:
            empty.append(name)
    if empty:
        note(f"Left out {counted(len(empty), 'empty column')}: {listed(empty)}.")
    if not kinds:
        raise Mistake(f"{table.path} has no column to learn from beside the target.")
    table.find([table.names[j] for j in kinds])  # refuses a repeated name
    return kinds


def training_frame(columns: Columns, places: Sequence[int], keep_case: bool) -> pl.DataFrame:
    table, found = columns.table, {}
    for j in places:
        name, is_category = table.names[j], columns.kinds[j] == "category"
        found[name] = learn_labels(table, j, keep_case) if is_category else columns.values(j)
        if _counts_rows(found[name]):
            note(
                f"Column {quote(name)} counts the rows. If they are sorted by the target, it "
                "gives the answer away: leave it out with --ignore."
            )
    return pl.DataFrame(found)


def _counts_rows(values: pl.Series) -> bool:
    if not values.dtype.is_numeric() or values[0] not in (0, 1):
        return False
    return np.array_equal(values.to_numpy(), np.arange(len(values)) + int(values[0]))


def known_features(table: Table, schema: Schema) -> dict[int, Kind]:
    """Return the place and kind of each of a model's columns, in the model's order."""
    places = table.find(schema.names) if schema.names else _by_position(table, schema.n_columns)
    return {j: schema.column(i).kind for i, j in enumerate(places)}


def known_frame(columns: Columns, places: Sequence[int], schema: Schema) -> pl.DataFrame:
    found = {}
    for i, j in enumerate(places):
        levels = schema.column(i).levels
        values = columns.values(j) if levels is None else match_levels(columns.table, j, levels)
        found[schema.names[i] if schema.names else str(i)] = values
    return pl.DataFrame(found)


def _by_position(table: Table, n_columns: int) -> list[int]:
    places = list(range(len(table.names)))
    if len(places) != n_columns:
        raise Mistake(
            f"The model was fitted without column names, so {table.path} must have exactly its "
            f"{counted(n_columns, 'column')}, in order. It has {len(places)}."
        )
    if looks_like_number(pl.Series(table.names)).all() and table.names != list(map(str, places)):
        raise Mistake(f"{table.path} starts with numbers. Put a row of column names above them.")
    return places

"""What a fit remembers about its columns, so that later rows are read the same way."""

from collections.abc import Collection
from itertools import count, filterfalse, repeat
from typing import Literal, NamedTuple

import numpy as np

from gpuforest.inputs.objects import as_labels, as_numbers
from gpuforest.inputs.values import Labels, NumberKind, Numbers, Values
from gpuforest.params import MAX_CATEGORIES


class Column(NamedTuple):
    """How one column's values become floats."""

    kind: NumberKind | Literal["category"] = "number"
    # Of a category: each label's number. Any other label is missing, but if there are none, every
    # row is 0. Only in models of format 1 may labels share a number.
    levels: dict[str, int] | None = None
    # Where float64 would merge training values: all of them, as sorted Numbers.exact() pairs.
    # The forest then sees a value's place among them, and its thresholds are places too.
    ranked: np.ndarray | None = None
    whole_days: bool = False  # times that were all at midnight. Only the wording depends on it
    ordered: bool = False  # a category whose numbers follow its order, and are split as numbers


class Schema(NamedTuple):
    names: tuple[str, ...] | None
    n_columns: int
    n_levels: np.ndarray  # int32 (n_columns,): 0 for a column that is split as numbers
    special: dict[int, Column]  # the columns that are not plain numbers

    def column(self, j: int) -> Column:
        return self.special.get(j, _PLAIN)

    def useful_columns(self) -> np.ndarray:
        """Return the columns that trees draw from: all but those with no categories."""
        blank = [j for j, column in self.special.items() if column.levels == {}]
        return np.delete(np.arange(self.n_columns), blank if len(blank) < self.n_columns else [])


_PLAIN = Column()


def make_schema(names: tuple[str, ...] | None, width: int, columns: dict[int, Column]) -> Schema:
    special = {j: c for j, c in columns.items() if c.kind != "number" or c.ranked is not None}
    n_levels = np.zeros(width, np.int32)
    for j, column in special.items():
        if column.levels is not None and not column.ordered:
            n_levels[j] = max(column.levels.values(), default=0) + 1
    return Schema(names, width, n_levels, special)


def plain_column(kind: NumberKind, has_time_of_day: bool) -> Column:
    return Column(kind, whole_days=kind == "time" and not has_time_of_day)


def learn(values: Values, rows: np.ndarray | slice) -> Column:
    """Describe a training column by these rows alone. Labels make it a category."""
    if isinstance(values, Labels):
        if values.order and (order := values.order()):
            return category_column(order, ordered=True)
        return category_column(values.labels_in(rows))
    if values.remainders is None or not values.can_merge:
        return plain_column(values.kind, values.has_time_of_day())
    pairs = values.exact()[rows]
    pairs = pairs[np.argsort(pairs.real)[: np.count_nonzero(~np.isnan(pairs.real))]]
    if not np.any((pairs.real[1:] == pairs.real[:-1]) & (pairs[1:] != pairs[:-1])):
        return Column(values.kind)
    pairs.sort(kind="stable")  # quick, as they are nearly in order
    return Column(values.kind, ranked=pairs[np.append(True, pairs[1:] != pairs[:-1])])


def convert(values: Values, column: Column) -> np.ndarray:
    """Return the floats that the forest reads."""
    if column.levels is not None:
        labels = as_labels(values)
        if not column.levels:  # all NaN would slow the search in every column
            return np.zeros(len(labels.codes), np.float32)
        found = map(column.levels.get, [*labels.labels, None], repeat(np.nan))  # type: ignore[arg-type]
        return labels.spread(np.fromiter(found, np.float32, len(labels.labels) + 1))
    numbers = as_numbers(values)
    if numbers.kind != column.kind and not np.isnan(numbers.values).all():
        raise ValueError(f"It holds {numbers.kind}s, but held {column.kind}s when fitting.")
    return numbers.values if column.ranked is None else _places(numbers, column.ranked)


def _places(numbers: Numbers, ranked: np.ndarray) -> np.ndarray:
    """Return the place of the nearest ranked value. NaN and infinity stay as they are."""
    order = np.argsort(numbers.values)  # a search for sorted values stays in the cache
    finite = order[np.isfinite(numbers.values[order])]
    pairs = numbers.exact()[finite]
    above = np.searchsorted(ranked, pairs).clip(1, len(ranked) - 1)
    down, up = pairs - ranked[above - 1], ranked[above] - pairs
    places = numbers.values.astype(np.float64)
    places[finite] = above - (down.real + down.imag <= up.real + up.imag)
    return places


def category_column(labels: Collection[str], ordered: bool = False) -> Column:
    """Number these distinct labels: as they come if they are ordered, or else in natural order."""
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"It has {len(labels):,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Drop the column if it is an ID, or group its rarest categories."
        )
    if not ordered:
        # "2" comes before "10", so that the codes 0, 1, 2, ... are their own numbers.
        digits = sorted(sorted(filter(str.isdecimal, labels)), key=len)
        labels = digits + sorted(filterfalse(str.isdecimal, labels))
    return Column("category", dict(zip(labels, count())), ordered=ordered)

"""What a fit remembers about its columns, so that later rows are read the same way."""

from collections.abc import Collection
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.problem import MAX_CATEGORIES
from gpuforest.inputs.matching import Finder
from gpuforest.inputs.names import heading
from gpuforest.inputs.objects import as_labels
from gpuforest.inputs.parsing.spelling import Spelling, blanks
from gpuforest.inputs.values import NAIVE, ZONED, Kind, LabelKind, Labels, Numbers, Values


class Column(NamedTuple):
    """How one column's values become floats."""

    kind: Kind = "number"
    # Of a category: each label's number. Any other label is missing, but if there are none, every
    # row is 0. Only in models of format 1 may labels share a number.
    levels: dict[str, int] | None = None
    # Where float64 would merge training values: all of them, as sorted Numbers.exact() pairs.
    # The forest then sees a value's place among them, and its thresholds are places too.
    ranked: np.ndarray | None = None
    whole_days: bool = False  # times that were all at midnight. Only the wording depends on it
    ordered: bool = False  # a category whose numbers follow its order, and are split as numbers
    # Of a category. Models of format 1 have none: they left rare labels out, and a label that was
    # missing to them must not turn into another.
    finder: Finder | None = None
    zones: int = NAIVE | ZONED  # which times it takes
    years: tuple[int, int] = (1969, 2068)  # the training times' first and last, or else as in POSIX


class Schema(NamedTuple):
    names: tuple[str, ...] | None  # only if all were strings, as in scikit-learn
    n_columns: int
    n_levels: np.ndarray  # int32 (n_columns,): 0 for a column that is split as numbers
    special: dict[int, Column]  # the columns that are not plain numbers
    other_names: tuple[str, ...] | None = None  # as text, if not all were strings
    spelling: Spelling = Spelling()

    @property
    def headings(self) -> tuple[str, ...] | None:
        """The columns' names as text, whatever their type."""
        return self.names or self.other_names

    def find(self, name: Any) -> int | None:
        """Return the place of the column with this name, of any type. An array's are 0, 1, 2."""
        headings, wanted = self.headings or tuple(map(str, range(self.n_columns))), heading(name)
        if not isinstance(name, str) and f"<{wanted}>" in headings:  # 1 beside "1"
            wanted = f"<{wanted}>"
        return headings.index(wanted) if wanted in headings else None

    def number_of(self, column: Any) -> int:
        """Return the place of a column that the user gave by position or name."""
        if isinstance(column, int | np.integer) and -self.n_columns <= column < self.n_columns:
            return int(column) % self.n_columns
        if self.headings and (j := self.find(column)) is not None:
            return j
        raise ValueError(
            f"The forest has no column {column!r}. Pass a name from feature_names_in_, or a "
            f"position below {self.n_columns}."
        )

    def column(self, j: int) -> Column:
        return self.special.get(j, _PLAIN)

    def take_columns(self, columns: np.ndarray) -> "Schema":
        """Return the schema of only these columns, in this order."""
        old, conventions = columns.tolist(), dict(self.spelling.by_column)
        names, others = (
            one and tuple(one[j] for j in old) for one in (self.names, self.other_names)
        )
        special = {i: self.special[j] for i, j in enumerate(old) if j in self.special}
        by_column = tuple((i, conventions[j]) for i, j in enumerate(old) if j in conventions)
        spelling = self.spelling._replace(by_column=by_column)
        return Schema(names, len(old), self.n_levels[columns], special, others, spelling)

    def useful_columns(self) -> np.ndarray:
        """Return the columns that trees draw from: all but those with no categories."""
        blank = [j for j, column in self.special.items() if column.levels == {}]
        return np.delete(np.arange(self.n_columns), blank if len(blank) < self.n_columns else [])


_PLAIN = Column()


def make_schema(
    names: tuple[str, ...] | None,
    width: int,
    columns: dict[int, Column],
    headings: tuple[str, ...] | None = None,
    spelling: Spelling | None = None,
) -> Schema:
    special = {j: c for j, c in columns.items() if c.kind != "number" or c.ranked is not None}
    n_levels = np.zeros(width, np.int32)
    for j, column in special.items():
        if column.levels is not None and not column.ordered:
            n_levels[j] = max(column.levels.values(), default=0) + 1
    return Schema(
        names, width, n_levels, special, None if names else headings, spelling or Spelling()
    )


def learn_and_convert(values: Values, rows: np.ndarray | slice) -> tuple[Column, np.ndarray]:
    """Describe a training column by these rows alone, and read all. Labels make it a category."""
    if isinstance(values, Numbers):
        column = learn(values, rows)
    elif declared := values.order and values.order():
        column = category_column(declared, values.kind, values.zones, ordered=True)
    else:
        places = natural_order(values.labels, values.count_rows(rows) > 0)
        column = category_column([values.labels[i] for i in places], values.kind, values.zones)
        if places:  # the sort gave each label its number, and a million look-ups are slow
            numbers = np.full(len(values.labels) + 1, np.nan, np.float32)
            numbers[places] = np.arange(len(places))
            return column, values.spread(numbers)
    return column, convert(values, column, Spelling())


def learn(values: Numbers, rows: np.ndarray | slice) -> Column:
    """Describe a training column by these rows alone."""
    column = plain_column(values.kind, values.has_time_of_day(), values.zones, values.years())
    if values.remainders is None or not values.can_merge:
        return column
    pairs = values.exact()[values.among(rows)]
    pairs = pairs[np.argsort(pairs.real)[: np.count_nonzero(~np.isnan(pairs.real))]]
    if not np.any((pairs.real[1:] == pairs.real[:-1]) & (pairs[1:] != pairs[:-1])):
        return column
    pairs.sort(kind="stable")  # quick, as they are nearly in order
    return column._replace(ranked=pairs[np.append(True, pairs[1:] != pairs[:-1])])


def plain_column(
    kind: Kind, has_time_of_day: bool, zones: int, years: tuple[int, int] | None
) -> Column:
    column = Column(kind, whole_days=kind == "time" and not has_time_of_day)
    return column._replace(zones=zones or column.zones, years=years) if years else column


def convert(values: Values, column: Column, spelling: Spelling) -> np.ndarray:
    """Return the floats that the forest reads. Only a category takes Labels."""
    if isinstance(values, Labels) or column.levels is not None:
        labels = as_labels(values)
        if not column.levels:  # all NaN would slow the search in every column
            return np.zeros(len(labels.codes), np.float32)
        return labels.spread(category_numbers(labels, column, spelling))
    numbers = spelling.without_marks(values)
    if numbers.kind != column.kind and not np.isnan(numbers.values).all():
        raise ValueError(f"It holds {numbers.kind}s, but held {column.kind}s when fitting.")
    if numbers.zones & ~column.zones and not np.isnan(numbers.values).all():
        raise ValueError(zone_fault(column))
    floats = numbers.values if column.ranked is None else _places(numbers, column.ranked)
    return numbers.by_row(floats)


def category_numbers(labels: Labels, column: Column, spelling: Spelling) -> np.ndarray:
    """Return float32: each label's number or NaN, and a last NaN for the missing rows."""
    levels: dict[Any, int] = column.levels or {}
    if labels.zones & ~column.zones and labels.labels_in():
        raise ValueError(zone_fault(column))
    found = list(map(levels.get, labels.labels))
    numbers = np.array([*found, np.nan], np.float32)  # None becomes NaN
    if not (finder := column.finder) or None not in found:
        return numbers
    is_unknown, is_used = np.isnan(numbers[:-1]), labels.count_rows() > 0
    places = np.flatnonzero(is_unknown & is_used).tolist()
    if spelling.missing:
        places = [i for i in places if not spelling.is_missing(labels.labels[i])]
    unknown = [labels.labels[i] for i in places]
    marks = blanks(spelling.missing, among_amounts=True)
    if labels.kind != finder.kind and is_unknown[is_used].all() and not levels.keys() <= marks:
        finder.check_kind([one for one in unknown if one.strip() not in marks], labels.kind)
    if unknown:
        numbers[places] = list(map(levels.get, finder.find(unknown, labels.kind), repeat(np.nan)))
    return numbers


def zone_fault(column: Column) -> str:
    """The same clock time means another instant once its zone is dropped or added."""
    if column.zones == ZONED:
        return (
            "It has times with no time zone, but they had one when fitting. Give them the zone "
            "that they were taken in."
        )
    return (
        "It has times with a time zone, but they had none when fitting. Convert them to the zone "
        "that the training times were taken in, and then drop it."
    )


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


def natural_order(labels: list[str], chosen: np.ndarray) -> list[int]:
    """Return the places of the chosen labels in sorted order.

    "2" comes before "10", so that the codes 0, 1, 2, ... are their own numbers.
    """
    is_code = np.fromiter(map(str.isdecimal, labels), bool, len(labels))
    codes, words = (
        sorted(np.flatnonzero(chosen & some).tolist(), key=labels.__getitem__)
        for some in (is_code, ~is_code)
    )
    return sorted(codes, key=lambda i: len(labels[i])) + words


def category_column(
    labels: Collection[str], kind: LabelKind, zones: int, ordered: bool = False
) -> Column:
    """Number these distinct labels as they come."""
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"It has {len(labels):,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Drop the column if it is an ID, or group its rarest categories."
        )
    levels = dict(zip(labels, count()))
    finder = Finder(levels, kind if levels else "text")
    return Column("category", levels, ordered=ordered, finder=finder, zones=zones or _PLAIN.zones)

"""Learning one Schema from a table in parts, of which no process sees more than one.

`outline` each part and `merge_outlines`. Then `tally` each part into buckets, `add_up` and
`digest` each bucket, and `conclude`. The result is `read_training`'s for the whole table.
"""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from gpuforest.inputs.objects import as_labels
from gpuforest.inputs.parsing.spelling import Spelling
from gpuforest.inputs.reading import (
    map_columns,
    map_training_columns,
    open_source,
    read_training_text,
    settle_columns,
)
from gpuforest.inputs.schema import (
    Schema,
    category_column,
    learn,
    make_schema,
    natural_order,
    plain_column,
)
from gpuforest.inputs.values import Labels, Numbers, Values, longest_order

_EMPTY, _NUMBERS, _TIMES, _TEXT, _CATEGORIES = range(5)


class Sign(NamedTuple):
    """What one part suggests that a column is. The strongest sign among the parts is right."""

    strength: int
    kind: Any  # of the Numbers or the Labels
    has_labels: bool = False
    is_rounded: bool = False  # float64 does not hold some value exactly
    has_time_of_day: bool = False
    order: Sequence[str] = ()  # all the labels of an ordered type
    zones: int = 0
    years: tuple[int, int] | None = None


_PLAIN = Sign(_NUMBERS, "number")


class Outline(NamedTuple):
    names: tuple[str, ...] | None
    headings: tuple[str, ...] | None
    n_columns: int
    categorical_features: Any
    signs: dict[int, Sign]  # the columns not listed are plain numbers

    @property
    def to_tally(self) -> list[int]:
        return [j for j, s in self.signs.items() if (s.has_labels or s.is_rounded) and not s.order]


class Tally(NamedTuple):
    """Some of the values in each column. Equal ones, and those that round alike, share a bucket."""

    counts: dict[int, Counter[str]]  # rows per label
    kept: dict[int, set[str]]  # the labels of the rows that count
    floats: dict[int, set[str]]  # the labels that were numbers
    pairs: dict[int, np.ndarray]  # distinct Numbers.exact() pairs


class Digest(NamedTuple):
    tally: Tally  # only what can reach the Schema
    to_rank: list[int]  # the columns in which float64 merges two values


def outline(X: Any, categorical_features: Any) -> Outline:
    source = open_source(X, None)
    signs = map_training_columns(_sign, source, categorical_features)
    return Outline(source.names, source.headings, source.shape[1], categorical_features, signs)


def merge_outlines(outlines: Sequence[Outline]) -> Outline:
    first = outlines[0]
    if any(one[:3] != first[:3] for one in outlines):
        raise ValueError("The partitions of X do not all have the same columns in the same order.")
    columns = sorted({j for one in outlines for j in one.signs})
    signs = {j: _merge_signs([one.signs.get(j, _PLAIN) for one in outlines]) for j in columns}
    return first._replace(signs=signs)


def tally(X: Any, whole: Outline, rows: np.ndarray | slice, n_buckets: int) -> list[Tally]:
    """Sort the values of one part into buckets. Only these rows give categories."""
    source = open_source(X, None)
    buckets = [Tally({}, {}, {}, {}) for _ in range(n_buckets)]

    def tally_column(j: int) -> None:
        values = source.column(j)
        if whole.signs[j].has_labels:
            _tally_labels(as_labels(values), rows, j, buckets)
        elif isinstance(values, Numbers):
            _tally_numbers(values, rows, j, buckets)
        else:  # this part has no value
            _tally_numbers(Numbers("number", np.empty(0)), slice(None), j, buckets)

    map_columns(tally_column, source, whole.to_tally)
    return buckets


def add_up(tallies: Sequence[Tally]) -> Tally:
    counts: dict[int, Counter[str]] = {j: Counter() for j in tallies[0].counts}
    for one in tallies:
        for j, more in one.counts.items():
            counts[j].update(more)
    kept = {j: set().union(*(t.kept[j] for t in tallies)) for j in tallies[0].kept}
    floats = {j: set().union(*(t.floats[j] for t in tallies)) for j in counts}
    pairs = {j: np.unique(np.concatenate([t.pairs[j] for t in tallies])) for j in tallies[0].pairs}
    return Tally(counts, kept, floats, pairs)


def digest(bucket: Tally, ranked: Collection[int] = ()) -> Digest:
    """Keep the labels, and the values of the `ranked` columns."""
    to_rank = [j for j, pairs in bucket.pairs.items() if _ranked(pairs) is not None]
    return Digest(bucket._replace(pairs={j: bucket.pairs[j] for j in ranked}), to_rank)


def conclude(whole: Outline, digests: Sequence[Digest]) -> Schema:
    columns = {
        j: category_column(s.order, s.kind, s.zones, bool(s.order))
        if s.has_labels
        else plain_column(s.kind, s.has_time_of_day, s.zones, s.years)
        for j, s in whole.signs.items()
    }
    total = add_up([one.tally for one in digests]) if digests else Tally({}, {}, {}, {})
    for j, pairs in total.pairs.items():
        columns[j] = columns[j]._replace(ranked=_ranked(pairs))
    texts = {}
    for j, counts in total.counts.items():
        sign, reading = whole.signs[j], None
        if sign.strength != _CATEGORIES:  # a column with one row for each label stands in
            rows = np.arange(len(counts))
            text = Labels(list(counts), rows, zones=sign.zones, floats=total.floats[j])
            n_rows = np.fromiter(counts.values(), np.int64)
            reading = read_training_text(text, n_rows, whole.categorical_features)
        if reading is None:
            kept = list(total.kept[j])
            places = natural_order(kept, np.ones(len(kept), bool))
            columns[j] = category_column([kept[i] for i in places], sign.kind, sign.zones)
        else:
            texts[j] = reading
    numbers, spelling = settle_columns(texts, Spelling(), whole.headings, has_rows=False)
    for j, values in numbers.items():
        is_kept = np.fromiter(map(total.kept[j].__contains__, total.counts[j]), bool)
        columns[j] = learn(values, is_kept)
    return make_schema(whole.names, whole.n_columns, columns, whole.headings, spelling)


def _sign(values: Values) -> Sign:
    if isinstance(values, Labels):
        order, is_filled = values.order() if values.order else (), (values.codes >= 0).any()
        strength = _CATEGORIES if values.declared else _TEXT if is_filled else _EMPTY
        kind = values.kind if order or is_filled else None
        return Sign(strength, kind, has_labels=True, order=order, zones=values.zones)
    if np.isnan(values.values).all():
        return Sign(_EMPTY, values.kind)
    strength = _NUMBERS if values.kind == "number" else _TIMES
    sign = Sign(strength, values.kind, zones=values.zones, years=values.years())
    is_rounded = values.remainders is not None
    return sign._replace(is_rounded=is_rounded, has_time_of_day=values.has_time_of_day())


def _merge_signs(signs: list[Sign]) -> Sign:
    strongest = max(signs, key=lambda sign: (sign.strength, not sign.has_labels, str(sign.kind)))
    kinds = {sign.kind for sign in signs if sign.strength != _EMPTY} - {None}
    if strongest.has_labels:
        strongest = strongest._replace(kind=kinds.pop() if len(kinds) == 1 else "text")
    years = [year for sign in signs for year in sign.years or ()]
    return strongest._replace(
        is_rounded=any(sign.is_rounded for sign in signs),
        has_time_of_day=any(sign.has_time_of_day for sign in signs),
        order=longest_order([list(sign.order) for sign in signs]),
        zones=reduce(or_, (sign.zones for sign in signs)),
        years=(min(years), max(years)) if years else None,
    )


def _tally_labels(labels: Labels, rows: np.ndarray | slice, j: int, buckets: list[Tally]) -> None:
    for bucket in buckets:
        bucket.counts[j], bucket.kept[j], bucket.floats[j] = Counter(), set(), set()
    buckets[0].floats[j].update(label for label in labels.were_numbers() if "." in label)
    counts = labels.count_rows().tolist(), labels.count_rows(rows).tolist()
    for label, count, n_kept in zip(labels.labels, *counts, strict=True):
        if count:  # Python's own hash differs between processes
            bucket = buckets[zlib.crc32(label.encode(errors="surrogatepass")) % len(buckets)]
            bucket.counts[j][label] = count
            if n_kept:
                bucket.kept[j].add(label)


def _tally_numbers(
    numbers: Numbers, rows: np.ndarray | slice, j: int, buckets: list[Tally]
) -> None:
    pairs = numbers.exact()[rows]
    pairs = np.unique(pairs[~np.isnan(pairs.real)])
    # A prime, since the low bits of a float are often all zero.
    chosen = (pairs.real + 0.0).view(np.uint64) % (2**31 - 1) % len(buckets)
    for i, bucket in enumerate(buckets):
        bucket.pairs[j] = pairs[chosen == i]


def _ranked(pairs: np.ndarray) -> np.ndarray | None:
    return learn(Numbers("number", pairs.real, pairs.imag), slice(None)).ranked

"""Learning one Schema from a table in parts, of which no process sees more than one.

`outline` each part and `merge_outlines`. Then `tally` each part into buckets, `add_up` and
`digest` each bucket, and `conclude`. The result is `read_training`'s for the whole table.
"""

import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest.inputs.objects import as_labels, as_numbers
from gpuforest.inputs.reading import map_columns, map_training_columns, open_source
from gpuforest.inputs.schema import Schema, category_column, learn, make_schema, plain_column
from gpuforest.inputs.values import Labels, Numbers, Values, longest_order


class Sign(NamedTuple):
    """What one part suggests that a column is. The greatest sign among the parts is right."""

    strength: int  # 0 with no values, 1 for numbers, 2 for times and durations, 3 for labels
    kind: Any  # as in Column
    is_rounded: bool = False  # float64 does not hold some value exactly
    has_time_of_day: bool = False
    order: Sequence[str] = ()  # all the labels of an ordered type


_PLAIN = Sign(1, "number")


class Outline(NamedTuple):
    names: tuple[str, ...] | None
    n_columns: int
    signs: dict[int, Sign]  # the columns not listed are plain numbers

    @property
    def to_tally(self) -> list[int]:
        signs = self.signs.items()
        return [j for j, s in signs if (s.kind == "category" and not s.order) or s.is_rounded]


class Tally(NamedTuple):
    """Some of the values in each column. Equal ones, and those that round alike, share a bucket."""

    labels: dict[int, set[str]]
    pairs: dict[int, np.ndarray]  # distinct Numbers.exact() pairs


class Digest(NamedTuple):
    tally: Tally  # only what can reach the Schema
    to_rank: list[int]  # the columns in which float64 merges two values


def outline(X: Any, categorical_features: Any) -> Outline:
    source = open_source(X, None)
    signs = map_training_columns(_sign, source, categorical_features)
    return Outline(source.names, source.shape[1], signs)


def merge_outlines(outlines: Sequence[Outline]) -> Outline:
    first = outlines[0]
    if any(one[:2] != first[:2] for one in outlines):
        raise ValueError("The partitions of X do not all have the same columns in the same order.")
    signs = {}
    for j in sorted({j for one in outlines for j in one.signs}):
        found = [one.signs.get(j, _PLAIN) for one in outlines]
        signs[j] = max(found, key=lambda sign: sign[:2])._replace(
            order=longest_order([list(sign.order) for sign in found]),
            is_rounded=any(sign.is_rounded for sign in found),
            has_time_of_day=any(sign.has_time_of_day for sign in found),
        )
    return first._replace(signs=signs)


def tally(X: Any, whole: Outline, rows: np.ndarray | slice, n_buckets: int) -> list[Tally]:
    """Sort the values in these rows of one part into buckets."""
    source = open_source(X, None)
    buckets = [Tally({}, {}) for _ in range(n_buckets)]

    def tally_column(j: int) -> None:
        if whole.signs[j].kind == "category":
            _tally_labels(as_labels(source.column(j)), rows, j, buckets)
        else:
            _tally_numbers(as_numbers(source.column(j)), rows, j, buckets)

    map_columns(tally_column, source, whole.to_tally)
    return buckets


def add_up(tallies: Sequence[Tally]) -> Tally:
    labels = {j: set().union(*(t.labels[j] for t in tallies)) for j in tallies[0].labels}
    pairs = {j: np.unique(np.concatenate([t.pairs[j] for t in tallies])) for j in tallies[0].pairs}
    return Tally(labels, pairs)


def digest(bucket: Tally, ranked: Collection[int] = ()) -> Digest:
    """Keep the labels, and the values of the `ranked` columns."""
    to_rank = [j for j, pairs in bucket.pairs.items() if _ranked(pairs) is not None]
    return Digest(Tally(bucket.labels, {j: bucket.pairs[j] for j in ranked}), to_rank)


def conclude(whole: Outline, digests: Sequence[Digest]) -> Schema:
    columns = {j: plain_column(sign.kind, sign.has_time_of_day) for j, sign in whole.signs.items()}
    columns |= {j: category_column(s.order, True) for j, s in whole.signs.items() if s.order}
    if digests:
        total = add_up([one.tally for one in digests])
        columns |= {j: category_column(labels) for j, labels in total.labels.items()}
        for j, pairs in total.pairs.items():
            columns[j] = columns[j]._replace(ranked=_ranked(pairs))
    return make_schema(whole.names, whole.n_columns, columns)


def _sign(values: Values) -> Sign:
    if isinstance(values, Labels):
        order = values.order() if values.order else ()
        return Sign(3 if order or (values.codes >= 0).any() else 0, "category", order=order)
    if np.isnan(values.values).all():
        return Sign(0, values.kind)
    strength = 1 if values.kind == "number" else 2
    return Sign(strength, values.kind, values.remainders is not None, values.has_time_of_day())


def _tally_labels(labels: Labels, rows: np.ndarray | slice, j: int, buckets: list[Tally]) -> None:
    for bucket in buckets:
        bucket.labels[j] = set()
    for label in labels.labels_in(rows):  # Python's own hash differs between processes
        chosen = zlib.crc32(label.encode(errors="surrogatepass")) % len(buckets)
        buckets[chosen].labels[j].add(label)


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

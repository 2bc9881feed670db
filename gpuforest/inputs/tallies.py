"""Learning one Schema from a table in parts, of which no process sees more than one.

`outline` each part and `merge_outlines`. Then `tally` each part into buckets, `add_up` and
`digest` each bucket, and `conclude`. The result is `read_training`'s for the whole table.
"""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuforest.inputs.objects import as_labels, as_numbers
from gpuforest.inputs.reading import map_columns, map_training_columns, open_source
from gpuforest.inputs.schema import Column, Schema, learn, make_schema, number_levels, plain_column
from gpuforest.inputs.values import Labels, Numbers, Values
from gpuforest.params import FEW_LEVELS, RARE_ROWS


class Sign(NamedTuple):
    """What one part suggests that a column is. The greatest sign among the parts is right."""

    strength: int  # 0 with no values, 1 for numbers, 2 for times and durations, 3 for labels
    kind: Any  # as in Column
    is_rounded: bool = False  # float64 does not hold some value exactly
    has_time_of_day: bool = False


_PLAIN = Sign(1, "number")


class Outline(NamedTuple):
    names: tuple[str, ...] | None
    n_columns: int
    signs: dict[int, Sign]  # the columns not listed are plain numbers

    @property
    def to_tally(self) -> list[int]:
        return [j for j, sign in self.signs.items() if sign.kind == "category" or sign.is_rounded]


class Tally(NamedTuple):
    """Some of the values in each column. Equal ones, and those that round alike, share a bucket."""

    counts: dict[int, Counter[str]]  # rows per label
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
        signs[j] = max(found)._replace(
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
    counts: dict[int, Counter[str]] = {j: Counter() for j in tallies[0].counts}
    for one in tallies:
        for j, more in one.counts.items():
            counts[j].update(more)
    pairs = {j: np.unique(np.concatenate([t.pairs[j] for t in tallies])) for j in tallies[0].pairs}
    return Tally(counts, pairs)


def digest(bucket: Tally, ranked: Collection[int] = ()) -> Digest:
    """Keep the labels that may become levels, and the values of the `ranked` columns."""
    counts = {j: _without_rare(found) for j, found in bucket.counts.items()}
    to_rank = [j for j, pairs in bucket.pairs.items() if _ranked(pairs) is not None]
    return Digest(Tally(counts, {j: bucket.pairs[j] for j in ranked}), to_rank)


def conclude(whole: Outline, digests: Sequence[Digest]) -> Schema:
    columns = {j: plain_column(sign.kind, sign.has_time_of_day) for j, sign in whole.signs.items()}
    if digests:
        total = add_up([one.tally for one in digests])
        for j, counts in total.counts.items():
            levels = number_levels(list(counts), np.array(list(counts.values()), np.int64))
            columns[j] = Column("category", levels)
        for j, pairs in total.pairs.items():
            columns[j] = columns[j]._replace(ranked=_ranked(pairs))
    return make_schema(whole.names, whole.n_columns, columns)


def _sign(values: Values) -> Sign:
    if isinstance(values, Labels):
        return Sign(3 if (values.codes >= 0).any() else 0, "category")
    if np.isnan(values.values).all():
        return Sign(0, values.kind)
    strength = 1 if values.kind == "number" else 2
    return Sign(strength, values.kind, values.remainders is not None, values.has_time_of_day())


def _tally_labels(labels: Labels, rows: np.ndarray | slice, j: int, buckets: list[Tally]) -> None:
    for bucket in buckets:
        bucket.counts[j] = Counter()
    for label, count in zip(labels.labels, labels.count_rows(rows).tolist(), strict=True):
        if count:  # Python's own hash differs between processes
            chosen = zlib.crc32(label.encode(errors="surrogatepass")) % len(buckets)
            buckets[chosen].counts[j][label] = count


def _tally_numbers(
    numbers: Numbers, rows: np.ndarray | slice, j: int, buckets: list[Tally]
) -> None:
    pairs = numbers.exact()[rows]
    pairs = np.unique(pairs[~np.isnan(pairs.real)])
    # A prime, since the low bits of a float are often all zero.
    chosen = (pairs.real + 0.0).view(np.uint64) % (2**31 - 1) % len(buckets)
    for i, bucket in enumerate(buckets):
        bucket.pairs[j] = pairs[chosen == i]


def _without_rare(counts: Counter[str]) -> Counter[str]:
    """Keep just enough rare labels to show whether the column has few levels."""
    rare = (label for label, count in counts.items() if count < RARE_ROWS)
    kept = {label: count for label, count in counts.items() if count >= RARE_ROWS}
    return Counter(kept | {label: counts[label] for label in islice(rare, FEW_LEVELS + 1)})


def _ranked(pairs: np.ndarray) -> np.ndarray | None:
    return learn(Numbers("number", pairs.real, pairs.imag), slice(None)).ranked

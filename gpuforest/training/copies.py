"""Telling rows that were copied from rows that are equal by chance.

A new row has no copy among the training rows, so copies must go out of bag together. It may well
equal a training row in a table of few values, so those repeats must not. The evidence is the
company that a repeat keeps: where chance makes rows equal, it also makes rows that differ in one
column only, or only in y. docs/evaluation.md gives the rules in words.
"""

from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, issparse

from gpuforest.engines.hashes import GOLDEN, mix
from gpuforest.engines.interface import Engine
from gpuforest.inputs import Schema, Table
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

LEAST_SHARE = 0.01  # of the rows: fewer copies move no result by as much as its noise
EXCESS = 2.0  # repeats are copies where there are this many times more than chance gives
FEW_VALUES = 32  # a column with no more is discrete, whatever its type
_PART_ROWS, _PART_VALUES = 2**15, 32  # the least of each in the part that is searched first
_SAMPLE_ROWS = 2**12
_MOST_MASS_POINTS, _LEAST_MASS = 8, 5
_GLANCE_COLUMNS = 3
_PROBED_COLUMNS = 32
_CROWDING_BANDS = (1e-9, 0.01, 0.03, 0.1, 0.3)
_NAN_BITS = 0x7FF8 << 48
_BLOCK_CELLS = 2**16  # hashed at once on the host, to stay in the cache
_DEVICE_BLOCK_CELLS = 2**24


class _Runs(NamedTuple):
    """The sets of equal items."""

    first: np.ndarray  # an item of each
    of_item: np.ndarray
    sizes: np.ndarray


class _Cells(NamedTuple):
    """The distinct rows of X alone."""

    n_rows: np.ndarray
    n_targets: np.ndarray  # distinct ones
    crowding: np.ndarray  # (probed columns, cells): the share of the cells nearby that are taken
    is_common: np.ndarray  # it has no value of its own, but for 0


class _Column(NamedTuple):
    number: int
    values: np.ndarray
    places: np.ndarray | slice = slice(None)  # or of a sparse one-hot column, those of its ones


def find_copies(home: Engine, rows: Table, schema: Schema, y: np.ndarray) -> np.ndarray | None:
    """Return a label per row that only copies share, or None if there are hardly any.

    `home` is the engine that holds the rows, and y is `Targets.values` on the host.
    """
    part = _fair_part(home, rows)
    if part is not None and _search(home, rows.take(part), schema, y[part]) is None:
        return None
    return _search(home, rows, schema, y)


def _fair_part(home: Engine, rows: Table) -> np.ndarray | None:
    """Return the rows of a large table that have some of the values of its most varied column.

    Unlike a sample of rows, they keep all their copies, and are as crowded as the whole.
    """
    n_parts = rows.shape[0] // _PART_ROWS
    if n_parts < 4 or issparse(rows.X):
        return None
    sample = home.to_host(rows.X[:: -(-rows.shape[0] // _SAMPLE_ROWS), :_PROBED_COLUMNS])
    shares = [np.unique(column, return_counts=True)[1] / len(sample) for column in sample.T]
    ties = [float(np.sum(one**2)) for one in shares]
    j = int(np.argmin(ties))
    n_parts = min(n_parts, int(1 / ties[j]) // _PART_VALUES)
    if n_parts < 2:
        return None
    hashes = _hash_rows(rows.X[:, j : j + 1], home.xp)
    part = home.to_host(home.xp.flatnonzero(hashes < np.uint64(2**64 // n_parts)))
    return part if len(part) >= _PART_ROWS // 4 else None


def _search(home: Engine, rows: Table, schema: Schema, y: np.ndarray) -> np.ndarray | None:
    targets = _hash_rows(y, np)
    if not _repeats_at_a_glance(home, rows, targets):
        return None
    features = home.to_host(_hash_rows(rows.X, home.xp))
    equal = _runs(mix(targets) + features)
    if not _is_notable(len(y) - len(equal.sizes), len(y)):
        return None
    times = _times_repeated(equal.sizes)
    sizes, cells = equal.sizes // times, _runs(features[equal.first])
    columns = _host_columns(home, rows, equal.first[cells.first])
    parts = _column_parts(columns, schema, len(cells.first), int(sizes.sum()))
    found = _Cells(
        np.bincount(cells.of_item, sizes),
        cells.sizes,
        *_survey(features[equal.first][cells.first], parts),
    )
    values = _runs(targets[equal.first])
    is_copied = _copied_cells(found, values)[cells.of_item]
    is_copied |= _copied_targets(sizes, found, cells.of_item, values)
    is_copied[_mass_points(home, rows, equal.first, sizes)] = False
    if not _is_notable((sizes - 1)[is_copied].sum(), sizes.sum()):
        if times == 1:
            return None
        is_copied[:] = False
    return _label(equal, np.where(is_copied, equal.sizes, times))


def _is_notable(n_copies: int, n_rows: int) -> bool:
    return n_copies >= LEAST_SHARE * n_rows


def _runs(keys: np.ndarray) -> _Runs:
    order = np.argsort(keys)
    ascending = keys[order]
    starts = np.concatenate([[True], ascending[1:] != ascending[:-1]])
    of_item = np.empty(len(keys), np.int64)
    of_item[order] = np.cumsum(starts) - 1
    return _Runs(order[starts], of_item, np.bincount(of_item))


def _cell_hashes(values: Array, columns: Array, xp: ModuleType) -> Array:
    """Return uint64 that add up to a row's hash. A zero gives 0, as an absent cell does."""
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)
    bits = xp.where(xp.isnan(values), np.uint64(_NAN_BITS), bits)
    salts = (2 * columns.astype(np.uint64) + np.uint64(1)) * GOLDEN
    return mix((bits ^ bits >> np.uint64(32)) * salts)


def _hash_rows(X: Array, xp: ModuleType) -> Array:
    if issparse(X):
        running = np.cumsum(_cell_hashes(X.data, X.indices, np))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), running])[X.indptr])
    hashes, columns = xp.empty(len(X), np.uint64), xp.arange(X.shape[1])
    cells = _BLOCK_CELLS if xp is np else _DEVICE_BLOCK_CELLS
    for block in spans(len(X), cells // X.shape[1]):
        hashes[block] = _cell_hashes(X[block], columns, xp).sum(axis=1)
    return hashes


def _repeats_at_a_glance(home: Engine, rows: Table, targets: np.ndarray) -> bool:
    """Look at y and a few columns, which clears most tables of continuous values."""
    if issparse(rows.X):
        return True
    few = rows.X[:, :: -(-rows.shape[1] // _GLANCE_COLUMNS)]
    keys = np.sort(mix(targets) + home.to_host(_hash_rows(few, home.xp)))
    return _is_notable(int(np.count_nonzero(keys[1:] == keys[:-1])), len(keys))


def _times_repeated(sizes: np.ndarray) -> int:
    """Return k if a table with repeats of its own was stacked k times, and else 1."""
    # One or two sizes are no evidence, as a designed experiment has them too.
    is_telling = len(sizes) >= FEW_VALUES and np.count_nonzero(np.bincount(sizes)) > 2
    return int(np.gcd.reduce(sizes)) if is_telling else 1


def _host_columns(home: Engine, rows: Table, chosen: np.ndarray) -> Iterator[_Column]:
    if issparse(rows.X):
        return _stored_columns(rows.X[chosen].tocsc())
    places = home.adopt(chosen)
    return (_Column(j, home.to_host(rows.X[:, j][places])) for j in range(rows.shape[1]))


def _stored_columns(X: csc_array) -> Iterator[_Column]:
    """Leave out the empty columns, and the zeros of one-hot ones: there may be millions of each."""
    for j in np.flatnonzero(np.diff(X.indptr)).tolist():
        cells = slice(*X.indptr[j : j + 2])
        if X.data[cells].min() == X.data[cells].max() > 0:
            yield _Column(j, X.data[cells], X.indices[cells])
        else:
            yield _Column(j, X[:, j : j + 1].toarray()[:, 0])


def _column_parts(
    columns: Iterator[_Column], schema: Schema, n_cells: int, n_rows: int
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield what each column adds to the hashes, and whether it is discrete.

    One-hot columns that stand side by side count as one, since none can change alone.
    """
    merged, taken = None, np.zeros(n_cells, bool)
    for j, values, places in columns:
        part = _cell_hashes(values, np.array([j]), np)
        n_values = len(np.unique(values)) + (len(values) < n_cells)
        if n_values == 1:
            continue
        marks = values == values.max()
        if merged is not None and (n_values > 2 or (taken[places] & marks).any()):
            yield merged, True
            merged = None
        if n_values > 2:
            are_codes = 4 * n_values <= n_rows and not (values % 1 > 0).any()
            yield part, n_values <= FEW_VALUES or are_codes or schema.column(j).levels is not None
            continue
        if merged is None:
            merged, taken = np.zeros(n_cells, np.uint64), np.zeros(n_cells, bool)
        merged[places] += part
        taken[places] |= marks
    if merged is not None:
        yield merged, True


def _survey(
    hashes: np.ndarray, parts: Iterator[tuple[np.ndarray, bool]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return `_Cells.crowding` and `is_common`, from the cells that differ in one column only."""
    n_cells, crowding, is_common = len(hashes), [], np.ones(len(hashes), bool)
    for part, is_discrete in islice(parts, _PROBED_COLUMNS):
        lines, values = _runs(hashes - part), _runs(part)
        n_alike = values.sizes[values.of_item]
        # A continuous value owes its place among the values to this row, so the row is not counted.
        odds = (n_alike - (not is_discrete)) / (n_cells - n_alike)
        crowding.append(np.minimum((lines.sizes[lines.of_item] - 1) * odds, 1).astype(np.float32))
        is_common &= (n_alike > 1) | (part == 0)
    return np.array(crowding or [np.ones(n_cells, np.float32)]), is_common


def _copied_cells(cells: _Cells, targets: _Runs) -> np.ndarray:
    """Say which cells hold copies of one row. Cells of like crowding are judged together."""
    n_rows, n_targets, crowding, is_common = cells
    if len(n_rows) <= FEW_VALUES // 2 and n_rows.sum() >= 4 * len(n_rows):
        return np.zeros(len(n_rows), bool)
    # How often chance repeats would show by a different y.
    telltale = max(1 - np.sum((targets.sizes / targets.sizes.sum()) ** 2), 1 / 3)
    bands = np.digitize(crowding.mean(axis=0), _CROWDING_BANDS)
    least = crowding.mean(axis=1).max() / 2
    is_copied = np.zeros(len(n_rows), bool)
    for band in np.unique(bands):
        inside = bands == band
        taken = np.clip(float(max(crowding[:, inside].mean(axis=1).max(), least)), 1e-9, 1 - 1e-9)
        rate = -np.log1p(-taken)  # of a Poisson law that fills this share of the cells
        by_chance = max(
            inside.sum() * (1 - rate * (1 - taken) / taken),
            np.sum(n_targets[inside] > 1) / telltale,
        )
        if np.sum(n_rows[inside] > 1) > EXCESS * by_chance + 2 * by_chance**0.5:
            is_copied |= inside
        elif taken < 0.25:
            is_copied |= inside & (n_targets == 1) & (n_rows >= 10) & (by_chance < inside.sum() / 8)
    # Such as the row of zeros of every customer who bought nothing.
    is_a_kind = is_common & (n_rows >= max(20, 0.02 * n_rows.sum()))
    return is_copied & ~is_a_kind


def _mass_points(home: Engine, rows: Table, first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the few distinct rows that are far more common than the rest, and measure nothing.

    Such are rows of blanks, zeros or sentinels. They will come again, so every tree must see them.
    """
    largest = np.argsort(sizes)[::-1][: _MOST_MASS_POINTS + 1]
    large = largest[sizes[largest] >= max(_LEAST_MASS, 3 * sizes[largest[-1]])]
    if not len(large):
        return large
    X = rows.take(first[large]).X
    X = X.toarray() if issparse(X) else home.to_host(X)
    return large[[len(np.unique(row[row % 1 > 0])) < 2 for row in X]]


def _copied_targets(
    sizes: np.ndarray, cells: _Cells, cell_of: np.ndarray, targets: _Runs
) -> np.ndarray:
    """Say which distinct rows repeat a y that, unlike their X, chance would not repeat."""
    in_cell, is_repeated = cells.n_rows[cell_of], sizes > 1
    is_noisy = 4 * np.sum(cells.n_targets > 1) >= np.sum(cells.n_rows > 1)
    if not is_noisy or not is_repeated.any() or len(targets.sizes) <= FEW_VALUES // 2:
        return np.zeros(len(sizes), bool)
    chance = in_cell * (targets.sizes[targets.of_item] - 1) / len(sizes)
    # A y that fills most of a large cell is that cell's usual value, such as a list price.
    largest = np.maximum(in_cell / 2, 2 * np.quantile(sizes[is_repeated], 0.25))
    is_suspect = (chance < 0.25) & (sizes <= largest)
    by_chance = chance[is_suspect].sum()
    return is_suspect & (is_repeated[is_suspect].sum() > EXCESS * by_chance + 2 * by_chance**0.5)


def _label(equal: _Runs, together: np.ndarray) -> np.ndarray:
    """Cut each set of equal rows into groups of the size that `together` gives it."""
    order = np.argsort(equal.of_item, kind="stable")
    start = np.repeat(np.cumsum(equal.sizes) - equal.sizes, equal.sizes)
    place = np.arange(len(order))
    labels = np.empty(len(order), np.int64)
    labels[order] = place - (place - start) % np.repeat(together, equal.sizes)
    return labels

"""The terms of the additive model, each a curve of one column, and the projections made of them."""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Curves, Engine, Visits
from gpuforest.engines.orders import derive
from gpuforest.model.auto.curves import bare_curves, move_curves, take_curves
from gpuforest.model.forest import Array
from gpuforest.training.auto.matrices import principal_axes

# The kinds of term, each with its own penalty.
LEVEL, LINE, RANK, KINK, CATEGORY, RARE = range(6)

MOST_TERMS = 512  # that are held for every row
_CURVED_TERMS = 300  # about so many are shared among the columns of numbers
_MOST_PIECES = 10
_FEW_CATEGORIES = 32  # a column with more has RARE terms, which are looked up and not multiplied
_MOST_RARE_CELLS = 2**20  # categories x outputs
_SKETCH_ROWS = 257
_KINK_SIZE = 3.0
_MOST_AXES = 20
_SMALLEST, _LARGEST = 1e-150, 1e150  # of a column's range, so that its square is a number


class Basis(NamedTuple):
    """Term 0 is 1 for all rows. The other dense terms have a mean of 0."""

    dense: Curves  # a term for each of its outputs
    rare: Curves  # of no width: each of its points is a term, after the dense ones
    kind: np.ndarray  # int (n_terms,)
    by_row: Array  # float64 (n_rows, n_dense)
    by_term: Array  # its transpose
    products: Array  # float64 (n_dense, n_dense): summed over the rows, with their weights
    visits: Visits | None  # each row's point in each rare curve
    rare_weight: np.ndarray  # float64 (n_rare,): of the rows at each point


def make_terms(
    engine: Engine, X: Array, n_levels: np.ndarray, weights: np.ndarray, width: int
) -> Basis:
    """X is a sample of the engine's rows, and `width` is the number of outputs."""
    xp, n_rows = engine.xp, len(X)
    picked = engine.adopt(np.arange(_SKETCH_ROWS) * (n_rows - 1) // (_SKETCH_ROWS - 1))
    sketch = engine.to_host(xp.sort(X.astype(np.float64), axis=0)[picked]).T
    dense, kinds, left_out = _dense_curves(sketch, n_levels, width)
    by_row = engine.interpolate(move_curves(dense, engine.adopt), X)
    own = engine.adopt(weights)
    means = engine.to_host(engine.multiply(own[None], by_row))[0] / weights.sum()
    by_row -= engine.adopt(means)
    by_row[:, 0] = 1.0
    for i in range(len(dense.column)):
        values = dense.values[slice(*dense.start[i : i + 2])]
        values -= means * values.any(axis=0)
    by_term = xp.ascontiguousarray(by_row.T)
    products = engine.multiply(by_term * own, by_row)
    # A column with a category for every other row is an ID.
    many = [j for j in left_out if n_levels[j] <= n_rows // 2]
    many = [
        j
        for j, n in zip(many, np.cumsum(n_levels[many]), strict=True)
        if n * width <= _MOST_RARE_CELLS
    ]
    rare = bare_curves(many, [True] * len(many), [np.zeros(n_levels[j]) for j in many])
    visits, rare_weight = None, np.empty(0)
    if many:
        cells = X[:, engine.adopt(np.array(many))].T
        points = xp.where(xp.isnan(cells), 0, cells + 1).astype(np.int32)
        visits = Visits(xp.ascontiguousarray(points), rare.start[:-1])
        rare_weight = sum_by_point(engine, visits, own[None], len(rare.knots))[0]
    kind = np.append(kinds, np.full(len(rare.knots), RARE))
    return Basis(dense, rare, kind, by_row, by_term, products, visits, rare_weight)


def sum_by_point(engine: Engine, visits: Visits, amounts: Array, n_points: int) -> np.ndarray:
    """Return `sum_by_leaf` on the host, as (width, n_points)."""
    return engine.to_host(sum_by_leaf(engine, visits, amounts, n_points)).T


def sum_by_leaf(engine: Engine, visits: Visits, amounts: Array, n_leaves: int) -> Array:
    """Add up the rows' amounts, (width, n_rows), in fixed point. Return (n_leaves, width)."""
    xp, bits = engine.xp, 62 - amounts.shape[1].bit_length()
    unit = xp.maximum(abs(amounts).max(), _SMALLEST) * 2.0**-bits
    whole = xp.ascontiguousarray((amounts / unit).T.astype(np.int64))
    sums = xp.zeros((n_leaves, len(amounts)), np.int64)
    engine.add_to_leaves(visits, whole, sums)
    return sums * unit


def _dense_curves(
    sketch: np.ndarray, n_levels: np.ndarray, width: int
) -> tuple[Curves, np.ndarray, list[int]]:
    """Return the curves, the kinds of their terms, and the categorical columns that have none.

    sketch: each column's quantiles, with NaN last. The most varied columns are served first.
    """
    variety = (sketch != sketch[:, _SKETCH_ROWS // 2, None]) & ~np.isnan(sketch)
    n_other = variety.sum(axis=1) + np.isnan(sketch[:, -1]) * variety.any(axis=1)
    n_other += ~np.isnan(sketch[:, 0]) & np.isnan(sketch[:, -1])
    varied = [j for j in np.argsort(-n_other, kind="stable").tolist() if n_other[j]]
    n_numeric = int(np.count_nonzero(n_levels[varied] == 0))
    n_pieces = min(_CURVED_TERMS * 16 // max(width, 16) // max(n_numeric, 1), _MOST_PIECES)
    columns, knots, tables, kinds, left_out = [], [], [], [LEVEL], []
    for j in varied:
        is_full = len(kinds) + n_levels[j] >= MOST_TERMS
        if is_full or n_levels[j] > _FEW_CATEGORIES:
            left_out += [j] * bool(n_levels[j])
            continue
        if n_levels[j]:
            own_knots = np.zeros(n_levels[j])
            table = np.eye(n_levels[j] + 1)[:, 1 - int(np.isnan(sketch[j, -1])) :]
            own_kinds = [CATEGORY] * table.shape[1]
        else:
            own_knots, table, own_kinds = _numeric_terms(sketch[j], max(n_pieces, 1))
        if own_kinds:
            columns.append(j)
            knots.append(own_knots)
            tables.append(table)
            kinds += own_kinds
    curves = bare_curves(columns, [n_levels[j] > 0 for j in columns], knots)
    values, first = np.zeros((len(curves.knots), len(kinds))), 1
    for start, table in zip(curves.start, tables, strict=False):
        values[start : start + len(table), first : first + table.shape[1]] = table
        first += table.shape[1]
    return curves._replace(values=values), np.array(kinds), left_out


def _numeric_terms(sketch: np.ndarray, n_pieces: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Return the knots, each term's values at the points, and the terms' kinds.

    The terms are the value, its rank, and the rank's distance from each inner knot.
    """
    known = sketch[~np.isnan(sketch)]
    if not _SMALLEST < known[-1] / 2 - known[0] / 2 < _LARGEST:
        known = known[:1]
    knots = np.unique(known[np.arange(n_pieces + 1) * (len(known) - 1) // n_pieces]) + 0.0
    middle = known[len(known) // 2]
    terms, kinds = [], []
    if len(knots) > 1:
        terms, kinds = [(np.append(middle, knots) - middle) / (known - middle).std()], [LINE]
    if len(knots) > 2:
        ranks = np.append(np.searchsorted(knots, middle), np.arange(len(knots))) / (len(knots) - 1)
        terms += [ranks * np.sqrt(12), *(_KINK_SIZE * abs(ranks - kink) for kink in ranks[2:-1])]
        kinds += [RANK, *[KINK] * (len(knots) - 2)]
    if len(known) < len(sketch) and np.isnan(sketch[-1]):
        terms, kinds = [*terms, np.arange(len(knots) + 1) == 0], [*kinds, CATEGORY]
    return knots, np.array(terms, np.float64).reshape(-1, len(knots) + 1).T, kinds


def combine_terms(engine: Engine, terms: Basis, factors: np.ndarray) -> tuple[Curves, np.ndarray]:
    """Return curves of mean 0 and a level, (width,), for factors of shape (width, n_terms)."""
    dense, rare, n_dense = terms.dense, terms.rare, terms.dense.width
    tables, level = [_times(engine, dense.values, factors[:, :n_dense].T)], factors[:, 0].copy()
    for points in map(slice, rare.start[:-1], rare.start[1:]):
        effects, weight = factors[:, n_dense:][:, points], terms.rare_weight[points]
        mean = (effects * weight).sum(axis=1) / weight.sum()
        tables.append(effects.T - mean)
        level += mean
    joined = Curves(
        np.append(dense.column, rare.column),
        np.append(dense.is_categorical, rare.is_categorical),
        np.append(dense.start[:-1], dense.start[-1] + rare.start),
        np.append(dense.knots, rare.knots),
        np.ascontiguousarray(np.concatenate(tables)),
    )
    return joined, level


def make_projections(engine: Engine, terms: Basis, seed: int) -> Curves:
    """Return the principal axes of the scaled numbers, and as many sums or differences of two."""
    lines = np.flatnonzero(terms.kind == LINE)
    n_lines, n_axes = len(lines), min(len(lines), _MOST_AXES)
    if n_lines < 2:
        return bare_curves([], [], [])
    keys = derive(np.full(1, seed, np.uint64), np.arange(n_axes * (n_lines + 3)))
    chances = (keys >> 33).astype(np.int64).reshape(n_axes, -1)
    covariance = engine.adopt(engine.to_host(terms.products)[np.ix_(lines, lines)])
    axes = principal_axes(engine, covariance, chances[:, 3:] / 2**30 - 1)
    pairs, each = np.zeros(axes.shape), np.arange(n_axes)
    first = chances[:, 0] % n_lines
    pairs[each, first] = 1.0
    pairs[each, (first + 1 + chances[:, 1] % (n_lines - 1)) % n_lines] = chances[:, 2] % 2 * 2 - 1
    table = terms.dense.values[:, lines]
    curves = terms.dense._replace(values=_times(engine, table, np.vstack([axes, pairs]).T))
    is_used = np.logical_or.reduceat(table.any(axis=1), curves.start[:-1])
    return take_curves(curves, np.flatnonzero(is_used).tolist())


def _times(engine: Engine, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if not len(left):
        return np.empty((0, right.shape[1]))
    return engine.to_host(engine.multiply(engine.adopt(left), engine.adopt(right)))

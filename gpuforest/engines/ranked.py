"""Reusing a table that was ranked once, on either engine.

Any part of it grows the same forest, bit for bit, as that part would if it were ranked afresh.
"""

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes, Ordering
from gpuforest.engines.sparse.codes import rank_sparse
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans

_SLAB_CELLS = 2**22  # worked on at once, with several 64-bit temporaries each


def take_columns(engine: Engine, whole: Codes, columns: np.ndarray) -> Codes:
    """Return these columns, in this order. They may repeat."""
    if whole.is_sparse:
        return engine.adopt_codes(rank_sparse(whole.codes.X[:, columns], whole.n_levels[columns]))
    start = engine.to_host(whole.value_start)
    firsts, ends, chosen = start[columns], start[columns + 1], engine.adopt(columns)
    if whole.by_row:
        values = whole.values[:, columns]
    else:
        runs = map(slice, firsts.tolist(), ends.tolist())
        values = engine.xp.concatenate([whole.values[run] for run in runs])
    cells = whole.codes.take(chosen, axis=1)
    return _laid_out(engine, cells, values, ends - firsts, whole.n_levels[columns])


def take_rows(engine: Engine, whole: Codes, rows: np.ndarray) -> Codes:
    """Return the rows with these numbers, in this order. They may repeat."""
    if whole.is_sparse:
        return engine.adopt_codes(rank_sparse(whole.codes.X[rows], whole.n_levels))
    if whole.by_row:  # the CPU ranks faster than NumPy closes gaps
        return engine.encode(whole.values[rows], whole.n_levels)
    start, n_columns = engine.to_host(whole.value_start), len(whole.n_levels)
    cells = whole.codes.take(engine.adopt(rows), axis=0)[:, :n_columns]
    n_values, values = np.empty(n_columns, np.int64), []
    for slab in spans(n_columns, _SLAB_CELLS // max(len(whole.codes), len(rows))):
        ends = start[slab.start : slab.stop + 1]
        is_used, n_values[slab] = _close_gaps(
            engine, cells[:, slab], ends - ends[0], whole.n_levels[slab] == 0
        )
        values.append(whole.values[int(ends[0]) : int(ends[-1])][is_used])
    return _laid_out(engine, cells, engine.xp.concatenate(values), n_values, whole.n_levels)


def _close_gaps(
    engine: Engine, cells: Array, value_start: np.ndarray, is_numeric: np.ndarray
) -> tuple[Array, np.ndarray]:
    """Renumber the numeric codes in place, as a node's bins depend on the gaps between them.

    Return which values still occur, and how many of them each column has.
    """
    xp, start = engine.xp, engine.adopt(value_start)
    is_ranked = (cells > 0) & engine.adopt(is_numeric)
    places = (cells + start[:-1]) * is_ranked
    is_used = xp.zeros(int(value_start[-1]) + 1, np.bool_)
    is_used[places] = True
    is_used[0] = False
    n_used = xp.cumsum(is_used, dtype=np.int32)
    cells[...] = xp.where(is_ranked, n_used[places] - n_used[start[:-1]], cells)
    return is_used[1:], np.diff(engine.to_host(n_used[start]))


def _laid_out(
    engine: Engine, cells: Array, values: Array, n_values: np.ndarray, n_levels: np.ndarray
) -> Codes:
    """Return codes that are as narrow, and so as fast to grow on, as fresh ones."""
    codes = engine.empty_codes(cells.shape, np.min_scalar_type(max(n_values.max(), n_levels.max())))
    codes[:, : len(n_levels)] = cells
    value_start = engine.adopt(np.concatenate([[0], np.cumsum(n_values)]))
    return Codes(codes, values, value_start, n_levels, has_missing=not int(cells.min()))


def listed(codes: Codes) -> Codes:
    """Return the codes with their distinct values listed."""
    if not codes.by_row:
        return codes
    values = np.zeros(codes.value_start[-1] + 1)
    # Last to first, as a column's missing values land on the last value of the one before.
    for j in np.flatnonzero(codes.n_levels == 0)[::-1]:
        values[codes.value_start[j] :][codes.codes[:, j]] = codes.values[:, j]
    values += 0.0  # -0.0 becomes 0.0
    return codes._replace(values=values[1:])


def with_ordering(engine: Engine, codes: Codes, ordering: Ordering, n_places: int) -> Codes:
    """Return codes in which each order is one more numeric column, of the values 1 to n_places."""
    xp, codes, n_levels = engine.xp, listed(codes), codes.n_levels.copy()
    n_levels[[order.column for order in ordering.orders]] = 0
    values = engine.empty_values(len(codes.values) + n_places, codes.n_rows)
    values[:-n_places], values[-n_places:] = codes.values, xp.arange(1.0, n_places + 1)
    shared_start = xp.full(len(ordering.orders), len(codes.values), np.int64)
    value_start = xp.concatenate([codes.value_start, shared_start])
    return Codes(codes.codes, values, value_start, n_levels, codes.has_missing, ordering)

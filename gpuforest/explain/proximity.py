"""The share of trees in which two rows end in the same leaf."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from gpuforest.engines.interface import Engine, Residents, Visits
from gpuforest.explain.directory import make_directory
from gpuforest.inputs import Table
from gpuforest.model import visiting
from gpuforest.model.bags import trees_at_once
from gpuforest.model.forest import Array, Forest
from gpuforest.model.query import Query
from gpuforest.model.visiting import Reader, sorted_by_leaf, visit_in_chunks
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.threads import spans

# Work, in units of going through one resident of one of a row's leaves.
DIRECTORY_COST = 50  # for each resident and tree, to make the directory
LOOK_UP_COST = 200  # for each row and tree, to search it
_CACHED_CELLS = 2**20  # trees x rows that the CPU sorts at once


def proximities(query: Query, others: Table | None, n_neighbors: int | None) -> Array:
    """Compare the query's rows with the others, or with each other."""
    model, rows, engine, verbose = query
    with engine, progress_bar("Comparing", rows.shape[0], "row", verbose) as progress:
        out: Array = None if n_neighbors else _full_matrix(engine, rows, others or rows)
        forest, nearest = model.forest(engine), []
        residents = find_residents(Reader(engine, others or rows), forest)
        n_others = residents.n_rows
        n_wanted = min(int(n_neighbors or n_others), n_others)
        find_nearest = _finder(engine, forest, residents, rows.shape[0] if n_neighbors else 0)
        for chunk, visits in visit_in_chunks(engine, forest, rows, n_wanted):
            if n_neighbors:
                first_self = chunk.start if others is None else n_others  # no row is its own
                keys = find_nearest(visits, n_wanted, first_self)
                nearest.append(_as_sparse(engine, keys, n_others, forest.n_trees))
            else:
                out[chunk] = query.deliver(engine.count_shared_leaves(visits, residents))
                out[chunk] /= forest.n_trees
            progress(chunk.stop - chunk.start)
    return sparse.vstack(nearest, format="csr") if n_neighbors else out


def _finder(
    engine: Engine, forest: Forest, residents: Residents, n_rows: int
) -> Callable[[Visits, int, int], Array]:
    """Return the faster way to find the nearest of so many rows, if they are like the residents."""
    sizes = engine.xp.diff(residents.start).astype(np.float64)
    n_mates = float((sizes * sizes).sum()) / len(residents.rows)
    if n_rows * (n_mates - LOOK_UP_COST) <= residents.n_rows * DIRECTORY_COST:
        return lambda visits, *wanted: engine.find_nearest(visits, residents, *wanted)
    directory = make_directory(engine, residents, forest.leaf_start)
    return lambda visits, *wanted: engine.look_up_nearest(visits, directory, *wanted)


def _full_matrix(engine: Engine, rows: Table, others: Table) -> Array:
    """Return room for the result, where the rows came from."""
    shape = (rows.shape[0], others.shape[0])
    purpose = f"A matrix of {shape[0]:,} x {shape[1]:,} proximities"
    advice = "Pass n_neighbors to keep only each row's nearest."
    needed = 8 * shape[0] * shape[1]
    if rows.device is None:
        require_memory(needed, purpose, advice)
    try:
        return (np if rows.device is None else engine.xp).empty(shape)
    except MemoryError as error:
        raise MemoryError(f"{purpose} needs {needed / 2**30:,.1f} GiB. {advice}") from error


def find_residents(rows: Reader, forest: Forest) -> Residents:
    """Return the rows in each leaf, in memory proportional to rows x trees."""
    engine, xp, n_rows = rows.engine, rows.engine.xp, rows.shape[0]
    leaf_start = forest.leaf_start
    start = xp.full(int(leaf_start[-1]) + 1, forest.n_trees * n_rows, np.int64)
    residents = xp.empty(forest.n_trees * n_rows, np.int32)
    n_cells = min(visiting.SORT_CELLS, _CACHED_CELLS) if xp is np else visiting.SORT_CELLS
    most = min(n_cells // n_rows, forest.n_trees)
    for part in spans(forest.n_trees, trees_at_once(engine, most, visiting.SORT_BYTES * n_rows)):
        first, end = leaf_start[[part.start, part.stop]].tolist()
        visits = rows.visit(forest, range(part.start, part.stop))
        leaves = visits.leaves + engine.adopt(visits.leaf_start - first)[:, None]
        leaf, row = sorted_by_leaf(leaves, xp.arange(n_rows))
        residents[part.start * n_rows : part.stop * n_rows] = row
        start[first:end] = xp.searchsorted(leaf, xp.arange(end - first)) + part.start * n_rows
    return Residents(start, residents, n_rows)


def _as_sparse(engine: Engine, keys: Array, n_others: int, n_trees: int) -> sparse.csr_array:
    xp = engine.xp
    row, place = xp.nonzero(keys)
    found = keys[row, place]
    column = n_others - 1 - found % n_others
    order = xp.argsort(row * n_others + column)
    row_start = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum((keys > 0).sum(axis=1))])
    arrays = found[order] // n_others / n_trees, column[order], row_start
    return sparse.csr_array(tuple(map(engine.to_host, arrays)), shape=(len(keys), n_others))

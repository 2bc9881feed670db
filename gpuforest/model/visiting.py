"""Reading a table in bounded pieces, and finding the leaves of those pieces."""

from collections.abc import Iterator

import numpy as np

from gpuforest.engines.interface import Engine, Visits
from gpuforest.inputs import Table
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.forest import COLUMN_MASK, Array, Forest, is_on_host
from gpuforest.runtime.threads import spans

CHUNK_CELLS = 2**25  # of the largest array that is held for a run of rows
SORT_CELLS = 2**23  # trees x rows sorted at once; each needs several 64-bit temporaries
SORT_BYTES = 160  # per cell, for those


class Reader:
    """Gives any rows of a table as the engine's own dense array, for work of many passes.

    A dense table moves to the engine once, if it has room. A sparse one is never dense all at once.
    """

    def __init__(self, engine: Engine, rows: Table) -> None:
        self.engine, self.shape = engine, rows.shape
        self.is_sparse = isinstance(rows, SparseTable)
        fits = not self.is_sparse and (rows.device is not None or engine.has_room(rows.X.nbytes))
        self.table, self._is_adopted = (
            Table(engine.adopt(rows.X), rows.device) if fits else rows,
            fits,
        )

    def __getitem__(self, rows: slice | Array) -> Array:
        if self._is_adopted:
            return self.table.X[rows]
        chosen = self.table.X[rows if isinstance(rows, slice) else self.engine.to_host(rows)]
        return self.engine.adopt(chosen.toarray() if self.is_sparse else chosen)

    def columns(self, chosen: list[int]) -> Array:
        """Return all rows of a few columns."""
        few = Reader(self.engine, self.table.take_columns(np.array(chosen, np.intp)))
        return few[: self.shape[0]]

    def walk_blocks(self) -> Iterator[tuple[slice, Array]]:
        return self.table.walk_blocks(self.engine)

    def visit(self, forest: Forest, trees: range, in_bag: Array | None = None) -> Visits:
        """Return the leaves of all rows, but for those that `in_bag` counts."""
        parts = [
            self.engine.apply(forest, X, trees, None if in_bag is None else in_bag[:, block])
            for block, X in self.walk_blocks()
        ]
        leaves = parts[0] if len(parts) == 1 else self.engine.xp.concatenate(parts, axis=1)
        return Visits(leaves, forest.leaf_start[trees.start : trees.stop])


def only_tested_columns(
    engine: Engine, forest: Forest, rows: Table
) -> tuple[Forest, Table, np.ndarray]:
    """Return the forest and the table without the columns that no split tests, and those kept.

    For work that makes rows dense. Most columns of a wide sparse table are never tested.
    """
    splits = forest.splits.copy()
    tested = engine.to_host(splits[:, 2] & np.uint32(COLUMN_MASK))
    kept = np.union1d(tested, 0)  # a table needs a column
    shifts = kept.searchsorted(tested).astype(np.uint32) - tested
    splits[:, 2] += shifts if is_on_host(splits) else engine.adopt(shifts)
    return forest._replace(splits=splits), rows.take_columns(kept), kept


def find_leaves(engine: Engine, forest: Forest, rows: Table) -> Array:
    """Return `Engine.apply` for all trees and rows."""
    parts = [engine.apply(forest, X, range(forest.n_trees)) for _, X in rows.walk_blocks(engine)]
    return parts[0] if len(parts) == 1 else engine.xp.concatenate(parts, axis=1)


def visit_in_chunks(
    engine: Engine, forest: Forest, rows: Table, row_cells: int
) -> Iterator[tuple[slice, Visits]]:
    """Yield runs of rows, and their leaves in all trees. The caller holds `row_cells` per row."""
    trees, leaf_start = range(forest.n_trees), forest.leaf_start[:-1]
    for block, X in rows.walk_blocks(engine):
        for part in spans(X.shape[0], CHUNK_CELLS // max(forest.n_trees, row_cells)):
            chunk = slice(block.start + part.start, block.start + part.stop)
            yield chunk, Visits(engine.apply(forest, X[part], trees), leaf_start)


def sorted_by_leaf(leaves: Array, items: Array) -> tuple[Array, Array]:
    """Sort pairs by leaf and then item, both below 2**31. Return them flat, as int64."""
    keys = (leaves.astype("int64", copy=False) << 32 | items).ravel()
    keys.sort()
    return keys >> 32, keys & (2**32 - 1)

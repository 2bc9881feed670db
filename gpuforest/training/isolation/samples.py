"""The numbers that isolation trees cut: with heights for categories, and none missing."""

import math
from functools import cached_property

import numpy as np

from gpuforest.engines.hashes import GOLDEN, mix
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes
from gpuforest.engines.sparse.codes import is_mostly_zeros, rank_sparse
from gpuforest.inputs import Table
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import HOST
from gpuforest.model.forest import Array
from gpuforest.runtime.memory import require_memory
from gpuforest.training.isolation.rarity import Rarity

_DONORS = 2**12


class SampleSource:
    """Gives any of the rows that have weight. A row is the same whichever others come with it."""

    def __init__(self, engine: Engine, rows: Table, bags: Bags, rarities: dict[int, Rarity]):
        self._engine, self._rows, self._rarities = engine, rows, rarities
        self._kept = None if bags.keep is None else np.flatnonzero(bags.keep)
        self._n_kept, self._seed = bags.sampling.n_rows, np.uint64(bags.sampling.seed)

    @cached_property
    def stays_sparse(self) -> bool:
        """Whether the table is mostly zeros, and has no cell to replace."""
        X = self._rows.X
        is_sparse = isinstance(self._rows, SparseTable) and is_mostly_zeros(X)
        return is_sparse and not self._rarities and not np.isnan(X.data).any()

    def codes(self, used: np.ndarray) -> Codes:
        """Return these rows, which ascend, for random cuts."""
        if not self.stays_sparse:
            return self._engine.encode_for_cuts(self.numbers(used))
        numeric = np.zeros(self._rows.shape[1], np.int32)
        return self._engine.adopt_codes(rank_sparse(self._take(used).X, numeric))

    def numbers(self, used: np.ndarray) -> Array:
        """Return these rows, which ascend: on the host, unless the table and engine are not."""
        is_shared = len(used) == self._rows.shape[0] and not self._rarities
        rows = self._rows if is_shared else self._take(used)
        rows = rows.on_host() if self._engine.name == HOST else rows
        X, xp = _dense(rows), np if rows.device is None else self._engine.xp
        for j, rarity in self._rarities.items():
            X[:, j] = xp.asarray(rarity.of_row[used])
        if not math.isnan(rows.X.min()):
            return X
        X = X.copy() if is_shared else X
        for j, donors in self._donors(np.flatnonzero(xp.isnan(X).any(axis=0).tolist())):
            if not len(donors):  # too few values to tell which are unusual
                X[:, j] = 0
                continue
            holes = xp.flatnonzero(xp.isnan(X[:, j]))
            cells = xp.asarray(used)[holes] * X.shape[1] + j
            X[holes, j] = xp.asarray(donors)[self._choose(cells, len(donors))]
        return X

    def _donors(self, columns: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Return the values from which each column's missing ones are drawn.

        Left missing, they would be cut off from the rest and crowd out the true anomalies.
        """
        pool = np.arange(min(self._n_kept, _DONORS))
        pool = pool if self._n_kept <= _DONORS else self._choose(~pool, self._n_kept)
        values = _dense(self._take(pool).take_columns(columns).on_host()).T
        return [(j, one[~np.isnan(one)]) for j, one in zip(columns.tolist(), values, strict=True)]

    def _take(self, used: np.ndarray) -> Table:
        return self._rows.take(used if self._kept is None else self._kept[used])

    def _choose(self, keys: Array, n: int) -> Array:
        hashes = mix(keys.astype(np.uint64) * GOLDEN + self._seed)
        return ((hashes >> np.uint64(32)) * np.uint64(n) >> np.uint64(32)).astype(np.int64)


def _dense(rows: Table) -> Array:
    if not isinstance(rows, SparseTable):
        return rows.X
    n_bytes = math.prod(rows.shape) * rows.X.dtype.itemsize
    require_memory(n_bytes, "The dense form of one tree's samples", "Lower max_samples.")
    return rows.X.toarray()

"""Widening intervals where even the quantiles 0 and 1 would cover too little.

That happens where small leaves hold much the same rows in every tree, as in a table of few values.
"""

import numpy as np

from gpuforest.engines.interface import Distributions, Engine, Visits
from gpuforest.model.forest import Array

_MOST_ROWS = 2**14  # on which the reach is measured
_UNREACHED = 2**31 - 1
_FADING = 0.75  # the share of the gain from tripling the trees that tripling them again gives


class Reach:
    """By how many ranks the rows' targets lie beyond all that their out-of-bag leaves hold."""

    def __init__(self, engine: Engine, ranks: Array, keep: np.ndarray | None) -> None:
        rows = np.arange(len(ranks)) if keep is None else np.flatnonzero(keep)
        self._engine, self._rows = engine, engine.adopt(rows[:: -(-len(rows) // _MOST_ROWS)].copy())
        self._ranks = ranks[self._rows]
        # For all trees and for every third: how far the target is below the leaves, and above.
        self._gaps = engine.xp.full((2, 2, len(self._rows)), _UNREACHED, np.int32)

    def add(self, trees: range, left_out: Visits, found: Distributions) -> None:
        xp, own = self._engine.xp, left_out.leaves.take(self._rows, axis=1)
        leaves = xp.maximum(own, 0) + self._engine.adopt(left_out.leaf_start)[:, None]
        low = found.steps[:, 0][found.start[leaves]].astype(np.int32)
        high = found.steps[:, 0][found.start[leaves + 1] - 1].astype(np.int32)
        gaps = xp.stack([low - self._ranks, self._ranks - high])
        gaps = xp.where(own < 0, np.int32(_UNREACHED), gaps)
        for i, some in enumerate([gaps, gaps[:, -trees.start % 3 :: 3]]):
            if some.size:
                self._gaps[i] = xp.minimum(self._gaps[i], some.min(axis=1))

    def widened(self, levels: np.ndarray, n_values: int) -> np.ndarray:
        """Return `Quantiles.levels`, given those that stay within the leaves.

        A row is out of bag in about a third of the trees. The step to that from a ninth shows how
        much further the whole forest reaches.
        """
        if not len(levels):
            return levels
        beyond = self._engine.to_host(self._gaps.max(axis=1))
        third, ninth = (_exceeded(one[one < _UNREACHED], len(levels), n_values) for one in beyond)
        gain = np.where(ninth < n_values, ninth - third, 0).clip(0)
        margins = np.ceil(third - _FADING * gain)
        # A quarter of a rank moves no end. It only tells the level from an uncalibrated 0.
        return np.where((margins > 0) | (levels == 0), -margins.clip(0.25) / n_values, levels)


def count_missed(n_rows: int, n_rates: int) -> np.ndarray:
    """Return how many rows may be missed, for miss rates spread evenly from 0 to 1."""
    return np.arange(n_rates) * (n_rows + 1) // (n_rates - 1)


def _exceeded(values: np.ndarray, n_rates: int, most: int) -> np.ndarray:
    """Return for each miss rate what a new value exceeds no more often, or else `most`."""
    descending = np.concatenate([[most], np.sort(values)[::-1]]).astype(np.float64)
    return descending[count_missed(len(values), n_rates).clip(max=len(values))]

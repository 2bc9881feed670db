"""Widening intervals where even the quantiles 0 and 1 would cover too little.

That happens where small leaves hold much the same rows in every tree, as in a table of few values.
"""

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.model.forest import Array

_MOST_ROWS = 2**14  # on which the reach is measured
UNREACHED = 2**31 - 1
_FADING = 0.75  # the share of the gain from tripling the trees that tripling them again gives


def widened(
    engine: Engine, levels: np.ndarray, gaps: Array, keep: np.ndarray | None, n_values: int
) -> np.ndarray:
    """Return `Quantiles.levels`, given those that stay within the leaves, and `Standing.gaps`.

    A row is out of bag in about a third of the trees. The step to that from a ninth shows how much
    further the whole forest reaches.
    """
    if not len(levels):
        return levels
    rows = np.arange(len(gaps)) if keep is None else np.flatnonzero(keep)
    rows = engine.adopt(rows[:: -(-len(rows) // _MOST_ROWS)].copy())
    beyond = engine.to_host(gaps[rows].max(axis=2)).T
    third, ninth = (_exceeded(one[one < UNREACHED], len(levels), n_values) for one in beyond)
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

"""A linear correction of a forest's guesses, learnt from its out-of-bag errors.

Trees follow a smooth slope in steps, and fall short at its ends. No sum here depends on the order
in which a library adds, so the bits are the same on every machine.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.model.forest import Array
from gpuforest.training.totals import pairwise_sum

_ROWS_PER_SLOPE = 4  # the fewest
_STEPS = 2.0**12  # per standard deviation: whole numbers, whose products add up exactly
_RIDGE = 0.5  # in rows


class Trend(NamedTuple):
    """Its first column is the one that it corrects, whose input is the forest's guess."""

    columns: np.ndarray  # int64 (n,)
    # float64 (4, n): the least and the greatest value of each column, its centre and its slope
    terms: np.ndarray
    offset: float

    def corrected(self, engine: Engine, X: Array, guesses: Array) -> Array:
        """X has the rows, and is not changed."""
        xp, (low, high, centre, slope) = engine.xp, engine.adopt(self.terms)[..., None]
        inputs = X.T[engine.adopt(self.columns)]
        inputs[0] = guesses
        change = pairwise_sum((xp.minimum(xp.maximum(inputs, low), high) - centre) * slope)
        return xp.minimum(xp.maximum(guesses + (change + self.offset), low[0]), high[0])


def learn_trend(
    X: np.ndarray, truth: np.ndarray, columns: np.ndarray, ranges: np.ndarray
) -> tuple[Trend | None, np.ndarray]:
    """Return the trend, if there is one, and by how much it flatters each of these rows.

    X holds the `columns`, the first as guesses. ranges: (2, n_columns), of the whole table.
    """
    n, cells = len(truth), np.column_stack([X, truth - X[:, 0]])
    if n < _ROWS_PER_SLOPE * (len(columns) + 1):
        return None, np.zeros(n)
    centre = pairwise_sum(cells) / n
    spread = np.sqrt(pairwise_sum(np.square(cells - centre)) / n)
    spread[(cells == cells[0]).all(axis=0)] = 0  # whose centre may be rounded
    scale = np.where(spread > 0, spread, np.inf) / _STEPS
    whole = np.rint((cells - centre) / scale)
    products, n_slopes = whole.T @ whole, np.count_nonzero(spread[:-1])
    slopes, unexplained = _solve(products, _RIDGE * _STEPS**2)
    explained = products[-1, -1] - unexplained
    noise = unexplained * n_slopes / (n - n_slopes - 1)
    if not explained > noise:
        return None, np.zeros(n)
    trust, leverage = 1 - noise / explained, (n_slopes + 1) / n  # as James and Stein shrink
    terms = np.array([*ranges[:, columns], centre[:-1], trust * slopes * scale[-1] / scale[:-1]])
    left = (whole[:, -1] - pairwise_sum((whole[:, :-1] * slopes).T)) * scale[-1]
    return Trend(columns, terms, float(trust * centre[-1])), trust * left / (1 / leverage - 1)


def _solve(products: np.ndarray, ridge: float) -> tuple[np.ndarray, float]:
    """Regress the last column on the others by elimination. Return the slopes and what is left."""
    n = len(products) - 1
    table = products + np.diag([ridge] * n + [0.0])
    for k in range(n):
        pivot = table[k] / table[k, k]
        table -= table[:, k, None] * pivot
        table[k] = pivot
    return table[:-1, -1], float(table[-1, -1])

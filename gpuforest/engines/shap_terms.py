"""What both engines need to compute SHAP values. docs/shap.md gives the method."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from gpuforest.model.forest import Array

# These fix the order of some roundings, and so are the same on both engines.
TASK_TERMS = 256
TOUR_POINTS = 16  # of a rule, at a time
SWEEP_POINTS = 8

BACKGROUND_ROWS = 128  # at a time


class Terms(NamedTuple):
    """Some trees as a sum of terms, one per leaf and output, by output, then tree, then leaf.

    SHAP values are linear in the terms, so any run of them is a task that can be done alone.
    """

    trees: range
    output_start: np.ndarray  # int64 (width + 1,): where each output's terms begin
    tree: Array  # int32 (n_terms,), counted from the first of `trees`
    leaf: Array  # int32 (n_terms,), counted within the tree
    value: Array  # float64 (n_terms,): the leaf's cover, times a value between -1 and 1
    # float64 (2 * n_leaves,). The second half holds each leaf's share of its tree's weight, and
    # covers[i] = covers[2i] + covers[2i + 1]. Differences of running sums would lose light leaves.
    covers: Array

    def tasks(self) -> tuple[np.ndarray, np.ndarray]:
        """Cut each output's terms into runs. Return where each begins or ends, and its output."""
        counts = -(-np.diff(self.output_start) // TASK_TERMS)
        output = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(output)) - (np.cumsum(counts) - counts)[output]
        return np.append(self.output_start[output] + place * TASK_TERMS, len(self.leaf)), output


def credit_unit(n_trees: int) -> float:
    """Return what a value of 1 counts as in the engines' sums.

    Those are integers, so their order cannot matter. A tree may add up to 128: a credit of a tour,
    or a value of 2 for each of BACKGROUND_ROWS. Up to 2**51, one addition rounds to an integer.
    """
    return 2.0 ** min(55 - n_trees.bit_length(), 50)


class Game(NamedTuple):
    """Which values to find from a plan of forks. By default, the plain path-dependent ones."""

    unit: float
    # Cell i * n_columns + j then takes the interaction of column j with column i below it, and
    # the diagonal takes the plain values.
    pairs: bool = False
    background: Array | None = None  # float64, the engine's own: at most BACKGROUND_ROWS rows


class Rules(NamedTuple):
    """Gauss-Legendre rules on 0 < t < 1, by the number of distinct columns on a path."""

    first: np.ndarray  # int64 (most_columns + 1,): the rule's first point
    n_points: np.ndarray  # int64 (most_columns + 1,), a multiple of 2 or more
    odds: np.ndarray  # float64 (all points,): (1 - t) / t
    weight: np.ndarray  # float64 (all points,): Gauss's weight / t**2


@functools.lru_cache(64)
def gauss_rules(most_columns: int, multiple: int = 2) -> Rules:
    """Return rules that are exact: n points integrate the polynomial of a path of 2n columns."""
    needed = np.maximum((np.arange(most_columns + 1) + 1) // 2, 1)
    # Large rules come in eight sizes per doubling, which keeps the table small.
    step = np.maximum(2 ** np.frexp(needed)[1].astype(np.int64) // 16, multiple)
    n_points = -(-needed // step) * step
    sizes, rule = np.unique(n_points, return_inverse=True)
    x, weight = np.concatenate([_legendre(int(size)) for size in sizes], axis=1)
    first = (np.cumsum(sizes) - sizes)[rule]
    return Rules(first, n_points, (1 - x) / (1 + x), 2 * weight / (1 + x) ** 2)


_legendre = functools.cache(roots_legendre)


@functools.lru_cache(4)
def order_chances(most_columns: int) -> np.ndarray:
    """Return float64 (most_columns + 1,) * 2, with zeros in the first row.

    Cell [a, b] is the chance that, of a + b columns in a random order, a given one of the first
    kind comes after the rest of its kind and before all of the second: (a - 1)! b! / (a + b)!.
    """
    a, b = np.ogrid[1 : most_columns + 1, : most_columns + 1]
    factors = np.where(b > 0, b, 1) / (a + b)
    return np.pad(np.cumprod(factors, axis=1), [(1, 0), (0, 0)])

"""What both engines need to compute SHAP values. docs/shap.md gives the method."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from gpuforest.model.forest import Array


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

    def tasks(self, most_terms: int) -> tuple[np.ndarray, np.ndarray]:
        """Cut each output's terms into runs. Return where each begins or ends, and its output."""
        counts = -(-np.diff(self.output_start) // most_terms)
        output = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(output)) - (np.cumsum(counts) - counts)[output]
        return np.append(self.output_start[output] + place * most_terms, len(self.leaf)), output


class Rules(NamedTuple):
    """Gauss-Legendre rules on 0 < t < 1, by the number of distinct columns on a path."""

    first: np.ndarray  # int64 (most_columns + 1,): the rule's first point
    n_points: np.ndarray  # int64 (most_columns + 1,), even
    odds: np.ndarray  # float64 (all points,): (1 - t) / t
    weight: np.ndarray  # float64 (all points,): Gauss's weight / t**2


@functools.lru_cache(64)
def gauss_rules(most_columns: int) -> Rules:
    """Return rules that are exact: n points integrate the polynomial of a path of 2n columns."""
    needed = np.maximum((np.arange(most_columns + 1) + 1) // 2, 1)
    # Large rules come in eight sizes per doubling, which keeps the table small.
    step = 2 ** np.maximum(np.frexp(needed)[1].astype(np.int64) - 4, 1)
    n_points = -(-needed // step) * step
    sizes, rule = np.unique(n_points, return_inverse=True)
    x, weight = np.concatenate([_legendre(int(size)) for size in sizes], axis=1)
    first = (np.cumsum(sizes) - sizes)[rule]
    return Rules(first, n_points, (1 - x) / (1 + x), 2 * weight / (1 + x) ** 2)


_legendre = functools.cache(roots_legendre)

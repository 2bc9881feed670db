"""Making, moving and taking apart `Curves`."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuforest.engines.interface import Curves
from gpuforest.model.forest import Array


def bare_curves(
    columns: Sequence[int], is_categorical: Sequence[bool], knots: Sequence[np.ndarray]
) -> Curves:
    """Return curves of no width, on the host. Each one's knots leave out the point for missing."""
    start = np.cumsum([0, *(len(one) + 1 for one in knots)], dtype=np.int64)
    joined = np.concatenate([[], *(np.append(0.0, one) for one in knots)])
    kinds = np.array(columns, np.int32), np.array(is_categorical, np.int32)
    return Curves(*kinds, start, joined, np.empty((len(joined), 0)))


def move_curves(curves: Curves, move: Callable[[Array], Array]) -> Curves:
    return Curves._make(map(move, curves))


def take_curves(curves: Curves, chosen: Sequence[int]) -> Curves:
    """Return some of the host's curves."""
    runs = [np.arange(*curves.start[i : i + 2]) for i in chosen]
    points, own = np.concatenate([np.empty(0, int), *runs]), np.array(chosen, int)
    start = np.cumsum([0, *map(len, runs)], dtype=np.int64)
    tables = curves.knots[points], curves.values[points]
    return Curves(curves.column[own], curves.is_categorical[own], start, *tables)

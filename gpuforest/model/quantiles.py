"""What a quantile forest holds beyond its trees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuforest.model.forest import Array

LEVEL_STEPS = 2000  # the calibration is kept for miss rates of 0, 1/2000, 2/2000, ...


class Quantiles(NamedTuple):
    """What quantiles need beyond the trees. It has at most one step per tree and distinct row."""

    values: Array  # float64 (n_distinct,): the training targets, by rank
    start: Array  # see Distributions
    steps: Array
    # float64 (LEVEL_STEPS + 1,), on the host: the interval between the quantiles levels[i] and
    # 1 - levels[i] misses a share i / LEVEL_STEPS of the rows. Empty if none was out of bag.
    # A level below 0 stands for the quantiles 0 and 1, each moved out by that share of `values`.
    levels: np.ndarray
    fingerprint: int | None = None  # of the training rows without y. Older files have none

    def moved(self, move: Callable[[Array], Array]) -> "Quantiles":
        return Quantiles._make([*map(move, self[:3]), *self[3:]])

"""What the fit of an honest forest leaves behind."""

from typing import NamedTuple

import numpy as np

from gpuforest.model.bags import Bags
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array


class Scale(NamedTuple):
    """The fit works on numbers near 1, so that no product of them can overflow."""

    offset: float
    unit: float

    def reduce(self, values: Array) -> Array:
        return (values - self.offset) / self.unit

    def restore(self, reduced: Array) -> Array:
        return reduced * self.unit + self.offset


class Residuals(NamedTuple):
    """What X leaves unexplained in the training rows: float64 (n_rows,), reduced, on the host."""

    outcome: np.ndarray
    treatment: np.ndarray
    propensity: np.ndarray  # the expected treatment. A binary treatment is reduced to 0 and 1
    variance: np.ndarray  # of the treatment, given X
    effect: np.ndarray  # out of bag. A row that has none gets the slope of all rows
    is_binary: bool
    least_variance: float  # by which an average may divide


class HonestModel(NamedTuple):
    trees: Model  # whose values are the moments of moments.py, and whose bags are both samples
    scale: Scale  # of the estimates
    residuals: Residuals | None  # if it has a treatment

    @property
    def weights(self) -> np.ndarray:
        return row_weights(self.trees.facts.stages[0].bags)


def row_weights(bags: Bags) -> np.ndarray:
    """Return float64 (n_rows,), of which the highest is 1."""
    weights, own = np.zeros(bags.n_rows), bags.sampling.weights
    weights[slice(None) if bags.keep is None else bags.keep] = 1 if own is None else own / own.max()
    return weights

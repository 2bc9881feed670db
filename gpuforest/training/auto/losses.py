"""What a search minimises. Arrays have the outputs on their first axis, and rows on the last."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuforest.model.auto.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, log, sum_outputs, to_means
from gpuforest.model.forest import Array

_LEAST_SHARE = 1e-12


class Loss(NamedTuple):
    link: str
    # If not 0, the loss is the absolute error, rounded off within this distance of the target.
    rounding: float = 0.0

    @property
    def is_quadratic(self) -> bool:
        return self.link == IDENTITY and not self.rounding

    def of_rows(self, targets: Array, scores: Array, xp: ModuleType) -> Array:
        """Return the log loss, or the squared or absolute error."""
        means = to_means(self.link, scores, xp)
        if self.link == SOFTMAX:
            return -log(sum_outputs(means * targets) + _LEAST_SHARE, xp)
        misses = abs(targets - means)[0]
        if self.link == LOGISTIC:
            return -log(1 - misses + _LEAST_SHARE, xp)
        return misses if self.rounding else misses * misses

    def slopes(self, targets: Array, scores: Array, xp: ModuleType) -> tuple[Array, Array]:
        """Return the direction in which each score should move, and the curvature there.

        The log link has those of Poisson's deviance, which also lead to the mean.
        """
        means = to_means(self.link, scores, xp)
        misses = targets - means
        if self.rounding:
            curvature = 1 / (abs(misses) + self.rounding)
            return misses * curvature, curvature
        if self.link == IDENTITY:
            return misses, xp.ones(misses.shape, np.float64)
        return misses, means if self.link == LOG else means * (1 - means)

    def bend(self, targets: Array, slopes: tuple[Array, Array], moves: Array) -> Array:
        """Return the loss's matrix of second derivatives, times some moves of the scores."""
        if self.link != SOFTMAX:
            return slopes[1] * moves
        means = targets - slopes[0]
        return means * (moves - sum_outputs(means * moves))

"""The objectives, and what the code outside the growers needs to know of each.

An objective says what a row adds to a histogram, how a cut is scored, and what a leaf holds. Its
name is also that of its file in each engine, `engines/cpu/objectives/<name>.py` and
`kernels/objectives/<name>.cuh`, and is what a model file stores.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import entr

from gpuforest.model.forest import SPLIT_MEDIANS, Array

LN_2 = 0.6931471805599453


@dataclass(frozen=True)  # so that a pickled copy equals the original
class Objective(ABC):
    name: ClassVar[str]
    has_classes: ClassVar[bool]  # the targets are int32 class numbers, and else float64
    has_sparse_leaves: ClassVar[bool]  # Forest.values are Shares, and else a dense table
    # A finished split gains by the divergence of its sides' values from their mean. That is the
    # squared difference, or else that of Kullback and Leibler.
    is_logarithmic: ClassVar[bool] = False
    # The last columns of the targets are no outputs, and only the objective's steps read them.
    n_extra_targets: ClassVar[int] = 0
    # It marks some rows of a node. A side needs min_samples_leaf with a mark, and as many without.
    marks_rows: ClassVar[bool] = False
    # A cut's score gives its fall in impurity. If not, min_impurity_decrease waits for the trees.
    has_exact_gains: ClassVar[bool] = True
    # That is also the fall which the finished leaves show, so max_leaf_nodes can stop growth early.
    scores_by_leaves: ClassVar[bool] = True

    @abstractmethod
    def n_channels(self, n_outputs: int, n_classes: tuple[int, ...]) -> int:
        """Return the width of a leaf's values, and the most sums per bin besides the weight."""

    def check_range(self, low: float, high: float) -> None:  # noqa: B027
        """Raise ValueError if targets from `low` to `high` cannot be fitted."""

    def deviation_dtype(self, n_outputs: int) -> np.dtype:
        """Return what a dense leaf has in `Forest.leaf_deviation`."""
        return np.dtype(np.float32)

    def guides(self, targets: Array) -> Array:
        """Return the numbers by whose means the trees order categories: (n_rows, n_outputs)."""
        return targets

    @abstractmethod
    def gain_units(self, value_units: Array) -> Array:
        """Return the units of gains that were found from values in these units."""

    @abstractmethod
    def leaf_impurities(
        self, deviation: np.ndarray, start: np.ndarray, value: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        """Return the mean over the outputs, from `leaf_deviation` and the leaves' CSR values."""


class ClassObjective(Objective):
    """A row adds its weight to its class's channel, and a leaf holds the share of each class."""

    has_classes = has_sparse_leaves = True

    def n_channels(self, n_outputs: int, n_classes: tuple[int, ...]) -> int:
        return sum(n_classes)

    def gain_units(self, value_units: Array) -> Array:
        return value_units * (
            1 / LN_2 if self.is_logarithmic else value_units
        )  # entropy is in bits

    def leaf_impurities(
        self, deviation: np.ndarray, start: np.ndarray, value: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        terms = entr(value) / LN_2 if self.is_logarithmic else value * (1 - value)
        return np.add.reduceat(terms, start[:-1]) / n_outputs


class MeanObjective(Objective):
    """A row adds its weighted target to each output's channel, and a leaf holds their means."""

    has_classes = has_sparse_leaves = False

    def n_channels(self, n_outputs: int, n_classes: tuple[int, ...]) -> int:
        return n_outputs

    def gain_units(self, value_units: Array) -> Array:
        return value_units if self.is_logarithmic else value_units * value_units

    def leaf_impurities(
        self, deviation: np.ndarray, start: np.ndarray, value: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        return deviation.astype(np.float64) * deviation


class Gini(ClassObjective):
    name = "gini"


class Entropy(ClassObjective):
    name, is_logarithmic = "entropy", True


class Variance(MeanObjective):
    name = "variance"


class AbsoluteError(MeanObjective):
    """Cuts by the means of clipped targets. Leaves hold medians, and splits note theirs."""

    name, has_exact_gains, scores_by_leaves = "absolute_error", False, False

    def deviation_dtype(self, n_outputs: int) -> np.dtype:
        return np.dtype((np.float64, (SPLIT_MEDIANS + n_outputs,)))

    def guides(self, targets: Array) -> Array:
        """The targets, clipped at 10 times the median of their distances above 0 from theirs."""
        clipped = targets.copy()
        for y in clipped.T:
            sample = y[:: len(y) // 4096 + 1].copy()
            sample.sort()
            median = float(sample[len(sample) // 2])
            distances = abs(sample[sample != median] - median)
            if len(distances):
                distances.sort()
                reach = 10 * float(distances[len(distances) // 2])
                y[:] = y.clip(median - reach, median + reach)
        return clipped


class Poisson(MeanObjective):
    name, is_logarithmic = "poisson", True

    def check_range(self, low: float, high: float) -> None:
        if low < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if high == 0:
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )


class Causal(MeanObjective):
    """Cuts by the slope of the outcome on the treatment, which is the extra target."""

    name, n_extra_targets, marks_rows, scores_by_leaves = "causal", 1, True, False

    def guides(self, targets: Array) -> Array:
        """A row's pull on the slope, if the means and the overall slope have been taken out."""
        return targets[:, :1] * targets[:, 1:]


class LogRank(MeanObjective):
    """Variance, of the log-rank scores that each node gives its rows. See training/survival/."""

    name, scores_by_leaves = "logrank", False


LOG_RANK = LogRank()
GINI, ENTROPY, VARIANCE, POISSON = Gini(), Entropy(), Variance(), Poisson()
CAUSAL = Causal()
ABSOLUTE_ERROR = AbsoluteError()
OBJECTIVES = {objective.name: objective for objective in (GINI, ENTROPY, VARIANCE, POISSON)}

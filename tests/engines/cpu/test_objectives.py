"""A new objective needs a description and one module, and no change to the grower."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.cpu.grow.rows import target_range
from gpuforest.engines.cpu.grow.scores import between
from gpuforest.engines.cpu.grow.state import SUMS, WEIGHT, Grower
from gpuforest.engines.cpu.objectives import means, weights
from gpuforest.engines.cpu.objectives.parts import ObjectiveParts
from gpuforest.engines.objectives import OBJECTIVES, MeanObjective
from gpuforest.engines.problem import TOP_TARGET
from tests.engines.cpu.problems import plain_problem, plain_splits
from tests.test_layers import PACKAGE, imported


class Peaks(MeanObjective):
    """Cuts by the cubes of the sides' means, and leaves that hold their highest target."""

    name = "peaks"


@inner
def score_side(g, upper, lower):
    weight = between(upper, lower, WEIGHT)
    mean = between(upper, lower, SUMS) / weight
    return weight * mean * mean * mean


@inner
def unscale_gain(g, gain):
    return gain / g.survey.scale**3


def summarise_leaf(g: Grower) -> None:
    leaf = g.grown.n_leaves
    weights.add_leaf(g)
    g.grown.values[leaf], g.grown.leaf_deviation[leaf] = target_range(g, 0)[1], 0.0


PARTS = ObjectiveParts(
    means.make_room, means.mean_survey(from_zero=True), score_side, unscale_gain, summarise_leaf
)


def best_cut(X, y, power):
    def score(left):
        return sum(side.size * side.mean() ** power for side in (y[left], y[~left]))

    cuts = [(column, value) for column in range(X.shape[1]) for value in range(19)]
    return max(cuts, key=lambda cut: score(X[:, cut[0]] <= cut[1]))


def test_an_objective_from_outside_chooses_the_cuts_and_the_leaves(monkeypatch):
    monkeypatch.setitem(
        sys.modules, "gpuforest.engines.cpu.objectives.peaks", sys.modules[__name__]
    )
    X = np.random.default_rng(0).integers(20, size=(400, 3)).astype(np.float64)
    y = X[:, 0] ** 2 + X[:, 1]
    y = np.rint(y / y.max() * TOP_TARGET)  # which the survey keeps as they are
    forest = plain_problem(X, y, objective=Peaks(), max_depth=3).grow(range(1))

    column, threshold, *_ = next(plain_splits(forest))
    assert (column, int(threshold)) == best_cut(X, y, 3) != best_cut(X, y, 2)
    leaves = CpuEngine(1).apply(forest, X, range(1))[0]
    assert_array_equal(forest.values[:, 0], [y[leaves == i].max() for i in range(leaves.max() + 1)])


@pytest.mark.parametrize("folder", ["engines/cpu/grow", "model"])
def test_the_grower_and_the_model_name_no_objective(folder):
    for path in (PACKAGE / folder).glob("*.py"):
        assert not {name.lower() for names in imported(path) for name in names} & set(OBJECTIVES)

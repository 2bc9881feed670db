"""A sparse table gives the bits of the dense one, however its nodes are read."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.cpu.grow.sparse import set_up
from gpuforest.engines.problem import Rule
from gpuforest.model.forest import table_width
from tests.engines.cpu.problems import bits, plain_problem, random_problem
from tests.engines.cuda.problems import RECIPES
from tests.engines.sparse_problems import grow_sparse, thinned, words

ENGINE = CpuEngine(1)


@pytest.fixture(params=[0.0, 8.0, 1e9], ids=["by rows", "either way", "by columns"])
def reading(request, monkeypatch):
    monkeypatch.setattr(set_up, "_ROW_COST", request.param)
    monkeypatch.setattr(set_up, "_ROW_CELL_COST", request.param / 4)


@pytest.mark.parametrize("name", RECIPES)
def test_every_feature_gives_the_dense_forest(name, reading):
    for n_rows, kept in [(60, 0.1), (1700, 0.4)]:
        problem = thinned(RECIPES[name].make(n_rows), kept)
        assert bits(grow_sparse(ENGINE, problem)) == bits(problem.grow())


def test_random_problems_give_the_dense_forest(reading):
    for seed in range(150):
        problem = thinned(random_problem(seed), [1, 0.5, 0.1][seed % 3])
        assert bits(grow_sparse(ENGINE, problem)) == bits(problem.grow()), seed


@pytest.mark.parametrize("random_cuts", [False, True])
@pytest.mark.parametrize(("max_features", "tree_features"), [(1, 1100), (33, 1100), (9, 600)])
def test_rounds_that_find_nothing_are_skipped_exactly(
    reading, random_cuts, max_features, tree_features
):
    X, y = words(300, 1100)
    problem = plain_problem(X, y, 3, bootstrap=True)
    rule = Rule(problem.rule.objective, max_features, tree_features, random_cuts=random_cuts)
    problem = problem._replace(rule=rule)
    assert bits(grow_sparse(ENGINE, problem)) == bits(problem.grow())


@pytest.mark.parametrize("name", ["gini", "table_variance", "orders_of_everything"])
@pytest.mark.parametrize("n_rows", [1, 64, 1100])
def test_sparse_rows_reach_the_leaves_of_dense_ones(name, n_rows):
    forest = thinned(RECIPES[name].make(300), 0.4).grow(range(3))
    problem = thinned(RECIPES[name].make(n_rows, seed=1), 0.3)
    rows, trees = sparse.csr_array(problem.X), range(1, 3)
    rows.data[::5] = 0  # stored zeros
    in_bag = ENGINE.bootstrap(problem.sampling, trees)
    results = []
    for X in (rows, rows.toarray()):
        sums = np.zeros((n_rows, table_width(forest.values)))
        CpuEngine(2).add_votes(forest, forest.values, X, range(3), sums)
        leaves = [ENGINE.apply(forest, X, trees, counts).T for counts in (None, in_bag)]
        results.append(np.hstack([sums, *leaves]))
    assert_array_equal(*results)

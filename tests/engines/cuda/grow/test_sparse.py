"""The kernels grow and walk a sparse table as the CPU engine does the dense one."""

import numpy as np
import pytest
from scipy import sparse

from gpuforest.engines.problem import Rule, Trimming
from gpuforest.model.forest import move_forest, table_width
from tests.engines.cpu.problems import plain_problem
from tests.engines.cuda.engines import (
    CPU,
    SHRUNK,
    assert_same_bits,
    assert_same_forest,
    cuda_engine,
)
from tests.engines.cuda.problems import RECIPES
from tests.engines.sparse_problems import grow_sparse, thinned, words


def assert_dense_forest(problem, **tuning):
    with cuda_engine(**tuning) as engine:
        forest = move_forest(grow_sparse(engine, problem), engine.to_host)
    assert_same_forest(forest, problem.grow())


def of_words(n_rows, n_columns, max_features, tree_features):
    problem = plain_problem(*words(n_rows, n_columns), 3, bootstrap=True)
    return problem._replace(rule=Rule(problem.rule.objective, max_features, tree_features))


@pytest.mark.parametrize("features", [(1, 300), (17, 300), (9, 170), (300, 300)])
def test_words_give_the_dense_forest(cuda, features):
    assert_dense_forest(of_words(130, 300, *features), **SHRUNK)


def test_a_race_gives_the_dense_forest(cuda):
    problem = of_words(260, 300, 17, 300)
    assert_dense_forest(
        problem._replace(rule=problem.rule._replace(trimming=Trimming(8))), **SHRUNK
    )


def test_a_table_with_no_stored_cell_gives_a_leaf(cuda):
    problem = of_words(130, 300, 17, 300)
    assert_dense_forest(problem._replace(X=0 * problem.X), **SHRUNK)


@pytest.mark.parametrize("name", ["weighted_causal", "random_cuts_variance"])
def test_categories_and_missing_values_give_the_dense_forest(cuda, name):
    assert_dense_forest(thinned(RECIPES[name].make(200), 0.4), **SHRUNK)


@pytest.mark.gpu
@pytest.mark.parametrize("name", RECIPES)
def test_every_feature_gives_the_dense_forest(name):
    assert_dense_forest(thinned(RECIPES[name].make(20_000), 0.2))


@pytest.mark.parametrize("name", ["gini", "table_variance"])
def test_sparse_rows_reach_the_leaves_of_dense_ones(cuda, name):
    problem = thinned(RECIPES[name].make(400), 0.3)
    forest, trees = problem.grow(range(3)), range(1, 3)
    results = []
    for engine, X in [(cuda_engine(**SHRUNK), sparse.csr_array(problem.X)), (CPU, problem.X)]:
        with engine:
            own = move_forest(forest, engine.adopt)
            sums = engine.xp.zeros((400, table_width(own.values)))
            engine.add_votes(own, own.values, X, range(3), sums)
            leaves = engine.apply(own, X, trees, engine.bootstrap(problem.sampling, trees))
            results.append(np.hstack([engine.to_host(sums), engine.to_host(leaves).T]))
    assert_same_bits(*results)

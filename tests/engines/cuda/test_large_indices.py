"""Indices past 2**32 cells. The arrays are nearly all untouched zeros, which take no memory."""

from collections import Counter

import numpy as np
import pytest

from emulator import emulated_cuda
from gpuforest.engines.problem import Sampling
from gpuforest.model.forest import move_forest
from tests.engines.cpu.reference import derive
from tests.engines.cuda.engines import (
    CPU,
    SHRUNK,
    assert_same_bits,
    assert_same_forest,
    cuda_engine,
    grow,
)
from tests.engines.cuda.grow.test_encode import assert_same_codes
from tests.engines.cuda.problems import RECIPES, as_type

pytestmark = pytest.mark.emulated


@pytest.fixture
def engine():
    with emulated_cuda(memory_bytes=2**35), cuda_engine(**SHRUNK) as engine:
        yield engine


def spaced_out(engine, table):
    """Return the table in the first columns of one whose last rows lie past cell 2**32."""
    wide = engine.xp.zeros((len(table), int(1.05 * 2**32) // (len(table) - 1)), table.dtype)
    wide[:, : table.shape[1]] = engine.adopt(table)
    return wide


def test_trees_grow_on_codes_that_far_apart(engine):
    problem = RECIPES["variance"].make(250)
    codes = engine.encode(problem.X, problem.n_levels)
    codes = codes._replace(codes=spaced_out(engine, codes.codes))
    targets = problem.targets._replace(values=engine.adopt(problem.targets.values))
    forest = engine.grow(codes, targets, problem.rule, problem.sampling, range(2), lambda n: None)
    assert_same_forest(move_forest(forest, engine.to_host), grow(CPU, problem, range(2)))


@pytest.mark.parametrize("far_apart", ["rows", "columns"])
def test_cells_that_far_apart_are_ranked_and_predicted(engine, far_apart):
    problem = RECIPES["variance"].make(250)
    X = as_type(problem.X, np.float32)
    if far_apart == "rows":
        given = spaced_out(engine, X)[:, : X.shape[1]]
    else:
        given = spaced_out(engine, X.T)[:, : len(X)].T
    assert_same_codes(engine, X, problem.n_levels, given)
    forest = grow(CPU, problem, range(2))
    leaves = engine.apply(move_forest(forest, engine.adopt), given, range(2))
    assert_same_bits(leaves.get(), CPU.apply(forest, X, range(2)))


def test_draws_land_in_the_counts_of_the_last_tree(engine):
    counts = engine.bootstrap(Sampling(seed=7, n_rows=2**30, n_draws=50), range(5))
    key = derive(derive(7, 4), 1)
    expected = Counter(derive(key, draw) >> 34 for draw in range(50))
    assert counts[4, list(expected)].get().tolist() == list(expected.values())

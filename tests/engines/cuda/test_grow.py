"""Both engines grow the same forest, bit for bit."""

import numpy as np
import pytest

from tests.engines.cpu.problems import plain_problem
from tests.engines.cuda.engines import SHRUNK, assert_parity, cuda_engine
from tests.engines.cuda.problems import RECIPES


@pytest.mark.parametrize("name", RECIPES)
def test_forests_match_with_small_tiers(cuda, name):
    assert_parity(cuda_engine(**SHRUNK), RECIPES[name].make(500))


@pytest.mark.parametrize(
    "name", ["gini", "variance", "table_gini", "weighted_outputs", "orders_variance"]
)
def test_forests_match_where_the_buckets_change_from_256_to_32(cuda, name):
    assert_parity(cuda_engine(), RECIPES[name].make(3500), range(1))


@pytest.mark.parametrize("name", ["gini", "variance", "multiway", "weighted_outputs"])
@pytest.mark.parametrize("n_rows", [1, 2, 33])
def test_forests_match_on_tiny_tables(cuda, name, n_rows):
    assert_parity(cuda_engine(), RECIPES[name].make(n_rows), code_type=np.uint16)


@pytest.mark.parametrize("code_type", [np.uint8, np.uint32])
def test_forests_match_for_each_code_width(cuda, code_type):
    assert_parity(cuda_engine(**SHRUNK), RECIPES["variance"].make(250), code_type=code_type)


@pytest.mark.parametrize(("n_draws", "loads"), [(2, 0), (5, 5)])
def test_forests_match_for_other_numbers_of_loads_in_flight(cuda, n_draws, loads):
    problem = RECIPES["gini"].make(250)
    problem = problem._replace(rule=problem.rule._replace(max_features=n_draws))
    engine = cuda_engine(small_rows=64, chunk_rows=100, loads_in_flight=loads)
    assert_parity(engine, problem, range(1), np.uint32)


def test_forests_match_on_a_chain_300_levels_deep(cuda):
    x = np.arange(300.0)
    problem = plain_problem(x[:, None], x % 2, n_classes=2)
    assert_parity(cuda_engine(**SHRUNK), problem, range(1))


@pytest.mark.parametrize("constant", ["X", "y"])
def test_forests_match_when_a_large_root_is_a_leaf(cuda, constant):
    X, y = np.random.default_rng(0).random((400, 3)), np.arange(400.0)
    problem = plain_problem(X * 0, y) if constant == "X" else plain_problem(X, y * 0)
    assert_parity(cuda_engine(**SHRUNK), problem, code_type=np.uint16)


@pytest.mark.parametrize("name", ["variance", "poisson", "medians"])
@pytest.mark.parametrize("scale", [1e-320, 1e-40, 1e140])
def test_forests_match_for_targets_of_any_size(cuda, name, scale):
    problem = RECIPES[name].make(300)
    targets = problem.targets._replace(values=problem.targets.values * scale)
    assert_parity(cuda_engine(**SHRUNK), problem._replace(targets=targets), range(1))


@pytest.mark.parametrize("n_draws", [4 * 16384, 18 * 16384])
def test_the_fullest_histogram_cell_does_not_overflow(cuda, n_draws):
    """Nearly all rows share a bucket and the top target, in tiers of the largest size allowed."""
    x = np.minimum(np.arange(16384.0), 3)
    problem = plain_problem(x[:, None], x, bootstrap=True)
    problem = problem._replace(sampling=problem.sampling._replace(n_draws=n_draws))
    assert_parity(cuda_engine(chunk_rows=16384), problem, range(1), np.uint16)


@pytest.mark.gpu
@pytest.mark.parametrize("name", RECIPES)
def test_forests_match_on_20_000_rows(name):
    assert_parity(cuda_engine(), RECIPES[name].make(20_000), range(8))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gini", "variance", "table_variance", "weighted_classes"])
def test_forests_match_on_200_000_rows(name):
    assert_parity(cuda_engine(), RECIPES[name].make(200_000), range(8))

"""Both engines draw the same rows."""

import numpy as np
import pytest

from gpuforest.engines.problem import Groups, Sampling
from tests.engines.cuda.engines import CPU, SHRUNK, assert_same_bits, cuda_engine


def assert_same_counts(engine, n_rows, n_draws, spread, trees):
    weights = None if spread is None else np.random.default_rng(0).lognormal(0, spread, n_rows)
    sampling = Sampling(2**64 - 3, n_rows, n_draws, weights)
    with engine:
        found = engine.to_host(engine.bootstrap(sampling, trees))
    assert_same_bits(found, CPU.bootstrap(sampling, trees))


@pytest.mark.parametrize("spread", [None, 0, 1, 30])
@pytest.mark.parametrize(("n_rows", "n_draws"), [(700, 700), (700, 1), (33, 900), (40, None)])
def test_counts_match(cuda, n_rows, n_draws, spread):
    assert_same_counts(cuda_engine(**SHRUNK), n_rows, n_draws, spread, range(5, 8))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("n_units", "n_draws"), [(1, 1), (3, 2), (300, 300), (300, 171)])
def test_groups_and_subsamples_match(cuda, replace, grouped, n_units, n_draws):
    groups = Groups(np.arange(700, dtype=np.int32) % n_units, n_units, n_draws) if grouped else None
    n_rows = 700 if grouped else n_units
    weights = np.random.default_rng(0).lognormal(size=n_rows)
    sampling = Sampling(5, n_rows, n_rows if grouped else n_draws, weights, False, groups, replace)
    with cuda_engine() as engine:
        found = engine.to_host(engine.bootstrap(sampling, range(5, 8)))
    assert_same_bits(found, CPU.bootstrap(sampling, range(5, 8)))


@pytest.mark.parametrize(("replace", "spread"), [(False, 0), (True, 0), (True, 1)])
def test_listed_draws_are_those_that_are_counted(cuda, replace, spread):
    weights = np.random.default_rng(0).lognormal(0, spread, 300)
    sampling, trees = Sampling(5, 300, 171, weights, replace=replace), range(5, 8)
    with cuda_engine() as engine:
        rows = engine.to_host(engine.draw_rows(sampling, trees))
    assert_same_bits(rows, CPU.draw_rows(sampling, trees))
    counts = np.array([np.bincount(own, minlength=300) for own in rows], np.uint32)
    assert_same_bits(counts, CPU.bootstrap(sampling, trees))


def test_counts_match_when_a_tree_would_set_every_row_aside(cuda):
    assert_same_counts(cuda_engine(), 2, 9, 1, range(400))


@pytest.mark.gpu
@pytest.mark.parametrize("spread", [None, 2])
def test_counts_match_on_a_large_table(spread):
    assert_same_counts(cuda_engine(), 200_003, 300_000, spread, range(20))

"""Pairs of trees draw from one half of the rows."""

import pytest

from gpuforest.engines.problem import Sampling
from tests.engines.cuda.engines import CPU, assert_same_bits, cuda_engine


def drawn(n_rows, n_draws, trees=range(400)):
    return CPU.bootstrap(Sampling(7, n_rows, n_draws, replace=False, in_halves=True), trees)


@pytest.mark.parametrize("n_rows", [40, 41])
def test_a_pair_shares_its_half_and_splits_it_independently(n_rows):
    half, quarter = drawn(n_rows, 20), drawn(n_rows, 10)
    assert (half.sum(axis=1) == 20).all()
    assert half.max() == 1
    assert (half[::2] == half[1::2]).all()
    assert (quarter <= half).all()
    assert (half[:-2] * half[2:]).sum(axis=1).mean() == pytest.approx(400 / n_rows, abs=0.4)
    assert (quarter[::2] * quarter[1::2]).sum(axis=1).mean() == pytest.approx(5, abs=0.3)


def test_both_engines_draw_the_same_halves(cuda):
    sampling, trees = Sampling(7, 301, 75, replace=False, in_halves=True), range(5, 8)
    with cuda_engine() as engine:
        assert_same_bits(engine.to_host(engine.bootstrap(sampling, trees)), drawn(301, 75, trees))

"""Both engines rank a table into the same codes."""

import numpy as np
import pytest

from gpuforest.engines.ranked import listed
from tests.engines.cuda.engines import CPU, SHRUNK, assert_same_bits, cuda_engine
from tests.engines.cuda.problems import LAYOUTS, VARIANCE, Recipe, as_type


def assert_same_codes(engine, X, n_levels, given=None):
    expected = listed(CPU.encode(X, n_levels))
    with engine:
        found = engine.encode(X if given is None else given, n_levels)
        assert_same_bits(engine.to_host(found.codes)[:, : X.shape[1]], expected.codes)
        values = np.split(engine.to_host(found.values), engine.to_host(found.value_start)[1:])
    expected_values = np.split(expected.values.astype(np.float64), expected.value_start[1:])
    for column in np.flatnonzero(n_levels == 0):  # a categorical column's values are never read
        assert_same_bits(values[column], expected_values[column])
    assert_same_bits(found.n_levels, expected.n_levels)
    assert found.has_missing == expected.has_missing


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("on_device", [False, True])
def test_codes_match_for_any_type_layout_and_place(cuda, dtype, layout, on_device):
    import cupy as cp

    problem = Recipe(VARIANCE, "nLahtzXc-2", missing=True).make(400)
    X = as_type(problem.X, dtype)
    X[:2, 0] = np.nan, -np.nan
    given = LAYOUTS[layout](cp.asarray(X) if on_device else X, cp if on_device else np)
    assert_same_codes(cuda_engine(**SHRUNK), X, problem.n_levels, given)


@pytest.mark.parametrize("n_values", [1, 255, 256, 65535, 65536])
def test_codes_widen_when_the_values_need_it(cuda, n_values):
    X = np.random.default_rng(0).permutation(n_values).astype(np.float32)[:, None] - 99
    assert_same_codes(cuda_engine(), X, np.zeros(1, np.int32))


@pytest.mark.parametrize("columns", ["nht" * 30, "L5X", "-", "c"])
@pytest.mark.parametrize("n_rows", [1, 33])
def test_codes_match_for_odd_shapes(cuda, columns, n_rows):
    problem = Recipe(VARIANCE, columns).make(n_rows)
    assert_same_codes(cuda_engine(**SHRUNK), problem.X, problem.n_levels)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("last", [np.inf, -np.inf, np.nan, np.finfo(np.float32).max])
def test_an_infinity_is_found_in_the_last_cell(cuda, dtype, last):
    import cupy as cp

    from gpuforest.engines.cuda.runtime.arrays import scan_for_infinity

    X = np.zeros((3000, 7), dtype)
    X[-1, -1] = last
    assert scan_for_infinity(cp.asarray(X))() == np.isinf(last)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_codes_match_on_a_large_table(dtype):
    problem = Recipe(VARIANCE, "nLahtzXc-2" * 4, missing=True).make(200_000)
    assert_same_codes(cuda_engine(), as_type(problem.X, dtype), problem.n_levels)

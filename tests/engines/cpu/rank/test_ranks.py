"""Codes, against np.unique."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.ranked import listed
from tests.engines.cpu.problems import AWKWARD


def table(n, dtype):
    rng = np.random.default_rng(n)
    awkward = [x for x in AWKWARD if abs(x) < 1e38 or dtype == np.float64]
    columns = [rng.integers(k, size=n) - k // 3 for k in (1, 2, 200, 270, 3000)]
    columns += [rng.normal(size=n), 1.6e9 + rng.permutation(n), np.full(n, np.nan)]
    columns += [
        rng.choice([*awkward, -awkward[0]], n),
        rng.lognormal(0, 9, n) * (rng.random(n) < 0.1),
    ]
    X = np.column_stack(2 * columns).astype(dtype)
    X[:, 10:][rng.random((n, 10)) < 0.2] = np.nan
    return X


def assert_ranked(X, codes):
    codes = listed(codes)
    for j, x in enumerate(X.T):
        known = ~np.isnan(x)
        values, ranks = np.unique(x[known], return_inverse=True)
        assert_array_equal(codes.codes[known, j], ranks + 1)
        assert not codes.codes[~known, j].any()
        stored = codes.values[codes.value_start[j] : codes.value_start[j + 1]]
        assert stored.astype(np.float64).tobytes() == (values.astype(np.float64) + 0.0).tobytes()
    assert codes.has_missing == np.isnan(X).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 2, 50, 4096, 70_000])
def test_codes_are_ranks(n_rows, dtype):
    X = table(n_rows, dtype)
    assert_ranked(X, CpuEngine(2).encode(X, np.zeros(20, np.int32)))


@pytest.mark.parametrize("view", [np.asfortranarray, lambda X: X[::-2, ::-1], lambda X: X[:, :4]])
def test_any_layout_is_ranked_and_left_unchanged(view):
    X = view(table(300, np.float32))
    before = X.copy()
    assert_ranked(before, CpuEngine(1).encode(X, np.zeros(X.shape[1], np.int32)))
    assert_array_equal(X, before)


@pytest.mark.parametrize(("n_values", "n_bytes"), [(255, 1), (256, 2), (65535, 2), (65536, 4)])
def test_codes_are_as_narrow_as_the_last_column_allows(n_values, n_bytes):
    X = np.arange(66000.0)[:, None] % [3, 5, n_values]
    codes = CpuEngine(3).encode(X, np.zeros(3, np.int32))
    assert codes.codes.itemsize == n_bytes
    assert_ranked(X, codes)


def test_codes_that_widen_twice_keep_the_earlier_columns():
    X = np.arange(66000.0)[:, None] % [3, 200, 7, 5, 256, 9, 2, 999, 65536, 11]
    assert_ranked(X, CpuEngine(1).encode(X, np.zeros(10, np.int32)))


def test_a_level_has_its_number_plus_one():
    codes = CpuEngine(1).encode(np.float32([[254, 7], [np.nan, 9], [0, 7]]), np.int32([255, 0]))
    assert_array_equal(codes.codes, np.uint8([[255, 1], [0, 2], [1, 1]]), strict=True)
    assert codes.has_missing

"""Values and targets that are known to break forests."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble

from gpuforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

LARGEST = np.finfo(np.float64).max
NEIGHBOURS = {
    "dates": np.array([20180131, 20180132]),
    "zero and tiny": np.array([0, 1e-7]),
    "adjacent doubles": np.array([1.0, np.nextafter(1.0, 2)]),
    "largest doubles": np.array([np.nextafter(LARGEST, 0), LARGEST]),
    "opposite extremes": np.array([-LARGEST, LARGEST]),
    "largest floats": np.array([3.4028233e38, 3.4028235e38], np.float32),
    "float32 subnormals": np.array([1e-45, 3e-45], np.float32),
    "zero and a subnormal": np.array([0, 1e-45], np.float32),
}


@pytest.mark.parametrize("Forest", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("pair", NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_distinct_values_split_however_close(device, Forest, pair):
    y = np.arange(10) % 2
    X = pair[y, None]
    forest = Forest(2, bootstrap=False, random_state=0, device=device).fit(X, y)
    assert_array_equal(forest.predict(X), y)
    tree = forest[0].tree_
    assert float(pair[0]) <= tree.threshold[0] < float(pair[1])
    assert_array_equal(tree.n_node_samples, [10, 5, 5])


def test_negative_zero_equals_zero(device):
    forest = RandomForestClassifier(2, bootstrap=False, device=device)
    forest.fit([[-0.0], [0.0], [-0.0], [0.0]], [0, 1, 0, 1])
    assert_array_equal(forest.predict_proba([[-0.0], [0.0]]), 0.5)


def test_consecutive_epoch_seconds_stay_apart(device, size):
    n_rows = size(500_000, 300)
    X = 1_700_000_000 + np.arange(n_rows)[:, None]
    y = np.arange(n_rows) > n_rows // 3
    forest = RandomForestClassifier(1, bootstrap=False, device=device).fit(X, y)
    assert forest.score(X, y) == 1
    thresholds = forest[0].tree_.threshold
    assert np.any((X[~y].max() <= thresholds) & (thresholds < X[y].min()))


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e25, 0), (1, 1e9)])
def test_scale_and_offset_of_the_target_do_not_matter(device, size, factor, offset):
    X, X_test = np.random.default_rng(0).uniform(size=(2, size(2000, 100), 3))
    y, y_test = np.floor(X[:, 0] * 4), np.floor(X_test[:, 0] * 4)
    forest = RandomForestRegressor(size(20, 2), random_state=0, device=device)
    plain = forest.fit(X, y).score(X_test, y_test)
    moved = forest.fit(X, y * factor + offset).score(X_test, y_test * factor + offset)
    assert plain > 0.95
    assert moved == pytest.approx(plain, abs=1e-6)


def test_one_huge_target_does_not_blunt_the_rest(device, size):
    X, X_test = np.random.default_rng(0).uniform(size=(2, size(5000, 300), 2))
    y, y_test = 1 + X[:, 0], 1 + X_test[:, 0]
    forest = RandomForestRegressor(size(20, 2), random_state=0, device=device)
    clean = np.median(abs(forest.fit(X, y).predict(X_test) - y_test))
    y[7] = 1e12
    assert np.median(abs(forest.fit(X, y).predict(X_test) - y_test)) <= 2 * clean


@pytest.mark.parametrize("n_rows", [20_000, 500_000])
def test_heavy_tail_is_fitted_as_by_exact_splits(fast_device, n_rows):
    X, X_test = np.random.default_rng(0).lognormal(sigma=2, size=(2, n_rows, 1))
    X_test = X_test[X_test[:, 0] < X.max()]
    # Without a bootstrap, only the splits can make the two differ.
    ours = RandomForestRegressor(1, bootstrap=False, device=fast_device).fit(X, X[:, 0])
    exact = ensemble.RandomForestRegressor(1, bootstrap=False).fit(X, X[:, 0])
    assert ours.score(X_test, X_test) >= exact.score(X_test, X_test) - 1e-6


def test_numeric_key_with_many_values_is_learnt(device, size):
    rng = np.random.default_rng(0)
    n_keys = size(200_000, 100)
    X = np.tile(np.arange(n_keys), 5)[:, None]
    effect = rng.normal(size=n_keys)
    forest = RandomForestRegressor(1, bootstrap=False, device=device).fit(X, effect[X[:, 0]])
    assert_array_equal(forest.predict(X[:n_keys]), effect)


def test_three_extreme_rows_are_isolated(device):
    X = np.random.default_rng(0).normal(size=(1003, 1))
    y = X[:, 0] >= np.sort(X[:, 0])[-3]
    forest = RandomForestClassifier(1, bootstrap=False, device=device).fit(X, y)
    assert_array_equal(forest.predict_proba(X)[:, 1], y)


def test_column_of_mostly_zeros_is_learnt(device, size):
    rng = np.random.default_rng(0)
    shape = (size(5000, 300), 1)
    X = rng.uniform(1, 2, shape) * (rng.uniform(size=shape) < 0.1)
    forest = RandomForestClassifier(3, random_state=0, device=device).fit(X, X[:, 0] > 0)
    assert_array_equal(forest.predict([[0], [1], [2]]), [False, True, True])


def test_xor_is_learnt_though_no_first_split_gains(device):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    y = X[:, 0] ^ X[:, 1]
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0, device=device).fit(X, y)
    assert_array_equal(forest.predict_proba(X)[:, 1], y)


@pytest.mark.parametrize("n_rows", [1000, 5000])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_cut_can_peel_off_two_rows_at_either_end(n_rows, sign):
    X, y = sign * np.arange(n_rows)[:, None], np.arange(n_rows) < 2
    stump = RandomForestRegressor(1, max_depth=1, bootstrap=False, device="cpu").fit(X, y)
    assert (stump.predict(X) == y).all()

"""Sample weights, class weights and max_samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.utils import compute_sample_weight

from gpuforest import RandomForestClassifier, RandomForestRegressor
from tests.estimators.problems import amounts, classes


def prior(Forest, y, weights=None, **parameters):
    """Return the class shares of a root that cannot be split."""
    X = np.zeros((len(y), 1))
    return Forest(1, **parameters).fit(X, y, weights).predict_proba(X[:1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "class_weight", ["balanced", "balanced_subsample", {0: 3, 2: 0.5}, {0: 0, 1: 1, 2: 2}], ids=str
)
@pytest.mark.since("scikit-learn", "1.9")  # whose use of weights we follow
def test_class_weights_mean_what_they_do_in_sklearn(class_weight, weighted):
    y = np.repeat([0, 1, 2], [5, 10, 25])
    weights = np.random.default_rng(0).uniform(0.5, 3, 40) if weighted else None
    ours, theirs = (
        prior(Forest, y, weights, class_weight=class_weight, bootstrap=False)
        for Forest in (RandomForestClassifier, ensemble.RandomForestClassifier)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("class_weight", ["balanced", [{0: 2, 1: 3}, {0: 1, 1: 4}]], ids=str)
def test_class_weights_multiply_over_outputs(class_weight, bootstrap):
    X, y = classes(64, 4)
    Y = np.column_stack([y == 0, X[:, 2] > 0.5]).astype(int)
    forest = RandomForestClassifier(5, max_depth=3, bootstrap=bootstrap, random_state=0)
    expected = forest.fit(X, Y, compute_sample_weight(class_weight, Y)).predict_proba(X)
    forest.set_params(class_weight=class_weight)
    assert_allclose(forest.fit(X, Y).predict_proba(X), expected)


def test_class_and_sample_weights_multiply(device):
    X, y = classes(40)
    weights = 1.0 + np.arange(40) % 3
    forest = RandomForestClassifier(2, max_depth=3, random_state=0, device=device)
    expected = forest.fit(X, y, weights * np.where(y == 1, 5, 1)).predict_proba(X)
    forest.set_params(class_weight={1: 5})
    assert_array_equal(forest.fit(X, y, weights).predict_proba(X), expected)


def test_balanced_subsample_balances_every_tree(device):
    y = np.repeat([0, 1], [10, 40])
    shares = prior(
        RandomForestClassifier, y, class_weight="balanced_subsample", random_state=0, device=device
    )
    assert_allclose(shares, 0.5)


def test_equal_weights_change_nothing():
    X, y = classes(60)
    forest = RandomForestClassifier(5, random_state=0)
    expected = forest.fit(X, y).predict_proba(X)
    assert_array_equal(forest.fit(X, y, 2.5).predict_proba(X), expected)
    forest.set_params(class_weight="balanced")
    assert_array_equal(forest.fit(X, y).predict_proba(X), expected)


def test_rows_of_weight_zero_are_as_if_absent(device):
    X, y = amounts(60)
    kept = np.flatnonzero(np.arange(60) % 3)
    forest = RandomForestRegressor(2, max_samples=40, random_state=0, device=device)
    expected = forest.fit(X[kept], y[kept]).predict(X)
    drawn = kept[np.array(forest.estimators_samples_)]
    assert_array_equal(forest.fit(X, y, np.arange(60) % 3 > 0).predict(X), expected)
    assert_array_equal(forest.estimators_samples_, drawn)


def test_weights_steer_the_draws():
    X, y = amounts(1000)
    forest = RandomForestRegressor(50, max_depth=1, random_state=0)
    forest.fit(X, y, np.repeat([1, 3], 500))
    assert np.mean(np.array(forest.estimators_samples_) >= 500) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("weights", [None, np.arange(50) % 4], ids=["plain", "weighted"])
@pytest.mark.parametrize("max_samples", [None, 0.5, 1.5, 20, 75])
@pytest.mark.since("scikit-learn", "1.9")  # whose use of weights we follow
def test_bootstrap_is_as_large_as_in_sklearn(max_samples, weights):
    X, y = amounts(50)
    ours, theirs = (
        Forest(1, max_samples=max_samples).fit(X, y, weights)
        for Forest in (RandomForestRegressor, ensemble.RandomForestRegressor)
    )
    n_draws = len(theirs.estimators_samples_[0])
    assert len(ours.estimators_samples_[0]) == ours[0].tree_.weighted_n_node_samples[0] == n_draws


def test_tiny_fraction_warns():
    with pytest.warns(UserWarning, match=r"low number \(1\) of bootstrap samples"):
        RandomForestRegressor(1, max_samples=1e-4).fit(*amounts(50))

"""Balanced forests draw what they promise, on every engine, and find a rare class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import BalancedRandomForestClassifier, RandomForestClassifier
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS

SIZES = [200, 20, 60]
Y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], SIZES))
X = np.random.default_rng(1).normal(size=(len(Y), 4)) + Y[:, None]
GROUPS = np.arange(len(Y)) // 7


def balanced(n_estimators=10, **params):
    return BalancedRandomForestClassifier(n_estimators, **{"random_state": 0, **params})


def draws(forest):
    return np.array([np.bincount(rows, minlength=len(Y)) for rows in forest.estimators_samples_])


@pytest.mark.parametrize(
    ("params", "wanted", "are_distinct"),
    [
        ({}, [20, 20, 20], [False, False, False]),
        ({"replacement": False}, [20, 20, 20], [True, True, True]),
        ({"replacement": False, "bootstrap": True}, [20, 20, 20], [False, False, False]),
        ({"sampling_strategy": "auto"}, [20, 20, 20], [False, True, False]),
        ({"sampling_strategy": "not minority"}, [20, 20, 20], [False, True, False]),
        ({"sampling_strategy": "majority"}, [20, 20, 60], [False, True, True]),
        ({"sampling_strategy": "not majority"}, [200, 20, 20], [True, False, False]),
        ({"sampling_strategy": {0: 50, 2: 30}}, [50, 20, 30], [False, True, False]),
        ({"sampling_strategy": lambda y: {0: sum(y == 2)}}, [60, 20, 60], [False, True, True]),
        ({"max_samples": 45, "bootstrap": True}, [15, 15, 15], [False, False, False]),
        ({"max_samples": 0.1, "replacement": False}, [9, 9, 9], [True, True, True]),
    ],
)
def test_each_tree_grows_on_its_quota_of_each_class(params, wanted, are_distinct):
    forest = balanced(**params).fit(X, Y)
    counts = draws(forest)
    assert [bool(counts[:, k == Y].max() == 1) for k in range(3)] == are_distinct
    for tree, own in zip(forest.estimators_, counts, strict=True):
        assert np.bincount(Y, own).tolist() == wanted
        assert_allclose(tree.tree_.value[0, 0] * tree.tree_.weighted_n_node_samples[0], wanted)
        assert tree.tree_.n_node_samples[0] == np.count_nonzero(own)


def test_a_ratio_is_of_the_rare_class_to_the_common_one():
    labels = np.where(Y == 1, "fraud", "fine")
    rows = balanced(sampling_strategy=0.25).fit(X, labels).estimators_samples_[0]
    assert pd.Series(labels[rows]).value_counts().to_dict() == {"fine": 80, "fraud": 20}


@pytest.mark.parametrize("replacement", [False, True])
def test_all_rows_of_a_class_are_equally_likely(replacement):
    totals = draws(balanced(500, replacement=replacement, max_depth=1).fit(X, Y)).sum(axis=0)
    assert min(chisquare(totals[k == Y]).pvalue for k in (0, 2)) > 0.001


def test_it_finds_a_rare_class_that_an_ordinary_forest_misses():
    X, y = make_classification(6000, 8, weights=[0.97], class_sep=0.7, random_state=0)
    plain, found = (
        balanced_accuracy_score(y[3000:], one.fit(X[:3000], y[:3000]).predict(X[3000:]))
        for one in (RandomForestClassifier(30, random_state=0), balanced(30))
    )
    assert found > plain + 0.1


def test_weights_count_in_the_leaves_and_rows_without_any_are_not_drawn():
    weights = np.random.default_rng(2).uniform(0.5, 2, len(Y))
    weights[np.flatnonzero(Y == 1)[:5]] = 0
    forest = balanced(class_weight={0: 1, 1: 1, 2: 3}).fit(X, Y, weights)
    for tree, own in zip(forest.estimators_, draws(forest), strict=True):
        assert np.bincount(Y, own).tolist() == [15, 15, 15]
        assert not own[weights == 0].any()
        totals = np.bincount(Y, own * weights) * [1, 1, 3]
        assert_allclose(tree.tree_.value[0, 0], totals / totals.sum())


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_a_row_is_out_of_bag_where_no_row_of_its_group_was_drawn(groups):
    forest = balanced(40, oob_score=True).fit(X, Y, groups=groups)
    counts, of_row = draws(forest), np.arange(len(Y)) if groups is None else groups
    assert all(np.bincount(Y, own).tolist() == [20, 20, 20] for own in counts)
    is_out = np.array([np.bincount(of_row, own)[of_row] == 0 for own in counts])
    assert_array_equal(forest.oob_count_, is_out.sum(axis=0))
    assert is_out[:, Y == 1].mean() > 0.3
    votes = np.array([tree.predict_proba(X) for tree in forest.estimators_]) * is_out[..., None]
    assert_allclose(forest.oob_decision_function_, votes.sum(axis=0) / is_out.sum(axis=0)[:, None])


def test_copies_do_not_flatter_the_out_of_bag_score():
    noise = np.tile(np.random.default_rng(3).normal(size=(len(Y), 4)), (3, 1))
    forest = balanced(50, oob_score="balanced_accuracy").fit(noise, np.tile(Y, 3))
    assert forest.oob_score_ < 0.45


def test_a_warm_start_gives_the_forest_of_one_fit():
    forest = balanced(4, warm_start=True).fit(X, Y).set_params(n_estimators=10).fit(X, Y)
    assert_array_equal(forest.predict_proba(X), balanced().fit(X, Y).predict_proba(X))


@pytest.mark.parametrize(
    ("params", "groups"), [({}, GROUPS), ({"bootstrap": True, "replacement": False}, None)]
)
def test_a_gpu_grows_the_same_forest(cuda, params, groups):
    one, other = (
        balanced(3, device=device, **params).fit(X, Y, groups=groups) for device in (cuda, "cpu")
    )
    assert_array_equal(one.set_params(device="cpu").predict_proba(X), other.predict_proba(X))


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_a_file_and_a_pickle_keep_the_draws(tmp_path, groups):
    forest = balanced(sampling_strategy={0: 30}, bootstrap=True).fit(X, Y, groups=groups)
    forest.save(tmp_path / "forest.gpf")
    for copy in gpuforest.load(tmp_path / "forest.gpf"), pickle.loads(pickle.dumps(forest)):
        assert copy.get_params() == forest.get_params()
        assert_array_equal(draws(copy), draws(forest))
        assert_array_equal(copy.predict_proba(X), forest.predict_proba(X))


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, np.c_[Y, Y], "one output"),
        ({"sampling_strategy": 0.5}, Y, "only for two classes"),
        ({"sampling_strategy": 0.01}, Y == 1, "2000 samples of class False"),
        ({"sampling_strategy": {7: 3}}, Y, "names the class 7"),
        ({"sampling_strategy": {0: 0}}, Y, "from 1 to the 200"),
        ({"sampling_strategy": lambda y: 0.5}, Y == 1, "must return a dict"),
        ({"sampling_strategy": "auto", "oob_score": True}, Y, "all samples of class 1"),
    ],
)
def test_what_cannot_be_drawn_is_refused(params, y, message):
    with pytest.raises(ValueError, match=message):
        balanced(**params).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    check_estimator(balanced(), expected_failed_checks=BOOTSTRAP_FAILS)

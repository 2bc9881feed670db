"""Each parameter does what its name says."""

import inspect
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn import ensemble

import gpuforest
from gpuforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.export import ExportError
from tests.estimators.problems import FOREST_NAMES, amounts, classes

# A value for each parameter that must change the predictions, and those that must not.
CHANGES = {
    "n_estimators": 4,
    "criterion": "entropy",
    "max_depth": 2,
    "min_samples_split": 0.3,
    "min_samples_leaf": 20,
    "min_weight_fraction_leaf": 0.2,
    "max_features": 3,
    "max_leaf_nodes": 4,
    "min_impurity_decrease": 0.02,
    "bootstrap": False,
    "random_state": 1,
    "class_weight": {0: 5},
    "ccp_alpha": 0.02,
    "max_samples": 0.5,
    "monotonic_cst": [-1, 0, 0, 0],
    "max_candidates": 2,
    "categorical_features": [2],
    "categorical_split": "multiway",
    "max_features_per_tree": 2,
    "voting": "hard",
    "leaf_smoothing": 1,
}
NEUTRAL = {"oob_score", "n_jobs", "verbose", "warm_start", "device"}


@pytest.mark.parametrize("name", sorted(RandomForestClassifier().get_params().keys() - NEUTRAL))
def test_no_parameter_is_ignored(name):
    X, y = classes(300, 2)
    X[:, 2:] = np.floor(X[:, 2:] * 1.5) + 8
    forest = RandomForestClassifier(3, max_depth=6, categorical_features=[3], random_state=0)
    before = forest.fit(X, y).predict_proba(X)
    after = forest.set_params(**{name: CHANGES[name]}).fit(X, y).predict_proba(X)
    assert not np.array_equal(after, before)


@pytest.mark.parametrize("name", FOREST_NAMES)
def test_sklearn_parameters_are_taken_with_their_defaults(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (gpuforest, ensemble))
    for parameter in theirs.keys() - {"categorical_features"}:
        assert ours[parameter].default == theirs[parameter].default
        assert ours[parameter].kind == theirs[parameter].kind


@pytest.mark.parametrize("max_features", ["sqrt", "log2", None, 1, 7, 0.01, 0.39, 1.0])
def test_max_features_is_counted_as_in_sklearn(max_features):
    X, y = amounts(10, n_columns=40)
    ours, theirs = (
        Forest(1, max_features=max_features).fit(X, y)[0].max_features_
        for Forest in (RandomForestRegressor, ensemble.RandomForestRegressor)
    )
    assert ours == theirs


def test_each_tree_keeps_to_its_own_columns():
    X, y = amounts(200, n_columns=20)
    forest = RandomForestRegressor(10, max_features="sqrt", max_features_per_tree=4, random_state=0)
    used = [frozenset(np.flatnonzero(tree.feature_importances_)) for tree in forest.fit(X, y)]
    assert {len(columns) for columns in used} == {4}
    assert len(set(used)) > 5
    assert forest[0].max_features_ == 2


@pytest.mark.parametrize("name", ["max_depth", "max_features", "max_leaf_nodes"])
def test_limit_past_32_bits_is_no_limit(device, name):
    X, y = amounts(20)
    forest = RandomForestRegressor(1, bootstrap=False, device=device, **{name: 2**40})
    assert_array_equal(forest.fit(X, y).predict(X), y)


@pytest.mark.parametrize("name", ["min_samples_split", "min_samples_leaf"])
def test_minimum_past_32_bits_stops_at_the_root(device, name):
    forest = RandomForestRegressor(1, device=device, **{name: 2**40}).fit(*amounts(20))
    assert forest[0].get_n_leaves() == 1


@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 6}, {"ccp_alpha": 0.01}], ids=str)
@pytest.mark.parametrize("Forest", [RandomForestClassifier, RandomForestRegressor])
def test_monotonic_constraints_hold_exactly(device, size, Forest, limit):
    X, y = classes(size(500, 60), 2)
    X[:, 1] *= -1
    forest = Forest(
        size(10, 2), monotonic_cst=[1, -1, 0, 0], random_state=0, device=device, **limit
    )
    forest.fit(X, y)
    predict = forest.predict if Forest is RandomForestRegressor else forest.predict_proba
    before, after = (
        predict(rows).reshape(len(X), -1)[:, -1] for rows in (X, X + np.array([0.3, -0.3, 0, 0]))
    )
    assert (after >= before).all()
    assert (after > before).any()


@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 5}, {"ccp_alpha": 0.1}], ids=str)
def test_pruned_tree_is_sklearns(device, limit):
    X, y = amounts(30)  # few enough rows for every value to have a bucket
    ours = RandomForestRegressor(1, bootstrap=False, device=device, **limit).fit(X, y)
    theirs = ensemble.RandomForestRegressor(1, bootstrap=False, **limit).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))


def test_random_cuts_are_uniform_between_the_values():
    X = np.arange(4)[:, None]
    forest = ExtraTreesRegressor(600, random_state=0).fit(X, X[:, 0])
    cuts = Counter(tuple(tree.tree_.threshold[:3].astype(int)) for tree in forest)
    shares = np.array(
        [cuts[key] for key in [(1, 0, 2), (0, 1, 2), (0, 2, 1), (2, 0, 1), (2, 1, 0)]]
    )
    assert_allclose(shares / 600, [1 / 3, 1 / 6, 1 / 6, 1 / 6, 1 / 6], atol=0.05)


def test_progress_bar_counts_the_trees(device, capsys):
    forest = RandomForestRegressor(3, device=device).fit(*amounts(20))
    assert capsys.readouterr() == ("", "")
    forest.set_params(verbose=1).fit(*amounts(20))
    assert "3/3" in capsys.readouterr().err


def test_refit_drops_attributes_that_no_longer_apply():
    X, y = amounts(40)
    forest = RandomForestRegressor(30, oob_score=True, random_state=0)
    forest.fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert_array_equal(forest.feature_names_in_, list("abcd"))
    forest.set_params(oob_score=False).fit(X, y)
    assert not [name for name in dir(forest) if name.startswith(("oob_c", "feature_names_in"))]


@pytest.mark.parametrize("name", FOREST_NAMES)
@pytest.mark.since("scikit-learn", "1.9")  # in 1.6 a tree's decision_path misroutes NaN
def test_sklearn_copy_has_the_same_trees(name):
    X, y = classes(100)
    X[::7, 0] = np.nan
    X = pd.DataFrame(X, columns=list("abcd"))
    forest = getattr(gpuforest, name)(5, random_state=0).fit(X, y * 2)
    copy = forest.to_sklearn()
    assert type(copy) is getattr(ensemble, name)
    assert_array_equal(copy.apply(X), forest.apply(X), strict=True)
    assert_allclose(copy.predict(X), forest.predict(X))
    assert_allclose(copy.feature_importances_, forest.feature_importances_)
    assert (copy.decision_path(X)[0] != forest.decision_path(X)[0]).nnz == 0
    assert forest[-1] is forest.estimators_[4]
    assert forest[1:3] == forest.estimators_[1:3]
    with pytest.raises(IndexError, match="has 5 trees, so none has index -6"):
        forest[-6]


@pytest.mark.parametrize(
    ("column", "message"),
    [(["a", "b"], "'x' does not hold plain floats"), ([2.0**30, 2.0**30 + 1], "float32 cannot")],
)
def test_copy_that_would_predict_otherwise_is_refused(column, message):
    forest = RandomForestClassifier(1, bootstrap=False).fit(pd.DataFrame({"x": column}), [0, 1])
    with pytest.raises(ExportError, match=message):
        forest.to_sklearn()


def test_monotonic_cst_goes_by_name():
    X, y = amounts(80)
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = RandomForestRegressor(3, monotonic_cst=[0, 1, 0, -1], random_state=0).fit(X, y)
    for rows, signs in (frame, {"d": -1, "b": 1}), (X, {3: -1, 1: 1}):
        forest = RandomForestRegressor(3, monotonic_cst=signs, random_state=0).fit(rows, y)
        assert_array_equal(forest.predict(rows), expected.predict(X))
        assert_array_equal(forest[0].monotonic_cst, [0, 1, 0, -1])
    for rows, signs, message in [
        (frame, {"e": 1}, r"\['e'\], but X has no such columns"),
        (X, {"a": 1}, "no column names"),
        (frame, {"a": "up"}, r"monotonic_cst\['a'\] must be -1, 0 or 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            RandomForestRegressor(3, monotonic_cst=signs).fit(rows, y)


@pytest.mark.parametrize("n_columns", [2, 3, 5, 12])
@pytest.mark.parametrize("parameter", ["max_features", "max_features_per_tree"])
def test_each_column_is_as_likely_to_be_drawn(n_columns, parameter):
    X = np.repeat([[0.0], [1.0]], n_columns, axis=1)
    forest = RandomForestClassifier(20_000, bootstrap=False, random_state=0, device="cpu")
    shares = forest.set_params(**{parameter: 1}).fit(X, [0, 1]).feature_importances_
    assert chisquare(shares * forest.n_estimators).pvalue > 0.001

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from gpuforest.export import ExportError
from gpuforest.export.sklearn_trees import HOLDS_CATEGORIES, to_sklearn_tree
from tests.model.cases import (
    data_for_sklearn,
    every_kind,
    every_width,
    make_data,
    make_forest,
    outputs,
)


def impurity_and_value(criterion, y, weights, n_classes):
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y, weights, n_classes) / weights.sum()
        entropy = -xlogy(shares, shares).sum() / np.log(2)
        return (1 - shares @ shares if criterion == "gini" else entropy), shares
    if criterion == "absolute_error":
        median = np.median(np.repeat(y, weights))
        return np.average(np.abs(y - median), weights=weights), [median]
    mean = np.average(y, weights=weights)
    loss = xlogy(y, y) - xlogy(y, mean) if criterion == "poisson" else (y - mean) ** 2
    return np.average(loss, weights=weights), [mean]


@every_kind
@every_width
@pytest.mark.since("scikit-learn", "1.9")  # in 1.6 a tree's decision_path misroutes NaN
def test_every_node_describes_the_rows_that_reach_it(criterion, n_outputs):
    X, y = make_data(criterion, n_outputs)
    model = make_forest(criterion, 2, min_samples_leaf=4).fit(X, y)
    tree = model.estimators_[1].tree_
    counts = np.bincount(model.estimators_samples_[1], minlength=len(X))
    reaches = tree.decision_path(X).toarray().T.astype(bool) & (counts > 0)
    assert_array_equal(tree.n_node_samples, reaches.sum(axis=1))
    assert_array_equal(tree.weighted_n_node_samples, reaches @ counts)
    assert tree.max_depth == reaches.sum(axis=0).max() - 1
    for node, rows in enumerate(reaches):
        impurities, values = zip(
            *(
                impurity_and_value(criterion, column[rows], counts[rows], tree.max_n_classes)
                for column in y.reshape(len(X), -1).T
            ),
            strict=True,
        )
        assert_allclose(tree.impurity[node], np.mean(impurities), rtol=1e-6, atol=1e-12)
        assert_allclose(tree.value[node], values, atol=1e-12)


@every_kind
@every_width
def test_converted_trees_predict_as_the_forest_does(criterion, n_outputs):
    X, y = data_for_sklearn(criterion, n_outputs)
    model = make_forest(criterion).fit(X[:200], y[:200])
    trees = pickle.loads(pickle.dumps(model.estimators_))
    assert_array_equal(np.transpose([tree.apply(X) for tree in trees]), model.apply(X))
    assert_allclose(np.mean([outputs(tree, X) for tree in trees], axis=0), outputs(model, X))


def convert(model, **options):
    return to_sklearn_tree(model._model, 0, **options)


@pytest.mark.parametrize("pair", [(0.1, 0.2), (-3.0, -1.0), (-1.0, 1.0), (1.0, 1 + 2.0**-23)])
def test_exact_trees_agree_on_float64_rows_beside_the_threshold(pair):
    model = make_forest("gini", 1, bootstrap=False).fit(np.array(pair)[:, None], [0, 1])
    tree = convert(model, exact=True)
    threshold = tree.threshold[0]
    X = np.array([[np.nextafter(threshold, -9)], [threshold], [np.nextafter(threshold, 9)]])
    assert_array_equal(model.apply(X)[:, 0], [1, 1, 2])
    assert_array_equal(tree.apply(X.astype(np.float32)), [1, 1, 2])


def test_a_split_of_missing_from_present_is_exact():
    X = np.array([[1], [2], [np.nan]], np.float32)
    model = make_forest("gini", 1, bootstrap=False).fit(X, [0, 0, 1])
    assert_array_equal(convert(model, exact=True).apply(X), [1, 1, 2])


def test_thresholds_beyond_float32_stop_only_an_exact_export():
    X = np.array([[20180131.0], [20180132.0]])
    model = make_forest("gini", 1, bootstrap=False).fit(X, [0, 1])
    rounded = X.astype(np.float32)
    assert_array_equal(convert(model).apply(rounded), model.apply(rounded)[:, 0])
    with pytest.raises(ExportError, match=r"Column 0 is split at 20180131\.5.*float32"):
        convert(model, exact=True)


def fit_on_levels():
    rng = np.random.default_rng(0)
    X = np.append(np.arange(255.0), np.nan).repeat(12)[:, None].astype(np.float32)
    y = rng.integers(2, size=256).repeat(12)
    return make_forest("gini", 1, categorical_features=[0]).fit(X, y), X


@pytest.mark.skipif(not HOLDS_CATEGORIES, reason="needs scikit-learn 1.10")
def test_level_sets_are_converted():
    model, X = fit_on_levels()
    assert_array_equal(convert(model, exact=True).apply(X), model.apply(X)[:, 0])
    # As in scikit-learn's own forests, a tree has no encoder, and so cannot check its input.
    assert_array_equal(model[0].predict_proba(X, check_input=False), model.predict_proba(X))


@pytest.mark.skipif(HOLDS_CATEGORIES, reason="needs scikit-learn 1.9")
def test_level_sets_are_refused_without_breaking_hasattr():
    model, _ = fit_on_levels()
    with pytest.raises(ExportError, match=r"categorical column 0.*1\.10"):
        convert(model)
    assert not hasattr(model, "estimators_")


def test_a_tree_2000_deep_needs_no_recursion():
    X, y = np.eye(2001, dtype=np.float32), np.arange(2001.0)  # every split peels off one row
    params = {"bootstrap": False, "max_features": 1, "max_leaf_nodes": 5000}
    model = make_forest("squared_error", 1, **params).fit(X, y)
    assert model.estimators_[0].get_depth() == 2000
    assert_array_equal(model.estimators_[0].predict(X), y)
    assert model.decision_path(X)[0].sum(axis=1).max() == 2001
    assert np.count_nonzero(model.feature_importances_) >= 1999

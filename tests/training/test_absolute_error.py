"""`criterion="absolute_error"`, against NumPy's medians and scikit-learn's exact search."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression

import gpuforest
from gpuforest import ExtraTreesRegressor, QuantileForestRegressor, RandomForestRegressor
from tests.engines.cuda.engines import SHRUNK, assert_parity, assert_same_forest, cuda_engine
from tests.engines.cuda.problems import RECIPES
from tests.model.cases import make_data


def forest(n_trees=3, kind=RandomForestRegressor, **parameters):
    given = {"criterion": "absolute_error", "random_state": 0, "n_jobs": 1}
    return kind(n_trees, **given | parameters)


def spoilt(n_rows, seed=0):
    """A tenth of the targets are far too high. Return X, y and the target without noise."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 5)).astype(np.float32)
    truth = 10 * np.sin(3 * X[:, 0] * X[:, 1]) + 10 * X[:, 2]
    return X, truth + rng.normal(size=n_rows) + (rng.random(n_rows) < 0.1) * 200, truth


def gains(tree):
    """Of each split of a scikit-learn tree, as min_impurity_decrease counts them."""
    totals = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    splits = np.flatnonzero(tree.children_left >= 0)
    left, right = tree.children_left[splits], tree.children_right[splits]
    return totals[splits] - totals[left] - totals[right]


@pytest.mark.parametrize(
    ("y", "weights", "median"),
    [
        ([1, 2, 100], None, 2),
        ([1, 2, 4, 100], None, 3),
        ([1, 2, 4, 100], [0.1, 0.1, 0.1, 0.4], 100),
        ([1, 2, 4, 100], [0.1, 0.2, 0.1, 0.2], 3),
        ([1, 2, 4, 100], [1, 0, 0, 1], 50.5),
        ([0, 0, 0, 0, 7], None, 0),
        ([-1e150, 1e-300, 2e-300, 3e-300, 1e150], None, 2e-300),
        ([5e-324, 1e-323, 1.5e-323], None, 1e-323),
    ],
)
def test_a_leaf_holds_the_weighted_median(y, weights, median):
    X = np.zeros((len(y), 1))
    assert forest(1, bootstrap=False).fit(X, y, weights).predict(X[:1]) == median


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"max_leaf_nodes": 7}, {"ccp_alpha": 0.03}])
def test_leaves_minimise_the_weighted_error_of_each_output(kind, limit):
    X, y = make_data("absolute_error", 2)
    weights = np.random.default_rng(0).lognormal(size=len(X))
    model = forest(1, kind, bootstrap=False, **limit).fit(X, y, weights)
    leaves, predicted = model.apply(X)[:, 0], model.predict(X)
    assert len(np.unique(leaves)) > 1
    for rows in (leaves == leaf for leaf in np.unique(leaves)):
        errors = np.einsum("ijk,j->ik", np.abs(y[rows, None] - y[rows]), weights[rows])
        assert_array_equal(predicted[rows][0], y[rows][errors.argmin(axis=0), [0, 1]])


@pytest.mark.since("scikit-learn", "1.8")  # whose search is fast enough
@pytest.mark.parametrize("limit", [{}, {"min_samples_leaf": 10}, {"max_depth": 4}])
def test_the_error_is_level_with_an_exact_search(limit):
    (X, y, _), (X_new, y_new, _) = spoilt(1000), spoilt(5000, seed=1)
    exact = forest(30, sklearn.ensemble.RandomForestRegressor, **limit)
    squared = forest(30, criterion="squared_error", **limit)
    ours, exact, squared = (
        np.abs(one.fit(X, y).predict(X_new) - y_new).mean()
        for one in (forest(30, **limit), exact, squared)
    )
    assert ours < 1.01 * exact
    assert ours < 0.95 * squared


def test_the_size_of_an_outlier_hardly_matters():
    X, _, truth = spoilt(2000)
    for size in (1e3, 1e9):
        y = np.where(np.arange(2000) % 100, truth, size)
        model = forest(10, min_samples_leaf=10).fit(X, y)
        assert np.abs(model.predict(X) - truth).mean() < 0.7


def test_outliers_do_not_misplace_categories():
    rng = np.random.default_rng(0)
    X, effects = rng.integers(60, size=(3000, 1)), rng.permutation(60)
    y = np.where(np.arange(3000) % 100, effects[X[:, 0]] + rng.normal(size=3000), 1e6)
    model = forest(20, max_depth=3, categorical_features=[0]).fit(X, y)
    assert np.abs(model.predict(np.arange(60)[:, None]) - effects).mean() < 4


def test_an_output_counts_by_its_spread_and_not_by_its_variance():
    """Column 0 parts one output by 3, and column 1 parts four others by 1 each."""
    X = np.indices((2, 2)).reshape(2, -1).T.repeat(5, axis=0)
    y = X[:, [0, 1, 1, 1, 1]] * [3, 1, 1, 1, 1]
    for criterion, column in ("squared_error", 0), ("absolute_error", 1):
        model = forest(1, criterion=criterion, bootstrap=False).fit(X, y)
        assert model[0].tree_.feature[0] == column


@pytest.mark.parametrize("max_leaf_nodes", [None, 5, 1000])
def test_min_impurity_decrease_is_in_absolute_error(max_leaf_nodes):
    X, y, _ = spoilt(500)
    whole = forest(1, min_samples_leaf=5).fit(X, y)[0].tree_
    kept, waiting = 0, [0]
    while waiting:
        if (node := waiting.pop()) < len(gains(whole)) and gains(whole)[node] >= 0.02:
            kept += 1
            waiting += [whole.children_left[node], whole.children_right[node]]
    assert 5 < kept < len(gains(whole)) - 5
    limits = {"min_impurity_decrease": 0.02, "max_leaf_nodes": max_leaf_nodes}
    found = gains(forest(1, min_samples_leaf=5, **limits).fit(X, y)[0].tree_)
    assert found.min() >= 0.02
    assert len(found) == min(kept, (max_leaf_nodes or 1000) - 1)


def test_importances_and_predictions_are_those_of_the_exported_forest():
    X, y, _ = spoilt(300)
    model = forest(max_leaf_nodes=20).fit(X, y)
    theirs = model.to_sklearn()
    assert theirs.criterion == theirs[0].criterion == "absolute_error"
    assert_allclose(model.feature_importances_, theirs.feature_importances_)
    assert_allclose(model.predict(X), theirs.predict(X))
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, model.predict(X))


def test_five_trees_fit_their_rows_as_well_as_scikit_learns_on_average():
    X, y = make_regression(500, 10, random_state=1)
    ours, theirs = (
        np.mean([forest(5, kind, random_state=seed).fit(X, y).score(X, y) for seed in range(20)])
        for kind in (RandomForestRegressor, sklearn.ensemble.RandomForestRegressor)
    )
    assert ours > max(0.93, theirs - 0.004)


def test_importances_find_the_informative_columns_of_a_target_of_two_values():
    X, y = make_classification(
        500, 10, n_informative=3, n_redundant=0, shuffle=False, random_state=0
    )
    weights = np.arange(500) % 9 + 1
    found = forest(10).fit(X, y, weights).feature_importances_
    assert found[:3].min() > 2 * found[3:].max()
    assert_array_equal(forest(10).fit(X, y, weights / 2).feature_importances_, found)


def test_a_hidden_subtree_shows_its_median():
    X, y = np.arange(6)[:, None], [1, 2, 9, 101, 102, 190]
    text = forest(1, bootstrap=False).fit(X, y).export_text(max_depth=1)
    assert "-> 2  [" in text
    assert "-> 102  [" in text


def test_a_raw_table_survives_a_warm_start_and_a_file(tmp_path):
    X, y, _ = spoilt(400)
    X = pd.DataFrame({"a": X[:, 0], "shop": [f"s{x:.2f}"[:4] for x in X[:, 2] * 3]})
    whole = forest(24, QuantileForestRegressor, oob_score=True, min_samples_leaf=3).fit(X, y)
    clone(whole).set_params(n_estimators=20).fit(X, y).save(tmp_path / "forest")
    joined = gpuforest.load(tmp_path / "forest").set_params(n_estimators=24, warm_start=True)
    assert_same_forest(joined.fit(X, y)._model.host_forest(), whole._model.host_forest())
    assert joined.oob_score_ == whole.oob_score_
    assert_array_equal(joined.predict_interval(X), whole.predict_interval(X))


def test_the_leaves_tell_other_targets_where_there_is_no_fingerprint():
    X, y, _ = spoilt(200)
    model = forest(20, min_samples_leaf=5).fit(X, y)
    fitted, (stage,) = model._model, model._model.facts.stages
    stage = stage._replace(bags=stage.bags._replace(fingerprint=None))
    fitted.facts = fitted.facts._replace(stages=(stage,))
    model.permutation_importance(X, y, oob=True)
    with pytest.raises(ValueError, match="needs the training data"):
        model.permutation_importance(X, y[::-1], oob=True)


@pytest.mark.parametrize("name", ["medians", "weighted_medians"])
@pytest.mark.parametrize("n_rows", [1, 2, 1800])
def test_the_engines_agree_on_nodes_of_every_size(cuda, name, n_rows):
    assert_parity(cuda_engine(**SHRUNK), RECIPES[name].make(n_rows), range(1), np.uint16)


def test_the_engines_agree_on_large_leaves_and_on_targets_that_rounding_merges(cuda):
    problem = RECIPES["medians"].make(4000)
    y = 1e9 + (problem.targets.values > 0) * 2.0**-23 * (np.arange(4000)[:, None] % 9 == 0)
    problem = problem._replace(targets=problem.targets._replace(values=y))
    problem = problem._replace(rule=problem.rule._replace(max_depth=1))
    assert_parity(cuda_engine(**SHRUNK), problem, range(1), np.uint16)

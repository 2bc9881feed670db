"""shap's explainers, given a forest as it is."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gpuforest import ExportError, RandomForestClassifier, RandomForestRegressor
from tests.export.cases import every_case, fit, fitted, new_rows, votes

both_explainers = pytest.mark.parametrize("explain", [shap.TreeExplainer, shap.Explainer])


def side_by_side(forest, X):
    return np.hstack(votes(forest, X))


def assert_adds_up(explanation, forest, X, tolerance=1e-9):
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(totals.reshape(len(X), -1), side_by_side(forest, X), atol=tolerance)


def shapley_values(forest, row, background):
    """Apply the definition to the forest's predictions, for a frame of one row."""
    names, n = list(row), row.shape[1]

    def worth(known):
        mixed = background.assign(**{name: row[name].iloc[0] for name in known})
        return side_by_side(forest, mixed).mean(axis=0)

    return np.array(
        [
            sum(
                (worth((*known, name)) - worth(known)) / (n * math.comb(n - 1, size))
                for size in range(n)
                for known in itertools.combinations(set(names) - {name}, size)
            )
            for name in names
        ]
    )


@every_case
@both_explainers
def test_any_table_is_explained(case, explain):
    forest, X = fitted(case), new_rows()[-20:]
    explanation = explain(forest)(X)
    assert_adds_up(explanation, forest, X)
    assert explanation.feature_names == list(X)
    ours = forest.shap_values(X)
    ours = np.concatenate(ours, axis=-1) if isinstance(ours, list) else ours
    assert_array_equal(explanation.values, ours.reshape(explanation.shape))


@every_case
def test_shaps_own_algorithm_gives_the_same_values(case):
    forest, X = fitted(case, plain=True), new_rows(plain=True)[-10:]
    explainer = shap.TreeExplainer(forest)
    values, expected_value = explainer.shap_values(X), explainer.expected_value
    assert_allclose(explainer.shap_values(X, tree_limit=-1), values, atol=1e-9)
    interactions = explainer.shap_interaction_values(X[:3], tree_limit=-1)
    assert_allclose(explainer.shap_interaction_values(X[:3]), interactions, atol=1e-9)
    assert_allclose(explainer.expected_value, expected_value, atol=1e-9)
    assert_adds_up(explainer(X, approximate=True), forest, X)


@every_case
@both_explainers
def test_background_data_gives_the_values_of_the_definition(case, explain):
    forest, X = fitted(case, plain=True), new_rows(plain=True)
    background, row = X[390:415], X[-3:-2]
    assert row.isna().any(axis=None)
    explainer = explain(forest, background)
    explanation, expected = explainer(row), shapley_values(forest, row, background)
    assert_allclose(explanation.values.reshape(expected.shape), expected, atol=1e-11)
    assert_adds_up(explanation, forest, row)
    assert_allclose(explainer.shap_values(row, tree_limit=-1), explanation.values, atol=1e-5)


@both_explainers
def test_categories_take_a_background_and_have_interactions(explain):
    forest, X = fitted("classes"), new_rows()[-150:]
    sampled = shap.utils.sample(X, 100)  # as shap does with any more rows
    explanation = explain(forest, X)(X[:5])
    assert_array_equal(explanation.values, forest.shap_values(X[:5], background=sampled))
    assert_adds_up(explanation, forest, X[:5])
    found = explain(forest)(X[:5], interactions=True).values
    assert_array_equal(found, forest.shap_interaction_values(X[:5]))


def test_path_dependent_values_weigh_the_nodes_by_a_background():
    X = np.random.default_rng(0).normal(size=(80, 3)).astype(np.float32)
    forest = RandomForestRegressor(2, max_depth=2, random_state=0).fit(X, X[:, 0] * X[:, 1])
    ours, theirs = (
        shap.TreeExplainer(one, X, feature_perturbation="tree_path_dependent").shap_values(X[:4])
        for one in (forest, forest.to_sklearn())
    )
    assert_allclose(ours, theirs, atol=1e-12)


@both_explainers
def test_dates_and_long_keys_are_read_as_the_forest_reads_them(explain):
    rng = np.random.default_rng(0)
    days, keys = rng.integers(900, size=(2, 200))
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "key": 2**60 + keys})
    forest = RandomForestRegressor(5, random_state=0).fit(X, days * keys / 1e5)
    explainer = explain(forest)
    assert_allclose(
        explainer(X, interactions=True).values.sum(axis=2), explainer(X).values, atol=1e-9
    )
    found = explain(forest, X[:20])(X[-1:]).values
    assert_allclose(found.T, shapley_values(forest, X[-1:], X[:20]), atol=1e-11)


def test_weights_count_as_they_do_in_scikit_learn():
    X = new_rows(plain=True)
    weights = np.arange(len(X)) % 4 / 2
    forest = RandomForestClassifier(5, random_state=0).fit(X, X["size"] > X["âge"], weights)
    ours, theirs = (shap.Explainer(one)(X[:20]) for one in (forest, forest.to_sklearn()))
    assert_allclose(ours.values, theirs.values, atol=1e-12)
    assert_allclose(ours.base_values, theirs.base_values)


def test_thresholds_finer_than_float32_are_kept_or_refused():
    X = pd.DataFrame({"day": 20180131.0 + np.arange(4), "other": 0.0})
    forest = RandomForestRegressor(1, bootstrap=False).fit(X, [0, 1, 2, 3])
    interactions = shap.TreeExplainer(forest).shap_interaction_values(X)
    assert_allclose(interactions[:, 0, 0], [-1.5, -0.5, 0.5, 1.5])
    assert_allclose(shap.Explainer(forest, X)(X).values[:, 0], [-1.5, -0.5, 0.5, 1.5])
    with pytest.raises(ExportError, match=r"'day' .*float32.*forest\.shap_values"):
        shap.Explainer(forest, X, model_output="log_loss")


@pytest.mark.parametrize("pair", [(0.1, 0.2), (-3.0, -1.0), (1.0, 1 + 2.0**-23)])
def test_background_rows_beside_a_threshold_keep_their_side(pair):
    forest = RandomForestRegressor(1, bootstrap=False).fit(np.array(pair)[:, None], [0, 1])
    threshold = forest[0].tree_.threshold[0]
    X = np.array([[threshold], [np.nextafter(threshold, 9)]])
    for tree_limit in (None, -1):
        found = shap.Explainer(forest, X).shap_values(X, tree_limit=tree_limit)
        assert_allclose(found, [[-0.5], [0.5]])


@both_explainers
def test_what_shap_would_get_wrong_is_refused(explain):
    forest, X = fitted("classes"), new_rows()[:20]
    with pytest.raises(ExportError, match=r"holds categories.*forest\.shap_values"):
        explain(forest, X, model_output="log_loss")
    with pytest.raises(ExportError, match=r"holds categories.*forest\.shap_values"):
        explain(forest).shap_interaction_values(X, tree_limit=1)
    with pytest.raises(ValueError, match=r"X\[forest.feature_names_in_\]"):
        explain(forest)(X[X.columns[::-1]])
    with pytest.raises(NotFittedError):
        explain(RandomForestRegressor())

    forest, X = fitted("classes", plain=True), new_rows(plain=True)[:20]
    with pytest.raises(ValueError, match=r"X\[forest.feature_names_in_\]"):
        explain(forest, X[X.columns[::-1]])
    with pytest.raises(ExportError, match="no interactions against background"):
        explain(forest, X).shap_interaction_values(X)
    with pytest.raises(NotImplementedError, match="log_loss"):
        explain(forest, X, model_output="log_loss").shap_values(X, np.zeros(20))


def test_a_tree_with_more_nodes_than_shap_can_number_is_refused():
    X = np.arange(2**14 + 1.0)[:, None]
    largest = RandomForestRegressor(1, bootstrap=False).fit(X[1:], X[1:, 0])
    assert_allclose(shap.Explainer(largest, X[1:2]).shap_values(X[-2:], None, -1), X[-2:] - 1)
    explainer = shap.Explainer(RandomForestRegressor(1, bootstrap=False).fit(X, X[:, 0]), X[:1])
    assert_allclose(explainer(X[-2:]).values, X[-2:])
    with pytest.raises(ExportError, match=r"32,769 nodes.*forest\.shap_values"):
        explainer.shap_values(X[-2:], tree_limit=-1)


def test_the_loss_of_a_regressor_and_the_probabilities_of_a_classifier():
    forest, X = fitted("amounts", plain=True), new_rows(plain=True)[:20]
    explainer = shap.TreeExplainer(forest, X, model_output="log_loss")
    totals = explainer.shap_values(X, np.ones(20)).sum(axis=1) + explainer.expected_value(1)
    assert_allclose(totals, (forest.predict(X) - 1) ** 2, atol=1e-4)
    forest = fitted("smoothed", plain=True)
    assert_adds_up(shap.Explainer(forest, X, model_output="probability")(X), forest, X, 1e-5)


def test_one_row_and_other_tables():
    forest, X = fitted("amounts"), new_rows()[:5]
    explainer = shap.TreeExplainer(forest)
    assert_array_equal(explainer.shap_values(X.iloc[2]), forest.shap_values(X[2:3])[0])
    forest, X = fitted("classes", plain=True), new_rows(plain=True)[:5]
    for explainer in (shap.Explainer(forest), shap.Explainer(forest, X)):
        expected = explainer.shap_values(X)
        assert_allclose(explainer.shap_values(X.to_numpy()[2]), expected[2], atol=1e-12)
        explanation = explainer(pl.from_pandas(X))
        assert_array_equal(explanation.values, expected)
        assert_array_equal(explanation[:, "full"].data, X["full"])


def test_rows_on_a_gpu_give_values_that_shap_can_plot(cuda):
    import cupy

    X = np.random.default_rng(0).normal(size=(30, 2))
    forest = RandomForestRegressor(2, device=cuda).fit(X, X[:, 0])
    explanation = shap.Explainer(forest)(cupy.asarray(X))
    assert_adds_up(explanation, forest, X)
    assert_array_equal(explanation.data, X, strict=True)


def test_an_explainer_outlives_a_refit_and_a_pickle():
    forest, X = fit("amounts", plain=True), new_rows(plain=True)[:5]
    explainer, expected = shap.Explainer(forest), forest.shap_values(X)
    forest.fit(X, np.zeros(5))
    for one in (explainer, pickle.loads(pickle.dumps(explainer))):
        assert isinstance(one, shap.TreeExplainer)
        assert_array_equal(one.shap_values(X), expected)
        assert_allclose(one.shap_interaction_values(X).sum(axis=2), expected, atol=1e-9)


def test_shap_plots_a_raw_table():
    from matplotlib import pyplot

    explanation = shap.Explainer(fitted("amounts"))(new_rows()[:30])
    for plot, shown in [(shap.plots.beeswarm, explanation), (shap.plots.waterfall, explanation[0])]:
        labels = plot(shown, show=False).get_figure().axes[0].get_yticklabels()
        assert any("colour" in label.get_text() for label in labels)
        pyplot.close("all")


@both_explainers
def test_other_models_are_left_to_shap(explain):
    theirs = sklearn.ensemble.RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    assert type(explain(theirs)) is shap.TreeExplainer

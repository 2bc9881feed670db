"""Drawing whole groups, and drawing without replacement."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate

import gpuforest
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from tests.estimators.problems import amounts, classes

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

GROUPS = np.random.default_rng(0).integers(12, size=60)
SUBSAMPLE = {"bootstrap": False, "max_samples": 0.6}


def counts_of(forest, n_rows):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in forest.estimators_samples_])


def patients(n_patients, seed):
    """Each has five visits that look alike, and an offset in y that no column explains."""
    rng = np.random.default_rng(seed)
    patient = np.arange(5 * n_patients) % n_patients
    X = rng.normal(size=(n_patients, 4))[patient] + rng.normal(0, 0.02, (len(patient), 4))
    y = X[:, 0] + rng.normal(size=n_patients)[patient] + rng.normal(0, 0.1, len(patient))
    return X, y, patient


@pytest.mark.parametrize("settings", [{}, SUBSAMPLE], ids=str)
def test_scores_and_intervals_hold_for_new_groups(settings):
    (X, y, patient), (new_X, new_y, _) = patients(2000, 0), patients(2000, 1)
    forest = QuantileForestRegressor(60, oob_score=True, random_state=0, **settings)
    assert forest.fit(X, y).oob_score_ > 0.9
    forest.fit(X, y, groups=patient)
    assert forest.oob_score_ == pytest.approx(forest.score(new_X, new_y), abs=0.08)
    low, high = forest.predict_interval(new_X, 0.8).T
    assert np.mean((low <= new_y) & (new_y <= high)) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "n_draws"), [({}, 12), ({"max_samples": 5}, 5), (SUBSAMPLE, 7)]
)
def test_a_tree_draws_whole_groups(settings, n_draws):
    forest = RandomForestRegressor(20, random_state=0, **settings)
    counts = counts_of(forest.fit(*amounts(60), groups=GROUPS), 60)
    by_group = counts[:, np.unique(GROUPS, return_index=True)[1]]
    assert_array_equal(counts, by_group[:, GROUPS])
    assert_array_equal(by_group.sum(axis=1), n_draws)
    assert_array_equal([tree.tree_.weighted_n_node_samples[0] for tree in forest], counts.sum(1))


@pytest.mark.parametrize(
    "spell",
    [
        lambda g: (g * -0.5).tolist(),
        lambda g: g.astype(str),
        lambda g: g.astype("M8[D]"),
        lambda g: g[:, None],
        lambda g: [("site", i) if i % 2 else i for i in g],
        lambda g: pd.Series(g.astype(str), index=np.arange(60)[::-1], dtype="category"),
        lambda g: pd.DataFrame({"id": g.astype(str)}),
        lambda g: pd.MultiIndex.from_arrays([g // 3, g % 3]),
        lambda g: pd.array(g + 2**60, "Int64"),
        lambda g: pl.Series(g.astype(str)).cast(pl.Categorical),
        lambda g: pa.chunked_array([g[:9].astype(str), g[9:].astype(str)]),
    ],
)
def test_the_labels_type_changes_nothing(spell):
    X, y = amounts(60)
    forest = RandomForestRegressor(3, random_state=0)
    expected = forest.fit(X, y, groups=GROUPS).predict(X)
    assert_array_equal(forest.fit(X, y, groups=spell(GROUPS)).predict(X), expected)


@pytest.mark.parametrize("settings", [{}, SUBSAMPLE], ids=str)
def test_groups_of_one_row_change_nothing(settings):
    (X, y), weights = classes(60), np.arange(60) % 4
    forest = RandomForestClassifier(5, class_weight="balanced", random_state=0, **settings)
    expected = forest.fit(X, y, weights).predict_proba(X)
    assert_array_equal(forest.fit(X, y, weights, groups=range(60)).predict_proba(X), expected)


@pytest.mark.parametrize("settings", [{}, SUBSAMPLE], ids=str)
@pytest.mark.parametrize("groups", [None, np.arange(600) // 3])
def test_weights_count_in_full(settings, groups):
    X, y = np.zeros((600, 1)), np.arange(600) % 2
    forest = QuantileForestRegressor(50, random_state=0, **settings)
    forest.fit(X, y, np.where(y, 4, 1) if settings else np.where(y, 1, 0.25), groups=groups)
    assert forest.predict(X[:1]) == pytest.approx(0.8, abs=0.01)
    assert_array_equal(forest.predict_quantiles(X[:1], [0.18, 0.22]), [[0, 1]])
    balanced = RandomForestClassifier(3, class_weight="balanced_subsample", **settings)
    assert_allclose(balanced.fit(X, y, 1 + 3 * y, groups=groups).predict_proba(X[:1]), 0.5)


@pytest.mark.parametrize(
    ("settings", "groups"),
    [({}, GROUPS), (SUBSAMPLE, None), (SUBSAMPLE | {"class_weight": "balanced_subsample"}, GROUPS)],
)
def test_engines_grow_the_same_trees(cuda, settings, groups):
    import cupy as cp

    (X, y), weights = classes(60), np.arange(60) % 4 / 3
    forest = RandomForestClassifier(3, oob_score=True, random_state=0, device="cpu", **settings)
    forest.fit(X, y, weights, groups=groups)
    expected = forest.predict_proba(X), forest.oob_decision_function_, forest.oob_curve_
    on_device = None if groups is None else cp.asarray(groups)
    forest.set_params(device=cuda).fit(X, y, weights, groups=on_device)
    found = forest.predict_proba(X), forest.oob_decision_function_, forest.oob_curve_
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("settings", [{}, SUBSAMPLE], ids=str)
def test_a_saved_forest_grows_on_as_if_at_once(settings, tmp_path):
    (X, y), weights = amounts(60), np.arange(60) % 4
    forest = RandomForestRegressor(9, oob_score=True, random_state=0, **settings)
    expected = forest.fit(X, y, weights, groups=GROUPS).oob_prediction_
    forest.set_params(n_estimators=4, warm_start=False).fit(X, y, weights, groups=GROUPS)
    forest.save(tmp_path / "forest.gpf")
    for opened in gpuforest.load(tmp_path / "forest.gpf"), pickle.loads(pickle.dumps(forest)):
        opened.set_params(n_estimators=9, warm_start=True).fit(X, y, weights, groups=GROUPS)
        assert_array_equal(opened.oob_prediction_, expected)


def test_groups_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        forest = RandomForestRegressor(2, max_samples=1).set_fit_request(groups=True)
        options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
        found = cross_validate(forest, *amounts(60), params={"groups": GROUPS}, **options)
    groups = GROUPS[found["indices"]["train"][0]]
    rows = found["estimator"][0].estimators_samples_[0]
    assert_array_equal(rows, np.flatnonzero(groups == groups[rows[0]]))


@pytest.mark.parametrize("n_rows", [5, 37])
def test_a_subsample_takes_every_pair_of_rows_as_often(n_rows):
    n_draws = n_rows * 2 // 3
    forest = RandomForestRegressor(4000, bootstrap=False, max_samples=n_draws, max_depth=1)
    counts = counts_of(forest.set_params(random_state=0).fit(*amounts(n_rows)), n_rows)
    assert counts.max() == 1
    assert_array_equal(counts.sum(axis=1), n_draws)
    expected = np.full((n_rows, n_rows), n_draws * (n_draws - 1) / (n_rows * (n_rows - 1)))
    np.fill_diagonal(expected, n_draws / n_rows)
    assert_allclose(counts.T @ counts / 4000, expected, atol=0.04)


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({}, GROUPS[1:], r"groups has shape \(59,\)"),
        ({}, "patient", "one label per row"),
        ({}, [[i] for i in GROUPS], "one label per row"),
        ({}, np.where(np.arange(60) == 7, np.nan, GROUPS), "no label in row 7"),
        ({}, ["a", None] * 30, "no label in row 1"),
        ({}, pd.array(["a", None] * 30, "string"), "no label in row 1"),
        ({}, pl.Series([1, None] * 30), "no label in row 1"),
        ({"max_samples": 2**29}, GROUPS, "more rows than the limit"),
        ({"bootstrap": False, "max_samples": 13}, GROUPS, "more than the 12 groups"),
        ({"bootstrap": False, "max_samples": 1.5}, None, "more than the 60 rows"),
    ],
)
def test_bad_draws_are_refused(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(2, **settings).fit(*amounts(60), groups=groups)

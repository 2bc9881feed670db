"""Isolation forests score as the paper defines it, on any table and any engine."""

import copy
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import chisquare, kstest
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import IsolationForest
from gpuforest.training.isolation import fitting, growing
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS

X = np.random.default_rng(0).normal(size=(600, 4))
HOLES = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
COLOURS = np.resize(["red", "green", "blue"], len(X))
TABLE = pd.DataFrame({"x": HOLES[:, 0], "colour": COLOURS, "y": X[:, 1]})
TABLE.loc[:1, "colour"] = "teal", None


def forest(n_estimators=20, **params):
    return IsolationForest(n_estimators, **{"random_state": 0, **params})


def usual(n):
    return 2 * (math.log(n - 1) + np.euler_gamma - (n - 1) / n) if n > 2 else n - 1


@pytest.mark.parametrize(
    "params", [{}, {"max_samples": 9}, {"max_features": 2}, {"bootstrap": True}], ids=str
)
def test_a_score_follows_from_the_paths_and_the_samples_left_at_their_ends(params):
    fitted, lengths, rows = forest(**params).fit(X), [], X.astype(np.float32)
    drawn = fitted.estimators_samples_, fitted.estimators_features_
    for tree, samples, features in zip(fitted, *drawn, strict=True):
        assert len(samples) == fitted.max_samples_
        assert len(set(features)) == tree.n_features_in_ == params.get("max_features", 4)
        leaves, seen = tree.apply(rows[:, features]), rows[:, features]
        left = [usual(np.count_nonzero(leaves[samples] == leaf)) for leaf in leaves]
        lengths.append(tree.decision_path(seen).toarray().sum(axis=1) - 1 + left)
    wanted = -(2 ** -(np.mean(lengths, axis=0) / usual(fitted.max_samples_)))
    assert_allclose(fitted.score_samples(rows), wanted, rtol=1e-13)


def test_a_cut_is_uniform_between_the_extremes_of_a_random_column():
    roots = [tree.tree_ for tree in forest(300).fit(X[:20, :2])]
    columns = np.array([root.feature[0] for root in roots])
    cuts = np.array([root.threshold[0] for root in roots]) - X[:20].min(axis=0)[columns]
    assert kstest(cuts / np.ptp(X[:20], axis=0)[columns], "uniform").pvalue > 0.01
    assert chisquare(np.bincount(columns)).pvalue > 0.01


def test_trees_see_all_columns_equally_often():
    seen = forest(1000, max_features=1).fit(X[:2, :2]).estimators_features_
    assert chisquare(np.bincount(np.ravel(seen))).pvalue > 0.01


def test_the_scores_are_scikit_learns_but_for_chance():
    theirs = sklearn.ensemble.IsolationForest(n_estimators=300, random_state=0).fit(X)
    gaps = forest(2000).fit(X).score_samples(X) - theirs.score_samples(X)
    assert abs(gaps.mean()) < 0.003
    assert np.abs(gaps).max() < 0.03


def test_gathering_the_drawn_rows_changes_no_tree(monkeypatch):
    weights = np.arange(len(X)) % 3
    whole = [forest().fit(TABLE, sample_weight=one).score_samples(TABLE) for one in (None, weights)]
    monkeypatch.setattr(growing, "_WHOLE_SAMPLES", 0)
    monkeypatch.setattr(growing, "_BATCH_CELLS", 3000)
    for one, wanted in zip((None, weights), whole, strict=True):
        assert_array_equal(forest().fit(TABLE, sample_weight=one).score_samples(TABLE), wanted)


def test_a_sparse_table_with_categories_gives_the_dense_ones_forest():
    dense = np.c_[HOLES * (X > 0), np.arange(len(X)) % 7 // 3]
    before, make = dense.copy(), lambda: forest(categorical_features=[4])
    wanted = make().fit(dense).score_samples(dense)
    assert_array_equal(make().fit(sparse.csc_array(dense)).score_samples(dense), wanted)
    assert_array_equal(dense, before)


def test_a_wide_sparse_table_gets_the_dense_ones_scores(device):
    wide = sparse.csr_array(np.random.default_rng(0).normal(size=(70, 300)).clip(1.5) - 1.5)
    fitted = forest(device="cpu").fit(wide)
    wanted = forest(device="cpu").fit(wide.toarray()).score_samples(wide.toarray())
    assert_array_equal(fitted.set_params(device=device).score_samples(wide), wanted)


@pytest.mark.parametrize("common", [COLOURS, "red"], ids=["three", "one"])
def test_a_rare_or_unknown_category_is_unusual(common):
    table = pd.DataFrame(np.tile(X, (20, 1))).assign(colour=np.resize(common, 20 * len(X)))
    table.columns, table.loc[0, "colour"] = [*"abcd", "colour"], "teal"
    rows = table[:4].assign(a=0, b=0, c=0, d=0, colour=["red", "teal", "mauve", None])
    fitted = forest(100).fit(table)
    assert fitted.predict(rows).tolist() == [1, -1, -1, -1]
    assert fitted.explain(rows)[1:].argmin(axis=1).tolist() == [4, 4, 4]


def test_equally_common_categories_are_told_apart():
    kinds = np.resize([0, 1], len(X))
    table = pd.DataFrame({"kind": np.array(["a", "b"])[kinds], "size": 10 * kinds + X[:, 0]})
    rows = pd.DataFrame({"kind": list("abab"), "size": [0, 10, 10, 0]})
    scores = forest(100).fit(table).score_samples(rows)
    assert scores[:2].min() > scores[2:].max() + 0.1


def test_a_column_of_identifiers_makes_no_new_row_unusual():
    table = pd.DataFrame({"x": X[:, 0], "id": [f"row {i}" for i in range(len(X))]})
    fitted = forest().fit(table[:300])
    assert_array_equal(
        fitted.score_samples(table[300:]), fitted.score_samples(table[300:].assign(id="row 0"))
    )


def test_a_common_missing_category_is_usual():
    table = pd.DataFrame({"x": X[:, 0], "note": ["a"] * 20 + [None] * (len(X) - 20)})
    missing, noted = forest().fit(table).score_samples(table[:2].assign(x=0, note=[None, "a"]))
    assert missing > noted + 0.1


@pytest.mark.parametrize("n_copies", [1, 20])
def test_a_missing_number_is_not_unusual_and_hides_no_other(n_copies):
    table = np.tile(np.c_[X, np.full(len(X), np.nan)], (n_copies, 1))
    table[::50, 0], table[np.arange(len(table)) % 7 > 0, 1] = np.nan, np.nan
    before, rows = table.copy(), np.zeros((5, 5))
    rows[[1, 2, 3, 3, 4], [0, 1, 0, 2, 1]] = np.nan, np.nan, np.nan, 4, 4
    usual, *holed, far, far_and_seldom_known = forest(100).fit(table).score_samples(rows)
    assert_allclose(holed, usual, atol=0.01)
    assert max(far, far_and_seldom_known) < usual - 0.08
    assert_array_equal(table, before)


def test_weights_set_the_chance_of_being_drawn():
    weights = np.resize([0, 1, 3], len(X))
    drawn = np.concatenate(forest(50).fit(X, sample_weight=weights).estimators_samples_)
    assert_allclose(np.bincount(drawn % 3) / len(drawn), [0, 0.25, 0.75], atol=0.015)
    kept = forest().fit(X, sample_weight=2.0 * (weights > 0))
    assert_array_equal(kept.score_samples(X), forest().fit(X[weights > 0]).score_samples(X))


@pytest.mark.parametrize("table", [TABLE, sparse.csc_matrix(X), sparse.csr_array(X)])
def test_contamination_sets_the_share_of_outliers(table):
    assert np.count_nonzero(forest(contamination=0.05).fit_predict(table) == -1) == 30


def test_a_warm_start_gives_the_forest_of_one_fit():
    grown = forest(7, warm_start=True, max_features=2).fit(TABLE)
    grown.set_params(n_estimators=20).fit(TABLE)
    wanted = forest(max_features=2).fit(TABLE).score_samples(TABLE)
    assert_array_equal(grown.score_samples(TABLE), wanted)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert grown.set_params(contamination=0.1).fit(TABLE).offset_ == np.quantile(wanted, 0.1)


def mean_length(tree, row, known, node=0):
    """Follow the row where its column is known, and else both sides by their shares."""
    sides = [tree.children_left[node], tree.children_right[node]]
    if sides[0] < 0:
        return tree.value[node, 0, 0]
    if tree.feature[node] in known:
        return mean_length(
            tree, row, known, sides[int(row[tree.feature[node]] > tree.threshold[node])]
        )
    lengths = [mean_length(tree, row, known, side) for side in sides]
    return np.average(lengths, weights=tree.weighted_n_node_samples[sides])


def test_an_explanation_is_of_shapley_values_and_adds_up_to_the_score():
    fitted, row, shapley = forest(3, max_samples=16).fit(X[:, :3]), [0.1, 3, -0.5], np.zeros(3)
    for order, tree in itertools.product(itertools.permutations(range(3)), fitted):
        shapley[list(order)] += np.diff([mean_length(tree.tree_, row, order[:k]) for k in range(4)])
    gap = fitted.score_samples([row]) - fitted.expected_score_
    assert_allclose(fitted.explain([row])[0], shapley / shapley.sum() * gap)
    assert not forest().fit(np.ones((9, 2))).explain([[1, 5]]).any()


def test_shap_explains_the_length_of_a_path_as_it_does_for_scikit_learn():
    import shap

    fitted = forest().fit(TABLE)
    found = shap.Explainer(fitted)(TABLE[:5])
    lengths = found.base_values + found.values.sum(axis=1)
    assert_allclose(-(2 ** -(lengths / usual(256))), fitted.score_samples(TABLE[:5]))


def test_a_gpu_grows_the_same_forest_and_gives_the_same_scores(cuda):
    import cupy

    rows = np.c_[HOLES[:, :2], np.arange(len(X)) % 7 // 3]
    params = {"max_samples": 16, "max_features": 2, "contamination": 0.1}
    wanted = forest(3, categorical_features=[2], device="cpu", **params).fit(rows)
    for device, given in itertools.product((cuda, "cpu"), (rows, cupy.asarray(rows))):
        found = copy.copy(wanted).set_params(device=device).fit(given)
        assert found.device_.startswith(device)
        assert_array_equal(
            cupy.asnumpy(found.decision_function(given)), wanted.decision_function(rows)
        )
    found.set_params(device=cuda)
    assert_array_equal(found.predict(given[:9]).get(), wanted.predict(rows[:9]))
    assert_allclose(found.explain(given[:9]).get(), wanted.explain(rows[:9]), atol=1e-12)


def test_a_file_and_a_pickle_keep_the_forest_and_can_grow_on(tmp_path):
    fitted = forest(5, contamination=0.1, max_features=2, warm_start=True).fit(TABLE)
    fitted.save(tmp_path / "forest.gpf")
    wanted = forest(contamination=0.1, max_features=2).fit(TABLE).decision_function(TABLE)
    for again in gpuforest.load(tmp_path / "forest.gpf"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(again.decision_function(TABLE), fitted.decision_function(TABLE))
        assert_array_equal(again.estimators_samples_, fitted.estimators_samples_)
        again.set_params(n_estimators=20).fit(TABLE)
        assert_array_equal(again.decision_function(TABLE), wanted)


def test_a_file_that_orders_a_numeric_column_is_refused(tmp_path):
    fitted = forest(2).fit(TABLE)
    fitted._model = fitted._model._replace(by_count=(0,))
    fitted.save(tmp_path / "forest.gpf")
    with pytest.raises(gpuforest.ModelFileError, match="by_count"):
        gpuforest.load(tmp_path / "forest.gpf")


def test_an_interrupted_fit_leaves_the_earlier_one(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fitted = forest(contamination=0.1).fit(TABLE)
    wanted = fitted.decision_function(TABLE)
    monkeypatch.setattr(fitting, "grow_isolating", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(X)
    assert_array_equal(fitted.decision_function(TABLE), wanted)


def test_progress_is_shown(capsys):
    forest(verbose=1).fit(X)
    assert "20/20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"max_features": 5}, {}, "only 4 features"),
        ({"contamination": 0.6}, {}, "contamination"),
        ({}, {"sample_weight": [1, 2]}, "there are 600 rows"),
        ({}, {"X": np.where(X < 3, X, np.inf)}, "holds infinity"),
    ],
)
def test_bad_input_is_refused(params, data, message):
    with pytest.raises(ValueError, match=message):
        forest(**params).fit(**{"X": X, **data})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    check_estimator(IsolationForest(10), expected_failed_checks=BOOTSTRAP_FAILS)

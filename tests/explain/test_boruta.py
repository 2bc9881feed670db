"""BorutaSelector: its shadows, its tests, its false positives and its conventions."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import binomtest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import (
    BorutaSelector,
    OOBFeatureSelector,
    RandomForestClassifier,
    RandomForestRegressor,
    plot,
)
from gpuforest.explain.boruta import gains, shadows
from gpuforest.inputs import Table

pytestmark = pytest.mark.filterwarnings("ignore:No feature is confirmed")


def selector(n_trees=30, kind=RandomForestRegressor, seed=0, **settings):
    return BorutaSelector(kind(n_trees, max_depth=5), random_state=seed, **settings)


def raw_table(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "noise": rng.random(n_rows),
            "flag": rng.choice(["no", "yes"], n_rows),
            "blank": None,
            "shop": rng.choice([*"abcdefghijkl"], n_rows),
            "street": rng.choice([f"s{i}" for i in range(40)], n_rows),
            "day": pd.date_range("2020-01-01", periods=n_rows),
        }
    )
    y = 2 * (X["flag"] == "yes") + 2 * X["shop"].isin([*"aeiklb"]) + np.arange(n_rows) / 100
    return X.mask(rng.random(X.shape) < 0.05), y + rng.normal(size=n_rows)


def test_the_true_features_are_confirmed_by_the_binomial_test():
    X, y = make_classification(500, 25, n_informative=4, shuffle=False, random_state=1)
    fitted = selector(50, RandomForestClassifier, max_iter=30).fit(X, y)
    assert_array_equal(fitted.get_support(indices=True), range(6))
    for decision, scores in zip(fitted.decision_, fitted.importance_history_.T, strict=True):
        hits, expected = np.cumsum(scores > fitted.shadow_history_).tolist(), "tentative"
        for n in range(8, fitted.n_iter_ + 1):
            if binomtest(hits[n - 1], n).pvalue / 2 <= 0.05 / n:
                expected = "confirmed" if 2 * hits[n - 1] > n else "rejected"
                break
        assert decision == expected
        assert np.isfinite(scores).sum() == (n if decision == "rejected" else fitted.n_iter_)
    assert set(fitted.ranking_[:6]) == {1}
    rejected = np.sort(fitted.ranking_[fitted.decision_ == "rejected"])
    assert_array_equal(rejected, 3 + np.arange(len(rejected)))


def test_noise_is_confirmed_no_more_often_than_alpha():
    """The plain test would confirm a feature in about half of these tables."""
    rng, n_wrong = np.random.default_rng(0), 0
    for seed in range(60):
        X, y = rng.normal(size=(100, 15)), rng.normal(size=100)
        n_wrong += selector(20, seed=seed).fit(X, y).support_.any()
    assert n_wrong <= 5


def test_many_values_give_a_useless_feature_no_advantage():
    rng, found = np.random.default_rng(0), []
    for seed in range(12):
        X = np.column_stack([rng.integers(2, size=(300, 14)), rng.random(300)])
        y = 2 * X[:, 0] + 0.7 * X[:, 1] + rng.normal(size=300)
        forest = RandomForestRegressor(20, min_samples_leaf=2)
        found.append(BorutaSelector(forest, max_iter=20, random_state=seed).fit(X, y).support_)
    assert np.sum(found, axis=0)[1] >= 10
    assert np.sum(found, axis=0)[-1] <= 2


def test_a_feature_is_not_confirmed_for_telling_groups_or_copies_apart():
    rng, groups = np.random.default_rng(0), np.arange(600) // 15
    X = rng.normal(size=(40, 8))[groups]
    y = (3 * X[::15, 0] + rng.normal(size=40))[groups]
    assert selector().fit(X, y).get_support(indices=True).tolist() == [0]
    y += rng.normal(0, 0.1, 600)
    X += rng.normal(0, 0.001, X.shape)
    assert selector().fit(X, y).support_.sum() > 3
    assert selector().fit(X, y, groups=groups).get_support(indices=True).tolist() == [0]


def test_shadows_are_new_shuffles_of_a_table_that_is_ranked_once(monkeypatch):
    (X, y), seen, ranked = make_friedman1(50, 5, random_state=0), [], []
    X[:3, 1], weights = np.nan, np.arange(50) % 5
    run_plan, encode = shadows.run_plan, Table.encode
    monkeypatch.setattr(Table, "encode", lambda *given: ranked.append(1) or encode(*given))
    monkeypatch.setattr(
        shadows,
        "run_plan",
        lambda plan, *a, **k: seen.append(plan.rows.X) or run_plan(plan, *a, **k),
    )
    selector(3, max_iter=8).fit(X, y, weights)
    X = X[weights > 0]
    assert len(ranked) == 1
    for wide in seen:
        assert_array_equal(wide[:, :5], X)
        assert_array_equal(np.sort(wide, axis=0), np.tile(np.sort(X, axis=0), 3))
    assert np.mean(seen[0][:, 5:] == seen[1][:, 5:]) < 0.1
    assert np.mean(seen[0][:, 5:10] == seen[0][:, 10:15]) < 0.3


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("batch_leaves", [1, 100, 2**15])
def test_gains_are_those_of_scikit_learns_trees(kind, batch_leaves, monkeypatch):
    monkeypatch.setattr("gpuforest.explain.impurity._HOST_LEAVES", batch_leaves)
    X, y = make_friedman1(60, 5, random_state=0)
    forest = kind(7, min_samples_leaf=2, random_state=0).fit(X.astype(np.float32), y // 6)
    total = sum(one.tree_.compute_feature_importances(False) for one in forest.estimators_)
    assert_allclose(gains.gain_shares(forest._model, 2), total / total.sum(), rtol=1e-5)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_raw_table_in_a_pipeline(output, capsys):
    X, y = raw_table()
    pipeline = make_pipeline(selector(verbose=1), RandomForestRegressor(10, random_state=0))
    pipeline.set_output(transform=output).fit(X, y)
    assert pipeline[0].get_feature_names_out().tolist() == ["flag", "shop", "day"]
    pd.testing.assert_frame_equal(pipeline[0].transform(X[X.columns[::-1]]), X.iloc[:, [1, 3, 5]])
    assert pipeline.score(X, y) > 0.8
    assert "Selecting" in capsys.readouterr().err


def test_any_kind_of_table_gives_the_same_rounds():
    X, y = raw_table(100)
    del X["blank"]
    expected = selector(5).fit(X, y).importance_history_
    assert_array_equal(selector(5).fit(pl.from_pandas(X), y).importance_history_, expected)
    X, y = make_friedman1(100, 6, random_state=0)
    X[X < 0.5] = 0
    expected = selector(5).fit(X, y).importance_history_
    assert_array_equal(selector(5).fit(sparse.csr_array(X), y).importance_history_, expected)


def test_both_engines_give_the_same_bits(cuda):
    import cupy as cp

    X, y = make_friedman1(24, 5, random_state=0)
    forest, groups = RandomForestRegressor(2, max_depth=2, random_state=0), np.arange(24) // 2
    for given in {}, {"groups": groups}:
        fits = [
            BorutaSelector(forest, alpha=0.25, max_iter=6).fit(move(X), move(y), **given)
            for move in (np.asarray, cp.asarray)
        ]
        assert [one.device_ for one in fits] == ["cpu", "cuda:0"]
        assert_array_equal(*(one.importance_history_ for one in fits))
    assert_array_equal(fits[1].transform(cp.asarray(X)).get(), fits[0].transform(X))


def test_tentative_features_can_be_kept_and_an_empty_choice_warns():
    X, y = make_friedman1(100, 10, random_state=0)
    fitted = selector(10, max_iter=8, keep_tentative=True).fit(X, y)
    assert "tentative" in fitted.decision_
    assert_array_equal(fitted.support_, fitted.decision_ != "rejected")
    with pytest.warns(UserWarning, match="No feature is confirmed"):
        assert selector(3).fit_transform(pd.DataFrame(X), np.ones(100)).shape == (100, 0)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (BorutaSelector(Ridge()), "'estimator' parameter"),
        (selector(alpha=0.5), "'alpha' parameter"),
        (selector(max_iter=7), "fewer than 8 rounds"),
        (selector(0), "'n_estimators' parameter"),
    ],
)
def test_bad_parameters_are_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        bad.fit(*make_friedman1(20, 5))


def test_an_interrupted_fit_leaves_the_earlier_one_whole(monkeypatch):
    fitted = selector(5).fit(*make_friedman1(100, 5, random_state=0))
    before = dict(vars(fitted))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(shadows, "gain_shares", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(*make_friedman1(100, 7))
    assert all(value is before[name] for name, value in vars(fitted).items())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    weights = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    excused = dict.fromkeys(weights, "A weight is not the same as repeating the row.")
    check_estimator(selector(2, max_iter=8), expected_failed_checks=excused)


@pytest.mark.parametrize("kind", [BorutaSelector, OOBFeatureSelector])
def test_selectors_are_saved_without_a_pickle(kind, tmp_path):
    X, y = raw_table(150)
    fitted = kind(RandomForestRegressor(30, max_depth=4, random_state=0)).fit(X, y)
    with warnings.catch_warnings(action="error"):
        fitted.save(tmp_path / "selector.gpf")
    for opened in gpuforest.load(tmp_path / "selector.gpf"), pickle.loads(pickle.dumps(fitted)):
        assert opened.estimator.get_params() == fitted.estimator.get_params()
        pd.testing.assert_frame_equal(chosen := opened.transform(X), fitted.transform(X))
        for name in (one for one in vars(fitted) if one.endswith("_") and one != "estimator_"):
            np.testing.assert_equal(getattr(opened, name), getattr(fitted, name))
        if kind is OOBFeatureSelector:
            assert_array_equal(*(one.estimator_.predict(chosen) for one in (opened, fitted)))


def test_the_plot_shows_each_features_quartiles_in_order():
    fitted = selector(10).fit(*raw_table())
    ax = plot.boruta(fitted, ax=Figure().add_subplot())
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert set(names[:3]) == {"flag", "shop", "day"}
    assert names[-2:] == ["blank", "best shadow"]
    scores = fitted.importance_history_[:, fitted.feature_names_in_ == names[0]]
    assert_allclose(ax.patches[0].get_bbox().intervalx, np.quantile(scores, [0.25, 0.75]))
    assert "top 2 of 6" in plot.boruta(fitted, max_columns=2, ax=Figure().add_subplot()).get_title()
    with pytest.raises(TypeError, match="fitted BorutaSelector"):
        plot.boruta(fitted.estimator)

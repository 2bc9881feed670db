"""Rows that were copied, and rows that are equal by chance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuforest
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.inputs import read_training
from gpuforest.training import copies
from gpuforest.training.drawing import seek_copies
from tests.explain.cases import grow_on_cpu

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def continuous(n_rows, rng):
    X = rng.normal(size=(n_rows, 4))
    return X, X[:, 0] + rng.normal(size=n_rows)


def survey(n_rows, rng):
    """Answers from 0 to 4 to eight questions, which chance seldom repeats."""
    X = rng.integers(5, size=(n_rows, 8)).astype(float)
    return X, np.rint(X[:, 0] + 2 * rng.normal(size=n_rows))


def few_values(n_rows, rng):
    X = rng.integers(4, size=(n_rows, 3)).astype(float)
    return X, X[:, 0] + rng.normal(size=n_rows)


def shops(n_rows, rng):
    X, y = continuous(n_rows, rng)
    shop = rng.integers(100, size=n_rows)
    return pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(
        shop=pd.Categorical(shop)
    ), y + shop % 3


def take(X, rows):
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def draws_copies_together(forest):
    return forest._model.facts.all_bags[-1].sampling.groups is not None


@pytest.mark.parametrize("make", [continuous, survey, few_values, shops])
@pytest.mark.parametrize("rows", [np.r_[:2000, :600], np.arange(6000) // 3], ids=["some", "all"])
def test_copies_flatter_neither_the_score_nor_the_intervals(make, rows):
    X, y = make(6000, np.random.default_rng(0))
    forest = QuantileForestRegressor(60, oob_score=True, random_state=0).fit(take(X, rows), y[rows])
    X, y = X[2000:], y[2000:]
    assert forest.oob_score_ == pytest.approx(forest.score(X, y), abs=0.07)
    low, high = forest.predict_interval(X, 0.8).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize(("n_values", "n_columns"), [(2, 4), (2, 10), (6, 4), (300, 1)])
def test_repeats_by_chance_are_not_held_out_together(n_values, n_columns, one_hot, noise):
    """Only a repeat can foretell a row's class, and new rows do repeat the old."""
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(2000, n_columns))
    y = rng.integers(2, size=[n_values] * n_columns)[tuple(X.T)] ^ (rng.random(2000) < noise)
    X = np.eye(n_values)[X].reshape(2000, -1) if one_hot else X
    forest = RandomForestClassifier(3, max_depth=2, oob_score=True, random_state=0).fit(X, y)
    assert not draws_copies_together(forest)


@pytest.mark.parametrize("filler", [np.nan, 0, -999, 99.9])
@pytest.mark.parametrize("n_columns", [1, 4])
@pytest.mark.parametrize("n_copies", [0, 400])
def test_every_tree_sees_a_common_row_of_fillers(filler, n_columns, n_copies):
    X, y = continuous(400, np.random.default_rng(0))
    rows = np.r_[:400, :n_copies]
    X, y = np.vstack([X[rows], np.full((40, 4), filler)])[:, :n_columns], np.r_[y[rows], [500] * 40]
    forest = RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, y)
    assert forest.predict(X[-1:]) == 500
    assert draws_copies_together(forest) == bool(n_copies)


def test_one_measured_row_that_was_copied_often_is_held_out_whole():
    (X, y), rows = continuous(400, np.random.default_rng(0)), np.r_[:400, [0] * 100]
    forest = RandomForestRegressor(20, oob_score=True, random_state=0).fit(X[rows], y[rows])
    assert {np.isin(np.arange(400, 500), drawn).mean() for drawn in forest.estimators_samples_} == {
        0,
        1,
    }


def test_a_discrete_table_that_was_stacked_keeps_its_own_repeats_apart():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 10))
    y = rng.integers(2, size=[2] * 10)[tuple(X.T)] ^ (rng.random(2000) < 0.1)
    forest = RandomForestClassifier(60, oob_score=True, random_state=0)
    once = forest.fit(X, y).oob_score_
    assert forest.fit(np.vstack([X, X]), np.r_[y, y]).oob_score_ == pytest.approx(once, abs=0.02)


def test_every_kind_of_table_has_the_same_copies(device, monkeypatch):
    X, y = continuous(40, np.random.default_rng(0))
    X[::3, 1], X[::4, 2], rows = np.nan, 0, np.r_[:40, :20]
    X, y, weights = X[rows], y[rows], np.arange(60) % 7
    X[40, 2] = -0.0
    forest = RandomForestRegressor(4, oob_score=True, random_state=0, device="cpu")
    expected = forest.fit(X, y, weights).oob_prediction_
    both = (weights[:20] > 0) & (weights[40:] > 0)
    assert_array_equal(expected[:20][both], expected[40:][both])
    tables = [sparse.csr_array(X), np.asfortranarray(X)]
    if device == "cuda":
        import cupy as cp

        tables = [cp.asarray(X)]
    for table in tables:
        found = forest.set_params(device=device).fit(table, y, weights).oob_prediction_
        assert_array_equal(found, expected)


@pytest.mark.parametrize("n_copies", [0, 400])
def test_a_part_of_a_large_table_clears_it_or_sends_for_the_whole(device, monkeypatch, n_copies):
    monkeypatch.setattr(copies, "_PART_ROWS", 500)
    rng, rows = np.random.default_rng(0), np.r_[:4000, :n_copies]
    X, y = rng.integers([5, 400, 50], size=(4000, 3))[rows], rng.integers(2, size=(4000, 1))[rows]
    searched, search = [], copies._search
    monkeypatch.setattr(
        copies, "_search", lambda *all: searched.append(len(all[3])) or search(*all)
    )
    if device == "cuda":
        import cupy as cp

        X = cp.asarray(X)
    labels = seek_copies(*read_training(X, None, None, 1), y, None).of_row
    assert searched[0] < 2000
    assert searched[1:] == [len(y)] * bool(n_copies)
    if n_copies:
        monkeypatch.setattr(copies, "_PART_ROWS", len(y))
        assert_array_equal(labels, seek_copies(*read_training(X, None, None, 1), y, None).of_row)
    assert (labels is not None) == bool(n_copies)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_copy_does_not_tell_a_column_of_ids_the_answer(bootstrap):
    rng = np.random.default_rng(0)
    (X, y), rows = continuous(4000, rng), np.arange(3000) // 3
    X[:, 3] = rng.integers(1000, size=4000)
    forest = RandomForestRegressor(40, max_features=0.75, bootstrap=bootstrap, random_state=0)
    without = forest.fit(X[rows, :3], y[rows]).score(X[1000:, :3], y[1000:])
    forest.set_params(categorical_features=[3]).fit(X[rows], y[rows])
    assert forest.score(X[1000:], y[1000:]) > without - 0.02


def test_importance_finds_the_copies_that_the_fit_did_not_seek(tmp_path):
    (X, y), rows = continuous(500, np.random.default_rng(0)), np.arange(1500) // 3
    X, y, options = X[rows], y[rows], {"oob": True, "random_state": 0}
    RandomForestRegressor(30, random_state=0).fit(X, y).save(tmp_path / "forest.gpf")
    found = gpuforest.load(tmp_path / "forest.gpf").permutation_importance(X, y, **options)
    assert max(abs(found.importances_mean[1:])) < 0.08 * found.importances_mean[0]
    scored = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(
        found.importances, scored.permutation_importance(X, y, **options).importances
    )


def test_a_warm_start_minds_the_copies_that_earlier_trees_drew(device, monkeypatch):
    grow_on_cpu(monkeypatch)
    (X, y), rows = continuous(40, np.random.default_rng(0)), np.r_[:40, :40]
    forest = RandomForestRegressor(6, warm_start=True, random_state=0, device=device)
    forest.fit(X[rows], y[rows]).set_params(n_estimators=8, oob_score=True).fit(X[rows], y[rows])
    drew = [np.isin(rows, rows[drawn]) for drawn in forest.estimators_samples_]
    assert_array_equal(forest.oob_count_, 8 - np.sum(drew, axis=0))

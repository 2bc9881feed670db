"""Choosing columns by their out-of-bag error."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from gpuforest import (
    ExtraTreesRegressor,
    OOBFeatureSelector,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuforest.engines.devices import cpu_engine
from gpuforest.estimators.base import begin_fit
from gpuforest.explain import elimination
from gpuforest.inputs import Table
from gpuforest.training.growing import rank_table
from gpuforest.training.plan import make_plan
from gpuforest.training.run import run_plan
from tests.explain.cases import CASES, table
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_noise_is_dropped_and_signal_kept(kind):
    X, y = make_friedman1(1000, 12, noise=1, random_state=0)  # five columns matter
    y = y > np.median(y) if kind is RandomForestClassifier else y
    # One useless column moves the error by less than its noise, which the tolerance is for.
    selector = OOBFeatureSelector(kind(60, random_state=0), step=0.25, tolerance=0.02)
    selector.fit(X[:, ::-1], y)
    assert_array_equal(selector.get_support(indices=True), range(7, 12))
    assert_array_equal(selector.history_["n_features"], [12, 9, 7, 6, 5, 4, 3, 2, 1])
    assert selector.estimator_.oob_error_ == selector.history_["oob_error"][4]
    assert selector.history_["cv_error"][0] == pytest.approx(
        selector.history_["oob_error"][0], rel=0.15
    )


def test_the_rows_that_chose_the_columns_do_not_judge_them():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1000)), np.arange(60) % 2
    selector = OOBFeatureSelector(RandomForestClassifier(100, random_state=0), step=0.5).fit(X, y)
    assert selector.history_["oob_error"].min() < 0.25
    assert selector.history_["cv_error"].min() > 0.35


def test_a_weak_signal_in_every_column_is_kept():
    rng = np.random.default_rng(0)
    y = np.arange(2060) % 2
    X = rng.normal(size=(2060, 500)) + 0.35 * y[:, None]
    forest = RandomForestClassifier(100, random_state=0)
    selector = OOBFeatureSelector(forest, step=0.5).fit(X[:60], y[:60])
    chosen = selector.estimator_.score(selector.transform(X[60:]), y[60:])
    assert chosen > forest.fit(X[:60], y[:60]).score(X[60:], y[60:]) - 0.03


@pytest.mark.parametrize("are_copies", [False, True])
def test_groups_and_copies_are_held_out_whole(are_copies):
    rng = np.random.default_rng(0)
    patient = np.arange(600) // 3
    X, y = rng.normal(size=(200, 4))[patient], rng.normal(size=200)[patient]
    X += rng.normal(0, 0 if are_copies else 0.001, X.shape)
    selector = OOBFeatureSelector(RandomForestRegressor(20, random_state=0), step=0.5)
    history = selector.fit(X, y, groups=None if are_copies else patient).history_
    assert min(*history["cv_error"], *history["oob_error"]) > y.var()


def test_a_large_table_needs_one_fold_and_a_tiny_one_has_none(monkeypatch, capsys):
    monkeypatch.setattr(elimination, "ENOUGH_HELD", 20)
    X, y = table(CASES["amounts"], 100)
    forest = RandomForestRegressor(5, bootstrap=False, max_samples=90, random_state=0)
    selector = OOBFeatureSelector(forest, step=2, verbose=1).fit(X, y)
    assert "6/6" in capsys.readouterr().err
    history = selector.set_params(estimator__max_samples=5).fit(X[:9], y[:9]).history_
    assert_array_equal(history["cv_error"], history["oob_error"])


def test_a_tolerance_trades_error_for_fewer_columns():
    X, y = make_friedman1(300, 6, random_state=0)
    selector = OOBFeatureSelector(RandomForestRegressor(20, random_state=0), tolerance=0.6)
    history = selector.fit(X, y).history_
    sizes, errors = history["n_features"], history["cv_error"]
    assert selector.support_.sum() == sizes[errors <= 1.6 * errors.min()].min()
    assert selector.support_.sum() < sizes[errors.argmin()]


def test_scikit_learns_checks_pass():
    selector = OOBFeatureSelector(RandomForestRegressor(3, random_state=0), step=0.9)
    check_estimator(selector, expected_failed_checks=BOOTSTRAP_FAILS, on_skip=None)


def test_history_holds_the_error_of_each_set_with_its_own_parameters():
    X, y = table(CASES["mixed leaves"], 200)
    X, weights = X[:, ::-1], np.arange(200) % 3
    levels, signs = np.array([False, True, False, False]), np.array([0, 0, 0, 1])

    def forest(chosen):
        settings = {"categorical_features": levels[chosen], "monotonic_cst": signs[chosen]}
        return RandomForestRegressor(10, oob_score=True, random_state=0, **settings)

    selector = OOBFeatureSelector(forest(slice(None)), step=1, min_features_to_select=2)
    history = selector.fit(X, y, weights).history_
    assert_array_equal(history["support"].sum(axis=1), [4, 3, 2])
    expected = [forest(one).fit(X[:, one], y, weights).oob_error_ for one in history["support"]]
    assert_array_equal(history["oob_error"], expected)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_stays_a_frame_and_goes_by_name(library, capsys):
    frame_of = getattr(import_module(library), "table" if "arrow" in library else "DataFrame")
    columns = {"noise": np.arange(60.0) % 7, "kind": ["a", "b", None] * 20}
    y = np.arange(60) % 3
    selector = OOBFeatureSelector(RandomForestRegressor(10, random_state=0), verbose=1)
    pipeline = make_pipeline(selector, RandomForestRegressor(10)).fit(frame_of(columns), y)
    assert selector.get_feature_names_out() == ["kind"]
    swapped = frame_of(dict(reversed(columns.items())))
    assert type(selector.transform(swapped)) is type(swapped)
    assert_array_equal(pipeline.predict(swapped), y)
    assert "12/12" in capsys.readouterr().err


def test_sparse_and_device_tables_give_the_same_history(cuda):
    import cupy as cp

    X, y = table(CASES["amounts"], 40)
    selector = OOBFeatureSelector(RandomForestRegressor(3, max_depth=3, random_state=0), step=2)
    expected, chosen = selector.fit(X, y).history_, selector.transform(X)
    np.testing.assert_equal(selector.fit(sparse.coo_array(X), y).history_, expected)
    assert_array_equal(selector.transform(sparse.coo_array(X)).toarray(), chosen)
    np.testing.assert_equal(selector.fit(cp.asarray(X), cp.asarray(y)).history_, expected)
    assert_array_equal(selector.transform(cp.asarray(X)).get(), chosen)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (OOBFeatureSelector(Ridge()), "'estimator' parameter"),
        (OOBFeatureSelector(RandomForestRegressor(), step=1.0), "'step' parameter"),
        (OOBFeatureSelector(ExtraTreesRegressor()), "bootstrap=True"),
    ],
)
def test_bad_parameters_are_refused(selector, message):
    with pytest.raises(ValueError, match=message):
        selector.fit(*table(CASES["amounts"], 20))


def test_the_chosen_forest_is_the_one_that_a_fit_on_those_columns_gives():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"blank": None, "noise": rng.random(200), "shop": rng.choice([*"abcdefghijk"], 200)}
    )
    X = X.assign(
        day=pd.date_range("2020-01-01", periods=200).strftime("%d/%m/%Y"), size=rng.random(200)
    )
    y = 3 * (X["shop"] > "e") + np.arange(200) / 50 + 4 * X["size"]
    forest = RandomForestRegressor(10, monotonic_cst={"size": 1}, random_state=0)
    selector = OOBFeatureSelector(forest, step=1, min_features_to_select=3, tolerance=9)
    selector.fit(X, y, np.arange(200) % 5)
    X = selector.transform(X)
    assert list(X) == list(selector.estimator_.feature_names_in_) == ["shop", "day", "size"]
    found, fresh = selector.estimator_, clone(selector.estimator_).fit(X, y, np.arange(200) % 5)
    assert_array_equal(found.predict(X), fresh.predict(X))
    importances = (
        one.permutation_importance(X, y, oob=True, random_state=0) for one in (found, fresh)
    )
    assert_array_equal(*(one.importances for one in importances))


def test_a_table_of_numbers_is_ranked_once(monkeypatch):
    ranked, encode = [], Table.encode
    monkeypatch.setattr(Table, "encode", lambda *given: ranked.append(1) or encode(*given))
    OOBFeatureSelector(RandomForestRegressor(10, random_state=0)).fit(*make_friedman1(50, 6))
    assert len(ranked) == 1


def test_a_plan_is_refused_a_ranked_table_that_lacks_its_rows():
    X, y = make_friedman1(20, 5, random_state=0)
    request, engine = begin_fit(RandomForestRegressor(2)), cpu_engine(1)
    ranked = rank_table(engine, make_plan(request, X, y, np.arange(20) % 2))
    for weights in (None, np.arange(20) % 3):
        with pytest.raises(ValueError, match="not ranked"):
            run_plan(make_plan(request, X, y, weights), engine, ranked=ranked)


def test_rounds_go_on_after_the_last_named_categorical_column_is_dropped():
    X, y = make_friedman1(100, 6, random_state=0)
    X[:, 5] = 0
    forest = RandomForestRegressor(10, categorical_features=[5], random_state=0)
    selector = OOBFeatureSelector(forest, step=1).fit(X, y)
    assert_array_equal(selector.history_["n_features"], [6, 5, 4, 3, 2, 1])
    assert selector.estimator_.is_categorical_ is None

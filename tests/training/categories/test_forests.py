"""Columns of many categories, as users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuforest
from gpuforest import (
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuforest.export import columns as exported
from tests.engines.cuda.engines import assert_same_forest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labels(numbers):
    return np.char.add("shop ", np.asarray(numbers).astype(str))


def shops(n_rows, n_shops, seed=0):
    """Return a table in which a shop and a number each add to the target."""
    rng = np.random.default_rng(seed)
    shop, x = rng.integers(n_shops, size=n_rows), rng.normal(size=n_rows)
    effect = np.random.default_rng(99).normal(size=n_shops)
    return pd.DataFrame({"x": x, "shop": labels(shop)}), 2 * effect[shop] + x


def rmse(forest, X, y):
    return np.sqrt(np.mean((forest.predict(X) - y) ** 2))


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_thousands_of_categories_are_told_apart(kind):
    forest = kind(30, random_state=0).fit(*shops(30_000, 3000))
    assert forest.score(*shops(5000, 3000, seed=1)) > 0.93


@pytest.mark.parametrize("n_classes", [2, 7, 60])
@pytest.mark.parametrize("columns", [["shop", "noise"], ["noise", "shop"]], ids="-".join)
def test_each_category_gets_its_class(n_classes, columns, rng):
    shop, answer = rng.integers(1500, size=15_000), rng.integers(n_classes, size=1500)
    X = pd.DataFrame({"shop": labels(shop), "noise": rng.normal(size=15_000)})[columns]
    forest = RandomForestClassifier(random_state=0).fit(X[:12_000], answer[shop][:12_000])
    assert forest.score(X[12_000:], answer[shop][12_000:]) > 0.975


def test_each_of_several_outputs_is_learnt(rng):
    shop = rng.integers(500, size=10_000)
    X, y = pd.DataFrame({"shop": labels(shop)}), rng.normal(size=(500, 3))[shop]
    assert RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.97


@pytest.mark.parametrize("n_shops", [9, 255, 256, 70_000])
def test_no_category_is_merged_or_dropped_however_rare(n_shops, rng):
    X, y = pd.DataFrame({"shop": labels(range(n_shops))}), rng.normal(size=n_shops)
    forest = RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y)
    assert_array_equal(forest.predict(X), y)


def test_a_shallow_tree_orders_the_categories_by_their_heavy_rows(rng):
    shop = np.tile(np.arange(100), 24)
    heavy = np.arange(2400) < 1200
    y = np.where(heavy, shop % 2, 3 * (shop // 50))
    X = pd.DataFrame({"shop": labels(shop)})
    forest = RandomForestRegressor(40, max_depth=3, bootstrap=False, random_state=0)
    assert forest.fit(X, y, np.where(heavy, 1000, 1)).score(X[heavy], y[heavy]) > 0.9


def test_one_huge_target_does_not_blunt_the_other_categories():
    X, y = shops(20_000, 1000)
    X.loc[0, "shop"], y[0] = "lottery", 1e12
    new, truth = shops(2000, 1000, seed=1)
    misses = RandomForestRegressor(30, random_state=0).fit(X, y).predict(new) - truth
    assert np.median(np.abs(misses)) < 0.25


@pytest.mark.parametrize("n_shops", [30, 1000, 10**6])
def test_a_column_of_noise_costs_under_a_percent(n_shops, rng):
    X = pd.DataFrame(rng.random((8000, 3)), columns=list("abc"))
    y = 10 * np.sin(3 * X.a * X.b) + 5 * X.c + rng.normal(0, 0.3, 8000)
    errors = [
        rmse(RandomForestRegressor(random_state=0).fit(one[:3000], y[:3000]), one[3000:], y[3000:])
        for one in (X, X.assign(noise=labels(rng.integers(n_shops, size=8000))))
    ]
    assert errors[1] < 1.01 * errors[0]


def test_an_effect_that_another_column_drowns_is_still_learnt(rng):
    shop, day = rng.integers(60, size=9000), rng.integers(40, size=9000)
    X, y = pd.DataFrame({"day": day, "shop": labels(shop)}), 50 * day + rng.normal(size=60)[shop]
    forest = RandomForestRegressor(50, random_state=0).fit(X[:8000], y[:8000])
    assert rmse(forest, X[8000:], y[8000:]) < 0.5  # 1 without the shop


def test_an_effect_that_averages_out_is_still_learnt(rng):
    shop, sign = rng.integers(200, size=8000), rng.choice([-1, 1], 8000)
    X, y = pd.DataFrame({"sign": sign, "shop": labels(shop)}), sign * rng.normal(size=200)[shop]
    assert RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.95


@pytest.mark.parametrize("strength", [0, 0.3])
def test_the_out_of_bag_score_is_that_of_new_rows(strength, rng):
    X, y = shops(24_000, 3000)
    y = strength * y + rng.normal(size=len(y))
    forest = RandomForestRegressor(150, min_samples_leaf=3, oob_score=True, random_state=0)
    forest.fit(X[:12_000], y[:12_000])
    assert forest.oob_score_ == pytest.approx(forest.score(X[12_000:], y[12_000:]), abs=0.03)


def test_missing_and_new_categories_get_the_mean_of_the_missing_rows():
    X, y = shops(6000, 300)
    X.loc[:300, "shop"], y[:301] = None, 9
    forest = RandomForestRegressor(20, random_state=0).fit(X, y)
    assert_allclose(forest.predict(pd.DataFrame({"x": 0.0, "shop": [None, "new"]})), 9, atol=0.1)


def test_a_sparse_table_gives_the_dense_forest(rng):
    X = np.c_[rng.integers(600, size=3000), rng.normal(size=3000) * (rng.random(3000) < 0.3)]
    y = np.sin(X[:, 0]) + X[:, 1]
    forest = RandomForestRegressor(3, categorical_features=[0], random_state=0)
    expected = forest.fit(X, y)._model.host_forest()
    assert_same_forest(forest.fit(sparse.csr_array(X), y)._model.host_forest(), expected)


@pytest.mark.parametrize("more", [{}, {"max_leaf_nodes": 40}, {"categorical_split": "multiway"}])
def test_a_warm_start_saves_and_explains_as_a_cold_one(more, tmp_path):
    X, y = shops(3000, 400)
    X["few"] = labels(np.arange(3000) % 3)
    cold = RandomForestRegressor(6, random_state=0, **more).fit(X, y)
    warm = RandomForestRegressor(2, random_state=0, warm_start=True, **more).fit(X, y)
    warm.save(tmp_path / "model")
    warm = gpuforest.load(tmp_path / "model").set_params(n_estimators=6).fit(X, y)
    warm = pickle.loads(pickle.dumps(warm))
    assert_same_forest(warm._model.host_forest(), cold._model.host_forest())
    values = warm.shap_values(X[:50])
    assert_allclose(values.sum(axis=1) + warm.expected_value_, cold.predict(X[:50]))
    assert warm.feature_importances_.argmax() == np.abs(values).mean(axis=0).argmax() == 1


@pytest.mark.parametrize("weighted", [False, True])
def test_a_quantile_leaf_holds_the_rows_that_made_its_mean(weighted, rng):
    X, y = shops(2000, 300)
    X.loc[::9, "shop"] = None
    forest = QuantileForestRegressor(5, min_samples_leaf=4, random_state=0)
    forest.fit(X, y, rng.integers(3, size=2000) if weighted else None)
    levels = (np.arange(4000) + 0.5) / 4000
    assert_allclose(
        forest.predict_quantiles(X[:40], levels).mean(1), forest.predict(X[:40]), 0, 0.01
    )


def test_intervals_cover(rng):
    X, y = shops(12_000, 1000)
    y += rng.normal(size=len(y))
    forest = QuantileForestRegressor(60, min_samples_leaf=5, random_state=0).fit(X[:8000], y[:8000])
    low, high = forest.predict_interval(X[8000:], 0.9).T
    assert np.mean((low <= y[8000:]) & (y[8000:] <= high)) == pytest.approx(0.9, abs=0.02)


def test_both_engines_fit_predict_and_explain_alike(cuda, rng):
    X, y = shops(700, 300)
    X["id"] = labels(range(700))
    X.loc[::9, ["shop", "id"]] = None
    options = {"min_samples_leaf": 2, "oob_score": True, "random_state": 0}
    fitted = [
        QuantileForestRegressor(20, device=device, **options).fit(X, y, groups=np.arange(700) // 2)
        for device in ("cpu", cuda)
    ]
    assert_same_forest(*(forest._model.host_forest() for forest in fitted))
    assert_array_equal(*(forest.oob_prediction_ for forest in fitted))
    assert_array_equal(*(forest.predict_interval(X[:64], 0.5) for forest in fitted))
    assert_allclose(*(forest.shap_values(X[:4]) for forest in fitted), atol=1e-9)
    found = [forest.permutation_importance(X[:64], y[:64], random_state=0) for forest in fitted]
    assert_array_equal(*(one.importances for one in found))


def graded(rng):
    names = ["poor", "fair", "good", "fine", "great", *map(str, range(9, 0, -1))]
    grade = rng.integers(len(names), size=600)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(grade, names, ordered=True)})
    return X, (grade > 2) * 10 + rng.normal(size=600)


def test_ordered_categories_print_by_name_and_take_a_constraint(rng):
    X, y = graded(rng)
    forest = RandomForestRegressor(5, monotonic_cst=[1], random_state=0).fit(X, y)
    assert forest.export_text(max_depth=1).splitlines()[1].startswith("|-- grade <= good -> ")
    assert (np.diff(forest.predict(X.sort_values("grade"))) >= 0).all()
    assert forest.is_categorical_.tolist() == [True]


def test_a_printed_tree_sends_each_category_where_the_forest_does():
    X, y = shops(4000, 200)
    forest = RandomForestRegressor(1, max_depth=4, random_state=0).fit(X[["shop"]], y)
    names, leaves = [], []
    for number, line in enumerate(one for one in forest.export_text().splitlines() if "->" in one):
        found = [f"shop {part.split()[0].strip(',}')}" for part in line.split("shop ")[2:]]
        names, leaves = names + found, leaves + [number] * len(found)
    assert sorted(names) == sorted(set(X.shop))
    reached = forest.apply(pd.DataFrame({"shop": names}))[:, 0]
    assert len(set(zip(leaves, reached, strict=True))) == len(set(leaves)) == len(set(reached))


def test_a_printed_branch_counts_the_categories_that_are_too_many_to_name():
    X, y = shops(20_000, 3000)
    text = RandomForestRegressor(1, max_depth=1, random_state=0).fit(X[["shop"]], y).export_text()
    counts = [int(part.split()[-1].replace(",", "")) for part in text.split(" more}")[:-1]]
    assert sum(counts) + 20 * len(counts) == X.shop.nunique()


@pytest.mark.parametrize("column", ["many", "ordered"])
def test_exports_predict_as_the_forest_does(column, rng):
    import onnxruntime
    import treelite

    X, y = shops(3000, 600) if column == "many" else graded(rng)
    forest = RandomForestRegressor(4, random_state=0).fit(X, y)
    X = X.mask(rng.random(X.shape) < 0.1)
    rows, expected = forest.encode(X), forest.predict(X)
    assert_allclose(treelite.gtil.predict(forest.to_treelite(), rows).ravel(), expected)
    session = onnxruntime.InferenceSession(forest.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"X": rows})[0], expected)


def test_an_export_that_cannot_hold_the_categories_is_refused(monkeypatch):
    forest = RandomForestRegressor(4, random_state=0).fit(*shops(3000, 600))
    monkeypatch.setattr(exported, "MOST_LISTED", 10_000)
    for export in (forest.to_treelite, forest.to_onnx, forest.to_sklearn, lambda: forest[0]):
        with pytest.raises(gpuforest.ExportError, match=r"'shop'.*categories"):
            export()


def test_copied_rows_are_found_again_and_do_not_mislead_about_new_rows():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(0, 1000, 4000), rng.normal(size=4000)
    X, y = pd.DataFrame({"shop": pd.Categorical(shop), "x": x}), rng.normal(size=1000)[shop] + x
    y += rng.normal(size=4000)
    plain = RandomForestRegressor(30, random_state=0).fit(X[:3000], y[:3000])
    rows = np.tile(np.arange(3000), 8)
    copied = RandomForestRegressor(30, random_state=0).fit(X.iloc[rows], y[rows])
    assert copied.score(X[3000:], y[3000:]) > plain.score(X[3000:], y[3000:]) - 0.06
    assert copied.score(X[:3000], y[:3000]) > plain.score(X[:3000], y[:3000]) + 0.05

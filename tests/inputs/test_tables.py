"""Real tables, through the estimators."""

from importlib import import_module

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gpuforest import RandomForestClassifier, RandomForestRegressor


def whole_tree(device):
    return RandomForestRegressor(1, bootstrap=False, random_state=0, device=device)


def test_a_row_alone_gets_the_batch_result(device):
    X = pd.DataFrame({"town": ["b", None, "a", "c"] * 3, "age": np.repeat([20, 30, 40], 4)})
    y = np.arange(12.0)
    model = whole_tree(device).fit(X, y)
    assert_array_equal(model.predict(X), y)
    for town, expected in [("c", 7), (None, 5), (np.nan, 5), (pd.NA, 5)]:
        assert model.predict(pd.DataFrame({"town": [town], "age": [30]})) == [expected]
    reordered = X.astype({"town": pd.CategoricalDtype(["c", "z", "b", "a"])})
    assert_array_equal(model.predict(reordered), y)


@pytest.mark.parametrize("larger", ["a", "b"])
def test_an_unseen_level_follows_the_missing_side_or_the_larger_child(device, larger):
    towns = ["a", "b", larger, larger]
    y = [float(town == larger) for town in towns]
    strangers = pd.DataFrame({"town": ["new", None]})
    model = whole_tree(device).fit(pd.DataFrame({"town": towns}), y)
    assert_array_equal(model.predict(strangers), [1, 1])
    model.fit(pd.DataFrame({"town": [*towns, None]}), [*y, 0])
    assert_array_equal(model.predict(strangers), [0, 0])


@pytest.mark.parametrize(("y", "expected"), [([0, 1, 1], 1), ([0, 0, 1], 0)])
def test_nan_in_a_column_that_had_none_follows_the_larger_child(device, y, expected):
    assert whole_tree(device).fit([[1], [2], [3]], y).predict([[np.nan]]) == [expected]


def test_columns_are_matched_by_name(device):
    X, y = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}), [0, 1, 2, 3]
    model = whole_tree(device).fit(X, y)
    assert_array_equal(model.feature_names_in_, ["a", "b"])
    assert_array_equal(model.predict(X.assign(note="x")[["note", "b", "a"]]), y)
    with pytest.raises(ValueError, match="'b'"):
        model.predict(X[["a"]])


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["2018-01-31", "2018-02-01", None]),
        pd.to_datetime([1_700_000_000 * 10**9 + i for i in range(3)], utc=True),
        pd.array([True, False, None]),
        pd.array([20180131, 20180132, None]),
        pd.array([2**62, 2**62 + 1, None]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_dates_booleans_and_nullable_integers_are_usable_as_they_are(device, column):
    X = pd.DataFrame({"x": column})
    assert_array_equal(whole_tree(device).fit(X, [2, 0, 1]).predict(X), [2, 0, 1])


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize(("n_labels", "missing"), [(6000, 0), (6000, 0.01), (250, 0)])
def test_a_noise_column_of_many_levels_does_no_harm(kind, n_labels, missing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 4)), columns=list("abcd"))
    y = X.a + X.b * X.c + rng.normal(size=6000)
    y = y > 0 if kind is RandomForestClassifier else y
    noisy = X.assign(noise=[f"n{i % n_labels}" for i in range(6000)])
    noisy.loc[rng.random(6000) < missing, "noise"] = None
    model = kind(40, oob_score=True, random_state=0, device="cpu", n_jobs=1)
    plain, other = (clone(model).fit(rows[:3000], y[:3000]) for rows in (X, noisy))
    assert other.score(noisy[3000:], y[3000:]) > plain.score(X[3000:], y[3000:]) - 0.02
    assert other.oob_score_ == pytest.approx(plain.oob_score_, abs=0.02)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_any_names_are_matched_as_they_are_spelt(library):
    Frame = import_module(library).DataFrame
    columns, y = {"^a.*$": [0, 0, 1, 1], "*": [0, 1, 0, 1], "ab": [5, 5, 5, 5]}, [0, 1, 2, 3]
    model = whole_tree("cpu").fit(Frame(columns), y)
    assert_array_equal(model.predict(Frame(dict(reversed(columns.items())))), y)


def test_a_column_with_no_string_name_does_not_end_the_matching():
    X, y = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}), [0, 1, 2, 3]
    model = whole_tree("cpu").fit(X, y)
    assert_array_equal(model.predict(pd.DataFrame({0: 9, "b": X.b, "a": X.a})), y)
    with pytest.raises(ValueError, match="'a'"):
        model.predict(pd.DataFrame({"b": X.b, 0: X.a}))


@pytest.mark.parametrize(
    ("times", "names"),
    [
        (
            pd.to_datetime([0, 10**10, 1, None], utc=True),
            ["1970-01-01", "1970-01-01T00:00:00.000000001", "1970-01-01T00:00:10"],
        ),
        (pd.to_timedelta([0, 10**10, -1, None]), ["-0.000000001 s", "0 s", "10 s"]),
    ],
    ids=["times", "durations"],
)
def test_a_time_is_one_level_as_a_category_and_as_a_time(times, names):
    plain, y = pd.DataFrame({"when": times}), [0, 1, 2, 3]
    for X, other in [(plain, plain.astype("category")), (plain.astype("category"), plain)]:
        model = whole_tree("cpu").set_params(categorical_features=[0]).fit(X, y)
        assert list(model._model.facts.schema.column(0).levels) == names
        assert_array_equal(model.predict(other), y)


def test_128_bit_integers_stay_apart():
    X = pl.DataFrame({"key": pl.Series([2**100, 2**100 + 1, None], dtype=pl.Int128)})
    assert_array_equal(whole_tree("cpu").fit(X, [2, 0, 1]).predict(X), [2, 0, 1])


@pytest.mark.parametrize("signs", [None, [1, 0, -1]])
def test_columns_with_no_values_change_nothing(device, signs):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(60), "b": list("xyz") * 20, "c": rng.random(60)})
    y = X.a - X.c + (X.b == "x")
    blank = pd.Categorical([None] * 60, ["unused"])
    with_blanks = X.assign(first=blank, middle=blank)[["first", "a", "b", "middle", "c"]]
    model = RandomForestRegressor(3, max_features="sqrt", random_state=0, device=device)
    plain = clone(model).set_params(monotonic_cst=signs).fit(X, y)
    model.set_params(monotonic_cst=signs and [0, 1, 0, 0, -1]).fit(with_blanks, y)
    assert_array_equal(model.predict(with_blanks), plain.predict(X))
    assert_allclose(model.feature_importances_[[1, 2, 4]], plain.feature_importances_)


def test_a_table_of_only_ids_tells_them_apart():
    X = pd.DataFrame({"id": [f"n{i}" for i in range(11)]})
    assert_array_equal(whole_tree("cpu").fit(X, np.arange(11)).predict(X), np.arange(11))


def test_a_period_is_the_same_level_in_and_out_of_a_category():
    X = pd.DataFrame({"month": pd.period_range("2020-01", periods=3, freq="M")[[2, 0, 1]]})
    forest = whole_tree("cpu").fit(X.astype("category"), [5, 7, 9])
    assert_array_equal(forest.predict(X), [5, 7, 9])

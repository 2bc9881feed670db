"""`forest.shap_explanation`, and what the shap package's plots make of it."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpuforest import RandomForestClassifier, RandomForestRegressor

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(rng.random(80) < 0.1, np.nan, rng.normal(size=80)),
        "colour": rng.choice(np.array(["red", "green", "blue", None]), 80),
        "grade": pd.Categorical(rng.choice(["low", "high", None], 80), ["low", "high"], True),
        "day": pd.Series(np.datetime64("2020-01-01") + rng.integers(900, size=80)).shift(),
        "key": 2**60 + rng.integers(99, size=80),
    }
)
Y = X["size"].fillna(0) + (X["colour"] == "red") + (X["grade"] == "low") + X["day"].dt.year % 2
Y = Y.fillna(0)
LABELS = np.array(["no", "maybe", "yes"])[np.digitize(Y, [0.5, 1.5])]


def fit(kind, y, table=X):
    return kind(4, random_state=0, device="cpu").fit(table, y)


def drawn_text():
    figure = pyplot.gcf()
    figure.canvas.draw()
    found = {one.get_text().strip() for one in figure.findobj(pyplot.Text)}
    pyplot.close("all")
    return found


@pytest.mark.parametrize("background", [None, X[:9]], ids=["paths", "background"])
def test_the_values_are_the_forests_and_add_up(device, background):
    forest = fit(RandomForestClassifier, LABELS)
    expected, shares = forest.shap_values(X[:5], background=background), forest.predict_proba(X[:5])
    found = forest.set_params(device=device).shap_explanation(X[:5], background=background)
    assert_array_equal(found.values, expected)
    assert_allclose(found.values.sum(axis=1) + found.base_values, shares, rtol=0, atol=1e-12)
    assert_array_equal(found[:, :, "yes"].values, expected[:, :, 2])


@pytest.mark.parametrize("table", [X, X[X.columns[::-1]], pl.from_pandas(X)], ids=type)
def test_names_and_values_are_the_columns_own(table):
    found = pickle.loads(pickle.dumps(fit(RandomForestRegressor, Y).shap_explanation(table)))
    assert found.feature_names == list(X)
    assert found.base_values.shape == (80,)
    assert_array_equal(found[:, "size"].data, X["size"])
    for name in ["colour", "grade", "day", "key"]:
        expected = X[name].astype(str).where(X[name].notna(), "missing")
        assert list(map(str, found[:, name].display_data)) == list(expected)
    assert_array_equal(found[:, "grade"].data, X["grade"].cat.codes.replace(-1, np.nan))
    years = X["day"].dt.year + X["day"].dt.day_of_year / 365
    assert_allclose(found[:, "day"].data, years, rtol=0, atol=0.01)
    assert_array_equal(found[:, "key"].data, X["key"].astype(float))


def test_shaps_plots_show_a_raw_table():
    found = fit(RandomForestClassifier, LABELS).shap_explanation(X)[..., 2]
    row = int(np.flatnonzero(X.notna().all(axis=1))[0])
    shap.plots.waterfall(found[row], show=False)
    assert {f"{X['colour'][row]} = colour", f"{X['day'][row].date()} = day"} <= drawn_text()
    shap.plots.scatter(found[:, "colour"], color=found[:, "size"], show=False)
    assert {"red", "green", "blue", "missing"} <= drawn_text()
    shap.plots.scatter(found[:, "grade"], show=False)
    assert {"low", "high"} <= drawn_text()
    shap.plots.scatter(found[:, "day"], color=found[:, "colour"], show=False)
    assert {"2021.0", "red"} <= drawn_text()
    for plot in (shap.plots.beeswarm, shap.plots.bar):
        plot(found, show=False)
        assert set(X) <= drawn_text()
    assert X["colour"][row] in shap.plots.force(found[row]).html()


def test_interactions():
    forest = fit(RandomForestRegressor, Y)
    found = forest.shap_explanation(X[:7], interactions=True)
    assert_array_equal(found.values, forest.shap_interaction_values(X[:7]))
    assert_allclose(found.values.sum(axis=(1, 2)) + found.base_values, forest.predict(X[:7]))
    shap.plots.scatter(found[:, "size", 1], show=False)
    assert "size" in drawn_text()
    shares = fit(RandomForestClassifier, LABELS).shap_explanation(X[:7], interactions=True)
    assert_array_equal(shares[:, :, :, "yes"].values, shares.values[..., 2])
    with pytest.raises(ValueError, match="take no background"):
        forest.shap_explanation(X, background=X, interactions=True)


def test_arrays_and_several_outputs():
    table = np.random.default_rng(0).poisson(1, (40, 3)).astype(float)
    found = fit(RandomForestRegressor, table[:, :2], table).shap_explanation(
        sparse.csr_array(table)
    )
    assert found.feature_names == ["x[0]", "x[1]", "x[2]"]
    assert list(found.output_names) == ["y[0]", "y[1]"]
    assert_array_equal(found.data, table)
    found = fit(RandomForestClassifier, table[:, :2] > 0, table).shap_explanation(table)
    assert found.shape == (40, 3, 4)
    assert found.output_names[2] == "y[1] = False"


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ModuleNotFoundError, match="pip install shap"):
        fit(RandomForestRegressor, Y).shap_explanation(X)

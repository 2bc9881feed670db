"""Partial dependence equals a prediction for each point of the grid, on the table as it is."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import inspection
from sklearn.exceptions import NotFittedError

from gpuforest import RandomForestRegressor
from gpuforest.engines import grid
from gpuforest.explain.dependence import curves
from tests.explain.cases import fitted


def brute_force(forest, X, features, grid_values):
    """Return (n_outputs, n_rows, *grid shape)."""
    predict, found = getattr(forest, "predict_proba", forest.predict), []
    for point in itertools.product(*grid_values):
        changed = X.copy() if isinstance(X, pd.DataFrame) else X.astype(float)
        for feature, value in zip(features, point, strict=True):
            changed[feature if isinstance(X, pd.DataFrame) else np.s_[:, feature]] = value
        found.append(predict(changed).reshape(len(X), -1))
    return np.transpose(found).reshape(-1, len(X), *map(len, grid_values))


@pytest.fixture(scope="module")
def raw():
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "count": rng.integers(1000, size=n),
            "colour": rng.choice(["red", "green", "blue", None], n),
            "town": [f"town {i}" for i in rng.geometric(0.1, n)],
            "grade": pd.Categorical(rng.choice([*"abc"], n), [*"cba"], ordered=True),
            "floor": pd.Categorical(rng.choice([-1, 2, 10], n)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "wait": pd.to_timedelta(rng.integers(10**6, size=n), "ms"),
            "serial": 2**60 + rng.integers(500, size=n),
        }
    )
    y = sum(pd.factorize(X[name], sort=True)[0] / X[name].nunique() for name in X)
    return RandomForestRegressor(5, random_state=0, device="cpu").fit(X, y), X


@pytest.mark.parametrize("features", [[0], [2], [0, 1], [1, 2], [2, 0]])
@pytest.mark.parametrize("name", ["classes", "mixed leaves", "smoothed", "two amounts"])
def test_each_curve_has_the_bits_of_a_prediction(name, features):
    forest, X, _ = fitted(name, 300, 5)
    found = forest.partial_dependence(X, features, kind="both", grid_resolution=11)
    expected = brute_force(forest, X, features, found.grid_values)
    assert_array_equal(found.individual, expected, strict=True)
    assert_allclose(found.average, expected.mean(axis=1), rtol=1e-12, strict=True)


@pytest.mark.parametrize("name", ["mixed leaves", "smoothed", "two amounts"])
def test_a_gpu_gives_the_same_bits_in_any_chunks(cuda, name, monkeypatch):
    import cupy

    forest, X, _ = fitted(name, 300, 5)
    options = {"kind": "both", "grid_resolution": 3, "sample_weight": np.arange(21)}
    expected = forest.partial_dependence(X[:21], [0, 2], **options)
    monkeypatch.setattr(curves, "CHUNK_CELLS", 300)
    monkeypatch.setattr(grid, "VARIANT_CELLS", 200)
    for rows in (X[:21], cupy.asarray(X[:21])):
        found = forest.set_params(device=cuda).partial_dependence(rows, [0, 2], **options)
        assert_array_equal(found.individual, expected.individual, strict=True)
        assert_array_equal(found.average, expected.average, strict=True)


@pytest.mark.parametrize("kind", ["average", "individual", "both"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_result_is_that_of_scikit_learn(kind, n_classes):
    forest, X, y = fitted("classes" if n_classes else "amounts", 300, 5)
    X = X.astype(float)
    if n_classes == 2:
        forest = type(forest)(5, random_state=0).fit(X, y > 0)
    options = {"kind": kind, "grid_resolution": 4, "sample_weight": np.arange(300)}
    found = forest.partial_dependence(X, (1, 0), percentiles=(0.1, 0.7), **options)
    expected = inspection.partial_dependence(
        forest, X, (1, 0), method="brute", percentiles=(0.1, 0.7), **options
    )
    assert found.keys() == expected.keys()
    for key in found:
        assert_allclose(found[key], expected[key], rtol=1e-12, strict=True)


@pytest.mark.parametrize(("column", "kind"), list(enumerate("fiOOOiMmi")))
def test_grid_values_are_in_the_terms_of_the_table(raw, column, kind):
    forest, X = raw
    name = X.columns[column]
    found = forest.partial_dependence(X, name, kind="individual", grid_resolution=12)
    assert found.grid_values[0].dtype.kind == kind
    assert np.ptp(found.individual, axis=2).any()
    assert_array_equal(found.individual, brute_force(forest, X, [name], found.grid_values))


def test_grids_keep_to_whole_days_and_to_frequent_categories(raw):
    forest, X = raw
    days, towns = forest.partial_dependence(X, ["day", "town"], grid_resolution=7).grid_values
    assert_array_equal(days, days.astype("M8[D]"))
    counts = X["town"].value_counts()
    assert len(towns) == 7
    assert counts[towns].min() >= counts.drop(towns).max()
    assert forest.partial_dependence(X, "grade").grid_values[0].tolist() == [*"cba"]


def test_a_column_of_mostly_zeros_gets_its_whole_range():
    forest, X, _ = fitted("amounts", 300, 5)
    X = X * (np.arange(300) < 12)[:, None]
    (values,) = forest.partial_dependence(X, 0, grid_resolution=5).grid_values
    assert_allclose(values, np.linspace(X[:, 0].min(), X[:, 0].max(), 5), rtol=1e-6)


@pytest.mark.parametrize(
    "custom",
    [
        {"size": [1.5, np.nan, -1, 0], "colour": ["red", None, "blue"]},
        {"day": ["2021-05-01", "2020-02-01"], "floor": np.array([10, -1])},
        {"day": pd.date_range("2020", periods=3, freq="YS"), "count": range(0, 900, 100)},
    ],
)
def test_custom_values_are_read_as_the_table_is(raw, custom):
    forest, X = raw
    found = forest.partial_dependence(X, list(custom), kind="individual", custom_values=custom)
    assert_array_equal(found.individual, brute_force(forest, X, custom, custom.values()))


def test_the_kind_of_table_and_the_threads_change_nothing(raw):
    forest, X = raw
    expected = forest.partial_dependence(X, "day").average
    for other in (pl.from_pandas(X.astype({"floor": int})), X.iloc[:, ::-1]):
        assert_array_equal(forest.partial_dependence(other, "day").average, expected)
    forest, X, _ = fitted("amounts", 300, 5)
    expected = forest.set_params(n_jobs=1).partial_dependence(X, -4).average
    found = forest.set_params(n_jobs=None).partial_dependence(sparse.csr_array(X), 0).average
    assert_array_equal(found, expected)


def test_progress_is_shown(capsys):
    forest, X, _ = fitted("amounts", 300, 5)
    forest.set_params(verbose=1).partial_dependence(X, 0)
    assert "300/300" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("weight", {}, "no column 'weight'"),
        ([], {}, "one column, or two different"),
        (["size", 0], {}, "one column, or two different"),
        ("size", {"kind": "mean"}, "kind must be one of"),
        ("size", {"grid_resolution": 1}, "grid_resolution"),
        ("size", {"percentiles": (5, 95)}, "two rising numbers"),
        ("size", {"sample_weight": [1, 2]}, "400 rows"),
        ("size", {"custom_values": {"size": []}}, "one or more values"),
        ("size", {"custom_values": {"size": [np.inf]}}, "'size'.*infinity"),
        ("size", {"custom_values": {"size": ["big"]}}, "'size'.*'big'"),
        ("colour", {"custom_values": {"colour": ["pink"]}}, "no category 'pink'"),
    ],
)
def test_mistakes_are_named(raw, features, options, message):
    forest, X = raw
    with pytest.raises(ValueError, match=message):
        forest.partial_dependence(X, features, **options)


def test_what_has_no_answer_is_refused(raw, monkeypatch):
    forest, X = raw
    with pytest.raises(ValueError, match="'size' holds no value"):
        forest.partial_dependence(X.assign(size=np.nan), "size")
    with pytest.raises(NotFittedError):
        RandomForestRegressor().partial_dependence(X, "size")
    monkeypatch.setattr("gpuforest.runtime.memory.free_bytes", lambda: 2**26)
    with pytest.raises(MemoryError, match="Lower grid_resolution, or pass fewer rows"):
        forest.partial_dependence(X, ["size", "day"], kind="both", grid_resolution=200)
    forest, X, _ = fitted("two labels", 300, 5)
    with pytest.raises(ValueError, match="one output"):
        forest.partial_dependence(X, 0)

"""One short scenario for each library that gpuforest works with.

`scripts/test-oldest --quick` runs these. They share one kind of forest, so that little is compiled.
"""

import pickle

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
import treelite
from distributed import Client
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuforest.dask
from gpuforest import RandomForestRegressor, load, plot
from gpuforest.cli.commands import run

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(200, 2)).round(3), columns=["size", "noise"])
TABLE = NUMBERS.assign(
    town=RNG.choice(["north", "south", "west"], 200),
    day=np.datetime64("2024-01-01", "ns") + RNG.integers(99, size=200).astype("m8[D]"),
)
Y = (NUMBERS["size"] + (TABLE["town"] == "south")).round(3).rename("price")


def new_forest():
    return RandomForestRegressor(30, random_state=0, oob_score=True, device="cpu")


@pytest.fixture(scope="module")
def forest():
    return new_forest().fit(TABLE, Y)


def run_onnx(model, rows):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": rows})[0].ravel()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table], ids=["polars", "arrow"])
def test_tables(forest, convert):
    assert_array_equal(new_forest().fit(convert(TABLE), Y).predict(TABLE), forest.predict(TABLE))


def test_scikit_learn(forest):
    assert cross_val_score(new_forest().set_params(oob_score="r2"), TABLE, Y, cv=2).min() > 0.8
    assert forest.decision_path(TABLE)[0][:, 0].sum() == len(TABLE)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(TABLE), forest.predict(TABLE))
    numeric = new_forest().fit(NUMBERS, Y)
    theirs = numeric.to_sklearn()
    assert_allclose(theirs.predict(NUMBERS), numeric.predict(NUMBERS), atol=1e-12)
    assert_array_equal(theirs.estimators_samples_, numeric.estimators_samples_)


def test_export(forest):
    rows, expected = forest.encode(TABLE), forest.predict(TABLE)
    assert_allclose(run_onnx(forest.to_onnx(), rows), expected, atol=1e-12)
    assert_allclose(treelite.gtil.predict(forest.to_treelite(), rows).ravel(), expected, atol=1e-12)


def test_shap():
    X = NUMBERS.to_numpy()
    forest = new_forest().fit(X, Y)
    explanation = shap.Explainer(forest, X[:10])(X)
    assert_allclose(
        explanation.values.sum(1) + explanation.base_values, forest.predict(X), atol=1e-5
    )


@pytest.mark.skl2onnx
def test_skl2onnx():
    import skl2onnx

    X = NUMBERS.to_numpy()
    pipeline = make_pipeline(StandardScaler(), new_forest()).fit(X, Y)
    assert_allclose(
        run_onnx(skl2onnx.to_onnx(pipeline, X), X + 1e-7), pipeline.predict(X + 1e-7), atol=1e-6
    )


def test_plot(forest):
    ax = plot.importance(forest, ax=Figure().subplots())
    assert {label.get_text() for label in ax.get_yticklabels()} == set(TABLE)


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_command_line(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.from_pandas(TABLE.assign(price=Y))
    getattr(table, "write_excel" if kind == "xlsx" else f"write_{kind}")(f"in.{kind}")
    fit = f"fit in.{kind} --target price --trees 30 --model model --report report.html"
    assert run(fit.split()) == 0
    assert run(f"predict model in.{kind} --output out.{kind}".split()) == 0
    written = getattr(pd, "read_excel" if kind == "xlsx" else f"read_{kind}")(f"out.{kind}")
    assert_allclose(written.iloc[:, table.width], load("model").predict(TABLE), atol=1e-12)


def test_dask(forest, tmp_path):
    table = dd.from_pandas(TABLE.assign(price=Y), npartitions=3)
    X, y = table.drop(columns="price"), table["price"]
    options = {"processes": False, "dashboard_address": None, "local_directory": tmp_path}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", **options):
        found = gpuforest.dask.predict(gpuforest.dask.fit(new_forest(), X, y), X).compute()
    assert_array_equal(found, forest.predict(TABLE))

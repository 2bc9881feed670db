"""Data that fits a worker gives the single machine's forest."""

import time

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier

import gpuforest.dask
from gpuforest import (
    ExtraTreesClassifier,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.dask import spies
from tests.dask.cases import (
    PATIENCE,
    assert_same_fit,
    in_partitions,
    local_client,
    messy,
    numbers,
)


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(60, oob_score=True, class_weight="balanced"),
        RandomForestClassifier(1, voting="hard"),
        ExtraTreesClassifier(5, max_leaf_nodes=9),
        RandomForestRegressor(60, oob_score=lambda y, predicted: np.abs(y - predicted).max()),
    ],
    ids=["oob", "one tree", "pruned", "own score"],
)
def test_shared_data_gives_the_single_machines_forest(client, estimator):
    X, labels, amount = numbers()
    y, weights = labels if is_classifier(estimator) else amount, np.arange(len(X)) % 3
    estimator = clone(estimator).set_params(random_state=0)
    alone = clone(estimator).fit(X, y, weights)
    fitted = gpuforest.dask.fit(estimator, X, y, sample_weight=weights, client=client)
    assert fitted is estimator
    assert_same_fit(fitted, alone)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: da.from_array(X, chunks=(170, 4)),
        lambda X: da.from_array(X, chunks=170).map_blocks(sparse.csr_array),
        lambda X: da.from_array(X, chunks=170)[da.ones(len(X), dtype=bool, chunks=170)],
        sparse.coo_array,
        np.ndarray.tolist,
    ],
    ids=["blocks", "sparse blocks", "unknown lengths", "sparse", "lists"],
)
def test_the_kind_of_array_does_not_matter(client, convert):
    X, y, _ = numbers()
    estimator = RandomForestClassifier(5, random_state=0)
    alone = clone(estimator).fit(X, y)
    gpuforest.dask.fit(estimator, convert(X), da.from_array(y, chunks=250), client=client)
    assert_same_fit(estimator, alone)


@pytest.mark.parametrize(
    "convert", [lambda X: in_partitions(X, [200, 200, 400]), pl.from_pandas], ids=["dask", "polars"]
)
def test_a_frame_of_text_dates_and_gaps_gives_the_same_forest(client, convert):
    X, y = messy()
    X["grade"] = X["grade"].cat.rename_categories(str) if convert is pl.from_pandas else X["grade"]
    estimator = RandomForestClassifier(5, random_state=0)
    alone = clone(estimator).fit(X, y)
    gpuforest.dask.fit(estimator, convert(X), in_partitions(y, [77]), client=client)
    assert_same_fit(estimator, alone)


def test_csv_files_give_the_forest_of_the_table_that_pandas_reads(client, tmp_path):
    X, y = messy()
    X.assign(label=y).to_csv(tmp_path / "all.csv", index=False)
    whole = pd.read_csv(tmp_path / "all.csv", dtype={"note": "str", "day": "str"})
    lazy = dd.read_csv(tmp_path / "all.csv", dtype={"note": "str", "day": "str"}, blocksize=9000)
    alone = RandomForestClassifier(5, random_state=0).fit(whole.drop(columns="label"), whole.label)
    fitted = gpuforest.dask.fit(clone(alone), lazy.drop(columns="label"), lazy.label, client=client)
    assert_same_fit(fitted, alone)
    labels = gpuforest.dask.predict(fitted, lazy).compute(scheduler=client)
    assert_array_equal(labels, alone.predict(whole))


def load_anew(i, log):
    """Like a query with no order, this gives other rows each time."""
    with log.open("a") as file:
        file.write("x")
    values = np.random.default_rng().integers(2, size=50)
    return pd.DataFrame({"x": values, "y": values})


@pytest.mark.parametrize("as_array", [False, True])
def test_a_source_of_both_x_and_y_is_loaded_once(client, tmp_path, as_array):
    log = tmp_path / "loads"
    table = dd.from_map(load_anew, range(12), log=log, meta={"x": int, "y": int})
    X, y = table[["x"]], table["y"]
    if as_array:
        both = table.to_dask_array(lengths=[50] * 12)
        X, y = both[:, :1], both[:, 1]
    forest = gpuforest.dask.fit(RandomForestRegressor(2), X, y, client=client)
    assert log.read_text() == "x" * 12
    assert forest.predict([[0], [1]] if as_array else pd.DataFrame({"x": [0, 1]})).tolist() == [
        0,
        1,
    ]


def test_more_than_ten_partitions_keep_their_order(client):
    X, y, _ = numbers()
    alone = RandomForestClassifier(2, random_state=0).fit(pd.DataFrame(X), y)
    held = client.persist(dd.from_pandas(pd.DataFrame(X), npartitions=12))
    fitted = gpuforest.dask.fit(clone(alone), held, da.from_array(y, chunks=40), client=client)
    assert_same_fit(fitted, alone)


@pytest.mark.parametrize("n_shards", [1, 2])
def test_a_fit_leaves_on_the_cluster_only_what_the_caller_put_there(client, n_shards):
    X, y, _ = numbers()
    held = client.persist(da.from_array(X, chunks=300) + 1)
    gpuforest.dask.fit(RandomForestClassifier(2), held, y, client=client, n_shards=n_shards)
    with pytest.raises(ValueError, match="inconsistent") as still_holds_the_frames:
        estimator, labels = RandomForestClassifier(2), da.from_array(y[1:], chunks=300)
        gpuforest.dask.fit(estimator, held, labels, client=client, n_shards=n_shards)
    assert still_holds_the_frames.tb
    assert_array_equal(held.compute(scheduler=client), X + 1)
    deadline = time.monotonic() + PATIENCE
    while {key for keys in client.has_what().values() for key in keys} != set(held.dask):
        assert time.monotonic() < deadline, client.has_what()
        time.sleep(0.05)


@pytest.mark.parametrize("named", ["cuda", ["cuda:0", "cuda:0"]], ids=["one", "list"])
def test_a_worker_grows_the_same_forest_on_its_gpu(cuda, named, tmp_path):
    """The emulator exists only in this process, so this worker is a thread."""
    X, _, y = numbers(100)
    alone = RandomForestRegressor(20, max_depth=2, oob_score=True, random_state=0).fit(X, y)
    with local_client(tmp_path, n_workers=1, processes=False) as client:
        fitted = gpuforest.dask.fit(clone(alone).set_params(device=named), X, y, client=client)
    assert fitted.device_ == "cuda:0"
    fitted.device_ = alone.device_
    assert_same_fit(fitted, alone)


@pytest.mark.emulated
def test_a_worker_whose_gpu_is_full_uses_its_cpu(auto_prefers_gpu, tmp_path):
    from emulator import emulated_cuda
    from tests.estimators.test_fallback import fill

    X, _, y = numbers(100)
    forest = RandomForestRegressor(20, max_depth=2, oob_score=True, random_state=0)
    alone = clone(forest).set_params(device="cpu").fit(X, y)
    with emulated_cuda() as gpu, local_client(tmp_path, n_workers=1, processes=False) as client:
        assert RandomForestRegressor(1).fit(X, y).device_ == "cuda:0"
        _held = fill(gpu)
        assert_same_fit(gpuforest.dask.fit(forest, X, y, client=client), alone)


def test_a_quantile_forest_gives_the_same_intervals(client):
    X, _, y = numbers()
    alone = QuantileForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X, y)
    fitted = gpuforest.dask.fit(clone(alone), X, y, client=client)
    assert_array_equal(fitted.predict_interval(X, 0.8), alone.predict_interval(X, 0.8))


def test_warm_starts_and_a_random_state_object_follow_the_single_machine(client):
    X, y, _ = numbers()
    states = np.random.RandomState(0), np.random.RandomState(0)
    alone, fitted = (RandomForestClassifier(warm_start=True, random_state=one) for one in states)
    for n_trees in (3, 30):
        alone.set_params(n_estimators=n_trees).fit(X, y)
        gpuforest.dask.fit(fitted.set_params(n_estimators=n_trees), X, y, client=client)
    assert_same_fit(fitted, alone)
    assert states[0].rand() == states[1].rand()
    with pytest.warns(UserWarning, match="without increasing"):
        alone.set_params(oob_score=True).fit(X, y)
    with pytest.warns(UserWarning, match="without increasing"):
        gpuforest.dask.fit(fitted.set_params(oob_score=True), X, y, client=client)
    assert_same_fit(fitted, alone)


def test_each_worker_fetches_and_ranks_the_table_once_with_all_its_threads(client):
    X, y, _ = numbers(50_000)
    client.run(spies.watch_ranking)
    before = sum(client.run(spies.bytes_received).values())
    gpuforest.dask.fit(RandomForestClassifier(8, max_depth=2), X, y, client=client)
    assert list(client.run(spies.ranked).values()) == [[(len(X), 2)]] * 2
    moved = sum(client.run(spies.bytes_received).values()) - before
    assert X.nbytes < moved < 2 * X.nbytes


def test_one_bar_counts_the_trees_of_all_workers(client, capsys):
    X, y, _ = numbers()
    with client.as_current():
        gpuforest.dask.fit(RandomForestClassifier(9, verbose=1), X, y)
    assert "9/9" in capsys.readouterr().err.split("\r")[-1]


def test_a_workers_warning_reaches_the_caller(client):
    X, y, _ = numbers()
    with pytest.warns(UserWarning, match="do not have OOB scores") as caught:
        gpuforest.dask.fit(RandomForestClassifier(2, oob_score=True), X, y, client=client)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_workers_error_reaches_the_caller_and_leaves_the_earlier_fit(client):
    X, y, _ = numbers()
    estimator = RandomForestClassifier(2).fit(X, y)
    before = estimator._model
    X[433, 2] = np.inf
    with pytest.raises(ValueError, match="Column 2 holds infinity in row 433"):
        gpuforest.dask.fit(estimator, da.from_array(X, chunks=100), y, client=client)
    assert estimator._model is before


def test_what_is_no_forest_table_or_cluster_is_named(client):
    X, y, _ = numbers()
    with pytest.raises(TypeError, match=r"not a sklearn\..*DecisionTreeClassifier"):
        gpuforest.dask.fit(DecisionTreeClassifier(), X, y, client=client)
    with pytest.raises(TypeError, match="cannot read a Dask Bag"):
        gpuforest.dask.fit(RandomForestClassifier(), db.from_sequence(X), y, client=client)
    with pytest.raises(ValueError, match="There is no Dask client"):
        gpuforest.dask.fit(RandomForestClassifier(), X, y)

"""Data that no worker holds whole."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone

import gpuforest
import gpuforest.dask
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.dask import fitting
from gpuforest.dask.partitioned import deal
from gpuforest.dask.parts import Size
from gpuforest.estimators.base import begin_fit
from tests.dask import spies
from tests.dask.cases import assert_same_fit, in_partitions, messy, numbers


def fit(client, estimator, X, y, n_shards=2, **options):
    return gpuforest.dask.fit(clone(estimator), X, y, client=client, n_shards=n_shards, **options)


def test_a_file_sorted_by_label_scores_within_a_point_of_the_single_machine(client):
    X, y, _ = numbers(24_000)
    X_new, y_new, _ = numbers(10_000, seed=1)
    X, y = X[np.argsort(y)], np.sort(y)
    estimator = RandomForestClassifier(40, random_state=0)
    alone = clone(estimator).fit(X, y).score(X_new, y_new)
    client.run(spies.watch_ranking)
    fitted = fit(client, estimator, da.from_array(X, chunks=4000), da.from_array(y, chunks=4000))
    assert fitted.score(X_new, y_new) > alone - 0.01
    assert list(client.run(spies.ranked).values()) == [[(12_000, 2)]] * 2
    unshuffled = clone(estimator).fit(X[:12_000], y[:12_000])
    assert unshuffled.score(X_new, y_new) < alone - 0.1


def test_a_shards_trees_are_the_single_machines_with_no_weight_on_other_rows(client):
    X, _, y = numbers()
    y = np.stack([y, -y], axis=1)
    weights = np.where(np.arange(600) < 100, 0, np.arange(600) % 4)  # one block has none
    estimator = RandomForestRegressor(7, max_samples=150, random_state=0)
    fitted = fit(client, estimator, da.from_array(X, chunks=100), y, 3, sample_weight=weights)
    shard_of = deal(begin_fit(estimator).seed, range(600), 3)
    for shard, trees in enumerate([range(2), range(2, 4), range(4, 7)]):
        alone = clone(estimator).fit(X, y, weights * (shard_of == shard))
        for tree in trees:
            assert_array_equal(fitted[tree].predict(X), alone[tree].predict(X))
            assert_array_equal(fitted.estimators_samples_[tree], alone.estimators_samples_[tree])


def test_the_forest_does_not_depend_on_how_the_rows_were_cut(client):
    X, y, _ = numbers()
    estimator = RandomForestClassifier(4, random_state=0)
    in_memory = fit(client, estimator, X, y.tolist(), sample_weight=1.0)
    blocks = da.from_array(X, chunks=((1, 0, 299, 300), (2, 4)))
    assert_same_fit(fit(client, estimator, blocks, da.from_array(y, chunks=77)), in_memory)
    assert_same_fit(fit(client, estimator, sparse.coo_array(X), pd.Series(y)), in_memory)


@pytest.mark.parametrize("class_weight", [None, {"lost": 0}])
def test_classes_levels_and_columns_are_those_of_the_whole_table(client, class_weight):
    X, y = messy()
    estimator = RandomForestClassifier(10, class_weight=class_weight, random_state=0)
    alone = clone(estimator).fit(X, y)
    cuts = [200, 200, 400]
    fitted = fit(client, estimator, in_partitions(X, cuts), in_partitions(y, cuts))
    assert_equal(tuple(fitted._model.facts.schema), tuple(alone._model.facts.schema))
    assert_array_equal(fitted.classes_, ["late", "lost", "paid"])
    assert_array_equal(fitted.feature_names_in_, X.columns)
    weighty = y != "lost"
    assert fitted.score(X[weighty], y[weighty]) == 1


def test_class_weights_come_from_the_whole_table(client):
    X, y = np.zeros((100, 1)), np.repeat([0, 1, 2], [90, 9, 1])
    weights = np.where(y == 0, 2.0, 1.0)
    estimator = RandomForestClassifier(2, bootstrap=False, class_weight="balanced")
    fitted = fit(client, estimator, da.from_array(X, chunks=30), y, sample_weight=weights)
    # Each tree is one leaf. Together they hold every row once, so the classes weigh the same.
    totals = sum(
        tree.tree_.weighted_n_node_samples[0] * tree.predict_proba(X[:1]) for tree in fitted
    )
    assert_allclose(totals, [[weights.sum() / 3] * 3])


def test_counts_may_be_zero_throughout_a_partition(client):
    X, y, _ = numbers()
    X, y = X[np.argsort(y)], np.sort(y)
    estimator = RandomForestRegressor(10, criterion="poisson", random_state=0)
    assert fit(client, estimator, da.from_array(X, chunks=100), y).score(X, y) > 0.7
    with pytest.raises(ValueError, match="negative"):
        fit(client, estimator, X, y - 1)


def test_a_warm_start_keeps_the_earlier_trees_columns_and_classes(client):
    X, y = messy()
    estimator = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    before = estimator.apply(X)
    estimator.set_params(n_estimators=7)
    gpuforest.dask.fit(estimator, X.iloc[300:, ::-1], y[300:], client=client, n_shards=2)
    assert estimator.predict_proba(X).shape == (600, 3)
    assert_array_equal(estimator.apply(X)[:, :3], before)
    assert len(estimator) == len(estimator.estimators_samples_) == 7


def test_the_forest_saves_pickles_and_explains_like_any_other(client, tmp_path):
    X, _, y = numbers()
    weights = np.arange(600) % 3
    fitted = fit(client, RandomForestRegressor(10, random_state=0), X, y, sample_weight=weights)
    fitted.save(tmp_path / "forest")
    for copy in (gpuforest.load(tmp_path / "forest"), pickle.loads(pickle.dumps(fitted))):
        assert_same_fit(copy, fitted)
    explained = fitted.shap_values(X[:9]).sum(axis=1) + fitted.expected_value_
    assert_allclose(explained, fitted.predict(X[:9]))
    assert fitted.feature_importances_.argmax() == 0
    assert fitted.permutation_importance(X, y, oob=True).importances_mean.argmax() == 0
    assert_allclose(fitted.to_sklearn().predict(X), fitted.predict(X))


def test_data_too_large_for_a_worker_is_partitioned_unasked(client, monkeypatch):
    X, y, _ = numbers()
    monkeypatch.setattr(fitting, "MEMORY_SHARE", 50_000 / 2**32)
    client.run(spies.watch_ranking)
    with pytest.warns(UserWarning, match="each tree saw 1/3 of the rows"):
        fit(client, RandomForestClassifier(6), da.from_array(X, chunks=100), y, None)
    assert list(client.run(spies.ranked).values()) == [[(200, 2)] * 2] * 2
    with pytest.raises(ValueError, match="X needs 3 shards to fit the workers, and oob_score"):
        fit(client, RandomForestClassifier(oob_score=True), X, y, None)


def test_the_smallest_memory_decides_the_shards():
    size = Size(n_rows=10**7, n_cells=28 * 10**7, n_bytes=4 * 28 * 10**7)
    large, unlimited = {"memory_limit": 64e9}, {"memory_limit": 0}
    small_gpu = {**large, "gpu": {"memory-total": 8e9}}
    assert fitting.count_shards(size, {"a": large, "b": unlimited}, "auto") == 1
    assert fitting.count_shards(size, {"a": large, "b": {"memory_limit": 4e9}}, "auto") == 4
    assert fitting.count_shards(size, {"a": small_gpu}, "auto") == 2
    assert fitting.count_shards(size, {"a": small_gpu}, "cpu") == 1
    assert fitting.count_shards(size._replace(n_rows=2**31), {"a": unlimited}, "cpu") == 2


@pytest.mark.parametrize("labels", [np.arange(9000) // 3000, np.arange(9000) % 3])
def test_sorted_and_repeating_files_are_both_dealt_evenly(labels):
    shard_of = deal(7, range(9000), 3)
    assert_array_equal(np.bincount(shard_of), 3000)
    assert_allclose(np.bincount(shard_of * 3 + labels), 1000, atol=100)


@pytest.mark.parametrize(
    ("estimator", "n_shards", "message"),
    [
        (RandomForestRegressor(oob_score=True), 2, "oob_score needs all rows in one place"),
        (QuantileForestRegressor(), 2, "QuantileForestRegressor needs all rows in one place"),
        (RandomForestRegressor(2), 3, "Raise n_estimators to at least 3"),
        (RandomForestRegressor(), 0, "n_shards == 0"),
        (RandomForestRegressor(max_depth=0), 2, "max_depth"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_data_is_read(
    client, estimator, n_shards, message
):
    unreadable = da.ones((9, 2)).map_blocks(lambda block: 1 / 0, meta=np.ones((0, 0)))
    with pytest.raises(ValueError, match=message):
        fit(client, estimator, unreadable, np.ones(9), n_shards)


def test_faults_in_the_data_are_named(client):
    X, y, _ = numbers()
    estimator, blocks = RandomForestClassifier(4), da.from_array(X.copy(), chunks=100)
    with pytest.raises(ValueError, match="X has 600 rows and y has 599"):
        fit(client, estimator, blocks, da.from_array(y[1:], chunks=100))
    with pytest.raises(ValueError, match="the target y is None"):
        fit(client, estimator, blocks, None)
    with pytest.raises(ValueError, match="X has 2 rows for n_shards=3"):
        fit(client, estimator, X[:2], y[:2], 3)
    with pytest.raises(ValueError, match="Every row of a shard has a weight of zero"):
        fit(client, estimator, blocks, y, sample_weight=np.arange(600) == 0)
    with pytest.raises(ValueError, match="class_weight gives"):
        fit(client, clone(estimator).set_params(class_weight={0: -1}), blocks, y)
    X[433, 2] = np.inf
    with pytest.raises(ValueError, match="starts at row 400: Column 2 holds infinity in row 33"):
        fit(client, estimator, da.from_array(X, chunks=100), y)


def test_cudf_data_in_memory_is_dealt_out_as_pandas_data_is(client, cudf):
    X = pd.DataFrame({"x": np.arange(60.0), "town": ["Ayr", "Ely", "Rye"] * 20})
    y = X["town"].where(X["x"] < 30, "none")
    estimator = RandomForestClassifier(4, random_state=0, device="cpu")
    expected = fit(client, estimator, X, y).predict_proba(X)
    fitted = fit(client, estimator, cudf.from_pandas(X), cudf.from_pandas(y))
    assert_array_equal(gpuforest.dask.predict_proba(fitted, cudf.from_pandas(X)), expected)

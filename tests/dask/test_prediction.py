"""Lazy predictions equal the model's own."""

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.dask import predict, predict_proba, prediction
from tests.dask.cases import in_partitions, messy, numbers


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: da.from_array(X, chunks=((100, 0, 500), (2, 4))),
        lambda X: da.from_array(X, chunks=170)[da.ones(len(X), dtype=bool, chunks=170)],
        np.asarray,
        pd.DataFrame,
        pl.DataFrame,
        sparse.coo_array,
    ],
    ids=["blocks", "unknown lengths", "numpy", "pandas", "polars", "sparse"],
)
def test_arrays_and_tables_in_memory_give_a_dask_array(client, monkeypatch, convert):
    monkeypatch.setattr(prediction, "BLOCK_CELLS", 1000)
    X, y, _ = numbers()
    model = RandomForestClassifier(5).fit(X, np.array(["a", "bb", "ccc"])[y])
    for lazily, eagerly in [(predict, model.predict), (predict_proba, model.predict_proba)]:
        lazy = lazily(model, convert(X))
        assert isinstance(lazy, da.Array) and lazy.npartitions > 1
        assert lazy.dtype == eagerly(X).dtype
        assert_array_equal(lazy.compute(scheduler=client), eagerly(X), strict=True)


def test_a_long_table_in_memory_has_tasks_for_several_threads():
    X, y, _ = numbers()
    lazy = predict(RandomForestClassifier(1).fit(X, y), np.tile(X, (250, 1)))
    assert lazy.chunks == ((30_000,) * 5,)


def test_a_task_carries_only_its_own_rows_of_an_arrow_table(monkeypatch):
    monkeypatch.setattr(prediction, "BLOCK_ROWS", 1000)
    X, y, _ = numbers(20_000)
    model = RandomForestClassifier(1, max_depth=2).fit(X, y)
    lazy = predict(model, pa.table(dict(zip("abcdef", X.T, strict=True))))
    assert len(cloudpickle.dumps(lazy)) < 2 * X.nbytes
    assert_array_equal(lazy.compute(scheduler="sync"), model.predict(X))


def test_a_frame_keeps_its_index_and_names_the_classes(client, tmp_path):
    X, y = messy()
    model = RandomForestClassifier(5).fit(X, y)
    X = X.iloc[::-1, ::-1].assign(extra=1)
    frame = in_partitions(X, [200, 200, 400])
    lazy = predict(model, frame), predict_proba(model, frame)
    labels, shares = (one.compute(scheduler=client) for one in lazy)
    assert labels.to_dict() == dict(zip(X.index, model.predict(X), strict=True))
    expected = pd.DataFrame(model.predict_proba(X), X.index, ["late", "lost", "paid"])
    pd.testing.assert_frame_equal(shares, expected, check_exact=True)
    lazy[0].to_frame().to_parquet(tmp_path, compute_kwargs={"scheduler": client})
    assert_array_equal(pd.read_parquet(tmp_path)["prediction"], labels)


@pytest.mark.parametrize("as_frame", [False, True])
def test_several_outputs_have_the_models_shapes(client, as_frame):
    X, labels, amount = numbers()
    lazy = in_partitions(pd.DataFrame(X), [250]) if as_frame else da.from_array(X, chunks=250)
    regressor = RandomForestRegressor(3).fit(X, np.stack([amount, -amount], axis=1))
    assert_array_equal(predict(regressor, lazy).compute(scheduler=client), regressor.predict(X))
    model = RandomForestClassifier(3).fit(X, np.stack([labels, labels % 2], axis=1))
    for shares, expected in zip(predict_proba(model, lazy), model.predict_proba(X), strict=True):
        assert_array_equal(shares.compute(scheduler=client), expected)


def test_nothing_runs_until_asked_and_a_later_fit_changes_nothing():
    X, _, y = numbers()
    model = RandomForestRegressor(3).fit(X, y)
    expected = model.predict(X)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It computed.")):
        lazy = predict(model, da.from_array(X, chunks=100))
    model.fit(X, -y)
    assert_array_equal(lazy.compute(scheduler="sync"), expected)


def test_mistakes_fail_at_once():
    X, y = messy()
    model = RandomForestRegressor(2)
    with pytest.raises(NotFittedError):
        predict(model, X)
    model.fit(X, y == "paid")
    with pytest.raises(ValueError, match="lacks 1 of the columns seen when fitting: 'town'"):
        predict(model, in_partitions(X.drop(columns="town"), [9]))
    with pytest.raises(ValueError, match="X has 2 features"):
        predict(model, da.ones((9, 2)))
    with pytest.raises(TypeError, match="has no classes"):
        predict_proba(model, X)

"""Partitions read text as the whole table does."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuforest.dask
from gpuforest import RandomForestRegressor

# Only the last partition shows the decimal mark, the date order and that there are codes.
TABLE = pd.DataFrame(
    {
        "x": ["?", *(f"{i}.500" for i in range(1, 59)), "0,5"],
        "day": ["01/02/2024"] * 59 + ["01/25/2024"],
        "zip": ["10001"] * 59 + ["02134"],
        "y": np.arange(60.0),
    }
)
X = TABLE.drop(columns="y")


def fit(client, forest, table):
    parts = dd.from_pandas(table, 3)
    return gpuforest.dask.fit(forest, parts[list(X)], parts.y, client=client, n_shards=2)


def test_partitions_read_text_as_the_whole_table_does(client):
    forest = fit(client, RandomForestRegressor(4), TABLE)
    assert_array_equal(forest.encode(X), RandomForestRegressor(1).fit(X, TABLE.y).encode(X))
    assert forest.encode(X)[1, 0] == 1500
    lazily = gpuforest.dask.predict(forest, dd.from_pandas(X, 3))
    assert_array_equal(lazily.compute(), forest.predict(X))


def test_a_warm_start_refuses_new_categories(client):
    forest = RandomForestRegressor(2, warm_start=True).fit(X, TABLE.y).set_params(n_estimators=4)
    with pytest.raises(ValueError, match=r"Column 'zip'.*'94110'.*warm_start=False"):
        fit(client, forest, TABLE.assign(zip="94110"))

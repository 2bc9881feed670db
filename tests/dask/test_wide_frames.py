"""Frames of many columns are read in bulk, however pandas holds them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_array_equal

from gpuforest import RandomForestClassifier
from gpuforest.dask import cluster, fit
from gpuforest.dask.steadiness import digest
from gpuforest.inputs import read_training
from gpuforest.inputs.sources.pandas_blocks import is_scattered

NUMBERS = np.random.default_rng(0).integers(0, 100, (400, 150))
WHOLE = pd.DataFrame(NUMBERS).astype({j: "f8" if j % 3 else "i2" for j in range(150)})
WHOLE = WHOLE.copy().add_prefix("x").assign(town=["Bern", "Chur"] * 200).copy()
SCATTERED = pd.concat([WHOLE.iloc[:, :9], *(WHOLE[name] for name in WHOLE.columns[9:])], axis=1)


def test_the_blocks_do_not_change_what_is_read():
    assert is_scattered(SCATTERED) and not is_scattered(WHOLE)
    for frame in (WHOLE, SCATTERED):
        assert_array_equal(read_training(frame, "from_dtype")[0].X[:, :-1], NUMBERS)


def test_a_digest_tells_cells_apart_but_not_blocks():
    assert digest(WHOLE) == digest(SCATTERED)
    for name in ("x0", "x149", "town"):
        assert digest(SCATTERED.assign(**{name: WHOLE[name].to_numpy()[::-1]})) != digest(WHOLE)


def test_a_wide_frame_weighs_what_it_holds():
    assert sizeof.dispatch(pd.DataFrame) is not cluster._weigh_by_column
    assert sizeof(SCATTERED) == pytest.approx(WHOLE.memory_usage(deep=True).sum(), rel=0.05)


def test_short_partitions_of_a_wide_frame_give_the_plain_forest(client):
    X, y = WHOLE.join(WHOLE.add_suffix("_again")), WHOLE["x0"] > 50
    lazy = dd.from_pandas(X, 3), dd.from_pandas(y, 3)
    forest = fit(RandomForestClassifier(3, random_state=0), *lazy, client=client)
    expected = RandomForestClassifier(3, random_state=0).fit(X, y)
    assert_array_equal(forest.apply(X), expected.apply(X))

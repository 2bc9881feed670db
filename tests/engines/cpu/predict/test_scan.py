"""Testing all splits of small trees adds the same bits as walking them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest import ExtraTreesRegressor, RandomForestRegressor
from gpuforest.engines.cpu.predict.scan import scan_votes


@pytest.mark.parametrize(
    ("dtype", "order", "offset"), [("f4", "C", 0), ("f8", "F", 0), ("f8", "C", 2**30)]
)
@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_a_scan_reaches_the_leaves_of_a_walk(kind, dtype, order, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(333, 5)).round(2) + offset  # which float32 cannot tell apart
    X[200:][rng.random((133, 5)) < 0.2] = np.nan
    fitted = kind(140, max_leaf_nodes=40, random_state=0).fit(X, rng.normal(size=len(X)))
    forest = fitted._model.host_forest()
    limits = forest.splits.view(np.float64)[:64, 0].clip(max=2**31)
    X[:64], X[64:128] = limits[:, None], np.nextafter(limits, np.inf)[:, None]
    X, sums = np.array(X, dtype, order=order), np.zeros((len(X), 1))
    assert scan_votes(forest, forest.values, X, sums, n_threads=2)
    leaves = fitted.apply(X) - np.diff(forest.split_start) + forest.leaf_start[:-1]
    assert_array_equal(sums, forest.values[leaves].cumsum(axis=1)[:, -1])

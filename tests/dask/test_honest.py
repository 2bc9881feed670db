"""A cluster gives the single machine's honest forest."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuforest.dask
from gpuforest import CausalForest, HonestForestRegressor, RandomForestRegressor
from tests.training.causal.cases import confounded

X, DOSE, Y, _ = confounded(400, dose=True)


def test_a_cluster_gives_the_single_machines_effects(client):
    groups = np.arange(400) // 2
    alone = CausalForest(22, random_state=0).fit(X, DOSE, Y, groups=groups)
    rows, dose = da.from_array(X, chunks=150), da.from_array(DOSE, chunks=90)
    forest = CausalForest(22, random_state=0)
    gpuforest.dask.fit(forest, rows, Y, treatment=dose, groups=groups, client=client)
    assert_array_equal(forest.predict_interval(X), alone.predict_interval(X))
    assert_array_equal(forest.oob_effect_, alone.oob_effect_)
    assert forest.average_treatment_effect() == alone.average_treatment_effect()
    assert_array_equal(gpuforest.dask.predict(forest, rows).compute(), alone.predict(X))


def test_a_cluster_gives_the_single_machines_means(client):
    forest = gpuforest.dask.fit(HonestForestRegressor(9, random_state=0), X, Y, client=client)
    alone = HonestForestRegressor(9, random_state=0).fit(X, Y)
    assert_array_equal(forest.confidence_interval(X), alone.confidence_interval(X))


def test_poor_overlap_reaches_the_caller(client):
    treated = X[:, 0] > 0.5
    with pytest.warns(UserWarning, match="Overlap is poor"):
        gpuforest.dask.fit(
            CausalForest(4), X, Y, treatment=treated, expected_outcome=0.0, client=client
        )


@pytest.mark.parametrize(
    ("forest", "options", "message"),
    [
        (CausalForest(), {}, "needs a treatment"),
        (CausalForest(), {"treatment": np.ones(400)}, "treatment is 1 in every"),
        (RandomForestRegressor(), {"treatment": DOSE}, "Only a CausalForest takes treatment"),
        (HonestForestRegressor(), {"n_shards": 2}, "an honest forest needs all rows"),
    ],
)
def test_mistakes_are_refused(client, forest, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gpuforest.dask.fit(forest, X, Y, client=client, **options)

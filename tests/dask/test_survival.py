"""Each worker fills the leaves of its own survival trees."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone

import gpuforest.dask
from gpuforest import RandomSurvivalForest
from tests.dask.cases import assert_same_fit
from tests.training.survival.cases import cohort, kaplan_meier, raw_cohort


@pytest.mark.parametrize("oob_score", [False, True])
def test_shared_data_gives_the_single_machines_curves(client, oob_score):
    X, y = raw_cohort(300)
    forest = RandomSurvivalForest(25, oob_score=oob_score, random_state=0)
    alone, lazy = clone(forest).fit(X, y), dd.from_pandas(X, 3)
    gpuforest.dask.fit(forest, lazy, dd.from_pandas(y, 2), client=client)
    assert_same_fit(forest, alone)
    assert_equal(tuple(forest._model.host_hazards()), tuple(alone._model.host_hazards()))
    assert_array_equal(
        client.compute(gpuforest.dask.predict(forest, lazy)).result(), alone.predict(X)
    )


def test_each_shards_trees_hold_the_curves_of_their_own_rows(client):
    X, y = cohort(300)
    y["days"] += np.arange(300) / 300  # so that the shards share no time
    forest = RandomSurvivalForest(3, random_state=0)
    gpuforest.dask.fit(forest, X, y, client=client, n_shards=3)
    assert_array_equal(forest.unique_times_, np.sort(y["days"]))
    curves = [
        kaplan_meier(y[drawn][leaves[drawn] == leaves[0]], forest.unique_times_)
        for leaves, drawn in zip(forest.apply(X).T, forest.estimators_samples_, strict=True)
    ]
    assert_allclose(forest.predict_survival_function(X[:1])[0].y, np.mean(curves, 0), atol=1e-11)
    assert forest.permutation_importance(X, y, oob=True).importances_mean.argmax() == 0

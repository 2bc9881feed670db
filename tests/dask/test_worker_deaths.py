"""A worker that dies costs time, and changes nothing."""

import dask.array as da
import pytest
from sklearn.base import clone

import gpuforest.dask
from gpuforest import RandomForestClassifier
from tests.dask import spies
from tests.dask.cases import assert_same_fit, numbers


@pytest.mark.parametrize("death", [spies.die_while_growing, spies.die_while_reading])
def test_shared_data_survives_a_killed_worker_bit_for_bit(client, tmp_path, death):
    """The worker that reads has the only copy of a table that came from memory."""
    X, y, _ = numbers(3000)
    alone = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y)
    client.run(death, tmp_path / "died")
    fitted = gpuforest.dask.fit(clone(alone), X, y, client=client)
    assert (tmp_path / "died").exists()
    assert_same_fit(fitted, alone)


def test_partitioned_data_survives_a_killed_worker_bit_for_bit(client, tmp_path):
    X, y = (da.from_array(one, chunks=500) for one in numbers(3000)[:2])
    estimator = RandomForestClassifier(10, random_state=0)
    calm = gpuforest.dask.fit(clone(estimator), X, y, client=client, n_shards=2)
    client.run(spies.die_while_growing, tmp_path / "died")
    gpuforest.dask.fit(estimator, X, y, client=client, n_shards=2)
    assert (tmp_path / "died").exists()
    assert_same_fit(estimator, calm)

"""Trees on a cluster draw whole groups, with or without replacement."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuforest.dask
from gpuforest import RandomForestRegressor
from tests.dask.cases import assert_same_fit, in_partitions, numbers

X, _, Y = numbers()
NUMBERS = np.random.default_rng(0).geometric(0.03, len(X))
NAMES = pd.Series([f"patient {i}" for i in NUMBERS])
HALF = {"bootstrap": False, "max_samples": 0.5}


@pytest.mark.parametrize(
    ("draws", "groups"), [({}, NAMES), (HALF, NAMES), (HALF, None)], ids=["groups", "both", "half"]
)
def test_shared_data_gives_the_single_machines_draws(client, draws, groups):
    alone = RandomForestRegressor(40, oob_score=True, random_state=0, **draws)
    lazy = None if groups is None else in_partitions(groups, [100, 450])
    fitted = gpuforest.dask.fit(clone(alone), X, Y, groups=lazy, client=client)
    assert_same_fit(fitted, alone.fit(X, Y, groups=groups))


@pytest.mark.parametrize("draws", [{}, HALF], ids=["bootstrap", "half"])
def test_a_group_goes_to_one_shard_and_is_drawn_whole(client, tmp_path, draws):
    forest, weights = RandomForestRegressor(60, random_state=0, **draws), NUMBERS != 3
    options = {"client": client, "n_shards": 3, "sample_weight": weights}
    lazy = in_partitions(NAMES, [100, 100, 450])
    gpuforest.dask.fit(forest, da.from_array(X, chunks=170), Y, groups=lazy, **options)
    counts = np.array([np.bincount(rows, minlength=len(X)) for rows in forest.estimators_samples_])
    by_group = pd.DataFrame(counts.T).groupby(NUMBERS)
    assert (by_group.nunique() == 1).all(axis=None)
    assert counts.max() > 1 if forest.bootstrap else counts.max() == 1
    in_shard = counts.reshape(3, 20, -1).any(axis=1)
    assert (in_shard.sum(axis=0) == weights).all()
    assert np.ptp(in_shard.sum(axis=1)) < 2 * by_group.size().max()

    # Neither the partitions nor the labels' type matter.
    assert_same_fit(
        gpuforest.dask.fit(clone(forest), X, Y, groups=list(NUMBERS), **options), forest
    )
    forest.save(tmp_path / "forest")
    loaded = gpuforest.load(tmp_path / "forest")
    np.testing.assert_equal(loaded.estimators_samples_, forest.estimators_samples_)
    assert loaded.permutation_importance(X, Y, oob=True).importances_mean.argmax() == 0


def test_without_replacement_a_fraction_is_one_of_the_shard(client):
    forest = gpuforest.dask.fit(RandomForestRegressor(4, **HALF), X, Y, client=client, n_shards=2)
    assert {(len(rows), len(set(rows))) for rows in forest.estimators_samples_} == {(150, 150)}


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.arange(600) % 2, "groups has only 2"),
        (np.arange(599), "groups has 599"),
        (NAMES.mask(NAMES.index == 205), "starts at row 200: groups has no label in row 5"),
        (7, "one label per row"),
    ],
)
def test_groups_that_cannot_be_dealt_are_refused(client, groups, message):
    with pytest.raises(ValueError, match=message):
        gpuforest.dask.fit(RandomForestRegressor(3), X, Y, groups=groups, client=client, n_shards=3)


@pytest.mark.parametrize("n_levels", [4, 60])
def test_a_copy_in_another_shard_does_not_make_noise_important(client, n_levels):
    rng, rows = np.random.default_rng(0), np.arange(1800) // 3
    table = np.column_stack([rng.integers(n_levels, size=600), rng.normal(size=(600, 2))])
    table, y = table[rows], (table[:, 0] % 2 * 2 + rng.normal(size=600))[rows]
    forest = RandomForestRegressor(60, categorical_features=[0], random_state=0)
    gpuforest.dask.fit(forest, da.from_array(table, chunks=600), y, client=client, n_shards=2)
    found = forest.permutation_importance(table, y, oob=True, random_state=0).importances_mean
    assert max(abs(found[1:])) < 0.1 * found[0]

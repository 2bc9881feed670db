"""Raw tables give a cluster what they give one machine: in both kinds of fit, and in prediction."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone

import gpuforest
import gpuforest.dask
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.dask.dealing import deal
from gpuforest.estimators.base import begin_fit
from tests.dask.cases import assert_same_fit, in_partitions, numbers

BOTH = pytest.mark.parametrize("n_shards", [1, 2], ids=["shared", "partitioned"])


def fit(client, estimator, X, y, n_shards=1, **options):
    """X comes in three partitions, and y in two."""
    lazy = in_partitions(X, [len(X) // 5, len(X) // 2]), in_partitions(pd.Series(y), [len(X) // 3])
    return gpuforest.dask.fit(clone(estimator), *lazy, client=client, n_shards=n_shards, **options)


def shops(n_rows=12_000):
    """Return 2,000 shops that matter, in order, beside 5 towns, 40 tills that do not, and sizes."""
    rng = np.random.default_rng(0)
    shop, town = np.arange(n_rows) * 2000 // n_rows, rng.integers(0, 5, n_rows)
    X = pd.DataFrame(
        {
            "shop": [f"shop {i}" for i in shop],
            "town": np.array(list("abcde"))[town],
            "till": pd.Categorical(rng.integers(0, 40, n_rows)),
            "size": rng.normal(size=n_rows),
        }
    )
    return X, 2 * rng.normal(size=2000)[shop] + town % 2 + rng.normal(scale=0.3, size=n_rows)


def spelt(n_rows=600):
    """Return text whose first fifth would be read in another way by itself."""
    rng, is_early = np.random.default_rng(0), np.arange(n_rows) < n_rows // 5
    amount, days = rng.uniform(0, 100, n_rows).round(1), rng.integers(0, 300, n_rows)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    X = pd.DataFrame(
        {
            "amount": np.where(is_early, "?", amount.astype(str)),
            "day": np.where(is_early, "NA", dates.strftime("%Y-%m-%d")),
            "zip": np.where(is_early, "10001", rng.choice(["02134", "02139"], n_rows)),
            "mark": pd.Categorical.from_codes(days % 12, list("zyxwvutsrqpo"), ordered=True),
        }
    )
    return X, amount / 10 + days / 30 + days % 12


@pytest.mark.parametrize("kind", [RandomForestClassifier, QuantileForestRegressor])
def test_thousands_of_categories_give_the_single_machines_forest(client, kind):
    X, y = shops()
    y = np.digitize(y, [-1, 1]) if kind is RandomForestClassifier else y
    alone = kind(21, oob_score=True, random_state=0).fit(X, y)
    fitted = fit(client, alone, X, y)
    assert_same_fit(fitted, alone)
    assert fitted.oob_score_ > 0.7
    if kind is QuantileForestRegressor:
        assert_array_equal(fitted.predict_interval(X[::50]), alone.predict_interval(X[::50]))


def test_each_shard_orders_thousands_of_categories_as_one_machine_would(client, tmp_path):
    X, y = shops()
    estimator = RandomForestRegressor(6, random_state=0)
    fitted = fit(client, estimator, X, y, 2)
    assert len(fitted._model.facts.schema.column(0).levels) == 2000
    shard_of = deal(begin_fit(estimator).seed, range(len(X)), 2)
    for shard, trees in enumerate([slice(3), slice(3, 6)]):
        alone = clone(estimator).fit(X[shard_of == shard], y[shard_of == shard])
        assert_array_equal(fitted.apply(X)[:, trees], alone.apply(X)[:, trees])
    fitted.save(tmp_path / "forest")
    lazy = gpuforest.dask.predict(gpuforest.load(tmp_path / "forest"), in_partitions(X, [9, 5000]))
    assert_array_equal(client.compute(lazy).result(), fitted.predict(X))


@BOTH
def test_text_is_read_by_the_whole_column(client, n_shards):
    X, y = spelt()
    alone = RandomForestRegressor(6, monotonic_cst={"mark": 1}, random_state=0).fit(X, y)
    fitted = fit(client, alone, X, y, n_shards)
    schema = fitted._model.facts.schema
    assert [schema.column(j).kind for j in range(4)] == ["number", "time", *["category"] * 2]
    assert_equal(tuple(schema), tuple(alone._model.facts.schema))
    if n_shards == 1:
        assert_same_fit(fitted, alone)
    retyped = X.assign(zip=X["zip"].astype(int), mark=X["mark"].astype(str).str.upper())
    lazy = gpuforest.dask.predict(fitted, dd.from_pandas(retyped.iloc[:, ::-1], npartitions=7))
    assert_array_equal(client.compute(lazy).result(), fitted.predict(X))


@BOTH
def test_stray_text_in_one_partition_is_named(client, n_shards):
    X, y = spelt()
    X.loc[500, "amount"] = "about 9"
    with pytest.raises(ValueError, match=r"'amount'.* 'about 9'"):
        fit(client, RandomForestRegressor(2), X, y, n_shards)


@BOTH
def test_a_warm_start_refuses_new_categories(client, n_shards):
    X, y = spelt()
    forest = RandomForestRegressor(2, warm_start=True).fit(X, y).set_params(n_estimators=4)
    X.loc[500, "zip"] = "09999"
    options = {"client": client, "n_shards": n_shards}
    with pytest.raises(ValueError, match=r"'zip'.*first fit lacked"):
        gpuforest.dask.fit(forest, in_partitions(X, [300]), y, **options)
    assert len(forest) == 2
    assert len(gpuforest.dask.fit(forest, X, y, sample_weight=X.index != 500, **options)) == 4


def test_repeated_rows_are_drawn_together_across_partitions(client):
    X, _, y = numbers(300)
    X, y = pd.DataFrame(np.tile(X, (2, 1))), np.tile(y, 2)
    alone = QuantileForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    fitted = fit(client, alone, X, y)
    assert_same_fit(fitted, alone)
    assert_array_equal(fitted.oob_prediction_[:300], fitted.oob_prediction_[300:])
    assert_array_equal(fitted.predict_interval(X), alone.predict_interval(X))


@BOTH
def test_repeated_rows_make_no_noise_important(client, n_shards):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(300, 3)).repeat(2, 0)), rng.normal(size=300).repeat(2)
    fitted = fit(client, RandomForestRegressor(30, random_state=0), X, y, n_shards)
    assert fitted.permutation_importance(X, y, oob=True).importances_mean.max() < 0.2


@pytest.mark.parametrize("scorer", ["roc_auc", "neg_log_loss"])
def test_a_scorers_name_gives_the_single_machines_score(client, scorer):
    X, y, _ = numbers()
    X, y = pd.DataFrame(X), np.where(y > 0, "yes", "no")
    alone = RandomForestClassifier(30, oob_score=scorer, random_state=0).fit(X, y)
    assert_same_fit(fit(client, alone, X, y), alone)
    with pytest.raises(ValueError, match="oob_score needs all rows"):
        fit(client, alone, X, y, 2)


@BOTH
def test_out_of_bag_refuses_other_rows(client, n_shards):
    X, y, _ = numbers()
    X = pd.DataFrame(X)
    forest = fit(client, RandomForestClassifier(30, warm_start=True), X, y, n_shards)
    assert forest.permutation_importance(X, y, oob=True).importances_mean.argmax() == 0
    with pytest.raises(ValueError, match="same rows"):
        forest.permutation_importance(X[::-1], y[::-1], oob=True)
    forest.set_params(n_estimators=60, oob_score=True)
    with pytest.raises(ValueError, match="same rows"):
        gpuforest.dask.fit(forest, X[::-1], y[::-1], client=client)
    assert gpuforest.dask.fit(forest, X, y, client=client).oob_score_ > 0.7


@BOTH
def test_an_order_is_kept_when_partitions_list_only_their_own_categories(client, n_shards):
    grade = np.r_[np.arange(120) % 5, np.arange(480) % 20]
    X = pd.DataFrame({"grade": pd.Categorical(grade, range(19, -1, -1), ordered=True)})
    fitted = fit(client, RandomForestRegressor(4), X, grade * 1.0, n_shards)
    column = fitted._model.facts.schema.column(0)
    assert column.ordered and list(column.levels) == [str(i) for i in range(19, -1, -1)]


@BOTH
def test_partitions_that_disagree_on_an_order_are_refused(client, n_shards):
    parts = [pd.DataFrame({"c": pd.Categorical([1, 2], o, ordered=True)}) for o in ([1, 2], [2, 1])]
    X = dd.from_map(pd.DataFrame.copy, parts, meta=parts[0][:0], enforce_metadata=False)
    with pytest.raises(ValueError, match="order their categories differently"):
        gpuforest.dask.fit(RandomForestRegressor(2), X, [1] * 4, client=client, n_shards=n_shards)

"""X, y and the weights stay paired, whatever order their source gives its rows in."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import wait
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import gpuforest.dask
from gpuforest import RandomForestRegressor
from gpuforest.dask import graphs, steadiness
from gpuforest.dask.parts import Data
from tests.dask import spies
from tests.dask.cases import PATIENCE, assert_same_fit

N_PARTS, N_ROWS = 4, 60
META = pd.DataFrame({"x": [0.0], "y": [0.0], "w": [0.0], "key": [0]})[:0]


def in_order(part):
    """y equals x, but in the rows of no weight."""
    x, weight = np.arange(N_ROWS) % 6.0, np.arange(N_ROWS) // 6 % 2 * 1.0
    return pd.DataFrame({"x": x, "y": np.where(weight, x, -9), "w": weight, "key": x // 2 + part})


def query(part, log=None):
    if log:
        with log.open("a") as file:
            file.write("x")
    return scramble(in_order(part).astype({"key": int}))


def query_columns(part, log=None, columns=None):
    return query(part, log)[columns or list(META)]


def scramble(rows):
    return rows.take(np.random.default_rng().permutation(len(rows))).reset_index(drop=True)


def from_map(log, function=query, **options):
    return dd.from_map(function, range(N_PARTS), log=log, meta=META, **options)


def from_delayed(log):
    return dd.from_delayed([dask.delayed(query)(part, log) for part in range(N_PARTS)], META)


def from_parquet(log):
    for part in range(N_PARTS):
        query(part, log).to_parquet(log.with_name(f"{part}.parquet"))
    return dd.read_parquet(str(log.with_name("*.parquet")))


SOURCES = {
    "from_map": from_map,
    "columns": lambda log: from_map(log, query_columns),
    "checked columns": lambda log: from_map(log, query_columns, enforce_metadata=True),
    "from_delayed": from_delayed,
    "parquet": from_parquet,
    "mapped": lambda log: from_parquet(log).map_partitions(scramble, meta=META),
    "filtered": lambda log: (rows := from_map(log, query_columns))[rows.key != 1],
    "shuffled": lambda log: from_map(log, query_columns).shuffle("key"),
    "by tasks": lambda log: from_map(log).shuffle("key", shuffle_method="tasks"),
    "merged": lambda log: from_map(log).merge(
        dd.from_pandas(pd.DataFrame({"key": range(9), "z": 1}), 3), on="key", broadcast=False
    ),
    "persisted": lambda log: from_map(log).persist(),
}
FORMS = {
    "frames": lambda t: (t[["x"]], t.y, t.w),
    "mixed": lambda t: (t[["x"]], t.y.values, t.w),
    "arrays": lambda t: (t[["x"]].values, t.y.to_dask_array(), t.w.values),
}


def assert_paired(client, X, y, weights, **options):
    forest = RandomForestRegressor(2, bootstrap=False)
    gpuforest.dask.fit(forest, X, y, sample_weight=weights, client=client, **options)
    rows = pd.DataFrame({"x": np.arange(6.0)})
    found = forest.predict(rows if hasattr(forest, "feature_names_in_") else rows.to_numpy())
    assert_array_equal(found, rows.x)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", SOURCES)
def test_one_source_is_loaded_once_and_stays_paired(client, tmp_path, source, form):
    with client.as_current(), dask.config.set(scheduler=client):
        arguments = FORMS[form](SOURCES[source](tmp_path / "loads"))
    assert_paired(client, *arguments, n_shards=1 + len(source + form) % 2)
    assert (tmp_path / "loads").read_text() == "x" * N_PARTS


@pytest.mark.parametrize("source", ["columns", "from_delayed"])
def test_arrays_of_known_lengths_may_be_cut_anew(client, tmp_path, source):
    table = SOURCES[source](tmp_path / "loads")
    with dask.config.set(scheduler="sync"):
        X, rest = (table[names].to_dask_array(lengths=True) for names in (["x"], ["y", "w"]))
    assert_paired(client, X.rechunk(50), rest[:, 0] + 0, dd.from_dask_array(rest[:, 1]), n_shards=2)


def test_steps_of_the_users_own_on_each_argument_do_not_load_the_source_again(client, tmp_path):
    table = from_map(tmp_path / "loads")
    X, y = table[["x"]].map_partitions(lambda rows: rows), table.y.map(float, meta=META.y)
    assert_paired(client, X, y.values, table.w)
    assert (tmp_path / "loads").read_text() == "x" * N_PARTS


def test_random_noise_on_x_alone_is_no_other_order(client):
    table = from_map(None)
    X = table[["x"]].map_partitions(lambda rows: rows + np.random.default_rng().random() / 99)
    assert_paired(client, X, table.y.values, table.w)


def test_a_block_that_the_cluster_remembers_is_not_paired_with_a_new_load(client):
    table = from_map(None)
    earlier = client.persist(table.y.values)
    earlier.compute(scheduler=client)
    assert_paired(client, table[["x"]], table.y.values, table.w)


APART = {
    "y in memory": lambda t: (t[["x"]], t.y.compute(scheduler="sync"), None),
    "weights in memory": lambda t: (t[["x"]], t.y, t.w.compute(scheduler="sync").to_numpy()),
    "y persisted": lambda t: (t[["x"]].values, t.y.persist(scheduler="sync"), None),
    "two queries": lambda t: (t[["x"]], from_delayed(None).y, None),
    "then shuffled": lambda t: (t.shuffle("key", shuffle_method="p2p")[["x"]], np.zeros(240), None),
}


@pytest.mark.parametrize("case", APART)
def test_rows_that_cannot_be_paired_are_refused(client, case):
    with pytest.raises(ValueError, match=r"loaded apart.*persist"):
        assert_paired(client, *APART[case](from_map(None)))


def test_separate_shuffles_on_disk_are_refused(client):
    table = dd.from_pandas(in_order(0), 2).shuffle("key", shuffle_method="disk")
    with pytest.raises(ValueError, match=r"shuffled on disk.*persist"):
        assert_paired(client, *FORMS["mixed"](table))


def test_separate_sources_of_a_fixed_order_are_taken(client):
    X = dd.from_map(lambda part: in_order(part)[["x"]], range(N_PARTS))
    whole = pd.concat(map(in_order, range(N_PARTS)))
    y = da.from_delayed(dask.delayed(whole.y.to_numpy)(), (len(whole),), float)
    assert_paired(client, X, y, whole.w)


def test_dasks_own_readers_and_operations_need_no_checks(tmp_path):
    table = in_order(0).assign(town="Rye", day=pd.Timestamp("2020-01-01"))
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    for rows in [
        dd.from_pandas(table, 3),
        dd.read_csv(tmp_path / "t.csv", blocksize=500),
        dd.read_parquet(tmp_path / "t.parquet"),
        dd.read_parquet(str(tmp_path / "t.parquet"), filesystem="arrow"),
    ]:
        rows = rows[rows.x > 0].fillna(0).astype({"x": "f4"}).assign(z=rows.x * 2).dropna()
        named = {"X": rows.drop(columns="y"), "y": rows.y.values, "w": da.from_array(np.ones(9), 2)}
        assert not steadiness.unsteady_keys(graphs.one_graph(named, optimise=True).tasks)


def test_queries_and_draws_are_not_taken_for_steady():
    rows = dd.from_pandas(in_order(0), 2)
    for one in [
        dd.from_map(pd.read_sql, ["SELECT 1"], con="sqlite://", meta=META),
        rows.map_partitions(pd.DataFrame.sample, frac=1),
        rows.map_partitions(dask.utils.M.sample, frac=1),
        da.ones(4).map_blocks(np.random.permutation),
    ]:
        assert steadiness.unsteady_keys(graphs.one_graph({"X": one}, optimise=True).tasks)


@pytest.mark.parametrize(
    "make",
    [
        lambda v: np.array(v)[:, None] * [1.0, np.nan],
        lambda v: np.array(v, "M8[D]"),
        lambda v: np.array(v, object),
        lambda v: sparse.csr_array(np.array(v)[:, None]),
        lambda v: pd.Series(v, dtype="category"),
        lambda v: pd.DataFrame({"a": 1, "b": pd.array(v, "Int8")}),
        lambda v: pd.DataFrame({"a": list(map(str, v)), "b": [[1]] * 3}),
        lambda v: {"rows": v},
    ],
)
def test_a_digest_tells_another_order(make):
    first, again, other = (steadiness.digest(make(v)) for v in ([0, 1, 2], [0, 1, 2], [1, 0, 2]))
    assert first == again != other


def lose_x_alone(client, monkeypatch):
    """Once all is loaded, kill a worker that holds some of X, after copying y from it."""
    hand_over, deaths = Data._hand_over, []

    def doomed(data):
        X, *others = arguments = hand_over(data)
        if not deaths:
            copied = [block for other in others for block in other.blocks]
            with client.as_current():
                wait(X.blocks + copied)
            client.replicate(copied)
            deaths.append(client.who_has(X.blocks[:1])[X.blocks[0].key][0])
            client.restart_workers(deaths, timeout=PATIENCE)
        return arguments

    monkeypatch.setattr(Data, "_hand_over", doomed)
    return deaths


@pytest.mark.parametrize(("source", "n_shards"), [("from_map", 1), ("persisted", 2)])
def test_rows_stay_paired_when_only_x_is_lost_with_a_worker(
    client, tmp_path, monkeypatch, source, n_shards
):
    with dask.config.set(scheduler=client):
        table = SOURCES[source](tmp_path / "loads")
    deaths = lose_x_alone(client, monkeypatch)
    assert_paired(client, table[["x"]], table.y.values, table.w, n_shards=n_shards)
    assert deaths


def test_a_source_of_a_fixed_order_does_not_start_over(client, tmp_path, monkeypatch):
    table = dd.from_map(in_order, range(N_PARTS))
    X, y = table[["x"]], table.y.values
    calm = gpuforest.dask.fit(RandomForestRegressor(4, random_state=0), X, y, client=client)
    monkeypatch.setattr(gpuforest.dask.fitting, "RETRIES", 0)
    client.run(spies.die_while_growing, tmp_path / "died")
    assert_same_fit(gpuforest.dask.fit(clone(calm), X, y, client=client), calm)
    assert (tmp_path / "died").exists()


def test_arguments_persisted_apart_are_refused_once_a_death_reorders_one(client, monkeypatch):
    table = from_map(None)
    X, y, weights = client.persist([table[["x"]], table.y, table.w])
    assert_paired(client, X, y, weights)
    lose_x_alone(client, monkeypatch)
    with pytest.raises(ValueError, match="persisted apart"):
        assert_paired(client, X, y, weights, n_shards=2)

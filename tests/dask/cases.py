"""Clusters and tables for these tests, and what it means for two forests to be the same."""

import os
from contextlib import contextmanager
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal, assert_equal

PATIENCE = 120  # seconds; only a failure waits this long
_BUSY_MACHINE = {
    "distributed.admin.tick.limit": "1h",
    # By default, a killed worker that takes over 15 seconds to restart is dropped for good.
    "distributed.deploy.lost-worker-timeout": "1h",
}


@contextmanager
def local_client(folder, **options):
    with (
        mock.patch.dict(os.environ),  # starting a worker sets OMP_NUM_THREADS in this process too
        dask.config.set(_BUSY_MACHINE),
        LocalCluster(
            threads_per_worker=2,
            memory_limit="4GiB",
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address=None,
            # Even without a dashboard, the scheduler opens an HTTP port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
            **options,
        ) as cluster,
        Client(cluster, timeout=PATIENCE, set_as_default=False) as client,
    ):
        yield client


def numbers(n_rows=600, seed=0):
    """Return X, three classes, and an amount."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6)).astype(np.float32)
    amount = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.3, size=n_rows)
    return X, np.digitize(amount, [-1, 1]), amount


def messy(n_rows=600):
    """Return a frame sorted by its label, so that its partitions have little in common."""
    rng, row = np.random.default_rng(0), np.arange(n_rows)
    third = row * 3 // n_rows
    frame = pd.DataFrame(
        {
            "size": np.where(third == 0, np.nan, rng.normal(size=n_rows)),
            "town": np.array(["Ulm", "Åre", "Rye", "Bray"])[third + row % 2],
            "note": pd.Series(np.where(third == 2, rng.choice(["a", "b"], n_rows), None)),
            "spread": [f"s{i % (n_rows // 6)}" for i in row],  # common only over all partitions
            "id": [f"row {i}" for i in row],
            "grade": pd.Categorical(third * 10 + row % 3),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, n_rows), "D"),
            "key": 2**62 + (row % 200) * 2**20 + third,  # float64 merges keys of different thirds
        }
    )
    frame.loc[third == 1, "day"] = pd.NaT
    return frame, pd.Series(np.array(["late", "lost", "paid"])[third])


def in_partitions(frame, cuts):
    """Return a Dask frame of unknown divisions, whose partitions list only their own categories."""
    parts = [frame.iloc[a:b] for a, b in zip([0, *cuts], [*cuts, len(frame)], strict=True)]
    return dd.from_map(_own_categories, parts, meta=frame.iloc[:0], enforce_metadata=False)


def _own_categories(part):
    if "grade" not in getattr(part, "columns", ()):
        return part
    return part.assign(grade=part["grade"].cat.remove_unused_categories())


def assert_same_trees(one, other):
    assert_equal(tuple(one._model.host_forest()), tuple(other._model.host_forest()))


def assert_same_fit(one, other):
    assert_same_trees(one, other)
    assert vars(one).keys() == vars(other).keys()
    assert_equal(*({k: v for k, v in vars(m).items() if k.endswith("_")} for m in (one, other)))
    assert_equal(tuple(one._model.facts.schema), tuple(other._model.facts.schema))
    for rows, expected in zip(one.estimators_samples_, other.estimators_samples_, strict=True):
        assert_array_equal(rows, expected)

"""Proximities, against comparing the leaves that `apply` gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest import RandomForestRegressor
from gpuforest.estimators import base
from gpuforest.explain import directory, proximity
from gpuforest.inputs import Table
from tests.engines.cuda.engines import assert_same_bits
from tests.explain.cases import CASES, fitted, shrink_batches, table


def by_hand(forest, X, Y):
    return (forest.apply(X)[:, None] == forest.apply(Y)).mean(axis=2)


def nearest_by_hand(shares, n_neighbors):
    places = (-shares).argsort(axis=1, kind="stable").argsort(axis=1)
    return np.where(places < n_neighbors, shares, 0)


@pytest.mark.parametrize("name", ["mixed leaves", "amounts"])
def test_proximity_is_the_share_of_trees_with_a_common_leaf(device, monkeypatch, name):
    forest, Y, _ = fitted(name, 70, 5)
    X = table(CASES[name], 20, seed=1)[0]
    within, between = by_hand(forest, X, X), by_hand(forest, X, Y)
    shrink_batches(monkeypatch, 200)
    assert_same_bits(forest.set_params(device=device).proximity(X), within)
    assert_same_bits(forest.proximity(sparse.csr_array(X), sparse.csr_array(Y)), between)


@pytest.mark.parametrize("n_neighbors", [1, 4, 1000])
@pytest.mark.parametrize("alone", [False, True])
def test_neighbours_are_the_highest_and_ties_go_to_the_earlier_row(
    device, monkeypatch, n_neighbors, alone
):
    forest, Y, _ = fitted("mixed leaves", 400, 35)
    X = table(CASES["mixed leaves"], 12, seed=1)[0]
    shares = by_hand(forest, X, X) - np.eye(len(X)) if alone else by_hand(forest, X, Y)
    shrink_batches(monkeypatch, 35 * 5 if alone else 4000)
    forest.set_params(device=device)
    found = forest.proximity(X, None if alone else Y, n_neighbors=n_neighbors)
    assert_array_equal(found.toarray(), nearest_by_hand(shares, n_neighbors))
    assert found.has_canonical_format
    assert found.data.all()


@pytest.mark.parametrize(
    ("n_others", "n_trees", "n_neighbors"),
    [(1, 1, 1), (600, 270, 7), (1100, 9, 700), (17_000, 35, 4)],
)
def test_a_directory_finds_the_same_neighbours(device, monkeypatch, n_others, n_trees, n_neighbors):
    """The last has two levels of blocks. Rounding makes many ties, and noise some small leaves."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_others + 200, 3)).round(1)
    y = (X[:200, 0] > 0) ^ (rng.random(200) < 0.05)
    forest = RandomForestRegressor(n_trees, max_features=1, random_state=0, device="cpu")
    forest.fit(X[:200], y)
    X, Y = X[:6], X[200:]
    expected = nearest_by_hand(by_hand(forest, X, Y), n_neighbors)
    monkeypatch.setattr(proximity, "DIRECTORY_COST", -np.inf)
    monkeypatch.setattr(directory, "_SLAB_CELLS", 4 * n_others)
    found = forest.set_params(device=device).proximity(X, Y, n_neighbors=n_neighbors)
    assert_array_equal(found.toarray(), expected)


def test_in_a_directory_no_row_is_its_own_neighbour(device, monkeypatch):
    forest, X, _ = fitted("mixed leaves", 70, 5)
    expected = nearest_by_hand(by_hand(forest, X, X) - np.eye(len(X)), 3)
    monkeypatch.setattr(proximity, "DIRECTORY_COST", -np.inf)
    shrink_batches(monkeypatch, 200)
    if device == "cuda":  # several launches for each run of rows
        monkeypatch.setattr("gpuforest.engines.cuda.explain.proximity.SCRATCH_BYTES", 1000)
    found = forest.set_params(device=device).proximity(X, n_neighbors=3)
    assert_array_equal(found.toarray(), expected)


def test_large_leaves_are_not_gone_through(monkeypatch):
    X = np.arange(3000)[:, None] // 1000
    forest = RandomForestRegressor(3, bootstrap=False, device="cpu").fit(X, X[:, 0] > 0)
    monkeypatch.delattr("gpuforest.engines.cpu.engine.CpuEngine.find_nearest")
    found = forest.proximity(X, n_neighbors=2)[[0, 999, 1001, 2999]]
    assert found.indices.tolist() == [1, 2, 0, 1, 1000, 1002, 1000, 1001]


def test_a_block_that_takes_several_rows_forgets_each(cuda, monkeypatch):
    forest, X, _ = fitted("amounts", 70, 5)
    expected = forest.proximity(X[:30], n_neighbors=2).toarray()
    monkeypatch.setattr("gpuforest.engines.cuda.explain.proximity.SCRATCH_BYTES", 1000)
    found = forest.set_params(device=cuda).proximity(X[:30], n_neighbors=2)
    assert_array_equal(found.toarray(), expected)


def test_a_row_alone_has_no_neighbour(device):
    forest, X, _ = fitted("amounts", 70, 5)
    assert forest.set_params(device=device).proximity(X[:1], n_neighbors=3).nnz == 0


def test_rows_on_the_device_give_a_matrix_there(cuda):
    import cupy as cp

    forest, X, _ = fitted("amounts", 70, 5)
    expected = by_hand(forest, X[:9], X)
    assert_same_bits(forest.set_params(device=cuda).proximity(cp.asarray(X[:9]), X).get(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["classes", "mixed leaves", "amounts"])
def test_a_large_table_gives_the_same_bits(name):
    forest, X, _ = fitted(name, 20_001, 40)
    nearest, dense = forest.proximity(X, n_neighbors=7), forest.proximity(X[:500], X)
    assert (forest.set_params(device="cuda").proximity(X, n_neighbors=7) != nearest).nnz == 0
    assert_same_bits(forest.proximity(X[:500], X), dense)


def test_neighbours_never_build_the_full_matrix():
    forest, *_ = fitted("amounts", 2000, 5)
    X = table(CASES["amounts"], 50_000)[0]
    forest.proximity(X[:2], n_neighbors=1)  # compiles
    tracemalloc.start()
    found = forest.proximity(X, n_neighbors=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.nnz > 2.9 * len(X)
    assert peak < 1000 * len(X)  # the matrix would take 400,000 bytes a row


def test_frames_go_by_name_and_verbose_counts_the_rows(capsys):
    frame = pd.DataFrame({"size": np.arange(30.0) % 7, "kind": ["a", "b", None] * 10})
    forest = RandomForestRegressor(5, random_state=0).fit(frame, np.arange(30) % 3)
    found = forest.set_params(verbose=1).proximity(frame, frame[["kind", "size"]])
    assert_array_equal(found, by_hand(forest, frame, frame))
    assert "30/30" in capsys.readouterr().err


def test_bad_input_is_refused(monkeypatch):
    forest, X, _ = fitted("amounts", 70, 5)
    with pytest.raises(ValueError, match="n_neighbors == 0"):
        forest.proximity(X, n_neighbors=0)
    with pytest.raises(ValueError, match="has 3 features"):
        forest.proximity(X, X[:, :3])
    endless = Table(np.broadcast_to(X[0], (2**28, 4)))
    monkeypatch.setattr(base, "read_rows", lambda *_: endless)
    with pytest.raises(MemoryError, match="Pass n_neighbors"):
        forest.proximity(np.tile(X, (2000, 1)), X)

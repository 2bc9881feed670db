import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest import RandomForestRegressor
from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.ranked import listed
from gpuforest.inputs import read_training


def mostly_zeros(n_rows, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n_rows, 6)) * 100).astype(dtype) * (rng.random((n_rows, 6)) < 0.3)
    X[:, 0], X[:, 1], X[:, 2] = 0, 1 + rng.permutation(n_rows), rng.choice([0, 3, 9], n_rows)
    if X.dtype.kind == "f":
        X[::7, 2:4] = np.nan
    return X


def encode(X, categorical_features):
    table, schema = read_training(X, categorical_features)
    return table.encode(CpuEngine(1), schema)


def assert_same_codes(X, categorical_features=None):
    ours, dense = (
        encode(X, categorical_features),
        listed(encode(X.toarray(), categorical_features)),
    )
    assert ours.codes.dtype == dense.codes.dtype
    assert_array_equal(ours.codes, dense.codes)
    assert ours.has_missing == dense.has_missing
    for j in np.flatnonzero(dense.n_levels == 0):
        a, b = (c.values[c.value_start[j] : c.value_start[j + 1]] for c in (ours, dense))
        assert a.tobytes() == b.tobytes()


@pytest.mark.parametrize("n_rows", [1, 255, 256, 65_536])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("categorical_features", [None, [2]])
def test_codes_equal_the_dense_tables(n_rows, dtype, categorical_features):
    assert_same_codes(sparse.csr_array(mostly_zeros(n_rows, dtype)), categorical_features)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format_is_read(form):
    assert_same_codes(sparse.coo_matrix(mostly_zeros(20)).asformat(form))


def test_odd_entries_mean_what_scipy_says():
    data, columns = np.array([2, -0.0, 3, 0, 5]), np.array([1, 0, 1, 1, 0])
    X = sparse.csr_array((data.copy(), columns.copy(), [0, 3, 5, 5]))  # unsorted, with a duplicate
    assert_same_codes(X)
    assert_array_equal(X.data, data)
    assert_array_equal(X.indices, columns)
    assert_same_codes(sparse.csr_array((3, 2)))
    assert_same_codes(sparse.csr_array([[np.nan]]))
    assert_same_codes(sparse.csr_array([[2**62, 1], [2**62 + 1, 0], [0, 2**40 + 1]]))


def test_a_sparse_fit_equals_the_dense_one(device, monkeypatch):
    monkeypatch.setattr("gpuforest.inputs.sources.sparse.BLOCK_BYTES", 15 * 6 * 8)
    X, y, weights = mostly_zeros(40), np.arange(40) % 7, np.arange(40) % 4
    model = RandomForestRegressor(2, random_state=0, categorical_features=[2], device=device)
    results = []
    for rows in (X, sparse.csc_array(X)):
        with pytest.warns(UserWarning, match="OOB"):
            model.set_params(oob_score=True).fit(rows, y, weights)
        results.append([model.predict(rows), model.oob_prediction_, *model.apply(rows).T])
    assert_array_equal(*results)


def test_no_dense_floats_are_made(monkeypatch):
    monkeypatch.setattr("gpuforest.inputs.sources.sparse.BLOCK_BYTES", 2**20)
    X = sparse.random_array((4000, 2000), density=0.002, random_state=0, format="csr")
    model = RandomForestRegressor(1, max_depth=2, device="cpu", n_jobs=1)
    model.fit(X[:50], np.arange(50)).predict(X[:50])  # compile first
    tracemalloc.start()
    model.fit(X, np.arange(4000)).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 4000 * 2000


def test_too_many_cells_are_refused_with_the_size():
    with pytest.raises(ValueError, match=r"least 93\.1 GiB of memory, and the limit is 16 GiB"):
        encode(sparse.csr_array((10**6, 10**5)), None)


def test_too_many_rows_are_refused_before_any_room_is_made():
    with pytest.raises(ValueError, match="at most 1,073,741,824 rows"):
        read_training(sparse.coo_array((2**50, 2)), None)


def test_infinity_is_named():
    with pytest.raises(ValueError, match="Column 1 holds infinity in row 2"):
        encode(sparse.csc_array([[1, 0], [0, 0], [0, np.inf]]), None)

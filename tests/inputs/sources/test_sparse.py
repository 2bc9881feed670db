import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest import (
    AutoForestRegressor,
    BalancedRandomForestClassifier,
    BorutaSelector,
    CausalForest,
    HonestForestRegressor,
    OOBFeatureSelector,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
)
from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.ranked import listed, take_columns, take_rows
from gpuforest.engines.sparse.codes import fill_in
from gpuforest.inputs import read_training
from gpuforest.training.copies import find_copies
from tests.engines.sparse_problems import words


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
    cells = fill_in(ours.codes) if ours.is_sparse else ours.codes
    assert cells.dtype == dense.codes.dtype
    assert_array_equal(cells, dense.codes)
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


def test_the_columns_are_ranked_alike_in_any_slabs(monkeypatch):
    monkeypatch.setattr("gpuforest.engines.sparse.codes._SLAB_CELLS", 7)
    assert_same_codes(sparse.csr_array(words(200, 300)[0]))
    assert_same_codes(sparse.csr_array(mostly_zeros(40)), [2])


def test_memory_follows_the_stored_values():
    X, y = words(4000, 300)
    X = sparse.csr_array(X)
    X = sparse.csr_array((X.data, X.indices * 800, X.indptr), shape=(4000, 2**18))
    model = RandomForestClassifier(20, oob_score=True, device="cpu", n_jobs=1, random_state=0)
    model.fit(X, y).predict(X)  # compile first
    tracemalloc.start()
    model.fit(X, y).predict(X)
    model.apply(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # a byte for each cell would be 1e9
    assert model.oob_score_ > 0.45  # the noise allows 0.5, and a guess gives 0.4


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "forest",
    [
        RandomForestRegressor(4, max_features=0.3, oob_score=True, categorical_features=[5, 7]),
        QuantileForestRegressor(4, max_features=0.3),
    ],
    ids=["plain", "quantiles"],
)
def test_the_methods_answer_as_for_the_dense_table(forest):
    X, y = words(150, 80)
    X[:, 5] = np.arange(150) % 12 * (y > 0)  # so many categories that they get orders
    results = []
    for rows in (X, sparse.csr_array(X)):
        forest.set_params(random_state=0, device="cpu").fit(rows, y, np.arange(150) % 4)
        found = [forest.predict(rows), forest.apply(rows), forest.shap_values(rows[:9])]
        found += [forest.proximity(rows), getattr(forest, "oob_prediction_", 0)]
        for oob in (False, True):
            found += [forest.permutation_importance(rows, y, oob=oob, random_state=0).importances]
        results.append(np.concatenate(found, axis=None))
    assert_array_equal(*results)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("selector", "result"),
    [
        (partial(BorutaSelector, max_iter=8), "importance_history_"),
        (OOBFeatureSelector, "support_"),
    ],
)
def test_the_selectors_choose_as_from_the_dense_table(selector, result):
    X, y = words(150, 60)
    forest = RandomForestClassifier(10, random_state=0, device="cpu")
    fits = [selector(forest).fit(rows, y) for rows in (X, sparse.csr_array(X))]
    assert_array_equal(*(getattr(one, result) for one in fits))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "answers"),
    [
        (BalancedRandomForestClassifier, lambda y: [y]),
        (partial(RandomForestRegressor, criterion="absolute_error"), lambda y: [y]),
        (HonestForestRegressor, lambda y: [y]),
        (CausalForest, lambda y: [np.arange(len(y)) % 2, y]),
        (RandomSurvivalForest, lambda y: [np.rec.fromarrays([np.arange(len(y)) % 4 > 0, y + 1.0])]),
    ],
    ids=["balanced", "medians", "honest", "causal", "survival"],
)
def test_the_other_forests_predict_as_from_the_dense_table(kind, answers):
    X, y = words(300, 80)
    forest = kind(8, random_state=0, device="cpu")
    dense, ours = (forest.fit(rows, *answers(y)).predict(rows) for rows in (X, sparse.csr_array(X)))
    assert_array_equal(ours, dense)
    assert np.nanstd(ours) > 0


def test_a_self_tuning_forest_keeps_a_wide_table_sparse(device, monkeypatch):
    X = sparse.csr_array(words(200, 60)[0])
    y = X[:, [7]].toarray()[:, 0]
    X = sparse.csr_array((X.data, X.indices * 30, X.indptr), shape=(200, 2000))
    few, to_array = X[:5].toarray(), sparse.csr_array.toarray

    def only_narrow(rows):
        assert rows.shape[1] < 2000 or rows.shape[0] < 40  # the fingerprint takes a few
        return to_array(rows)

    monkeypatch.setattr(sparse.csr_array, "toarray", only_narrow)
    monkeypatch.setattr("gpuforest.training.auto.start._DENSE_CELLS", 0)
    model = AutoForestRegressor(effort=0.1, random_state=0, device="cpu").fit(X, y)
    assert model.score(X, y) > 0.95
    dense = model.predict(few)
    assert_array_equal(model.set_params(device=device).predict(X[:5]), dense)


@pytest.mark.parametrize("n_categories", [6, 40])
def test_copies_are_told_from_chance_in_one_hot_columns_as_in_dense_ones(n_categories):
    rng = np.random.default_rng(0)
    ids = rng.integers(n_categories, size=(400, 3))[np.arange(600) % 400]
    X = np.eye(50)[ids].reshape(600, -1)
    y, found = ids.sum(axis=1, keepdims=True) % 2, []
    for rows in (X, sparse.csr_array(X)):
        found.append(find_copies(CpuEngine(1), *read_training(rows, None), y))
    assert_array_equal(*found)
    assert (found[1] is None) == (n_categories == 6)


def test_a_part_of_a_ranked_table_is_ranked_as_a_dense_one():
    X, engine = words(200, 300)[0], CpuEngine(1)
    rows, columns = np.arange(0, 200, 3), np.array([7, 0, 299, *range(8, 200)])
    whole = encode(sparse.csr_array(X), None)
    part = take_rows(engine, take_columns(engine, whole, columns), rows)
    assert_array_equal(fill_in(part.codes), encode(X[rows][:, columns], None).codes)


def test_too_many_rows_are_refused_before_any_room_is_made():
    with pytest.raises(ValueError, match="at most 1,073,741,824 rows"):
        read_training(sparse.coo_array((2**50, 2)), None)


def test_infinity_is_named():
    with pytest.raises(ValueError, match="Column 1 holds infinity in row 2"):
        encode(sparse.csc_array([[1, 0], [0, 0], [0, np.inf]]), None)

"""A small or shared card gives the same bits, under any allocator, and gets its memory back."""

import gc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from emulator import allocators, emulated_cuda
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from tests.engines.cuda.engines import SHRUNK, assert_same_bits, assert_same_forest, cuda_engine
from tests.engines.cuda.grow.test_encode import assert_same_codes

pytestmark = [pytest.mark.emulated, pytest.mark.filterwarnings("ignore:Some inputs do not have")]

ALLOCATORS = ["pool", "pool with a limit", "no pool", "rmm", "rmm pool", "rmm pool on a full card"]
ROOMY = 2**28


@contextmanager
def card(n_bytes=ROOMY, allocator="pool", **tuning):
    """Let an allocator give so many bytes, with the engine's sizes shrunk to match."""
    is_limited = allocator in ("pool with a limit", "rmm pool")
    n_bytes -= n_bytes % 512
    with (
        emulated_cuda(check=False, memory_bytes=2 * ROOMY if is_limited else n_bytes) as gpu,
        pytest.MonkeyPatch.context() as patch,
    ):
        import cupy as cp

        if allocator == "pool with a limit":
            cp.get_default_memory_pool().set_limit(n_bytes)
        elif allocator == "no pool":
            cp.cuda.set_allocator(None)
        elif allocator != "pool":
            cp.cuda.set_allocator(allocators.rmm_allocator(n_bytes * ("pool" in allocator)))
        engine = cuda_engine(**SHRUNK | {"chunk_visits": 2**14} | tuning)
        patch.setattr(type(engine).__init__, "__defaults__", (None, 1, engine.tuning))
        patch.setattr("gpuforest.engines.cuda.runtime.memory.LARGE_BYTES", n_bytes // 128)
        yield gpu


def table(n_rows, n_columns=28):
    X = np.random.default_rng(0).standard_normal((n_rows, n_columns), np.float32)
    return X, X[:, :3].sum(axis=1, dtype=np.float64)


def trees_of(forest):
    return forest._model.host_forest()


def assert_fits_as_on_the_cpu(forest, X, y):
    found, expected = (clone(forest).set_params(device=on).fit(X, y) for on in ("cuda", "cpu"))
    was_on_host = found._model.only_on_gpu is None
    assert_same_bits(found.predict(X), expected.predict(X))
    assert_same_forest(trees_of(found), trees_of(expected))
    if forest.oob_score:
        assert_same_bits(found.oob_prediction_, expected.oob_prediction_)
    return was_on_host


def seven_gib(full_rows, n_rows):
    """Scale 7 GiB to fewer rows, less what those save by narrower codes."""
    return 7 * 2**30 * n_rows // full_rows - 32 * (4 - np.min_scalar_type(n_rows).itemsize) * n_rows


@pytest.mark.parametrize("allocator", ["pool", "rmm"])
def test_30m_rows_in_7_gib_to_scale(allocator):
    forest = RandomForestRegressor(1, max_depth=16, max_features=5, random_state=0)
    with card(seven_gib(30_000_000, 1000), allocator):
        assert_fits_as_on_the_cpu(forest, *table(1000))


@pytest.mark.parametrize("allocator", ["pool", "rmm pool"])
def test_100_full_trees_on_5m_rows_in_7_gib_to_scale(allocator):
    forest = RandomForestRegressor(100, max_features=5, oob_score=True, random_state=0)
    with card(seven_gib(5_000_000, 100), allocator):
        assert assert_fits_as_on_the_cpu(forest, *table(100))


def test_many_categories_need_no_room_for_the_distinct_values():
    X, y = table(500, 128)
    X[:, 0] = np.arange(500) % 12
    forest = RandomForestRegressor(
        1, max_depth=2, max_features=5, categorical_features=[0], random_state=0
    )
    with card(8 * X.size):
        assert_fits_as_on_the_cpu(forest, X, y + X[:, 0])


def test_quantiles_are_learnt_and_found_in_little_memory():
    (X, y), forest = table(300, 6), QuantileForestRegressor(12, max_features=2, random_state=0)
    expected = forest.set_params(device="cpu").fit(X, y).predict_interval(X[:50], 0.5)
    with card(2**17, "rmm"):
        forest.set_params(device="cuda").fit(X, y)
        assert_same_bits(forest.predict_interval(X[:50], 0.5), expected)


@pytest.mark.parametrize("allocator", ["pool", "rmm"])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_one_tree_grows_in_the_codes_and_100_bytes_a_row(allocator, bootstrap):
    X, y = table(4000, 16)
    forest = RandomForestRegressor(1, max_features=5, bootstrap=bootstrap, random_state=0)
    with card(2 * X.size + 100 * len(X), allocator, small_rows=256, chunk_rows=2048):
        assert_fits_as_on_the_cpu(forest, X, y)


def test_trees_are_pruned_one_by_one_in_about_300_bytes_a_leaf():
    X, y = table(3000, 4)
    forest = RandomForestRegressor(
        2, max_features=1, bootstrap=False, ccp_alpha=1e-6, random_state=0
    )
    with card((32 + 310) * len(X), small_rows=256, chunk_rows=2048):
        assert assert_fits_as_on_the_cpu(forest, X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row_bytes", [100, 280])
@pytest.mark.parametrize("on_device", [False, True])
def test_slabs_rank_alike_as_the_codes_widen(dtype, row_bytes, on_device):
    X, n_levels = table(1000, 16)[0].astype(dtype), np.zeros(16, np.int32)
    X[:, :9] = np.abs(X[:, :9] * 3).round()
    X[::5, 12], X[:, 3], n_levels[1] = np.nan, np.nan, 40
    with card(row_bytes * len(X) + X.nbytes * on_device) as gpu:
        import cupy as cp

        assert_same_codes(cuda_engine(**SHRUNK), X, n_levels, cp.asarray(X) if on_device else X)
    assert "pack_rows" not in gpu.launches


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_free_memory_is_what_the_allocator_would_give(allocator):
    with card(2**20, allocator), cuda_engine():
        import cupy as cp

        from gpuforest.engines.cuda.runtime.memory import free_bytes

        held = cp.empty(2**18, np.uint8)
        assert free_bytes(1000) == 1000
        assert 0.95 < free_bytes(2**21) / (2**20 - held.nbytes) <= 1
        with pytest.raises(MemoryError):
            cp.empty(2**20, np.uint8)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_table_that_cannot_fit_is_refused_with_its_need(allocator):
    X, y = table(10_000)
    with card(2**19, allocator):
        with pytest.raises(MemoryError, match=r"needs about 1.6 MiB .* device='cpu'"):
            RandomForestRegressor(1, device="cuda").fit(X, y)
        assert allocators.card().array_bytes == 0


@pytest.mark.parametrize("allocator", ["pool", "no pool", "rmm"])
def test_a_large_fit_leaves_only_its_forest_on_the_card(allocator):
    forest = RandomForestRegressor(8, max_depth=3, max_features=5, device="cuda")
    with card(2**22, allocator, slab_cells=2**20) as gpu:
        import cupy as cp

        theirs = cp.arange(1000)
        forest.fit(*table(1000))
        assert gpu.peak_bytes > 3 * 2**22 // 16
        assert allocators.card().taken_bytes <= 2**22 // 32 + allocators.card().array_bytes
        assert theirs.tolist() == list(range(1000))


@pytest.mark.parametrize("allocator", ["pool", "no pool", "rmm"])
def test_small_fits_reuse_their_memory(allocator):
    forest = RandomForestRegressor(2, max_depth=3, max_features=5, random_state=0, device="cuda")
    with card(allocator=allocator):
        for _ in range(3):
            before = allocators.card().n_mallocs
            clone(forest).fit(*table(300))
            gc.collect(1)
        assert allocators.card().n_mallocs - before <= 3  # those that ask what is free


def answers(forest, X, y):
    found = [forest.predict(X), forest.apply(X), forest.oob_score_, forest.shap_values(X[:3])]
    for oob in (False, True):
        rises = forest.permutation_importance(X, y, n_repeats=1, oob=oob, random_state=0)
        found.append(rises.importances)
    if isinstance(forest, QuantileForestRegressor):
        found += [forest.predict_interval(X, 0.5), forest.predict(X, return_std=True)]
    else:
        found.append(forest.predict_proba(X))
    return [*map(np.asarray, found)]


@pytest.mark.parametrize("kind", ["quantiles", "classes"])
def test_trees_on_the_host_give_the_same_answers(kind):
    X, y = table(60, 3)
    X = pd.DataFrame(X).assign(blank=np.nan).rename(columns=str).iloc[:, ::-1]
    settings = {"oob_score": True, "warm_start": True, "random_state": 0, "max_depth": 3}
    if kind == "quantiles":
        forest = QuantileForestRegressor(34, **settings, device="cuda")
    else:
        y = np.digitize(y, [-1, 1])
        X["few"], X["many"] = (
            pd.Categorical(y + np.arange(60) % 3),
            pd.Categorical(y * 9 + np.arange(60) % 4),
        )
        forest = RandomForestClassifier(34, leaf_smoothing=0.5, **settings, device="cuda")

    def fitted():
        return clone(forest).fit(X, y).set_params(n_estimators=36).fit(X, y)

    with card():
        roomy = fitted()
        expected, trees = answers(roomy, X, y), trees_of(roomy)
    with card(batch_trees=7, upload_bytes=512), pytest.MonkeyPatch.context() as patch:
        for module in ("engine", "grow.finished"):
            patch.setattr(f"gpuforest.engines.cuda.{module}.has_bytes", lambda n: False)
        patch.setattr("gpuforest.engines.cuda.predict.streamed.free_bytes", lambda n: n // 3)
        tight = fitted()
        for one, other in zip(answers(tight, X, y), expected, strict=True):
            assert_same_bits(one, other)
        assert list(tight._model._forest.copies) == ["cpu"]
        assert_same_forest(trees_of(tight), trees)

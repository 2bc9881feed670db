"""Nothing about how the GPU divides its work changes a forest."""

import numpy as np
import pytest

from emulator import emulated_cuda
from gpuforest.model.forest import move_forest
from tests.engines.cuda.engines import (
    CPU,
    SHRUNK,
    assert_parity,
    assert_same_bits,
    cuda_engine,
    grow,
)
from tests.engines.cuda.problems import RECIPES

TUNINGS = {
    "one_tree_per_batch": {"batch_trees": 1},
    "uneven_batches": {"batch_entries": 600},
    "no_tiny_nodes": {"tiny_rows": 0},
    "large_tiny_nodes": {"tiny_rows": 32},
    "only_large_nodes": {"small_rows": 4, "chunk_rows": 33},
    "one_draw_per_tile": {"warp_shared": 0, "block_shared": 0},
    "always_staged": {"stage_rows": 0, "tiny_rows": 0},
}


@pytest.mark.parametrize("name", ["gini_7_classes", "variance"])
@pytest.mark.parametrize("tuning", TUNINGS)
def test_tuning_does_not_change_the_forest(cuda, name, tuning):
    engine = cuda_engine(**SHRUNK | TUNINGS[tuning])
    assert_parity(engine, RECIPES[name].make(150), range(1, 4), np.uint16)


@pytest.mark.parametrize("name", ["table_gini", "weighted_classes"])
def test_level_sets_and_weights_survive_batching(cuda, name):
    assert_parity(
        cuda_engine(**SHRUNK, batch_trees=2), RECIPES[name].make(100), range(3), np.uint16
    )


@pytest.mark.parametrize("name", ["table_gini", "weighted_outputs"])
def test_histograms_in_global_memory_give_the_same_forest(cuda, name):
    assert_parity(cuda_engine(**SHRUNK, spill_bytes=0), RECIPES[name].make(400))


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["variance", "gini_300_classes"])
def test_the_oldest_gpu_grows_the_same_forest(name):
    """It has no warp reductions, and 64 KiB of shared memory."""
    with emulated_cuda(arch=75):
        assert_parity(cuda_engine(small_rows=64), RECIPES[name].make(500))


@pytest.mark.emulated
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_thread_order_does_not_change_the_forest(seed):
    with emulated_cuda(seed=seed):
        assert_parity(cuda_engine(**SHRUNK), RECIPES["gini_7_classes"].make(500))


@pytest.mark.emulated
class TestLittleMemory:
    def test_trees_grow_in_smaller_batches(self):
        problem = RECIPES["gini_limits"].make(1500)
        with emulated_cuda() as roomy:
            assert_parity(cuda_engine(), problem, range(16))
        with emulated_cuda(memory_bytes=roomy.peak_bytes // 2) as tight:
            assert_parity(cuda_engine(), problem, range(16))
        assert tight.launches["plant_roots"] > roomy.launches["plant_roots"]

    def test_a_batch_that_runs_out_of_memory_is_halved(self, monkeypatch):
        problem = RECIPES["gini_limits"].make(1500)
        with emulated_cuda() as roomy:
            assert_parity(cuda_engine(), problem, range(16))
        with emulated_cuda(memory_bytes=roomy.peak_bytes // 2):
            monkeypatch.setattr("gpuforest.engines.cuda.grow.batch.free_bytes", lambda n: n)
            assert_parity(cuda_engine(), problem, range(16))

    def test_rows_are_predicted_in_smaller_chunks(self):
        problem = RECIPES["variance"].make(20)
        forest, X = grow(CPU, problem, range(64)), np.tile(problem.X, (100, 1))
        expected = np.zeros((len(X), 1))
        CPU.add_votes(forest, forest.values, X, range(64), expected)
        with emulated_cuda(memory_bytes=64 * len(X) * 4), cuda_engine() as engine:
            forest, sums = move_forest(forest, engine.adopt), engine.xp.zeros((len(X), 1))
            engine.add_votes(forest, forest.values, X, range(64), sums)
            assert_same_bits(sums.get(), expected)

    def test_a_table_that_cannot_fit_is_refused_with_advice(self):
        problem = RECIPES["gini"].make(5000)
        with emulated_cuda(memory_bytes=400_000), pytest.raises(MemoryError, match="device='cpu'"):
            grow(cuda_engine(), problem, range(1))

    def test_a_fit_gives_all_its_memory_back(self):
        with emulated_cuda():
            import cupy as cp

            before = cp.get_default_memory_pool().used_bytes()
            grow(cuda_engine(**SHRUNK), RECIPES["gini"].make(500), range(2))
            assert cp.get_default_memory_pool().used_bytes() <= before

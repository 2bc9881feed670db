"""The host's work depends on the number of levels, never on nodes, trees or columns."""

from collections import Counter

import numpy as np
import pytest

from emulator import emulated_cuda
from gpuforest.model.forest import move_forest
from tests.engines.cpu.problems import plain_problem
from tests.engines.cuda.engines import CPU, cuda_engine, grow
from tests.engines.cuda.problems import RECIPES

pytestmark = pytest.mark.emulated

LEVEL = Counter(launches=5, syncs=1, array_ops=6)


def host_work(run, **tuning) -> Counter:
    with emulated_cuda(check=False) as gpu, cuda_engine(**tuning) as engine:
        gpu.counts.clear()  # of the probe that the first engine runs
        run(engine)
    return Counter({event: gpu.counts[event] for event in LEVEL})


def growth_work(n_rows, depth, n_trees, **tuning) -> Counter:
    """Each split halves its node, so level d has n_trees * 2**d nodes."""
    x = np.arange(float(n_rows))
    problem = plain_problem(x[:, None], x, max_depth=depth)
    return host_work(lambda engine: grow(engine, problem, range(n_trees), np.uint16), **tuning)


@pytest.mark.parametrize("depth", [1, 5])
def test_a_level_has_a_fixed_cost_however_many_nodes_it_holds(depth):
    tuning = {"small_rows": 8, "chunk_rows": 8}
    level = growth_work(512, depth + 1, 1, **tuning) - growth_work(512, depth, 1, **tuning)
    assert level["launches"] > 0
    assert level <= LEVEL


def test_more_trees_take_no_more_launches_or_syncs():
    assert growth_work(256, 3, 20, small_rows=8) == growth_work(256, 3, 1, small_rows=8)


def test_small_nodes_take_no_launches_or_syncs():
    assert growth_work(512, 9, 2) == growth_work(512, 1, 2)


@pytest.mark.parametrize("name", ["gini_steered_draws", "weighted_outputs", "weighted_classes"])
def test_weights_add_no_work_per_tree(name):
    problem = RECIPES[name].make(20)

    def work(n_trees):
        return host_work(lambda engine: grow(engine, problem, range(n_trees), np.uint16))

    assert work(40) == work(12)  # enough trees for both to have a categorical split


def test_more_columns_take_no_more_work_to_rank():
    def work(n_columns):
        X = np.random.default_rng(0).random((40, n_columns))
        return host_work(lambda engine: engine.encode(X, np.zeros(n_columns, np.int32)))

    assert work(200) == work(2)


def test_more_trees_take_no_more_work_to_predict():
    problem = RECIPES["gini"].make(40)
    forest = grow(CPU, problem, range(50))

    def work(n_trees):
        def predict(engine):
            adopted, sums = move_forest(forest, engine.adopt), engine.xp.zeros((40, 2))
            engine.add_votes(adopted, adopted.values, problem.X, range(n_trees), sums)

        return host_work(predict)

    assert work(50) == work(1)

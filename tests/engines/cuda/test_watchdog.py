"""No launch is estimated to outlast a display's watchdog, and cutting one changes no bit."""

import math
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from emulator import emulated_cuda
from gpuforest import QuantileForestRegressor
from gpuforest.engines.problem import Rule, Sampling, Targets
from tests.engines.cuda.engines import SHRUNK, assert_parity, assert_same_bits, cuda_engine
from tests.engines.cuda.problems import RECIPES, VARIANCE

pytestmark = pytest.mark.emulated

X = np.random.default_rng(0).random((96, 4))
Y = X[:, 0] + X[:, 1] * X[:, 2]
CALLS = {
    "add_shap": lambda forest: forest.shap_values(X[:40]),
    "sweep_forks": lambda forest: forest.shap_interaction_values(X[:4]),
    "mix_rows": lambda forest: forest.shap_values(X[:4], background=X[4:9]),
    "find_leaves": lambda forest: forest.apply(X),
    "add_values": lambda forest: forest.predict(X),
    "find_quantiles": lambda forest: forest.predict_quantiles(X, [0.1, 0.9]),
    "count_shared_leaves": lambda forest: forest.proximity(X),
    "find_nearest": lambda forest: forest.proximity(X, n_neighbors=3).toarray(),
    "shuffle_votes": lambda forest: (
        forest.permutation_importance(X, Y, n_repeats=2, random_state=0).importances
    ),
    "tree_losses": lambda forest: (
        forest.permutation_importance(X, Y, n_repeats=2, random_state=0, oob=True).importances
    ),
}


def allow(monkeypatch, cycles):
    """Make the device a consumer card, on which a launch may take so many cycles in all."""
    from gpuforest.engines.cuda.runtime import watchdog

    monkeypatch.setattr(watchdog, "_is_large", lambda index: False)
    monkeypatch.setattr(
        watchdog, "LAUNCH_CYCLES", cycles / watchdog.device_limits().multiprocessors
    )


def fitted(device):
    forest = QuantileForestRegressor(20, oob_score=True, random_state=0, device=device)
    return forest.set_params(min_samples_leaf=1).fit(X, Y)


@pytest.mark.parametrize("kernel", CALLS)
def test_a_cut_launch_gives_the_same_bits(monkeypatch, kernel):
    forest = fitted("cpu").set_params(device="cuda")
    with emulated_cuda() as large:
        whole = CALLS[kernel](forest)
    with emulated_cuda() as small:
        allow(monkeypatch, 30_000)
        assert_same_bits(CALLS[kernel](forest), whole)
    assert small.launches[kernel] > 2 * large.launches[kernel] > 0


def test_a_fit_in_short_launches_gives_the_same_scores_and_intervals(monkeypatch):
    expected = fitted("cpu")
    with emulated_cuda() as gpu:
        allow(monkeypatch, 30_000)
        found = fitted("cuda")
        assert_same_bits(found.oob_prediction_, expected.oob_prediction_)
        assert_same_bits(found.oob_curve_, expected.oob_curve_)
        assert_same_bits(found.predict_interval(X[:9]), expected.predict_interval(X[:9]))
    assert min(gpu.launches[name] for name in ("list_rows", "trace_errors", "add_heights")) > 2


def test_subtrees_grow_the_same_in_several_launches(monkeypatch):
    with emulated_cuda() as gpu:
        allow(monkeypatch, 30_000)
        assert_parity(cuda_engine(**SHRUNK), RECIPES["variance"].make(500), range(1))
    assert gpu.launches["grow_subtrees"] > 2 * gpu.launches["list_rows"]


@pytest.mark.parametrize(("arch", "budget"), [(75, 2 * 5e8), (90, math.inf)])
def test_the_budget_follows_the_card(arch, budget):
    with emulated_cuda(arch=arch):
        from gpuforest.engines.cuda.runtime.watchdog import launch_cycles

        assert launch_cycles() == budget


def test_launches_take_each_item_once_and_only_a_lone_one_is_over_budget(monkeypatch):
    cycles = np.random.default_rng(0).lognormal(3, 1.5, 1000)
    with emulated_cuda():
        from gpuforest.engines.cuda.runtime.watchdog import uneven_launches

        allow(monkeypatch, 500)
        parts = [cycles[part] for part in uneven_launches(cycles)]
    assert np.array_equal(np.concatenate(parts), cycles)
    assert all(part.sum() <= 500 or len(part) == 1 for part in parts)
    assert all(part.sum() + after[0] > 500 for part, after in pairwise(parts))


@pytest.mark.parametrize(("n_columns", "small_rows"), [(28, 1024), (10_000, 32)])
def test_wide_tables_get_smaller_batches_and_subtrees(monkeypatch, n_columns, small_rows):
    with emulated_cuda():
        from gpuforest.engines.cuda.grow import costs, variant
        from gpuforest.engines.cuda.runtime.tuning import Tuning

        rule, targets = Rule(VARIANCE, n_columns, n_columns), Targets(np.zeros((1, 1)), ())
        codes = SimpleNamespace(n_levels=np.zeros(1), has_missing=False, is_sparse=False)
        problem = variant.GrowthProblem(codes, targets, rule, Sampling(0, 1, 1), Tuning())
        assert costs.within_watchdog(problem).tuning == Tuning()
        allow(monkeypatch, 1e9)
        tuning = costs.within_watchdog(problem).tuning
    assert small_rows <= tuning.small_rows < 2 * small_rows
    assert 1e7 < tuning.batch_entries * n_columns <= 1e9 / 2  # a code takes 2 cycles at least


def test_the_float64_instructions_of_a_shap_launch_fit_the_budget(monkeypatch):
    """Counted from the plan that the kernel is given: 2 for each row, step and point at least."""
    forest, work = fitted("cpu").set_params(device="cuda"), Counter()
    with emulated_cuda():
        from gpuforest.engines.cuda.runtime.launch import Program

        def note(self, name, blocks, *arguments, launch=Program.launch, **sizes):
            if name == "add_shap":
                first, steps = arguments[-1], arguments[2].fields["n_steps"].get()
                work[first] = 64 * int(steps[first : first + blocks].sum()) * 2 * 2
            launch(self, name, blocks, *arguments, **sizes)

        monkeypatch.setattr(Program, "launch", note)
        allow(monkeypatch, 1e6)
        forest.shap_values(X[:64])
    assert len(work) > 1
    assert max(work.values()) <= 2 * 1e6

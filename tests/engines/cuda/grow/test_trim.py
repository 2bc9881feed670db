"""Both engines race, prune and clip the same trees, bit for bit."""

import pytest

from gpuforest.engines.problem import Trimming
from tests.engines.cuda.engines import SHRUNK, assert_parity, cuda_engine
from tests.engines.cuda.problems import RECIPES

RACE, WHOLE, PRUNED = Trimming(max_leaves=12), Trimming(max_leaves=40), Trimming(ccp_alpha=0.003)


def trimmed(name: str, trimming: Trimming, n_rows: int = 500):
    problem = RECIPES[name].make(n_rows)
    return problem._replace(rule=problem.rule._replace(trimming=trimming))


@pytest.mark.parametrize(
    ("name", "trimming"),
    [
        ("gini", RACE),
        ("gini", Trimming(max_leaves=2)),
        ("gini_7_classes", WHOLE),
        ("gini_mostly_constant", RACE),  # whose nodes need several rounds of draws
        ("gini_least_gain", Trimming(max_leaves=15, ccp_alpha=0.005)),
        ("entropy", PRUNED),
        ("variance", RACE),
        ("variance", Trimming(ccp_alpha=1e30)),
        ("weighted_outputs", WHOLE),
        ("weighted_poisson", RACE),
        ("orders_variance", RACE),
        ("table_gini", RACE),
        ("multiway", RACE),
        ("random_cuts_gini", RACE),
        ("medians", Trimming(max_leaves=20, min_gain=0.002)),
        ("monotonic_gini", Trimming()),
        ("monotonic_variance", RACE),
    ],
    ids=str,
)
def test_trimmed_forests_match(cuda, name, trimming):
    assert_parity(cuda_engine(**SHRUNK), trimmed(name, trimming))


def test_a_tree_that_takes_several_warps_matches(cuda):
    assert_parity(cuda_engine(), trimmed("variance", Trimming(300, 1e-4), 1500), range(1))


@pytest.mark.parametrize("scale", [1e-320, 1e-40, 1e140])
def test_pruned_forests_match_for_targets_of_any_size(cuda, scale):
    problem = trimmed("variance", WHOLE, 300)
    targets = problem.targets._replace(values=problem.targets.values * scale)
    assert_parity(cuda_engine(**SHRUNK), problem._replace(targets=targets), range(1))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["gini_7_classes", "variance", "orders_variance", "monotonic_gini"]
)
@pytest.mark.parametrize("trimming", [Trimming(32), Trimming(1000), Trimming(5000, 1e-6)], ids=str)
def test_trimmed_forests_match_on_200_000_rows(name, trimming):
    assert_parity(cuda_engine(), trimmed(name, trimming, 200_000), range(8))

"""The engine against a brute-force reading of docs/algorithm.md."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.objectives import GINI, OBJECTIVES, POISSON, VARIANCE
from gpuforest.engines.problem import Sampling
from gpuforest.engines.sampling import weigh
from tests.engines.cpu import reference
from tests.engines.cpu.problems import dense, plain_problem, plain_splits, random_problem


def reference_tree(problem, tree, **orders):
    counts = np.array([reference.bootstrap(problem.sampling, tree)])
    factors, totals = weigh(problem.sampling, problem.targets, counts, np)
    return reference.Tree(
        problem.X.tolist(),
        problem.n_levels.tolist(),
        problem.targets.values.tolist(),
        sum(problem.targets.n_classes),
        problem.rule,
        reference.derive(problem.sampling.seed, tree),
        (counts if factors is None else counts * factors)[0].tolist(),
        factors is not None,
        float(totals[0]),
        **orders,
    )


def assert_follows_the_rule(problem, tree=3):
    forest = problem.grow(range(tree, tree + 1))
    expected = reference_tree(problem, tree)
    assert list(plain_splits(forest)) == expected.splits
    rows, weights, values, impurities = zip(*expected.leaves, strict=True)
    assert_array_equal(forest.leaf_rows, rows)
    assert_array_equal(forest.leaf_weight, weights)
    assert_array_equal(dense(forest.values).view(np.int64), np.float64(values).view(np.int64))
    deviations = [math.sqrt(each) for each in impurities if each is not None]
    assert_array_equal(forest.leaf_deviation, np.float32([d * (d >= 2**-126) for d in deviations]))
    leaves = CpuEngine(1).apply(forest, problem.X, range(1))
    assert_array_equal(leaves[0], [reference.walk(expected, x) for x in problem.X.tolist()])


@pytest.mark.parametrize("rarely", [0.0, 0.08, 0.25, 0.5])
@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_small_trees_follow_the_written_rule(first_seed, rarely):
    for seed in range(first_seed, first_seed + 40):
        assert_follows_the_rule(random_problem([seed, int(100 * rarely)], rarely=rarely))


@pytest.mark.parametrize("n_rows", [1024, 1025])
@pytest.mark.parametrize("n_classes", [0, 2, 300])
def test_trees_follow_the_rule_on_both_sides_of_the_bucket_limit(n_rows, n_classes):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 3))
    y = (np.sin(X[:, 0] * 3) + X[:, 1] + 9) * 7
    X[::9, 1] = np.nan
    y = y % n_classes if n_classes else y
    depth = 1 if n_classes > 2 else 2
    candidates = 70 if n_classes > 2 else None
    rule = {"max_features": 1, "max_depth": depth, "max_candidates": candidates}
    assert_follows_the_rule(plain_problem(X, y, n_classes, **rule))


@pytest.mark.parametrize("seed", range(12))
def test_large_nodes_follow_the_rule_with_any_features(seed):
    """Above 1,024 rows, the codes of a node are laid out differently."""
    problem = random_problem([seed, 9], n_rows=1100, rarely=0.5)
    rule = problem.rule._replace(max_depth=1, max_candidates=5, multiway=False)
    sampling = problem.sampling._replace(n_draws=None, balance_each_tree=False)
    assert_follows_the_rule(problem._replace(rule=rule, sampling=sampling))


@pytest.mark.parametrize("min_samples_leaf", [1, 30])
@pytest.mark.parametrize("n_draws", [None, 400])
def test_many_classes_follow_the_rule(n_draws, min_samples_leaf):
    """Their rows are sorted in place of tallies."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(150, 2)), rng.integers(60, size=150)]
    y = np.floor(np.tanh(X[:, 0] + X[:, 1]) * 40) + 40
    X[rng.random(X.shape) < 0.1] = np.nan
    problem = plain_problem(X, y, 80, max_depth=3, min_samples_leaf=min_samples_leaf)
    sampling = Sampling(1, 150, n_draws)
    assert_follows_the_rule(problem._replace(n_levels=np.int32([0, 0, 60]), sampling=sampling))


@pytest.mark.parametrize("random_cuts", [False, True])
def test_many_levels_follow_the_rule(random_cuts):
    rng = np.random.default_rng(0)
    X = np.floor(rng.random((900, 2)) ** 2 * 255)
    problem = plain_problem(X, np.sin(X).sum(axis=1), max_depth=2, random_cuts=random_cuts)
    assert_follows_the_rule(problem._replace(n_levels=np.int32([255, 255])))


def test_weights_too_large_to_share_a_word_with_the_sums_follow_the_rule():
    rng = np.random.default_rng(0)
    problem = plain_problem(rng.normal(size=(30, 2)), rng.normal(size=30))
    assert_follows_the_rule(problem._replace(sampling=Sampling(1, 30, None, rng.random(30))))


def test_a_target_of_minus_zero_counts_as_zero():
    """Or the sign of a leaf's value would depend on the order of its rows."""
    assert_follows_the_rule(plain_problem(np.float64([[0], [0], [1]]), [-0.0, 0.0, 1.0]))


def impurity(y, criterion):
    """Return the textbook impurity, times the number of rows."""
    if criterion == VARIANCE:
        return ((y - y.mean()) ** 2).sum()
    if criterion == POISSON:
        return (y * np.log(y / y.mean())).sum()
    shares = np.unique(y, return_counts=True)[1] / len(y)
    terms = shares * (1 - shares) if criterion == GINI else -shares * np.log(shares)
    return len(y) * terms.sum()


def every_split(X):
    for x in X.T:
        for value in np.unique(x[~np.isnan(x)]):
            yield from (left for left in (x <= value, ~(x > value)) if not left.all())


@pytest.mark.parametrize("criterion", OBJECTIVES.values(), ids=list(OBJECTIVES))
@pytest.mark.parametrize("seed", range(3))
def test_with_enough_buckets_every_split_is_a_best_exact_split(criterion, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 3)).round(seed)
    y = np.floor((np.tanh(X.sum(axis=1) + rng.normal(size=60)) + 1) * 2)
    X[rng.random(X.shape) < 0.1 * seed] = np.nan
    n_classes = 4 * criterion.has_classes
    y = y if n_classes else y + 1 + rng.random(60)
    forest = plain_problem(X, y, n_classes, objective=criterion, max_candidates=64).grow(range(1))
    splits = list(plain_splits(forest))
    assert splits
    waiting = [(0, len(splits), X, y)]
    for at, size, X, y in waiting:
        if size == 0:
            assert len(set(y)) == 1 or not list(every_split(X))
            continue
        column, threshold, missing_left, n_left = splits[at]
        chosen = np.where(np.isnan(X[:, column]), missing_left, X[:, column] <= threshold)
        costs = [
            impurity(y[left], criterion) + impurity(y[~left], criterion)
            for left in (chosen, *every_split(X))
        ]
        # The search sees a target to 14 bits.
        assert costs[0] <= min(costs) + (1e-12 if n_classes else 1e-3) * impurity(y, criterion)
        waiting.append((at + 1, n_left, X[chosen], y[chosen]))
        waiting.append((at + 1 + n_left, size - 1 - n_left, X[~chosen], y[~chosen]))

"""apply and add_votes, against a walk and sums in plain Python."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.cpu.predict import dispatch, linked
from gpuforest.engines.problem import Rule
from gpuforest.model.forest import Shares, table_width
from tests.engines.cpu import reference
from tests.engines.cpu.problems import dense, plain_problem, plain_splits, random_problem


def expected_sums(forest, leaves, trees, sums, centre=None):
    table = dense(forest.values)
    for i, tree in enumerate(trees):
        votes = table[leaves[i] + forest.leaf_start[tree]]
        if centre is not None:
            votes = np.hstack([votes, (votes - centre) ** 2])
        sums = sums + votes
    return sums


@pytest.mark.parametrize("seed", range(24))
def test_votes_are_the_leaves_added_in_tree_order(seed):
    problem = random_problem(seed, n_rows=[1, 7, 300, 1500][seed % 4], rarely=0.35)
    forest, engine, trees = problem.grow(range(9)), CpuEngine(2), range(2, 9)
    leaves = engine.apply(forest, problem.X, trees)
    rng = np.random.default_rng(seed)
    shape = (len(problem.X), table_width(forest.values))
    centres = [None] if isinstance(forest.values, Shares) else [None, rng.normal(size=shape)]
    for centre in centres:
        sums = rng.normal(size=(shape[0], shape[1] * (1 if centre is None else 2)))
        expected = expected_sums(forest, leaves, trees, sums, centre)
        engine.add_votes(forest, forest.values, problem.X, trees, sums, centre)
        assert_array_equal(sums, expected)
    in_bag = engine.bootstrap(problem.sampling, trees)
    assert_array_equal(engine.apply(forest, problem.X, trees, in_bag), np.where(in_bag, -1, leaves))


def leaves_one_step_at_a_time(forest, X, tree):
    one = forest._replace(
        splits=forest.splits[forest.split_start[tree] : forest.split_start[tree + 1]]
    )
    plain = SimpleNamespace(splits=list(plain_splits(one)))
    return [reference.walk(plain, x) for x in X.tolist()]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rarely", [0.0, 0.9])
@pytest.mark.parametrize("n_rows", [1, 500, 2500])
def test_few_and_many_rows_reach_the_right_leaves_in_any_layout(n_rows, rarely, dtype):
    problem = random_problem(4, n_rows=2500, rarely=rarely)
    forest = problem._replace(rule=Rule(problem.rule.objective, 1, problem.X.shape[1])).grow(
        range(16)
    )
    X = np.clip(problem.X[:n_rows], -1e38, 1e38).astype(dtype)
    expected = [leaves_one_step_at_a_time(forest, X, tree) for tree in (1, 15)]
    for view in (X, np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1]):
        assert_array_equal(CpuEngine(2).apply(forest, view, range(1, 16))[[0, -1]], expected)
        assert_array_equal(CpuEngine(2).apply(forest, view, range(1, 16, 14)), expected)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("kept_bytes", [0, 2**30])
def test_groups_of_trees_and_tasks_do_not_change_the_sums(kept_bytes, n_classes, monkeypatch):
    monkeypatch.setattr(linked, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(dispatch, "_LINKED_SPLITS", 1)
    monkeypatch.setattr(dispatch, "_MOST_TRIPS", 1000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    X[2000:, 0] = np.nan
    problem = plain_problem(X, rng.random(3000) * 3, n_classes, bootstrap=True, min_samples_leaf=3)
    forest, engine, trees = problem.grow(range(15)), CpuEngine(2), range(2, 15)
    leaves = np.hstack([engine.apply(forest, part, trees) for part in np.split(X, 6)])
    assert_array_equal(engine.apply(forest, X, range(15))[2:], leaves)
    assert linked.is_kept(forest, X) == (kept_bytes > 0)
    assert_array_equal(engine.apply(forest, X, trees), leaves)
    in_bag, sums = engine.bootstrap(problem.sampling, trees), np.zeros((3000, n_classes or 1))
    assert_array_equal(engine.apply(forest, X, trees, in_bag), np.where(in_bag, -1, leaves))
    expected = expected_sums(forest, leaves, trees, sums)
    engine.add_votes(forest, forest.values, X, trees, sums)
    assert_array_equal(sums, expected)


@pytest.mark.parametrize("width", [2, 8, 19])
@pytest.mark.parametrize("is_regression", [False, True])
def test_a_large_batch_through_shallow_trees_adds_every_column(is_regression, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    classes = np.where(X[:, 0] > 1, 1, rng.integers(width, size=6000))  # some leaves are pure
    forest = plain_problem(X, classes, width, bootstrap=True, max_depth=3).grow(range(6))
    assert (forest.values.label >= 0).any() and dispatch._repays_spreading(forest.values, 36000)
    if is_regression:
        forest = forest._replace(values=rng.normal(size=dense(forest.values).shape))
    engine, sums = CpuEngine(2), np.zeros((6000, width))
    expected = expected_sums(forest, engine.apply(forest, X, range(6)), range(6), sums)
    engine.add_votes(forest, forest.values, X, range(6), sums)
    assert_array_equal(sums, expected)


def test_sums_of_the_wrong_shape_are_refused():
    problem = plain_problem(np.eye(3), [0, 1, 2], 3)
    forest = problem.grow()
    with pytest.raises(ValueError, match=r"shape \(3, 3\)"):
        CpuEngine(1).add_votes(forest, forest.values, problem.X, range(2), np.zeros((3, 2)))


@pytest.mark.parametrize("n_classes", [0, 75])
def test_wide_votes_are_added_in_tree_order(n_classes):
    rng = np.random.default_rng(0)
    X = rng.random((5000, 3))
    y = rng.integers(75, size=5000) if n_classes else rng.normal(size=(5000, 75))
    problem = plain_problem(X, y, n_classes=n_classes, bootstrap=True)
    forest = problem._replace(rule=problem.rule._replace(max_depth=4)).grow(range(12))
    engine, trees, sums = CpuEngine(1), range(1, 12), rng.normal(size=(5000, 75))
    expected = expected_sums(forest, engine.apply(forest, X, trees), trees, sums)
    engine.add_votes(forest, forest.values, X, trees, sums)
    assert_array_equal(sums, expected)
    assert ("spread" in forest.derived) == bool(n_classes)

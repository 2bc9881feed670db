"""Linked trees send each row where the forest does, and are kept only while they may be."""

import copy
import pickle
import weakref
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.cpu.predict import dispatch, linked
from gpuforest.model.forest import CATEGORICAL, MISSING_LEFT, ORDERED, PLACES, SPLIT, Forest
from tests.engines.cpu.problems import plain_problem

LARGEST = float(np.finfo(np.float32).max)


def stumps(thresholds, test, level_sets=()):
    """Return a tree of one split for each threshold. Leaf 1 is the right one."""
    splits = np.array([(threshold, test, 0) for threshold in thresholds], SPLIT)
    sets = np.array(level_sets, np.uint32).reshape(-1, 8)
    return Forest(np.arange(len(splits) + 1), splits.view(np.uint32).reshape(-1, 4), sets, *[0] * 4)


def swept(forest, X):
    linked.keep_linked(forest, X, 1)
    assert len(X) >= dispatch._LEAST_ROWS_TO_SWEEP
    return CpuEngine(1).apply(forest, X, range(forest.n_trees))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flag", [0, MISSING_LEFT])
def test_rows_next_to_a_threshold_go_the_exact_way(dtype, flag):
    sizes = np.array([0, 5e-324, 1e-46, 1.5e-45, 0.1, 1, 1 + 2**-52, LARGEST, 1e300, np.inf])
    thresholds = np.concatenate([sizes, np.nextafter(sizes, 0), -sizes, -np.nextafter(sizes, 0)])
    near = np.clip(thresholds, -LARGEST, LARGEST).astype(dtype)
    finite = np.concatenate(
        [near, *(np.nextafter(near, dtype(end)) for end in (-LARGEST, LARGEST))]
    )
    for x in (finite, np.append(finite, dtype(np.nan))):
        expected = np.where(np.isnan(x), not flag, x.astype(np.float64) > thresholds[:, None])
        assert_array_equal(swept(stumps(thresholds, flag), x[:, None]), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_level_set_of_any_length_sends_each_level_its_way(dtype):
    rng = np.random.default_rng(0)
    goes_left = rng.random((60, 256)) < 0.5
    for bits, length in zip(goes_left, [2, 30, 31, 32, 33, 255] * 10, strict=True):
        bits[length:] = bits[length]
    sets = np.packbits(goes_left, axis=1, bitorder="little").view(np.uint32)
    X = np.array([np.nan, *range(255)], dtype)[:, None]
    assert_array_equal(swept(stumps(range(60), CATEGORICAL, sets), X), ~goes_left)


@pytest.mark.parametrize(("n_columns", "dtype"), [(2**19, np.float32), (2**19 + 1, np.float64)])
def test_nodes_widen_when_columns_and_children_do_not_fit(n_columns, dtype, monkeypatch):
    monkeypatch.setattr(dispatch, "_SCANNED_COLUMNS", n_columns)
    monkeypatch.setattr(dispatch, "_LEAST_ROWS_TO_SWEEP", 1)
    values = np.arange(300, dtype=np.float32)
    forest = plain_problem(values[:, None], values).grow(range(1))  # nodes take 10 bits
    forest.splits[:, 2] |= n_columns - 1
    X = np.zeros((4, n_columns), np.float32)
    X[:, -1] = leaves = [0, 7, 150, 299]
    assert_array_equal(swept(forest, X), [leaves])
    assert linked.link(forest, range(1), X, 1).nodes.dtype == dtype


def test_a_missing_value_after_finite_tiles_is_noticed(monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_TILE_BYTES", 40)
    monkeypatch.setattr(dispatch, "_CACHED_BYTES", 40)
    X = np.ones((100, 1), np.float32)
    X[57] = np.nan
    assert_array_equal(swept(stumps([0.5], MISSING_LEFT), X), X.T == 1)


def test_a_tree_with_no_split_has_one_leaf():
    X = np.zeros((100, 1), np.float32)
    assert_array_equal(swept(plain_problem(X, X).grow(), X), np.zeros((2, 100)))


def test_a_large_batch_keeps_the_linked_trees_until_the_forest_goes():
    X = np.random.default_rng(0).normal(size=(3000, 2)).astype(np.float32)
    problem, engine, trees = plain_problem(X, X[:, 0], bootstrap=True), CpuEngine(2), range(8)
    forest = problem.grow(trees)
    engine.apply(forest, X[:100], trees)
    engine.apply(forest, X, trees, engine.bootstrap(problem.sampling, trees))
    assert not linked.is_kept(forest, X)
    engine.apply(forest, X, trees)
    nodes = weakref.ref(linked.link(forest, trees, X, 1).nodes)
    assert nodes() is not None
    del forest
    assert nodes() is None


def test_no_copy_of_a_forest_inherits_its_linked_trees():
    X = np.float32([[3]] * 100)
    forest = stumps([0], CATEGORICAL, [0] * 8)
    size = len(pickle.dumps(forest))
    assert swept(forest, X).all()
    assert len(pickle.dumps(forest)) == size
    assert not copy.copy(forest).derived
    assert not swept(forest._replace(level_sets=~forest.level_sets), X).any()


def order(multiplier, mask, table=()):
    """Return two rows of level sets."""
    header = np.array([multiplier, mask], np.uint32).view(np.uint8)
    return np.pad(np.r_[header, np.uint8(table)], (0, 56 - len(table))).view(np.uint32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flag", [0, MISSING_LEFT])
@pytest.mark.parametrize("oddity", [None, "mask", "missing", "long set", "shared column"])
def test_keys_send_each_row_where_the_stored_splits_do(dtype, flag, oddity):
    """Column 0 has numbers, 1 sets and 2 orders. Any oddity needs nodes of floats."""
    rng, on_order = np.random.default_rng(0), CATEGORICAL | ORDERED | 2
    table = np.r_[0 if bool(flag) != (oddity == "missing") else 255, rng.integers(0, 256, 49)]
    sets = np.repeat(rng.integers(-(2**31), 2**31, (9, 1)), 8, axis=1) >> [0, *[31] * 7]
    sets[0, 1] ^= oddity == "long set"
    orders = [order(0, 50, table), order(45, 61 if oddity == "mask" else 63), order(6, 7)]
    orders.append(order(0xABCDEF, PLACES - 1))
    edges = [0.0, -0.0, 5e-324, -5e-324, 0.1, -0.1, 1, -LARGEST, LARGEST]
    splits = [(x, flag | 2 * (oddity == "shared column"), 0) for x in [*edges, np.inf]]
    splits += [(8 + i, CATEGORICAL | 1, 0) for i in range(9)]
    splits += [(cut / PLACES, on_order | flag, 0) for cut in (0, 100, 254)]
    cuts = product((2, 4, 6), (0, 3, 30, 63, PLACES // 2, PLACES - 1))
    splits += [(row + cut / PLACES, on_order | flag, 0) for row, cut in cuts]
    forest = stumps([0] * len(splits), 0, np.r_[np.ravel(orders), np.uint32(sets).ravel()])
    forest.splits.view(SPLIT)[:, 0] = splits
    numbers = np.resize([np.nan, *edges, *np.nextafter(edges[:7], 2)], 100)
    X = np.column_stack([numbers, *np.tile([np.nan, *range(49)], (2, 2))]).astype(dtype)
    walked = [CpuEngine(1).apply(forest, row[None], range(forest.n_trees)) for row in X]
    assert_array_equal(swept(forest, X), np.hstack(walked))
    assert linked.link(forest, range(1), X, 1).nodes.dtype == (np.float64 if oddity else np.int64)

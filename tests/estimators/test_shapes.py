"""Degenerate and extreme shapes, kinds of label, and memory layouts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from gpuforest import RandomForestClassifier, RandomForestRegressor
from tests.estimators.problems import amounts, classes


def test_one_row(device):
    classifier = RandomForestClassifier(2, device=device).fit([[1, 2]], ["only"])
    assert_array_equal(classifier.predict([[5, 0]]), ["only"])
    assert RandomForestRegressor(2, device=device).fit([[1, 2]], [3.5]).predict([[5, 0]]) == 3.5


def test_one_class_or_a_constant_target(device):
    X, _ = amounts(20)
    classifier = RandomForestClassifier(2, device=device).fit(X, np.full(20, 7))
    assert_array_equal(classifier.predict_proba(X), np.ones((20, 1)))
    assert_array_equal(classifier.feature_importances_, 0)
    regressor = RandomForestRegressor(2, device=device).fit(X, np.full(20, 0.1))
    assert_array_equal(regressor.predict(X, return_std=True), [[0.1] * 20, [0] * 20])


def test_constant_columns_predict_the_prior(device):
    forest = RandomForestClassifier(2, bootstrap=False, device=device)
    forest.fit(np.ones((8, 3)), [0, 0, 1, 1, 1, 1, 1, 1])
    assert_array_equal(forest.predict_proba([[0, 1, 2]]), [[0.25, 0.75]])


def test_six_rows_in_three_classes(device):
    X, y = np.arange(6)[:, None], [0, 0, 1, 1, 2, 2]
    assert RandomForestClassifier(30, random_state=0, device=device).fit(X, y).score(X, y) == 1


def test_one_useful_column_is_found_among_constant_ones(device):
    y = np.arange(40) % 2
    X = np.ones((40, 100))
    X[:, 63] = y
    forest = RandomForestClassifier(3, max_features=1, random_state=0, device=device).fit(X, y)
    assert_array_equal(forest.predict_proba(X)[:, 1], y)


@pytest.mark.parametrize("max_features", ["sqrt", None])
@pytest.mark.parametrize("copies", [False, True], ids=["noise", "copies"])
def test_no_column_is_favoured_at_the_root(fast_device, copies, max_features):
    rng = np.random.default_rng(0)
    counts = np.zeros(10)
    # A new table every few stumps, or one column's chance fit to the noise would win them all.
    for seed in range(20 if copies else 400):
        X = np.tile(rng.normal(size=(100, 1)), 10) if copies else rng.normal(size=(100, 10))
        forest = RandomForestClassifier(
            100 if copies else 5, max_depth=1, max_features=max_features, random_state=seed
        )
        forest.set_params(device=fast_device).fit(X, rng.integers(2, size=100))
        counts += forest.feature_importances_ * len(forest)
    assert counts.sum() == pytest.approx(2000)
    # Stumps on one table are not independent: at worst all five count as one.
    assert chisquare(counts / (1 if copies else 5)).pvalue > 1e-3


def test_500_classes(device, size):
    y = np.arange(500 * size(20, 1)) % 500
    X = np.column_stack([y // 25, y % 25])
    forest = RandomForestClassifier(size(5, 1), bootstrap=False, device=device).fit(X, y)
    assert_array_equal(forest.predict_proba(X[:500]), np.eye(500))


def test_50_rows_of_100_000_columns(device, size):
    X = np.random.default_rng(0).normal(size=(50, size(100_000, 300))).astype(np.float32)
    X[:, -1] = y = X[:, -1] > 0
    forest = RandomForestClassifier(2, max_features=None, bootstrap=False, device=device).fit(X, y)
    assert forest.feature_importances_[-1] == 1
    assert forest.score(X, y) == 1


def test_tree_2000_levels_deep(device, size):
    depth = size(2000, 70)
    X, y = np.eye(depth + 1, dtype=np.float32), np.arange(depth + 1.0)
    forest = RandomForestRegressor(1, max_features=1, bootstrap=False, device=device).fit(X, y)
    assert forest[0].get_depth() == depth
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(X), y)
    assert forest.decision_path(X)[0].sum(axis=1).max() == depth + 1
    assert forest.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("order", "CF")
def test_cells_more_than_2_to_the_31_apart(order, tmp_path):
    # The file is sparse, and only the pages that hold X are ever touched.
    cells = np.memmap(tmp_path / "cells", np.float32, "w+", shape=(2**16, 2**16), order=order)
    (tmp_path / "cells").unlink()
    X, y = cells[:: 2**11, :: 2**11], np.arange(32) >= 24
    X[:, -1] = y
    assert RandomForestClassifier(1, bootstrap=False).fit(X, y).score(X, y) == 1


LABELS = {
    "integers": np.array([-3, 0, 4]),
    "far apart": np.array([-(2**62), 1, 2**62]),
    "past int64": np.array([2**64 - 3, 2**64 - 2, 2**64 - 1], np.uint64),
    "int8 extremes": np.array([-128, 0, 127], np.int8),
    "whole floats": np.array([-1.0, 2.0, 1e20]),
    "strings": np.array(["a", "bb", "ccc"]),
    "objects": np.array(["a", "bb", "ccc"], dtype=object),
    "booleans": np.array([False, True]),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_come_back_as_given(device, size, labels):
    X, numbers = classes(size(200, 30), len(labels))
    forest = RandomForestClassifier(20, oob_score=True, random_state=0, device=device)
    forest.fit(X, labels[numbers])
    assert_array_equal(forest.classes_, labels, strict=True)
    assert_array_equal(forest.predict(X), labels[forest.predict_proba(X).argmax(1)], strict=True)
    assert forest.oob_score_ == np.mean(forest.oob_decision_function_.argmax(1) == numbers) > 0.5


CONTAINERS = {
    "list": list,
    "pandas": pd.Series,
    "categorical": pd.Categorical,
    "polars": lambda y: pl.Series(y),
    "arrow": lambda y: pa.array(y),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_labels_in_any_container(container):
    X, numbers = classes(30)
    y = [["low", "mid", "top"][number] for number in numbers]
    forest = RandomForestClassifier(1, bootstrap=False).fit(X, container(y))
    assert forest.predict(X).tolist() == y


def memory_mapped(X, path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


LAYOUTS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "sliced": lambda X, _: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "negative strides": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda X, _: np.broadcast_to(X, X.shape),
    "memory-mapped": memory_mapped,
    "float16": lambda X, _: X.astype(np.float16),
    "integers": lambda X, _: X.astype(np.int16),
    "big-endian": lambda X, _: X.astype(">f8"),
}


@pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_equals_a_contiguous_copy(device, lay_out, tmp_path):
    X, y = amounts(40)
    X, y = np.rint(X * 20.0, dtype=np.float64), np.rint(y)
    (tmp_path / "y").mkdir()
    odd_X, odd_y = lay_out(X.copy(), tmp_path), lay_out(y[:, None].copy(), tmp_path / "y")[:, 0]
    expected = RandomForestRegressor(2, random_state=0, device="cpu").fit(X, y).predict(X)
    forest = RandomForestRegressor(2, random_state=0, device=device).fit(odd_X, odd_y)
    assert_array_equal(forest.predict(odd_X), expected)
    assert_array_equal(odd_X, X)
    assert_array_equal(odd_y, y)


def test_outputs_with_different_classes(device):
    X, y = classes(40)
    Y = np.column_stack([y * 10, X[:, 2] > 0])
    forest = RandomForestClassifier(2, bootstrap=False, device=device).fit(X, Y)
    assert forest.n_classes_ == [3, 2]
    assert_array_equal(forest.predict(X), Y)
    for shares, numbers in zip(forest.predict_proba(X), [y, Y[:, 1]], strict=True):
        assert_allclose(shares, np.eye(numbers.max() + 1)[numbers])

"""SHAP values against Shapley's own sum, the `shap` package and the predictions."""

import importlib
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from shap import TreeExplainer
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from gpuforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.engines import devices
from gpuforest.explain import shap
from gpuforest.inputs import Table
from gpuforest.model.forest import CATEGORICAL, MISSING_LEFT, SPLIT, Forest, move_forest
from gpuforest.model.nodes import Tree, trees
from gpuforest.model.voting import Voting
from gpuforest.runtime.progress import silent


@pytest.fixture(params=["tour", "forks"])
def method(request, monkeypatch):
    """Plain values come from one of two methods, by the number of rows."""
    monkeypatch.setattr(shap, "FEW_ROWS", 0 if request.param == "tour" else math.inf)
    return request.param


def make_data(n_rows=60, n_columns=5, missing=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 2] = rng.integers(0, 6, n_rows)
    y = X[:, 0] * X[:, 1] + X[:, 2] % 3 + rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def classes_of(y, n_classes):
    return np.argsort(np.argsort(y)) * n_classes // len(y)


def fit(kind, X, y, device, n_trees=3, sample_weight=None, **parameters):
    """Grow on the CPU, which the emulator would take long over, and explain on `device`."""
    model = kind(n_trees, random_state=0, device="cpu", **parameters)
    return model.fit(X, y, sample_weight).set_params(device=device)


def side_by_side(values):
    return np.concatenate(values, axis=-1) if isinstance(values, list) else values


def assert_sums_to_prediction(model, X, values, atol=1e-11):
    predicted = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    total = side_by_side(values).sum(axis=1) + side_by_side(model.expected_value_)
    assert_allclose(total, side_by_side(predicted), rtol=0, atol=atol)


def goes_left(tree, node, x):
    threshold, test = tree.splits["threshold"][node], int(tree.splits["test"][node])
    cell = x[tree.columns[node]]
    if np.isnan(cell):
        return bool(test & MISSING_LEFT)
    if test & CATEGORICAL:
        word, bit = divmod(int(cell) + 1, 32)
        return bool(tree.forest.level_sets[int(threshold), word] >> bit & 1)
    return cell <= threshold


def leaf_votes(tree, voting):
    values, weights = tree.leaf_values().toarray(), tree.weights[tree.n_splits :, None]
    for classes in voting.class_ranges:
        shares, a = values[:, classes], voting.smoothing
        if voting.hard:
            shares[:] = np.eye(shares.shape[1])[shares.argmax(axis=1)]
        shares[:] = (shares * weights + a) / (weights + a * shares.shape[1])
    return values


def worth(tree, votes, x, node=0):
    """Return the expected vote for every set of known columns, each a bit mask."""
    if node >= tree.n_splits:
        return votes[None, node - tree.n_splits]
    children = [tree.left[node], tree.right[node]]
    left, right = (worth(tree, votes, x, child) for child in children)
    on_left, on_right = tree.weights[children] / tree.weights[node]
    known = np.arange(2 ** len(x))[:, None] >> tree.columns[node] & 1
    followed = left if goes_left(tree, node, x) else right
    return np.where(known, followed, on_left * left + on_right * right)


def mean_worths(forest, voting, x):
    return np.mean([worth(tree, leaf_votes(tree, voting), x) for tree in trees(forest)], axis=0)


def shapley_sum(forest, voting, x):
    return shapley_values(mean_worths(forest, voting, x))


def shapley_values(worths):
    n = len(worths).bit_length() - 1
    values = np.zeros((n, worths.shape[1]))
    for known, column in np.ndindex(2**n, n):
        if not known >> column & 1:
            gain = worths[known | 1 << column] - worths[known]
            values[column] += gain / (n * math.comb(n - 1, known.bit_count()))
    return values


def two_labels(y):
    return np.stack([classes_of(y, 3), classes_of(np.abs(y), 2)], axis=1)


WEIGHTS = 10.0 ** np.random.default_rng(0).uniform(-6, 6, 60)
CASES = {
    "regression": (RandomForestRegressor, lambda y: y, {}),
    "outputs": (RandomForestRegressor, lambda y: np.stack([y, y**2 / 1000], axis=1), {}),
    "weights": (ExtraTreesRegressor, lambda y: y, {"sample_weight": WEIGHTS}),
    "multiway": (RandomForestRegressor, lambda y: y, {"categorical_split": "multiway"}),
    "two_classes": (RandomForestClassifier, lambda y: y > 1, {}),
    "many_classes": (RandomForestClassifier, lambda y: classes_of(y, 20), {"max_depth": 4}),
    "labels": (RandomForestClassifier, two_labels, {"min_samples_leaf": 2}),
    "hard": (RandomForestClassifier, two_labels, {"voting": "hard", "max_depth": 3}),
    "smoothed": (RandomForestClassifier, two_labels, {"leaf_smoothing": 0.5}),
}


@pytest.mark.parametrize("case", CASES)
def test_values_are_shapley_sums(device, method, case):
    kind, target, parameters = CASES[case]
    X, y = make_data(missing=0.1)
    model = fit(kind, X, target(y), device, categorical_features=[2], **parameters)
    values = model.shap_values(X[:6])
    forest, voting = model._model.host_forest(), model._model.facts.voting
    expected = np.array([shapley_sum(forest, voting, x) for x in X[:6]])
    assert_allclose(side_by_side(values).reshape(expected.shape), expected, rtol=0, atol=1e-12)
    assert_sums_to_prediction(model.set_params(device="cpu"), X[:6], values)


@pytest.mark.parametrize("case", ["regression", "outputs", "two_classes", "many_classes"])
def test_values_and_shapes_are_the_shap_packages(device, method, case):
    kind, target, _ = CASES[case]
    X, y = make_data(300, 14, missing=0.05)
    X = X.astype(np.float32)
    model = fit(kind, X, target(y), device, n_trees=2, max_features=3)
    explainer = TreeExplainer(model.to_sklearn())
    expected = explainer.shap_values(X[:10])
    assert_allclose(model.shap_values(X[:10]), expected, rtol=0, atol=1e-10, strict=True)
    assert_allclose(model.expected_value_, explainer.expected_value, rtol=1e-12)


def chain(n_splits):
    """Return one tree whose split i tests column i, and has a leaf on its right."""
    rng = np.random.default_rng(0)
    splits = np.zeros(n_splits, SPLIT)
    splits["test"], splits["left_splits"] = np.arange(n_splits), np.arange(n_splits)[::-1]
    values = np.zeros((n_splits + 1, 1))
    values[[0, n_splits // 3, n_splits - 1], 0] = 3, -2, 1
    weight = rng.uniform(1, 9, n_splits + 1)
    words, unused = splits.view(np.uint32).reshape(-1, 4), np.zeros((0, 8), np.uint32)
    return Forest(np.array([0, n_splits]), words, unused, unused, weight, unused, values)


def explain(device, forest, X, **options):
    with devices.cpu_engine(1) if device == "cpu" else devices.gpu_engine(None) as engine:
        forest = move_forest(forest, engine.adopt)
        return shap.shap_values(
            engine, forest, forest.values, Voting(), Table(X), silent, **options
        )


def chain_shapley(forest, x):
    """Group each leaf's sets of known columns by size, in sums with no negative term."""
    tree, values = Tree(forest, 0), np.zeros(len(x))
    for leaf in np.flatnonzero(forest.values).tolist():
        n = min(len(x) + 1 - leaf, len(x))
        nodes = [*range(n), tree.n_splits + leaf]
        shares = tree.weights[nodes[1:]] / tree.weights[nodes[:-1]]
        obeys = (x[:n] <= 0) == (tree.left[:n] == nodes[1:])
        orders = [1 / (n * math.comb(n - 1, size)) for size in range(n)]
        before, after = [np.ones(1)], [np.ones(1)]
        for i in range(n):
            before.append(np.convolve(before[-1], [shares[i], obeys[i]]))
            after.insert(0, np.convolve(after[0], [shares[~i], obeys[~i]]))
        for i in range(n):
            others = np.convolve(before[i], after[i + 1]) @ orders
            values[i] += forest.values[leaf, 0] * (obeys[i] - shares[i]) * others
    return values


@pytest.mark.parametrize("n_splits", [1, 7, 11, 15, 19, 23, 27, 31, 41, 64, 65, 200])
def test_any_number_of_columns_on_a_path(device, method, n_splits):
    forest = chain(n_splits)
    # From a row that obeys every split to one that obeys none, whose products underflow.
    X = np.random.default_rng(0).random((4, n_splits)) - np.array([[1], [0.95], [0.5], [0]])
    expected = [chain_shapley(forest, x) for x in X]
    assert_allclose(explain(device, forest, X)[..., 0], expected, rtol=0, atol=1e-11)


def test_a_column_can_return_at_any_depth(device, method):
    forest, rng = chain(200), np.random.default_rng(0)
    splits = forest.splits.view(SPLIT)[:, 0]
    splits["test"] = rng.choice(4, 200, p=[0.6, 0.3, 0.08, 0.02])
    splits["threshold"] = np.linspace(1, 0.2, 200)
    forest.values[:] = rng.normal(size=(201, 1))
    X = rng.random((8, 4)) ** 2
    expected = [shapley_sum(forest, Voting(), x) for x in X]
    assert_allclose(explain(device, forest, X), expected, rtol=0, atol=1e-12)


def test_the_cpu_plans_paths_of_a_thousand_levels(method):
    forest = chain(1000)
    X = np.random.default_rng(0).random((2, 1000)) - np.array([[1], [0.999]])
    expected = [chain_shapley(forest, x) for x in X]
    assert_allclose(explain("cpu", forest, X)[..., 0], expected, rtol=0, atol=1e-11)


SMALL_PIECES = {
    "explain.shap": {"BATCH_TERMS": 50, "BLOCK_VALUES": 1100, "CACHED_VALUES": 1100},
    "engines.shap_terms": {"TASK_TERMS": 7},
    "engines.cpu.explain.shap": {"JOB_TASKS": 2, "JOB_ROWS": 64},
    "engines.cpu.explain.shap_forks": {"PIECE_TASKS": 2, "JOB_FORKS": 300, "JOB_CELLS": 200},
    "engines.cuda.explain.shap": {"PLAN_STEPS": 60, "BLOCK_ROWS": 32, "LAUNCH_CELLS": 320},
    "engines.cuda.explain.shap_forks": {"STACK_BYTES": 20_000},
}


def use_small_pieces(device, monkeypatch):
    for module, sizes in SMALL_PIECES.items():
        if "cuda" not in module or device == "cuda":
            for name, size in sizes.items():
                monkeypatch.setattr(importlib.import_module(f"gpuforest.{module}"), name, size)


@pytest.mark.parametrize("case", ["outputs", "labels"])
def test_the_size_of_the_pieces_changes_nothing(device, case, monkeypatch, capsys):
    kind, target, parameters = CASES[case]
    X, y = make_data(120)
    model = fit(kind, X[:30], target(y[:30]), "cpu", **parameters)
    expected = side_by_side(model.shap_values(X))
    use_small_pieces(device, monkeypatch)
    assert not capsys.readouterr().err
    found = model.set_params(device=device, verbose=1).shap_values(X)
    assert_allclose(side_by_side(found), expected, rtol=0, atol=1e-13)
    assert "120/120" in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-400, 0), (2.0**400, 0), (1, 2.0**32)])
def test_values_follow_the_targets_scale_and_not_its_offset(device, method, scale, offset):
    X, y = make_data()
    y = np.round(16 * y)
    expected = fit(RandomForestRegressor, X, y, "cpu").shap_values(X[:5])
    found = fit(RandomForestRegressor, X, y * scale + offset, device).shap_values(X[:5])
    assert_allclose(found / scale, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
@pytest.mark.parametrize("n_ones", [0, 1])
def test_trees_with_no_split_add_nothing(device, method, kind, n_ones):
    X, y = make_data(9)[0], np.arange(9) >= n_ones
    model = fit(kind, X, ~y, device, n_trees=8)
    assert min(tree.get_depth() for tree in model) == 0
    assert_sums_to_prediction(model, X, model.shap_values(X))


def test_an_unused_column_gets_exactly_zero(device, method):
    X, y = make_data()
    X[:, 3] = 1
    assert not fit(RandomForestRegressor, X, y, device).shap_values(X[:5] + 1)[:, 3].any()


def test_sparse_tables(device, method, monkeypatch):
    monkeypatch.setattr("gpuforest.inputs.sources.sparse.BLOCK_BYTES", 200)
    X, y = make_data()
    X[X < 0] = 0
    model = fit(RandomForestRegressor, X, y, device)
    assert_array_equal(model.shap_values(sparse.csr_array(X[:9])), model.shap_values(X[:9]))


def test_frames_with_missing_and_unseen_levels(device):
    X, y = make_data()
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array([*"abcdef"])[X[:, 2].astype(int)]})
    model = fit(RandomForestRegressor, frame, y, device)
    unseen = pd.DataFrame({"size": [0.5, np.nan, 2.0], "kind": ["b", "new", None]})
    assert_sums_to_prediction(model, unseen, model.shap_values(unseen))


def test_device_rows_give_device_values(cuda):
    import cupy as cp

    X, y = make_data()
    X = X.astype(np.float32)
    model = fit(RandomForestClassifier, X, classes_of(y, 3), "auto")
    found = model.shap_values(cp.asarray(X)[:20:2])
    assert isinstance(found, cp.ndarray)
    expected = model.set_params(device="cpu").shap_values(X[:20:2])
    assert_array_equal(found.get(), expected)


def test_an_unfitted_forest_says_so():
    assert not hasattr(RandomForestRegressor(), "expected_value_")
    with pytest.raises(NotFittedError):
        RandomForestRegressor().shap_values([[1.0]])


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["regression", "two_classes", "many_classes", "smoothed"])
@pytest.mark.parametrize("n_rows", [1, 4500])
def test_the_gpu_agrees_with_the_cpu_on_large_trees(case, n_rows):
    kind, target, parameters = CASES[case]
    X, y = make_data(20_000, 60, missing=0.02)
    X = X.astype(np.float32)
    model = kind(6, random_state=0, device="cuda", categorical_features=[2], **parameters)
    model.set_params(max_depth=None, max_features=8).fit(X, target(y))
    found = model.shap_values(X[:n_rows])
    assert_sums_to_prediction(model, X[:n_rows], found, atol=1e-9)
    expected = model.set_params(device="cpu").shap_values(X[:n_rows])
    assert_array_equal(side_by_side(found), side_by_side(expected))

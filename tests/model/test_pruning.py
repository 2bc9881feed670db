import heapq

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from gpuforest.engines.cpu.grow import forest as growth
from gpuforest.engines.trim import trees
from gpuforest.model.nodes import Tree
from tests.model.cases import (
    data_for_sklearn,
    every_kind,
    every_width,
    make_data,
    make_forest,
    outputs,
)


def assert_same_tree(ours, theirs, X):
    """scikit-learn numbers its nodes differently, so compare what the rows meet."""
    assert ours.get_n_leaves() == theirs.get_n_leaves()
    a, b = ours.apply(X), theirs.apply(X)
    assert_allclose(ours.tree_.value[a], theirs.tree_.value[b], atol=1e-12)
    assert_allclose(ours.tree_.impurity[a], theirs.tree_.impurity[b], rtol=1e-6, atol=1e-12)
    assert_array_equal(ours.tree_.n_node_samples[a], theirs.tree_.n_node_samples[b])
    assert_allclose(ours.tree_.weighted_n_node_samples[a], theirs.tree_.weighted_n_node_samples[b])


@every_kind
@every_width
@pytest.mark.parametrize(("alpha", "max_leaf_nodes"), [(0.00513, None), (0.0101, 12), (9, None)])
def test_ccp_alpha_prunes_as_scikit_learn_does(criterion, n_outputs, alpha, max_leaf_nodes):
    X, y = data_for_sklearn(criterion, n_outputs)
    whole = make_forest(criterion, max_leaf_nodes=max_leaf_nodes).fit(X, y)
    pruned = clone(whole).set_params(ccp_alpha=alpha).fit(X, y)
    for ours, theirs in zip(pruned.estimators_, whole.estimators_, strict=True):
        theirs.set_params(ccp_alpha=alpha)._prune_tree()
        assert_same_tree(ours, theirs, X)
    expected = np.mean([outputs(tree, X) for tree in whole.estimators_], axis=0)
    assert_allclose(outputs(pruned, X), expected, atol=1e-12)


@pytest.mark.parametrize("max_leaf_nodes", [2, 3, 10, 40])
def test_max_leaf_nodes_gives_scikit_learns_best_first_tree(max_leaf_nodes):
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(1000, 3)).astype(np.float32)  # few values: every cut is tried
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2] + rng.normal(size=1000)
    weights = rng.uniform(0.5, 2, 1000)
    ours = make_forest("squared_error", 1, bootstrap=False, max_leaf_nodes=max_leaf_nodes)
    theirs = DecisionTreeRegressor(max_leaf_nodes=max_leaf_nodes, random_state=0)
    assert_same_tree(ours.fit(X, y, weights)[0], theirs.fit(X, y, weights), X)


@every_kind
def test_a_limit_that_is_not_reached_changes_no_bit(criterion):
    X, y = make_data(criterion)
    whole = make_forest(criterion, min_samples_leaf=3).fit(X, y)
    limited = clone(whole).set_params(max_leaf_nodes=1000).fit(X, y)
    assert_array_equal(outputs(limited, X), outputs(whole, X))
    assert_array_equal(limited.apply(X), whole.apply(X))


def test_pruned_categorical_trees_keep_their_own_level_sets(device):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(60, 2))
    y = rng.normal(size=(6, 6))[X[:, 0], X[:, 1]]
    params = {"categorical_features": [0, 1], "max_leaf_nodes": 5, "bootstrap": False}
    model = make_forest("squared_error", 2, max_features=1, device=device, **params).fit(X, y)
    leaves = model.apply(X).T
    assert [len(set(tree)) for tree in leaves] == [5, 5]
    leaf_means = [[y[tree == leaf].mean() for leaf in tree] for tree in leaves]
    assert_allclose(model.predict(X), np.mean(leaf_means, axis=0))


@pytest.mark.parametrize("n_gains", [1, 3, 1000])  # few of them tie
def test_selection_keeps_what_a_heap_would_take_first(n_gains):
    X, y = make_data("squared_error", n_rows=100)
    tree = Tree(make_forest("squared_error", 1).fit(X, y)._model.host_forest(), 0)
    gains = np.random.default_rng(0).integers(n_gains, size=tree.n_splits).astype(float)
    on_offer, taken = [(-gains[0], 0)], []
    while on_offer:
        taken.append(split := heapq.heappop(on_offer)[1])
        for child in {tree.left[split], tree.right[split]} & set(range(tree.n_splits)):
            heapq.heappush(on_offer, (-gains[child], child))
        keep = np.ones(tree.n_splits, bool)
        tree.sweeps.keep_best_first(gains, keep, len(taken))
        assert np.flatnonzero(keep).tolist() == sorted(taken)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("table", ["numbers", "categories", "sparse"])
def test_a_small_limit_grows_few_splits_and_keeps_the_same(criterion, table, monkeypatch):
    X, y = make_data(criterion, n_rows=3000)
    model = make_forest(criterion, 8, max_leaf_nodes=20, max_features=2)
    if table == "categories":
        X[:, 2:4] = np.floor(np.abs(X[:, 2:4]) * [2, 10])
        model.set_params(categorical_features=[2, 3])
    elif table == "sparse":
        X = sparse.csr_array(np.where(X > 1.4, X, 0))
    grown = []
    monkeypatch.setattr(
        growth, "trim", lambda f, *more: grown.append(len(f.splits)) or trees.trim(f, *more)
    )
    raced, n_raced = clone(model).fit(X, y), sum(grown)
    monkeypatch.setattr(trees, "MOST_RACING_LEAVES", 0)
    model.fit(X, y)
    assert 3 * n_raced < sum(grown) - n_raced
    assert_array_equal(raced.apply(X), model.apply(X))
    assert_allclose(
        outputs(raced, X), outputs(model, X), atol=0 if criterion == "gini" else 1e-14, rtol=0
    )

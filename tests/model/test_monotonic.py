import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from gpuforest import ExtraTreesRegressor
from gpuforest.engines.trim.monotonic import clip_leaves
from gpuforest.model.nodes import Tree
from tests.model.cases import every_kind, make_forest, outputs


def wavy_data(criterion, n_rows=600):
    """Column 0 mostly rises, column 1 mostly falls, and column 2 is categorical."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(-2, 2, (n_rows, 2)), rng.integers(6, size=n_rows)])
    signal = X[:, 0] - X[:, 1] + np.sin(5 * X[:, 0]) + X[:, 2] % 2 + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, signal > 0 if criterion in ("gini", "entropy") else np.exp(signal / 2)


def steps(model, X, column):
    """Return how the last output moves as each row sweeps through the column's values."""
    grid = np.linspace(-2.5, 2.5, 60)
    swept = np.repeat(X, len(grid), axis=0)
    swept[:, column] = np.tile(grid, len(X))
    return np.diff(outputs(model, swept)[:, -1].reshape(len(X), -1))


@every_kind
@pytest.mark.parametrize("max_leaf_nodes", [None, 30])
def test_the_constraint_holds_exactly(criterion, max_leaf_nodes):
    X, y = wavy_data(criterion)
    model = make_forest(criterion, categorical_features=[2], max_leaf_nodes=max_leaf_nodes)
    assert steps(model.fit(X, y), X, 0).min() < 0
    model.set_params(monotonic_cst=[1, -1, 0]).fit(X, y)
    assert steps(model, X, 0).min() == 0 < steps(model, X, 0).max()
    assert steps(model, X, 1).max() == 0 > steps(model, X, 1).min()


def test_the_constraint_holds_for_random_cuts(device):
    X, y = wavy_data("squared_error", 40)
    model = ExtraTreesRegressor(2, monotonic_cst=[1, 0, 0], device=device, random_state=0)
    assert steps(model.fit(X, y), X[:4], 0).min() == 0


def test_crossed_leaves_meet_between_their_parents_means():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    model = make_forest("squared_error", 1, bootstrap=False).fit(X, [0.0, 6.0, 5.0, 11.0])
    forest = model._model.host_forest()
    assert model[0].tree_.feature[0] == 1  # means 2.5 and 8.5, so the bound is 5.5
    crossed = Tree(forest._replace(values=np.array([[0.0], [7.0], [4.0], [11.0]])), 0)
    assert_array_equal(clip_leaves(crossed, np.int8([0, 1])).values[:, 0], [0, 5.5, 5.5, 11])
    assert_array_equal(clip_leaves(crossed, np.int8([1, 0])).values, crossed.forest.values)


def test_clipped_class_shares_still_sum_to_one():
    X, y = wavy_data("gini")
    model = make_forest("gini", 1, monotonic_cst=[1, -1, 0]).fit(X, y)
    assert_array_equal(model.predict_proba(X).sum(axis=1), 1)


def test_a_constrained_forest_is_as_accurate_as_scikit_learns():
    X, y = wavy_data("gini", 4000)
    X, ours = np.nan_to_num(X), make_forest("gini", 30, monotonic_cst=[1, -1, 0])
    theirs = RandomForestClassifier(30, monotonic_cst=[1, -1, 0], random_state=0)
    ours, theirs = (m.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for m in (ours, theirs))
    assert ours > theirs - 0.015

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context

from gpuforest import RandomForestRegressor
from tests.model.cases import make_data, make_forest


@pytest.mark.since("scikit-learn", "1.9")  # in 1.6 a tree's decision_path misroutes NaN
def test_paths_are_scikit_learns_on_the_same_trees(device):
    X, y = make_data("gini", n_rows=40)
    model = make_forest("gini", device=device).fit(X, y)
    indicator, node_start = model.decision_path(X)
    expected = [tree.decision_path(X) for tree in model.estimators_]
    assert_array_equal(indicator.toarray(), sparse.hstack(expected).toarray())
    assert_array_equal(node_start, np.cumsum([0] + [paths.shape[1] for paths in expected]))
    assert indicator.has_canonical_format


def test_threads_change_neither_paths_nor_importances():
    X = np.random.default_rng(0).random((4001, 3))
    one, many = (RandomForestRegressor(3, random_state=0, n_jobs=n) for n in (1, 3))
    one, many = one.fit(X, X.sum(axis=1)), many.fit(X, X.sum(axis=1))
    assert_array_equal(one.feature_importances_, many.feature_importances_)
    assert not (one.decision_path(X)[0] != many.decision_path(X)[0]).nnz


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.since("scikit-learn", "1.9")  # which has the setting
def test_a_tree_of_one_leaf_has_a_path_in_the_configured_container(interface):
    X = np.zeros((3, 1), np.float32)
    model = make_forest("gini", 2).fit(X, [0, 1, 0])
    with config_context(sparse_interface=interface):
        indicator, _ = model.decision_path(X)
        assert type(indicator) is type(model[0].decision_path(X))
    assert_array_equal(indicator.toarray(), np.ones((3, 2)))

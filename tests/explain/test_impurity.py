import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.model.cases import every_kind, every_width, make_data, make_forest


def importances_from_rows(model, X, y):
    """Sum each split's fall in squared error, computed from the rows in long double."""
    total = np.zeros(X.shape[1])
    for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        reaches = tree.decision_path(X[drawn]).toarray().T.astype(bool)
        loss = np.array([rows.sum() * y[drawn][rows].var(dtype=np.longdouble) for rows in reaches])
        nodes = tree.tree_
        splits = np.flatnonzero(nodes.feature >= 0)
        falls = (
            loss[splits] - loss[nodes.children_left[splits]] - loss[nodes.children_right[splits]]
        )
        total += np.bincount(nodes.feature[splits], (falls / falls.sum()).astype(float), len(total))
    return total / total.sum()


@every_kind
@every_width
def test_importances_are_scikit_learns_on_the_same_trees(criterion, n_outputs):
    X, y = make_data(criterion, n_outputs)
    model = make_forest(criterion, min_samples_leaf=2).fit(X, y)
    expected = np.mean([tree.feature_importances_ for tree in model.estimators_], axis=0)
    assert_allclose(model.feature_importances_, expected, rtol=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2.0**-600, 0), (2.0**480, 0), (1, 2**30)])
@pytest.mark.since("scikit-learn", "1.9")  # in 1.6 a tree's decision_path misroutes NaN
def test_target_scale_and_offset_do_not_matter(scale, offset):
    X, y = make_data("squared_error")
    y = np.round(y * 1024) / 1024  # so that the offset adds exactly
    plain = make_forest("squared_error").fit(X, y)
    moved = make_forest("squared_error").fit(X, y * scale + offset)
    assert_allclose(moved.feature_importances_, importances_from_rows(plain, X, y), rtol=1e-6)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_trees_without_a_split_are_left_out(criterion):
    X, y = np.eye(8)[:, :1], np.eye(8)[0]
    model = make_forest(criterion, 20).fit(X, y)
    assert {tree.get_n_leaves() for tree in model.estimators_} == {1, 2}
    assert_array_equal(model.feature_importances_, [1])
    assert_array_equal(model.fit(X, np.ones(8)).feature_importances_, [0])


def test_splits_that_gain_nothing_give_zeros_not_nan():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = make_forest("entropy", max_depth=1, bootstrap=False).fit(X, y)
    assert_array_equal(model.feature_importances_, [0, 0])

"""Adding trees to a fitted forest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.training import run as running
from tests.estimators.problems import FOREST_NAMES, amounts, classes

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def outcome(forest, X):
    votes = forest.predict_proba(X) if hasattr(forest, "classes_") else forest.predict(X)
    return votes, forest.apply(X), forest.feature_importances_, forest.oob_score_, forest.oob_count_


@pytest.mark.parametrize("name", FOREST_NAMES)
@pytest.mark.parametrize("parameters", [{"max_depth": 4}, {"max_leaf_nodes": 5}], ids=str)
def test_50_and_50_trees_equal_100(device, size, name, parameters):
    X, y = classes(size(200, 40))
    X = pd.DataFrame(X).rename(columns=str).assign(kind=np.array(["a", "b", "c"])[y[::-1]])
    half = size(50, 1)
    parameters = {**parameters, "bootstrap": True, "oob_score": True, "random_state": 0}
    at_once = getattr(gpuforest, name)(2 * half, device="cpu", **parameters).fit(X, y)
    in_two = getattr(gpuforest, name)(half, warm_start=True, device=device, **parameters).fit(X, y)
    in_two.set_params(n_estimators=2 * half).fit(X, y)
    np.testing.assert_equal(outcome(in_two, X), outcome(at_once, X))


def test_trees_can_be_added_on_the_other_engine(cuda):
    X, y = amounts(40)
    forest = RandomForestRegressor(warm_start=True, random_state=0)
    for n_trees, device in enumerate(["cpu", cuda, "cpu"], 1):
        forest.set_params(n_estimators=n_trees, device=device).fit(X, y)
    expected = RandomForestRegressor(3, random_state=0).fit(X, y).predict(X)
    assert_array_equal(forest.predict(X), expected)


def test_generator_as_seed_also_equals_growing_at_once():
    X, y = amounts(40)
    forest = RandomForestRegressor(2, warm_start=True, random_state=np.random.RandomState(0))
    forest.fit(X, y).set_params(n_estimators=4).fit(X, y)
    assert_array_equal(forest.apply(X), RandomForestRegressor(4, random_state=0).fit(X, y).apply(X))


def test_new_trees_take_new_rows_and_parameters():
    X, y = classes(90)
    forest = RandomForestClassifier(2, max_depth=1, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=3, max_depth=2).fit(X[y == 2], y[y == 2])
    assert [len(rows) for rows in forest.estimators_samples_] == [90, 90, 30]
    assert [tree.max_depth for tree in forest] == [1, 1, 2]
    assert_array_equal(forest.classes_, [0, 1, 2])
    assert_array_equal(forest[2].predict_proba(X[:1]), [[0, 0, 1]])


def test_no_new_trees_means_no_new_work(monkeypatch):
    X, y = amounts(40)
    forest = RandomForestRegressor(5, warm_start=True, oob_score=True).fit(X, y)
    monkeypatch.setattr(running, "trace_out_of_bag", lambda *_: pytest.fail("Scored twice."))
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        forest.fit(X, y)


def test_voting_can_change_with_no_new_trees():
    X, y = classes(40)
    forest = RandomForestClassifier(1, max_depth=1, warm_start=True, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        forest.set_params(voting="hard").fit(X, y)
    assert set(forest.predict_proba(X).flat) == {0, 1}


@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({"criterion": "entropy"}, lambda X, y: (X, y), "cannot change the criterion"),
        ({}, lambda X, y: (X, y + 1), "class 3, which the earlier trees never saw"),
        ({}, lambda X, y: (X, np.column_stack([y, y])), "number of outputs"),
        ({}, lambda X, y: (X[:, :2], y), "X has 2 features"),
        ({"oob_score": True}, lambda X, y: (X[:30], y[:30]), "grown on 40 rows, and X has 30"),
    ],
)
def test_trees_that_cannot_join_are_refused(parameters, change, message):
    X, y = classes(40)
    forest = RandomForestClassifier(2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=message):
        forest.set_params(n_estimators=4, **parameters).fit(*change(X, y))
    assert len(forest) == 2

"""Splits follow the log-rank scores of each node's own rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest import RandomSurvivalForest
from tests.training.survival.cases import cohort, nelson_aalen, outcomes

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}


def gain(y, goes_left):
    """Observed less expected events on the left, squared, over its variance under shuffling."""
    excess = (y["died"] - nelson_aalen(y, y["days"]))[goes_left].sum()
    return excess**2 / goes_left.sum() / (~goes_left).sum()


@pytest.mark.parametrize(
    ("follow_up", "jitter", "share"), [(6, 0, 0.9999), (29, 0, 0.9999), (40, 1, 0.95)]
)
def test_each_split_is_the_best_by_the_scores_of_its_node(follow_up, jitter, share):
    """Under 32 times are not binned. With jitter, no two rows have the same."""
    X, y = cohort(400, follow_up=follow_up)
    X, y["days"] = (2 * X).round(), y["days"] + jitter * np.arange(400) / 400
    forest = RandomSurvivalForest(**ONE_TREE, max_depth=4).fit(X, y)
    tree, paths = forest[0].tree_, forest[0].decision_path(X).toarray().T == 1
    splits, shares = np.flatnonzero(tree.children_left > 0), []
    assert len(splits) > 10
    for node in splits:
        rows, own = X[paths[node]], y[paths[node]]
        cuts = [column <= cut for column in rows.T for cut in np.unique(column)]
        best = max(gain(own, left) for left in cuts if 3 <= left.sum() <= len(left) - 3)
        shares.append(gain(own, paths[tree.children_left[node]][paths[node]]) / best)
    assert np.mean(shares) > share


def test_only_the_order_of_the_times_matters():
    X, y = cohort(300)
    stretched = outcomes(y["died"], np.expm1(y["days"]) * 1e-9)
    one, other = (RandomSurvivalForest(3, random_state=0).fit(X, each) for each in (y, stretched))
    assert_array_equal(one.predict(X), other.predict(X))


@pytest.mark.parametrize("rest", ["censored", "tied"])
def test_a_node_with_nothing_to_tell_apart_is_a_leaf(rest):
    """Half of the rows die one by one. The others all outlive them, or then die together."""
    x = np.arange(200.0)
    y = outcomes((x < 100) | (rest == "tied"), np.where(x < 100, 1 + x, 500 + x * (rest != "tied")))
    X = np.c_[x >= 100, x * 37 % 200]
    leaves = RandomSurvivalForest(**ONE_TREE).fit(X, y).apply(X)[:, 0]
    assert len(set(leaves[100:])) == 1
    assert len(set(leaves[:100])) > 10

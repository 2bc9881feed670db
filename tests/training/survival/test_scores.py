"""Concordance: on new rows, out of bag, and in importances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from gpuforest import OOBFeatureSelector, RandomSurvivalForest
from gpuforest.training.survival import scoring
from tests.training.survival.cases import cohort, concordance_by_pairs, outcomes


@pytest.mark.parametrize("seed", range(4))
def test_concordance_counts_the_pairs(seed):
    X, y = cohort(300, seed)
    rng = np.random.default_rng(seed)
    risks = X[:, 0].astype(float).round(seed) + rng.integers(4, size=300) * 0.6e-8  # near ties
    weights = rng.integers(3, size=300) / 2 if seed % 2 else None
    assert_allclose(scoring.concordance(y, risks, weights), concordance_by_pairs(y, risks, weights))


def test_score_is_the_concordance_of_the_risks():
    forest = RandomSurvivalForest(20, min_samples_leaf=15, random_state=0).fit(*cohort(1000))
    X, y = cohort(300, seed=1)
    assert_allclose(forest.score(X, y), concordance_by_pairs(y, forest.predict(X)))
    assert forest.score(X, y) > concordance_by_pairs(y, X[:, 0] + X[:, 1] / 2) - 0.04
    with pytest.raises(ValueError, match="No two samples can be compared"):
        forest.score(X, outcomes(np.zeros(300), y["days"]))
    with pytest.raises(ValueError, match="y has 299 rows, but X has 300"):
        forest.score(X, y[1:])


def out_of_bag_votes(forest, X):
    """Return (n_trees, n_rows), with NaN where the tree drew the row."""
    votes = np.array([tree.predict(X) for tree in forest])
    for own, drawn in zip(votes, forest.estimators_samples_, strict=True):
        own[drawn] = np.nan
    return votes


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    ("n_rows", "concordance", "slack"),
    [(600, concordance_by_pairs, 1e-12), (12_000, scoring.concordance, 0.02)],
)
def test_out_of_bag_results_use_only_the_trees_that_left_a_row_out(n_rows, concordance, slack):
    """The curve of the larger table is followed on a third of its rows."""
    X, y = cohort(n_rows)
    weights = np.arange(n_rows) % 9 > 0
    forest = RandomSurvivalForest(25, oob_score=True, random_state=0).fit(X, y, weights)
    votes, expected = out_of_bag_votes(forest, X), []
    assert_allclose(forest.oob_prediction_, np.nanmean(votes, axis=0))
    assert_array_equal(forest.oob_count_, np.isfinite(votes).sum(axis=0))
    for n in range(1, 26):
        scored = np.isfinite(risks := np.nanmean(votes[:n], axis=0)) & weights
        expected.append(1 - concordance(y[scored], risks[scored]))
    assert_allclose(forest.oob_curve_, expected, atol=slack)
    assert_allclose([forest.oob_error_, 1 - forest.oob_score_], expected[-1])


def test_rows_that_every_tree_drew_are_reported():
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        forest = RandomSurvivalForest(2, oob_score=True, random_state=0).fit(*cohort(100))
    assert_array_equal(np.isnan(forest.oob_prediction_), forest.oob_count_ == 0)


@pytest.mark.parametrize("oob", [False, True])
def test_importance_is_the_fall_in_concordance(oob):
    X, y = cohort(500)
    forest = RandomSurvivalForest(12, min_samples_leaf=10, random_state=0).fit(X, y)
    X, y = (X, y) if oob else cohort(400, seed=1)

    def by_pairs(y, risks):
        return concordance_by_pairs(outcomes(y["event"], y["time"]), risks)

    found, expected = (
        forest.permutation_importance(X, y, oob=oob, scoring=one, n_repeats=1, random_state=0)
        for one in (None, make_scorer(by_pairs))
    )
    assert_allclose(found.importances, expected.importances, atol=1e-12)
    assert found.measure.endswith("concordance")
    for means in found.importances_mean, forest.feature_importances_:
        assert means[0] > means[1] > np.abs(means[2:]).max()


def test_a_search_and_a_selector_judge_by_concordance():
    X, y = cohort(400)
    forest = RandomSurvivalForest(20, min_samples_leaf=10, random_state=0)
    search = GridSearchCV(forest, {"min_samples_leaf": [200, 10]}, cv=2).fit(X, y)
    assert search.best_params_ == {"min_samples_leaf": 10}
    assert OOBFeatureSelector(forest).fit(X, y).get_support()[:2].all()

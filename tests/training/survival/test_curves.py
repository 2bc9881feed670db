"""The curves are Kaplan and Meier's and Nelson and Aalen's, of the rows in each leaf."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest import ExtraSurvivalTrees, RandomSurvivalForest
from tests.training.survival.cases import cohort, kaplan_meier, nelson_aalen, outcomes, raw_cohort

METHODS = {
    "predict_survival_function": kaplan_meier,
    "predict_cumulative_hazard_function": nelson_aalen,
}


def curves_of_leaves(forest, X, y, rows, curve, times, samples=None):
    curves = [
        [curve(y[drawn][leaves[drawn] == leaf], times) for leaf in leaves[rows]]
        for leaves, drawn in zip(
            forest.apply(X).T, samples or forest.estimators_samples_, strict=True
        )
    ]
    return np.array(curves)


def mean_of_leaves(*arguments):
    return curves_of_leaves(*arguments).mean(axis=0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("forest", "follow_up"),
    [
        (RandomSurvivalForest(3), 40),
        (RandomSurvivalForest(3), 2),  # so that most leaves have no event
        (RandomSurvivalForest(2, max_leaf_nodes=5, bootstrap=False, max_samples=0.5), 40),
        (ExtraSurvivalTrees(2, min_samples_leaf=1, min_samples_split=2), 1000),
    ],
)
def test_curves_are_the_mean_of_those_of_the_leaves(method, forest, follow_up):
    X, y = cohort(300, follow_up=follow_up)
    forest.set_params(random_state=0).fit(X, y)
    assert_array_equal(forest.unique_times_, np.unique(y["days"]))
    assert_array_equal(forest.unique_times_[forest.is_event_time_], np.unique(y["days"][y["died"]]))
    expected = mean_of_leaves(forest, X, y, slice(25), METHODS[method], forest.unique_times_)
    assert_allclose(getattr(forest, method)(X[:25], return_array=True), expected, atol=1e-11)


def test_the_risk_is_the_cumulative_hazard_summed_over_the_times_of_events():
    X, y = cohort(300)
    forest = RandomSurvivalForest(3, random_state=0).fit(X, y)
    expected = mean_of_leaves(
        forest, X, y, slice(25), nelson_aalen, np.unique(y["days"][y["died"]])
    )
    assert_allclose(forest.predict(X[:25]), expected.sum(axis=1), atol=1e-10)


def test_a_whole_weight_counts_as_so_many_samples():
    X, y = cohort(200)
    weights = np.arange(200) % 4
    forest = RandomSurvivalForest(2, bootstrap=False, random_state=0).fit(X, y, weights * 0.1)
    assert_array_equal(forest.unique_times_, np.unique(y["days"][weights > 0]))
    times, samples = np.arange(40.0), [np.repeat(np.arange(200), weights)] * 2
    expected = mean_of_leaves(forest, X, y, slice(20), kaplan_meier, times, samples)
    assert_allclose(
        forest.predict_survival_function(X[:20], True, times=times), expected, atol=1e-11
    )


@pytest.mark.parametrize("method", METHODS)
def test_chosen_times_and_functions_read_the_same_curve(method):
    X, y = cohort(300)
    y["days"] += 1
    predict = getattr(forest := RandomSurvivalForest(5, random_state=0).fit(X, y), method)
    times, start = [9.5, 0, 3, 1e9, 3], float(method == "predict_survival_function")
    whole = np.c_[np.full(300, start), predict(X, return_array=True)]
    expected = whole[:, np.searchsorted(forest.unique_times_, times, "right")]
    assert_array_equal(predict(X, True, times=times), expected)
    assert_array_equal(predict(X[:2], True, times=3), expected[:2, 2:3])
    assert_array_equal([curve(times) for curve in predict(X[:9])], expected[:9])
    assert_array_equal(predict(X[:1], times=times)[0].x, [0, 3, 9.5, 1e9])


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores", "ignore:Mean of empty")
def test_out_of_bag_curves_come_from_the_trees_that_left_the_row_out():
    (X, y), times = cohort(200), np.array([12.0, 3])
    forest = RandomSurvivalForest(4, oob_score=True, random_state=0).fit(X, y)
    curves = curves_of_leaves(forest, X, y, slice(40), kaplan_meier, times)
    for own, drawn in zip(curves, forest.estimators_samples_, strict=True):
        own[drawn[drawn < 40]] = np.nan
    found = forest.oob_survival_function(X, y, times=times)
    assert_allclose(found[:40], np.nanmean(curves, axis=0), atol=1e-11)
    with pytest.raises(ValueError, match="needs the training data"):
        forest.oob_survival_function(X[::-1], y[::-1])
    with pytest.raises(ValueError, match="Fit it with oob_score=True"):
        forest.set_params(oob_score=False).fit(X, y).oob_survival_function(X, y)


def test_every_leaf_learns_from_the_rows_that_it_counted():
    """A tree orders many categories without a row's own fold, so a prediction may go elsewhere."""
    X, y = raw_cohort(600)
    y = outcomes(np.ones(600), np.arange(600)[np.argsort(np.argsort(y["days"].to_numpy()))])
    model = RandomSurvivalForest(4, random_state=0).fit(X, y)._model
    assert_array_equal(np.diff(model.host_hazards().start), model.host_forest().leaf_rows)


def test_a_warm_start_on_other_times_averages_both_fits():
    (X, y), (X_later, later) = cohort(150), cohort(400, seed=1)
    later["days"] += np.arange(400) / 400
    forest = RandomSurvivalForest(2, warm_start=True, random_state=0).fit(X, y)
    times = np.linspace(0, 40, 30)
    first = forest.predict_survival_function(X_later[:20], True, times=times)
    forest.set_params(n_estimators=3).fit(X_later, later)
    leaves, drawn = forest.apply(X_later)[:, 2], forest.estimators_samples_[2]
    last = [kaplan_meier(later[drawn][leaves[drawn] == leaf], times) for leaf in leaves[:20]]
    found = forest.predict_survival_function(X_later[:20], True, times=times)
    assert_allclose(found, (2 * first + last) / 3, atol=1e-11)
    hazards = forest.predict_cumulative_hazard_function(X, return_array=True)
    assert_allclose(forest.predict(X), hazards[:, forest.is_event_time_].sum(axis=1), atol=1e-8)

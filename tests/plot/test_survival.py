"""The survival curves that are drawn are the forest's, and Kaplan and Meier's."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from gpuforest import RandomForestRegressor, RandomSurvivalForest, plot
from tests.training.survival.cases import cohort, kaplan_meier

X, Y = cohort(400)


@pytest.fixture(scope="module")
def forest():
    return RandomSurvivalForest(30, oob_score=True, random_state=0).fit(X, Y)


def drawn(*arguments, **options):
    """Return each line's times and values after its start, and the legend."""
    ax = plot.survival_curves(*arguments, **options, ax=Figure().subplots())
    lines = [line.get_xydata()[1:].T for line in ax.lines if len(line.get_xdata())]
    return lines, [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_few_rows_each_get_their_own_curve(forest):
    lines, names = drawn(forest, X[:3])
    assert names == ["row 0", "row 1", "row 2"]
    for (times, values), curve in zip(lines, forest.predict_survival_function(X[:3]), strict=True):
        assert_allclose(values, curve(times))


def test_the_most_frequent_labels_get_their_mean_and_what_was_observed(forest):
    labels = np.select([X[:, 0] > 1.5, X[:, 0] > 0], ["rare", "high"], "low")
    lines, names = drawn(forest, X, Y, by=labels, max_curves=2)
    assert [name.split()[0] for name in names] == ["high", "low", "observed"]
    for label, predicted, observed in zip(["high", "low"], lines[::2], lines[1::2], strict=True):
        curves = forest.predict_survival_function(X[labels == label], True, times=predicted[0])
        assert_allclose(predicted[1], curves.mean(axis=0))
        assert_allclose(observed[1], kaplan_meier(Y[labels == label], observed[0]))


def test_training_rows_are_grouped_by_their_out_of_bag_risk(forest):
    (low, _), names = drawn(forest, None, Y, max_curves=2)
    assert names == ["risk 0% to 50%", "risk 50% to 100%"]
    assert_allclose(low[1], kaplan_meier(Y[np.argsort(forest.oob_prediction_)[:200]], low[0]))
    assert "concordance" in plot.oob_curve(forest, ax=Figure().subplots()).get_ylabel()


def test_what_cannot_be_drawn_is_refused(forest):
    with pytest.raises(TypeError, match="need a survival forest"):
        drawn(RandomForestRegressor(1).fit(X, X[:, 0]), X)
    with pytest.raises(ValueError, match="y has 9 rows, for 400 samples"):
        drawn(forest, X, Y[:9])
    with pytest.raises(ValueError, match="a label for each of 400 rows"):
        drawn(forest, X, by="sex")

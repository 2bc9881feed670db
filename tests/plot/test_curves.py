"""ROC and calibration curves hold scikit-learn's figures."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import calibration, metrics

from gpuforest import RandomForestClassifier, plot

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 600, 3))
AMOUNTS = X[:, 0] + rng.normal(size=600)
YES = r"$\yes_$"  # as a formula, this would fail to parse
LABELS = np.where(AMOUNTS > 0.5, YES, "!")


@pytest.fixture(scope="module")
def forest():
    fitted = RandomForestClassifier(40, min_samples_leaf=9, oob_score=True, random_state=0)
    return fitted.fit(X, LABELS)


def draw(function, *arguments, **options):
    ax = function(*arguments, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().texts]


@pytest.mark.parametrize("rows", [None, NEW], ids=["out of bag", "given"])
def test_two_classes_give_the_curves_of_the_second(forest, rows):
    shares = (forest.oob_decision_function_ if rows is None else forest.predict_proba(rows))[:, 1]
    ax = draw(plot.roc_curve, forest, rows, LABELS)
    assert_allclose(ax.lines[0].get_data(), metrics.roc_curve(LABELS == YES, shares)[:2])
    assert legend(ax) == [f"{YES}: AUC {metrics.roc_auc_score(LABELS == YES, shares):.3f}"]

    ax = draw(plot.calibration_curve, forest, rows, LABELS, n_bins=6)
    expected = calibration.calibration_curve(LABELS == YES, shares, n_bins=6, strategy="quantile")
    assert_allclose(ax.lines[0].get_data()[::-1], expected)
    interval = stats.binomtest(round(100 * expected[0][0]), 100).proportion_ci(method="wilson")
    assert_allclose(ax.collections[0].get_segments()[0][:, 1], interval, atol=1e-4)


def test_of_many_classes_the_most_frequent_that_y_has_are_drawn():
    labels = np.digitize(AMOUNTS, [-2.5, -1, 1, 2])
    forest = RandomForestClassifier(10, random_state=0).fit(X, labels)
    given = np.where(labels == 2, 9, labels)
    ax = draw(plot.roc_curve, forest, NEW, given, max_classes=2)
    shares = forest.predict_proba(NEW)
    assert legend(ax) == [
        f"{k}: AUC {metrics.roc_auc_score(given == k, shares[:, k]):.3f}" for k in (1, 3)
    ]
    assert "2 most frequent of 4 classes" in ax.get_title()
    ax = draw(plot.calibration_curve, forest, NEW, given, n_bins=1)
    assert_allclose(
        ax.lines[0].get_xydata(), [[shares.max(axis=1).mean(), forest.score(NEW, given)]]
    )


def test_a_rare_certain_class_keeps_a_bin_of_its_own():
    rows = (np.arange(200) < 4)[:, None]
    forest = RandomForestClassifier(2, bootstrap=False).fit(rows, ~rows[:, 0])
    ax = draw(plot.calibration_curve, forest, rows, ~rows[:, 0])
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [1, 1]]

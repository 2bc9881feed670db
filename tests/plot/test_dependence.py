"""The pictures of partial dependence hold the method's numbers."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest import RandomForestClassifier, RandomForestRegressor, plot
from tests.plot.test_curves import YES, draw, legend

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": rng.normal(size=300),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=300), "D"),
        YES: rng.choice(["a", YES, "c"], 300),
        "town": rng.integers(40, size=300).astype(str).astype(object) + "th",
    }
)
AMOUNTS = X["size"] + (X[YES] == "c") + rng.normal(size=300)


@pytest.fixture(scope="module")
def forest():
    return RandomForestRegressor(5, random_state=0).fit(X, AMOUNTS)


def show(forest, features, **options):
    return draw(plot.partial_dependence, forest, X, features, **options)


def test_a_line_shows_the_mean_of_all_rows_over_the_curves_of_a_few(forest):
    found = forest.partial_dependence(X, "day", kind="both")
    *own, mean = show(forest, "day", n_curves=4, centered=True).lines
    assert_allclose(mean.get_xdata(), date2num(found.grid_values[0]))
    assert_array_equal(mean.get_ydata(), found.average[0] - found.average[0, 0])
    curves = (found.individual[0] - found.individual[0, :, :1]).tolist()
    assert [line.get_ydata().tolist() in curves for line in own] == [True] * 4


def test_categories_are_dots_in_the_order_of_their_effect(forest):
    found = forest.partial_dependence(X, "town", grid_resolution=30)
    ax = show(forest, "town", n_curves=2)
    means = pd.Series(found.average[0], found.grid_values[0])
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert ax.lines[-1].get_xdata().tolist() == means[names].tolist() == sorted(means)[::-1]
    assert ax.get_title() == "The 30 most frequent of 40 categories"


def test_two_features_give_lines_or_a_map(forest):
    ax = show(forest, [YES, "size"])
    found = forest.partial_dependence(X, [YES, "size"], grid_resolution=30)
    assert legend(ax) == found.grid_values[0].tolist()
    assert_array_equal([line.get_ydata() for line in ax.lines], found.average[0])
    for pair in (["size", "day"], ["size", "town"], [YES, "town"]):
        ax = show(forest, pair, grid_resolution=9)
        expected = forest.partial_dependence(X, pair, grid_resolution=9).average[0]
        assert_array_equal(ax.collections[0].get_array(), expected.T)
        assert [ax.get_xlabel(), ax.get_ylabel()] == pair


def test_classes_are_chosen_by_label():
    three = RandomForestClassifier(5, random_state=0).fit(X, pd.qcut(AMOUNTS, 3, [*"xyz"]))
    assert legend(show(three, "size")) == [*"xyz"]
    ax = show(three, "size", target="y")
    assert_array_equal(ax.lines[0].get_ydata(), three.partial_dependence(X, "size").average[1])
    two = RandomForestClassifier(5, random_state=0).fit(X, np.where(AMOUNTS > 0, YES, "!"))
    second, first = show(two, "size"), show(two, "size", target="!")
    assert second.get_ylabel() == f"Probability of {YES}"
    assert_allclose(first.lines[0].get_ydata() + second.lines[0].get_ydata(), 1)
    with pytest.raises(ValueError, match="target must be one of"):
        show(two, "size", target="x")


def test_mistakes_are_named(forest):
    with pytest.raises(ValueError, match="along one feature"):
        show(forest, ["size", "day"], n_curves=3)
    with pytest.raises(TypeError, match="last step"):
        show(X, "size")

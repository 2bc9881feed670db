"""Later rows find their categories and their columns, however those are spelt or typed."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuforest import RandomForestRegressor
from gpuforest.inputs import Column, read_more
from gpuforest.inputs.schema import make_schema
from tests.inputs.reading import column, fitted, later

NAN = np.nan
NAMES = [["a", 2024], [2023, 2024], [1, 0], pd.MultiIndex.from_product([["v"], ["a", "b"]])]


def found(categories, values):
    """Return the place among the categories of the one that each value finds."""
    floats, schema = fitted(column(categories), ["c"])
    places = {number: i for i, number in enumerate(floats[:, 0].tolist())}
    return [places.get(number) for number in later(column(values), schema)[:, 0].tolist()]


@pytest.mark.parametrize(
    ("categories", "values"),
    [
        (["02134", "02139"], [2134, 2139]),
        (["02134", "02139"], ["2134", "2139.0"]),
        (["1.0", "2.50"], [1, 2.5]),
        ([1, 2], ["01", " 2.00"]),
        (["False", "True"], [False, True]),
        ([False, True], ["FALSE", "true"]),
        (["Paris", "Zürich "], [" paris", "ZU\u0308RICH"]),
        (np.float32([0.1, 0.2]), [0.1, 0.2]),
        (["2020-01-01", "2 Jan 2020"], [date(2020, 1, 1), date(2020, 1, 2)]),
        (pd.date_range("2020", periods=2), ["2020-01-01 00:00", "2 Jan 2020"]),
    ],
)
def test_a_value_finds_the_one_category_that_it_can_mean(categories, values):
    assert found(categories, values) == [0, 1]


def test_a_value_that_could_mean_two_categories_is_missing():
    assert found(["Ab", "aB"], ["ab", "aB "]) == [None, 1]
    assert found(["01", "001", "1 "], ["001", "0001", "1"]) == [1, None, 2]


@pytest.mark.parametrize(
    ("categories", "values"),
    [(["a", "b"], ["c", "7"]), (["01", "02"], [3]), ([1, 2], ["3", "?"]), (["a"], [NAN])],
)
def test_a_new_category_is_missing(categories, values):
    assert found(categories, values) == [None] * len(values)


@pytest.mark.parametrize(
    ("categories", "values"),
    [(["a", "b"], [0, 1]), (["yes", "no"], [True]), ([1, 2], ["a"]), (["a"], [date(2020, 1, 1)])],
)
def test_a_kind_of_value_that_can_match_nothing_is_refused(categories, values):
    with pytest.raises(ValueError, match=r"Column 'c': It holds .* but its categories were"):
        found(categories, values)


def test_a_column_that_held_only_missing_marks_takes_any_kind():
    assert found(["?"], [1.5]) == [None]


def test_a_column_of_format_1_matches_only_exactly():
    schema = make_schema(("c",), 1, {0: Column("category", {"Paris": 0})})
    assert_array_equal(later(column(["Paris", "paris", 0]), schema)[:, 0], [0, NAN, NAN])
    assert read_more(column(["Paris", "rare"]), schema, None).shape == (2, 1)
    with pytest.raises(ValueError, match="such as 'Rome'"):
        read_more(column(["Rome"] * 5), schema, None)


@pytest.mark.parametrize("names", NAMES)
def test_columns_go_by_name_whatever_the_type_of_the_names(names):
    X = pd.DataFrame([[1.0, 2.0]], columns=names)
    _, schema = fitted(X)
    assert_array_equal(later(X.iloc[:, ::-1], schema), [[1, 2]])
    assert_array_equal(later(X.to_numpy(), schema), [[1, 2]])


def test_a_lacking_column_is_named_whatever_its_type():
    _, schema = fitted(pd.DataFrame([[1, 2]], columns=[2023, 2024]))
    assert_array_equal(later(pd.DataFrame({"2024": [2], "2023": [1]}), schema), [[1, 2]])
    with pytest.raises(ValueError, match=r"lacks 1 of the columns.*2023"):
        later(pd.DataFrame([[1, 2]], columns=[2024, 2025]), schema)


@pytest.mark.parametrize("names", [NAMES[0], NAMES[1], NAMES[3]])
def test_parameters_take_names_of_any_type(names):
    X = pd.DataFrame(np.arange(40.0).repeat(2).reshape(-1, 2), columns=names)
    assert_array_equal(fitted(X, [names[1]])[1].n_levels, [0, 40])
    forest = RandomForestRegressor(2, monotonic_cst={names[1]: -1}, random_state=0)
    assert_array_equal(forest.fit(X, np.arange(40)).feature_importances_, [1, 0])


def test_a_warm_start_refuses_new_categories_that_have_weight():
    forest = RandomForestRegressor(1, warm_start=True).fit(column(["a", "b"]), [0, 1])
    new = column(["A ", "b", None, "c"])
    with pytest.raises(ValueError, match=r"Column 'c'.*such as 'c'.*warm_start=False"):
        forest.set_params(n_estimators=2).fit(new, [0, 1, 2, 3])
    assert len(forest) == 1
    assert len(forest.fit(new, [0, 1, 2, 3], [1, 1, 1, 0])) == 2

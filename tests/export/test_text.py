"""The text is checked by reading it back: following its conditions must give the prediction."""

import decimal
import operator
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from gpuforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.export.wording import comparisons, level_names, percent
from gpuforest.inputs import Column

OPERATORS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}
LINE = re.compile(r"((?:\|   )*)\|-- (\S+) (.*?)(?: -> (.*)  \[.*\])?")


def one_tree(X, y, kind=RandomForestRegressor, **params):
    return kind(1, bootstrap=False, max_features=None, random_state=0, **params).fit(X, y)


def holds(test, value):
    if pd.isna(value):
        return test == "is missing" or test.endswith(" or missing")
    word, _, rest = test.removesuffix(" or missing").partition(" ")
    if word == "is":
        return rest == "not missing"
    if word in ("=", "in"):
        return value in rest.strip("{}").split(", ")
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return OPERATORS[word](value, type(value)(rest))
    return OPERATORS[word](Decimal(str(value)), Decimal(rest))


def follow(text, row):
    """Return the outcome of the one end whose conditions all hold."""
    path, outcomes = [], []
    for line in text.splitlines()[1:]:
        indent, column, test, outcome = LINE.fullmatch(line).groups()
        path[len(indent) // 4 :] = [(column, test)]
        if outcome and all(holds(test, row[column]) for column, test in path):
            outcomes.append(outcome)
    (outcome,) = outcomes
    return outcome


def assert_text_predicts(forest, X):
    text = forest.export_text()
    rows = [{name: X[name].iloc[i] for name in X} for i in range(len(X))]
    read = [float(follow(text, row)) for row in rows]
    np.testing.assert_allclose(read, forest.predict(X), rtol=1e-5)


STEPS = np.arange(24)
COLUMNS = {
    "tenths": STEPS / 10 - 1,
    "float32 neighbours": (1 + STEPS * 2.0**-23).astype(np.float32),
    "float64 neighbours": 1 + STEPS * 2.0**-52,
    "cents": (100_000_000 + STEPS) / 100,
    "negative cents": -(20_000_000 + STEPS) / 100,
    "dates as numbers": 20180120 + STEPS,
    "keys": 2**62 + STEPS,
    "unsigned keys": np.uint64(2**64 - 1) - STEPS.astype(np.uint64),
    "tiny": STEPS * 1e-300,
    "huge": STEPS * 1e300,
    "days": np.datetime64("1969-12-20") + STEPS,
    "seconds": np.datetime64("2018-01-31T23:59:50") + STEPS * 17,
    "nanoseconds": np.datetime64("2018-01-31T23:59:59.999999990") + STEPS,
    "durations": (STEPS * 250).astype("m8[ms]"),
}


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("name", COLUMNS)
def test_printed_thresholds_separate_what_the_stored_ones_do(name, kind):
    X = pd.DataFrame({"x": COLUMNS[name]})
    assert_text_predicts(one_tree(X, STEPS, kind), X)


@pytest.mark.parametrize("split", ["subset", "multiway"])
def test_the_text_routes_new_rows_with_levels_and_gaps(split):
    rng = np.random.default_rng(0)
    columns = {"a": rng.choice(list("pqrst"), 200), "b": rng.choice(list("uvw"), 200)}
    X = pd.DataFrame(columns | {"c": rng.integers(0, 90, 200) / 10})
    X = X.mask(rng.random(X.shape) < 0.15)
    assert_text_predicts(one_tree(X[:80], rng.normal(size=80), categorical_split=split), X)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.9, 3.0], "2.45"),
        ([-1, 1], "0"),
        ([20180131, 20180132], "20180131.5"),
        ([2**62 + 1, 2**62 + 2], str(2**62 + 1)),
        (np.array(["2018-01-31", "2018-02-01"], "M8[D]"), "2018-01-31"),
        (np.array(["1969-12-01", "1969-12-04"], "M8[ns]"), "1969-12-02"),
        (np.array(["2018-01-31T00", "2018-01-31T12"], "M8[h]"), r"2018-01-31 0[56]:\d\d:\d\d"),
        (np.array([60, 120], "m8[s]"), "0:01:30"),
    ],
)
def test_thresholds_are_short(values, expected):
    line = one_tree(pd.DataFrame({"x": values}), [0, 1]).export_text().splitlines()[1]
    assert re.fullmatch(rf"\|-- x <=? {expected} -> 0  \[1 row\]", line)


def test_the_callers_decimal_context_does_not_round_a_threshold():
    with decimal.localcontext(prec=2):
        assert comparisons(Column(), 20180131.5) == ("<= 20180131.5", "> 20180131.5")


def test_a_multiway_split_is_one_level_of_branches():
    X = pd.DataFrame({"sky": ["sun"] * 4 + ["rain"] * 3 + ["fog"] * 2 + ["snow"]})
    y = ["go"] * 4 + ["stay"] * 3 + ["go", "stay", "ski"]
    forest = one_tree(X, y, RandomForestClassifier, categorical_split="multiway")
    assert forest.export_text(max_depth=1) == (
        "tree 0  [10 rows, 4 leaves]\n"
        "|-- sky = fog -> go (50%)  [2 rows]\n"
        "|-- sky = rain -> stay (100%)  [3 rows]\n"
        "|-- sky = snow -> ski (100%)  [1 row]\n"
        "|-- sky = sun or missing -> go (100%)  [4 rows]\n"
    )


def test_a_split_on_missingness_says_so():
    assert one_tree([[1], [2], [np.nan]], [5, 5, 7]).export_text().splitlines()[1:] == [
        "|-- x[0] is not missing -> 5  [2 rows]",
        "|-- x[0] is missing -> 7  [1 row]",
    ]


def test_a_cut_branch_shows_its_weighted_mean_for_each_output():
    forest = RandomForestRegressor(2, bootstrap=False)
    forest.fit([[0], [1]], [[0, 10], [4, 50]], sample_weight=[3, 1])
    assert forest.export_text(-1, max_depth=0) == "tree 1 -> 1, 20  [2 rows, 2 leaves]\n"


def test_each_output_has_its_own_classes():
    forest = one_tree([[0], [0]], [["a", "x"], ["a", "y"]], RandomForestClassifier)
    assert forest.export_text() == "tree 0 -> a (100%), x (50%)  [2 rows]\n"


def test_awkward_names_stay_on_one_line_and_cannot_be_misread():
    X = pd.DataFrame({"two\nlines": ["missing", "a, b", "", "x\ty"]})
    text = one_tree(X, range(4), categorical_split="multiway").export_text()
    assert len(text.splitlines()) == 5
    for level in X.iloc[:, 0]:
        assert f"two\\nlines = {level!r}" in text


def test_labels_that_share_a_number_in_a_model_of_format_1_are_counted():
    names = level_names(Column("category", {"a": 0, "b": 1, "c": 1}))
    assert names == ["a", "(2 rare categories)"]


def test_a_tree_deeper_than_the_recursion_limit_prints():
    lines = one_tree(np.eye(1100), range(1100)).export_text().splitlines()  # a row per split
    assert max(line.count("|") for line in lines) == 1099


def test_only_all_and_none_round_to_the_ends():
    assert [percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "1%", "99%", "100%"]


def test_bad_arguments_are_refused():
    forest = one_tree([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="tree == 1"):
        forest.export_text(1)
    with pytest.raises(TypeError, match="tree must be"):
        forest.export_text("0")
    with pytest.raises(ValueError, match="max_depth"):
        forest.export_text(max_depth=-1)
    with pytest.raises(NotFittedError):
        RandomForestRegressor().export_text()

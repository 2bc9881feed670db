"""`monotonic_cst` by name, and on ordered categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from gpuforest import OOBFeatureSelector, RandomForestRegressor
from tests.estimators.problems import amounts

NAMES = [
    ["a", "b", "c"],
    [2, 0, 1],
    ["1", 2024, 1],
    [("v", "a"), ("v", "b"), ("w", "a")],
    list(pd.date_range("2024-01-01", periods=3)),
]


@pytest.mark.parametrize("names", NAMES, ids=str)
def test_a_dict_goes_by_name_whatever_the_names(names):
    X, y = amounts(60)
    frame = pd.DataFrame(X[:, :3], columns=pd.Index(names))
    by_name = RandomForestRegressor(3, monotonic_cst={names[2]: 1, names[1]: -1}, random_state=0)
    by_place = RandomForestRegressor(3, monotonic_cst=[0, -1, 1], random_state=0)
    assert_array_equal(by_name.fit(frame, y).predict(frame), by_place.fit(frame, y).predict(frame))


@pytest.mark.parametrize("names", NAMES, ids=str)
def test_a_saved_dict_constrains_a_warm_start(names, tmp_path):
    X, y = amounts(60)
    frame = pd.DataFrame(X[:, :3], columns=pd.Index(names))
    forest = RandomForestRegressor(2, monotonic_cst={names[0]: -1}, warm_start=True, random_state=0)
    forest.fit(frame, y).save(tmp_path / "forest.gpf")
    both = [forest, gpuforest.load(tmp_path / "forest.gpf")]
    assert_array_equal(*(one.set_params(n_estimators=4).fit(frame, y).apply(frame) for one in both))


def test_an_ordered_category_is_constrained_in_its_order(device):
    rng, grades = np.random.default_rng(0), [f"grade {letter}" for letter in "qwertyuiopas"]
    codes = rng.integers(12, size=80)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, grades, ordered=True)})
    forest = RandomForestRegressor(3, monotonic_cst={"grade": -1}, random_state=0, device=device)
    forest.fit(X, 3 * rng.normal(size=80) - codes)
    steps = np.diff(forest.predict(pd.DataFrame({"grade": grades})))
    assert steps.max() <= 0
    assert steps.sum() < -5


def test_the_selector_keeps_a_constraint_with_its_column():
    X, y = amounts(100)
    frame = pd.DataFrame({7: np.arange(100) % 2, 3: X[:, 0]})
    forest = RandomForestRegressor(30, monotonic_cst={3: 1}, random_state=0)
    selector = OOBFeatureSelector(forest, tolerance=1).fit(frame, X[:, 0] + y / 100)
    assert selector.estimator_.monotonic_cst.tolist() == [1]


@pytest.mark.parametrize(
    ("constraints", "as_array", "message"),
    [
        ({"size": 1, 0: 1}, False, r"names \[0\], but X has no such columns"),
        ({"size": 1}, True, "no column names"),
        ({"size": 2}, False, "must be -1, 0 or 1"),
        ({"kind": 1}, False, "'kind', whose categories have no order"),
    ],
)
def test_a_bad_dict_is_refused(constraints, as_array, message):
    X = pd.DataFrame({"size": [1.0, 2.0], "kind": pd.Categorical([0, 1])})
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(monotonic_cst=constraints).fit(X.values if as_array else X, [0, 1])

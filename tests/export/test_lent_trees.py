"""Tools written for scikit-learn's forests get the trees' true rows, or an error."""

import copy
import io
import operator
import pickle

import forestci
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

from gpuforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3)).astype(np.float32)
Y = 2 * X[:, 0] + rng.normal(size=120)
WEIGHTS, GROUPS = np.arange(120) % 3, np.arange(120) // 4

DRAWS = {
    "bootstrap": ({}, {}),
    "few": ({"max_samples": 0.3}, {}),
    "weights": ({}, {"sample_weight": WEIGHTS}),
    "groups": ({}, {"groups": GROUPS}),
    "no replacement": ({"bootstrap": False, "max_samples": 0.5}, {}),
}


def fitted(case="bootstrap", n_trees=30):
    parameters, arguments = DRAWS[case]
    return RandomForestRegressor(n_trees, random_state=0, **parameters).fit(X, Y, **arguments)


def in_bag(forest):
    return np.array([np.bincount(rows, minlength=len(X)) for rows in forest.estimators_samples_]).T


@pytest.mark.parametrize("case", ["bootstrap", "few", "weights"])
def test_a_converted_forest_scores_each_tree_on_the_rows_that_it_left_out(case):
    forest = fitted(case)
    converted = copy.deepcopy(forest.to_sklearn())
    assert_equal(converted.estimators_samples_, forest.estimators_samples_)
    converted.set_params(warm_start=True, oob_score=True, n_estimators=31)
    converted.fit(X, Y, DRAWS[case][1].get("sample_weight"))
    left_out = in_bag(converted) == 0
    assert_array_equal(left_out[:, :30], in_bag(forest) == 0)
    votes = np.transpose([tree.predict(X) for tree in converted])
    assert converted.oob_score_ == pytest.approx(r2_score(Y, votes.mean(axis=1, where=left_out)))


@pytest.mark.parametrize("case", ["groups", "no replacement"])
@pytest.mark.since("scikit-learn", "1.9")  # 1.6 asks for the rows as forestci does, and is refused
def test_other_draws_give_their_rows_but_do_not_pass_for_a_bootstrap(case):
    forest = fitted(case)
    converted = copy.deepcopy(forest.to_sklearn())
    assert_equal(converted.estimators_samples_, forest.estimators_samples_)
    with pytest.raises(ValueError, match="true rows are in estimators_samples_"):
        converted.set_params(warm_start=True, oob_score=True, n_estimators=31).fit(X, Y)


def test_a_tree_reads_ordered_categories_as_numbers():
    grades = pd.DataFrame({"grade": pd.Categorical(GROUPS, range(29, -1, -1), ordered=True)})
    forest = RandomForestRegressor(3).fit(grades, Y)
    assert forest[0].is_categorical_ is None
    votes = [tree.predict(29 - GROUPS[:, None]) for tree in forest]
    assert_allclose(np.mean(votes, axis=0), forest.predict(grades))
    with pytest.raises(ValueError, match="'grade' does not hold plain floats"):
        forest.to_sklearn()


@pytest.mark.since("scikit-learn", "1.9")  # likewise
def test_trees_of_all_rows_stay_so_after_a_warm_start_that_draws():
    forest = ExtraTreesRegressor(2, warm_start=True).fit(X, Y)
    assert not forest.to_sklearn().bootstrap
    assert_equal(forest.to_sklearn().estimators_samples_, [np.arange(120)] * 2)
    forest.set_params(n_estimators=4, bootstrap=True).fit(X, Y)
    assert_equal(forest.to_sklearn().estimators_samples_, forest.estimators_samples_)


def test_other_rows_are_refused_out_of_bag_but_can_add_trees():
    converted = fitted().to_sklearn().set_params(warm_start=True, n_estimators=31)
    converted.fit(X[:50], Y[:50])
    with pytest.raises(ValueError, match="from 120 rows, not 50"):
        converted.set_params(oob_score=True, n_estimators=32).fit(X[:50], Y[:50])


def test_a_pickle_needs_no_gpuforest_and_refuses_to_make_up_rows():
    class Elsewhere(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("gpuforest")
            return super().find_class(module, name)

    forest = fitted()
    converted, trees = Elsewhere(
        io.BytesIO(pickle.dumps((forest.to_sklearn(), forest.estimators_)))
    ).load()
    assert_allclose(converted.predict(X), forest.predict(X))
    assert type(trees) is list
    with pytest.raises(ValueError, match="a pickle does not hold them"):
        _ = converted.estimators_samples_
    with pytest.raises(ValueError, match="a pickle does not hold them"):
        converted.set_params(warm_start=True, oob_score=True, n_estimators=31).fit(X, Y)


def test_a_converted_forest_and_its_trees_can_be_fitted_anew():
    frame = pd.DataFrame(X, columns=list("abc"))
    forest = RandomForestRegressor(30, bootstrap=False, max_samples=0.5, monotonic_cst={"a": 1})
    converted = forest.set_params(oob_score="neg_mean_squared_error").fit(frame, Y).to_sklearn()
    assert clone(converted).fit(frame, Y).oob_score_ > 0.5
    tree = forest.estimators_[0]
    assert isinstance(clone(tree).random_state, int)
    assert min(one.fit(X, Y).score(X, Y) for one in (clone(tree), converted[0])) > 0.5


@pytest.mark.parametrize(
    "convert", [lambda forest: forest.to_sklearn(), lambda forest: forest], ids=["converted", "own"]
)
def test_forestci_gives_the_jackknife_of_the_true_rows(convert):
    for forest in (fitted(), RandomForestClassifier(30, random_state=0).fit(X, Y > 0)):
        assert_array_equal(forestci.calc_inbag(len(X), convert(forest)), in_bag(forest))
        found, expected = (
            forestci.random_forest_error(convert(forest), X.shape, X[:9], given, calibrate=False)
            for given in (None, in_bag(forest))
        )
        assert_array_equal(found, expected)


@pytest.mark.parametrize("case", ["groups", "no replacement"])
def test_forestci_is_refused_where_its_formula_does_not_hold(case):
    for forest in (fitted(case), fitted(case).to_sklearn()):
        with pytest.raises(ValueError, match=r"bootstrap=False|with replacement"):
            forestci.random_forest_error(forest, X.shape, X[:9], calibrate=False)


def test_forestci_calibrates_the_converted_forest_and_names_it_for_ours():
    forest = fitted(n_trees=100)
    assert forestci.random_forest_error(forest.to_sklearn(), X.shape, X).mean() > 0.01
    with pytest.raises(AttributeError, match="to_sklearn"):
        forestci.random_forest_error(forest, X.shape, X)


EDITS = {
    "extend": lambda trees: trees.extend(trees[:1]),
    "append": lambda trees: trees.append(trees[0]),
    "insert": lambda trees: trees.insert(0, trees[0]),
    "remove": lambda trees: trees.remove(trees[0]),
    "sort": lambda trees: trees.sort(key=id),
    "set": lambda trees: operator.setitem(trees, 0, trees[1]),
    "del": lambda trees: operator.delitem(trees, slice(1)),
    "+=": lambda trees: operator.iadd(trees, trees[:1]),
    "*=": lambda trees: operator.imul(trees, 2),
    **{name: operator.methodcaller(name) for name in ("pop", "clear", "reverse")},
}


@pytest.mark.parametrize("edit", EDITS)
def test_changing_the_list_of_trees_is_an_error(edit):
    with pytest.raises(TypeError, match="warm_start"):
        EDITS[edit](fitted(n_trees=3).estimators_)


def test_the_list_of_trees_reads_as_a_list():
    forest = fitted(n_trees=3)
    trees = forest.estimators_
    assert isinstance(trees, list) and trees == list(forest)
    for own in (trees[:], trees + trees, trees.copy(), copy.copy(trees), copy.deepcopy(trees)):
        own.append(None)
    assert np.array(trees).shape == (3,)
    with pytest.raises(AttributeError, match="to_sklearn"):
        forest.estimators_ = trees[:1]

"""All that is out of bag refuses rows other than the fit's."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import gpuforest
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.training import same_rows
from tests.estimators.problems import amounts, classes
from tests.storage.samples import FOLDER, table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

REFUSAL = "the same rows, in the same order"
CHANGES = {
    "reversed": lambda X, y: (X[::-1], y[::-1]),
    "other X": lambda X, y: (np.roll(X, 1, axis=0), y),
    "other y": lambda X, y: (X, np.roll(y, 1)),
    "fewer": lambda X, y: (X[1:], y[1:]),
}


def reopened(forest, tmp_path):
    forest.save(tmp_path / "forest.gpf")
    return gpuforest.load(tmp_path / "forest.gpf"), pickle.loads(pickle.dumps(forest))


def without_fingerprint(forest):
    """As are the stages of a file of version 1, and of a partitioned fit."""
    facts = forest._model.facts
    stages = [one._replace(bags=one.bags._replace(fingerprint=None)) for one in facts.stages]
    forest._model.facts = facts._replace(stages=tuple(stages))
    return forest


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", [RandomForestClassifier, QuantileForestRegressor])
def test_other_rows_are_refused_also_after_saving(kind, change, tmp_path):
    X, y = classes(60)
    forest = kind(4, oob_score=True, warm_start=True, random_state=0).fit(X, y)
    saved, pickled = reopened(forest, tmp_path)
    for one in saved, pickled, without_fingerprint(forest):
        with pytest.raises(ValueError, match=REFUSAL):
            one.permutation_importance(*CHANGES[change](X, y), oob=True)
        with pytest.raises(ValueError, match=REFUSAL):
            one.set_params(n_estimators=6).fit(*CHANGES[change](X, y))
        assert len(one) == 4
        assert len(one.fit(X, y)) == 6


def test_trees_of_two_tables_have_nothing_out_of_bag():
    X, y = amounts(60)
    forest = RandomForestRegressor(2, warm_start=True).fit(X, y)
    forest.set_params(n_estimators=4).fit(X[::-1], y[::-1])
    for rows in slice(None), slice(None, None, -1):
        with pytest.raises(ValueError, match=REFUSAL):
            forest.permutation_importance(X[rows], y[rows], oob=True)


def test_one_changed_target_is_found_in_a_table_that_is_only_sampled(monkeypatch):
    monkeypatch.setattr(same_rows, "SAMPLE_CELLS", 20)
    X, y = amounts(3000)
    forest = RandomForestRegressor(1, max_depth=2).fit(X, y)
    for rows in [1, 2], [1, 1025], [2998, 2999]:
        swapped = y.copy()
        swapped[rows] = y[rows[::-1]]
        with pytest.raises(ValueError, match=REFUSAL):
            forest.permutation_importance(X, swapped, oob=True)


def test_the_same_values_are_accepted_in_any_container(device):
    X, y = amounts(40)
    X[::5, 1] = np.nan
    forest = RandomForestRegressor(3, random_state=0, device="cpu").fit(X, y)
    expected = forest.permutation_importance(X, y, oob=True, random_state=0).importances
    pairs = [(X.tolist(), y.tolist()), (sparse.csc_array(X), y)]
    if device == "cuda":
        import cupy as cp

        pairs = [(cp.asfortranarray(cp.asarray(X)), cp.asarray(y))]
    for pair in pairs:
        found = forest.set_params(device=device).permutation_importance(
            *pair, oob=True, random_state=0
        )
        np.testing.assert_array_equal(found.importances, expected)


def test_the_leaves_recognise_rows_of_many_categories():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(400, 2))
    y = X[:, 0] * 7 % 5 + rng.normal(size=400)
    forest = RandomForestRegressor(5, categorical_features=[0, 1], random_state=0)
    without_fingerprint(forest.fit(X, y, np.arange(400) % 5))
    assert forest.permutation_importance(X, y, oob=True).importances_mean.argmax() == 0
    with pytest.raises(ValueError, match=REFUSAL):
        forest.permutation_importance(X[::-1], y[::-1], oob=True)


def test_a_file_of_version_1_knows_its_rows():
    forest, i = gpuforest.load(FOLDER.with_name("version_1") / "classifier.gpf"), np.arange(50)
    X, y = table(i).iloc[:, :4], np.array(["a", "b", "é"])[i * i % 11 % 3]
    assert forest.permutation_importance(X, y, oob=True).importances.shape == (4, 3)
    with pytest.raises(ValueError, match=REFUSAL):
        forest.permutation_importance(X[::-1], y[::-1], oob=True)

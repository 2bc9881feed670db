"""The out-of-bag error after each tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import r2_score

from gpuforest import RandomForestRegressor
from gpuforest.training.totals import pairwise_sum, pairwise_sum_of_parts
from tests.engines.cuda.engines import assert_same_bits
from tests.explain.cases import CASES, grow_on_cpu, shrink_batches, table, unfitted

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
NARROW = [name for name in CASES if name != "wide"]


def votes_of(forest):
    return vars(forest).get("oob_prediction_", vars(forest).get("oob_decision_function_"))


def assert_same_scores(found, expected):
    assert_same_bits(votes_of(found), votes_of(expected))
    for name in ("oob_curve_", "oob_count_", "oob_score_", "oob_error_"):
        assert_same_bits(np.array(getattr(found, name)), np.array(getattr(expected, name)), name)


@pytest.mark.parametrize("name", NARROW)
def test_each_point_is_the_error_of_a_forest_of_that_size(name):
    X, y = table(CASES[name], 150)
    expected = []
    for n_trees in range(1, 7):
        forest = unfitted(CASES[name], n_trees, oob_score=True).fit(X, y)
        votes, scored = votes_of(forest), forest.oob_count_ > 0
        if CASES[name].n_classes:
            errors = (votes.argmax(axis=1) != y).reshape(len(y), -1).any(axis=1)
        else:
            errors = (votes - y) ** 2
        expected.append(errors[scored].mean())
    assert_allclose(forest.oob_curve_, expected, rtol=1e-12)
    assert forest.oob_error_ == forest.oob_curve_[-1]


def test_a_warm_start_extends_the_curve():
    X, y = table(CASES["classes"], 100)
    grown = unfitted(CASES["classes"], 4, oob_score=True, warm_start=True).fit(X, y)
    grown.set_params(n_estimators=9).fit(X, y)
    assert_same_scores(grown, unfitted(CASES["classes"], 9, oob_score=True).fit(X, y))


@pytest.mark.parametrize("scale", [0, 1e-100, 1, 1e100])
def test_the_score_is_scikit_learns_at_any_scale(scale):
    X, y = table(CASES["two amounts"], 100)
    y = y * [scale, 1]
    forest = RandomForestRegressor(4, oob_score=True, random_state=0).fit(X, y)
    scored = forest.oob_count_ > 0
    assert forest.oob_score_ == pytest.approx(r2_score(y[scored], forest.oob_prediction_[scored]))


@pytest.mark.parametrize("name", NARROW)
def test_engines_and_batches_give_the_same_bits(device, monkeypatch, name):
    X, y = table(CASES[name], 300)
    weights = np.arange(len(y)) % 4
    expected = unfitted(CASES[name], 7, oob_score=True).fit(X, y, weights)
    grow_on_cpu(monkeypatch)
    shrink_batches(monkeypatch, 500)
    monkeypatch.setattr("gpuforest.inputs.sources.sparse.BLOCK_BYTES", X[:130].nbytes)
    given = sparse.csr_array(X) if name == "amounts" else X
    found = unfitted(CASES[name], 7, oob_score=True, device=device).fit(given, y, weights)
    assert_same_scores(found, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NARROW)
def test_a_large_table_on_the_device_gives_the_same_bits(name):
    import cupy as cp

    X, y = table(CASES[name], 30_001)
    found = unfitted(CASES[name], 40, oob_score=True, device="cuda")
    found.fit(cp.asarray(X), cp.asarray(y))
    assert_same_scores(found, unfitted(CASES[name], 40, oob_score=True).fit(X, y))


@pytest.mark.parametrize("n_terms", [1, 2, 7, 64, 101])
@pytest.mark.parametrize("size", [1, 4, 32])
def test_a_sum_does_not_depend_on_its_parts(n_terms, size):
    terms = np.random.default_rng(0).lognormal(0, 5, (n_terms, 20))
    parts = [terms[first : first + size] for first in range(0, n_terms, size)]
    assert_same_bits(pairwise_sum_of_parts(parts), pairwise_sum(terms))
    assert_allclose(pairwise_sum(terms), terms.sum(axis=0), rtol=1e-14)

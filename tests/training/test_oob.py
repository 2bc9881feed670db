"""Out-of-bag scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import (
    get_scorer,
    log_loss,
    mean_absolute_error,
    mean_squared_error,
    r2_score,
    recall_score,
    roc_auc_score,
)

from gpuforest import RandomForestClassifier, RandomForestRegressor
from tests.estimators.problems import amounts, classes

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def by_hand(forest, X, method):
    """Return the mean of scikit-learn's walk over the trees that left a row out, and the count."""
    votes = np.array([getattr(tree, method)(X) for tree in forest])
    left_out = np.array([~np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_])
    counts = left_out.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return (np.einsum("tr,tr...->r...", left_out, votes).T / counts).T, counts


def test_rows_never_out_of_bag_are_nan_and_unscored(device, size):
    X, y = amounts(size(500, 60))
    y += 100
    forest = RandomForestRegressor(5, oob_score=True, random_state=0, device=device)
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores"):
        forest.fit(X, y)
    expected, counts = by_hand(forest, X, "predict")
    scored = counts > 0
    assert_array_equal(forest.oob_count_, counts)
    assert_array_equal(np.isnan(forest.oob_prediction_), ~scored)
    assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(r2_score(y[scored], expected[scored]))
    assert forest.oob_error_ == pytest.approx(mean_squared_error(y[scored], expected[scored]))


def test_no_row_out_of_bag_gives_no_score():
    forest = RandomForestClassifier(3, oob_score=True).fit([[0]], [1])
    assert np.isnan([forest.oob_score_, forest.oob_error_, *forest.oob_decision_function_[0]]).all()


@pytest.mark.parametrize("parameters", [{}, {"voting": "hard"}, {"leaf_smoothing": 1}], ids=str)
def test_weighted_classifier_votes_out_of_bag(device, size, parameters):
    X, y = classes(size(200, 40))
    weights = np.arange(len(y)) % 3
    forest = RandomForestClassifier(
        size(20, 4), max_depth=3, oob_score=True, random_state=0, device=device, **parameters
    ).fit(X, y, weights)
    expected, counts = by_hand(forest, X, "predict_proba")
    assert_array_equal(forest.oob_count_, counts)
    assert_array_equal(counts[weights == 0], len(forest))
    assert_allclose(forest.oob_decision_function_, expected)
    wrong = forest.oob_decision_function_.argmax(axis=1) != y
    assert forest.oob_error_ == pytest.approx(wrong[(counts > 0) & (weights > 0)].mean())


def test_whole_number_outputs_are_amounts():
    X, y = amounts(100)
    Y = np.column_stack([y, X[:, 2]]).astype(int)
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, Y)
    assert_allclose(forest.oob_prediction_, by_hand(forest, X, "predict")[0], atol=1e-12)


def test_outputs_with_different_classes_are_padded():
    X, y = classes(100)
    Y = np.column_stack([X[:, 2] > 0, y])
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, Y)
    votes = forest.oob_decision_function_
    assert votes.shape == (100, 3, 2)
    assert_allclose(votes.sum(axis=1), 1)
    assert forest.oob_score_ == np.mean((votes.argmax(axis=1) == Y).all(axis=1))


@pytest.mark.parametrize(
    ("scorer", "n_classes", "metric"),
    [
        ("roc_auc", 2, lambda y, shares: roc_auc_score(y, shares[:, 1])),
        (get_scorer("roc_auc_ovr"), 3, lambda *both: roc_auc_score(*both, multi_class="ovr")),
        ("neg_log_loss", 3, lambda *both: -log_loss(*both)),
        ("neg_mean_absolute_error", 0, lambda *both: -mean_absolute_error(*both)),
    ],
)
def test_a_scorer_judges_the_rows_with_weight_and_votes(device, scorer, n_classes, metric):
    (X, y), weights = classes(60), np.arange(60) % 4
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    y = np.array(["c", "a", "b"])[y % n_classes] if n_classes else y
    forest = kind(4, oob_score=scorer, random_state=0, device=device).fit(X, y, weights)
    votes = forest.oob_decision_function_ if n_classes else forest.oob_prediction_
    scored = (forest.oob_count_ > 0) & (weights > 0)
    assert forest.oob_score_ == pytest.approx(metric(y[scored], votes[scored]))


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        (RandomForestClassifier, "auc", "'oob_score' parameter"),
        (RandomForestClassifier, "roc_auc", "use 'roc_auc_ovr'"),
        (RandomForestRegressor, "neg_log_loss", "cannot score this forest"),
    ],
)
def test_a_scorer_that_does_not_fit_is_refused(kind, name, message):
    with pytest.raises(ValueError, match=message):
        kind(2, oob_score=name).fit(*classes(30))


def test_rows_of_no_weight_move_no_score():
    (X, y), weights = amounts(200), np.arange(200) % 5 > 0
    forest = RandomForestRegressor(20, oob_score=True, random_state=0)
    expected = forest.fit(X, y, weights).oob_prediction_[weights], forest.oob_curve_
    forest.fit(X, np.where(weights, y, -999), weights)
    assert forest.oob_score_ == pytest.approx(r2_score(y[weights], expected[0]))
    assert_allclose(forest.oob_curve_, expected[1])


def test_callable_gets_the_real_labels():
    X, numbers = classes(100)
    y = np.array(["a", "b", "c"])[numbers]
    forest = RandomForestClassifier(30, oob_score=lambda *both: both, random_state=0).fit(X, y)
    true, predicted = forest.oob_score_
    assert_array_equal(true, y)
    assert_array_equal(predicted, forest.classes_[forest.oob_decision_function_.argmax(axis=1)])
    assert forest.oob_error_ == pytest.approx(np.mean(true != predicted))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_batches_of_trees_and_rows_do_not_change_the_bits(device, monkeypatch, container):
    X, y = amounts(40)
    forest = RandomForestRegressor(5, oob_score=True, random_state=0, device="cpu").fit(X, y)
    at_once = forest.oob_prediction_, forest.predict(X, return_std=True), forest.apply(X)
    monkeypatch.setattr("gpuforest.model.bags.BATCH_CELLS", 2 * len(X))
    monkeypatch.setattr("gpuforest.inputs.sources.sparse.BLOCK_BYTES", X[:15].nbytes)
    X = container(X)
    forest.set_params(device=device).fit(X, y)
    in_parts = forest.oob_prediction_, forest.predict(X, return_std=True), forest.apply(X)
    np.testing.assert_equal(in_parts, at_once)


def test_balanced_rare_class_keeps_a_true_recall(fast_device):
    X, score = amounts(30_000)
    y = score > np.quantile(score, 0.98)
    forest = RandomForestClassifier(
        class_weight="balanced", oob_score=recall_score, random_state=0, device=fast_device
    ).fit(X[:10_000], y[:10_000])
    assert forest.oob_count_.min() > 0
    held_out = recall_score(y[10_000:], forest.predict(X[10_000:]))
    # The standard error of a recall over 200 positives is 0.03.
    assert forest.oob_score_ == pytest.approx(held_out, abs=0.08)


def test_heavy_rows_keep_a_true_score(fast_device):
    X, y = amounts(6000)
    weights = np.where(np.arange(1000) < 20, 50, 1)
    forest = RandomForestRegressor(oob_score=True, random_state=0, device=fast_device)
    forest.fit(X[:1000], y[:1000], weights)
    assert forest.oob_count_.min() > 0
    assert forest.oob_score_ == pytest.approx(forest.score(X[1000:], y[1000:]), abs=0.02)

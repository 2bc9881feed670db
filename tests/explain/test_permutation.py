"""Permutation importance, against shuffling a column and predicting again."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.metrics import f1_score, get_scorer, make_scorer

from gpuforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.engines.cpu.explain import shuffles
from gpuforest.engines.hashes import shuffled_order
from tests.engines.cuda.engines import assert_same_bits
from tests.explain.cases import CASES, fitted, shrink_batches, table, unfitted


def shuffle_by_hand(error_of, X, n_repeats, random_state):
    seeds = np.random.RandomState(random_state).randint(2**64, size=n_repeats, dtype=np.uint64)
    errors = np.empty((X.shape[1], n_repeats))
    for column, repeat in np.ndindex(errors.shape):
        shuffled = X.copy()
        shuffled[:, column] = X[shuffled_order(len(X), int(seeds[repeat]), np), column]
        errors[column, repeat] = error_of(shuffled)
    return errors - error_of(X)


def row_errors(predicted, y):
    if y.dtype.kind == "f":
        return ((predicted - y) ** 2).reshape(len(y), -1).mean(axis=1)
    return (predicted != y).reshape(len(y), -1).any(axis=1)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("weighted", [False, True])
def test_importance_is_the_rise_in_error_of_predict(name, weighted):
    forest, *_ = fitted(name, 200, 35)
    X, y = table(CASES[name], 90, seed=1)
    weights = np.arange(90) % 4 if weighted else None

    def error_of(X):
        return np.average(row_errors(forest.predict(X), y), weights=weights)

    found = forest.permutation_importance(X, y, n_repeats=2, random_state=5, sample_weight=weights)
    expected = shuffle_by_hand(error_of, X, 2, 5)
    assert_allclose(found.importances, expected, atol=1e-12)
    assert_allclose(found.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(found.importances_std, expected.std(axis=1), atol=1e-12)
    assert found.error == pytest.approx(error_of(X))


@pytest.mark.parametrize(
    ("name", "scoring"),
    [
        ("mixed leaves", "neg_log_loss"),
        ("smoothed", "roc_auc_ovr"),
        ("classes", make_scorer(f1_score, average="macro")),
        ("two amounts", "neg_mean_absolute_error"),
    ],
)
def test_with_a_scorer_it_is_the_fall_in_that_score(device, name, scoring):
    forest, *_ = fitted(name, 200, 35)
    (X, y), weights = table(CASES[name], 40, seed=1), 1 + np.arange(40) % 3

    def error_of(X):
        return -get_scorer(scoring)(forest, X, y, sample_weight=weights)

    expected, error = shuffle_by_hand(error_of, X, 2, 5), error_of(X)
    found = forest.set_params(device=device).permutation_importance(
        X, y, n_repeats=2, scoring=scoring, random_state=5, sample_weight=weights
    )
    assert_allclose(found.importances, expected, atol=1e-9)
    assert found.error == pytest.approx(error)


def test_a_function_as_scorer_gets_the_forest_and_the_table():
    forest, X, y = fitted("amounts", 70, 5)
    last = X[:, 3].copy()

    def worst_miss(estimator, X, y):
        return -abs(estimator.predict(X) - y).max() - abs(X[:, 3] - last).max()

    found = forest.permutation_importance(X, y, scoring=worst_miss, random_state=0)
    assert found.error == abs(forest.predict(X) - y).max()
    assert found.importances_mean[3] > 2
    assert found.measure == "fall in worst_miss"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("oob", [False, True])
def test_engines_give_the_same_bits(cuda, name, oob):
    forest, X, y = fitted(name, 70, 35 if name == "classes" else 5)
    options = {"oob": oob, "random_state": 0, "sample_weight": None if oob else np.arange(70)}
    expected = forest.permutation_importance(X, y, **options)
    found = forest.set_params(device=cuda).permutation_importance(X, y, **options)
    assert_same_bits(found.importances, expected.importances)
    assert found.error == expected.error


@pytest.mark.parametrize("container", [np.asfortranarray, sparse.csr_array])
def test_batches_do_not_change_the_bits(device, monkeypatch, container):
    forest, X, y = fitted("amounts", 70, 5)
    options = {"oob": True, "random_state": 0, "n_repeats": 9}
    expected = forest.permutation_importance(X, y, **options).importances
    shrink_batches(monkeypatch, 3 * 8 * 32)
    monkeypatch.setattr(shuffles, "LINKED_SPLITS", 100)
    found = forest.set_params(device=device).permutation_importance(container(X), y, **options)
    assert_same_bits(found.importances, expected)


def test_data_on_the_device_is_judged_there(cuda):
    import cupy as cp

    forest, X, y = fitted("classes", 70, 35)
    expected = forest.permutation_importance(X, y, n_repeats=1, random_state=0).importances
    X, y = cp.asfortranarray(cp.asarray(X)), cp.asarray(y)
    found = forest.set_params(device=cuda).permutation_importance(X, y, n_repeats=1, random_state=0)
    assert_same_bits(found.importances, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("oob", [False, True])
def test_a_large_table_gives_the_same_bits(name, oob):
    forest, X, y = fitted(name, 20_001, 40)
    expected = forest.permutation_importance(X, y, oob=oob, random_state=0).importances
    found = forest.set_params(device="cuda").permutation_importance(X, y, oob=oob, random_state=0)
    assert_same_bits(found.importances, expected)


def test_out_of_bag_noise_ranks_near_zero_though_the_trees_use_it():
    forest, X, y = fitted("amounts", 2000, 50)
    in_bag = forest.permutation_importance(X, y, random_state=0)
    found = forest.permutation_importance(X, y, oob=True, random_state=0)
    assert in_bag.importances_mean[3] > 0.2 * in_bag.error
    assert abs(found.importances_mean[3]) < 0.02 * found.error
    assert 1.5 < found.importances_mean[1] < 2  # twice its variance, for a perfect model


def test_a_column_that_no_tree_tests_has_no_importance_at_all():
    X, y = table(CASES["amounts"], 100)
    forest = RandomForestRegressor(5).fit(X * [1, 1, 0, 0], y + 1e9)
    assert_array_equal(forest.permutation_importance(X, y + 1e9).importances[2:], 0)


def test_trees_with_no_split_and_a_single_row(device):
    forest = RandomForestRegressor(3, device="cpu").fit([[0.0]], [1.0]).set_params(device=device)
    found = forest.permutation_importance([[5.0]], [3.0])
    assert found.error == 4
    assert_array_equal(found.importances, [[0, 0, 0]])


def test_a_frame_goes_by_name_and_an_unknown_class_is_a_miss():
    frame = pd.DataFrame({"size": np.arange(60.0) % 7, "kind": ["a", "b", None] * 20})
    y = np.array(["yes", "no", "no"] * 20)
    forest = RandomForestClassifier(10, max_features=None, random_state=0).fit(frame, y)
    y[:6] = "new"
    found = forest.permutation_importance(frame[["kind", "size"]], y, random_state=0)
    assert found.error == 0.1
    assert found.importances_mean[0] == 0
    assert found.importances_mean[1] > 0.2


def test_every_order_of_rows_is_as_likely():
    orders = [tuple(shuffled_order(4, seed, np)) for seed in range(2400)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def test_verbose_counts_to_the_end(capsys):
    forest, X, y = fitted("amounts", 70, 5)
    forest.set_params(verbose=1).permutation_importance(X, y)
    assert "840/840" in capsys.readouterr().err


def test_bad_input_is_refused():
    forest, X, y = fitted("classes", 70, 35)
    with pytest.raises(ValueError, match="n_repeats == 0"):
        forest.permutation_importance(X, y, n_repeats=0)
    with pytest.raises(ValueError, match="y has 69 rows"):
        forest.permutation_importance(X, y[1:])
    with pytest.raises(ValueError, match="none of the forest's classes"):
        forest.permutation_importance(X, y.astype(str))
    with pytest.raises(ValueError, match="needs the training data"):
        forest.permutation_importance(X[1:], y[1:], oob=True)
    with pytest.raises(ValueError, match="get_scorer_names"):
        forest.permutation_importance(X, y, scoring="auc")
    with pytest.raises(ValueError, match="make_scorer"):
        forest.permutation_importance(X, y, scoring=f1_score)
    with pytest.raises(ValueError, match="use 'roc_auc_ovr'"):
        forest.permutation_importance(X, y, scoring="roc_auc")
    with pytest.raises(ValueError, match="bootstrap=True"):
        ExtraTreesRegressor(2).fit(X, y).permutation_importance(X, y, oob=True)
    with pytest.raises(ValueError, match="No row with any weight is out of bag"):
        unfitted(CASES["amounts"], 2).fit(X[:1], [0]).permutation_importance(X[:1], [0], oob=True)

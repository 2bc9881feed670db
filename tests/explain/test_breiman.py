"""Out-of-bag importance, against judging each tree alone on shuffled rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.engines.hashes import shuffled_order
from tests.engines.cuda.engines import assert_same_bits
from tests.explain.cases import CASES, Case, left_out, table, unfitted

MANY = Case("RandomForestRegressor", {}, messy=True, n_levels=12)
MANY_CLASSES = Case("RandomForestClassifier", {"max_depth": 4}, (2,), messy=True, n_levels=12)


def many_categories(case, n_rows):
    """The categories matter enough for the trees to order them by their means."""
    X, y = table(case, n_rows)
    effect = np.nan_to_num(X[:, 2]) * 5 % 12
    return X, np.where(effect > 7, 1, y) if case.n_classes else y + effect


def by_hand(forest, X, y, loss, weights, random_state):
    """Return each tree's loss, and its rises as (trees, columns, 2 repeats)."""
    seeds = np.random.RandomState(random_state).randint(2**64, size=2, dtype=np.uint64)
    judged, grown = np.flatnonzero(weights), forest._model.host_forest()
    rows = judged[np.argsort(forest.apply(X)[judged, 0], kind="stable")]
    seats, is_out = np.arange(len(rows)), left_out(forest, len(X))[:, rows]

    def own_loss(tree, X):
        n_splits = grown.split_start[tree + 1] - grown.split_start[tree]
        leaves = forest.apply(X)[is_out[tree], tree] - n_splits + grown.leaf_start[tree]
        own = rows[is_out[tree]]
        return loss(leaf_values(grown)[leaves], y[own], weights[own])

    losses = np.array([own_loss(tree, X[rows]) for tree in range(len(forest))])
    rises = np.empty((len(forest), X.shape[1], 2))
    for tree, column, repeat in np.ndindex(rises.shape):
        donors = rows[shuffled_order(len(rows), int(seeds[repeat]), np)]
        shuffled = X[rows]
        shuffled[:, column] = X[donors[(seats ^ tree % 32) % len(rows)], column]
        rises[tree, column, repeat] = own_loss(tree, shuffled) - losses[tree]
    return losses, rises


def leaf_values(grown):
    if isinstance(grown.values, np.ndarray):
        return grown.values
    label, start, column, share, width = grown.values
    dense = np.eye(width)[label.clip(0)]
    for leaf in np.flatnonzero(label < 0):
        own = slice(start[~label[leaf]], start[~label[leaf] + 1])
        dense[leaf] = np.bincount(column[own], share[own], width)
    return dense


def mse(means, y, weights):
    return np.average(((means - y.reshape(means.shape)) ** 2).mean(axis=1), weights=weights)


def brier(shares, y, weights):
    return mse(shares, np.eye(shares.shape[1])[y], weights) * shares.shape[1] / 2


def accuracy(shares, y, weights):
    return -np.average(shares.argmax(axis=1) == y, weights=weights)


def auc(shares, y, weights):
    return -roc_auc_score(y, shares[:, 1], sample_weight=weights)


def absolute_error(means, y, weights):
    return np.average(abs(means[:, 0] - y), weights=weights)


@pytest.mark.parametrize(
    ("case", "n_trees", "scoring", "loss"),
    [
        (CASES["classes"], 35, None, brier),
        (CASES["mixed leaves"], 4, None, brier),
        (CASES["two amounts"], 4, None, mse),
        (MANY, 8, None, mse),
        (MANY_CLASSES, 8, None, brier),
        (CASES["mixed leaves"], 4, "accuracy", accuracy),
        (MANY_CLASSES, 3, "roc_auc", auc),
        (MANY, 3, "neg_mean_absolute_error", absolute_error),
    ],
)
def test_it_is_the_mean_rise_in_each_trees_own_loss(device, case, n_trees, scoring, loss):
    X, y = (many_categories if case.n_levels > 8 else table)(case, 100)
    forest, weights = unfitted(case, n_trees).fit(X, y), np.arange(100) % 4
    losses, rises = by_hand(forest, X, y, loss, weights, 1)
    options = {"n_repeats": 2, "scoring": scoring, "random_state": 1, "sample_weight": weights}
    on_cpu = forest.permutation_importance(X, y, oob=True, **options)
    found = forest.set_params(device=device).permutation_importance(X, y, oob=True, **options)
    assert found.error == pytest.approx(losses.mean())
    assert_allclose(found.importances, rises.mean(axis=0), atol=1e-9)
    assert_allclose(found.importances_se, rises.mean(2).std(0, ddof=1) / n_trees**0.5, atol=1e-9)
    assert_same_bits(found.importances, on_cpu.importances)
    assert_same_bits(found.importances_se, on_cpu.importances_se)


def test_a_wide_table_is_ranked_though_no_shuffle_changes_a_vote():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 400)), np.arange(80) % 4
    X[:, :60] += 4 * (y[:, None] == np.arange(60) % 4)
    forest = RandomForestClassifier(300, random_state=0).fit(X, y)
    assert_array_equal(forest.permutation_importance(X, y).importances, 0)
    found = forest.permutation_importance(X, y, oob=True, random_state=0)
    assert np.sum(np.argsort(-found.importances_mean)[:60] < 60) >= 55
    assert found.measure == "rise in a tree's Brier score"


def test_noise_of_many_categories_ranks_below_a_weak_column():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(300, size=(3000, 2)), rng.normal(size=(3000, 2))])
    y = rng.normal(size=300)[X[:, 0].astype(int)] + 0.4 * X[:, 2] + rng.normal(size=3000)
    forest = RandomForestRegressor(40, categorical_features=[0, 1], random_state=0).fit(X, y)
    shop, noise, weak, _ = forest.permutation_importance(
        X, y, oob=True, random_state=0
    ).importances_mean
    assert shop > weak > 4 * abs(noise)


def test_rows_of_no_weight_neither_judge_nor_lend_values():
    X, y = table(CASES["amounts"], 100)
    weights, found = np.arange(100) % 5, []
    for junk in (0, 1e6):
        X[weights == 0], y[weights == 0] = junk, -junk
        forest = unfitted(CASES["amounts"], 5).fit(X, y, weights)
        found.append(forest.permutation_importance(X, y, oob=True, random_state=0))
    np.testing.assert_equal(*map(dict, found))

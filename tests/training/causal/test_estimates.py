"""Honest estimates and their standard errors, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import truncnorm

from gpuforest import CausalForest, HonestForestRegressor
from gpuforest.model import bags
from gpuforest.training.causal.study import with_draws
from tests.engines.cuda.engines import CPU
from tests.training.causal.cases import confounded

N_ROWS, N_TREES = 400, 30


def kernels(forest, X, weights, n_splitting, oob):
    """Return (rows, trees, rows): the share of each training row in a row's leaf, or NaN."""
    trees = forest._model.trees
    (whole,) = trees.facts.all_bags
    leaves = CPU.apply(trees.host_forest(), X, whole.trees)
    drawn, splitting = (
        bags.in_bag_counts(CPU, one, whole.trees) > 0
        for one in (whole, with_draws(whole, n_splitting))
    )
    shares = (leaves.T[:, :, None] == leaves) * (drawn & ~splitting) * weights
    shares /= np.maximum(shares.sum(axis=2, keepdims=True), 1e-300)
    return np.where(oob & drawn.T[:, :, None], np.nan, shares)


def little_bags(influences):
    """Return the standard error, given how far each tree would move the estimate."""
    pairs = influences.reshape(-1, 2)
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    between, within = np.mean(pairs.mean(axis=1) ** 2), pairs.var(axis=1, ddof=1).mean() / 2
    excess, noise = between - within, max(between, within) * np.sqrt(2 / len(pairs))
    return truncnorm.mean(-excess / noise, np.inf, excess, noise) ** 0.5


def local_fit(kernel, design, y):
    """Return the last coefficient of the weighted regression, and its standard error."""
    weighted = design.T * np.nanmean(kernel, axis=0)
    inverse = np.linalg.inv(weighted @ design)
    line = inverse @ weighted @ y
    return line[-1], little_bags(kernel @ ((y - design @ line) * (design @ inverse[-1])))


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize("kind", ["binary", "weighted dose", "mean"])
def test_estimates_are_local_regressions_on_the_rows_that_chose_no_split(kind, oob):
    X, treatment, y, _ = confounded(N_ROWS, dose=kind == "weighted dose")
    weights = (
        np.ones(N_ROWS) if kind == "binary" else np.random.default_rng(1).lognormal(size=N_ROWS)
    )
    if kind == "mean":
        forest = HonestForestRegressor(N_TREES, max_samples=0.3, honesty_fraction=0.75)
        forest.set_params(random_state=0).fit(X, y, weights)
        design, n_splitting, interval = np.ones((N_ROWS, 1)), 90, forest.confidence_interval
        own = forest.oob_prediction_
    else:
        forest = CausalForest(N_TREES, random_state=0).fit(X, treatment, y, weights)
        design, y = (
            np.c_[np.ones(N_ROWS), treatment - forest.propensity_],
            y - forest.expected_outcome_,
        )
        n_splitting, interval, own = 100, forest.predict_interval, forest.oob_effect_
    found = kernels(forest, X, weights, n_splitting, oob)[:20]
    estimates, errors = np.transpose([local_fit(kernel, design, y) for kernel in found])
    assert_allclose((own if oob else forest.predict(X))[:20], estimates, rtol=1e-6)
    low, high = interval(X, 0.9, oob=oob)[:20].T
    assert_allclose((low + high) / 2, estimates, rtol=1e-6)
    assert_allclose((high - low) / 2, 1.644854 * errors, rtol=1e-3)
    if not oob:
        assert_allclose(forest.predict(X[:20], return_std=True), [estimates, errors], rtol=1e-3)


def test_out_of_bag_means_ignore_the_rows_own_target():
    X, _, y, _ = confounded(N_ROWS)
    changed = np.r_[y[0] + 0.01, y[1:]]
    before, after = (HonestForestRegressor(20, random_state=0).fit(X, one) for one in (y, changed))
    assert after.oob_prediction_[0] == pytest.approx(before.oob_prediction_[0], abs=1e-9)
    assert after.predict(X[:1]) != pytest.approx(before.predict(X[:1]), abs=1e-5)


def test_the_size_of_the_batches_changes_no_bit(monkeypatch):
    X, treatment, y, _ = confounded(N_ROWS)

    def results():
        forest = CausalForest(21, random_state=0).fit(X, treatment, y)
        return np.c_[forest.oob_effect_, forest.predict_interval(X)]

    at_once = results()
    monkeypatch.setattr(bags, "BATCH_CELLS", 3 * N_ROWS)
    assert_array_equal(results(), at_once)


@pytest.mark.parametrize(("y_unit", "dose_unit"), [(2.0**400, 1.0), (2.0**-400, 2.0**100)])
def test_units_scale_the_effects_exactly(y_unit, dose_unit):
    X, dose, y, _ = confounded(N_ROWS, dose=True)
    plain = CausalForest(20, random_state=0).fit(X, dose, y)
    scaled = CausalForest(20, random_state=0).fit(X, dose * dose_unit, y * y_unit)
    assert_array_equal(scaled.predict_interval(X), plain.predict_interval(X) * y_unit / dose_unit)


def test_a_large_offset_costs_no_precision():
    X, _, y, _ = confounded(N_ROWS)
    y = np.round(y * 64) / 64
    plain, moved = (HonestForestRegressor(20, random_state=0).fit(X, y + c) for c in (0, 2.0**40))
    assert_array_equal(moved.predict(X, True)[1], plain.predict(X, True)[1])


def test_intervals_cover_a_mean_about_as_often_as_they_say():
    rng, covered = np.random.default_rng(0), []
    for seed in range(30):
        X, X_test = rng.random((2, 300, 3))
        forest = HonestForestRegressor(500, random_state=seed).fit(
            X, X[:, 0] + rng.normal(size=300)
        )
        low, high = forest.confidence_interval(X_test, 0.8).T
        covered.append((low < X_test[:, 0]) & (X_test[:, 0] < high))
    assert 0.7 < np.mean(covered) < 0.88

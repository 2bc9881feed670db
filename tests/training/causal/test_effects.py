"""A causal forest finds known effects, and knows how sure it is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import ttest_1samp

from gpuforest import CausalForest
from tests.training.causal.cases import confounded


@pytest.fixture(scope="module", params=[False, True], ids=["binary", "dose"])
def study(request):
    X, treatment, y, effect = confounded(4000, dose=request.param)
    return CausalForest(200, random_state=0).fit(X, treatment, y), X, treatment, y, effect


def test_confounding_does_not_bias_the_effects(study):
    forest, _, treatment, y, effect = study
    assert np.polyfit(treatment, y, 1)[0] > effect.mean() + 0.6
    assert np.abs(forest.oob_effect_ - effect).mean() < 0.2
    found = forest.average_treatment_effect()
    assert abs(found.estimate - effect.mean()) < 3 * found.standard_error < 0.15
    assert forest.oob_score_ > 0.1


def test_centring_does_not_flatten_a_strong_trend():
    """What it misses of a confounder's trend biases the average effect."""
    rng = np.random.default_rng(0)
    X, treated = rng.normal(size=(2000, 8)), rng.random(2000) < 0.5
    mean = 2 * np.logaddexp(0, X[:, :3].sum(axis=1))
    y = mean + rng.normal(size=2000)
    forest = CausalForest(300, random_state=0).fit(X, treated, y, propensity=0.5)
    assert np.polyfit(mean, forest.expected_outcome_, 1)[0] == pytest.approx(1, abs=0.04)


def test_importances_name_what_changes_the_effect_and_not_the_confounder(study):
    forest, X = study[:2]
    assert forest.feature_importances_[1] > 0.7
    found = forest.permutation_importance(X, random_state=0)
    # Shuffling gives half the rows an effect that is wrong by 2.
    assert_allclose(found.importances_mean, [0, 2, 0, 0], atol=0.3)
    assert (found.importances_mean > 4 * found.importances_se).tolist() == [0, 1, 0, 0]


def test_the_loss_is_the_r_loss_of_the_effects_out_of_bag():
    X, treated, y, _ = confounded(600)
    X[:, 3] = 0  # so that shuffling it changes nothing
    forest = CausalForest(40, random_state=0).fit(X, treated, y)
    y, x = y - forest.expected_outcome_, treated - forest.propensity_
    found = forest.permutation_importance(sparse.csr_array(X), n_repeats=2, random_state=0)
    assert found.error == pytest.approx(np.sum((y - forest.oob_effect_ * x) ** 2) / np.sum(x * x))
    assert not found.importances[3].any()
    dense = forest.permutation_importance(X, n_repeats=2, random_state=0)
    assert_array_equal(found.importances, dense.importances)


def test_a_subset_has_its_own_average(study):
    forest, X = study[:2]
    for subset, effect in (X[:, 1] < 0.5, 1), (X[:, 1] > 0.5, 3):
        low, high = forest.average_treatment_effect(subset=subset, coverage=0.999).interval
        assert effect - 0.4 < low < effect < high < effect + 0.4


def test_partial_dependence_is_the_mean_of_the_effects(study):
    forest, X = study[0], study[1][:50]
    found = forest.partial_dependence(X, 1, custom_values={1: [0.2, 0.8]}).average[0]
    moved = [np.c_[X[:, 0], np.full(50, value), X[:, 2:]] for value in (0.2, 0.8)]
    assert_allclose(found, [forest.predict(one).mean() for one in moved])


def test_averages_equal_the_textbook_formulas():
    X, treated, y, _ = confounded(600)
    groups, e = np.arange(600) // 4, 0.2 + 0.6 * X[:, 0]
    forest = CausalForest(60, random_state=0).fit(X, treated, y, groups=groups, propensity=e)
    assert_array_equal(forest.propensity_, e)
    m, tau = forest.expected_outcome_, forest.oob_effect_
    m0, m1 = m - e * tau, m + (1 - e) * tau
    scores = m1 - m0 + treated * (y - m1) / e - (1 - treated) * (y - m0) / (1 - e)
    found, by_group = forest.average_treatment_effect(), scores.reshape(-1, 4).mean(axis=1)
    test = ttest_1samp(by_group, 0)
    assert_allclose([found.estimate, found.p_value], [scores.mean(), test.pvalue])
    assert_allclose(found.interval, test.confidence_interval())
    expected = {
        "treated": np.sum((treated - (1 - treated) * e / (1 - e)) * (y - m0)) / treated.sum(),
        "control": np.sum((treated * (1 - e) / e - (1 - treated)) * (y - m1)) / (1 - treated).sum(),
        "overlap": np.sum((treated - e) * (y - m)) / np.sum((treated - e) ** 2),
    }
    for target, value in expected.items():
        assert forest.average_treatment_effect(target).estimate == pytest.approx(value)


def test_clustered_errors_match_the_spread_of_the_estimates():
    found = []
    for seed in range(40):
        rng, groups = np.random.default_rng(seed), np.arange(480) // 8
        X, treated = rng.random((480, 2)), rng.integers(2, size=60)[groups]
        y = treated + rng.normal(size=60)[groups] + 0.3 * rng.normal(size=480)
        forest = CausalForest(100, random_state=seed).fit(X, treated, y, groups=groups)
        average = forest.average_treatment_effect()
        found.append(
            [average.estimate, average.standard_error, *np.ravel(forest.predict(X[:1], True))]
        )
    estimates, errors, effects, stds = np.transpose(found)
    assert estimates.std() == pytest.approx(errors.mean(), rel=0.25)
    assert effects.std() == pytest.approx(stds.mean(), rel=0.3)


def test_copied_rows_do_not_shrink_the_standard_error():
    data = confounded(500)[:3]
    copied = [one.repeat(4, axis=0) for one in data]
    once, four_times = (
        CausalForest(60, random_state=0).fit(*one).average_treatment_effect().standard_error
        for one in (data, copied)
    )
    assert four_times == pytest.approx(once, rel=0.25)


def test_a_step_in_the_effect_stays_sharp_in_a_small_study():
    rng = np.random.default_rng(0)
    X, treated = rng.random((2000, 2)), rng.random(2000) < 0.5
    edge = np.quantile(X[:, 0], 16.5 / 32)  # in the middle of one of 32 bins
    y = treated * (X[:, 0] > edge) + 0.05 * rng.normal(size=2000)
    forest = CausalForest(100, random_state=0).fit(X, treated, y)
    assert_allclose(forest.predict([[edge - 0.01, 0.5], [edge + 0.01, 0.5]]), [0, 1], atol=0.25)


def test_weights_choose_the_population():
    X, treated, y, effect = confounded(3000)
    weights = np.where(effect == 3, 9.0, 1.0)
    found = CausalForest(60, random_state=0).fit(X, treated, y, weights).average_treatment_effect()
    assert abs(found.estimate - 2.8) < 3 * found.standard_error < 0.25


def test_rows_of_no_weight_change_nothing():
    X, treated, y, _ = confounded(500)
    keep = np.arange(500) % 5 > 0
    wild = np.where(keep, treated, 7), np.where(keep, y, 1e150)
    weighted = CausalForest(40, random_state=0).fit(X, *wild, keep)
    dropped = CausalForest(40, random_state=0).fit(X[keep], treated[keep], y[keep])
    assert_allclose(weighted.predict_interval(X), dropped.predict_interval(X))
    both = (one.average_treatment_effect("treated").interval for one in (weighted, dropped))
    assert_allclose(*both)


def test_poor_overlap_is_reported_and_the_rest_is_still_right():
    X, treated, _, _ = confounded(3000)
    treated[X[:, 2] > 0.7] = 1
    y = X[:, 2] + treated + np.random.default_rng(1).normal(size=3000)
    with pytest.warns(UserWarning, match="Overlap is poor.* of (2[5-9]|30)%"):
        forest = CausalForest(100, random_state=0).fit(X, treated, y)
    assert np.mean(forest.poor_overlap_ == (X[:, 2] > 0.7)) > 0.97
    for options in {"target": "overlap"}, {"subset": ~forest.poor_overlap_}:
        found = forest.average_treatment_effect(**options)
        assert abs(found.estimate - 1) < 3 * found.standard_error < 0.2


def test_one_row_against_the_odds_does_not_swamp_a_small_study():
    X, treated, y, _ = confounded(500)
    treated[X[:, 0] < 0.4] = 0
    odd = X[:, 0].argmin()
    treated[odd], y[odd] = 1, y[odd] + 5
    with pytest.warns(UserWarning, match="Overlap is poor"):
        forest = CausalForest(100, random_state=0).fit(X, treated, y)
    assert forest.propensity_[odd] < 0.01
    assert forest.average_treatment_effect().standard_error < 0.4


def test_a_rare_treatment_is_no_poor_overlap():
    rng = np.random.default_rng(0)
    X, treated = rng.random((6000, 3)), rng.random(6000) < 0.02
    forest = CausalForest(40, random_state=0).fit(X, treated, treated + rng.normal(size=6000))
    assert not forest.poor_overlap_.any()
    assert forest.average_treatment_effect().standard_error == pytest.approx(0.092, rel=0.2)


def test_a_raw_table_with_many_categories_gives_their_effects():
    rng = np.random.default_rng(0)
    shop, treated = rng.integers(30, size=4000), rng.random(4000) < 0.5
    X = pd.DataFrame({"shop": [f"shop {i}" for i in shop], "spent": rng.random(4000)})
    X["since"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=4000), "D")
    X.loc[::7, "spent"] = np.nan
    effect = 2.0 * (shop % 3 == 0)
    y = shop % 2 + effect * treated + rng.normal(size=4000)
    forest = CausalForest(100, random_state=0).fit(X, pd.Series(treated), pd.Series(y))
    assert np.abs(forest.predict(X) - effect).mean() < 0.3

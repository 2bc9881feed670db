"""The self-tuning forests, as their users meet them."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import AutoForestClassifier, AutoForestRegressor
from gpuforest.storage.container import read_document, write_document
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS

KINDS = ["identity", "log", "logistic", "softmax"]
QUICK = {"effort": 0.3, "random_state": 0, "device": "cpu", "n_jobs": 1}


def table(n_rows, link, seed=0):
    """Return a raw table whose targets depend on a sum, a product and many categories."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["a", "b", "c", "noise"])
    town = rng.integers(40, size=n_rows)
    signal = X.a + np.sign(X.b + X.c) * X.a / 2 + town % 2 + rng.normal(size=n_rows) / 3
    X = X.assign(town=[f"town {i}" for i in town], colour=rng.choice(["red", "blue"], n_rows))
    X.loc[::9, "noise"] = np.nan
    labels = np.array(["low", "middle", "high"])[np.digitize(signal, [0, 1])]
    numbers = {"identity": signal, "log": np.exp(signal / 2), "logistic": signal > 0}
    return X, np.asarray(numbers.get(link, labels))


def make(link, **options):
    kind = AutoForestRegressor if link in ("identity", "log") else AutoForestClassifier
    return kind(**QUICK | options)


def means(forest, X):
    return getattr(forest, "predict_proba", forest.predict)(X)


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    forest = make(request.param).fit(*table(600, request.param))
    assert f"{request.param} link" in forest.summary()
    return forest, *table(1500, request.param, seed=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [AutoForestClassifier, AutoForestRegressor])
def test_check_estimator(kind):
    check_estimator(kind(effort=0.01, n_jobs=1), expected_failed_checks=BOOTSTRAP_FAILS)


def test_it_beats_boosting_and_the_plain_forest():
    X, y = make_friedman1(2500, noise=1, random_state=0)
    models = make("identity"), HistGradientBoostingRegressor(), gpuforest.RandomForestRegressor()
    auto, *peers = (1 - one.fit(X[:500], y[:500]).score(X[500:], y[500:]) for one in models)
    assert auto < 0.8 * min(peers)


def test_the_reported_score_is_that_of_new_rows(fitted):
    forest, X, y = fitted
    scorer = metrics.get_scorer(forest.scoring_)
    assert forest.validation_score_ == pytest.approx(scorer(forest, X, y), rel=0.25)
    assert forest.validation_score_ > forest.members_["score"][0]


def test_the_search_finds_nothing_in_noise():
    scores = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        forest = make("identity", scoring="r2", random_state=seed)
        scores.append(forest.fit(rng.normal(size=(120, 8)), rng.normal(size=120)).validation_score_)
    assert -0.06 < np.mean(scores) < 0.005


def test_groups_are_held_out_whole():
    rng, groups = np.random.default_rng(0), np.arange(300) // 5
    X, y = rng.normal(size=(60, 3))[groups] + rng.normal(size=(300, 3)) / 99, rng.normal(size=60)
    forest = make("identity", scoring="r2")
    assert forest.fit(X, y[groups] + X[:, 0] / 99).validation_score_ > 0.6
    assert forest.fit(X, y[groups] + X[:, 0] / 99, groups=groups).validation_score_ < 0.2


def test_weights_count_and_rows_without_any_do_not():
    X, y = table(400, "identity")
    is_heavy = np.arange(400) % 2 == 0
    weighted = make("identity").fit(X, y + 10 * is_heavy, np.where(is_heavy, 9, 1))
    X_new, y_new = table(400, "identity", seed=1)
    assert np.mean(weighted.predict(X_new) - y_new) == pytest.approx(9, abs=0.4)
    masked = make("identity").fit(X, np.where(is_heavy, y, 1e6), is_heavy)
    alone = make("identity").fit(X[is_heavy], y[is_heavy])
    assert_array_equal(masked.predict(X), alone.predict(X))
    assert_array_equal(np.isnan(masked.validation_prediction_), ~is_heavy)


def test_scoring_chooses_the_aim():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    cases = [
        ("identity", "neg_mean_absolute_error", X[:, 0] + rng.exponential(size=3000) ** 2, 0.1),
        ("logistic", "balanced_accuracy", X[:, 0] + rng.logistic(size=3000) > 3, 0.1),
        (
            "softmax",
            "balanced_accuracy",
            np.digitize(X[:, 0] + rng.normal(size=3000), [1, 2]),
            0.03,
        ),
    ]
    for link, scoring, y, gain in cases:
        fits = (
            make(link, effort=0.1, scoring=one).fit(X[:800], y[:800]) for one in (None, scoring)
        )
        plain, aimed = (metrics.get_scorer(scoring)(one, X[800:], y[800:]) for one in fits)
        assert aimed > plain + gain


@pytest.mark.parametrize("scoring", ["neg_mean_poisson_deviance", "neg_mean_squared_log_error"])
def test_a_logarithmic_aim_gets_positive_predictions(scoring):
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = (100 * X[:, 0] + 30 * X[:, 1] + 150).clip(0)
    plain, aimed = (make("log", effort=0.05, scoring=one).fit(X, y) for one in (None, scoring))
    assert plain.predict(X).min() < 0 < aimed.predict(X).min()


def test_many_classes_hold_out_one_fold():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 40
    X = 4 * rng.normal(size=(40, 6))[y] + rng.normal(size=(2000, 6))
    forest = make("softmax", effort=0.1).fit(X[:1200], y[:1200])
    assert forest.score(X[1200:], y[1200:]) > 0.95
    assert np.isfinite(forest.validation_prediction_).all(axis=1).sum() == 240


def test_a_large_table_keeps_the_chains_that_were_validated(monkeypatch):
    monkeypatch.setattr("gpuforest.training.auto.goal._ENOUGH_HELD_OUT", 100)
    X, y = table(2000, "identity")
    forest = make("identity").fit(X, y)
    is_held = np.isfinite(forest.validation_prediction_)
    assert is_held.sum() == 200
    # Only the weights and lengths differ, which each jury got from the others.
    assert_allclose(forest.predict(X[is_held]), forest.validation_prediction_[is_held], atol=0.25)
    assert forest.validation_score_ > 0.9 * forest.members_["score"][0]


def test_shap_values_add_up_and_find_the_causes(fitted):
    forest, X, _ = fitted
    values = forest.shap_values(X[:100])
    assert_allclose(forest.expected_value_ + values.sum(axis=1), means(forest, X[:100]), atol=1e-6)
    size = dict(zip(X, abs(values).reshape(100, 6, -1).sum(axis=(0, 2)), strict=True))
    assert size["a"] > size["town"] > 3 * max(size["noise"], size["colour"])


def test_permutation_importance_agrees_with_scikit_learn(fitted):
    forest, X, y = fitted
    options = {"scoring": forest.scoring_, "n_repeats": 2, "random_state": 0}
    found = forest.permutation_importance(X, y, **options).importances_mean
    expected = permutation_importance(forest, X, y, **options).importances_mean
    assert_allclose(found, expected, atol=0.12 * expected.max())


@pytest.mark.skipif(
    "custom_values" not in inspect.signature(partial_dependence).parameters,
    reason="needs scikit-learn 1.7",
)
def test_partial_dependence_agrees_with_scikit_learn(fitted):
    forest, X, _ = fitted
    options = {"custom_values": {"a": [-1.0, 0.3], "b": [0.0, 1.0]}, "kind": "both"}
    found = forest.partial_dependence(X[:20], ["a", "b"], **options)
    expected = partial_dependence(forest, X[:20], ["a", "b"], **options)
    assert_allclose(found.individual, expected.individual)
    assert_allclose(found.average, expected.average)


def test_intervals_cover_and_follow_the_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(5000, 3))
    y = X[:, 0] + rng.normal(size=5000) * np.where(X[:, 1] > 0.5, 1, 0.2)
    forest = make("identity", effort=0.2).fit(X[:1500], y[:1500])
    low, high = forest.predict_interval(X[1500:], 0.8).T
    for half in X[1500:, 1] > 0.5, X[1500:, 1] <= 0.5:
        assert np.mean((low <= y[1500:]) & (y[1500:] <= high), where=half) == pytest.approx(
            0.8, 0.08
        )
    with pytest.warns(UserWarning, match="may cover less"):
        forest.predict_interval(X[:1], 0.9999)
    with pytest.raises(ValueError, match="between 0 and 1"):
        forest.predict_interval(X[:1], 90)


def test_files_and_pickles_keep_every_bit(fitted, tmp_path):
    forest, X, _ = fitted
    forest.save(tmp_path / "auto.gpf")
    for copy in gpuforest.load(tmp_path / "auto.gpf"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(means(copy, X), means(forest, X))
        assert copy.summary() == forest.summary()
        if hasattr(forest, "predict_interval"):
            assert_array_equal(copy.predict_interval(X), forest.predict_interval(X))


@pytest.mark.parametrize("member", ["column", "n_points", "knots", "values"])
def test_damaged_curves_are_refused(member, tmp_path):
    path = tmp_path / "auto.gpf"
    make("identity", effort=0.01).fit(*table(100, "identity")).save(path)
    document = read_document(path)
    own = document["additive"][member]
    document["additive"][member] = own[1:] if member == "values" else 100 - own
    write_document(path, document)
    with pytest.raises(gpuforest.ModelFileError, match="additive"):
        gpuforest.load(path)


def test_sparse_tables_fit_whether_or_not_they_are_made_dense(monkeypatch):
    X = sparse.random_array((300, 8), density=0.3, format="csr", random_state=0)
    y = X @ np.arange(8.0)
    dense = make("identity").fit(X.toarray(), y).predict(X)
    assert_array_equal(make("identity").fit(X, y).predict(X), dense)
    monkeypatch.setattr("gpuforest.training.auto.start._DENSE_CELLS", 0)
    assert_allclose(make("identity").fit(X, y).predict(X), y, atol=0.1)


def test_sparse_rows_get_the_predictions_of_dense_ones(device, monkeypatch):
    monkeypatch.setattr("gpuforest.model.auto.blended._BLOCK_CELLS", 2000)
    X = sparse.random_array((200, 30), density=0.1, format="csr", random_state=0)
    y = X[:, 3:9].sum(axis=1) + 3 * (X[:, 20:22].toarray() > 0).any(axis=1)
    forest = make("identity", effort=0.05).fit(X, y)
    assert sum(forest.members_["trees"])
    expected = forest.predict(X.toarray())
    assert_array_equal(forest.set_params(device=device).predict(X), expected)


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_extreme_and_constant_numbers(scale):
    X, y = make_friedman1(100, random_state=0)
    assert make("identity", effort=0.1).fit(X / scale, y * scale).score(X / scale, y * scale) > 0.8
    assert_array_equal(make("identity", effort=0.1).fit(X, 0 * y + scale).predict(X), scale)
    assert_allclose(make("identity", effort=0.1).fit(0 * X, y).predict(X), y.mean(), rtol=0.05)


def test_a_refused_fit_names_the_cause_and_keeps_the_earlier_one(capsys):
    X, y = table(60, "logistic")
    forest = make("logistic", effort=0.01, verbose=1).fit(X, y)
    assert "100/100" in capsys.readouterr().err
    before = forest.predict_proba(X)
    refusals = {
        "2 outputs": (np.c_[y, y], None),
        "one class": (y | True, None),
        "1 group": (y, 0 * y),
    }
    for cause, (targets, groups) in refusals.items():
        with pytest.raises(ValueError, match=cause):
            forest.fit(X, targets, groups=groups)
    with pytest.raises(ValueError, match="make_scorer"):
        forest.set_params(scoring=lambda forest, X, y: 0.0).fit(X, y)
    with pytest.raises(gpuforest.ExportError, match="no exact export"):
        forest.to_treelite()
    assert_array_equal(forest.predict_proba(X), before)


@pytest.mark.parametrize("link", ["log", "softmax"])
def test_both_engines_give_the_same_bits(cuda, link, monkeypatch):
    import cupy

    from gpuforest.training.auto import additive, goal, styles

    monkeypatch.setattr(goal, "N_FOLDS", 2)
    monkeypatch.setattr(additive, "_MOST_ITERATIONS", 2)
    # One style, as each compiles its own kernels.
    monkeypatch.setattr(styles, "_STYLES", [one for one in styles._STYLES if one.projects][-1:])
    X, y = table(90, link)
    X = np.c_[X[["a", "b", "noise"]], np.arange(90) % 34]
    y = y if link == "log" else np.unique(y, return_inverse=True)[1]
    options = {"effort": 0.03, "categorical_features": [3]}
    cpu = make(link, **options).fit(X, y, 1 + np.arange(90) % 2)
    gpu = make(link, **options, device=cuda).fit(cupy.asarray(X), y, 1 + np.arange(90) % 2)
    assert gpu.device_ == "cuda:0"
    assert gpu.members_ == cpu.members_
    assert sum(gpu.members_["trees"])
    assert_array_equal(gpu.validation_prediction_, cpu.validation_prediction_)
    assert_array_equal(means(gpu, cupy.asarray(X)).get(), means(cpu, X))
    assert_array_equal(gpu.predict(X[:5]), cpu.predict(X[:5]))
    assert_allclose(gpu.shap_values(X[:3]), cpu.shap_values(X[:3]), atol=1e-6)
    curves = (one.partial_dependence(X[:3], 0, custom_values={0: [0, 1]}) for one in (cpu, gpu))
    assert_array_equal(*(one.average for one in curves))
    found = (one.permutation_importance(X, y, n_repeats=1, random_state=0) for one in (cpu, gpu))
    assert_array_equal(*(one.importances for one in found))
    if link == "log":
        assert_array_equal(gpu.predict_interval(X, 0.5), cpu.predict_interval(X, 0.5))

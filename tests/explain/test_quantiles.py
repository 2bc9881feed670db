"""Quantile forests, against Meinshausen's weights worked out in exact fractions."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpuforest import QuantileForestRegressor, RandomForestRegressor, load
from tests.engines.cuda.engines import assert_same_bits
from tests.explain.cases import CASES, grow_on_cpu, left_out, shrink_batches, table, unfitted
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS

LEVELS = [0.5, 0, 0.05, 0.25, 0.9, 1]
MESSY = CASES["two amounts"]._replace(estimator="QuantileForestRegressor", n_outputs=1)
SETTINGS = {
    "full depth": {},
    "leaves of 5": {"min_samples_leaf": 5},
    "large leaves": {"max_depth": 2},
    "pruned": {"max_leaf_nodes": 6},
    "no bootstrap": {"bootstrap": False, "max_depth": 3, "max_features": 2},
}


def rows_and_weights(n_rows):
    """A third of the targets tie, and a quarter of the weights are zero."""
    X, y = table(MESSY, n_rows)
    y[::3] = y[::3].round()
    return X, y, np.arange(n_rows) % 4


def by_hand(forest, X, y, weights, asked, judges=None):
    """`judges` says for each row asked about which trees count."""
    if forest.bootstrap:
        counts = [np.bincount(rows, minlength=len(y)) for rows in forest.estimators_samples_]
    else:
        counts = [weights] * len(forest)
    order, homes = np.argsort(y), forest.apply(X).T
    for i, leaves in enumerate(forest.apply(asked)):
        mates = ((homes == leaves[:, None]) * counts)[slice(None) if judges is None else judges[i]]
        shares = sum(one.astype(object) * Fraction(1, int(one.sum())) for one in mates)
        reached = np.cumsum(shares[order]) / len(mates)
        yield [y[order][(reached >= Fraction(str(q))) & (reached > 0)][0] for q in LEVELS]


def assert_same_state(found, expected):
    for pair in zip(found._model.host_quantiles(), expected._model.host_quantiles(), strict=True):
        assert_same_bits(*map(np.asarray, pair))


@pytest.mark.parametrize("name", SETTINGS)
def test_quantiles_are_meinshausens(name):
    X, y, weights = rows_and_weights(400)
    forest = unfitted(MESSY, 8, **SETTINGS[name]).fit(X, y, weights)
    asked = table(MESSY, 15, seed=1)[0]
    expected = list(by_hand(forest, X, y, weights, asked))
    assert_array_equal(forest.predict_quantiles(asked, LEVELS), expected)


@pytest.mark.parametrize("name", SETTINGS)
def test_engines_and_batches_give_the_same_bits(device, monkeypatch, name):
    X, y, weights = rows_and_weights(120)
    n_trees = 35 if name == "leaves of 5" else 5
    expected = unfitted(MESSY, n_trees, **SETTINGS[name]).fit(X, y, weights)
    quantiles = expected.predict_quantiles(X[:21], LEVELS)
    grow_on_cpu(monkeypatch)
    shrink_batches(monkeypatch, 60 * n_trees)
    found = unfitted(MESSY, n_trees, device=device, **SETTINGS[name]).fit(X, y, weights)
    assert_same_state(found, expected)
    shrink_batches(monkeypatch, 10 * n_trees)
    assert_same_bits(found.predict_quantiles(sparse.csr_array(X[:21]), LEVELS), quantiles)


@pytest.mark.parametrize("name", ["full depth", "leaves of 5", "pruned"])
def test_out_of_bag_quantiles_are_those_of_the_trees_that_left_the_row_out(name):
    X, y, weights = rows_and_weights(60)
    forest = unfitted(MESSY, 30, **SETTINGS[name]).fit(X, y, weights)
    expected = list(by_hand(forest, X, y, weights, X, left_out(forest, 60).T))
    assert_array_equal(forest.predict_quantiles(X, LEVELS, oob=True), expected)


def test_out_of_bag_quantiles_have_the_same_bits_on_any_engine_and_from_a_file(
    device, monkeypatch, tmp_path
):
    X, y, _ = rows_and_weights(50)
    forest = unfitted(MESSY, 4, min_samples_leaf=3).fit(X, y)
    forest.save(tmp_path / "forest")
    loaded = load(tmp_path / "forest").set_params(device=device)
    with pytest.warns(UserWarning, match="Every tree drew"):
        expected = forest.predict_interval(X, 0.5, oob=True)
        shrink_batches(monkeypatch, 80)
        assert_same_bits(loaded.predict_interval(X, 0.5, oob=True), expected)
    assert_array_equal(np.isnan(expected).T, [~left_out(forest, 50).any(axis=0)] * 2)


@pytest.mark.parametrize("min_samples_leaf", [1, 20])
def test_out_of_bag_intervals_cover_as_those_of_new_rows_do(min_samples_leaf):
    X, y = table(CASES["amounts"], 4000)
    forest = QuantileForestRegressor(min_samples_leaf=min_samples_leaf, random_state=0).fit(X, y)
    for coverage in (0.5, 0.9):
        low, high = forest.predict_interval(X, coverage, oob=True).T
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.02)


def test_no_row_of_its_own_group_judges_a_row_out_of_bag():
    groups = np.arange(300) // 10
    X = groups[:, None] + np.random.default_rng(0).random((300, 1))
    forest = QuantileForestRegressor(40, random_state=0)
    forest.fit(X, groups, np.arange(300) % 3, groups=groups)
    assert (forest.predict_quantiles(X, LEVELS, oob=True) != groups[:, None]).all()


@pytest.mark.parametrize("routing", [False, True])
def test_quantiles_and_intervals_pass_through_a_pipeline(routing):
    X, y = table(CASES["amounts"], 200)
    scaled = StandardScaler().fit_transform(X)
    alone = QuantileForestRegressor(30, random_state=0).fit(scaled, y)
    with config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), QuantileForestRegressor(30, random_state=0))
        predict = pipeline.fit(X, y).predict
        assert_array_equal(predict(X), alone.predict(scaled))
        assert_array_equal(predict(X, quantiles=LEVELS), alone.predict_quantiles(scaled, LEVELS))
        assert_array_equal(predict(X, quantiles=0.5), alone.predict_quantiles(scaled, 0.5)[:, 0])
        expected = alone.predict_interval(scaled, 0.8, oob=True)
        assert_array_equal(predict(X, coverage=0.8, oob=True), expected)


def test_an_interval_comes_back_from_a_transformed_target():
    X, y = table(CASES["amounts"], 200)
    alone = QuantileForestRegressor(30, random_state=0).fit(X, np.log(np.exp(y)))
    model = TransformedTargetRegressor(alone, func=np.log, inverse_func=np.exp).fit(X, np.exp(y))
    assert_array_equal(model.predict(X, coverage=0.8), np.exp(alone.predict_interval(X, 0.8)))


def test_out_of_bag_quantiles_need_the_training_rows():
    X, y, _ = rows_and_weights(50)
    forest = unfitted(MESSY, 2).fit(X, y)
    for other in (X[1:], X[::-1]):
        with pytest.raises(ValueError, match="the same 50 rows, in the same order"):
            forest.predict(other, quantiles=0.5, oob=True)
    with pytest.raises(ValueError, match="needs quantiles or coverage"):
        forest.predict(X, oob=True)
    with pytest.raises(ValueError, match="only one of"):
        forest.predict(X, quantiles=0.5, coverage=0.9)
    with pytest.raises(ValueError, match="No row was out of bag"):
        unfitted(MESSY, 2, bootstrap=False).fit(X, y).predict_quantiles(X, 0.5, oob=True)


def test_too_many_trees_for_shared_memory_and_rows_on_the_device(cuda, monkeypatch):
    import cupy as cp

    from gpuforest.engines.cuda.explain import quantiles

    X, y, _ = rows_and_weights(60)
    forest = unfitted(MESSY, 700, max_depth=3).fit(X, y)
    expected = forest.predict_interval(X[:7], 0.8)
    monkeypatch.setattr(quantiles, "SPILL_BYTES", 100_000)
    found = forest.set_params(device=cuda).predict_interval(cp.asarray(X[:7]), 0.8)
    assert_same_bits(found.get(), expected)


def test_a_model_from_the_gpu_pickles_to_host_arrays(cuda, monkeypatch):
    X, y, _ = rows_and_weights(60)
    grow_on_cpu(monkeypatch)
    forest = unfitted(MESSY, 3, device=cuda).fit(X, y)
    copy = pickle.loads(pickle.dumps(forest)).set_params(device="cpu")
    assert_same_bits(copy.predict_quantiles(X, 0.5), forest.predict_quantiles(X, 0.5))


@pytest.mark.gpu
@pytest.mark.parametrize("name", SETTINGS)
def test_a_large_table_on_the_device_gives_the_same_bits(name):
    import cupy as cp

    X, y, weights = rows_and_weights(30_001)
    expected = unfitted(MESSY, 40, **SETTINGS[name]).fit(X, y, weights)
    found = unfitted(MESSY, 40, device="cuda", **SETTINGS[name])
    found.fit(cp.asarray(X), cp.asarray(y), weights)
    assert_same_state(found, expected)
    quantiles = found.predict_quantiles(cp.asarray(X[:9000]), LEVELS).get()
    assert_same_bits(quantiles, expected.predict_quantiles(X[:9000], LEVELS))


@pytest.mark.parametrize("min_samples_leaf", [1, 5, 100])
def test_intervals_cover_what_they_promise_where_noise_is_low_and_high(min_samples_leaf):
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 5))
    y = X[:, 1] + rng.normal(2, 1, len(X)) * np.where(X[:, 0] > 0.5, 3, 0.5)
    forest = QuantileForestRegressor(min_samples_leaf=min_samples_leaf, random_state=0)
    forest.fit(X[:5000], y[:5000])
    X, y = X[5000:], y[5000:]
    for coverage in (0.5, 0.9):
        low, high = forest.predict_interval(X, coverage).T
        covered = (low <= y) & (y <= high)
        assert covered.mean() == pytest.approx(coverage, abs=0.02)
    assert min(covered[X[:, 0] > 0.5].mean(), covered[X[:, 0] <= 0.5].mean()) > 0.85


@pytest.mark.parametrize("n_trees", [20, 100])
def test_intervals_cover_where_all_trees_have_the_same_small_leaves(n_trees):
    rng = np.random.default_rng(0)
    X = rng.integers(1000, size=(8000, 1))
    y = X[:, 0] / 500 + rng.normal(size=8000)
    forest = QuantileForestRegressor(n_trees, random_state=0).fit(X[:3000], y[:3000])
    forest, X, y = pickle.loads(pickle.dumps(forest)), X[3000:], y[3000:]
    low, high = forest.predict_quantiles(X, [0, 1]).T
    assert np.mean((low <= y) & (y <= high)) < 0.8
    for coverage in (0.9, 0.98):
        low, high = forest.predict_interval(X, coverage).T
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.025)


def test_the_model_is_linear_in_rows_when_half_the_targets_are_zero():
    def bytes_per_row(n_rows):
        X, y = table(CASES["amounts"], n_rows)
        forest = QuantileForestRegressor(5, random_state=0).fit(X, np.where(X[:, 0] > 0, y, 0))
        return len(pickle.dumps(forest)) / n_rows

    assert bytes_per_row(16_000) <= bytes_per_row(2000) < 150


def test_the_mean_is_a_random_forests():
    X, y = table(CASES["amounts"], 100)
    kinds = QuantileForestRegressor, RandomForestRegressor
    assert_same_bits(*(kind(5, random_state=0).fit(X, y).predict(X) for kind in kinds))


def test_a_warm_start_needs_the_same_rows():
    X, y, _ = rows_and_weights(100)
    forest = unfitted(MESSY, 3, warm_start=True).fit(X, y).set_params(n_estimators=6)
    for other in (slice(1, None), slice(None, None, -1)):
        with pytest.raises(ValueError, match="the same rows, in the same order"):
            forest.fit(X[other], y[other])
    assert_same_state(forest.fit(X, y), unfitted(MESSY, 6).fit(X, y))


def test_a_coverage_out_of_reach_warns_and_gives_the_widest_interval(capsys):
    X, y, _ = rows_and_weights(50)
    forest = unfitted(MESSY, 10, verbose=1).fit(X, y)
    with pytest.warns(UserWarning, match="may cover less than 0.999"):
        assert_array_equal(forest.predict_interval(X, 0.999), [[y.min(), y.max()]] * 50)
    assert {"Calibrating:", "50/50"} <= set(capsys.readouterr().err.split())


def test_scikit_learns_checks_pass():
    check_estimator(
        QuantileForestRegressor(10), expected_failed_checks=BOOTSTRAP_FAILS, on_skip=None
    )


def test_bad_input_is_refused():
    X, y, _ = rows_and_weights(50)
    forest = unfitted(MESSY, 2, bootstrap=False)
    with pytest.raises(NotFittedError):
        forest.predict_interval(X)
    with pytest.raises(ValueError, match="has one output"):
        forest.fit(X, np.column_stack([y, y]))
    forest.fit(X, y)
    for quantiles in (90, [], [np.nan], [[0.5]], "median"):
        with pytest.raises(ValueError, match="from 0 to 1"):
            forest.predict_quantiles(X, quantiles)
    with pytest.raises(ValueError, match="between 0 and 1"):
        forest.predict_interval(X, 90)
    with pytest.raises(ValueError, match="bootstrap=True"):
        forest.predict_interval(X)

"""The arithmetic of the self-tuning forests, against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from gpuforest.engines.devices import cpu_engine, gpu_engine
from gpuforest.model.auto import links
from gpuforest.model.auto.curves import bare_curves, move_curves
from gpuforest.training.auto.additive import AdditiveSearch
from gpuforest.training.auto.goal import deal_folds, read_goals
from gpuforest.training.auto.matrices import invert, principal_axes
from gpuforest.training.auto.terms import CATEGORY, KINK, LINE, RANK, RARE, make_terms
from gpuforest.training.plan import make_plan
from gpuforest.training.settings import Settings, request_fit

CPU = cpu_engine(2)


@pytest.fixture
def engine(device):
    with CPU if device == "cpu" else gpu_engine(None) as engine:
        yield engine


def plan_of(X, y, criterion="squared_error", groups=None, **settings):
    settings = Settings(criterion=criterion, max_features=None, random_state=0, **settings)
    return make_plan(request_fit(settings, None, False), X, y, None, groups)


def test_the_series_agree_with_the_library():
    x = np.linspace(-699, 699, 10_001)
    assert_allclose(links.exp(x, np), np.exp(x), rtol=1e-12)
    assert_allclose(links.log(np.exp(x), np), x, atol=1e-12)
    scores = np.random.default_rng(0).normal(size=(7, 20)) * 300
    assert_allclose(links.to_means("softmax", scores, np), softmax(scores, 0), atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 7, 5), (2, 9, 600), (1, 1, 1)])
def test_a_product_adds_its_terms_in_order(engine, shape):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=shape[:2]), rng.normal(size=shape[:0:-1]).T
    expected = sum(left[:, k, None] * right[k] for k in range(shape[1]))
    found = engine.multiply(engine.adopt(left), engine.adopt(right))
    assert_array_equal(engine.to_host(found), expected)


def test_a_product_is_the_same_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    for shape in (40, 2000, 100), (4, 500, 3000):
        left, right = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
        assert_array_equal(CPU.multiply(left, right), cpu_engine(1).multiply(left, right))
        assert_allclose(CPU.multiply(left, right), left @ right, atol=1e-10)


def test_curves_interpolate_numbers_and_look_up_categories(engine):
    rng, knots = np.random.default_rng(0), np.array([-1.0, 0.0, 0.5, 2.0, 3.0])
    curves = bare_curves([2, 0], [False, True], [knots, np.zeros(3)])
    curves = curves._replace(values=rng.normal(size=(10, 2)))
    numbers = np.array([-5, -1, -0.25, 0, 1, 2.5, 3, 9, np.nan], np.float32)
    X = np.stack([np.resize(np.float32([0, 1, 2, np.nan]), 9), numbers, numbers], axis=1)
    on_numbers = np.transpose([np.interp(numbers, knots, one) for one in curves.values[1:6].T])
    on_numbers[-1] = curves.values[0]
    expected = on_numbers + curves.values[np.resize([7, 8, 9, 6], 9)]
    found = engine.interpolate(move_curves(curves, engine.adopt), engine.adopt(X))
    assert_allclose(engine.to_host(found), expected, atol=1e-14)


def test_inverses_and_axes_agree_with_lapack():
    X = np.random.default_rng(0).normal(size=(300, 75)) * np.r_[16, 8, 4, np.ones(72)]
    assert_allclose(invert(CPU, X.T @ X), np.linalg.inv(X.T @ X), atol=1e-12)
    axes = principal_axes(CPU, X.T @ X, X[:3].copy())
    assert_allclose(abs(axes @ np.linalg.eigh(X.T @ X)[1][:, :-4:-1]), np.eye(3), atol=1e-4)


def test_strongly_correlated_columns_can_be_inverted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 300))
    matrix = X.T @ X + 1e-3 * np.eye(300)
    assert_allclose(invert(CPU, matrix) @ matrix, np.eye(300), atol=1e-3)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_additive_fit_is_the_penalised_optimum(n_classes, monkeypatch):
    monkeypatch.setattr("gpuforest.training.auto.additive._TOLERANCE", 1e-12)
    monkeypatch.setattr("gpuforest.training.auto.additive._MOST_ITERATIONS", 200)
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(400, 2)), rng.integers(3, size=400), np.arange(400) % 40]
    y = X[:, 0] - abs(X[:, 1]) + X[:, 3] % 2 + rng.normal(size=400)
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    plan = plan_of(X, y, "gini" if n_classes else "squared_error", categorical_features=[2, 3])
    goal, folds = read_goals(plan, False)[0], deal_folds(plan, 1)
    terms = make_terms(CPU, X, plan.facts.schema.n_levels, goal.weights, len(goal.targets))
    fit = AdditiveSearch(CPU, terms, goal, folds, np.arange(400)).first_fit((1, 2, 0))

    design = np.c_[terms.by_row, np.eye(41)[X[:, 3].astype(int) + 1]]
    penalties = {LINE: 4, RANK: 8, KINK: 16, CATEGORY: 1, RARE: 1}
    scaled = design[:, 1:] / np.sqrt([penalties[kind] for kind in terms.kind[1:]])
    found = links.to_means(goal.loss.link, goal.constant + fit.factors[:, 0] @ design.T, np).T
    rows = folds.fold != 0
    if n_classes:
        peer = LogisticRegression(C=1 / goal.curvature, tol=1e-9, max_iter=999)
        expected = peer.fit(scaled[rows], y[rows]).predict_proba(scaled)[:, -found.shape[1] :]
    else:
        expected = Ridge().fit(scaled[rows], goal.targets.T[rows]).predict(scaled).reshape(-1, 1)
    assert_allclose(found, expected, atol=1e-3)


def test_folds_keep_groups_whole_and_share_out_each_class():
    X, y = np.arange(600.0)[:, None], np.arange(600) // 3 % 10 == 0
    folds = deal_folds(plan_of(X, y, "gini", groups=np.arange(600) // 3), 1)
    for dealt in folds.fold, folds.jury:
        assert (dealt.reshape(-1, 3) == dealt[::3, None]).all()
        assert_array_equal(np.bincount(dealt[y]), [12] * 5)

"""SHAP interactions and values against a background, by their definitions and the shap package."""

import copy
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from shap import TreeExplainer
from sklearn.base import is_classifier

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.engines import choice
from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.explain import shap, shap_model
from gpuforest.inputs import Table
from gpuforest.model.forest import SPLIT
from gpuforest.model.nodes import Tree
from tests.explain.test_shap import (
    CASES,
    chain,
    classes_of,
    explain,
    fit,
    make_data,
    mean_worths,
    shapley_values,
    side_by_side,
    use_small_pieces,
)

CALLS = {
    "tour": lambda model, X: model.shap_values(X[:40]),
    "forks": lambda model, X: model.shap_values(X[:3]),
    "pairs": lambda model, X: model.shap_interaction_values(X[:3]),
    "background": lambda model, X: model.shap_values(X[:3], background=X[10:20]),
    "start": lambda model, X: model.expected_value_,
}


def fit_case(case, device, n_rows=60, n_columns=5, **more):
    kind, target, parameters = CASES[case]
    X, y = make_data(n_rows, n_columns, missing=0.1)
    return fit(kind, X, target(y), device, categorical_features=[2], **parameters, **more), X


def votes(model, X):
    on_cpu = copy.copy(model).set_params(device="cpu")
    predicted = on_cpu.predict_proba(X) if is_classifier(model) else on_cpu.predict(X)
    return side_by_side(predicted).reshape(len(X), -1)


def shapley_interactions(worths):
    n = len(worths).bit_length() - 1
    values = np.zeros((n, n, worths.shape[1]))
    for known, (i, j) in itertools.product(range(2**n), itertools.permutations(range(n), 2)):
        one, other = 1 << i, 1 << j
        if not known & (one | other):
            with_other = worths[known | one | other] - worths[known | other]
            change = with_other - (worths[known | one] - worths[known])
            values[i, j] += change / (2 * (n - 1) * math.comb(n - 2, known.bit_count()))
    values[range(n), range(n)] = shapley_values(worths) - values.sum(axis=1)
    return values


def interventional_values(model, x, background):
    """Predict every mixture of the row with each background row."""
    is_known = (np.arange(2 ** len(x))[:, None] >> np.arange(len(x)) & 1).astype(bool)
    mixed = np.where(is_known[:, None], x, background).reshape(-1, len(x))
    return shapley_values(votes(model, mixed).reshape(len(is_known), len(background), -1).mean(1))


@pytest.mark.parametrize("case", CASES)
def test_interactions_are_those_of_the_definition(device, case):
    model, X = fit_case(case, device)
    forest, voting = model._model.host_forest(), model._model.facts.voting
    expected = np.array([shapley_interactions(mean_worths(forest, voting, x)) for x in X[:3]])
    found = side_by_side(model.shap_interaction_values(X[:3])).reshape(expected.shape)
    assert_allclose(found, expected, rtol=0, atol=1e-12)
    assert_array_equal(found, found.transpose(0, 2, 1, 3))


@pytest.mark.parametrize("case", CASES)
def test_values_against_a_background_are_those_of_the_definition(device, case):
    model, X = fit_case(case, device)
    expected = np.array([interventional_values(model, x, X[2:13]) for x in X[:3]])
    found = side_by_side(model.shap_values(X[:3], background=X[2:13]))
    assert_allclose(found.reshape(expected.shape), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("n_rows", "n_background"), [(1, 1), (9, 64), (300, 65), (3, 300)])
def test_any_numbers_of_rows_and_background_rows(n_rows, n_background):
    model, X = fit_case("outputs", "cpu", 600)
    found = model.shap_values(X[:n_rows], background=X[-n_background:])
    for i in {0, n_rows // 2, n_rows - 1}:
        expected = interventional_values(model, X[i], X[-n_background:])
        assert_allclose(found[i], expected, rtol=0, atol=1e-12)
    changes = votes(model, X[:n_rows]) - votes(model, X[-n_background:]).mean(axis=0)
    assert_allclose(found.sum(axis=1), changes, rtol=0, atol=1e-12)


@pytest.mark.parametrize("case", ["regression", "outputs", "two_classes"])
def test_values_and_shapes_are_the_shap_packages(case):
    kind, target, _ = CASES[case]
    X, y = make_data(400, 14, missing=0.05)
    X = X.astype(np.float32)
    model = fit(kind, X, target(y), "cpu", n_trees=2, max_features=3)
    expected = TreeExplainer(model.to_sklearn()).shap_interaction_values(X[:5])
    found = model.shap_interaction_values(X[:5])
    assert_allclose(found, expected, rtol=0, atol=1e-10, strict=True)
    # With a background shap works in float32, and sends missing values by its own rule.
    X = np.nan_to_num(X)
    expected = TreeExplainer(model.to_sklearn(), X[20:70]).shap_values(X[:5])
    found = model.shap_values(X[:5], background=X[20:70])
    assert_allclose(found, expected, rtol=0, atol=1e-6, strict=True)


def chain_against(forest, x, other):
    """Each leaf is a product of one condition per column, whose values have a closed form."""
    tree, values = Tree(forest, 0), np.zeros(len(x))
    for leaf in np.flatnonzero(forest.values).tolist():
        n = min(len(x) + 1 - leaf, len(x))
        goes_left = tree.left[:n] == [*range(1, n), tree.n_splits + leaf]
        own, others = (x[:n] <= 0) == goes_left, (other[:n] <= 0) == goes_left
        if (own | others).all() and (n_parting := int((own != others).sum())):
            orders = math.comb(n_parting, int((~others).sum()))
            shares = ~others / max((~others).sum(), 1) - ~own / max((~own).sum(), 1)
            values[:n] += forest.values[leaf, 0] * shares / orders
    return values


@pytest.mark.parametrize("n_splits", [7, 15, 23, 40, 64, 65, 200])
def test_a_background_with_any_number_of_columns_on_a_path(device, n_splits):
    forest = chain(n_splits)
    X = np.random.default_rng(0).random((10, n_splits)) - (1 - 1.5 / n_splits)
    expected = [np.mean([chain_against(forest, x, r) for r in X[4:]], axis=0) for x in X[:4]]
    found = explain(device, forest, X[:4], background=Table(X[4:]))[..., 0]
    assert np.abs(expected)[:, -n_splits // 4 :].max() > 0.01
    assert_allclose(found, expected, rtol=0, atol=1e-13)


def test_interactions_on_paths_that_need_several_passes(device):
    """Knowing a column, less not knowing it, is a game whose values are twice its interactions."""
    forest, n = chain(40), 40
    x = np.random.default_rng(0).random((1, n)) - 0.95
    found = explain(device, forest, x, pairs=True)[0, ..., 0]
    assert_allclose(found.sum(axis=1), explain("cpu", forest, x)[0, :, 0], rtol=0, atol=1e-13)
    # The root tests column 0, and has a leaf on its right.
    assert x[0, 0] <= 0
    weight = forest.leaf_weight
    rest = forest._replace(
        split_start=np.array([0, n - 1]),
        splits=forest.splits[1:],
        leaf_weight=weight[:-1],
        values=forest.values[:-1],
    )
    expected = explain("cpu", rest, x)[0, 1:, 0] * weight[-1] / weight.sum() / 2
    assert_allclose(found[0, 1:], expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("case", ["outputs", "weights", "smoothed"])
def test_the_engines_give_the_same_bits(cuda, case):
    model, X = fit_case(case, "cpu", *(() if case == "weights" else (400, 12)), n_trees=2)
    for call in CALLS.values():
        on_cpu, on_gpu = (call(model.set_params(device=one), X) for one in ("cpu", cuda))
        assert_array_equal(side_by_side(on_cpu), side_by_side(on_gpu))


@pytest.mark.parametrize("n_rows", [2, 33])
def test_the_engines_give_the_same_bits_on_long_paths(cuda, n_rows):
    forest, rng = chain(140), np.random.default_rng(0)
    forest.splits.view(SPLIT)[:, 0]["test"] = rng.integers(50, size=140)
    X = rng.random((n_rows, 50)) - 0.9
    assert_array_equal(explain("cpu", forest, X), explain(cuda, forest, X))


@pytest.mark.parametrize("asked", ["pairs", "background"])
def test_pieces_and_threads_change_nothing_and_progress_is_whole(
    device, asked, monkeypatch, capsys
):
    def call(model):
        if asked == "pairs":
            return side_by_side(model.shap_interaction_values(X[:20]))
        return side_by_side(model.shap_values(X[:20], background=X[20:29]))

    model, X = fit_case("labels", "cpu")
    expected = call(pickle.loads(pickle.dumps(model)))
    use_small_pieces(device, monkeypatch)
    monkeypatch.setattr(shap, "BACKGROUND_ROWS", 5)
    monkeypatch.setattr("gpuforest.engines.cpu.explain.shap_forks.THREAD_FORKS", 1)
    found = call(model.set_params(device=device, verbose=1, n_jobs=3))
    assert_allclose(found, expected, rtol=0, atol=1e-13)
    assert "20/20" in capsys.readouterr().err.split("\r")[-1]


def test_the_cpu_plans_once_if_it_has_room(monkeypatch):
    def count_plans(model):
        plans.clear()
        return [CALLS[name](model, X) for name in ("forks", "pairs", "background")], len(plans)

    plans, plan_forks = [], CpuEngine.plan_forks
    monkeypatch.setattr(CpuEngine, "plan_forks", lambda *a: plans.append(1) or plan_forks(*a))
    model, X = fit_case("regression", "cpu")
    size, (expected, n_plans) = len(pickle.dumps(model)), count_plans(model)
    assert (n_plans, count_plans(model)[1]) == (1, 0)
    assert len(pickle.dumps(model)) == size
    monkeypatch.setattr(shap, "UNCHECKED_BYTES", 0)
    monkeypatch.setattr(shap, "free_bytes", lambda: 1000)
    found, n_plans = count_plans(pickle.loads(pickle.dumps(model)))
    assert n_plans == 3
    for pair in zip(found, expected, strict=True):
        assert_array_equal(*pair)


def test_auto_leaves_one_row_to_the_cpus_plan_and_gives_many_to_the_gpu(cuda, monkeypatch):
    model, X = fit_case("regression", "auto", 2000, n_trees=20)
    monkeypatch.setattr(choice, "_auto_has_no_gpu", False)
    choice.ledger.started |= {"cpu", "gpu"}
    monkeypatch.setattr(shap_model, "_explain", lambda query, **_: query.engine.name)
    assert [model.shap_values(rows) for rows in (X[:1], X[:1].tolist(), X)] == [
        "cpu",
        "cpu",
        "cuda:0",
    ]


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_trees_with_no_split_give_zeros(device, kind):
    X = make_data(9)[0]
    model = fit(kind, X, np.zeros(9), device)
    assert not model.shap_interaction_values(X).any()
    assert not model.shap_values(X, background=X).any()


def test_the_background_is_any_table_that_predict_takes(device):
    X, y = make_data()
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array([*"abcdef"])[X[:, 2].astype(int)]})
    model = fit(RandomForestRegressor, frame, y, device)
    others = pd.DataFrame({"kind": ["b", "new", None], "size": [0.5, np.nan, 2.0]})
    found = model.shap_values(frame[:4], background=others)
    assert_allclose(found.sum(axis=1), votes(model, frame[:4])[:, 0] - votes(model, others).mean())
    assert_array_equal(model.shap_values(frame[:4], background=pl.from_pandas(others)), found)

    X[X < 0] = 0
    model = fit(RandomForestRegressor, X, y, device)
    found = model.shap_values(sparse.csr_array(X[:4]), background=sparse.csr_array(X[4:9]))
    assert_array_equal(found, model.shap_values(X[:4], background=X[4:9]))


def test_device_rows_give_device_values(cuda):
    import cupy as cp

    X, y = make_data()
    model = fit(RandomForestClassifier, X, classes_of(y, 3), "auto")
    for name in ("pairs", "background"):
        found = CALLS[name](model.set_params(device="auto"), cp.asarray(X))
        assert isinstance(found, cp.ndarray)
        assert_array_equal(found.get(), CALLS[name](model.set_params(device="cpu"), X))


@pytest.mark.parametrize(
    ("background", "cause"),
    [
        (np.zeros((0, 5)), "0 sample"),
        (np.zeros((3, 4)), "4 features"),
        (np.zeros(5), "Expected 2D"),
        (np.full((1, 5), np.inf), "infinity"),
        (100, "it is a int"),
    ],
)
def test_a_bad_background_is_named(background, cause):
    model, X = fit_case("regression", "cpu")
    with pytest.raises(ValueError, match=f"background must be a table.*{cause}"):
        model.shap_values(X, background=background)


def test_interactions_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr("gpuforest.runtime.memory.free_bytes", lambda: 2**26)
    X = np.random.default_rng(0).random((20, 1000))
    with pytest.raises(MemoryError, match=r"The explanation needs about 0\.15 GiB"):
        fit(RandomForestRegressor, X, X[:, 0], "cpu").shap_interaction_values(X)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["regression", "many_classes"])
def test_the_gpu_has_the_cpus_bits_on_large_trees(case):
    model, X = fit_case(case, "cpu", 20_000, 30, max_features=8)
    for call in [
        lambda: model.shap_interaction_values(X[:300]),
        lambda: model.shap_values(X[:600], background=X[-150:]),
    ]:
        expected = model.set_params(device="cpu") and call()
        assert_array_equal(model.set_params(device="cuda") and call(), expected)

"""What must hold for any forest, on seeded mixtures of parameters, data and containers."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import gpuforest
from gpuforest.engines.devices import cpu_engine
from gpuforest.engines.problem import FEW_LEVELS
from gpuforest.estimators.base import begin_fit
from gpuforest.inputs import read_rows
from gpuforest.model.forest import Forest, Shares
from gpuforest.model.visiting import Reader
from gpuforest.training.categories.as_grown import visit_as_grown
from gpuforest.training.plan import make_plan
from tests.estimators.problems import FOREST_NAMES

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

SEEDS = range(60)
# Each mixture costs the emulator a compilation. These two have categories and weights.
CUDA_SEEDS = [14, 28]
OPTIONS = {
    "max_depth": [1, 3, 10**12],
    "min_samples_split": [5, 0.3, 10**12],
    "min_samples_leaf": [2, np.uint8(7), 0.2],
    "min_weight_fraction_leaf": [0.05, 0.5],
    "min_impurity_decrease": [0.01],
    "max_features": [1, 0.5, "log2", None, 1000],
    "max_features_per_tree": [1, 0.6],
    "max_leaf_nodes": [2, np.int8(9)],
    "ccp_alpha": [0.01],
    "categorical_split": ["multiway"],
    "n_jobs": [1, np.uint8(3)],
}


class Case(NamedTuple):
    forest: Any
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None

    def fit(self, X: Any = None, **parameters: Any) -> Any:
        forest = clone(self.forest).set_params(**parameters)
        return forest.fit(self.X if X is None else X, self.y, self.weights)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_table(rng) -> np.ndarray:
    """Return values that float16 holds exactly, so that every container can."""
    n_rows = pick(rng, [1, 2, 7, 40, 40, 150, 150, 150, 1300])
    kinds = [
        lambda: rng.normal(size=n_rows).astype(np.float16),
        lambda: rng.integers(pick(rng, [2, 5, 30, 400]), size=n_rows),
        lambda: rng.integers(-9, 9, n_rows) * (rng.random(n_rows) < 0.2),
        lambda: np.full(n_rows, pick(rng, [0, 3, np.nan])),
    ]
    X = np.column_stack([pick(rng, kinds[:3] + kinds)() for _ in range(rng.integers(1, 7))])
    return np.where(rng.random(X.shape) < pick(rng, [0, 0, 0.2]), np.nan, X.astype(float))


def draw_parameters(rng, name: str, n_columns: int, may_constrain: bool) -> dict[str, Any]:
    chosen = {key: pick(rng, values) for key, values in OPTIONS.items() if rng.random() < 0.15}
    chosen["bootstrap"] = chosen["oob_score"] = rng.random() < 0.6
    if chosen["bootstrap"]:
        chosen["max_samples"] = pick(rng, [None, None, None, 1, 30, 3000])
    if not name.startswith("Extra"):
        chosen["max_candidates"] = pick(rng, ["auto", "auto", 2, 256])
    chosen["categorical_features"] = is_category = rng.random(n_columns) < pick(rng, [0, 0.5])
    if may_constrain and rng.random() < 0.3:
        chosen["monotonic_cst"] = rng.integers(-1, 2, n_columns) * ~is_category
    if name.endswith("Regressor"):
        return chosen | {"criterion": pick(rng, ["squared_error", "absolute_error", "poisson"])}
    votes = [{}, {"voting": "hard"}] + [{"leaf_smoothing": 0.5}] * ("monotonic_cst" not in chosen)
    chosen["class_weight"] = pick(rng, [None, None, "balanced", "balanced_subsample"])
    return chosen | pick(rng, votes) | {"criterion": pick(rng, ["gini", "entropy"])}


def draw_case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    name = pick(rng, [*FOREST_NAMES, "QuantileForestRegressor"])
    X = draw_table(rng)
    n_outputs = 1 if name.startswith("Quantile") else pick(rng, [1, 1, 1, 3])
    y = np.abs(np.nan_to_num(X[:, :1]) + rng.normal(size=(len(X), n_outputs)))
    if name.endswith("Classifier"):
        y = (3 * y).astype(int) % pick(rng, [1, 2, 2, 5, 40])
    else:
        y *= pick(rng, [1, 1, 1e-30, 1e15])
    weights = pick(rng, [None, None, rng.integers(3, size=len(X)), rng.lognormal(0, 3, len(X))])
    if weights is not None:
        weights[0] = 1
    may_constrain = n_outputs == 1 and (name.endswith("Regressor") or y.max() < 2)
    parameters = draw_parameters(rng, name, X.shape[1], may_constrain)
    n_trees = pick(rng, [1, 2, 5])
    forest = getattr(gpuforest, name)(n_trees, random_state=seed, device="cpu", **parameters)
    return Case(forest, X, y[:, 0] if n_outputs == 1 else y, weights)


def as_frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


CONTAINERS: dict[str, Callable[[np.ndarray], Any]] = {
    "Fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "backward big-endian": lambda X: X[::-1, ::-1].astype(">f8")[::-1, ::-1],
    "float16": lambda X: X.astype(np.float16),
    "masked": lambda X: np.ma.masked_array(np.nan_to_num(X, nan=7), np.isnan(X)),
    "lists with None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "pandas": as_frame,
    "nullable pandas": lambda X: as_frame(X).convert_dtypes(),
    "Polars": lambda X: pl.from_pandas(as_frame(X).convert_dtypes()),
    "Arrow": lambda X: pa.table(as_frame(X).convert_dtypes()),
    "CSR": sparse.csr_array,
    "COO": sparse.coo_matrix,
}


def votes(forest, X) -> np.ndarray:
    """Return the means or shares of all outputs, side by side."""
    return side_by_side(forest.predict_proba(X) if is_classifier(forest) else forest.predict(X), 1)


def side_by_side(result, n_axes: int) -> np.ndarray:
    whole = np.concatenate(result, axis=-1) if isinstance(result, list) else np.asarray(result)
    return whole.reshape(*whole.shape[:n_axes], -1)


def trees_of(forest) -> Forest:
    return forest._model.host_forest()


def assert_same_fit(one, other):
    arrays = [
        [*trees[:-1], *(trees.values if isinstance(trees.values, Shares) else [trees.values])]
        for trees in (trees_of(one), trees_of(other))
    ]
    for first, second in zip(*arrays, strict=True):
        assert_array_equal(first, second)
    if one.oob_score:
        assert_array_equal(one.oob_curve_, other.oob_curve_)


@pytest.fixture(scope="module", params=SEEDS)
def fitted(request) -> tuple[Case, Any]:
    case = draw_case(request.param)
    return case, case.fit()


def test_every_container_gives_the_same_forest(fitted):
    case, forest = fitted
    for name in np.random.default_rng(forest.random_state).choice(list(CONTAINERS), 4, False):
        X = CONTAINERS[name](case.X)
        assert_same_fit(case.fit(X), forest)
        assert_array_equal(forest.apply(X), forest.apply(case.X))


def test_training_rows_reach_the_leaves_that_counted_them(fitted):
    case, forest = fitted
    trees, facts = trees_of(forest), forest._model.facts
    rows, bags = Reader(cpu_engine(1), read_rows(case.X, facts.schema)), facts.all_bags[0]
    targets = make_plan(begin_fit(forest), case.X, case.y, case.weights).targets
    all_leaves = visit_as_grown(rows, targets, trees, bags, bags.trees).leaves
    if facts.schema.n_levels.max() <= FEW_LEVELS:  # no order by mean places a row by its fold
        assert_array_equal(all_leaves.T + np.diff(trees.split_start), forest.apply(case.X))
    for tree, drawn in enumerate(forest.estimators_samples_):
        counted = trees.leaf_rows[slice(*trees.leaf_start[tree : tree + 2])]
        leaves = all_leaves[tree, np.unique(drawn)]
        assert_array_equal(np.bincount(leaves, minlength=len(counted)), counted)
        assert counted.all()


def test_predictions_stay_among_the_targets(fitted):
    case, forest = fitted
    X = np.vstack([case.X, case.X[::-1] * 3 - 1, case.X[:1] * np.nan])
    found = votes(forest, X)
    assert_array_equal(votes(forest, X[-1:]), found[-1:])
    if is_classifier(forest):
        assert found.min() >= 0
        assert_allclose(found.sum(axis=1), forest.n_outputs_)
    else:
        assert (found >= case.y.min(axis=0) * (1 - 1e-12)).all()
        assert (found <= case.y.max(axis=0) * (1 + 1e-12)).all()
    if hasattr(forest, "predict_quantiles"):
        quantiles = forest.predict_quantiles(X, [0, 0.3, 0.5, 1])
        assert np.isin(quantiles, case.y).all() and (np.diff(quantiles) >= 0).all()


def test_constrained_columns_are_monotonic(fitted):
    case, forest = fitted
    signs = () if forest.monotonic_cst is None else forest.monotonic_cst
    for column in np.flatnonzero(signs):
        raised = case.X + 0.7 * (np.arange(len(signs)) == column)
        rise = votes(forest, raised)[:, -1] - votes(forest, case.X)[:, -1]
        assert (signs[column] * rise >= 0).all()


def test_pickling_and_a_warm_start_change_nothing(fitted):
    case, forest = fitted
    assert_array_equal(votes(pickle.loads(pickle.dumps(forest)), case.X), votes(forest, case.X))
    if len(forest) > 1:
        resumed = pickle.loads(pickle.dumps(case.fit(n_estimators=1, warm_start=True)))
        resumed.set_params(n_estimators=len(forest)).fit(case.X, case.y, case.weights)
        assert_same_fit(resumed, forest)


def test_explanations_add_up(fitted):
    case, forest = fitted
    X = case.X[:20]
    values = side_by_side(forest.shap_values(X), 2).sum(axis=1)
    total = values + side_by_side(forest.expected_value_, 0)
    scale = 1 if is_classifier(forest) else case.y.max()
    assert_allclose(total, votes(forest, X), rtol=0, atol=1e-9 * scale)
    assert round(forest.feature_importances_.sum(), 9) in (0, 1)
    nodes = forest.apply(X)
    assert_allclose(forest.proximity(X), (nodes[:, None] == nodes).mean(axis=2))


def test_out_of_bag_counts_match_the_draws(fitted):
    case, forest = fitted
    if forest.oob_score:
        drew = [np.isin(np.arange(len(case.X)), rows) for rows in forest.estimators_samples_]
        assert_array_equal(forest.oob_count_, len(forest) - np.sum(drew, axis=0))
        if not np.isnan(forest.oob_error_):
            found = forest.permutation_importance(case.X, case.y, n_repeats=np.int8(1), oob=True)
            assert found.importances.shape == (case.X.shape[1], 1)
            assert np.isfinite([found.error, *found.importances_mean]).all()


@pytest.mark.parametrize("seed", CUDA_SEEDS)
def test_the_gpu_gives_the_same_forest_from_host_and_device_rows(cuda, seed):
    import cupy

    case = draw_case(seed)
    expected = case.fit()
    for X in (sparse.csr_array(case.X), cupy.asarray(np.asfortranarray(case.X))):
        forest = case.fit(X, device=cuda)
        assert_same_fit(forest, expected)
        assert_array_equal(votes(forest, case.X), votes(expected, case.X))

"""Bad input gets a clear error before any work."""

import numpy as np
import pandas as pd
import pytest

import gpuforest
from gpuforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.engines.problem import MAX_CLASSES, MAX_COLUMNS, MAX_OUTPUTS, MAX_ROWS, MAX_TREES
from gpuforest.inputs.sources import arrays
from gpuforest.training import run as running
from gpuforest.training import targets
from tests.estimators.problems import FOREST_NAMES

X = np.arange(12.0).reshape(6, 2)
y = np.array([0, 1, 0, 1, 0, 1])
NULLABLE_TEXT = np.dtypes.StringDType(na_object=None)


@pytest.fixture(autouse=True)
def no_work(monkeypatch):
    monkeypatch.setattr(running, "grow_trees", lambda *_: pytest.fail("The fit began."))


def with_row_4(value, dtype=float):
    changed = y.astype(dtype)
    changed[4] = value
    return changed


@pytest.mark.parametrize("name", FOREST_NAMES)
def test_every_parameter_is_checked(name):
    Forest = getattr(gpuforest, name)
    for parameter in Forest().get_params():
        with pytest.raises(ValueError, match=f"'{parameter}' parameter"):
            Forest(**{parameter: object()}).fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_samples_split": 22.0}, "min_samples_split"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"n_estimators": MAX_TREES + 1}, r"n_estimators.*\[1, 1048576\]"),
        ({"leaf_smoothing": 1e308}, "leaf_smoothing"),
        ({"class_weight": {0: [1, 2], 1: [1, 2]}}, "must give each class a number"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"max_candidates": 1}, "max_candidates"),
        ({"max_candidates": 257}, "max_candidates"),
        ({"device": "gpu"}, "'cuda' or 'cuda:N'"),
        ({"device": "cuda:-1"}, "'cuda' or 'cuda:N'"),
        ({"leaf_smoothing": np.inf}, "leaf_smoothing"),
        ({"leaf_smoothing": 1, "voting": "hard"}, "cannot change a hard vote"),
        ({"leaf_smoothing": 1, "monotonic_cst": [1, 0]}, "would break monotonic_cst"),
        ({"max_samples": 2**30 + 1}, "max_samples.*limit"),
        ({"max_samples": 1e308}, "max_samples.*limit"),
        ({"monotonic_cst": [1]}, "monotonic_cst has shape"),
        ({"monotonic_cst": [1, 0.5]}, "-1, 0 or 1"),
        ({"monotonic_cst": [1, 0], "categorical_features": [0]}, "constrains column 0"),
        ({"class_weight": {0: -1}}, "class_weight gives row 0 a weight of -1"),
        ({"class_weight": {0: 0, 1: 0}}, "class_weight gives every row a weight of zero"),
        ({"class_weight": {"0": 2, 1: 1}}, r"The classes, \[0\], are not in class_weight"),
        ({"class_weight": [{0: 1}, {0: 1}]}, "one dict per output"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**parameters).fit(X, y)


@pytest.mark.parametrize(
    ("forest", "target", "message"),
    [
        (ExtraTreesRegressor(max_candidates=8), y, "one cut per column"),
        (RandomForestRegressor(monotonic_cst=[1, 0]), X, "multiple outputs"),
        (RandomForestClassifier(monotonic_cst=[1, 0]), with_row_4(2), "multiclass"),
        (RandomForestRegressor(), with_row_4(np.nan), "y contains NaN in row 4"),
        (RandomForestRegressor(), with_row_4(-np.inf), "y contains infinity in row 4"),
        (RandomForestRegressor(), with_row_4(2e150), r"y contains 2e\+150 in row 4"),
        (RandomForestRegressor(), list("abcdef"), "needs a number in every row of y"),
        (RandomForestRegressor(), y.astype("datetime64[D]"), "Convert them to numbers"),
        (RandomForestRegressor(), [10**400] * 6, "needs a number in every row of y"),
        (RandomForestRegressor(), np.ma.masked_equal(with_row_4(9), 9), "y is masked in row 4"),
        (RandomForestClassifier(), np.ma.masked_equal(with_row_4(9), 9), "y is masked in row 4"),
        (RandomForestClassifier(), with_row_4("NaT", "datetime64[D]"), "NaT in row 4"),
        (RandomForestClassifier(), np.array(["a", None] * 3, NULLABLE_TEXT), "none missing"),
        (RandomForestClassifier(), pd.Series([[0], [0, 1]] * 3), "y holds list"),
        (RandomForestRegressor(), y[:5], "X has 6 rows and y has 5"),
        (RandomForestRegressor(), np.zeros((6, 2, 2)), "y must have shape"),
        (RandomForestRegressor(), np.zeros((6, MAX_OUTPUTS + 1)), "outputs, and the limit"),
        (RandomForestClassifier(), np.arange(MAX_CLASSES + 1), "classes, and the limit"),
        (RandomForestClassifier(), with_row_4(0.5), "continuous.*use a regressor"),
        (RandomForestClassifier(), with_row_4(np.nan), "y contains NaN in row 4"),
        (RandomForestClassifier(), with_row_4(np.inf), "y contains infinity in row 4"),
        (RandomForestClassifier(), with_row_4("a", object), "y holds int, str"),
        (RandomForestClassifier(), [*"abab", None, "b"], "none missing"),
        (RandomForestClassifier(), [*"abab", np.nan, "b"], "none missing"),
        (RandomForestClassifier(), pd.Series([*"abab", None, "b"]), "none missing"),
        (RandomForestClassifier(), pd.array([0, 1, 0, 1, None, 1]), "NaN in row 4"),
    ],
)
def test_bad_targets_are_named(forest, target, message):
    with pytest.raises(ValueError, match=message):
        forest.fit(X, target)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (with_row_4(-1), "sample_weight gives row 4 a weight of -1"),
        (with_row_4(np.nan), "sample_weight gives row 4 a weight of nan"),
        (with_row_4(1e-200), "sample_weight gives row 4 a weight of 1e-200"),
        (np.zeros(6), "sample_weight gives every row a weight of zero"),
        (np.ones(5), r"sample_weight has shape \(5,\)"),
        (list("abcdef"), "sample_weight must hold numbers"),
        (y + 1j, "sample_weight must hold numbers"),
        ([10**400] * 6, "sample_weight must hold numbers"),
        (np.ma.masked_equal(with_row_4(9), 9), "sample_weight is masked in row 4"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor().fit(X, y, weights)


def test_too_many_rows_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr(targets, "_number_labels", lambda *_: pytest.fail("y was read."))
    rows = np.broadcast_to(1, (MAX_ROWS + 1, 1))
    with pytest.raises(ValueError, match="rows, and the limit is 1,073,741,824"):
        RandomForestClassifier().fit(rows, rows[:, 0])


def test_too_many_columns_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr(arrays, "exact_float", lambda *_: pytest.fail("X was read."))
    with pytest.raises(ValueError, match="16,777,216 columns"):
        RandomForestClassifier().fit(np.broadcast_to(1, (6, MAX_COLUMNS + 1)), y)


def test_infinity_in_a_column_is_named(device):
    table = pd.DataFrame({"age": X[:, 0], "income": with_row_4(np.inf)})
    with pytest.raises(ValueError, match="'income' holds infinity in row 4"):
        RandomForestRegressor(device=device).fit(table, y)


@pytest.mark.parametrize(
    ("Forest", "value", "message"),
    [
        (RandomForestRegressor, np.nan, "NaN in row 4"),
        (RandomForestRegressor, np.inf, "infinity in row 4"),
        (RandomForestClassifier, np.nan, "NaN in row 4"),
        (RandomForestClassifier, 0.5, "continuous"),
    ],
)
def test_bad_targets_on_the_gpu_are_named(cuda, Forest, value, message):
    import cupy

    with pytest.raises(ValueError, match=message):
        Forest().fit(cupy.asarray(X), cupy.asarray(with_row_4(value)))


def test_labels_that_numpy_would_merge_are_refused():
    with pytest.raises(ValueError, match="No one 64-bit type"):
        RandomForestClassifier(1).fit([[0], [1], [2]], [-1, 2**63, 2**63 + 1])

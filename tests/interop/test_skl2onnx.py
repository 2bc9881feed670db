"""Forests and their pipelines, converted by skl2onnx and run by onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingRegressor, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, RobustScaler, StandardScaler

from gpuforest import (
    ExportError,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    OOBFeatureSelector,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.export.cases import every_case, fitted, new_rows, votes

pytestmark = pytest.mark.skl2onnx
PLAIN = {"zipmap": False}


def convert(model, X, **options):
    import skl2onnx

    return skl2onnx.to_onnx(model, X[:1], **options)


def run(model, X, **options):
    converted = convert(model, X, **options)
    onnx.checker.check_model(converted, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(converted.SerializeToString(), settings)
    is_frame = isinstance(X, pd.DataFrame)
    return session.run(None, {name: X[[name]].to_numpy() for name in X} if is_frame else {"X": X})


def numbers(n_columns=4):
    X = np.random.default_rng(0).normal(size=(200, n_columns)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] ** 2


@every_case
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_forest_gives_its_votes(case, dtype):
    forest, X = fitted(case, plain=True), new_rows(plain=True).astype(dtype)
    expected = votes(forest, X)
    if not hasattr(forest, "classes_"):
        (found,) = run(forest, X.to_numpy())
        assert found.dtype == dtype
        assert_allclose(found, np.hstack(expected), rtol=2e-7)
        return
    labels, shares = run(forest, X.to_numpy(), options=PLAIN)
    assert_array_equal(labels, forest.predict(X))
    for found, ours in zip(shares if shares.ndim == 3 else [shares], expected, strict=True):
        assert_allclose(found[:, : ours.shape[1]], ours, rtol=2e-7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", ["classes", "mixed_leaves", "smoothed"])
def test_a_classifier_gives_a_dict_per_row_by_default(case, dtype):
    forest, X = fitted(case, plain=True), new_rows(plain=True).astype(dtype)
    labels, rows = run(make_pipeline(forest), X.to_numpy())
    assert_array_equal(labels, forest.predict(X))
    assert_allclose(pd.DataFrame(rows)[[*np.unique(labels)]], forest.predict_proba(X), rtol=2e-7)


@pytest.mark.parametrize("start", [20180131.0, 2**40])
def test_thresholds_finer_than_float32_are_kept(start):
    X = start + np.arange(4)[:, None]
    forest = RandomForestRegressor(1, bootstrap=False).fit(X, [0, 1, 2, 3])
    assert_array_equal(run(forest, X)[0][:, 0], [0, 1, 2, 3])
    rounded = X.astype(np.float32)
    assert_array_equal(run(forest, rounded)[0][:, 0], forest.predict(rounded))


def test_a_pipeline_that_encodes_scales_and_weighs():
    X, y = numbers(2)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(town=np.array(["x", "y", "z"] * 67)[:200])
    X["town"] = X["town"].astype(object)
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["town"]))
    forest = RandomForestClassifier(10, random_state=0)
    pipeline = make_pipeline(columns, forest)
    y = np.where(y + (X["town"] == "x") > 1, "high", "low")
    pipeline.fit(X, y, randomforestclassifier__sample_weight=np.arange(200) % 3)
    labels, shares = run(pipeline, X, options={id(forest): PLAIN}, target_opset=12)
    assert_array_equal(labels, pipeline.predict(X))
    assert_allclose(shares, pipeline.predict_proba(X), rtol=2e-7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "scaler",
    [
        MaxAbsScaler(),
        RobustScaler(),
        # In 1.6 it scales float32 by float64 constants, which ONNX rounds.
        pytest.param(StandardScaler(), marks=pytest.mark.since("scikit-learn", "1.9")),
    ],
)
def test_scaled_values_that_lie_on_a_threshold_keep_their_side(scaler, dtype):
    X = np.random.default_rng(0).integers(60, size=(600, 3)).astype(dtype)
    pipeline = make_pipeline(scaler, RandomForestRegressor(10, random_state=0))
    pipeline.fit(X[:200], X[:200].sum(axis=1))
    assert_allclose(run(pipeline, X)[0][:, 0], pipeline.predict(X), rtol=2e-7)


@pytest.mark.parametrize("n_kept", [1, 2])
def test_a_pipeline_that_selects_features(n_kept):
    X, y = numbers()
    forest = RandomForestRegressor(30, random_state=0)
    pipeline = make_pipeline(
        OOBFeatureSelector(forest, min_features_to_select=n_kept, tolerance=99), forest
    )
    pipeline.fit(X, y + 3 * X[:, 0])
    assert pipeline[0].get_support().sum() == n_kept
    assert_allclose(run(pipeline, X)[0][:, 0], pipeline.predict(X), rtol=2e-7)


def test_forests_inside_other_estimators():
    X, y = numbers()
    one, other = RandomForestClassifier(3, random_state=0), ExtraTreesClassifier(3, random_state=0)
    for model in (
        CalibratedClassifierCV(one, cv=2),
        GridSearchCV(one, {"max_depth": [2, 4]}, cv=2),
        VotingClassifier([("one", one), ("other", other)], voting="soft", flatten_transform=False),
    ):
        shares = run(model.fit(X, 1 * (y > 1)), X, options=PLAIN)[1]
        assert_allclose(shares, model.predict_proba(X), atol=1e-6)
    forests = [("one", RandomForestRegressor(3)), ("other", ExtraTreesRegressor(3))]
    stack = StackingRegressor(forests, cv=2).fit(X, y)
    assert_allclose(run(stack, X)[0][:, 0], stack.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("column", "cause"), [("colour", "categories"), ("day", "dates"), ("key", "more digits")]
)
def test_features_that_skl2onnx_would_misread_are_refused(column, cause):
    X = new_rows()[["size", column]]
    forest = RandomForestRegressor(1).fit(X, np.arange(len(X)))
    with pytest.raises(ExportError, match=f"Column '{column}' .*{cause}.*to_onnx"):
        run(forest, np.zeros((1, 2)))


def test_other_mistakes_name_the_way_out(monkeypatch):
    X = new_rows(plain=True).to_numpy()
    with pytest.raises(ExportError, match="'zipmap': False"):
        run(fitted("two_outputs", plain=True), X)
    with pytest.raises(ValueError, match="2 features, not 3"):
        run(fitted("amounts", plain=True), X[:, :2])
    with pytest.raises(ExportError, match="strings and int64"):
        run(RandomForestClassifier(1).fit(X[:2], np.array([0, 2**63], np.uint64)), X, options=PLAIN)
    with pytest.raises(ExportError, match=r"float32 cannot add.*to_onnx"):
        run(RandomForestRegressor(1).fit(X[:2], [1e100, 2e100]), X)
    forest = fitted("two_amounts", plain=True)
    size = convert(forest, X).ByteSize()
    monkeypatch.setattr("gpuforest.export.onnx_trees.MOST_BYTES", size)
    with pytest.raises(ExportError, match="2 GiB"):
        run(forest, X)

"""The forests inside scikit-learn's pipelines, searches and inspection tools."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.inspection import partial_dependence
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gpuforest import RandomForestClassifier, RandomForestRegressor
from tests.estimators.problems import amounts, classes


@pytest.mark.parametrize("routing", [False, True])
def test_pipeline_passes_rows_and_weights(routing):
    X, y = amounts(100)
    weights = np.arange(100) % 3
    forest = RandomForestRegressor(5, random_state=0)
    expected = forest.fit(-X, y, weights).predict(-X)
    with sklearn.config_context(enable_metadata_routing=routing):
        name = "sample_weight" if routing else "randomforestregressor__sample_weight"
        forest = forest.set_fit_request(sample_weight=True) if routing else forest
        pipeline = make_pipeline(FunctionTransformer(np.negative), sklearn.clone(forest))
        assert_array_equal(pipeline.fit(X, y, **{name: weights}).predict(X), expected)


def test_grid_search_finds_the_better_depth():
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(10, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, 6]}, cv=3)
    assert search.fit(*amounts(300)).best_params_ == {"randomforestregressor__max_depth": 6}
    assert "max_depth" in search._repr_html_()


def test_calibration_mends_overconfident_votes():
    X, y = classes(2000)
    forest = RandomForestClassifier(3, random_state=0).fit(X[:1000], y[:1000])
    calibrated = CalibratedClassifierCV(forest, cv=3).fit(X[:1000], y[:1000])
    raw, mended = (log_loss(y[1000:], m.predict_proba(X[1000:])) for m in (forest, calibrated))
    assert mended < raw / 2


def test_rfe_keeps_the_useful_columns():
    selector = RFE(RandomForestRegressor(10, random_state=0), n_features_to_select=2)
    assert_array_equal(selector.fit(*amounts(300, n_columns=6)).get_support(indices=True), [0, 1])


@pytest.mark.since("scikit-learn", "1.7")  # which has custom_values
def test_partial_dependence_finds_the_effects():
    X, y = amounts(2000)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "up", "down")})
    forest = RandomForestRegressor(10, random_state=0).fit(table, y + 3 * (X[:, 2] > 0))
    slope = partial_dependence(forest, table, ["a"], custom_values={"a": [-1.0, 0.0, 1.0]})
    assert_allclose(np.diff(slope.average[0]), 2, atol=0.3)
    step = partial_dependence(forest, table, ["kind"], categorical_features=["kind"])
    assert_allclose(np.diff(step.average[0]), 3, atol=0.3)

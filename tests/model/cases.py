"""Small fitted forests of every kind, and scikit-learn's view of their trees."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags

from gpuforest import RandomForestClassifier, RandomForestRegressor

KINDS = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]
every_kind = pytest.mark.parametrize("criterion", KINDS)
every_width = pytest.mark.parametrize("n_outputs", [1, 2])


def make_data(criterion, n_outputs=1, n_rows=300, missing=0.1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32)
    signal = X[:, :n_outputs] + X[:, 2:3] * X[:, 3:4] + rng.normal(size=(n_rows, n_outputs))
    X[rng.random(X.shape) < missing] = np.nan
    if criterion in ("gini", "entropy"):
        y = np.digitize(signal, [-2, -1, 0, 0.5, 1, 2]) // (1 + np.arange(n_outputs))
    else:
        y = np.exp(signal / 2) * (signal > -1) if criterion == "poisson" else signal
    return X, y[:, 0] if n_outputs == 1 else y


def data_for_sklearn(criterion, n_outputs):
    """Older versions of scikit-learn's trees refuse missing values under absolute error."""
    is_refused = criterion == "absolute_error" and not (
        get_tags(DecisionTreeRegressor(criterion=criterion)).input_tags.allow_nan
    )
    return make_data(criterion, n_outputs, missing=0 if is_refused else 0.1)


def make_forest(criterion, n_estimators=3, **params):
    is_classifier = criterion in ("gini", "entropy")
    kind = RandomForestClassifier if is_classifier else RandomForestRegressor
    params = {"random_state": 0, "device": "cpu", "n_jobs": 1} | params
    return kind(n_estimators, criterion=criterion, **params)


def outputs(model, X):
    """Return the means, or the class shares of all outputs side by side."""
    if not hasattr(model, "predict_proba"):
        return model.predict(X).reshape(X.shape[0], -1)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares

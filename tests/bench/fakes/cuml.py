"""Stands in for cuML, to show how the benchmark calls it. Without a pool it errs on every row."""

import sys
import time

import rmm

__version__ = "fake"


class RandomForestClassifier:
    def __init__(self, n_estimators, max_depth, n_streams, random_state):
        assert "gpuforest" not in sys.modules and "numba" not in sys.modules
        self.n_estimators = n_estimators

    def fit(self, X, y):
        assert X.flags.f_contiguous and len(X) == len(y)
        time.sleep(0 if rmm.has_pool else 0.2)
        self.as_nvforest()
        return self

    def as_nvforest(self):
        time.sleep(0.1)

    def predict(self, X):
        return X[:, 0] * 0 - (not rmm.has_pool)

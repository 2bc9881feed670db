"""The adapters run whichever is imported first, and gpuforest imports none of their libraries."""

import subprocess
import sys

import pytest

ALONE = """
import sys, gpuforest
assert not {"shap", "skl2onnx", "onnx", "numba", "sklearn.ensemble"} & set(sys.modules)
"""
USE = """
import numpy as np, shap, skl2onnx, gpuforest
from sklearn.ensemble._forest import BaseForest

X = np.array([[0.0], [1.0]], np.float32)
forest = gpuforest.RandomForestRegressor(1, bootstrap=False).fit(X, [0, 2])
assert shap.Explainer(forest)(X).values.round(9).tolist() == [[-1], [1]]
assert skl2onnx.to_onnx(forest, X).graph.node
assert isinstance(forest, BaseForest)
"""


@pytest.mark.skl2onnx
@pytest.mark.parametrize("first", [ALONE, ""], ids=["gpuforest_first", "gpuforest_last"])
def test_either_order_of_imports(first):
    subprocess.run([sys.executable, "-c", first + USE], check=True)

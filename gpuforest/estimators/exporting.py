"""The methods that hand a fitted forest to other libraries.

The exports are imported when called, since they load Numba.
"""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from gpuforest.engines.devices import cpu_engine, to_host
from gpuforest.estimators.fitting import Fitting
from gpuforest.export.sklearn_forest import convert_forest
from gpuforest.inputs import read_rows


class Exporting(Fitting):
    _sklearn_name: ClassVar[str]

    def to_sklearn(self, *, exact: bool = True) -> BaseEstimator:
        """Return scikit-learn's forest of the same name, with these trees and predictions.

        exact: refuse if rounding a row to float32, as scikit-learn does, could change its path.
        """
        return convert_forest(self, self._fitted_model(), self._sklearn_name, exact)

    def to_treelite(self, *, dtype: Any = "float64", exact: bool = True) -> Any:
        """Return a `treelite.Model` with the same predictions. It reads `encode(X)`.

        dtype: "float64" or "float32", for its input, thresholds and leaves.
        exact: refuse float32 if rounding a row to it could change the row's path.
        """
        from gpuforest.export.treelite_model import to_treelite

        return to_treelite(self._fitted_model(), dtype, exact)

    def to_onnx(self, *, dtype: Any = "float64", exact: bool = True) -> Any:
        """Return an `onnx.ModelProto` with the same predictions. Its input X is `encode(X)`.

        Its outputs are `prediction`, or `label` and `probabilities`. The arguments are those of
        `to_treelite`.
        """
        from gpuforest.export.onnx_model import to_onnx

        return to_onnx(self._fitted_model(), dtype, exact)

    def encode(self, X: Any) -> np.ndarray:
        """Return the numbers that an exported model reads: float64 (n_rows, n_columns).

        Columns are in the order of the fit. Missing values and unknown labels are NaN.
        """
        from gpuforest.export.columns import exported_schema

        rows = read_rows(to_host(X), exported_schema(self._fitted_model().facts.schema))
        encoded = np.empty(rows.shape)
        for block, numbers in rows.blocks(cpu_engine(1)):
            encoded[block] = numbers
        return encoded

"""`load`: from a model file to a fitted estimator."""

import os
import warnings
from typing import Any

from gpuforest.estimators.attributes import model_attributes
from gpuforest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from gpuforest.estimators.quantile_forest import QuantileForestRegressor
from gpuforest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
from gpuforest.storage.container import FilePath
from gpuforest.storage.model_file import read_model

_KINDS: dict[str, Any] = {
    "RandomForestClassifier": RandomForestClassifier,
    "ExtraTreesClassifier": ExtraTreesClassifier,
    "RandomForestRegressor": RandomForestRegressor,
    "ExtraTreesRegressor": ExtraTreesRegressor,
    "QuantileForestRegressor": QuantileForestRegressor,
}


def load(path: FilePath) -> Any:
    """Return the fitted forest that `save` wrote. Nothing in the file is run as code.

    Raises `gpuforest.ModelFileError` if the file is no model, is damaged, or has a newer format.
    """
    saved = read_model(os.fsdecode(path))
    estimator = _KINDS[saved.estimator]()
    known = dict(vars(estimator))  # get_params() alone takes longer than reading a small file
    if unknown := sorted(saved.parameters.keys() - known.keys()):
        warnings.warn(f"This release has no parameters {unknown}, and ignores them.", stacklevel=2)
    state = {name: saved.parameters.get(name, default) for name, default in known.items()}
    vars(estimator).update(state | model_attributes(saved.model) | saved.results)
    return estimator

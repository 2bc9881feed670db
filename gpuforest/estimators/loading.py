"""`load`: from a model file to a fitted estimator."""

import os
from typing import Any

from gpuforest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from gpuforest.estimators.common.attributes import model_attributes
from gpuforest.estimators.quantile_forest import QuantileForestRegressor
from gpuforest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
from gpuforest.runtime.caller import warn_caller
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
    """Return the fitted forest that `save` wrote.

    Nothing in the file is run as code, and no GPU is needed.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    estimator
        A forest of the class that was saved, which predicts the same bits.

    Raises
    ------
    ModelFileError
        If the file is not a model, is damaged, or has a newer format.

    Examples
    --------
    >>> import gpuforest
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> gpuforest.RandomForestClassifier(10, random_state=0).fit(X, y).save("forest.gpf")
    >>> gpuforest.load("forest.gpf").predict([[0], [3]])
    array([0, 1])
    """
    saved = read_model(os.fsdecode(path))
    estimator = _KINDS[saved.estimator]()
    known = dict(vars(estimator))  # get_params() alone takes longer than reading a small file
    if unknown := sorted(saved.parameters.keys() - known.keys()):
        warn_caller(f"This release has no parameters {unknown}, and ignores them.")
    state = {name: saved.parameters.get(name, default) for name, default in known.items()}
    vars(estimator).update(state | model_attributes(saved.model) | saved.results)
    return estimator

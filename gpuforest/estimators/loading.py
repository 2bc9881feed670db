"""`load`: from a model file to a fitted estimator."""

import os
from typing import Any

from gpuforest.estimators.common.saving import read_estimator
from gpuforest.storage.container import FilePath
from gpuforest.storage.fields import reading


def load(path: FilePath) -> Any:
    """Return the fitted estimator that `save` wrote.

    Nothing in the file is run as code, and no GPU is needed.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    estimator
        An estimator of the class that was saved, which predicts the same bits.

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
    with reading(os.fsdecode(path)) as fields:
        return read_estimator(fields)

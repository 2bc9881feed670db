"""Predictions as lazy Dask collections, one task for each block of rows."""

import math
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from sklearn.base import clone, is_classifier

from gpuforest.dask.fitting import check_forest
from gpuforest.dask.graphs import empty_like
from gpuforest.dask.parts import check_collection, shape_of, take_each, whole_rows
from gpuforest.engines.devices import to_host
from gpuforest.inputs import read_rows
from gpuforest.inputs.reading import open_source
from gpuforest.model.fitted import Facts
from gpuforest.model.honest.fitted import HonestModel
from gpuforest.runtime.threads import even_runs

# The most of a table in memory for each task. A task has one thread, so there must be several.
BLOCK_ROWS, BLOCK_CELLS = 2**15, 2**24


def predict(model: Any, X: Any) -> Any:
    """Return `model.predict(X)` as a lazy Dask collection.

    Parameters
    ----------
    model : estimator
        A fitted gpuforest forest. It need not have been fitted with Dask.
    X : Dask array, Dask frame or table of shape (n_samples, n_features)
        The samples. Each partition is one task.

    Returns
    -------
    Dask series, frame or array
        A Dask frame gives a series named "prediction" with the index of `X`, or a frame with a
        column per output. Any other `X` gives a Dask array.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.datasets import load_iris
    >>> import gpuforest.dask
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = gpuforest.RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> lazy = gpuforest.dask.predict(forest, dd.from_pandas(X, npartitions=3))
    >>> lazy.compute()[[0, 50, 100]].tolist()
    [0, 1, 2]
    """
    check_forest(model)
    facts = _facts_of(model)
    dtype = np.result_type(*facts.classes) if facts.classes else np.dtype(np.float64)
    width = (facts.n_outputs,) if facts.n_outputs > 1 else ()
    return _lazily(_Predictor(model, "predict", width, dtype), X)


def predict_proba(model: Any, X: Any) -> Any:
    """Return `model.predict_proba(X)` as a lazy Dask collection.

    Parameters
    ----------
    model : estimator
        A fitted gpuforest classifier. It need not have been fitted with Dask.
    X : Dask array, Dask frame or table of shape (n_samples, n_features)
        The samples. Each partition is one task.

    Returns
    -------
    Dask frame or array, or a list of them
        A Dask frame gives a frame with the index of `X` and a column per class. Any other `X` gives
        a Dask array. Several outputs give a list, with one collection for each.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from sklearn.datasets import load_iris
    >>> import gpuforest.dask
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = gpuforest.RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> lazy = gpuforest.dask.predict_proba(forest, dd.from_pandas(X, npartitions=3))
    >>> lazy.compute().shape
    (150, 3)
    """
    check_forest(model)
    if not is_classifier(model):
        raise TypeError(f"A {type(model).__name__} has no classes. Call gpuforest.dask.predict.")
    facts = _facts_of(model)
    width = (sum(facts.voting.n_classes),)
    shares = _lazily(_Predictor(model, "predict_proba", width, np.dtype(np.float64)), X)
    outputs = []
    for classes, place in zip(facts.classes, facts.voting.class_ranges, strict=True):
        if isinstance(shares, da.Array):
            outputs.append(shares[:, place])
        else:
            names = dict(enumerate(classes.tolist(), place.start))
            outputs.append(shares[list(names)].map_partitions(_rename, names))
    return outputs if len(outputs) > 1 else outputs[0]


class _Predictor:
    """One method of a forest as it is now, without the attributes that have a value per row."""

    def __init__(self, model: Any, method: str, width: tuple[int, ...], dtype: np.dtype) -> None:
        self.estimator = clone(model)
        self.estimator.verbose = 0
        self.estimator._adopt(model._fitted_model(), {"device_": model.device_})
        self.method = method
        self.empty = np.empty((0, *width), dtype)

    def array(self, X: Any) -> np.ndarray:
        if not shape_of(X)[0]:
            return self.empty
        result = getattr(self.estimator, self.method)(X)
        if isinstance(result, list):
            return np.hstack([to_host(one) for one in result])
        return to_host(result)

    def frame(self, X: pd.DataFrame) -> pd.Series | pd.DataFrame:
        values, classes = self.array(X), _facts_of(self.estimator).classes
        # pandas cannot infer this of an empty block, and Dask cannot write objects to Parquet.
        is_text = values.dtype.kind in "OU" and all(one.dtype.kind in "OU" for one in classes)
        dtype = "str" if is_text else None
        if values.ndim == 1:
            return pd.Series(values, X.index, dtype, "prediction")
        return pd.DataFrame(values, X.index, dtype=dtype)


def _facts_of(forest: Any) -> Facts:
    model = forest._fitted_model()
    # An honest forest predicts one number from all the moments in its leaves.
    return (
        model.trees.facts._replace(n_outputs=1) if isinstance(model, HonestModel) else model.facts
    )


def _lazily(predictor: _Predictor, X: Any) -> Any:
    check_collection(X)
    # One key in the graph, so that a worker fetches the forest once for all its blocks.
    held = dask.delayed(predictor, traverse=False, pure=False)
    schema, empty = _facts_of(predictor.estimator).schema, predictor.empty
    if isinstance(X, dd.DataFrame):
        read_rows(pd.DataFrame(np.nan, [0], X.columns), schema)  # wrong columns fail now
        return X.map_partitions(_predict_frame, held, meta=predictor.frame(empty_like(X)))
    if not isinstance(X, da.Array):
        return _from_memory(X, held, empty)
    read_rows(np.full((1, *X.shape[1:]), np.nan), schema)
    axes, width = ("i", {}) if empty.ndim == 1 else ("ik", {"k": empty.shape[1]})
    return da.blockwise(
        _predict_array, axes, whole_rows(X), "ij", held, None, new_axes=width, meta=empty
    )


def _from_memory(X: Any, held: Delayed, empty: np.ndarray) -> da.Array:
    n_rows, n_columns = open_source(X, None).shape
    most_rows = max(min(BLOCK_ROWS, BLOCK_CELLS // n_columns), 1)
    runs = even_runs(range(n_rows), math.ceil(n_rows / most_rows))
    blocks = []
    for run, rows in zip(runs, take_each(X, runs), strict=True):
        # Bound to their task, the rows go straight to the worker that predicts them.
        task = dask.delayed(partial(_predict_array, [rows]), pure=False)(held)
        blocks.append(da.from_delayed(task, (len(run), *empty.shape[1:]), meta=empty))
    return da.concatenate(blocks)


def _predict_array(blocks: list[Any], predictor: _Predictor) -> np.ndarray:
    (X,) = blocks  # the blocks side by side, of which whole rows leave one
    return predictor.array(X)


def _predict_frame(X: pd.DataFrame, predictor: _Predictor) -> pd.Series | pd.DataFrame:
    return predictor.frame(X)


def _rename(shares: pd.DataFrame, names: dict[int, Any]) -> pd.DataFrame:
    return shares.set_axis(list(names.values()), axis="columns")

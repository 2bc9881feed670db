"""Which tasks are sure to give the same rows each time, and a digest to tell of the others."""

import io
import pickle
import zlib
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, GeneratorType
from typing import Any

import numpy as np
import pandas as pd
from dask.base import tokenize
from fsspec import AbstractFileSystem
from scipy import sparse

from gpuforest.dask.graphs import Alias, DataNode, GraphNode, Key, Tasks, is_barrier
from gpuforest.engines.devices import to_host
from gpuforest.inputs.sources.pandas_blocks import number_columns, take_numbers
from gpuforest.runtime.threads import spans

_STEADY_PACKAGES = {
    *("_operator", "builtins", "collections", "copyreg", "datetime", "functools", "operator"),
    *("dask", "distributed", "fsspec", "numpy", "pandas", "pathlib", "pyarrow", "scipy", "toolz"),
}
_UNSTEADY_WORDS = ("sql", "random", "sample", "<locals>", "<lambda>")
_CELLS_AT_ONCE = 2**20
DISK_SHUFFLE = "zpartd"  # the first task of one, whose rows end up in their order of arrival


def unsteady_keys(tasks: Tasks) -> set[Key]:
    """Return the tasks that run any code but Dask's own readers and operations."""
    by_name: dict[str, bool] = {}  # the blocks of one step all run the same code
    found, shuffles = set(), network_shuffles(tasks)
    for key, task in tasks.items():
        if isinstance(task, Alias | DataNode) or key in shuffles:
            continue
        if isinstance(key, tuple) and key[0] not in by_name:
            by_name[key[0]] = _is_steady(task) and not key[0].startswith(DISK_SHUFFLE)
        if not isinstance(key, tuple) or not by_name[key[0]]:  # a plain key is a delayed call
            found.add(key)
    return found


def network_shuffles(tasks: Tasks) -> set[Key]:
    """Return the tasks of Dask's "p2p" shuffles, which give their rows in a fixed order."""
    barriers = {key for key, task in tasks.items() if is_barrier(task)}
    receivers = {key for key, task in tasks.items() if not barriers.isdisjoint(task.dependencies)}
    return barriers.union(receivers, *(tasks[key].dependencies for key in barriers))


def digest(value: Any, so_far: int = 0) -> int:
    """Return a checksum of the values in their order, which is the same in every process."""
    value = to_host(value)
    if isinstance(value, pd.DataFrame):
        value = _pieces(value)
    elif sparse.issparse(value):
        value = value.tocoo()
        value = [value.data, *value.coords]
    if isinstance(value, list | tuple | GeneratorType):
        for item in value:
            so_far = digest(item, so_far)
        return so_far
    if not isinstance(value, pd.Series | np.ndarray):
        return zlib.crc32(tokenize(value).encode(), so_far)
    if not isinstance(value.dtype, np.dtype) or value.dtype.hasobject:
        value = _hash_cells(value if isinstance(value, pd.Series) else pd.Series(value.ravel()))
    return zlib.crc32(np.asarray(value).ravel("K").view(np.uint8).data, so_far)


def _pieces(frame: pd.DataFrame) -> Iterator[Any]:
    """Yield all columns. Numbers go several at a time, in one layout however pandas holds them."""
    rest = set(range(frame.shape[1]))
    for places in number_columns(frame).values():
        rest -= set(places)
        for span in spans(len(places), _CELLS_AT_ONCE // max(len(frame), 1)):
            yield take_numbers(frame, places[span]).ravel("F")
    yield from (frame.iloc[:, j] for j in sorted(rest))


def _hash_cells(column: pd.Series) -> pd.Series:
    try:
        return pd.util.hash_pandas_object(column, index=False)
    except (TypeError, ValueError):  # cells such as lists
        return pd.util.hash_pandas_object(column.map(repr), index=False)


class _Inspector(pickle.Pickler):
    """Pickling is the one walk that reaches every function, however it is wrapped.

    This pickler refuses those that are not steady.
    """

    def persistent_id(self, item: Any) -> str | None:
        if isinstance(item, type | FunctionType | BuiltinFunctionType):
            name = f"{item.__module__}.{item.__qualname__}"
            is_foreign = name.partition(".")[0] not in _STEADY_PACKAGES
            if is_foreign or any(word in name for word in _UNSTEADY_WORDS):
                raise pickle.PicklingError(name)
            return name
        if isinstance(item, str) and item == "sample":  # a method that is called by name
            raise pickle.PicklingError(item)
        is_data = hasattr(type(item), "shape") or isinstance(item, bytes | AbstractFileSystem)
        return "data" if is_data else None


def _is_steady(task: GraphNode) -> bool:
    try:
        _Inspector(io.BytesIO()).dump(task)
    except Exception:  # also of what only Dask's own pickler can take
        return False
    return True

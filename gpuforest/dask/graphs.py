"""The tasks behind some Dask collections, with whatever they have in common run once.

Dask optimises a frame when an array is made of it. That fuses the source into the array's own
tasks, and asks the source for the array's columns only. Both are undone here.

Every use of the private API of Dask and distributed is in this module.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
from dask._task_spec import (
    Alias,
    DataNode,
    GraphNode,
    Task,
    TaskRef,
    _execute_subgraph,
    convert_legacy_graph,
)
from dask.base import collections_to_expr, tokenize
from dask.core import flatten
from distributed import get_worker
from distributed.shuffle._core import P2PBarrierTask

__all__ = ["Alias", "DataNode", "GraphNode", "Task", "TaskRef"]

Key: TypeAlias = Any  # a string, or a name and the numbers of a block
Tasks: TypeAlias = dict[Key, GraphNode]


class Graph(NamedTuple):
    """A key that is needed and has no task is a future, such as a persisted partition."""

    tasks: Tasks
    blocks: dict[str, list[Key]]  # of each collection, in order

    def needs(self, keys: Iterable[Key]) -> set[Key]:
        """Return these keys and all that they are made from."""
        return reach(keys, {key: task.dependencies for key, task in self.tasks.items()})

    def dependents(self) -> dict[Key, list[Key]]:
        found = defaultdict(list)
        for key, task in self.tasks.items():
            for dependency in task.dependencies:
                found[dependency].append(key)
        return dict(found)


def one_graph(collections: Mapping[str, Any], optimise: bool) -> Graph:
    """With `optimise`, frames read only the columns that one of them needs."""
    frames = {name: one for name, one in collections.items() if not isinstance(one, da.Array)}
    tasks: Tasks = {}
    blocks = {}
    if frames:
        together = collections_to_expr(list(frames.values()))
        together = together.optimize(fuse=False) if optimise else together.lower_completely()
        _add_unfused(tasks, together.__dask_graph__())
        blocks = dict(zip(frames, together.__dask_keys__(), strict=True))
    for name in collections.keys() - frames.keys():
        _add_unfused(tasks, collections[name].__dask_graph__())
        blocks[name] = list(flatten(collections[name].__dask_keys__()))
    needed = Graph(tasks, blocks).needs(flatten(list(blocks.values())))
    tasks = {key: task for key, task in tasks.items() if key in needed}
    return Graph(tasks, {name: blocks[name] for name in collections})


def merge_projections(graph: Graph, sources: Iterable[Key]) -> Graph:
    """Make calls of a source that differ only in `columns` one call, for all of those columns."""
    calls = {
        key: _as_call(task)
        for key in sources
        if isinstance(key, tuple) and type(task := graph.tasks[key]) is Task and task.data_producer
    }
    if len({key[0] for key in calls}) < 2 or all(one.columns is None for one in calls.values()):
        return graph
    alike = defaultdict(list)
    for key, call in calls.items():
        alike[key[1:], tokenize(call.function, call.args, call.kwargs)].append(key)
    tasks = dict(graph.tasks)
    for keys in (keys for keys in alike.values() if len(keys) > 1):
        wanted, (function, args, kwargs, _) = [calls[key].columns for key in keys], calls[keys[0]]
        if None not in wanted:
            kwargs = kwargs | {"columns": list(dict.fromkeys(c for one in wanted for c in one))}
        whole = renamed(keys[0], tokenize(sorted(keys)))
        tasks[whole] = Task(whole, function, *args, **kwargs, _data_producer=True)
        for key, columns in zip(keys, wanted, strict=True):
            is_all = columns is None
            tasks[key] = (
                Alias(key, whole) if is_all else Task(key, getitem, TaskRef(whole), columns)
            )
    return graph._replace(tasks=tasks)


def reach(keys: Iterable[Key], edges: Mapping[Key, Iterable[Key]]) -> set[Key]:
    """Return these keys, and all to which the edges lead from them."""
    found = set(keys)
    waiting = list(found)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def renamed(key: Key, suffix: str) -> Key:
    return (f"{key[0]}-{suffix}", *key[1:]) if isinstance(key, tuple) else f"{key}-{suffix}"


def is_barrier(task: GraphNode | None) -> bool:
    """A shuffle's tasks find this one by its key. So it cannot be renamed, nor they copied."""
    return isinstance(task, P2PBarrierTask)


def wrapped(task: GraphNode, function: Any, *args: Any) -> Task:
    """Return `function(the task's result, *args)`, which is scheduled as the task would be."""
    return Task(task.key, function, task, *args, _data_producer=task.data_producer)


def empty_like(frame: Any) -> Any:
    """Return a pandas frame with the columns of this Dask frame, and no rows."""
    return frame._meta


def count_worker_threads() -> int:
    return get_worker().state.nthreads


class _Call(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    columns: Any


def _as_call(task: Task) -> _Call:
    kwargs = dict(task.kwargs)
    kwargs.pop("_meta", None)  # with `enforce_metadata`, the source is called through a check
    function, columns = kwargs.pop("_func", task.func), kwargs.pop("columns", None)
    return _Call(function, task.args, kwargs, columns)


def _add_unfused(tasks: Tasks, layer: Mapping[Key, Any]) -> None:
    added = convert_legacy_graph(dict(layer))
    tasks |= added
    for key, task in added.items():
        if _comes_apart(task):
            inner, last = task.args[:2]
            tasks[key] = Alias(key, last)
            _add_unfused(tasks, inner)


def _comes_apart(task: GraphNode) -> bool:
    """Say whether this is a fused task whose parts can stand in the graph under their own keys."""
    if not isinstance(task, Task) or task.func is not _execute_subgraph:
        return False
    _, last, outside, *given = task.args
    keys = [one.key if isinstance(one, TaskRef) else None for one in given]
    # The parts of an array's blockwise step have no block numbers, and the same keys in each.
    return type(last) is type(task.key) and list(outside) == keys

"""The workers that one fit uses, and how work, data and warnings pass to and from them."""

import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, product
from operator import attrgetter, getitem
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.sizeof import sizeof
from distributed import Client, Future, futures_of

from gpuforest.inputs import Table
from gpuforest.inputs.sources.pandas_blocks import number_columns

WAIT_SECONDS = 30  # for a first worker
PRIORITY = 1  # above the tasks that load blocks, so that each is looked at before it is spilled
_MANY_COLUMNS = 100
_weigh_by_column = sizeof.dispatch(pd.DataFrame)
_CATCHING = threading.Lock()  # two threads that catch warnings at once leave them caught for good


class Cluster(AbstractContextManager["Cluster"]):
    """Leaving `with cluster:` cancels the tasks that have not run, and frees what the rest hold."""

    def __init__(self, client: Client) -> None:
        client.wait_for_workers(1, WAIT_SECONDS)
        self.client = client
        self.workers: dict[str, dict[str, Any]] = client.scheduler_info(n_workers=-1)["workers"]
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._blocks: weakref.WeakSet[Future] = weakref.WeakSet()

    def __exit__(self, *error: object) -> None:
        self.client.cancel(list(self._futures))
        for block in list(self._blocks):  # to cancel one would also take it from the caller
            block.release()

    def persist(self, collections: Mapping[str, Any]) -> dict[str, list[Future]]:
        """Start to compute collections as Dask sees fit, and return the blocks of each in order."""
        blocks = {}
        for are_arrays in (True, False):  # Dask optimises only those of one kind together
            kind = {k: v for k, v in collections.items() if isinstance(v, da.Array) == are_arrays}
            held = self.client.persist(list(kind.values())) if kind else []
            for name, one in zip(kind, held, strict=True):
                blocks[name] = sorted(futures_of(one), key=attrgetter("key"))
        self._blocks.update(chain(*blocks.values()))
        return blocks

    def compute(self, graph: Mapping[Any, Any], keys: list[list[Any]]) -> list[list[Future]]:
        """Start to compute these keys of a graph."""
        futures = self.client.get(graph, keys, sync=False)
        self._blocks.update(chain(*futures))
        return futures

    def submit(self, task: Callable[..., Any], *inputs: Any, on: str | None = None) -> Future:
        """Run task(*inputs), on the worker `on` for as long as that lives.

        Inputs are futures, or lists of them. Bind all else to the task with `partial`: Dask
        looks inside arguments, and rebuilds the collections that it finds.
        """
        future = self.client.submit(
            task, *inputs, pure=False, priority=PRIORITY, workers=on, allow_other_workers=bool(on)
        )
        self._futures.add(future)
        return future

    def map(
        self, task: Callable[..., Any], *inputs: Sequence[Any], priority: int = PRIORITY
    ) -> list[Future]:
        """Submit a task for each place in the inputs, in one message to the scheduler."""
        futures = self.client.map(task, *inputs, pure=False, priority=priority)
        self._futures.update(futures)
        return futures

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return self.client.gather(list(futures))

    def count_bytes(self, futures: Sequence[Future]) -> int:
        """Return what finished tasks hold. Dask has weighed it already."""
        return sum(self.client.nbytes([one.key for one in futures], summary=False).values())

    def send(self, value: Any) -> Future | None:
        """Put a value on one worker. No task can make it again, so it is lost with that worker."""
        if value is None:
            return None
        # Alone, a list or a tuple would be scattered item by item.
        (future,) = self.client.scatter([value], hash=False)
        self._futures.add(future)
        return future

    @contextmanager
    def listening(self, hear: Callable[[Any], None]) -> Iterator[str]:
        """Yield a new topic. `hear` is given each message that a worker logs under it."""
        topic = f"gpuforest-{uuid.uuid4().hex}"
        self.client.subscribe_topic(topic, lambda event: hear(event[1]))
        try:
            yield topic
        finally:
            self.client.unsubscribe_topic(topic)

    def exchange(self, lists: Sequence[Future], n_items: int) -> list[list[Future]]:
        """Regroup lists of `n_items` by position, so that each item can travel alone."""
        owners, places = zip(*product(lists, range(n_items)), strict=True)
        # Ahead of the next list's task. A list that waited would be spilled and read back.
        items = self.map(getitem, owners, places, priority=PRIORITY + 1)
        return [items[place::n_items] for place in range(n_items)]


@contextmanager
def caught_warnings() -> Iterator[list[Warning]]:
    """Yield a list that ends up with the block's warnings, for the client to repeat."""
    found: list[Any] = []
    with _CATCHING, warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        yield found
    found += [record.message for record in records]


@sizeof.register(Table)
def _table_bytes(table: Table) -> int:
    """Dask weighs results to choose what to move and what to spill."""
    return sizeof(table.X)


@sizeof.register(pd.DataFrame)
def _frame_bytes(frame: pd.DataFrame) -> int:
    """Dask makes a Series of each column to weigh it, which for thousands outlasts a fit."""
    by_type = number_columns(frame)
    if sum(map(len, by_type.values())) < _MANY_COLUMNS:
        return _weigh_by_column(frame)
    numbers = sum(dtype.itemsize * len(places) for dtype, places in by_type.items()) * len(frame)
    numbers += sizeof(frame.columns)
    others = np.delete(np.arange(frame.shape[1]), [*chain(*by_type.values())])
    return numbers + _weigh_by_column(frame.take(others, axis=1))

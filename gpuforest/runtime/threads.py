"""Run tasks on threads, so that Ctrl-C still answers and a forked child still works."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Event, Lock
from typing import Any, TypeVar

import joblib

from gpuforest.runtime.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

# Tasks submitted ahead, per thread. It bounds the results that wait for an earlier one.
_AHEAD = 3

# One thread each, kept between calls: starting one can take longer than a small prediction.
_idle: list[ThreadPoolExecutor] = []


def count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        # joblib's worker processes are told their share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(share) or 1, count_cores()) if share.isdecimal() else count_cores()
    return int(n_jobs) if n_jobs > 0 else max(count_cores() + 1 + int(n_jobs), 1)


@functools.cache
def count_cores() -> int:
    # Reading the container's limits takes longer than predicting a row.
    return joblib.cpu_count()


def map_in_threads(work: Callable[[T], R], items: Iterable[T], n_threads: int) -> list[R]:
    """Return results in item order. Ctrl-C waits only for the items already running.

    The calling thread is one of the threads.
    """
    items = list(items)
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    ends = [-1] * n_threads
    places = deque([*range(len(items)), *ends])

    def stop() -> None:
        places.extendleft(ends)

    def serve() -> None:
        try:
            for place in iter(places.popleft, -1):
                results[place] = work(items[place])
        except BaseException:
            stop()
            raise

    with _running(serve, n_threads - 1, stop):
        serve()
    return results


def stream_from_threads(
    work: Callable[[T], R],
    items: Sequence[T],
    n_threads: int,
    take: Callable[[R], object],
    abandon: Callable[[], object] = lambda: None,
) -> None:
    """Hand each result to `take`, in item order, on the calling thread.

    After an error or Ctrl-C, `abandon` is called to cut the running items short.
    """
    n_threads = min(n_threads, len(items))
    tasks: SimpleQueue[tuple[T, Future[R]] | None] = SimpleQueue()
    pending: deque[Future[R]] = deque()

    def serve() -> None:
        for item, future in iter(tasks.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)
            del item, future  # or the result would outlive `take`

    def stop() -> None:
        for _ in range(n_threads):
            tasks.put(None)

    with _running(serve, n_threads, stop):
        try:
            for item in items:
                pending.append(Future())
                tasks.put((item, pending[-1]))
                if len(pending) >= _AHEAD * n_threads:
                    take(_wait_for(pending.popleft()))
            stop()
            while pending:
                take(_wait_for(pending.popleft()))
        except BaseException:
            for future in pending:
                future.cancel()
            abandon()
            raise


class _Abandoned(Exception):
    """Ends a worker's run, because another has failed or the user has interrupted."""


def share_among(
    workers: Sequence[T], items: range, work: Callable[[T, range, Progress], R], progress: Progress
) -> list[R]:
    """Give each worker a thread and an even run of the items, unless that is empty.

    Return the results in item order. After an error or Ctrl-C, the other workers stop when they
    next report progress.
    """
    stop, reporting, results = Event(), Lock(), list[Any]()

    def report(n_done: int) -> None:
        if stop.is_set():
            raise _Abandoned
        with reporting:
            progress(n_done)

    def serve(share: tuple[T, range]) -> R | None:
        try:
            return work(*share, report)
        except _Abandoned:
            return None
        except BaseException:
            stop.set()
            raise

    shares = [one for one in zip(workers, even_runs(items, len(workers)), strict=True) if one[1]]
    stream_from_threads(serve, shares, len(shares), results.append, stop.set)
    return results


@contextmanager
def _running(serve: Callable[[], None], n_threads: int, stop: Callable[[], None]) -> Iterator[None]:
    """Run `serve` on so many other threads. At the end, call `stop` and wait for them all."""
    threads, futures = [_borrow() for _ in range(n_threads)], []
    try:
        for thread in threads:
            futures.append(thread.submit(serve))
        yield
    finally:
        stop()
        for future in futures:
            future.exception()
        _idle.extend(threads)
    for future in futures:
        future.result()


def _borrow() -> ThreadPoolExecutor:
    try:
        return _idle.pop()
    except IndexError:
        return ThreadPoolExecutor(1, "gpuforest")


def _dismiss_idle() -> None:
    """Python warns of a fork while other threads live, and the child would not have them."""
    with suppress(IndexError):
        while True:
            _idle.pop().shutdown()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_dismiss_idle, after_in_child=_idle.clear)


def _wait_for(future: Future[R]) -> R:
    # A wait with no limit misses Ctrl-C on Windows, and where another thread gets the signal.
    while not wait([future], timeout=0.1).done:
        pass
    return future.result()


def spans(n: int, size: int) -> list[slice]:
    """Cut 0..n into slices of `size`, or of 1 if that is less. The last may be shorter."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def even_runs(items: range, n: int) -> list[range]:
    """Cut a range into n whose lengths differ by at most 1."""
    return [items[len(items) * i // n : len(items) * (i + 1) // n] for i in range(n)]


def even_spans(n: int, most: int, n_threads: int) -> list[slice]:
    """Cut 0..n into slices of at most `most`, so that the threads get about equal shares."""
    n_spans = -(-n // (most * n_threads)) * n_threads
    return spans(n, -(-n // n_spans))

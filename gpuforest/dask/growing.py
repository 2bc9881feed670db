"""Dividing the trees among the workers."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from distributed import Future, get_worker

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.parts import even_runs, overlap
from gpuforest.dask.remote import on_this_worker
from gpuforest.engines import devices
from gpuforest.estimators.fitting import Fitting
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import Forest, concatenate, move_forest
from gpuforest.runtime.progress import Progress, progress_bar, silent
from gpuforest.training.growing import Job, grow_trees


class Planned(NamedTuple):
    job: Job
    warnings: list[Warning]


class Grove(NamedTuple):
    """Some trees that grow on the same rows."""

    trees: range
    held: Any  # futures on the cluster
    plan: Callable[[Any], Planned]  # is given their values, on the worker


class Grown(NamedTuple):
    """What one worker made of one grove."""

    forest: Forest
    device: str
    facts: Facts | None  # only with the grove's first tree, as its weights may be many
    warnings: list[Warning]


def start_growing(
    cluster: Cluster, estimator: Fitting, groves: Sequence[Grove], topic: str | None
) -> list[Future]:
    """Give each worker one even run of the trees. Return futures of Grown, in tree order.

    A worker thus fetches and ranks the rows of a grove once, and few groves have two workers.
    """
    all_trees = range(groves[0].trees.start, groves[-1].trees.stop)
    futures = []
    shares = even_runs(all_trees, len(cluster.workers))
    for worker, share in zip(cluster.workers, shares, strict=True):
        previous = None
        for grove in groves:
            if trees := overlap(share, grove.trees):
                is_first = trees.start == grove.trees.start
                task = partial(_grow, estimator, grove.plan, trees, is_first, topic)
                # Waiting for the previous one keeps a worker from holding two groves at once.
                previous = cluster.submit(task, grove.held, previous, on=worker)
                futures.append(previous)
    return futures


def name_devices(names: Sequence[str]) -> str:
    return ", ".join(sorted(set(names)))


def join_trees(earlier: Model | None, grown: Sequence[Grown]) -> Forest:
    before = [] if earlier is None else [earlier.host_forest()]
    return concatenate(before + [one.forest for one in grown])


@contextmanager
def watching(cluster: Cluster, n_trees: int, verbose: int) -> Iterator[str | None]:
    """Show one bar for all workers. Yield the topic under which they report, if there is a bar."""
    if not verbose:
        yield None
        return
    topic = f"gpuforest-{uuid.uuid4().hex}"
    done: dict[int, int] = {}  # by each task's first tree, so that one run twice counts once
    with progress_bar("Growing", n_trees, "tree", verbose) as progress:

        def note(event: tuple[float, dict[str, int]]) -> None:
            first, n_done = event[1]["first"], event[1]["n_done"]
            if n_done > done.get(first, 0):
                progress(n_done - done.get(first, 0))
                done[first] = n_done

        cluster.client.subscribe_topic(topic, note)
        try:
            yield topic
        finally:
            cluster.client.unsubscribe_topic(topic)


def _grow(
    estimator: Fitting,
    plan: Callable[[Any], Planned],
    trees: range,
    is_first: bool,
    topic: str | None,
    held: Any,
    previous: Grown | None,
) -> Grown:
    whole, warnings = plan(held)
    job = whole.with_bags(whole.bags._replace(trees=trees))
    n_jobs = on_this_worker(estimator).n_jobs
    with devices.fit_engine(estimator.device, n_jobs, job.work, None) as engine:
        forest = grow_trees(engine, job, _reporter(topic, trees.start) if topic else silent)
        forest = move_forest(forest, engine.to_host)
    return Grown(forest, engine.name, whole.facts if is_first else None, warnings)


def _reporter(topic: str, first: int) -> Progress:
    worker, n_done = get_worker(), 0

    def report(n_more: int) -> None:
        nonlocal n_done
        n_done += int(n_more)
        worker.log_event(topic, {"first": first, "n_done": n_done})

    return report

"""Dividing the trees among the workers."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from distributed import Future, get_worker

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.parts import even_runs, overlap
from gpuforest.dask.remote import engine_on_worker
from gpuforest.model.fitted import HOST, Facts, Model
from gpuforest.model.forest import Forest, concatenate, move_forest
from gpuforest.runtime.progress import Progress, progress_bar, silent
from gpuforest.training.growing import grow_trees
from gpuforest.training.plan import Plan
from gpuforest.training.run import Fitted
from gpuforest.training.settings import Settings


class Planned(NamedTuple):
    plan: Plan
    warnings: list[Warning]


class Finished(NamedTuple):
    fitted: Fitted
    warnings: list[Warning]


class Grove(NamedTuple):
    """Some trees that grow on the same rows."""

    trees: range
    held: Any  # futures on the cluster
    plan: Callable[[Any], Planned]  # is given their values, on the worker


class GrownTrees(NamedTuple):
    """What one worker made of one grove."""

    forest: Forest
    device: str
    facts: Facts | None  # only with the grove's first tree, as its weights may be many
    warnings: list[Warning]


def start_growing(
    cluster: Cluster, settings: Settings, groves: Sequence[Grove], topic: str | None
) -> list[Future]:
    """Give each worker one even run of the trees. Return futures of GrownTrees, in tree order.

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
                task = partial(_grow, settings, grove.plan, trees, is_first, topic)
                # Waiting for the previous one keeps a worker from holding two groves at once.
                previous = cluster.submit(task, grove.held, previous, on=worker)
                futures.append(previous)
    return futures


def name_devices(grown: Sequence[GrownTrees]) -> str:
    return ", ".join(sorted({one.device for one in grown}))


def join_trees(earlier: Model | None, grown: Sequence[GrownTrees], facts: Facts) -> Finished:
    before = [] if earlier is None else [earlier.host_forest()]
    model = Model(concatenate(before + [one.forest for one in grown]), HOST, facts)
    warnings = [warning for one in grown for warning in one.warnings]
    return Finished(Fitted(model, name_devices(grown)), warnings)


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
    settings: Settings,
    plan: Callable[[Any], Planned],
    trees: range,
    is_first: bool,
    topic: str | None,
    held: Any,
    previous: GrownTrees | None,
) -> GrownTrees:
    whole, warnings = plan(held)
    own = whole.for_trees(trees)
    with engine_on_worker(own, settings) as engine:
        forest = grow_trees(engine, own, _reporter(topic, trees.start) if topic else silent)
        forest = move_forest(forest, engine.to_host)
    return GrownTrees(forest, engine.name, whole.facts if is_first else None, warnings)


def _reporter(topic: str, first: int) -> Progress:
    worker, n_done = get_worker(), 0

    def report(n_more: int) -> None:
        nonlocal n_done
        n_done += int(n_more)
        worker.log_event(topic, {"first": first, "n_done": n_done})

    return report

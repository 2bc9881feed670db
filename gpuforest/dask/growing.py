"""Dividing the trees among the workers, and making one model of what they grow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from distributed import Future, get_worker

from gpuforest.dask.cluster import Cluster, caught_warnings
from gpuforest.dask.graphs import count_worker_threads
from gpuforest.dask.parts import overlap
from gpuforest.engines.choice import name_devices, run_or_fall_back
from gpuforest.engines.devices import cpu_engine
from gpuforest.engines.interface import Engine
from gpuforest.model.fitted import HOST, Facts, Model
from gpuforest.model.forest import Forest, concatenate
from gpuforest.runtime.progress import Progress, progress_bar, silent
from gpuforest.runtime.threads import even_runs
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.plan import Plan
from gpuforest.training.run import Fitted, grow_on_host, run_shared
from gpuforest.training.settings import Settings

R = TypeVar("R")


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
    learnt: Any = None  # see LeafKind.learn


@contextmanager
def growing(
    cluster: Cluster, settings: Settings, groves: Sequence[Grove]
) -> Iterator[list[Future]]:
    """Yield futures of GrownTrees, in tree order, under one progress bar for all workers."""
    if not settings.verbose:
        yield _start(cluster, settings, groves, None)
        return
    done: dict[int, int] = {}  # by each task's first tree, so that one run twice counts once
    n_trees = sum(len(grove.trees) for grove in groves)
    with progress_bar("Growing", n_trees, "tree", settings.verbose) as progress:

        def note(message: list[int]) -> None:
            first, n_done = message
            if n_done > done.get(first, 0):
                progress(n_done - done.get(first, 0))
                done[first] = n_done

        with cluster.listening(note) as topic:
            yield _start(cluster, settings, groves, topic)


def _start(
    cluster: Cluster, settings: Settings, groves: Sequence[Grove], topic: str | None
) -> list[Future]:
    """Give each worker one even run of the trees.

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


def join_trees(earlier: Model | None, grown: Sequence[GrownTrees], facts: Facts) -> Finished:
    before = [] if earlier is None else [earlier.host_forest()]
    forest, kind = concatenate(before + [one.forest for one in grown]), leaf_kind(facts.objective)
    if kind.learns:
        model = kind.make_model(forest, cpu_engine(1), facts, earlier, [g.learnt for g in grown])
    else:
        model = Model(forest, HOST, facts)
    warnings = [warning for one in grown for warning in one.warnings]
    return Finished(Fitted(model, name_devices([one.device for one in grown])), warnings)


def finish_plan(
    settings: Settings, earlier: Model | None, planned: Planned, grown: list[GrownTrees]
) -> Finished:
    """Out-of-bag sums are added in tree order, so one worker takes all the trees."""
    forest = concatenate([one.forest for one in grown]) if grown else None
    with caught_warnings() as warnings:
        finish = partial(run_shared, earlier=earlier, grown=forest)
        fitted = run_on_worker(finish, planned.plan, settings)
    fitted.model.copy_to_host()
    device = name_devices([one.device for one in grown]) or fitted.device
    return Finished(fitted._replace(device=device), planned.warnings + warnings)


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

    def grow(own: Plan, engines: list[Engine]) -> GrownTrees:
        forest = grow_on_host(own, engines, _reporter(topic, trees.start) if topic else silent)
        device = name_devices([engine.name for engine in engines])
        kind, learnt = leaf_kind(own.rule.objective), None
        if kind.learns and not settings.out_of_bag_use:  # or else `finish_plan` does this
            with engines[0] as engine:
                learnt = kind.learn(own, engine, forest, silent).moved(engine.to_host)
        return GrownTrees(forest, device, whole.facts if is_first else None, warnings, learnt)

    return run_on_worker(grow, whole.for_trees(trees), settings)


def run_on_worker(work: Callable[[Plan, list[Engine]], R], plan: Plan, settings: Settings) -> R:
    """n_jobs=None is the worker's threads, though Dask sets OMP_NUM_THREADS=1."""
    return run_or_fall_back(
        settings.device,
        settings.n_jobs or count_worker_threads(),
        lambda chooser: work(plan, chooser.for_fit(plan.job, plan.rows.device)),
    )


def _reporter(topic: str, first: int) -> Progress:
    worker, n_done = get_worker(), 0

    def report(n_more: int) -> None:
        nonlocal n_done
        n_done += int(n_more)
        worker.log_event(topic, [first, n_done])

    return report

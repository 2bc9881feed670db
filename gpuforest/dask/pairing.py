"""Loading X, y and their like so that the same position holds the same row in each.

A source, such as a query, may give its rows in another order each time. So what the arguments
have in common runs once, and runs again only under watch, when a worker dies. What they do not
have in common is either sure to keep its order, or is run twice and compared.
"""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import eq
from typing import Any, NamedTuple

from distributed import Future, get_worker

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.graphs import (
    Alias,
    Graph,
    Key,
    Task,
    TaskRef,
    Tasks,
    is_barrier,
    merge_projections,
    one_graph,
    reach,
    renamed,
    wrapped,
)
from gpuforest.dask.steadiness import DISK_SHUFFLE, digest, network_shuffles, unsteady_keys

_WAY_OUT = (
    "Take them all from one table, and persist it first: table = table.persist(). Or give the "
    "source a fixed order, as with ORDER BY."
)


class Reloaded(RuntimeError):
    """Rows that were lost with a worker came back in another order. A new start mends that."""


class _Plan(NamedTuple):
    graph: Graph
    owners: dict[Key, tuple[str, ...]]  # the arguments that need each key
    apart: set[Key]  # those that not all arguments need
    unsteady: set[Key]  # the keys that might come out otherwise a second time
    forks: set[Key]  # of those, the last that some arguments have in common
    held_apart: set[Key]  # futures that not all arguments are made from
    to_compare: set[Key]
    unordered: set[Key]  # shuffles that not all arguments have in common


@contextmanager
def loading(
    cluster: Cluster, collections: Mapping[str, Any], n_arguments: int
) -> Iterator[dict[str, list[Future]]]:
    """Yield the blocks of each collection. Raise at the end if they did not stay paired.

    n_arguments: those with a value per row, including the ones in memory.
    """
    with cluster.client.as_current():  # for Dask's choice of shuffle
        plan = _best_plan(collections, n_arguments)
    if not plan.unsteady:
        yield cluster.persist(collections)
        return
    for key in plan.unordered:
        raise ValueError(
            f"{_subject(plan, key)} shuffled on disk, which leaves the rows in no fixed order, so "
            "they cannot be paired with the other arguments'. Start the client before you build "
            f"the table. {_WAY_OUT}"
        )
    watched = list(plan.forks | plan.held_apart)
    digests: set[tuple[int, int]] = set()
    with cluster.listening(lambda message: digests.add(tuple(message))) as topic:
        try:
            yield _start(cluster, plan, watched, topic)
        except Exception:  # rows that have changed may be what it is about
            _check_unchanged(plan, watched, set(digests))
            raise
    _check_unchanged(plan, watched, set(digests))


def _best_plan(collections: Mapping[str, Any], n_arguments: int) -> _Plan:
    plan = _make_plan(one_graph(collections, optimise=True), n_arguments)
    if len(collections) == n_arguments and (plan.to_compare or plan.unordered):
        # Dask's optimiser may itself have given each frame its own copy of a step.
        plain = _make_plan(one_graph(collections, optimise=False), n_arguments)
        return plan if plain.to_compare or plain.unordered else plain
    return plan


def _make_plan(graph: Graph, n_arguments: int) -> _Plan:
    graph = merge_projections(graph, unsteady_keys(graph.tasks))
    owners: dict[Key, tuple[str, ...]] = {}
    for name, blocks in graph.blocks.items():
        for key in graph.needs(blocks):
            owners[key] = (*owners.get(key, ()), name)
    tasks, dependents = graph.tasks, graph.dependents()
    futures, doubtful = owners.keys() - tasks.keys(), unsteady_keys(tasks)
    apart = {key for key, names in owners.items() if len(names) < n_arguments}
    unsteady = reach(doubtful | futures, dependents)
    ends = {key for blocks in graph.blocks.values() for key in blocks}
    forks = {
        key
        for key in unsteady
        if len(owners[key]) > 1
        and (key in ends or any(owners[one] != owners[key] for one in dependents[key]))
    }
    doubtful &= apart
    unordered = {key for key in doubtful if str(key[0]).startswith(DISK_SHUFFLE)}
    has_own_source = any(key in futures or not tasks[key].dependencies for key in apart)
    if not has_own_source and len({owners[key] for key in doubtful}) == 1:
        doubtful = set()  # the user's own step on one of them, and not a copy that Dask made
    shuffles = network_shuffles(tasks) & apart
    ends |= {one for key in shuffles for one in tasks[key].dependencies}
    to_compare = (reach(doubtful, dependents) & ends) - shuffles
    return _Plan(graph, owners, apart, unsteady, forks, futures & apart, to_compare, unordered)


def _start(
    cluster: Cluster, plan: _Plan, watched: list[Key], topic: str
) -> dict[str, list[Future]]:
    """Submit the graph, and wait for the comparisons if there are any."""
    tasks, suffix = plan.graph.tasks, uuid.uuid4().hex
    # New keys, or the scheduler could serve one argument from a load that it still remembers.
    names = {key: renamed(key, suffix) for key in plan.unsteady if not is_barrier(tasks.get(key))}
    graph = {
        names.get(key, key): task.substitute(names, key=names.get(key, key))
        for key, task in tasks.items()
    }
    for key in plan.unsteady - tasks.keys():
        graph[names[key]] = Alias(names[key], key)
    for number, key in enumerate(watched):
        if key in names:
            graph[names[key]] = wrapped(graph[names[key]], _report, topic, number)
    checks = _add_comparisons(graph, plan, names)
    keys = [[names.get(key, key) for key in keys] for keys in plan.graph.blocks.values()]
    *blocks, verdicts = cluster.compute(graph, [*keys, list(checks.values())])
    for key, is_same in zip(checks, cluster.gather(verdicts), strict=True):
        if not is_same:
            raise ValueError(
                f"{_subject(plan, key)} loaded apart from the other arguments, and gave other "
                f"rows or another order the second time, so the rows cannot be paired. {_WAY_OUT}"
            )
    return dict(zip(plan.graph.blocks, blocks, strict=True))


def _add_comparisons(graph: Tasks, plan: _Plan, names: dict[Key, Key]) -> dict[Key, Key]:
    """Make each of `to_compare` again. Return the keys that say whether it came out the same."""
    tasks = plan.graph.tasks
    own = {
        key: tasks[key].dependencies for key in plan.apart & tasks.keys() - network_shuffles(tasks)
    }
    suffix = uuid.uuid4().hex
    copies = {key: renamed(key, suffix) for key in reach(plan.to_compare, own) & own.keys()}
    subs = names | copies
    graph |= {copy: tasks[key].substitute(subs, key=copy) for key, copy in copies.items()}
    checks = {key: f"compare-{uuid.uuid4().hex}" for key in plan.to_compare}
    for key, check in checks.items():
        # Each digest is taken where its block lies, so that no block travels.
        pair = [
            Task(f"digest-{uuid.uuid4().hex}", digest, TaskRef(m[key])) for m in (names, copies)
        ]
        graph |= {one.key: one for one in pair}
        graph[check] = Task(check, eq, *(one.ref() for one in pair))
    return checks


def _check_unchanged(plan: _Plan, watched: list[Key], digests: set[tuple[int, int]]) -> None:
    counts = Counter(number for number, _ in digests)
    changed = {watched[number] for number, count in counts.items() if count > 1}
    for key in changed & plan.held_apart:
        raise ValueError(
            f"{_subject(plan, key)} persisted apart from the other arguments. A worker died, and "
            f"its rows came back in another order, so they are no longer paired. {_WAY_OUT}"
        )
    if changed:
        raise Reloaded(
            "Workers keep dying, and the rows that they held come back in another order. Give "
            "the source a fixed order, or write it to Parquet and fit on that."
        )


def _subject(plan: _Plan, key: Key) -> str:
    names = plan.owners[key]
    return f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'}"


def _report(value: Any, topic: str, number: int) -> Any:
    get_worker().log_event(topic, [number, digest(value)])
    return value

"""A fit on data that no worker can hold. Rows are dealt into shards, and a tree sees one shard."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuforest.dask.cluster import Cluster, caught_warnings
from gpuforest.dask.dealing import Dealt, deal, deal_groups
from gpuforest.dask.growing import Finished, Grove, Planned, growing, join_trees
from gpuforest.dask.parts import Data, Part, join, map_parts
from gpuforest.dask.survey import Survey, read_part, survey
from gpuforest.engines import devices
from gpuforest.engines.problem import MAX_ROWS, Targets
from gpuforest.inputs import Table, read_more, read_rows
from gpuforest.model.fitted import Stage
from gpuforest.runtime.threads import even_runs
from gpuforest.training.drawing import plan_bags
from gpuforest.training.plan import plan_stage
from gpuforest.training.settings import FitRequest
from gpuforest.training.targets import Answers, read_answers
from gpuforest.training.weights import read_weights


class Piece(NamedTuple):
    """The rows that one part gives to one shard."""

    rows: Table
    targets: np.ndarray  # as in Targets
    weights: np.ndarray | None
    groups: np.ndarray | None


def fit_partitioned(cluster: Cluster, request: FitRequest, data: Data, n_shards: int) -> Finished:
    settings, seed, _, earlier = request
    _check_rows(data.size.n_rows, n_shards)
    parts = data.parts(n_shards)
    shard_of = _deal_parts(cluster, seed, parts, n_shards)
    found = survey(cluster, request, parts, n_shards)
    # One copy of the levels for each worker, from a task that Dask can repeat if its worker dies.
    sent = cluster.submit(partial(Survey, *found))
    split = partial(_split, seed, n_shards, earlier is not None)
    shards = cluster.exchange(map_parts(cluster, split, parts, sent), n_shards)
    parts.clear()  # each is freed once it is split
    groves = [
        Grove(trees, [sent, *pieces], partial(_plan, FitRequest(settings, seed, trees, None)))
        for trees, pieces in zip(even_runs(request.trees, n_shards), shards, strict=True)
    ]
    with growing(cluster, settings, groves) as futures:
        grown = cluster.gather(futures)

    all_facts = [one.facts for one in grown if one.facts is not None]
    stages = [_among_all(one.stages[0], shard_of == i) for i, one in enumerate(all_facts)]
    facts = all_facts[0]._replace(stages=(*(earlier.facts.stages if earlier else ()), *stages))
    return join_trees(earlier, grown, facts)


def _deal_parts(cluster: Cluster, seed: int, parts: list[Part], n_shards: int) -> np.ndarray:
    """Return the shard of every row. In `parts`, the labels of groups give way to a Dealt."""
    if parts[0].groups is None:
        return np.concatenate([deal(seed, part.rows, n_shards) for part in parts])
    dealt = deal_groups(cluster, seed, parts, n_shards)
    for i, one in enumerate(dealt):
        # From a task, which Dask can repeat if its worker dies.
        parts[i] = parts[i]._replace(groups=cluster.submit(partial(Dealt, *one)))
    return np.concatenate([one.shards for one in dealt])


def _check_rows(n_rows: int, n_shards: int) -> None:
    if not n_shards <= n_rows <= n_shards * MAX_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows for n_shards={n_shards}, and a shard takes from 1 to "
            f"{MAX_ROWS:,} rows."
        )


def _split(seed: int, n_shards: int, is_warm: bool, found: Survey, part: Part) -> list[Piece]:
    labels, weights = read_part(found, part)
    values, keep = labels.targets.values, None if weights is None else weights > 0
    rows = read_more(part.X, found.schema, keep) if is_warm else read_rows(part.X, found.schema)
    shard_of, groups = part.groups or Dealt(deal(seed, part.rows, n_shards), None)
    ends = np.cumsum(np.bincount(shard_of, minlength=n_shards))
    return [
        Piece(rows.take(chosen), values[chosen], _take(weights, chosen), _take(groups, chosen))
        for chosen in np.split(np.argsort(shard_of, kind="stable"), ends[:-1])
    ]


def _take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def _plan(request: FitRequest, held: Sequence[Any]) -> Planned:
    found, *pieces = held
    rows = type(pieces[0].rows)(join([piece.rows.X for piece in pieces]))
    values = join([piece.targets for piece in pieces])
    with caught_warnings() as warnings:
        if found.classes:
            labels = Answers(Targets(values, tuple(map(len, found.classes))), found.classes)
        else:
            labels = read_answers(values, request.settings.objective, devices.cpu_engine(1))
        groups = None if pieces[0].groups is None else join([piece.groups for piece in pieces])
        bags = plan_bags(request, len(values), _join_weights(pieces, labels), groups)
        plan = plan_stage(request.settings, rows, found.schema, labels, bags)
    return Planned(plan, warnings)


def _join_weights(pieces: Sequence[Piece], labels: Answers) -> np.ndarray | None:
    if all(piece.weights is None for piece in pieces):
        return None
    weights = join([np.ones(len(p.targets)) if p.weights is None else p.weights for p in pieces])
    if not weights.any():
        raise ValueError(
            "Every row of a shard has a weight of zero. Drop the rows without weight, or pass "
            "a lower n_shards."
        )
    return read_weights(weights, None, labels)


def _among_all(stage: Stage, in_shard: np.ndarray) -> Stage:
    """Number a shard's rows as in the whole table. Its trees drew none of the others."""
    if stage.bags.keep is not None:
        in_shard[np.flatnonzero(in_shard)] = stage.bags.keep
    bags = stage.bags._replace(keep=in_shard, all_groups=None, copies_sought=False)
    return stage._replace(bags=bags)

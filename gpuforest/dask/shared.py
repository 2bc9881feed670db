"""A fit on data that every worker can hold. It gives the single machine's forest."""

from functools import partial
from typing import Any

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.growing import (
    Finished,
    Grove,
    GrownTrees,
    Planned,
    join_trees,
    name_devices,
    start_growing,
    watching,
)
from gpuforest.dask.parts import Data, join
from gpuforest.dask.remote import caught_warnings, engine_on_worker
from gpuforest.model.fitted import Model
from gpuforest.model.forest import concatenate
from gpuforest.training.plan import make_plan
from gpuforest.training.run import run_plan
from gpuforest.training.settings import FitRequest, Settings


def fit_shared(cluster: Cluster, request: FitRequest, data: Data) -> Finished:
    """One worker reads the table. The others fetch the floats that it makes of it."""
    settings, earlier = request.settings, cluster.send(request.earlier)
    planned = cluster.submit(partial(_plan, request._replace(earlier=None)), earlier, *data.whole())
    with watching(cluster, len(request.trees), settings.verbose) as topic:
        futures = start_growing(cluster, settings, [Grove(request.trees, planned, _as_is)], topic)
        if settings.out_of_bag_use or not futures:
            finished = cluster.submit(partial(_finish, settings), earlier, planned, futures)
            return cluster.gather([finished])[0]
        grown = cluster.gather(futures)
    return join_trees(request.earlier, grown, grown[0].facts)


def _plan(request: FitRequest, earlier: Model | None, *blocks: list[Any]) -> Planned:
    with caught_warnings() as warnings:
        plan = make_plan(request._replace(earlier=earlier), *map(join, blocks))
    return Planned(plan, warnings)


def _as_is(planned: Planned) -> Planned:
    return planned


def _finish(
    settings: Settings, earlier: Model | None, planned: Planned, grown: list[GrownTrees]
) -> Finished:
    """Out-of-bag sums are added in tree order, so one worker takes all the trees."""
    forest = concatenate([one.forest for one in grown]) if grown else None
    with caught_warnings() as warnings:
        engine = engine_on_worker(planned.plan, settings)
        fitted = run_plan(planned.plan, engine, earlier, grown=forest)
    fitted.model.copy_to_host()
    device = name_devices(grown) or fitted.device
    return Finished(fitted._replace(device=device), planned.warnings + warnings)

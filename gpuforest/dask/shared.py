"""A fit on data that every worker can hold. It gives the single machine's forest."""

from functools import partial
from typing import Any

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.growing import (
    Grove,
    Grown,
    Planned,
    join_trees,
    name_devices,
    start_growing,
    watching,
)
from gpuforest.dask.parts import Data, join
from gpuforest.dask.remote import Fitted, Request, caught_warnings, on_this_worker
from gpuforest.estimators.fitting import Fitting
from gpuforest.model.fitted import HOST, Model
from gpuforest.model.forest import concatenate


def fit_shared(cluster: Cluster, request: Request, data: Data) -> Fitted:
    """One worker reads the table. The others fetch the floats that it makes of it."""
    estimator, earlier = request.estimator, request.earlier
    sent = cluster.send(earlier)
    planned = cluster.submit(partial(_plan, estimator, request.seed), sent, *data.whole())
    with watching(cluster, len(request.trees), request.verbose) as topic:
        futures = start_growing(cluster, estimator, [Grove(request.trees, planned, _as_is)], topic)
        if estimator._needs_rows_again() or not futures:
            finished = cluster.submit(partial(_finish, estimator), sent, planned, futures)
            return cluster.gather([finished])[0]
        grown = cluster.gather(futures)
    model = Model(join_trees(earlier, grown), HOST, grown[0].facts)
    device = name_devices([one.device for one in grown])
    return Fitted(estimator._attributes(model, device), grown[0].warnings)


def _plan(estimator: Fitting, seed: int, earlier: Model | None, *blocks: list[Any]) -> Planned:
    X, y, sample_weight, groups = map(join, blocks)
    with caught_warnings() as warnings:
        job = estimator._plan(X, y, sample_weight, earlier, groups)
    sampling = job.bags.sampling._replace(seed=seed)
    return Planned(job.with_bags(job.bags._replace(sampling=sampling)), warnings)


def _as_is(planned: Planned) -> Planned:
    return planned


def _finish(
    estimator: Fitting, earlier: Model | None, planned: Planned, grown: list[Grown]
) -> Fitted:
    """Out-of-bag sums are added in tree order, so one worker takes all the trees."""
    job = planned.job._replace(grown=concatenate([one.forest for one in grown]) if grown else None)
    with caught_warnings() as warnings:
        attributes = on_this_worker(estimator)._run(job, earlier)
    attributes["_model"].copy_to_host()
    if grown:
        attributes["device_"] = name_devices([one.device for one in grown])
    return Fitted(attributes, planned.warnings + warnings)

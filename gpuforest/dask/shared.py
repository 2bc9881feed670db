"""A fit on data that every worker can hold. It gives the single machine's forest."""

from functools import partial
from typing import Any

from gpuforest.dask.cluster import Cluster, caught_warnings
from gpuforest.dask.growing import Finished, Grove, Planned, finish_plan, growing, join_trees
from gpuforest.dask.parts import Data, join
from gpuforest.model.fitted import Model
from gpuforest.training.plan import make_plan
from gpuforest.training.settings import FitRequest


def fit_shared(cluster: Cluster, request: FitRequest, data: Data) -> Finished:
    """One worker reads the table. The others fetch the floats that it makes of it."""
    settings, earlier = request.settings, cluster.send(request.earlier)
    planned = cluster.submit(partial(_plan, request._replace(earlier=None)), earlier, *data.whole())
    with growing(cluster, settings, [Grove(request.trees, planned, lambda held: held)]) as futures:
        if settings.out_of_bag_use or not futures:
            finished = cluster.submit(partial(finish_plan, settings), earlier, planned, futures)
            return cluster.gather([finished])[0]
        grown = cluster.gather(futures)
    return join_trees(request.earlier, grown, grown[0].facts)


def _plan(request: FitRequest, earlier: Model | None, *blocks: list[Any]) -> Planned:
    with caught_warnings() as warnings:
        plan = make_plan(request._replace(earlier=earlier), *map(join, blocks))
    return Planned(plan, warnings)

"""The fit of an honest forest on a cluster. It gives the single machine's forest.

All workers grow the trees of each stage, and one of them then does what must see all the trees.
"""

from functools import partial
from typing import Any, NamedTuple

from gpuforest.dask.cluster import Cluster, caught_warnings
from gpuforest.dask.growing import Grove, GrownTrees, Planned, growing, run_on_worker
from gpuforest.dask.parts import Data, join
from gpuforest.engines.choice import name_devices
from gpuforest.engines.interface import Engine
from gpuforest.model.forest import concatenate
from gpuforest.training.causal import stages
from gpuforest.training.causal.centring import Learnt
from gpuforest.training.causal.stages import HonestFit
from gpuforest.training.causal.study import Study, read_study
from gpuforest.training.settings import FitRequest


class _Read(NamedTuple):
    study: Study
    warnings: list[Warning]


def fit_honest(
    cluster: Cluster, request: FitRequest, data: Data
) -> tuple[HonestFit, list[Warning]]:
    """`data` are the arguments of `read_study`."""
    read = cluster.submit(partial(_read, request), *data.whole())
    (all_trees,) = cluster.gather([cluster.submit(_stage_trees, read)])
    done: Any = None
    for trees in all_trees:
        # The table stays apart from what the stages learn, so that a worker fetches it once.
        with growing(cluster, request.settings, [Grove(trees, [read, done], _plan)]) as futures:
            done = cluster.submit(_advance, read, done, futures)
            cluster.gather([cluster.submit(_nothing, done)])
    return cluster.gather([done])[0]


def _read(request: FitRequest, *blocks: list[Any]) -> _Read:
    with caught_warnings() as warnings:
        return _Read(read_study(request, *map(join, blocks)), warnings)


def _stage_trees(read: _Read) -> list[range]:
    return stages.stage_trees(read.study)


def _plan(held: list[Any]) -> Planned:
    read, learnt = held
    return Planned(stages.plan_next(read.study, learnt or ()), [])


def _advance(read: _Read, learnt: Learnt | None, grown: list[GrownTrees]) -> Any:
    """Return what is learnt with these trees or, after the last stage, the fit and its warnings."""
    study, before = read.study, learnt or ()
    step = stages.learn if len(before) < len(study.rounds) else stages.finish

    def run(_: object, engines: list[Engine]) -> Any:
        with engines[0] as engine:
            return step(study, before, engine, concatenate([one.forest for one in grown]))

    with caught_warnings() as warnings:
        found = run_on_worker(run, stages.plan_next(study, before), study.settings)
    if not isinstance(found, HonestFit):
        return found
    found.results["device_"] = name_devices([one.device for one in grown])
    return found, read.warnings + warnings


def _nothing(done: object) -> None:
    """Lets the client wait for a stage, and see its error, without fetching its result."""

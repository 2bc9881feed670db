"""How much of a forest's fall in impurity each column brings."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import TypeVar

import numpy as np

from gpuforest.engines.devices import cpu_engine, gpu_engine
from gpuforest.engines.interface import Engine
from gpuforest.engines.trim.nodes import Nodes
from gpuforest.model.fitted import HOST, Model
from gpuforest.model.forest import take_trees
from gpuforest.runtime.threads import map_in_threads, spans

R = TypeVar("R")

_HOST_LEAVES = 2**14  # in a run of trees, which then stays in the cache
_GPU_LEAVES = 2**24


def feature_importances(model: Model, n_threads: int) -> np.ndarray:
    """Return the mean of the trees' own shares. It sums to 1, or is 0 if no split gains."""
    if model.importances is None and model.only_on_gpu is not None:
        with suppress(MemoryError), gpu_engine(model.only_on_gpu) as engine:
            model.importances = _importances(model, engine, 1)
    if model.importances is None:
        model.importances = _importances(model, cpu_engine(n_threads), n_threads)
    return model.importances.copy()


def map_runs(model: Model, engine: Engine, work: Callable[[Nodes], R], n_threads: int) -> list[R]:
    """Return the results for runs of the trees, which the engine must have room for."""
    forest, n_leaves = model.forest(engine), _HOST_LEAVES if engine.name == HOST else _GPU_LEAVES
    runs = spans(model.n_trees, n_leaves * model.n_trees // model.n_leaves)
    return map_in_threads(
        lambda run: work(Nodes(take_trees(forest, run), engine.link)), runs, n_threads
    )


def _importances(model: Model, engine: Engine, n_threads: int) -> np.ndarray:
    """Shares are added as integers, so that the order cannot matter."""
    xp, facts, adding = engine.xp, model.facts, Lock()
    totals, whole = xp.zeros(facts.schema.n_columns, np.uint64), 2.0**62 / model.n_trees

    def add(nodes: Nodes) -> None:
        gains, _ = nodes.gains(facts.objective, facts.n_outputs)
        by_tree = nodes.add_up(0.0, gains)[nodes.sweeps.root]
        shares = gains / nodes.spread(xp.where(by_tree > 0, by_tree, 1.0))
        amounts = xp.rint(shares * whole).astype(np.int64).view(np.uint64)
        with adding:
            xp.add.at(totals, nodes.columns, amounts)

    map_runs(model, engine, add, n_threads)
    sums = engine.to_host(totals)
    return sums / (sums.sum() or 1)

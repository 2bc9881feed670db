"""Functions that a test runs in its own workers, to watch them or to make one die."""

import os
from unittest import mock

from gpuforest.dask import shared
from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.training import run

_ranked = []


def watch_ranking():
    encode = CpuEngine.encode

    def watched(engine, X, n_levels):
        _ranked.append((len(X), engine.n_threads))
        return encode(engine, X, n_levels)

    _ranked.clear()
    mock.patch.object(CpuEngine, "encode", watched).start()


def ranked():
    """The rows and threads of each table that this worker has ranked."""
    return list(_ranked)


def bytes_received(dask_worker):
    return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)


def die_while_growing(marker):
    grow_trees = run.grow_trees

    def doomed(engine, job, progress, ranked):
        return grow_trees(engine, job, lambda n_done: _die_once(marker), ranked)

    mock.patch.object(run, "grow_trees", doomed).start()


def die_while_reading(marker):
    join = shared.join
    mock.patch.object(shared, "join", lambda blocks: _die_once(marker) or join(blocks)).start()


def remove_all():
    mock.patch.stopall()


def _die_once(marker):
    """The first worker to get here ends on the spot, and tells nobody."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return
    os._exit(1)

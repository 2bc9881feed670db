"""A model, the rows that it is asked about, and the engines on which they meet."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gpuforest.engines import costs, devices
from gpuforest.engines.choice import Chooser, Device, engine_for, run_or_fall_back
from gpuforest.engines.interface import Engine
from gpuforest.inputs import Table, read_rows, use_rows
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.runtime.progress import Progress, progress_bar
from gpuforest.runtime.threads import even_runs, share_among

R = TypeVar("R")

PIECE_SECONDS = 0.25  # of an H100. Between pieces, a GPU that shares the rows heeds Ctrl-C


class Query(NamedTuple):
    model: Model
    rows: Table
    engine: Engine
    verbose: int

    def deliver(self, result: Array) -> Array:
        """Return the engine's result where the rows came from."""
        return self.engine.to_host(result) if self.rows.device is None else result


class Asker(Protocol):
    """The parameters that say where and how a model is asked."""

    device: Device
    n_jobs: int | None
    verbose: int


class Effort(NamedTuple):
    """What an answer takes, in walks of one row through one tree, and what it gives."""

    walks: float = 1.0  # for each row and tree
    spare_rows: int = 0  # it takes as long as so many more rows to prepare
    by_row: bool = True  # whether each row's result is its own, so that GPUs can share the rows
    stays_on_host: bool = False  # whether the result is there even for rows on a GPU


PREDICTION = Effort()


def ask(
    model: Model, asker: Asker, answer: Callable[..., R], effort: Effort, X: Any, *more: Any
) -> R:
    """Return `answer(query, *more)` for the rows of X, from the engines that suit the work."""

    def attempt(chooser: Chooser, given: Any, *more: Any) -> R:
        def use(rows: Table) -> R:
            n_walks = (rows.shape[0] + effort.spare_rows) * model.n_trees * effort.walks
            is_on_host = rows.device is None and model.only_on_gpu is None
            if is_on_host and (cpu := chooser.for_few_rows(n_walks)):
                return answer(Query(model, rows, cpu, asker.verbose), *more)
            job = costs.prediction_job(rows.stored_shape, n_walks)
            engines = choose_engines(chooser, model, job, rows.device)
            query = Query(model, rows, engine_for(rows.device, engines), asker.verbose)
            if len(engines) > 1 and effort.by_row and _is_worth_sharing(job, rows, len(engines)):
                return _share_rows(query, engines, job, answer)
            return answer(query, *more)

        if effort is PREDICTION:  # so short that it pays to overlap it with the checks of X
            result = use_rows(given, schema, use, n_threads)
        else:
            result = use(read_rows(given, schema, n_threads))
        if given is X or effort.stays_on_host or not devices.is_gpu_data(X):
            return result
        return _to_gpu(result, devices.gpu_holding(X))

    schema, n_threads = model.facts.schema, devices.count_threads(asker.n_jobs)
    return run_or_fall_back(asker.device, n_threads, attempt, X, *more)


def choose_engines(
    chooser: Chooser, model: Model, job: costs.Job, rows_on: int | None
) -> list[Engine]:
    forest_on, moving = model.gpu_with_copy, model.n_leaves * costs.COPY_LEAF
    seconds = costs.Seconds(moving * (model.only_on_gpu is not None), moving * (forest_on is None))
    return chooser.for_prediction(job, rows_on, forest_on, costs.Copy(seconds, model.lost_seconds))


def _is_worth_sharing(job: costs.Job, rows: Table, n_engines: int) -> bool:
    """Rows on a GPU reach the others through the host, which takes longer than to predict them."""
    saved = (job.work.gpu - job.sending - costs.PREDICT_CALL) * (1 - 1 / n_engines)
    return rows.device is None or saved > 2 * job.sending


def _share_rows(
    query: Query, engines: list[Engine], job: costs.Job, answer: Callable[[Query], R]
) -> R:
    rows, n_rows = query.rows.on_host(), query.rows.shape[0]
    n_pieces = math.ceil(job.work.gpu / len(engines) / PIECE_SECONDS)

    def answer_run(engine: Engine, run: range, progress: Progress) -> list[R]:
        results = []
        for piece in filter(None, even_runs(run, n_pieces)):
            part = rows.take(slice(piece.start, piece.stop))
            results.append(answer(Query(query.model, part, engine, 0)))
            progress(len(piece))
        return results

    query.model.copy_to_host()  # once, and not by each GPU that lacks the forest
    with progress_bar("Predicting", n_rows, "row", query.verbose) as progress:
        runs = share_among(engines, range(n_rows), answer_run, progress)
    pieces = [piece for run in runs for piece in run]
    joined = _map_arrays(lambda *parts: np.concatenate(parts), *pieces)
    return joined if query.rows.device is None else _to_gpu(joined, query.rows.device)


def _to_gpu(result: R, index: int | None) -> R:
    """Return a host result with its numbers on that GPU, if they fit there."""
    with suppress(MemoryError), devices.gpu_engine(index) as engine:
        return _map_arrays(partial(_adopt_numbers, engine), result)
    return result


def _adopt_numbers(engine: Engine, array: Any) -> Any:
    is_numbers = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
    return engine.adopt(array) if is_numbers else array


def _map_arrays(function: Callable[..., Any], *results: Any) -> Any:
    """Each result is an array, or a list or tuple of them."""
    if isinstance(results[0], list | tuple):
        return type(results[0])(map(function, *results))
    return function(*results)

"""What a plan needs to work in another process as it does in the caller's."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gpuforest.dask.graphs import count_worker_threads
from gpuforest.engines.interface import Engine
from gpuforest.estimators.base import BaseForest
from gpuforest.training.plan import Plan
from gpuforest.training.settings import Settings

_CATCHING = threading.Lock()  # two threads that catch warnings at once leave them caught for good


def check_forest(estimator: object) -> None:
    if not isinstance(estimator, BaseForest):
        kind = type(estimator)
        raise TypeError(
            f"gpuforest.dask takes one of gpuforest's forests, not a {kind.__module__}."
            f"{kind.__name__}."
        )


def engine_on_worker(plan: Plan, settings: Settings) -> Engine:
    """n_jobs=None is the worker's threads, though Dask sets OMP_NUM_THREADS=1."""
    return plan.choose_engine(settings.device, settings.n_jobs or count_worker_threads())


@contextmanager
def caught_warnings() -> Iterator[list[Warning]]:
    """Yield a list that ends up with the block's warnings, for the client to repeat."""
    found: list[Any] = []
    with _CATCHING, warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        yield found
    found += [record.message for record in records]


def repeat_warnings(caught: Iterable[Warning]) -> None:
    """Warn once of each, on behalf of the caller's caller."""
    for warning in {str(warning): warning for warning in caught}.values():
        warnings.warn(warning, stacklevel=3)

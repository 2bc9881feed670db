"""What an estimator needs to work in another process as it does in the caller's."""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from gpuforest.dask.graphs import count_worker_threads
from gpuforest.estimators.fitting import Fitting
from gpuforest.model.fitted import Model

Estimator = TypeVar("Estimator", bound=Fitting)

_CATCHING = threading.Lock()  # two threads that catch warnings at once leave them caught for good


class Request(NamedTuple):
    """A fit as the client has settled it, so that a task that runs twice does the same."""

    estimator: Fitting  # a bare copy
    earlier: Model | None  # of a warm start
    seed: int
    verbose: int

    @property
    def trees(self) -> range:
        return range(self.earlier.n_trees if self.earlier else 0, self.estimator.n_estimators)


class Fitted(NamedTuple):
    attributes: dict[str, Any]
    warnings: list[Warning]


def check_forest(estimator: object) -> None:
    if not isinstance(estimator, Fitting):
        kind = type(estimator)
        raise TypeError(
            f"gpuforest.dask takes one of gpuforest's forests, not a {kind.__module__}."
            f"{kind.__name__}."
        )


def bare_copy(estimator: Estimator, **changes: Any) -> Estimator:
    """Return an unfitted, silent estimator with the same parameters, but for these."""
    copy: Any = object.__new__(type(estimator))
    vars(copy).update(estimator.get_params(deep=False), verbose=0, **changes)
    return copy


def on_this_worker(estimator: Estimator) -> Estimator:
    """Make n_jobs=None the worker's threads. Dask sets OMP_NUM_THREADS=1, which would make it 1."""
    return bare_copy(estimator, n_jobs=estimator.n_jobs or count_worker_threads())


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

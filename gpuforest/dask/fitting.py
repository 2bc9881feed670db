"""`fit` on a cluster: whether to share the data or to partition it, and what each allows."""

import math
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from numbers import Integral
from typing import Any, TypeVar

from distributed import Client, get_client
from distributed.comm import CommClosedError
from sklearn.utils import check_scalar

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.honest import fit_honest
from gpuforest.dask.pairing import Reloaded
from gpuforest.dask.partitioned import fit_partitioned
from gpuforest.dask.parts import Size, loaded
from gpuforest.dask.shared import fit_shared
from gpuforest.engines.choice import Device
from gpuforest.engines.problem import MAX_ROWS
from gpuforest.estimators.base import BaseForest, adopt_fit, begin_fit
from gpuforest.estimators.causal.base import HonestForest, begin_honest_fit
from gpuforest.estimators.causal.effects import CausalForest
from gpuforest.training.causal.stages import HonestFit
from gpuforest.training.causal.study import HonestSettings
from gpuforest.training.run import Fitted
from gpuforest.training.settings import FitRequest

Estimator = TypeVar("Estimator", bound=BaseForest | HonestForest)
R = TypeVar("R")

IDLE_BYTES = 400 * 10**6  # a worker with its libraries loaded
MEMORY_SHARE = 0.6  # of the rest of its limit; by default Dask starts to spill to disk there
TABLE_COPIES = 3  # its blocks, the whole, and the floats made of that
CELL_BYTES = 12  # a code and, at worst, a distinct value
ROW_BYTES = 64  # targets, weights and the trees' lists of rows
RETRIES = 2
_FEWER_ROWS = (
    "so each tree saw 1/{n} of the rows. That can cost accuracy, above all with rare categories. "
    "Pass n_shards={n} to accept it, or n_shards=1 with workers that can hold all rows."
)


def fit(
    estimator: Estimator,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    treatment: Any = None,
    propensity: Any = None,
    expected_outcome: Any = None,
    client: Client | None = None,
    n_shards: int | None = None,
) -> Estimator:
    """Fit a forest on a Dask cluster.

    Rows of `X`, `y`, `sample_weight` and `groups` are matched by position, and their partitions
    need not line up. If the fit fails, an earlier one stays whole.

    Parameters
    ----------
    estimator : estimator
        One of gpuforest's forests. It is fitted in place. With `verbose=1`, it shows one progress
        bar for all workers.
    X : Dask array, Dask frame or table of shape (n_samples, n_features)
        The training samples. A table in memory reaches the workers through the scheduler, so load
        a large one with Dask.
    y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets.
    sample_weight : Dask collection or array-like of shape (n_samples,), default=None
        As in `estimator.fit`.
    groups : Dask collection or array-like of shape (n_samples,), default=None
        As in `estimator.fit`. A group stays in one shard.
    treatment : Dask collection or array-like of shape (n_samples,), default=None
        As in `CausalForest.fit`, which needs it. No other forest takes it.
    propensity : float, Dask collection or array-like of shape (n_samples,), default=None
        As in `CausalForest.fit`.
    expected_outcome : float, Dask collection or array-like of shape (n_samples,), default=None
        As in `CausalForest.fit`.
    client : distributed.Client, default=None
        By default, the current client.
    n_shards : int, default=None
        With 1, every worker gets all samples, and the forest is that of `estimator.fit`, bit for
        bit. With more, the samples are dealt into that many shards, and each tree sees one. By
        default, the fewest that the smallest worker can hold, with a warning if that is above 1.

    Returns
    -------
    estimator
        The same estimator, fitted. It needs the cluster no longer.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from sklearn.datasets import load_iris
    >>> import gpuforest.dask
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = gpuforest.RandomForestClassifier(20, random_state=0)
    >>> with Client(processes=False, dashboard_address=None):
    ...     forest = gpuforest.dask.fit(forest, da.from_array(X, chunks=50), y)
    >>> forest.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """
    check_forest(estimator)
    if n_shards is not None:
        check_scalar(n_shards, "n_shards", Integral, min_val=1)
    arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
    arguments |= _causal_arguments(
        estimator, treatment=treatment, propensity=propensity, expected_outcome=expected_outcome
    )
    forest: Any = estimator
    request = (begin_honest_fit if isinstance(forest, HonestForest) else begin_fit)(forest)
    client = client or _current_client()
    if request is None:
        return estimator
    _check_shards(request, n_shards or 1, f"n_shards={n_shards} partitions the data")
    fitted, caught = _despite_losses(client, lambda: _fit(client, request, arguments, n_shards))
    for warning in {str(warning): warning for warning in caught}.values():  # each only once
        warnings.warn(warning, stacklevel=2)
    if isinstance(fitted, HonestFit):
        forest._adopt(*fitted)
    else:
        adopt_fit(forest, fitted)
    return estimator


def check_forest(estimator: object) -> None:
    if not isinstance(estimator, BaseForest | HonestForest):
        kind = type(estimator)
        raise TypeError(
            f"gpuforest.dask takes one of gpuforest's forests, not a {kind.__module__}."
            f"{kind.__name__}."
        )


def _causal_arguments(estimator: object, **given: Any) -> dict[str, Any]:
    if isinstance(estimator, CausalForest):
        if given["treatment"] is None:
            raise TypeError("A CausalForest needs a treatment: fit(forest, X, y, treatment=...).")
        return given
    for name in (name for name, value in given.items() if value is not None):
        raise TypeError(f"Only a CausalForest takes {name}, and not a {type(estimator).__name__}.")
    return {}


def count_shards(size: Size, workers: Mapping[str, Mapping[str, Any]], device: Device) -> int:
    """Return the fewest shards that the smallest worker can fit a forest on."""
    limits = [worker["memory_limit"] for worker in workers.values()]
    if device != "cpu":  # a worker reports its GPU if NVML is installed, as it is with dask-cuda
        limits += [worker.get("gpu", {}).get("memory-total") for worker in workers.values()]
    limit = min(filter(None, limits), default=math.inf)
    room = MEMORY_SHARE * max(limit - IDLE_BYTES, limit / 4)
    needed = TABLE_COPIES * size.n_bytes + CELL_BYTES * size.n_cells + ROW_BYTES * size.n_rows
    return max(math.ceil(needed / room), math.ceil(size.n_rows / MAX_ROWS), 1)


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Start one, such as distributed.Client(n_workers=2), or "
            "pass client=. To fit in this process, call estimator.fit(X, y)."
        ) from None


def _despite_losses(client: Client, attempt: Callable[[], R]) -> R:
    """Dask repeats a dead worker's tasks, but only the client can send it data again."""
    for _ in range(RETRIES):
        try:
            return attempt()
        except (CancelledError, CommClosedError, Reloaded):
            if client.status != "running":
                raise
    return attempt()


def _fit(
    client: Client, request: FitRequest, arguments: dict[str, Any], n_shards: int | None
) -> tuple[Fitted | HonestFit, list[Warning]]:
    with Cluster(client) as cluster, loaded(cluster, arguments) as data:
        n = int(n_shards or count_shards(data.size, cluster.workers, request.settings.device))
        if n == 1 and isinstance(request.settings, HonestSettings):
            return fit_honest(cluster, request, data)
        if n == 1:
            return fit_shared(cluster, request, data)
        cause = f"X needs {n} shards to fit the workers"
        _check_shards(request, n, cause)
        fitted = fit_partitioned(cluster, request, data, n)
    if n_shards is None:
        fitted.warnings.append(UserWarning(f"{cause}, {_FEWER_ROWS.format(n=n)}"))
    return fitted


def _check_shards(request: FitRequest, n_shards: int, cause: str) -> None:
    if n_shards == 1:
        return
    if request.settings.out_of_bag_use:
        what = "oob_score" if request.settings.oob_score else "a QuantileForestRegressor"
        what = "an honest forest" if isinstance(request.settings, HonestSettings) else what
        other = "score on held-out rows" if request.settings.oob_score else "fit on a sample"
        raise ValueError(
            f"{cause}, and {what} needs all rows in one place. Pass n_shards=1 with workers "
            f"that can hold them, or {other}."
        )
    if len(request.trees) < n_shards:
        raise ValueError(
            f"{cause}, and with {len(request.trees)} new trees some shards would go unused. "
            f"Raise n_estimators to at least {request.trees.start + n_shards}."
        )

"""The engine interface on one CUDA device."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import cupy as cp
import numpy as np
from scipy.sparse import issparse

from gpuforest.engines.cuda.explain import hazards, proximity, quantiles, shap, shap_forks
from gpuforest.engines.cuda.grow import bootstrap, encode
from gpuforest.engines.cuda.grow.forest import grow
from gpuforest.engines.cuda.grow.variant import GrowthProblem
from gpuforest.engines.cuda.predict import dispatch, errors, leaf_sums, linear, streamed
from gpuforest.engines.cuda.runtime.arrays import as_device_array, upload
from gpuforest.engines.cuda.runtime.memory import has_bytes, workspace
from gpuforest.engines.cuda.runtime.tuning import Tuning
from gpuforest.engines.cuda.trim.sweeps import CudaSweeps
from gpuforest.engines.interface import Distributions, Visits
from gpuforest.engines.problem import Codes, Rule, Sampling, Targets
from gpuforest.engines.ranked import listed
from gpuforest.engines.shap_terms import Terms
from gpuforest.model.forest import Array, Forest, LeafTable

DEFAULT_TUNING = Tuning()
OLDEST_CAPABILITY = 75


def _tuned(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make a method of a function whose last argument is the tuning."""
    return lambda engine, *arguments: function(*arguments, engine.tuning)


class CudaEngine:
    """An `Engine`. Raises RuntimeError, with the cause, if the GPU is unusable."""

    # These need nothing of the engine but its tuning, and that its device is the current one.
    empty_codes = staticmethod(encode.empty_codes)
    empty_values = staticmethod(encode.empty_values)
    link = CudaSweeps
    draw_rows = staticmethod(bootstrap.draw_rows)
    bootstrap = staticmethod(bootstrap.bootstrap)
    grid_votes = _tuned(dispatch.grid_votes)
    trace_errors = _tuned(errors.trace_errors)
    shuffled_votes = _tuned(errors.shuffle_votes)
    tree_losses = _tuned(errors.tree_losses)
    add_to_leaves = staticmethod(leaf_sums.add_to_leaves)
    add_visited = staticmethod(leaf_sums.add_visited)
    interpolate = staticmethod(linear.interpolate)
    multiply = staticmethod(linear.multiply)
    add_pairs = staticmethod(leaf_sums.add_pairs)
    plan_forks = _tuned(shap.Planner)
    add_forks = _tuned(shap_forks.add_forks)
    sum_errors = staticmethod(errors.sum_errors)
    find_distributions = staticmethod(quantiles.find_distributions)
    add_heights = staticmethod(quantiles.add_heights)
    find_hazards = staticmethod(hazards.find_hazards)
    sum_curves = _tuned(hazards.sum_curves)
    count_shared_leaves = staticmethod(proximity.count_shared_leaves)
    find_nearest = staticmethod(proximity.find_nearest)
    look_up_nearest = staticmethod(proximity.look_up_nearest)

    def __init__(
        self, index: int | None = None, n_threads: int = 1, tuning: Tuning = DEFAULT_TUNING
    ) -> None:
        try:
            self.index = cp.cuda.runtime.getDevice() if index is None else index
            with suppress(MemoryError):  # a full GPU still works, and gives up what it holds
                _probe(self.index)
        except Exception as error:
            raise RuntimeError(
                f"No usable CUDA device: {error}. gpuforest needs an NVIDIA GPU of compute "
                "capability 7.5 or newer, its driver, and the extra `cuda12` or `cuda13` that "
                "matches the CUDA version which nvidia-smi shows."
            ) from error
        self.name, self.xp = f"cuda:{self.index}", cp
        self.tuning = tuning._replace(copy_threads=min(tuning.copy_threads, n_threads))
        self._entered: list[ExitStack] = []
        self._borrowed: list[Array] = []  # their libraries reuse them at once when they are dropped

    def __enter__(self) -> "CudaEngine":
        with ExitStack() as stack:
            stack.enter_context(cp.cuda.Device(self.index))
            stack.enter_context(workspace())
            self._entered.append(stack.pop_all())
        return self

    def __exit__(self, *error: Any) -> None:
        stack = self._entered.pop()
        stack.callback(cp.cuda.get_current_stream().synchronize)
        try:
            stack.__exit__(*error)
        finally:
            if not self._entered:
                self._borrowed.clear()

    def adopt(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            return upload(array)
        own = as_device_array(array)
        if own is not array:
            self._borrowed.append(own)
        return cp.asarray(own)  # copies only from another device

    def to_host(self, array: Array) -> np.ndarray:
        return cp.asnumpy(array)

    def has_room(self, n_bytes: int) -> bool:
        return has_bytes(2 * n_bytes)

    def encode(self, X: Array, n_levels: np.ndarray) -> Codes:
        return encode.encode(self._rows(X), n_levels, self.tuning)

    def encode_for_cuts(self, X: Array) -> Codes:
        return self.encode(X, np.zeros(X.shape[1], np.int32))

    def adopt_codes(self, codes: Codes) -> Codes:
        codes = listed(codes)
        if isinstance(codes.codes, np.ndarray):
            codes = codes._replace(codes=encode.upload_codes(codes.codes[:, : len(codes.n_levels)]))
        return codes.moved(self.adopt)

    def grow(
        self,
        codes: Codes,
        targets: Targets,
        rule: Rule,
        sampling: Sampling,
        trees: range,
        progress: Callable[[int], object],
    ) -> Forest:
        return grow(GrowthProblem(codes, targets, rule, sampling, self.tuning), trees, progress)

    def apply(self, forest: Forest, X: Array, trees: range, in_bag: Array | None = None) -> Array:
        return dispatch.apply(forest, self._rows(X), trees, in_bag, self.tuning)

    def add_votes(
        self,
        forest: Forest,
        table: LeafTable,
        X: Array,
        trees: range,
        sums: Array,
        centre: Array | None = None,
    ) -> None:
        dispatch.add_votes(forest, table, self._rows(X), trees, sums, centre, self.tuning)

    def add_shap(
        self,
        forest: Forest,
        terms: Terms,
        X: Array,
        sums: Array,
        progress: Callable[[float], object],
    ) -> None:
        shap.add_shap(forest, terms, self._rows(X), sums, progress, self.tuning)

    def find_quantiles(self, visits: Visits, leaves: Distributions, goals: np.ndarray) -> Array:
        parts = streamed.visited_steps(visits, leaves, self.tuning)
        ranks = [quantiles.find_quantiles(*part, goals) for part in parts]
        return ranks[0] if len(ranks) == 1 else cp.concatenate(ranks)

    def _rows(self, X: Array) -> Array:
        """Host rows stay where they are, to be streamed."""
        return X if isinstance(X, np.ndarray) or issparse(X) else self.adopt(X)


@cache
def _probe(index: int) -> None:
    """Compile and run a kernel: a driver can be present without the compiler."""
    n_devices = cp.cuda.runtime.getDeviceCount()
    if not 0 <= index < n_devices:
        raise ValueError(f"there is no device {index}, as this machine has {n_devices}")
    with cp.cuda.Device(index) as device, workspace():
        if int(device.compute_capability) < OLDEST_CAPABILITY:
            raise ValueError(f"device {index} has compute capability {device.compute_capability}")
        bootstrap.bootstrap(Sampling(seed=0, n_rows=1, n_draws=1), range(1)).get()

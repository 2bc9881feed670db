"""The Engine interface, on NumPy arrays."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuforest.engines.cpu.explain import directory, hazards, proximity, quantiles, shap, shap_forks
from gpuforest.engines.cpu.explain.distributions import find_distributions
from gpuforest.engines.cpu.explain.shuffles import shuffle_votes, tree_losses
from gpuforest.engines.cpu.grow.bootstrap import sampler_for
from gpuforest.engines.cpu.grow.forest import grow_forest
from gpuforest.engines.cpu.predict import dispatch, errors, leaf_sums, linear
from gpuforest.engines.cpu.predict.grid import grid_votes
from gpuforest.engines.cpu.rank.table import empty_codes, encode, unranked
from gpuforest.engines.cpu.trim.sweeps import CpuSweeps
from gpuforest.engines.interface import Shuffles, Truth, Votes
from gpuforest.engines.problem import Codes, Rule, Sampling, Targets
from gpuforest.engines.shap_terms import Terms
from gpuforest.model.forest import Array, Forest, LeafTable
from gpuforest.runtime.threads import map_in_threads, spans

_TASK_DRAWS = 2**20


def _on_threads(work: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method that passes the engine's number of threads as the last argument."""
    return lambda engine, *arguments: work(*arguments, engine.n_threads)


class CpuEngine:
    """See gpuforest.engines.interface.Engine. Codes are laid out row after row."""

    name = "cpu"
    xp: ModuleType = np

    empty_codes = staticmethod(empty_codes)
    link = CpuSweeps
    grid_votes = _on_threads(grid_votes)
    trace_errors = _on_threads(errors.trace_errors)
    add_to_leaves = _on_threads(leaf_sums.add_to_leaves)
    add_visited = _on_threads(leaf_sums.add_visited)
    interpolate = _on_threads(linear.interpolate)
    multiply = _on_threads(linear.multiply)
    add_pairs = _on_threads(leaf_sums.add_pairs)
    tree_losses = _on_threads(tree_losses)
    plan_forks = _on_threads(shap_forks.plan_forks)
    add_forks = _on_threads(shap_forks.add_forks)
    find_distributions = _on_threads(find_distributions)
    find_quantiles = _on_threads(quantiles.find_quantiles)
    add_heights = _on_threads(quantiles.add_heights)
    find_hazards = _on_threads(hazards.find_hazards)
    sum_curves = _on_threads(hazards.sum_curves)
    count_shared_leaves = _on_threads(proximity.count_shared_leaves)
    find_nearest = _on_threads(proximity.find_nearest)
    look_up_nearest = _on_threads(directory.look_up_nearest)

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads

    def __enter__(self) -> "CpuEngine":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def adopt(self, array: Array) -> np.ndarray:
        if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
            return np.asarray(array)
        return np.from_dlpack(array, device="cpu")

    def to_host(self, array: Array) -> np.ndarray:
        return self.adopt(array)

    def empty_values(self, n_values: int, n_rows: int) -> np.ndarray:
        return np.empty(n_values)

    def has_room(self, n_bytes: int) -> bool:
        return True

    def encode(self, X: Array, n_levels: np.ndarray) -> Codes:
        return encode(self.adopt(X), n_levels, self.n_threads)

    def encode_for_cuts(self, X: Array) -> Codes:
        return unranked(self.adopt(X))

    def adopt_codes(self, codes: Codes) -> Codes:
        codes = codes.moved(self.adopt)
        if codes.is_sparse or codes.codes.strides[1] == codes.codes.itemsize:
            return codes
        return codes._replace(codes=np.ascontiguousarray(codes.codes))

    def bootstrap(self, sampling: Sampling, trees: range) -> np.ndarray:
        counts = np.empty((len(trees), sampling.n_rows), np.uint32)
        sampler = sampler_for(sampling)
        map_in_threads(
            lambda span: np.copyto(counts[span], sampler.counts(trees[span])),
            spans(len(trees), max(_TASK_DRAWS // sampling.n_rows, 1)),
            self.n_threads,
        )
        return counts

    def draw_rows(self, sampling: Sampling, trees: range) -> np.ndarray:
        return sampler_for(sampling).rows(trees)

    def grow(
        self,
        codes: Codes,
        targets: Targets,
        rule: Rule,
        sampling: Sampling,
        trees: range,
        progress: Callable[[int], object],
    ) -> Forest:
        codes = self.adopt_codes(codes)
        return grow_forest(codes, targets, rule, sampling, trees, progress, self.n_threads)

    def apply(self, forest: Forest, X: Array, trees: range, in_bag: Array | None = None) -> Array:
        return dispatch.apply(forest, self._rows(X), trees, self.n_threads, in_bag)

    def add_votes(
        self,
        forest: Forest,
        table: LeafTable,
        X: Array,
        trees: range,
        sums: Array,
        centre: Array | None = None,
    ) -> None:
        dispatch.add_votes(forest, table, self._rows(X), trees, sums, centre, self.n_threads)

    def add_shap(
        self,
        forest: Forest,
        terms: Terms,
        X: Array,
        sums: Array,
        progress: Callable[[float], object],
    ) -> None:
        shap.add_shap(forest, terms, self.adopt(X), sums, progress, self.n_threads)

    def sum_errors(self, votes: Votes, truth: Truth, changes: Array | None = None) -> Array:
        by_row = None if changes is None else changes.transpose(1, 0, 2)
        return errors.sum_errors(votes, truth, by_row, self.n_threads)

    def shuffled_votes(
        self, forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles
    ) -> Array:
        return shuffle_votes(forest, table, X, shuffles, self.n_threads).transpose(1, 0, 2)

    def _rows(self, X: Array) -> Array:
        return X if issparse(X) else self.adopt(X)

"""The Engine interface, on NumPy arrays."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from gpuforest.engines.cpu.explain import proximity, quantiles, shap
from gpuforest.engines.cpu.explain.shuffles import shuffle_votes, tree_losses
from gpuforest.engines.cpu.grow.bootstrap import sampler_for
from gpuforest.engines.cpu.grow.forest import grow_forest
from gpuforest.engines.cpu.predict import dispatch, errors
from gpuforest.engines.cpu.rank.table import empty_codes, encode
from gpuforest.engines.interface import (
    Distributions,
    Exam,
    Residents,
    Shuffles,
    Truth,
    Visits,
    Votes,
)
from gpuforest.engines.problem import Codes, Rule, Sampling, Targets
from gpuforest.engines.shap_terms import Terms
from gpuforest.model.forest import Array, Forest, LeafTable
from gpuforest.runtime.threads import map_in_threads, spans

_TASK_DRAWS = 2**20


class CpuEngine:
    """See gpuforest.engines.interface.Engine. Codes are laid out row after row."""

    name = "cpu"
    xp: ModuleType = np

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

    def encode(self, X: Array, n_levels: np.ndarray) -> Codes:
        return encode(self.adopt(X), n_levels, self.n_threads)

    def adopt_codes(self, codes: Codes) -> Codes:
        cells, values, value_start = map(self.adopt, codes[:3])
        if cells.strides[1] != cells.itemsize:
            cells = np.ascontiguousarray(cells)
        return codes._replace(codes=cells, values=values, value_start=value_start)

    def empty_codes(self, shape: tuple[int, int], dtype: np.dtype) -> Array:
        return empty_codes(shape, dtype)

    def bootstrap(self, sampling: Sampling, trees: range) -> np.ndarray:
        counts = np.empty((len(trees), sampling.n_rows), np.uint32)
        sampler = sampler_for(sampling)
        map_in_threads(
            lambda span: np.copyto(counts[span], sampler.counts(trees[span])),
            spans(len(trees), max(_TASK_DRAWS // sampling.n_rows, 1)),
            self.n_threads,
        )
        return counts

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
        return dispatch.apply(forest, self.adopt(X), trees, self.n_threads, in_bag)

    def add_votes(
        self,
        forest: Forest,
        table: LeafTable,
        X: Array,
        trees: range,
        sums: Array,
        centre: Array | None = None,
    ) -> None:
        dispatch.add_votes(forest, table, self.adopt(X), trees, sums, centre, self.n_threads)

    def add_shap(
        self,
        forest: Forest,
        terms: Terms,
        X: Array,
        sums: Array,
        progress: Callable[[float], object],
    ) -> None:
        shap.add_shap(forest, terms, self.adopt(X), sums, progress, self.n_threads)

    def trace_errors(self, visits: Visits, table: LeafTable, votes: Votes, truth: Truth) -> Array:
        return errors.trace_errors(visits, table, votes, truth, self.n_threads)

    def sum_errors(self, votes: Votes, truth: Truth, changes: Array | None = None) -> Array:
        by_row = None if changes is None else changes.transpose(1, 0, 2)
        return errors.sum_errors(votes, truth, by_row, self.n_threads)

    def shuffled_votes(
        self, forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles
    ) -> Array:
        return shuffle_votes(forest, table, X, shuffles, self.n_threads).transpose(1, 0, 2)

    def tree_losses(
        self, forest: Forest, table: LeafTable, X: Array, shuffles: Shuffles, exam: Exam
    ) -> Array:
        return tree_losses(forest, table, X, shuffles, exam, self.n_threads)

    def find_quantiles(self, visits: Visits, leaves: Distributions, goals: np.ndarray) -> Array:
        return quantiles.find_quantiles(visits, leaves, goals, self.n_threads)

    def add_heights(self, visits: Visits, leaves: Distributions, ranks: Array, sums: Array) -> None:
        quantiles.add_heights(visits, leaves, ranks, sums, self.n_threads)

    def count_shared_leaves(self, visits: Visits, residents: Residents) -> Array:
        return proximity.count_shared_leaves(visits, residents, self.n_threads)

    def find_nearest(
        self, visits: Visits, residents: Residents, n_wanted: int, first_self: int
    ) -> Array:
        return proximity.find_nearest(visits, residents, n_wanted, first_self, self.n_threads)

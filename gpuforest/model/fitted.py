"""What a fit leaves behind, and its copies on the host and on GPUs."""

import os
import weakref
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.devices import gpu_engine, named_gpu
from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import Objective
from gpuforest.explain.quantiles import Quantiles
from gpuforest.inputs import Schema
from gpuforest.model.bags import Bags
from gpuforest.model.forest import Forest, LeafTable, move_forest
from gpuforest.model.voting import Voting, vote_table

HOST = "cpu"


class Stage(NamedTuple):
    """The trees that one `fit` added. Only a warm start makes more than one."""

    bags: Bags
    tree_params: dict[str, Any]  # as scikit-learn's trees name them
    max_features: int


class Facts(NamedTuple):
    """All that is known of a fit beyond its trees."""

    schema: Schema
    objective: Objective
    n_outputs: int
    classes: list[np.ndarray]  # per output; empty in regression
    voting: Voting
    stages: tuple[Stage, ...]

    @property
    def all_bags(self) -> list[Bags]:
        return [stage.bags for stage in self.stages]

    @property
    def is_categorical(self) -> np.ndarray | None:
        """bool (n_columns,), or None if no column is."""
        special = self.schema.special.items()
        categorical = [j for j, column in special if column.levels is not None]
        return np.isin(np.arange(self.schema.n_columns), categorical) if categorical else None


class Model:
    """A forest that stays where it grew, and is copied to each other place that asks for it.

    Threads need no lock: two that race each make an equal copy, and `setdefault` keeps one.
    """

    def __init__(self, forest: Forest, place: str, facts: Facts) -> None:
        self.facts = facts
        self.n_trees, self.n_leaves = forest.n_trees, len(forest.leaf_rows)
        self.sklearn_trees: dict[int, Any] = {}
        self._importances: np.ndarray | None = None
        self._place = place
        self._gpu = named_gpu(place)
        self._forests = {place: forest}
        self._tables: dict[str, LeafTable] = {}
        if place != HOST:
            _GROWN_ON_GPU.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.host_forest(), HOST, self.facts)

    @property
    def only_on_gpu(self) -> int | None:
        """The GPU that holds the forest, if the host does not."""
        return None if HOST in self._forests else self._gpu

    def host_forest(self) -> Forest:
        if HOST not in self._forests:
            with gpu_engine(self._gpu) as engine:
                copy = move_forest(self._forests[self._place], engine.to_host)
            self._forests.setdefault(HOST, copy)
        return self._forests[HOST]

    def copy_to_host(self) -> None:
        self.host_forest()

    def forest(self, engine: Engine) -> Forest:
        if engine.name == HOST:
            return self.host_forest()
        if engine.name not in self._forests:
            self._forests.setdefault(engine.name, move_forest(self.host_forest(), engine.adopt))
        return self._forests[engine.name]

    def table(self, engine: Engine) -> LeafTable:
        """What the leaves vote."""
        if engine.name not in self._tables:
            table = vote_table(self.forest(engine), self.facts.voting, engine.xp)
            self._tables.setdefault(engine.name, table)
        return self._tables[engine.name]

    def importances(self, n_threads: int) -> np.ndarray:
        if self._importances is None:
            from gpuforest.explain.impurity import impurity_importances  # loads Numba

            facts = self.facts
            widths = facts.schema.n_columns, facts.n_outputs
            forest = self.host_forest()
            self._importances = impurity_importances(forest, facts.objective, *widths, n_threads)
        return self._importances


class QuantileModel(Model):
    """A model whose Quantiles go wherever its forest goes."""

    def __init__(self, forest: Forest, place: str, facts: Facts, quantiles: Quantiles) -> None:
        self._quantiles = {place: quantiles}
        self.levels = quantiles.levels
        super().__init__(forest, place, facts)

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantileModel, (self.host_forest(), HOST, self.facts, self.host_quantiles())

    def copy_to_host(self) -> None:
        super().copy_to_host()
        self.host_quantiles()

    def host_quantiles(self) -> Quantiles:
        if HOST not in self._quantiles:
            with gpu_engine(self._gpu) as engine:
                copy = self._quantiles[self._place].moved(engine.to_host)
            self._quantiles.setdefault(HOST, copy)
        return self._quantiles[HOST]

    def quantiles(self, engine: Engine) -> Quantiles:
        if engine.name not in self._quantiles:
            self._quantiles.setdefault(engine.name, self.host_quantiles().moved(engine.adopt))
        return self._quantiles[engine.name]


_GROWN_ON_GPU: weakref.WeakSet[Model] = weakref.WeakSet()


def _copy_forests_to_host() -> None:
    """A forked child cannot reach its parent's GPU memory."""
    for model in list(_GROWN_ON_GPU):
        model.copy_to_host()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_copy_forests_to_host)

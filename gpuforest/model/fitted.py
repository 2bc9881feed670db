"""What a fit leaves behind, and its copies on the host and on GPUs."""

import os
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gpuforest.engines.devices import gpu_engine, named_gpu
from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import Objective
from gpuforest.inputs import Schema
from gpuforest.model.bags import Bags
from gpuforest.model.forest import (
    Array,
    Forest,
    LeafTable,
    concatenate,
    count_bytes,
    is_on_host,
    move_forest,
)
from gpuforest.model.quantiles import Quantiles
from gpuforest.model.voting import Voting, vote_table

T = TypeVar("T")

HOST = "cpu"
TREE_PARAMS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
)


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


class Placed(Generic[T]):
    """Arrays that stay where they were made, and are copied to each other place that asks.

    Threads need no lock: two that race each make an equal copy, and `setdefault` keeps one.
    """

    def __init__(self, value: T, place: str, move: Callable[[T, Callable[[Array], Array]], T]):
        self.copies, self._place, self._move = {place: value}, place, move

    def on_host(self) -> T:
        if HOST not in self.copies:
            with gpu_engine(named_gpu(self._place)) as engine:
                self.copies.setdefault(HOST, self._move(self.copies[self._place], engine.to_host))
        return self.copies[HOST]

    def on(self, engine: Engine) -> T:
        """Return the engine's copy, or the host's, to be streamed, while it has no room for one."""
        if engine.name == HOST:
            return self.on_host()
        if engine.name not in self.copies:
            copy = host = self.on_host()
            # The block makes the copy whole before another thread finds it.
            with suppress(MemoryError), engine:
                if engine.has_room(count_bytes(host, self._move)):
                    copy = self._move(host, engine.adopt)
            if copy is host:
                return host
            self.copies.setdefault(engine.name, copy)
        return self.copies[engine.name]


class Model:
    """A fitted forest, which never changes, and what is derived from it when first needed."""

    def __init__(
        self, forest: Forest, place: str, facts: Facts, quantiles: Quantiles | None = None
    ) -> None:
        self.facts = facts
        self.n_trees, self.n_leaves = forest.n_trees, len(forest.leaf_rows)
        self.interval_levels = np.empty(0) if quantiles is None else quantiles.levels
        self.sklearn_trees: dict[int, Any] = {}
        self.importances: np.ndarray | None = None
        self.lost_seconds: Counter[str] = Counter()  # see costs.Copy
        self._gpu = named_gpu(place)
        self._forest = Placed(forest, HOST if is_on_host(forest.splits) else place, move_forest)
        self._quantiles = quantiles and Placed(
            quantiles, HOST if is_on_host(quantiles.steps) else place, Quantiles.moved
        )
        self._tables: dict[str, LeafTable] = {}
        if any(one and HOST not in one.copies for one in (self._forest, self._quantiles)):
            _GROWN_ON_GPU.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.host_forest(), HOST, self.facts, self.host_quantiles())

    def joined(self, later: Forest, engine: Engine) -> Forest:
        """Return these trees and the later ones: on the engine if they are, and it has room."""
        if not is_on_host(later.splits) and not is_on_host((own := self.forest(engine)).splits):
            with suppress(MemoryError):
                return concatenate([own, later], engine.xp)
        return concatenate([self.host_forest(), move_forest(later, engine.to_host)])

    def with_facts(self, facts: Facts) -> "Model":
        """Return the same trees, on the host."""
        return Model(self.host_forest(), HOST, facts, self.host_quantiles())

    @property
    def only_on_gpu(self) -> int | None:
        """The GPU that holds the forest, if the host does not."""
        return None if HOST in self._forest.copies else self._gpu

    @property
    def gpu_with_copy(self) -> int | None:
        """A GPU that holds the forest, if any does."""
        for place in tuple(self._forest.copies):
            if place != HOST:
                return named_gpu(place)
        return None

    def copy_to_host(self) -> None:
        self.host_forest()
        self.host_quantiles()

    def host_forest(self) -> Forest:
        return self._forest.on_host()

    def forest(self, engine: Engine) -> Forest:
        return self._forest.on(engine)

    def host_quantiles(self) -> Quantiles | None:
        return self._quantiles.on_host() if self._quantiles else None

    def quantiles(self, engine: Engine) -> Quantiles:
        assert self._quantiles, "Only a quantile forest has these."
        return self._quantiles.on(engine)

    def table(self, engine: Engine) -> LeafTable:
        """What the leaves vote."""
        if engine.name in self._tables:
            return self._tables[engine.name]
        if engine.name != HOST and not is_on_host((forest := self.forest(engine)).splits):
            with suppress(MemoryError):
                with engine:  # so that the table is whole before another thread finds it
                    table = vote_table(forest, self.facts.voting, engine.xp)
                return self._tables.setdefault(engine.name, table)
        if HOST not in self._tables:
            self._tables.setdefault(HOST, vote_table(self.host_forest(), self.facts.voting, np))
        return self._tables[HOST]


_GROWN_ON_GPU: weakref.WeakSet[Model] = weakref.WeakSet()


def _copy_forests_to_host() -> None:
    """A forked child cannot reach its parent's GPU memory."""
    for model in list(_GROWN_ON_GPU):
        model.copy_to_host()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_copy_forests_to_host)

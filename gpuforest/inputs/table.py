"""What an input looks like before it is read (Source), and after (Table)."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.values import Values
from gpuforest.model.forest import Array

TALL_ROWS = 2**14  # from here on a column's cells take longer to read than the calls to read it


class Table:
    """Validated rows: float32 or float64, with NaN for missing and a number for each category."""

    def __init__(self, X: Array, device: int | None = None) -> None:
        self.X = X
        self.shape: tuple[int, int] = X.shape
        self.device = device  # None on the host, else the CUDA index

    @property
    def stored_shape(self) -> tuple[int, int]:
        """The rows, and how many cells of each an engine reads."""
        return self.shape

    def take(self, rows: np.ndarray | slice) -> "Table":
        """Return the rows chosen by a host mask, host indices or a slice."""
        return type(self)(self.X[rows], self.device)

    def take_columns(self, columns: np.ndarray) -> "Table":
        return type(self)(self.X[:, columns], self.device)

    def on_host(self) -> "Table":
        return self if self.device is None else Table(to_host(self.X))

    def encode(self, engine: Engine, schema: Schema) -> Codes:
        return engine.encode(self._within_reach(engine), schema.n_levels)

    def blocks(self, engine: Engine) -> Iterator[tuple[slice, Array]]:
        """Yield all rows in order, as dense arrays that the engine can read."""
        yield slice(0, self.shape[0]), self._within_reach(engine)

    def walk_blocks(self, engine: Engine) -> Iterator[tuple[slice, Array]]:
        """The same for `Engine.apply` and `add_votes`, which also take sparse rows."""
        return self.blocks(engine)

    def _within_reach(self, engine: Engine) -> Array:
        # Host rows stay where they are, so that a GPU can stream them.
        return self.X if self.device is None else engine.adopt(self.X)


class Source(Protocol):
    """One kind of input. Plain numbers are converted in bulk, and the rest column by column."""

    shape: tuple[int, ...]
    names: tuple[str, ...] | None  # as in Schema
    headings: tuple[str, ...] | None
    n_threads: int  # that may work on it at once

    def irregular_columns(self) -> Sequence[int]:
        """Return the columns that `table` cannot convert in bulk."""

    def column(self, j: int) -> Values: ...

    def table(self, converted: dict[int, np.ndarray]) -> Table:
        """Return all rows, with these host columns, the irregular ones among them, put in."""

    def find_infinity(self, table: Table) -> tuple[int, int] | None:
        """Return the row and column of one infinite cell."""

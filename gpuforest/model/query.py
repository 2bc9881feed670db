"""A model, the rows that it is asked about, and the engine on which they meet."""

from typing import NamedTuple

from gpuforest.engines.interface import Engine
from gpuforest.inputs import Table
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array


class Query(NamedTuple):
    model: Model
    rows: Table
    engine: Engine
    verbose: int

    def deliver(self, result: Array) -> Array:
        """Return the engine's result where the rows came from."""
        return self.engine.to_host(result) if self.rows.device is None else result

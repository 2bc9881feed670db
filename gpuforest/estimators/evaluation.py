"""Proximities, as a method of every forest."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from gpuforest.engines.interface import Engine
from gpuforest.estimators.importance import Importance
from gpuforest.explain.proximity import fill_proximities, find_residents, nearest_proximities
from gpuforest.inputs import Table, read_rows
from gpuforest.model.forest import Array
from gpuforest.model.visiting import Reader
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar


class Evaluation(Importance):
    def proximity(self, X: Any, Y: Any = None, *, n_neighbors: int | None = None) -> Any:
        """Return the share of trees in which a row of X and a row of Y end in the same leaf.

        The result is (len(X), len(Y)), and Y is X by default. With `n_neighbors`, it is a SciPy
        CSR array of each row's highest non-zero shares, and the full matrix is never built.
        Ties then go to the earlier row, and without Y no row is its own neighbour.
        """
        if n_neighbors is not None:
            check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
        model, rows, engine = self._prepare(X, walks=4)
        others = rows if Y is None else read_rows(Y, model.facts.schema)
        with engine, progress_bar("Comparing", rows.shape[0], "row", self.verbose) as progress:
            out = None if n_neighbors else _full_matrix(engine, rows, others)
            forest = model.forest(engine)
            job = engine, forest, rows, find_residents(Reader(engine, others), forest)
            if n_neighbors:
                return nearest_proximities(*job, int(n_neighbors), Y is None, progress)
            fill_proximities(*job, out, progress)
            return out


def _full_matrix(engine: Engine, rows: Table, others: Table) -> Array:
    """Return room for the result, where the rows came from."""
    shape = (rows.shape[0], others.shape[0])
    purpose = f"A matrix of {shape[0]:,} x {shape[1]:,} proximities"
    advice = "Pass n_neighbors to keep only each row's nearest."
    needed = 8 * shape[0] * shape[1]
    if rows.device is None:
        require_memory(needed, purpose, advice)
    try:
        return (np if rows.device is None else engine.xp).empty(shape)
    except MemoryError as error:
        raise MemoryError(f"{purpose} needs {needed / 2**30:,.1f} GiB. {advice}") from error

"""The prediction for each row at each point of a grid, and its mean over the rows."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.utils import check_scalar

from gpuforest.engines.grid import Grid
from gpuforest.explain.dependence.axes import GridAxis, choose_axis, read_axis
from gpuforest.inputs import Schema
from gpuforest.model.forest import Array, table_width
from gpuforest.model.query import Query
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import average
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.threads import spans
from gpuforest.training.totals import pairwise_sum, pairwise_sum_of_parts
from gpuforest.training.weights import read_sample_weight

WALKS = 10  # about what a row's curve costs, in predictions
CHUNK_CELLS = 2**23  # of rows x points x outputs, held at once
_CELL_BYTES = 32

# Given some of the query's rows as the engine's own array, it returns the response of each row at
# each point: float64 (n_rows * n_points, n_responses). `Grid.variants` lists those for any model.
Respond: TypeAlias = Callable[[Query, Array, Grid], Array]


class DependenceRequest(NamedTuple):
    columns: tuple[int, ...]
    custom: dict[int, GridAxis]
    resolution: int
    percentiles: tuple[float, float]


class Dependence(NamedTuple):
    """On the host."""

    axes: list[GridAxis]
    cells: list[np.ndarray]  # of each axis's column in X
    average: np.ndarray  # (n_responses, *grid shape)
    individual: np.ndarray  # (n_responses, n_curves, *grid shape)


def feature_columns(schema: Schema, features: Any) -> list[int]:
    is_one = isinstance(features, str) or not np.iterable(features)
    is_one |= isinstance(features, tuple) and schema.find(features) is not None
    columns = list(map(schema.number_of, [features] if is_one else features))
    if len(columns) not in (1, 2) or len(set(columns)) < len(columns):
        raise ValueError(f"features must name one column, or two different ones. Got {features!r}.")
    return columns


def request_dependence(
    schema: Schema, features: Any, resolution: int, percentiles: Any, custom_values: Any
) -> DependenceRequest:
    columns = tuple(feature_columns(schema, features))
    check_scalar(resolution, "grid_resolution", Integral, min_val=2)
    is_pair = np.shape(percentiles) == (2,) and all(isinstance(one, Real) for one in percentiles)
    if not (is_pair and 0 <= percentiles[0] < percentiles[1] <= 1):
        raise ValueError(
            f"percentiles must be two rising numbers from 0 to 1. Got {percentiles!r}."
        )
    if not isinstance(custom_values, Mapping | None):
        raise TypeError("custom_values must be a dict from features to lists of their values.")
    given = {schema.number_of(name): values for name, values in (custom_values or {}).items()}
    custom = {j: read_axis(schema, j, given[j]) for j in columns if j in given}
    return DependenceRequest(columns, custom, int(resolution), tuple(percentiles))


def mean_grid_votes(query: Query, X: Array, grid: Grid) -> Array:
    """The `Respond` that gives `mean_votes`."""
    model, _, engine, _ = query
    sums = engine.grid_votes(model.forest(engine), model.table(engine), X, grid)
    return average(sums, model.n_trees, model.facts.voting)


def trace_dependence(
    query: Query,
    request: DependenceRequest,
    respond: Respond,
    choose_curves: Callable[[int], np.ndarray],
    sample_weight: Any = None,
) -> Dependence:
    """`choose_curves(n_rows)` gives the rows whose own curves are kept, ascending."""
    model, rows, engine, verbose = query
    n_rows, chosen = rows.shape[0], choose_curves(rows.shape[0])
    weights = None if sample_weight is None else read_sample_weight(sample_weight, n_rows)
    shares = None if weights is None else weights / pairwise_sum(weights)
    with engine, progress_bar("Partial dependence", n_rows, "row", verbose) as progress:
        reader = Reader(engine, rows)
        axes, cells = _lay_out(reader, model.facts.schema, request)
        grid = Grid(request.columns, tuple(axis.floats for axis in axes))
        row_cells = grid.n_points * table_width(model.table(engine))
        advice = "Lower grid_resolution" + ", or pass fewer rows" * bool(len(chosen))
        n_bytes = (8 * len(chosen) + _CELL_BYTES) * row_cells
        require_memory(n_bytes, "Partial dependence", f"{advice}.")
        curves: list[np.ndarray] = []  # one array, made once its width is known

        def weighted_parts() -> Iterator[Array]:
            for part in spans(n_rows, _chunk_rows(query, max(row_cells, rows.shape[1]))):
                found = respond(query, reader[part], grid)
                found = found.reshape(part.stop - part.start, *grid.shape, -1)
                if not curves:
                    curves.append(np.empty((len(chosen), *found.shape[1:])))
                kept = slice(*chosen.searchsorted([part.start, part.stop]))
                curves[0][kept] = engine.to_host(found[engine.adopt(chosen[kept] - part.start)])
                if shares is not None:
                    found = (found.T * engine.adopt(shares[part])).T
                yield found
                progress(part.stop - part.start)

        total = engine.to_host(pairwise_sum_of_parts(weighted_parts()))
    mean = total / n_rows if shares is None else total
    return Dependence(axes, cells, np.moveaxis(mean, -1, 0), np.moveaxis(curves[0], -1, 0))


def _lay_out(
    rows: Reader, schema: Schema, request: DependenceRequest
) -> tuple[list[GridAxis], list[np.ndarray]]:
    columns, to_host = list(request.columns), rows.engine.to_host
    cells = list(to_host(rows.columns(columns)).astype(np.float64).T)
    axes = [
        request.custom.get(j)
        or choose_axis(schema, j, own, request.resolution, request.percentiles)
        for j, own in zip(columns, cells, strict=True)
    ]
    return axes, cells


def _chunk_rows(query: Query, row_cells: int) -> int:
    """Return a power of two, so that the sum over the rows has the same bits for any."""
    n_rows = 1 << (max(CHUNK_CELLS // row_cells, 1).bit_length() - 1)
    while n_rows > 1 and not query.engine.has_room(n_rows * row_cells * _CELL_BYTES):
        n_rows //= 2
    return n_rows

"""Each row's survival curve or cumulative hazard: the mean of those of its leaves.

A leaf's curve is rounded to whole numbers whose sums are exact, so their order cannot matter.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_array

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Curve, Distributions, Engine, Visits
from gpuforest.model import visiting
from gpuforest.model.bags import barred_batches
from gpuforest.model.forest import Array, is_on_host
from gpuforest.model.query import Query
from gpuforest.model.survival.hazards import SurvivalModel
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.threads import spans

WALKS = 3  # about what a row's curve costs, in predictions
_SUM_BITS = 47  # of float64's 53. A leaf's cumulative hazard is below 2**6


class StepFunction:
    """A curve that can be called at any times, as scikit-survival's of the same name.

    Attributes
    ----------
    x : ndarray of shape (n_times,)
        The times, ascending.
    y : ndarray of shape (n_times,)
        The value from each of those times up to the next. The last one lasts.
    initial : float
        The value before the first time.
    """

    a, b = 1.0, 0.0  # scikit-survival's curves are a * y + b

    def __init__(self, x: np.ndarray, y: np.ndarray, initial: float) -> None:
        self.x, self.y, self.initial = x, y, initial

    @property
    def domain(self) -> tuple[float, float]:
        """The times of which the training samples tell."""
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        places = np.searchsorted(self.x, read_times(times), "right") - 1
        values = np.where(places < 0, self.initial, self.y[places])
        return values[0] if len(values) == 1 else values

    def __repr__(self) -> str:
        return f"StepFunction(x={self.x!r}, y={self.y!r})"


def read_times(times: Any) -> np.ndarray:
    """Return float64 (n_times,)."""
    given = np.atleast_1d(to_host(times))
    if given.ndim > 1 or given.dtype.kind in "mM":
        raise ValueError(f"times must be a list of numbers, in the unit of y. Got {times!r}.")
    options = {"ensure_2d": False, "ensure_non_negative": True, "input_name": "times"}
    return check_array(given, dtype=np.float64, **options)


def step_functions(times: np.ndarray, curves: Array, is_survival: bool) -> np.ndarray:
    """Return an object array with a StepFunction for each row. The times ascend."""
    functions = (StepFunction(times, curve, float(is_survival)) for curve in to_host(curves))
    return np.fromiter(functions, object, len(curves))


def predict_curves(query: Query, times: np.ndarray, is_survival: bool, oob: bool = False) -> Array:
    """Return float64 (n_rows, len(times)). With `oob`, the rows are those of the fit."""
    model, rows, engine, verbose = query
    distinct, places = np.unique(times, return_inverse=True)
    assert isinstance(model, SurvivalModel)
    shape, unit = (rows.shape[0], len(times)), 2.0 ** (_SUM_BITS - model.n_trees.bit_length())
    if rows.device is None:
        advice = "Pass the times that you need, as in times=[30, 365], or fewer rows at a time."
        require_memory((16 if oob else 8) * shape[0] * shape[1], "The prediction", advice)
    with engine, progress_bar("Curves", shape[0], "row", verbose) as progress:
        hazards = model.hazards(engine)
        columns = engine.adopt(np.searchsorted(distinct, hazards.event_times).astype(np.int32))
        curve = Curve(columns, hazards.rank_bits, is_survival, unit)
        leaves = Distributions(hazards.start, hazards.steps)
        result = (np if rows.device is None else engine.xp).empty(shape)
        chosen = slice(None) if np.array_equal(distinct, times) else engine.adopt(places)
        add_up = _sums_out_of_bag if oob else _sums
        for chunk, sums, n_trees in add_up(query, leaves, curve, len(distinct)):
            with np.errstate(invalid="ignore"):
                sums /= unit * n_trees
            result[chunk] = query.deliver((1 - sums if is_survival else sums)[:, chosen])
            progress(len(sums))
        return result


def _sums(
    query: Query, leaves: Distributions, curve: Curve, n_times: int
) -> Iterator[tuple[slice, Array, Array]]:
    """Yield runs of rows, their `Engine.sum_curves`, and the number of trees in those."""
    model, rows, engine, _ = query
    forest, n_cells = model.forest(engine), model.n_leaves * n_times
    is_shared = rows.shape[0] * model.n_trees > 2 * model.n_leaves
    if is_shared and n_cells <= min(4 * len(leaves.steps), visiting.CHUNK_CELLS):
        # At so few times, a leaf's curve is faster to look up than to follow for each row.
        each = Visits(engine.xp.arange(model.n_leaves, dtype=np.int32)[None], np.zeros(1, np.int64))
        table = _sum_curves(engine, each, leaves, curve, n_times)
        for block, X in rows.walk_blocks(engine):
            sums = engine.xp.zeros((X.shape[0], n_times))
            engine.add_votes(forest, table, X, range(model.n_trees), sums)
            yield block, sums, model.n_trees
        return
    for chunk, visits in visiting.visit_in_chunks(engine, forest, rows, 4 * n_times):
        yield chunk, _sum_curves(engine, visits, leaves, curve, n_times), model.n_trees


def _sums_out_of_bag(
    query: Query, leaves: Distributions, curve: Curve, n_times: int
) -> Iterator[tuple[slice, Array, Array]]:
    """A tree that drew a row sends it to one more leaf, which has no steps."""
    model, rows, engine, _ = query
    xp, reader, forest = engine.xp, visiting.Reader(engine, rows), model.forest(engine)
    home = np if is_on_host(leaves.start) else xp
    leaves = leaves._replace(start=home.concatenate([leaves.start, leaves.start[-1:]]))
    sums, n_trees = xp.zeros((rows.shape[0], n_times)), xp.zeros((rows.shape[0], 1))
    for trees, barred in barred_batches(engine, model.facts.all_bags):
        reached, leaf_start = reader.visit(forest, trees, barred)
        n_trees[:, 0] += (reached >= 0).sum(axis=0)
        empty = engine.adopt((model.n_leaves - leaf_start[:, None]).astype(np.int32))
        for chunk in spans(len(sums), visiting.CHUNK_CELLS // max(len(trees), 4 * n_times)):
            some = xp.ascontiguousarray(xp.where(reached[:, chunk] < 0, empty, reached[:, chunk]))
            sums[chunk] += _sum_curves(engine, Visits(some, leaf_start), leaves, curve, n_times)
    for chunk in spans(len(sums), visiting.CHUNK_CELLS // n_times):
        yield chunk, sums[chunk], n_trees[chunk]


def _sum_curves(
    engine: Engine, visits: Visits, leaves: Distributions, curve: Curve, n_times: int
) -> Array:
    sums = engine.xp.zeros((visits.leaves.shape[1], n_times))
    engine.sum_curves(visits, leaves, curve, sums)
    return sums

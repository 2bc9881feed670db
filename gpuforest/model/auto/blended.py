"""The fitted model, and its predictions."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.interface import Curves, Engine
from gpuforest.inputs import Schema, Table
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.auto.curves import move_curves
from gpuforest.model.auto.links import LOG, LOGISTIC, to_means
from gpuforest.model.fitted import HOST, Facts, Model
from gpuforest.model.forest import Array, Forest, table_width
from gpuforest.model.query import Query
from gpuforest.model.voting import FEWER_ROWS, mean_votes
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.threads import spans

_BLOCK_CELLS = 2**24


class Formula(NamedTuple):
    """All of a model but its trees, on the host. A prediction is offset + unit * link(score)."""

    link: str
    offset: float
    unit: float
    additive: Curves  # its share of the scores. Each curve has a mean of 0
    projections: Curves  # more columns for the trees, after the table's own


class Spread(NamedTuple):
    """How far a regressor misses."""

    trees: Model  # of the size of the error, in the formula's unit
    ratios: np.ndarray  # float64, ascending: held-out errors over what these trees expected


class BlendedModel(Model):
    """A score is the sum of the additive curves and of all trees, the first of which is a leaf."""

    def __init__(
        self, forest: Forest, place: str, facts: Facts, formula: Formula, spread: Spread | None
    ) -> None:
        super().__init__(forest, place, facts)
        self.formula, self.spread, self.width = formula, spread, table_width(forest.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlendedModel, (self.host_forest(), HOST, self.facts, self.formula, self.spread)


def blend_of(query: Query) -> BlendedModel:
    assert isinstance(query.model, BlendedModel)
    return query.model


def widened_schema(schema: Schema, n_projections: int) -> Schema:
    """Return the columns as the trees see them."""
    n_levels = np.append(schema.n_levels, np.zeros(n_projections, np.int32))
    return Schema(None, len(n_levels), n_levels, schema.special)


def widen(engine: Engine, projections: Curves, X: Array) -> Array:
    """Return the engine's dense rows with their projections, which are rounded to float32."""
    if not projections.width:
        return X
    found = engine.interpolate(move_curves(projections, engine.adopt), X)
    return engine.xp.concatenate([X, as_single(found)], axis=1)


def as_single(values: Array) -> Array:
    """Round to float32. The least numbers become 0, as a GPU would flush them."""
    return (values * (abs(values) > 2.0**-100)).astype(np.float32)


def dense_blocks(engine: Engine, rows: Table, row_cells: int) -> Iterator[tuple[slice, Array]]:
    """Yield runs of rows as the engine's own arrays. The caller holds `row_cells` for each row."""
    for block, X in rows.blocks(engine):
        for part in spans(len(X), _BLOCK_CELLS // max(row_cells, rows.shape[1])):
            yield slice(block.start + part.start, block.start + part.stop), engine.adopt(X[part])


def sum_of_curves(engine: Engine, curves: Curves, rows: Table) -> Array:
    """Return `interpolate` of the host's curves. Only their columns of a sparse table get dense."""
    if isinstance(rows, SparseTable):
        used = np.union1d(curves.column, 0)  # a table needs a column
        places = used.searchsorted(curves.column).astype(np.int32)
        rows, curves = rows.take_columns(used), curves._replace(column=places)
    own = move_curves(curves, engine.adopt)
    parts = [engine.interpolate(own, engine.adopt(X)) for _, X in rows.blocks(engine)]
    return engine.xp.concatenate(parts)


def find_scores(model: BlendedModel, engine: Engine, X: Array) -> Array:
    """Return float64 (n_rows, width) for the engine's dense rows."""
    scores = engine.interpolate(move_curves(model.formula.additive, engine.adopt), X)
    wide, forest = widen(engine, model.formula.projections, X), model.forest(engine)
    engine.add_votes(forest, forest.values, wide, range(forest.n_trees), scores)
    return scores


def _sparse_scores(model: BlendedModel, engine: Engine, rows: Table) -> Array:
    scores, forest = sum_of_curves(engine, model.formula.additive, rows), model.forest(engine)
    for block, X in rows.walk_blocks(engine):
        engine.add_votes(forest, forest.values, X, range(forest.n_trees), scores[block])
    return scores


def as_means(formula: Formula, scores: Array, xp: Any) -> Array:
    """Return (n_rows, classes or 1), from scores of shape (n_rows, width)."""
    means = to_means(formula.link, xp.ascontiguousarray(scores.T), xp)
    if formula.link == LOGISTIC:
        means = xp.concatenate([1 - means, means])
    return xp.ascontiguousarray((formula.offset + formula.unit * means).T)


def find_means(model: BlendedModel, engine: Engine, X: Array) -> Array:
    return as_means(model.formula, find_scores(model, engine, X), engine.xp)


def predict_means(query: Query) -> Array:
    """Return the engine's float64 (n_rows, classes or 1). Call it inside `with engine:`."""
    model = blend_of(query)
    engine, shape = query.engine, (query.rows.shape[0], sum(model.facts.voting.n_classes) or 1)
    if engine.xp is np:
        require_memory(8 * math.prod(shape), "The prediction", FEWER_ROWS)
    if isinstance(query.rows, SparseTable) and not model.formula.projections.width:
        return as_means(model.formula, _sparse_scores(model, engine, query.rows), engine.xp)
    means = engine.xp.empty(shape)
    for block, scores in _score_blocks(model, engine, query.rows):
        means[block] = as_means(model.formula, scores, engine.xp)
    return means


def _score_blocks(
    model: BlendedModel, engine: Engine, rows: Table
) -> Iterator[tuple[slice, Array]]:
    """Of a sparse table, only the curves' columns are made dense, unless there are projections."""
    if model.formula.projections.width or not isinstance(rows, SparseTable):
        for block, X in dense_blocks(engine, rows, model.width):
            yield block, find_scores(model, engine, X)
        return
    curves, forest = model.formula.additive, model.forest(engine)
    few = rows.take_columns(np.append(curves.column, 0))  # a table needs a column
    curves = curves._replace(column=np.arange(len(curves.column), dtype=np.int32))
    for block, X in dense_blocks(engine, few, model.width):
        scores = engine.interpolate(move_curves(curves, engine.adopt), X)
        for part, X in rows.take(np.arange(block.start, block.stop)).walk_blocks(engine):
            engine.add_votes(forest, forest.values, X, range(forest.n_trees), scores[part])
        yield block, scores


def interval_ratios(spread: Spread, coverage: float) -> np.ndarray:
    """Return the two ratios that a new error falls below or above with equal, small chances."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ValueError(f"coverage must be a number between 0 and 1, such as 0.9. Got {coverage}.")
    n_outside = int(round((len(spread.ratios) + 1) * (1 - coverage) / 2, 6))
    if not n_outside:
        warn_caller(f"Even the widest interval may cover less than {coverage}. Fit with more rows.")
    return spread.ratios[[max(n_outside - 1, 0), -max(n_outside, 1)]]


def predict_interval(query: Query, ratios: np.ndarray) -> Array:
    model = blend_of(query)
    assert model.spread is not None
    engine, trees = query.engine, model.spread.trees
    with engine:
        forest = trees.forest(engine)
        sizes = mean_votes(engine, forest, forest.values, trees.facts.voting, query.rows)
        ends = predict_means(query) + sizes * engine.adopt(ratios * model.formula.unit)
        return query.deliver(ends.clip(0, None) if model.formula.link == LOG else ends)

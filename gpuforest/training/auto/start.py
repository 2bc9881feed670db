"""Before any tree: the additive model, the projections, and the ranked table."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import Curves, Engine
from gpuforest.inputs import Table
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.auto.blended import Formula, sum_of_curves, widen, widened_schema
from gpuforest.model.auto.curves import bare_curves
from gpuforest.model.forest import Array
from gpuforest.model.visiting import Reader
from gpuforest.training.auto.additive import AdditiveFit, AdditiveSearch
from gpuforest.training.auto.chains import SearchData, child_seed
from gpuforest.training.auto.goal import DealtRows, Goal, given_rows
from gpuforest.training.auto.terms import Basis, combine_terms, make_projections, make_terms
from gpuforest.training.plan import Plan

_SAMPLE_ROWS, _SAMPLE_CELLS = 2**15, 2**25  # the most that the additive model learns from
_DENSE_CELLS = 2**25  # a larger sparse table stays so, and gets no projections
_SPARSE_COLUMNS = 2**10  # of such a table: the fullest, from which the additive model chooses
_PENALTY_FITS = 12  # at an effort of 1
_LOG_GAIN = 0.99  # the ratio of losses at which the log link is taken


class Start(NamedTuple):
    data: SearchData
    formula: Formula  # with the whole of the additive model that will be kept
    level: np.ndarray  # float64 (width,): what that model adds to all rows
    # The scores of each fold's additive model and, if there is a refit, of that of all rows. Each
    # is (width, n_rows), less the constant.
    scores: list[Array]


def make_start(
    engine: Engine, plan: Plan, goals: list[Goal], folds: DealtRows, effort: float, seed: int
) -> Start:
    """Of the goals, take the one that the additive model meets best."""
    rows, schema = _read_rows(engine, plan), plan.facts.schema
    offered, columns = _offer_columns(rows)
    n_taken = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)), 64)
    sample = np.sort(shuffled_order(rows.shape[0], child_seed(seed, 0), np)[:n_taken])
    X, width = offered[engine.adopt(sample)], len(goals[0].targets)
    terms = make_terms(engine, X, schema.n_levels[columns], goals[0].weights[sample], width)
    fit = _best_fit([AdditiveSearch(engine, terms, one, folds, sample) for one in goals], effort)
    factors = fit.factors[:, : folds.n_run + folds.refits]
    curves, level, scores = _score_rows(offered, terms, factors)
    curves = curves._replace(column=columns[curves.column].astype(np.int32))
    projections, table, goal = bare_curves([], [], []), rows.table, fit.goal
    if not rows.is_sparse:
        projections = make_projections(engine, terms, child_seed(seed, 1))
        wide = widen(engine, projections, engine.adopt(rows[:]))
        table = Table(engine.xp.ascontiguousarray(wide), table.device)
    codes = table.encode(engine, widened_schema(schema, projections.width))
    own = plan.bags.sampling.groups, engine.adopt(goal.targets), engine.adopt(goal.weights)
    data = SearchData(engine, goal, Reader(engine, table), codes, schema.n_columns, *own)
    formula = Formula(goal.loss.link, goal.offset, goal.unit, curves, projections)
    return Start(data, formula, level, scores)


def _read_rows(engine: Engine, plan: Plan) -> Reader:
    rows = plan.rows if plan.bags.keep is None else plan.rows.take(given_rows(plan))
    if isinstance(rows, SparseTable) and math.prod(rows.shape) <= _DENSE_CELLS:
        rows = Table(rows.X.toarray())
    return Reader(engine, rows)


def _offer_columns(rows: Reader) -> tuple[Reader, np.ndarray]:
    """Return the table that the additive model sees, and its columns' numbers."""
    if not rows.is_sparse:
        return rows, np.arange(rows.shape[1])
    n_stored = np.bincount(rows.table.X.indices, minlength=rows.shape[1])
    columns = np.sort(np.argsort(-n_stored, kind="stable")[:_SPARSE_COLUMNS])
    return Reader(rows.engine, rows.table.take_columns(columns)), columns


def _best_fit(searches: list[AdditiveSearch], effort: float) -> AdditiveFit:
    first, *others = searches
    n_fits = int(_PENALTY_FITS * math.sqrt(effort))
    best = first.tuned(first.first_fit(), n_fits)
    for other in others:
        if (found := other.first_fit(best.powers)).loss < best.loss * _LOG_GAIN:
            best = other.tuned(found, n_fits // 2)
    return best


def _score_rows(
    rows: Reader, terms: Basis, factors: np.ndarray
) -> tuple[Curves, np.ndarray, list[Array]]:
    """Return the last fit's curves and level, and each fit's scores of all rows."""
    engine, xp, (width, n_fits, _) = rows.engine, rows.engine.xp, factors.shape
    by_fit = factors.transpose(1, 0, 2).reshape(n_fits * width, -1)
    curves, level = combine_terms(engine, terms, by_fit)
    scores = sum_of_curves(engine, curves, rows.table)
    scores = xp.ascontiguousarray((scores + engine.adopt(level)).T)
    last = curves._replace(values=np.ascontiguousarray(curves.values[:, -width:]))
    return last, level[-width:], list(scores.reshape(n_fits, width, -1))

"""SHAP values of a self-tuned model. docs/auto.md gives the method."""

from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.engines.interface import Curves, Engine
from gpuforest.explain import shap
from gpuforest.inputs import Table
from gpuforest.model.auto.blended import BlendedModel, as_means, blend_of, dense_blocks, widen
from gpuforest.model.auto.curves import move_curves, take_curves
from gpuforest.model.auto.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, to_means
from gpuforest.model.forest import Array
from gpuforest.model.query import Query
from gpuforest.model.voting import FEWER_ROWS, Voting
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import Progress, progress_bar


def base_value(model: BlendedModel) -> Any:
    """Return the prediction for the mean score: a number, or one for each class."""
    means = as_means(model.formula, _mean_score(model)[None], np)[0]
    return means if model.facts.classes else means[0]


def _mean_score(model: BlendedModel) -> np.ndarray:
    forest = model.host_forest()
    return shap.expected_value(forest, forest.values, Voting(), np) * forest.n_trees


def explain_blend(query: Query) -> Array:
    model = blend_of(query)
    _, rows, engine, verbose = query
    shape = (*rows.shape, sum(model.facts.voting.n_classes) or 1)
    if rows.device is None:
        require_memory(8 * shape[0] * shape[1] * shape[2], "The explanation", FEWER_ROWS)
    base, row_cells = _mean_score(model), (shape[1] + model.formula.projections.width) * shape[2]
    with engine, progress_bar("Explaining", shape[0], "row", verbose) as progress:
        values = (np if rows.device is None else engine.xp).empty(shape)
        for block, X in dense_blocks(engine, rows, row_cells):
            of_scores = _of_scores(model, engine, X, progress)
            found = _through_link(model.formula.link, of_scores, engine.adopt(base), engine.xp)
            values[block] = query.deliver(found * model.formula.unit)
    return values if model.facts.classes else values[..., 0]


def _of_scores(model: BlendedModel, engine: Engine, X: Array, progress: Progress) -> Array:
    """Return (n_rows, n_columns, width), which add up to the scores less their mean."""
    formula, forest, n_columns = model.formula, model.forest(engine), X.shape[1]
    place = None if engine.xp is np else X.device.id
    wide = Table(widen(engine, formula.projections, X), place)
    values = shap.shap_values(engine, forest, forest.values, Voting(), wide, progress)
    values *= forest.n_trees
    own, projected = values[:, :n_columns], values[:, n_columns:]
    for i, column in enumerate(formula.additive.column.tolist()):
        own[:, column] += _one_curve(engine, formula.additive, i, X)
    # A projection's value goes to its columns, by how far each moved it from its mean.
    curves = range(len(formula.projections.column))
    total = sum(abs(_one_curve(engine, formula.projections, i, X)) + 1e-100 for i in curves)
    for i, column in enumerate(formula.projections.column.tolist()):
        shares = (abs(_one_curve(engine, formula.projections, i, X)) + 1e-100) / total
        own[:, column] += (shares[:, :, None] * projected).sum(axis=1)
    return own


def _one_curve(engine: Engine, curves: Curves, i: int, X: Array) -> Array:
    alone = take_curves(curves, [i])
    column = X[:, int(alone.column[0]), None]
    return engine.interpolate(
        move_curves(alone._replace(column=0 * alone.column), engine.adopt), column
    )


def _through_link(link: str, values: Array, base: Array, xp: ModuleType) -> Array:
    """Scale the values by the link's slope between the mean score and the row's own."""
    if link == IDENTITY:
        return values
    if link == LOGISTIC:
        values = xp.concatenate([0 * values, values], axis=2)
        base, link = xp.concatenate([0 * base, base]), SOFTMAX
    before = to_means(link, base[:, None], xp).T
    after = to_means(link, (base + values.sum(axis=1)).T, xp).T
    before, after = (xp.maximum(one, 1e-300) for one in (before, after))
    # The logarithmic mean turns a difference of logarithms into a difference.
    gap = xp.log(after) - xp.log(before)
    is_far = abs(gap) > 1e-5
    slope = xp.where(is_far, (after - before) / xp.where(is_far, gap, 1.0), (after + before) / 2)
    slope = slope[:, None]
    if link != LOG:
        values = values - (values * slope).sum(axis=2)[..., None] / slope.sum(axis=2)[..., None]
    return values * slope

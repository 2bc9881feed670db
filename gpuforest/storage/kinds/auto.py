"""A self-tuned model as members of a document, and back. docs/auto.md lists them."""

from typing import Any

import numpy as np

from gpuforest.engines.interface import Curves
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.problem import MAX_COLUMNS, MAX_ROWS
from gpuforest.inputs import Schema
from gpuforest.model.auto.blended import BlendedModel, Formula, Spread, widened_schema
from gpuforest.model.auto.links import IDENTITY, LOG, LOGISTIC, SOFTMAX
from gpuforest.model.fitted import HOST, Facts, Model
from gpuforest.model.voting import Voting
from gpuforest.storage.columns import describe_schema, read_schema
from gpuforest.storage.fields import LARGEST, SMALLEST, Fields, narrowed, starts_of
from gpuforest.storage.model_file import describe_classes, read_classes
from gpuforest.storage.trees import describe_forest, read_forest


def describe_blend(model: BlendedModel) -> dict[str, Any]:
    formula, trees = model.formula, describe_forest(model.host_forest())
    trees["leaf_mean"] = trees["leaf_mean"].astype(np.float32)  # the fit has rounded them
    trees["leaf_deviation"] = narrowed(trees["leaf_deviation"])
    document = {
        "columns": describe_schema(model.facts.schema),
        "link": formula.link,
        "offset": formula.offset,
        "unit": formula.unit,
        "additive": _describe_curves(formula.additive),
        "projections": _describe_curves(formula.projections),
        "trees": trees,
    }
    if model.spread is None:
        return document | {"classes": describe_classes(model.facts.classes)}
    spread = describe_forest(model.spread.trees.host_forest())
    return document | {"spread": spread, "ratios": model.spread.ratios}


def read_blend(fields: Fields, has_classes: bool) -> BlendedModel:
    """Return a model that is safe to run, or raise."""
    schema = read_schema(fields.part("columns"))
    classes = read_classes(fields, 1) if has_classes else []
    n_classes = sum(map(len, classes))
    facts = Facts(schema, VARIANCE, 1, classes, Voting(tuple(map(len, classes))), ())
    links = [LOGISTIC if n_classes == 2 else SOFTMAX] if classes else [IDENTITY, LOG]
    link = fields.choice("link", links)
    width = n_classes if link == SOFTMAX else 1
    formula = Formula(
        link,
        fields.number("offset", float, -LARGEST, LARGEST),
        fields.number("unit", float, SMALLEST, LARGEST),
        _read_curves(fields.part("additive"), schema, width),
        _read_curves(fields.part("projections"), schema, None),
    )
    n_columns = schema.n_columns + formula.projections.width
    is_made = len(formula.projections.column) or not formula.projections.width
    fields.check(n_columns <= MAX_COLUMNS and is_made, "projections", "has the wrong shape")
    wide = widened_schema(schema, formula.projections.width)
    forest, spread = read_forest(fields.part("trees"), wide, VARIANCE, width, ()), None
    if not classes:
        ratios = fields.reals("ratios", (None,), -LARGEST, LARGEST).astype(np.float64)
        fields.check(len(ratios) and (ratios[1:] >= ratios[:-1]).all(), "ratios", "is out of order")
        trees = read_forest(fields.part("spread"), schema, VARIANCE, 1, ())
        spread = Spread(Model(trees, HOST, facts), ratios)
    return BlendedModel(forest, HOST, facts, formula, spread)


def _describe_curves(curves: Curves) -> dict[str, Any]:
    sizes = narrowed(np.diff(curves.start))
    return {
        "column": curves.column,
        "n_points": sizes,
        "knots": curves.knots,
        "values": curves.values,
    }


def _read_curves(fields: Fields, schema: Schema, width: int | None) -> Curves:
    column = fields.integers("column", (None,), 0, schema.n_columns - 1).astype(np.int32)
    start = starts_of(fields.integers("n_points", (len(column),), 2, MAX_ROWS))
    knots = fields.reals("knots", (int(start[-1]),), -LARGEST, LARGEST).astype(np.float64)
    values = fields.reals("values", (len(knots), width), -LARGEST, LARGEST).astype(np.float64)
    is_categorical = schema.n_levels[column] > 0
    rises = np.append(knots[1:] > knots[:-1], True) | np.repeat(is_categorical, np.diff(start))
    rises[start[:-1]] = rises[start[1:] - 1] = True
    fields.check(rises.all(), "knots", "is out of order")
    return Curves(column, is_categorical.astype(np.int32), start, knots, values)

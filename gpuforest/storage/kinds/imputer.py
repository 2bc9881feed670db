"""An imputer's forests as members of a document, and back."""

from typing import Any

import numpy as np

from gpuforest.engines.objectives import GINI, VARIANCE
from gpuforest.engines.problem import MAX_CLASSES
from gpuforest.inputs import Schema
from gpuforest.inputs.writing.cells import CELL_TYPES, Form
from gpuforest.model.fitted import HOST, Facts, Model
from gpuforest.model.voting import Voting
from gpuforest.storage.columns import describe_schema, read_schema
from gpuforest.storage.fields import LARGEST, Fields, packed
from gpuforest.storage.trees import describe_forest, read_forest
from gpuforest.training.imputation.chain import Donors, FillChain, Filler, count_categories
from gpuforest.training.imputation.trend import Trend


def describe_chain(chain: FillChain) -> dict[str, Any]:
    return {
        "columns": describe_schema(chain.schema),
        "forms": [form._asdict() for form in chain.forms],
        "start": np.nan_to_num(chain.start),
        "empty": packed(np.isnan(chain.start)),
        "rounds": [{"steps": list(map(_describe_step, steps))} for steps in chain.rounds],
    }


def read_chain(fields: Fields) -> FillChain:
    """Return a chain that is safe to run, or raise."""
    schema = read_schema(fields.part("columns"))
    forms = tuple(map(_read_form, fields.parts("forms")))
    fields.check(len(forms) == schema.n_columns, "forms", "has the wrong length")
    start = fields.reals("start", (schema.n_columns,), -LARGEST, LARGEST).astype(np.float64)
    for j, column in schema.special.items():
        if column.levels is not None:  # the trees look a category up by its number
            numbers = list(column.levels.values())
            fields.check(numbers == list(range(len(numbers))), "columns", "is out of order")
            fields.check(start[j] in (numbers or [0]), "start", "is no category")
    start[fields.flags("empty", schema.n_columns)] = np.nan
    rounds = tuple(
        tuple(_read_step(step, schema) for step in one.parts("steps"))
        for one in fields.parts("rounds")
    )
    fields.check(rounds, "rounds", "is empty")
    return FillChain(schema, forms, start, rounds)


def _describe_step(step: Filler) -> dict[str, Any]:
    trend, donors = (one and one._asdict() for one in (step.trend, step.donors))
    trees = describe_forest(step.model.host_forest())
    return {"column": step.column, "trees": trees, "trend": trend, "donors": donors}


def _read_form(fields: Fields) -> Form:
    spellings = tuple(fields.texts("spellings"))
    spelt = fields.reals("spelt", (len(spellings),), -LARGEST, LARGEST).astype(np.float64)
    return Form(fields.choice("cell_type", CELL_TYPES), spellings, spelt)


def _read_step(fields: Fields, schema: Schema) -> Filler:
    j = fields.number("column", int, 0, schema.n_columns - 1)
    n_classes, is_category = count_categories(schema, j), schema.column(j).levels is not None
    fields.check(not is_category or 0 < n_classes <= MAX_CLASSES, "column", "has no forest")
    objective, classes = (GINI, [np.arange(n_classes)]) if is_category else (VARIANCE, [])
    voting = Voting(tuple(map(len, classes)))
    forest = read_forest(fields.part("trees"), schema, objective, 1, voting.n_classes)
    model = Model(forest, HOST, Facts(schema, objective, 1, classes, voting, ()))
    trend = _read_trend(fields.part("trend"), schema) if fields.has("trend") else None
    donors = _read_donors(fields.part("donors")) if fields.has("donors") else None
    return Filler(j, model, trend, donors)


def _read_trend(fields: Fields, schema: Schema) -> Trend:
    columns = fields.integers("columns", (None,), 0, schema.n_columns - 1).astype(np.int64)
    fields.check(len(columns), "columns", "is empty")
    terms = fields.reals("terms", (4, len(columns)), -LARGEST, LARGEST).astype(np.float64)
    return Trend(columns, terms, fields.number("offset", float, -LARGEST, LARGEST))


def _read_donors(fields: Fields) -> Donors:
    predicted = fields.reals("predicted", (None,), -LARGEST, LARGEST).astype(np.float64)
    is_sorted = len(predicted) and (predicted[1:] >= predicted[:-1]).all()
    fields.check(is_sorted, "predicted", "is empty or out of order")
    values = fields.reals("values", predicted.shape, -LARGEST, LARGEST).astype(np.float64)
    return Donors(predicted, values)

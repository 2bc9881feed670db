"""The columns in a model file: their names, kinds and categories."""

from typing import Any

import numpy as np

from gpuforest.engines.problem import MAX_CATEGORIES, MAX_COLUMNS
from gpuforest.inputs.matching import Finder
from gpuforest.inputs.parsing.spelling import Spelling
from gpuforest.inputs.parsing.text import CONVENTIONS
from gpuforest.inputs.schema import Column, Schema, make_schema
from gpuforest.inputs.values import NAIVE, ZONED
from gpuforest.storage.fields import LARGEST, Fields, narrowed

_KINDS = ("number", "time", "duration", "category")
_LABEL_KINDS = ("text", "number", "time", "duration")
_ZONES = {"naive": NAIVE, "zoned": ZONED}


def describe_schema(schema: Schema) -> dict[str, Any]:
    special = [_describe_column(int(j), column) for j, column in schema.special.items()]
    described: dict[str, Any] = {
        "count": int(schema.n_columns),
        "names": schema.names,
        "special": special,
    }
    if schema.other_names:
        described["other_names"] = schema.other_names
    if schema.spelling != Spelling():
        by_column = [{"index": j, "convention": one} for j, one in schema.spelling.by_column]
        described["spelling"] = schema.spelling._asdict() | {"by_column": by_column}
    return described


def read_schema(fields: Fields) -> Schema:
    count = fields.number("count", int, 1, MAX_COLUMNS)
    names, other_names = (_read_names(fields, key, count) for key in ("names", "other_names"))
    special = {
        one.number("index", int, 0, count - 1): _read_column(one) for one in fields.parts("special")
    }
    spelling = _read_spelling(fields.part("spelling"), count) if fields.has("spelling") else None
    return make_schema(names, count, special, other_names, spelling)


def _read_names(fields: Fields, key: str, count: int) -> tuple[str, ...] | None:
    names = tuple(fields.texts(key)) if fields.has(key) else None
    fields.check(names is None or len(names) == count, key, "has the wrong length")
    return names


def _read_spelling(fields: Fields, count: int) -> Spelling:
    marks, orders = CONVENTIONS["number"], CONVENTIONS["time"]
    by_column = [
        (one.number("index", int, 0, count - 1), one.choice("convention", marks + orders))
        for one in fields.parts("by_column")
    ]
    return Spelling(
        tuple(fields.texts("missing")),
        fields.choice("decimal", marks) if fields.has("decimal") else None,
        fields.choice("date_order", orders) if fields.has("date_order") else None,
        tuple(by_column),
    )


def _describe_column(index: int, column: Column) -> dict[str, Any]:
    described: dict[str, Any] = {"index": index, "kind": column.kind}
    if column.levels is not None:
        described["labels"] = list(column.levels)
        described["levels"] = narrowed(np.fromiter(column.levels.values(), np.int64))
    if column.finder:
        described["label_kind"] = column.finder.kind
    if column.ranked is not None:
        described["ranked"] = np.stack([column.ranked.real, column.ranked.imag], axis=1)
    described |= {key: True for key in ("ordered", "whole_days") if getattr(column, key)}
    if column.zones != Column().zones:
        described["zones"] = "naive" if column.zones == NAIVE else "zoned"
    if column.years != Column().years:
        described["first_year"], described["last_year"] = column.years
    return described


def _read_column(fields: Fields) -> Column:
    column = Column(fields.choice("kind", _KINDS))
    if fields.has("zones"):
        column = column._replace(zones=_ZONES[fields.choice("zones", _ZONES)])
    if fields.has("first_year"):
        first = fields.number("first_year", int, 1, 9999)
        column = column._replace(years=(first, fields.number("last_year", int, first, 9999)))
    if column.kind == "category":
        levels = _read_levels(fields)
        kind = fields.choice("label_kind", _LABEL_KINDS) if fields.has("label_kind") else None
        finder = Finder(levels, kind) if kind else None
        return column._replace(levels=levels, ordered=fields.is_set("ordered"), finder=finder)
    if not fields.has("ranked"):
        return column._replace(whole_days=column.kind == "time" and fields.is_set("whole_days"))
    pairs = fields.reals("ranked", (None, 2), -LARGEST, LARGEST).astype(np.float64)
    ranked = pairs.view(np.complex128)[:, 0]
    fields.check(len(ranked) > 1 and (ranked[1:] > ranked[:-1]).all(), "ranked", "is out of order")
    return column._replace(ranked=ranked)


def _read_levels(fields: Fields) -> dict[str, int]:
    labels = fields.texts("labels")
    numbers = fields.integers("levels", (len(labels),), 0, MAX_CATEGORIES - 1)
    levels = dict(zip(labels, numbers.tolist(), strict=True))
    used = set(levels.values())
    fields.check(used == set(range(len(used))), "levels", "skips a number")
    return levels

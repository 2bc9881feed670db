"""The columns in a model file: their names, kinds and categories."""

from typing import Any

import numpy as np

from gpuforest.inputs.schema import Column, Schema, make_schema
from gpuforest.params import MAX_CATEGORIES, MAX_COLUMNS
from gpuforest.storage.fields import LARGEST, Fields, narrowed

_KINDS = ("number", "time", "duration", "category")


def describe_schema(schema: Schema) -> dict[str, Any]:
    special = [_describe_column(int(j), column) for j, column in schema.special.items()]
    return {"count": int(schema.n_columns), "names": schema.names, "special": special}


def read_schema(fields: Fields) -> Schema:
    count = fields.number("count", int, 1, MAX_COLUMNS)
    names = tuple(fields.texts("names")) if fields.has("names") else None
    fields.check(names is None or len(names) == count, "names", "has the wrong length")
    special = {
        one.number("index", int, 0, count - 1): _read_column(one) for one in fields.parts("special")
    }
    return make_schema(names, count, special)


def _describe_column(index: int, column: Column) -> dict[str, Any]:
    described: dict[str, Any] = {"index": index, "kind": column.kind}
    if column.levels is not None:
        described["labels"] = list(column.levels)
        described["levels"] = narrowed(np.fromiter(column.levels.values(), np.int64))
    if column.ranked is not None:
        described["ranked"] = np.stack([column.ranked.real, column.ranked.imag], axis=1)
    if column.ordered:
        described["ordered"] = True
    if column.whole_days:
        described["whole_days"] = True
    return described


def _read_column(fields: Fields) -> Column:
    kind = fields.choice("kind", _KINDS)
    if kind == "category":
        ordered = fields.has("ordered") and fields.get("ordered", bool)
        return Column(kind, levels=_read_levels(fields), ordered=ordered)
    if not fields.has("ranked"):
        whole_days = kind == "time" and fields.has("whole_days") and fields.get("whole_days", bool)
        return Column(kind, whole_days=whole_days)
    pairs = fields.reals("ranked", (None, 2), -LARGEST, LARGEST).astype(np.float64)
    ranked = pairs.view(np.complex128)[:, 0]
    fields.check(len(ranked) > 1 and (ranked[1:] > ranked[:-1]).all(), "ranked", "is out of order")
    return Column(kind, ranked=ranked)


def _read_levels(fields: Fields) -> dict[str, int]:
    labels = fields.texts("labels")
    numbers = fields.integers("levels", (len(labels),), 0, MAX_CATEGORIES - 1)
    levels = dict(zip(labels, numbers.tolist(), strict=True))
    used = set(levels.values())
    fields.check(used == set(range(len(used))), "levels", "skips a number")
    return levels

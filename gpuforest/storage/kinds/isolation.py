"""An isolation forest as members of a document, and back."""

from typing import Any

import numpy as np

from gpuforest.engines.objectives import VARIANCE
from gpuforest.model.isolation import Isolation
from gpuforest.storage.fields import Fields
from gpuforest.storage.model_file import describe_model, read_model

_LONGEST = 64  # far beyond any path, in usual lengths


def describe_isolation(model: Isolation) -> dict[str, Any]:
    return describe_model(model.trees) | {"by_count": np.array(model.by_count, np.int32)}


def read_isolation(fields: Fields) -> Isolation:
    trees = read_model(fields, [VARIANCE])
    schema = trees.facts.schema
    fields.part("trees").reals("leaf_mean", (None, 1), 0, _LONGEST)
    for stage in fields.parts("stages"):
        stage.get("n_draws", int)
        is_plain = not (stage.has("groups") or stage.has("strata"))
        stage.check(is_plain, "n_draws", "does not count single rows")
    by_count = tuple(fields.integers("by_count", (None,), 0, schema.n_columns - 1).tolist())
    are_ordered = all(schema.column(j).ordered and schema.column(j).levels for j in by_count)
    fields.check(are_ordered, "by_count", "names a column without ordered categories")
    return Isolation(trees, by_count)

"""Rows that name their cells: a dict, a list of dicts, or one row of pandas as a Series."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from gpuforest.inputs.names import match_columns
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.sources.arrays import ArraySource


def as_records(X: Any, schema: Schema | None) -> Sequence[Mapping[Any, Any]] | None:
    """Return X's rows if they name their cells. A fit, which has no schema, takes no lone row."""
    if isinstance(X, list | tuple):
        return X if X and isinstance(X[0], Mapping) else None
    if schema is None:
        return None
    if isinstance(X, Mapping):
        return [X]
    # A Series with rows' numbers for an index is more likely a column, passed by mistake.
    if is_pandas_series(X) and (X.index.dtype.kind == "O" or len(X) == schema.n_columns):
        if not X.index.is_unique:
            raise ValueError(f"X has two cells named {X.index[X.index.duplicated()][0]!r}.")
        return [dict(zip(X.index.tolist(), X.tolist(), strict=True))]
    return None


class RecordSource(ArraySource):
    """The columns are all the keys. A cell that only some records lack is missing."""

    def __init__(self, records: Sequence[Mapping[Any, Any]], schema: Schema | None) -> None:
        for row, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise TypeError(
                    f"Row {row} of X is a {type(record).__name__}, but row 0 is a dict."
                )
        keys = tuple(dict.fromkeys(chain.from_iterable(records)))
        places, self.names, self.headings = match_columns(keys, schema)
        keys = keys if places is None else tuple(keys[j] for j in places)
        cells = chain.from_iterable(map(record.get, keys) for record in records)
        shape = len(records), len(keys)
        super().__init__(np.fromiter(cells, object, shape[0] * shape[1]).reshape(shape))

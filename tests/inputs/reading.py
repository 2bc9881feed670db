"""Shorthands for reading an input without fitting."""

import pandas as pd

from gpuforest.inputs import read_rows, read_training


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def fitted(X, categorical_features="from_dtype", keep=None):
    """Return the floats that a fit reads, and its schema."""
    table, schema = read_training(X, categorical_features, keep)
    return table.X, schema


def later(X, schema):
    """Return the floats that a prediction reads."""
    return read_rows(X, schema).X

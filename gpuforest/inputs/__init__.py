"""Every kind of X, validated and turned into the floats that an engine reads."""

from gpuforest.inputs.reading import read_more, read_rows, read_training, use_rows
from gpuforest.inputs.schema import Column, Schema
from gpuforest.inputs.table import Table

__all__ = ["Column", "Schema", "Table", "read_more", "read_rows", "read_training", "use_rows"]

"""A forest as a Treelite model, with the same node numbers.

Treelite's builder takes a Python call per node, so trees go through its serialization format,
version 4, which is a row of whole arrays.
"""

import struct
from typing import Any

import numpy as np

from gpuforest.export import import_target
from gpuforest.export.columns import (
    LevelLister,
    missing_goes_left,
    splits_on_levels,
    thresholds_as,
)
from gpuforest.export.source import ExportSource, checked_source
from gpuforest.model import nodes
from gpuforest.model.fitted import Model
from gpuforest.model.forest import table_width

_TYPE_CODES = {"float32": 2, "float64": 3}
_REGRESSOR, _CLASSIFIER = 1, 2
_LEAF, _NUMERIC, _LEVEL_SET = 0, 1, 2
_AT_MOST = 3
_ALL = -1  # as a tree's target or class
_NO_EXTENSIONS = struct.pack("<i", 0)


def to_treelite(fitted: Model, dtype: Any, exact: bool) -> Any:
    source = checked_source(fitted, dtype, exact)
    model = import_target("treelite").Model
    header, lister = _header(source), LevelLister(source.schema, source.forest.n_trees)
    # One tree at a time, since Treelite makes several copies of the bytes that it is given.
    parts = [
        model.deserialize_bytes(header + _tree(tree, source, lister)) for tree in source.trees()
    ]
    return model.concatenate(parts)


def _has_vector_leaves(source: ExportSource) -> bool:
    return bool(source.voting.n_classes) or table_width(source.votes) > 1


def _header(source: ExportSource) -> bytes:
    """Return all that comes before the tree, in a model of one tree."""
    widths, classifies = source.widths, bool(source.voting.n_classes)
    types = [_TYPE_CODES[source.dtype.name]] * 2
    task = _CLASSIFIER if classifies else _REGRESSOR
    fields = [
        struct.pack("<3i2BQ", 4, 0, 0, *types, 1),
        struct.pack("<iB?i", source.schema.n_columns, task, True, len(widths)),  # True: average
        _array(widths, "i4"),
        _array([len(widths), widths.max()], "i4"),
        _array([_ALL if _has_vector_leaves(source) else 0], "i4"),
        _array([_ALL if classifies else 0], "i4"),
        _array(list(b"identity_multiclass" if classifies else b"identity"), "u1"),
        struct.pack("<2f", 1.0, 1.0),  # parameters of other postprocessors
        _array(np.zeros(len(widths) * widths.max()), "f8"),  # base scores
        _array(list(b"{}"), "u1"),  # attributes
        _NO_EXTENSIONS,
    ]
    return b"".join(fields)


def _tree(tree: nodes.Tree, source: ExportSource, lister: LevelLister) -> bytes:
    n_splits, n_nodes, real = tree.n_splits, 2 * tree.n_splits + 1, source.dtype

    def per_node(dtype: Any, at_splits: Any, at_leaves: Any = 0) -> bytes:
        values = np.empty(n_nodes, dtype)
        values[:n_splits], values[n_splits:] = at_splits, at_leaves
        return _array(values, dtype)

    categorical, missing_left = splits_on_levels(tree, source.schema), missing_goes_left(tree)
    n_listed, listed = lister.list(tree)
    list_ends = np.cumsum(n_listed)
    votes, vectors = source.padded_votes(tree), _has_vector_leaves(source)
    vector_bounds = np.arange(n_splits + 2) * (votes.shape[1] if vectors else 0)
    fields = [
        struct.pack("<i?", n_nodes, categorical.any()),
        per_node("i1", np.where(categorical, _LEVEL_SET, _NUMERIC), _LEAF),
        per_node("i4", tree.left, -1),
        per_node("i4", tree.right, -1),
        per_node("i4", tree.columns, -1),
        per_node("?", missing_left),
        per_node(real, 0, 0 if vectors else votes[:, 0]),
        per_node(real, np.where(categorical, 0, thresholds_as(real, tree))),
        per_node("i1", np.where(categorical, 0, _AT_MOST)),
        per_node("?", categorical & missing_left),  # the listed levels go right
        _array(votes if vectors else [], real),
        per_node("u8", 0, vector_bounds[:-1]),
        per_node("u8", 0, vector_bounds[1:]),
        _array(listed, "u4"),
        per_node("u8", list_ends - n_listed, len(listed)),
        per_node("u8", list_ends, len(listed)),
        _array(tree.rows(), "u8") + per_node("?", True, True),
        _array(tree.weights, "f8") + per_node("?", True, True),
        _array([], "f8") + _array([], "?"),  # no gains
        _NO_EXTENSIONS * 2,
    ]
    return b"".join(fields)


def _array(values: Any, dtype: Any) -> bytes:
    array = np.asarray(values, np.dtype(dtype).newbyteorder("<"))
    return struct.pack("<Q", array.size) + array.tobytes()

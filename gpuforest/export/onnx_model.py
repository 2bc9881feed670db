"""A forest as an ONNX model, which adds up its votes as the engines do."""

import json
from typing import Any

import numpy as np

from gpuforest.export import ExportError, import_target
from gpuforest.export.columns import exported_schema
from gpuforest.export.onnx_graph import OnnxGraph
from gpuforest.export.onnx_trees import DOMAIN, Ensemble
from gpuforest.export.source import ExportSource, checked_source
from gpuforest.inputs.values import EXACT_FLOAT32
from gpuforest.model import nodes
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Shares, table_width
from gpuforest.model.voting import Voting, leaf_votes

_IR_VERSION = 10
# Runtimes before onnxruntime 1.24 refuse this version. 1.22 would misread the lists of levels.
_IR_VERSION_WITH_LEVELS = 12
_OPERATOR_SETS = {"": 21, DOMAIN: 5}


def to_onnx(fitted: Model, dtype: Any, exact: bool) -> Any:
    source = checked_source(fitted, dtype, exact)
    labels = list(map(_as_onnx_labels, source.classes))
    model = import_target("onnx").ModelProto(producer_name="gpuforest")
    has_levels = any(column.levels for column in source.schema.special.values())
    model.ir_version = _IR_VERSION_WITH_LEVELS if has_levels else _IR_VERSION
    for domain, version in _OPERATOR_SETS.items():
        model.opset_import.add(domain=domain, version=version)
    model.metadata_props.add(key="columns", value=_describe_input(source))
    graph = OnnxGraph(model.graph, "forest")
    X = graph.input("X", source.dtype, source.schema.n_columns)
    votes, width = source.votes, table_width(source.votes)
    has_single_votes = not len(votes.column) if isinstance(votes, Shares) else width == 1
    sums = (_sum_directly if has_single_votes else _sum_from_table)(graph, X, source)
    means = _average(graph, sums, source)
    if labels:
        _output_classes(graph, means, source, labels)
    elif width == 1:
        graph.output("prediction", graph.apply("Squeeze", means, [1]), source.dtype)
    else:
        graph.output("prediction", means, source.dtype, width)
    return model


def _describe_input(source: ExportSource) -> str:
    schema = exported_schema(source.schema)
    special = {j: {"kind": c.kind, "levels": c.levels} for j, c in schema.special.items()}
    return json.dumps({"names": schema.names, "special": special})


def _sum_directly(graph: OnnxGraph, X: str, source: ExportSource) -> str:
    ensemble, votes = Ensemble(graph, X, source), source.votes
    for tree in source.trees():
        if isinstance(votes, Shares):
            ensemble.add(tree, votes.label[tree.leaves], np.ones(1))
        else:
            ensemble.add(tree, np.zeros(1), votes[tree.leaves, 0])
    return ensemble.finish(table_width(votes))


def _sum_from_table(graph: OnnxGraph, X: str, source: ExportSource) -> str:
    """An ONNX leaf holds one number, so each tree gives a row number in a table of votes."""
    ensemble, tables = Ensemble(graph, X, source), []
    for number, tree in enumerate(source.trees()):
        table, row = _distinct_votes(tree, source, ensemble)
        ensemble.add(tree, np.array([number]), row)
        tables.append(table.astype(source.dtype))
    as_int = graph.onnx.TensorProto.INT64
    rows = graph.apply("Cast", ensemble.finish(len(tables)), to=as_int)
    rows = graph.apply("Add", rows, np.cumsum([0, *map(len, tables[:-1])]))
    rows = graph.apply("Transpose", rows, perm=[1, 0])

    width = table_width(source.votes)
    step = OnnxGraph(graph.onnx.GraphProto(), "tree")
    before, row = step.input("before", source.dtype, width), step.input("row", np.int64)
    vote = step.apply("Gather", graph.constant(np.concatenate(tables)), row)
    step.output("after", step.apply("Add", before, vote), source.dtype, width)
    shape = graph.apply("Concat", graph.apply("Shape", X, end=1), [width], axis=0)
    zeros = graph.apply("ConstantOfShape", shape, value=np.zeros(1, source.dtype))
    return graph.apply("Scan", zeros, rows, body=step.proto, num_scan_inputs=1)


def _distinct_votes(tree: nodes.Tree, source: ExportSource, ensemble: Ensemble) -> tuple[Any, Any]:
    """Return a dense table of the tree's votes, and each leaf's row in it."""
    votes = source.votes
    is_sparse = isinstance(votes, Shares)
    keys = votes.label[tree.leaves] if is_sparse else np.arange(tree.n_splits + 1)
    keys, row = np.unique(keys, return_inverse=True)
    ensemble.room.take(len(keys) * table_width(votes) * source.dtype.itemsize)
    if source.dtype == np.float32 and len(keys) > EXACT_FLOAT32:
        raise ExportError("A tree has more leaves than float32 can number. Pass dtype='float64'.")
    if not is_sparse:
        return votes[tree.leaves], row
    return leaf_votes(votes._replace(label=keys), slice(0, len(keys)), Voting()), row


def _average(graph: OnnxGraph, sums: str, source: ExportSource) -> str:
    """The twin of voting.average."""
    if source.voting.smoothing:
        n_classes = source.voting.n_classes
        shared = sum(n_classes) + np.repeat(np.arange(len(n_classes)), n_classes)
        own = graph.apply("Gather", sums, np.arange(len(shared)), axis=1)
        sums = graph.apply("Add", own, graph.apply("Gather", sums, shared, axis=1))
    return graph.apply("Div", sums, np.array(source.forest.n_trees, source.dtype))


def _output_classes(
    graph: OnnxGraph, means: str, source: ExportSource, labels: list[np.ndarray]
) -> None:
    ranges = source.voting.class_ranges
    shares = [graph.apply("Slice", means, [one.start], [one.stop], [1]) for one in ranges]
    winners = [
        graph.apply("Gather", names, graph.apply("ArgMax", one, axis=1, keepdims=len(labels) > 1))
        for names, one in zip(labels, shares, strict=True)
    ]
    if len(labels) == 1:
        graph.output("label", winners[0], labels[0].dtype)
        graph.output("probabilities", shares[0], source.dtype, len(labels[0]))
        return
    graph.output("label", graph.apply("Concat", *winners, axis=1), labels[0].dtype, len(labels))
    for output, one in enumerate(shares):
        graph.output(f"probabilities_{output}", one, source.dtype, len(labels[output]))


def _as_onnx_labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "OUT":
        return classes.astype(object)
    if classes.dtype.kind not in "biuf":
        raise ExportError(
            f"ONNX has no type for classes of {classes.dtype}. Fit on numbers or strings."
        )
    return classes.astype(np.float64) if classes.dtype == np.longdouble else classes

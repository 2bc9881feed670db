"""Trees as ONNX's TreeEnsemble operator (ai.onnx.ml, version 5), or its forerunner."""

from collections import defaultdict
from typing import Any

import numpy as np

from gpuforest.export import ExportError
from gpuforest.export.columns import (
    LevelLister,
    missing_goes_left,
    splits_on_levels,
    thresholds_as,
)
from gpuforest.export.onnx_graph import OnnxGraph
from gpuforest.export.source import ExportSource
from gpuforest.model import nodes

DOMAIN = "ai.onnx.ml"
MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for names and classes

_AT_MOST, _MEMBER = 0, 6
_NO_LEVEL = 2**7 - 2**31  # both an int32 and a float32, and never an encoded level
_MOST_SPLIT_BYTES = 44  # with its leaf, once serialized
_OLDER_NODE_BYTES, _OLDER_VOTE_BYTES = 36, 24  # beyond that, in TreeEnsembleRegressor
_TENSORS = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")  # not lists


class Room:
    """Counts the model's bytes before they are made."""

    def __init__(self, source: ExportSource) -> None:
        self.used = 0
        self.take(len(source.forest.leaf_rows) * _MOST_SPLIT_BYTES)

    def take(self, n_bytes: int) -> None:
        self.used += n_bytes
        if self.used > MOST_BYTES:
            raise ExportError(
                "An ONNX model holds at most 2 GiB, and this forest needs more. Fit fewer or "
                "smaller trees, or use to_treelite()."
            )


class Ensemble:
    """A node that sums its trees' leaves into (rows, width). Add the trees, then `finish`."""

    def __init__(self, graph: OnnxGraph, X: str, source: ExportSource) -> None:
        self.room = Room(source)
        self._graph, self._source = graph, source
        self._node = graph.proto.node.add(
            op_type="TreeEnsemble", domain=DOMAIN, input=[X], output=["leaves"]
        )
        self._lister = LevelLister(source.schema, source.forest.n_trees)
        self._lists: dict[str, Any] = {}
        self._tensors: dict[str, list[np.ndarray]] = defaultdict(list)
        self._n_splits = self._n_leaves = 0

    def add(self, tree: nodes.Tree, targets: np.ndarray, weights: np.ndarray) -> None:
        """Add a tree whose leaf i adds weights[i] to the column targets[i]."""
        dtype = self._source.dtype
        fields, children = (
            _splits(tree, self._source, self._lister) if tree.n_splits else _idle_split(dtype)
        )
        size = len(fields["nodes_modes"])
        self.room.take(fields["membership_values"].nbytes)
        for side, child in zip(("true", "false"), children, strict=True):
            is_leaf = child >= size
            first = np.where(is_leaf, self._n_leaves - size, self._n_splits)
            fields |= {f"nodes_{side}leafs": is_leaf, f"nodes_{side}nodeids": first + child}
        self._extend(
            **fields,
            tree_roots=np.array([self._n_splits]),
            leaf_targetids=np.broadcast_to(targets, size + 1),
            leaf_weights=np.broadcast_to(weights, size + 1).astype(dtype),
        )
        self._n_splits += size
        self._n_leaves += size + 1

    def finish(self, width: int) -> str:
        joined = {name: np.concatenate(parts) for name, parts in self._tensors.items()}
        tensors = {name: tensor for name, tensor in joined.items() if tensor.size}
        self._graph.set_attributes(self._node, n_targets=width, **tensors)
        return self._node.output[0]

    def _extend(self, **fields: np.ndarray) -> None:
        for name, values in fields.items():
            if name in _TENSORS:
                self._tensors[name].append(values)
                continue
            if name not in self._lists:
                self._lists[name] = self._node.attribute.add(name=name, type="INTS").ints
            self._lists[name].extend(values.astype(np.int64).tolist())


def add_older_ensemble(graph: OnnxGraph, X: str, source: ExportSource) -> str:
    """Add a TreeEnsembleRegressor of version 3, which sums `padded_votes` for float64 rows."""
    room, parts = Room(source), []
    for number, tree in enumerate(source.trees()):
        votes, n_nodes = source.padded_votes(tree), 2 * tree.n_splits + 1
        leaf, target = np.nonzero(votes if source.classes else np.ones_like(votes))
        room.take(n_nodes * _OLDER_NODE_BYTES + len(leaf) * _OLDER_VOTE_BYTES)
        at_splits = {
            "nodes_featureids": tree.columns,
            "nodes_truenodeids": tree.left,
            "nodes_falsenodeids": tree.right,
            "nodes_missing_value_tracks_true": missing_goes_left(tree).astype(int),
            "nodes_values_as_tensor": tree.splits["threshold"],
        }
        parts.append(
            {name: np.pad(values, (0, len(votes))) for name, values in at_splits.items()}
            | {
                "nodes_modes": np.where(np.arange(n_nodes) < tree.n_splits, b"BRANCH_LEQ", b"LEAF"),
                "nodes_treeids": np.full(n_nodes, number),
                "nodes_nodeids": np.arange(n_nodes),
                "target_treeids": np.full(len(leaf), number),
                "target_nodeids": tree.n_splits + leaf,
                "target_ids": target,
                "target_weights_as_tensor": votes[leaf, target],
            }
        )
    sums = graph.apply("TreeEnsembleRegressor", X, n_targets=votes.shape[1])
    node = graph.proto.node[-1]
    node.domain = DOMAIN
    for name in parts[0]:
        values = np.concatenate([part[name] for part in parts])
        graph.set_attributes(node, **{name: values if "tensor" in name else values.tolist()})
    return sums


def _splits(
    tree: nodes.Tree, source: ExportSource, lister: LevelLister
) -> tuple[dict[str, np.ndarray], Any]:
    """Return the operator's fields, and the children for a test that is true and for a false."""
    categorical, missing_left = splits_on_levels(tree, source.schema), missing_goes_left(tree)
    fields = {
        "nodes_featureids": tree.columns,
        "nodes_missing_value_tracks_true": missing_left & ~categorical,
        "nodes_modes": np.where(categorical, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": np.where(categorical, 0, thresholds_as(source.dtype, tree)),
        "membership_values": _members(*lister.list(tree), categorical, source.dtype),
    }
    children = np.stack([tree.left, tree.right])
    return fields, np.where(categorical & missing_left, children[::-1], children)


def _members(
    n_listed: np.ndarray, listed: np.ndarray, categorical: np.ndarray, dtype: np.dtype
) -> np.ndarray:
    """Return the lists of levels. Each ends with _NO_LEVEL, and then NaN.

    onnxruntime turns a list of small numbers into a chain of tests, and then merges chains whose
    leaves have equal weights, even if their targets differ. _NO_LEVEL keeps a list whole.
    """
    ends = np.cumsum(n_listed[categorical])
    return np.insert(listed.astype(dtype), ends.repeat(2), np.tile([_NO_LEVEL, np.nan], len(ends)))


def _idle_split(dtype: np.dtype) -> tuple[dict[str, np.ndarray], Any]:
    """A split into two equal leaves, since onnxruntime misplaces the leaf of a tree with none."""
    fields: dict[str, np.ndarray] = {
        "nodes_featureids": np.zeros(1),
        "nodes_missing_value_tracks_true": np.zeros(1),
        "nodes_modes": np.full(1, _AT_MOST, np.uint8),
        "nodes_splits": np.zeros(1, dtype),
        "membership_values": np.zeros(0, dtype),
    }
    return fields, np.array([[1], [2]])

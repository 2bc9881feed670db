"""Trees as scikit-learn's own `Tree`, with the same node numbers."""

from typing import Any

import numpy as np

from gpuforest.engines.objectives import Objective
from gpuforest.engines.order_splits import going_left
from gpuforest.engines.problem import MAX_LEVELS
from gpuforest.export import ExportError
from gpuforest.export.columns import missing_goes_left, require_float32_thresholds, title
from gpuforest.export.source import ExportSource, pad_outputs
from gpuforest.model import nodes
from gpuforest.model.fitted import Model
from gpuforest.model.forest import CATEGORICAL, ORDERED
from gpuforest.runtime.sklearn_private import make_tree, node_dtype

HOLDS_CATEGORIES = "left_cat_bitset" in (node_dtype().names or ())  # from scikit-learn 1.10 on
_LEAF, _NUMERIC, _LEVEL_SET = -1, 0, 1  # its `split_kind`
_NO_CHILD, _UNDEFINED = -1, -2


def to_sklearn_tree(model: Model, index: int, exact: bool = False) -> Any:
    """Return one tree, whose leaves hold their votes. It reads categories by their numbers.

    scikit-learn rounds its input to float32. The result always agrees with the forest on that
    rounded input, as closely as any of its trees could, which is enough for `estimators_`. With
    `exact` it must also agree with the forest on the float64 input before rounding, or is refused.
    """
    source = ExportSource(model, np.float32, exact)
    tree, names, widths = nodes.Tree(source.forest, index), source.schema.names, source.widths
    categorical = np.flatnonzero(tree.splits["test"] & CATEGORICAL)
    too_many = _count_codes(tree.splits[categorical], source.forest.level_sets) > MAX_LEVELS + 1
    for j in tree.columns[categorical[too_many]]:
        raise ExportError(
            f"{title(names, j)} has more than {MAX_LEVELS} categories, which "
            "scikit-learn's trees cannot hold. Use export_text(), to_treelite() or to_onnx()."
        )
    if exact:
        require_float32_thresholds(tree, names)
    table, values = _node_table(tree, model.facts.objective, len(widths)), tree.values()
    values[tree.n_splits :] = source.leaf_votes(tree)
    arguments = [source.schema.n_columns, widths.astype(np.intp), len(widths)]
    if HOLDS_CATEGORIES:
        _add_level_sets(table, tree, categorical)
        is_split = np.isin(np.arange(source.schema.n_columns), tree.columns[categorical])
        arguments.append(np.where(is_split, MAX_LEVELS, -1).astype(np.intp))
    elif len(categorical):
        raise ExportError(
            f"Tree {index} splits the categorical column {tree.columns[categorical[0]]}, which "
            "scikit-learn's trees can only do from version 1.10 on. Upgrade scikit-learn, or "
            "encode the column as numbers before fitting."
        )
    return make_tree(arguments, table, pad_outputs(values, widths), tree.depths().max())


def _node_table(tree: nodes.Tree, objective: Objective, n_outputs: int) -> np.ndarray:
    table = np.zeros(len(tree.weights), node_dtype())
    table["impurity"] = tree.impurities(objective, n_outputs)
    table["n_node_samples"] = tree.rows()
    table["weighted_n_node_samples"] = tree.weights
    splits, leaves = table[: tree.n_splits], table[tree.n_splits :]
    splits["left_child"], splits["right_child"] = tree.left, tree.right
    splits["feature"], splits["threshold"] = tree.columns, tree.splits["threshold"]
    splits["missing_go_to_left"] = missing_goes_left(tree)
    leaves["left_child"] = leaves["right_child"] = _NO_CHILD
    leaves["feature"] = leaves["threshold"] = _UNDEFINED
    return table


def _add_level_sets(table: np.ndarray, tree: nodes.Tree, categorical: np.ndarray) -> None:
    table["split_kind"][: tree.n_splits] = _NUMERIC
    table["split_kind"][tree.n_splits :] = _LEAF
    table["split_kind"][categorical] = _LEVEL_SET
    splits, level_sets = tree.splits[categorical][:, None], tree.forest.level_sets
    codes = np.arange(1, MAX_LEVELS + 2)
    codes = np.where(codes < _count_codes(splits, level_sets), codes, 0)
    bits = np.packbits(going_left(level_sets, splits, codes), axis=1, bitorder="little")
    table["left_cat_bitset"][categorical] = bits.view("<u4")
    table["threshold"][categorical] = _UNDEFINED


def _count_codes(splits: np.ndarray, level_sets: np.ndarray) -> np.ndarray:
    """Return how many codes, missing included, each categorical split has a side for."""
    first, second = np.moveaxis(level_sets[splits["threshold"].astype(np.intp), :2], -1, 0)
    return np.where(splits["test"] & ORDERED, second + (first > 0), MAX_LEVELS + 1)

"""From parameters to the rule by which the engines split a node."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest.engines.problem import MAX_ROWS, UNLIMITED_DEPTH, Rule, Targets, Trimming
from gpuforest.inputs import Schema
from gpuforest.training.settings import Settings


def make_rule(settings: Settings, n_rows: int, schema: Schema, targets: Targets) -> Rule:
    tree_features = count_columns(settings.max_features_per_tree, len(schema.useful_columns()))
    # A tree of n leaves is at most n - 1 deep, so growing further only feeds the pruning.
    deepest = settings.max_leaf_nodes - 1 if settings.max_leaf_nodes else UNLIMITED_DEPTH
    least_gain, is_known = float(settings.min_impurity_decrease), settings.objective.has_exact_gains
    most_leaves = int(min(settings.max_leaf_nodes or 0, MAX_ROWS))
    return Rule(
        objective=settings.objective,
        max_features=count_columns(settings.max_features, tree_features),
        tree_features=tree_features,
        max_depth=int(min(settings.max_depth or deepest, deepest, UNLIMITED_DEPTH)),
        min_samples_split=max(_count_rows(settings.min_samples_split, n_rows), 2),
        min_samples_leaf=min(_count_rows(settings.min_samples_leaf, n_rows), MAX_ROWS - 1),
        min_weight_fraction_leaf=float(settings.min_weight_fraction_leaf),
        min_impurity_decrease=least_gain if is_known else 0.0,
        max_candidates=None if settings.max_candidates == "auto" else int(settings.max_candidates),
        random_cuts=settings.random_cuts,
        multiway=settings.categorical_split == "multiway",
        monotonic=_read_monotonic(settings.monotonic_cst, schema, targets),
        trimming=Trimming(most_leaves, float(settings.ccp_alpha), 0.0 if is_known else least_gain),
    )


def count_columns(wanted: Any, available: int) -> int:
    if wanted is None:
        return available
    if isinstance(wanted, Integral):
        return min(int(wanted), available)
    if isinstance(wanted, str):
        return max(int({"sqrt": math.sqrt, "log2": math.log2}[wanted](available)), 1)
    return max(int(wanted * available), 1)


def _count_rows(wanted: Any, n_rows: int) -> int:
    if isinstance(wanted, Integral):
        return min(int(wanted), MAX_ROWS + 1)  # the engines count in 32 bits
    return math.ceil(wanted * n_rows)


def monotonic_signs(monotonic_cst: Any, schema: Schema) -> np.ndarray:
    """Return the constraints by position. A dict's keys are names, or positions if X has none."""
    if not isinstance(monotonic_cst, dict):
        return np.asarray(monotonic_cst)
    places = {name: schema.find(name) for name in monotonic_cst}
    if unknown := [name for name, j in places.items() if j is None]:
        lack = "such columns" if schema.headings else "column names. Use a data frame or positions"
        raise ValueError(f"monotonic_cst names {unknown}, but X has no {lack}.")
    for name, sign in monotonic_cst.items():
        if not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst[{name!r}] must be -1, 0 or 1, not {sign!r}.")
    signs = {j: monotonic_cst[name] for name, j in places.items()}
    return np.array([signs.get(j, 0) for j in range(schema.n_columns)], np.int8)


def _read_monotonic(monotonic_cst: Any, schema: Schema, targets: Targets) -> np.ndarray | None:
    if monotonic_cst is None:
        return None
    if targets.values.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if sum(targets.n_classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    signs = monotonic_signs(monotonic_cst, schema)
    if signs.shape != (schema.n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but the input data X has "
            f"{schema.n_columns} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, not {signs}.")
    for column in np.flatnonzero((signs != 0) & (schema.n_levels > 0)).tolist():
        name = schema.headings[column] if schema.headings else column
        raise ValueError(
            f"monotonic_cst constrains column {name!r}, whose categories have no order. "
            "Give it 0, or pass the column as numbers or as an ordered pandas Categorical."
        )
    return signs.astype(np.int8) if signs.any() and targets.n_classes != (1,) else None

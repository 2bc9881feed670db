"""The parameters that all forests share: their defaults, their checks and their meaning."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names

from gpuforest.engines.devices import named_gpu
from gpuforest.engines.objectives import ENTROPY, GINI, POISSON, VARIANCE
from gpuforest.engines.problem import (
    FINE_BUCKETS,
    MAX_ROWS,
    MAX_TREES,
    UNLIMITED_DEPTH,
    Rule,
    Targets,
)
from gpuforest.inputs import Schema
from gpuforest.runtime.sklearn_private import Interval, RealNotInt, StrOptions, validate_parameters

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": VARIANCE,
    "friedman_mse": VARIANCE,
    "poisson": POISSON,
}

NON_NEGATIVE = Interval(Real, 0.0, None, closed="left")
COUNT = Interval(Integral, 1, None, closed="left")
_SEVERAL = Interval(Integral, 2, None, closed="left")
_FRACTION = Interval(RealNotInt, 0.0, 1.0, closed="right")
_SOME_COLUMNS = [COUNT, _FRACTION, StrOptions({"sqrt", "log2"}), None]


# The generated __init__ only stores its arguments, which is what scikit-learn asks of one.
@dataclass(repr=False, eq=False)
class Parameters(BaseEstimator):
    n_estimators: int = 100
    _: KW_ONLY
    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    device: str = "auto"
    max_candidates: int | str = "auto"
    categorical_features: Any = "from_dtype"
    categorical_split: str = "subset"
    max_features_per_tree: float | str | None = None

    _random_cuts: ClassVar[bool] = False
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_estimators": [Interval(Integral, 1, MAX_TREES, closed="both")],
        "max_depth": [COUNT, None],
        "min_samples_split": [_SEVERAL, _FRACTION],
        "min_samples_leaf": [COUNT, Interval(RealNotInt, 0.0, 1.0, closed="neither")],
        "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
        "max_features": _SOME_COLUMNS,
        "max_leaf_nodes": [_SEVERAL, None],
        "min_impurity_decrease": [NON_NEGATIVE],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable, StrOptions(set(get_scorer_names()))],
        "n_jobs": [COUNT, Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "ccp_alpha": [NON_NEGATIVE],
        "max_samples": [COUNT, Interval(RealNotInt, 0.0, None, closed="neither"), None],
        "monotonic_cst": ["array-like", dict, None],
        "device": [str],
        "max_candidates": [
            Interval(Integral, 2, FINE_BUCKETS, closed="both"),
            StrOptions({"auto"}),
        ],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "categorical_split": [StrOptions({"subset", "multiway"})],
        "max_features_per_tree": _SOME_COLUMNS,
    }

    def _check_parameters(self) -> None:
        """Raise a ValueError for all that is wrong whatever the data."""
        validate_parameters(self)
        named_gpu(self.device)
        if self.oob_score and not self._draws_rows():
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True, or if max_samples is set "
                "for sampling without replacement."
            )
        if self._random_cuts and self.max_candidates != "auto":
            raise ValueError("ExtraTrees try one cut per column, so max_candidates must be 'auto'.")

    def _draws_rows(self) -> bool:
        """Say whether each tree sees a sample, and so leaves rows out of bag."""
        return bool(self.bootstrap) or self.max_samples is not None

    def _rule(self, n_rows: int, schema: Schema, targets: Targets) -> Rule:
        tree_features = _count_columns(self.max_features_per_tree, len(schema.useful_columns()))
        # A tree of n leaves is at most n - 1 deep, so growing further only feeds the pruning.
        deepest = self.max_leaf_nodes - 1 if self.max_leaf_nodes else UNLIMITED_DEPTH
        return Rule(
            objective=CRITERIA[self.criterion],
            max_features=_count_columns(self.max_features, tree_features),
            tree_features=tree_features,
            max_depth=int(min(self.max_depth or deepest, deepest, UNLIMITED_DEPTH)),
            min_samples_split=max(_count_rows(self.min_samples_split, n_rows), 2),
            min_samples_leaf=min(_count_rows(self.min_samples_leaf, n_rows), MAX_ROWS - 1),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            max_candidates=None if self.max_candidates == "auto" else int(self.max_candidates),
            random_cuts=self._random_cuts,
            multiway=self.categorical_split == "multiway",
            monotonic=_read_monotonic(self.monotonic_cst, schema, targets),
        )


def _count_columns(wanted: Any, available: int) -> int:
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

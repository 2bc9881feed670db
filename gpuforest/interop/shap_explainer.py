"""What `shap.TreeExplainer(forest)` and `shap.Explainer(forest)` return.

shap has no register of models, so importing this module wraps the two methods by which it chooses.
Other models pass through them unchanged.
"""

import copy
from functools import cached_property, wraps
from typing import Any, NoReturn

import narwhals as nw
import numpy as np
import pandas as pd
import shap
from narwhals.dependencies import is_into_dataframe

from gpuforest.engines.devices import to_host
from gpuforest.estimators.base import BaseForest
from gpuforest.estimators.isolation import IsolationForest
from gpuforest.explain import shap_model
from gpuforest.explain.shap_explanation import side_by_side
from gpuforest.export import ExportError
from gpuforest.inputs import Table
from gpuforest.inputs.names import headings_of
from gpuforest.interop.path_lengths import path_regressor

MOST_NODES = 2**15 - 1  # with background data, shap numbers a tree's nodes in 16 bits


class ForestExplainer(shap.TreeExplainer):
    """A TreeExplainer that reads tables as the forest does.

    The forest computes SHAP values, with or without background data, and interactions. For a loss,
    `approximate` and `tree_limit`, shap works on its own copy of the trees.
    """

    expected_value: Any
    _background: Table | None

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self._forest = copy.copy(model)  # a refit must not change the explainer
        self._fitted = model._fitted_model()
        self._schema, self._background = self._fitted.facts.schema, None
        masker = None if data is None else self._read_background(data)
        outputs = ("raw", "probability") if self._fitted.facts.classes else ("raw",)
        # With background data, shap's path-dependent values weigh the nodes by that.
        is_reweighed = data is not None and feature_perturbation == "tree_path_dependent"
        self._is_own = model_output in outputs and not is_reweighed
        if self._is_own:
            # One leaf lets shap check its arguments without a copy of the trees.
            start = side_by_side(shap_model.expected_value(self._fitted, model, self._background))
            trees = _one_leaf(start) | self._units()
        else:
            trees = self._trees(masker)
        super().__init__(trees, masker, model_output, feature_perturbation, *args, **kwargs)
        if self._is_own:
            self.expected_value = start if len(start) > 1 else start[0]
            del self.model
        self._expected_value = self.expected_value
        if not hasattr(self, "data_feature_names") and self._schema.names:
            self.data_feature_names = list(self._schema.names)

    @cached_property
    def model(self) -> Any:
        """shap's copy of the trees."""
        return shap.TreeExplainer(self._trees(self.masker), self.masker, self.model_output).model

    def __call__(self, X: Any, *args: Any, **kwargs: Any) -> shap.Explanation:
        # An Explanation keeps X for its plots, which read only NumPy and pandas.
        X = nw.from_native(X).to_pandas() if is_into_dataframe(X) else to_host(X)
        return super().__call__(X, *args, **kwargs)

    def shap_values(
        self,
        X: Any,
        y: Any = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> np.ndarray:
        if not self._is_own or tree_limit is not None or approximate:
            return super().shap_values(self._encode(X), y, tree_limit, approximate, *args, **kwargs)
        return self._explain(X, pairs=False)

    def shap_interaction_values(
        self, X: Any, y: Any = None, tree_limit: int | None = None
    ) -> np.ndarray:
        if self.feature_perturbation == "interventional":  # shap would return zeros
            raise ExportError(
                "shap computes no interactions against background data. Make the explainer "
                "without it: shap.TreeExplainer(forest)."
            )
        if not self._is_own or tree_limit is not None:
            return super().shap_interaction_values(self._encode(X), y, tree_limit)
        return self._explain(X, pairs=True)

    def _explain(self, X: Any, pairs: bool) -> np.ndarray:
        self.expected_value = self._expected_value  # shap changes it for a tree_limit
        given = self._fitted, self._table(X), self._forest
        values = side_by_side(
            shap_model.explain_rows(*given, background=self._background, pairs=pairs)
        )
        if values.shape[2 + pairs :] == (1,):
            values = values[..., 0]
        return values[0] if _is_one_row(X) else values

    def _table(self, X: Any) -> Any:
        """The forest finds its columns by name, but shap labels the values by position."""
        if _is_one_row(X):
            X = X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else X[None]
        if is_into_dataframe(X):
            found, fitted = headings_of(nw.from_native(X).columns), self._schema.headings
            if fitted and found != fitted and set(found) >= set(fitted):
                raise ValueError(
                    "shap needs just the features of the fit, in their order. Pass "
                    "X[forest.feature_names_in_]."
                )
        return X

    def _encode(self, X: Any) -> np.ndarray:
        rows = self._forest.encode(self._table(X))
        return rows[0] if _is_one_row(X) else rows

    def _read_background(self, data: Any) -> Any:
        """Keep the rows that shap would sample. Return a masker of them, as shap's numbers."""
        options = {}
        if type(data) is shap.maskers.Independent:  # which has sampled them already
            rows, names = data.data, getattr(data, "feature_names", None)
            data = rows if names is None else pd.DataFrame(rows, columns=names).infer_objects()
            options["max_samples"] = rows.shape[0]
        if isinstance(data, shap.maskers.Masker):
            return data  # which shap refuses
        table = shap_model.read_background(self._table(data), self._fitted)
        numbers = np.arange(table.shape[0])[:, None]
        chosen = shap.maskers.Independent(numbers, **options).data[:, 0]
        self._background = table.take(chosen)
        rows = self._forest.encode(self._table(data))[chosen].astype(np.float32)
        return shap.maskers.Independent(rows.astype(np.float64), max_samples=len(rows))

    def _trees(self, masker: Any) -> dict[str, Any]:
        """Return the forest in shap's dictionary format. With a background it reads float32."""
        from gpuforest.export.source import ExportSource  # loads Numba

        source = ExportSource(self._fitted, np.float64, False)
        dtype = np.float64 if masker is None else np.float32
        trees = [_describe(tree, source, dtype) for tree in source.trees()]
        return {"trees": trees, "input_dtype": dtype} | self._units()

    def _units(self) -> dict[str, Any]:
        # shap's loss for classifiers would take the probabilities for log odds.
        if self._fitted.facts.classes:
            return {"objective": None, "tree_output": "probability"}
        return {"objective": "squared_error", "tree_output": "raw_value"}


def _describe(tree: Any, source: Any, dtype: Any) -> dict[str, np.ndarray]:
    from gpuforest.export import columns  # loads Numba

    names, n_nodes = source.schema.names, len(tree.weights)
    for j in tree.columns[columns.splits_on_levels(tree, source.schema)]:
        _refuse(f"{columns.title(names, j)} holds categories, which shap's trees cannot split")
    if dtype == np.float32:
        for j in tree.columns[columns.needs_float64(tree)]:
            _refuse(f"{columns.title(names, j)} is split more finely than shap's float32 can hold")
        if n_nodes > MOST_NODES:
            _refuse(f"A tree has {n_nodes:,} nodes, and shap can number only {MOST_NODES:,}")
    at_splits = {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": np.where(columns.missing_goes_left(tree), tree.left, tree.right),
        "features": tree.columns,
        "thresholds": columns.thresholds_as(dtype, tree),
    }
    at_leaves = np.full(tree.n_splits + 1, -1.0)
    votes = source.leaf_votes(tree) / source.forest.n_trees
    return {name: np.append(values, at_leaves) for name, values in at_splits.items()} | {
        "values": np.pad(votes, [(tree.n_splits, 0), (0, 0)]),  # shap averages them upward
        "node_sample_weight": tree.weights,
    }


def _refuse(cause: str) -> NoReturn:
    raise ExportError(
        f"{cause}, so it cannot explain a loss, weigh the nodes by background data, approximate or "
        "limit the trees. forest.shap_values(X) and forest.shap_explanation(X) work for any "
        "forest, with or without background data."
    )


def _one_leaf(value: np.ndarray) -> dict[str, Any]:
    names = "children_left", "children_right", "children_default", "features", "thresholds"
    leaf: dict[str, Any] = {name: np.full(1, -1.0) for name in names}
    leaf |= {"values": value.reshape(1, -1), "node_sample_weight": np.ones(1)}
    return {"trees": [leaf]}


def _is_one_row(X: Any) -> bool:
    return getattr(X, "ndim", 2) == 1


_initialise = shap.TreeExplainer.__init__
_supports = shap.TreeExplainer.supports_model_with_masker


@wraps(_initialise)
def _initialise_any(self: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    model = path_regressor(model) if isinstance(model, IsolationForest) else model
    if type(self) is shap.TreeExplainer and isinstance(model, BaseForest):
        self.__class__ = ForestExplainer  # as shap.Explainer itself does
        self.__init__(model, *args, **kwargs)
    else:
        _initialise(self, model, *args, **kwargs)


@wraps(_supports)
def _supports_any(model: Any, masker: Any) -> bool:
    return isinstance(model, BaseForest | IsolationForest) or _supports(model, masker)


shap.TreeExplainer.__init__ = _initialise_any
shap.TreeExplainer.supports_model_with_masker = staticmethod(_supports_any)

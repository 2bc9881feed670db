"""What every fitted forest offers, whatever it predicts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import Tags

from gpuforest.engines import devices
from gpuforest.engines.interface import Engine
from gpuforest.estimators.exporting import Exporting
from gpuforest.estimators.saving import Saving
from gpuforest.estimators.shap import Shap
from gpuforest.estimators.text import Text
from gpuforest.export.lent_trees import READ_ONLY, TreeList
from gpuforest.export.sklearn_forest import sklearn_forest, sklearn_tree
from gpuforest.inputs import Table, read_rows
from gpuforest.model.bags import drawn_rows
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.training.growing import find_leaves


class BaseForest(MultiOutputMixin, Exporting, Saving, Shap, Text):
    def apply(self, X: Any) -> Array:
        """Return the node that each row ends in, in each tree: int64 (n_rows, n_trees)."""
        model, rows, engine = self._prepare(X)
        with engine:
            forest = model.forest(engine)
            leaves = find_leaves(engine, forest, rows)
            if rows.device is None:
                return engine.to_host(leaves).T + np.diff(forest.split_start)
            return leaves.T + engine.adopt(np.diff(forest.split_start))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return a sparse (n_rows, n_nodes) mark of the nodes visited, and each tree's first."""
        model, rows, engine = self._prepare(X)
        with engine:
            leaves = engine.to_host(find_leaves(engine, model.forest(engine), rows))
        from gpuforest.model.paths import decision_path  # loads Numba

        return decision_path(model.host_forest(), leaves, devices.count_threads(self.n_jobs))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity, averaged over the trees."""
        return self._fitted_model().importances(devices.count_threads(self.n_jobs)).copy()

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The trees as scikit-learn's, converted when first asked for. The list is read-only."""
        return TreeList(self[:])

    @estimators_.setter
    def estimators_(self, trees: object) -> None:
        raise AttributeError(READ_ONLY)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows of each tree, ascending, as often as it drew them."""
        return drawn_rows(devices.cpu_engine(self.n_jobs), self._fitted_model().facts.all_bags)

    @property
    def estimator(self) -> BaseEstimator:
        """An unfitted tree of the kind that `estimators_` holds."""
        return sklearn_forest(self._sklearn_name).estimator

    @property
    def estimator_(self) -> BaseEstimator:
        """The same as `estimator`, once fitted."""
        self._fitted_model()
        return self.estimator

    def __len__(self) -> int:
        return self._fitted_model().n_trees

    def __getitem__(self, index: int | slice) -> Any:
        model, kind = self._fitted_model(), type(self.estimator)
        numbers = range(model.n_trees)
        if isinstance(index, slice):
            return [sklearn_tree(model, i, kind) for i in numbers[index]]
        if not -model.n_trees <= index < model.n_trees:
            raise IndexError(f"The forest has {model.n_trees} trees, so none has index {index}.")
        return sklearn_tree(model, numbers[index], kind)

    def __iter__(self) -> Iterator[BaseEstimator]:
        return iter(self[:])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _prepare(self, X: Any, walks: int = 1, hurry: bool = False) -> tuple[Model, Table, Engine]:
        """Return the model, read once since another thread may refit, X, and where they meet.

        `walks` is about what the work costs, in predictions. `hurry` is for `mean_votes`.
        """
        model = self._fitted_model()
        rows = read_rows(X, model.facts.schema, hurry, devices.count_threads(self.n_jobs))
        work = rows.shape[0] * model.n_trees * walks
        engine = devices.predict_engine(
            self.device, self.n_jobs, work, rows.device, model.only_on_gpu
        )
        return model, rows, engine


def deliver(result: Array, engine: Engine, rows: Table) -> Array:
    """Return the engine's result where the rows came from."""
    return engine.to_host(result) if rows.device is None else result


def squeeze_outputs(values: Array) -> Array:
    """Return (n_rows, 1) as (n_rows,), and several outputs as they are."""
    return values[:, 0] if values.shape[1] == 1 else values

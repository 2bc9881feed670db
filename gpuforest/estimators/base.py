"""What every forest offers, whatever it predicts. The methods only call the folders below."""

from collections.abc import Iterator
from dataclasses import fields
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from gpuforest.engines import devices
from gpuforest.estimators.attributes import fitted_attributes
from gpuforest.estimators.saving import pack_model, save_estimator, unpack_model
from gpuforest.explain import importance, shap_model
from gpuforest.explain.proximity import proximities
from gpuforest.export.description import describe_tree
from gpuforest.export.lent_trees import READ_ONLY, TreeList
from gpuforest.export.sklearn_forest import convert_forest, sklearn_forest, sklearn_tree
from gpuforest.export.text import tree_text
from gpuforest.inputs import read_rows
from gpuforest.model.bags import drawn_rows
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.query import Query
from gpuforest.model.visiting import find_leaves
from gpuforest.runtime.sklearn_private import validate_parameters
from gpuforest.storage.container import FilePath
from gpuforest.training.plan import make_plan
from gpuforest.training.run import Fitted, run_plan
from gpuforest.training.scoring import needs_the_table
from gpuforest.training.settings import FitRequest, Parameters, Settings, request_fit


class BaseForest(Parameters, BaseEstimator):
    _model: Model
    _sklearn_name: ClassVar[str]  # of the scikit-learn forest that it converts to
    _fixed_settings: ClassVar[dict[str, Any]] = {}  # those that are no parameters

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        X: (n_rows, n_columns) array on the host or a GPU, data frame, or SciPy sparse matrix.
        y: (n_rows,) or (n_rows, n_outputs).
        sample_weight: (n_rows,), not negative. Steers the draws if there is a bootstrap.
        groups: (n_rows,) labels, such as a patient's. A tree then draws whole groups, which
            `max_samples` counts, and all that is out of bag leaves whole groups out.
        """
        if request := begin_fit(self):
            plan = make_plan(request, X, y, sample_weight, groups)
            engine = plan.choose_engine(self.device, self.n_jobs)
            adopt_fit(self, run_plan(plan, engine, request.earlier, self.verbose))
        return self

    def apply(self, X: Any) -> Array:
        """Return the node that each row ends in, in each tree: int64 (n_rows, n_trees)."""
        model, rows, engine, _ = self._query(X)
        with engine:
            forest = model.forest(engine)
            leaves = find_leaves(engine, forest, rows)
            if rows.device is None:
                return engine.to_host(leaves).T + np.diff(forest.split_start)
            return leaves.T + engine.adopt(np.diff(forest.split_start))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return a sparse (n_rows, n_nodes) mark of the nodes visited, and each tree's first."""
        model, rows, engine, _ = self._query(X)
        with engine:
            leaves = engine.to_host(find_leaves(engine, model.forest(engine), rows))
        from gpuforest.model.paths import decision_path  # loads Numba

        return decision_path(model.host_forest(), leaves, devices.count_threads(self.n_jobs))

    def permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        n_repeats: int = 3,
        oob: bool = False,
        scoring: Any = None,
        random_state: int | np.random.RandomState | None = None,
        sample_weight: Any = None,
    ) -> Bunch:
        """Return the rise in loss when each column in turn is shuffled.

        Parameters
        ----------
        X, y : held-out rows, or with `oob` those of `fit`, in their order
        n_repeats : int
            Shuffles per column.
        oob : bool
            False judges the whole forest, by its error rate or MSE. True gives Breiman's measure:
            each tree is judged alone on the rows that it did not draw, by its Brier score or MSE.
        scoring : str or callable, optional
            A scorer of scikit-learn's, or its name. The loss is then minus the score.
        random_state : int, RandomState or None
        sample_weight : (n_rows,), optional
            Weighs the rows in the loss.

        Returns
        -------
        A Bunch on the host, of `importances`, (n_columns, n_repeats), `importances_mean`,
        `importances_std` between the repeats, and `importances_se`, the mean's standard error:
        over the trees with `oob`, and else over the repeats. `error` is the loss before any
        shuffle, and `measure` says in words what was measured.
        """
        seeds = importance.draw_seeds(n_repeats, random_state)
        check_scalar(oob, "oob", (bool, np.bool_))
        query = self._query(X, walks=importance.WALKS_PER_REPEAT * len(seeds))
        asked = y, sample_weight, scoring, seeds
        if scoring is not None and needs_the_table(scoring) and not oob:
            return importance.importance_by_predicting(query, self, X, *asked)
        return importance.permutation_importance(query, *asked, settings_of(self) if oob else None)

    def proximity(self, X: Any, Y: Any = None, *, n_neighbors: int | None = None) -> Any:
        """Return the share of trees in which a row of X and a row of Y end in the same leaf.

        The result is (len(X), len(Y)), and Y is X by default. With `n_neighbors`, it is a SciPy
        CSR array of each row's highest non-zero shares, and the full matrix is never built.
        Ties then go to the earlier row, and without Y no row is its own neighbour.
        """
        if n_neighbors is not None:
            check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
        query = self._query(X, walks=4)
        others = None if Y is None else read_rows(Y, query.model.facts.schema)
        return proximities(query, others, n_neighbors)

    def shap_values(self, X: Any) -> Array:
        """Return each column's exact path-dependent TreeSHAP value, for each row.

        A row's values sum to its `predict` or `predict_proba`, less `expected_value_`.
        The shape is (n_rows, n_columns) for a regressor of one output, and otherwise
        (n_rows, n_columns, outputs or classes). A classifier of several outputs gives a list.
        """
        return shap_model.explain_rows(self._fitted_model(), X, self)

    def export_text(self, tree: int = 0, *, max_depth: int | None = None) -> str:
        """Return one tree as indented text, with the names of columns, levels and classes.

        A branch that ends shows its mean or commonest class, and its distinct training rows.
        One that `max_depth` cuts short also shows how many leaves it hides.
        """
        return tree_text(describe_tree(self._fitted_model(), tree), max_depth)

    def save(self, path: FilePath) -> None:
        """Write the fitted forest to a file that `gpuforest.load` opens, with a GPU or without.

        The file holds no pickle. If the save fails, an earlier file at `path` stays whole.
        """
        self._fitted_model()
        save_estimator(self, path)

    def to_sklearn(self, *, exact: bool = True) -> BaseEstimator:
        """Return scikit-learn's forest of the same name, with these trees and predictions.

        exact: refuse if rounding a row to float32, as scikit-learn does, could change its path.
        """
        return convert_forest(self, self._fitted_model(), self._sklearn_name, exact)

    def to_treelite(self, *, dtype: Any = "float64", exact: bool = True) -> Any:
        """Return a `treelite.Model` with the same predictions. It reads `encode(X)`.

        dtype: "float64" or "float32", for its input, thresholds and leaves.
        exact: refuse float32 if rounding a row to it could change the row's path.
        """
        from gpuforest.export.treelite_model import to_treelite

        return to_treelite(self._fitted_model(), dtype, exact)

    def to_onnx(self, *, dtype: Any = "float64", exact: bool = True) -> Any:
        """Return an `onnx.ModelProto` with the same predictions. Its input X is `encode(X)`.

        Its outputs are `prediction`, or `label` and `probabilities`. The arguments are those of
        `to_treelite`.
        """
        from gpuforest.export.onnx_model import to_onnx

        return to_onnx(self._fitted_model(), dtype, exact)

    def encode(self, X: Any) -> np.ndarray:
        """Return the numbers that an exported model reads: float64 (n_rows, n_columns).

        Columns are in the order of the fit. Missing values and unknown labels are NaN.
        """
        from gpuforest.export.columns import encode

        return encode(X, self._fitted_model().facts.schema)

    @property
    def expected_value_(self) -> Any:
        """The prediction when no column is known: a number, or one per output or class."""
        return shap_model.expected_value(self._fitted_model(), self)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity, averaged over the trees."""
        from gpuforest.explain.impurity import feature_importances  # loads Numba

        return feature_importances(self._fitted_model(), devices.count_threads(self.n_jobs))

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

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:
            state["_model"] = pack_model(self, state["_model"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_model"), tuple):  # release 0.1 pickled the Model itself
            state = state | {"_model": unpack_model(*state["_model"])}
        super().__setstate__(state)

    def __copy__(self) -> Self:
        """Share the model, which never changes, in place of writing and reading it."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def _fitted_model(self) -> Model:
        if not self.__sklearn_is_fitted__():  # check_is_fitted is too slow for one-row predictions
            check_is_fitted(self)
        return self._model

    def _query(self, X: Any, walks: int = 1, hurry: bool = False) -> Query:
        """Read X, and choose an engine for work that costs about `walks` predictions."""
        model = self._fitted_model()  # read once, since another thread may refit
        rows = read_rows(X, model.facts.schema, hurry, devices.count_threads(self.n_jobs))
        work = rows.shape[0] * model.n_trees * walks
        engine = devices.predict_engine(
            self.device, self.n_jobs, work, rows.device, model.only_on_gpu
        )
        return Query(model, rows, engine, self.verbose)


def settings_of(forest: BaseForest) -> Settings:
    """Return a copy of the forest's parameters, which later changes to it do not reach."""
    given = vars(forest) | forest._fixed_settings
    return Settings(**{one.name: given[one.name] for one in fields(Settings) if one.name in given})


def begin_fit(forest: BaseForest) -> FitRequest | None:
    """Check the parameters. Return None if a warm start leaves nothing to do."""
    validate_parameters(forest)
    earlier = vars(forest).get("_model") if forest.warm_start else None
    return request_fit(settings_of(forest), earlier, hasattr(forest, "oob_score_"))


def adopt_fit(forest: BaseForest, fitted: Fitted) -> None:
    # One assignment, which Ctrl-C cannot split. It also drops what only an earlier fit had.
    unfitted = {name: value for name, value in vars(forest).items() if not name.endswith("_")}
    forest.__dict__ = unfitted | fitted_attributes(fitted)

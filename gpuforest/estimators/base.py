"""What every forest offers, whatever it predicts. The methods only call the folders below."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Bunch, Tags, check_scalar

from gpuforest.engines import devices
from gpuforest.engines.choice import Chooser, run_or_fall_back
from gpuforest.estimators.common.attributes import RESULTS, model_attributes, reported_results
from gpuforest.estimators.common.dependence import DependenceMixin
from gpuforest.estimators.common.saving import Storable
from gpuforest.estimators.common.shap import ShapMixin
from gpuforest.explain import importance
from gpuforest.explain.impurity import feature_importances
from gpuforest.explain.proximity import proximities
from gpuforest.export.description import Description
from gpuforest.export.lent_trees import READ_ONLY, TreeList
from gpuforest.export.sklearn_forest import convert_forest, sklearn_forest, sklearn_tree
from gpuforest.inputs import read_rows
from gpuforest.model.bags import drawn_rows
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.query import PREDICTION, Effort, Query, ask
from gpuforest.model.visiting import find_leaves
from gpuforest.runtime.sklearn_private import count_among_forests, validate_parameters
from gpuforest.storage.fields import Fields
from gpuforest.storage.model_file import describe_model, read_model
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.plan import make_plan
from gpuforest.training.run import Fitted, run_shared
from gpuforest.training.scoring import needs_the_table
from gpuforest.training.settings import CRITERIA, FitRequest, Parameters, Settings, request_fit

R = TypeVar("R")


class BaseForest(DependenceMixin, ShapMixin, Parameters, Storable):
    _model: Model
    _results = RESULTS
    _sklearn_name: ClassVar[str]  # of the scikit-learn forest that it converts to
    _fixed_settings: ClassVar[dict[str, Any]] = {}  # those that are no parameters

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A NumPy, CuPy or SciPy sparse array, or a pandas, Polars, Arrow or cuDF table. It may
            hold missing values, text, dates and categories, and is never changed.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets: class labels or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of 0 or more. With a bootstrap they set the chance of being drawn, and without
            one they count in the impurities and the leaves.
        groups : array-like of shape (n_samples,), default=None
            A label for each sample, such as a patient's ID. Each tree then draws whole groups, so
            out-of-bag results describe unseen groups.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import pandas as pd
        >>> from gpuforest import RandomForestClassifier
        >>> X = pd.DataFrame({"job": ["fixed", "none"] * 5, "age": [40, None] * 5})
        >>> RandomForestClassifier(random_state=0).fit(X, ["good", "bad"] * 5).is_categorical_
        array([ True, False])
        """
        if request := begin_fit(self):
            work, data = partial(_fit, request), (X, y, sample_weight, groups)
            adopt_fit(self, run_or_fall_back(self.device, self.n_jobs, work, *data))
        return self

    def apply(self, X: Any) -> Array:
        """Return the leaf that each sample reaches in each tree.

        A tree numbers its splits first, in preorder, and then its leaves from left to right.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_estimators)
            Node numbers, as int64.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.apply([[0], [3]]).tolist()
        [[1, 1], [2, 2]]
        """
        return self._answer(X, _leaf_nodes)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return the nodes that each sample passes through.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 where the sample passes the node, in CSR format.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree `i` has the columns from `n_nodes_ptr[i]` up to `n_nodes_ptr[i + 1]`.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> indicator, n_nodes_ptr = forest.decision_path([[3]])
        >>> indicator.toarray().tolist(), n_nodes_ptr.tolist()
        ([[1, 0, 1, 1, 0, 1]], [0, 3, 6])
        """
        paths = partial(_paths, n_threads=devices.count_threads(self.n_jobs))
        return self._answer(X, paths, Effort(by_row=False, stays_on_host=True))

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
        """Return the rise in loss when each feature in turn is shuffled.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Held-out samples or, with `oob=True`, the training samples in their order.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        n_repeats : int, default=3
            The number of shuffles per feature.
        oob : bool, default=False
            False scores the whole forest, by its error rate or MSE. True gives Breiman's measure:
            each tree is scored alone on the samples that it did not draw, by Brier score or MSE.
        scoring : str or callable, default=None
            A scikit-learn scorer or its name. The loss is then minus the score.
        random_state : int, RandomState instance or None, default=None
            The seed of the shuffles.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples in the loss.

        Returns
        -------
        Bunch
            With these members, all on the host:

            - `importances`, of shape (n_features, n_repeats).
            - `importances_mean` and `importances_std`, over the repeats.
            - `importances_se`, the standard error of the mean. It is over the trees with
              `oob=True`, and otherwise over the repeats.
            - `error`, the loss before any shuffle.
            - `measure`, which says in words what was measured.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> forest = RandomForestRegressor(20, random_state=0).fit(X, y)
        >>> found = forest.permutation_importance(X, y, oob=True, random_state=0)
        >>> X.columns[found.importances_mean.argmax()]
        's5'
        """
        seeds = importance.draw_seeds(n_repeats, random_state)
        check_scalar(oob, "oob", (bool, np.bool_))

        def measure(query: Query, y: Any, weights: Any) -> Bunch:
            asked = y, weights, scoring, seeds
            if scoring is not None and needs_the_table(scoring) and not oob:
                return importance.importance_by_predicting(query, self, X, *asked)
            bagged = settings_of(self) if oob else None
            return importance.permutation_importance(query, *asked, bagged)

        effort = Effort(importance.WALKS_PER_REPEAT * len(seeds), by_row=False, stays_on_host=True)
        return self._answer(X, measure, effort, y, sample_weight)

    def proximity(self, X: Any, Y: Any = None, *, n_neighbors: int | None = None) -> Any:
        """Return the share of trees in which two samples reach the same leaf.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        Y : table of shape (n_others, n_features), default=None
            The samples to compare them with. By default, `X`.
        n_neighbors : int, default=None
            Keep only each sample's highest non-zero proximities, and never build the full matrix.
            Ties go to the earlier sample. Without `Y`, no sample is its own neighbour.

        Returns
        -------
        array of shape (n_samples, n_others)
            Shares from 0 to 1. With `n_neighbors`, a SciPy CSR array.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.proximity([[0]], X)
        array([[1., 1., 0., 0.]])
        """
        if n_neighbors is not None:
            check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)

        def compare(query: Query, Y: Any) -> Any:
            others = None if Y is None else read_rows(Y, query.model.facts.schema)
            return proximities(query, others, n_neighbors)

        return self._answer(X, compare, Effort(4, by_row=False), Y)

    def export_text(self, tree: int = 0, *, max_depth: int | None = None) -> str:
        """Return one tree as text, with the names of features, categories and classes.

        A leaf shows its mean or most frequent class, and its number of distinct training samples.

        Parameters
        ----------
        tree : int, default=0
            The index of the tree.
        max_depth : int, default=None
            The depth at which the text stops. A branch that is cut short counts its leaves.

        Returns
        -------
        str
            The tree, with one indented line for each branch.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> print(forest.export_text(), end="")
        tree 0  [4 rows, 2 leaves]
        |-- x[0] <= 1.5 -> 0  [2 rows]
        |-- x[0] > 1.5 or missing -> 8  [2 rows]
        """
        return Description(self._fitted_model(), tree).text(max_depth)

    def to_sklearn(self, *, exact: bool = True) -> BaseEstimator:
        """Return scikit-learn's forest of the same name, with these trees and predictions.

        Parameters
        ----------
        exact : bool, default=True
            Whether to refuse if rounding a sample to float32, as scikit-learn does, could change
            its path. With False, the result agrees with this forest on float32 samples.

        Returns
        -------
        estimator
            A fitted forest of `sklearn.ensemble`. A quantile forest gives a RandomForestRegressor.

        Raises
        ------
        ExportError
            If scikit-learn cannot give the forest's predictions. The message names the cause.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.to_sklearn().predict([[0], [3]])
        array([0., 8.])
        """
        return convert_forest(self, self._fitted_model(), self._sklearn_name, exact)

    def to_treelite(self, *, dtype: Any = "float64", exact: bool = True) -> Any:
        """Return a Treelite model with the same predictions. It needs the `export` extra.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            The type of the model's input, thresholds and leaves.
        exact : bool, default=True
            Whether to refuse float32 if rounding a sample to it could change the sample's path.

        Returns
        -------
        treelite.Model
            Its input is `encode(X)`.

        Raises
        ------
        ExportError
            If Treelite cannot give the forest's predictions. The message names the cause.

        Examples
        --------
        >>> import treelite
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> treelite.gtil.predict(forest.to_treelite(), forest.encode(X)).ravel()
        array([0., 0., 8., 8.])
        """
        from gpuforest.export.treelite_model import to_treelite

        return to_treelite(self._fitted_model(), dtype, exact)

    def to_onnx(self, *, dtype: Any = "float64", exact: bool = True) -> Any:
        """Return an ONNX model with the same predictions. It needs the `export` extra.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            The type of the model's input, thresholds and leaves.
        exact : bool, default=True
            Whether to refuse float32 if rounding a sample to it could change the sample's path.

        Returns
        -------
        onnx.ModelProto
            Its input `X` is `encode(X)`. Its outputs are `prediction` for a regressor, and `label`
            and `probabilities` for a classifier.

        Raises
        ------
        ExportError
            If ONNX cannot give the forest's predictions. The message names the cause.

        Examples
        --------
        >>> from onnxruntime import InferenceSession
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> session = InferenceSession(forest.to_onnx().SerializeToString())
        >>> session.run(None, {"X": forest.encode(X)})
        [array([0., 0., 8., 8.])]
        """
        from gpuforest.export.onnx_model import to_onnx

        return to_onnx(self._fitted_model(), dtype, exact)

    def encode(self, X: Any) -> np.ndarray:
        """Return the numbers that a model from `to_treelite` or `to_onnx` reads.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Float64, in the order of the fit. Missing values and unknown categories are NaN.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [["red"], ["blue"]], [1, 2]
        >>> forest = RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.encode([["blue"], ["red"], ["green"]]).ravel()
        array([ 0.,  1., nan])
        """
        from gpuforest.export.columns import encode

        return encode(X, self._fitted_model().facts.schema)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity, of shape (n_features,).

        It is averaged over the trees, and computed when first read. It favours features with many
        values, which `permutation_importance` does not.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0, 5], [1, 5], [2, 5], [3, 5]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.feature_importances_
        array([1., 0.])
        """
        return feature_importances(self._fitted_model(), devices.count_threads(self.n_jobs))

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """A read-only list of the trees as scikit-learn's, converted when first read.

        These trees know classes and categories by number. `len(forest)`, `forest[i]` and iteration
        work too, and `forest[i]` converts only that tree.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> len(forest.estimators_), int(forest[0].get_n_leaves())
        (2, 2)
        """
        return TreeList(self[:])

    @estimators_.setter
    def estimators_(self, trees: object) -> None:
        raise AttributeError(READ_ONLY)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, an array of the indices of the samples that it drew.

        The indices ascend, and each occurs as often as it was drawn.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.estimators_samples_[0].tolist()
        [2, 2, 3, 3]
        """
        return drawn_rows(devices.cpu_engine(self.n_jobs), self._fitted_model().facts.all_bags)

    @property
    def estimator(self) -> BaseEstimator:
        """An unfitted tree of the kind that `estimators_` holds.

        Examples
        --------
        >>> from gpuforest import ExtraTreesRegressor
        >>> ExtraTreesRegressor().estimator
        ExtraTreeRegressor()
        """
        return sklearn_forest(self._sklearn_name).estimator

    @property
    def estimator_(self) -> BaseEstimator:
        """The same as `estimator`, once the forest is fitted.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.estimator_
        DecisionTreeRegressor()
        """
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
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    @classmethod
    def _describe(cls, model: Model) -> dict[str, Any]:
        return describe_model(model)

    @classmethod
    def _read(cls, fields: Fields) -> Model:
        has_classes = issubclass(cls, ClassifierMixin)
        objectives = [one for one in CRITERIA.values() if one.has_classes == has_classes]
        objectives = [one for one in objectives if not leaf_kind(one).learns]
        return read_model(fields, objectives, "learns_quantiles" in cls._fixed_settings)

    @classmethod
    def _attributes(cls, model: Model) -> dict[str, Any]:
        return model_attributes(model)

    def _answer(
        self, X: Any, answer: Callable[..., R], effort: Effort = PREDICTION, *more: Any
    ) -> R:
        # The model is read once, since another thread may refit.
        return ask(self._fitted_model(), self, answer, effort, X, *more)


def _fit(request: FitRequest, chooser: Chooser, *data: Any) -> Fitted:
    plan = make_plan(request, *data)
    engines = chooser.for_fit(plan.job, plan.rows.device)
    return run_shared(plan, engines, request.earlier, request.settings.verbose)


def _leaf_nodes(query: Query) -> Array:
    model, rows, engine, _ = query
    with engine:
        forest = model.forest(engine)
        leaves = find_leaves(engine, forest, rows)
        if rows.device is None:
            return engine.to_host(leaves).T + np.diff(forest.split_start)
        return leaves.T + engine.adopt(np.diff(forest.split_start))


def _paths(query: Query, n_threads: int) -> tuple[Any, np.ndarray]:
    from gpuforest.model.paths import decision_path  # loads Numba

    model, rows, engine, _ = query
    with engine:
        leaves = engine.to_host(find_leaves(engine, model.forest(engine), rows))
    return decision_path(model.host_forest(), leaves, n_threads)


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
    forest._adopt(fitted.model, reported_results(fitted))


# forestci takes the trees of anything but one of scikit-learn's forests to have drawn no rows.
count_among_forests(BaseForest)

"""What the self-tuning classifier and regressor share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.utils import Bunch, Tags

from gpuforest.engines.choice import Chooser, Device, engine_for, run_or_fall_back
from gpuforest.engines.grid import Grid
from gpuforest.estimators.common import constraints
from gpuforest.estimators.common.attributes import model_attributes
from gpuforest.estimators.common.dependence import DependenceMixin
from gpuforest.estimators.common.saving import Storable
from gpuforest.explain import importance
from gpuforest.explain.auto import base_value, explain_blend
from gpuforest.export import ExportError
from gpuforest.model.auto import blended
from gpuforest.model.auto.blended import BlendedModel
from gpuforest.model.forest import Array
from gpuforest.model.query import PREDICTION, Effort, Query, ask
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.sklearn_private import Interval, ScorerNames, validate_parameters
from gpuforest.storage.fields import Fields
from gpuforest.storage.kinds.auto import describe_blend, read_blend
from gpuforest.training.auto.search import search, search_job
from gpuforest.training.plan import make_plan
from gpuforest.training.scoring import needs_the_table, squeeze_outputs
from gpuforest.training.settings import Settings, request_fit

R = TypeVar("R")

_SHAP_WALKS = 30  # about what a row's SHAP values cost, in predictions
_SHARED = ("categorical_features", "device", "n_jobs", "random_state", "verbose")


@dataclass(repr=False, eq=False, kw_only=True)
class AutoForest(DependenceMixin, Storable):
    effort: float = 1.0
    scoring: Any = None
    categorical_features: Any = "from_dtype"
    device: Device = "auto"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    _results = ("device_", "members_", "scoring_", "validation_score_", "validation_prediction_")
    _parameter_constraints: ClassVar = {
        "effort": [Interval(Real, 0.0, 100.0, closed="right")],
        "scoring": [ScorerNames(), callable, None],
        **{name: constraints.REGRESSOR[name] for name in _SHARED},
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, and fit the winners to all samples. If this fails, an earlier fit stays whole.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Any table that the other forests take, with missing values, text, dates and categories.
        y : array-like of shape (n_samples,)
            The targets: class labels or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of 0 or more, which count in the fit and in the scores.
        groups : array-like of shape (n_samples,), default=None
            A label for each sample, such as a patient's ID. Whole groups are then held out, so the
            model is tuned and scored for unseen groups.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import pandas as pd
        >>> from gpuforest import AutoForestClassifier
        >>> X = pd.DataFrame({"job": ["fixed", "none"] * 10, "age": [*range(19), None]})
        >>> AutoForestClassifier(effort=0.1).fit(X, ["good", "bad"] * 10).is_categorical_
        array([ True, False])
        """
        validate_parameters(self)
        effort, scoring = float(self.effort), self.scoring
        criterion = "gini" if is_classifier(self) else "squared_error"
        shared = {name: getattr(self, name) for name in _SHARED}
        # As for an out-of-bag score, rows that are copies of each other are held out together.
        settings = Settings(criterion=criterion, max_features=None, oob_score=True, **shared)
        request = request_fit(settings, None, False)
        assert request is not None

        def work(chooser: Chooser, *data: Any) -> tuple[BlendedModel, dict[str, Any]]:
            plan = make_plan(request, *data)
            if (n_outputs := plan.facts.n_outputs) > 1:
                raise ValueError(f"y has {n_outputs} outputs. Fit one self-tuning forest for each.")
            engines = chooser.for_fit(search_job(plan, effort), plan.rows.device)
            with (
                engine_for(plan.rows.device, engines) as engine,
                progress_bar("Tuning", 100, "%", settings.verbose) as progress,
            ):
                found = search(engine, plan, effort, scoring, progress)
            results = engine.name, *found[1:-1], squeeze_outputs(found.means)
            return found.model, dict(zip(self._results, results, strict=True))

        self._adopt(*run_or_fall_back(self.device, self.n_jobs, work, X, y, sample_weight, groups))
        return self

    def summary(self) -> str:
        """Return a table of the members that were tried, and of the blend that was made of them.

        Returns
        -------
        str
            A line for each member, with its cross-validated score, its weight, and its size.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import AutoForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = AutoForestRegressor(effort=0.1, scoring="r2", random_state=0).fit(X, y)
        >>> print(forest.summary())  # doctest: +ELLIPSIS
        member ... r2  weight  steps tried  steps  trees
        additive model...
        blend...
        """
        rows = summary_rows(self)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])] for name, *cells in rows
        )
        return "\n".join("  ".join(line).rstrip() for line in lines)

    def permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        n_repeats: int = 3,
        scoring: Any = None,
        random_state: int | np.random.RandomState | None = None,
        sample_weight: Any = None,
    ) -> Bunch:
        """Return the rise in loss when each feature in turn is shuffled.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Held-out samples.
        y : array-like of shape (n_samples,)
            Their targets.
        n_repeats : int, default=3
            The number of shuffles per feature.
        scoring : str or callable, default=None
            A scikit-learn scorer or its name. The loss is then minus the score, and otherwise the
            error rate or MSE.
        random_state : int, RandomState instance or None, default=None
            The seed of the shuffles.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples in the loss.

        Returns
        -------
        Bunch
            As from `RandomForestRegressor.permutation_importance`.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import AutoForestRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> forest = AutoForestRegressor(effort=0.1, random_state=0).fit(X[:300], y[:300])
        >>> found = forest.permutation_importance(X[300:], y[300:], random_state=0)
        >>> sorted(X.columns[found.importances_mean.argsort()[-2:]])
        ['bmi', 's5']
        """
        seeds = importance.draw_seeds(n_repeats, random_state)

        def measure(query: Query, y: Any, weights: Any) -> Bunch:
            asked, model = (y, weights, scoring, seeds), blended.blend_of(query)
            if scoring is not None and needs_the_table(scoring):
                return importance.importance_by_predicting(query, self, X, *asked)
            find_means = partial(blended.find_means, model, query.engine)
            return importance.importance_of_means(query, *asked, find_means)

        walks = self._fitted_model().facts.schema.n_columns * len(seeds)
        effort = Effort(walks, by_row=False, stays_on_host=True)
        return self._answer(X, measure, effort, y, sample_weight)

    def shap_values(self, X: Any) -> Array:
        """Return values that add up, with `expected_value_`, to `predict` or `predict_proba`.

        They are the trees' exact TreeSHAP values and the additive model's terms, scaled through the
        link. A projection's value is shared among the features that it is made of.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_features)
            A classifier adds a last axis of classes.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import AutoForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = AutoForestRegressor(effort=0.1, random_state=0).fit(X, y)
        >>> total = forest.expected_value_ + forest.shap_values(X[:1]).sum()
        >>> bool(abs(total - forest.predict(X[:1])[0]) < 1e-6)
        True
        """
        return self._answer(X, explain_blend, Effort(_SHAP_WALKS))

    @property
    def expected_value_(self) -> Any:
        """The prediction for an average score, from which `shap_values` start.

        It is a number, or an array with a probability for each class.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gpuforest import AutoForestClassifier
        >>> forest = AutoForestClassifier(effort=0.1).fit(*load_iris(return_X_y=True))
        >>> forest.expected_value_.shape
        (3,)
        """
        return base_value(self._fitted_model())

    def _refuse_export(self, *, dtype: Any = "float64", exact: bool = True) -> NoReturn:
        """Refuse, as other libraries' forests cannot hold the curves and projections exactly.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default="float64"
            As for the plain forests. Neither type is exact.
        exact : bool, default=True
            As for the plain forests. False allows only rounding, which is not enough.

        Raises
        ------
        ExportError
            Always. `save` keeps the model for `gpuforest.load`, which needs no GPU.

        Examples
        --------
        >>> from gpuforest import AutoForestRegressor, ExportError
        >>> try:
        ...     AutoForestRegressor().to_onnx()
        ... except ExportError as error:
        ...     print(error)  # doctest: +ELLIPSIS
        A self-tuning forest has no exact export...
        """
        raise ExportError(
            "A self-tuning forest has no exact export: beside its trees it has curves, projections "
            "and a link. Use save and gpuforest.load, or export a plain forest."
        )

    to_onnx = to_sklearn = to_treelite = _refuse_export

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @classmethod
    def _describe(cls, model: BlendedModel) -> dict[str, Any]:
        return describe_blend(model)

    @classmethod
    def _read(cls, fields: Fields) -> BlendedModel:
        return read_blend(fields, issubclass(cls, ClassifierMixin))

    @classmethod
    def _attributes(cls, model: BlendedModel) -> dict[str, Any]:
        return model_attributes(model)

    def _respond_on_grid(self, query: Query, X: Array, grid: Grid) -> Array:
        model, engine = blended.blend_of(query), query.engine
        parts = [blended.find_means(model, engine, rows) for _, rows in grid.variants(X, engine.xp)]
        return engine.xp.concatenate(parts)

    def _answer(
        self, X: Any, answer: Callable[..., R], effort: Effort = PREDICTION, *more: Any
    ) -> R:
        return ask(self._fitted_model(), self, answer, effort, X, *more)


def summary_rows(forest: Any) -> list[list[str]]:
    """Return the cells of `summary`, with the header first."""
    link, members = forest._fitted_model().formula.link, forest.members_
    rows = [["member", forest.scoring_, *(name.replace("_", " ") for name in [*members][2:])]]
    for name, score, weight, *counts in zip(*members.values(), strict=True):
        rows.append([name, f"{score:.5g}", f"{weight:.2f}", *(f"{n:,}" for n in counts)])
    score, n_trees = f"{forest.validation_score_:.5g}", f"{sum(members['trees']):,}"
    return [*rows, [f"blend, {link} link", score, f"{sum(members['weight']):.2f}", "", "", n_trees]]

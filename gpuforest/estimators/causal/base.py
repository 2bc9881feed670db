"""What the honest forests share."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.special import ndtri
from sklearn.utils import Tags, check_scalar

from gpuforest.engines.choice import Chooser, Device, run_or_fall_back
from gpuforest.engines.grid import Grid
from gpuforest.engines.problem import Targets
from gpuforest.estimators.common import constraints
from gpuforest.estimators.common.attributes import column_attributes
from gpuforest.estimators.common.dependence import DependenceMixin
from gpuforest.estimators.common.saving import Storable
from gpuforest.explain.causal.importance import split_importances
from gpuforest.explain.dependence.curves import mean_grid_votes
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.honest.estimates import estimate
from gpuforest.model.honest.fitted import HonestModel
from gpuforest.model.honest.moments import solve
from gpuforest.model.query import PREDICTION, Effort, Query, ask
from gpuforest.runtime.sklearn_private import Interval, RealNotInt, StrOptions, validate_parameters
from gpuforest.storage.kinds.honest import describe_honest
from gpuforest.training.causal.stages import HonestFit, fit_study
from gpuforest.training.causal.study import NO_TARGETS, HonestSettings, read_study
from gpuforest.training.same_rows import check_same_rows
from gpuforest.training.settings import FitRequest, request_fit

R = TypeVar("R")

DOCSTRINGS = """
n_estimators : int, default=2000
    The number of trees. A few hundred are enough for estimates. With so few, intervals are wider
    than they need be.
max_depth : int, default=None
    The maximum depth of a tree. None sets no limit.
max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
    The number of features to try at each split. "auto" is 20 more than the square root of their
    number, a float is a fraction, and None is all.
max_samples : int or float, default=0.5
    The number of samples that a tree draws, without replacement, or their fraction. It is at most
    half of them. If `fit` gets `groups`, it counts groups.
honesty_fraction : float, default=0.5
    The share of a tree's samples that choose its splits. Only the others fill its leaves.
min_split_share : float, default=0.05
    The minimum share of a node's samples on each side of a split.
"""
_FEWEST_TREES = 4  # for a standard error: two pairs
_ERROR_WALKS = 3.0


@dataclass(repr=False, eq=False)
class HonestForest(DependenceMixin, Storable):
    n_estimators: int = 2000
    _: KW_ONLY
    min_samples_leaf: int = 5
    max_depth: int | None = None
    max_features: float | str | None = "auto"
    max_samples: float = 0.5
    honesty_fraction: float = 0.5
    min_split_share: float = 0.05
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    device: Device = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **constraints.REGRESSOR,
        "min_samples_leaf": [constraints.COUNT],
        "max_features": [*constraints.REGRESSOR["max_features"], StrOptions({"auto"})],
        "max_samples": [
            Interval(Integral, 2, None, closed="left"),
            Interval(RealNotInt, 0.0, 0.5, closed="right"),
        ],
        "honesty_fraction": [Interval(RealNotInt, 0.0, 1.0, closed="neither")],
        "min_split_share": [Interval(Real, 0.0, 0.25, closed="both")],
    }

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the splits near the roots, of shape (n_features,).

        The shares at the first four depths `d` are averaged with weights `1 / d**2`. This favours
        features with many values.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import HonestForestRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> forest = HonestForestRegressor(200, random_state=0).fit(X, y)
        >>> sorted(X.columns[forest.feature_importances_.argsort()[-2:]])
        ['bmi', 's5']
        """
        return split_importances(self._fitted_model().trees)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _fit_study(self, *data: Any) -> None:
        """`data` are the arguments of `read_study`."""
        work = partial(_read_and_fit, begin_honest_fit(self))
        self._adopt(*run_or_fall_back(self.device, self.n_jobs, work, *data))

    def _estimate(self, X: Any, return_std: bool) -> Array:
        model = self._fitted_model()
        if return_std:
            return self._ask_errors(model, X, False, lambda *both: both)
        return ask(model.trees, self, partial(estimate, scale=model.scale), PREDICTION, X)

    def _interval(self, X: Any, coverage: float, oob: bool) -> Array:
        reach = float(ndtri((1 + read_coverage(coverage)) / 2))
        check_scalar(oob, "oob", (bool, np.bool_))

        def ends(centre: Array, error: Array) -> Array:
            both = centre[:, None].repeat(2, axis=1)
            both[:, 0] -= reach * error
            both[:, 1] += reach * error
            return both

        return self._ask_errors(self._fitted_model(), X, bool(oob), ends)

    def _ask_errors(
        self, model: HonestModel, X: Any, oob: bool, present: Callable[[Array, Array], R]
    ) -> R:
        if model.trees.n_trees < _FEWEST_TREES:
            raise ValueError(
                f"Standard errors compare pairs of trees, and this forest has "
                f"{model.trees.n_trees} tree(s). Fit with n_estimators of 1,000 or more."
            )

        def answer(query: Query) -> R:
            if oob:
                check_training_rows(query, "oob=True", "For other rows, pass oob=False.")
            found = estimate(query, model.scale, with_errors=True, oob=oob)
            with query.engine:
                return present(*found)

        return ask(model.trees, self, answer, Effort(_ERROR_WALKS, by_row=not oob), X)

    def _dependence_model(self) -> Model:
        return self._fitted_model().trees

    def _respond_on_grid(self, query: Query, X: Array, grid: Grid) -> Array:
        found = solve(mean_grid_votes(query, X, grid), query.engine.xp)
        return self._fitted_model().scale.restore(found)[:, None]

    @classmethod
    def _describe(cls, model: HonestModel) -> dict[str, Any]:
        return describe_honest(model)

    @classmethod
    def _attributes(cls, model: HonestModel) -> dict[str, Any]:
        facts = model.trees.facts
        return column_attributes(facts.schema) | {"is_categorical_": facts.is_categorical}


def begin_honest_fit(forest: HonestForest) -> FitRequest:
    """Check the parameters, and return a copy of them with the seed."""
    validate_parameters(forest)
    given = {one.name: getattr(forest, one.name) for one in fields(HonestForest)}
    settings = HonestSettings(criterion="squared_error", bootstrap=False, **given)
    request = request_fit(settings, None, False)
    assert request is not None  # only a warm start can have nothing to do
    return request


def read_coverage(coverage: float) -> float:
    if not 0 < check_scalar(coverage, "coverage", Real) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.95. Got {coverage}.")
    return float(coverage)


def check_training_rows(query: Query, purpose: str, advice: str) -> None:
    check_same_rows(query.model, query.rows, Targets(NO_TARGETS, ()), purpose, advice)


def _read_and_fit(request: FitRequest, chooser: Chooser, *data: Any) -> HonestFit:
    return fit_study(read_study(request, *data), chooser)

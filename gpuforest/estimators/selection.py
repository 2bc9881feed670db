"""The selector of features."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from gpuforest.engines.choice import Chooser, run_or_fall_back
from gpuforest.estimators.base import BaseForest, adopt_fit, begin_fit
from gpuforest.estimators.common.constraints import COUNT, NON_NEGATIVE
from gpuforest.estimators.common.selector import ForestSelector, Selection
from gpuforest.explain.elimination import Elimination
from gpuforest.model.fitted import Facts
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.sklearn_private import Interval, RealNotInt, validate_parameters
from gpuforest.training.rule import monotonic_signs
from gpuforest.training.run import Fitted

_HISTORY = ("n_features", "oob_error", "support", "cv_error")


class OOBFeatureSelector(ForestSelector):
    """Feature selection by backward elimination, with out-of-bag permutation importance.

    Each round ranks the features, drops the least important, and refits. The out-of-bag error
    favours small sets, since the same samples chose them. So all rounds are run again in a
    cross-validation, which decides how many features to keep.

    Parameters
    ----------
    estimator : estimator
        One of gpuforest's forests. Its clones are fitted with `oob_score=True`, so it needs
        `bootstrap=True` or `max_samples`.
    step : int or float, default=0.2
        The number of features that each round drops, or a fraction of those that remain.
    min_features_to_select : int, default=1
        The size of the last set that is tried.
    tolerance : float, default=0.0
        The smallest set is kept whose cross-validated error is within this fraction of the least.
    n_repeats : int, default=3
        The number of shuffles per feature in the permutation importance.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        A boolean mask of the selected features.
    estimator_ : estimator
        The forest that was fitted on the selected features.
    history_ : dict of ndarray
        One row per round, of "n_features", "oob_error", "cv_error" and "support". The errors are
        error rates or mean squared errors, and "support" has the shape (n_rounds, n_features).
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features. It exists only if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from gpuforest import OOBFeatureSelector, RandomForestRegressor
    >>> X, y = make_friedman1(300, 8, random_state=0)  # only five features matter
    >>> selector = OOBFeatureSelector(RandomForestRegressor(30, random_state=0))
    >>> selector.fit(X, y).get_support(indices=True)
    array([0, 1, 2, 3, 4])
    """

    _results = ("history_", "estimator_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [BaseForest],
        "step": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "min_features_to_select": [COUNT],
        "tolerance": [NON_NEGATIVE],
        "n_repeats": [COUNT],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: BaseForest,
        step: float = 0.2,
        *,
        min_features_to_select: int = 1,
        tolerance: float = 0.0,
        n_repeats: int = 3,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.step = step
        self.min_features_to_select = min_features_to_select
        self.tolerance = tolerance
        self.n_repeats = n_repeats
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Select the features, and fit `estimator_` on them.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            As in the forest's `fit`.
        groups : array-like of shape (n_samples,), default=None
            As in the forest's `fit`. The cross-validation holds out whole groups.

        Returns
        -------
        self
            The fitted selector.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from gpuforest import OOBFeatureSelector, RandomForestRegressor
        >>> X, y = make_friedman1(300, 8, random_state=0)  # only five features matter
        >>> selector = OOBFeatureSelector(RandomForestRegressor(30, random_state=0))
        >>> selector.fit(X, y).history_["n_features"]
        array([8, 7, 6, 5, 4, 3, 2, 1])
        """
        validate_parameters(self)
        seed = self.estimator.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        forest = clone(self.estimator).set_params(oob_score=True, random_state=seed)
        request = begin_fit(forest)
        assert request is not None  # a clone has no earlier fit

        def attempt(chooser: Chooser, *data: Any) -> tuple[Selection, dict[str, Any]]:
            return self._choose(forest, Elimination(request, chooser, *data))

        data = X, y, sample_weight, groups
        self._adopt(*run_or_fall_back(forest.device, forest.n_jobs, attempt, *data))
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_schema" in state:  # as release 0.1 pickled it
            state = dict(state)
            state["_model"] = Selection(state.pop("_schema"), state["support_"])
        super().__setstate__(state)

    def _choose(
        self, forest: BaseForest, elimination: Elimination
    ) -> tuple[Selection, dict[str, Any]]:
        """Return the selection and the results, holding on to few forests at a time."""
        facts, history = elimination.plan.facts, []
        sizes, folds = self._sizes(facts.schema.n_columns), elimination.folds()
        n_fits, rounds = (len(folds) + 1) * len(sizes), elimination.rounds(sizes, self.n_repeats)
        with progress_bar("Selecting", n_fits, "fit", self.verbose) as progress:
            for i, one in enumerate(rounds):
                oob_error = _oob_error(one.fitted)
                if i == 0:  # only now is some row known to be out of bag
                    totals = [elimination.errors(f, sizes, self.n_repeats, progress) for f in folds]
                error = np.sum(totals, axis=0)[i] / np.sum(folds) if folds else oob_error
                history.append((sizes[i], oob_error, np.isin(range(sizes[0]), one.columns), error))
                if error <= (1 + self.tolerance) * min(row[-1] for row in history):
                    best, support = one.fitted, history[-1][2]
                progress(1)
        columns = map(np.array, zip(*history, strict=True))
        adopt_fit(narrow := _narrowed(forest, facts, support), best)
        results = {"history_": dict(zip(_HISTORY, columns, strict=True)), "estimator_": narrow}
        return Selection(facts.schema, support), results

    def _sizes(self, size: int) -> list[int]:
        """Return the number of columns in each round."""
        sizes = [size]
        while size > self.min_features_to_select:
            n_dropped = self.step if isinstance(self.step, Integral) else self.step * size
            size = max(size - max(int(n_dropped), 1), int(self.min_features_to_select))
            sizes.append(size)
        return sizes


def _oob_error(fitted: Fitted) -> float:
    assert fitted.scores is not None
    if np.isnan(error := float(fitted.scores.curve[-1])):
        n_samples = len(fitted.scores.n_trees)
        raise ValueError(f"No row is out of bag ({n_samples=}). Use more rows or more trees.")
    return error


def _narrowed(forest: BaseForest, whole: Facts, support: np.ndarray) -> BaseForest:
    """Return an unfitted copy whose per-column parameters describe only these columns."""
    narrow, is_categorical = clone(forest), whole.is_categorical
    if support.all():
        return narrow
    if forest.monotonic_cst is not None:
        narrow.monotonic_cst = monotonic_signs(forest.monotonic_cst, whole.schema)[support]
    if not isinstance(forest.categorical_features, str):
        narrow.categorical_features = None if is_categorical is None else is_categorical[support]
    return narrow

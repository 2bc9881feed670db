"""The selector of all relevant features."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from gpuforest.engines.choice import Chooser, engine_for, run_or_fall_back
from gpuforest.estimators.base import BaseForest, begin_fit
from gpuforest.estimators.common.constraints import COUNT
from gpuforest.estimators.common.selector import ForestSelector, Selection
from gpuforest.explain.boruta.shadows import ShadowFits
from gpuforest.explain.boruta.verdicts import (
    CONFIRMED,
    DECISIONS,
    TENTATIVE,
    Verdicts,
    fewest_rounds,
    judge_columns,
)
from gpuforest.inputs import Schema
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.sklearn_private import Interval, validate_parameters
from gpuforest.training.plan import make_plan

_USUAL_FITS = 30  # about what all rounds cost, in fits of the table without shadows


class BorutaSelector(ForestSelector):
    """Selects all features that say something about the target, by Kursa and Rudnicki's Boruta.

    Each round grows a forest on the features and on *shadows*, which are shuffled copies of them.
    A feature scores a hit if it is more important than every shadow. A binomial test confirms
    those that hit in most rounds, and rejects and drops those that miss in most.

    Parameters
    ----------
    estimator : estimator
        A random forest or ExtraTrees of gpuforest, also a balanced, quantile or survival one. It
        gives every round its trees, `device` and `n_jobs`.
    alpha : float, default=0.05
        The false-positive rate, from 0.001 to 0.25. It bounds the chance that a useless feature is
        confirmed and, if all features are useless, the chance that any is.
    max_iter : int, default=100
        The most rounds. Features that are undecided by then are tentative. The rounds also end
        early if the table is no different from noise.
    keep_tentative : bool, default=False
        Whether to select the tentative features as well as the confirmed.
    random_state : int, RandomState instance or None, default=None
        The seed of the shadows and the trees. By default, that of `estimator`.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        A boolean mask of the selected features.
    decision_ : ndarray of shape (n_features,)
        "confirmed", "tentative" or "rejected".
    ranking_ : ndarray of shape (n_features,)
        1 if confirmed and 2 if tentative. Rejected features count on from 3, the best first.
    hits_ : ndarray of shape (n_features,)
        The number of rounds in which each feature beat every shadow.
    importance_history_ : ndarray of shape (n_rounds, n_features)
        The root of each feature's share of the decrease in impurity, less what its shadows get on
        average. It is NaN once the feature is rejected.
    shadow_history_ : ndarray of shape (n_rounds,)
        The same for each round's best shadow.
    n_iter_ : int
        The number of rounds.
    device_ : str
        Where the forests grew.
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features. It exists only if `X` had names that are all strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.datasets import make_friedman1
    >>> from gpuforest import BorutaSelector, RandomForestRegressor
    >>> X, y = make_friedman1(500, 8, random_state=0)  # only five features matter
    >>> selector = BorutaSelector(RandomForestRegressor(30), random_state=0)
    >>> selector.fit_transform(pd.DataFrame(X, columns=list("abcdefgh")), y).columns.tolist()
    ['a', 'b', 'c', 'd', 'e']
    """

    _results = (
        *("device_", "n_iter_", "decision_", "ranking_", "hits_"),
        *("importance_history_", "shadow_history_"),
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [BaseForest],
        "alpha": [Interval(Real, 0.001, 0.25, closed="both")],
        "max_iter": [COUNT],
        "keep_tentative": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: BaseForest,
        *,
        alpha: float = 0.05,
        max_iter: int = 100,
        keep_tentative: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.max_iter = max_iter
        self.keep_tentative = keep_tentative
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Test the features. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            As in the forest's `fit`.
        groups : array-like of shape (n_samples,), default=None
            As in the forest's `fit`. Shadows then shuffle whole groups, so that a feature is not
            confirmed only for telling the groups apart.

        Returns
        -------
        self
            The fitted selector.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from gpuforest import BorutaSelector, RandomForestRegressor
        >>> X, y = make_friedman1(500, 6, random_state=0)
        >>> selector = BorutaSelector(RandomForestRegressor(30), random_state=0).fit(X, y)
        >>> selector.decision_[-2:].tolist()
        ['confirmed', 'rejected']
        """
        validate_parameters(self)
        if self.max_iter < (fewest := fewest_rounds(self.alpha)):
            raise ValueError(
                f"With alpha={self.alpha}, no feature is decided in fewer than {fewest} rounds, "
                f"but max_iter={self.max_iter}. Raise it."
            )
        seed = self.estimator.random_state if self.random_state is None else self.random_state
        request = begin_fit(clone(self.estimator).set_params(random_state=seed))
        assert request is not None  # a clone has no earlier fit
        settings = replace(request.settings, oob_score=False, learns_quantiles=False)

        def attempt(chooser: Chooser, *data: Any) -> tuple[Schema, str, Verdicts]:
            plan = make_plan(request._replace(settings=settings), *data)
            engines = chooser.for_fit(plan.job.times(_USUAL_FITS), plan.rows.device)
            schema, bar = plan.facts.schema, ("Selecting", self.max_iter, "round", self.verbose)
            with engine_for(plan.rows.device, engines) as engine, progress_bar(*bar) as progress:
                measure = ShadowFits(engine, settings, plan).importances
                columns = schema.useful_columns(), schema.n_columns
                found = judge_columns(measure, *columns, self.alpha, self.max_iter, progress)
            return schema, engine.name, found

        data = X, y, sample_weight, groups
        schema, device, found = run_or_fall_back(settings.device, settings.n_jobs, attempt, *data)
        support = found.decisions <= (TENTATIVE if self.keep_tentative else CONFIRMED)
        if not support.any():
            warn_caller("No feature is confirmed, so transform will return no column.")
        decisions, history = np.array(DECISIONS)[found.decisions], map(np.copy, found[1:])
        results = device, len(found.scores), decisions, found.ranking(), found.hits, *history
        self._adopt(Selection(schema, support), dict(zip(self._results, results, strict=True)))
        return self

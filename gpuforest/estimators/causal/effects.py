"""The forest that estimates the effects of a treatment."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Bunch

from gpuforest.estimators.causal.base import (
    DOCSTRINGS,
    HonestForest,
    check_training_rows,
    read_coverage,
)
from gpuforest.estimators.common.docstrings import documented
from gpuforest.explain.causal.average import average_effect
from gpuforest.explain.causal.importance import shuffled_importances
from gpuforest.explain.importance import draw_seeds
from gpuforest.model.forest import Array
from gpuforest.model.honest.fitted import HonestModel
from gpuforest.model.query import Effort, Query, ask
from gpuforest.storage.fields import Fields
from gpuforest.storage.kinds.honest import read_honest

_OWN = """
min_samples_leaf : int, default=5
    Of the samples that choose the splits, each side of a split needs this many whose treatment is
    below the node's mean, and as many of the others. Raise it if the effects are noisy.
oob_effect_ : ndarray of shape (n_samples,)
    The effect for each training sample, from the trees that did not draw it, or NaN if all did.
oob_score_ : float
    The share of the out-of-bag R-loss of one effect for all that `oob_effect_` removes. It is
    above 0 if the forest has found differences in the effect. Use it to compare parameters.
expected_outcome_ : ndarray of shape (n_samples,)
    The outcome that `X` alone predicts for each training sample, out of bag or as given to `fit`.
propensity_ : ndarray of shape (n_samples,)
    The same for the treatment. For a treatment of 0 or 1, it is the chance of being treated.
poor_overlap_ : ndarray of shape (n_samples,)
    A boolean mask of the training samples whose `X` leaves under a fifth of the treatment's
    variance. With arms of equal size, their propensity is within about 0.05 of 0 or 1.
"""


@documented(DOCSTRINGS, _OWN, without=("n_outputs_", "oob_curve_", "oob_count_"))
class CausalForest(HonestForest):
    """A forest that estimates how the effect of a treatment depends on the features.

    This is the causal forest of Athey, Tibshirani and Wager. It first predicts the outcome and the
    treatment from `X`, out of bag, and then grows honest trees on what those predictions miss.

    The estimates are causal only if `X` holds everything that drives both the treatment and the
    outcome, holds nothing that the treatment changes, and leaves the treatment partly to chance.
    The forest can check only the last.

    See Also
    --------
    HonestForestRegressor : The same trees and intervals, for a mean.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from gpuforest import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.integers(20, 80, 1000), "income": rng.random(1000)})
    >>> treated = rng.random(1000) < 0.25 + X["income"] / 2
    >>> y = 5 * X["income"] + 2 * treated * (X["age"] < 50) + rng.normal(size=1000)
    >>> forest = CausalForest(200, random_state=0).fit(X, treated, y)
    >>> forest.predict(pd.DataFrame({"age": [30, 70], "income": 0.5})).round(1)
    array([2.2, 0.2])
    """

    _results = (
        "device_",
        "oob_effect_",
        "oob_score_",
        "expected_outcome_",
        "propensity_",
        "poor_overlap_",
    )
    _response_name = "Effect"

    def fit(
        self,
        X: Any,
        treatment: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        propensity: Any = None,
        expected_outcome: Any = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        It warns if overlap is poor for 1% of the samples or more.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            What was known before the treatment. It may hold missing values, text, dates and
            categories, and may be on a GPU.
        treatment : array-like of shape (n_samples,)
            Booleans or numbers, such as a dose. An effect is the rise in `y` per unit of these.
        y : array-like of shape (n_samples,)
            The outcomes, as numbers or booleans.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of 0 or more, as in a survey. They count in the splits, the leaves and the
            average effect. A weight of 2 is not two independent samples.
        groups : array-like of shape (n_samples,), default=None
            A label for each sample, such as its school. Trees then draw whole groups, and all
            standard errors are clustered. Without it, samples that are copies are one group.
        propensity : float or array-like of shape (n_samples,), default=None
            The expected treatment given `X`, if it is known, as in a randomised trial. By default
            a forest predicts it.
        expected_outcome : float or array-like of shape (n_samples,), default=None
            The expected outcome given `X` alone, from a model that did not see the sample. By
            default a forest predicts it.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import CausalForest
        >>> X, dose, noise = np.random.default_rng(0).random((3, 500))
        >>> forest = CausalForest(100, random_state=0).fit(X[:, None], dose, X + 3 * dose + noise)
        >>> float(forest.oob_effect_.mean().round())
        3.0
        """
        self._fit_study(X, y, sample_weight, groups, treatment, propensity, expected_outcome)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array:
        """Return the average effect of the treatment on samples with these features.

        For the training samples, use `oob_effect_`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        return_std : bool, default=False
            Whether to return the standard errors too.

        Returns
        -------
        effect : array of shape (n_samples,)
            Float64, and on the GPU if `X` is. It is NaN where the treatment does not vary at all.
        std : array of shape (n_samples,)
            Only with `return_std`.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import CausalForest
        >>> X, dose, noise = np.random.default_rng(0).random((3, 1000))
        >>> forest = CausalForest(100, random_state=0).fit(X[:, None], dose, 4 * X * dose + noise)
        >>> forest.predict([[0.25], [0.75]]).round()
        array([1., 3.])
        """
        return self._estimate(X, return_std)

    def predict_interval(self, X: Any, coverage: float = 0.95, *, oob: bool = False) -> Array:
        """Return a confidence interval for each of the effects that `predict` estimates.

        It allows for the forest's noise and not for its smoothing, so it covers too little at the
        peaks of the effect and at the edges of the data.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples or, with `oob=True`, the training samples in their order.
        coverage : float, default=0.95
            The confidence level, between 0 and 1.
        oob : bool, default=False
            Whether to return the intervals around `oob_effect_`.

        Returns
        -------
        array of shape (n_samples, 2)
            The lower and the upper ends. They are on the GPU if `X` is.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import CausalForest
        >>> X, dose, noise = np.random.default_rng(0).random((3, 1000))
        >>> forest = CausalForest(400, random_state=0).fit(X[:, None], dose, 4 * X * dose + noise)
        >>> forest.predict_interval([[0.25], [0.75]]).round(1)
        array([[0.5, 1. ],
               [2.8, 3.2]])
        """
        return self._interval(X, coverage, oob)

    def average_treatment_effect(
        self, target: str = "all", *, subset: Any = None, coverage: float = 0.95
    ) -> Bunch:
        """Return the average effect over the training samples, with its standard error.

        It is doubly robust: inverse-propensity weights correct the mean of `oob_effect_`, so the
        errors of the propensities and of the outcomes count only by their product.

        Parameters
        ----------
        target : {"all", "treated", "control", "overlap"}, default="all"
            Whose effect to average. "treated" and "control" need a treatment with two values.
            "overlap" weighs samples by the variance of their treatment, and is the most reliable
            where overlap is poor.
        subset : array-like of shape (n_samples,), default=None
            A boolean mask of the samples to use. Choose it by `X`, and not by outcomes or effects.
        coverage : float, default=0.95
            The confidence level of the interval, between 0 and 1.

        Returns
        -------
        Bunch
            With the floats `estimate`, `standard_error` and `p_value`, which is two-sided and for
            no effect, and the pair `interval`. With `groups`, these allow for the clustering.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import CausalForest
        >>> X, dose, noise = np.random.default_rng(0).random((3, 1000))
        >>> forest = CausalForest(100, random_state=0).fit(X[:, None], dose, 4 * X * dose + noise)
        >>> np.round(forest.average_treatment_effect().interval, 1)
        array([1.9, 2.1])
        """
        return average_effect(self._fitted_model(), target, subset, read_coverage(coverage))

    def permutation_importance(
        self, X: Any, *, n_repeats: int = 3, random_state: int | np.random.RandomState | None = None
    ) -> Bunch:
        """Return how much worse the effects get, out of bag, when a feature is shuffled.

        The rise in the R-loss estimates that in the effects' mean squared error. A feature that
        drives only the outcome or the treatment, and not the effect, gets about 0.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training samples, in their order.
        n_repeats : int, default=3
            The number of shuffles per feature.
        random_state : int, RandomState instance or None, default=None
            The seed of the shuffles.

        Returns
        -------
        Bunch
            With the members of `RandomForestRegressor.permutation_importance`. `importances_se` is
            over the samples, or their groups.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import CausalForest
        >>> rng = np.random.default_rng(0)
        >>> X, dose = rng.random((1000, 3)), rng.random(1000)
        >>> forest = CausalForest(100, random_state=0).fit(X, dose, X[:, 0] + 4 * X[:, 2] * dose)
        >>> int(forest.permutation_importance(X, random_state=0).importances_mean.argmax())
        2
        """
        model, seeds = self._fitted_model(), draw_seeds(n_repeats, random_state)

        def measure(query: Query) -> Bunch:
            check_training_rows(query, "permutation_importance", "Pass the X that fit got.")
            return shuffled_importances(query, model, seeds)

        n_passes = model.trees.facts.schema.n_columns * len(seeds)
        effort = Effort(n_passes, by_row=False, stays_on_host=True)
        return ask(model.trees, self, measure, effort, X)

    @classmethod
    def _read(cls, fields: Fields) -> HonestModel:
        return read_honest(fields, is_causal=True)

"""The self-tuning classifier and regressor."""

from functools import partial
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from gpuforest.estimators.auto.base import AutoForest
from gpuforest.estimators.classifiers import ForestClassifier, as_labels
from gpuforest.estimators.common.docstrings import documented
from gpuforest.estimators.regressors import ForestRegressor
from gpuforest.model.auto import blended
from gpuforest.model.forest import Array
from gpuforest.model.query import Query
from gpuforest.model.voting import likeliest
from gpuforest.training.scoring import squeeze_outputs

_OUT_OF_BAG = ("oob_score_", "oob_curve_", "oob_count_")
_ENTRIES = """
effort : float, default=1.0
    How much work the search does, from over 0 to 100. The time grows about in proportion. With
    less, it tries fewer and shorter chains of forests. With more, it takes smaller steps.
scoring : str or scorer, default=None
    The aim: a scikit-learn scorer's name, or a result of `make_scorer`. None is log loss or RMSE.
    An absolute error makes a regressor predict medians, and a deviance or a logarithmic error
    keeps its predictions positive. A score of labels, such as "f1" or "balanced_accuracy",
    may shift the probabilities, as class weights would.
random_state : int, RandomState instance or None, default=None
    The seed. One seed and effort give one model, on any device and with any number of threads.
device : {"auto", "cpu", "cuda", "cuda:N"} or list of str, default="auto"
    Where to fit and predict, as for the other forests. Of a list of GPUs, one runs the search,
    and all share the predictions.
members_ : dict of lists
    What was tried and chosen, as `summary` shows it. `pandas.DataFrame` takes it.
scoring_ : str
    The name of the measure in `validation_score_` and `members_`. Higher is better.
validation_score_ : float
    The cross-validated score. Each sample is scored by trees that never saw it, and by lengths
    and weights that were chosen without it.
validation_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
    The numbers or probabilities behind that score. They are NaN for a sample that was never held
    out, as most of a large table's are not.
"""
_CLASSES = """
classes_ : ndarray of shape (n_classes,)
    The sorted class labels.
n_classes_ : int
    The number of classes.
"""


@documented(_ENTRIES, _CLASSES, without=_OUT_OF_BAG)
class AutoForestClassifier(ClassifierMixin, AutoForest):
    """A classifier that tunes itself, for the accuracy of gradient boosting with nothing to set.

    It fits an additive model, grows chains of small forests and ExtraTrees on the residuals, and
    blends them by cross-validation, which also calibrates the probabilities.
    `X` may hold missing values, text, dates and categories, with no encoding.

    See Also
    --------
    AutoForestRegressor : The same for regression.
    RandomForestClassifier : One plain forest, which is faster to fit and can be exported.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gpuforest import AutoForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> forest = AutoForestClassifier(scoring="roc_auc", random_state=0).fit(X, y)
    >>> round(forest.validation_score_, 2)
    0.99
    """

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,)
            The class labels. They are on the GPU if `X` is, unless they are strings.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gpuforest import AutoForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> AutoForestClassifier(effort=0.1, random_state=0).fit(X, y).predict(X[[0, 100]])
        array([0, 2])
        """
        return self._answer(X, _likeliest_classes)

    def predict_proba(self, X: Any) -> Array:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_classes)
            In the order of `classes_`, and on the GPU if `X` is.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gpuforest import AutoForestClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> forest = AutoForestClassifier(effort=0.1, random_state=0).fit(X, y)
        >>> forest.predict_proba(X[:1]).round(1)
        array([[1., 0., 0.]])
        """
        return self._answer(X, _means)

    score = ForestClassifier.score


@documented(_ENTRIES, without=_OUT_OF_BAG)
class AutoForestRegressor(RegressorMixin, AutoForest):
    """A regressor that tunes itself, for the accuracy of gradient boosting with nothing to set.

    It fits an additive model, grows chains of small forests and ExtraTrees on the residuals, and
    blends them by cross-validation. Targets that are not negative get a log link if that helps.
    `X` may hold missing values, text, dates and categories, with no encoding.

    See Also
    --------
    AutoForestClassifier : The same for classification.
    RandomForestRegressor : One plain forest, which is faster to fit and can be exported.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import AutoForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = AutoForestRegressor(scoring="r2", random_state=0).fit(X, y)
    >>> round(forest.validation_score_, 1)
    0.5
    """

    def predict(self, X: Any) -> Array:
        """Return the expected target of each sample.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,)
            Float64, and on the GPU if `X` is.

        Examples
        --------
        >>> from gpuforest import AutoForestRegressor
        >>> X, y = [[i] for i in range(50)], [2 * i for i in range(50)]
        >>> AutoForestRegressor(effort=0.1, random_state=0).fit(X, y).predict([[20.5]]).round()
        array([41.])
        """
        return squeeze_outputs(self._answer(X, _means))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return a prediction interval for each sample, calibrated on the held-out errors.

        It is wider where a small forest expects larger errors.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        coverage : float, default=0.9
            The share of new targets that should lie inside their intervals, between 0 and 1.

        Returns
        -------
        array of shape (n_samples, 2)
            The lower and the upper ends. They are on the GPU if `X` is.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from gpuforest import AutoForestRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> forest = AutoForestRegressor(effort=0.1, random_state=0).fit(X[:300], y[:300])
        >>> low, high = forest.predict_interval(X[300:]).T
        >>> float(((low <= y[300:]) & (y[300:] <= high)).mean().round(1))
        0.9
        """
        ratios = blended.interval_ratios(self._fitted_model().spread, coverage)
        return self._answer(X, partial(blended.predict_interval, ratios=ratios))

    score = ForestRegressor.score


def _means(query: Query) -> Array:
    with query.engine:
        return query.deliver(blended.predict_means(query))


def _likeliest_classes(query: Query) -> Array:
    with query.engine:
        return as_labels(query, likeliest(blended.predict_means(query), query.model.facts.voting))

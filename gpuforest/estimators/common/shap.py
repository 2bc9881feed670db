"""The methods by which a forest explains its predictions with SHAP values."""

from typing import Any

from gpuforest.explain import shap_model
from gpuforest.explain.shap_explanation import explanation
from gpuforest.model.forest import Array


class ShapMixin:
    """For an estimator that is an `Asker` and has `_fitted_model`."""

    def shap_values(self: Any, X: Any, *, background: Any = None) -> Array:
        """Return exact SHAP values: path-dependent ones, or interventional against a background.

        A sample's values and `expected_value_` add up to its `predict` or `predict_proba`. With a
        background, they start from its mean prediction instead.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        background : table of shape (n_background, n_features), default=None
            The samples whose values stand in for the features that are left out. All are used,
            and the time grows with their number. A hundred are usually enough. By default, a
            split on such a feature sends the sample both ways, by training weight.

        Returns
        -------
        array of shape (n_samples, n_features)
            A classifier adds a last axis of classes, and a regressor of several outputs one of
            outputs. A classifier of several outputs gives a list, with an array for each.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.shap_values([[0], [3]]).round(6).tolist()
        [[-4.0], [4.0]]
        >>> forest.shap_values([[0], [3]], background=[[1]]).round(6).tolist()
        [[0.0], [8.0]]
        """
        return shap_model.explain_rows(self._fitted_model(), X, self, background=background)

    def shap_interaction_values(self: Any, X: Any) -> Array:
        """Return exact path-dependent SHAP interaction values.

        Each sample gets a symmetric matrix. A pair of features has half of its interaction on
        each side of the diagonal, which holds the features' own effects. So a line of the matrix
        adds up to that feature's `shap_values`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_features, n_features)
            Classes and outputs come as in `shap_values`.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> forest.shap_interaction_values([[1, 1]]).round(6).tolist()
        [[[2.0, 1.0], [1.0, 2.0]]]
        """
        return shap_model.explain_rows(self._fitted_model(), X, self, pairs=True)

    def shap_explanation(
        self: Any, X: Any, *, background: Any = None, interactions: bool = False
    ) -> Any:
        """Return SHAP values in the form that the shap package's plots take.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        background : table of shape (n_background, n_features), default=None
            As in `shap_values`.
        interactions : bool, default=False
            Whether to give `shap_interaction_values` instead. They take no background.

        Returns
        -------
        shap.Explanation
            On the host, with the features' names, and a last axis of named classes or outputs if
            there are several. Its `data` holds numbers, by which the plots place and colour the
            samples: a category's number, or a date's year. If any feature is more than a number,
            `display_data` holds what they print: the category or the date itself.

        Examples
        --------
        >>> import pandas as pd
        >>> from gpuforest import RandomForestRegressor
        >>> X = pd.DataFrame({"colour": ["red", "red", "blue", "blue"]})
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, [0, 0, 8, 8])
        >>> last = forest.shap_explanation(X)[3]
        >>> last.feature_names, last.display_data.tolist(), last.values.round(6).tolist()
        (['colour'], ['blue'], [4.0])
        """
        return explanation(self._fitted_model(), X, self, background, interactions)

    @property
    def expected_value_(self: Any) -> Any:
        """The mean prediction, from which `shap_values` start.

        It is a number, or an array with a value for each class or output. A classifier of several
        outputs gives a list of such arrays.

        Examples
        --------
        >>> from gpuforest import RandomForestRegressor
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, y)
        >>> float(forest.expected_value_)
        4.0
        """
        return shap_model.expected_value(self._fitted_model(), self)

"""The method by which a model shows how its predictions follow one or two features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from gpuforest.engines.grid import Grid
from gpuforest.explain.dependence import curves
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.query import Effort, Query, ask

KINDS = ("average", "individual", "both")


class DependenceMixin:
    """For an estimator that is an `Asker` and has `_fitted_model`.

    If its fit is more than one Model, or it predicts other than their mean votes, it overrides
    `_dependence_model` or `_respond_on_grid`.
    """

    _response_name = "Prediction"  # for a plot

    def partial_dependence(
        self,
        X: Any,
        features: Any,
        *,
        kind: str = "average",
        grid_resolution: int = 100,
        percentiles: tuple[float, float] = (0.05, 0.95),
        custom_values: dict[Any, Any] | None = None,
        sample_weight: Any = None,
    ) -> Bunch:
        """Return the predictions for `X` with one or two features set to each value of a grid.

        The numbers are those of `sklearn.inspection.partial_dependence` with `method="brute"`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples, which give the grid and the values of the other features.
        features : str, int, or a list of one or two of those
            The features, by name or position.
        kind : {"average", "individual", "both"}, default="average"
            Whether to return the mean over the samples, each sample's own curve, or both.
        grid_resolution : int, default=100
            The most values per feature. A feature with fewer in `X` keeps its own. Of more
            categories, the most frequent are taken. Whole numbers and dates stay whole.
        percentiles : pair of float, default=(0.05, 0.95)
            The quantiles of `X` between which the grid is evenly spaced. If they are equal, it
            spans all of `X`.
        custom_values : dict, default=None
            Maps a feature to the values to use for it, written as in `X`. None is a missing value.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples in the mean.

        Returns
        -------
        Bunch
            With these members, all on the host:

            - `grid_values`, an array for each feature: numbers, labels, or times in UTC.
            - `average`, of shape (n_outputs, len(grid_values[0]), ...), unless `kind="individual"`.
            - `individual`, of shape (n_outputs, n_samples, len(grid_values[0]), ...), unless
              `kind="average"`.

            A classifier's outputs are its classes' probabilities. Of two, it gives the second's.

        Examples
        --------
        >>> import pandas as pd
        >>> from gpuforest import RandomForestRegressor
        >>> X = pd.DataFrame({"size": [1, 1, 2, 2], "cut": ["fair", "good"] * 2})
        >>> forest = RandomForestRegressor(2, bootstrap=False).fit(X, [10, 12, 20, 26])
        >>> found = forest.partial_dependence(X, "cut")
        >>> found.grid_values[0].tolist(), found.average.tolist()
        (['fair', 'good'], [[15.0, 19.0]])
        """
        if not (isinstance(kind, str) and kind in KINDS):
            raise ValueError(f"kind must be one of {KINDS}. Got {kind!r}.")
        grid = grid_resolution, percentiles, custom_values

        def choose_curves(n_rows: int) -> np.ndarray:
            return np.arange(0 if kind == "average" else n_rows)

        found = self._trace_dependence(X, features, grid, choose_curves, sample_weight)
        first = int(self._dependence_model().facts.voting.n_classes == (2,))
        results = {
            name: getattr(found, name)[first:] for name in KINDS[:2] if kind in (name, "both")
        }
        return Bunch(grid_values=[axis.values for axis in found.axes], **results)

    def _trace_dependence(
        self: Any,
        X: Any,
        features: Any,
        grid: tuple[Any, Any, Any],
        choose_curves: Callable[[int], np.ndarray],
        sample_weight: Any = None,
    ) -> curves.Dependence:
        model = self._dependence_model()
        if len(model.facts.classes) > 1:
            raise ValueError(
                "Partial dependence needs a classifier of one output. Fit a forest on the one "
                "that you want to see."
            )
        request = curves.request_dependence(model.facts.schema, features, *grid)
        trace = partial(
            curves.trace_dependence,
            request=request,
            respond=self._respond_on_grid,
            choose_curves=choose_curves,
            sample_weight=sample_weight,
        )
        effort = Effort(curves.WALKS ** len(request.columns), by_row=False, stays_on_host=True)
        return ask(model, self, trace, effort, X)

    def _dependence_model(self: Any) -> Model:
        """Return the model whose schema reads X, and whose size chooses the device."""
        return self._fitted_model()

    def _respond_on_grid(self, query: Query, X: Array, grid: Grid) -> Array:
        """See `curves.Respond`."""
        return curves.mean_grid_votes(query, X, grid)

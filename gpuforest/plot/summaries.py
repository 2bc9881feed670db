"""Plots of a whole fit: which columns matter, and how many trees are enough."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.estimators.causal.base import HonestForest
from gpuforest.plot import canvas
from gpuforest.plot.arguments import check_count, fitted_model, out_of_bag
from gpuforest.training.leaves.kinds import leaf_kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def importance(
    forest: Any,
    permutation: Mapping[str, Any] | None = None,
    *,
    max_columns: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw feature importances as bars.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest forest.
    permutation : Bunch, default=None
        The result of `forest.permutation_importance`, which is drawn with one standard error to
        either side, or of scikit-learn's function, with one standard deviation. By default,
        `feature_importances_` is drawn.
    max_columns : int, default=20
        The most features to show, most important first.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, a new figure that is sized for its contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuforest import RandomForestClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> plot.importance(forest).get_xlabel()
    'Share of the decrease in impurity'
    >>> plot.importance(forest, forest.permutation_importance(X, y, oob=True)).get_xlabel()
    "Rise in a tree's Brier score when shuffled"
    """
    if is_honest := isinstance(forest, HonestForest):
        facts = forest._fitted_model().trees.facts
    else:
        facts = fitted_model(forest, needs_trees=permutation is None).facts
    check_count(max_columns, "max_columns")
    n_columns = facts.schema.n_columns
    if permutation is None:
        means, spread = forest.feature_importances_, None
        label = "Share of the " + ("splits near the roots" if is_honest else "decrease in impurity")
    else:
        means, spread = _read_permutation(permutation, n_columns)
        measure = permutation.get("measure", "fall in score")
        label = f"{measure[0].upper()}{measure[1:]} when shuffled"
    shown = np.argsort(-means, kind="stable")[:max_columns]
    ax = canvas.axes(ax, height=canvas.rows_height(len(shown)))
    errors = None if spread is None else spread[shown]
    ax.barh(range(len(shown)), means[shown], 0.7, xerr=errors, color=canvas.BLUE)
    names = canvas.column_names(facts.schema)
    canvas.name_rows(ax, [names[j] for j in shown])
    ax.axvline(0, color=canvas.GREY, lw=0.8)
    ax.set_xlabel(label)
    if len(shown) < n_columns:
        ax.set_title(f"The top {len(shown)} of {n_columns:,} features", fontsize=10)
    return ax


def oob_curve(forest: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the out-of-bag error against the number of trees.

    Several forests can share one `ax`, and then take different colours.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest forest, with `oob_score=True`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, a new figure that is sized for its contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuforest import RandomForestClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(20, oob_score=True, random_state=0).fit(X, y)
    >>> plot.oob_curve(forest).get_ylabel()
    'Out-of-bag error rate'
    """
    facts = fitted_model(forest).facts
    measure = "error rate" if facts.classes else "mean squared error"
    measure = leaf_kind(facts.objective).error_name or measure
    errors = out_of_bag(forest, "oob_curve_")
    ax = canvas.axes(ax, height=3.4)
    (line,) = ax.plot(np.arange(1, len(errors) + 1), errors, marker="o", markevery=[-1], ms=4)
    end, colour = (len(errors), errors[-1]), line.get_color()
    ax.annotate(f"{errors[-1]:.3g}", end, (0, 7), textcoords="offset points", ha="right", c=colour)
    ax.set(xlabel="Trees", ylabel=f"Out-of-bag {measure}")
    ax.locator_params(axis="x", integer=True)
    line.sticky_edges.y.append(0)
    ax.update_datalim([(1, 0)])
    ax.autoscale_view()
    canvas.open_frame(ax)
    return ax


def _read_permutation(result: Any, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(result, Mapping) or not {"importances_mean", "importances_std"} <= {*result}:
        raise TypeError("The second argument must be the result of forest.permutation_importance.")
    means = np.asarray(result["importances_mean"])
    if means.shape != (n_columns,):
        raise ValueError(f"There are {means.size} importances, but {n_columns} features.")
    return means, np.asarray(result.get("importances_se", result["importances_std"]))

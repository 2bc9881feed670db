"""The plot of Boruta's verdicts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.estimators import import_estimator
from gpuforest.plot import canvas
from gpuforest.plot.arguments import check_count, check_plottable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {"confirmed": canvas.BLUE, "tentative": "#e69f00", "rejected": canvas.GREY}


def boruta(selector: Any, *, max_columns: int = 20, ax: Axes | None = None) -> Axes:
    """Draw each feature's importance over Boruta's rounds as a box, beside the best shadow's.

    Parameters
    ----------
    selector : BorutaSelector
        A fitted selector.
    max_columns : int, default=20
        The most features to show: the confirmed first, then the tentative, then the rejected.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, a new figure that is sized for its contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from gpuforest import BorutaSelector, RandomForestRegressor, plot
    >>> X, y = make_friedman1(500, 8, random_state=0)
    >>> selector = BorutaSelector(RandomForestRegressor(30), random_state=0).fit(X, y)
    >>> [text.get_text() for text in plot.boruta(selector).get_legend().get_texts()]
    ['confirmed (5)', 'rejected (3)', 'best shadow']
    """
    check_plottable(selector, import_estimator("BorutaSelector"), "BorutaSelector")
    from matplotlib.patches import Patch

    names = canvas.column_names(selector._fitted_model().schema)
    check_count(max_columns, "max_columns")
    scores = [one[~np.isnan(one)] for one in selector.importance_history_.T]
    medians = np.array([np.median(one) if len(one) else -np.inf for one in scores])
    shown = np.lexsort((-medians, selector.ranking_.clip(max=3)))[:max_columns]
    ax = canvas.axes(ax, height=canvas.rows_height(len(shown) + 1))
    rows = [(scores[j], _COLOURS[selector.decision_[j]]) for j in shown]
    for place, (values, colour) in enumerate([*rows, (selector.shadow_history_, canvas.RED)]):
        if len(values):
            low, first, median, third, high = np.quantile(values, np.linspace(0, 1, 5))
            ax.hlines(place, low, high, colour, lw=1, zorder=0)
            ax.barh(place, third - first, 0.6, first, color=colour, edgecolor=colour)
            ax.vlines(median, place - 0.3, place + 0.3, "black", lw=1)
    ax.axvline(np.median(selector.shadow_history_), color=canvas.RED, lw=0.8, ls="--", zorder=0)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    canvas.name_rows(ax, [*(names[j] for j in shown), "best shadow"])
    ax.set_xlabel("Importance beyond chance, over the rounds")
    counts = {name: np.count_nonzero(selector.decision_ == name) for name in _COLOURS}
    keys = {f"{name} ({n:,})": _COLOURS[name] for name, n in counts.items() if n}
    keys["best shadow"] = canvas.RED
    canvas.add_legend(ax, [Patch(color=one) for one in keys.values()], [*keys], loc="lower right")
    if len(shown) < len(names):
        ax.set_title(f"The top {len(shown)} of {len(names):,} features", fontsize=10)
    return ax

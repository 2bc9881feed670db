"""How the prediction follows one or two features, averaged over the others."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.estimators.common.dependence import DependenceMixin
from gpuforest.explain.dependence.axes import GridAxis
from gpuforest.explain.dependence.curves import Dependence, feature_columns
from gpuforest.export.wording import level_names, printable
from gpuforest.inputs import Schema
from gpuforest.plot import canvas
from gpuforest.plot.arguments import check_count, check_plottable, spread_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_LINES = 7  # the most that their colours tell apart
_MOST_MARKERS = 20


def partial_dependence(
    forest: Any,
    X: Any,
    features: Any,
    *,
    n_curves: int = 0,
    centered: bool = False,
    target: Any = None,
    grid_resolution: int | None = None,
    percentiles: tuple[float, float] = (0.05, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean prediction as one or two features change.

    One feature gives a line, with marks at the deciles of `X`, or a dot for each category. Two
    give a map, or a line for each category if one of them has at most 7.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest model that has `partial_dependence`.
    X : table of shape (n_samples, n_features)
        The samples to average over.
    features : str, int, or a list of one or two of those
        The features, by name or position.
    n_curves : int, default=0
        How many samples' own curves to draw behind the mean, for one feature.
    centered : bool, default=False
        Whether to show each curve's change from the first value of the grid.
    target : class label or int, default=None
        The class, or the position of a regressor's output. By default, the second of two classes,
        or else a line for each output, up to the 7 that change most. Two features or `n_curves`
        show only the one that changes most.
    grid_resolution : int, default=None
        The most values per feature. By default 100, or 30 for categories and for two features.
    percentiles : pair of float, default=(0.05, 0.95)
        The quantiles of `X` between which the grid is evenly spaced.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, a new figure that is sized for its contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import RandomForestRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = RandomForestRegressor(20, random_state=0).fit(X, y)
    >>> plot.partial_dependence(forest, X, "bmi", n_curves=30).get_xlabel()
    'bmi'
    """
    check_plottable(forest, DependenceMixin)
    check_count(n_curves, "n_curves", 0)
    facts = forest._dependence_model().facts
    schema, columns = facts.schema, feature_columns(facts.schema, features)
    if n_curves and len(columns) > 1:
        raise ValueError("n_curves draws the samples' own curves along one feature, not two.")
    is_line = len(columns) == 1 and not _has_categories(schema, columns[0])
    steps = (100 if is_line else 30) if grid_resolution is None else grid_resolution
    curves = partial(spread_rows, most=n_curves)
    found = forest._trace_dependence(X, columns, (steps, percentiles, None), curves)
    if centered:
        found = _centred(found)

    labels = facts.classes[0].tolist() if facts.classes else list(range(len(found.average)))
    if target is None and facts.voting.n_classes == (2,):
        target = labels[1]
    shown = _choose_outputs(found, labels, target, 1 if n_curves or len(columns) > 1 else _LINES)
    found = found._replace(average=found.average[shown], individual=found.individual[shown])
    names = [printable(labels[i]) if facts.classes else f"output {i}" for i in shown]
    title = "Probability" if facts.classes else forest._response_name
    if len(shown) == 1 and len(labels) > 1:
        title += f" of {canvas.shorten(names[0])}"
    title += ", change from the first value" * bool(centered)
    if len(columns) == 2:
        return _draw_pair(ax, schema, found, title)
    return (_draw_lines if is_line else _draw_dots)(ax, schema, found, names, title)


def _has_categories(schema: Schema, j: int) -> bool:
    return schema.column(j).levels is not None


def _centred(found: Dependence) -> Dependence:
    first: Any = (..., *[slice(1)] * len(found.axes))
    average, individual = (values - values[first] for values in (found.average, found.individual))
    return found._replace(average=average, individual=individual)


def _choose_outputs(found: Dependence, labels: list[Any], target: Any, most: int) -> list[int]:
    if target is not None:
        if target not in labels:
            raise ValueError(f"target must be one of {np.array(labels)}. Got {target!r}.")
        return [labels.index(target)]
    changes = np.ptp(found.average.reshape(len(labels), -1), axis=1)
    return np.sort(np.argsort(-changes, kind="stable")[:most]).tolist()


def _draw_lines(
    ax: Axes | None,
    schema: Schema,
    found: Dependence,
    names: list[str],
    title: str,
    heading: str = "",
) -> Axes:
    ax, (j, floats, _) = canvas.axes(ax), found.axes[0]
    x, marker = canvas.positions(schema, j, floats), "o" * (len(floats) <= _MOST_MARKERS)
    if found.individual.size:
        ax.plot(x, found.individual[0].T, color=canvas.GREY, lw=0.5, alpha=0.4)
    lines = []
    for curve, colour in zip(found.average, canvas.class_colours(len(names)), strict=True):
        lines += ax.plot(x, curve, color=colour, lw=2, marker=marker, ms=4)
    deciles = np.nanquantile(found.cells[0], np.arange(1, 10) / 10, method="nearest")
    deciles = canvas.positions(schema, j, deciles[(deciles >= floats[0]) & (deciles <= floats[-1])])
    ax.vlines(deciles, 0.01, 0.04, transform=ax.get_xaxis_transform(), color=canvas.GREY, lw=0.8)
    _name_axis(ax.xaxis, schema, found.axes[0])
    ax.set_ylabel(title, **canvas.PLAIN)
    canvas.open_frame(ax)
    _add_legend(ax, lines, names, heading)
    return ax


def _draw_dots(
    ax: Axes | None, schema: Schema, found: Dependence, names: list[str], title: str
) -> Axes:
    """Categories that have no order of their own are sorted by the first output."""
    axis, n = found.axes[0], len(found.axes[0].floats)
    is_ordered = schema.column(axis.column).ordered
    order = np.arange(n) if is_ordered else np.argsort(-found.average[0], kind="stable")
    ax, dots = canvas.axes(ax, height=canvas.rows_height(n + 2)), []
    if found.individual.size:
        own = found.individual[0][:, order].T
        y = np.arange(n)[:, None] + np.linspace(-0.25, 0.25, own.shape[1])
        ax.plot(own.ravel(), y.ravel(), ".", color=canvas.GREY, ms=3, mew=0, alpha=0.6)
    for means, colour in zip(found.average, canvas.class_colours(len(names)), strict=True):
        dots += ax.plot(means[order], np.arange(n), "o", color=colour, ms=6, mew=0)
    categories = _category_names(schema, axis)
    canvas.name_rows(ax, [categories[i] for i in order])
    ax.grid(axis="y", color="#e5e5e5", lw=0.6)
    ax.set_xlabel(title, **canvas.PLAIN)
    ax.set_ylabel(canvas.column_names(schema, 48)[axis.column], **canvas.PLAIN)
    _add_legend(ax, dots, names)
    _note_omissions(ax, schema, found)
    return ax


def _draw_pair(ax: Axes | None, schema: Schema, found: Dependence, title: str) -> Axes:
    are_categories = [_has_categories(schema, axis.column) for axis in found.axes]
    if are_categories == [True, False]:  # names read best on the vertical axis
        found = found._replace(
            axes=found.axes[::-1], cells=found.cells[::-1], average=found.average.swapaxes(1, 2)
        )
    across, up = found.axes
    if sum(are_categories) == 1 and len(up.floats) <= _LINES:
        lines = found._replace(average=found.average[0].T)
        heading = canvas.column_names(schema)[up.column]
        return _draw_lines(ax, schema, lines, _category_names(schema, up), title, heading=heading)
    ax = canvas.axes(ax, 6.4, max(4.6, 0.2 * len(up.floats) * any(are_categories)))
    places = [_places(schema, axis) for axis in found.axes]
    mesh = ax.pcolormesh(*map(_edges, places), found.average[0].T)
    ax.figure.colorbar(mesh, ax=ax).set_label(title, **canvas.PLAIN)
    _name_axis(ax.xaxis, schema, across)
    _name_axis(ax.yaxis, schema, up)
    _note_omissions(ax, schema, found)
    return ax


def _places(schema: Schema, axis: GridAxis) -> np.ndarray:
    if _has_categories(schema, axis.column):
        return np.arange(len(axis.floats))
    return canvas.positions(schema, axis.column, axis.floats)


def _edges(places: np.ndarray) -> np.ndarray:
    """Return the bounds of a cell around each place."""
    halves = np.diff(places) / 2 if len(places) > 1 else np.array([0.5])
    return np.r_[places[0] - halves[0], places[:-1] + halves, places[-1] + halves[-1]]


def _category_names(schema: Schema, axis: GridAxis) -> list[str]:
    names = level_names(schema.column(axis.column))
    return canvas.short_names((names[int(level)] for level in axis.floats), 24)


def _name_axis(drawn: Axis, schema: Schema, axis: GridAxis) -> None:
    from matplotlib.ticker import MaxNLocator

    if _has_categories(schema, axis.column):
        names = _category_names(schema, axis)
        is_crowded = drawn is drawn.axes.xaxis and len(names) * max(map(len, names)) > 40
        style = canvas.PLAIN | (canvas.SLANTED if is_crowded else {})
        drawn.set_ticks(_places(schema, axis), names, fontsize=9, **style)
        drawn.set_label_text(canvas.column_names(schema, 48)[axis.column], **canvas.PLAIN)
        return
    if axis.values.dtype.kind == "i":
        drawn.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    canvas.name_axis(drawn, schema, axis.column)


def _add_legend(ax: Axes, handles: list[Any], names: list[str], heading: str = "") -> None:
    if len(names) > 1 or heading:
        canvas.add_legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1))
        if heading and (legend := ax.get_legend()):
            legend.set_title(heading)
            legend.get_title().set(**canvas.PLAIN)


def _note_omissions(ax: Axes, schema: Schema, found: Dependence) -> None:
    notes = [
        f"The {len(axis.floats)} most frequent of {n:,} categories"
        for axis, cells in zip(found.axes, found.cells, strict=True)
        if _has_categories(schema, axis.column)
        and (n := len(np.unique(cells[~np.isnan(cells)]))) > len(axis.floats)
    ]
    ax.set_title("\n".join(notes), fontsize=9)

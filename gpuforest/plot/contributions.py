"""SHAP values: one row as a waterfall, and many as a swarm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.export.wording import column_name, printable, value_text
from gpuforest.inputs import Schema, read_rows
from gpuforest.model.fitted import Facts
from gpuforest.plot import canvas
from gpuforest.plot.arguments import cells, check_count, single_output_model
from gpuforest.plot.curves import middle_ranks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 60  # dots within one are stacked


def shap(
    forest: Any, X: Any, *, label: Any = None, max_columns: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw SHAP values: a waterfall for one sample, or a beeswarm for several.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest forest with one output.
    X : table of shape (n_samples, n_features)
        The samples to explain.
    label : class label, default=None
        The class whose probability is explained. By default, the predicted class of a single
        sample, or the last of `classes_` for several.
    max_columns : int, default=15
        The most features to show, largest effect first.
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
    >>> plot.shap(forest, X[:1]).get_xlabel()
    'Probability of 0'
    >>> plot.shap(forest, X, label=1).get_xlabel()
    'Effect on the probability of 1'
    """
    facts = single_output_model(forest).facts
    check_count(max_columns, "max_columns")
    k = None if label is None else _class_number(facts, label)
    rows = read_rows(X, facts.schema)
    n_lines = min(facts.schema.n_columns, max_columns)
    ax = canvas.axes(ax, 7.0, canvas.rows_height(n_lines) + 0.3)
    values, base, subject = to_host(forest.shap_values(X)), forest.expected_value_, "prediction"
    if facts.classes:
        if k is None:
            k = int((values[0].sum(axis=0) + base).argmax()) if len(values) == 1 else -1
        values, base = values[..., k], base[k]
        subject = f"probability of {canvas.shorten(printable(facts.classes[0][k]))}"
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:max_columns]
    if len(values) == 1:
        if n_lines < facts.schema.n_columns:
            shown = shown[:-1]  # the last line sums the rest
        _waterfall(ax, facts.schema, shown, cells(rows, shown)[0], values[0], float(base))
        ax.set_xlabel(subject[0].upper() + subject[1:], **canvas.PLAIN)
    else:
        _swarm(ax, facts.schema, shown, cells(rows, shown), values[:, shown])
        ax.set_xlabel(f"Effect on the {subject}", **canvas.PLAIN)
    return ax


def _class_number(facts: Facts, label: Any) -> int:
    if not facts.classes:
        raise ValueError("label chooses a class, and a regressor has none.")
    labels = facts.classes[0].tolist()
    if label not in labels:
        raise ValueError(f"label must be one of the classes, {facts.classes[0]}. Got {label!r}.")
    return labels.index(label)


def _waterfall(
    ax: Axes, schema: Schema, shown: np.ndarray, row: np.ndarray, values: np.ndarray, base: float
) -> None:
    names = [_cell_text(schema, j, cell) for j, cell in zip(shown, row, strict=True)]
    steps = values[shown]
    if n_hidden := len(values) - len(shown):
        names.append(f"({n_hidden:,} more)")
        steps = np.append(steps, np.delete(values, shown).sum())
    ends = base + np.cumsum(steps)
    starts, lines = ends - steps, np.arange(len(steps))
    bars = ax.barh(lines, steps, 0.7, starts, color=np.where(steps > 0, canvas.RED, canvas.BLUE))
    for bar in bars:
        bar.sticky_edges.x.clear()
    ax.vlines(ends[:-1], lines[:-1], lines[1:], color=canvas.GREY, lw=0.6, zorder=0)
    decimals = int(np.clip(2 - np.floor(np.log10(np.abs(steps).max() or 1)), 0, 20))
    style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": 8}
    for line, step, edge in zip(lines, steps, np.maximum(starts, ends), strict=True):
        ax.annotate(f"{step:+z,.{decimals}f}", (edge, line), (3, 0), **style)
    ax.axvline(base, color=canvas.GREY, lw=0.8, ls=":", zorder=0)
    ax.margins(x=0.14)
    canvas.name_rows(ax, names)
    title = f"From {base:,.{decimals}f} on average to {ends[-1]:z,.{decimals}f} for this row"
    ax.set_title(title, fontsize=10)


def _cell_text(schema: Schema, j: int, cell: float) -> str:
    value = canvas.shorten(value_text(schema.column(j), cell), 29)
    return f"{canvas.shorten(column_name(schema, j), 24)} = {value}"


def _swarm(ax: Axes, schema: Schema, shown: np.ndarray, X: np.ndarray, values: np.ndarray) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    colours = LinearSegmentedColormap.from_list("", [canvas.BLUE, "#b58fc2", canvas.RED])
    scale = ScalarMappable(Normalize(0, 1), colours.with_extremes(bad=canvas.GREY))
    bins = ((values - values.min()) / (np.ptp(values) or 1) * _BINS).astype(int)
    for line, j in enumerate(shown):
        ranks = np.full(len(X), np.nan) if schema.n_levels[j] else _ranks(X[:, line])
        y = line + 0.38 * _stack(bins[:, line])
        ax.scatter(values[:, line], y, s=9, c=scale.to_rgba(ranks), linewidths=0)
    ax.axvline(0, color=canvas.GREY, lw=0.8, zorder=0)
    canvas.name_rows(ax, [canvas.shorten(column_name(schema, j)) for j in shown])
    bar = ax.figure.colorbar(scale, ax=ax, aspect=30)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Value (grey: a category or missing)", fontsize=8, labelpad=-14)
    if len(shown) < schema.n_columns:
        ax.set_title(f"The top {len(shown)} of {schema.n_columns:,} features", fontsize=10)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's place from 0 to 1, so that an outlier does not take all the colour."""
    known = np.sort(values[~np.isnan(values)])
    return np.where(np.isnan(values), np.nan, middle_ranks(known, values) / max(len(known), 1))


def _stack(bins: np.ndarray) -> np.ndarray:
    """Return offsets within -1 to 1 that pile each bin's dots up on both sides of the line."""
    order = np.argsort(bins, kind="stable")
    place = np.empty(len(bins), int)
    place[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return offsets / max(np.abs(offsets).max(), 4)

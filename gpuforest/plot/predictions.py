"""Predictions along one column or over two, with the data on top."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.engines.devices import cpu_engine, to_host
from gpuforest.engines.objectives import LOG_RANK
from gpuforest.export.wording import column_name, printable
from gpuforest.inputs import Schema, Table, read_rows
from gpuforest.model.fitted import Model
from gpuforest.model.voting import mean_votes
from gpuforest.plot import canvas
from gpuforest.plot.arguments import (
    cells,
    check_count,
    read_answers,
    single_output_model,
    spread_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 2000  # more would hide what lies under them
_MAX_LEGEND = 15
_HALF_STRIP = 0.499  # from the middle of a category's strip to its edge
_GRID_CELLS = 2**22  # of the grid's rows, held at once


def decision_regions(
    forest: Any,
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[int | str] = (0, 1),
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction over two features, with the samples on top.

    Every other feature is held at its median, or its most frequent category, in `X`.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest classifier or regressor with one output.
    X : table of shape (n_samples, n_features)
        The samples. At most 2,000 are drawn, and the same ones each time.
    y : array-like of shape (n_samples,), default=None
        The true targets, which colour the samples.
    columns : pair of int or str, default=(0, 1)
        The two features, by position or name.
    resolution : int, default=200
        The number of grid points along each axis.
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
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> petal = ["petal length (cm)", "petal width (cm)"]
    >>> plot.decision_regions(forest, X, y, columns=petal).get_xlabel()
    'petal length (cm)'
    """
    model = single_output_model(forest, needs_trees=True)
    schema = model.facts.schema
    check_count(resolution, "resolution", 2)
    pair = _column_pair(schema, columns)
    rows = read_rows(X, schema)
    chosen = spread_rows(rows.shape[0], MAX_POINTS)
    sample = cells(rows.take(chosen))
    answers = None if y is None else read_answers(y, rows.shape[0], model.facts)[0][chosen]
    steps = [_steps(schema, j, sample[:, j], resolution) for j in pair]
    votes = _vote_on_grid(model, forest.n_jobs, _typical_row(schema, sample), pair, steps)

    ax = canvas.axes(ax, 6.0, 4.6)
    grid = [canvas.positions(schema, j, step) for j, step in zip(pair, steps, strict=True)]
    points = [_jittered(schema, j, sample[:, j]) for j in pair]
    if model.facts.classes:
        _draw_classes(ax, grid, votes, points, answers, model.facts.classes[0])
    else:
        _draw_regression(ax, grid, votes[..., 0], points, answers)
    for axis, j in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        canvas.name_axis(axis, schema, j)
    if schema.n_columns > 2:
        ax.set_title("Other features are held at their median or most frequent value", fontsize=9)
    return ax


def intervals(
    forest: Any,
    X: Any,
    y: Any = None,
    *,
    coverage: float = 0.9,
    column: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's predictions with a band around them.

    For a `QuantileForestRegressor`, the band is `predict_interval`. For other regressors, it is two
    standard deviations between the trees, which promises no coverage.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest regressor with one output.
    X : table of shape (n_samples, n_features)
        The samples. At most 2,000 are drawn, and the same ones each time.
    y : array-like of shape (n_samples,), default=None
        The true targets. The legend gives the share of all of them that lies inside the band.
    coverage : float, default=0.9
        The coverage of a quantile forest's interval.
    column : int or str, default=None
        The feature on the horizontal axis. By default, the only feature, or else the samples in
        the order of their predictions.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, a new figure that is sized for its contents.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuforest import QuantileForestRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = QuantileForestRegressor(20, random_state=0).fit(X, y)
    >>> plot.intervals(forest, X, coverage=0.8, column="bmi").get_xlabel()
    'bmi'
    """
    facts = single_output_model(forest).facts
    if facts.classes:
        raise TypeError("Intervals need a regressor. For a classifier, see confusion_matrix.")
    if facts.objective == LOG_RANK:
        raise TypeError("Intervals need a regressor. For a survival forest, see survival_curves.")
    schema = facts.schema
    j = 0 if column is None else schema.number_of(column)
    is_ranked = column is None and schema.n_columns > 1
    mean, low, high, band = _band(forest, X, coverage)
    answers = None if y is None else read_answers(y, len(mean), facts)[0]
    ax = canvas.axes(ax)
    if is_ranked:
        x = mean.argsort(kind="stable").argsort() + 1.0
    else:
        x = _jittered(schema, j, cells(read_rows(X, schema), [j])[:, 0])
    shown = spread_rows(len(x), MAX_POINTS)
    shown = shown[np.argsort(x[shown], kind="stable")]
    is_curve = not _count_categories(schema, j) and schema.n_columns == 1
    handles = _draw_band(ax, x[shown], mean[shown], low[shown], high[shown], is_curve)
    names = ["Prediction", band]
    if answers is not None:
        handles += ax.plot(x[shown], answers[shown], ".", color="k", ms=3, mew=0, zorder=2)
        names.append(f"Observed, {np.mean((low <= answers) & (answers <= high)):.1%} inside")
    if is_ranked:
        ax.set_xlabel("Rows, in the order of their predictions")
    else:
        canvas.name_axis(ax.xaxis, schema, j)
    ax.set_ylabel("Target")
    canvas.add_legend(ax, handles, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    canvas.open_frame(ax)
    return ax


def _band(forest: Any, X: Any, coverage: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    if hasattr(forest, "predict_interval"):
        low, high = to_host(forest.predict_interval(X, coverage)).T
        return to_host(forest.predict(X)), low, high, f"{coverage * 100:g}% interval"
    if coverage != 0.9:
        raise ValueError("Only a QuantileForestRegressor has intervals of a chosen coverage.")
    mean, spread = map(to_host, forest.predict(X, return_std=True))
    return mean, mean - 2 * spread, mean + 2 * spread, "± 2 SD between trees"


def _draw_band(
    ax: Axes, x: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray, is_curve: bool
) -> list[Any]:
    """Neighbours are joined only where the prediction is a function of x."""
    pale = "#b3d5e8"
    if is_curve:
        band = ax.fill_between(x, low, high, color=pale, lw=0)
        return [*ax.plot(x, mean, color=canvas.BLUE, zorder=3), band]
    bars = ax.vlines(x, low, high, color=pale, zorder=1)
    return [*ax.plot(x, mean, ".", color=canvas.BLUE, ms=4, mew=0, zorder=3), bars]


def _column_pair(schema: Schema, columns: Any) -> list[int]:
    is_pair = np.shape(columns) == (2,) and schema.n_columns > 1
    pair = [schema.number_of(column) for column in columns] if is_pair else []
    if len(set(pair)) != 2:
        raise ValueError(
            f"columns must name two different columns of the forest's {schema.n_columns}. "
            f"Got {columns!r}."
        )
    return pair


def _count_categories(schema: Schema, j: int) -> int:
    """Return the number of a column's categories, ordered or not, or 0 if it has none."""
    column = schema.column(j)
    return len(column.levels or ()) if column.ordered else int(schema.n_levels[j])


def _jittered(schema: Schema, j: int, values: np.ndarray) -> np.ndarray:
    """Return positions on the axis, with the rows of one category spread sideways."""
    if _count_categories(schema, j):
        return values + np.random.default_rng(j).uniform(-0.3, 0.3, len(values))
    return canvas.positions(schema, j, values)


def _steps(schema: Schema, j: int, values: np.ndarray, resolution: int) -> np.ndarray:
    if n_categories := _count_categories(schema, j):
        if n_categories > resolution:
            return np.linspace(-_HALF_STRIP, n_categories - 1 + _HALF_STRIP, resolution)
        return (np.arange(n_categories)[:, None] + [-_HALF_STRIP, _HALF_STRIP]).ravel()
    if np.isnan(values).all():
        raise ValueError(f"Column {column_name(schema, j)!r} holds only missing values in X.")
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.04 * (high - low) or max(0.5, 1e-6 * abs(low))
    return np.linspace(low - margin, high + margin, resolution)


def _typical_row(schema: Schema, sample: np.ndarray) -> np.ndarray:
    row = np.full(schema.n_columns, np.nan)
    for j, values in enumerate(sample.T):
        known = values[~np.isnan(values)]
        if len(known):
            is_category = schema.n_levels[j]
            row[j] = np.bincount(known.astype(int)).argmax() if is_category else np.median(known)
    return row


def _vote_on_grid(
    model: Model, n_jobs: int | None, typical: np.ndarray, pair: list[int], steps: list[np.ndarray]
) -> np.ndarray:
    """Return the mean votes: (y steps, x steps, classes or 1)."""
    grid = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 2)
    are_categories = [_count_categories(model.facts.schema, j) > 0 for j in pair]
    grid = np.where(are_categories, np.abs(np.rint(grid)), grid)
    votes, n_at_once = [], max(_GRID_CELLS // len(typical), 1)
    with cpu_engine(n_jobs) as engine:
        voters = engine, model.forest(engine), model.table(engine), model.facts.voting
        for part in np.split(grid, range(n_at_once, len(grid), n_at_once)):
            rows = np.tile(typical, (len(part), 1))
            rows[:, pair] = part
            votes.append(mean_votes(*voters, Table(rows)))
    return np.concatenate(votes).reshape(len(steps[1]), len(steps[0]), -1)


def _draw_classes(
    ax: Axes,
    grid: list[np.ndarray],
    votes: np.ndarray,
    points: list[np.ndarray],
    answers: np.ndarray | None,
    classes: np.ndarray,
) -> None:
    from matplotlib.patches import Patch

    colours, winners = canvas.class_colours(len(classes)), votes.argmax(axis=2)
    won, areas = np.unique(winners, return_counts=True)
    for k in won:
        ax.contourf(*grid, (winners == k) * 1.0, [0.5, 1.5], colors=[0.75 + 0.25 * colours[k]])
    # A row with no label, or with one that the forest never saw, is grey.
    shades = np.vstack([colours, [0.4] * 3])
    numbers = np.full(len(points[0]), len(classes)) if answers is None else answers
    present, sizes = np.unique(numbers, return_counts=True)
    for k in present[np.argsort(-sizes)]:  # rare classes on top
        x, y = (values[numbers == k] for values in points)
        ax.plot(x, y, "o", color=shades[min(k, len(classes))], ms=3, mew=0)
    listed = range(len(classes))
    if len(classes) > _MAX_LEGEND:
        listed = np.sort(won[np.argsort(-areas)[:_MAX_LEGEND]]).tolist()
    handles = [Patch(color=colours[k]) for k in listed]
    title = "Largest regions" if len(listed) < len(classes) else None
    names = [printable(classes[k]) for k in listed]
    canvas.add_legend(ax, handles, names, title=title, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_regression(
    ax: Axes,
    grid: list[np.ndarray],
    means: np.ndarray,
    points: list[np.ndarray],
    answers: np.ndarray | None,
) -> None:
    from matplotlib.ticker import MaxNLocator

    values = means if answers is None else np.append(means, answers[np.isfinite(answers)])
    levels = MaxNLocator(20).tick_values(values.min(), values.max())
    filled = ax.contourf(*grid, means, levels)
    ax.figure.colorbar(filled, ax=ax, label="Prediction")
    colours: dict[str, Any] = {"c": "k"}
    if answers is not None:
        colours = {"c": answers, "cmap": filled.cmap, "norm": filled.norm}
    ax.scatter(points[0], points[1], s=12, edgecolors="white", linewidths=0.4, **colours)

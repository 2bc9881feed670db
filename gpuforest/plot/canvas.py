"""Axes, colours and labels, as every plot uses them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.export.wording import column_name, level_names, printable, value_text
from gpuforest.inputs import Schema
from gpuforest.inputs.values import DAY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Users' text is neither a formula, as "$5 to $9" would be, nor TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
BLUE, RED, GREY = "#0072b2", "#d55e00", "#888888"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442")
_MOST_TICKS = 20


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> Axes:
    """Return `ax`, or the axes of a new figure of this many inches."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, but it is a {type(ax).__name__}.")
    return ax


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def room(ax: Axes) -> tuple[float, float]:
    """Return the width and height of the axes, in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def shorten(text: str, most: int = 32) -> str:
    """Drop the middle of a long name, as related names tend to differ at either end."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def short_names(names: Iterable[object], most: int = 32) -> list[str]:
    """Return printable names of at most `most` characters, no two of which are alike."""
    short = _show_differences(list(map(printable, names)), most)
    while len(counts := Counter(short)) < len(short):
        short = [
            f"{shorten(name, most - len(f' #{i}'))} #{i}" if counts[name] > 1 else name
            for i, name in enumerate(short, 1)
        ]
    return short


def column_names(schema: Schema, most: int = 32) -> list[str]:
    return short_names((column_name(schema, j) for j in range(schema.n_columns)), most)


def _show_differences(names: list[str], most: int) -> list[str]:
    """Names that would be shortened alike keep their start, and go on where they part."""
    alike = defaultdict(list)
    for i, name in enumerate(names):
        alike[shorten(name, most)].append(i)
    short, head = [shorten(name, most) for name in names], most // 4
    for group in (group for group in alike.values() if len(group) > 1 and head > 1):
        shared = commonprefix([names[i] for i in group])  # noqa: RUF071, these are no paths
        start = len(shared)
        while start > max(len(shared) - head, head) and shared[start - 1].isalnum():
            start -= 1  # back to the start of the word
        if len(shared) > head and len({names[i] for i in group}) > 1:
            rests = _show_differences([names[i][start:] for i in group], most - head - 1)
            for i, rest in zip(group, rests, strict=True):
                short[i] = f"{shared[:head]}…{rest}"
    return short


def class_colours(n_classes: int) -> np.ndarray:
    """Return RGB (n_classes, 3)."""
    from matplotlib.colors import hsv_to_rgb, to_rgb

    if n_classes <= len(_PALETTE):
        return np.array([to_rgb(colour) for colour in _PALETTE[:n_classes]])
    i = np.arange(n_classes)  # steps of the golden ratio keep neighbours' hues far apart
    return hsv_to_rgb(np.column_stack([(0.58 + 0.618 * i) % 1, 0.9 - i % 2 * 0.3, 0.9 - i % 3 / 7]))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Put one name at each of y = 0, 1, ..., from the top down."""
    size = min(10.0, 0.9 * room(ax)[1] / len(names))
    ax.set_yticks(range(len(names)), names, fontsize=size, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    open_frame(ax)


def rows_height(n_rows: int) -> float:
    return 1.2 + 0.28 * n_rows


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    # The names go in afterwards, as Matplotlib skips those that start with an underscore.
    legend = ax.legend(
        handles, ["."] * len(names), frameon=False, fontsize=9, markerscale=2, **options
    )
    for text, name in zip(legend.get_texts(), short_names(names), strict=True):
        text.set(text=name, **PLAIN)


def positions(schema: Schema, j: int, values: np.ndarray) -> np.ndarray:
    """Return where a column's floats lie on the axis that `name_axis` labels."""
    column = schema.column(j)
    if column.kind != "time" or column.ranked is not None:
        return values
    from matplotlib.dates import date2num

    return values / DAY + date2num(np.datetime64(0, "s"))


def name_axis(axis: Axis, schema: Schema, j: int) -> None:
    """Label an axis that already has its limits with a column's name, and its levels or dates."""
    from matplotlib import dates, ticker

    column = schema.column(j)
    axis.set_label_text(column_names(schema, 48)[j], **PLAIN)
    places: np.ndarray
    if column.levels is not None:
        names = level_names(column)
        places = np.arange(0, len(names), -(-len(names) // _MOST_TICKS))
        names = short_names([names[place] for place in places], 20)
    elif column.ranked is not None or column.kind == "duration":
        low, high = axis.get_view_interval()
        places = np.array(ticker.MaxNLocator(4).tick_values(low, high))
        places = places[(places >= low) & (places <= high)]
        names = [value_text(column, place) for place in places]
    else:
        if column.kind == "time":
            locator = dates.AutoDateLocator(maxticks=8)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return
    is_crowded = axis is axis.axes.xaxis and len(names) * max(map(len, names), default=0) > 50
    axis.set_ticks(places, names, **(SLANTED if is_crowded else {}), **PLAIN)

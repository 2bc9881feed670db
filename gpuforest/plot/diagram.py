"""One tree as a diagram. It grows to the right, so that every leaf has a line of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.export.description import Description, ShownNode
from gpuforest.export.wording import rows_text
from gpuforest.plot import canvas
from gpuforest.plot.arguments import fitted_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEAVES = 256
# The layout is in units of the font size.
_FONT_SIZE = 9.0
_LINE = 2.9  # from one leaf to the next
_GAP = 2.4  # between the boxes of two depths
_MOST_INCHES = 200


def tree(forest: Any, tree: int = 0, *, max_depth: int | None = 3, ax: Axes | None = None) -> Axes:
    """Draw the top of one tree.

    Each box is a condition, in the colour of the prediction for the samples that meet it.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest forest.
    tree : int, default=0
        The index of the tree.
    max_depth : int or None, default=3
        The depth at which the drawing stops, or None for the whole tree. At most 256 leaves are
        drawn, and more raise a ValueError.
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
    >>> ax = plot.tree(forest, tree=1, max_depth=2)
    >>> ax.figure.savefig("tree.svg")
    """
    model = fitted_model(forest)
    description = Description(model, tree)
    nodes = _read_nodes(description, max_depth)
    boxes = [_box_text(description, node) for node in nodes]
    notes = {i: _note_text(description, node) for i, node in enumerate(nodes) if node.is_end}
    parents, y = _arrange(nodes)
    widths = np.zeros(max(node.depth for node in nodes) + 1)
    np.maximum.at(widths, [node.depth for node in nodes], [_width(box) + 1 for box in boxes])
    starts = np.cumsum(widths + _GAP) - widths - _GAP
    left, right = np.array([(starts[n.depth], starts[n.depth] + widths[n.depth]) for n in nodes]).T
    extent = np.array([max(right[i] + 1 + _width(notes[i]) for i in notes), len(notes) * _LINE])

    ax = canvas.axes(ax, *np.minimum(extent * _FONT_SIZE / 72 + 0.15, _MOST_INCHES))
    ax.set(xlim=(-0.2, extent[0]), ylim=(extent[1] - _LINE / 2, -_LINE / 2))
    ax.set_axis_off()
    figure: Any = ax.figure.figure  # the whole one, if the axes are in a subfigure
    if engine := figure.get_layout_engine():
        engine.execute(figure)  # the font size depends on the room that the axes end up with
    size = min(_FONT_SIZE * 1.25, *(canvas.room(ax) / extent))
    style: dict[str, Any] = {"fontsize": size, "va": "center", "in_layout": False, **canvas.PLAIN}
    colours = _colours(description, nodes, model.facts.voting.n_classes)
    ax.barh(y, right - left, _LINE - 0.35, left, color=colours, edgecolor=canvas.GREY, lw=0.5)
    for i, box in enumerate(boxes):
        ax.text(left[i] + 0.5, y[i], box, **style)
    for i, note in notes.items():
        ax.text(right[i] + 0.5, y[i], note, **style)
    _join(ax, parents, left, y)
    return ax


def _read_nodes(description: Description, max_depth: int | None) -> list[ShownNode]:
    nodes, n_ends = [], 0
    for node in description.nodes(max_depth):
        nodes.append(node)
        n_ends += node.is_end
        if n_ends > MAX_LEAVES:
            raise ValueError(
                f"At max_depth={max_depth} the tree has over {MAX_LEAVES} leaves, too many to "
                "read. Pass a smaller max_depth, or call forest.export_text."
            )
    return nodes


def _box_text(description: Description, node: ShownNode) -> str:
    if node.condition is None:
        return f"tree {description.number}\n{rows_text(node.n_rows)}"
    levels = tuple(canvas.shorten(level, 18) for level in node.condition.levels)
    tests = [node.condition._replace(levels=levels).test(most) for most in (None, 4, 3, 2, 1)]
    test = next((test for test in tests if len(test) <= 48), tests[-1])
    return f"{canvas.shorten(node.condition.column, 28)}\n{test}"


def _note_text(description: Description, node: ShownNode) -> str:
    return f"{canvas.shorten(description.outcome_text(node), 36)}\n{node.size_text()}"


def _width(text: str) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=_FONT_SIZE)
    sizes = (text_to_path.get_text_width_height_descent(x, font, False) for x in text.split("\n"))
    return 1.05 * max(size[0] for size in sizes) / _FONT_SIZE  # hinting widens small text


def _arrange(nodes: list[ShownNode]) -> tuple[list[int], np.ndarray]:
    """Return each node's parent (the root's is itself), and its height amid its children."""
    parents, latest = [], {-1: 0}
    for i, node in enumerate(nodes):
        parents.append(latest[node.depth - 1])
        latest[node.depth] = i
    y = (np.cumsum([node.is_end for node in nodes]) - 1) * _LINE
    children: list[list[float]] = [[] for _ in nodes]
    for i in reversed(range(len(nodes))):
        if children[i]:
            y[i] = (children[i][0] + children[i][-1]) / 2
        children[parents[i]].append(y[i])
    return parents, y


def _join(ax: Axes, parents: list[int], left: np.ndarray, y: np.ndarray) -> None:
    """Draw an elbow from each parent to its child, as one line with gaps."""
    x, end, start = left[1:], y[1:], y[parents[1:]]
    xs = np.column_stack([x - _GAP, x - _GAP / 2, x - _GAP / 2, x, x * np.nan])
    ys = np.column_stack([start, start, end, end, end])
    ax.plot(xs.ravel(), ys.ravel(), color=canvas.GREY, lw=0.8, zorder=0)


def _colours(
    description: Description, nodes: list[ShownNode], n_classes: tuple[int, ...]
) -> np.ndarray:
    """Return RGB by the first output: deeper for a purer class, or for a higher mean."""
    outcomes = [description.outcomes(node)[0] for node in nodes]
    values = np.array([outcome.value for outcome in outcomes])
    hues = canvas.class_colours(n_classes[0] if n_classes else 1)
    low, high = (1 / n_classes[0], 1) if n_classes else (values.min(), values.max())
    depth = 0.05 + 0.45 * np.clip((values - low) / ((high - low) or 1), 0, 1)
    return 1 - (1 - hues[[outcome.number for outcome in outcomes]]) * depth[:, None]

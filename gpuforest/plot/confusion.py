"""The confusion matrix, with each class's precision and recall in its margins."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest.export.wording import percent
from gpuforest.plot import canvas
from gpuforest.plot.arguments import check_count, classifier_facts, judged_rows, read_shares

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def confusion_matrix(
    forest: Any, X: Any, y: Any, *, max_classes: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw the confusion matrix, with each class's precision and recall.

    A cell counts the samples of one true class that get one prediction. It is shaded by its share
    of the true class.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest classifier with one output.
    X : table of shape (n_samples, n_features) or None
        Held-out samples, or None for the out-of-bag predictions, which need `oob_score=True`.
    y : array-like of shape (n_samples,)
        The true classes. With `X=None`, those of the training samples.
    max_classes : int, default=20
        The most rows in the matrix. Beyond it, the rarest classes share the last row and column.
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
    >>> plot.confusion_matrix(forest, None, y).get_title()
    'Accuracy 94.7% on 150 out-of-bag rows'
    """
    facts = classifier_facts(forest, "A confusion matrix")
    check_count(max_classes, "max_classes", 2)
    true, shares, labels = read_shares(forest, X, y, facts)
    predicted = shares.argmax(axis=1)
    place, names = _fold_rare_classes(true, labels, max_classes)
    n = len(names)
    counts = np.bincount(place[true] * n + place[predicted], minlength=n * n).reshape(n, n)
    # Rare classes that share a cell are still wrong when mistaken for one another.
    hits = np.bincount(place[true[true == predicted]], minlength=n)

    side = 2.2 + 0.42 * n + 0.05 * max(map(len, names))
    ax = canvas.axes(ax, max(side, 4.6) + 0.4, max(side, 3.8))
    _draw_cells(ax, counts, hits)
    _name_classes(ax, names)
    ax.set_title(f"Accuracy {hits.sum() / len(true):.1%} on {judged_rows(X, true)}", fontsize=10)
    return ax


def _fold_rare_classes(
    true: np.ndarray, labels: list[Any], most: int
) -> tuple[np.ndarray, list[str]]:
    """Return each class's row in the matrix, and the rows' names."""
    n_kept = len(labels) if len(labels) <= most else most - 1
    kept = np.sort(np.argsort(-np.bincount(true, minlength=len(labels)), kind="stable")[:n_kept])
    place = np.full(len(labels), n_kept)
    place[kept] = np.arange(n_kept)
    short = canvas.short_names(labels, 24)
    names = [short[i] for i in kept]
    return place, names + [f"({len(labels) - n_kept:,} others)"] * (n_kept < len(labels))


def _draw_cells(ax: Axes, counts: np.ndarray, hits: np.ndarray) -> None:
    n = len(counts)
    actual, claimed = counts.sum(axis=1), counts.sum(axis=0)
    shares = counts / np.maximum(actual, 1)[:, None]
    edges = np.arange(n + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.5)
    margin = min(0.2 * n, 1)  # the width of the precisions and recalls, in cells
    ax.set(xlim=(-0.5, n - 0.5 + margin), ylim=(n - 0.5 + margin, -0.5))
    width, height = (length / (n + 1) for length in canvas.room(ax))
    size = min(10.0, 0.6 * height, 1.3 * width / max(len(f"{counts.max():,}"), 4))
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": size, **canvas.PLAIN}
    for i, j in np.argwhere(counts >= (n > 6)):  # zeros would clutter a large matrix
        ax.text(j, i, f"{counts[i, j]:,}", color="white" if shares[i, j] > 0.6 else "k", **style)
    last = n - 0.5 + margin / 2
    for i in range(n):
        ax.text(last, i, percent(hits[i] / actual[i]) if actual[i] else "n/a", **style)
        ax.text(i, last, percent(hits[i] / claimed[i]) if claimed[i] else "n/a", **style)


def _name_classes(ax: Axes, names: list[str]) -> None:
    places = [*range(len(names)), (len(names) - 0.5 + ax.get_xlim()[1]) / 2]
    width, height = (length / len(places) for length in canvas.room(ax))
    size = min(10.0, 0.7 * min(width, height))
    style: dict[str, Any] = {"fontsize": size, **canvas.PLAIN}
    ax.set_yticks(places, [*names, "Precision"], **style)
    if 0.7 * size * max(6, *map(len, names)) > width:
        style |= canvas.SLANTED
    ax.set_xticks(places, [*names, "Recall"], **style)
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        labels[-1].set_fontweight("bold")
    ax.set(xlabel="Predicted class", ylabel="True class")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)

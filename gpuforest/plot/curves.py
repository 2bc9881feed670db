"""How well a classifier's probabilities rank the rows, and how far they can be believed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn

from gpuforest.plot import canvas
from gpuforest.plot.arguments import check_count, classifier_facts, judged_rows, read_shares

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z = 1.96  # standard deviations in a 95% interval


def roc_curve(forest: Any, X: Any, y: Any, *, max_classes: int = 7, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve, and give the area under it (AUC).

    With two classes, the second is the positive one. With more, each class is drawn against all
    the others.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest classifier with one output.
    X : table of shape (n_samples, n_features) or None
        Held-out samples, or None for the out-of-bag predictions, which need `oob_score=True`.
    y : array-like of shape (n_samples,)
        The true classes. With `X=None`, those of the training samples.
    max_classes : int, default=7
        The most curves to draw. The classes that are most frequent in `y` are chosen.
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
    >>> plot.roc_curve(forest, None, y).get_title()
    '150 out-of-bag rows'
    """
    facts = classifier_facts(forest, "A ROC curve")
    check_count(max_classes, "max_classes")
    true, shares, _ = read_shares(forest, X, y, facts)
    ranked = ranked_classes(true, shares.shape[1])
    if not len(ranked):
        raise ValueError("A ROC curve needs rows of two classes, one of which the forest knows.")
    shown = ranked[np.sort(np.argsort(-np.bincount(true)[ranked], kind="stable")[:max_classes])]
    names = canvas.short_names(facts.classes[0], 20)

    ax = canvas.axes(ax, 5.2, 4.6)
    lines, texts = [], []
    for k, colour in zip(shown, canvas.class_colours(len(shown)), strict=True):
        rates = sklearn.metrics.roc_curve(true == k, shares[:, k])[:2]
        lines += ax.plot(*rates, color=colour if len(shown) > 1 else None)
        texts.append(f"{names[k]}: AUC {sklearn.metrics.auc(*rates):.3f}")
    canvas.add_legend(ax, lines, texts, loc="lower right")
    _unit_square(ax, "False positive rate", "True positive rate")
    title = judged_rows(X, true)
    if len(shown) < len(ranked):
        title += f", the {len(shown)} most frequent of {len(ranked):,} classes"
    ax.set_title(title, fontsize=10)
    return ax


def calibration_curve(
    forest: Any, X: Any, y: Any, *, n_bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw the observed frequency against the predicted probability, with 95% intervals.

    With two classes, it shows the probability of the second. With more, it shows that of each
    sample's predicted class.

    Parameters
    ----------
    forest : estimator
        A fitted gpuforest classifier with one output.
    X : table of shape (n_samples, n_features) or None
        Held-out samples, or None for the out-of-bag predictions, which need `oob_score=True`.
    y : array-like of shape (n_samples,)
        The true classes. With `X=None`, those of the training samples.
    n_bins : int, default=10
        The number of bins. They hold equally many samples, but equal probabilities stay together.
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
    >>> plot.calibration_curve(forest, None, y, n_bins=5).get_ylabel()
    'Observed frequency'
    """
    facts = classifier_facts(forest, "A calibration curve")
    check_count(n_bins, "n_bins")
    true, shares, _ = read_shares(forest, X, y, facts)
    if shares.shape[1] == 2:
        subject, claimed, hits = canvas.short_names(facts.classes[0])[1], shares[:, 1], true == 1
    else:
        subject, claimed, hits = "the predicted class", shares.max(1), true == shares.argmax(1)
    middles = middle_ranks(np.sort(claimed), claimed)
    _, bins, n = np.unique(middles * n_bins // len(true), return_inverse=True, return_counts=True)
    predicted, observed = np.bincount(bins, claimed) / n, np.bincount(bins, hits) / n

    ax = canvas.axes(ax, 5.2, 4.6)
    (line,) = ax.plot(predicted, observed, marker="o", ms=4)
    ax.vlines(predicted, *_wilson_interval(observed, n), color=line.get_color(), lw=0.8)
    _unit_square(ax, f"Predicted probability of {subject}", "Observed frequency")
    ax.set_title(judged_rows(X, true), fontsize=10)
    return ax


def ranked_classes(true: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the forest's classes that have a ROC curve of their own on these class numbers."""
    counts = np.bincount(true, minlength=n_classes)[:n_classes]
    ranked = np.flatnonzero((counts > 0) & (counts < len(true)))
    # Of two classes, each one's curve is the other's mirror image.
    return ranked[1:] if n_classes == 2 and counts.sum() == len(true) else ranked


def mean_area(true: np.ndarray, shares: np.ndarray) -> float:
    """Return the mean AUC of each class against the rest, or NaN if no class has one."""
    areas = []
    for k in ranked_classes(true, shares.shape[1]):
        # Mann and Whitney's count takes a tenth of the time of a curve, which tells with many.
        is_own = true == k
        others = np.sort(shares[~is_own, k])
        areas.append(middle_ranks(others, np.sort(shares[is_own, k])).mean() / len(others))
    return float(np.mean(areas)) if areas else np.nan


def middle_ranks(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Count the items below each value, and half of those equal to it."""
    return (ascending.searchsorted(values, "left") + ascending.searchsorted(values, "right")) / 2


def _wilson_interval(share: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middle, reach = n * share + _Z**2 / 2, _Z * np.sqrt(n * share * (1 - share) + _Z**2 / 4)
    return (middle - reach) / (n + _Z**2), (middle + reach) / (n + _Z**2)


def _unit_square(ax: Axes, across: str, up: str) -> None:
    ax.plot([0, 1], [0, 1], color=canvas.GREY, lw=0.8, ls=":", zorder=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), ylabel=up)
    ax.set_xlabel(across, **canvas.PLAIN)
    canvas.open_frame(ax)

"""One HTML page that holds a fit's scores, plots and parameters, and loads nothing else."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import jinja2
import numpy as np
from sklearn.base import is_classifier

from gpuforest import plot
from gpuforest.cli.fit import summary
from gpuforest.cli.fit.fitting import Fit
from gpuforest.cli.fit.scores import Scores
from gpuforest.cli.info import versions
from gpuforest.plot.arguments import out_of_bag, spread_rows
from gpuforest.plot.canvas import open_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Drawings: TypeAlias = dict[str, Callable[..., object]]  # by caption; each takes `ax`

_MOST_DOTS = 2000
_SIZE, _WIDE_SIZE = (5.6, 4.2), (11.6, 4.6)  # inches


class Picture(NamedTuple):
    caption: str
    svg: str  # in base64
    is_wide: bool


def render_report(fit: Fit) -> bytes:
    template = files("gpuforest.cli.fit").joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        target=fit.request.roles.target,
        facts=summary.facts(fit),
        sections=summary.sections(fit),
        pictures=_pictures(fit),
        settings={
            "Parameters": {name: repr(value) for name, value in fit.forest.get_params().items()},
            "Table options": _table_options(fit),
            "Versions": versions(),
        },
    )
    return page.encode(errors="backslashreplace")


def _table_options(fit: Fit) -> dict[str, str]:
    request = fit.request
    options = request.roles._asdict() | request.dialect._asdict()
    options["test_sheet"] = request.test_sheet
    if request.roles.event is not None:
        options = {"time": options.pop("target"), **options}
    return {f"--{name.replace('_', '-')}": repr(value) for name, value in options.items() if value}


def _pictures(fit: Fit) -> list[Picture]:
    forest, scores, importance = fit.forest, fit.scores, fit.importance
    drawings: Drawings = {}
    if importance is not None:
        drawings["Feature importance"] = partial(plot.importance, forest, importance)
    if importance is not None and not fit.request.auto:
        drawings["Out-of-bag error as trees are added"] = partial(plot.oob_curve, forest)
    groups = []
    for name in scores:
        X, y = (fit.test.X, fit.test.y) if fit.test and name == "Test" else (None, fit.training.y)
        found = _of_predictions(forest, X, y, scores[name])
        groups.append([(f"{caption}, {name.lower()}", draw) for caption, draw in found.items()])
    # Out-of-bag and test pictures of one kind stand side by side.
    drawings.update(filter(None, chain(*zip_longest(*groups))))
    pictures = [_draw(caption, draw) for caption, draw in drawings.items()]
    if fit.request.auto:
        return pictures
    top = partial(plot.tree, forest, max_depth=3)
    return [*pictures, _draw("The top of the first tree", top, is_wide=True)]


def _of_predictions(forest: Any, X: Any, y: np.ndarray, scores: Scores) -> Drawings:
    """Return the pictures that these rows allow. X is None for those out of bag."""
    if y.ndim == 2:
        return {"Survival by predicted risk": partial(plot.survival_curves, forest, X, y)}
    if not is_classifier(forest):
        predicted = out_of_bag(forest, "oob_prediction_") if X is None else forest.predict(X)
        voted = ~np.isnan(predicted)
        return {"Predicted against true values": partial(_scatter, y[voted], predicted[voted])}
    if scores.n_absent == forest.n_classes_:
        return {}
    drawings: Drawings = {
        "Predicted against true values": partial(plot.confusion_matrix, forest, X, y),
        "Calibration": partial(plot.calibration_curve, forest, X, y),
    }
    if not np.isnan(scores.measures["AUC"]):
        drawings["ROC curve"] = partial(plot.roc_curve, forest, X, y)
    return drawings


def _scatter(true: np.ndarray, predicted: np.ndarray, ax: "Axes") -> None:
    rows = spread_rows(len(true), _MOST_DOTS)
    ax.plot(true[rows], predicted[rows], ".", alpha=0.5, markeredgewidth=0)
    ax.axline((true[0], true[0]), slope=1, color="0.4", linewidth=1)
    ax.set(xlabel="True value", ylabel="Predicted value")
    open_frame(ax)


def _draw(caption: str, draw: Callable[..., object], is_wide: bool = False) -> Picture:
    from matplotlib import rc_context  # takes half a second, which other commands need not wait
    from matplotlib.figure import Figure

    figure = Figure(_WIDE_SIZE if is_wide else _SIZE, layout="constrained")
    svg = io.BytesIO()
    # The browser sets the text, and has fonts for the scripts that Matplotlib lacks.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Picture(caption, base64.b64encode(svg.getvalue()).decode(), is_wide)

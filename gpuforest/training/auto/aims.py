"""What `scoring` changes: the loss, which members count, and a last shift of the scores."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import sklearn

from gpuforest.model.auto.links import LOGISTIC, SOFTMAX
from gpuforest.model.fitted import Facts
from gpuforest.runtime.sklearn_private import metric_of
from gpuforest.training.auto.blending import Blend
from gpuforest.training.auto.candidates import HeldRows, Opinion
from gpuforest.training.scoring import check_scoring, needs_the_table

# Scores the held-out rows in a mask, from their scores of shape (width, n_held).
Rate = Callable[[np.ndarray, np.ndarray], float]

_ABSOLUTE = {"mean_absolute_error", "median_absolute_error", "d2_absolute_error_score"}
_ABSOLUTE |= {"mean_absolute_percentage_error"}
_LOGARITHMIC = {"mean_poisson_deviance", "mean_gamma_deviance"}
_LOGARITHMIC |= {"mean_squared_log_error", "root_mean_squared_log_error"}
_SHIFTS = np.arange(-12, 13) / 12


class Aimed(NamedTuple):
    blend: Blend
    shift: np.ndarray  # float64 (width, 1)


def read_scoring(scoring: Any, facts: Facts) -> Any:
    """Check the parameter. Return it, or the name of the default."""
    if scoring is None:
        return "neg_log_loss" if facts.classes else "neg_root_mean_squared_error"
    check_scoring(scoring, facts)
    if needs_the_table(scoring):
        raise ValueError(
            "scoring must be a scorer's name or a result of sklearn.metrics.make_scorer, as the "
            f"search has only predictions to show it. Got {scoring!r}."
        )
    return scoring


def wants_the_median(scoring: Any) -> bool:
    return _metric_name(scoring) in _ABSOLUTE


def needs_positive_means(scoring: Any) -> bool:
    return _metric_name(scoring) in _LOGARITHMIC


def _metric_name(scoring: Any) -> str | None:
    return getattr(metric_of(sklearn.metrics.get_scorer(scoring)), "__name__", None)


def aim(held: HeldRows, found: Blend, opinions: list[Opinion], rate: Rate) -> Aimed:
    """Take one member alone, and then shift the scores, where the scorer clearly gains."""
    options = [found.fair, *(one.fair for one in opinions)]
    chosen, fair = _choose(held, options, rate)
    weights = np.eye(len(opinions))[chosen - 1] if chosen else found.weights
    shifts = [0 * held.data.goal.constant, *(size * _widest_shift(held, fair) for size in _SHIFTS)]
    chosen, fair = _choose(held, [fair + shift for shift in shifts], rate)
    return Aimed(Blend(weights, fair), shifts[chosen])


def _widest_shift(held: HeldRows, scores: np.ndarray) -> np.ndarray:
    """Classes move towards equal shares and beyond, and numbers by about their error."""
    goal = held.data.goal
    if goal.loss.link == SOFTMAX:
        return 1.5 * (goal.constant - goal.constant.mean())
    if goal.loss.link == LOGISTIC:
        return 1.5 * np.maximum(abs(goal.constant), 1)
    slopes, curvatures = goal.loss.slopes(held.targets, scores, np)
    return np.full((1, 1), 2 * abs(slopes).sum() / curvatures.sum())


def _choose(held: HeldRows, options: list[np.ndarray], rate: Rate) -> tuple[int, np.ndarray]:
    """Return the best option, and each jury's scores by the option that the others choose."""
    juries = np.arange(held.n_juries)
    marks = np.full((len(options), held.n_juries), np.nan)
    for (i, jury), _ in np.ndenumerate(marks):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # a class may lack
            marks[i, jury] = rate(options[i], held.jury == jury)
    with np.errstate(invalid="ignore"):
        gains = marks - marks[0]
    is_rated = np.isfinite(gains[0])
    fair = options[0].copy()
    for jury in juries:
        option = options[_clearly_best(gains[:, is_rated & (juries != jury)])]
        fair = np.where(held.jury == jury, option, fair)
    return _clearly_best(gains[:, is_rated]), fair


def _clearly_best(gains: np.ndarray) -> int:
    """Each gain counts less its standard error, so that noise leaves the first option."""
    if gains.shape[1] < 2:
        return 0
    with np.errstate(invalid="ignore"):
        sure = gains.mean(axis=1) - gains.std(axis=1, ddof=1) / np.sqrt(gains.shape[1])
    return int(np.where(np.isfinite(sure), sure, -np.inf).argmax())

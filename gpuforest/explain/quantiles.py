"""Quantiles and intervals from a quantile forest's leaves."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import FULL_HEIGHT, Distributions
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.quantiles import LEVEL_STEPS
from gpuforest.model.query import Query
from gpuforest.model.visiting import visit_in_chunks
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.progress import progress_bar

WALKS = 2  # about what a row's quantiles cost, in predictions


def predict_quantiles(query: Query, levels: np.ndarray) -> Array:
    """Return the least targets at which a row's distribution reaches each level.

    Levels below 0 and above 1 are those of `Quantiles.levels`.
    """
    model, rows, engine, verbose = query
    # Heights round up and goals round down, so that a level that is met exactly counts as met.
    inside = levels.clip(0, 1)
    goals = np.maximum(np.floor(inside * (model.n_trees * FULL_HEIGHT)), 1).astype(np.uint64)
    with engine, progress_bar("Quantiles", rows.shape[0], "row", verbose) as progress:
        values, start, steps, _ = model.quantiles(engine)
        values = engine.adopt(values)
        margins = engine.adopt(np.rint((levels - inside) * len(values)).astype(np.int64))
        result = engine.xp.empty((rows.shape[0], len(goals)))
        for chunk, visits in visit_in_chunks(engine, model.forest(engine), rows, len(goals)):
            ranks = engine.find_quantiles(visits, Distributions(start, steps), goals) + margins
            result[chunk] = values[ranks.clip(0, len(values) - 1)]
            progress(chunk.stop - chunk.start)
        return query.deliver(result)


def interval_levels(model: Model, coverage: float) -> np.ndarray:
    """Return the levels of the two quantiles that had this coverage out of bag."""
    check_scalar(coverage, "coverage", Real)
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9. Got {coverage}.")
    if not len(model.interval_levels):
        raise ValueError(
            "Intervals are calibrated out of bag, and no row was out of bag. Fit with "
            "bootstrap=True or max_samples, or call predict_quantiles for an uncalibrated "
            "interval."
        )
    level = model.interval_levels[int(round((1 - float(coverage)) * LEVEL_STEPS, 6))]
    if level in (-1, 0):  # all training targets, or all that the leaves hold
        warn_caller(
            f"Even the forest's widest interval may cover less than {coverage}. Fit with "
            "more rows or more trees."
        )
    return np.array([level, 1 - level])


def read_levels(quantiles: Any) -> np.ndarray:
    fault = f"quantiles must be one or more numbers from 0 to 1. Got {quantiles!r}."
    try:
        levels = np.array(to_host(quantiles), np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(fault) from error
    if levels.ndim > 1 or not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(fault)
    return levels

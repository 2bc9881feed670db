"""Quantiles and intervals from a quantile forest's leaves."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_scalar

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import FULL_HEIGHT, Distributions, Engine, Visits
from gpuforest.model.bags import barred_batches
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array
from gpuforest.model.quantiles import LEVEL_STEPS
from gpuforest.model.query import Asker, Effort, Query, ask
from gpuforest.model.visiting import visit_in_chunks
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.quantiles.learning import level_in_fewer_trees, row_share, rows_fingerprint

WALKS = 2  # about what a row's quantiles cost, in predictions

_Search: TypeAlias = Callable[[Visits, np.ndarray], Array]  # gives the quantiles at those levels


def find_quantiles(
    model: Model, asker: Asker, X: Any, levels: np.ndarray, *, oob: Any, is_interval: bool = False
) -> Array:
    """Return the least targets at which each row's distribution reaches each level.

    Levels below 0 and above 1 are those of `Quantiles.levels`.
    """
    check_scalar(oob, "oob", (bool, np.bool_))
    answer = partial(_out_of_bag, is_interval=is_interval) if oob else _in_all_trees
    return ask(model, asker, partial(answer, levels=levels), Effort(WALKS, by_row=not oob), X)


def find_interval(model: Model, asker: Asker, X: Any, coverage: float, oob: Any = False) -> Array:
    levels = _interval_levels(model, coverage)
    return find_quantiles(model, asker, X, levels, oob=oob, is_interval=True)


def _in_all_trees(query: Query, levels: np.ndarray) -> Array:
    return _fill(query, len(levels), lambda search, _, visits: search(visits, levels))


def _out_of_bag(query: Query, levels: np.ndarray, is_interval: bool) -> Array:
    """Rows that are out of bag in equally many trees are searched together, in just those."""
    model, rows, engine, _ = query
    xp = engine.xp
    with engine:
        _check_training_rows(query)
        is_out = xp.empty((rows.shape[0], model.n_trees), np.bool_)
        for trees, counts in barred_batches(engine, model.facts.all_bags):
            is_out[:, trees.start : trees.stop] = (counts == 0).T
        n_out = engine.to_host(is_out.sum(axis=1))
        share = row_share(model.forest(engine))
    if n_lacking := rows.shape[0] - np.count_nonzero(n_out):
        warn_caller(
            f"Every tree drew {n_lacking} of the rows, so their out-of-bag quantiles are NaN. "
            "Grow more trees, or lower max_samples."
        )

    def answer(search: _Search, chunk: slice, visits: Visits) -> Array:
        leaves = (visits.leaves + engine.adopt(visits.leaf_start.astype(np.int32))[:, None]).T
        found, own_levels = xp.full((len(leaves), len(levels)), np.nan), levels
        for n_trees in filter(None, np.unique(n_out[chunk]).tolist()):
            chosen = engine.adopt(np.flatnonzero(n_out[chunk] == n_trees))
            trees = is_out[chunk][chosen].nonzero()[1].reshape(-1, n_trees).T
            if is_interval:
                level = level_in_fewer_trees(levels[0], share, model.n_trees, n_trees)
                own_levels = np.array([level, 1 - level])
            own = xp.ascontiguousarray(leaves[chosen, trees])
            found[chosen] = search(Visits(own, np.zeros(n_trees, np.int64)), own_levels)
        return found

    return _fill(query, len(levels), answer)


def _fill(query: Query, width: int, answer: Callable[[_Search, slice, Visits], Array]) -> Array:
    model, rows, engine, verbose = query
    with engine, progress_bar("Quantiles", rows.shape[0], "row", verbose) as progress:
        learnt = model.quantiles(engine)
        values, leaves = engine.adopt(learnt.values), Distributions(learnt.start, learnt.steps)
        search = partial(_search, engine, leaves, values)
        result = engine.xp.empty((rows.shape[0], width))
        for chunk, visits in visit_in_chunks(engine, model.forest(engine), rows, width):
            result[chunk] = answer(search, chunk, visits)
            progress(chunk.stop - chunk.start)
        return query.deliver(result)


def _search(
    engine: Engine, leaves: Distributions, values: Array, visits: Visits, levels: np.ndarray
) -> Array:
    # Heights round up and goals round down, so that a level that is met exactly counts as met.
    inside = levels.clip(0, 1)
    goals = np.maximum(np.floor(inside * (len(visits.leaves) * FULL_HEIGHT)), 1).astype(np.uint64)
    margins = engine.adopt(np.rint((levels - inside) * len(values)).astype(np.int64))
    return values[(engine.find_quantiles(visits, leaves, goals) + margins).clip(0, len(values) - 1)]


def _check_training_rows(query: Query) -> None:
    model, rows, engine, _ = query
    known, n_rows = model.quantiles(engine).fingerprint, model.facts.all_bags[-1].n_rows
    if not len(model.interval_levels):
        raise ValueError("No row was out of bag. Fit with bootstrap=True or max_samples.")
    if known is None:
        raise ValueError(
            "oob=True must check that X is the training data, and a forest from an earlier release "
            "has no record of it. Fit it again."
        )
    if rows.shape[0] != n_rows or rows_fingerprint(rows) != known:
        raise ValueError(
            f"oob=True needs the training data: the same {n_rows:,} rows, in the same order. For "
            "other rows, pass oob=False."
        )


def _interval_levels(model: Model, coverage: float) -> np.ndarray:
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

"""The data of a search as its steps read it: scaled targets, weights and folds."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Groups
from gpuforest.model.auto.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, to_scores
from gpuforest.model.forest import Array
from gpuforest.training.auto.losses import Loss
from gpuforest.training.plan import Plan

N_FOLDS = N_JURIES = 5
_LARGE_FOLDS = 10  # of a table that holds out enough with one of these, and is not refitted
_ENOUGH_HELD_OUT = 8000  # rows, at an effort of 1. Once so many are held out, no more folds are run
_GROUP_ROWS = 20  # the most rows that a group counts as, among those
_CHEAP_OUTPUTS = 8  # with more, fewer folds are run
_ROUNDING = 0.1  # of the mean absolute deviation: see Loss.rounding


class DealtRows(NamedTuple):
    """The rows with weight, dealt out in two ways. A group's rows stay together."""

    fold: np.ndarray  # int (n_rows,)
    n_run: int  # only so many folds are held out, each from a fit of its own
    # Each row's jury. What is chosen for a jury's rows when they are scored is chosen without them.
    jury: np.ndarray
    n_juries: int
    refits: bool  # whether the winners are grown again on all rows

    @property
    def held(self) -> np.ndarray:
        """The rows that are ever held out, fold after fold."""
        return np.concatenate([np.flatnonzero(self.fold == k) for k in range(self.n_run)])


class Goal(NamedTuple):
    """What to predict, for the rows with weight. The arrays are on the host."""

    loss: Loss
    targets: np.ndarray  # float64 (width, n_rows): (y - offset) / unit, or 1 for a row's class
    weights: np.ndarray  # float64 (n_rows,), with a mean of 1
    offset: float
    unit: float
    constant: np.ndarray  # float64 (width, 1): the best scores that ignore X
    curvature: float  # of an average row at those scores


def read_goals(plan: Plan, is_absolute: bool) -> list[Goal]:
    """Return the ways to pose the plan's problem. A log link comes last, if y allows it."""
    y, given = _kept_targets(plan), plan.bags.sampling.weights
    weights = np.ones(len(y)) if given is None else given / given.max()
    weights /= weights.mean()
    if plan.targets.n_classes:
        (n_classes,) = plan.targets.n_classes
        if n_classes < 2:
            raise ValueError("y has only one class, so there is nothing to learn or to tune.")
        targets = (y == np.arange(int(n_classes == 2), n_classes)[:, None]).astype(np.float64)
        shares = ((targets * weights).sum(axis=1) + 0.5) / (len(y) + 0.5 * n_classes)
        return [_goal(Loss(LOGISTIC if n_classes == 2 else SOFTMAX), targets, weights, shares)]
    mean = float((y * weights).mean()) if np.ptp(y) else float(y[0])
    centre = float(np.median(y)) if is_absolute else mean
    unit = float((abs(y - centre) * weights).mean()) or 1.0
    loss = Loss(IDENTITY, _ROUNDING * is_absolute)
    goals = [_goal(loss, (y[None] - centre) / unit, weights, np.zeros(1), centre, unit)]
    if y.min() >= 0 and np.ptp(y) and mean > 0 and not is_absolute:
        goals.append(_goal(Loss(LOG), y[None] / mean, weights, np.ones(1), 0.0, mean))
    return goals


def _goal(
    loss: Loss,
    targets: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    offset: float = 0.0,
    unit: float = 1.0,
) -> Goal:
    constant = to_scores(loss.link, means[:, None])
    curvature = float((loss.slopes(targets, constant, np)[1] * weights).mean())
    return Goal(loss, targets, weights, offset, unit, constant, curvature)


def deal_folds(plan: Plan, effort: float) -> DealtRows:
    """Deal the rows or groups out in the order of their targets, so that the folds are alike."""
    y, sampling = _kept_targets(plan), plan.bags.sampling
    groups = sampling.groups or Groups(np.arange(len(y), dtype=np.int32), len(y), None)
    if groups.n_groups < 2:
        unit = "sample" if len(y) == 1 else "distinct sample" if groups.are_copies else "group"
        raise ValueError(f"The search holds some data out, and there is only 1 {unit} with weight.")
    order = shuffled_order(groups.n_groups, sampling.seed, np)
    means = np.bincount(groups.of_row, y) / np.bincount(groups.of_row)
    turn = np.empty(groups.n_groups, np.int64)
    turn[order[np.argsort(means[order], kind="stable")]] = np.arange(groups.n_groups)
    n_rows = min(len(y), _GROUP_ROWS * groups.n_groups)
    refits = n_rows < _ENOUGH_HELD_OUT * max(effort, 1) * _LARGE_FOLDS
    turn, n_folds = turn[groups.of_row], min(N_FOLDS if refits else _LARGE_FOLDS, groups.n_groups)
    # Each round starts one fold later, or the last fold would always get the highest target.
    fold = (turn + turn // n_folds) % n_folds
    wanted = _ENOUGH_HELD_OUT * effort / max(sum(plan.targets.n_classes) / _CHEAP_OUTPUTS, 1)
    n_run = min(math.ceil(wanted * n_folds / n_rows), n_folds)
    jury = np.zeros(len(y), np.int64)
    jury[fold < n_run] = np.unique(turn[fold < n_run] % N_JURIES, return_inverse=True)[1]
    return DealtRows(fold, n_run, jury, int(jury.max()) + 1, refits)


def given_rows(plan: Plan) -> np.ndarray:
    """Return the numbers of the rows with weight, among all that `fit` was given."""
    keep = plan.bags.keep
    return np.arange(plan.bags.n_rows) if keep is None else np.flatnonzero(keep)


def _kept_targets(plan: Plan) -> np.ndarray:
    return to_host(plan.targets.values)[given_rows(plan), 0]


def row_sums(engine: Engine, terms: Array) -> np.ndarray:
    """Sum along the last axis, in a fixed order. The result is on the host."""
    flat = terms.reshape(-1, terms.shape[-1])
    sums = engine.multiply(flat, engine.xp.ones((terms.shape[-1], 1)))
    return engine.to_host(sums).reshape(terms.shape[:-1])

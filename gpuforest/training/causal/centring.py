"""Learning what X alone predicts, out of bag, so that a causal forest can work on the rest.

An effect is biased by the product of the errors in the expected treatment and in the expected
outcome. Two things keep that small. The outcome is learnt in rounds, each on what the earlier ones
missed, which removes most of a forest's smoothing. And the treatment's average effect is taken out
first, so that the two errors have little noise in common.
"""

from typing import TypeAlias

import numpy as np

from gpuforest.model.honest.fitted import row_weights
from gpuforest.training.causal.study import OUTCOME, PROPENSITY, SPREAD, Study
from gpuforest.training.totals import overall_slope, weighted_mean

# The prediction after each of the first few of `Study.rounds`: float64 (n_rows,), on the host.
Learnt: TypeAlias = tuple[np.ndarray, ...]

_FEWEST_TREES = {PROPENSITY: 50, SPREAD: 50, OUTCOME: 25}
_TREES_PER_TREE = {PROPENSITY: 4, SPREAD: 12, OUTCOME: 12}  # of the last forest, for one of these
_LEAF_ROWS = {PROPENSITY: 10, SPREAD: 30, OUTCOME: 5}
_FULL_DRAWS = 250  # trees that draw fewer rows get smaller leaves
_LONGEST_STEP = {PROPENSITY: 1.0, SPREAD: 1.0, OUTCOME: 2.0}  # above 1 may leave the target's range


def count_trees(name: str, n_last: int) -> int:
    return max(n_last // _TREES_PER_TREE[name], _FEWEST_TREES[name])


def count_leaf_rows(name: str, n_drawn: int) -> int:
    return max(_LEAF_ROWS[name] * min(n_drawn, _FULL_DRAWS) // _FULL_DRAWS, 2)


def known_so_far(study: Study, learnt: Learnt) -> dict[str, np.ndarray]:
    return study.given | dict(zip(study.rounds, learnt, strict=False))


def unexpected(study: Study, learnt: Learnt) -> tuple[np.ndarray, np.ndarray]:
    """Return what the predictions so far miss of the outcome, and of the treatment."""
    assert study.treatment is not None
    outcome, propensity = (_expected(study, learnt, name) for name in (OUTCOME, PROPENSITY))
    return study.kept(study.y - outcome), study.kept(study.treatment.values - propensity)


def next_target(study: Study, learnt: Learnt) -> np.ndarray:
    """Return what the forest of the next round is to predict. Its mean is about 0."""
    name, (y, x) = study.rounds[len(learnt)], unexpected(study, learnt)
    if name == OUTCOME:
        return y - overall_slope(y, x, row_weights(study.bags)) * x
    return study.kept(x * x - _expected(study, learnt, SPREAD)) if name == SPREAD else x


def add_round(study: Study, learnt: Learnt, found: np.ndarray) -> Learnt:
    """`found` is that forest's prediction out of bag, or NaN."""
    name, target = study.rounds[len(learnt)], next_target(study, learnt)
    found = np.where(np.isnan(found), 0.0, found)
    best = overall_slope(target, found, row_weights(study.bags))
    # Bias matters more than noise here. So the forest counts in full unless that raises the error,
    # as any step of over twice the best one does. A forest that finds nothing adds nothing.
    step = min(max(best, min(2 * best, 1.0), 0.0), _LONGEST_STEP[name])
    # A later round can seem useless while smoothing is left, since each row's noise has moved its
    # neighbours' targets the other way. The stronger the signal, the more that smoothing matters.
    step = max(step, _share_learnt(study, learnt, target))
    return (*learnt, _expected(study, learnt, name) + step * found)


def _share_learnt(study: Study, learnt: Learnt, target: np.ndarray) -> float:
    """Return how much of its first mean square the next round's target has already lost."""
    first, weights = study.rounds.index(study.rounds[len(learnt)]), row_weights(study.bags)
    before = weighted_mean(np.square(next_target(study, learnt[:first])), weights)
    return 1 - weighted_mean(np.square(target), weights) / before if before else 0.0


def _expected(study: Study, learnt: Learnt, name: str) -> np.ndarray:
    """Return the latest prediction, or a first guess."""
    known, weights = known_so_far(study, learnt), row_weights(study.bags)
    if name in known:
        return known[name]
    assert study.treatment is not None
    if name == PROPENSITY:
        return np.full(len(weights), weighted_mean(study.treatment.values, weights))
    propensity = _expected(study, learnt, PROPENSITY)
    x = study.kept(study.treatment.values - propensity)
    if name == SPREAD:
        return np.full(len(weights), weighted_mean(x * x, weights))
    mean = weighted_mean(study.y, weights)
    slope = overall_slope(study.kept(study.y - mean), x, weights)
    return mean + slope * (propensity - weighted_mean(propensity, weights))

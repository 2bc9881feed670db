"""The weights of the members, from their held-out scores. This is small work, for the host.

A blend's scores are the constant, plus each member's weight times its distance from that. The
weights need not add up to 1, and so they also calibrate the probabilities.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.training.auto.candidates import HeldRows, Opinion, leave_each_out
from gpuforest.training.auto.matrices import solve

_PRIOR = 5.0  # rows' worth of loss, per squared distance from equal weights
_LEAST_WEIGHT = 0.04  # a member with less is not worth its trees
_NEWTON_STEPS = 5


class Blend(NamedTuple):
    weights: np.ndarray  # float64 (n_members,)
    fair: np.ndarray  # the held-out scores: each jury's, by weights that were found without it


def blend(held: HeldRows, opinions: list[Opinion]) -> Blend:
    constant = held.data.goal.constant
    moves = np.array([one.best - constant for one in opinions])
    weights = np.full(len(moves), 1 / len(moves))
    for _ in range(1 if held.data.goal.loss.is_quadratic else _NEWTON_STEPS):
        pulls, bends = _quadratic(held, moves, weights)
        weights = _heavy_weights(pulls[-1], bends[-1])
    by_jury = np.array([_heavy_weights(*pair) for pair in zip(pulls[:-1], bends[:-1], strict=True)])
    shares = zip(by_jury[held.jury].T, opinions, strict=True)
    return Blend(weights, constant + sum(share * (one.fair - constant) for share, one in shares))


def _quadratic(
    held: HeldRows, moves: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return b and A, without each jury and with all, for which the loss is near wAw / 2 - bw."""
    goal, n_members = held.data.goal, len(moves)
    scores = goal.constant + (weights[:, None, None] * moves).sum(axis=0)
    slopes = goal.loss.slopes(held.targets, scores, np)

    def total(terms: np.ndarray) -> np.ndarray:
        return leave_each_out(np.bincount(held.jury, terms.sum(axis=0) * held.weights))

    bends = np.empty((held.n_juries + 1, n_members, n_members))
    for i, move in enumerate(moves):
        bent = goal.loss.bend(held.targets, slopes, move)
        for j in range(i + 1):
            bends[:, i, j] = bends[:, j, i] = total(bent * moves[j])
    pulls = np.array([total(slopes[0] * move) for move in moves]).T + (bends * weights).sum(axis=2)
    row_loss = (slopes[0] * slopes[0]).sum() / slopes[1].sum().clip(1e-100)
    prior = _PRIOR * row_loss + 1e-9 * bends.max() + 1e-100
    return pulls + prior / n_members, bends + prior * np.eye(n_members)


def _heavy_weights(pull: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Leave out the lightest member until all that remain have enough weight."""
    weights, kept = np.zeros(len(pull)), np.arange(len(pull))
    while len(kept):
        found = solve(bend[np.ix_(kept, kept)], pull[kept])
        if found.min() >= _LEAST_WEIGHT:
            weights[kept] = found
            break
        kept = np.delete(kept, found.argmin())
    return weights

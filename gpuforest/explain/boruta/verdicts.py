"""The rounds of Boruta, and its tests."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import bdtr, stdtrit

from gpuforest.runtime.progress import Progress

CONFIRMED, TENTATIVE, REJECTED = range(3)
DECISIONS = ("confirmed", "tentative", "rejected")
_USUAL_ROUNDS = 100

# Given the real columns and the column of each shadow, return the shares of both in a new forest.
Measure: TypeAlias = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


class Verdicts(NamedTuple):
    decisions: np.ndarray  # (n_columns,): places in DECISIONS
    scores: np.ndarray  # (n_rounds, n_columns); NaN once a column is out
    best_shadows: np.ndarray  # (n_rounds,): the highest score of a shadow

    @property
    def hits(self) -> np.ndarray:
        return (self.scores > self.best_shadows[:, None]).sum(axis=0)

    def ranking(self) -> np.ndarray:
        """Confirmed is 1 and tentative 2. The others follow by rounds survived, then by score."""
        n_rounds, total = np.isfinite(self.scores).sum(axis=0), np.nansum(self.scores, axis=0)
        order = np.lexsort((-total, -n_rounds))
        ranks, rejected = self.decisions + 1, order[self.decisions[order] == REJECTED]
        ranks[rejected] += np.arange(len(rejected))
        return ranks


def fewest_rounds(alpha: float) -> int:
    """Return how many rounds it takes for the binomial test to decide anything."""
    return next(n for n in count(3) if _are_too_few(0, n, alpha))


def judge_columns(
    measure: Measure,
    useful: np.ndarray,
    n_columns: int,
    alpha: float,
    max_iter: int,
    progress: Progress,
) -> Verdicts:
    """The columns that are not `useful` are rejected unseen."""
    n_shadows = _fewest_shadows(alpha, max(max_iter, _USUAL_ROUNDS))
    scores, best = np.full((max_iter, n_columns), np.nan), np.empty(max_iter)
    decisions, levels = np.full(n_columns, REJECTED), np.zeros(n_columns)
    decisions[useful], n_done = TENTATIVE, fewest_rounds(alpha)

    def roots(real: np.ndarray, shadowed: np.ndarray) -> list[np.ndarray]:
        """A useless column's gain is like a chi-square, whose root has a steady spread."""
        shares = measure(real, shadowed)
        progress(1)
        return [np.sqrt(one) for one in shares]

    shadowed = np.tile(useful, -(-n_shadows // len(useful)))
    real, shadows = map(
        np.array, zip(*(roots(useful, shadowed) for _ in range(n_done)), strict=True)
    )
    levels[useful], own_scores = _chance_levels(shadows.reshape(-1, len(useful)))
    scores[:n_done, useful] = real - levels[useful]
    best[:n_done] = own_scores.reshape(n_done, -1).max(axis=1)
    has_signal = _stands_out(scores[:n_done, useful], best[:n_done], alpha)
    while True:
        found = Verdicts(decisions, scores[:n_done], best[:n_done])
        is_open, hits = decisions == TENTATIVE, found.hits
        decisions[is_open & _are_too_few(hits, n_done, alpha)] = REJECTED
        if not has_signal:
            return found
        decisions[is_open & _are_too_few(n_done - hits, n_done, alpha)] = CONFIRMED
        if n_done == max_iter or TENTATIVE not in decisions:
            return found
        left, undecided = map(np.flatnonzero, (decisions != REJECTED, decisions == TENTATIVE))
        shadowed = np.resize(undecided, max(len(undecided), n_shadows))
        real, shadows = roots(left, shadowed)
        scaled = levels * (shadows.sum() / (levels[shadowed].sum() or 1))  # fewer share the gain
        scores[n_done, left], best[n_done] = real - scaled[left], max(shadows - scaled[shadowed])
        n_done += 1


def _are_too_few(counts: Any, n_rounds: int, alpha: float) -> np.ndarray:
    """The binomial test against one half, with Bonferroni's correction for a test each round."""
    return bdtr(counts, n_rounds, 0.5) * n_rounds <= alpha


def _fewest_shadows(alpha: float, n_rounds: int) -> int:
    """Return with how many shadows a useless column is confirmed with a chance of at most alpha.

    It is one more draw from the shadows' distribution, and it keeps its place in that. So it beats
    the best of k shadows in a share h of the rounds, or more, with a chance below -ln(h) / k.
    """
    most_misses = np.count_nonzero(_are_too_few(np.arange(n_rounds), n_rounds, alpha)) - 1
    return math.ceil(-math.log((n_rounds - most_misses - 1) / n_rounds) / alpha)


def _chance_levels(shadows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what each column gets by chance, and how far each of its shadows is above that.

    Columns of many values get more. The means of the shadows, (n_each, n_columns), are drawn
    together by as much as noise explains their differences. No shadow counts in its own level.
    """
    n_each, means = len(shadows), shadows.mean(axis=0)
    noise, spread, centre = shadows.var(axis=0, ddof=1).mean() / n_each, means.var(), means.mean()
    trust = 1 - noise / spread if spread > noise else 0.0
    others = (means * n_each - shadows) / (n_each - 1)
    return centre + trust * (means - centre), shadows - centre - trust * (others - centre)


def _stands_out(scores: np.ndarray, best_shadows: np.ndarray, alpha: float) -> bool:
    """Say whether the best column is beyond the upper prediction limit of the best shadow.

    Chance ties some useless columns to y for good, while shadows are dealt anew. So the best of
    them beats the best shadow in most rounds, on half of all tables that hold only noise.
    """
    n = len(best_shadows)
    # Half of alpha, as a maximum has a longer upper tail than the normal one that this assumes.
    margin = stdtrit(n - 1, 1 - alpha / 2) * best_shadows.std(ddof=1) * math.sqrt(1 + 1 / n)
    return bool(scores.mean(axis=0).max() > best_shadows.mean() + margin)

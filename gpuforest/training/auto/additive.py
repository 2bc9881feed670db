"""The additive model: a ridge fit of the terms, by conjugate gradients, for all folds at once."""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine, Votes
from gpuforest.model.forest import Array
from gpuforest.training.auto.goal import DealtRows, Goal, row_sums
from gpuforest.training.auto.matrices import invert
from gpuforest.training.auto.terms import CATEGORY, KINK, LINE, RARE, Basis, sum_by_point

# Penalties are in rows' worth, and powers of 4: on lines, on kinks and on categories.
Powers = tuple[int, int, int]
_FIRST_POWERS, _LOWEST, _HIGHEST = (2, 4, 2), -5, 9
_LEAST_GAIN = 0.9995  # a ratio of losses, for a penalty to move
_MOST_ITERATIONS = 30
_TOLERANCE = 0.02  # of one row's loss
_LONGEST_STEP = 4.0  # of any score at once, unless the loss is quadratic
_LEAST_DIAGONAL = 1e-7  # per row, so that rounding leaves the preconditioner positive
_TINY = 1e-100


class AdditiveFit(NamedTuple):
    goal: Goal
    powers: Powers
    loss: float  # of the held-out rows, in the unit of y
    factors: np.ndarray  # (width, folds that are run + 1, n_terms). The last fit has all rows


class AdditiveSearch:
    """Fits the terms to a sample of the rows, and finds the penalties that hold out best."""

    def __init__(
        self, engine: Engine, terms: Basis, goal: Goal, folds: DealtRows, sample: np.ndarray
    ) -> None:
        self._engine, self._terms, self._goal = engine, terms, goal
        is_held = folds.fold[sample] == np.arange(folds.n_run)[:, None]
        weights = goal.weights[sample]
        self._n_rows = len(sample)
        self._held = engine.adopt(is_held * weights / max((is_held * weights).sum(), _TINY))
        self._trained = engine.adopt(np.vstack([~is_held * weights, weights]))
        self._targets = engine.adopt(np.ascontiguousarray(goal.targets[:, None, sample]))
        self._constant = engine.adopt(goal.constant[:, :, None])

    def first_fit(self, powers: Powers = _FIRST_POWERS) -> AdditiveFit:
        shape = len(self._targets), len(self._trained), len(self._terms.kind)
        return self._fit(powers, np.zeros(shape))

    def tuned(self, best: AdditiveFit, most_fits: int) -> AdditiveFit:
        """Move one penalty at a time, for as long as that gains."""
        kinds = set(self._terms.kind.tolist())
        present = LINE in kinds, KINK in kinds, bool(kinds & {CATEGORY, RARE})
        moves = [(i, step) for i in range(3) if present[i] for step in (-1, 1)]
        tried, n_idle = {best.powers}, 0
        while n_idle < len(moves) and len(tried) <= most_fits:
            (i, step), powers = moves[0], list(best.powers)
            powers[i] += step
            if tuple(powers) not in tried and _LOWEST <= powers[i] <= _HIGHEST:
                found = self._fit((powers[0], powers[1], powers[2]), best.factors)
                tried.add(found.powers)
                if found.loss < best.loss * _LEAST_GAIN:
                    best, n_idle = found, 0
                    continue
            moves, n_idle = [*moves[1:], moves[0]], n_idle + 1
        return best

    def _fit(self, powers: Powers, factors: np.ndarray) -> AdditiveFit:
        engine, xp, goal, terms = self._engine, self._engine.xp, self._goal, self._terms
        line, kink, category = (4.0**power for power in powers)
        penalty = np.array([1e-3, line, kink / 2, kink, category, category])[terms.kind]
        n_dense, scores = terms.dense.width, self._scores(factors) + self._constant
        diagonal = np.maximum(penalty[:n_dense], _LEAST_DIAGONAL * self._n_rows)
        inverse = invert(engine, terms.products + engine.adopt(np.diag(diagonal)))
        rare_inverse = 1 / (terms.rare_weight + penalty[n_dense:])
        penalty *= goal.curvature
        enough = _TOLERANCE * goal.curvature * self._misfit(scores)
        direction = before = np.zeros(factors.shape)
        progress_before = np.full((factors.shape[1], 1), np.inf)
        for _ in range(_MOST_ITERATIONS):
            slopes = goal.loss.slopes(self._targets, scores, xp)
            descent = self._sum_by_term(slopes[0] * self._trained) - penalty * factors
            dense = engine.adopt(descent[..., :n_dense].reshape(-1, n_dense))
            dense = engine.to_host(engine.multiply(dense, inverse)).reshape(*factors.shape[:2], -1)
            guess = np.concatenate([dense, descent[..., n_dense:] * rare_inverse], axis=2)
            progress = _dot(descent, guess)
            if progress.max() <= enough:
                break
            keep = np.maximum(progress - _dot(guess, before), 0) / (progress_before + _TINY)
            direction, before, progress_before = guess + keep * direction, descent, progress
            moves = self._scores(direction)
            bends = goal.loss.bend(self._targets, slopes, moves) * moves * self._trained
            bend = row_sums(engine, bends).sum(axis=0)[:, None]
            step = _dot(descent, direction) / (bend + _dot(penalty * direction, direction) + _TINY)
            if not goal.loss.is_quadratic:
                longest = engine.to_host(abs(moves).max(axis=2)).max(axis=0)[:, None]
                step = step / np.maximum(abs(step) * longest / _LONGEST_STEP, 1)
            factors = factors + step * direction
            scores += engine.adopt(step) * moves
        losses = goal.loss.of_rows(self._targets, scores[:, :-1], xp)
        loss = float(row_sums(engine, losses * self._held).sum())
        in_unit = loss * goal.unit * (1 if goal.loss.rounding else goal.unit)
        return AdditiveFit(goal, powers, in_unit, factors)

    def _misfit(self, scores: Array) -> float:
        """Return the mean squared slope over its curvature, which is about 1 for classes."""
        slopes, _ = self._goal.loss.slopes(self._targets, scores[:, -1:], self._engine.xp)
        total = row_sums(self._engine, slopes * slopes * self._trained[-1]).mean()
        return float(total) / self._n_rows / self._goal.curvature

    def _scores(self, factors: np.ndarray) -> Array:
        """Return (width, fits, n_rows), without the constant."""
        engine, terms, flat = self._engine, self._terms, factors.reshape(-1, factors.shape[2])
        scores = engine.multiply(engine.adopt(flat[:, : terms.dense.width]), terms.by_term)
        if terms.visits is not None:
            table = engine.adopt(np.ascontiguousarray(flat[:, terms.dense.width :].T))
            zeros = engine.xp.zeros
            votes = Votes(zeros((self._n_rows, len(flat))), zeros(self._n_rows, np.int32))
            engine.add_visited(terms.visits, table, votes)
            scores += votes.sums.T
        return scores.reshape(*factors.shape[:2], -1)

    def _sum_by_term(self, amounts: Array) -> np.ndarray:
        engine, terms, flat = self._engine, self._terms, amounts.reshape(-1, self._n_rows)
        sums = engine.to_host(engine.multiply(flat, terms.by_row))
        if terms.visits is not None:
            rare = sum_by_point(engine, terms.visits, flat, len(terms.rare_weight))
            sums = np.hstack([sums, rare])
        return sums.reshape(*amounts.shape[:2], -1)


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return a product for each fit: (fits, 1)."""
    return (one * other).sum(axis=2).sum(axis=0)[:, None]

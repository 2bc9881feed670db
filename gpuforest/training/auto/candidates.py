"""A style of chain on trial: a chain for each fold, and the length that holds out best."""

from typing import NamedTuple

import numpy as np

from gpuforest.model.forest import Array, Forest
from gpuforest.training.auto.chains import Chain, ChainStyle, SearchData, TrainingRows, child_seed
from gpuforest.training.auto.goal import DealtRows

_PATIENCE, _PATIENCE_SHARE = 5, 0.15  # steps without a gain: so many, and a share of those before


class Opinion(NamedTuple):
    """Scores of the held-out rows, float64 (width, n_held), on the host."""

    best: np.ndarray  # at the length that suits all juries
    fair: np.ndarray  # each jury's, at the length that suits the other juries


class HeldRows:
    """The rows that the folds hold out, one fold's after another's."""

    def __init__(self, data: SearchData, folds: DealtRows) -> None:
        self.data, self.folds, self.rows, adopt = data, folds, folds.held, data.engine.adopt
        self.jury, self.n_juries = folds.jury[self.rows], folds.n_juries
        self.weights = data.goal.weights[self.rows]
        self.targets = np.ascontiguousarray(data.goal.targets[:, self.rows])
        self._targets = data.targets[:, adopt(self.rows)]
        self._by_fold = [adopt(np.flatnonzero(folds.fold == k)) for k in range(folds.n_run)]

    def gather(self, scores: list[Array]) -> Array:
        """Return the held-out rows' scores, from each fold's scores of all rows."""
        parts = [one[:, rows] for one, rows in zip(scores, self._by_fold, strict=True)]
        return self.data.engine.xp.concatenate(parts, axis=1)

    def losses(self, scores: Array) -> np.ndarray:
        """Return the total loss without each jury, and then with all."""
        engine = self.data.engine
        losses = engine.to_host(self.data.goal.loss.of_rows(self._targets, scores, engine.xp))
        return leave_each_out(np.bincount(self.jury, losses * self.weights))


def leave_each_out(by_jury: np.ndarray) -> np.ndarray:
    """Return the sums along the first axis without each jury, and then with all."""
    total = by_jury.sum(axis=0, keepdims=True)
    return np.concatenate([total - by_jury, total])


class Candidate:
    """A chain stands for all shorter ones, so its length costs nothing to choose."""

    def __init__(
        self,
        held: HeldRows,
        parts: list[TrainingRows],
        style: ChainStyle,
        additive: list[Array],
        seed: int,
    ) -> None:
        self.style, self.n_steps, self.best_steps, self._held = style, 0, 0, held
        self._grown: list[Forest] = []
        self._chains = [
            Chain(part, style, start, child_seed(seed, k + 1))
            for k, (part, start) in enumerate(zip(parts, additive, strict=True))
        ]
        self._least = np.full(held.n_juries + 1, np.inf)
        self._kept: list[Array] = [None] * len(self._least)

    @property
    def is_running(self) -> bool:
        return bool(self._chains)

    @property
    def forests(self) -> list[Forest]:
        """Where there is no refit, those of the one chain, up to its best length."""
        return self._grown[: self.best_steps]

    def step(self) -> None:
        forests = [chain.step() for chain in self._chains]
        if not self._held.folds.refits:
            self._grown += forests
        self.n_steps += 1
        scores = self._held.gather([chain.scores for chain in self._chains])
        losses = self._held.losses(scores)
        for i in np.flatnonzero(~(losses >= self._least)):
            self._least[i], self._kept[i] = losses[i], scores
        if self._kept[-1] is scores:
            self.best_steps = self.n_steps
        patience = self.best_steps * (1 + _PATIENCE_SHARE) + _PATIENCE
        if self.n_steps >= min(patience, self.style.most_steps):
            self.stop()

    def stop(self) -> None:
        self._chains = []

    def opinion(self) -> Opinion:
        to_host = self._held.data.engine.to_host
        best = to_host(self._kept[-1])
        fair = best.copy()
        for jury, kept in enumerate(self._kept[:-1]):
            if kept is not self._kept[-1]:
                fair = np.where(self._held.jury == jury, to_host(kept), fair)
        return Opinion(best, fair)

"""Seeded problems that together use every feature of the split rule, at any size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuforest.engines.objectives import ABSOLUTE_ERROR, CAUSAL, LOG_RANK, OBJECTIVES, Objective
from gpuforest.engines.problem import Rule, Sampling, Targets
from gpuforest.training.survival.timeline import growth_targets, order_times
from tests.engines.cpu.problems import AWKWARD, OrderedProblem, Problem

GINI, ENTROPY, VARIANCE, POISSON = OBJECTIVES.values()

# A letter per kind of column. Categorical kinds give their number of levels.
LEVELS = {"2": 2, "5": 5, "L": 12, "X": 255, "M": 40, "K": 700}
NUMERIC = {
    "n": lambda rng, n: rng.normal(size=n),
    "h": lambda rng, n: rng.lognormal(0, 4, n),  # a heavy tail
    "t": lambda rng, n: rng.integers(6, size=n),  # ties
    "r": lambda rng, n: rng.integers(200, size=n) / 8,  # few enough values for 8-bit codes
    "z": lambda rng, n: rng.integers(200, size=n) * (rng.random(n) < 0.1),  # mostly zero
    "a": lambda rng, n: rng.choice(AWKWARD, n),
    "d": lambda rng, n: np.arange(n) % 97 / 7,  # the same in each such column, so their cuts tie
    "c": lambda rng, n: np.ones(n),
    "-": lambda rng, n: np.full(n, np.nan),
}


@dataclass(frozen=True)
class Recipe:
    criterion: Objective
    columns: str
    n_classes: tuple[int, ...] = ()
    n_outputs: int = 1  # in regression
    missing: bool = False
    draws: float | None = 1.0  # per row; None: no bootstrap
    weights: float | None = None  # the spread of their logarithms
    balance: bool = False
    orders: bool = False  # for columns of many categories, as in a fit
    rule: dict[str, Any] = field(default_factory=dict)

    def make(self, n_rows: int, seed: int = 0) -> Problem:
        rng = np.random.default_rng([seed, n_rows])
        X = np.column_stack([_column(rng, n_rows, kind) for kind in self.columns])
        targets = self._targets(rng, X)
        if self.missing:
            X[rng.random(X.shape) < np.resize([0.15, 0, 0.5], X.shape[1])] = np.nan
        n_levels = np.array([LEVELS.get(kind, 0) for kind in self.columns], np.int32)
        width = len(self.columns)
        rule = Rule(self.criterion, max(width // 2, 1), width)._replace(**self.rule)
        sampling = Sampling(
            int(rng.integers(2**64, dtype=np.uint64)),
            n_rows,
            self.draws and max(round(self.draws * n_rows), 1),
            self.weights and rng.lognormal(0, self.weights, n_rows),
            self.balance,
        )
        return (OrderedProblem if self.orders else Problem)(X, n_levels, targets, rule, sampling)

    def _targets(self, rng: np.random.Generator, X: np.ndarray) -> Targets:
        """Return targets that follow the first three columns, and stay level in one corner."""
        signal = (X[:, :3].argsort(0, kind="stable").argsort(0) / len(X)).mean(1, keepdims=True)
        noise = rng.random((len(X), len(self.n_classes) or self.n_outputs))
        noisy = np.where(X[:, :1] > np.quantile(X[:, 0], 0.85), 0.9, 0.7 * signal + 0.3 * noise)
        if self.criterion in (VARIANCE, ABSOLUTE_ERROR):
            return Targets(np.where(noise < 0.005, 1e6, noisy * 9 - 4), ())
        if self.criterion == CAUSAL:
            treatment = rng.normal(size=noise.shape).round() + signal
            return Targets(np.hstack([treatment * noisy + signal, treatment]), ())
        if self.criterion == LOG_RANK:
            times = np.where(rng.random(len(X)) < noisy[:, 0], -1, 1) * (1 + noisy[:, 0].round(2))
            return Targets(growth_targets(order_times(times, np)[0], len(X), np), ())
        if self.criterion == POISSON:
            return Targets(rng.poisson(3 * noisy) * np.where(noise < 0.1, 1e-6, 1), ())
        first = np.cumsum(self.n_classes) - self.n_classes
        return Targets((noisy * self.n_classes + first).astype(np.int32), self.n_classes)


def _column(rng: np.random.Generator, n: int, kind: str) -> np.ndarray:
    if kind in LEVELS:
        return np.floor(rng.random(n) ** 3 * LEVELS[kind])
    return NUMERIC[kind](rng, n).astype(np.float64)


def _directions(*signs: int) -> np.ndarray:
    return np.array(signs, np.int8)


LIMITS = {"min_samples_leaf": 3, "min_samples_split": 9, "min_weight_fraction_leaf": 0.01}

RECIPES = {
    "gini": Recipe(GINI, "nhtzac", (2,)),
    "gini_7_classes": Recipe(GINI, "nhtrn", (7,), rule={"max_features": 5}),
    "gini_copies": Recipe(GINI, "ddn" + "d" * 9, (5,), rule={"max_features": 9}),
    "gini_300_classes": Recipe(GINI, "nht", (300,)),
    "gini_limits": Recipe(GINI, "nhtz", (3,), draws=2.5, rule={**LIMITS, "max_depth": 6}),
    "gini_2_class_limits": Recipe(GINI, "nhtz", (2,), rule=LIMITS),
    "gini_least_gain": Recipe(GINI, "nhtzac", (2,), rule={"min_impurity_decrease": 0.002}),
    "gini_high_counts": Recipe(GINI, "nht", (3,), draws=4, weights=5),
    "gini_mostly_constant": Recipe(GINI, "tznccccccccc", (3,), rule={"max_features": 1}),
    "gini_wide": Recipe(GINI, "nht" * 25, (3,), rule={"max_features": 40, "tree_features": 70}),
    "gini_steered_draws": Recipe(GINI, "nht", (2,), weights=2, rule={"max_candidates": 5}),
    "entropy": Recipe(ENTROPY, "rtza", (4,), rule={"min_impurity_decrease": 0.004}),
    "variance": Recipe(VARIANCE, "nhtzac"),
    "variance_every_row": Recipe(VARIANCE, "nhtr", draws=None, rule={"max_features": 4}),
    "variance_limits": Recipe(VARIANCE, "nhz", rule={**LIMITS, "min_impurity_decrease": 0.004}),
    "variance_high_counts": Recipe(VARIANCE, "nht", draws=20),
    "variance_256_candidates": Recipe(VARIANCE, "nht", draws=0.7, rule={"max_candidates": 256}),
    "variance_33_candidates": Recipe(VARIANCE, "nht", rule={"max_candidates": 33}),
    "poisson": Recipe(POISSON, "nhta", missing=True, rule={"min_impurity_decrease": 1e-4}),
    "causal": Recipe(CAUSAL, "nhtz", draws=None, rule={"min_samples_leaf": 2, "min_share": 2**29}),
    "weighted_causal": Recipe(CAUSAL, "nMt5", missing=True, draws=None, weights=2, orders=True),
    "logrank": Recipe(LOG_RANK, "nhtz", rule={"min_samples_leaf": 3}),
    "medians": Recipe(ABSOLUTE_ERROR, "nhtz"),
    "weighted_medians": Recipe(
        ABSOLUTE_ERROR, "nLt", n_outputs=2, missing=True, draws=None, weights=1, rule=LIMITS
    ),
    "table_gini": Recipe(GINI, "nLX5t-2", (5,), missing=True),
    "table_variance": Recipe(VARIANCE, "LnX5h2", missing=True, rule={"min_samples_leaf": 2}),
    "orders_variance": Recipe(VARIANCE, "MnLtK5M", missing=True, orders=True),
    "orders_of_everything": Recipe(
        GINI,
        "nMLKt5",
        (3, 2),
        missing=True,
        weights=1,
        balance=True,
        orders=True,
        rule={"random_cuts": True, "tree_features": 5},
    ),
    "multiway": Recipe(
        ENTROPY,
        "5L2nX",
        (3,),
        missing=True,
        rule={"multiway": True, "tree_features": 4, "max_depth": 4, "min_impurity_decrease": 1e-3},
    ),
    "multiway_variance": Recipe(
        VARIANCE, "5Ln2", missing=True, rule={"multiway": True, "min_samples_leaf": 2}
    ),
    "weighted_classes": Recipe(
        ENTROPY, "nLtX", (3, 2, 40), missing=True, weights=1, balance=True, rule=LIMITS
    ),
    "weighted_outputs": Recipe(VARIANCE, "nLtX", n_outputs=3, missing=True, draws=None, weights=9),
    "weighted_poisson": Recipe(POISSON, "nLt", n_outputs=2, missing=True, draws=None, weights=1),
    "many_outputs": Recipe(VARIANCE, "nht", n_outputs=40, rule={"min_samples_leaf": 4}),
    "random_cuts_gini": Recipe(
        GINI, "nLaX-c", (3,), missing=True, draws=None, rule={"random_cuts": True}
    ),
    "random_cuts_variance": Recipe(
        VARIANCE, "n5ha", missing=True, rule={"random_cuts": True, "multiway": True}
    ),
    "monotonic_gini": Recipe(
        GINI, "nhtL", (2,), missing=True, rule={"monotonic": _directions(1, -1, 0, 0)}
    ),
    "monotonic_variance": Recipe(
        VARIANCE, "nhtL", missing=True, rule={"monotonic": _directions(1, 0, -1, 0)}
    ),
}

# Ways to lay the same table out in memory.
LAYOUTS = {
    "rows": lambda X, xp: X,
    "columns": lambda X, xp: xp.asfortranarray(X),
    "sliced": lambda X, xp: xp.concatenate([X, X], axis=1)[:, X.shape[1] :],
    "reversed": lambda X, xp: X[::-1, ::-1].copy()[::-1, ::-1],
}


def as_type(X: np.ndarray, dtype: type) -> np.ndarray:
    return X.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)

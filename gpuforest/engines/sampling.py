"""Which rows each tree draws, and what they weigh. A new way to draw belongs here.

A grower sees only a count and a factor per row. The engines supply just the loops that draw.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuforest.engines.orders import derive
from gpuforest.engines.problem import MAX_TREES, WEIGHT_RANGE, Quota, Sampling, Strata, Targets
from gpuforest.model.forest import Array

_BALANCED_BITS = 44  # of the rows' weights in all, which leaves room for their counts below 2**53

# An engine's hot loop. It takes a Sampling with draws and with no groups or weights, uint64 odds
# (n_rows,) or None for even odds, and trees. It returns their counts, uint32 (n_trees, n_rows).
# If told to list them, it returns the row of each draw instead: uint32 (n_trees, n_draws).
Draw: TypeAlias = Callable[[Sampling, np.ndarray | None, range, bool], Array]


class Sampler:
    """Gives each tree a count per row: with replacement or without, by weight, group or class."""

    def __init__(self, sampling: Sampling, draw: Draw, xp: ModuleType) -> None:
        self._sampling, self._draw, self._xp = sampling, draw, xp
        self._odds = _draw_odds(sampling)
        self._strata = sampling.strata and _StrataSampler(sampling, sampling.strata, draw, xp)

    def counts(self, trees: range) -> Array:
        """Return how often each tree draws each row: uint32 (len(trees), n_rows)."""
        sampling, xp = self._sampling, self._xp
        if sampling.n_draws is None:
            return xp.ones((len(trees), sampling.n_rows), np.uint32)
        if self._strata and self._strata.draws_groups:
            return self._strata.counts_within_groups(trees)
        if self._strata or sampling.given:
            counts = xp.zeros((len(trees), sampling.n_rows), np.uint32)
            cells = self.rows(trees) + xp.arange(len(trees))[:, None] * sampling.n_rows
            xp.add.at(counts.reshape(-1), cells.ravel(), np.uint32(1))
            return counts
        counts = self._draw(drawn_units(sampling), self._odds, trees, False)
        if sampling.groups is None:
            return counts
        return counts.take(xp.asarray(sampling.groups.of_row), axis=1)

    def rows(self, trees: range) -> Array:
        """Return the row of each draw, (len(trees), n_draws), for a sampling that draws no groups.

        Unless weights steer it, the cost does not grow with the rows of the table.
        """
        if given := self._sampling.given:
            return self._xp.asarray(given.rows[trees.start - given.first_tree :][: len(trees)])
        if self._strata:
            return self._strata.rows(trees)
        return self._draw(self._sampling, self._odds, trees, True)


class _StrataSampler:
    """Draws each stratum's quota. Every step of every stratum has a seed of its own."""

    def __init__(self, sampling: Sampling, strata: Strata, draw: Draw, xp: ModuleType) -> None:
        self._n_rows, self._draw, self._xp = sampling.n_rows, draw, xp
        sizes, groups = np.bincount(strata.of_row), sampling.groups
        members = np.split(np.argsort(strata.of_row, kind="stable"), np.cumsum(sizes)[:-1])
        steps = MAX_TREES + np.arange(2 * len(sizes) + 1)
        *seeds, group_seed = derive(np.full(1, sampling.seed, np.uint64), steps).tolist()
        own = map(xp.asarray, members), strata.quotas, seeds[::2], seeds[1::2]
        self._strata = list(zip(*own, strict=True))
        self.draws_groups = bool(groups and groups.n_draws)
        if groups and self.draws_groups:
            # A group goes with its rarest stratum, so that no tree is left without that one.
            rarest = np.full(groups.n_groups, len(sizes))
            ranks = sizes.argsort(kind="stable").argsort()
            np.minimum.at(rarest, groups.of_row, ranks[strata.of_row])
            _, of_group, n_groups = np.unique(rarest, return_inverse=True, return_counts=True)
            kinds = Strata(of_group, tuple(Quota(n, True) for n in n_groups.tolist()))
            of_groups = Sampling(group_seed, groups.n_groups, groups.n_groups, strata=kinds)
            self._groups, self._group_of = Sampler(of_groups, draw, xp), xp.asarray(groups.of_row)

    def rows(self, trees: range) -> Array:
        xp, parts = self._xp, []
        for members, quota, seed, next_seed in self._strata:
            places = self._places(trees, seed, len(members), quota.n_picked, quota.replace)
            if quota.n_again:
                again = self._places(trees, next_seed, quota.n_picked, quota.n_again)
                places = places[xp.arange(len(trees))[:, None], again]
            parts.append(members[places])
        return xp.concatenate(parts, axis=1)

    def counts_within_groups(self, trees: range) -> Array:
        """Bootstrap the groups, and space each quota's draws evenly over the rows they bring."""
        xp, drawn = self._xp, self._groups.counts(trees)
        counts = xp.zeros((len(trees), self._n_rows), np.uint32)
        for members, quota, seed, _ in self._strata:
            passed = xp.cumsum(drawn.take(self._group_of[members], axis=1), axis=1, dtype=np.int64)
            totals = xp.maximum(passed[:, -1:], 1)
            passed *= quota.n_draws
            passed += self._places(trees, seed, 2**30, 1) * totals >> 30
            passed //= totals
            counts[:, members[1:]] = passed[:, 1:] - passed[:, :-1]
            counts[:, members[:1]] = passed[:, :1]
        return counts

    def _places(self, trees: range, seed: int, n: int, n_draws: int, replace: bool = True) -> Array:
        return self._draw(Sampling(seed, n, n_draws, replace=replace), None, trees, True)


class Weighing(NamedTuple):
    """A row's weight in a tree is its count times its factor."""

    factors: Array | None  # float64 (n_trees, n_rows), or (1, n_rows) for all; None means 1
    totals: np.ndarray  # float64 (n_trees,): the weight of each root


def drawn_units(sampling: Sampling) -> Sampling:
    """Return the draw that the engines make: of rows, or with each group as one row."""
    if sampling.groups is None or sampling.n_draws is None:
        return sampling
    groups = sampling.groups
    units = Sampling(sampling.seed, groups.n_groups, groups.n_draws, replace=sampling.replace)
    return units._replace(in_halves=sampling.in_halves)


def _draw_odds(sampling: Sampling) -> np.ndarray | None:
    """Return the `whole_weights` of `drawn_units`, or None if all are as likely."""
    if sampling.weights is None or not _is_steered(sampling):
        return None
    if sampling.groups is None:
        return whole_weights(sampling.weights)
    return whole_weights(group_weights(sampling.weights, sampling.groups.of_row))


def whole_weights(weights: np.ndarray, bits: int = 61) -> np.ndarray | None:
    """Return uint64 in proportion, whose sum is below 2 ** (bits + 1), or None if all are equal."""
    if weights.min() == weights.max():
        return None
    whole = np.rint(weights * _fixed_point_scale(weights.max(), len(weights) << 61 - bits))
    return np.maximum(whole, 1).astype(np.uint64)


def group_weights(weights: np.ndarray, of_row: np.ndarray) -> np.ndarray:
    """Return each group's mean weight, which is exact where its rows agree."""
    sizes = np.bincount(of_row)
    least = np.full(len(sizes), np.inf)
    np.minimum.at(least, of_row, weights)
    return least + np.bincount(of_row, weights - least[of_row]) / sizes


def row_factors(sampling: Sampling) -> np.ndarray | None:
    """Return float64 (n_rows,): the part of the weights that the draws leave unspent, if any."""
    weights, groups = sampling.weights, sampling.groups
    if weights is None or not _is_steered(sampling):
        return weights
    if groups is None:
        return None
    factors = weights / group_weights(weights, groups.of_row)[groups.of_row]
    return None if (factors == 1).all() else np.maximum(factors, WEIGHT_RANGE[0])


def has_real_weights(sampling: Sampling) -> bool:
    """Return whether `weigh` gives factors."""
    return sampling.balance_each_tree or row_factors(sampling) is not None


def counts_each_once(sampling: Sampling) -> bool:
    """Return whether every row of a tree weighs 1, so that a node's weight is its rows."""
    may_repeat = sampling.replace or sampling.strata or sampling.given
    return not (sampling.n_draws and may_repeat) and not has_real_weights(sampling)


def weigh(sampling: Sampling, targets: Targets, counts: Array, xp: ModuleType) -> Weighing:
    """Return the weights of the trees whose bootstrap counts, (n_trees, n_rows), are given."""
    own = row_factors(sampling)
    if sampling.balance_each_tree:
        whole = None if own is None else whole_weights(own, _BALANCED_BITS)
        factors = _balance(targets, counts if whole is None else counts * xp.asarray(whole), xp)
        if own is not None:
            factors *= xp.asarray(own)
        return Weighing(factors, _exact_sums(factors * counts, xp))
    if own is not None and sampling.n_draws is None:
        total = _exact_sums(own[None], np)[0]
        return Weighing(xp.asarray(own[None]), np.full(len(counts), total))
    if own is not None:
        factors = xp.asarray(own[None])
        return Weighing(factors, _exact_sums(factors * counts, xp))
    if sampling.groups is not None:
        return Weighing(None, _to_host(counts.sum(axis=1), xp).astype(np.float64))
    return Weighing(None, np.full(len(counts), float(sampling.n_draws or sampling.n_rows)))


def _is_steered(sampling: Sampling) -> bool:
    # Without replacement a row is drawn once at most, which cannot stand for a heavy weight.
    return sampling.n_draws is not None and sampling.replace and sampling.strata is None


def _balance(targets: Targets, counts: Array, xp: ModuleType) -> Array:
    """Return the factors that give every class drawn by a tree the same weight there."""
    factors, n_classes = xp.ones(counts.shape), sum(targets.n_classes)
    first_class = xp.arange(len(counts))[:, None] * n_classes
    # A GPU makes its additions to one cell wait for each other, so each class has several.
    spread = min(max(counts.shape[1] // (16 * n_classes), 1), 256)
    turns, shape = xp.arange(counts.shape[1]) % spread, (len(counts), n_classes, spread)
    for labels in targets.values.T:
        cells = (first_class * spread + (labels * spread + turns)).ravel()
        # Whole numbers below 2**53 add exactly, in whatever order.
        drawn = xp.bincount(cells, counts.ravel().astype(np.float64), math.prod(shape))
        drawn = drawn.reshape(shape).sum(axis=2)
        present = (drawn > 0).sum(axis=1, keepdims=True)
        factors *= (drawn.sum(axis=1, keepdims=True) / (present * xp.maximum(drawn, 1)))[:, labels]
    return factors


def _to_host(array: Array, xp: ModuleType) -> np.ndarray:
    return getattr(xp, "asnumpy", np.asarray)(array)


def _exact_sums(weights: Array, xp: ModuleType) -> np.ndarray:
    """Return each row's sum on the host, added in fixed point so that the order cannot matter."""
    scales = _fixed_point_scale(_to_host(weights.max(axis=1), xp), weights.shape[1])
    whole = xp.rint(weights * xp.asarray(scales)[:, None]).astype(np.int64)
    return _to_host(whole.sum(axis=1), xp) / scales


def _fixed_point_scale(largest: Array, n: int) -> Array:
    """Return the power of two that keeps a sum of n numbers up to `largest` within 2**61."""
    return np.ldexp(1.0, 61 - n.bit_length() - np.frexp(largest)[1])

"""Whether a column's categories say anything about the targets.

All sums are of whole numbers, so both engines give the same answer.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.orders import TOP_SCORE, class_scores
from gpuforest.engines.problem import Targets
from gpuforest.model.forest import Array

_LEAST_Z = 3.0  # standard deviations above what shuffled rows would give
_RANK_SAMPLE = 2**12
_CLASS_MULTIPLIERS = (40503, 17389)


def score_targets(targets: Targets, engine: Engine) -> tuple[Array, list[Array]]:
    """Return `Ordering.scores`, and the scores in which to look for a column's effect."""
    xp, outputs = engine.xp, targets.values.T
    if targets.n_classes:
        pairs = zip(outputs, targets.n_classes, strict=True)
        tested = [
            class_scores(labels, np.uint32(multiplier))
            for labels, n_classes in pairs
            for multiplier in _CLASS_MULTIPLIERS[: n_classes - 1]
        ]
        return xp.ascontiguousarray(outputs), tested
    scores, tested = xp.empty(outputs.shape, np.int32), []
    for output, y in enumerate(outputs):
        sample = xp.sort(y[:: -(-len(y) // (_RANK_SAMPLE - 1))])
        ranks = xp.searchsorted(sample, xp.ascontiguousarray(y)) * _RANK_SAMPLE // (len(sample) + 1)
        low = y.min()
        share = (y - low) / xp.maximum(y.max() - low, 1e-300)
        # A little of the rank keeps the order of the rest where an outlier takes the whole range.
        scores[output] = (share * (TOP_SCORE - _RANK_SAMPLE)).astype(np.int32) + ranks
        tested += [scores[output], ranks]
    return scores, tested


def has_effect(codes: Array, all_scores: list[Array], engine: Engine) -> bool:
    """Return whether the categories explain more of some score's variance than chance would."""
    xp, n_rows = engine.xp, len(codes)
    codes = codes.astype(np.int64)
    sizes = engine.to_host(xp.bincount(codes))
    by_chance = (np.count_nonzero(sizes) - 1) / max(n_rows - 1, 1)
    if not 0 < by_chance < 1:
        return False
    enough = by_chance + _LEAST_Z * math.sqrt(2 * by_chance * (1 - by_chance) / (n_rows + 1))
    for scores in all_scores:
        scores = scores.astype(np.int64)
        sums = engine.to_host(xp.bincount(codes, scores.astype(np.float64)))
        total = int(sums.sum())
        variation = (int((scores * scores).sum()) * n_rows - total**2) / n_rows
        between = math.fsum(((sums - sizes * (total / n_rows)) ** 2 / sizes.clip(1)).tolist())
        if variation and between > enough * variation:
            return True
    return False


def leftovers(all_scores: list[Array], leaves: Array, engine: Engine) -> Iterator[Array]:
    """Yield what some trees leave unexplained of each score, given the leaves of the rows."""
    xp = engine.xp
    sizes = [xp.maximum(xp.bincount(one), 1) for one in leaves]
    for scores in all_scores:
        scores = scores.astype(np.float64)
        pairs = zip(leaves, sizes, strict=True)
        fitted = sum((xp.bincount(one, scores) / size)[one] for one, size in pairs) / len(leaves)
        yield xp.rint(scores - fitted).astype(np.int32)

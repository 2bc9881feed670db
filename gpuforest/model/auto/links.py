"""From scores to predictions, with the same bits on every engine. Outputs are the first axis.

Library exponentials and logarithms differ in their last bits, so these are series.
"""

import math
from types import ModuleType

import numpy as np

from gpuforest.engines.objectives import LN_2
from gpuforest.model.forest import Array

IDENTITY, LOG, LOGISTIC, SOFTMAX = "identity", "log", "logistic", "softmax"

_WIDEST_EXPONENT = 700.0
_EXP_TERMS = [1 / math.factorial(n) for n in range(10, -1, -1)]  # good to 3e-13
_LOG_TERMS = [2 / n for n in range(15, 0, -2)]


def exp(x: Array, xp: ModuleType) -> Array:
    rest = x.clip(-_WIDEST_EXPONENT, _WIDEST_EXPONENT)
    twos = xp.rint(rest * (1 / LN_2))
    rest -= twos * LN_2
    return _polynomial(_EXP_TERMS, rest) * ((twos.astype(np.int64) + 1023) << 52).view(np.float64)


def log(x: Array, xp: ModuleType) -> Array:
    """For positive numbers."""
    twos = xp.frexp(x * math.sqrt(0.5))[1]
    rest = xp.ldexp(x, -twos)
    s = (rest - 1) / (rest + 1)
    return twos * LN_2 + s * _polynomial(_LOG_TERMS, s * s)


def _polynomial(terms: list[float], x: Array) -> Array:
    total = x * terms[0]
    for term in terms[1:-1]:
        total += term
        total *= x
    total += terms[-1]
    return total


def sum_outputs(terms: Array) -> Array:
    """Add along the first axis, one half to the other."""
    while len(terms) > 1:
        half = len(terms) // 2
        folded = terms[:half] + terms[-half:]
        if len(terms) % 2:
            folded[0] += terms[half]
        terms = folded
    return terms[0]


def to_means(link: str, scores: Array, xp: ModuleType) -> Array:
    """Return expected targets. The logistic link's one output is the second class."""
    if link == IDENTITY:
        return scores
    if link == LOG:
        return exp(scores, xp)
    if link == LOGISTIC:
        return 1 / (1 + exp(-scores, xp))
    odds = exp(scores - scores.max(axis=0), xp)
    odds /= sum_outputs(odds)
    return odds


def to_scores(link: str, means: np.ndarray) -> np.ndarray:
    if link == IDENTITY:
        return means
    return log(means / (1 - means) if link == LOGISTIC else means, np)

"""Inverses and principal axes from `Engine.multiply`, as LAPACK's bits differ among machines."""

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.model.forest import Array

_SMALL = 32  # a matrix of no more rows is inverted on the host
_POWERS = 12


def invert(engine: Engine, matrix: Array) -> Array:
    """Return the inverse of the engine's symmetric, positive definite matrix, half by half."""
    if len(matrix) <= _SMALL:
        return engine.adopt(eliminate(engine.to_host(matrix)))
    half, multiply, inverse = len(matrix) // 2, engine.multiply, engine.xp.empty(matrix.shape)
    first, across = invert(engine, matrix[:half, :half]), matrix[:half, half:]
    solved = multiply(first, across)
    inverse[half:, half:] = last = invert(engine, matrix[half:, half:] - multiply(across.T, solved))
    inverse[:half, half:] = corner = -multiply(solved, last)
    inverse[half:, :half] = corner.T
    inverse[:half, :half] = first - multiply(corner, solved.T)
    return inverse


def eliminate(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a small, positive definite matrix, by Gauss and Jordan's method."""
    both = np.hstack([matrix, np.eye(len(matrix))])
    for i in range(len(matrix)):
        row = both[i] / both[i, i]
        both -= both[:, i, None] * row
        both[i] = row
    return both[:, len(matrix) :]


def principal_axes(engine: Engine, covariance: Array, guess: np.ndarray) -> np.ndarray:
    """Return nearly the leading eigenvectors as rows, as many as `guess` has."""
    axes = guess
    for _ in range(_POWERS):
        axes = engine.to_host(engine.multiply(engine.adopt(axes), covariance))
        for i, axis in enumerate(axes):
            axis /= np.sqrt((axis * axis).sum()) or 1.0
            axes[i + 1 :] -= (axes[i + 1 :] * axis).sum(axis=1, keepdims=True) * axis
    return axes

"""Inverses and principal axes from `Engine.multiply`, as LAPACK's bits differ among machines."""

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.model.forest import Array

_SMALL = 32  # a matrix of no more rows is inverted on the host
_POWERS = 12


def invert(engine: Engine, matrix: Array) -> Array:
    """Return the inverse of the engine's symmetric, positive definite matrix."""
    root = _inverse_root(engine, matrix)
    return engine.multiply(root.T, root)


def solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """For a small, positive definite matrix on the host."""
    root = _eliminate(matrix)
    return (root.T * (root * vector).sum(axis=1)).sum(axis=1)


def _inverse_root(engine: Engine, matrix: Array) -> Array:
    """Return the inverse of the lower Cholesky factor, half by half.

    Halving the inverse itself would lose all digits on strongly correlated columns.
    """
    if len(matrix) <= _SMALL:
        return engine.adopt(_eliminate(engine.to_host(matrix)))
    half, multiply, root = len(matrix) // 2, engine.multiply, engine.xp.zeros(matrix.shape)
    root[:half, :half] = first = _inverse_root(engine, matrix[:half, :half])
    below = multiply(matrix[half:, :half], first.T)
    rest = matrix[half:, half:] - multiply(below, below.T)
    root[half:, half:] = last = _inverse_root(engine, rest)
    root[half:, :half] = -multiply(last, multiply(below, first))
    return root


def _eliminate(matrix: np.ndarray) -> np.ndarray:
    """`_inverse_root` on the host, row by row."""
    both = np.hstack([matrix, np.eye(len(matrix))])
    for i, row in enumerate(both):
        row /= np.sqrt(row[i])
        both[i + 1 :] -= row[i + 1 : len(matrix), None] * row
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

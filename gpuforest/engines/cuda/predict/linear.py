"""Curves and products of matrices, on the device."""

import cupy as cp
import numpy as np

from gpuforest.engines.cuda.runtime.launch import Program, program
from gpuforest.engines.cuda.runtime.watchdog import FLOAT64, GATHER, even_launches
from gpuforest.engines.interface import Curves
from gpuforest.model.forest import Array

_CURVE = 2 * GATHER + 32 * FLOAT64  # a search among the knots, a division and two loads


def linear_program() -> Program:
    return program("predict/linear.cu")


def interpolate(curves: Curves, X: Array) -> Array:
    kernels, width, n_curves = linear_program(), curves.width, len(curves.column)
    packed = kernels.struct("Curves", **curves._asdict(), n_curves=n_curves, width=width)
    sums = cp.empty((len(X), width))
    for rows in even_launches(len(X), _CURVE * (width * n_curves + 1)):
        cells = cp.ascontiguousarray(X[rows], np.float64)
        arguments = (packed, cells, *cells.shape, sums[rows])
        kernels.launch_each("interpolate", len(cells) * width, *arguments)
    return sums


def multiply(left: Array, right: Array) -> Array:
    left, right = cp.ascontiguousarray(left), cp.ascontiguousarray(right)
    sums = cp.empty((len(left), right.shape[1]))
    for rows in even_launches(len(left), 4 * FLOAT64 * (right.size + 1)):
        arguments = (left[rows], right, rows.stop - rows.start, *right.shape, sums[rows])
        linear_program().launch_each("multiply", sums[rows].size, *arguments)
    return sums

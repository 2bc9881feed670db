"""Curves and products of matrices, added in a fixed order. Twin of kernels/predict/linear.cu."""

import numpy as np

from gpuforest.engines.cpu.compiler.bits import as_int, choose, least
from gpuforest.engines.cpu.compiler.jit import inner
from gpuforest.engines.cpu.compiler.structs import Floats, Int32s, Int64s, Struct, run, struct
from gpuforest.engines.interface import Curves
from gpuforest.runtime.threads import even_spans, map_in_threads

_TASK_TERMS = 2**24  # so that Ctrl-C answers
_THREAD_TERMS = 2**21  # fewer are done before a thread has woken
_TILE = 512  # columns of a product, whose sums stay in the cache


@struct
class Interpolation(Struct):
    column: Int32s
    is_categorical: Int32s
    start: Int64s
    knots: Floats
    values: Floats
    n_curves: int
    width: int
    X: Floats
    n_rows: int
    n_columns: int
    sums: Floats


@struct
class Product(Struct):
    left: Floats
    right: Floats
    sums: Floats
    n_terms: int
    width: int
    first_row: int
    end_row: int
    first_column: int
    end_column: int


def interpolate(curves: Curves, X: np.ndarray, n_threads: int) -> np.ndarray:
    sums, n_curves = np.zeros((len(X), curves.width)), len(curves.column)

    def add(rows: slice) -> None:
        s = Interpolation(
            **curves._asdict(), n_curves=n_curves, width=curves.width, sums=sums[rows]
        )
        s.X = np.ascontiguousarray(X[rows], np.float64)
        s.n_rows, s.n_columns = s.X.shape
        run(_interpolate, s)

    tasks, n_threads = _share(len(X), X.shape[1] * (curves.width + 16), n_threads)
    map_in_threads(add, tasks, n_threads)
    return sums


def multiply(left: np.ndarray, right: np.ndarray, n_threads: int) -> np.ndarray:
    sums = np.zeros((len(left), right.shape[1]))
    whole = Product(left=np.ascontiguousarray(left), right=np.ascontiguousarray(right), sums=sums)
    whole.n_terms, whole.width = right.shape
    whole.end_row, whole.end_column = sums.shape

    def add(span: slice) -> None:
        p = whole.copy()
        if is_wide:
            p.first_column, p.end_column = span.start, span.stop
        else:
            p.first_row, p.end_row = span.start, span.stop
        run(_multiply, p)

    is_wide = right.shape[1] > _TILE
    n_items, n_others = sums.shape[::-1] if is_wide else sums.shape
    map_in_threads(add, *_share(n_items, n_others * len(right), n_threads))
    return sums


def _share(n_items: int, item_terms: int, n_threads: int) -> tuple[list[slice], int]:
    n_threads = max(min(n_threads, n_items * item_terms // _THREAD_TERMS), 1)
    return even_spans(n_items, max(_TASK_TERMS // max(item_terms, 1), 16), n_threads), n_threads


@inner
def _find_point(knots: Floats, n_points: int, is_categorical: int, x: float) -> tuple[int, float]:
    """Return the point at or below x, and how far x lies towards the next."""
    if is_categorical:
        return (as_int(x) + 1 if 0 <= x < n_points - 1 else 0), 0.0
    if x != x:
        return 0, 0.0
    point, n_left = 1, n_points - 1
    while n_left > 1:
        half = n_left >> 1
        point, n_left = point + choose(knots[point + half] <= x, half, 0), n_left - half
    if point == n_points - 1 or x <= knots[point]:
        return point, 0.0
    return point, (x - knots[point]) / (knots[point + 1] - knots[point])


def _interpolate(s: Interpolation) -> None:
    width = s.width
    for row in range(s.n_rows):
        sums, cells = s.sums + row * width, s.X + row * s.n_columns
        for curve in range(s.n_curves):
            first, x = s.start[curve], cells[s.column[curve]]
            n_points = s.start[curve + 1] - first
            point, way = _find_point(s.knots + first, n_points, s.is_categorical[curve], x)
            below = s.values + (first + point) * width
            above = below + choose(way > 0, width, 0)
            for k in range(width):
                sums[k] += below[k] + way * (above[k] - below[k])


def _multiply(p: Product) -> None:
    width, n_terms = p.width, p.n_terms
    for first in range(p.first_column, p.end_column, _TILE):
        n = least(_TILE, p.end_column - first)
        for k in range(0, n_terms - 3, 4):
            w = p.right + (k * width + first)
            x, y, z = w + width, w + 2 * width, w + 3 * width
            for i in range(p.first_row, p.end_row):
                sums, factors = p.sums + (i * width + first), p.left + (i * n_terms + k)
                a, b, c, d = factors[0], factors[1], factors[2], factors[3]
                for j in range(n):
                    sums[j] = sums[j] + a * w[j] + b * x[j] + c * y[j] + d * z[j]
        for k in range(n_terms - n_terms % 4, n_terms):
            w = p.right + (k * width + first)
            for i in range(p.first_row, p.end_row):
                sums, a = p.sums + (i * width + first), p.left[i * n_terms + k]
                for j in range(n):
                    sums[j] += a * w[j]

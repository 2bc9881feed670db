// Curves and products of matrices, added in a fixed order. gpuforest/engines/interface.py
// describes them.

#include "common/base.cuh"

struct Curves {
    const i32* column;
    const i32* is_categorical;
    const i64* start;
    const f64* knots;
    const f64* values;
    i32 n_curves;
    i32 width;
};

// Return the point at or below x, and set how far x lies towards the next.
INLINE i32 find_point(const f64* knots, i32 n_points, bool is_categorical, f64 x, f64& way) {
    way = 0;
    if (is_categorical) return 0 <= x && x < n_points - 1 ? i32(x) + 1 : 0;
    if (x != x) return 0;
    i32 point = 1;
    for (i32 n_left = n_points - 1; n_left > 1; n_left -= n_left >> 1)
        point += knots[point + (n_left >> 1)] <= x ? n_left >> 1 : 0;
    if (point < n_points - 1 && x > knots[point])
        way = (x - knots[point]) / (knots[point + 1] - knots[point]);
    return point;
}

// A thread owns one column of a row's sums.
extern "C" __global__ void interpolate(Curves curves, const f64* X, i64 n_rows, i32 n_columns,
                                       f64* sums) {
    i64 width = curves.width, row = thread_in_grid() / width, k = thread_in_grid() % width;
    if (row >= n_rows) return;
    f64 sum = 0, way;
    for (i32 curve = 0; curve < curves.n_curves; ++curve) {
        i64 first = curves.start[curve];
        i32 point = find_point(curves.knots + first, i32(curves.start[curve + 1] - first),
                               curves.is_categorical[curve],
                               X[row * n_columns + curves.column[curve]], way);
        const f64* below = curves.values + (first + point) * width + k;
        sum += *below + way * (below[way > 0 ? width : 0] - *below);
    }
    sums[row * width + k] = sum;
}

// A thread owns one cell of the product. A warp reads neighbouring cells of `right`.
extern "C" __global__ void multiply(const f64* left, const f64* right, i64 n_rows, i64 n_terms,
                                    i64 width, f64* sums) {
    i64 row = thread_in_grid() / width, column = thread_in_grid() % width;
    if (row >= n_rows) return;
    f64 sum = 0;
#pragma unroll 16
    for (i64 k = 0; k < n_terms; ++k) sum += left[row * n_terms + k] * right[k * width + column];
    sums[row * width + column] = sum;
}

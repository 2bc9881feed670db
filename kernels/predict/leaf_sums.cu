// Sums between rows and the leaves that they reach. gpuforest/engines/interface.py describes them.

#include "common/visits.cuh"

// A thread owns a row in one tree.
extern "C" __global__ void add_to_leaves(Visited visits, const i64* amounts, i32 width, i64* sums) {
    i64 tree = thread_in_grid() / visits.n_rows, row = thread_in_grid() % visits.n_rows;
    i64 leaf = tree < visits.n_trees ? leaf_of(visits, tree, row) : -1;
    for (i32 k = 0; leaf >= 0 && k < width; ++k)
        atomicAdd((u64*)sums + leaf * width + k, u64(amounts[row * width + k]));
}

// A thread owns one column of a row's sums.
extern "C" __global__ void add_visited(Visited visits, const f64* table, i32 width, f64* sums,
                                       i32* n_votes) {
    i64 row = thread_in_grid() / width, k = thread_in_grid() % width;
    if (row >= visits.n_rows) return;
    f64 sum = sums[row * width + k];
    i32 n_trees = 0;
#pragma unroll 4
    for (i32 tree = 0; tree < visits.n_trees; ++tree) {
        i64 leaf = leaf_of(visits, tree, row);
        if (leaf >= 0) sum += table[leaf * width + k], ++n_trees;
    }
    sums[row * width + k] = sum;
    if (k == 0) n_votes[row] += n_trees;
}

// A thread owns a row.
extern "C" __global__ void add_pairs(Visited visits, const f64* table, i32 width, const f64* slopes,
                                     f64* sums) {
    i64 row = thread_in_grid();
    if (row >= visits.n_rows) return;
    slopes += row * width, sums += 3 * row;
    f64 together = sums[0], apart = sums[1], n_pairs = sums[2];
    for (i32 tree = 0; tree + 1 < visits.n_trees; tree += 2) {
        i64 one = leaf_of(visits, tree, row), other = leaf_of(visits, tree + 1, row);
        if (one < 0 || other < 0) continue;
        f64 a = 0, b = 0;
        for (i32 k = 0; k < width; ++k)
            a += slopes[k] * table[one * width + k], b += slopes[k] * table[other * width + k];
        together += (a + b) * (a + b), apart += (a - b) * (a - b), n_pairs += 1;
    }
    sums[0] = together, sums[1] = apart, sums[2] = n_pairs;
}

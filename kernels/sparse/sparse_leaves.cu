// Finding the leaves of a sparse table's rows. A thread owns one row in one tree, and looks each
// split's column up among the row's few cells, which stay in the cache.

#include "predict/find_leaves.cu"
#include "sparse/sparse_rows.cuh"

extern "C" __global__ void find_sparse_leaves(SparseRows x, const Value* cells, Trees trees,
                                              Visits visits) {
    i64 row = thread_in_grid() % visits.n_rows, tree = thread_in_grid() / visits.n_rows;
    if (tree >= trees.n_trees) return;
    auto value_of = [&](u32 column) {
        i64 cell = find_cell(x, row, column);
        return cell == ABSENT ? Value(0) : cells[cell];
    };
    visits.leaves[tree * visits.leaves_stride + row] =
        skips(visits, tree, row) ? SKIPPED : i32(walk(trees, tree, root_of(trees, tree), value_of));
}

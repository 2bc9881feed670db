// The leaves that some rows reached in some trees. gpuforest/engines/interface.py describes them.

#include "common/base.cuh"

struct Visited {
    const i32* leaves;  // by (tree, row); negative where the tree skips the row
    const i64* leaf_start;
    i32 n_trees;
    i32 n_rows;
};

// The leaf's number in the whole forest, or a negative number.
INLINE i64 leaf_of(const Visited& visits, i32 tree, i64 row) {
    i32 leaf = visits.leaves[i64(tree) * visits.n_rows + row];
    return leaf < 0 ? leaf : visits.leaf_start[tree] + leaf;
}

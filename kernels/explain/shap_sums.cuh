// What the kernels that find SHAP values read and write, beside their plan.

#include "common/rows.cuh"
#include "explain/shap_plan.cuh"

struct Rules {
    const i64* first;
    const i64* n_points;
    const f64* odds;
    const f64* weight;
};

// Fixed point, so that the order of the additions cannot matter. With few rows, tasks take turns
// over several copies, or they would all queue for the same few addresses.
struct Sums {
    u64* cells;  // (n_copies, width, n_cells, n_rows)
    f64 unit;
    i32 n_copies;
    i32 width;
    i64 n_cells;  // per row and output
};

// Return the row's first cell. The rest follow, x.n_rows apart.
INLINE u64* cells_of(const Sums& sums, const Tasks& tasks, i32 task, const Rows& x, i32 row) {
    i64 layer = i64(task % sums.n_copies) * sums.width + tasks.output[task];
    return sums.cells + layer * sums.n_cells * x.n_rows + row;
}

INLINE bool goes_left(const Trees& trees, const Fork& fork, f64 x) {
    return goes_left(trees, Split{fork.threshold, fork.test, 0}, x);
}

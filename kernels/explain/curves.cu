// Survival curves and cumulative hazards, from the hazards in a row's leaves. Twin of
// engines/cpu/explain/hazards.py.
//
// Macros: HAZARD_BITS.

#include "common/visits.cuh"

// As in gpuforest/engines/interface.py.
struct Curve {
    const i32* columns;
    f64 unit;
    i32 rank_bits;
    i32 is_survival;
    i32 n_columns;
};

// A thread owns one tree of one row. It adds each rise of the leaf's curve to the first column
// that sees it.
extern "C" __global__ void add_rises(Visited visits, const i64* start, const i64* steps,
                                     Curve curve, u64* rises) {
    i64 row = thread_in_grid() / visits.n_trees, mask = (1ll << curve.rank_bits) - 1, before = 0;
    if (row >= visits.n_rows) return;
    i64 leaf = leaf_of(visits, thread_in_grid() % visits.n_trees, row), end = start[leaf + 1];
    f64 level = 0;
    for (i64 i = start[leaf]; i < end; ++i) {
        i32 column = curve.columns[steps[i] & mask];
        if (column == curve.n_columns) break;
        f64 hazard = f64(steps[i] & ~mask) * power_of_two(-HAZARD_BITS);
        level += curve.is_survival ? hazard * (1 - level) : hazard;
        i64 whole = __double2ull_rn(level * curve.unit);
        atomicAdd(rises + row * curve.n_columns + column, u64(whole - before));
        before = whole;
    }
}

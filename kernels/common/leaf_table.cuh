// What leaves vote: dense `values`, or else the Shares of gpuforest/model/forest.py.

#include "common/base.cuh"

struct LeafTable {
    const f64* values;
    const i32* label;
    const i64* start;
    const i32* column;
    const f64* share;
    i32 width;
};

// Call visit(column, share) for each entry of a leaf with this label.
template <class Visit>
INLINE void for_shares_of(const LeafTable& table, i32 label, Visit visit) {
    if (label >= 0) return visit(label, 1.0);
    for (i64 i = table.start[~label], end = table.start[~label + 1]; i < end; ++i)
        visit(table.column[i], table.share[i]);
}

// Which cells a sparse table stores, row after row. Another array holds their values or codes.

#include "common/base.cuh"

struct SparseRows {
    const i64* start;    // (n_rows + 1,)
    const i32* columns;  // ascending within a row
};

constexpr i64 ABSENT = -1;

INLINE i64 find_cell(const SparseRows& rows, i64 row, i32 column) {
    i64 first = rows.start[row], end = rows.start[row + 1];
    while (first < end) {
        i64 middle = (first + end) / 2;
        i32 found = rows.columns[middle];
        if (found == column) return middle;
        if (found < column) first = middle + 1;
        else end = middle;
    }
    return ABSENT;
}

// The user's table, float32 or float64, in any layout.
//
// Macros: VALUE.

#include "common/base.cuh"

using Value = VALUE;

struct Rows {
    const Value* cells;
    i64 row_stride;
    i64 column_stride;
    i32 n_rows;
    i32 n_columns;
};

INLINE Value cell_of(const Rows& x, i64 row, i64 column) {
    return x.cells[row * x.row_stride + column * x.column_stride];
}

struct Place {
    u32 row;
    u32 column;
};

// Cell i of a block of the table, counted so that neighbouring threads read neighbouring memory.
INLINE Place place_in_block(const Rows& x, u32 i, u32 n_rows, u32 n_columns) {
    if (x.row_stride == 1) return {i % n_rows, i / n_rows};
    return {i / n_columns, i % n_columns};
}

// As to_key for float32, on the bits, which flush-to-zero cannot touch. Missing is 0.
INLINE u64 value_key(f32 x) {
    u32 bits = __float_as_uint(x), magnitude = bits & 0x7FFFFFFFu;
    if (magnitude > 0x7F800000u) return 0;
    return bits >> 31 && magnitude ? ~bits : magnitude | 0x80000000u;
}

INLINE u64 value_key(f64 x) { return x == x ? to_key(x) : 0; }

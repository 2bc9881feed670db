// The stored split, and a table of rows. gpuforest/model/forest.py describes the model.

#include "common/base.cuh"

struct __align__(16) Split {
    f64 threshold;
    u32 test;
    u32 left_splits;
};

constexpr u32 COLUMN_MASK = (1u << 29) - 1;
constexpr u32 ORDERED = 1u << 29, CATEGORICAL = 1u << 30, MISSING_LEFT = 1u << 31;
constexpr i32 SET_WORDS = 8, ORDER_HEADER = 8, PLACE_BITS = 24;

INLINE bool in_level_set(const u32* level_set, u32 code) {
    return level_set[code >> 5] >> (code & 31) & 1;
}

INLINE bool in_order(const u32* level_sets, f64 threshold, u32 code) {
    u64 row_and_cut = u64(threshold * (1 << PLACE_BITS));
    const u32* order = level_sets + (row_and_cut >> PLACE_BITS) * SET_WORDS;
    u32 place = order[0] ? code * order[0] & order[1] : ((const u8*)order)[ORDER_HEADER + code];
    return place <= (u32(row_and_cut) & ((1 << PLACE_BITS) - 1));
}

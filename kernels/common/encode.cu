// Ranking a slab of columns with one sort. A sort key is (column, 32 bits of value, row), so a
// float32 slab takes one sort, and a float64 slab takes one per half, the low half first.
// In the kernels up to write_ranks a thread owns one cell.

#include "common/rows.cuh"

constexpr bool TWO_HALVES = sizeof(Value) == 8;

struct Slab {
    u64* keys;
    const u64* low_keys;  // float64: the first sort's result, whose positions stand in for rows
    i32 row_bits;
};

INLINE f64 key_value(u64 key) {
    if (TWO_HALVES) return from_key(key);
    return widen(__uint_as_float(key >> 31 ? u32(key) ^ 0x80000000u : ~u32(key)));
}

INLINE u64 sort_key(const Slab& slab, u64 column, u32 half, u32 row) {
    return (column << 32 | half) << slab.row_bits | row;
}

INLINE u32 row_part(const Slab& slab, u64 key) { return u32(key) & ((1u << slab.row_bits) - 1); }

INLINE bool past_slab(const Rows& x, i64 i) { return i >= (i64)x.n_rows * x.n_columns; }

extern "C" __global__ void key_low_halves(Rows x, Slab slab) {
    i64 i = thread_in_grid();
    if (past_slab(x, i)) return;
    Place at = place_in_block(x, i, x.n_rows, x.n_columns);
    slab.keys[i] = sort_key(slab, at.column, value_key(cell_of(x, at.row, at.column)), at.row);
}

extern "C" __global__ void key_high_halves(Rows x, Slab slab) {
    i64 i = thread_in_grid();
    if (past_slab(x, i)) return;
    u32 column = u32(i) / x.n_rows, row = row_part(slab, slab.low_keys[i]);
    u32 half = value_key(cell_of(x, row, column)) >> 32;
    slab.keys[i] = sort_key(slab, column, half, u32(i) % x.n_rows);
}

struct Sorted {
    u64 key;  // of the whole value
    u32 row;
};

INLINE Sorted sorted_cell(const Slab& slab, i64 column_start, i64 i) {
    u64 key = slab.keys[i], half = u32(key >> slab.row_bits);
    if (!TWO_HALVES) return {half, row_part(slab, key)};
    u64 low_key = slab.low_keys[column_start + row_part(slab, key)];
    return {half << 32 | u32(low_key >> slab.row_bits), row_part(slab, low_key)};
}

extern "C" __global__ void mark_new_values(Rows x, Slab slab, i32* is_new, i32* has_missing) {
    i64 i = thread_in_grid();
    if (past_slab(x, i)) return;
    i64 column_start = i - u32(i) % x.n_rows;
    u64 key = sorted_cell(slab, column_start, i).key;
    is_new[i] = key != (i == column_start ? 0 : sorted_cell(slab, column_start, i - 1).key);
    if (i == column_start && key == 0) atomicOr(has_missing, 1);
}

// `seen` is the running sum of is_new. Ranks go out column by column, where a scatter stays in
// cache.
extern "C" __global__ void write_ranks(Rows x, Slab slab, const i32* seen, const i32* n_levels,
                                       u32* ranks, f64* values) {
    i64 i = thread_in_grid();
    if (past_slab(x, i)) return;
    u32 column = u32(i) / x.n_rows;
    i64 column_start = (i64)column * x.n_rows;
    Sorted cell = sorted_cell(slab, column_start, i);
    u32 rank = seen[i] - (column ? seen[column_start - 1] : 0);
    if (seen[i] != (i ? seen[i - 1] : 0)) values[seen[i] - 1] = key_value(cell.key);
    if (rank && n_levels[column]) rank = u32(key_value(cell.key)) + 1;
    ranks[column_start + cell.row] = rank;
}

// Turn (columns, rows) ranks into padded rows of codes. A block of 256 threads owns a 32 x 32 tile.
extern "C" __global__ void pack_rows(const u32* ranks, i32 n_rows, i32 n_columns, u8* codes,
                                     i32 row_stride, i32 code_bytes) {
    __shared__ u32 tile[32][33];
    u32 tiles_across = (row_stride + 31) / 32;
    i64 first_row = blockIdx.x / tiles_across * 32, first_column = blockIdx.x % tiles_across * 32;
    for (i32 j = warp_id(); j < 32; j += 8) {
        i64 row = first_row + lane_id(), column = first_column + j;
        tile[j][lane_id()] = row < n_rows && column < n_columns ? ranks[column * n_rows + row] : 0;
    }
    __syncthreads();
    for (i32 j = warp_id(); j < 32; j += 8) {
        i64 row = first_row + j, column = first_column + lane_id(), at = row * row_stride + column;
        if (row >= n_rows || column >= row_stride) continue;
        u32 rank = tile[lane_id()][j];
        if (code_bytes == 1) codes[at] = rank;
        else if (code_bytes == 2) ((u16*)codes)[at] = rank;
        else ((u32*)codes)[at] = rank;
    }
}

// Threads stride over the table.
extern "C" __global__ void find_infinity(Rows x, i32* found) {
    i64 n_cells = (i64)x.n_rows * x.n_columns, step = (i64)gridDim.x * blockDim.x;
    bool infinite = false;
#pragma unroll 4
    for (i64 i = thread_in_grid(); i < n_cells; i += step) {
        Place at = place_in_block(x, i, x.n_rows, x.n_columns);
        infinite |= fabs(f64(cell_of(x, at.row, at.column))) == infinity();
    }
    if (infinite) atomicOr(found, 1);
}

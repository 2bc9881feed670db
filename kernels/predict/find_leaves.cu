// Finding every row's leaf in every tree. A block copies a tile of rows to shared memory, and a
// thread walks one of them. Blocks that run together share trees, and so the cache.

#include "common/rows.cuh"
#include "common/walk.cuh"

// The rows in the order in which they are walked, and their leaves.
struct Visits {
    const u32* order;   // the row at each place; null for the table's own order
    i32* leaves;        // by (tree, place)
    const u32* in_bag;  // by (tree, row): null, or non-zero where the tree skips the row
    i64 leaves_stride;
    i64 in_bag_stride;
    i32 n_rows;
};

constexpr i32 SKIPPED = -1;

INLINE i64 row_at(const Visits& visits, i64 place) {
    return visits.order ? visits.order[place] : place;
}

INLINE bool skips(const Visits& visits, i32 tree, i64 place) {
    return visits.in_bag && visits.in_bag[tree * visits.in_bag_stride + row_at(visits, place)];
}

struct Tiling {
    i32 row_bits;  // a block owns 2^row_bits rows in `block_trees` trees
    i32 block_trees;
    i32 row_tiles;
    i32 column_step;  // between columns in shared memory; 0 if the rows are too wide for it
    i32 copy_bits;    // 2^copy_bits threads copy one row
    i32 by_fours;     // the rows are contiguous runs of whole, aligned 16-byte words
};

// A thread's row, and its trees: first_tree, first_tree + tree_step, ...
struct Walker {
    i32 tile_start;
    i32 tile_rows;
    i32 seat;
    i32 first_tree;
    i32 tree_step;
    i32 end_tree;
};

INLINE Walker walker_of(const Trees& trees, const Tiling& tiling, const Visits& visits) {
    i32 start = blockIdx.x % tiling.row_tiles << tiling.row_bits,
        tree = blockIdx.x / tiling.row_tiles * tiling.block_trees;
    return {start,
            min(1 << tiling.row_bits, visits.n_rows - start),
            i32(threadIdx.x & ((1 << tiling.row_bits) - 1)),
            tree + i32(threadIdx.x >> tiling.row_bits),
            i32(blockDim.x >> tiling.row_bits),
            min(tree + tiling.block_trees, trees.n_trees)};
}

template <i32 N>
struct __align__(N * sizeof(Value)) Run {
    Value cells[N];
};

// Copy the tile, N cells per load, by store(wanted, index in shared memory, value). A cell past
// the row's end is not wanted, and repeats a real one.
template <i32 N, class Store>
INLINE void stage_tile(const Rows& x, const Tiling& tiling, const Visits& visits,
                       const Walker& walker, Store store) {
    constexpr i32 AHEAD = N == 1 ? 4 : 2;
    i32 copiers = 1 << tiling.copy_bits, rows_at_once = blockDim.x >> tiling.copy_bits;
    i32 first_seat = threadIdx.x >> tiling.copy_bits, copier = threadIdx.x & (copiers - 1);
    if (N == 1 && x.row_stride == 1)
        first_seat = threadIdx.x % rows_at_once, copier = threadIdx.x / rows_at_once;
#pragma unroll 1
    for (i32 seat = first_seat; seat < walker.tile_rows; seat += rows_at_once) {
        const Value* cells = x.cells + row_at(visits, walker.tile_start + seat) * x.row_stride;
#pragma unroll 1
        for (i32 first = N * copier; first < x.n_columns; first += AHEAD * N * copiers) {
            Run<N> runs[AHEAD];
#pragma unroll
            for (i32 k = 0; k < AHEAD; ++k) {
                i32 column = min(first + k * N * copiers, x.n_columns - N);
                // Rows pass through once, so they should not push the trees out of the cache.
                if (N == 1) runs[k].cells[0] = __ldcs(cells + column * x.column_stride);
                else *(uint4*)&runs[k] = __ldcs((const uint4*)(cells + column));
            }
#pragma unroll
            for (i32 k = 0; k < AHEAD * N; ++k) {
                i32 column = first + k / N * N * copiers;
                store(column < x.n_columns, (column + k % N) * tiling.column_step + seat,
                      runs[k / N].cells[k % N]);
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(1024, 2)
    find_leaves(Rows x, Trees trees, Tiling tiling, Visits visits) {
    extern __shared__ u64 shared_slabs[];
    Value* staged = (Value*)shared_slabs;
    Walker walker = walker_of(trees, tiling, visits);
    if (tiling.column_step)
        stage_tile<1>(x, tiling, visits, walker, [&](bool wanted, i32 index, Value value) {
            if (wanted) staged[index] = value;
        });
    __syncthreads();
    if (walker.seat >= walker.tile_rows) return;
    i64 place = walker.tile_start + walker.seat, row = row_at(visits, place);
    auto value_of = [&](u32 column) {
        return tiling.column_step ? staged[column * tiling.column_step + walker.seat]
                                  : cell_of(x, row, column);
    };
    for (i32 tree = walker.first_tree; tree < walker.end_tree; tree += walker.tree_step)
        visits.leaves[tree * visits.leaves_stride + place] =
            skips(visits, tree, place) ? SKIPPED
                                       : i32(walk(trees, tree, root_of(trees, tree), value_of));
}

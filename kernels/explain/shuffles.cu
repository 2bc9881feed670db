// How the votes of up to 32 trees, or their own losses, change when one cell of a row is replaced.
// Twin of engines/cpu/explain/shuffles.py.
//
// A variant is one column in one repeat. A block owns 32 rows in some columns, and a lane a row.
// First a warp owns a tree, and marks the variants that leave the row's path. Then a warp owns a
// variant, and each lane walks only its marked trees, in order, which fixes the bits of the sum.

#include "common/leaf_table.cuh"
#include "common/rows.cuh"
#include "common/walk.cuh"

struct Shuffles {
    const Value* donors;  // by (repeat, row, column), as wide as the table
    i32 n_repeats;
    i32 first_column;
    i32 n_columns;
    i32 block_columns;
    i32 staged;  // whether the rows fit in shared memory
};

// See gpuforest/engines/interface.py.
struct Exam {
    const u32* takers;
    const f64* amounts;  // null in a classifier
    const i32* classes;
    const f64* weights;
    u64* totals;  // by (tree, 2 + variant)
    f64 unit;
    i32 n_outputs;
    i32 width;  // of the totals
};

// A block's shared memory. Each array is by (item, lane), so no two lanes share a bank.
struct Tile {
    Value* cells;   // by column
    Value* donors;  // by variant
    u32* marks;     // by variant: a bit for each tree in which it leaves the path
    u32* leaves;    // by tree
    i32 first_row;
    i32 n_rows;
    i32 first_column;
    i32 n_columns;
};

INLINE void stage_tile(const Rows& x, const Shuffles& job, const Tile& tile) {
    for (i32 column = warp_id(); job.staged && column < x.n_columns; column += blockDim.x / 32)
        if (lane_id() < tile.n_rows)
            tile.cells[column * 32 + lane_id()] = cell_of(x, tile.first_row + lane_id(), column);
    for (i32 variant = warp_id(); variant < tile.n_columns * job.n_repeats;
         variant += blockDim.x / 32) {
        i64 row = i64(variant % job.n_repeats) * x.n_rows + tile.first_row + lane_id();
        if (lane_id() < tile.n_rows)
            tile.donors[variant * 32 + lane_id()] =
                job.donors[row * x.n_columns + tile.first_column + variant / job.n_repeats];
        tile.marks[variant * 32 + lane_id()] = 0;
    }
}

template <class ValueOf>
INLINE void mark_departures(const Trees& trees, i32 tree, i32 n_repeats, const Tile& tile, i32 turn,
                            ValueOf value_of) {
    const Split* splits = trees.splits + trees.split_start[tree];
    Cursor at = root_of(trees, tree);
    while (at.size) {
        Split split = read_split(splits + at.split);
        u32 column = split.test & COLUMN_MASK, place = column - tile.first_column;
        bool left = goes_left(trees, split, widen(value_of(column)));
        for (i32 repeat = 0; place < u32(tile.n_columns) && repeat < n_repeats; ++repeat) {
            i32 cell = (place * n_repeats + repeat) * 32 + lane_id();
            if (goes_left(trees, split, widen(tile.donors[cell ^ turn])) != left)
                atomicOr(&tile.marks[cell], 1u << tree);
        }
        at = descend(at, split, left);
    }
    tile.leaves[tree * 32 + lane_id()] = at.leaf;
}

INLINE void move_vote(const LeafTable& table, i64 from, i64 to, f64* changes, i64 stride) {
    if (table.values) {
        for (i32 column = 0; column < table.width; ++column)
            changes[column * stride] +=
                table.values[to * table.width + column] - table.values[from * table.width + column];
        return;
    }
    i32 before = table.label[from], after = table.label[to];
    if (before == after) return;
    for_shares_of(table, before, [&](i32 column, f64 share) { changes[column * stride] -= share; });
    for_shares_of(table, after, [&](i32 column, f64 share) { changes[column * stride] += share; });
}

INLINE u64 leaf_loss(const LeafTable& table, const Exam& exam, i64 leaf, i64 row) {
    f64 loss = exam.amounts ? 0.0 : exam.n_outputs;
    if (exam.amounts) {
        for (i32 output = 0; output < exam.n_outputs; ++output) {
            f64 miss = exam.unit * (table.values[leaf * exam.n_outputs + output] -
                                    exam.amounts[row * exam.n_outputs + output]);
            loss += miss * miss;
        }
    } else {
        for_shares_of(table, table.label[leaf], [&](i32 column, f64 share) {
            i32 hits = 0;
            for (i32 output = 0; output < exam.n_outputs; ++output)
                hits += exam.classes[row * exam.n_outputs + output] == column;
            loss += share * (share - 2 * hits);
        });
    }
    return __double2ll_rn(loss * exam.weights[row]);
}

INLINE Tile lay_out_tile(const Rows& x, const Shuffles& job, u32 block) {
    extern __shared__ u64 shared_slabs[];
    i32 row_tiles = (x.n_rows + 31) / 32, skipped = block / row_tiles * job.block_columns,
        room = 32 * job.block_columns * job.n_repeats;
    Tile tile;
    tile.cells = (Value*)shared_slabs;
    tile.donors = tile.cells + (job.staged ? 32 * x.n_columns : 0);
    tile.marks = (u32*)(tile.donors + room);
    tile.leaves = tile.marks + room;
    tile.first_row = block % row_tiles * 32, tile.n_rows = min(32, x.n_rows - tile.first_row);
    tile.first_column = job.first_column + skipped,
    tile.n_columns = min(job.block_columns, job.n_columns - skipped);
    return tile;
}

// Walk the lane's row in the trees that `voters` has a bit for. Call depart(variant, tree, from,
// to) with the two leaves of each variant that leaves the row's path. In a tree, a lane takes the
// donors of lane ^ (tree & turns).
template <class Depart>
INLINE void shuffle_tile(const Rows& x, const Trees& trees, const Shuffles& job, const Tile& tile,
                         u32 voters, i32 turns, Depart depart) {
    __shared__ i32 n_taken;
    if (threadIdx.x == 0) n_taken = 0;
    stage_tile(x, job, tile);
    __syncthreads();

    i32 row = tile.first_row + lane_id();
    auto value_of = [&](u32 column) {
        return job.staged ? tile.cells[column * 32 + lane_id()] : cell_of(x, row, column);
    };
    for (i32 tree = warp_id(); tree < trees.n_trees; tree += blockDim.x / 32)
        if (voters >> tree & 1)
            mark_departures(trees, tree, job.n_repeats, tile, tree & turns, value_of);
    __syncthreads();

    // A column that the trees rely on costs many times more than noise, so warps take variants as
    // they fall idle.
    i64 skipped = i64(tile.first_column - job.first_column) * job.n_repeats;
    while (true) {
        i32 variant = __shfl_sync(ALL_LANES, lane_id() == 0 ? atomicAdd(&n_taken, 1) : 0, 0);
        if (variant >= tile.n_columns * job.n_repeats) return;
        u32 shuffled = tile.first_column + variant / job.n_repeats;
        for (u32 marks = tile.marks[variant * 32 + lane_id()]; marks; marks &= marks - 1) {
            i32 tree = __ffs(marks) - 1;
            Value donor = tile.donors[variant * 32 + (lane_id() ^ (tree & turns))];
            u32 leaf = walk(trees, tree, root_of(trees, tree), [&](u32 column) {
                return column == shuffled ? donor : value_of(column);
            });
            i64 first = first_leaf(trees, tree);
            depart(skipped + variant, tree, first + tile.leaves[tree * 32 + lane_id()],
                   first + leaf);
        }
    }
}

// `changes` is by (variant, column of the leaf table, row).
extern "C" __global__ void __launch_bounds__(512, 3)
    shuffle_votes(Rows x, Trees trees, LeafTable table, Shuffles job, f64* changes,
                  u32 first_block) {
    Tile tile = lay_out_tile(x, job, first_block + blockIdx.x);
    i32 row = tile.first_row + lane_id();
    shuffle_tile(x, trees, job, tile, row < x.n_rows ? ALL_LANES : 0, 0,
                 [&](i64 variant, i32, i64 from, i64 to) {
                     move_vote(table, from, to, changes + variant * table.width * x.n_rows + row,
                               x.n_rows);
                 });
}

extern "C" __global__ void __launch_bounds__(512, 2)
    tree_losses(Rows x, Trees trees, LeafTable table, Shuffles job, Exam exam, u32 first_block) {
    Tile tile = lay_out_tile(x, job, first_block + blockIdx.x);
    i32 row = tile.first_row + lane_id();
    u32 takers = exam.takers[row];
    shuffle_tile(x, trees, job, tile, takers, 31, [&](i64 variant, i32 tree, i64 from, i64 to) {
        u64 rise = leaf_loss(table, exam, to, row) - leaf_loss(table, exam, from, row);
        if (rise) atomicAdd(&exam.totals[i64(tree) * exam.width + 2 + variant], rise);
    });
    if (tile.first_column != job.first_column) return;
    for (i32 tree = warp_id(); tree < trees.n_trees; tree += blockDim.x / 32) {
        u64 weight = 0, loss = 0;
        if (takers >> tree & 1) {
            weight = __double2ll_rn(exam.weights[row]);
            loss = leaf_loss(table, exam,
                             first_leaf(trees, tree) + tile.leaves[tree * 32 + lane_id()], row);
        }
        weight = warp_sum(weight), loss = warp_sum(loss);
        if (lane_id() < 2)
            atomicAdd(&exam.totals[i64(tree) * exam.width + lane_id()], lane_id() ? loss : weight);
    }
}

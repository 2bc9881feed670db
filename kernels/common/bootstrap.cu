// Drawing each tree's rows. A tree has `blocks_per_tree` blocks, and a thread owns one item.

#include "common/random.cuh"

constexpr u32 SET_ASIDE_BELOW = 429496730;  // a tenth of 2^32

struct Draws {
    u64 seed;
    i32 first_tree;
    i32 n_rows;
    i32 n_draws;
    i32 in_halves;
    i32 blocks_per_tree;
    i32 lists;  // whether to write the row of each draw, in place of counting it
};

INLINE i64 tree_of_block(const Draws& draws) { return blockIdx.x / draws.blocks_per_tree; }

INLINE i32 item_of_thread(const Draws& draws) {
    return blockIdx.x % draws.blocks_per_tree * blockDim.x + threadIdx.x;
}

INLINE u64 stream_key(const Draws& draws, u64 stream) {
    return derive(derive(draws.seed, draws.first_tree + tree_of_block(draws)), stream);
}

INLINE u64 tree_random(const Draws& draws, u64 stream, i32 i) {
    return derive(stream_key(draws, stream), i);
}

INLINE void record(const Draws& draws, i32 draw, u32 row, u32* found) {
    if (draws.lists) found[tree_of_block(draws) * draws.n_draws + draw] = row;
    else atomicAdd(&found[tree_of_block(draws) * draws.n_rows + row], 1u);
}

// Without replacement: the first items of a shuffle, of all rows or of the half that a pair of
// trees shares.
extern "C" __global__ void draw_once(Draws draws, u32* found) {
    i32 draw = item_of_thread(draws);
    if (draw >= draws.n_draws) return;
    u32 row = permute(stream_key(draws, TREE_DRAWS), draw, draws.n_rows >> draws.in_halves);
    u64 pair = derive(draws.seed, (draws.first_tree + tree_of_block(draws)) & ~1);
    if (draws.in_halves) row = permute(derive(pair, TREE_HALF), row, draws.n_rows);
    record(draws, draw, row, found);
}

extern "C" __global__ void draw_evenly(Draws draws, u32* found) {
    i32 draw = item_of_thread(draws);
    if (draw >= draws.n_draws) return;
    record(draws, draw, __umul64hi(tree_random(draws, TREE_DRAWS, draw), draws.n_rows), found);
}

extern "C" __global__ void set_rows_aside(Draws draws, const u64* odds, u64* tree_odds) {
    i32 row = item_of_thread(draws);
    if (row >= draws.n_rows) return;
    bool aside = tree_random(draws, TREE_SET_ASIDE, row) >> 32 < SET_ASIDE_BELOW;
    tree_odds[tree_of_block(draws) * draws.n_rows + row] = aside ? 0 : odds[row];
}

// `running` sums tree_odds across all trees, wrapping freely, as only differences are read.
// `running_whole` sums the odds with no row set aside, for a tree that would have none left.
extern "C" __global__ void draw_by_odds(Draws draws, const u64* running, const u64* running_whole,
                                        u32* found) {
    i32 draw = item_of_thread(draws);
    if (draw >= draws.n_draws) return;
    i64 first = tree_of_block(draws) * draws.n_rows;
    const u64* sums = running + first;
    u64 before = first ? sums[-1] : 0;
    if (sums[draws.n_rows - 1] == before) sums = running_whole, before = 0;
    u64 point = __umul64hi(tree_random(draws, TREE_DRAWS, draw), sums[draws.n_rows - 1] - before);
    i32 low = 0, high = draws.n_rows - 1;
    while (low < high) {
        i32 middle = low + (high - low) / 2;
        if (sums[middle] - before > point) high = middle;
        else low = middle + 1;
    }
    record(draws, draw, low, found);
}

// tally[tree] counts its distinct rows, and the word after the last tree takes the highest count.
// Here threads stride over the tree's rows.
extern "C" __global__ void tally_rows(Draws draws, const u32* counts, i32 n_trees, u32* tally) {
    const u32* tree_counts = counts + tree_of_block(draws) * draws.n_rows;
    u32 drawn = 0, highest = 0;
#pragma unroll 4
    for (i32 row = item_of_thread(draws); row < draws.n_rows;
         row += draws.blocks_per_tree * blockDim.x) {
        drawn += tree_counts[row] > 0;
        highest = max(highest, tree_counts[row]);
    }
    drawn = warp_sum(drawn), highest = warp_max(highest);
    if (lane_id() == 0) {
        atomicAdd(&tally[tree_of_block(draws)], drawn);
        atomicMax(&tally[n_trees], highest);
    }
}

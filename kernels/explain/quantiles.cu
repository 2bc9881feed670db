// Quantiles of the training targets that share a row's leaves. Twin of
// engines/cpu/explain/quantiles.py.

#include "common/visits.cuh"

struct __align__(8) Step {
    u32 rank;
    u32 height;  // the leaf's share of weight up to this rank
};

struct Distributions {
    const i64* start;
    const Step* steps;
};

INLINE Step read_step(const Step* step) {
    uint2 words = __ldg((const uint2*)step);
    return {words.x, words.y};
}

// Some steps of a leaf, cut at a rank.
struct Cut {
    u32 n_below;  // steps up to the rank
    u32 height;   // reached at the rank
    u32 below;    // the nearest ranks on each side, or 0 and NO_U32
    u32 above;
};

INLINE Cut cut_at(const Step* steps, u32 size, u32 height_before, u32 rank) {
    Cut cut = {0, height_before, 0, NO_U32};
    while (cut.n_below < size) {
        u32 middle = (cut.n_below + size) / 2;
        Step step = read_step(steps + middle);
        if (step.rank <= rank)
            cut.n_below = middle + 1, cut.height = step.height, cut.below = step.rank;
        else size = middle, cut.above = step.rank;
    }
    return cut;
}

// One leaf in a search, by (field, tree): the steps still in question, and their latest cut.
enum WindowField { START_LOW, START_HIGH, LEAF_SIZE, FIRST, SIZE, HEIGHT_BEFORE, N_BELOW, HEIGHT };

// Bisect the ranks from low to high for the first at which the leaves' heights add up to `goal`.
INLINE u32 first_reaching(const Step* steps, u32* windows, i32 n_trees, u32 low, u32 high,
                          u64 goal) {
    bool is_new = true, rose = false;
    while (low < high) {
        u32 pivot = low + (high - low) / 2, below = 0, above = NO_U32;
        u64 total = 0;
        for (i32 tree = lane_id(); tree < n_trees; tree += 32) {
            auto field = [&](WindowField name) -> u32& {
                return windows[i64(name) * n_trees + tree];
            };
            u32 first = 0, size = field(LEAF_SIZE), height = 0;
            if (!is_new) {
                u32 n_below = field(N_BELOW);
                first = field(FIRST) + (rose ? n_below : 0);
                size = rose ? field(SIZE) - n_below : n_below;
                height = field(rose ? HEIGHT : HEIGHT_BEFORE);
            }
            Cut cut = cut_at(steps + (u64(field(START_HIGH)) << 32 | field(START_LOW)) + first,
                             size, height, pivot);
            field(FIRST) = first, field(SIZE) = size, field(HEIGHT_BEFORE) = height;
            field(N_BELOW) = cut.n_below, field(HEIGHT) = cut.height;
            total += cut.height, below = max(below, cut.below), above = min(above, cut.above);
        }
        is_new = false, rose = warp_sum(total) < goal;
        if (rose) low = warp_min(above);
        else high = warp_max(below);
    }
    return low;
}

// A warp owns one row at a time, and a lane every 32nd tree. With no `spill`, the windows are in
// shared memory.
extern "C" __global__ void find_quantiles(Visited visits, Distributions leaves, const u64* goals,
                                          i32 n_goals, u32* spill, i32* ranks) {
    extern __shared__ u64 shared_slabs[];
    i64 warp = thread_in_grid() / 32, n_trees = visits.n_trees, words = (HEIGHT + 1) * n_trees;
    u32* windows = spill ? spill + warp * words : (u32*)shared_slabs + warp_id() * words;
    for (i64 row = warp; row < visits.n_rows; row += gridDim.x * (blockDim.x / 32)) {
        u32 low = NO_U32, high = 0;
#pragma unroll 4
        for (i32 tree = lane_id(); tree < n_trees; tree += 32) {
            i64 leaf = leaf_of(visits, tree, row), start = __ldg(leaves.start + leaf),
                end = __ldg(leaves.start + leaf + 1);
            windows[START_LOW * n_trees + tree] = u32(start),
                                          windows[START_HIGH * n_trees + tree] = u32(start >> 32);
            windows[LEAF_SIZE * n_trees + tree] = u32(end - start);
            low = min(low, read_step(leaves.steps + start).rank),
            high = max(high, read_step(leaves.steps + end - 1).rank);
        }
        low = warp_min(low), high = warp_max(high);
        for (i32 goal = 0; goal < n_goals; ++goal) {
            u32 rank = first_reaching(leaves.steps, windows, n_trees, low, high, goals[goal]);
            if (lane_id() == 0) ranks[row * n_goals + goal] = rank;
        }
    }
}

// A thread owns a row, and adds to its Standing (gpuforest/engines/interface.py).
extern "C" __global__ void add_heights(Visited visits, Distributions leaves, const i32* ranks,
                                       i64* sums, i32* gaps, i32 first_third) {
    i64 row = thread_in_grid(), under = 0, at = 0, n_trees = 0;
    if (row >= visits.n_rows) return;
    u32 rank = ranks[row];
    i32 own[4] = {gaps[4 * row], gaps[4 * row + 1], gaps[4 * row + 2], gaps[4 * row + 3]};
    for (i32 tree = 0; tree < visits.n_trees; ++tree) {
        i64 leaf = leaf_of(visits, tree, row);
        if (leaf < 0) continue;
        const Step* steps = leaves.steps + leaves.start[leaf];
        u32 n_steps = leaves.start[leaf + 1] - leaves.start[leaf];
        Cut cut = cut_at(steps, n_steps, 0, rank);
        u32 n_under = cut.n_below - (cut.n_below && cut.below == rank);
        under += n_under ? read_step(steps + n_under - 1).height : 0, at += cut.height, ++n_trees;
        i32 below = read_step(steps).rank - rank,
            above = rank - read_step(steps + n_steps - 1).rank;
        own[0] = min(own[0], below), own[1] = min(own[1], above);
        if (tree % 3 == first_third) own[2] = min(own[2], below), own[3] = min(own[3], above);
    }
    for (i32 i = 0; i < 4; ++i) gaps[4 * row + i] = own[i];
    sums[3 * row] += under, sums[3 * row + 1] += at, sums[3 * row + 2] += n_trees;
}

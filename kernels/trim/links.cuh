// Finished trees as levels of splits. A block owns a tree, and goes through it level by level.
// Nodes are numbered as in gpuforest/engines/trim/nodes.py: all splits, and then all leaves.

#include "common/base.cuh"

struct Links {
    const i64* split_start;
    i64* root;
    i64* left;
    i64* right;
    i32* tree;
    // A tree has these two from its first split on.
    i32* by_level;    // its splits, level after level
    i32* level_ends;  // in that list
    i32* n_levels;    // by tree
    i64 n_splits;
};

INLINE i64 first_split(const Links& links) { return links.split_start[blockIdx.x]; }
INLINE i64 end_split(const Links& links) { return links.split_start[blockIdx.x + 1]; }

// Call visit(split) for each split of the block's tree: parents first, or children first.
template <bool UPWARD, class Visit>
INLINE void sweep(const Links& links, Visit visit) {
    i64 first = first_split(links);
    for (i32 step = 0, n = links.n_levels[blockIdx.x]; step < n; ++step) {
        i32 level = UPWARD ? n - 1 - step : step, end = links.level_ends[first + level];
        i32 begin = level ? links.level_ends[first + level - 1] : 0;
        for (i32 i = begin + threadIdx.x; i < end; i += blockDim.x)
            visit(links.by_level[first + i]);
        __syncthreads();
    }
}

// The same in no order.
template <class Visit>
INLINE void for_splits(const Links& links, Visit visit) {
    for (i64 i = first_split(links) + threadIdx.x; i < end_split(links); i += blockDim.x) visit(i);
    __syncthreads();
}

INLINE u64 block_max(u64 x) { return warp_max(of_warps(warp_max(x))); }
INLINE u64 block_sum(u64 x) { return warp_sum(of_warps(warp_sum(x))); }

INLINE f64 blend(f64 a, f64 b, f64 share_a, f64 share_b) {
    return a == b ? a : a * share_a + b * share_b;
}

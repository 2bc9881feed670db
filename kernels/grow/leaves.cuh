// How an objective's kernels read the leaves, to summarise them in 64-bit fixed point. A warp owns
// `per_warp` leaves: each lane does its own if that is short, and the whole warp then does the long
// ones.
//
// Macros: REAL_WEIGHTS.

#include "common/model.cuh"
#include "grow/job.cuh"

constexpr i32 SHORT_LEAF = 32;

struct Leaves {
    const u32* starts;  // in job.entries
    const i64* split_start;
    const Split* splits;
    i32* rows;
    f64* weight;
    i32 n_leaves;
    i32 n_trees;
    i32 per_warp;
};

// One leaf, as read by one lane or by a whole warp.
template <bool WHOLE_WARP>
struct Leaf {
    i32 number;
    u32 start;
    i32 n_rows;
    i32 tree;

    template <class Visit>
    INLINE void for_entries(const Job& job, Visit visit) const {
#pragma unroll 4
        for (i32 i = WHOLE_WARP ? lane_id() : 0; i < n_rows; i += WHOLE_WARP ? 32 : 1) {
            Entry entry = entry_at(job, start + i);
            visit(entry, weight_of(job, tree, entry));
        }
    }
    template <class T>
    INLINE T most(T x) const {
        return WHOLE_WARP ? warp_max(x) : x;
    }
    INLINE u64 sum(u64 x) const { return WHOLE_WARP ? warp_sum(x) : x; }
    INLINE bool writes() const { return !WHOLE_WARP || lane_id() == 0; }
    INLINE f64 unit(u64 heaviest) const {
        return power_of_two(61 - bit_length(n_rows) - expo(from_bits(most(heaviest))));
    }
};

INLINE u64 fixed_weight(f64 scaled) { return max(__double2ull_rn(scaled), 1ull); }

INLINE i32 tree_of_leaf(const Leaves& leaves, i32 leaf) {
    i32 low = 0, high = leaves.n_trees - 1;
    while (low < high) {
        i32 middle = high - (high - low) / 2;
        if (leaves.split_start[middle] + middle <= leaf) low = middle;
        else high = middle - 1;
    }
    return low;
}

template <class Wanted, class Summarise>
INLINE void for_leaves(const Job& job, const Leaves& leaves, Wanted wanted, Summarise summarise) {
    i64 number = thread_in_grid() / 32 * leaves.per_warp + lane_id();
    Leaf<false> own = {i32(number), 0, 0, 0};
    if (lane_id() < leaves.per_warp && number < leaves.n_leaves && wanted(own.number)) {
        own.start = leaves.starts[number];
        u32 end = number + 1 < leaves.n_leaves ? in_first_half(job, leaves.starts[number + 1])
                                               : job.n_entries;
        own.n_rows = end - in_first_half(job, own.start);
        if (REAL_WEIGHTS) own.tree = tree_of_leaf(leaves, number);
        if (own.n_rows <= SHORT_LEAF) summarise(own);
    }
    for (u32 lanes = __ballot_sync(ALL_LANES, own.n_rows > SHORT_LEAF); lanes; lanes &= lanes - 1) {
        auto from_owner = [&](auto x) { return __shfl_sync(ALL_LANES, x, __ffs(lanes) - 1); };
        summarise(Leaf<true>{from_owner(own.number), from_owner(own.start), from_owner(own.n_rows),
                             from_owner(own.tree)});
    }
}

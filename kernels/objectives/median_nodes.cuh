// The weighted medians of all finished nodes, leaves and splits alike, and their absolute errors.
// A lane owns a short node, a warp a longer one, and a block a large one.

#include "objectives/amounts.cuh"
#include "objectives/mean_leaves.cuh"

constexpr i32 LARGE_NODE = 1024, NODE_THREADS = 256;
constexpr i32 LEAF_ERROR = 0, SPLIT_ERROR = 1, SPLIT_MEDIANS = 2;  // see model/forest.py

// A node as read by a whole block.
struct LargeNode : Leaf<true> {
    template <class Visit>
    INLINE void for_entries(const Job& job, Visit visit) const {
#pragma unroll 4
        for (i32 i = threadIdx.x; i < n_rows; i += NODE_THREADS) {
            Entry entry = entry_at(job, start + i);
            visit(entry, weight_of(job, tree, entry));
        }
    }
    INLINE u64 most(u64 x) const { return warp_max(of_warps(warp_max(x))); }
    INLINE u64 sum(u64 x) const { return warp_sum(of_warps(warp_sum(x))); }
    INLINE bool writes() const { return threadIdx.x == 0; }
};

// Bisect between bounds on some numbers. for_numbers(visit) calls visit(number, whole weight) for
// this thread's share of them, and `threads` joins the shares.
template <class Threads, class ForNumbers>
INLINE f64 find_median(const Threads& threads, ForNumbers for_numbers, f64 lowest, f64 highest,
                       u64 total) {
    u64 low = to_key(lowest), high = to_key(highest);
    while (low < high) {
        u64 guess = to_key(from_key(low) * 0.5 + from_key(high) * 0.5);
        if (guess >= high) guess = low;
        u64 weight = 0, under = low, not_over = ~high;
        for_numbers([&](f64 number, u64 own) {
            u64 key = to_key(number);
            if (key <= guess) weight += own, under = max(under, key);
            else not_over = max(not_over, ~key);
        });
        i64 excess = 2 * threads.sum(weight) - total;
        if (excess >= 0) high = threads.most(under);
        if (excess <= 0) low = ~threads.most(not_over);
        if (excess == 0) return from_key(high) * 0.5 + from_key(low) * 0.5;
    }
    return from_key(low);
}

// Write the node's medians and its mean absolute error about them, and return its weight.
template <class Rows>
INLINE f64 summarise_medians(const Job& job, const Rows& rows, f64* medians, f64* error) {
    u64 heaviest = 0;
    rows.for_entries(job, [&](const Entry&, f64 w) { heaviest = max(heaviest, to_bits(w)); });
    f64 unit = rows.unit(rows.most(heaviest)), errors = 0;
    u64 total = 0;
    for (i32 output = 0; output < n_outputs(job); ++output) {
        auto for_targets = [&](auto visit) {
            rows.for_entries(job, [&](const Entry& entry, f64 w) {
                visit(leaf_target(job, entry, output), fixed_weight(w * unit));
            });
        };
        Extremes seen;
        u64 weight = 0, distance = 0;
        for_targets([&](f64 y, u64 own) { seen.take(y), weight += own; });
        total = rows.sum(weight);
        f64 low = from_key(~rows.most(seen.not_low)), high = from_key(rows.most(seen.high));
        f64 median = find_median(rows, for_targets, low, high, total), range = high - low;
        if (rows.writes()) medians[output] = median;
        if (range == 0) continue;
        rows.for_entries(job, [&](const Entry& entry, f64 w) {
            f64 fraction = fabs(leaf_target(job, entry, output) - median) / range;
            distance += __double2ull_rn(w * unit * fraction);
        });
        errors += range * (f64(rows.sum(distance)) / f64(total));
    }
    if (rows.writes()) *error = errors / n_outputs(job);
    return f64(total) / unit;
}

// A split's rows then lie side by side. The places in the first half are no longer in use.
template <bool WHOLE_WARP>
INLINE void move_to_first_half(const Job& job, const Leaf<WHOLE_WARP>& leaf) {
    for (i32 i = WHOLE_WARP ? lane_id() : 0; i < leaf.n_rows; i += WHOLE_WARP ? 32 : 1)
        job.entries[leaf.start - job.n_entries + i] = entry_at(job, leaf.start + i);
}

extern "C" __global__ void __launch_bounds__(256) join_leaves(Job job, Leaves leaves) {
    for_leaves(
        job, leaves, [&](i32 leaf) { return leaves.starts[leaf] >= job.n_entries; },
        [&](const auto& leaf) { move_to_first_half(job, leaf); });
}

// The leaf with this number, or the split of the same number in its tree. The last has no rows.
INLINE Leaf<false> node_at(const Job& job, const Leaves& leaves, i32 number, bool is_split) {
    i32 tree = tree_of_leaf(leaves, number), first = number, n_leaves = 1;
    if (is_split) {
        i64 split = leaves.split_start[tree], wanted = number - tree;
        if (wanted == leaves.split_start[tree + 1]) return {number, 0, 0, tree};
        first = split + tree, n_leaves = leaves.split_start[tree + 1] - split + 1;
        while (split < wanted) {
            i32 on_left = leaves.splits[split].left_splits + 1;
            if (wanted < split + on_left) split += 1, n_leaves = on_left;
            else split += on_left, first += on_left, n_leaves -= on_left;
        }
    }
    auto start_of = [&](i32 leaf) {
        return leaf < leaves.n_leaves ? in_first_half(job, leaves.starts[leaf]) : job.n_entries;
    };
    return {number, start_of(first), i32(start_of(first + n_leaves) - start_of(first)), tree};
}

// After join_leaves. `table` is Forest.leaf_deviation, zeroed.
extern "C" __global__ void __launch_bounds__(NODE_THREADS)
    find_medians(Job job, Leaves leaves, f64* medians, f64* table) {
    __shared__ Leaf<true> nodes[NODE_THREADS];
    i64 number = thread_in_grid() / 32 * leaves.per_warp + lane_id();
    bool has_node = lane_id() < leaves.per_warp && number < leaves.n_leaves;
#pragma unroll 1
    for (i32 is_split = 0; is_split < 2; ++is_split) {
        auto summarise = [&](const auto& node) {
            f64* row = table + (i64)node.number * (SPLIT_MEDIANS + n_outputs(job));
            f64* own = is_split ? row + SPLIT_MEDIANS : medians + (i64)node.number * n_outputs(job);
            f64 weight =
                summarise_medians(job, node, own, row + (is_split ? SPLIT_ERROR : LEAF_ERROR));
            if (is_split || !node.writes()) return;
            leaves.rows[node.number] = node.n_rows, leaves.weight[node.number] = weight;
        };
        Leaf<false> own = has_node ? node_at(job, leaves, number, is_split) : Leaf<false>{};
        __syncthreads();
        nodes[threadIdx.x] = {own.number, own.start, own.n_rows, own.tree};
        __syncthreads();
        if (own.n_rows > 0 && own.n_rows <= SHORT_LEAF) summarise(own);
        for (i32 i = 32 * warp_id(); i < 32 * warp_id() + leaves.per_warp; ++i)
            if (nodes[i].n_rows > SHORT_LEAF && nodes[i].n_rows <= LARGE_NODE) summarise(nodes[i]);
        for (i32 i = 0; i < NODE_THREADS; ++i)
            if (nodes[i].n_rows > LARGE_NODE) summarise(LargeNode{nodes[i]});
    }
}

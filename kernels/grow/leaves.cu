// Summarising the leaves in 64-bit fixed point. A warp owns `per_warp` leaves: each lane does
// its own if that is short, and the whole warp then does the long ones.
//
// Macros: CRITERION, REAL_WEIGHTS.

#include "grow/job.cuh"

constexpr i32 SHORT_LEAF = 32;
constexpr i32 MIXED_SHIFT = 33;  // a leaf's size is (1 if mixed) << MIXED_SHIFT | its entries

struct Leaves {
    const u32* starts;  // in job.entries
    const i64* split_start;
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

struct Moments {
    f64 weight;
    f64 mean;
    f64 impurity;
};

template <class Leaf>
INLINE Moments summarise_output(const Job& job, const Leaf& leaf, i32 output) {
    u64 heaviest = 0, high_key = 0, not_low_key = 0, weight = 0, first = 0, second = 0;
    leaf.for_entries(job, [&](const Entry& entry, f64 w) {
        u64 key = to_key(target_of(job, entry, output));
        heaviest = max(heaviest, to_bits(w)), high_key = max(high_key, key),
        not_low_key = max(not_low_key, ~key);
    });
    f64 unit = leaf.unit(heaviest), high = from_key(leaf.most(high_key)),
        low = from_key(~leaf.most(not_low_key));
    f64 range = high - low;
    leaf.for_entries(job, [&](const Entry& entry, f64 w) {
        weight += fixed_weight(w * unit);
        if (range == 0) return;
        f64 y = target_of(job, entry, output), u = (y - low) / range;
        first += __double2ull_rn(w * unit * u);
        second += __double2ull_rn(w * unit *
                                  (CRITERION == POISSON ? fmax(-xlogx(y / high), 0.0) : u * u));
    });
    f64 total = leaf.sum(weight), m = leaf.sum(first) / total, s = leaf.sum(second) / total;
    if (range == 0) return {total / unit, low, 0.0};
    f64 mean = fmin(low + range * m, high);
    if (CRITERION == POISSON)
        return {total / unit, mean, high * fmax(-s - xlogx(mean / high), 0.0)};
    return {total / unit, mean, (range * range) * fmax(s - m * m, 0.0)};
}

extern "C" __global__ void __launch_bounds__(256)
    average_leaves(Job job, Leaves leaves, f64* means, f32* deviations) {
    for_leaves(
        job, leaves, [](i32) { return true; },
        [&](const auto& leaf) {
            f64 impurity = 0, weight = 0;
            for (i32 output = 0; output < n_outputs(job); ++output) {
                Moments moments = summarise_output(job, leaf, output);
                impurity += moments.impurity, weight = moments.weight;
                if (leaf.writes()) means[(i64)leaf.number * n_outputs(job) + output] = moments.mean;
            }
            if (!leaf.writes()) return;
            f64 deviation = sqrt(impurity / n_outputs(job));
            deviations[leaf.number] = deviation < 0x1p-126 ? 0.0f : f32(deviation);
            leaves.rows[leaf.number] = leaf.n_rows;
            leaves.weight[leaf.number] = weight;
        });
}

// Call visit(label, its fixed-point weight) for the leaf's classes in order. Return their unit.
template <class Leaf, class Visit>
INLINE f64 for_classes(const Job& job, const Leaf& leaf, Visit visit) {
    f64 unit = 1;
    for (i32 output = 0; output < n_outputs(job); ++output) {
        u64 heaviest = 0;
        u32 not_next = 0;
        leaf.for_entries(job, [&](const Entry& entry, f64 w) {
            heaviest = max(heaviest, to_bits(w)),
            not_next = max(not_next, ~label_of(job, entry, output));
        });
        unit = leaf.unit(heaviest);
        while ((not_next = leaf.most(not_next))) {
            u32 label = ~not_next;
            u64 weight = 0;
            not_next = 0;
            leaf.for_entries(job, [&](const Entry& entry, f64 w) {
                u32 own = label_of(job, entry, output);
                if (own == label) weight += fixed_weight(w * unit);
                if (own > label) not_next = max(not_next, ~own);
            });
            visit(output, label, leaf.sum(weight));
        }
    }
    return unit;
}

// Finishes the pure leaves. A mixed leaf keeps its fixed-point weight in `weight` until
// share_leaves.
extern "C" __global__ void __launch_bounds__(256)
    label_leaves(Job job, Leaves leaves, i32* labels, u64* sizes) {
    for_leaves(
        job, leaves, [](i32) { return true; },
        [&](const auto& leaf) {
            u64 weight = 0, n_classes = 0;
            i32 last = 0;
            f64 unit = for_classes(job, leaf, [&](i32 output, u32 label, u64 class_weight) {
                weight += output == 0 ? class_weight : 0, ++n_classes, last = label;
            });
            if (!leaf.writes()) return;
            bool mixed = n_classes > 1;
            leaves.rows[leaf.number] = leaf.n_rows;
            leaves.weight[leaf.number] = mixed ? f64(weight) : weight / unit;
            labels[leaf.number] = last;
            sizes[leaf.number] = mixed ? 1ull << MIXED_SHIFT | n_classes : 0;
        });
}

// `ends` is the running sum of the sizes.
extern "C" __global__ void __launch_bounds__(256)
    share_leaves(Job job, Leaves leaves, const u64* ends, i32* labels, i64* starts, i32* columns,
                 f64* shares) {
    auto before = [&](i32 number) { return number ? ends[number - 1] : 0; };
    for_leaves(
        job, leaves, [&](i32 number) { return ends[number] != before(number); },
        [&](const auto& leaf) {
            i32 mixed = before(leaf.number) >> MIXED_SHIFT;
            i64 entry = before(leaf.number) & ((1ull << MIXED_SHIFT) - 1);
            f64 total = leaf.writes() ? leaves.weight[leaf.number] : 0.0;
            f64 unit = for_classes(job, leaf, [&](i32, u32 label, u64 class_weight) {
                if (leaf.writes()) columns[entry] = label, shares[entry++] = class_weight / total;
            });
            if (!leaf.writes()) return;
            leaves.weight[leaf.number] = total / unit;
            labels[leaf.number] = ~mixed;
            starts[mixed + 1] = entry;
        });
}

// What the objectives of classification share. A row adds its weight to the channel of its class,
// and a leaf holds the share of each class. The classes of all outputs are numbered in one series.
//
// Macros: CATEGORIES, COUNT_ROWS, FIXED_CHANNELS, MANY_OUTPUTS.

#include "grow/leaves.cuh"
#include "objectives/contract.cuh"

constexpr i32 FIRST_CHANNEL = COUNT_ROWS;          // an output's channels add up to the weight
constexpr bool SPARSE_CHANNELS = !FIXED_CHANNELS;  // with two classes, the target is 0 or 1

INLINE u32 label_of(const Job& job, const Entry& entry, i32 output) {
    return MANY_OUTPUTS ? job.targets[(i64)entry.row * job.n_outputs + output] : u32(entry.target);
}

struct TargetSurvey {
    u32 high = 0;
    u32 not_low = 0;
    u64 pivot = 0;  // a random row in the low half

    INLINE void see(const Job& job, const Node& node, const Entry& entry, i32 output) {
        u32 label = label_of(job, entry, output);
        high = max(high, label), not_low = max(not_low, ~label);
        if (!CATEGORIES) return;
        pivot =
            max(pivot, u64(scramble(derive(node.key, NODE_PIVOT), entry.row)) << 32 | entry.row);
    }
    INLINE void merge_lanes() {
        high = warp_max(high), not_low = warp_max(not_low);
        if (CATEGORIES) pivot = warp_max(pivot);
    }
    template <class Keep>
    INLINE void store(i32 output, Keep keep) const {
        keep(high_word(output), high);
        keep(low_word(output), not_low);
        if (CATEGORIES) keep(PIVOT, pivot);
    }
};

INLINE Scales target_scales(const Job& job, const u64* survey) {
    Scales scales = {survey, 1.0, 1.0, 0.0, true};
    for (i32 output = 0; output < n_outputs(job); ++output)
        scales.pure &= u32(survey[high_word(output)]) == u32(~survey[low_word(output)]);
    return scales;
}

INLINE u32 whole_target(const Job& job, const Scales&, const Entry& entry, i32 output) {
    return label_of(job, entry, output);
}

template <class Add>
INLINE void add_weight(Sum, Add) {}

template <class Add>
INLINE void add_target(Sum weight, i32, u32 target, Add add) {
    add(FIRST_CHANNEL + i32(target), weight);
}

template <class SumOf>
INLINE Side side_of(const Job& job, i32 n_channels, SumOf sum_of) {
    Side side;
    if (COUNT_ROWS) side.rows = sum_of(ROWS_PLANE);
    decltype(+sum_of(0)) narrow = 0;  // one output's sums fit a cell
    u64 weight = 0;
    for (i32 channel = 0; channel < n_channels; ++channel) {
        auto sum = sum_of(FIRST_CHANNEL + channel);
        weight += sum, narrow += sum;
        add_channel(job, side, sum);
    }
    side.weight = MANY_OUTPUTS ? weight / n_outputs(job) : narrow;
    return side;
}

INLINE void add_totals(const Job& job, Side& side, Sum weight, Sum sum) {
    side.weight = weight;
    add_channel(job, side, weight - sum);
    add_channel(job, side, sum);
}

INLINE f64 mean_of(const Scales&, const Side& side) { return f64(side.last_sum) / side.weight; }

// The class of a random row of the node.
INLINE u32 pivot_channel(const Job& job, const Node& node, const Scales& scales) {
    return job.targets[(i64)u32(scales.survey[PIVOT]) * n_outputs(job) + pivot_output(job, node)];
}

INLINE u32 pivot_amount(const Job& job, const Node& node, const Scales& scales, u32 target) {
    return target == pivot_channel(job, node, scales);
}

INLINE u32 mean_key(f64 sum, f64 weight) { return u32(sum / weight * TOP_KEY); }

// What a leaf holds.

constexpr i32 MIXED_SHIFT = 33;  // a leaf's size is (1 if mixed) << MIXED_SHIFT | its entries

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

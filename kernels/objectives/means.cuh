// What the objectives of regression share. A row adds its weight to one plane and its weighted
// target to the channel of each output, and a leaf holds their means.
//
// Macros: COUNT_ROWS, MANY_OUTPUTS, TOP_TARGET.

#include "grow/leaves.cuh"
#include "objectives/contract.cuh"

// Four more steps that such an objective defines.

// The target that becomes 0, given the node's lowest.
INLINE f64 origin_of(f64 lowest);

// The lowest whole target that y may round to.
INLINE u32 least_whole(f64 y);

// In a leaf whose targets reach from high - range to high, y lies at the fraction u of that range.
// Its term is between 0 and 1. The impurity follows from the means of the terms, of u and of y.
INLINE f64 impurity_term(f64 y, f64 u, f64 high);
INLINE f64 impurity_of(f64 mean_term, f64 mean_u, f64 mean, f64 range, f64 high);

constexpr i32 WEIGHT_PLANE = COUNT_ROWS, FIRST_CHANNEL = WEIGHT_PLANE + 1;
constexpr bool SPARSE_CHANNELS = false;

INLINE f64 target_of(const Job& job, const Entry& entry, i32 output) {
    return MANY_OUTPUTS ? job.targets[(i64)entry.row * job.n_outputs + output] : f64(entry.target);
}

struct TargetSurvey {
    u64 high = 0;
    u64 not_low = 0;

    INLINE void see(const Job& job, const Node&, const Entry& entry, i32 output) {
        u64 key = to_key(target_of(job, entry, output));
        high = max(high, key), not_low = max(not_low, ~key);
    }
    INLINE void merge_lanes() { high = warp_max(high), not_low = warp_max(not_low); }
    template <class Keep>
    INLINE void store(i32 output, Keep keep) const {
        keep(high_word(output), high);
        keep(low_word(output), not_low);
    }
};

INLINE f64 low_of(const u64* survey, i32 output) {
    return origin_of(from_key(~survey[low_word(output)]));
}

INLINE Scales target_scales(const Job& job, const u64* survey) {
    Scales scales = {survey, 1.0, 1.0, low_of(survey, 0), true};
    f64 range = 1e-300;
    for (i32 output = 0; output < n_outputs(job); ++output) {
        u64 high = survey[high_word(output)];
        scales.pure &= high == ~survey[low_word(output)];
        range = fmax(range, from_key(high) - low_of(survey, output));
    }
    scales.scale = TOP_TARGET / range;
    return scales;
}

INLINE u32 whole_target(const Job& job, const Scales& scales, const Entry& entry, i32 output) {
    f64 y = target_of(job, entry, output);
    f64 low = MANY_OUTPUTS ? low_of(scales.survey, output) : scales.low;
    return max(whole_product(y - low, scales.scale), least_whole(y));
}

template <class Add>
INLINE void add_weight(Sum weight, Add add) {
    add(WEIGHT_PLANE, weight);
}

template <class Add>
INLINE void add_target(Sum weight, i32 output, u32 target, Add add) {
    add(FIRST_CHANNEL + output, weight * target);
}

template <class SumOf>
INLINE Side side_of(const Job& job, i32 n_channels, SumOf sum_of) {
    Side side;
    side.weight = sum_of(WEIGHT_PLANE);
    if (COUNT_ROWS) side.rows = sum_of(ROWS_PLANE);
    for (i32 channel = 0; channel < n_channels; ++channel)
        add_channel(job, side, sum_of(FIRST_CHANNEL + channel));
    return side;
}

INLINE void add_totals(const Job& job, Side& side, Sum weight, Sum sum) {
    side.weight = weight;
    add_channel(job, side, sum);
}

INLINE f64 mean_of(const Scales& scales, const Side& side) {
    return scales.low + f64(side.last_sum) / side.weight / scales.scale;
}

INLINE u32 pivot_channel(const Job& job, const Node& node, const Scales&) {
    return pivot_output(job, node);
}

INLINE u32 pivot_amount(const Job&, const Node&, const Scales&, u32 target) { return target; }

INLINE u32 mean_key(f64 sum, f64 weight) { return u32(sum / weight * 1024); }

// What a leaf holds.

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
        second += __double2ull_rn(w * unit * impurity_term(y, u, high));
    });
    f64 total = leaf.sum(weight), m = leaf.sum(first) / total, s = leaf.sum(second) / total;
    if (range == 0) return {total / unit, low, 0.0};
    f64 mean = fmin(low + range * m, high);
    return {total / unit, mean, impurity_of(s, m, mean, range, high)};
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

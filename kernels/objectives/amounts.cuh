// Histograms of amounts: a row adds its weight to one plane, and its weighted whole target, from 0
// to TOP_TARGET, to the channel of each output. How a target becomes whole is left open.
//
// With MARKS, a whole target may also have the bit MARK, and one more plane counts those that do.
//
// Macros: COUNT_ROWS, EXTRA_TARGETS, MANY_OUTPUTS, MARKS.

#include "objectives/contract.cuh"

constexpr i32 WEIGHT_PLANE = COUNT_ROWS, MARK_PLANE = WEIGHT_PLANE + 1;
constexpr i32 FIRST_CHANNEL = MARK_PLANE + MARKS;
constexpr u32 MARK = 1 << 15;
constexpr bool SPARSE_CHANNELS = false;

// The extra targets follow the outputs.
INLINE f64 stored_target(const Job& job, const Entry& entry, i32 column) {
    return job.targets[(i64)entry.row * (n_outputs(job) + EXTRA_TARGETS) + column];
}

INLINE f64 target_of(const Job& job, const Entry& entry, i32 output) {
    return MANY_OUTPUTS ? stored_target(job, entry, output) : f64(entry.target);
}

// A TargetSurvey that finds the keys of each output's extremes.
struct Extremes {
    u64 high = 0;
    u64 not_low = 0;

    INLINE void take(f64 x) { high = max(high, to_key(x)), not_low = max(not_low, ~to_key(x)); }
    INLINE void see(const Job& job, const Node&, const Entry& entry, i32 output) {
        take(target_of(job, entry, output));
    }
    INLINE void merge_lanes() { high = warp_max(high), not_low = warp_max(not_low); }
    template <class Keep>
    INLINE void store(i32 output, Keep keep) const {
        keep(high_word(output), high);
        keep(low_word(output), not_low);
    }
};

template <class Add>
INLINE void add_weight(Sum weight, Add add) {
    add(WEIGHT_PLANE, weight);
}

template <class Add>
INLINE void add_target(Sum weight, i32 output, u32 target, Add add) {
    if (MARKS) add(MARK_PLANE, weight && target & MARK);
    add(FIRST_CHANNEL + output, weight * (MARKS ? target & ~MARK : target));
}

template <class SumOf>
INLINE Side side_of(const Job& job, i32 n_channels, SumOf sum_of) {
    Side side;
    side.weight = sum_of(WEIGHT_PLANE);
    if (COUNT_ROWS) side.rows = sum_of(ROWS_PLANE);
    if (MARKS) {
        i32 rows = COUNT_ROWS ? side.rows : side.weight, marks = sum_of(MARK_PLANE);
        side.barred = min(marks, rows - marks) < job.min_rows_in_leaf;
    }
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

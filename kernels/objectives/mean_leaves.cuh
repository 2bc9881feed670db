// Leaves that hold the mean of each output.

#include "grow/leaves.cuh"

// Three more steps that an objective with such leaves defines.

// What the row counts as.
INLINE f64 leaf_target(const Job& job, const Entry& entry, i32 output);

// In a leaf whose targets reach from high - range to high, y lies at the fraction u of that range.
// Its term is between 0 and 1. The impurity follows from the means of the terms, of u and of y.
INLINE f64 impurity_term(f64 y, f64 u, f64 high);
INLINE f64 impurity_of(f64 mean_term, f64 mean_u, f64 mean, f64 range, f64 high);

struct Moments {
    f64 weight;
    f64 mean;
    f64 impurity;
};

template <class Leaf>
INLINE Moments summarise_output(const Job& job, const Leaf& leaf, i32 output) {
    u64 heaviest = 0, high_key = 0, not_low_key = 0, weight = 0, first = 0, second = 0;
    leaf.for_entries(job, [&](const Entry& entry, f64 w) {
        u64 key = to_key(leaf_target(job, entry, output));
        heaviest = max(heaviest, to_bits(w)), high_key = max(high_key, key),
        not_low_key = max(not_low_key, ~key);
    });
    f64 unit = leaf.unit(heaviest), high = from_key(leaf.most(high_key)),
        low = from_key(~leaf.most(not_low_key));
    f64 range = high - low;
    leaf.for_entries(job, [&](const Entry& entry, f64 w) {
        weight += fixed_weight(w * unit);
        if (range == 0) return;
        f64 y = leaf_target(job, entry, output), u = (y - low) / range;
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

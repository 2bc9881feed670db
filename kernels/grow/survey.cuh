// The pass over a node's targets and weights that fixes how they become integers.
// A survey is a few words that each hold a maximum, so parts of a node merge in any order.
//
// Macros: CATEGORIES, CRITERION, MANY_OUTPUTS, REAL_WEIGHTS, TOP_TARGET.

#include "grow/job.cuh"

constexpr i32 HEAVIEST = 0, PIVOT = 1;
INLINE i32 high_word(i32 output) { return 2 + 2 * output; }
INLINE i32 low_word(i32 output) { return 3 + 2 * output; }  // complemented
INLINE i32 survey_words(const Job& job) { return high_word(n_outputs(job)); }

// The rows of a node that one warp reads: first, first + step, ..., a lane each.
struct Stride {
    i32 first;
    i32 end;
    i32 step;
};

// Lane 0 calls keep(word, value) for each word that the variant needs.
template <class Keep>
INLINE void survey(const Job& job, const Node& node, Stride rows, Keep keep) {
    for (i32 output = 0; output < n_outputs(job); ++output) {
        u64 high = 0, not_low = 0, heaviest = 0, pivot = 0;
        for (i32 i = rows.first + lane_id(); i < rows.end; i += rows.step) {
            Entry entry = entry_at(job, node.start + i);
            u64 key =
                REGRESSION ? to_key(target_of(job, entry, output)) : label_of(job, entry, output);
            high = max(high, key);
            not_low = max(not_low, REGRESSION ? ~key : u64(~u32(key)));
            if (REAL_WEIGHTS) heaviest = max(heaviest, to_bits(weight_of(job, node.tree, entry)));
            if (CATEGORIES && !REGRESSION)
                pivot = max(pivot, u64(scramble(derive(node.key, NODE_PIVOT), entry.row)) << 32 |
                                       entry.row);
        }
        high = REGRESSION ? warp_max(high) : warp_max(u32(high));
        not_low = REGRESSION ? warp_max(not_low) : warp_max(u32(not_low));
        if (REAL_WEIGHTS) heaviest = warp_max(heaviest);
        if (CATEGORIES && !REGRESSION) pivot = warp_max(pivot);
        if (lane_id() != 0) continue;
        keep(high_word(output), high);
        keep(low_word(output), not_low);
        if (REAL_WEIGHTS) keep(HEAVIEST, heaviest);
        if (CATEGORIES && !REGRESSION) keep(PIVOT, pivot);
    }
}

struct Scales {
    const u64* survey;
    f64 unit;   // of real weights
    f64 scale;  // of targets
    f64 low;    // of output 0
    bool pure;
};

INLINE f64 low_of(const u64* survey, i32 output) {
    return CRITERION == POISSON ? 0.0 : from_key(~survey[low_word(output)]);
}

INLINE Scales scales_of(const Job& job, const Node& node, const u64* survey) {
    Scales scales = {survey, 1.0, 1.0, REGRESSION ? low_of(survey, 0) : 0.0, true};
    f64 range = 1e-300;
    for (i32 output = 0; output < n_outputs(job); ++output) {
        u64 high = survey[high_word(output)], low = ~survey[low_word(output)];
        scales.pure &= REGRESSION ? high == low : u32(high) == u32(low);
        if (REGRESSION) range = fmax(range, from_key(high) - low_of(survey, output));
    }
    if (REGRESSION) scales.scale = TOP_TARGET / range;
    if (REAL_WEIGHTS)
        scales.unit =
            power_of_two(46 - bit_length(node.n_rows) - expo(from_bits(survey[HEAVIEST])));
    return scales;
}

INLINE Sum whole_weight(const Job& job, const Node& node, const Scales& scales,
                        const Entry& entry) {
    if (!REAL_WEIGHTS) return entry.count;
    return max(__double2ull_rn(weight_of(job, node.tree, entry) * scales.unit), 1ull);
}

INLINE u32 whole_target(const Job& job, const Scales& scales, const Entry& entry, i32 output) {
    f64 y = target_of(job, entry, output);
    f64 low = MANY_OUTPUTS ? low_of(scales.survey, output) : scales.low;
    u32 whole = __double2uint_rn((y - low) * scales.scale);
    return CRITERION == POISSON ? max(whole, u32(y > 0)) : whole;
}

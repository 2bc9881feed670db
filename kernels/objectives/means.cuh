// What the objectives of regression share. A row's amount is its target, rescaled to the node's
// range, and a leaf holds their means.
//
// Macros: MANY_OUTPUTS, TOP_TARGET.

#include "objectives/amounts.cuh"
#include "objectives/mean_leaves.cuh"

// Two more steps that such an objective defines.

// The target that becomes 0, given the node's lowest.
INLINE f64 origin_of(f64 lowest);

// The lowest whole target that y may round to.
INLINE u32 least_whole(f64 y);

using TargetSurvey = Extremes;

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

INLINE f64 leaf_target(const Job& job, const Entry& entry, i32 output) {
    return target_of(job, entry, output);
}

// Regression by absolute error. A node clips its targets at a multiple of their median distance
// from their median, and cuts are scored by their variance.
// Twin of engines/cpu/objectives/absolute_error.py.
//
// Macros: MANY_OUTPUTS, TOP_TARGET.

#include "objectives/amounts.cuh"
#include "objectives/median_nodes.cuh"
#include "objectives/squared_error.cuh"

constexpr f64 LEAST_REACH = 2.5, MOST_REACH = 10.0;

using TargetSurvey = Extremes;

// The study moves an output's extremes in to these, and notes its scale.
struct Clips {
    f64 low;
    f64 high;

    INLINE f64 width() const { return fmax(high - low, 1e-300); }
};

INLINE Clips clips_of(const u64* survey, i32 output) {
    return {from_key(~survey[low_word(output)]), from_key(survey[high_word(output)])};
}

// Move an output's clips in from its extremes.
template <class Crew>
INLINE Clips narrow(const Job& job, const Crew& crew, i32 output, Clips clips) {
    auto for_targets = [&](auto visit) {
        crew.for_entries(job, [&](const Entry& entry, u64 weight) {
            visit(target_of(job, entry, output), weight);
        });
    };
    u64 total = 0;
    for_targets([&](f64, u64 weight) { total += weight; });
    total = crew.sum(total);
    f64 median = find_median(crew, for_targets, clips.low, clips.high, total);
    auto for_distances = [&](auto visit) {
        for_targets([&](f64 y, u64 weight) { visit(fabs(y - median), weight); });
    };
    f64 furthest = fmax(clips.high - median, median - clips.low);
    f64 distance = find_median(crew, for_distances, 0.0, furthest, total);
    if (distance == 0) {
        u64 negated = 0;  // the bits of the least distance above 0
        for_distances([&](f64 some, u64) { negated = max(negated, 0 - to_bits(some)); });
        distance = from_bits(0 - crew.most(negated));
    }
    f64 reach = fmin(fmax(sqrt(f64(crew.node.n_rows)) * 0.25, LEAST_REACH), MOST_REACH) * distance;
    return {fmax(clips.low, median - reach), fmin(clips.high, median + reach)};
}

template <class Crew>
INLINE void study(const Job& job, const Crew& crew, u64* survey) {
    f64 widest = 0;
    for (i32 output = 0; output < n_outputs(job); ++output) {
        Clips clips = clips_of(survey, output);
        if (clips.low < clips.high) clips = narrow(job, crew, output, clips);
        widest = fmax(widest, clips.width());
        crew.sync();
        if (crew.rank() != 0) continue;
        survey[low_word(output)] = ~to_key(clips.low);
        survey[high_word(output)] = to_key(clips.high);
    }
    // An output's gains then grow with its width, as those in absolute error do.
    for (i32 output = 0; crew.rank() == 0 && output < n_outputs(job); ++output) {
        f64 boost = MANY_OUTPUTS ? sqrt(widest) / sqrt(clips_of(survey, output).width()) : 1.0;
        survey[note_word(job, output)] = to_bits(TOP_TARGET / widest * boost);
    }
}

INLINE Scales target_scales(const Job& job, const u64* survey) {
    bool pure = true;
    for (i32 output = 0; output < n_outputs(job); ++output)
        pure &= survey[high_word(output)] == ~survey[low_word(output)];
    return {survey, 1.0, from_bits(survey[note_word(job, 0)]), clips_of(survey, 0).low, pure};
}

INLINE u32 whole_target(const Job& job, const Scales& scales, const Entry& entry, i32 output) {
    f64 scale = MANY_OUTPUTS ? from_bits(scales.survey[note_word(job, output)]) : scales.scale;
    auto [low, high] = clips_of(scales.survey, output);
    return whole_product(fmin(fmax(target_of(job, entry, output), low), high) - low, scale);
}

INLINE f64 leaf_target(const Job& job, const Entry& entry, i32 output) {
    return target_of(job, entry, output);
}

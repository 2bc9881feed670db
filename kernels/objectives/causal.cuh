// The differences in a treatment's effect. A node fits a line of the outcome on the treatment. A
// row's label is its pull on that line's slope, and cuts are scored by the labels' variance. Rows
// below the mean treatment are marked. Twin of engines/cpu/objectives/causal.py.
//
// Macros: REAL_WEIGHTS, TOP_TARGET.

#include "objectives/amounts.cuh"
#include "objectives/squared_error.cuh"

// Of a real weight, so that its products with two whole targets can be added.
constexpr i32 DROPPED_BITS = 12 * REAL_WEIGHTS;

// How a number becomes whole.
struct Scaling {
    f64 low;
    f64 scale;

    INLINE u32 whole(f64 x) const { return whole_product(x - low, scale); }
};

INLINE Scaling scaling_of(u64 high, u64 not_low) {
    f64 low = from_key(~not_low);
    return {low, TOP_TARGET / fmax(from_key(high) - low, 1e-300)};
}

// A node's notes.
struct Line {
    u64 high_x;  // the extremes of the treatment, which the survey finds
    u64 not_low_x;
    Scaling y;
    Scaling x;
    f64 mean_y;  // these three of the whole targets
    f64 mean_x;
    f64 slope;
    Scaling label;
    u64 is_pure;
};

INLINE const Line& line_of(const Job& job, const u64* survey) {
    return *(const Line*)(survey + note_word(job, 0));
}

INLINE f64 treatment_of(const Job& job, const Entry& entry) { return stored_target(job, entry, 1); }

struct TargetSurvey {
    Extremes y;
    Extremes x;

    INLINE void see(const Job& job, const Node&, const Entry& entry, i32) {
        y.take(entry.target), x.take(treatment_of(job, entry));
    }
    INLINE void merge_lanes() { y.merge_lanes(), x.merge_lanes(); }
    // The first two notes lie where the extremes of a second output would.
    template <class Keep>
    INLINE void store(i32, Keep keep) const {
        y.store(0, keep), x.store(1, keep);
    }
};

struct Pull {
    f64 label;
    bool is_marked;
};

INLINE Pull pull_of(const Job& job, const Line& line, const Entry& entry) {
    f64 x = to_real(line.x.whole(treatment_of(job, entry))) - line.mean_x;
    return {x * ((to_real(line.y.whole(entry.target)) - line.mean_y) - line.slope * x), x < 0.0};
}

template <class Crew>
INLINE void fit_line(const Job& job, const Crew& crew, Line& line) {
    u64 total = 0, sum_y = 0, sum_x = 0, sum_xy = 0, sum_xx = 0;
    crew.for_entries(job, [&](const Entry& entry, u64 weight) {
        u32 y = line.y.whole(entry.target), x = line.x.whole(treatment_of(job, entry));
        weight = ((weight - 1) >> DROPPED_BITS) + 1;
        total += weight, sum_y += weight * y, sum_x += weight * x;
        sum_xy += weight * (x * y), sum_xx += weight * (x * x);
    });
    f64 whole = crew.sum(total), all_x = crew.sum(sum_x);
    line.mean_y = f64(crew.sum(sum_y)) / whole, line.mean_x = all_x / whole;
    f64 spread_x = fmax(f64(crew.sum(sum_xx)) - all_x * line.mean_x, 1.0);
    line.slope = (f64(crew.sum(sum_xy)) - all_x * line.mean_y) / spread_x;
}

template <class Crew>
INLINE void study(const Job& job, const Crew& crew, u64* survey) {
    Line& notes = *(Line*)(survey + note_word(job, 0));
    Line line = {notes.high_x, notes.not_low_x};
    line.y = scaling_of(survey[high_word(0)], survey[low_word(0)]);
    line.x = scaling_of(line.high_x, line.not_low_x);
    fit_line(job, crew, line);
    Extremes labels;
    u64 marks = 0;
    crew.for_entries(job, [&](const Entry& entry, u64) {
        Pull pull = pull_of(job, line, entry);
        labels.take(pull.label), marks += pull.is_marked;
    });
    u64 high = crew.most(labels.high), not_low = crew.most(labels.not_low);
    i32 n_marks = crew.sum(marks), fewer = min(n_marks, crew.node.n_rows - n_marks);
    line.label = scaling_of(high, not_low);
    line.is_pure = high == ~not_low || fewer / 2 < job.min_rows_in_leaf;
    crew.sync();
    if (crew.rank() == 0) notes = line;
}

INLINE Scales target_scales(const Job& job, const u64* survey) {
    const Line& line = line_of(job, survey);
    return {survey, 1.0, line.label.scale, line.label.low, line.is_pure != 0};
}

INLINE u32 whole_target(const Job& job, const Scales& scales, const Entry& entry, i32) {
    const Line& line = line_of(job, scales.survey);
    Pull pull = pull_of(job, line, entry);
    return line.label.whole(pull.label) | (pull.is_marked ? MARK : 0);
}

INLINE f64 leaf_target(const Job&, const Entry& entry, i32) { return entry.target; }

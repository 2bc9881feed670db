// Survival by log-rank scores: a row's event, less the node's cumulative hazard at the row's time.
// Twin of engines/cpu/objectives/logrank.py.
//
// Macros: TOP_TARGET.

#include "objectives/amounts.cuh"
#include "objectives/squared_error.cuh"

constexpr i32 TIME_BINS = 32;  // one for each lane
constexpr u32 ONE_EVENT = 1 << 16;
constexpr i32 STRETCH_BITS = 17;

// The notes. A stretch of 0 marks a pure node. SCORES is a u32 for each bin: the whole target of
// an event there, and above it that of a censored row.
enum Note { MULTIPLIER, STRETCH, SCORES };

// 2 * rank + 1 if censored. The rank counts the times of events up to the row's own.
INLINE u32 time_code(const Entry& entry) { return u32(to_bits(entry.target)); }

// The ranks of the node's first and last events. A last rank of 0 means that it has none.
struct TargetSurvey {
    u32 last = 0;
    u32 not_first = 0;

    INLINE void see(const Job&, const Node&, const Entry& entry, i32) {
        u32 code = time_code(entry);
        if (code % 2 == 0) last = max(last, code / 2), not_first = max(not_first, ~(code / 2));
    }
    INLINE void merge_lanes() { last = warp_max(last), not_first = warp_max(not_first); }
    template <class Keep>
    INLINE void store(i32 output, Keep keep) const {
        keep(high_word(output), last);
        keep(low_word(output), not_first);
    }
};

// Bin 0 holds the rows that left before the first event.
struct TimeGrid {
    u32 first;
    u32 last;
    u32 multiplier;

    INLINE u32 bin_of(u32 code) const {
        u32 rank = min(code / 2, last);
        return rank < first ? 0 : 1 + __umulhi((rank - first) << 1, multiplier);
    }
};

// One warp turns the weights of events and censored rows into notes. Lane 0 owns the latest bin.
INLINE void note_scores(const Job& job, const Sum* cells, u64* survey) {
    i32 bin = TIME_BINS - 1 - lane_id();
    Sum events = cells[2 * bin], at_risk = warp_scan(events + cells[2 * bin + 1]);
    u32 hazard = events ? u32(to_real(events) / to_real(at_risk) * ONE_EVENT) : 0;
    u32 from_here = warp_scan(hazard), total = __shfl_sync(ALL_LANES, from_here, 31);
    u32 stretch = (u32(TOP_TARGET) << STRETCH_BITS) / (total + ONE_EVENT);
    u32 censored = (from_here - hazard) * stretch, event = censored + ONE_EVENT * stretch;
    u32* scores = (u32*)(survey + note_word(job, SCORES));
    scores[bin] = censored >> STRETCH_BITS << 16 | event >> STRETCH_BITS;
    if (bin == 1) survey[note_word(job, STRETCH)] = events < at_risk ? stretch : 0;
}

template <class Crew>
INLINE void study(const Job& job, const Crew& crew, u64* survey) {
    TimeGrid grid = {~u32(survey[low_word(0)]), u32(survey[high_word(0)]), 0};
    if (grid.last == 0) {
        if (crew.rank() == 0) survey[note_word(job, STRETCH)] = 0;
        return;
    }
    grid.multiplier = fraction_of(TIME_BINS - 1, max(grid.last - grid.first + 1, TIME_BINS - 1u));
    Sum* cells = (Sum*)crew.room;
    for (i32 i = crew.rank(); i < 2 * TIME_BINS; i += crew.size()) cells[i] = 0;
    crew.sync();
    crew.for_entries(job, [&](const Entry& entry, Sum weight) {
        u32 code = time_code(entry);
        atomicAdd(cells + 2 * grid.bin_of(code) + code % 2, weight);
    });
    crew.sync();
    if (crew.rank() == 0) survey[note_word(job, MULTIPLIER)] = grid.multiplier;
    if (crew.rank() < 32) note_scores(job, cells, survey);
}

INLINE Scales target_scales(const Job& job, const u64* survey) {
    u64 stretch = survey[note_word(job, STRETCH)];
    return {survey, 1.0, to_real(stretch) * (f64(ONE_EVENT) / (1 << STRETCH_BITS)), 0.0, !stretch};
}

INLINE u32 whole_target(const Job& job, const Scales& scales, const Entry& entry, i32) {
    const u64* survey = scales.survey;
    TimeGrid grid = {~u32(survey[low_word(0)]), u32(survey[high_word(0)]),
                     u32(survey[note_word(job, MULTIPLIER)])};
    u32 code = time_code(entry);
    u32 both = ((const u32*)(survey + note_word(job, SCORES)))[grid.bin_of(code)];
    return code % 2 ? both >> 16 : both & 0xFFFF;
}

// Until the leaves get their hazards, they hold the mean of the root's scores, by which to prune.
INLINE f64 leaf_target(const Job&, const Entry& entry, i32) { return entry.target; }

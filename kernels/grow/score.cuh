// The limits on a cut that hold for every objective, and choosing among cuts.
//
// Macros: COUNT_ROWS, MONOTONIC.

#include "grow/histogram.cuh"

INLINE i32 fewest_rows(const Job& job, const Node& node) {
    return max(job.min_rows_in_leaf, i32(__umulhi(node.n_rows, job.min_share)));
}

// Rows go uncounted only if one is enough, or if each weighs 1.
INLINE u64 least_weight(const Job& job, const Node& node, const Scales& scales) {
    u64 by_rows = COUNT_ROWS ? 0 : fewest_rows(job, node);
    if (!to_bits(job.min_weight_fraction)) return by_rows;
    f64 by_fraction = job.min_weight_fraction * job.root_weight[node.tree] * scales.unit;
    return max(__double2ull_ru(by_fraction), by_rows);
}

INLINE bool may_be_leaf(const Job& job, const Node& node, const Side& side, u64 least_weight) {
    return (!COUNT_ROWS || side.rows >= fewest_rows(job, node)) && side.weight >= least_weight &&
           !side.barred;
}

INLINE bool keeps_order(const Job& job, const Node& node, const Scales& scales, i32 column,
                        const Side& left, const Side& right) {
    if (!MONOTONIC || job.monotonic[column] == 0) return true;
    f64 lesser = mean_of(scales, job.monotonic[column] > 0 ? left : right);
    f64 greater = mean_of(scales, job.monotonic[column] > 0 ? right : left);
    return node.floor <= lesser && lesser <= greater && greater <= node.ceiling;
}

// A candidate's merit is to_key(its score), or one of these.
constexpr u64 NO_CUT = 0, NOT_ALLOWED = 1;

INLINE u64 merit_of(const Job& job, const Node& node, const Scales& scales, u64 least_weight,
                    i32 column, const Side& left, const Side& right) {
    if (left.weight == 0 || right.weight == 0) return NO_CUT;
    bool allowed = may_be_leaf(job, node, left, least_weight) &&
                   may_be_leaf(job, node, right, least_weight) &&
                   keeps_order(job, node, scales, column, left, right);
    return allowed ? to_key(score_cut(job, left, right)) : NOT_ALLOWED;
}

INLINE f64 gain_of(const Job& job, const Node& node, const Scales& scales, u64 merit,
                   const Side& whole) {
    f64 gain = unscale_gain(scales, from_key(merit) - score_side(job, whole));
    return gain / scales.unit / (n_outputs(job) * job.root_weight[node.tree]);
}

struct Candidate {
    u64 merit;
    u32 priority;  // scramble(node, column)
    i32 cut;
};

// A total order, so any reduction order picks the same winner.
INLINE bool beats(const Candidate& a, const Candidate& b) {
    if (a.merit != b.merit) return a.merit > b.merit;
    return a.priority != b.priority ? a.priority < b.priority : a.cut < b.cut;
}

// The lane whose candidate beats the others.
INLINE i32 best_lane(const Candidate& own) {
    bool leads = own.merit == warp_max(own.merit);
    u64 order = leads ? u64(own.priority) << 32 | u32(own.cut) : ~0ull;
    return __ffs(__ballot_sync(ALL_LANES, order == warp_min(order))) - 1;
}

// True in one thread of the team: the one whose candidate beats the others.
INLINE bool elect(const Team<false>&, const Candidate& own) { return best_lane(own) == lane_id(); }

INLINE bool elect(const Team<true>& team, const Candidate& own) {
    __shared__ Candidate finalists[32];
    bool is_finalist = best_lane(own) == lane_id();
    if (is_finalist) finalists[warp_id()] = own;
    __syncthreads();
    return best_lane(finalists[min(lane_id(), team.warps() - 1)]) == warp_id() && is_finalist;
}

// The best cut so far, with all that splitting on it takes. Zeroed memory is no cut.
struct Choice {
    Candidate candidate;
    Window window;
    f64 middle;  // the monotonic bound between the children
    f64 gain;    // in impurity, if job.min_decrease is not 0
    i32 tile;
    u16 tile_draws;
    u16 draw;
    i32 decreases_enough;
    i32 run_goes_on;
    u32 level_set[8];
};

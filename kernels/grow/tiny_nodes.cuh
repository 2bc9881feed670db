// Searching a node of a few rows with no histogram. The warp splits into groups, one per draw,
// with a lane per row. Each lane scores the cut just past its own row's bucket.
//
// Macros: CATEGORIES, MANY_OUTPUTS, MISSING, MONOTONIC, ORDERS, RANDOM_CUTS.

#include "grow/levels.cuh"
#include "grow/score.cuh"

// A lane's place. The lanes that are left over repeat those of the first group.
struct Seat {
    i32 n_rows;
    i32 n_groups;
    i32 group;
    i32 row;

    INLINE explicit Seat(u32 node_rows)
        : n_rows(node_rows),
          n_groups(32 / node_rows),
          group(lane_id() / node_rows),
          row(lane_id() % node_rows) {
        if (group == n_groups) group = 0;
    }
    template <class T>
    INLINE T from_row(T own, i32 other) const {
        return __shfl_sync(ALL_LANES, own, group * n_rows + other);
    }
    // From a bit per lane to a bit per row.
    INLINE u32 rows_of(u32 lanes) const {
        return lanes >> group * n_rows & ALL_LANES >> (32 - n_rows);
    }
    INLINE u32 rows_where(bool holds) const { return rows_of(__ballot_sync(ALL_LANES, holds)); }
    // The maxima pass round the group as round a ring.
    INLINE u32 highest(u32 x) const {
        for (i32 gap = 1; gap < n_rows; gap *= 2)
            x = max(x, from_row(x, min(u32(row + gap), u32(row + gap - n_rows))));
        return x;
    }
};

// The lane's row in the outputs of one pass, and the node's totals.
struct TinyRow {
    Load load;
    Sum total_weight;
    Sum total_sum;  // if there is one output

    INLINE Sum sum_over(i32 n_rows, u32 amount) const {
        return warp_sum(lane_id() < n_rows ? load.weight * amount : 0);
    }
};

INLINE TinyRow tiny_row(const Job& job, const Node& node, const Scales& scales, const Entry& entry,
                        i32 first) {
    TinyRow own = {load_of(job, node, scales, entry, first, [](u32 target) { return target; })};
    if (SPARSE_CHANNELS) return own;
    own.total_weight = own.sum_over(node.n_rows, 1);
    if (!MANY_OUTPUTS) own.total_sum = own.sum_over(node.n_rows, own.load.target(0));
    return own;
}

struct TinyCut {
    u32 bucket;        // of the lane's row, and the last that goes left
    u32 missing_rows;  // a bit for each that is in no bucket
    bool missing_left;
};

struct Passed {
    Sum weight;
    u32 target;
    bool left;
};

// Fetch another row of the group, in one shuffle unless its weight is wide.
INLINE Passed pass_row(const Seat& seat, const TinyCut& cut, Sum weight, u32 target, i32 other) {
    u32 packed = seat.from_row(cut.bucket << 24 | (WIDE ? 0 : u32(weight)) << 16 | target, other);
    bool left = packed <= (cut.bucket << 24 | 0xFFFFFF);
    return {WIDE ? seat.from_row(weight, other) : packed >> 16 & 0xFF, packed & 0xFFFF,
            MISSING && cut.missing_rows >> other & 1 ? cut.missing_left : left};
}

constexpr i32 ROWS_AT_ONCE = MANY_OUTPUTS ? 1 : 4;  // as the registers allow

// Add the outputs of one pass to both sides, by their sums of weights and weighted targets.
INLINE void add_dense(const Job& job, const Seat& seat, const TinyCut& cut, const TinyRow& own,
                      i32 first, Side& left, Side& right) {
    Sum weight = 0, sums[SWEEP_OUTPUTS] = {};
    i32 rows = 0;
#pragma unroll ROWS_AT_ONCE
    for (i32 i = 0; i < seat.n_rows; ++i) {
        Passed other = pass_row(seat, cut, own.load.weight, own.load.target(0), i);
        Load load = {other.weight,
                     MANY_OUTPUTS ? seat.from_row(own.load.targets, i) : other.target};
        if (!other.left) load.weight = 0;
        rows += other.left, weight += load.weight;
#pragma unroll
        for (i32 k = 0; k < SWEEP_OUTPUTS; ++k) sums[k] += load.weight * load.target(k);
    }
    left.rows = rows, right.rows = seat.n_rows - rows;
    for_swept(job, first, [&](i32 k) {
        add_totals(job, left, weight, sums[k]);
        Sum total = MANY_OUTPUTS ? own.sum_over(seat.n_rows, own.load.target(k)) : own.total_sum;
        add_totals(job, right, own.total_weight - weight, total - sums[k]);
    });
}

// Likewise for the sparse channels of one output, in the order in which a histogram would add them.
INLINE void add_sparse(const Job& job, const Seat& seat, const TinyCut& cut, Sum weight, u32 target,
                       Side& left, Side& right) {
    u32 channel = lane_id() < seat.n_rows ? target : NO_U32;
    Sum left_weight = 0, right_weight = 0;
    left.rows = 0;
    for (u32 next = warp_min(channel); next != NO_U32; next = warp_min(channel)) {
        Sum left_sum = 0, right_sum = 0;
        for (u32 rows = __ballot_sync(ALL_LANES, channel == next); rows; rows &= rows - 1) {
            Passed other = pass_row(seat, cut, weight, target, __ffs(rows) - 1);
            if (other.left) left_sum += other.weight, ++left.rows;
            else right_sum += other.weight;
        }
        if (channel == next) channel = NO_U32;
        add_channel(job, left, left_sum), left_weight += left_sum;
        add_channel(job, right, right_sum), right_weight += right_sum;
    }
    left.weight = left_weight, right.weight = right_weight;
    right.rows = seat.n_rows - left.rows;
}

// Add all outputs. If one pass serves them, `own` stays as it is from draw to draw.
INLINE void add_outputs(const Job& job, const Node& node, const Scales& scales, const Seat& seat,
                        const TinyCut& cut, const Entry& entry, TinyRow& own, Side& left,
                        Side& right) {
    for (i32 first = 0; first < n_outputs(job); first += SWEEP_OUTPUTS) {
        if (n_outputs(job) > SWEEP_OUTPUTS) own = tiny_row(job, node, scales, entry, first);
        if (!SPARSE_CHANNELS) add_dense(job, seat, cut, own, first, left, right);
        for (i32 k = 0; SPARSE_CHANNELS && k < min(n_outputs(job) - first, SWEEP_OUTPUTS); ++k)
            add_sparse(job, seat, cut, own.load.weight, own.load.target(k), left, right);
    }
}

// A numeric draw's window. That of a random cut takes one load, where window_of has to search.
INLINE Window tiny_window(const Job& job, const Node& node, const Seat& seat, i32 column, u32 code,
                          Range range, bool has_missing) {
    u32 low = 0 - range.not_low, high = range.high;
    Window window = {0.0, column, 0, low, 0, has_missing, 0};
    if (!RANDOM_CUTS) {
        lay_buckets(job, node, high, window);
        return window;
    }
    bool left = false;
    if (code && !is_categorical(job, column)) {
        const f64* values = job.values + job.value_start[column];
        window.threshold =
            random_threshold(chance_of(node, column), values[low - 1], values[high - 1]);
        left = values[code - 1] <= window.threshold;
    }
    window.low = seat.highest(left ? code : 0);
    return window;
}

// The lane's level, as sort_groups would place it.
struct Placing {
    i32 rank;
    i32 n_groups;
};

INLINE Placing place_level(const Job& job, const Node& node, const Scales& scales, const Seat& seat,
                           const Entry& entry, i32 column, u32 code) {
    u32 members = seat.rows_of(__match_any_sync(ALL_LANES, code));
    u32 key = random_key(node, column, code);
    if (!RANDOM_CUTS) {
        u32 target = whole_target(job, scales, entry, pivot_output(job, node));
        u32 amount = pivot_amount(job, node, scales, target);
        Sum own_weight = whole_weight(job, node, scales.unit, entry), weight = 0, sum = 0;
        for (i32 i = 0; i < seat.n_rows; ++i) {
            Passed other = pass_row(seat, {}, own_weight, amount, i);
            if (members >> i & 1) weight += other.weight, sum += other.weight * other.target;
        }
        key = mean_key(sum, weight);
    }
    u32 order = key << 8 | code, leaders = seat.rows_where(seat.row == __ffs(members) - 1);
    Placing placing = {0, __popc(leaders)};
    for (i32 i = 0; i < seat.n_rows; ++i)
        placing.rank += (seat.from_row(order, i) < order) & leaders >> i;
    return placing;
}

// One round of draws. Replaces *choice if it finds a cut. But a level set or a monotonic bound
// takes a histogram: if the winning column needs one, return it instead.
INLINE i32 search_tiny(const Job& job, const Node& node, const Scales& scales, i32 first_draw,
                       Choice* choice) {
    Seat seat(node.n_rows);
    Entry entry = entry_at(job, node.start + seat.row);
    const Code* codes = job.codes + (u64)entry.row * job.row_stride;
    TinyRow own_row = tiny_row(job, node, scales, entry, 0);
    u64 least = least_weight(job, node, scales);

    Candidate best = {NO_CUT, 0, 0};
    Window best_window = {};
    i32 columns = NO_COLUMN, listed = -32;  // of the 32 draws from `listed` on, a lane each
    for (i32 draw = 0; draw < job.max_features; draw += seat.n_groups) {
        if (draw + seat.n_groups > listed + 32)
            listed = draw, columns = drawn_column(job, node, first_draw, draw + lane_id());
        i32 column = __shfl_sync(ALL_LANES, columns, draw - listed + seat.group);
        u32 code = column >= 0 ? codes[table_column(job, column)] : 0;
        if (ORDERS) code = place_of(placer_of(job, node, column), code, entry.row);
        Range range = {seat.highest(0 - code), seat.highest(code), 0};
        // An order that the node is too thin for reads as missing.
        if (is_thin(job, node, column, 0 - range.not_low, range.high)) code = 0, range = {};
        bool categorical = column >= 0 && is_categorical(job, column);
        bool missing = MISSING && code == 0 && !categorical, scores = !missing;
        TinyCut cut = {0, MISSING ? seat.rows_where(missing && column >= 0) : 0, false};
        Window window = tiny_window(job, node, seat, column, code, range, cut.missing_rows);
        cut.bucket = bucket_of(window, code);
        if (CATEGORIES && __any_sync(ALL_LANES, categorical)) {
            Placing placing = place_level(job, node, scales, seat, entry, max(column, 0), code);
            if (categorical) cut.bucket = placing.rank;
            if (categorical && RANDOM_CUTS)
                scores = placing.rank == random_step(node, column, placing.n_groups);
        }
        i32 sides_for_missing = MISSING && __any_sync(ALL_LANES, cut.missing_rows) ? 2 : 1;
#pragma unroll 1
        for (i32 side = 0; side < sides_for_missing; ++side) {
            cut.missing_left = side;
            Side left, right;
            add_outputs(job, node, scales, seat, cut, entry, own_row, left, right);
            Candidate own = {merit_of(job, node, scales, least, column, left, right),
                             scramble(node.key, column), i32(2 * cut.bucket + side)};
            if (scores && beats(own, best)) best = own, best_window = window;
        }
    }
    i32 winner = best_lane(best), column = best_window.column;
    bool again = best.merit > NOT_ALLOWED &&
                 (is_categorical(job, column) || (MONOTONIC && job.monotonic[column]));
    if (lane_id() == winner && !again) {
        choice->candidate = best;
        // Laying them again spares the loop above two registers.
        if (!RANDOM_CUTS) lay_buckets(job, node, best_window.high, best_window);
        choice->window = best_window;
        choice->decreases_enough = true;
        choice->tile = choice->tile_draws = choice->draw = 0;  // no tiny node is staged
    }
    return LONE_SEARCH ? __shfl_sync(ALL_LANES, again ? column : NO_COLUMN, winner) : NO_COLUMN;
}

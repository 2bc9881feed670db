// How a team of threads reads a node, and how a column's codes fall into buckets there.
//
// A team is one warp or one block. It searches a *tile* of up to 32 draws at a time. Each lane
// keeps one draw, so a warp's load takes several columns of a few rows and touches few sectors.
//
// Macros: COARSE_ROWS, FOLD_BITS, LOADS_IN_FLIGHT, MISSING, ORDERS, RANDOM_CUTS, SPARSE_TABLE.

#include "grow/job.cuh"
#include "grow/threshold.cuh"

struct Tier {
    u64* spill;      // the teams' slabs, when they are too big for shared memory
    i32 slab_words;  // a team's survey, channel numbering and histogram
    i32 cells_at;    // where the histogram begins in the slab
    i32 tile_draws;
    i32 n_tiles;
    i32 n_slots;
    i32 lone_slots;  // for a column that is searched alone
    i32 n_planes;    // without the planes in which levels are sorted
};

template <bool WHOLE_BLOCK>
struct Team {
    i32 draws;     // in a tile
    i32 draw;      // this lane's
    i32 lane_row;  // which of a warp's `warp_rows` this lane reads; none if it is past them
    i32 warp_rows;
    i32 strip;  // entries that a warp takes at a time

    INLINE explicit Team(i32 tile_draws)
        : draws(tile_draws),
          draw(lane_id() % tile_draws),
          lane_row(lane_id() / tile_draws),
          warp_rows(32 / tile_draws) {
        i32 rows_in_flight = min(warp_rows * LOADS_IN_FLIGHT, 32);
        strip = 32 / rows_in_flight * rows_in_flight;
    }
    INLINE bool seated() const { return lane_row < warp_rows; }
    INLINE i32 warp() const { return WHOLE_BLOCK ? warp_id() : 0; }
    INLINE i32 warps() const { return WHOLE_BLOCK ? blockDim.x / 32 : 1; }
    // The lanes with the same draw share its work: this one is number rank() of peers().
    INLINE i32 rank() const { return warp() * warp_rows + lane_row; }
    INLINE i32 peers() const { return warps() * warp_rows; }
    INLINE void sync() const {
        if (WHOLE_BLOCK) __syncthreads();
        else __syncwarp();
    }
};

// Rows first..end-1 of a node.
struct Span {
    i32 first;
    i32 end;
};

// How a code of the table becomes a place in one of the tree's orders. Twin of
// engines/cpu/grow/places.py.
struct Placer {
    u32 multiplier = 1;
    u32 mask = NO_U32;  // 0 for an order by mean
    const u8* places = nullptr;
    const u32* row_numbers = nullptr;
    u64 key = 0;
};

// Where a lane finds its codes: in the table, by row, or staged, by position in the node.
struct Source {
    const Code* first;
    u32 stride;
    bool staged;
    Placer placer;
};

constexpr i32 LONE_TILE = -1;

INLINE bool is_staged(const Job& job, const Node& node, i32 tile) {
    return node.n_rows > job.stage_rows && !(LONE_SEARCH && tile == LONE_TILE);
}

// A node's part of job.staged holds (tile, row, draw).
INLINE Code* staged_codes(const Job& job, const Node& node, i32 tile_draws, i32 tile, i32 draw) {
    return job.staged + (i64)in_first_half(job, node.start) * job.staged_draws +
           (i64)tile * tile_draws * node.n_rows + draw;
}

INLINE i32 table_column(const Job& job, i32 column) {
    return is_order(job, column) ? job.orders.orders[column - job.n_columns].column
                                 : max(column, 0);
}

INLINE Placer placer_of(const Job& job, const Node& node, i32 column) {
    if (!is_order(job, column)) return {};
    const Orders& all = job.orders;
    const Order& order = all.orders[column - job.n_columns];
    return {all.multipliers[node.tree * all.n_orders + column - job.n_columns], u32(order.mask),
            all.places + ((node.tree * all.n_places + order.first_place) << FOLD_BITS),
            all.row_numbers, all.keys[node.tree]};
}

INLINE Source table_source(const Job& job, const Node& node, i32 column) {
    return {job.codes + table_column(job, column), job.row_stride, false,
            placer_of(job, node, column)};
}

// Only a block's nodes are large enough to be dense.
template <bool WHOLE_BLOCK>
INLINE Source first_source(const Job& job, const Node& node, const Team<WHOLE_BLOCK>&, i32 column) {
    if (!WHOLE_BLOCK || node.n_rows <= job.dense_rows) return table_source(job, node, column);
    return {job.columns + (i64)table_column(job, column) * job.n_rows, 1, false,
            placer_of(job, node, column)};
}

INLINE Source best_source(const Job& job, const Node& node, i32 column, i32 tile_draws, i32 tile,
                          i32 draw) {
    if (!is_staged(job, node, tile)) return table_source(job, node, column);
    return {staged_codes(job, node, tile_draws, tile, draw), u32(tile_draws), true, {}};
}

INLINE u32 index_in(const Source& source, u32 row, u32 position) {
    return source.staged ? position : row;
}

INLINE u32 place_of(const Placer& placer, u32 code, u32 row) {
    if (placer.mask) return code * placer.multiplier & placer.mask;
    u32 fold = scramble(placer.key, placer.row_numbers[row]) >> (32 - FOLD_BITS);
    return placer.places[code << FOLD_BITS | fold];
}

// In bytes, so that the address is a single multiply-add.
INLINE u32 code_at(const Source& source, u32 index) {
    u32 code = *(const Code*)((const char*)source.first +
                              (u64)index * (source.stride * u32(sizeof(Code))));
    return ORDERS ? place_of(source.placer, code, index) : code;
}

// The code of a row in a column that a node was split on.
INLINE u32 split_code(const Job& job, const Source& source, i32 column, u32 row, u32 position) {
    if (!SPARSE_TABLE) return code_at(source, index_in(source, row, position));
    i64 cell = find_cell(job.sparse.rows, row, table_column(job, column));
    u32 code =
        cell == ABSENT ? job.sparse.zeros[table_column(job, column)] : job.sparse.codes[cell];
    return ORDERS ? place_of(source.placer, code, row) : code;
}

// Call visit(position, code, load, is_own) in every lane, for a row of the span and the lane's
// draw. is_own holds once for each row in an active draw; otherwise the lane repeats a row, which
// keeps branches out of the loop. A lane first reads one entry and turns it into a load, by
// prepare(entry), and the warp then passes those around.
template <class Team, class Prepare, class Visit>
INLINE void sweep(const Job& job, const Node& node, Span span, const Team& team, Source source,
                  bool active, Prepare prepare, Visit visit) {
    auto position_in = [&](i32 base) { return min(base + lane_id(), span.end - 1); };
    i32 base = span.first + team.warp() * team.strip;
    // Unpacking the next entry at once would wait for its load.
    auto next = words_at(job, node.start + position_in(base));
    while (base < span.end) {
        Entry entry = entry_of(next);
        u32 own_index = index_in(source, entry.row, position_in(base));
        auto own_load = prepare(entry);
        i32 count = min(team.strip, span.end - base), owned = active && team.seated() ? count : 0;
        i32 next_base = base + team.warps() * team.strip;
        if (next_base < span.end) next = words_at(job, node.start + position_in(next_base));
#pragma unroll 1
        for (i32 step = 0; step < count; step += LOADS_IN_FLIGHT * team.warp_rows) {
            u32 codes[LOADS_IN_FLIGHT];
            i32 first = step + team.lane_row;
#pragma unroll
            for (i32 k = 0; k < LOADS_IN_FLIGHT; ++k)
                codes[k] =
                    code_at(source, __shfl_sync(ALL_LANES, own_index, first + k * team.warp_rows));
#pragma unroll
            for (i32 k = 0; k < LOADS_IN_FLIGHT; ++k) {
                i32 i = first + k * team.warp_rows;
                visit(base + i, codes[k], own_load.from_lane(i), i < owned);
            }
        }
        base = next_base;
    }
}

struct NoLoad {
    INLINE NoLoad from_lane(i32) const { return {}; }
};

// The range of the lane's column over its warp's share of the span. Stages the codes on the way.
template <class Team>
INLINE Range find_range(const Job& job, const Node& node, Span span, const Team& team, i32 tile,
                        i32 column) {
    Range range = {0, 0, 0};
    bool staged = is_staged(job, node, tile);
    Code* stage = staged ? staged_codes(job, node, team.draws, tile, team.draw) : nullptr;
    sweep(
        job, node, span, team, first_source(job, node, team, column), staged,
        [](const Entry&) { return NoLoad(); },
        [&](u32 position, u32 code, NoLoad, bool stages) {
            range.not_low = max(range.not_low, 0 - code);
            range.high = max(range.high, code);
            if (MISSING) range.has_missing |= code == 0;
            if (stages)
                *(Code*)((char*)stage + (u64)position * (team.draws * u32(sizeof(Code)))) = code;
        });
    // Lanes with the same draw are a multiple of `draws` apart. A lane past the end gets its own
    // value.
    for (i32 gap = team.draws; gap < 32; gap *= 2) {
        range.not_low = max(range.not_low, __shfl_down_sync(ALL_LANES, range.not_low, gap));
        range.high = max(range.high, __shfl_down_sync(ALL_LANES, range.high, gap));
        if (MISSING) range.has_missing |= __shfl_down_sync(ALL_LANES, range.has_missing, gap);
    }
    range.not_low = __shfl_sync(ALL_LANES, range.not_low, team.draw);
    range.high = __shfl_sync(ALL_LANES, range.high, team.draw);
    if (MISSING) range.has_missing = __shfl_sync(ALL_LANES, range.has_missing, team.draw);
    return range;
}

struct Window {
    f64 threshold;  // of a random cut
    i32 column;
    i32 n_slots;  // slot 0 is for missing values and bucket b is slot b + 1; 0 if there is no cut
    u32 low;      // for a random cut, the last code of bucket 0
    u32 multiplier;  // 0 for a random cut
    i32 has_missing;
    i32 categorical;
    u32 high;    // with `n_ends`
    i32 n_ends;  // the extra buckets at each end
};

constexpr u32 ONE_CODE_PER_BUCKET = 1u << 31;

INLINE u32 bucket_of(const Window& window, u32 code) {
    if (RANDOM_CUTS && window.multiplier == 0) return code > window.low;
    i32 shift = __clz(window.multiplier) - window.n_ends & 31, fewest = 32 - window.n_ends;
    i32 near_low = max(__clz(code - window.low >> shift), fewest);
    i32 near_high = max(__clz(window.high - code >> shift), fewest);
    return __umulhi((code - window.low) << 1, window.multiplier) +
           (window.n_ends + near_high - near_low);
}

INLINE u32 slot_of(const Window& window, u32 code) {
    return MISSING && code == 0 ? 0 : bucket_of(window, code) + 1;
}

// Share the buckets between even ones and those that halve towards each end.
INLINE void lay_buckets(const Job& job, const Node& node, u32 high, Window& window) {
    i32 buckets = node.n_rows <= COARSE_ROWS ? job.coarse_buckets : job.fine_buckets;
    i32 reach = bit_length(high - window.low);
    if (job.min_rows_in_leaf > 1)
        reach = min(reach, bit_length(node.n_rows) - bit_length(job.min_rows_in_leaf));
    window.high = high;
    window.n_ends = min(max(reach - bit_length(buckets - 1), 0), buckets >> 2);
    u32 even = buckets - 2 * window.n_ends;
    window.multiplier = fraction_of(even, max(high - window.low + 1, even));
}

INLINE void draw_random_cut(const Job& job, const Node& node, u32 high, Window& window) {
    const f64* values = job.values + job.value_start[window.column];
    window.threshold =
        random_threshold(chance_of(node, window.column), values[window.low - 1], values[high - 1]);
    while (window.low < high) {
        u32 middle = high - (high - window.low) / 2;
        if (values[middle - 1] <= window.threshold) window.low = middle;
        else high = middle - 1;
    }
}

INLINE Window window_of(const Job& job, const Node& node, bool seated, i32 column, Range range) {
    Window window = {0.0, column, 0, 0 - range.not_low, 0, MISSING && range.has_missing, 0};
    if (!seated || column < 0 || range.high == 0 ||
        (window.low == range.high && !window.has_missing) ||
        is_thin(job, node, column, window.low, range.high))
        return window;
    window.categorical = is_categorical(job, column);
    if (window.categorical) window.low = 1, window.multiplier = ONE_CODE_PER_BUCKET;
    else if (RANDOM_CUTS) draw_random_cut(job, node, range.high, window);
    else lay_buckets(job, node, range.high, window);
    window.n_slots = bucket_of(window, range.high) + 2;
    return window;
}

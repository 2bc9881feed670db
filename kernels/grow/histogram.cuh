// A tile's histogram: integer cells by (plane, slot, draw). The draw varies fastest, and the
// number of slots is odd, so filling, summing and scoring all spread over the memory banks.
//
// Macros: CATEGORIES, COUNT_ROWS, FIXED_CHANNELS, MANY_OUTPUTS.

#include "grow/survey.cuh"
#include "grow/window.cuh"

// One draw's part of a histogram.
template <class Cell>
struct Histogram {
    Cell* cells;
    i32 slot_bytes;
    i32 plane_bytes;
    i32 channels;
    const u32* channel_of;  // renumbers sparse channels to those in the node; null for all

    INLINE Cell& at(i32 plane, i32 slot) const {
        return *(Cell*)((char*)cells + plane * plane_bytes + slot * slot_bytes);
    }
    INLINE i32 n_channels() const { return FIXED_CHANNELS ? FIXED_CHANNELS : channels; }
    INLINE i32 n_planes() const { return FIRST_CHANNEL + n_channels(); }
    INLINE u32 channel(u32 number) const {
        return SPARSE_CHANNELS && channel_of ? channel_of[number] : number;
    }
};

template <class Cell>
INLINE Histogram<Cell> histogram_in(Cell* cells, const Job& job, const Tier& tier, i32 draw) {
    i32 slot_bytes = tier.tile_draws * sizeof(Cell);
    return {cells + draw, slot_bytes, tier.n_slots * slot_bytes, job.n_channels, nullptr};
}

INLINE void add_to(u32* cell, u32 amount) { atomicAdd(cell, amount); }

// Shared memory adds only 32 bits natively, so carry by hand.
INLINE void add_to(u64* cell, u64 amount) {
    u32 low = u32(amount), before = atomicAdd((u32*)cell, low);
    u32 high = u32(amount >> 32) + (before + low < before);
    if (high) atomicAdd((u32*)cell + 1, high);
}

// What one row adds to a histogram.
struct Load {
    Sum weight;
    u64 targets;  // the whole target of each output of the sweep

    INLINE Load from_lane(i32 lane) const {
        if (MANY_OUTPUTS)
            return {__shfl_sync(ALL_LANES, weight, lane), __shfl_sync(ALL_LANES, targets, lane)};
        if (WIDE)
            return {__shfl_sync(ALL_LANES, weight, lane),
                    __shfl_sync(ALL_LANES, u32(targets), lane)};
        u32 both = __shfl_sync(ALL_LANES, u32(weight) << 16 | u32(targets), lane);
        return {both >> 16, both & 0xFFFF};
    }
    INLINE u32 target(i32 k) const { return u16(targets >> 16 * k); }
};

// channel(target) renumbers the whole targets of the pass that begins at `first`.
template <class Channel>
INLINE Load load_of(const Job& job, const Node& node, const Scales& scales, const Entry& entry,
                    i32 first, Channel channel) {
    Load load = {whole_weight(job, node, scales.unit, entry), 0};
    for_swept(job, first, [&](i32 k) {
        load.targets |= u64(channel(whole_target(job, scales, entry, first + k))) << 16 * k;
    });
    return load;
}

// Call act(plane, slot) for this lane's share of its draw's cells.
template <class Team, class Act>
INLINE void for_own_cells(const Team& team, i32 n_slots, i32 n_planes, Act act) {
    for (i32 slot = team.rank(); slot < n_slots; slot += team.peers())
        for (i32 plane = 0; plane < n_planes; ++plane) act(plane, slot);
}

// Count the span's rows. The team has synchronised when it returns.
template <class Team>
INLINE void fill_histogram(const Job& job, const Node& node, Span span, const Team& team, i32 tile,
                           const Scales& scales, const Window& window,
                           const Histogram<Sum>& histogram) {
    i32 used_slots =
        team.seated() ? max(window.n_slots, 3) : 0;  // idle lanes add zeros to the first three
    for_own_cells(team, used_slots, histogram.n_planes(),
                  [&](i32 plane, i32 slot) { histogram.at(plane, slot) = 0; });
    team.sync();
    Source source = best_source(job, node, window.column, team.draws, tile, team.draw);
    // With no limit on a leaf's rows, only a categorical draw needs to count them.
    bool counts_rows = COUNT_ROWS && (!CATEGORIES || job.min_rows_in_leaf || window.categorical);
    for (i32 first = 0; first < n_outputs(job); first += SWEEP_OUTPUTS) {
        auto prepare = [&](const Entry& entry) {
            return load_of(job, node, scales, entry, first,
                           [&](u32 target) { return histogram.channel(target); });
        };
        auto add = [&](u32, u32 code, Load load, bool is_own) {
            if (!is_own) load.weight = 0;
            i32 slot = slot_of(window, code);
            auto add_to_slot = [&](i32 plane, Sum amount) {
                add_to(&histogram.at(plane, slot), amount);
            };
            if (counts_rows && first == 0) add_to_slot(ROWS_PLANE, is_own);
            if (first == 0) add_weight(load.weight, add_to_slot);
            for_swept(job, first, [&](i32 k) {
                add_target(load.weight, first + k, load.target(k), add_to_slot);
            });
        };
        sweep(job, node, span, team, source, window.n_slots > 0, prepare, add);
    }
    team.sync();
}

// Turn the cells at slot_at(0), ..., slot_at(n - 1) into running sums. A lane owns whole planes.
template <class Team, class Cell, class SlotAt>
INLINE void run_sums(const Team& team, const Histogram<Cell>& histogram, i32 n, SlotAt slot_at) {
    constexpr i32 AHEAD = 8;  // loads issued before the first store, which might alias them
    if (n == 0) return;
    for (i32 plane = team.rank(); plane < histogram.n_planes(); plane += team.peers()) {
        Cell sum = histogram.at(plane, slot_at(0));
        i32 i = 1;
        for (; i + AHEAD <= n; i += AHEAD) {
            Cell cells[AHEAD];
#pragma unroll
            for (i32 k = 0; k < AHEAD; ++k) cells[k] = histogram.at(plane, slot_at(i + k));
#pragma unroll
            for (i32 k = 0; k < AHEAD; ++k) histogram.at(plane, slot_at(i + k)) = sum += cells[k];
        }
#pragma unroll 1
        for (; i < n; ++i) histogram.at(plane, slot_at(i)) = sum += histogram.at(plane, slot_at(i));
    }
}

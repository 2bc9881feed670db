// Finishing the small nodes. A warp owns a whole subtree and grows it depth first, so its rows
// settle into the cache and no launch or sync is spent on it. Warps take subtrees until none is
// left.
//
// Macros: CATEGORIES, MULTIWAY, SMALL_SPILLS, SPARSE_TABLE, STUDIES, SUBTREE_BLOCKS, SUBTREE_WARPS.

#include "grow/search.cuh"
#include "grow/split.cuh"
#include "grow/tiny_nodes.cuh"
#include "sparse/sparse_search.cuh"

// A subtree of n rows has fewer than n splits and at most n leaves, so it writes them, in their
// final order, from the place of its first entry on.
struct Subtrees {
    Split* splits;
    u32* leaves;   // where each leaf's entries start
    Node* stacks;  // (warp, small_rows): right children still to be grown
    i32 n_nodes;
    i32 small_rows;
    i32 tiny_rows;
};

// The sparse channels that a node has, numbered in order, so that absent ones cost nothing.
struct Channels {
    const u32* channel_of;
    i32 count;
};

INLINE Channels number_channels(const Job& job, const Node& node, const Scales& scales, u64* slab) {
    u32* channel_of = (u32*)(slab + survey_words(job));
    for (i32 channel = lane_id(); channel < job.n_channels; channel += 32) channel_of[channel] = 0;
    __syncwarp();
    for (i32 i = lane_id(); i < node.n_rows; i += 32)
        for (i32 output = 0; output < n_outputs(job); ++output)
            atomicOr(&channel_of[whole_target(job, scales, entry_at(job, node.start + i), output)],
                     1u);
    __syncwarp();
    i32 n_present = 0;
    for (i32 channel = lane_id(); channel - lane_id() < job.n_channels; channel += 32) {
        u32 present = __ballot_sync(ALL_LANES, channel < job.n_channels && channel_of[channel]);
        if (channel < job.n_channels)
            channel_of[channel] = n_present + __popc(present & lanes_below());
        n_present += __popc(present);
    }
    __syncwarp();
    return {channel_of, n_present};
}

INLINE Histogram<Sum> warp_histogram(const Job& job, const Tier& tier, const Team<false>& team,
                                     Channels channels, u64* slab) {
    Histogram<Sum> histogram = histogram_in((Sum*)(slab + tier.cells_at), job, tier, team.draw);
    if (SPARSE_CHANNELS)
        histogram.channels = channels.count, histogram.channel_of = channels.channel_of;
    return histogram;
}

INLINE void search_tile(const Job& job, const Tier& tier, const Node& node, const Team<false>& team,
                        const Scales& scales, i32 tile, i32 column, Channels channels, u64* slab,
                        Choice* choice) {
    Span span = {0, node.n_rows};
    Window window = window_of(job, node, team.seated(), column,
                              find_range(job, node, span, team, tile, column));
    if (!__any_sync(ALL_LANES, window.n_slots)) return;
    Histogram<Sum> histogram = warp_histogram(job, tier, team, channels, slab);
    fill_histogram(job, node, span, team, tile, scales, window, histogram);
    search_histogram(job, tier, node, team, tile, scales, window, histogram, choice);
    __syncwarp();
}

// A column of many levels is searched alone, by the whole warp, so that tiles need few slots.
INLINE bool is_crowded(const Job& job, const Tier& tier, i32 column) {
    return CATEGORIES && column >= 0 && job.n_levels[column] >= tier.n_slots;
}

INLINE Tier lone_tier(Tier tier) {
    tier.tile_draws = 1, tier.n_slots = tier.lone_slots;
    return tier;
}

// A slab is sized for all channels. Where few are left, several tiles fit in it as one.
INLINE Tier joined_tier(Tier tier, Channels channels) {
    constexpr i32 MOST_DRAWS = 16;  // wider tiles leave lanes idle
    i32 spare = 2 * CATEGORIES, room = (tier.slab_words - tier.cells_at) * (8 / sizeof(Sum));
    tier.n_planes = FIRST_CHANNEL + channels.count;
    i32 most = min(room / (tier.n_slots * (tier.n_planes + spare) + spare), MOST_DRAWS);
    i32 joined = max(most / tier.tile_draws, 1);
    while (tier.n_tiles % joined) --joined;
    tier.tile_draws *= joined, tier.n_tiles /= joined;
    return tier;
}

// One round of draws.
INLINE void search_round(const Job& job, const Tier& tier, const Node& node,
                         const Team<false>& team, bool is_tiny, const Scales& scales,
                         i32 first_draw, u64* slab, Choice* choice) {
    i32 winner = is_tiny ? search_tiny(job, node, scales, first_draw, choice) : NO_COLUMN;
    if (is_tiny && winner == NO_COLUMN) return;
    Channels channels = SPARSE_CHANNELS ? number_channels(job, node, scales, slab) : Channels{};
    bool joins = SPARSE_CHANNELS && tier.n_tiles > 1;
    Tier own_tier = joins ? joined_tier(tier, channels) : tier;
    Team<false> own = joins ? Team<false>(own_tier.tile_draws) : team;
    for (i32 tile = 0; !is_tiny && tile < own_tier.n_tiles; ++tile) {
        i32 column = drawn_column(job, node, first_draw, tile * own.draws + own.draw);
        if (is_crowded(job, tier, column)) column = NO_COLUMN;
        search_tile(job, own_tier, node, own, scales, tile, column, channels, slab, choice);
    }
    i32 n_draws = is_tiny ? 1 : tier.lone_slots > tier.n_slots ? job.max_features : 0;
    for (i32 draw = 0; LONE_SEARCH && draw < n_draws; draw += 32) {
        i32 column = is_tiny ? winner : drawn_column(job, node, first_draw, draw + lane_id());
        u32 lanes = is_tiny ? 1 : __ballot_sync(ALL_LANES, is_crowded(job, tier, column));
        for (; lanes; lanes &= lanes - 1)
            search_tile(job, lone_tier(tier), node, Team<false>(1), scales, LONE_TILE,
                        __shfl_sync(ALL_LANES, column, __ffs(lanes) - 1), channels, slab, choice);
    }
}

// Whether the node splits. If so, *choice says how.
INLINE bool choose_split(const Job& job, const Tier& tier, const Node& node,
                         const Team<false>& team, i32 tiny_rows, i64 lists_at, u64* slab,
                         Choice* choice) {
    if (must_stop(job, node)) return false;
    __syncwarp();
    survey(job, node, {0, node.n_rows, 32}, [&](i32 word, u64 value) { slab[word] = value; });
    if (lane_id() == 0) choice->candidate = {NO_CUT, 0, 0};
    __syncwarp();
    study_node<false>(job, node, slab, slab + tier.cells_at);
    if (STUDIES) __syncwarp();
    Scales scales = scales_of(job, node, slab);
    if (scales.pure) return false;
    if (SPARSE_TABLE) {
        Channels channels = SPARSE_CHANNELS ? number_channels(job, node, scales, slab) : Channels{};
        search_sparse<false>(job, tier, node, scales, lists_at, slab,
                             warp_histogram(job, tier, team, channels, slab), choice);
        return will_split(*choice);
    }
    for (i32 first_draw = 0;; first_draw += job.max_features) {
        bool is_tiny = !MULTIWAY && node.n_rows <= tiny_rows;
        search_round(job, tier, node, team, is_tiny, scales, first_draw, slab, choice);
        __syncwarp();
        if (choice->candidate.merit != NO_CUT || !has_more_draws(job, first_draw))
            return will_split(*choice);
        __syncwarp();
    }
}

// Move the node's rows to the other half, and return how many went left.
INLINE i32 partition(const Job& job, const Node& node, const Choice& choice, Gap& gap) {
    Test test = test_of(choice);
    Source source = source_of(job, node, choice);
    u32 n_left = 0, n_right = 0;
    for (i32 i = lane_id(); i - lane_id() < node.n_rows; i += 32) {
        i32 place = min(i, node.n_rows - 1);  // repeating a row leaves the gap as it is
        Entry entry = entry_at(job, node.start + place);
        u32 code = split_code(job, source, test.window.column, entry.row, place);
        bool left = goes_left(test, code);
        narrow_gap(gap, code, left);
        place_entries(job, node, entry, __ballot_sync(ALL_LANES, i == place && left),
                      __ballot_sync(ALL_LANES, i == place && !left), n_left, n_right);
    }
    gap = {warp_max(gap.lower), warp_max(gap.not_upper)};
    return n_left;
}

// Numbers that the warp needs only between nodes. A lane keeps each, so all take one register.
enum Item { ROOT, FIRST_PLACE, N_SPLITS, N_LEAVES };

struct Ledger {
    u32 own = 0;

    INLINE u32 operator[](Item item) const { return __shfl_sync(ALL_LANES, own, item); }
    INLINE void add(Item item, u32 amount) { own += lane_id() == item ? amount : 0; }
};

INLINE u64 warp_in_grid() { return blockIdx.x * SUBTREE_WARPS + warp_id(); }

INLINE Node& on_stack(const Subtrees& work, i32 height) {
    return work.stacks[warp_in_grid() * work.small_rows + height];
}

// Split the node, and return the child to go on with.
INLINE Node split_node(const Job& job, const Subtrees& work, const Node& node, const Choice& choice,
                       Ledger& ledger) {
    Gap gap = {0, 0};
    i32 n_left = partition(job, node, choice, gap);
    u32 first = ledger[FIRST_PLACE], number = ledger[N_SPLITS], n_leaves = ledger[N_LEAVES];
    // A left child that is sure to be a leaf spares the right one its turn on the stack.
    bool left_stops = must_stop(job, child_of(job, node, number, choice, n_left, false));
    if (lane_id() == 0) {
        Split split = draft_split(job, node, choice, n_left, gap);
        if (left_stops) split.left_splits = 0;
        work.splits[first + number] = split;
        if (left_stops) work.leaves[first + n_leaves] = in_other_half(job, node.start);
        else on_stack(work, number - n_leaves) = child_of(job, node, number, choice, n_left, true);
    }
    ledger.add(N_SPLITS, 1), ledger.add(N_LEAVES, left_stops);
    return child_of(job, node, number, choice, n_left, left_stops);
}

INLINE void grow_subtree(const Job& job, const Tier& tier, const Subtrees& work, Node node,
                         const Team<false>& team, u64* slab, Choice* choice, Ledger& ledger) {
    ledger.add(FIRST_PLACE, in_first_half(job, node.start));
    i64 lists_at = SPARSE_TABLE ? reserve_lists(job, Crew<false>{node, 1.0, nullptr}) : 0;
    while (true) {
        // A large node comes here only as a leaf.
        if (node.n_rows <= work.small_rows &&
            choose_split(job, tier, node, team, work.tiny_rows, lists_at, slab, choice)) {
            node = split_node(job, work, node, *choice, ledger);
            continue;
        }
        u32 first = ledger[FIRST_PLACE], n_splits = ledger[N_SPLITS], number = ledger[N_LEAVES];
        if (lane_id() == 0) work.leaves[first + number] = node.start;
        ledger.add(N_LEAVES, 1);
        if (number == n_splits) return;
        __syncwarp();
        node = on_stack(work, n_splits - number - 1);
        i32 parent = node.parent >> 1;
        if (lane_id() == 0) work.splits[first + parent].left_splits = n_splits - parent - 1;
    }
}

extern "C" __global__ void __launch_bounds__(32 * SUBTREE_WARPS, SUBTREE_BLOCKS)
    grow_subtrees(Job job, Tier tier, Crown crown, Subtrees work, i32* n_taken, i32 first_node,
                  i32 end_node) {
    extern __shared__ u64 shared_slabs[];
    __shared__ Choice choices[SUBTREE_WARPS];
    u64* slab = SMALL_SPILLS ? tier.spill + warp_in_grid() * tier.slab_words
                             : shared_slabs + warp_id() * tier.slab_words;
    Team<false> team(tier.tile_draws);
    while (true) {
        __syncwarp();
        i32 number =
            first_node + __shfl_sync(ALL_LANES, lane_id() == 0 ? atomicAdd(n_taken, 1) : 0, 0);
        if (number >= end_node) return;
        if (crown.n_leaves[number] == 0) continue;
        Ledger ledger;
        ledger.add(ROOT, number);
        grow_subtree(job, tier, work, crown.nodes[number], team, slab, &choices[warp_id()], ledger);
        __syncwarp();
        u32 root = ledger[ROOT], n_leaves = ledger[N_LEAVES];
        if (lane_id() == 0) crown.n_leaves[root] = n_leaves;
    }
}

// Categorical columns: grouping a node's rows by level, sorting the groups, and writing the level
// set. A level's slot is its code. Two spare planes and two spare cells follow the histogram's own.
//
// Macros: MULTIWAY, RANDOM_CUTS.

#include "common/model.cuh"
#include "grow/score.cuh"

INLINE u32 random_key(const Node& node, i32 column, u32 slot) {
    return scramble(chance_of(node, column), slot) >> 8;
}

// The last group that a random cut sends left.
INLINE i32 random_step(const Node& node, i32 column, i32 n_groups) {
    return __umulhi(chance_of(node, column) >> 32, n_groups - 1);
}

template <class Cell>
struct Groups {
    Histogram<Cell> histogram;
    i32 spare;

    // The sort key * 256 + the slot.
    INLINE Cell& key(i32 group) const { return histogram.at(spare, group); }
    INLINE Cell& slot(i32 rank) const { return histogram.at(spare + 1, rank); }
    INLINE u32& count() const { return (u32&)histogram.at(spare + 2, 0); }
    INLINE Side side(const Job& job, i32 slot) const {
        return side_of(job, histogram.n_channels(),
                       [&](i32 plane) { return histogram.at(plane, slot); });
    }
};

// List the slots that have rows as the groups' keys, in any order.
template <class Team, class Cell>
INLINE void list_groups(const Team& team, const Window& window, const Groups<Cell>& groups) {
    u32 n_slots = window.categorical ? window.n_slots : 0;
    if (n_slots && team.rank() == 0) groups.count() = 0;
    team.sync();
    for (u32 slot = team.rank(); slot < n_slots; slot += team.peers())
        if (groups.histogram.at(ROWS_PLANE, slot))
            groups.key(atomicAdd(&groups.count(), 1u)) = slot;
    team.sync();
}

template <class Cell>
INLINE u32 group_key(const Job& job, const Node& node, const Scales& scales, i32 column,
                     const Groups<Cell>& groups, i32 slot) {
    if (MULTIWAY) return min(u32(groups.histogram.at(ROWS_PLANE, slot)), TOP_KEY);
    if (RANDOM_CUTS) return random_key(node, column, slot);
    u32 channel = groups.histogram.channel(pivot_channel(job, node, scales));
    return mean_key(groups.histogram.at(FIRST_CHANNEL + channel, slot),
                    groups.side(job, slot).weight);
}

// The merit of giving each level a branch of its own. Read before the cells become running sums.
template <class Cell>
INLINE u64 multiway_merit(const Job& job, const Node& node, u64 least_weight, const Window& window,
                          const Groups<Cell>& groups) {
    f64 score = 0;
    for (i32 slot = 0; slot < window.n_slots; ++slot) {
        if (groups.histogram.at(ROWS_PLANE, slot) == 0) continue;
        Side side = groups.side(job, slot);
        if (!may_be_leaf(job, node, side, least_weight)) return NOT_ALLOWED;
        score += score_side(job, side);
    }
    return to_key(score);
}

// Fill groups.slot in sorted order for the categorical draws, and return the lane's number of
// groups.
template <class Team, class Cell>
INLINE i32 sort_groups(const Job& job, const Node& node, const Team& team, const Scales& scales,
                       const Window& window, const Groups<Cell>& groups) {
    list_groups(team, window, groups);
    i32 count = window.categorical ? groups.count() : 0;
    for (i32 group = team.rank(); group < count; group += team.peers())
        groups.key(group) |= group_key(job, node, scales, window.column, groups, groups.key(group))
                             << 8;
    team.sync();
    for (i32 group = team.rank(); group < count; group += team.peers()) {
        i32 rank = 0;
        for (i32 other = 0; other < count; ++other) rank += groups.key(other) < groups.key(group);
        groups.slot(rank) = groups.key(group) & 255;
    }
    return count;
}

template <class Cell>
INLINE void write_level_set(const Window& window, const Groups<Cell>& groups, i32 last_left,
                            bool left_is_larger, u32* level_set) {
    auto put = [&](u32 slot, bool left) {
        level_set[slot >> 5] = (level_set[slot >> 5] & ~(1u << (slot & 31))) | u32(left)
                                                                                   << (slot & 31);
    };
    i32 count = groups.count();
    bool absent_left = left_is_larger;
    if (!MULTIWAY && last_left == count - 2 && groups.slot(count - 1) == 0) absent_left = true;
    if (last_left == 0 && groups.slot(0) == 0) absent_left = false;
    for (i32 word = 0; word < SET_WORDS; ++word) level_set[word] = absent_left ? ~0u : 0u;
    for (i32 rank = 0; rank < count; ++rank) put(groups.slot(rank), rank <= last_left);
    if (!window.has_missing) put(0, left_is_larger);
}

// Finding a tile's best cut in its filled histogram. Warps, blocks and the histograms that
// several blocks filled together all come through here.
//
// Macros: CATEGORIES, MISSING, MONOTONIC, MULTIWAY, RANDOM_CUTS.

#include "grow/levels.cuh"
#include "grow/score.cuh"

// A draw's histogram as running sums along its buckets, or along its sorted groups.
template <class Cell>
struct Cuts {
    Groups<Cell> groups;
    bool categorical;
    i32 n_steps;  // slots, or groups

    INLINE i32 slot_at(i32 step) const {
        return CATEGORIES && categorical ? i32(groups.slot(step)) : step;
    }
    INLINE Cell total(i32 plane) const { return groups.histogram.at(plane, slot_at(n_steps - 1)); }
    INLINE Cell left_of(i32 cut, i32 plane) const {
        if (CATEGORIES && categorical) return groups.histogram.at(plane, slot_at(cut >> 1));
        Cell sum = groups.histogram.at(plane, (cut >> 1) + 1);
        return MISSING && !(cut & 1) ? sum - groups.histogram.at(plane, 0) : sum;
    }
    INLINE Side left(const Job& job, i32 cut) const {
        return side_of(job, groups.histogram.n_channels(),
                       [&](i32 plane) { return left_of(cut, plane); });
    }
    INLINE Side right(const Job& job, i32 cut) const {
        return side_of(job, groups.histogram.n_channels(),
                       [&](i32 plane) { return total(plane) - left_of(cut, plane); });
    }
};

// The best of this lane's share of its draw's cuts.
template <class Team, class Cell>
INLINE void score_cuts(const Job& job, const Node& node, const Team& team, const Scales& scales,
                       const Window& window, const Cuts<Cell>& cuts, Candidate& best) {
    i32 first = team.rank(), end = cuts.n_steps - 1;
    if (RANDOM_CUTS && cuts.categorical && end > 0) {
        first = random_step(node, window.column, cuts.n_steps);
        end = first + 1;
    }
    i32 sides_for_missing = MISSING && window.has_missing && !cuts.categorical ? 2 : 1;
    if (!cuts.categorical && sides_for_missing == 1) --end;  // nothing lies past the last bucket
    u64 least = least_weight(job, node, scales);
    for (i32 step = first; step < end; step += team.peers()) {
#pragma unroll 1
        for (i32 cut = 2 * step; cut < 2 * step + sides_for_missing; ++cut) {
            u64 merit = merit_of(job, node, scales, least, window.column, cuts.left(job, cut),
                                 cuts.right(job, cut));
            if (merit > best.merit) best.merit = merit, best.cut = cut;
        }
    }
}

template <class Cell>
INLINE void describe_choice(const Job& job, const Node& node, const Scales& scales,
                            const Window& window, const Cuts<Cell>& cuts, const Candidate& best,
                            Choice* choice) {
    choice->window = window;
    bool enough = true;
    if (job.min_decrease != 0 && !continues_run(node)) {
        choice->gain = gain_of(job, node, scales, best.merit,
                               cuts.groups.side(job, cuts.slot_at(cuts.n_steps - 1)));
        enough = choice->gain + 0x1p-52 >= job.min_decrease;
    }
    choice->decreases_enough = enough;
    if (MULTIWAY) choice->run_goes_on = cuts.categorical && cuts.n_steps > 2;
    if (!MONOTONIC && !CATEGORIES) return;
    Side left = cuts.left(job, best.cut), right = cuts.right(job, best.cut);
    if (MONOTONIC) choice->middle = mean_of(scales, left) * 0.5 + mean_of(scales, right) * 0.5;
    if (cuts.categorical)
        write_level_set(window, cuts.groups, best.cut >> 1, left.rows > right.rows,
                        choice->level_set);
}

// Replace *choice if the tile has a better cut. The team must synchronise before reading it.
template <class Team, class Cell>
INLINE void search_histogram(const Job& job, const Tier& tier, const Node& node, const Team& team,
                             i32 tile, const Scales& scales, const Window& window,
                             const Histogram<Cell>& histogram, Choice* choice) {
    Cuts<Cell> cuts = {
        {histogram, tier.n_planes}, CATEGORIES && window.categorical, window.n_slots};
    Candidate best = {NO_CUT, scramble(node.key, window.column), 0};
    bool multiway = MULTIWAY && cuts.categorical;
    if (CATEGORIES) {
        i32 n_groups = sort_groups(job, node, team, scales, window, cuts.groups);
        if (cuts.categorical) cuts.n_steps = n_groups;
        if (multiway && team.rank() == 0)
            best.merit =
                multiway_merit(job, node, least_weight(job, node, scales), window, cuts.groups);
        team.sync();
    }
    run_sums(team, histogram, cuts.n_steps, [&](i32 step) { return cuts.slot_at(step); });
    team.sync();
    if (!multiway) score_cuts(job, node, team, scales, window, cuts, best);
    if (!elect(team, best) || !beats(best, choice->candidate)) return;
    choice->candidate = best;
    choice->tile = tile;
    choice->tile_draws = team.draws;
    choice->draw = team.draw;
    if (best.merit > NOT_ALLOWED) describe_choice(job, node, scales, window, cuts, best, choice);
}

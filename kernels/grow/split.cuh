// Acting on a choice: which way a row goes, the two children, and the split's record.
//
// Macros: CATEGORIES, MISSING, MONOTONIC, MULTIWAY, RANDOM_CUTS.

#include "common/model.cuh"
#include "grow/score.cuh"

INLINE bool will_split(const Choice& choice) {
    return choice.candidate.merit > NOT_ALLOWED && choice.decreases_enough;
}

INLINE bool has_more_draws(const Job& job, i32 first_draw) {
    return first_draw + job.max_features < job.tree_features;
}

// The part of a choice that each row is tested against, held in registers.
struct Test {
    Window window;
    i32 cut;
    const u32* level_set;
};

INLINE Test test_of(const Choice& choice) {
    return {choice.window, choice.candidate.cut, choice.level_set};
}

INLINE Source source_of(const Job& job, const Node& node, const Choice& choice) {
    return best_source(job, node, choice.window.column, choice.tile_draws, choice.tile,
                       choice.draw);
}

INLINE bool goes_left(const Test& test, u32 code) {
    if (CATEGORIES && test.window.categorical) return in_level_set(test.level_set, code);
    if (MISSING && code == 0) return test.cut & 1;
    return bucket_of(test.window, code) <= u32(test.cut >> 1);
}

// The codes on either side of the cut. Each is a maximum, so zeroed memory has seen no row.
struct Gap {
    u32 lower;
    u32 not_upper;  // minus the lowest code on the right that is not missing
};

INLINE void narrow_gap(Gap& gap, u32 code, bool left) {
    if (left) gap.lower = max(gap.lower, code);
    else gap.not_upper = max(gap.not_upper, 0 - code);
}

// Left rows fill the node's place in the other half from its start, and right rows from its end.
// `n_left` and `n_right` count the rows placed before this warp's, and advance past them.
INLINE void place_entries(const Job& job, const Node& node, const Entry& entry, u32 left_lanes,
                          u32 right_lanes, u32& n_left, u32& n_right) {
    bool left = left_lanes >> lane_id() & 1;
    u32 before = __popc((left ? left_lanes : right_lanes) & lanes_below());
    u32 place = left ? n_left + before : node.n_rows - 1 - n_right - before;
    if ((left_lanes | right_lanes) >> lane_id() & 1)
        job.entries[in_other_half(job, node.start) + place] = entry;
    n_left += __popc(left_lanes);
    n_right += __popc(right_lanes);
}

INLINE Node child_of(const Job& job, const Node& node, i32 number, const Choice& choice, i32 n_left,
                     bool right) {
    bool in_run = MULTIWAY && right && choice.run_goes_on;
    Node child = {derive(node.key, right),
                  in_other_half(job, node.start) + (right ? n_left : 0),
                  right ? node.n_rows - n_left : n_left,
                  node.depth + !in_run,
                  node.tree,
                  2 * number + right,
                  in_run ? choice.window.column : -1,
                  MONOTONIC ? node.floor : 0.0,
                  MONOTONIC ? node.ceiling : 0.0};
    if (MONOTONIC && job.monotonic[choice.window.column]) {
        if ((job.monotonic[choice.window.column] > 0) == right) child.floor = choice.middle;
        else child.ceiling = choice.middle;
    }
    return child;
}

// One thread calls this. A searched threshold stays a Gap until finish_split, which looks up the
// values where no tree waits for them.
INLINE Split draft_split(const Job& job, const Node& node, const Choice& choice, i32 n_left,
                         Gap gap) {
    Split split = {from_bits(u64(gap.not_upper) << 32 | gap.lower), u32(choice.window.column),
                   NO_U32};
    bool missing_left = MISSING && choice.window.has_missing ? choice.candidate.cut & 1
                                                             : 2ll * n_left > node.n_rows;
    if (RANDOM_CUTS) split.threshold = gap.not_upper ? choice.window.threshold : infinity();
    if (CATEGORIES && choice.window.categorical) {
        i64 place = in_first_half(job, node.start) + n_left;
        for (i32 word = 0; word < SET_WORDS; ++word)
            job.level_sets[place * SET_WORDS + word] = choice.level_set[word];
        split.threshold = place;
        split.test |= CATEGORICAL;
        missing_left = choice.level_set[0] & 1;
    }
    if (missing_left) split.test |= MISSING_LEFT;
    return split;
}

INLINE Split finish_split(const Job& job, Split split) {
    if (RANDOM_CUTS || split.test & CATEGORICAL) return split;
    const f64* values = job.values + job.value_start[split.test & COLUMN_MASK];
    u32 lower = u32(to_bits(split.threshold)), upper = 0 - u32(to_bits(split.threshold) >> 32);
    split.threshold = upper ? threshold_between(values[lower - 1], values[upper - 1]) : infinity();
    return split;
}

// The nodes that the level loop has made, for all trees of a batch.
struct Crown {
    Node* nodes;
    Split* splits;  // drafts; left_splits starts at -1 and gains the leaves on the left
    i32* n_leaves;  // 0 at a split; else the leaves of the subtree that hangs here
};

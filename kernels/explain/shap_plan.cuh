// Laying out the paths to a task's leaves, the same for every row: as a tour's steps, or as forks.
// Twin of engines/cpu/explain/shap_plan.py. docs/shap.md gives the method, and the meaning of a
// column's boost.

#include "common/walk.cuh"

struct Terms {
    const i32* tree;
    const i32* leaf;
    const f64* value;
    const f64* covers;
    i64 n_leaves;
};

constexpr i32 AT_LEAVES = -1, NO_DEPTH = -1;

// A move between a split and its children, or a visit to its leaves. Pairs are by the way that
// the row goes at the split: right, then left.
struct __align__(16) Step {
    Split split;
    f64 before[2];  // the boost of the split's column
    f64 after[2];   // at leaves: the sum of term * (the leaf's boost - before)
    f64 value;      // at leaves: the sum of their terms
    i32 depth;      // of the split, or AT_LEAVES
    i32 earlier;    // the depth of the nearest split above on the same column, or NO_DEPTH
};

// A split on a task's paths. Forks lie in preorder. A slot names an edge of the current path:
// 2 * the depth of its end, + 1 for a right one. A root has slot 0.
struct Fork {
    f64 threshold;
    u32 test;
    i32 slot;     // of the edge that leads here
    i32 earlier;  // of the nearest edge above on the same column, or NO_SLOT
    i32 size;     // the forks in this subtree
    f64 passed;   // the share of weight that the splits above on this column pass on
    f64 right_share;
    f64 value[2];  // of the left and right child: NaN for a fork, and 0 if it is not the task's
};

constexpr i32 NO_SLOT = 1;

struct Tasks {
    const i64* term_start;
    const i64* output;
    i32 n_tasks;
};

struct Plan {
    Step* steps;
    Fork* forks;  // if set, these are made and counted instead
    const i64* step_start;
    i32* n_steps;
    i32* n_columns;  // the most distinct columns on one of the task's paths
};

// A split on the path to the current leaf.
struct __align__(16) Frame {
    Split split;
    f64 cover;
    f64 boost;
    f64 below[2];  // the boosts in the child that the path enters
    Cursor at;
    i32 earlier;
    i32 n_columns;
    i32 last_step;
    i32 fork;
    i32 padding;
};

// A thread owns a task, and finds the most steps and frames that it can need.
extern "C" __global__ void measure_tasks(Trees trees, Terms terms, Tasks tasks, i64* n_steps,
                                         i64* n_frames) {
    i64 task = thread_in_grid();
    if (task >= tasks.n_tasks) return;
    i32 steps = 0, frames = 0;
    for (i64 first = tasks.term_start[task], term = first; term < tasks.term_start[task + 1];
         ++term) {
        i32 tree = terms.tree[term], depth = 0;
        i32 previous = term > first && terms.tree[term - 1] == tree ? terms.leaf[term - 1] : -1;
        u32 leaf = terms.leaf[term];
        for (Cursor at = root_of(trees, tree); at.size; ++depth) {
            Split split = read_split(trees.splits + trees.split_start[tree] + at.split);
            at = descend(at, split, leaf <= at.leaf + split.left_splits);
            steps += !at.size ? 1 : i32(at.leaf) > previous ? 2 : 0;
        }
        frames = max(frames, depth);
    }
    n_steps[task] = steps;
    n_frames[task] = frames;
}

struct Tour {
    Frame* frames;
    Step* steps;
    Fork* forks;
    i32 tree;
    i32 depth;  // of the last frame
    i32 n_steps;
    i32 n_columns;
};

INLINE f64 cover_of(const Trees& trees, const Terms& terms, i32 tree, Cursor at) {
    i64 low = terms.n_leaves + first_leaf(trees, tree) - first_leaf(trees, 0) + at.leaf,
        high = low + at.size + 1;
    f64 cover = 0;
    for (; low < high; low >>= 1, high >>= 1) {
        if (low & 1) cover += terms.covers[low++];
        if (high & 1) cover += terms.covers[--high];
    }
    return cover;
}

INLINE i32 slot_below(const Tour& tour, i32 depth) {
    return 2 * depth + 2 + (tour.frames[depth].below[1] == 0);
}

INLINE void push(Tour& tour, const Trees& trees, Cursor at, f64 cover) {
    Split split = read_split(trees.splits + trees.split_start[tour.tree] + at.split);
    i32 earlier = tour.depth;
    while (earlier >= 0 && ((tour.frames[earlier].split.test ^ split.test) & COLUMN_MASK))
        --earlier;
    f64 boost = earlier < 0 ? 1.0 : tour.frames[earlier].below[0] + tour.frames[earlier].below[1];
    i32 n_columns = (tour.depth < 0 ? 0 : tour.frames[tour.depth].n_columns) + (earlier < 0);
    tour.frames[++tour.depth] = {split,   cover,     boost, {},           at,
                                 earlier, n_columns, -2,    tour.n_steps, 0};
    tour.n_columns = max(tour.n_columns, n_columns);
    if (!tour.forks) return;
    i32 slot = tour.depth ? slot_below(tour, tour.depth - 1) : 0;
    i32 same = earlier < 0 ? NO_SLOT : slot_below(tour, earlier);
    tour.forks[tour.n_steps++] = {split.threshold, split.test, slot, same, 0, 1.0 / boost, 0.0, {}};
}

// Return the last frame's next step. It is the step before, if that is its own and of this kind:
// up and down again is one move, and two leaves are one visit.
INLINE Step& next_step(Tour& tour, i32 depth) {
    Frame& frame = tour.frames[tour.depth];
    if (frame.last_step != tour.n_steps - 1 || tour.steps[frame.last_step].depth != depth) {
        tour.steps[tour.n_steps] = {frame.split,  {frame.boost, frame.boost}, {}, 0.0, depth,
                                    frame.earlier};
        frame.last_step = tour.n_steps++;
    }
    return tour.steps[frame.last_step];
}

INLINE void pop(Tour& tour) {
    i32 fork = tour.frames[tour.depth--].fork;
    if (tour.forks) tour.forks[fork].size = tour.n_steps - fork;
    if (tour.forks || tour.depth < 0) return;
    Step& step = next_step(tour, tour.depth);
    const Frame& frame = tour.frames[tour.depth];
    for (i32 way = 0; way < 2; ++way)
        step.before[way] = frame.below[way], step.after[way] = frame.boost;
}

// Go down from the last frame, which has the leaf under it.
INLINE void reach(Tour& tour, const Trees& trees, const Terms& terms, u32 leaf, f64 value) {
    while (true) {
        Frame& frame = tour.frames[tour.depth];
        bool left = leaf <= frame.at.leaf + frame.split.left_splits;
        Cursor child = descend(frame.at, frame.split, left);
        f64 cover = cover_of(trees, terms, tour.tree, child);
        frame.below[left] = frame.boost * (frame.cover / cover);
        frame.below[!left] = 0;
        if (tour.forks) {
            Fork& fork = tour.forks[frame.fork];
            f64 share = cover / frame.cover;
            fork.right_share = left ? 1.0 - share : share;
            fork.value[!left] = child.size ? from_bits(~0ull) : value / cover;
        } else if (child.size) {
            Step& step = next_step(tour, tour.depth);
            for (i32 way = 0; way < 2; ++way) step.after[way] = frame.below[way];
        } else {
            Step& step = next_step(tour, AT_LEAVES);
            step.value += value;
            for (i32 way = 0; way < 2; ++way)
                step.after[way] += value * (frame.below[way] - frame.boost);
        }
        if (!child.size) return;
        push(tour, trees, child, cover);
    }
}

INLINE bool is_past(const Frame& frame, u32 leaf) { return leaf > frame.at.leaf + frame.at.size; }

// A thread owns a task.
extern "C" __global__ void plan_tasks(Trees trees, Terms terms, Tasks tasks, Frame* frames,
                                      const i64* frame_start, Plan plan) {
    i64 task = thread_in_grid();
    if (task >= tasks.n_tasks) return;
    Tour tour = {frames + frame_start[task], nullptr, nullptr, -1, NO_DEPTH, 0, 0};
    if (plan.forks) tour.forks = plan.forks + plan.step_start[task];
    else tour.steps = plan.steps + plan.step_start[task];
    for (i64 term = tasks.term_start[task]; term < tasks.term_start[task + 1]; ++term) {
        i32 tree = terms.tree[term];
        u32 leaf = terms.leaf[term];
        while (tour.depth >= 0 && (tree != tour.tree || is_past(tour.frames[tour.depth], leaf)))
            pop(tour);
        if (tour.depth < 0) {
            Cursor root = root_of(trees, tree);
            if (!root.size) continue;
            tour.tree = tree;
            push(tour, trees, root, cover_of(trees, terms, tree, root));
        }
        reach(tour, trees, terms, leaf, terms.value[term]);
    }
    while (tour.depth >= 0) pop(tour);
    plan.n_steps[task] = tour.n_steps;
    plan.n_columns[task] = tour.n_columns;
}

// SHAP values and interactions from a plan of forks. A thread takes one row through one task,
// depth first, at eight points of a rule. Twin of engines/cpu/explain/shap_sweep.py.

#include "explain/shap_sums.cuh"

constexpr i32 SWEEP_POINTS = 8;

// What a thread keeps for each slot. `flow` is the product on the way down, and the mean on the
// way up. A left slot's `note` is the fork's weight of its right child, and a right one's its gain.
enum Vector { FLOW, NOTE, SLOPE, N_VECTORS };
// And these: whether the row follows the edge and those above on its column, the fork at the
// edge's end (by the left slot of its depth), and the fork for which the edge was last hidden.
enum Mark { FOLLOWS, FORK, HIDDEN, N_MARKS };

// Threads are interleaved.
struct SweepRoom {
    f64* vectors;  // (n_slots, N_VECTORS, SWEEP_POINTS, n_threads)
    i32* marks;    // (n_slots, N_MARKS, n_threads)
    i64 n_threads;
};

struct Sweeper {
    SweepRoom room;
    const Fork* forks;
    f64 odds[SWEEP_POINTS];
    u64* cells;
    bool pairs;

    INLINE f64& at(i32 slot, Vector vector, i32 q) const {
        return room.vectors[((i64(slot) * N_VECTORS + vector) * SWEEP_POINTS + q) * room.n_threads];
    }
    INLINE i32& at(i32 slot, Mark mark) const {
        return room.marks[(i64(slot) * N_MARKS + mark) * room.n_threads];
    }
    INLINE const Fork& fork_at(i32 depth) const { return forks[at(2 * depth, FORK)]; }
};

// Each point is rounded alone, by an addition: all are below 2^51.
INLINE void add_credits(u64* cell, const f64* credits) {
    constexpr f64 ROUNDER = 0x1.8p52;
    u64 sum = 0;
#pragma unroll
    for (i32 q = 0; q < SWEEP_POINTS; ++q) sum += to_bits(credits[q] + ROUNDER) - to_bits(ROUNDER);
    if (sum) atomicAdd(cell, sum);
}

// Note by what the edge that leads to this fork scales the interactions of its column.
INLINE void note_slope(const Sweeper& s, const Fork& fork) {
    const Fork& parent = s.fork_at((fork.slot >> 1) - 1);
    f64 share = fork.slot & 1 ? parent.right_share : 1.0 - parent.right_share;
    f64 known = s.at(fork.slot, FOLLOWS), passed = known != 0 ? parent.passed * share : 1.0;
#pragma unroll
    for (i32 q = 0; q < SWEEP_POINTS; ++q)
        s.at(fork.slot, SLOPE, q) =
            (s.odds[q] + 1.0) * (known - passed) / (s.odds[q] * passed + known);
    s.at(fork.slot, HIDDEN) = -1;
}

INLINE void go_down(const Sweeper& s, i32 i, bool left) {
    const Fork& fork = s.forks[i];
    i32 below = (fork.slot | 1) + 1, live = s.at(fork.earlier, FOLLOWS);
    if (s.pairs && fork.slot) note_slope(s, fork);
    s.at(below - 2, FORK) = i;
    s.at(below, FOLLOWS) = live & left;
    s.at(below + 1, FOLLOWS) = live & !left;
    f64 surprise = (f64(!left) - fork.right_share) * live;
#pragma unroll
    for (i32 q = 0; q < SWEEP_POINTS; ++q) {
        f64 inverse = 1.0 / (s.odds[q] * fork.passed + 1.0), shift = inverse * surprise;
        f64 product = s.at(fork.slot, FLOW, q), weight = shift + fork.right_share;
        f64 on_right = product * weight;
        s.at(below, FLOW, q) = product - on_right;
        s.at(below + 1, FLOW, q) = on_right;
        s.at(below, NOTE, q) = weight;
        s.at(below + 1, NOTE, q) = product * (shift * (inverse * fork.passed));
    }
}

// Credit the fork at this depth with each other column on its path, by that column's last edge.
INLINE void credit_pairs(const Sweeper& s, const Rows& x, i32 depth, const f64* credits) {
    i32 i = s.at(2 * depth, FORK);
    const Fork* fork = s.forks + i;
    u64* cells = s.cells + i64(fork->test & COLUMN_MASK) * x.n_columns * x.n_rows;
    while (depth--) {
        i32 slot = fork->slot;
        s.at(fork->earlier, HIDDEN) = i;
        fork = &s.fork_at(depth);
        if (s.at(slot, HIDDEN) == i) continue;
        f64 parts[SWEEP_POINTS];
#pragma unroll
        for (i32 q = 0; q < SWEEP_POINTS; ++q) parts[q] = credits[q] * s.at(slot, SLOPE, q);
        add_credits(cells + i64(fork->test & COLUMN_MASK) * x.n_rows, parts);
    }
}

INLINE void go_up(const Sweeper& s, const Rows& x, i32 depth) {
    const Fork& fork = s.fork_at(depth);
    i32 below = 2 * depth + 2;
    f64 credits[SWEEP_POINTS], left = fork.value[0], right = fork.value[1];
#pragma unroll
    for (i32 q = 0; q < SWEEP_POINTS; ++q) {
        f64 mean = left == left ? left : s.at(below, FLOW, q);
        f64 rise = (right == right ? right : s.at(below + 1, FLOW, q)) - mean;
        s.at(fork.slot, FLOW, q) = mean + s.at(below, NOTE, q) * rise;
        credits[q] = s.at(below + 1, NOTE, q) * rise;
    }
    i64 cell = i64(fork.test & COLUMN_MASK) * (s.pairs ? x.n_columns + 1 : 1);
    add_credits(s.cells + cell * x.n_rows, credits);
    if (s.pairs && s.at(fork.earlier, FOLLOWS)) credit_pairs(s, x, depth, credits);
}

// The threads take turns over the rows of tasks first_task:end_task.
extern "C" __global__ void sweep_forks(Trees trees, Tasks tasks, Plan plan, Rows x, Sums sums,
                                       i32 first_task, i32 end_task, Rules rules, SweepRoom room) {
    i64 thread = thread_in_grid();
    if (thread >= room.n_threads) return;
    Sweeper s;
    s.room = {room.vectors + thread, room.marks + thread, room.n_threads};
    s.pairs = sums.n_cells > x.n_columns;
    s.at(NO_SLOT, FOLLOWS) = 1;
    for (i64 item = thread; item < i64(end_task - first_task) * x.n_rows; item += room.n_threads) {
        i32 task = first_task + item / x.n_rows, row = item % x.n_rows;
        i32 n_forks = plan.n_steps[task], rule = plan.n_columns[task];
        s.forks = plan.forks + plan.step_start[task];
        s.cells = cells_of(sums, tasks, task, x, row);
        for (i32 point = rules.first[rule], end = point + rules.n_points[rule]; point < end;
             point += SWEEP_POINTS) {
#pragma unroll
            for (i32 q = 0; q < SWEEP_POINTS; ++q) s.odds[q] = rules.odds[point + q];
            for (i32 i = 0, top = -1; i <= n_forks; ++i) {
                i32 depth = i < n_forks ? s.forks[i].slot >> 1 : 0;
                for (; top >= depth; --top) go_up(s, x, top);
                if (i == n_forks) break;
                for (i32 q = 0; q < SWEEP_POINTS && !depth; ++q)
                    s.at(0, FLOW, q) = rules.weight[point + q] * sums.unit;
                f64 cell = widen(cell_of(x, row, s.forks[i].test & COLUMN_MASK));
                go_down(s, i, goes_left(trees, s.forks[i], cell));
                top = depth;
            }
        }
    }
}

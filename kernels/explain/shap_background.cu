// Interventional SHAP values from a plan of forks. A thread takes a row and a background row to
// every leaf of a task that some mixture of the two reaches. It adds the same integers as
// engines/cpu/explain/shap_background.py, in another order.

#include "explain/shap_sums.cuh"

struct Background {
    const f64* cells;  // (n_rows, n_columns)
    i32 n_rows;
    const f64* chances;  // (n_chances, n_chances): see order_chances
    i32 n_chances;
};

// A fork at which the two rows part, on a column that was still free. The mixture takes that
// column from the row first, and then from the background row.
struct Parting {
    i64 mark;  // the column's credit so far, less the running total that is still to add to it
    i32 fork;
    u32 column;
    i32 left;  // the way of the row
    i32 is_own;
};

struct Partings {
    Parting* stacks;  // (most columns on a path, n_threads)
    i64 n_threads;
};

struct Mixer {
    Partings room;
    i32 n_open;
    i32 n_own;
    i64 gains;   // running totals: of what the leaves give each of the row's own columns,
    i64 losses;  // and take from each of the others

    INLINE Parting& parting(i32 k) const { return room.stacks[k * room.n_threads]; }
};

// Return whether the mixture goes left at a fork at which the two rows part.
INLINE bool choose_way(Mixer& m, i32 fork, u32 column, bool left) {
    for (i32 k = m.n_open - 1; k >= 0; --k)
        if (m.parting(k).column == column) return m.parting(k).is_own ? left : !left;
    m.parting(m.n_open++) = {-m.gains, fork, column, left, true};
    ++m.n_own;
    return left;
}

// Add a leaf, and close the partings that are done. Return whether one is left to turn back to.
INLINE bool visit_leaf(Mixer& m, const Background& background, f64 value, u64* cells, i64 stride) {
    i64 own = m.n_own, other = m.n_open - m.n_own;
    m.gains += __double2ll_rn(value * background.chances[own * background.n_chances + other]);
    m.losses -= __double2ll_rn(value * background.chances[other * background.n_chances + own]);
    for (; m.n_open; --m.n_open) {
        Parting& last = m.parting(m.n_open - 1);
        if (last.is_own) {
            last.mark += m.gains - m.losses, last.is_own = false, --m.n_own;
            return true;
        }
        if (i64 credit = last.mark + m.losses) atomicAdd(cells + last.column * stride, u64(credit));
    }
    return false;
}

// The threads take turns over the pairs of rows of tasks first_task:end_task.
extern "C" __global__ void mix_rows(Trees trees, Tasks tasks, Plan plan, Rows x, Sums sums,
                                    i32 first_task, i32 end_task, Background background,
                                    Partings room) {
    i64 thread = thread_in_grid(), n_pairs = i64(x.n_rows) * background.n_rows;
    if (thread >= room.n_threads) return;
    for (i64 item = thread; item < (end_task - first_task) * n_pairs; item += room.n_threads) {
        i32 task = first_task + item / n_pairs, row = item % x.n_rows;
        const f64* other = background.cells + item % n_pairs / x.n_rows * x.n_columns;
        const Fork* forks = plan.forks + plan.step_start[task];
        u64* cells = cells_of(sums, tasks, task, x, row);
        for (i32 root = 0; root < plan.n_steps[task]; root += forks[root].size) {
            Mixer m = {{room.stacks + thread, room.n_threads}, 0, 0, 0, 0};
            for (i32 i = root, is_going = true; is_going;) {
                u32 column = forks[i].test & COLUMN_MASK;
                bool left = goes_left(trees, forks[i], widen(cell_of(x, row, column)));
                if (left != goes_left(trees, forks[i], other[column]))
                    left = choose_way(m, i, column, left);
                for (f64 value; is_going && (value = forks[i].value[!left], value == value);) {
                    is_going = visit_leaf(m, background, value * sums.unit, cells, x.n_rows);
                    if (is_going)
                        i = m.parting(m.n_open - 1).fork, left = !m.parting(m.n_open - 1).left;
                }
                bool skips = is_going && !left && forks[i].value[0] != forks[i].value[0];
                i += 1 + (skips ? forks[i + 1].size : 0);
            }
        }
    }
}

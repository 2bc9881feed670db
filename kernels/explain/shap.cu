// SHAP values by quadrature. A thread takes one row through one task's steps, with all its state
// in registers. What does not depend on the row, the block computes once. Twin of
// engines/cpu/explain/shap.py.
//
// Macros: PATH_WORDS.

#include "explain/shap_sums.cuh"

constexpr i32 POINTS = 16;  // of a rule, at a time
constexpr i32 STAGED_STEPS = 32;

// A product that has underflowed cannot be divided back. Paths of 64 splits are too short for
// that, and longer ones keep a copy every so many levels.
constexpr i32 KEEP_EVERY = 32;
constexpr bool IS_DEEP = PATH_WORDS > 1;

// What a step does at one point, to rows that go one way.
struct __align__(16) Effect {
    f64 factor;  // of the product. At leaves: 1 / (odds + boost)
    f64 credit;  // to the column, per unit of the total
};

struct Stage {
    Step steps[STAGED_STEPS];
    Effect effects[STAGED_STEPS][POINTS][2];
};

struct Walker {
    f64 product[POINTS];
    f64 total[POINTS];
    f64 credit;  // not yet added to `column`
    u32 column;
};

struct Path {
    u64 follows[PATH_WORDS];  // by depth: the row obeys this split and those above on its column
    f64 kept[64 * PATH_WORDS / KEEP_EVERY][POINTS];
};

INLINE u64& word_at(Path& path, i32 depth) { return path.follows[IS_DEEP ? depth >> 6 : 0]; }

// A lane owns one point and one way, and a warp one step at a time.
INLINE void stage_effects(Stage& stage, i32 n_steps, f64 odds) {
    i32 point = lane_id() >> 1, way = lane_id() & 1;
#pragma unroll 2
    for (i32 i = warp_id(); i < n_steps; i += blockDim.x >> 5) {
        const Step& step = stage.steps[i];
        f64 before = step.before[way], after = step.after[way];
        f64 next = step.depth == AT_LEAVES ? 1.0 : odds + after,
            inverse = 1.0 / ((odds + before) * next);
        stage.effects[i][point][way] = {next * next * inverse, (before - after) * inverse};
    }
}

// Return a bit for each staged step: whether the row goes left at its split.
INLINE u32 find_ways(const Stage& stage, i32 n_steps, const Trees& trees, const Rows& x, i32 row) {
    constexpr i32 IN_FLIGHT = 8;
    u32 ways = 0;
#pragma unroll 1
    for (i32 first = 0; first < n_steps; first += IN_FLIGHT) {
        Value cells[IN_FLIGHT];
#pragma unroll
        for (i32 k = 0; k < IN_FLIGHT; ++k)
            cells[k] = cell_of(x, row, stage.steps[first + k].split.test & COLUMN_MASK);
#pragma unroll
        for (i32 k = 0; k < IN_FLIGHT; ++k)
            ways |= u32(goes_left(trees, stage.steps[first + k].split, widen(cells[k])))
                    << (first + k);
    }
    return ways;
}

template <i32 N>
INLINE void visit_leaves(Walker& walker, const Effect* effects, f64 value, f64 gain) {
    f64 credit = 0;
#pragma unroll
    for (i32 q = 0; q < N; ++q) {
        f64 inverse = effects[2 * q].factor, part = walker.product[q] * inverse;
        credit = fma(part, inverse, credit);
        walker.total[q] = fma(part, gain, fma(walker.product[q], value, walker.total[q]));
    }
    walker.credit = fma(credit, gain, walker.credit);
}

template <i32 N>
INLINE void move(Walker& walker, const Effect* effects) {
#pragma unroll
    for (i32 q = 0; q < N; ++q) {
        Effect effect = effects[2 * q];
        walker.product[q] *= effect.factor;
        walker.credit = fma(walker.total[q], effect.credit, walker.credit);
    }
}

INLINE void settle(Walker& walker, u64* cells, i64 column_stride) {
    if (walker.credit != 0)
        atomicAdd(cells + walker.column * column_stride, u64(__double2ll_rn(walker.credit)));
    walker.credit = 0;
}

template <i32 N>
INLINE void take_steps(Walker& walker, Path& path, const Stage& stage, i32 n_steps, u32 ways,
                       u64* cells, i64 column_stride) {
#pragma unroll 1
    for (i32 i = 0; i < n_steps; ++i) {
        const Step& step = stage.steps[i];
        u32 column = step.split.test & COLUMN_MASK, way = ways >> i & 1;
        i32 depth = step.depth, earlier = step.earlier;
        if (column != walker.column) settle(walker, cells, column_stride);
        walker.column = column;
        // A row that has left the path on this column gains nothing from another split on it.
        bool is_live = earlier == NO_DEPTH || (word_at(path, earlier) >> (earlier & 63) & 1);
        f64 after = is_live ? step.after[way] : 0.0;
        if (depth == AT_LEAVES) {
            visit_leaves<N>(walker, stage.effects[i][0], step.value, after);
            continue;
        }
        u64& word = word_at(path, depth);
        word = (word & ~(1ull << (depth & 63))) | u64(after != 0) << (depth & 63);
        bool keeps = IS_DEEP && depth % KEEP_EVERY == KEEP_EVERY - 1 && depth > KEEP_EVERY;
        if (keeps && step.before[0] == step.before[1])
            for (i32 q = 0; q < N; ++q) path.kept[depth / KEEP_EVERY][q] = walker.product[q];
        if (is_live) move<N>(walker, stage.effects[i][0] + way);
        if (keeps && step.after[0] == step.after[1])
            for (i32 q = 0; q < N; ++q) walker.product[q] = path.kept[depth / KEEP_EVERY][q];
    }
}

// Registers cannot be indexed, so each even number of points has its own copy of the loop.
template <i32 N = POINTS, class... Arguments>
INLINE void take_steps_with(i32 n_points, Arguments&&... arguments) {
    if (n_points >= N) take_steps<N>(arguments...);
    else if constexpr (N > 2) take_steps_with<N - 2>(n_points, arguments...);
}

// A block owns some rows in one task. Blocks that run together share tasks, and so the cache.
extern "C" __global__ void __launch_bounds__(256, 2)
    add_shap(Trees trees, Tasks tasks, Plan plan, Rows x, Sums sums, Rules rules, i32 first_task) {
    __shared__ Stage stage;
    i32 row_tiles = (x.n_rows - 1) / blockDim.x + 1, task = first_task + blockIdx.x / row_tiles;
    i32 row = blockIdx.x % row_tiles * blockDim.x + threadIdx.x;
    u64* cells = cells_of(sums, tasks, task, x, row);
    const Step* steps = plan.steps + plan.step_start[task];
    i32 n_steps = plan.n_steps[task], n_columns = plan.n_columns[task];
    Path path;
    for (u64& word : path.follows) word = 0;
    for (i32 point = rules.first[n_columns], end = point + rules.n_points[n_columns]; point < end;
         point += POINTS) {
        Walker walker = {};
#pragma unroll
        for (i32 q = 0; q < POINTS; ++q)
            walker.product[q] = rules.weight[min(point + q, end - 1)] * sums.unit;
        f64 odds = rules.odds[min(point + (lane_id() >> 1), end - 1)];
        for (i32 first = 0; first < n_steps; first += STAGED_STEPS) {
            i32 n_staged = min(STAGED_STEPS, n_steps - first);
            __syncthreads();
            if (threadIdx.x < STAGED_STEPS)
                stage.steps[threadIdx.x] = steps[min(first + i32(threadIdx.x), n_steps - 1)];
            __syncthreads();
            stage_effects(stage, n_staged, odds);
            __syncthreads();
            if (row >= x.n_rows) continue;
            u32 ways = find_ways(stage, n_staged, trees, x, row);
            take_steps_with(end - point, walker, path, stage, n_staged, ways, cells, x.n_rows);
        }
        settle(walker, cells, x.n_rows);
    }
}

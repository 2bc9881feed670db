// Classification by entropy, in bits.
//
// Macros: REAL_WEIGHTS.

#include "objectives/classes.cuh"

extern "C" __global__ void tabulate(Job job) {
    if (thread_in_grid() < job.n_lookup) job.lookup[thread_in_grid()] = xlogx(thread_in_grid());
}

// Sums of counts are small in all but a few nodes, and a logarithm takes 40 float64 instructions.
INLINE f64 whole_xlogx(const Job& job, u64 n) {
    if (!REAL_WEIGHTS && n < job.n_lookup) return __ldg(job.lookup + n);
    return n ? to_real(n) * own_log(to_real(n)) : 0.0;
}

INLINE void add_term(const Job& job, Side& side, u64 sum) { side.terms += whole_xlogx(job, sum); }

INLINE f64 score_side(const Job& job, const Side& side) {
    return side.terms - n_outputs(job) * whole_xlogx(job, side.weight);
}

INLINE f64 score_cut(const Job& job, const Side& left, const Side& right) {
    return score_side(job, left) + score_side(job, right);
}

INLINE f64 unscale_gain(const Scales&, f64 gain) { return gain / 0.6931471805599453; }

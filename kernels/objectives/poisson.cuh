// Regression by half the Poisson deviance. Targets are scaled but not shifted, and a positive one
// stays positive, because a side whose targets sum to zero may not be a leaf.

#include "objectives/means.cuh"

INLINE f64 origin_of(f64) { return 0.0; }

INLINE u32 least_whole(f64 y) { return i64(to_bits(y)) > 0; }

INLINE void add_term(const Job&, Side& side, u64 sum) {
    if (sum > 0) side.terms += to_real(sum) * own_log(to_real(sum) / to_real(side.weight));
    else side.barred = true;
}

INLINE f64 score_side(const Job&, const Side& side) { return side.terms; }

INLINE f64 score_cut(const Job& job, const Side& left, const Side& right) {
    return score_side(job, left) + score_side(job, right);
}

INLINE f64 unscale_gain(const Scales& scales, f64 gain) { return gain / scales.scale; }

INLINE f64 impurity_term(f64 y, f64, f64 high) { return fmax(-xlogx(y / high), 0.0); }

INLINE f64 impurity_of(f64 mean_term, f64, f64 mean, f64, f64 high) {
    return high * fmax(-mean_term - xlogx(mean / high), 0.0);
}

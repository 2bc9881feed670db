// Classification by entropy, in bits.

#include "objectives/classes.cuh"

INLINE void add_term(Side& side, f64 sum) { side.terms += xlogx(sum); }

INLINE f64 score_side(const Job& job, const Side& side) {
    return side.terms - n_outputs(job) * xlogx(side.weight);
}

INLINE f64 score_cut(const Job& job, const Side& left, const Side& right) {
    return score_side(job, left) + score_side(job, right);
}

INLINE f64 unscale_gain(const Scales&, f64 gain) { return gain / 0.6931471805599453; }

// The score that Gini impurity and variance share: a side's squared sums over its weight.

#include "objectives/contract.cuh"

INLINE void add_term(const Job&, Side& side, u64 sum) { side.terms += to_real(sum) * to_real(sum); }

INLINE f64 score_side(const Job&, const Side& side) { return side.terms / side.weight; }

INLINE f64 score_cut(const Job&, const Side& left, const Side& right) {
    f64 on_left = to_real(left.weight), on_right = to_real(right.weight);
    return (left.terms * on_right + right.terms * on_left) / (on_left * on_right);
}

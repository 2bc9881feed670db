// The score that Gini impurity and variance share: a side's squared sums over its weight.

#include "objectives/contract.cuh"

INLINE void add_term(Side& side, f64 sum) { side.terms += sum * sum; }

INLINE f64 score_side(const Job&, const Side& side) { return side.terms / side.weight; }

INLINE f64 score_cut(const Job&, const Side& left, const Side& right) {
    return (left.terms * right.weight + right.terms * left.weight) / (left.weight * right.weight);
}

// The gains and the leaves of squared error, however the targets become whole.

#include "objectives/mean_leaves.cuh"
#include "objectives/squares.cuh"

INLINE f64 unscale_gain(const Scales& scales, f64 gain) {
    return gain / scales.scale / scales.scale;
}

INLINE f64 impurity_term(f64, f64 u, f64) { return u * u; }

INLINE f64 impurity_of(f64 mean_term, f64 mean_u, f64, f64 range, f64) {
    return (range * range) * fmax(mean_term - mean_u * mean_u, 0.0);
}

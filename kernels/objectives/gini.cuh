// Classification by Gini impurity.

#include "objectives/classes.cuh"
#include "objectives/squares.cuh"

INLINE f64 unscale_gain(const Scales&, f64 gain) { return gain; }

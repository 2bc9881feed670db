"""Small studies with known effects."""

import numpy as np


def confounded(n_rows, seed=0, dose=False):
    """Return X, treatment, y and the effects. Column 0 confounds, and column 1 sets the effect."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4))
    treatment = (rng.random(n_rows) < 0.2 + 0.6 * X[:, 0]) / 1
    if dose:
        treatment = X[:, 0] + rng.normal(size=n_rows) * (0.3 + 0.4 * X[:, 1])
    effect = 1 + 2.0 * (X[:, 1] > 0.5)
    return X, treatment, 4 * X[:, 0] + effect * treatment + rng.normal(size=n_rows), effect

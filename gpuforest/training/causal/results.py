"""What an honest fit reports: its results out of bag, and where overlap is poor."""

import numpy as np

from gpuforest.model.honest.fitted import Residuals, row_weights
from gpuforest.runtime.caller import warn_caller
from gpuforest.training.causal.centring import Learnt, known_so_far, unexpected
from gpuforest.training.causal.study import OUTCOME, PROPENSITY, SPREAD, Study
from gpuforest.training.totals import overall_slope, weighted_mean

# Of the treatment's whole variance. With arms of equal size, a propensity of 0.05 leaves this.
_POOR_OVERLAP = 0.2
_NOTABLE_SHARE = 0.01  # of the weight


def mean_results(study: Study, found: np.ndarray) -> dict[str, object]:
    weights = row_weights(study.bags) * ~np.isnan(found)
    score = _share_explained(study.y, np.ones(len(found)), found, weights)
    return {"oob_prediction_": study.y_scale.restore(found), "oob_score_": score}


def find_residuals(study: Study, learnt: Learnt, effects: np.ndarray) -> Residuals:
    """`effects` are out of bag, or NaN."""
    (y, x), known = unexpected(study, learnt), known_so_far(study, learnt)
    propensity, is_binary = known[PROPENSITY], SPREAD not in known
    variance = propensity * (1 - propensity) if is_binary else known[SPREAD]
    effects = np.where(np.isnan(effects), overall_slope(y, x, row_weights(study.bags)), effects)
    return Residuals(y, x, propensity, variance, effects, is_binary)


def causal_results(study: Study, learnt: Learnt, residuals: Residuals) -> dict[str, object]:
    assert study.treatment is not None
    weights, values = row_weights(study.bags), study.treatment.values
    variance = weighted_mean(study.kept(values - weighted_mean(values, weights)) ** 2, weights)
    is_poor = residuals.variance < _POOR_OVERLAP * variance
    if (share := weighted_mean(is_poor, weights)) >= _NOTABLE_SHARE:
        warn_caller(
            f"Overlap is poor: X nearly determines the treatment of {share:.0%} of the samples, "
            "which poor_overlap_ marks. Their effects, and so the average of all, are unreliable. "
            "Use average_treatment_effect(target='overlap'), or subset=~forest.poor_overlap_."
        )
    return {
        "oob_score_": _share_explained(*residuals[:2], residuals.effect, weights),
        "expected_outcome_": study.y_scale.restore(known_so_far(study, learnt)[OUTCOME]),
        "propensity_": study.treatment.scale.restore(residuals.propensity),
        "poor_overlap_": is_poor,
    }


def _share_explained(
    y: np.ndarray, x: np.ndarray, slopes: np.ndarray, weights: np.ndarray
) -> float:
    """Return the share of the squared error of y = slope * x that a slope for each row removes."""
    if not weights.any():
        return np.nan
    y = np.where(weights > 0, y, 0.0)
    overall = overall_slope(y, x, weights)
    after, before = (weighted_mean(np.square(y - one * x), weights) for one in (slopes, overall))
    return 1 - after / before if before else float(after == 0)

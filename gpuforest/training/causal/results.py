"""What an honest fit reports: its results out of bag, and where overlap is poor."""

import numpy as np

from gpuforest.model.honest.fitted import Residuals, row_weights
from gpuforest.runtime.caller import warn_caller
from gpuforest.training.causal.centring import Learnt, known_so_far, unexpected
from gpuforest.training.causal.study import OUTCOME, PROPENSITY, SPREAD, Study
from gpuforest.training.totals import overall_slope, weighted_mean

# Of the treatment's whole variance. With arms of equal size, a propensity of 0.05 leaves this.
_POOR_OVERLAP, _NO_OVERLAP = 0.2, 1e-20
_NOTABLE_SHARE = 0.01  # of the weight
# A forest cannot tell a small variance from none, the less so with few rows. So a row's variance
# counts as at least some share of the mean: the first over the root of the rows, or the second.
_FLOOR_BY_ROWS, _LOWEST_FLOOR = 6.0, 0.05
_KNOWN_FLOOR = 1e-3  # if the caller gave the propensities


def mean_results(study: Study, found: np.ndarray) -> dict[str, object]:
    weights = row_weights(study.bags) * ~np.isnan(found)
    score = _share_explained(study.y, np.ones(len(found)), found, weights)
    return {"oob_prediction_": study.y_scale.restore(found), "oob_score_": score}


def find_residuals(study: Study, learnt: Learnt, effects: np.ndarray) -> Residuals:
    """`effects` are out of bag, or NaN."""
    (y, x), known = unexpected(study, learnt), known_so_far(study, learnt)
    propensity, is_binary = known[PROPENSITY], SPREAD not in known
    variance = propensity * (1 - propensity) if is_binary else known[SPREAD]
    weights = row_weights(study.bags)
    if (left := weighted_mean(x * x, weights)) < _NO_OVERLAP * _treatment_variance(study):
        raise ValueError(
            "X determines the treatment exactly, so no samples that are alike were treated "
            "differently. Leave out any feature that records the treatment."
        )
    effects = np.where(np.isnan(effects), overall_slope(y, x, weights), effects)
    floor = min(max(_FLOOR_BY_ROWS / study.bags.sampling.n_rows**0.5, _LOWEST_FLOOR), 1.0)
    floor = _KNOWN_FLOOR if is_binary and PROPENSITY in study.given else floor
    return Residuals(y, x, propensity, variance, effects, is_binary, floor * left)


def causal_results(study: Study, learnt: Learnt, residuals: Residuals) -> dict[str, object]:
    assert study.treatment is not None
    weights = row_weights(study.bags)
    is_poor = residuals.variance < _POOR_OVERLAP * _treatment_variance(study)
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


def _treatment_variance(study: Study) -> float:
    assert study.treatment is not None
    weights, values = row_weights(study.bags), study.treatment.values
    return weighted_mean(study.kept(values - weighted_mean(values, weights)) ** 2, weights)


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

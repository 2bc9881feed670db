"""The concordance of a survival forest's risk scores: on new rows, and out of bag."""

from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn

from gpuforest.engines.interface import Engine, Truth, Votes
from gpuforest.model.bags import barred_batches
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array, is_on_host
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress
from gpuforest.training.out_of_bag import OutOfBagScores
from gpuforest.training.survival.outcomes import as_records, read_outcomes
from gpuforest.training.survival.timeline import order_kept, order_times
from gpuforest.training.weights import read_sample_weight

if TYPE_CHECKING:
    from gpuforest.training.plan import Plan

CURVE_ROWS = 2**12  # on which the error is followed from tree to tree


def concordance(y: Any, risks: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """Return Harrell's index, or NaN if no two rows can be compared. This is a metric."""
    order, codes, _ = order_times(read_outcomes(y), np)[0]
    return _in_order(codes, risks[order], None if sample_weight is None else sample_weight[order])


def score_risks(y: Any, risks: np.ndarray, sample_weight: Any) -> float:
    """Return `concordance`, or raise if there is none."""
    if (n_rows := len(signed := read_outcomes(y))) != len(risks):
        raise ValueError(f"y has {n_rows} rows, but X has {len(risks)}.")
    weights = None if sample_weight is None else read_sample_weight(sample_weight, n_rows)
    if np.isnan(score := concordance(as_records(signed), risks, weights)):
        raise ValueError(
            "No two samples can be compared: none had the event while another was still without "
            "it. Score on more samples."
        )
    return score


def total_error(values: np.ndarray, votes: np.ndarray) -> float:
    """Rows of which no two can be compared have none."""
    return float(np.nan_to_num(1 - concordance(as_records(values[:, 0]), votes[:, 0]))) * len(votes)


def survival_scorer(scoring: Any) -> Any:
    if isinstance(scoring, str):
        raise ValueError(
            f"scoring={scoring!r} cannot score a survival forest. Pass None for the concordance, "
            "or a scorer of a metric(y, risk)."
        )
    return sklearn.metrics.make_scorer(concordance) if scoring is None else scoring


def judge_out_of_bag(
    plan: "Plan", rows: Reader, model: Model, progress: Progress
) -> OutOfBagScores:
    engine, xp, signed = rows.engine, rows.engine.xp, rows.engine.adopt(plan.targets.values)
    order, codes = map(engine.to_host, order_kept(signed[:, 0], plan.bags.keep, engine)[0][:2])
    order = np.sort(codes << 32 | order) & 2**32 - 1  # engines sort tied rows differently
    forest, followed = model.forest(engine), _followed(codes)
    votes = Votes(xp.zeros((len(signed), 1)), xp.zeros(len(signed), np.int32))
    unused, chosen = Truth(xp.zeros((len(signed), 1)), ()), engine.adopt(order[followed])
    sums, counts, curve = np.zeros(len(followed)), np.zeros(len(followed), np.int32), []
    for trees, barred in barred_batches(engine, plan.facts.all_bags):
        visits = rows.visit(forest, trees, barred)
        engine.trace_errors(visits, forest.values, votes, unused)
        leaves = engine.to_host(visits.leaves.take(chosen, axis=1))
        risks = _look_up(engine, forest.values, leaves.clip(0) + visits.leaf_start[:, None])
        for is_out, own in zip(leaves >= 0, risks, strict=True):
            sums, counts = sums + own * is_out, counts + is_out
            curve.append(_of_votes(codes[followed], sums, counts))
        progress(len(trees))
    sums, counts = map(engine.to_host, votes)
    score = _of_votes(codes, sums[order, 0], counts[order])
    with np.errstate(invalid="ignore"):
        means = sums / counts[:, None]
    # The followed rows tell how far each smaller forest is from the whole one.
    errors = ((1 - score) + (curve[-1] - np.array(curve))).clip(0, 1)
    errors[-1] = 1 - score
    return OutOfBagScores(score, errors, counts, means)


def _followed(codes: np.ndarray) -> np.ndarray:
    """Return evenly spaced places in time, with events enough to compare even if they are rare."""
    if len(codes) <= CURVE_ROWS:
        return np.arange(len(codes))
    kinds = np.flatnonzero(codes & 1 == 0), np.flatnonzero(codes & 1)
    return np.sort(np.concatenate([one[:: len(one) * 2 // CURVE_ROWS + 1] for one in kinds]))


def _look_up(engine: Engine, values: Array, leaves: np.ndarray) -> np.ndarray:
    return engine.to_host(values[:, 0][leaves if is_on_host(values) else engine.adopt(leaves)])


def _of_votes(codes: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> float:
    scored = np.flatnonzero(counts)
    return _in_order(codes[scored], sums[scored] / counts[scored], None)


def _in_order(codes: np.ndarray, risks: np.ndarray, weights: np.ndarray | None) -> float:
    from gpuforest.model.survival.concordance import concordance_in_order  # loads Numba

    return concordance_in_order(codes, risks, weights)

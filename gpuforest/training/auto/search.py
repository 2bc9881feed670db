"""The whole fit: the additive model, a race of chains, their blend, and one fit to all rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines import costs
from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import VARIANCE
from gpuforest.model.auto.blended import BlendedModel, Formula, as_means, as_single
from gpuforest.model.auto.curves import bare_curves, take_curves
from gpuforest.model.auto.links import to_means
from gpuforest.model.forest import Forest, concatenate, move_forest
from gpuforest.runtime.progress import Progress
from gpuforest.training.auto.aims import (
    Aimed,
    Rate,
    aim,
    needs_positive_means,
    read_scoring,
    wants_the_median,
)
from gpuforest.training.auto.blending import blend
from gpuforest.training.auto.candidates import Candidate, HeldRows, Opinion
from gpuforest.training.auto.chains import Chain, ChainStyle, TrainingRows, child_seed
from gpuforest.training.auto.goal import deal_folds, given_rows, read_goals
from gpuforest.training.auto.spread import learn_spread
from gpuforest.training.auto.start import Start, make_start
from gpuforest.training.auto.styles import choose_styles
from gpuforest.training.plan import Plan
from gpuforest.training.scoring import Judge, describe_scoring, true_labels

_CHECKPOINTS = (
    12,
    24,
    48,
    80,
    128,
    192,
    384,
)  # steps after which chains without weight are dropped
_TRIAL_SHARE = 0.4  # of its most steps, which a chain gets in any case
_LONGER, _THICKER = 1.15, 2  # the fit to all rows takes so many more steps, and trees in each
_TYPICAL_STEPS = 500  # of a search, over all chains

Report = Callable[[float], None]  # is told the share of a stage that is done


class Findings(NamedTuple):
    model: BlendedModel
    members: dict[str, list[Any]]  # the columns of a table
    scoring: str
    score: float
    means: np.ndarray  # (n_rows given, classes or 1): held-out predictions, or NaN


def search_job(plan: Plan, effort: float) -> costs.Job:
    n_rows, n_columns = plan.rows.shape
    step = costs.fit_job((0, 0), n_rows, math.ceil(n_columns / 2), 8, 3)
    return step.times(math.ceil(_TYPICAL_STEPS * effort))


def search(engine: Engine, plan: Plan, effort: float, scoring: Any, progress: Progress) -> Findings:
    """Call it inside `with engine:`. `progress` counts to 100."""
    facts, stage = plan.facts._replace(objective=VARIANCE, stages=()), _Stages(progress)
    scorer, folds = read_scoring(scoring, facts), deal_folds(plan, effort)
    seeds = [child_seed(plan.bags.sampling.seed, i) for i in range(4)]
    goals = read_goals(plan, wants_the_median(scorer))
    goals = goals[-1:] if needs_positive_means(scorer) else goals
    start = make_start(engine, plan, goals, folds, effort, seeds[0])
    held, goal = HeldRows(start.data, folds), start.data.goal

    styles = choose_styles(effort, plan.rows.shape[1])
    candidates = _enter(start, held, styles, seeds[1])
    opinions = _race(start, held, candidates, stage.between(10, 75 if folds.refits else 99))
    rate = _rater(plan, start.formula, held, scorer)
    aimed = Aimed(blend(held, opinions), 0 * goal.constant)
    if scoring is not None:
        aimed = aim(held, aimed.blend, opinions, rate)
    weights, fair = aimed.blend
    if folds.refits:
        grown = _refit(start, candidates, weights[1:], seeds[2], stage.between(75, 99))
    else:
        grown = [one.forests * bool(w) for one, w in zip(candidates, weights[1:], strict=True)]

    forest, formula = _assemble(start, styles, aimed, grown)
    spread = None
    if not facts.classes:
        errors = (held.targets - to_means(formula.link, fair, np))[0, np.argsort(held.rows)]
        part = TrainingRows(start.data, folds.fold < folds.n_run, seeds[3])
        spread = learn_spread(part, errors, facts, seeds[3])
    means = np.full((plan.bags.n_rows, sum(facts.voting.n_classes) or 1), np.nan)
    means[given_rows(plan)[held.rows]] = as_means(formula, fair.T, np)
    everyone = np.ones(len(held.rows), bool)
    members = _list_members(candidates, grown, weights, [rate(o.fair, everyone) for o in opinions])
    stage.between(99, 100)(1)
    model = BlendedModel(forest, engine.name, facts, formula, spread)
    return Findings(model, members, describe_scoring(scorer), rate(fair, everyone), means)


class _Stages:
    """Turns how far each stage is into whole steps of one bar."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._shown = progress, 0

    def between(self, first: int, last: int) -> Report:
        def report(share: float) -> None:
            self._progress(step := max(int(first + (last - first) * share) - self._shown, 0))
            self._shown += step

        return report


def _enter(start: Start, held: HeldRows, styles: list[ChainStyle], seed: int) -> list[Candidate]:
    fold, n_run = held.folds.fold, held.folds.n_run
    parts = [TrainingRows(start.data, fold != k, seed) for k in range(n_run)]
    return [
        Candidate(held, parts, style, start.scores[:n_run], child_seed(seed, i))
        for i, style in enumerate(styles)
    ]


def _race(
    start: Start, held: HeldRows, candidates: list[Candidate], report: Report
) -> list[Opinion]:
    """Return the opinions of the additive model and of each candidate."""
    scores = start.data.engine.to_host(held.gather(start.scores[: held.folds.n_run]))
    scores, n_steps = scores + start.data.goal.constant, 0

    def opinions() -> list[Opinion]:
        return [Opinion(scores, scores), *(one.opinion() for one in candidates)]

    while running := [one for one in candidates if one.is_running]:
        for one in running:
            one.step()
        n_steps += 1
        if n_steps in _CHECKPOINTS:
            for one, weight in zip(candidates, blend(held, opinions()).weights[1:], strict=True):
                if not weight and n_steps >= _TRIAL_SHARE * one.style.most_steps:
                    one.stop()
        done = (one.n_steps / one.style.most_steps if one.is_running else 1 for one in candidates)
        report(sum(done) / len(candidates))
    return opinions()


def _rater(plan: Plan, formula: Formula, held: HeldRows, scorer: Any) -> Rate:
    y = to_host(plan.targets.values)[given_rows(plan)[held.rows]]
    judge, true = Judge(scorer, plan.facts), true_labels(y, plan.facts.classes)
    is_weighted = plan.bags.sampling.weights is not None

    def rate(scores: np.ndarray, chosen: np.ndarray) -> float:
        means = as_means(formula, scores.T[chosen], np)
        return judge(true[chosen], means, held.weights[chosen] if is_weighted else None)

    return rate


def _refit(
    start: Start, candidates: list[Candidate], weights: np.ndarray, seed: int, report: Report
) -> list[list[Forest]]:
    """Return each candidate's forests, grown on all rows. One without weight has none."""
    part = TrainingRows(start.data, np.ones(start.data.rows.shape[0], bool), seed)
    lengths = (weights > 0) * [round(one.best_steps * _LONGER) for one in candidates]
    grown: list[list[Forest]] = [[] for _ in candidates]
    for i in np.flatnonzero(lengths).tolist():
        style = candidates[i].style._replace(n_trees=candidates[i].style.n_trees * _THICKER)
        chain = Chain(part, style, start.scores[-1], child_seed(seed, i))
        for _ in range(lengths[i]):
            grown[i].append(chain.step())
            report(sum(map(len, grown)) / lengths.sum())
    return grown


def _assemble(
    start: Start, styles: list[ChainStyle], aimed: Aimed, grown: list[list[Forest]]
) -> tuple[Forest, Formula]:
    """Multiply the weights into the leaves and the curves."""
    engine, formula, weights = start.data.engine, start.formula, aimed.blend.weights
    share = float((weights * [1.0, *(style.start for style in styles)]).sum())
    level = (start.data.goal.constant + aimed.shift).T + share * start.level
    parts = [move_forest(_one_leaf(level), engine.adopt)]
    for weight, forests in zip(weights[1:].tolist(), grown, strict=True):
        parts += [forest._replace(values=forest.values * weight) for forest in forests]
    forest = concatenate(parts, engine.xp)
    deviation = engine.xp.zeros(len(forest.leaf_rows), np.float32)
    values = as_single(forest.values).astype(np.float64)  # which halves them in a file
    curves = formula.additive._replace(values=formula.additive.values * share)
    formula = formula._replace(additive=curves if share else take_curves(curves, []))
    if not any(style.projects and forests for style, forests in zip(styles, grown, strict=True)):
        formula = formula._replace(projections=bare_curves([], [], []))
    return forest._replace(values=values, leaf_deviation=deviation), formula


def _one_leaf(values: np.ndarray) -> Forest:
    splits, level_sets = np.empty((0, 4), np.uint32), np.empty((0, 8), np.uint32)
    leaf = np.ones(1, np.int32), np.ones(1), np.zeros(1, np.float32), values
    return Forest(np.zeros(2, np.int64), splits, level_sets, *leaf)


def _list_members(
    candidates: list[Candidate], grown: list[list[Forest]], weights: np.ndarray, scores: list[float]
) -> dict[str, list[Any]]:
    return {
        "member": ["additive model", *(one.style.name for one in candidates)],
        "score": scores,
        "weight": weights.tolist(),
        "steps_tried": [0, *(one.n_steps for one in candidates)],
        "steps": [0, *map(len, grown)],
        "trees": [0, *(sum(forest.n_trees for forest in forests) for forests in grown)],
    }

"""The whole fit: the additive model, a race of chains, their blend, and one fit to all rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines import costs
from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import Curves, Engine
from gpuforest.engines.objectives import VARIANCE
from gpuforest.inputs import Table
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.auto.blended import BlendedModel, Formula, as_means, widen, widened_schema
from gpuforest.model.auto.curves import bare_curves, move_curves, take_curves
from gpuforest.model.fitted import Facts
from gpuforest.model.forest import Array, Forest, concatenate, move_forest
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import Progress
from gpuforest.training.auto.additive import AdditiveFit, AdditiveSearch
from gpuforest.training.auto.aims import Aimed, aim, read_scoring, wants_the_median
from gpuforest.training.auto.blending import blend
from gpuforest.training.auto.candidates import Candidate, HeldRows, Opinion
from gpuforest.training.auto.chains import Chain, ChainStyle, SearchData, TrainingRows, child_seed
from gpuforest.training.auto.goal import DealtRows, Goal, deal_folds, read_goals
from gpuforest.training.auto.spread import learn_spread
from gpuforest.training.auto.styles import choose_styles
from gpuforest.training.auto.terms import Basis, combine_terms, make_projections, make_terms
from gpuforest.training.plan import Plan
from gpuforest.training.scoring import Judge, describe_scoring, true_labels

_SAMPLE_ROWS, _SAMPLE_CELLS = 2**15, 2**25  # the most that the additive model learns from
_DENSE_CELLS = 2**25  # a larger sparse table stays so, and gets no projections
_PENALTY_FITS = 12  # at an effort of 1
_LOG_GAIN = 0.99  # the ratio of losses at which the log link is taken
_CHECKPOINTS = (12, 24, 48, 96, 192, 384)  # steps after which chains without weight are dropped
_LONGER, _THICKER = 1.15, 2  # the fit to all rows takes so many more steps, and trees in each
_TYPICAL_TREES = 2000  # of a search


class Findings(NamedTuple):
    model: BlendedModel
    score: float
    scoring: str
    means: np.ndarray  # (n_rows given, classes or 1): held-out predictions, or NaN
    members: dict[str, list[Any]]  # the columns of a table


class _Additive(NamedTuple):
    """The additive model of all rows, and the scores of each fold's and then of its own."""

    curves: Curves
    level: np.ndarray
    scores: list[Array]  # each (width, n_rows), less the constant


def search_job(plan: Plan, effort: float) -> costs.Job:
    n_rows, n_columns = plan.rows.shape
    step = costs.fit_job((0, 0), n_rows, math.ceil(n_columns / 2), 8, 2)
    return step.times(math.ceil(_TYPICAL_TREES * effort / 2))


def search(engine: Engine, plan: Plan, effort: float, scoring: Any, progress: Progress) -> Findings:
    """Call it inside `with engine:`. `progress` counts to 100."""
    facts, sampling = plan.facts._replace(objective=VARIANCE, stages=()), plan.bags.sampling
    scorer = read_scoring(scoring, facts)
    folds, seeds = deal_folds(plan, effort), [child_seed(sampling.seed, i) for i in range(5)]
    rows, goals = _read_rows(engine, plan), read_goals(plan, wants_the_median(scorer))
    terms, fit = _fit_additive(rows, facts, goals, folds, effort, seeds[0])
    additive, goal = _score_rows(rows, terms, fit), fit.goal
    projections = (
        bare_curves([], [], []) if rows.is_sparse else make_projections(engine, terms, seeds[1])
    )
    del terms
    data = _share_data(plan, rows, goal, projections)
    formula = Formula(goal.loss.link, goal.offset, goal.unit, additive.curves, projections)
    advance = _Advance(progress)
    advance(10)

    held = HeldRows(data, folds)
    styles = choose_styles(effort, *rows.shape)
    start = engine.to_host(held.gather(additive.scores[:-1])) + goal.constant
    candidates = _enter(held, folds, styles, additive, seeds[2])
    opinions = _race(
        held, Opinion(start, start), candidates, lambda share: advance(10 + 65 * share)
    )
    rate = _rater(plan, facts, formula, held, scorer)
    aimed = Aimed(blend(held, opinions), 0 * goal.constant)
    if scoring is not None:
        aimed = aim(held, aimed.blend, opinions, rate)

    weights, fair = aimed.blend
    grown = _refit(
        data, candidates, weights[1:], additive, seeds[3], lambda x: advance(75 + 24 * x)
    )
    forest, formula = _assemble(data, formula, additive, styles, aimed, grown)
    means = np.full((plan.bags.n_rows, sum(facts.voting.n_classes) or 1), np.nan)
    means[_given_rows(plan)[held.rows]] = as_means(formula, fair.T, np)
    spread = None
    if not facts.classes:
        errors = (
            held.targets[0] - (as_means(formula._replace(offset=0.0, unit=1.0), fair.T, np))[:, 0]
        )
        part = TrainingRows(data, folds.fold < folds.n_run, seeds[4])
        spread = learn_spread(part, errors[np.argsort(held.rows)], facts, seeds[4])
    everyone = np.ones(len(held.rows), bool)
    scores = [rate(one.fair, everyone) for one in opinions]
    members = _list_members(fit, candidates, grown, weights, scores)
    advance(100)
    model = BlendedModel(forest, engine.name, facts, formula, spread)
    return Findings(model, rate(fair, everyone), describe_scoring(scorer), means, members)


class _Advance:
    """Turns how far the search is into whole steps of a bar."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._shown = progress, 0

    def __call__(self, percent: float) -> None:
        self._progress(step := max(int(percent) - self._shown, 0))
        self._shown += step


def _given_rows(plan: Plan) -> np.ndarray:
    keep = plan.bags.keep
    return np.arange(plan.bags.n_rows) if keep is None else np.flatnonzero(keep)


def _read_rows(engine: Engine, plan: Plan) -> Reader:
    rows = plan.rows if plan.bags.keep is None else plan.rows.take(_given_rows(plan))
    if isinstance(rows, SparseTable) and math.prod(rows.shape) <= _DENSE_CELLS:
        rows = Table(rows.X.toarray())
    return Reader(engine, rows)


def _fit_additive(
    rows: Reader, facts: Facts, goals: list[Goal], folds: DealtRows, effort: float, seed: int
) -> tuple[Basis, AdditiveFit]:
    engine, (n_rows, n_columns), width = rows.engine, rows.shape, len(goals[0].targets)
    n_taken = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns), 64)
    sample = np.sort(shuffled_order(n_rows, seed, np)[:n_taken])
    X, weights = rows[engine.adopt(sample)], goals[0].weights[sample]
    terms = make_terms(engine, X, facts.schema.n_levels, weights, width)
    first, *others = (AdditiveSearch(engine, terms, goal, folds, sample) for goal in goals)
    n_fits = int(_PENALTY_FITS * math.sqrt(effort))
    best = first.tuned(first.first_fit(), n_fits)
    for other in others:
        if (found := other.first_fit(best.powers)).loss < best.loss * _LOG_GAIN:
            best = other.tuned(found, n_fits // 2)
    return terms, best


def _score_rows(rows: Reader, terms: Basis, fit: AdditiveFit) -> _Additive:
    engine, (width, n_fits, _) = rows.engine, fit.factors.shape
    by_fit = fit.factors.transpose(1, 0, 2).reshape(n_fits * width, -1)
    curves, level = combine_terms(engine, terms, by_fit)
    own = move_curves(curves, engine.adopt)
    scores = engine.xp.concatenate(
        [engine.interpolate(own, engine.adopt(X)) for _, X in rows.blocks()]
    )
    scores = engine.xp.ascontiguousarray((scores + engine.adopt(level)).T)
    last = curves._replace(values=np.ascontiguousarray(curves.values[:, -width:]))
    return _Additive(last, level[-width:], list(scores.reshape(n_fits, width, -1)))


def _share_data(plan: Plan, rows: Reader, goal: Goal, projections: Curves) -> SearchData:
    engine, schema, table = rows.engine, plan.facts.schema, rows.table
    if not rows.is_sparse:
        X = widen(engine, projections, engine.adopt(rows[:]))
        table = Table(engine.xp.ascontiguousarray(X), table.device)
    codes = table.encode(engine, widened_schema(schema, projections.width))
    own = engine.adopt(goal.targets), engine.adopt(goal.weights)
    groups = plan.bags.sampling.groups
    return SearchData(engine, goal, Reader(engine, table), codes, schema.n_columns, groups, *own)


def _enter(
    held: HeldRows, folds: DealtRows, styles: list[ChainStyle], additive: _Additive, seed: int
) -> list[Candidate]:
    parts = [TrainingRows(held.data, folds.fold != k, seed) for k in range(folds.n_run)]
    return [
        Candidate(held, parts, style, additive.scores[:-1], child_seed(seed, i))
        for i, style in enumerate(styles)
    ]


def _race(
    held: HeldRows, start: Opinion, candidates: list[Candidate], report: Callable[[float], None]
) -> list[Opinion]:
    """Return the opinions of the additive model and of each candidate."""
    n_steps = 0
    while running := [one for one in candidates if one.is_running]:
        for one in running:
            one.step()
        n_steps += 1
        if n_steps in _CHECKPOINTS:
            weights = blend(held, [start, *(one.opinion() for one in candidates)]).weights
            for one, weight in zip(candidates, weights[1:], strict=True):
                if one.is_running and not weight and n_steps * 5 >= one.style.most_steps:
                    one.drop()
        done = (one.n_steps / one.style.most_steps if one.is_running else 1 for one in candidates)
        report(sum(done) / len(candidates))
    return [start, *(one.opinion() for one in candidates)]


def _rater(
    plan: Plan, facts: Facts, formula: Formula, held: HeldRows, scorer: Any
) -> Callable[[np.ndarray, np.ndarray], float]:
    y = held.data.engine.to_host(plan.on_host().targets.values)[_given_rows(plan)[held.rows]]
    judge, true = Judge(scorer, facts), true_labels(y, facts.classes)
    is_weighted = plan.bags.sampling.weights is not None

    def rate(scores: np.ndarray, chosen: np.ndarray) -> float:
        means = as_means(formula, scores.T[chosen], np)
        return judge(true[chosen], means, held.weights[chosen] if is_weighted else None)

    return rate


def _refit(
    data: SearchData,
    candidates: list[Candidate],
    weights: np.ndarray,
    additive: _Additive,
    seed: int,
    report: Callable[[float], None],
) -> list[list[Forest]]:
    """Return each candidate's forests, grown on all rows. One without weight has none."""
    part = TrainingRows(data, np.ones(data.rows.shape[0], bool), seed)
    lengths = [round(one.best_steps * _LONGER) for one in candidates] * (weights > 0)
    grown: list[list[Forest]] = [[] for _ in candidates]
    for i in np.flatnonzero(lengths).tolist():
        style = candidates[i].style._replace(n_trees=candidates[i].style.n_trees * _THICKER)
        chain = Chain(part, style, additive.scores[-1], child_seed(seed, i))
        for _ in range(lengths[i]):
            grown[i].append(chain.step())
            report(sum(map(len, grown)) / lengths.sum())
    return grown


def _assemble(
    data: SearchData,
    formula: Formula,
    additive: _Additive,
    styles: list[ChainStyle],
    aimed: Aimed,
    grown: list[list[Forest]],
) -> tuple[Forest, Formula]:
    """Multiply the weights into the leaves and the curves."""
    engine, weights = data.engine, aimed.blend.weights
    share = float((weights * [1.0, *(style.start for style in styles)]).sum())
    level = (data.goal.constant + aimed.shift).T + share * additive.level
    one, none = np.ones(1), np.empty((0, 8), np.uint32)
    leaf = Forest(
        np.zeros(2, np.int64),
        none[:, :4],
        none,
        one.astype(np.int32),
        one,
        one.astype(np.float32),
        level,
    )
    parts = [move_forest(leaf, engine.adopt)]
    for weight, forests in zip(weights[1:].tolist(), grown, strict=True):
        parts += [forest._replace(values=forest.values * weight) for forest in forests]
    forest = concatenate(parts, engine.xp)
    # Files hold float32 leaves. A GPU flushes the least of those to zero.
    values = (forest.values * (abs(forest.values) > 2.0**-100)).astype(np.float32)
    forest = forest._replace(
        values=values.astype(np.float64), leaf_deviation=0 * forest.leaf_deviation
    )
    curves = additive.curves._replace(values=additive.curves.values * share)
    if not any(style.projects and forests for style, forests in zip(styles, grown, strict=True)):
        formula = formula._replace(projections=bare_curves([], [], []))
    return forest, formula._replace(additive=curves if share else take_curves(curves, []))


def _list_members(
    fit: AdditiveFit,
    candidates: list[Candidate],
    grown: list[list[Forest]],
    weights: np.ndarray,
    scores: list[float],
) -> dict[str, list[Any]]:
    names = ["additive model"]
    for style in (one.style for one in candidates):
        kind = "ExtraTrees" if style.random_cuts else "forests"
        names.append(f"{kind} of depth {style.max_depth}" + ", projections" * style.projects)
    return {
        "member": names,
        "score": scores,
        "weight": weights.tolist(),
        "steps_tried": [0, *(one.n_steps for one in candidates)],
        "steps": [0, *map(len, grown)],
        "trees": [0, *(sum(forest.n_trees for forest in forests) for forests in grown)],
    }

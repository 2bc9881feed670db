"""From a plan to a fitted model: grow, join the earlier trees, and look out of bag."""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.choice import engine_for, name_devices
from gpuforest.engines.interface import Engine, Truth
from gpuforest.engines.problem import MAX_LEAVES
from gpuforest.model.bags import weighted_rows
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array, Forest, concatenate, move_forest
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import average
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.progress import Progress, progress_bar
from gpuforest.runtime.threads import share_among
from gpuforest.training.growing import RankedTable, grow_trees
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.out_of_bag import OutOfBag, OutOfBagScores, r_squared, trace_out_of_bag
from gpuforest.training.plan import Plan
from gpuforest.training.quantiles.learning import learn_quantiles
from gpuforest.training.scoring import Judge, is_scorer, predictions, true_labels


class Fitted(NamedTuple):
    model: Model
    device: str
    scores: OutOfBagScores | None = None


def run_plan(
    plan: Plan,
    engine: Engine,
    earlier: Model | None = None,
    verbose: int = 0,
    grown: Forest | None = None,
    ranked: RankedTable | None = None,
) -> Fitted:
    """Return a model of the `earlier` trees and the plan's.

    grown: the plan's trees on the host, if `grow_trees` has made them elsewhere.
    ranked: the plan's table, if it is ranked already.
    """
    with engine:
        model = _all_trees(plan, engine, earlier, verbose, grown, ranked)
        if plan.learns_quantiles:
            model = _with_quantiles(plan, engine, model, verbose)
        if leaf_kind(plan.rule.objective).learns:
            model = _with_learnt_leaves(plan, engine, model, earlier, verbose)
        scores = score_out_of_bag(plan, engine, model, verbose) if plan.oob_score else None
    return Fitted(model, engine.name, scores)


def run_shared(
    plan: Plan,
    engines: list[Engine],
    earlier: Model | None = None,
    verbose: int = 0,
    grown: Forest | None = None,
) -> Fitted:
    """Like `run_plan`, with the trees shared among the engines. One of them does the rest."""
    if len(engines) > 1 and plan.bags.trees and grown is None:
        with progress_bar("Growing", len(plan.bags.trees), "tree", verbose) as progress:
            grown = grow_on_host(plan, engines, progress)
    fitted = run_plan(plan, engine_for(plan.rows.device, engines), earlier, verbose, grown)
    return fitted._replace(device=name_devices([engine.name for engine in engines]))


def grow_on_host(plan: Plan, engines: list[Engine], progress: Progress) -> Forest:
    """Return the plan's new trees on the host. Each engine grows an even run of them."""

    def grow(engine: Engine, trees: range, report: Progress) -> Forest:
        with engine:
            forest = grow_trees(engine, plan.for_trees(trees), report, None)
            return move_forest(forest, engine.to_host)

    if len(engines) == 1:
        return grow(engines[0], plan.bags.trees, progress)
    plan = plan.on_host()  # from where every GPU can read it, with or without peer access
    return concatenate(share_among(engines, plan.bags.trees, grow, progress))


def _all_trees(
    plan: Plan,
    engine: Engine,
    earlier: Model | None,
    verbose: int,
    forest: Forest | None,
    ranked: RankedTable | None,
) -> Model:
    if earlier is not None and not plan.bags.trees:
        return Model(earlier.forest(engine), engine.name, plan.facts)
    if forest is None:
        with progress_bar("Growing", len(plan.bags.trees), "tree", verbose) as progress:
            forest = grow_trees(engine, plan, progress, ranked)
    check_leaves(len(forest.leaf_rows) + (earlier.n_leaves if earlier else 0))
    if earlier is not None:
        forest = earlier.joined(forest, engine)
    return Model(forest, engine.name, plan.facts)


def check_leaves(n_leaves: int) -> None:
    if n_leaves > MAX_LEAVES:
        raise ValueError(
            f"The forest has {n_leaves:,} leaves, and the limit is {MAX_LEAVES:,}. "
            "Grow fewer trees, or raise min_samples_leaf."
        )


def _with_quantiles(plan: Plan, engine: Engine, model: Model, verbose: int) -> Model:
    forest, y = model.forest(engine), engine.adopt(plan.targets.values)[:, 0]
    with progress_bar("Calibrating", model.n_trees, "tree", verbose) as progress:
        learnt = learn_quantiles(engine, plan.rows, y, forest, plan.facts.all_bags, progress)
    return Model(forest, engine.name, plan.facts, learnt)


def _with_learnt_leaves(
    plan: Plan, engine: Engine, model: Model, earlier: Model | None, verbose: int
) -> Model:
    kind, forest, learnt = leaf_kind(plan.rule.objective), model.forest(engine), []
    if plan.bags.trees:
        with progress_bar("Filling leaves", len(plan.bags.trees), "tree", verbose) as progress:
            learnt.append(kind.learn(plan, engine, forest, progress))
    return kind.make_model(forest, engine, plan.facts, earlier, learnt)


def score_out_of_bag(plan: Plan, engine: Engine, model: Model, verbose: int) -> OutOfBagScores:
    facts, forest, table = model.facts, model.forest(engine), model.table(engine)
    y = engine.xp.ascontiguousarray(engine.adopt(plan.targets.values))
    rows, truth = Reader(engine, plan.rows), Truth(y, plan.targets.n_classes)
    with progress_bar("Out of bag", model.n_trees, "tree", verbose) as progress:
        if (kind := leaf_kind(facts.objective)).learns:
            scores = kind.judge(plan, rows, model, progress)
            _warn_of_unscored(int((weighted_rows([plan.bags]) & (scores.n_trees == 0)).sum()))
            return scores
        found = trace_out_of_bag(rows, truth, forest, table, facts.all_bags, progress)
    _warn_of_unscored(plan.bags.sampling.n_rows - found.n_scored)
    with np.errstate(invalid="ignore"):
        means = average(found.votes.sums, found.votes.n_trees[:, None], facts.voting)
    score = _score(plan, engine, y, means, found) if found.n_scored else np.nan
    return OutOfBagScores(score, found.curve, *map(engine.to_host, (found.votes.n_trees, means)))


def _warn_of_unscored(n_unscored: int) -> None:
    if n_unscored:
        warn_caller(
            f"Some inputs do not have OOB scores: every tree drew {n_unscored} of the rows, which "
            "are NaN and left out of the score. Grow more trees, or lower max_samples."
        )


def _score(plan: Plan, engine: Engine, y: Array, means: Array, found: OutOfBag) -> float:
    scoring, facts = plan.oob_score, plan.facts
    if not isinstance(scoring, bool | np.bool_):
        y, means = (engine.to_host(one[found.is_scored]) for one in (y, means))
        true = true_labels(y, facts.classes)
        if is_scorer(scoring):
            return Judge(scoring, facts)(true, means)
        return scoring(true, predictions(means, facts))
    if facts.classes:
        return (found.n_scored - found.total_error) / found.n_scored
    return r_squared(engine, y, means, found)

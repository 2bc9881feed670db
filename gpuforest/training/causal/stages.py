"""The forests of an honest fit: one for each round of centring, and then the last.

Whoever runs the fit grows the trees of `plan_next`, and gives them to `learn` or to `finish`.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest.engines.choice import Chooser, engine_for, name_devices
from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import CAUSAL
from gpuforest.engines.orders import derive
from gpuforest.engines.problem import MAX_TREES, Targets
from gpuforest.engines.sampling import drawn_units
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Forest
from gpuforest.model.honest.estimates import means_out_of_bag
from gpuforest.model.honest.fitted import HonestModel, Scale
from gpuforest.model.honest.moments import row_moments
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.causal import centring
from gpuforest.training.causal.centring import Learnt
from gpuforest.training.causal.filling import fill_leaves
from gpuforest.training.causal.results import causal_results, find_residuals, mean_results
from gpuforest.training.causal.study import Study
from gpuforest.training.growing import RankedTable, grow_trees, rank_table
from gpuforest.training.plan import Plan, plan_stage
from gpuforest.training.run import check_leaves, grow_on_host
from gpuforest.training.targets import Answers

_SPARE_COLUMNS = 20  # max_features="auto" is this many more than the root of the columns
# In a small tree even the first cuts would get the coarse bins of small nodes. That blurs a step,
# and leaves of 10 rows and more are too large for later cuts to sharpen it.
_FEW_ROWS, _BINS_OF_FEW_ROWS = 4096, 128


class HonestFit(NamedTuple):
    model: HonestModel
    results: dict[str, object]  # the estimator's attributes


def fit_study(study: Study, chooser: Chooser) -> HonestFit:
    """Run all stages here, with the trees shared among the engines that suit the work."""
    learnt: Learnt = ()
    plan, verbose = plan_next(study, learnt), study.settings.verbose
    n_trees = sum(map(len, stage_trees(study)))
    engines = chooser.for_fit(plan.job.times(n_trees // len(plan.bags.trees)), study.rows.device)
    engine = engine_for(study.rows.device, engines)
    with engine:
        ranked = rank_table(engine, plan) if len(engines) == 1 else None
        with progress_bar("Growing", n_trees, "tree", verbose) as progress:

            def grow(plan: Plan, ranked: RankedTable | None) -> Forest:
                if ranked is None:
                    return grow_on_host(plan, engines, progress)
                return grow_trees(engine, plan, progress, ranked)

            for _ in study.rounds:
                learnt = learn(study, learnt, engine, grow(plan, ranked))
                plan = plan_next(study, learnt)
            forest = grow(plan, ranked)
        del ranked
        fitted = finish(study, learnt, engine, forest, verbose)
    fitted.results["device_"] = name_devices([one.name for one in engines])
    return fitted


def stage_trees(study: Study) -> list[range]:
    """Return the trees of each stage."""
    last = study.request.trees
    return [*(range(centring.count_trees(name, len(last))) for name in study.rounds), last]


def plan_next(study: Study, learnt: Learnt) -> Plan:
    """Return the plan of the first stage that is not done."""
    settings = study.settings
    if settings.max_features == "auto":
        root = math.ceil(math.sqrt(len(study.schema.useful_columns())))
        settings = replace(settings, max_features=root + _SPARE_COLUMNS)
    units = drawn_units(study.samples.splitting.sampling)
    n_drawn = (units.n_draws or 0) * study.bags.sampling.n_rows // units.n_rows
    if n_drawn <= _FEW_ROWS:
        settings = replace(settings, max_candidates=_BINS_OF_FEW_ROWS)
    if len(learnt) < len(study.rounds):
        bags, columns = _round_bags(study, len(learnt)), [centring.next_target(study, learnt)]
        leaf_rows = centring.count_leaf_rows(study.rounds[len(learnt)], n_drawn)
        settings = replace(settings, min_samples_leaf=leaf_rows, max_depth=None, min_split_share=0)
    else:
        bags, columns = study.samples.splitting, _last_targets(study, learnt)
    answers = Answers(Targets(np.column_stack(columns), ()), [])
    plan = plan_stage(settings, study.rows, study.schema, answers, bags)
    rule = plan.rule._replace(min_share=int(settings.min_split_share * 2**32))
    return plan._replace(rule=rule._replace(objective=CAUSAL) if len(columns) > 1 else rule)


def learn(study: Study, learnt: Learnt, engine: Engine, forest: Forest) -> Learnt:
    """Add what the trees of `plan_next` predict out of bag."""
    found = means_out_of_bag(Reader(engine, study.rows), forest, _round_bags(study, len(learnt)))
    return centring.add_round(study, learnt, engine.to_host(found)[:, 0])


def finish(
    study: Study, learnt: Learnt, engine: Engine, forest: Forest, verbose: int = 0
) -> HonestFit:
    """Return the fit, given the trees of the last stage."""
    check_leaves(len(forest.leaf_rows))
    plan, moments = plan_next(study, learnt), row_moments(*_last_targets(study, learnt))
    with progress_bar("Filling", forest.n_trees, "tree", verbose) as progress:
        rows = Reader(engine, study.rows)
        forest, found = fill_leaves(rows, forest, study.samples, moments, progress)
    facts = plan.facts._replace(
        objective=plan.rule.objective,
        n_outputs=len(moments),
        stages=(plan.facts.stages[0]._replace(bags=study.samples.whole),),
    )
    trees = Model(forest, engine.name, facts)
    if study.treatment is None:
        return HonestFit(HonestModel(trees, study.y_scale, None), mean_results(study, found))
    scale = Scale(0.0, study.y_scale.unit / study.treatment.scale.unit)
    residuals = find_residuals(study, learnt, found)
    results = causal_results(study, learnt, residuals) | {"oob_effect_": scale.restore(found)}
    return HonestFit(HonestModel(trees, scale, residuals), results)


def _round_bags(study: Study, number: int) -> Bags:
    """Each round has a seed of its own, and its trees are neither honest nor in pairs."""
    bags = study.samples.splitting
    seed = int(derive(np.full(1, bags.sampling.seed, np.uint64), MAX_TREES + number)[0])
    sampling = bags.sampling._replace(seed=seed, in_halves=False)
    return bags._replace(trees=stage_trees(study)[number], sampling=sampling)


def _last_targets(study: Study, learnt: Learnt) -> list[np.ndarray]:
    if study.treatment is None:
        return [study.kept(study.y)]
    return list(centring.unexpected(study, learnt))

"""Ranking the table of a plan, and growing its new trees."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes, Targets
from gpuforest.engines.ranked import take_columns, take_rows
from gpuforest.inputs import Table
from gpuforest.model.fitted import HOST
from gpuforest.model.forest import COLUMN_MASK, Forest, is_on_host
from gpuforest.model.visiting import find_leaves
from gpuforest.runtime.progress import Progress
from gpuforest.training.categories.choice import with_orders
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.plan import Plan


class RankedTable(NamedTuple):
    """The ranks of a plan's table. They serve any plan on those rows and columns, or on fewer."""

    codes: Codes
    keep: np.ndarray | None  # bool (n_rows,): the rows that it holds, if not all

    def take_rows(self, engine: Engine, keep: np.ndarray | None) -> "RankedTable":
        """Return the rows of a plan with this `Bags.keep`, on the engine."""
        codes = engine.adopt_codes(self.codes)
        if self.keep is not None and (keep is None or (keep > self.keep).any()):
            raise ValueError("The plan has rows that were not ranked.")
        if (
            keep is not None
            and not (chosen := keep if self.keep is None else keep[self.keep]).all()
        ):
            codes = take_rows(engine, codes, np.flatnonzero(chosen))
        return RankedTable(codes, keep)

    def take_columns(self, engine: Engine, columns: np.ndarray) -> "RankedTable":
        return RankedTable(take_columns(engine, engine.adopt_codes(self.codes), columns), self.keep)


def rank_table(engine: Engine, plan: Plan) -> RankedTable:
    """Rank the plan's rows that have weight."""
    return RankedTable(_kept_rows(plan).encode(engine, plan.facts.schema), plan.bags.keep)


def _kept_rows(plan: Plan) -> Table:
    return plan.rows if plan.bags.keep is None else plan.rows.take(np.flatnonzero(plan.bags.keep))


def grow_trees(
    engine: Engine, plan: Plan, progress: Progress, ranked: RankedTable | None = None
) -> Forest:
    """Return the plan's new trees: on the engine, unless they are too large for it."""
    trees, sampling, keep = plan.bags.trees, plan.bags.sampling, plan.bags.keep
    values = (to_host if engine.name == HOST else engine.adopt)(plan.targets.values)
    values = leaf_kind(plan.rule.objective).growth_targets(values, keep, engine)
    if keep is not None:
        values = values[engine.adopt(np.flatnonzero(keep))]
    schema, rule, targets = plan.facts.schema, plan.rule, Targets(values, plan.targets.n_classes)
    useful = schema.useful_columns()
    # A blank column would use up draws, so the trees are grown without it and then renumbered.
    if has_blanks := len(useful) < schema.n_columns:
        schema, ranked = schema.take_columns(useful), ranked and ranked.take_columns(engine, useful)
        if rule.monotonic is not None:
            rule = rule._replace(monotonic=rule.monotonic[useful])
    rows = cache(lambda: _kept_rows(plan).take_columns(useful) if has_blanks else _kept_rows(plan))
    codes = ranked.take_rows(engine, keep).codes if ranked else rows().encode(engine, schema)
    codes = with_orders(
        engine, codes, targets, rule, sampling, lambda trial: find_leaves(engine, trial, rows())
    )
    forest = engine.grow(codes, targets, rule, sampling, trees, progress)
    if has_blanks:
        shifts = (useful - np.arange(len(useful))).astype(np.uint32)
        shifts = shifts if is_on_host(forest.splits) else engine.adopt(shifts)
        forest.splits[:, 2] += shifts[forest.splits[:, 2] & np.uint32(COLUMN_MASK)]
    return forest

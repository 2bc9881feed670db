"""Backward elimination of columns: ranked out of bag, and judged on held-out rows."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gpuforest.engines.choice import Chooser, engine_for
from gpuforest.engines.devices import engine_holding, to_host
from gpuforest.explain.importance import draw_seeds, permutation_importance
from gpuforest.model.bags import weighted_rows
from gpuforest.model.query import Query
from gpuforest.model.voting import mean_votes
from gpuforest.runtime.progress import Progress
from gpuforest.training.drawing import Copies
from gpuforest.training.growing import RankedTable, rank_table
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.plan import Plan, make_plan, plan_stage
from gpuforest.training.rule import monotonic_signs
from gpuforest.training.run import Fitted, run_plan
from gpuforest.training.same_rows import fingerprint
from gpuforest.training.scoring import predictions
from gpuforest.training.settings import FitRequest, Settings
from gpuforest.training.targets import Answers, as_columns

_USUAL_FITS = 20  # about what all rounds and folds cost, in fits of the whole table
N_FOLDS = 5
ENOUGH_HELD = 5000  # rows or groups: no more folds are run once this many have been held out


class Round(NamedTuple):
    plan: Plan
    fitted: Fitted
    columns: np.ndarray  # the plan's, among all


class Elimination:
    """Rounds of forests on ever fewer columns of one ranked table.

    Every round draws the same rows, so that only the columns differ between them.
    """

    def __init__(
        self, request: FitRequest, chooser: Chooser, X: Any, y: Any, weights: Any, groups: Any
    ) -> None:
        self.plan = plan = make_plan(request, X, y, weights, groups)
        # Rows that become equal as columns are dropped are no copies.
        self._groups = Copies(plan.bags.row_groups()) if groups is None else groups
        self._request, self._X, self._y, self._weights = request, X, y, weights
        with engine_holding(y) as home:
            self._true = to_host(as_columns(leaf_kind(plan.rule.objective).read_y(y), home))
        engines = chooser.for_fit(plan.job.times(_USUAL_FITS), plan.rows.device)
        self._engine = engine_for(plan.rows.device, engines)  # which holds the ranks
        with self._engine as engine:
            self._ranked = rank_table(engine, plan)

    def folds(self) -> list[np.ndarray]:
        """Return the rows to hold out in turn: whole groups, with the classes spread evenly."""
        bags = self.plan.bags
        rows, groups = np.flatnonzero(weighted_rows([bags])), bags.sampling.groups
        unit_of = np.arange(len(rows)) if groups is None else groups.of_row
        first = rows[np.unique(unit_of, return_index=True)[1]]
        if len(first) < 2 * N_FOLDS:
            return []
        order = check_random_state(self._request.settings.random_state).permutation(len(first))
        order = order[np.argsort(self._true[first[order], 0], kind="stable")]
        fold_of = np.full(bags.n_rows, -1)
        fold_of[rows] = order.argsort()[unit_of] % N_FOLDS
        n_needed = -(-ENOUGH_HELD * N_FOLDS // len(first))
        return [fold_of == fold for fold in range(min(n_needed, N_FOLDS))]

    def rounds(self, sizes: list[int], n_repeats: int) -> Iterator[Round]:
        """Yield the forest of each number of columns. The first size is that of the table."""
        return self._rounds(self._request.settings, self.plan, self._ranked, sizes, n_repeats)

    def errors(
        self, held: np.ndarray, sizes: list[int], n_repeats: int, progress: Progress
    ) -> list[float]:
        """Run all rounds without the held rows, and return each one's total error on them."""
        settings = replace(self._request.settings, oob_score=False, learns_quantiles=False)
        if isinstance(settings.max_samples, Integral):
            settings.max_samples = max(int(settings.max_samples) * (N_FOLDS - 1) // N_FOLDS, 1)
        weights = 1.0 if self._weights is None else np.asarray(to_host(self._weights), float)
        request = self._request._replace(settings=settings)
        plan = make_plan(request, self._X, self._y, np.where(held, 0.0, weights), self._groups)
        totals = []
        for one in self._rounds(settings, plan, self._ranked_for(plan), sizes, n_repeats):
            totals.append(self._total_error(one, np.flatnonzero(held)))
            progress(1)
        return totals

    def _ranked_for(self, plan: Plan) -> RankedTable:
        # Categories, and values that float64 would merge, are numbered by the rows with weight.
        special = self.plan.facts.schema.special.values()
        with self._engine as engine:
            if any(one.levels or one.ranked is not None for one in special):
                return rank_table(engine, plan)
            return self._ranked.take_rows(engine, plan.bags.keep)

    def _rounds(
        self, settings: Settings, plan: Plan, ranked: RankedTable, sizes: list[int], n_repeats: int
    ) -> Iterator[Round]:
        columns, seeds = np.arange(sizes[0]), draw_seeds(n_repeats, settings.random_state)
        engine = self._engine
        for size in [*sizes[1:], 0]:
            fitted = run_plan(plan, engine, verbose=settings.verbose, ranked=ranked)
            yield Round(plan, fitted, columns)
            if not size:
                return
            query = Query(fitted.model, plan.rows, engine, settings.verbose)
            found = permutation_importance(query, self._y, None, None, seeds, settings)
            chosen = np.sort(np.argsort(-found.importances_mean, kind="stable")[:size])
            with engine:
                settings, plan = _narrowed(settings, plan, chosen)
                ranked, columns = ranked.take_columns(engine, chosen), columns[chosen]

    def _total_error(self, one: Round, held: np.ndarray) -> float:
        """Count as `oob_error_` does."""
        model, true = one.fitted.model, self._true[held]
        with self._engine as engine:
            voters = model.forest(engine), model.table(engine), model.facts.voting
            means = engine.to_host(mean_votes(engine, *voters, one.plan.rows.take(held)))
        if (kind := leaf_kind(model.facts.objective)).learns:
            return kind.total_error(true, means)
        if model.facts.classes:
            predicted = predictions(means, model.facts).reshape(true.shape)
            return float((true != predicted).any(axis=1).sum())
        return float(np.square(true.astype(np.float64) - means).mean(axis=1).sum())


def _narrowed(settings: Settings, plan: Plan, chosen: np.ndarray) -> tuple[Settings, Plan]:
    """Return the same fit on only these columns."""
    schema, rows = plan.facts.schema, plan.rows.take_columns(chosen)
    if settings.monotonic_cst is not None:
        signs = monotonic_signs(settings.monotonic_cst, schema)
        settings = replace(settings, monotonic_cst=signs[chosen])
    bags = plan.bags._replace(fingerprint=fingerprint(rows, plan.targets.values))
    answers = Answers(plan.targets, plan.facts.classes)
    return settings, plan_stage(settings, rows, schema.take_columns(chosen), answers, bags)

"""Fitting an imputer: round after round, until the out-of-bag error stops falling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest.engines import costs
from gpuforest.engines.devices import cpu_engine
from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import Engine, Truth, Votes
from gpuforest.engines.problem import MAX_CLASSES, MAX_TARGET, Targets
from gpuforest.inputs import Column, Schema, Table
from gpuforest.model.bags import in_bag_batches
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array, table_width
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import likeliest
from gpuforest.runtime.progress import progress_bar, silent
from gpuforest.training.drawing import plan_bags
from gpuforest.training.growing import grow_trees
from gpuforest.training.imputation.chain import (
    Donors,
    Filler,
    Worksheet,
    count_categories,
    own_copy,
)
from gpuforest.training.imputation.trend import learn_trend
from gpuforest.training.plan import plan_stage
from gpuforest.training.settings import FitRequest, Settings
from gpuforest.training.targets import Answers
from gpuforest.training.totals import pairwise_sum

_EARLY_SHARE, _LEAST_EARLY_TREES = 5, 20  # the rounds before the last grow a fifth of the trees
_USUAL_ROUNDS = 2  # what all rounds cost, in last ones
_PROBES = (32, 2000)  # the fewest and the most per column, if it has so many known cells
_PROBE_CELLS = 2**23  # of all probes' rows, and of one column's votes on them
_LEAST_NAMES = 64  # categories, for a column in which most are unique to count as names or keys
_BLANK = Column("category", {})  # which no tree draws


class Probes(NamedTuple):
    """Copies of some rows, with one column's known cell hidden, and filled like any others.

    The rows themselves would flatter a forest: their other gaps were filled from that very cell.
    """

    rows: slice  # of the worksheet
    places: Array  # of their originals, among the rows in which the column is known
    truth: np.ndarray  # float64


class FillRound(NamedTuple):
    steps: tuple[Filler, ...]
    errors: np.ndarray  # (n_columns,): mean squared error or error rate; NaN with no forest
    scores: np.ndarray  # (n_columns,): the share of the starting guess's error that is gone


def imputation_job(shape: tuple[int, int], settings: Settings) -> costs.Job:
    one = costs.fit_job(shape, shape[0], -(-shape[1] // 2), shape[0], settings.n_estimators)
    return one.times(_USUAL_ROUNDS * shape[1])


class Imputing:
    """The state of a fit. Use it inside `with engine:`."""

    def __init__(
        self, engine: Engine, request: FitRequest, rows: Table, schema: Schema, skip_complete: bool
    ) -> None:
        self._engine, self._request, self._n_rows = engine, request, rows.shape[0]
        X, xp = own_copy(engine, rows), engine.xp
        self._known = [xp.flatnonzero(~xp.isnan(X[:, j])) for j in range(schema.n_columns)]
        self.start = np.array([self._first_guess(X, schema, j) for j in range(schema.n_columns)])
        empty = np.flatnonzero(np.isnan(self.start)).tolist()
        self._schema = schema._replace(special=schema.special | dict.fromkeys(empty, _BLANK))
        by_gaps = sorted(range(schema.n_columns), key=lambda j: -len(self._known[j]))
        has_others = schema.n_columns - len(empty) > 1
        learnt = [j for j in by_gaps if has_others and j not in empty and not self._holds_keys(j)]
        self._gappy = [j for j in learnt if len(self._known[j]) < self._n_rows]
        self._columns = self._gappy if skip_complete else learnt
        self._random = np.random.RandomState(divmod(request.seed, 2**32))
        self._probes: dict[int, Probes] = {}
        self._sheet = Worksheet(engine, self._with_probes(X), self.start)
        for j, probes in self._probes.items():
            self._sheet.X[probes.rows, j] = self.start[j]
        X, self._linear = self._sheet.X[: self._n_rows], np.flatnonzero(self._schema.n_levels <= 2)
        self._ranges = engine.to_host(xp.stack([X.min(axis=0), X.max(axis=0)]))

    def rounds(self, max_iter: int, tol: float, verbose: int) -> list[FillRound]:
        """Return the early rounds, and then the last one, which has all the trees."""
        n_trees, done, before = len(self._request.trees), list[FillRound](), 1.0
        n_early = min(max(n_trees // _EARLY_SHARE, _LEAST_EARLY_TREES), n_trees)
        # With gaps in one column, no round changes what the next would learn from.
        while len(self._gappy) > 1 and len(done) + 1 < max_iter:
            one = self._round(self._gappy, n_early, f"Round {len(done) + 1}", verbose)
            done.append(one._replace(steps=tuple(s._replace(donors=None) for s in one.steps)))
            if not self.mean_error(one) < before * (1 - tol):
                break
            before = self.mean_error(one)
        self._skip_spent_probes()
        return [*done, self._round(self._columns, n_trees, "Last round", verbose)]

    def mean_error(self, one: FillRound) -> float:
        """Return the mean over the columns with gaps, as a share of the starting guesses' error."""
        scores = one.scores[self._gappy]
        return 1 - float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan

    def guesses(self) -> dict[int, tuple[Array, Array]]:
        """Return `Worksheet.guesses` of the table's own rows."""
        found = self._sheet.guesses(self.start).items()
        sizes = {j: self._n_rows - len(self._known[j]) for j, _ in found}
        return {j: (rows[: sizes[j]], values[: sizes[j]]) for j, (rows, values) in found}

    def _first_guess(self, X: Array, schema: Schema, j: int) -> float:
        values = X[self._known[j], j]
        if not len(values) or schema.column(j).levels == {}:
            return np.nan
        if count_categories(schema, j):
            return float(self._engine.xp.bincount(values.astype(np.int64)).argmax())
        if float(abs(values).max()) > MAX_TARGET:
            name = schema.headings[j] if schema.headings else j
            raise ValueError(f"Column {name!r} holds numbers beyond {MAX_TARGET:g}. Rescale it.")
        return float(pairwise_sum(values)) / len(values)

    def _holds_keys(self, j: int) -> bool:
        most = min(max(len(self._known[j]) // 2, _LEAST_NAMES), MAX_CLASSES)
        return count_categories(self._schema, j) > most

    def _with_probes(self, X: Array) -> Array:
        engine, parts, first = self._engine, [X], self._n_rows
        for j in self._columns:
            row_cells = max(X.shape[1] * len(self._columns), count_categories(self._schema, j))
            n_wanted = int(np.clip(_PROBE_CELLS // row_cells, *_PROBES))
            places = shuffled_order(len(self._known[j]), self._next_seed(), engine.xp)[:n_wanted]
            parts.append(X.take(self._known[j][places], axis=0))
            truth = engine.to_host(parts[-1][:, j].copy())
            self._probes[j] = Probes(slice(first, first + len(truth)), places, truth)
            first += len(truth)
        return engine.xp.concatenate(parts)

    def _skip_spent_probes(self) -> None:
        """In the last round, nothing reads a column's probes after its step, so none are filled."""
        gaps = self._sheet.gaps
        for j in gaps.keys() & self._probes.keys():
            is_read = (gaps[j] < self._n_rows) | (gaps[j] >= self._probes[j].rows.stop)
            gaps[j] = gaps[j][is_read]

    def _next_seed(self) -> int:
        return int(self._random.randint(2**64, dtype=np.uint64))

    def _round(self, columns: list[int], n_trees: int, title: str, verbose: int) -> FillRound:
        steps, (errors, baselines) = [], np.full((2, self._schema.n_columns), np.nan)
        with progress_bar(title, len(columns), "column", verbose) as progress:
            for j in columns:
                step, predicted, truth = self._try_on_probes(j, self._grow(j, n_trees))
                self._sheet.fill(step)
                if len(truth):
                    loss = np.not_equal if step.model.facts.classes else _squared_error
                    errors[j] = loss(predicted, truth).mean()
                    baselines[j] = loss(self.start[j], truth).mean()
                steps.append(step._replace(model=self._lean(step.model)))
                progress(1)
        return FillRound(
            tuple(steps), errors, 1 - errors / np.where(baselines > 0, baselines, np.nan)
        )

    def _grow(self, j: int, n_trees: int) -> Model:
        rows, n_classes = self._sheet.rows(self._known[j]), count_categories(self._schema, j)
        y = rows.X[:, j : j + 1].astype(np.int32 if n_classes else np.float64, order="C")
        answers = Answers(Targets(y, ()), [])
        if n_classes:
            answers = Answers(Targets(y, (n_classes,)), [np.arange(n_classes)])
        settings = self._request.settings
        settings = replace(settings, criterion="gini" if n_classes else "squared_error")
        request = FitRequest(settings, self._next_seed(), range(n_trees), None)
        # A copy of a row helps to fill its gaps, so it is no leak, and is not sought.
        bags = plan_bags(request, len(y), None, None)._replace(copies_sought=True)
        schema = self._schema._replace(special=self._schema.special | {j: _BLANK})
        plan = plan_stage(settings, rows, schema, answers, bags)
        forest = grow_trees(self._engine, plan, silent)
        return Model(forest, self._engine.name, plan.facts._replace(schema=self._schema))

    def _try_on_probes(self, j: int, model: Model) -> tuple[Filler, np.ndarray, np.ndarray]:
        """Fill the hidden cells. Return the step, and the guesses and true values that judge it."""
        engine, probes = self._engine, self._probes[j]
        X, votes = engine.to_host(self._sheet.X[probes.rows]), self._vote_out_of_bag(probes, model)
        voted, step = np.flatnonzero(votes.n_trees), Filler(j, model)
        X, truth = X[voted], probes.truth[voted]
        if model.facts.classes:
            guesses = likeliest(votes.sums[voted], model.facts.voting)[0]
        elif len(guesses := votes.sums[voted, 0] / votes.n_trees[voted]):
            X[:, j], columns = guesses, np.append(j, self._linear[self._linear != j])
            trend, flattery = learn_trend(X[:, columns], truth, columns, self._ranges)
            if trend:
                guesses = trend.corrected(cpu_engine(1), X, guesses) - flattery
            order = np.argsort(guesses, kind="stable")
            step = Filler(j, model, trend, Donors(guesses[order], truth[order]))
        self._sheet.X[engine.adopt(probes.rows.start + voted), j] = engine.adopt(guesses)
        return step, guesses, truth

    def _vote_out_of_bag(self, probes: Probes, model: Model) -> Votes:
        """Return on the host the votes of the trees that did not draw each probe's original."""
        engine, xp, n_classes = self._engine, self._engine.xp, model.facts.voting.n_classes
        X, table = self._sheet.X[probes.rows], model.table(engine)
        votes = Votes(xp.zeros((len(X), table_width(table))), xp.zeros(len(X), np.int32))
        truth = probes.truth[:, None].astype(np.int32 if n_classes else np.float64)
        rows, judge = Reader(engine, Table(X)), Truth(engine.adopt(truth), n_classes)
        for trees, counts in in_bag_batches(engine, model.facts.all_bags):
            visits = rows.visit(model.forest(engine), trees, counts.take(probes.places, axis=1))
            engine.trace_errors(visits, table, votes, judge)
        return Votes._make(map(engine.to_host, votes))

    def _lean(self, model: Model) -> Model:
        """Return the trees without the faster forms that predicting has derived from them."""
        return Model(model.forest(self._engine)._replace(), self._engine.name, model.facts)


def _squared_error(predicted: Array, truth: np.ndarray) -> np.ndarray:
    return np.square(predicted - truth)

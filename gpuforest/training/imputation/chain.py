"""A fitted imputer's forests, and how they fill a table. All of it serves both engines."""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.devices import named_gpu
from gpuforest.engines.interface import Engine
from gpuforest.inputs import Schema, Table
from gpuforest.inputs.writing.cells import Form
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array, Forest, LeafTable
from gpuforest.model.voting import SHARE_CELLS, Voting, mean_votes, winning_classes
from gpuforest.runtime.progress import Progress
from gpuforest.runtime.threads import spans
from gpuforest.training.imputation.trend import Trend

DRAWING_ROUNDS = 3  # in which the drawn cells of one row come to suit each other
_NEAR_DONORS = 10
_WHOLE_SHARE = 2.0**32  # shares are added as integers, whose sum has no order


class Donors(NamedTuple):
    """Known cells of a column of numbers, in the order of their out-of-bag predictions."""

    predicted: np.ndarray  # float64 (n_donors,), ascending
    values: np.ndarray  # float64 (n_donors,)


class Filler(NamedTuple):
    column: int
    model: Model  # reads whole rows, and has no split on this column
    trend: Trend | None = None
    donors: Donors | None = None  # only in the last round


class FillChain(NamedTuple):
    schema: Schema
    forms: tuple[Form, ...]
    start: np.ndarray  # float64 (n_columns,): the mean or the commonest category; NaN if empty
    rounds: tuple[tuple[Filler, ...], ...]  # at least one

    @property
    def steps(self) -> list[Filler]:
        return [step for steps in self.rounds for step in steps]


def count_categories(schema: Schema, j: int) -> int:
    """Ordered categories count too, which the trees split as numbers."""
    return len(schema.column(j).levels or ())


class Worksheet:
    """A table on an engine, whose gaps hold the latest guesses."""

    def __init__(self, engine: Engine, X: Array, start: np.ndarray) -> None:
        """X is the engine's own, float64 in C order, and is filled in place."""
        self.engine, self.X, is_missing = engine, X, engine.xp.isnan(X)
        columns = np.flatnonzero(engine.to_host(is_missing.any(axis=0))).tolist()
        self.gaps = {j: engine.xp.flatnonzero(is_missing[:, j]) for j in columns}
        engine.xp.copyto(X, engine.adopt(np.nan_to_num(start)), where=is_missing)

    def rows(self, chosen: Array) -> Table:
        return Table(self.X.take(chosen, axis=0), named_gpu(self.engine.name))

    def fill(self, step: Filler) -> None:
        """Put the forest's best guess in each gap of its column."""
        if (gaps := self.gaps.get(step.column)) is None:
            return
        if step.model.facts.classes:
            self.X[gaps, step.column] = winning_classes(*self._voters(step), self.rows(gaps))[0]
        else:
            self.X[gaps, step.column] = self._best_numbers(step, gaps)

    def draw(self, step: Filler, donors: Donors | None, random: np.random.RandomState) -> None:
        """Put a value in each gap that is as far from the best guess as true values are."""
        if (gaps := self.gaps.get(step.column)) is None:
            return
        engine, j = self.engine, step.column
        luck = engine.adopt(random.random_sample(len(gaps)))
        if not step.model.facts.classes:
            best = self._best_numbers(step, gaps)
            self.X[gaps, j] = _draw_numbers(engine, best, donors, luck) if donors else best
            return
        for part in spans(len(gaps), SHARE_CELLS // 2 // step.model.facts.voting.n_classes[0]):
            shares = mean_votes(*self._voters(step), self.rows(gaps[part]))
            self.X[gaps[part], j] = _draw_categories(engine, shares, luck[part])

    def guesses(self, start: np.ndarray) -> dict[int, tuple[Array, Array]]:
        """Return the rows of each column's gaps, and what they hold. An empty column has none."""
        filled = (j for j in self.gaps if not np.isnan(start[j]))
        return {j: (self.gaps[j], self.X[self.gaps[j], j]) for j in filled}

    def _best_numbers(self, step: Filler, gaps: Array) -> Array:
        rows = self.rows(gaps)
        means = mean_votes(*self._voters(step), rows)[:, 0]
        return step.trend.corrected(self.engine, rows.X, means) if step.trend else means

    def _voters(self, step: Filler) -> tuple[Engine, Forest, LeafTable, Voting]:
        engine, model = self.engine, step.model
        return engine, model.forest(engine), model.table(engine), model.facts.voting


def own_copy(engine: Engine, rows: Table) -> Array:
    """Always float64, or a row's result would depend on the types that its neighbours need."""
    if rows.device is None:  # a GPU would flush the smallest float32 values to zero
        return engine.adopt(np.array(rows.X, np.float64, order="C"))
    return engine.adopt(rows.X).astype(np.float64, order="C")


def replay(engine: Engine, chain: FillChain, rows: Table, progress: Progress) -> Worksheet:
    """Fill the rows as the fit filled its own. `progress` counts the steps."""
    sheet = Worksheet(engine, own_copy(engine, rows), chain.start)
    for step in chain.steps:
        sheet.fill(step)
        progress(1)
    return sheet


def redraw(sheet: Worksheet, chain: FillChain, random: np.random.RandomState) -> None:
    """Replace the guesses with one random imputation."""
    steps = [step for step in chain.rounds[-1] if step.column in sheet.gaps]
    # The donors are themselves a sample, so each imputation takes a bootstrap of them.
    pools = [step.donors and _resampled(step.donors, random) for step in steps]
    for _ in range(DRAWING_ROUNDS):
        for step, donors in zip(steps, pools, strict=True):
            sheet.draw(step, donors, random)


def _resampled(donors: Donors, random: np.random.RandomState) -> Donors:
    chosen = np.sort(random.randint(len(donors.values), size=len(donors.values)))
    return Donors(donors.predicted[chosen], donors.values[chosen])


def _draw_numbers(engine: Engine, means: Array, donors: Donors, luck: Array) -> Array:
    """Predictive mean matching: take the value of a donor whose prediction is near, or equal."""
    xp, predicted, n_donors = engine.xp, engine.adopt(donors.predicted), len(donors.values)
    means = xp.ascontiguousarray(means)
    low = xp.maximum(xp.searchsorted(predicted, means) - _NEAR_DONORS // 2, 0)
    high = xp.minimum(xp.searchsorted(predicted, means, "right") + _NEAR_DONORS // 2, n_donors)
    return engine.adopt(donors.values)[low + (luck * (high - low)).astype(np.int64)]


def _draw_categories(engine: Engine, shares: Array, luck: Array) -> Array:
    reached = engine.xp.cumsum((shares * _WHOLE_SHARE).astype(np.int64), axis=1)
    goals = (luck * reached[:, -1]).astype(np.int64)
    return (reached[:, :-1] <= goals[:, None]).sum(axis=1)

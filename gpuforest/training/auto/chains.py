"""Chains of small forests, each grown on what the ones before it left unexplained."""

import math
from typing import NamedTuple

import numpy as np

from gpuforest.engines.interface import Engine, Visits, Votes
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.orders import TOP_SCORE, derive
from gpuforest.engines.problem import Codes, Groups, Rule, Sampling, Targets
from gpuforest.engines.ranked import take_columns, take_rows
from gpuforest.model.auto.links import IDENTITY, LOG
from gpuforest.model.forest import Array, Forest, move_forest
from gpuforest.model.visiting import Reader
from gpuforest.runtime.progress import silent
from gpuforest.training.auto.goal import Goal
from gpuforest.training.auto.terms import sum_by_leaf
from gpuforest.training.categories.choice import with_orders
from gpuforest.training.groups import by_first_row

_MOST_DRAWS = 2**16  # of one tree
_MOST_OUTPUTS = 12  # with more, splits are searched on a sketch of the slopes
_SKETCH_OUTPUTS = 8
_LONGEST_STEP = 8.0  # of a leaf, in any score that is a logarithm


class ChainStyle(NamedTuple):
    """How a chain grows."""

    random_cuts: bool
    max_depth: int
    min_samples_leaf: int
    max_features: float
    max_samples: float
    start: float  # the share of the additive model that the chain starts from
    rate: float  # the share of each forest that is added
    shrinkage: float  # rows' worth of weight that draws each leaf to 0
    n_trees: int  # in each forest
    most_steps: int
    projects: bool  # whether the trees also see the projections
    # What a split must gain, in mean squared slopes. Rows that are well fitted then share a leaf.
    least_gain: float

    @property
    def name(self) -> str:
        kind = "ExtraTrees" if self.random_cuts else "forests"
        return f"{kind} of depth {self.max_depth}" + ", projections" * self.projects


class SearchData(NamedTuple):
    """What all chains of a search share."""

    engine: Engine
    goal: Goal
    rows: Reader  # with the projections
    codes: Codes  # of all those rows and columns
    n_own_columns: int
    groups: Groups | None
    targets: Array  # these two are the goal's, on the engine
    weights: Array


class TrainingRows:
    """The rows that a chain learns from, and their ranks with and without the projections."""

    def __init__(self, data: SearchData, is_trained: np.ndarray, seed: int) -> None:
        engine, rows = data.engine, np.flatnonzero(is_trained)
        self.data, self.n_rows, self.rows = data, len(rows), engine.adopt(rows)
        self.weights = data.weights * engine.adopt(is_trained)
        self.is_even = bool((data.goal.weights == 1).all())
        wide = data.codes if is_trained.all() else take_rows(engine, data.codes, rows)
        self._codes = {True: wide, False: wide}
        if data.n_own_columns < len(wide.n_levels):
            self._codes[False] = take_columns(engine, wide, np.arange(data.n_own_columns))
        groups = None
        if data.groups is not None:
            of_row = by_first_row(data.groups.of_row[rows])
            groups = data.groups._replace(of_row=of_row, n_groups=int(of_row.max()) + 1)
        self._sampling = Sampling(seed, len(rows), None, groups=groups)
        self._ordered: dict[bool, Codes] = {}

    def halves(self, seed: int) -> Sampling:
        """Return a way for each tree to draw half of the rows, or of their groups."""
        groups, n_draws = self._sampling.groups, self.n_rows
        if groups is None:
            n_draws = -(-n_draws // 2)
        else:
            groups = groups._replace(n_draws=-(-groups.n_groups // 2))
        return Sampling(seed, self.n_rows, n_draws, groups=groups, replace=False)

    def codes(self, projects: bool) -> Codes:
        """The columns of many categories get the orders that suit the targets themselves."""
        if projects not in self._ordered:
            data, codes = self.data, self._codes[projects]
            targets = _as_targets(data.engine, data.targets[:, self.rows], self._sampling.seed)
            rule = Rule(VARIANCE, len(codes.n_levels), len(codes.n_levels))

            def find_leaves(trial: Forest) -> Array:
                return data.rows.visit(trial, range(trial.n_trees)).leaves[:, self.rows]

            ordered = with_orders(data.engine, codes, targets, rule, self._sampling, find_leaves)
            self._ordered[projects] = ordered
        return self._ordered[projects]


class Chain:
    """It keeps the scores of all rows, those that it does not learn from too."""

    def __init__(self, part: TrainingRows, style: ChainStyle, additive: Array, seed: int) -> None:
        """additive: the additive model's scores less the constant, (width, n_rows)."""
        self.part, self.style, self._seed = part, style, seed
        self.scores = part.data.engine.adopt(part.data.goal.constant) + style.start * additive
        self._codes = part.codes(style.projects)
        n_columns = len(self._codes.n_levels)
        self._rule = Rule(
            VARIANCE,
            math.ceil(style.max_features * n_columns),
            n_columns,
            max_depth=style.max_depth,
            min_samples_leaf=style.min_samples_leaf,
            random_cuts=style.random_cuts,
        )

    def step(self) -> Forest:
        """Grow a forest and add it. Return it, with what each leaf added."""
        data, xp = self.part.data, self.part.data.engine.xp
        self._seed = child_seed(self._seed, 0)
        slopes, curvatures = data.goal.loss.slopes(data.targets, self.scores, xp)
        if not self.part.is_even:
            slopes = slopes * data.weights
        forest = self._grow(slopes[:, self.part.rows])
        visits = data.rows.visit(forest, range(forest.n_trees))
        values = self._newton_steps(forest, visits, slopes, curvatures)
        votes = Votes(xp.zeros(self.scores.shape[::-1]), xp.zeros(data.rows.shape[0], np.int32))
        data.engine.add_visited(visits, values, votes)
        self.scores = self.scores + votes.sums.T
        return forest._replace(values=values)

    def _grow(self, slopes: Array) -> Forest:
        engine, n_rows = self.part.data.engine, self.part.n_rows
        targets = _as_targets(engine, slopes, self._seed)
        codes = ordered_by(engine, self._codes, targets, self._seed)
        n_draws = min(math.ceil(self.style.max_samples * n_rows), _MOST_DRAWS)
        sampling = Sampling(self._seed, n_rows, n_draws, replace=False)
        rule = self._rule
        if self.style.least_gain:
            square = _mean_square(engine, targets.values)
            rule = rule._replace(min_impurity_decrease=self.style.least_gain * square / n_draws)
        grown = engine.grow(codes, targets, rule, sampling, range(self.style.n_trees), silent)
        return move_forest(grown, engine.adopt)

    def _newton_steps(
        self, forest: Forest, visits: Visits, slopes: Array, curvatures: Array
    ) -> Array:
        """Return each leaf's slope over its curvature, both summed over its rows, and shrunk."""
        part, style, engine, goal = self.part, self.style, *self.part.data[:2]
        xp, n_drawn, width = engine.xp, forest.leaf_weight[:, None], len(slopes)
        slope, curvature = forest.values, 1.0
        if not (goal.loss.is_quadratic and part.is_even):
            is_trained = (part.weights > 0)[None]
            amounts = [is_trained.astype(np.float64), curvatures * part.weights]
            amounts += [slopes * is_trained] * (width > _MOST_OUTPUTS)
            sums = sum_by_leaf(engine, visits, xp.concatenate(amounts), len(n_drawn))
            # The orders of categories can send a leaf's rows elsewhere than they were grown.
            means = xp.where(sums[:, :1] > 0, sums[:, 1:] / xp.maximum(sums[:, :1], 1), 0.0)
            curvature = xp.where(sums[:, :1] > 0, means[:, :width], goal.curvature)
            slope = means[:, width:] if width > _MOST_OUTPUTS else slope
        steps = slope * n_drawn / (curvature * n_drawn + style.shrinkage * goal.curvature)
        if goal.loss.link != IDENTITY:
            steps = steps.clip(-_LONGEST_STEP, _LONGEST_STEP if goal.loss.link != LOG else 2.0)
        return steps * (style.rate / style.n_trees)


def child_seed(seed: int, i: int) -> int:
    return int(derive(np.full(1, seed, np.uint64), i)[0])


def ordered_by(engine: Engine, codes: Codes, targets: Targets, seed: int) -> Codes:
    """Return codes whose trees order their categories by the means of these targets."""
    if codes.ordering is None:
        return codes
    low, high = targets.values.min(), targets.values.max()
    shares = (targets.values.T - low) / engine.xp.maximum(high - low, 1e-300)
    scores = engine.xp.ascontiguousarray((shares * TOP_SCORE).astype(np.int32))
    return codes._replace(ordering=codes.ordering._replace(scores=scores, seed=seed))


def _mean_square(engine: Engine, values: Array) -> float:
    """The sum is of integers, so that its order does not matter."""
    squares = values * values
    unit = engine.xp.maximum(squares.max(), 1e-200) * 2.0 ** (values.size.bit_length() - 62)
    return float((squares / unit).astype(np.int64).sum() * unit) / values.size


def _as_targets(engine: Engine, slopes: Array, seed: int) -> Targets:
    """Return them by row. Many outputs become a few sums with random signs."""
    if len(slopes) > _MOST_OUTPUTS:
        chances = derive(np.full(1, seed, np.uint64), np.arange(_SKETCH_OUTPUTS * len(slopes)))
        signs = (chances >> 63).reshape(_SKETCH_OUTPUTS, -1) * 2.0 - 1
        slopes = engine.multiply(engine.adopt(signs), slopes)
    return Targets(engine.xp.ascontiguousarray(slopes.T), ())

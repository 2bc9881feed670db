"""Seeded problems that mix every feature of the split rule."""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.objectives import GINI, OBJECTIVES, POISSON, VARIANCE
from gpuforest.engines.problem import Rule, Sampling, Targets
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, MISSING_LEFT, SPLIT, Shares
from gpuforest.training.categories.choice import with_orders

AWKWARD = [-1.7e308, -1.0, -1e-45, -0.0, 0.0, 5e-324, 1e-7, 1.0, 1.0 + 2**-52, 20180131, 20180132]


class Problem(NamedTuple):
    X: np.ndarray
    n_levels: np.ndarray
    targets: Targets
    rule: Rule
    sampling: Sampling

    def grow(self, trees=range(2), n_threads=1, progress=lambda n: None):
        engine = CpuEngine(n_threads)
        codes = self.prepare(engine, engine.encode(self.X, self.n_levels))
        return engine.grow(codes, self.targets, self.rule, self.sampling, trees, progress)

    def prepare(self, engine, codes):
        return codes


class OrderedProblem(Problem):
    """As in a fit, the trees order columns of many categories, and do not search their sets."""

    def prepare(self, engine, codes):
        targets = self.targets._replace(values=engine.adopt(self.targets.values))

        def find_leaves(forest):
            return engine.apply(forest, self.X, range(forest.n_trees))

        return with_orders(engine, codes, targets, self.rule, self.sampling, find_leaves)


def plain_problem(X, y, n_classes=0, bootstrap=False, **rule):
    """Return a problem with numeric columns, all of them tried at each node."""
    n, width = X.shape
    values = np.asarray(y, np.int32 if n_classes else np.float64).reshape(n, -1)
    criterion = GINI if n_classes else VARIANCE
    return Problem(
        X,
        np.zeros(width, np.int32),
        Targets(values, (n_classes,) if n_classes else ()),
        Rule(criterion, width, width)._replace(**rule),
        Sampling(7, n, n if bootstrap else None),
    )


def random_problem(seed, n_rows=None, rarely=0.25):
    """Each extra feature is used with probability `rarely`."""
    rng = np.random.default_rng(seed)

    def maybe(unusual, usual):
        return unusual if rng.random() < rarely else usual

    n = n_rows or int(rng.choice([1, 2, 3, 9, 20, 40, 70, 110]))
    width = int(rng.choice([1, 2, 3, 5, 7, 19]))
    levels = rng.choice([0, 0, 2, 5, 12, 255], width).astype(np.int32)
    n_levels = maybe(levels, 0 * levels)
    X = np.column_stack([_column(rng, n, each) for each in n_levels])
    signal = np.argsort(np.argsort(X[:, 0])) / n
    X[rng.random(X.shape) < maybe(rng.choice([0, 0.1, 0.6, 1], width), 0)] = np.nan
    criterion = list(OBJECTIVES.values())[rng.integers(2) * 2 + maybe(1, 0)]
    targets = _targets(rng, signal, criterion, maybe(3, 1))
    can_be_monotonic = targets.values.shape[1] == 1 and targets.n_classes in ((), (2,))
    directions = (rng.integers(-1, 2, width) * (n_levels == 0)).astype(np.int8)
    tree_features = maybe(int(rng.integers(1, width + 1)), width)
    rule = Rule(
        criterion,
        max_features=int(rng.choice([tree_features, rng.integers(1, tree_features + 1)])),
        tree_features=tree_features,
        max_depth=maybe(int(rng.integers(1, 5)), 2**31 - 1),
        min_samples_split=maybe(6, 2),
        min_samples_leaf=maybe(int(rng.integers(2, 5)), 1),
        min_weight_fraction_leaf=maybe(0.04, 0.0),
        min_impurity_decrease=maybe(0.004, 0.0),
        max_candidates=maybe(int(rng.choice([2, 5, 33, 64, 256])), None),
        random_cuts=maybe(True, False),
        multiway=rng.random() < 0.3,
        monotonic=maybe(directions, None) if can_be_monotonic else None,
    )
    n_draws = maybe(None, maybe(int(rng.integers(1, 3 * n + 1)), n))
    balance = maybe(bool(n_draws and targets.n_classes), False)
    weights = maybe(rng.lognormal(0, rng.choice([1, 20]), n), None)
    sampling = Sampling(int(rng.integers(2**64, dtype=np.uint64)), n, n_draws, weights, balance)
    return Problem(X, n_levels, targets, rule, sampling)


def _column(rng, n, n_levels):
    if n_levels:
        return np.floor(rng.random(n) ** 3 * n_levels)
    kinds = [rng.normal(size=n), rng.integers(4, size=n), rng.choice(AWKWARD, n), np.ones(n)]
    return kinds[rng.choice(4, p=[0.55, 0.2, 0.15, 0.1])].astype(np.float64)


def _targets(rng, signal, criterion, n_outputs):
    noisy = (signal[:, None] + 0.6 * rng.random((len(signal), n_outputs))) / 1.6
    if criterion == VARIANCE:
        return Targets(np.round(noisy * 9 - 4, rng.choice([0, 9])), ())
    if criterion == POISSON:
        return Targets(rng.poisson(3 * noisy) * rng.choice([1e-6, 1, 1, 1], noisy.shape), ())
    n_classes = rng.choice([2, 2, 3, 7, 40], n_outputs)
    labels = np.floor(noisy * n_classes) + np.cumsum(n_classes) - n_classes
    return Targets(labels.astype(np.int32), tuple(n_classes.tolist()))


def dense(table):
    """Return a leaf table as (n_leaves, width)."""
    if not isinstance(table, Shares):
        return table
    values = np.zeros((len(table.label), table.width))
    for leaf, label in enumerate(table.label):
        if label >= 0:
            values[leaf, label] = 1.0
        else:
            entries = slice(table.start[~label], table.start[~label + 1])
            values[leaf, table.column[entries]] = table.share[entries]
    return values


def plain_splits(forest):
    for threshold, test, left_splits in forest.splits.view(SPLIT)[:, 0].tolist():
        if test & CATEGORICAL:
            level_bits = forest.level_sets[int(threshold)].view(np.uint8)
            threshold = set(np.flatnonzero(np.unpackbits(level_bits, bitorder="little")).tolist())
        yield test & COLUMN_MASK, threshold, bool(test & MISSING_LEFT), left_splits


def bits(forest):
    """Return something that is equal only for forests with the same bits."""
    values = forest.values[:-1] if isinstance(forest.values, Shares) else [forest.values]
    return [(array.dtype, array.shape, array.tobytes()) for array in (*forest[:-1], *values)]

"""Trees on orders of categories, against a plain reading of docs/algorithm.md."""

import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.sampling import weigh
from gpuforest.model.forest import COLUMN_MASK, ORDERED, SPLIT, concatenate
from tests.engines.cpu import reference
from tests.engines.cpu.problems import OrderedProblem, bits, random_problem
from tests.engines.cpu.reference import derive, scramble
from tests.engines.cpu.test_rule import reference_tree

ENGINE, TREE = CpuEngine(1), 3


def ordered_problem(seed, n_rows):
    """Return a random problem with a column that decides the targets, and one of noise."""
    X, n_levels, targets, rule, sampling = random_problem([seed, 5], n_rows, rarely=0.2)
    rng = np.random.default_rng(seed)
    ranks = targets.values[:, 0].argsort(kind="stable").argsort()
    more = np.c_[rng.permutation(300)[ranks * 14 // n_rows], rng.integers(20, size=n_rows)] * 1.0
    more[rng.random(more.shape) < 0.1 * (seed % 2)] = np.nan
    monotonic = None if rule.monotonic is None else np.append(rule.monotonic, np.int8([0, 0]))
    wider = {name: getattr(rule, name) + 2 for name in ("max_features", "tree_features")}
    rule = rule._replace(monotonic=monotonic, **wider)
    return OrderedProblem(np.c_[X, more], np.int32([*n_levels, 300, 20]), targets, rule, sampling)


def whole_weights(problem):
    counts = np.array([reference.bootstrap(problem.sampling, TREE)])
    factors = weigh(problem.sampling, problem.targets, counts, np).factors
    if factors is None:
        return counts[0].tolist()
    weights, top = (counts * factors)[0].tolist(), 2.0 ** (36 - counts.size.bit_length())
    return [math.ceil(w / max(weights) * top) for w in weights]


def places_by_mean(codes, scores, weights, folds, n_codes):
    """Return the place of each training row, and of each code."""
    W, S = Counter(), Counter()
    for code, score, weight, fold in zip(codes, scores, weights, folds, strict=True):
        for cell in ((code, fold), code, None):
            W[cell] += weight
            S[cell] += weight * score
    prior = S[None] / W[None]
    excess = [S[code] - prior * W[code] for code in range(n_codes)]
    spread = (sum(round(abs(one)) for one in excess) + 1) / W[None]

    def place(code, fold):
        own = excess[code] - (S[code, fold] - prior * W[code, fold])
        weight = W[code] + W[None] / len(codes) * 0.25 - W[code, fold]
        return int(own / (weight * spread + abs(own)) * 127 + 128.5)

    def nearest(code):
        whole = place(code, None)
        shared = [place(code, fold) for fold in range(4) if 0 < W[code, fold] < W[code]]
        return min(sorted(shared), key=lambda one: abs(one - whole), default=whole)

    return list(map(place, codes, folds)), list(map(nearest, range(n_codes)))


def reference_places(problem, ordering):
    """Return (n_rows, n_orders) twice: the places while growing, and those in a prediction."""
    key = derive(derive(problem.sampling.seed, TREE), 4)
    scores = ordering.scores[derive(key, 0) % len(ordering.scores)].tolist()
    if problem.targets.n_classes:
        scores = [label * (derive(key, 0) >> 32 | 1) % 2**16 for label in scores]
    folds = [scramble(key, row) >> 30 for row in range(len(scores))]
    growing, predicting = [], []
    for i, order in enumerate(ordering.orders):
        codes = [int(x) + 1 if x == x else 0 for x in problem.X[:, order.column].tolist()]
        multiplier = derive(key, i + 1) >> 32 | 1 if order.by_chance else 1
        own = [code * multiplier & order.mask or math.nan for code in codes]
        table = dict(zip(codes, own, strict=True))
        if not order.mask:
            own, table = places_by_mean(codes, scores, whole_weights(problem), folds, order.n_codes)
        growing.append(own)
        predicting.append([table[code] for code in codes])
    return np.transpose(growing), np.transpose(predicting)


@pytest.mark.parametrize("seed", range(40))
def test_trees_on_orders_follow_the_written_rule(seed):
    problem = ordered_problem(seed, n_rows=90)
    codes = problem.prepare(ENGINE, ENGINE.encode(problem.X, problem.n_levels))
    ordering, width = codes.ordering, len(codes.n_levels)
    growing, predicting = reference_places(problem, ordering)
    added, rule = (0, len(ordering.orders)), problem.rule
    if rule.monotonic is not None:
        rule = rule._replace(monotonic=np.pad(rule.monotonic, added))
    wide = problem._replace(
        X=np.c_[problem.X, growing], n_levels=np.pad(codes.n_levels, added), rule=rule
    )
    expected = reference_tree(
        wide,
        TREE,
        choices=[one.tolist() for one in np.split(ordering.choices, ordering.choice_start[1:-1])],
        thinness={width + i: order.thinness for i, order in enumerate(ordering.orders)},
    )

    forest = problem.grow(range(TREE, TREE + 1))
    splits, column_of = forest.splits.view(SPLIT)[:, 0], [*range(width)]
    column_of += [order.column for order in ordering.orders]
    assert_array_equal(splits["test"] & COLUMN_MASK, [column_of[s[0]] for s in expected.splits])
    assert_array_equal(splits["test"] & ORDERED > 0, [s[0] >= width for s in expected.splits])
    assert_array_equal(forest.leaf_rows, [leaf[0] for leaf in expected.leaves])
    leaves = [reference.walk(expected, x) for x in np.c_[problem.X, predicting].tolist()]
    assert_array_equal(ENGINE.apply(forest, problem.X, range(1))[0], leaves)


@pytest.mark.parametrize("seed", range(6))
def test_threads_tree_ranges_and_batches_of_rows_do_not_change_the_bits(seed):
    problem = ordered_problem(seed, n_rows=[400, 3000, 9000][seed % 3])
    problem = problem._replace(rule=problem.rule._replace(multiway=False))
    forest = problem.grow(range(7))
    assert (forest.splits[:, 2] & ORDERED).any()
    assert bits(problem.grow(range(7), n_threads=3)) == bits(forest)
    parts = [problem.grow(trees, n_threads=2) for trees in (range(1), range(1, 5), range(5, 7))]
    assert bits(concatenate(parts)) == bits(forest)
    X = np.tile(problem.X.clip(-1e38, 1e38).astype(np.float32), (8, 1))
    few_at_a_time = [ENGINE.apply(forest, X[i : i + 50], range(7)) for i in range(0, 400, 50)]
    assert_array_equal(ENGINE.apply(forest, X, range(7))[:, :400], np.hstack(few_at_a_time))

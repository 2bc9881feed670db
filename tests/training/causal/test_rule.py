"""The causal split rule, and the share of rows on each side, against brute force."""

import numpy as np
import pytest

from gpuforest.engines.objectives import CAUSAL, VARIANCE
from gpuforest.engines.problem import Targets
from tests.engines.cpu import reference
from tests.engines.cpu.problems import plain_problem, plain_splits, random_problem
from tests.engines.cpu.test_rule import reference_tree


def made_whole(values):
    scale = 16383 / max(max(values) - min(values), 1e-300)
    return [round((value - min(values)) * scale) for value in values]


class BalancedSearch(reference.Search):
    def is_allowed(self, cut):
        fewest = len(self.rows) * self.rule.min_share >> 32
        return super().is_allowed(cut) and min(map(len, cut.sides)) >= fewest


class CausalSearch(BalancedSearch):
    def __init__(self, tree, node):
        super().__init__(tree, node)
        y, x = map(made_whole, self.ys)
        weights = [(self.weight[row] - 1 >> 12 * tree.real) + 1 for row in self.rows]

        def total(*factors):
            return float(np.prod(np.array([weights, *factors], object), axis=0).sum())

        mean_y, mean_x = total(y) / total(), total(x) / total()
        slope = (total(x, y) - total(x) * mean_y) / max(total(x, x) - total(x) * mean_x, 1)
        x, y = np.array(x) - mean_x, np.array(y) - mean_y
        self.ys = [(x * (y - slope * x)).tolist()]
        labels = zip(self.rows, made_whole(self.ys[0]), strict=True)
        self.adds = {row: [self.weight[row] * label] for row, label in labels}
        self.marked = set(np.array(self.rows)[x < 0])

    def is_allowed(self, cut):
        marks = [(len(self.marked & set(rows)), len(rows)) for rows in cut.sides]
        fewest = min(min(n_marks, n - n_marks) for n_marks, n in marks)
        return super().is_allowed(cut) and fewest >= self.rule.min_samples_leaf


def varied_problem(seed, objective):
    rng = np.random.default_rng(seed)
    problem = random_problem([seed, 16], n_rows=[20, 60, 110][seed % 3])
    y = problem.targets.values[:, :1].astype(np.float64)
    treatment = rng.normal(size=y.shape) if seed % 2 else rng.integers(2, size=y.shape) / 1
    values = np.hstack([y * treatment, treatment]) if objective == CAUSAL else y
    rule = problem.rule._replace(objective=objective, monotonic=None, min_impurity_decrease=0.0)
    sampling = problem.sampling._replace(balance_each_tree=False)
    return problem._replace(
        targets=Targets(values, ()),
        rule=rule._replace(min_share=seed % 5 * 2**28, multiway=False),
        sampling=sampling._replace(n_draws=None) if seed % 4 else sampling,
    )


@pytest.mark.parametrize(
    ("objective", "search"), [(CAUSAL, CausalSearch), (VARIANCE, BalancedSearch)]
)
def test_trees_follow_the_written_rule(monkeypatch, objective, search):
    monkeypatch.setattr(reference, "Search", search)
    n_splits = 0
    for seed in range(40):
        problem = varied_problem(seed, objective)
        found = list(plain_splits(problem.grow(range(1))))
        assert found == reference_tree(problem, 0).splits
        n_splits += len(found)
    assert n_splits > 200


@pytest.mark.parametrize("n_rows", [2**16 - 1, 2**17])
def test_the_cut_follows_the_effect_and_not_the_outcome(n_rows):
    """In the larger node, the marks no longer fit in one word with the sums."""
    rng = np.random.default_rng(0)
    X, treated = rng.integers(100, size=(n_rows, 2)) / 1, rng.integers(2, size=n_rows)
    treated[X[:, 0] >= 97] = 1  # so the most tempting cut has no controls on its right
    y = X[:, 1] / 20 + (treated - 0.5) * ((X[:, 0] >= 30) + 50 * (X[:, 0] >= 97))
    problem = plain_problem(X, np.c_[y, treated], objective=CAUSAL, max_depth=2)
    splits = list(plain_splits(problem.grow(range(1))))
    assert [(column, int(cut)) for column, cut, *_ in splits[:2]] == [(0, 95), (0, 29)]

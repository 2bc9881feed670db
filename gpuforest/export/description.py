"""One tree as a list of nodes that a person can read, for the text and for the picture."""

from bisect import bisect_left
from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from gpuforest.engines.order_splits import going_left
from gpuforest.engines.problem import MAX_LEVELS
from gpuforest.export.wording import (
    amount_text,
    column_name,
    comparisons,
    level_names,
    percent,
    printable,
    rows_text,
)
from gpuforest.model.fitted import Model
from gpuforest.model.forest import CATEGORICAL, COLUMN_MASK, MISSING_LEFT

_MISSING = np.zeros(1, np.int64)  # code 0. Level n has the code n + 1
_NONE = _MISSING[:0]
_MOST_NAMED = 20  # levels that are named, of more than MAX_LEVELS


class Condition(NamedTuple):
    """What is true of one column in the rows that take a branch."""

    column: str
    comparison: str  # such as "<= 2.45" or "is not missing"; empty in a categorical column
    levels: tuple[str, ...]
    missing: bool  # missing values come this way too
    n_unnamed: int = 0  # further levels

    def test(self, most_levels: int | None = None) -> str:
        """Return the condition without the column's name."""
        test = self.comparison
        if self.levels:
            shown = list(self.levels[:most_levels])
            if hidden := len(self.levels) + self.n_unnamed - len(shown):
                shown.append(f"{hidden:,} more")
            test = f"= {shown[0]}" if len(shown) == 1 else f"in {{{', '.join(shown)}}}"
        if not test:
            return "is missing"
        return f"{test} or missing" if self.missing else test


class ShownNode(NamedTuple):
    depth: int
    condition: Condition | None  # None at the root
    first_leaf: int  # of those under it, counted within the tree
    end_leaf: int  # one past the last
    n_rows: int  # distinct training rows
    is_end: bool  # a leaf, or a split that max_depth hides
    split: int  # its number, unless it is a leaf

    def size_text(self) -> str:
        n_leaves = self.end_leaf - self.first_leaf
        return rows_text(self.n_rows) + (f", {n_leaves:,} leaves" if n_leaves > 1 else "")


class Outcome(NamedTuple):
    """What a node predicts for one output."""

    text: str  # such as "3.25" or "setosa (98%)"
    value: float  # the mean, or the class's share
    number: int  # of the class; 0 in regression


class _Place(NamedTuple):
    """Where a walk stands (see Forest), and the codes that can get there, by column."""

    split: int
    leaf: int
    size: int
    codes: dict[int, np.ndarray]  # ascending. Of numbers, only whether missing ones can


class Description:
    def __init__(self, model: Model, number: int) -> None:
        from gpuforest.model.nodes import Tree  # loads Numba

        forest, schema = model.host_forest(), model.facts.schema
        check_scalar(number, "tree", Integral, min_val=-forest.n_trees, max_val=forest.n_trees - 1)
        self.number = int(number) % forest.n_trees
        self._tree = Tree(forest, self.number)
        self._schema, self._classes = schema, model.facts.classes
        self._start, self._columns, self._values = self._tree.leaf_entries
        self._rows_before = np.append(0, np.cumsum(forest.leaf_rows[self._tree.leaves]))
        self._levels = {j: level_names(c) for j, c in schema.special.items() if c.levels}

    def nodes(self, max_depth: int | None) -> Iterator[ShownNode]:
        """Yield the nodes in preorder. A run of one-level splits is one node of many branches."""
        if max_depth is not None:
            check_scalar(max_depth, "max_depth", Integral, min_val=0)
        rows_before = self._rows_before.item
        waiting: list[tuple[int, Condition | None, _Place]]
        waiting = [(0, None, _Place(0, 0, self._tree.n_splits, {}))]
        while waiting:
            depth, condition, place = waiting.pop()
            first, end = place.leaf, place.leaf + place.size + 1
            is_end = not place.size or depth == max_depth
            n_rows = rows_before(end) - rows_before(first)
            yield ShownNode(depth, condition, first, end, n_rows, is_end, place.split)
            if not is_end:
                for condition, side in reversed(self._branches(place)):
                    waiting.append((depth + 1, condition, side))

    def text(self, max_depth: int | None) -> str:
        """Return a heading, then an indented line for each branch."""
        lines = []
        for node in self.nodes(max_depth):
            line = f"tree {self.number}"
            if node.condition:
                indent = "|   " * (node.depth - 1)
                line = f"{indent}|-- {node.condition.column} {node.condition.test()}"
            if node.is_end:
                line += f" -> {self.outcome_text(node)}"
            lines.append(f"{line}  [{node.size_text()}]" if node.is_end or not node.depth else line)
        return "\n".join([*lines, ""])

    def outcome_text(self, node: ShownNode) -> str:
        return ", ".join([outcome.text for outcome in self.outcomes(node)])

    def outcomes(self, node: ShownNode) -> list[Outcome]:
        """Return each output's mean or commonest class, by training weight."""
        columns, means = self._means(node)
        if not self._classes:
            return [Outcome(amount_text(mean), mean, 0) for mean in means]
        outcomes, first, n_before = [], 0, 0
        for names in self._classes:
            end = bisect_left(columns, n_before + len(names))
            share = max(means[first:end])
            best = columns[means.index(share, first)] - n_before
            outcomes.append(Outcome(f"{printable(names[best])} ({percent(share)})", share, best))
            first, n_before = end, n_before + len(names)
        return outcomes

    def _means(self, node: ShownNode) -> tuple[list[int], list[float]]:
        """Return the outputs or classes in the node, ascending, and their means or shares."""
        entries = slice(self._start.item(node.first_leaf), self._start.item(node.end_leaf))
        columns, values = self._columns[entries], self._values[entries]
        if node.end_leaf - node.first_leaf == 1:
            return columns.tolist(), values.tolist()
        if self._tree.forest.has_medians:
            medians = self._tree.split_medians[node.split]
            return list(range(len(medians))), medians.tolist()
        weights = self._tree.forest.leaf_weight[node.first_leaf : node.end_leaf]
        lengths = np.diff(self._start[node.first_leaf : node.end_leaf + 1])
        means = np.bincount(columns, values * np.repeat(weights / weights.sum(), lengths))
        return list(range(len(means))), means.tolist()

    def _branches(self, place: _Place) -> list[tuple[Condition, _Place]]:
        threshold, test, _ = self._tree.splits.item(place.split)
        j = test & COLUMN_MASK
        name = column_name(self._schema, j)
        sides = left, right = self._children(place)
        if not test & CATEGORICAL:
            tests = self._comparisons(j, threshold)
            return [
                (Condition(name, tests[0], (), len(left.codes[j]) > 0), left),
                (Condition(name, tests[1], (), len(right.codes[j]) > 0), right),
            ]
        if self._peels_one_level(place, j):
            while self._peels_one_level(sides[-1], j):
                sides += self._children(sides.pop())
        sides.sort(key=lambda side: side.codes[j][side.codes[j] > 0][:1].tolist() or [np.inf])
        return [(self._among(name, j, side.codes[j]), side) for side in sides]

    def _comparisons(self, j: int, threshold: float) -> tuple[str, str]:
        if threshold == np.inf:
            return "is not missing", ""
        if j not in self._levels:
            return comparisons(self._schema.column(j), threshold)
        last = self._levels[j][int(np.clip(threshold, 0, len(self._levels[j]) - 1))]
        return f"<= {last}", f"> {last}"

    def _among(self, name: str, j: int, codes: np.ndarray) -> Condition:
        numbers = codes[codes > 0] - 1
        named = numbers[:_MOST_NAMED] if len(numbers) > MAX_LEVELS else numbers
        levels = tuple(map(self._levels[j].__getitem__, named.tolist()))
        return Condition(name, "", levels, len(numbers) < len(codes), len(numbers) - len(named))

    def _peels_one_level(self, place: _Place, j: int) -> bool:
        if not place.size or self._tree.splits.item(place.split)[1] & COLUMN_MASK != j:
            return False
        return len(self._children(place)[0].codes[j]) == 1

    def _children(self, place: _Place) -> list[_Place]:
        split, leaf, size, codes = place
        _, test, n_left = self._tree.splits.item(split)
        j = test & COLUMN_MASK
        if test & CATEGORICAL:
            present = codes[j] if j in codes else np.arange(self._schema.n_levels[j] + 1)
            is_left = going_left(self._tree.forest.level_sets, self._tree.splits[split], present)
            left, right = present[is_left], present[~is_left]
        else:
            present = codes.get(j, _MISSING)
            left, right = (present, _NONE) if test & MISSING_LEFT else (_NONE, present)
        skip = n_left + 1
        return [
            _Place(split + 1, leaf, n_left, codes | {j: left}),
            _Place(split + skip, leaf + skip, size - skip, codes | {j: right}),
        ]

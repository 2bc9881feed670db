"""docs/algorithm.md in plain Python, by brute force. It shares no code with either engine."""

import math
import struct
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate

ENTROPY, VARIANCE, POISSON = "entropy", "variance", "poisson"
M32, M64 = 2**32 - 1, 2**64 - 1
LN2 = 0.6931471805599453


def derive(key, i):
    x = (key + (i + 1) * 0x9E3779B97F4A7C15) & M64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & M64
    x = (x ^ x >> 27) * 0x94D049BB133111EB & M64
    return x ^ x >> 31


def scramble(key, i):
    x = ((key & M32) + i) * 0x9E3779B1 & M32
    x = (x ^ x >> 15 ^ key >> 32) * 0x85EBCA6B & M32
    return x ^ x >> 13


def permute(key, i, n):
    w0, w1, w2, w3 = key & M32, key >> 32, derive(key, 2) & M32, derive(key, 2) >> 32
    b = max((n - 1).bit_length(), 2)
    p, q = b // 2, b - b // 2
    while True:
        h, lo = divmod(i, 2**p)
        h ^= (lo * w0 + w1 & M32) >> 32 - q
        lo ^= (h * w1 + w2 & M32) >> 32 - p
        h ^= (lo * w2 + w3 & M32) >> 32 - q
        lo ^= (h * w3 + w0 & M32) >> 32 - p
        i = h << p | lo
        if i < n:
            return (i + ((w0 ^ w2) * 0x9E3779B1 % 2**32 * n >> 32)) % n


def log(x):
    m, e = math.frexp(x)
    m, e = m * 2, e - 1
    if m > 1.4142135623730951:
        m, e = m * 0.5, e + 1
    s = (m - 1) / (m + 1)
    p = 1 / 19
    for d in range(17, 0, -2):
        p = p * (s * s) + 1 / d
    return e * LN2 + (2 * s) * p


def xlogx(x):
    return x * log(x) if x >= 1e-300 else 0.0


def added(terms):
    """Add from the left. Python's `sum` compensates for rounding."""
    return [0.0, *accumulate(terms)][-1]


def on_bits(x, change):
    (u,) = struct.unpack("<Q", struct.pack("<d", x))
    return struct.unpack("<d", struct.pack("<Q", change(u) & M64))[0]


def round24(x):
    return on_bits(x, lambda u: (u + 2**28 - 1 + (u >> 29 & 1)) >> 29 << 29)


def snap(t):
    if t == 0:
        return 2.0**-150
    if t > 0:
        return on_bits(t, lambda u: (u >> 29 << 29) + 2**28 - (u >> 29 & 1))
    return on_bits(t, lambda u: (-(-u // 2**29) << 29) - 2**28 + (-(-u // 2**29) & 1))


def first_within(candidates, lower, upper):
    return next((t for t in candidates if lower <= t < upper), lower)


def unit_for(n_bits, weights):
    return 2.0 ** (n_bits - len(weights).bit_length() - math.frexp(max(weights))[1])


def bootstrap(sampling, tree):
    """Return each row's count."""
    n, key = sampling.n_rows, derive(sampling.seed, tree)
    if sampling.n_draws is None:
        return [1] * n
    odds = [1] * n
    if sampling.weights is not None and len(set(sampling.weights)) > 1:
        unit = unit_for(61, sampling.weights)
        odds = [max(1, round(float(w) * unit)) for w in sampling.weights]
        kept = [o * (derive(derive(key, 2), row) >> 32 >= 429496730) for row, o in enumerate(odds)]
        odds = kept if any(kept) else odds
    running = list(accumulate(odds))
    lots = (derive(derive(key, 1), i) * running[-1] >> 64 for i in range(sampling.n_draws))
    drawn = Counter(next(row for row in range(n) if running[row] > lot) for lot in lots)
    return [drawn[row] for row in range(n)]


@dataclass
class Node:
    rows: list
    key: int
    depth: int = 0
    run: int | None = None
    floor: float = -math.inf
    ceiling: float = math.inf


@dataclass
class Cut:
    column: int
    sides: list  # the rows that are scored together
    left: list
    missing_left: bool
    threshold: float = 0.0
    levels: set | None = None  # the codes that go left
    multiway: bool = False


@dataclass
class Tree:
    """One tree. `splits` and `leaves` hold plain tuples, in the Forest's order."""

    X: list
    n_levels: list
    y: list
    n_classes: int
    rule: object
    key: int
    weights: list
    real: bool
    root_weight: float
    splits: list = field(default_factory=list)
    leaves: list = field(default_factory=list)
    # For orders: each is one more column of X, which holds the rows' places.
    choices: list | None = None
    thinness: dict = field(default_factory=dict)

    def __post_init__(self):
        self.outputs = range(len(self.y[0]))
        self.codes = []
        for column, n_levels in zip(zip(*self.X, strict=True), self.n_levels, strict=True):
            distinct = range(n_levels) if n_levels else sorted({x for x in column if x == x})
            if len(self.codes) in self.thinness:
                distinct = range(1, int(max(distinct, default=0)) + 1)
            rank = {x: i + 1 for i, x in enumerate(distinct)}
            self.codes.append([rank.get(x, 0) for x in column])
        self.grow(Node([row for row, w in enumerate(self.weights) if w], derive(self.key, 0)))

    def grow(self, node):
        search = Search(self, node)
        cut = search.best_cut()
        if cut is None:
            self.leaves.append(self.leaf(node.rows))
            return
        place = len(self.splits)
        self.splits.append(None)
        child = replace(node, depth=node.depth + 1, run=None)
        left = replace(child, rows=cut.left, key=derive(node.key, 0))
        right = replace(child, rows=others(node.rows, cut.left), key=derive(node.key, 1))
        if len(cut.sides) > 2:
            right.depth, right.run = node.depth, cut.column
        if direction := search.direction(cut):
            lesser, greater = (left, right)[::direction]
            middle = search.mean(left.rows) * 0.5 + search.mean(right.rows) * 0.5
            lesser.ceiling = greater.floor = middle
        self.grow(left)
        left_splits = len(self.splits) - place - 1
        test = cut.threshold if cut.levels is None else cut.levels
        self.splits[place] = (cut.column, test, cut.missing_left, left_splits)
        self.grow(right)

    def leaf(self, rows):
        """Return rows, weight, values and impurity."""
        unit = unit_for(61, [self.weights[row] for row in rows])
        v = [self.weights[row] * unit for row in rows]
        total = float(sum(max(1, round(each)) for each in v))
        if self.n_classes:
            parts = [0] * self.n_classes
            for row, each in zip(rows, v, strict=True):
                for label in self.y[row]:
                    parts[label] += max(1, round(each))
            return len(rows), total / unit, [float(part) / total for part in parts], None

        def average(terms):
            return float(sum(round(a * b) for a, b in zip(v, terms, strict=True))) / total

        pairs = [
            self.moments([self.y[row][o] + 0.0 for row in rows], average) for o in self.outputs
        ]
        values, impurities = zip(*pairs, strict=True)
        return len(rows), total / unit, list(values), added(impurities) / len(values)

    def moments(self, ys, average):
        low, high = min(ys), max(ys)
        if low == high:
            return low, 0.0
        us = [(y - low) / (high - low) for y in ys]
        m = average(us)
        value = min(low + (high - low) * m, high)
        if self.rule.objective.name == POISSON:
            negated = average([max(-xlogx(y / high), 0.0) for y in ys])
            return value, high * max(-negated - xlogx(value / high), 0.0)
        return value, ((high - low) * (high - low)) * max(average([u * u for u in us]) - m * m, 0.0)


def others(rows, taken):
    taken = set(taken)
    return [row for row in rows if row not in taken]


class Search:
    """The search of one node. Every sum is made afresh from the rows."""

    def __init__(self, tree, node):
        self.tree, self.node, self.rule, self.rows = tree, node, tree.rule, node.rows
        weights = [tree.weights[row] for row in self.rows]
        self.unit = unit_for(46, weights) if tree.real else 1.0
        self.weight = {row: max(1, round(tree.weights[row] * self.unit)) for row in self.rows}
        self.ys = [[tree.y[row][o] for row in self.rows] for o in tree.outputs]
        poisson = self.rule.objective.name == POISSON
        self.lows = [0.0 if poisson else min(ys) for ys in self.ys]
        widest = max(max(ys) - low for ys, low in zip(self.ys, self.lows, strict=True))
        self.scale = 16383 / max(widest, 1e-300)
        self.adds = {}
        for row in self.rows:
            if tree.n_classes:
                adds = [label in tree.y[row] for label in range(tree.n_classes)]
            else:
                pairs = zip(tree.y[row], self.lows, strict=True)
                adds = [max(round((y - low) * self.scale), poisson and y > 0) for y, low in pairs]
            self.adds[row] = [self.weight[row] * each for each in adds]

    def best_cut(self):
        rule, node = self.rule, self.node
        too_small = len(self.rows) < max(rule.min_samples_split, 2 * rule.min_samples_leaf)
        if node.run is None and (node.depth == rule.max_depth or too_small):
            return None
        if all(min(ys) == max(ys) for ys in self.ys):
            return None
        cuts = next(filter(None, map(self.cuts_of, self.rounds())), [])
        allowed = [cut for cut in cuts if self.is_allowed(cut)]
        if not allowed:
            return None
        best = max(allowed, key=lambda cut: (self.score(cut), -scramble(node.key, cut.column)))
        if node.run is None and rule.min_impurity_decrease > 0:
            gain = self.score(best) - self.side(self.rows)
            by_name = {ENTROPY: [LN2], VARIANCE: [self.scale] * 2, POISSON: [self.scale]}
            for units in by_name.get(rule.objective.name, []):
                gain /= units
            gain = gain / self.unit / (len(self.ys) * self.tree.root_weight)
            if gain + 2.0**-52 < rule.min_impurity_decrease:
                return None
        return best

    def rounds(self):
        if self.node.run is not None:
            return [[self.node.run]]
        choices = self.tree.choices or [[column] for column in range(len(self.tree.codes))]
        m, k, width = self.rule.tree_features, self.rule.max_features, len(choices)
        draws = [i if k == m else permute(self.node.key, i, m) for i in range(m)]
        if m < width:
            draws = [permute(derive(self.tree.key, 3), i, width) for i in draws]
        chances = [derive(self.node.key, 4 + j) >> 32 for j in range(width)]
        draws = [choices[j][chances[j] * len(choices[j]) >> 32] for j in draws]
        return [draws[i : i + k] for i in range(0, m, k)]

    def cuts_of(self, columns):
        cuts = []
        for column in columns:
            cuts += self.level_cuts(column) if self.tree.n_levels[column] else self.cuts(column)
        return cuts

    def cuts(self, column):
        codes = self.tree.codes[column]
        value = {row: self.tree.X[row][column] + 0.0 for row in self.rows if codes[row]}
        missing = others(self.rows, value)
        if not value:
            return
        if column in self.tree.thinness:
            span = max(value.values()) - min(value.values())
            if len(self.rows) ** 2 < self.tree.thinness[column] * span:
                return
        bucket, drawn = self.buckets(column, value)
        for b in sorted(set(bucket.values())):
            below = [row for row in value if bucket[row] <= b]
            above = others(value, below)
            threshold = drawn if above else math.inf
            if threshold is None:
                lower, upper = max(map(value.get, below)), min(map(value.get, above))
                snapped = snap(round24(lower) * 0.5 + round24(upper) * 0.5)
                threshold = first_within([snapped, lower * 0.5 + upper * 0.5], lower, upper)
            if not missing and above:
                yield Cut(column, [below, above], below, len(below) > len(above), threshold)
            if missing:
                yield Cut(column, [below, above + missing], below, False, threshold)
            if missing and above:
                yield Cut(column, [below + missing, above], below + missing, True, threshold)

    def buckets(self, column, value):
        """Return each row's bucket, and the threshold if it is drawn."""
        if self.rule.random_cuts:
            a, b = min(value.values()), max(value.values())
            u = (derive(self.node.key, 4 + column) >> 11) * 2.0**-53
            t = a * (1 - u) + b * u
            drawn = first_within([snap(t), t], a, b)
            return {row: x > drawn for row, x in value.items()}, drawn
        codes = {row: self.tree.codes[column][row] for row in value}
        low, high = min(codes.values()), max(codes.values())
        n_buckets = self.rule.max_candidates or (32 if len(self.rows) <= 1024 else 256)
        reach, fewest = (high - low).bit_length(), self.rule.min_samples_leaf
        if fewest > 1:
            reach = min(reach, len(self.rows).bit_length() - fewest.bit_length())
        n_ends = min(max(reach - (n_buckets - 1).bit_length(), 0), n_buckets // 4)
        multiplier = min(2**31, (n_buckets - 2 * n_ends) * 2**31 // (high - low + 1))
        steps = [2 ** (31 - multiplier.bit_length() - i) for i in range(n_ends)]
        edges = [edge for step in steps for edge in (low + step, high + 1 - step)]
        even = {row: (code - low) * multiplier >> 31 for row, code in codes.items()}
        return {row: even[row] + sum(codes[row] >= edge for edge in edges) for row in even}, None

    def level_cuts(self, column):
        codes = self.tree.codes[column]
        sizes = Counter(codes[row] for row in self.rows)
        groups = {g: [r for r in self.rows if codes[r] == g] for g in sorted(sizes)}
        if len(groups) < 2:
            return
        if self.rule.multiway:
            g = min(groups, key=lambda g: (sizes[g], g))
            yield Cut(column, list(groups.values()), groups[g], g == 0, levels={g}, multiway=True)
            return
        chance = derive(self.node.key, 4 + column)
        if self.rule.random_cuts:
            order = sorted(groups, key=lambda g: (scramble(chance, g) >> 8, g))
            prefixes = [(chance >> 32) * (len(groups) - 1) >> 32]
        else:
            order = sorted(groups, key=lambda g: (self.group_key(groups[g]), g))
            prefixes = range(len(groups) - 1)
        for j in prefixes:
            left = [row for g in order[: j + 1] for row in groups[g]]
            right = others(self.rows, left)
            levels = set(order[: j + 1])
            for code in set(range(256)) - set(sizes):
                if [0] in (order[: j + 1], order[j + 1 :]):
                    goes_left = 0 not in levels
                else:
                    goes_left = len(left) > len(right)
                if goes_left:
                    levels.add(code)
            yield Cut(column, [left, right], left, 0 in levels, levels=levels)

    def group_key(self, rows):
        pivot = derive(self.node.key, 3)
        channel = (pivot >> 32) * len(self.ys) >> 32
        if self.tree.n_classes:
            channel = self.tree.y[max(self.rows, key=lambda row: scramble(pivot, row))][channel]
        weight, sums = self.sums(rows)
        return math.floor(sums[channel] / weight * (16777215 if self.tree.n_classes else 1024))

    def sums(self, rows):
        channels = zip(*(self.adds[row] for row in rows), strict=True)
        return float(sum(self.weight[row] for row in rows)), [float(sum(c)) for c in channels]

    def mean(self, rows):
        weight, sums = self.sums(rows)
        if self.tree.n_classes:
            return sums[1] / weight
        return self.lows[0] + sums[0] / weight / self.scale

    def direction(self, cut):
        unconstrained = self.rule.monotonic is None or cut.multiway
        return 0 if unconstrained else int(self.rule.monotonic[cut.column])

    def is_allowed(self, cut):
        lightest = (self.rule.min_weight_fraction_leaf * self.tree.root_weight) * self.unit
        for rows in cut.sides:
            weight, sums = self.sums(rows)
            if len(rows) < self.rule.min_samples_leaf or weight < lightest:
                return False
            if self.rule.objective.name == POISSON and 0 in sums:
                return False
        if direction := self.direction(cut):
            lesser, greater = map(self.mean, cut.sides[::direction])
            return self.node.floor <= lesser <= greater <= self.node.ceiling
        return True

    def side(self, rows):
        weight, sums = self.sums(rows)
        if self.rule.objective.name == ENTROPY:
            return added(map(xlogx, sums)) - len(self.ys) * xlogx(weight)
        if self.rule.objective.name == POISSON:
            return added(s * log(s / weight) for s in sums)
        return added(s * s for s in sums) / weight

    def score(self, cut):
        if cut.multiway or self.rule.objective.name in (ENTROPY, POISSON):
            return added(map(self.side, cut.sides))
        (w_left, left), (w_right, right) = map(self.sums, cut.sides)
        a_left, a_right = added(s * s for s in left), added(s * s for s in right)
        return (a_left * w_right + a_right * w_left) / (w_left * w_right)


def walk(tree, x):
    """Return the number of the leaf that a row reaches."""
    split, leaf, size = 0, 0, len(tree.splits)
    while size:
        column, test, left, left_splits = tree.splits[split]
        if x[column] == x[column]:
            left = int(x[column]) + 1 in test if isinstance(test, set) else x[column] <= test
        if left:
            split, size = split + 1, left_splits
        else:
            skipped = left_splits + 1
            split, size, leaf = split + skipped, size - skipped, leaf + skipped
    return leaf

"""Whether X and y are those on which the trees were grown, as all that is out of bag assumes."""

import zlib
from types import ModuleType

import numpy as np
from scipy.sparse import issparse

from gpuforest.engines import devices
from gpuforest.engines.hashes import GOLDEN, mix
from gpuforest.engines.problem import Targets
from gpuforest.engines.sampling import weigh
from gpuforest.inputs import Table
from gpuforest.model.bags import Bags, in_bag_batches
from gpuforest.model.fitted import Model, Stage
from gpuforest.model.forest import LEAF_ERROR, Array, Forest, Shares, entries
from gpuforest.model.visiting import Reader
from gpuforest.training.categories.as_grown import visit_as_grown
from gpuforest.training.leaves.kinds import leaf_kind

SAMPLE_CELLS = 2**16  # of X in a fingerprint. Changing it would refuse the rows of saved models
_GRID_WIDTH = 1024
_LEAST_NORMAL = np.finfo(np.float32).tiny
CHECKED_TREES = 3  # of a stage that has no fingerprint


def fingerprint(rows: Table, y: Array) -> int:
    """Return a checksum of all `Targets.values`, and of evenly spaced rows as float32."""
    n_rows, n_columns = rows.shape
    sample = rows.X[:: -(-n_rows // max(SAMPLE_CELLS // n_columns, 1))]
    sample = sample.toarray() if issparse(sample) else sample
    with devices.engine_holding(sample) as home, np.errstate(over="ignore", invalid="ignore"):
        xp, cells = home.xp, sample.astype(np.float32).ravel()
        # Zeros of either sign, and tiny values that a GPU flushes to zero, all count as 0.
        bits = cells.view(np.uint32) * (xp.abs(cells) >= _LEAST_NORMAL) + xp.isnan(cells)
        of_cells = _digest(bits, xp)
    with devices.engine_holding(y) as home:
        of_y = _digest(home.xp.ascontiguousarray(y).view(f"u{y.itemsize}").ravel(), home.xp)
    return zlib.crc32(np.array([of_cells, of_y], "<u8").tobytes())


def _digest(bits: Array, xp: ModuleType) -> int:
    """Hash the sums along both sides of a grid, where they lie. Any one change or swap shows."""
    grid = bits[: len(bits) - len(bits) % _GRID_WIDTH].reshape(-1, _GRID_WIDTH)
    sums = [grid.sum(axis=axis, dtype=np.uint64) for axis in (0, 1)]
    parts = xp.concatenate([*sums, bits[-_GRID_WIDTH:].astype(np.uint64)])
    return int(mix(parts + xp.arange(len(parts), dtype=np.uint64) * GOLDEN).sum())


def check_same_rows(model: Model, rows: Table, targets: Targets, purpose: str, advice: str) -> None:
    """`targets` numbers the classes as the model does."""
    found = fingerprint(rows, targets.values)
    for stage in model.facts.stages:
        bags = stage.bags
        if bags.n_rows != rows.shape[0]:
            fault = f"Trees were grown on {bags.n_rows} rows, and X has {rows.shape[0]}."
        elif bags.fingerprint == found or (
            bags.fingerprint is None and _fills_the_leaves(model, stage, rows, targets)
        ):
            continue
        else:
            fault = "These are other rows, have other values, or come in another order."
        raise ValueError(
            f"{purpose} needs the training data: the same rows, in the same order. {fault} {advice}"
        )


def _fills_the_leaves(model: Model, stage: Stage, rows: Table, targets: Targets) -> bool:
    """Say whether the rows that a few trees drew give their leaves' sizes and means."""
    bags = stage.bags._replace(trees=stage.bags.trees[:CHECKED_TREES])
    kind = leaf_kind(model.facts.objective)
    values = kind.growth_targets(devices.to_host(targets.values), bags.keep, devices.cpu_engine(1))
    whole = targets._replace(values=values)
    kept = slice(None) if bags.keep is None else bags.keep
    targets, forest = whole._replace(values=whole.values[kept]), model.host_forest()
    if targets.n_classes and targets.values.min() < 0:
        return False
    y = targets.values.sum(axis=1, dtype=np.float64)
    slack = 1e-6 * np.ptp(y) + 1e-9 * np.abs(targets.values).max()
    holds_means = stage.tree_params.get("monotonic_cst") is None and not kind.learns
    for trees, counts in in_bag_batches(devices.cpu_engine(1), [bags]):
        all_leaves, counts = _leaves(model, rows, whole, bags, trees)[:, kept], counts[:, kept]
        factors = weigh(bags.sampling, targets, counts, np).factors
        all_weights = counts if factors is None else counts * factors
        for tree, leaves, weights in zip(trees, all_leaves, all_weights, strict=True):
            own = slice(*forest.leaf_start[tree : tree + 2])
            sizes = forest.leaf_rows[own]
            if not np.array_equal(np.bincount(leaves[weights > 0], minlength=len(sizes)), sizes):
                return False
            if forest.has_medians:
                medians: Array = forest.values
                errors = np.abs(targets.values - medians[own][leaves]).mean(axis=1)
                misses = errors - forest.leaf_deviation[own, LEAF_ERROR][leaves]
            else:
                misses = y - _leaf_means(forest, own)[leaves]
            misses = np.bincount(leaves, weights * misses)
            if holds_means and (np.abs(misses) > slack * np.bincount(leaves, weights)).any():
                return False
    return True


def _leaves(model: Model, rows: Table, targets: Targets, bags: Bags, trees: range) -> np.ndarray:
    with devices.engine_holding(rows.X) as home:
        targets = targets._replace(values=home.adopt(targets.values))
        visits = visit_as_grown(Reader(home, rows), targets, model.forest(home), bags, trees)
        return home.to_host(visits.leaves)


def _leaf_means(forest: Forest, leaves: slice) -> np.ndarray:
    """Return the mean of the targets, or of the class numbers, summed over the outputs."""
    if not isinstance(forest.values, Shares):
        return forest.values[leaves].sum(axis=1)
    leaf, column, share = entries(forest.values._replace(label=forest.values.label[leaves]), np)
    return np.bincount(leaf, column * share)

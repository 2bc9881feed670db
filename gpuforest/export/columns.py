"""The numbers that an exported model reads, and its splits in terms of them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest.engines.devices import cpu_engine, to_host
from gpuforest.engines.order_splits import going_left
from gpuforest.export import ExportError
from gpuforest.inputs import Column, Schema, read_rows
from gpuforest.model import nodes
from gpuforest.model.forest import CATEGORICAL, MISSING_LEFT

LARGEST_LABEL = 2**24 - 1  # every whole number up to this is a float32
MOST_LISTED = 2**28  # categories, over all splits of an export
_WHOLE = re.compile("0|[1-9][0-9]{0,7}")
_CONTENTS = {
    "category": "categories",
    "time": "dates",
    "duration": "durations",
    "number": "numbers with more digits than float64",
}


def title(names: tuple[str, ...] | None, column: int) -> str:
    return f"Column {names[column] if names else int(column)!r}"


def require_plain_numbers(schema: Schema, library: str) -> None:
    """Refuse a forest that reads its input in a way of its own."""
    for j, column in schema.special.items():
        raise ExportError(
            f"{title(schema.names, j)} does not hold plain floats but {_CONTENTS[column.kind]}, "
            f"which {library} would read in another way. Convert it to floats before fitting, "
            "or use to_treelite() or to_onnx()."
        )
    for mark in schema.spelling.marked_values("number"):
        raise ExportError(
            f"The model takes {mark:g} to mean missing, and {library} would take it for a "
            "number. Use to_treelite() or to_onnx(), or fit on a table with NaN in its place."
        )


def encode(X: Any, schema: Schema) -> np.ndarray:
    """Return the numbers that an exported model reads."""
    rows = read_rows(to_host(X), exported_schema(schema))
    encoded = np.empty(rows.shape)
    for block, numbers in rows.blocks(cpu_engine(1)):
        encoded[block] = numbers
    return encoded


def exported_schema(schema: Schema) -> Schema:
    """Return the schema that reads a table into an exported model's input."""
    special = {
        j: column._replace(levels=exported_levels(column.levels)) if column.levels else column
        for j, column in schema.special.items()
    }
    return schema._replace(special=special)


def exported_levels(levels: dict[str, int]) -> dict[str, int]:
    """Labels that are all small whole numbers stand for themselves, and others for their level."""
    if all(_WHOLE.fullmatch(label) and int(label) <= LARGEST_LABEL for label in levels):
        return {label: int(label) for label in levels}
    return levels


def is_renumbered(column: Column) -> bool:
    """Whether the column holds numbers that an exported model would accept, and misread."""
    if not column.levels:
        return column.ranked is not None
    try:
        given = [float(label) for label in column.levels]
    except ValueError:
        return False
    return given != list(exported_levels(column.levels).values())


def splits_on_levels(tree: nodes.Tree, schema: Schema) -> np.ndarray:
    """Return which splits an export makes by a list of categories."""
    return np.isin(tree.columns, [j for j, one in schema.special.items() if one.levels is not None])


class LevelLister:
    """Spells out the splits on categories, and refuses a forest whose lists would be too long."""

    def __init__(self, schema: Schema, n_trees: int) -> None:
        self._names, self._n_trees = schema.names, n_trees
        self._n_listed = self._n_done = 0
        self._inputs = {}  # by column: what the exported model reads, and the code of each
        for j, column in schema.special.items():
            if levels := column.levels:
                pairs = {*zip(exported_levels(levels).values(), levels.values(), strict=True)}
                inputs, numbers = np.array(sorted(pairs), np.int64).T
                self._inputs[j] = inputs, numbers + 1

    def list(self, tree: nodes.Tree) -> tuple[np.ndarray, np.ndarray]:
        """Return per split how many inputs go the other way than a missing one, and those inputs.

        Listing that side makes a label that the fit never saw follow the missing ones, as it does
        here. An input that cannot reach a split is left out of its list.
        """
        self._n_done += 1
        owners, inputs = [np.empty(0, np.intp)], [np.empty(0, np.int64)]
        for j in self._inputs.keys() & set(np.unique(tree.columns).tolist()):
            for split, numbers in self._descend(tree, j):
                owners.append(split)
                inputs.append(numbers)
                self._count(len(split), j)
        owner = np.concatenate(owners)
        in_order = np.concatenate(inputs)[np.argsort(owner, kind="stable")]
        return np.bincount(owner, minlength=tree.n_splits), in_order

    def _descend(self, tree: nodes.Tree, j: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Send every category down the tree, both ways at splits on other columns."""
        (inputs, codes), is_own = self._inputs[j], tree.columns == j
        # Splits are in preorder, so a subtree's are a run. Those with no split on j are skipped.
        n_before, missing_left = np.append(0, np.cumsum(is_own)), missing_goes_left(tree)
        split, item = np.zeros(len(codes), np.intp), np.arange(len(codes))
        end = np.full(len(codes), tree.n_splits)
        while len(split):
            own = is_own[split]
            left, right = np.ones((2, len(split)), bool)
            sides = going_left(tree.forest.level_sets, tree.splits[split[own]], codes[item[own]])
            left[own], right[own] = sides, ~sides
            listed = own & (left != missing_left[split])
            yield split[listed], inputs[item[listed]]
            middle = split + 1 + tree.splits["left_splits"][split]
            left &= n_before[middle] > n_before[split + 1]
            right &= n_before[end] > n_before[middle]
            split, end, item = (
                np.concatenate([on_left[left], on_right[right]])
                for on_left, on_right in ((split + 1, middle), (middle, end), (item, item))
            )

    def _count(self, n_more: int, j: int) -> None:
        self._n_listed += n_more
        # Judged by the trees so far, as a refusal should not take as long as an export.
        if self._n_listed * self._n_trees > MOST_LISTED * self._n_done:
            raise ExportError(
                f"{title(self._names, j)} has {len(self._inputs[j][0]):,} categories. An exported "
                f"model lists them at each split, which would take over {MOST_LISTED:,} entries. "
                "Fit fewer or shallower trees, or keep the model with save()."
            )


def missing_goes_left(tree: nodes.Tree) -> np.ndarray:
    return tree.splits["test"] & MISSING_LEFT != 0


def thresholds_as(dtype: Any, tree: nodes.Tree) -> np.ndarray:
    """Return thresholds of this type that send every number of this type the same way."""
    thresholds = tree.splits["threshold"]
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(dtype)
        return np.nextafter(rounded, -np.inf, out=rounded, where=rounded > thresholds)


def needs_float64(tree: nodes.Tree) -> np.ndarray:
    """Mark splits. x <= t is a test on float32(x) only if t is the last float64 to round down."""
    thresholds = tree.splits["threshold"]
    with np.errstate(over="ignore"):
        exact = thresholds.astype(np.float32) < np.nextafter(thresholds, np.inf).astype(np.float32)
    return ~exact & (thresholds != np.inf) & (tree.splits["test"] & CATEGORICAL == 0)


def require_float32_thresholds(tree: nodes.Tree, names: tuple[str, ...] | None) -> None:
    for split in np.flatnonzero(needs_float64(tree)):
        threshold = float(tree.splits["threshold"][split])
        raise ExportError(
            f"{title(names, tree.columns[split])} is split at {threshold!r}, "
            "between values that float32 cannot tell apart, and the exported model would read "
            "only float32. Pass exact=False for a model that agrees with this one on rows rounded "
            "to float32, or fit on float32 values. to_treelite() and to_onnx() can keep float64."
        )

"""What the exports to inference libraries start from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest.engines.devices import cpu_engine
from gpuforest.export import ExportError
from gpuforest.export.columns import is_renumbered, require_float32_thresholds, title
from gpuforest.model import nodes
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Shares, table_width
from gpuforest.model.voting import leaf_votes
from gpuforest.runtime.caller import warn_caller


class ExportSource:
    """A model on the host, and the precision asked for."""

    def __init__(self, model: Model, dtype: Any, exact: bool) -> None:
        facts = model.facts
        self.forest, self.votes = model.host_forest(), model.table(cpu_engine(1))
        self.voting, self.classes, self.schema = facts.voting, facts.classes, facts.schema
        self.dtype = np.dtype(dtype)  # of the export's input, thresholds and leaves
        self.exact = exact  # refuse if rounding a row to `dtype` could change its path

    def trees(self) -> Iterator[nodes.Tree]:
        for tree in nodes.trees(self.forest):
            if self.exact and self.dtype == np.float32:
                require_float32_thresholds(tree, self.schema.names)
            yield tree

    @property
    def widths(self) -> np.ndarray:
        """The number of classes of each output, which is 1 in regression."""
        return np.array(self.voting.n_classes or [1] * table_width(self.votes))

    def leaf_votes(self, tree: nodes.Tree) -> np.ndarray:
        """Return (n_leaves, outputs, or the classes of all outputs side by side)."""
        if isinstance(self.votes, Shares):
            return leaf_votes(self.votes, tree.leaves, self.voting)
        return self.votes[tree.leaves]

    def padded_votes(self, tree: nodes.Tree) -> np.ndarray:
        """Return (n_leaves, outputs x the most classes), padded with zeros."""
        return pad_outputs(self.leaf_votes(tree), self.widths).reshape(tree.n_splits + 1, -1)


def checked_source(model: Model, dtype: Any, exact: bool) -> ExportSource:
    """Refuse, or warn of, what no library would get right."""
    source = ExportSource(model, dtype, exact)
    forest, votes, schema, dtype = source.forest, source.votes, source.schema, source.dtype
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be 'float64' or 'float32', not '{dtype}'.")
    if dtype == np.float32 and not isinstance(votes, Shares):
        largest, limits = float(max(votes.max(), -votes.min())), np.finfo(np.float32)
        if largest and not float(limits.tiny) <= largest <= float(limits.max) / forest.n_trees:
            raise ExportError(
                f"Leaves hold values of size {largest:g}, which float32 cannot add up. "
                "Use to_treelite() or to_onnx() with dtype='float64'."
            )
    for j, column in schema.special.items():
        if is_renumbered(column):
            warn_caller(
                f"{title(schema.names, j)} holds numbers that the exported model knows by other "
                "numbers. Give it model.encode(X), not X."
            )
    return source


def pad_outputs(values: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return outputs that lie side by side as (rows, n_outputs, the largest width)."""
    if widths.min() == widths.max():
        return values.reshape(len(values), len(widths), -1)
    padded = np.zeros((len(values), len(widths), widths.max()))
    padded[:, np.arange(widths.max()) < widths[:, None]] = values
    return padded

"""Categories as numbers: the trees cut a column by how common its categories are.

The model numbers the categories from the rarest on, so its splits are those of any ordered column.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.inputs import Schema, Table
from gpuforest.inputs.schema import category_column
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.bags import Bags

_LEAST_SHARE = 1 / 256  # of the rows: equally common categories are told apart from here on,
_NUDGE = 2.0**-12  # by so much


class Rarity(NamedTuple):
    """The heights of one column's categories: about log2 of the number of their rows."""

    of_row: np.ndarray  # float32, for the rows that have weight
    of_missing: float
    rising: np.ndarray  # float32 (n_levels,)
    order: np.ndarray  # the categories that have those heights, by their numbers in the table

    def cut_at(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's thresholds for these, and whether missing values go left."""
        return np.searchsorted(self.rising, heights, "right") - 0.5, self.of_missing <= heights


def find_rarity(rows: Table, column: int, n_levels: int, bags: Bags, is_ordered: bool) -> Rarity:
    """is_ordered: an earlier fit has put the categories in order, which must stay."""
    numbers, weights = rows.X[:, column : column + 1], bags.sampling.weights
    numbers = (numbers.toarray() if isinstance(rows, SparseTable) else to_host(numbers))[:, 0]
    codes = np.fmax(numbers + 1, 0).astype(np.intp)  # 0 is missing
    codes = codes if bags.keep is None else codes[bags.keep]
    one_row = 1.0 if weights is None else weights.min()
    # An unknown category counts as one row, since that is what it would have had.
    counts = np.maximum(np.bincount(codes, weights, n_levels + 1), one_row)
    if is_ordered:
        counts[1:].sort()
    rising = counts.argsort(kind="stable")
    fraction, exponent = np.frexp(counts[rising])  # a logarithm that is the same on any machine
    is_common = counts[rising] > max(_LEAST_SHARE * counts.sum(), one_row)
    of_code = np.empty(len(counts), np.float32)
    of_code[rising] = exponent + 2 * fraction + np.cumsum(is_common) * _NUDGE
    rising = rising[rising > 0]
    return Rarity(of_code[codes], float(of_code[0]), of_code[rising], rising - 1)


def in_order(schema: Schema, rarities: dict[int, Rarity]) -> Schema:
    """Return the schema that numbers these columns' categories from the rarest on."""
    special, n_levels = dict(schema.special), schema.n_levels.copy()
    n_levels[list(rarities)] = 0
    for j, rarity in rarities.items():
        column = special[j]
        assert column.finder
        labels = np.array(list(column.levels or ()), object)[rarity.order].tolist()
        special[j] = category_column(labels, column.finder.kind, column.zones, ordered=True)
    return schema._replace(special=special, n_levels=n_levels)

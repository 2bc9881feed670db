"""X, y, weights and groups as runs of rows on the cluster, from Dask collections or from memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap
from math import prod
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask import is_dask_collection
from dask.dataframe.dispatch import concat
from dask.sizeof import sizeof
from dask.utils import is_dataframe_like, is_series_like
from distributed import Future
from scipy import sparse

from gpuforest.dask.cluster import Cluster
from gpuforest.dask.pairing import loading
from gpuforest.engines.devices import to_host
from gpuforest.engines.foreign import is_cudf
from gpuforest.engines.sparse.codes import DENSE_SHARE
from gpuforest.inputs.reading import open_source
from gpuforest.inputs.sources.pandas_blocks import is_scattered
from gpuforest.inputs.values import longest_order
from gpuforest.runtime.threads import even_runs

_MANY_COLUMNS, _FEW_ROWS = 256, 10_000


class Size(NamedTuple):
    n_rows: int
    n_cells: int
    n_bytes: int


class Part(NamedTuple):
    """The same rows of each argument, as the caller gave them.

    The client's Part holds futures, and `map_parts` gives a task the Part of their values.
    """

    rows: range  # their numbers in the whole
    X: Any
    y: Any
    sample_weight: Any
    groups: Any


class Argument:
    """One argument of a fit: in memory, or else in blocks on the cluster."""

    def __init__(self, cluster: Cluster, name: str, value: Any, blocks: list[Future]) -> None:
        self.cluster, self.name, self.value, self.blocks = cluster, name, value, blocks

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each block, or of the value in memory. This waits for all blocks."""
        if self.blocks:
            return self.cluster.gather(self.cluster.map(shape_of, self.blocks))
        return [shape_of(self.value)]

    @property
    def runs(self) -> list[range]:
        ends = accumulate((shape[0] for shape in self.shapes), initial=0)
        return list(starmap(range, pairwise(ends)))

    def whole(self) -> Sequence[Future | None]:
        """Return blocks that `join` makes the whole of."""
        if self.blocks:
            is_flat = self.name == "X" and all(map(_is_flat, self.shapes))
            return self.cluster.map(_in_few_blocks, self.blocks) if is_flat else self.blocks
        return [self.cluster.send(to_host(self.value))]

    def cut(self, runs: Sequence[range]) -> Sequence[Future | None]:
        """Return each of these runs of rows, which together are all the rows of X."""
        if not self.blocks and not _has_rows(self.value):  # None, or one weight for all
            return [self.cluster.send(self.value)] * len(runs)
        own = self.runs
        if own[-1].stop != runs[-1].stop:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has "
                f"{runs[-1].stop} rows and {self.name} has {own[-1].stop}."
            )
        if not self.blocks:
            return list(map(self.cluster.send, take_each(self.value, runs)))
        blocks = dict(zip(own, self.blocks, strict=True))
        return [blocks[run] if run in blocks else self._recut(blocks, run) for run in runs]

    def _recut(self, blocks: dict[range, Future], run: range) -> Future:
        pieces = []
        for held, block in blocks.items():
            if common := overlap(held, run):
                rows = range(common.start - held.start, common.stop - held.start)
                pieces.append(self.cluster.submit(partial(take, rows=rows), block))
        return self.cluster.submit(join, pieces)


class Data:
    """The arguments of a fit, of which X is the first."""

    def __init__(self, arguments: list[Argument]) -> None:
        self._arguments = arguments

    @cached_property
    def size(self) -> Size:
        """The size of X."""
        X = self._arguments[0]
        shapes = X.shapes if X.blocks else [open_source(X.value, None).shape]
        n_bytes = X.cluster.count_bytes(X.blocks) if X.blocks else sizeof(X.value)
        n_cells = sum(map(prod, shapes))
        if n_bytes < n_cells:  # perhaps because most cells are not stored
            each = X.cluster.gather(X.cluster.map(_most_codes, X.blocks)) if X.blocks else []
            n_cells = min(n_cells, sum(each) if each else _most_codes(X.value))
        # Dask cannot weigh every kind of table.
        return Size(sum(shape[0] for shape in shapes), n_cells, max(n_bytes, 4 * n_cells))

    def whole(self) -> list[Sequence[Future | None]]:
        """Hand over the blocks of each argument. They are freed once the caller is done."""
        return [argument.whole() for argument in self._hand_over()]

    def parts(self, n_parts: int) -> list[Part]:
        """Hand over a Part for each block of X with rows, or `n_parts` if X is in memory."""
        X = self._arguments[0]
        runs = X.runs if X.blocks else even_runs(range(self.size.n_rows), n_parts)
        runs = [run for run in runs if run]
        columns = [argument.cut(runs) for argument in self._hand_over()]
        return list(map(Part._make, zip(runs, *columns, strict=True)))

    def _hand_over(self) -> list[Argument]:
        arguments, self._arguments = self._arguments, []
        return arguments


@contextmanager
def loaded(cluster: Cluster, named: dict[str, Any]) -> Iterator[Data]:
    """Start to load the arguments. Leaving the block raises if their rows did not stay paired."""
    for value in named.values():
        check_collection(value)
    lazy = {
        name: whole_rows(value) if isinstance(value, da.Array) else value
        for name, value in named.items()
        if is_dask_collection(value)
    }
    n_arguments = sum(name in lazy or _has_rows(value) for name, value in named.items())
    with loading(cluster, lazy, n_arguments) as blocks:
        # Popped, since a block is freed only when nothing refers to it.
        yield Data([Argument(cluster, k, v, blocks.pop(k, [])) for k, v in named.items()])


def map_parts(
    cluster: Cluster, task: Callable[..., Any], parts: Sequence[Part], *inputs: Future
) -> list[Future]:
    """Run task(*inputs, part) for each part. An error in the data says which part it is in."""
    rows, values = [part.rows for part in parts], [list(part[1:]) for part in parts]
    return cluster.map(partial(_run_on, task), rows, values, [list(inputs)] * len(parts))


def check_collection(value: Any) -> None:
    if is_dask_collection(value) and not isinstance(value, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(
            f"A forest cannot read a Dask {type(value).__name__}. Pass a Dask array or data "
            "frame, or a table held in memory."
        )


def whole_rows(array: da.Array) -> da.Array:
    split = [axis for axis in range(1, array.ndim) if array.numblocks[axis] > 1]
    return array.rechunk(dict.fromkeys(split, -1)) if split else array


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def take(value: Any, rows: range) -> Any:
    if isinstance(value, pa.Table | pa.RecordBatch | pa.ChunkedArray | pa.Array):
        return value.take(np.arange(rows.start, rows.stop))  # a slice is pickled with all rows
    if sparse.issparse(value):
        value = value.tocsr()
    return getattr(value, "iloc", value)[rows.start : rows.stop]


def take_each(value: Any, runs: Sequence[range]) -> Iterator[Any]:
    """Yield these runs of a table in memory, on the host."""
    value = value.tocsr() if sparse.issparse(value) else value  # once, and not for each run
    return (to_host(take(value, run)) for run in runs)


def join(blocks: Sequence[Any]) -> Any:
    """Return the rows of all blocks in order, on the host."""
    blocks = [to_host(block) for block in blocks]
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, format="csr")
    if isinstance(blocks[0], pd.Series):  # y or groups, whose order means nothing
        return concat(blocks, ignore_order=True)
    if isinstance(blocks[0], pd.DataFrame):
        blocks = _in_one_order(blocks)
    if is_dataframe_like(blocks[0]) or is_series_like(blocks[0]):
        return concat(blocks)  # unlike pandas', it keeps categories that differ between blocks
    return (np.ma if np.ma.isMaskedArray(blocks[0]) else np).concatenate(blocks)


def _in_one_order(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give an ordered column one type. A partition may list only its own categories."""
    for name in [name for name, dtype in frames[0].dtypes.items() if _is_ordered(dtype)]:
        dtypes = [frame.dtypes.get(name) for frame in frames]
        if not all(map(_is_ordered, dtypes)) or all(dtype == dtypes[0] for dtype in dtypes):
            continue
        try:
            order = longest_order([dtype.categories.tolist() for dtype in dtypes])
        except ValueError as error:
            raise ValueError(f"Column {name!r}: {error}") from None
        whole = next(dtype for dtype in dtypes if len(dtype.categories) == len(order))
        frames = [frame.astype({name: whole}) for frame in frames]
    return frames


def _is_ordered(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and bool(dtype.ordered)


def _run_on(task: Callable[..., Any], rows: range, values: list[Any], inputs: list[Any]) -> Any:
    try:
        return task(*inputs, Part(rows, *map(to_host, values)))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In the partition that starts at row {rows.start}: {error}") from error


def _has_rows(value: Any) -> bool:
    return np.iterable(value) or is_cudf(value)  # which refuses to be iterated


def _is_flat(shape: tuple[int, ...]) -> bool:
    return prod(shape[1:]) >= _MANY_COLUMNS and shape[0] <= _FEW_ROWS


def _in_few_blocks(X: Any) -> Any:
    """Dask keeps each column of a frame apart, and sending a short one costs more than a copy."""
    return X.copy() if is_scattered(X) else X


def _most_codes(X: Any) -> int:
    """Bound the cells that a fit holds a code for."""
    return int(X.nnz / DENSE_SHARE) if sparse.issparse(X) else prod(shape_of(X))


def shape_of(value: Any) -> tuple[int, ...]:
    return (value.shape or (1,)) if hasattr(value, "shape") else (len(value),)

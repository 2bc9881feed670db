"""cuDF frames. Numbers and times stay on the GPU, and other columns send their distinct values.

Those are read as pandas' are, so the forest is that of the equal pandas frame.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest.engines.devices import gpu_engine
from gpuforest.inputs.objects import as_labels
from gpuforest.inputs.schema import Schema
from gpuforest.inputs.sources.device import DeviceCodes, GpuSource
from gpuforest.inputs.sources.frames import FrameSource, read_pandas_column
from gpuforest.inputs.table import Table
from gpuforest.inputs.values import Labels, Numbers, Values, exact_float, read_ticks
from gpuforest.model.forest import Array


class DeviceTimes(Numbers):
    """Times or durations on a GPU, some of which are not missing."""

    def years(self) -> tuple[int, int] | None:
        ends = [float(find(self.values)) for find in (np.nanmin, np.nanmax)]
        return Numbers(self.kind, np.array(ends)).years()


class CudfSource(GpuSource, FrameSource):
    def __init__(self, X: Any, schema: Schema | None) -> None:
        super().__init__(X, schema)
        self.engine = gpu_engine(None)  # cuDF works on the current device
        self._schema = schema

    @contextmanager
    def scope(self) -> Iterator[None]:
        """cuDF fills and frees its arrays on the default stream, and tells CuPy of neither."""
        cuda = self.engine.xp.cuda
        cuda.get_current_stream().synchronize()  # the frame may share an array of the caller's
        with cuda.Stream.null, self.engine:
            yield

    def irregular_columns(self) -> list[int]:
        return [j for j in range(self.shape[1]) if j not in self._plain_types]

    def column(self, j: int) -> Values:
        series = self._series(j)
        if _holds_times(series):
            times = _read_times(series)
            if not self._is_looked_up(j, times):
                return times
        return _read_distinct(series)

    def labels(self, j: int) -> Labels:
        return as_labels(_read_distinct(self._series(j)))

    def table(self, converted: dict[int, Array]) -> Table:
        types = {one.dtype for one in converted.values()}
        types |= {dtype for j, dtype in self._plain_types.items() if j not in converted}
        X = self.engine.xp.empty(self.shape, np.result_type(*types), order="F")
        for j in range(self.shape[1]):
            if j in converted:
                X[:, j] = self.engine.adopt(converted[j])
                continue
            series = self._series(j)
            # CuPy's conversion would flush the smallest float32 values to zero.
            is_widened = series.dtype.kind == "f" and X.dtype == np.float64
            X[:, j] = _filled(series.astype(X.dtype, copy=False) if is_widened else series)
            if series.null_count:
                self.engine.xp.copyto(X[:, j], np.nan, where=series.isna().values)
        return Table(X, X.device.id)

    @cached_property
    def _plain_types(self) -> dict[int, type[np.floating]]:
        """For each column of numbers that a float holds exactly, the narrowest such float."""
        columns = ((j, self._series(j)) for j in range(self.shape[1]))
        found = ((j, exact_float(_filled(one))) for j, one in columns if _holds_numbers(one))
        return {j: dtype for j, dtype in found if dtype}

    def _is_looked_up(self, j: int, times: Numbers) -> bool:
        """Say whether the host must see the times: to rank them exactly, or to find marks."""
        if self._schema is None:
            return times.can_merge and times.remainders is not None
        marks = self._schema.spelling.marked_values(times.kind)
        return bool(marks) or self._schema.column(j).ranked is not None

    def _series(self, j: int) -> Any:
        return self.frame.to_native()[self.keys[j]]


def _holds_numbers(series: Any) -> bool:
    return series.dtype.kind in "biuf"  # a categorical type's kind is "O"


def _holds_times(series: Any) -> bool:
    dtype = series.dtype
    is_time = dtype.kind in "mM" if isinstance(dtype, np.dtype) else hasattr(dtype, "tz")
    return is_time and series.null_count < len(series)


def _read_times(series: Any) -> Numbers:
    first = series.iloc[:1].to_pandas()  # shows the unit and the zone
    dtype = np.dtype(f"{first.dtype.kind}8[{first.dt.unit}]")
    times = read_ticks(_filled(series.astype(np.int64)).copy(), series.isna().values, dtype)
    return DeviceTimes(*times._replace(zones=read_pandas_column(first).zones))


def _read_distinct(series: Any) -> Values:
    codes, distinct = _factorize(series)
    values, rows = read_pandas_column(distinct), DeviceCodes(codes, len(distinct))
    return rows.labelled(values) if isinstance(values, Labels) else values._replace(coded=rows)


def _filled(series: Any) -> Array:
    """Return numbers with 0 for null. Left to itself, cuDF rounds integers and refuses booleans."""
    if series.null_count:
        series = series.fillna(False if series.dtype.kind == "b" else 0)
    return series.values


def _factorize(series: Any) -> tuple[Array, Any]:
    """Return a pandas Series of the distinct values, after each row's place among them, or -1."""
    import pandas as pd  # which cuDF needs

    if series.dtype.name in ("list", "struct"):
        raise TypeError(f"A forest cannot read {series.dtype}. Pass numbers, times or text.")
    if series.dtype.name == "category":
        labels = series.cat.categories.to_pandas()
        distinct = pd.Categorical.from_codes(np.arange(len(labels)), labels, series.cat.ordered)
        return series.cat.codes.astype(np.int32).fillna(-1).values, pd.Series(distinct)
    codes, distinct = series.factorize()
    # With no value at all, one null shows the type.
    return codes, pd.Series((distinct if len(distinct) else series.iloc[:1]).to_pandas())

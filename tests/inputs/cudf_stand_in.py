"""The part of cuDF that gpuforest and narwhals call, written from the source of cuDF 26.10.

pandas holds the values. As in cuDF, arrays are made on the default stream, nothing converts to
NumPy unasked, and any type can hold nulls. `sent_to_host` lists the length of each `to_pandas`.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd

__version__ = "26.10.00"

sent_to_host = []


def from_pandas(data):
    kinds = {pd.DataFrame: DataFrame, pd.Series: Series}
    return kinds.get(type(data), Index)(data)


def _on_device(values):
    import cupy

    with cupy.cuda.Stream.null:
        return cupy.asarray(values)


class _Slicer:
    def __init__(self, data):
        self._data = data

    def __getitem__(self, key):
        return from_pandas(self._data.iloc[key])


class _Frame:
    def __init__(self, data):
        self._data, self.shape, self.ndim = data, data.shape, data.ndim

    def __len__(self):
        return len(self._data)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def __iter__(self):
        raise TypeError(f"{type(self).__name__} object is not iterable.")

    def to_pandas(self):
        sent_to_host.append(len(self))
        return self._data.copy()


class Index(_Frame):
    pass


class DataFrame(_Frame):
    def __init__(self, data):
        super().__init__(data)
        self.columns, self.iloc = data.columns, _Slicer(data)

    def __getitem__(self, key):
        return from_pandas(self._data[key])


class Series(_Frame):
    def __init__(self, data):
        super().__init__(data)
        self.iloc, self.null_count = _Slicer(data), int(data.isna().sum())

    @property
    def dtype(self):
        dtype = self._data.dtype
        if dtype == np.dtype(object) and any(isinstance(item, list) for item in self._data):
            return SimpleNamespace(name="list", kind="O")
        return getattr(dtype, "numpy_dtype", dtype)  # cuDF's plain types take nulls

    @property
    def cat(self):
        own = self._data.cat
        codes = Series(_codes(own))
        return SimpleNamespace(codes=codes, categories=Index(own.categories), ordered=own.ordered)

    @property
    def values(self):
        if self.dtype.kind not in "biuf":
            raise NotImplementedError(f"CuPy does not support {self.dtype}")
        if self.null_count and self.dtype.kind == "b":
            raise ValueError("Column must have no nulls for dtype=bool")
        if self.null_count:
            dtype = self.dtype if self.dtype.kind == "f" else np.float64
            return _on_device(self._data.to_numpy(dtype, na_value=np.nan))
        return _on_device(self._data.to_numpy(self.dtype))

    @property
    def __cuda_array_interface__(self):
        if self.dtype.name == "category":
            raise TypeError("Categorical does not support `__cuda_array_interface__`.")
        if self.dtype.kind not in "biufmM":
            raise AttributeError("'Series' object has no attribute '__cuda_array_interface__'")
        if self.null_count or self.dtype.kind in "mM":
            raise ValueError("CuPy takes neither a mask nor times.")
        if "_buffer" not in vars(self):
            self._buffer = self.values
        interface = self._buffer.__cuda_array_interface__
        return {key: value for key, value in interface.items() if key != "stream"}

    def astype(self, dtype, copy=None):
        data = self._data
        if self.dtype.kind in "mM":
            data = pd.Series(data.array.asi8, data.index, "Int64").mask(data.isna())
        return Series(data.astype(np.dtype(dtype).name.capitalize()))

    def isna(self):
        return Series(self._data.isna())

    def fillna(self, value):
        return Series(self._data.fillna(value))

    def factorize(self):
        codes, distinct = self._data.factorize()
        return _on_device(codes.astype(np.int64)), Index(distinct)


def _codes(categories):
    """Missing rows are null, where pandas has -1. Some releases have unsigned codes."""
    return categories.codes.astype("Int64").mask(categories.codes < 0).astype("UInt32")
